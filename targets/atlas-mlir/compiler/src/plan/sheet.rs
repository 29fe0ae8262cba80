//! Tensors as tiles: which elements each holds, and where in which block it lies.

use super::{Planner, Spot};
use crate::kernels::Lattice;
use merlin_atlas_hardware::{LINE_BYTES, REGISTER_BYTES, SIDE};
use std::ops::Range;

/// Large enough that a call is worth its words, and small enough that many fit in VMEM.
pub const BLOCK_BYTES: usize = 64 << 10;
/// The most tiles across a block, and how many there are if one block is too few.
const WIDEST: usize = 32;
const USUAL_WIDTH: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub extent: usize,
    /// In elements of a flat tensor. It is 0 where one element repeats.
    pub stride: usize,
}

/// A stack of matrices within a flat tensor.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Grid {
    pub offset: usize,
    pub stack: Vec<Axis>,
    pub rows: Axis,
    pub columns: Axis,
}

/// The blocks that hold a grid, with the rows of tiles of its matrices one below another.
///
/// A block is a row of planes, each one line wide. So a plane has a line for each row, across the edges of tiles.
#[derive(Clone)]
pub struct Sheet {
    first_block: usize,
    /// In tiles, as is the size of a whole block.
    pub size: [usize; 2],
    pub block: [usize; 2],
    pub element_bytes: usize,
}

/// The part of one matrix that lies in one block.
pub struct Piece {
    pub matrix: usize,
    /// In elements.
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub spot: Spot,
    pub plane_bytes: usize,
}

/// Where an operand has each tile of a command, with the bytes between the halves of one in bf16.
pub struct Tiles {
    pub across: usize,
    pub spots: Vec<(Spot, usize)>,
}

impl Axis {
    pub const ONE: Self = Self { extent: 1, stride: 0 };

    pub fn new(extent: usize, stride: usize) -> Self {
        if extent == 1 { Self::ONE } else { Self { extent, stride } }
    }

    pub fn tiles(self) -> usize {
        self.extent.div_ceil(SIDE)
    }

    /// The position along it of an element, in a tensor whose axes it is one of.
    pub fn position(self, element: usize) -> usize {
        element.checked_div(self.stride).unwrap_or(0) % self.extent
    }
}

impl Grid {
    pub fn matrices(&self) -> usize {
        self.stack.iter().map(|axis| axis.extent).product()
    }

    pub fn size(&self) -> [usize; 2] {
        [self.matrices() * self.rows.tiles(), self.columns.tiles()]
    }

    /// Along each axis of the stack.
    pub fn positions(&self, mut matrix: usize) -> Vec<usize> {
        let mut positions = vec![0; self.stack.len()];
        for (position, axis) in positions.iter_mut().zip(&self.stack).rev() {
            (*position, matrix) = (matrix % axis.extent, matrix / axis.extent);
        }
        positions
    }

    pub fn element(&self, matrix: usize, row: usize, column: usize) -> usize {
        let start: usize = self.positions(matrix).iter().zip(&self.stack).map(|(at, axis)| at * axis.stride).sum();
        self.offset + start + row * self.rows.stride + column * self.columns.stride
    }

    pub fn transposed(&self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self.clone() }
    }

    /// A table with an entry for each tile, given its matrix and its first row and column.
    pub fn tabulate(&self, spot: impl Fn(usize, usize, usize) -> Option<(Spot, usize)>) -> Option<Tiles> {
        let ([down, across], per_matrix) = (self.size(), self.rows.tiles());
        let tile = |at: usize| spot(at / across / per_matrix, at / across % per_matrix * SIDE, at % across * SIDE);
        Some(Tiles { across, spots: (0..down * across).map(tile).collect::<Option<_>>()? })
    }
}

/// The tiles across a block of a sheet so wide.
pub fn block_width(tiles: usize) -> usize {
    if tiles <= WIDEST { tiles } else { USUAL_WIDTH }
}

/// A block of this width and at most so many bytes, for a sheet of so many rows. Heights are powers of two, so that those
/// of any two sheets nest. A tall sheet has many, so that its first rows can be worked on while the others move.
pub fn block_within(bytes: usize, [down, width]: [usize; 2], element_bytes: usize) -> [usize; 2] {
    let height = bytes / (width * element_bytes * REGISTER_BYTES);
    [1 << height.clamp(1, (down / 16).max(8)).ilog2(), width]
}

impl Planner<'_> {
    pub(super) fn sheet(&mut self, size: [usize; 2], block: [usize; 2], element_bytes: usize) -> Sheet {
        let sheet = Sheet { first_block: self.blocks.len(), size, block, element_bytes };
        for [rows, columns] in sheet.rectangles() {
            self.block(rows.len() * columns.len() * element_bytes * REGISTER_BYTES);
        }
        sheet
    }
}

impl Sheet {
    /// The tiles of each block.
    pub fn rectangles(&self) -> Vec<[Range<usize>; 2]> {
        let cuts = |axis: usize| {
            (0..self.size[axis]).step_by(self.block[axis]).map(move |at| at..self.size[axis].min(at + self.block[axis]))
        };
        cuts(0).flat_map(|rows| cuts(1).map(move |columns| [rows.clone(), columns])).collect()
    }

    fn plane_bytes(&self, row: usize) -> usize {
        self.block[0].min(self.size[0] - row / self.block[0] * self.block[0]) * REGISTER_BYTES
    }

    pub fn tile(&self, row: usize, column: usize) -> (Spot, usize) {
        let ([height, width], plane_bytes) = (self.block, self.plane_bytes(row));
        let block = self.first_block + row / height * self.size[1].div_ceil(width) + column / width;
        let offset = column % width * self.element_bytes * plane_bytes + row % height * REGISTER_BYTES;
        (Spot { block, offset }, (self.element_bytes - 1) * plane_bytes)
    }

    pub fn tiles(&self) -> Tiles {
        let [down, across] = self.size;
        Tiles { across, spots: (0..down * across).map(|at| self.tile(at / across, at % across)).collect() }
    }

    /// Block by block, for matrices of so many rows and columns.
    pub fn pieces(&self, [rows, columns]: [usize; 2]) -> Vec<Piece> {
        let (per_matrix, mut pieces) = (rows.div_ceil(SIDE), Vec::new());
        for [down, across] in self.rectangles() {
            for matrix in down.start / per_matrix..down.end.div_ceil(per_matrix) {
                let top = matrix * per_matrix;
                let first = down.start.max(top);
                pieces.push(Piece {
                    matrix,
                    rows: (first - top) * SIDE..rows.min((down.end - top) * SIDE),
                    columns: across.start * SIDE..columns.min(across.end * SIDE),
                    spot: self.tile(first, across.start).0,
                    plane_bytes: self.plane_bytes(first),
                });
            }
        }
        pieces
    }
}

impl Piece {
    /// Where an element lies, if each has so many bytes.
    pub fn at(&self, row: usize, column: usize, element_bytes: usize) -> Spot {
        let byte = (column - self.columns.start) * element_bytes;
        self.spot.plus(byte / LINE_BYTES * self.plane_bytes + (row - self.rows.start) * LINE_BYTES + byte % LINE_BYTES)
    }
}

impl Tiles {
    pub fn at(&self, row: usize, column: usize) -> Spot {
        self.spots[row * self.across + column].0
    }

    /// `None` unless the tiles lie evenly in one block.
    pub fn lattice(&self, rows: &Range<usize>, columns: &Range<usize>) -> Option<Lattice> {
        let (first, half) = self.spots[rows.start * self.across + columns.start];
        let distance = |row: usize, column: usize| self.at(row, column).offset as i32 - first.offset as i32;
        let down = if rows.len() > 1 { distance(rows.start + 1, columns.start) } else { 0 };
        let across = if columns.len() > 1 { distance(rows.start, columns.start + 1) } else { 0 };
        let is_even = |row: usize, column: usize| {
            self.at(row, column).block == first.block
                && distance(row, column) == (row - rows.start) as i32 * down + (column - columns.start) as i32 * across
        };
        let fits = rows.clone().rev().all(|row| columns.clone().rev().all(|column| is_even(row, column)));
        fits.then_some(Lattice { steps: [down, across], half: half as i32 })
    }

    /// Each matrix of a stack of so many, turned over.
    pub fn transposed(&self, matrices: usize) -> Self {
        let (across, down) = (self.spots.len() / self.across / matrices, self.across);
        let spot = |at: usize| self.spots[(at / (down * across) * across + at % across) * down + at / across % down];
        Self { across, spots: (0..self.spots.len()).map(spot).collect() }
    }
}

/// Cuts a range into the longest parts that `fit`. Any one position does.
pub fn runs(range: Range<usize>, fits: impl Fn(&Range<usize>) -> bool) -> Vec<Range<usize>> {
    let mut runs = Vec::<Range<usize>>::new();
    for at in range {
        match runs.last_mut().filter(|run| fits(&(run.start..at + 1))) {
            Some(run) => run.end = at + 1,
            None => runs.push(at..at + 1),
        }
    }
    runs
}
