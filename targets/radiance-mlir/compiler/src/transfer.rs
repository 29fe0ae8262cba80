//! Moves boxes of elements between tensors and tiles in shared memory.

use crate::{EVERYONE, MOVERS};
use merlin_buffer::{DType, TensorType};
use merlin_codegen::ir::{Address, Argument, Base, Builder, Compute, Index, Value};
use merlin_radiance_hardware::{CORES, LANES, LINE_BYTES};

const WORD: usize = 4;

/// A box in a tensor, and how its tile is laid out.
pub struct Window<'a> {
    pub tensor: &'a Address,
    pub ty: &'a TensorType,
    /// For each of the tensor's axes.
    pub origin: Vec<Index>,
    /// The tile's, from the outermost.
    pub sides: Vec<Side>,
}

#[derive(Clone, Copy)]
pub struct Side {
    pub extent: usize,
    /// The tensor's axis that it runs along, and in what steps.
    pub axis: usize,
    pub step: usize,
    /// In the tile, in bytes.
    pub pitch: usize,
}

/// The sides of a row-major tile that has one for each axis. `gap` bytes follow each row.
pub fn sides(extents: &[usize], size: usize, gap: usize) -> Vec<Side> {
    let pitch = |axis: usize| match extents[axis + 1..].split_last() {
        Some((row, outer)) => outer.iter().fold(row * size + gap, |bytes, &extent| bytes.saturating_mul(extent)),
        None => size,
    };
    extents.iter().enumerate().map(|(axis, &extent)| Side { extent, axis, step: 1, pitch: pitch(axis) }).collect()
}

/// A loop of a copy, with its steps in bytes in the tensor and in the tile.
#[derive(Clone, Copy)]
struct Run {
    extent: usize,
    strides: [usize; 2],
    /// The side, if it may leave the tensor.
    guarded: Option<Side>,
}

/// A window as loops over the largest pieces that it allows.
struct Plan {
    runs: Vec<Run>,
    piece: DType,
    /// Of the origin, in the tensor.
    offset: Index,
}

impl Window<'_> {
    fn is_guarded(&self, axis: usize) -> bool {
        let reach: usize = self.sides.iter().filter(|it| it.axis == axis).map(|it| (it.extent - 1) * it.step).sum();
        let (low, high) = self.origin[axis].bounds();
        low < 0 || high + reach as i64 >= self.ty.shape[axis] as i64
    }

    fn plan(&self) -> Plan {
        let (size, strides) = (self.ty.dtype.size(), self.ty.strides());
        let offset =
            self.origin.iter().zip(&strides).fold(Index::from(0), |sum, (at, stride)| sum + at * (stride * size));
        let mut runs = vec![Run { extent: size, strides: [1, 1], guarded: None }];
        for &side in self.sides.iter().rev().filter(|side| side.extent > 1) {
            let run = Run {
                extent: side.extent,
                strides: [strides[side.axis] * side.step * size, side.pitch],
                guarded: self.is_guarded(side.axis).then_some(side),
            };
            match &mut runs[0] {
                inner
                    if inner.guarded.or(run.guarded).is_none()
                        && inner.strides.map(|it| it * inner.extent) == run.strides =>
                {
                    inner.extent *= run.extent
                }
                _ => runs.insert(0, run),
            }
        }
        let (row, outer) = runs.split_last_mut().expect("there is a run of bytes");
        // Every buffer has room up to the end of its last line.
        if outer.is_empty() && offset.constant() == Some(0) && row.extent == self.ty.bytes() {
            row.extent = row.extent.next_multiple_of(LINE_BYTES);
        }
        let steps = outer
            .iter()
            .flat_map(|run| run.strides)
            .fold(row.extent | offset.divisor() as usize | WORD, |all, it| all | it);
        let piece = [DType::U8, DType::U16, DType::U32][steps.trailing_zeros() as usize];
        (row.extent, row.strides) = (row.extent / piece.size(), [piece.size(); 2]);
        Plan { runs, piece, offset }
    }

    /// Fills the tile. What lies outside the tensor becomes the element whose bits are `outside`.
    pub fn load(&self, code: &mut Builder, tile: &Address, outside: u64) {
        let plan = self.plan();
        let (count, size) = (plan.runs.iter().map(|run| run.extent).product::<usize>(), self.ty.dtype.size());
        let source = |code: &mut Builder, item: &Index| {
            let at = coordinates(code, item, &plan.runs);
            let inside =
                (0..self.origin.len()).filter(|&axis| self.is_guarded(axis)).fold(Index::from(true), |all, axis| {
                    let steps = plan
                        .runs
                        .iter()
                        .zip(&at)
                        .filter_map(|(run, at)| Some(at * run.guarded.filter(|it| it.axis == axis)?.step));
                    all.and(steps.fold(self.origin[axis].clone(), |sum, it| sum + it).within(self.ty.shape[axis]))
                });
            let inside = code.bind("inside", inside);
            (self.tensor.plus(inside.select(&plan.offset + position(&plan.runs, &at, 0), 0)), inside, at)
        };
        let copy = |code: &mut Builder, item: Index| {
            let (from, inside, at) = source(code, &item);
            let mut value = code.define(plan.piece, Compute::Load(from));
            if inside.constant() != Some(1) {
                let repeated = (0..8).step_by(size).fold(0, |bits, byte| bits | outside << (8 * byte));
                let [low, high] = [0, 32].map(|bit| (repeated >> bit) as i32);
                let filler = if low == high { low.into() } else { (&at[at.len() - 1] % 2).select(high, low) };
                let (filler, inside) =
                    (code.define(plan.piece, Compute::Index(filler)), code.define(DType::I1, Compute::Index(inside)));
                value = code.select(inside, value, filler);
            }
            code.store(tile.plus(position(&plan.runs, &at, 1)), value);
        };
        if self.tensor.base == Base::Shared {
            return code.parallel(EVERYONE, count, copy);
        }
        // A warp first asks for all the lines of a stretch at once, one in each lane, and then copies them.
        let turns = count.div_ceil(LANES * MOVERS.warps).min(LANES);
        code.by_warp(MOVERS, count.div_ceil(LANES * turns), |code, stretch| {
            let (first, lane) = (stretch * (LANES * turns), code.lane(MOVERS));
            if turns > 1 {
                let (ahead, ..) = source(code, &(&first + &lane * turns).min(count - 1));
                code.call("touch", [Argument::Address(ahead)]);
            }
            code.repeat("turn", turns, |code, turn| copy(code, (first + turn * LANES + lane).min(count - 1)));
        });
    }

    /// Writes the tile to a tensor in global memory, within which it must lie.
    ///
    /// Even lines are written by one core and odd ones by the other, and each word by one lane.
    pub fn store(&self, code: &mut Builder, tile: &Address) {
        let Plan { runs, piece, offset } = self.plan();
        let (row, outer) = runs.split_last().expect("there is a run of bytes");
        let (bytes, rows) = (row.extent * piece.size(), outer.iter().map(|run| run.extent).product::<usize>());
        let alignment = 1
            << outer
                .iter()
                .fold(offset.divisor() as usize | (CORES * LINE_BYTES), |all, run| all | run.strides[0])
                .trailing_zeros();
        let pairs = (bytes + LINE_BYTES.saturating_sub(alignment)).div_ceil(CORES * LINE_BYTES);
        code.by_warp(EVERYONE, rows * pairs * CORES, |code, job| {
            let at = coordinates(code, &(&job / (CORES * pairs)), outer);
            let start = code.bind("start", offset + position(outer, &at, 0));
            let own = if alignment == CORES * LINE_BYTES { &job % CORES } else { (&start / LINE_BYTES + &job) % CORES };
            let skew = if alignment >= LINE_BYTES { 0.into() } else { &start % LINE_BYTES };
            let word = (job / CORES % pairs * CORES + own) * LINE_BYTES + code.lane(EVERYONE) * WORD - skew;
            code.repeat("part", WORD / piece.size(), |code, part| {
                let byte = code.bind("byte", word + part * piece.size());
                let (inside, to) = (byte.within(bytes), self.tensor.plus(start + &byte));
                let value =
                    code.define(piece, Compute::Load(tile.plus(position(outer, &at, 1) + inside.select(byte, 0))));
                store_where(code, inside, to, value);
            });
        });
    }
}

fn store_where(code: &mut Builder, condition: Index, address: Address, value: Value) {
    if condition.constant() == Some(1) {
        return code.store(address, value);
    }
    let [condition, bytes, value] = [condition, value.dtype.size().into(), code.index_of(value)].map(Argument::Index);
    code.call("store_where", [condition, Argument::Address(address), bytes, value]);
}

fn coordinates(code: &mut Builder, flat: &Index, runs: &[Run]) -> Vec<Index> {
    let (flat, mut stride) = (code.bind("flat", flat.clone()), runs.iter().map(|run| run.extent).product::<usize>());
    let coordinate = |run: &Run| {
        stride /= run.extent;
        code.bind("at", &flat / stride % run.extent)
    };
    runs.iter().map(coordinate).collect()
}

/// In the tensor (`end` 0) or in the tile.
fn position(runs: &[Run], at: &[Index], end: usize) -> Index {
    runs.iter().zip(at).fold(0.into(), |sum, (run, at)| sum + at * run.strides[end])
}

/// Lets every warp, and the DMA, see what has been stored to global memory.
pub fn publish(code: &mut Builder) {
    code.call("publish", []);
}

pub fn copy_global(code: &mut Builder, from: &Address, to: &Address, bytes: usize) {
    let [from, to] = [from, to].map(|address| Argument::Address(address.clone()));
    code.call("copy_lines", [from, to, Argument::Index(bytes.div_ceil(LINE_BYTES).into())]);
}

/// The start of one of the tiles of an axis. The last overlaps the one before it, so that none is ragged.
pub fn tile_start(number: &Index, tile: usize, extent: usize) -> Index {
    (number * tile).min(extent.saturating_sub(tile))
}
