//! A quick estimate of a schedule's cycles, good for ranking schedules and nothing else.
//!
//! The constants are rules measured on Gemmini's RTL. Loads, passes and stores overlap, so the slowest of
//! them counts in full, along with the first load and the last store, which nothing hides.

use super::{Bundles, Ring, Schedule};
use crate::problem::{Correction, Problem, Readout};

pub(super) const BEAT_BYTES: f64 = 16.0;
/// Cycles for a beat that has to come from DRAM rather than the L2.
pub(super) const COLD_BEAT: f64 = 2.2;
/// An operand of this size is gone from the L2 before it is read again.
pub(super) const L2_BYTES: f64 = 384.0 * 1024.0;
/// Only two loads are in flight, so even the shortest takes this long.
const LOAD_OVERHEAD: f64 = 10.0;
/// The execute queue is too short to keep up with passes quicker than this.
const QUICKEST_PASS: f64 = 7.5;
const QUEUED_PASSES: usize = 8;
/// The part of the CPU's time on transfers for which the array waits.
const STALL_SHARE: f64 = 0.2;
pub(super) const SCALED_ROW: f64 = 1.7;
/// The CPU's time to work out where a step is, and to issue one transfer.
const STEP_OVERHEAD: f64 = 25.0;
const TRANSFER_OVERHEAD: f64 = 15.0;
/// The same to find a bundle, and for each instruction in it.
const BUNDLE_OVERHEAD: f64 = 25.0;
const BUNDLED_OVERHEAD: f64 = 4.0;
/// The same to find a line of an image.
const LINE_OVERHEAD: f64 = 40.0;
/// The same to start a pass or a block, and to issue a piece.
const LOOP_OVERHEAD: f64 = 12.0;
const PIECE_OVERHEAD: f64 = 6.0;
/// The same to find a piece of the input for a turned tile, and the taps that read it.
const TURNED_PIECE_OVERHEAD: f64 = 55.0;
/// Fetching the code that overlaps steps, which a problem of one step does without.
const PIPELINE_OVERHEAD: f64 = 350.0;
/// Each of those overheads is so many times greater on an image, whose coordinates take more working out.
const IMAGE_FACTOR: f64 = 2.5;
/// The waits at the fences around a correction's loads, and for the queues to fill again.
const FENCES: f64 = 220.0;
/// Cycles to turn one row back, with its share of finding what to mend, and to start doing so.
const TURNED_ROW: f64 = 4.0;
const TURNING_OVERHEAD: f64 = 900.0;

/// Some transfers: their cycles in the DMA, and the CPU's to issue them.
#[derive(Clone, Copy)]
pub(super) struct Transfers {
    pub cycles: f64,
    issuing: f64,
}

impl Transfers {
    const NONE: Self = Self { cycles: 0.0, issuing: 0.0 };
}

/// The work after which transfers get a turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cadence {
    /// All blocks of filters, for one tap and one block of channels.
    Pass,
    Block,
    /// So many lines of a tile.
    Lines(usize),
    /// So many pieces of a tile that is one line.
    Pieces(usize),
    /// All blocks of filters, for one piece of a turned tile.
    TurnedPiece,
}

/// Roughly how long the transfers of one step, or of one tile, take.
pub struct TransferCycles {
    pub input: usize,
    pub weights: usize,
    pub bias: usize,
    pub store: usize,
}

impl Schedule {
    pub fn cost(&self) -> u64 {
        let turning = TURNING_OVERHEAD + (self.turned_values() / self.dim) as f64 * TURNED_ROW;
        let alone = self.tiles() as f64 * self.adding() + if self.problem.is_turned { turning } else { 0.0 };
        self.bands() as u64 * (self.band_cost() + alone as u64)
    }

    fn band_cost(&self) -> u64 {
        let (chunks, steps) = (self.chunks() as f64, (self.tiles() * self.chunks()) as f64);
        // Overlapping pixels share their cache lines.
        let input_cold = if self.problem.input.pixel[1] < self.problem.channels { 1.0 } else { COLD_BEAT };
        let (input, weights, bias, store) = (self.input_load(), self.weight_load(), self.bias_load(), self.store());
        let first_weights = weights.cycles / (self.channel_blocks() * self.passes() as f64);
        let first_load = (input.cycles * input_cold).max(input.issuing) + first_weights * COLD_BEAT + bias.cycles;
        let exposed = first_load + store.cycles.max(store.issuing);
        if steps == 1.0 {
            let weights = Transfers { cycles: (weights.cycles - first_weights) * COLD_BEAT, ..weights };
            return (exposed + self.step_cycles(weights, Transfers::NONE)) as u64;
        }

        // Some steps load more than others, and the time that one has to spare is no use to the next.
        let sometimes = |share: f64, transfers: Transfers| [(share, transfers), (1.0 - share, Transfers::NONE)];
        let mut average = 0.0;
        let input_users = if self.problem.is_diagonal { 1 } else { self.filter_groups() };
        let (input_share, input) = self.loads(&self.inputs, input_users, input, input_cold);
        let (weights_share, weights) = self.loads(&self.weights, self.pixel_tiles(), weights, COLD_BEAT);
        let sums = Transfers {
            cycles: (store.cycles + bias.cycles) / chunks,
            issuing: (store.issuing + bias.issuing) / chunks,
        };
        for (a, input) in sometimes(input_share - 1.0 / steps, input) {
            for (b, weights) in sometimes(weights_share, weights) {
                for (c, sums) in sometimes(1.0 - chunks / steps, sums) {
                    let loads =
                        Transfers { cycles: input.cycles + weights.cycles, issuing: input.issuing + weights.issuing };
                    average += a * b * c * self.step_cycles(loads, sums);
                }
            }
        }
        let code = PIPELINE_OVERHEAD * self.complexity() * if chunks > 1.0 { 2.5 } else { 1.0 };
        (exposed + steps * average + code) as u64
    }

    /// One step, beside these loads of operands and these transfers of sums.
    fn step_cycles(&self, loads: Transfers, sums: Transfers) -> f64 {
        let blocks = self.channel_blocks() * self.filter_blocks() * self.passes() as f64;
        let (transfers, overhead) = (loads.issuing + sums.issuing, STEP_OVERHEAD * self.complexity());
        let loops = match self.problem.is_turned {
            true => self.channel_blocks() * self.turned_pieces() as f64 * TURNED_PIECE_OVERHEAD,
            false => blocks * (1.0 + 1.0 / self.filter_blocks()) * LOOP_OVERHEAD,
        };
        let issuing = loops + blocks * self.pieces() * PIECE_OVERHEAD + transfers + overhead;
        let computing = blocks * self.block_cycles() as f64 + STALL_SHARE * (transfers + overhead);
        slowest([computing, issuing, loads.cycles, sums.cycles])
    }

    /// Cycles for which one block of weights stays in the array.
    fn block_cycles(&self) -> usize {
        let (dim, length) = (self.dim, self.sums.line_length);
        if self.problem.is_turned {
            // Transposing a piece of the input takes as long as a pass, and all the blocks that read it share that.
            let readers = if self.problem.is_diagonal { 1.0 } else { self.filter_blocks() };
            let uses = self.tiling.taps[0] * self.sums.lines;
            let share = (self.spans[0].planes * self.turned_cells()).min(uses) as f64 / uses as f64;
            return (self.pieces() * dim as f64 * (1.0 + share / readers)) as usize;
        }
        let line = length / dim * dim + if length % dim == 0 { 0 } else { (length % dim).max(4) };
        let waiting_for_weights = dim.saturating_sub(length.max(4));
        (self.sums.lines * line + waiting_for_weights).max((self.pieces() * QUICKEST_PASS) as usize)
    }

    /// The coarsest at which the transfers of one turn do not let the array run dry. Turns cost the CPU time too.
    pub fn cadence(&self) -> Cadence {
        let lists = [self.input_load(), self.weight_load(), self.bias_load(), self.store()];
        let blocks = self.channel_blocks() * self.filter_blocks() * self.passes() as f64;
        let issuing_each_block = lists.iter().map(|list| list.issuing).sum::<f64>() / blocks;
        let (block, queued) = (self.block_cycles() as f64, (QUEUED_PASSES * self.dim) as f64);
        if self.problem.is_turned {
            Cadence::TurnedPiece
        } else if block * self.filter_blocks() <= queued {
            Cadence::Pass
        } else if block <= queued || issuing_each_block < queued / 3.0 {
            Cadence::Block
        } else if self.sums.lines > 1 {
            let lines = (QUEUED_PASSES * self.dim * 3 / 4).div_ceil(self.sums.line_length);
            Cadence::Lines(lines.min(self.sums.lines - 1))
        } else {
            Cadence::Pieces((QUEUED_PASSES * 3 / 4).min(self.pieces() as usize - 1))
        }
    }

    pub fn transfer_cycles(&self) -> TransferCycles {
        let [input, weights, bias, store] =
            [self.input_load(), self.weight_load(), self.bias_load(), self.store()].map(|list| list.cycles as usize);
        TransferCycles { input, weights, bias, store }
    }

    /// The share of steps that load a chunk, and what that takes on average, some loads being cold.
    fn loads(&self, ring: &Ring, users: usize, chunk: Transfers, cold_beat: f64) -> (f64, Transfers) {
        let distinct = (self.tiles() / users * self.chunks()) as f64;
        let repeats = if ring.resident { 1.0 } else { users as f64 };
        let cold = if distinct * chunk.cycles * BEAT_BYTES > L2_BYTES { repeats } else { 1.0 };
        let cycles = chunk.cycles * (1.0 + (cold_beat - 1.0) * cold / repeats);
        (repeats / users as f64, Transfers { cycles, ..chunk })
    }

    fn complexity(&self) -> f64 {
        if self.problem.axes[0].sums > 1 { IMAGE_FACTOR } else { 1.0 }
    }

    fn pieces(&self) -> f64 {
        self.sums.pieces(self.dim) as f64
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
        let blocks = if self.problem.is_diagonal { self.filter_blocks() } else { self.channel_blocks() };
        let side_by_side = (blocks / self.input_load_blocks() as f64).ceil();
        let lines = (rows.planes * columns.planes * rows.cells) as f64;
        let pads = self.problem.axes[1].is_padded() && !(self.keeps_padding() && self.tiles() * self.chunks() > 2);
        let borders = if pads { 2.0 / columns.tiles as f64 } else { 0.0 };
        let count = side_by_side * lines * (columns.cells.div_ceil(self.dim) as f64 + borders);
        let beats = beats(self.dim, blocks, side_by_side, self.problem.input.pixel[1]);
        let transfers = side_by_side * (rows.planes * rows.cells * columns.cells.div_ceil(self.run_cells())) as f64;
        let finding = if rows.cells > 1 { LINE_OVERHEAD } else { TRANSFER_OVERHEAD } * if pads { 1.5 } else { 1.0 };
        Transfers {
            issuing: transfers * finding + count * PIECE_OVERHEAD,
            ..load(lines * columns.cells as f64 * beats, count)
        }
    }

    fn weight_load(&self) -> Transfers {
        let (passes, wide) = (self.channel_blocks() * self.passes() as f64, self.weight_load_blocks() as f64);
        let (blocks, count, stride) = if self.problem.weights_are_known {
            (self.filter_blocks(), self.filter_blocks() / wide, 0)
        } else {
            (self.filter_blocks(), (self.filter_blocks() / wide).ceil(), self.problem.weights.row())
        };
        load(passes * self.weight_block_rows() as f64 * beats(self.dim, blocks, count, stride), (passes * count).ceil())
    }

    fn bias_load(&self) -> Transfers {
        if self.problem.bias.is_some() { self.seeding() } else { Transfers::NONE }
    }

    /// Loads one row into all of a tile.
    fn seeding(&self) -> Transfers {
        if self.problem.is_turned {
            let filters = self.filter_blocks() * self.dim as f64;
            let cycles = filters * (self.pieces() * seed_row(&self.problem, self.dim)).max(LOAD_OVERHEAD);
            return Transfers {
                cycles,
                issuing: filters * (PIECE_OVERHEAD + BUNDLE_OVERHEAD / self.turned_together() as f64),
            };
        }
        let bundles = self.seed_bundles();
        let rows = seed_row(&self.problem, self.dim) * (bundles.lines * bundles.length) as f64;
        let cycles = rows.max(bundles.pieces(self.dim) as f64 * LOAD_OVERHEAD);
        Transfers { cycles: cycles * self.filter_blocks(), issuing: self.issuing(bundles, 1) }
    }

    /// The CPU's time for some bundles, with so many blocks to an instruction.
    fn issuing(&self, bundles: Bundles, width: usize) -> f64 {
        let across = |width: usize| (self.filter_blocks() / width as f64).ceil();
        let transfers = across(bundles.each[0]) * (bundles.counts[1] * bundles.counts[2]) as f64;
        let is_ragged =
            !self.problem.filters.is_multiple_of(self.tiling.filter_blocks * self.dim) && self.filter_groups() > 1;
        let instruction = if is_ragged { 2.0 } else { 1.0 } * BUNDLED_OVERHEAD;
        transfers * BUNDLE_OVERHEAD + across(width) * bundles.pieces(self.dim) as f64 * instruction
    }

    /// The cycles for which a tile's correction adds to its sums, while all else waits.
    fn adding(&self) -> f64 {
        let slower = |loads: Transfers| loads.cycles.max(loads.issuing);
        let each_filter = slower(self.seeding());
        let rows = self.filter_blocks() * self.sums.block_stride as f64;
        let alike = if self.problem.is_turned { rows * seed_row(&self.problem, self.dim) } else { each_filter };
        match self.problem.correction {
            Correction::None => 0.0,
            Correction::Dither { .. } => FENCES + each_filter + alike,
            Correction::Bracket => FENCES + alike,
        }
    }

    /// What the stores of a tile take, beyond the time of the next one's bias.
    fn store(&self) -> Transfers {
        let (last, bias) = (self.readout(), self.bias_load().cycles);
        let first = match self.problem.correction {
            Correction::None => Transfers::NONE,
            Correction::Dither { .. } => {
                let sums = self.sums;
                let rows = if self.problem.is_turned { sums.block_stride } else { sums.lines * sums.line_length };
                Transfers { cycles: self.filter_blocks() * rows as f64 * SCALED_ROW, ..last }
            }
            Correction::Bracket => last,
        };
        let cycles = if self.interleaves() { slowest([last.cycles, bias, 0.0, 0.0]) - bias } else { last.cycles };
        Transfers { cycles: first.cycles + cycles, issuing: first.issuing + last.issuing }
    }

    fn readout(&self) -> Transfers {
        if self.problem.is_turned {
            let filters = self.filter_blocks() * self.dim as f64;
            return Transfers {
                cycles: filters * (self.pieces() + 2.0) * SCALED_ROW,
                issuing: filters * (LOOP_OVERHEAD + BUNDLE_OVERHEAD / self.turned_together() as f64),
            };
        }
        let ([height, width], pool) = (self.tiling.pixels, self.problem.axes[0].pool);
        let rows = self.filter_blocks() * (height * width) as f64;
        let side_by_side = (self.filter_blocks() / self.store_blocks() as f64).ceil();
        let count = side_by_side * (height * width.div_ceil(self.dim)) as f64;
        let issuing = self.issuing(self.store_bundles(), self.store_blocks());
        let pool_rows = rows * (pool.size * pool.size) as f64;
        match self.problem.readout {
            Readout::PerFilter { .. } => {
                let repeats = self.problem.filters.min(self.dim) as f64;
                let count = repeats * if self.problem.is_pooled() { side_by_side } else { count };
                Transfers {
                    cycles: (repeats * pool_rows * SCALED_ROW).max(count * LOAD_OVERHEAD),
                    issuing: if self.problem.is_pooled() {
                        count * LINE_OVERHEAD
                    } else {
                        count * BUNDLED_OVERHEAD + (repeats / self.repeats_together() as f64).ceil() * 2.0 * issuing
                    },
                }
            }
            Readout::Sums => Transfers { cycles: rows * self.dim as f64 / 4.0, issuing },
            _ if self.problem.is_pooled() => {
                Transfers { cycles: pool_rows * SCALED_ROW, issuing: side_by_side * LINE_OVERHEAD }
            }
            // Part of a cache line has to be fetched before it is written.
            _ => Transfers { cycles: rows * (SCALED_ROW + 1.3 * side_by_side / self.filter_blocks()), issuing },
        }
    }
}

/// Close to the slowest, and more when others are nearly as slow, because the queues between them are short.
pub(super) fn slowest(streams: [f64; 4]) -> f64 {
    streams.map(|cycles| cycles.powi(8)).into_iter().sum::<f64>().sqrt().sqrt().sqrt()
}

/// Cycles to load one row of the accumulator. A row that repeats is read only once.
pub(super) fn seed_row(problem: &Problem, dim: usize) -> f64 {
    let beats = (dim * problem.bias_bytes()) as f64 / BEAT_BYTES;
    if problem.has_bias_for_each_pixel() { beats.max(1.0) * COLD_BEAT } else { 1.15 }
}

/// Beats for one row of some blocks, which come in `loads` separate loads.
pub(super) fn beats(dim: usize, blocks: f64, loads: f64, stride: usize) -> f64 {
    let misaligned = if stride.is_multiple_of(BEAT_BYTES as usize) { 0.0 } else { loads };
    blocks * (dim as f64 / BEAT_BYTES).max(1.0) + misaligned + 0.2 * loads
}

pub(super) fn load(beats: f64, count: f64) -> Transfers {
    Transfers { cycles: beats.max(count * LOAD_OVERHEAD + beats / 2.0), issuing: count * TRANSFER_OVERHEAD }
}
