//! Lays both operands out as a matrix unit reads them: as signed bytes, with those of one step together.

use super::plan::Plan;
use crate::contraction::padding::padded_size;
use crate::contraction::source::Source;
use crate::contraction::workload::Workload;
use crate::isa::{Type, VectorCode};
use merlin_buffer::{DType, Tensor};
use merlin_codegen::Contraction;
use merlin_codegen::ir::{Address, Builder, Constant, Index};

/// What packing takes off each value, by flipping its highest bit.
pub(super) fn shift(dtype: DType) -> i32 {
    if dtype == DType::U8 { 128 } else { 0 }
}

/// Whether packed weights still have a zero point.
pub(super) fn sums_rows(workload: &Workload) -> bool {
    workload.weight_zero_point() != Some(shift(workload.weights))
}

/// Some rows or columns of an operand: `lines` of them, each of `bytes`.
struct Piece<'a> {
    from: Source,
    lines: usize,
    line_stride: usize,
    bytes: Index,
    byte_stride: usize,
    /// Where the first step goes, the bytes to the next, and each line's place in a step.
    to: Address,
    step_stride: usize,
    slot: &'a dyn Fn(Index) -> Index,
}

impl Piece<'_> {
    /// With `fills`, zeros follow the bytes up to a whole step. Otherwise anything may.
    fn pack(&self, code: &mut Builder, depth: usize, fills: bool, vlen: usize) {
        let load = |code: &mut Builder, ty: Type, first: Index, stride: usize, vl: &Index| {
            let v = &mut code.lanes(vl);
            let bytes = Source { stride, ..self.from.from(first) }.load(v, ty);
            if shift(ty.element) == 0 { bytes } else { v.xor(bytes, shift(ty.element)) }
        };
        if depth == 1 {
            let ty = Type::fitting(self.from.dtype, self.lines, vlen);
            return code.strips(self.lines, ty.lanes(vlen), |code, line, vl| {
                code.repeat_rolled("k", &self.bytes, |code, k| {
                    let bytes = load(code, ty, &line * self.line_stride + &k * self.byte_stride, self.line_stride, &vl);
                    code.lanes(&vl).store(self.to.plus(k * self.step_stride + (self.slot)(line.clone())), bytes);
                });
            });
        }
        let ty = Type::fitting(self.from.dtype, self.bytes.bounds().1 as usize, vlen);
        code.strips(&self.bytes, ty.lanes(vlen), |code, k, vl| {
            let steps = code.bind("steps", vl.div_ceil(depth));
            // Two at a time, since a store waits long for what has just been loaded.
            let together = self.lines.min(2);
            code.repeat_rolled("line", self.lines.div_ceil(together), |code, pair| {
                let first = code.bind("line", (pair * together).min(self.lines - together));
                let lines: Vec<_> = (0..together).map(|line| &first + line).collect();
                let start = |line: &Index| line * self.line_stride + &k * self.byte_stride;
                let loaded: Vec<_> =
                    lines.iter().map(|line| load(code, ty, start(line), self.byte_stride, &vl)).collect();
                for (line, mut bytes) in lines.into_iter().zip(loaded) {
                    if fills {
                        let zeros = code.lanes(&steps * depth).splat(ty, 0);
                        bytes = code.lanes(&vl).keeping(zeros).add(bytes, 0);
                    }
                    let (words, place) = (code.reinterpret(bytes, DType::I64), (self.slot)(line) * depth);
                    let to = self.to.plus(&k / depth * self.step_stride + place);
                    code.lanes(&steps).store_strided(to, self.step_stride, words);
                }
            });
        });
    }
}

impl Plan {
    /// Packs `bytes` of each pixel under a block, whose first pixel is `from` in an image that needs no padding.
    pub(super) fn pack_input(
        &self,
        code: &mut Builder,
        workload: &Workload,
        from: &Source,
        bytes: &Index,
        to: &Address,
    ) {
        let ([rows, columns], pixel) = (&self.window.axes, workload.op.all_channels());
        let row = padded_size(&workload.op)[1] * pixel;
        let phases = rows.phases.iter().flat_map(|down| columns.phases.iter().map(move |across| (down, across)));
        for (plane, (&(top, more_rows), &(left, more_columns))) in phases.enumerate() {
            code.repeat_rolled("y", self.block[0] + more_rows, |code, y| {
                let piece = Piece {
                    from: from.from((&y * rows.stride + top) * row + left * pixel),
                    lines: self.block[1] + more_columns,
                    line_stride: columns.stride * pixel,
                    bytes: bytes.clone(),
                    byte_stride: 1,
                    to: to.plus(y * (self.pitch() * self.tile.depth) + plane * self.plane_bytes()),
                    step_stride: self.group_bytes(),
                    slot: &|line| line,
                };
                piece.pack(code, self.tile.depth, false, workload.vectors.vlen);
            });
        }
    }

    /// Packs the filters of one group, which start at `from`, into panels.
    pub(super) fn pack_weights(&self, code: &mut Builder, workload: &Workload, from: &Source, to: &Address) {
        let (op, tile, Self { window, .. }) = (&workload.op, self.tile, self);
        let (whole, spare) = (op.filters / tile.columns(), op.filters % tile.columns());
        for (first, count, lines) in [(0, whole, tile.columns()), (whole, spare.min(1), spare)] {
            code.repeat_rolled("panel", count, |code, panel| {
                code.repeat_rolled("tap", window.taps(), |code, tap| {
                    let piece = Piece {
                        from: from.from(&tap * (window.run * op.all_filters()) + (&panel + first) * tile.columns()),
                        lines,
                        line_stride: 1,
                        bytes: window.run.into(),
                        byte_stride: op.all_filters(),
                        to: to.plus((&panel + first) * self.panel_bytes() + tap * self.step_bytes()),
                        step_stride: window.taps() * self.step_bytes(),
                        slot: &|line| tile.slot(line),
                    };
                    piece.pack(code, tile.depth, !window.run.is_multiple_of(tile.depth), workload.vectors.vlen);
                });
            });
        }
    }

    /// The same for every set and group of known weights, at compile time.
    pub(super) fn packed_weights(&self, op: &Contraction, weights: Tensor) -> Constant {
        let (filters, all_filters, depth) = (op.filters, op.all_filters(), op.depth());
        let (columns, panel_bytes, places) = (self.tile.columns(), self.panel_bytes(), self.places());
        let (panels, flip) = (filters.div_ceil(columns), shift(weights.dtype()) as u8);
        let slot =
            |column: usize| self.tile.slot(column.into()).constant().expect("it is one") as usize * self.tile.depth;
        let slots: Vec<_> = (0..columns).map(slot).collect();
        let (groups, size) = (op.groups, op.weight_sets() * op.groups * panels * panel_bytes + self.step_bytes());
        Constant::deferred(size, move || {
            let mut packed = vec![0; size];
            for (row, values) in weights.bytes().chunks(all_filters).enumerate() {
                for (group, values) in values.chunks(filters).enumerate() {
                    for (panel, values) in values.chunks(columns).enumerate() {
                        let step =
                            ((row / depth * groups + group) * panels + panel) * panel_bytes + places[row % depth];
                        slots.iter().zip(values).for_each(|(slot, value)| packed[step + slot] = value ^ flip);
                    }
                }
            }
            packed
        })
    }

    /// A panel in which each weight is one.
    pub(super) fn ones(&self) -> Vec<u8> {
        let mut packed = vec![0; self.panel_bytes() + self.step_bytes()];
        for place in self.places() {
            (0..self.tile.columns()).for_each(|column| packed[place + column * self.tile.depth] = 1);
        }
        packed
    }

    /// For each row of weights, where its first column lies in a panel.
    fn places(&self) -> Vec<usize> {
        let (taps, run, depth) = (self.window.taps(), self.window.run, self.tile.depth);
        let place = |row: usize| (row % run / depth * taps + row / run) * self.step_bytes() + row % run % depth;
        (0..taps * run).map(place).collect()
    }
}
