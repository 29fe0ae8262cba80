//! The operands of `loop_ws`, in both encodings.

use super::Registers;
use crate::instruction::{Statistic, field, flag};
use merlin_gemmini_hardware::Isa;

/// `C = A * B + D`, where A has `i` by `k` tiles and B has `k` by `j`.
pub(super) struct Matmul {
    pub i: Axis,
    pub j: Axis,
    pub k: Axis,
    pub a: Matrix,
    pub b: Matrix,
    pub c: Matrix,
    pub d: Matrix,
    pub transpose_a: bool,
    pub transpose_b: bool,
    /// Whether the first product adds to what the accumulator holds.
    pub accumulates: bool,
    pub c_is_int32: bool,
    pub d_is_int8: bool,
    /// What the normaliser measures before a row is stored: for each pass, on the way and at the row's end.
    pub passes: Option<[[Statistic; 2]; 2]>,
    /// `C = A + B`, summed by the loads.
    pub is_addition: bool,
    pub skips: Skips,
    /// Present when the operands are in the scratchpad, and the result goes there too.
    pub resident: Option<Resident>,
}

#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub tiles: usize,
    /// The elements that the last tile lacks.
    pub padding: usize,
}

/// A matrix in main memory, with its stride in elements.
#[derive(Clone, Copy)]
pub(super) struct Matrix {
    pub address: u64,
    pub stride: usize,
}

pub(super) struct Skips {
    pub a: bool,
    pub b: bool,
    pub d: bool,
    pub products: bool,
    pub stores: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Resident {
    pub result_row: usize,
    pub changes_accumulator_half: bool,
}

impl Matmul {
    pub fn decode(registers: &Registers, isa: Isa, dim: usize) -> Self {
        let [[options, modes], [padding, tiles], [a, b], [d, c], [a_stride, b_stride], [d_stride, c_stride], ..] =
            *registers;
        // Version 0.7 knows only the transposes.
        let modes = if isa == Isa::Current { modes } else { modes & 0b11 };
        let axis = |low| Axis { tiles: field(tiles, low + 15, low), padding: field(padding, low + 15, low) % dim };
        let matrix = |address, stride| Matrix { address, stride: field(stride, 31, 0) };
        Self {
            i: axis(0),
            j: axis(16),
            k: axis(32),
            a: matrix(a, a_stride),
            b: matrix(b, b_stride),
            c: matrix(c, c_stride),
            d: matrix(d, d_stride),
            transpose_a: flag(modes, 0),
            transpose_b: flag(modes, 1),
            accumulates: flag(options, 0),
            c_is_int32: flag(options, 1),
            d_is_int8: flag(options, 2),
            passes: match field(options, 10, 8) {
                2 => Some([[Statistic::Sum, Statistic::Mean], [Statistic::Squares, Statistic::Deviation]]),
                4 => Some([[Statistic::Max; 2], [Statistic::Exponentials, Statistic::ExponentialTotal]]),
                _ => None,
            },
            is_addition: flag(modes, 2),
            skips: Skips {
                // Only after version 0.7 does address 0 keep the operand of an earlier loop.
                a: flag(modes, 3) || (a == 0 && isa == Isa::Current),
                b: flag(modes, 4) || (b == 0 && isa == Isa::Current),
                d: flag(modes, 5),
                products: flag(modes, 6),
                stores: flag(modes, 7),
            },
            resident: flag(modes, 9)
                .then(|| Resident { result_row: field(modes, 63, 32), changes_accumulator_half: flag(modes, 8) }),
        }
    }
}

impl Axis {
    /// The elements in `count` tiles from `first` on.
    pub fn elements(self, first: usize, count: usize, dim: usize) -> usize {
        count * dim - if first + count == self.tiles { self.padding } else { 0 }
    }
}
