//! A quick estimate of a schedule's cycles, good for ranking schedules and nothing else.
//!
//! The constants are rules measured on Gemmini's RTL. Loads, passes and stores overlap, so the slowest of
//! them counts in full, along with the first load and the last store, which nothing hides.

use super::{Ring, Schedule};
use crate::problem::Readout;

const BEAT_BYTES: f64 = 16.0;
/// Cycles for a beat that has to come from DRAM rather than the L2.
const COLD_BEAT: f64 = 2.2;
/// An operand of this size is gone from the L2 before it is read again.
const L2_BYTES: f64 = 384.0 * 1024.0;
/// Only two loads are in flight, so even the shortest takes this long.
const LOAD_OVERHEAD: f64 = 10.0;
/// The execute queue is too short to keep up with passes quicker than this.
const QUICKEST_PASS: f64 = 7.5;
const SCALED_ROW: f64 = 1.7;
/// The CPU's time to work out where a step is, and to issue one transfer.
const STEP_OVERHEAD: f64 = 80.0;
const TRANSFER_OVERHEAD: f64 = 25.0;
/// Fetching the code that overlaps steps, which a problem of one step does without.
const PIPELINE_OVERHEAD: f64 = 600.0;

/// Some transfers: their time, and how many instructions they are.
#[derive(Clone, Copy)]
struct Transfers {
    cycles: f64,
    count: f64,
}

impl Schedule {
    pub fn cost(&self) -> u64 {
        let (tiles, chunks) = (self.tiles() as f64, self.chunks() as f64);
        let steps = tiles * chunks;
        let (input, weights, bias, store) = (self.input_load(), self.weight_load(), self.bias_load(), self.store());
        let (input_loads, input_penalty) = self.loads(&self.inputs, self.filter_groups(), input);
        let (weight_loads, weight_penalty) = self.loads(&self.weights, self.pixel_tiles(), weights);

        let blocks = tiles * chunks * self.channel_blocks() * self.filter_blocks() * self.passes() as f64;
        let computing = blocks * self.block_cycles() as f64 + steps * STEP_OVERHEAD;
        let loading = input_loads * input.cycles * input_penalty
            + weight_loads * weights.cycles * weight_penalty
            + tiles * bias.cycles;
        let storing = tiles * store.cycles;
        let transfers = input_loads * input.count + weight_loads * weights.count + tiles * (bias.count + store.count);
        let issuing = blocks * (12.0 + 5.0 * self.pieces()) + transfers * TRANSFER_OVERHEAD + steps * STEP_OVERHEAD;

        let first_load = (input.cycles + weights.cycles) * COLD_BEAT + bias.cycles;
        let overlapped = [computing, loading - first_load, storing - store.cycles, issuing];
        let slowest = overlapped.into_iter().fold(0.0, f64::max);
        let interference = 0.1 * (overlapped.iter().sum::<f64>() - slowest);
        let code = if steps > 1.0 { PIPELINE_OVERHEAD } else { 0.0 };
        (first_load + slowest + interference + store.cycles + code) as u64
    }

    /// Cycles for which one block of weights stays in the array.
    pub fn block_cycles(&self) -> usize {
        let (dim, length) = (self.dim, self.sums.line_length);
        let line = length / dim * dim + if length % dim == 0 { 0 } else { (length % dim).max(4) };
        let waiting_for_weights = dim.saturating_sub(length.max(4));
        (self.sums.lines * line + waiting_for_weights).max((self.pieces() * QUICKEST_PASS) as usize)
    }

    /// The part of a step, out of `whole`, that storing a tile should get before the next one's bias.
    pub fn storing_share(&self, whole: usize) -> usize {
        let (store, bias) = (self.store().cycles, self.bias_load().cycles);
        (whole as f64 * store / (store + bias)) as usize
    }

    /// How many times a chunk is loaded in all, and how much slower than from the L2 on average.
    fn loads(&self, ring: &Ring, users: usize, chunk: Transfers) -> (f64, f64) {
        let distinct = (self.tiles() / users * self.chunks()) as f64;
        let repeats = if ring.resident { 1.0 } else { users as f64 };
        let cold = if distinct * chunk.cycles * BEAT_BYTES > L2_BYTES { repeats } else { 1.0 };
        (distinct * repeats, 1.0 + (COLD_BEAT - 1.0) * cold / repeats)
    }

    fn pieces(&self) -> f64 {
        (self.sums.lines * self.sums.line_length.div_ceil(self.dim)) as f64
    }

    /// In the average step.
    fn channel_blocks(&self) -> f64 {
        self.problem.channels.div_ceil(self.problem.pass_depth) as f64 / self.channel_groups() as f64
    }

    /// In the average tile.
    fn filter_blocks(&self) -> f64 {
        self.problem.filters.div_ceil(self.dim) as f64 / self.filter_groups() as f64
    }

    fn input_load(&self) -> Transfers {
        let [rows, columns] = self.spans;
        let side_by_side = (self.channel_blocks() / self.input_load_blocks() as f64).ceil();
        let lines = (rows.planes * columns.planes * rows.cells) as f64;
        let borders = if self.problem.axes[1].is_padded() { 2.0 / columns.tiles as f64 } else { 0.0 };
        let count = side_by_side * lines * (columns.cells.div_ceil(self.dim) as f64 + borders);
        let beats = self.beats(self.channel_blocks(), side_by_side, self.problem.input.pixel[1]);
        load(lines * columns.cells as f64 * beats, count)
    }

    fn weight_load(&self) -> Transfers {
        let (passes, wide) = (self.channel_blocks() * self.passes() as f64, self.transfer_blocks as f64);
        let (blocks, count, stride) = match self.problem.dense_weights {
            Some(strides) => (self.filter_blocks(), (self.filter_blocks() / wide).ceil(), strides.row),
            None => (self.filter_blocks(), self.filter_blocks() / wide, 0),
        };
        load(passes * self.weight_block_rows() as f64 * self.beats(blocks, count, stride), (passes * count).ceil())
    }

    /// Beats for one row of some blocks, which come in `loads` separate loads.
    fn beats(&self, blocks: f64, loads: f64, stride: usize) -> f64 {
        let misaligned = if stride.is_multiple_of(BEAT_BYTES as usize) { 0.0 } else { loads };
        blocks * (self.dim as f64 / BEAT_BYTES).max(1.0) + misaligned + 0.2 * loads
    }

    fn bias_load(&self) -> Transfers {
        let blocks = if self.problem.bias_stride.is_some() { self.filter_blocks() } else { 0.0 };
        load(1.15 * blocks * (self.sums.lines * self.sums.line_length) as f64, blocks * self.pieces())
    }

    fn store(&self) -> Transfers {
        let ([height, width], pool) = (self.tiling.pixels, self.problem.axes[0].pool);
        let rows = self.filter_blocks() * (height * width) as f64;
        let side_by_side = (self.filter_blocks() / self.store_blocks() as f64).ceil();
        let count = side_by_side * (height * width.div_ceil(self.dim)) as f64;
        match self.problem.readout {
            Readout::Sums => Transfers { cycles: rows * self.dim as f64 / 4.0, count },
            _ if self.problem.is_pooled() => {
                Transfers { cycles: rows * SCALED_ROW * (pool.size * pool.size) as f64, count: side_by_side }
            }
            // Part of a cache line has to be fetched before it is written.
            _ => Transfers { cycles: rows * (SCALED_ROW + 1.3 * side_by_side / self.filter_blocks()), count },
        }
    }
}

fn load(beats: f64, count: f64) -> Transfers {
    Transfers { cycles: beats.max(count * LOAD_OVERHEAD + beats / 2.0), count }
}
