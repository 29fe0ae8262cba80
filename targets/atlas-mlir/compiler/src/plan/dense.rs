//! Moves a piece of a sheet to or from a dense tensor in DRAM.
//!
//! The DMA moves only whole lines. What has none is staged in VMEM as it lies in DRAM, and the scalar core sorts it.

use super::sheet::{Axis, Grid, Piece};
use super::{Action, Move, Place, Planner, Spot};
use crate::kernels::{Copy, Kernel, Unit};
use crate::mover::{Transfer, Walk};
use merlin_atlas_hardware::{CHANNELS, LINE_BYTES, LONGEST_TRANSFER};
use std::ops::Range;

/// Of every tensor in DRAM. The bytes up to the next such address may be read, and written back.
pub const ALIGNMENT: usize = 64;
/// Little more than a block, so that it finds room between the blocks of any one kernel.
const MOST_STAGED: usize = 68 << 10;

#[derive(Clone, Copy)]
pub struct Home {
    pub place: Place,
    pub element_bytes: usize,
    pub elements: usize,
}

/// Some rows and columns of a piece, on their way in or out.
#[derive(Clone)]
struct Part<'a> {
    is_load: bool,
    home: Home,
    grid: &'a Grid,
    piece: &'a Piece,
    /// Of an element on chip.
    size: usize,
    ranges: [Range<usize>; 2],
}

/// Runs of bytes in DRAM, which keep their places within lines when they are staged.
struct Runs {
    count: usize,
    bytes: usize,
    /// In DRAM, and when staged.
    stride: usize,
    pitch: usize,
}

fn walk(is_load: bool, vmem: Spot, dram: Place, bytes: usize, loops: [(usize, [usize; 2]); 2]) -> Action {
    let reach: usize = loops.iter().map(|(count, steps)| (count - 1) * steps[1]).sum();
    let start = dram.offset - dram.offset % LINE_BYTES as i64;
    let transfer =
        Transfer::Walk(Walk { is_load, bytes, loops: loops.map(|it| if it.0 == 1 { (1, [0; 2]) } else { it }) });
    Action::Move(Move { transfer, vmem, dram, span: start..dram.offset + (reach + bytes) as i64, patches: None })
}

/// Whole lines, in whole rounds if they divide so, since a short round lets the DMA's queue run dry.
pub fn contiguous(is_load: bool, vmem: Spot, dram: Place, bytes: usize) -> Vec<Action> {
    let (lines, longest) = (bytes.div_ceil(LINE_BYTES), LONGEST_TRANSFER / LINE_BYTES);
    let fewest = lines.div_ceil(longest).next_multiple_of(CHANNELS);
    let even = (fewest..=2 * fewest).step_by(CHANNELS).find(|&count| lines.is_multiple_of(count));
    let each = even.map_or(longest.min(lines), |count| lines / count);
    let run = |first: usize, each: usize, count: usize| {
        let (offset, bytes) = (first * LINE_BYTES, each * LINE_BYTES);
        (each > 0)
            .then(|| walk(is_load, vmem.plus(offset), dram.plus(offset), bytes, [(1, [0; 2]), (count, [bytes; 2])]))
    };
    run(0, each, lines / each).into_iter().chain(run(lines / each * each, lines % each, 1)).collect()
}

impl Planner<'_> {
    /// Elements have `size` bytes on chip.
    pub(super) fn moved(&mut self, is_load: bool, home: Home, grid: &Grid, piece: &Piece, size: usize) -> Vec<Action> {
        let part = Part { is_load, home, grid, piece, size, ranges: [piece.rows.clone(), piece.columns.clone()] };
        part.by_lines().unwrap_or_else(|| self.staged(&part))
    }

    fn staged(&mut self, part: &Part) -> Vec<Action> {
        let ([rows, columns], first) = (part.axes(), part.first());
        let (inner, outer) =
            if (rows.stride, rows.extent) < (columns.stride, columns.extent) { (0, 1) } else { (1, 0) };
        let runs = part.runs([rows, columns][inner], [rows, columns][outer]);
        let (skew, total) = (first.offset as usize % LINE_BYTES, runs.count * runs.pitch + 3 * LINE_BYTES);
        let is_long = runs.count > 1 && runs.bytes + 2 * LINE_BYTES > LONGEST_TRANSFER;
        if is_long || total > MOST_STAGED {
            let halves = part.halves(if is_long || part.ranges[outer].len() == 1 { inner } else { outer });
            return halves.iter().flat_map(|half| self.staged(half)).collect();
        }
        let stage = Spot { block: self.block(total), offset: 0 };
        let mut strides = [rows.stride, columns.stride];
        strides[outer] = if runs.count > 1 { runs.pitch } else { strides[outer] };
        let copies = part.copies(stage.plus(skew), strides);
        if part.is_load {
            return [part.lines(true, stage, &runs), copies].concat();
        }
        // There is no mask, so a line that is not all the piece's own is read first.
        let is_dense = rows.extent * columns.extent * part.home.element_bytes == runs.count * runs.bytes;
        let (end, line) = (skew + runs.bytes, Place { offset: first.offset - skew as i64, ..first });
        let mut edges = Vec::from_iter(
            [(skew, 0), (end % LINE_BYTES, end - end % LINE_BYTES)].into_iter().filter(|it| it.0 > 0).map(|it| it.1),
        );
        edges.dedup();
        let kept = match is_dense && (runs.count == 1 || edges.is_empty()) {
            true => {
                edges.into_iter().flat_map(|at| contiguous(true, stage.plus(at), line.plus(at), LINE_BYTES)).collect()
            }
            false => part.lines(true, stage, &runs),
        };
        [kept, copies, part.lines(false, stage, &runs)].concat()
    }
}

impl Part<'_> {
    /// Its rows and columns in DRAM, with strides in bytes.
    fn axes(&self) -> [Axis; 2] {
        let axes = [self.grid.rows, self.grid.columns];
        [0, 1].map(|it| Axis::new(self.ranges[it].len(), axes[it].stride * self.home.element_bytes))
    }

    fn first(&self) -> Place {
        self.home.place.plus(
            self.grid.element(self.piece.matrix, self.ranges[0].start, self.ranges[1].start) * self.home.element_bytes,
        )
    }

    fn spot(&self, column: usize) -> Spot {
        self.piece.at(self.ranges[0].start, column, self.size)
    }

    fn by_lines(&self) -> Option<Vec<Action>> {
        let ([rows, columns], first, spot) = (self.axes(), self.first(), self.piece.spot);
        let width = columns.extent * self.size;
        let is_aligned =
            (first.offset as usize | rows.stride | if self.is_load { 0 } else { width }).is_multiple_of(LINE_BYTES);
        let is_plain = self.home.element_bytes == self.size
            && self.grid.columns.stride == 1
            && (rows.stride > 0 || rows.extent == 1);
        (is_aligned && is_plain).then_some(())?;
        let mut loops = [
            (width.div_ceil(LINE_BYTES), [self.piece.plane_bytes, LINE_BYTES]),
            (rows.extent, [LINE_BYTES, rows.stride]),
        ];
        if loops[0].0 == 1 && rows.stride == LINE_BYTES {
            return Some(contiguous(self.is_load, spot, first, rows.extent * LINE_BYTES));
        }
        if rows.extent < CHANNELS.min(loops[0].0) {
            loops.swap(0, 1);
        }
        Some(vec![walk(self.is_load, spot, first, LINE_BYTES, loops)])
    }

    /// One, unless the gaps are worth skipping. A store may skip them only if all its runs lie alike within their lines.
    fn runs(&self, inner: Axis, outer: Axis) -> Runs {
        let bytes = (inner.extent - 1) * inner.stride + self.home.element_bytes;
        let pitch = (bytes + 2 * LINE_BYTES).next_multiple_of(LINE_BYTES) + outer.stride % LINE_BYTES;
        if outer.stride > pitch && (self.is_load || outer.stride.is_multiple_of(LINE_BYTES)) {
            return Runs { count: outer.extent, bytes, stride: outer.stride, pitch };
        }
        let bytes = bytes + (outer.extent - 1) * outer.stride;
        Runs { count: 1, bytes, stride: 0, pitch: bytes }
    }

    /// Moves the lines that hold the runs.
    fn lines(&self, is_load: bool, stage: Spot, runs: &Runs) -> Vec<Action> {
        let first = self.first();
        let skew = first.offset as usize % LINE_BYTES;
        let alone = |run: usize| {
            let skew = (skew + run * runs.stride) % LINE_BYTES;
            let line = Place { offset: first.plus(run * runs.stride).offset - skew as i64, ..first };
            let staged = first.offset as usize % LINE_BYTES + run * runs.pitch - skew;
            contiguous(is_load, stage.plus(staged), line, skew + runs.bytes)
        };
        if runs.count == 1 {
            return alone(0);
        }
        // The DMA drops the low bits of both addresses.
        let most_skew = if runs.stride.is_multiple_of(LINE_BYTES) { skew } else { LINE_BYTES - 1 };
        let bytes = (most_skew + runs.bytes).next_multiple_of(LINE_BYTES);
        let end = self.home.place.plus((self.home.elements * self.home.element_bytes).next_multiple_of(ALIGNMENT));
        let overruns = first.plus((runs.count - 1) * runs.stride + bytes).offset > end.offset;
        let loops = [(1, [0; 2]), (runs.count - usize::from(overruns), [runs.pitch, runs.stride])];
        let last = if overruns { alone(runs.count - 1) } else { Vec::new() };
        [vec![walk(is_load, stage.plus(skew), first, bytes, loops)], last].concat()
    }

    /// Columns part between planes, while there are several.
    fn halves(&self, axis: usize) -> [Self; 2] {
        let (range, lanes) = (self.ranges[axis].clone(), LINE_BYTES / self.size);
        let half =
            if axis == 1 && range.len() > lanes { (range.len() / 2).next_multiple_of(lanes) } else { range.len() / 2 };
        [range.start..range.start + half, range.start + half..range.end].map(|range| {
            let mut part = self.clone();
            part.ranges[axis] = range;
            part
        })
    }

    /// Between the piece and its elements as they are staged, with these bytes between rows and between columns.
    fn copies(&self, staged: Spot, [row_bytes, column_bytes]: [usize; 2]) -> Vec<Action> {
        let (columns, lanes) = (&self.ranges[1], LINE_BYTES / self.size);
        let is_single = self.home.element_bytes > self.size;
        let unit = if is_single && !self.is_load { Unit::Widened } else { Unit::Bytes(self.size as u8) };
        // The upper half of an f32 is its second.
        let staged = staged.plus(if is_single && self.is_load { 2 } else { 0 });
        // The side that is written comes first.
        fn sides<T>(is_load: bool, tiled: T, dense: T) -> [T; 2] {
            if is_load { [tiled, dense] } else { [dense, tiled] }
        }
        let whole = columns.len() / lanes;
        let parts =
            [(0, whole, lanes), (whole * lanes, 1, columns.len() % lanes)].into_iter().filter(|it| it.1 * it.2 > 0);
        let copy = |(first, planes, count): (usize, usize, usize)| {
            let arguments = sides(self.is_load, self.spot(columns.start + first), staged.plus(first * column_bytes));
            let loops = [
                (planes, sides(self.is_load, self.piece.plane_bytes, lanes * column_bytes)),
                (self.ranges[0].len(), sides(self.is_load, LINE_BYTES, row_bytes)),
                (count, sides(self.is_load, self.size, column_bytes)),
            ];
            let kernel = Kernel::Copy(Copy { unit, loops }.simplified(arguments.map(|it| it.offset)));
            Action::Run { kernel, arguments: arguments.into(), written: 0 }
        };
        parts.map(copy).collect()
    }
}
