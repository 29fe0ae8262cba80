//! What trips an assertion in Gemmini's Chisel, or hangs it, although the instruction's meaning is clear.

use super::Hazards;
use super::memory::common;
use super::report::{Hazard, Kind, Site, Stop};
use crate::grid;
use crate::instruction::{Dataflow, FULL_WIDTH_BIT, Instruction, LoadConfig, LocalAddress, Pooling, Tile, flag};
use crate::operation::Operation;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::Command;
use std::ops::Range;

/// The reservation station gives up after this many cycles in which nothing issues or completes.
const PATIENCE: usize = 10_000;
/// The store unit counts the rows of a whole image in twelve bits.
const MOST_IMAGE_ROWS: usize = 1 << 12;
/// A sum is written back this many cycles after its row was read.
const ACCUMULATOR_LATENCY: usize = 2;
/// The fewest cycles for which a compute holds the array.
const SHORTEST_PASS: usize = 4;

pub(super) struct Stops {
    /// Rows of the larger local memory, up to a power of two. The widths of some counters follow from it.
    addresses: usize,
    /// The latest compute, while the next may follow it with no gap.
    pass: Option<Pass>,
}

#[derive(Clone, Copy)]
struct Pass {
    site: Site,
    result: Tile,
    streamed_rows: usize,
}

impl Stops {
    pub fn new(hardware: &Hardware) -> Self {
        Self { addresses: hardware.scratchpad.rows().max(hardware.accumulator.rows()).next_power_of_two(), pass: None }
    }

    pub fn drain_array(&mut self) {
        self.pass = None;
    }
}

impl Hazards {
    /// Checks an instruction against the state that those before it left.
    #[inline]
    pub(super) fn check_stops(&mut self, site: Site, instruction: &Instruction) {
        match *instruction {
            Instruction::Load { slot, from, to } => {
                // A missing configuration is a hazard of its own.
                let Some((config, set_by)) = self.load_configs[slot] else { return };
                self.check_load(site, set_by, config, from, to);
                self.check_transfer(site, self.extent(to, config.block_stride), true);
            }
            Instruction::Store { from, .. }
            | Instruction::StoreLocal { from, .. }
            | Instruction::Measure { from, .. } => {
                self.check_store(site, from);
                self.check_transfer(site, self.extent(from, self.dim), false);
            }
            Instruction::ConfigExecute(_) => {
                self.check_preload_was_used(site);
                self.stops.drain_array();
            }
            Instruction::Preload { stationary, .. } => {
                self.check_preload_was_used(site);
                let mode = self.array.mode;
                self.check_operand(site, stationary, mode.transpose_b && mode.dataflow == Dataflow::WeightStationary);
            }
            Instruction::Compute { a, streamed, uses_preload } => {
                let mode = self.array.mode;
                self.check_operand(site, a, mode.transpose_a);
                self.check_operand(site, streamed, mode.transpose_b && mode.dataflow == Dataflow::OutputStationary);
                self.check_result(site, [a, streamed], uses_preload);
            }
            _ => {}
        }
    }

    /// Checks the bits of a command that its operation leaves out.
    #[inline]
    pub fn observe_command(&mut self, command: &Command, operation: &Operation) {
        if command.wants_result && !matches!(operation, Operation::Counter(_)) {
            let site = Site { name: "instruction", pc: self.pc };
            self.stop(Stop::Unanswered, site, site);
        }
        // The assertion takes the flag for int32 at its word, even in the scratchpad.
        if let Operation::Single(store @ Instruction::Store { from, .. }) = operation
            && matches!(from.address, LocalAddress::Scratchpad { .. })
            && flag(command.rs2, FULL_WIDTH_BIT)
        {
            self.check_width_of_sums(self.site(store), from.cols);
        }
    }

    #[inline]
    fn check_load(&mut self, site: Site, set_by: Site, config: LoadConfig, from: u64, to: Tile) {
        if to.rows == 0 || to.cols == 0 {
            return self.stop(Stop::EmptyLoad, site, site);
        }
        let stride = config.block_stride & (self.stops.addresses - 1);
        if stride < to.rows {
            self.stop(Stop::BlockStride { rows: to.rows, stride }, set_by, site);
        }
        if from == 0 && to.address.is_accumulator() {
            if config.shrunk {
                self.stop(Stop::NarrowZeros, set_by, site);
            }
            if config.pixel_repeats > 1 {
                self.stop(Stop::RepeatedZeros, set_by, site);
            }
        }
    }

    #[inline]
    fn check_store(&mut self, site: Site, from: Tile) {
        let Some((config, set_by)) = self.store_config else { return };
        let rows = config.pooling.as_ref().map_or(from.rows, Pooling::rows_read);
        if rows == 0 || from.cols == 0 {
            return self.stop(Stop::EmptyStore, config.pooling.map_or(site, |_| set_by), site);
        }
        if from.address.is_full_width() {
            self.check_width_of_sums(site, from.cols);
        }
        let Some(pooling) = config.pooling else { return };
        let counted = 2 * self.stops.addresses - 1;
        let limit = if pooling.is_whole_image { counted.min(MOST_IMAGE_ROWS) } else { counted };
        if rows > limit {
            return self.stop(Stop::LongStore { rows, limit }, set_by, site);
        }
        // A row takes a cycle, and a row of sums 1.6.
        let cycles = rows + if from.address.is_accumulator() { reads_within_image(&pooling) * 3 / 5 } else { 0 };
        if cycles > PATIENCE {
            self.stop(Stop::SlowStore { cycles }, set_by, site);
        }
    }

    fn check_width_of_sums(&mut self, site: Site, columns: usize) {
        if columns > self.dim {
            self.stop(Stop::WideSums { columns, limit: self.dim }, site, site);
        }
    }

    /// A preload lasts until its compute has run, and holds back any transfer that needs its rows.
    #[inline]
    fn check_transfer(&mut self, site: Site, rows: Range<usize>, writes: bool) {
        let touches = |this: &Self, tile: Tile, stride: usize| {
            !common(&this.span(tile, tile.rows * stride.max(1)), &rows).is_empty()
        };
        let stride = self.array.result_stride;
        if let Some(preload) = self.array.preload
            && (touches(self, self.array.result, stride) || writes && touches(self, self.array.stationary, 1))
        {
            self.stop(Stop::WaitsForCompute, preload, site);
        }
        if self.stops.pass.is_some_and(|pass| touches(self, pass.result, stride)) {
            self.stops.drain_array();
        }
    }

    #[inline]
    fn check_preload_was_used(&mut self, site: Site) {
        if let Some(preload) = self.array.preload.filter(|_| self.array.result.address != LocalAddress::Nowhere) {
            self.stop(Stop::NoCompute, preload, site);
        }
    }

    /// Rows are requested whatever their width, but only those of the scratchpad that have columns are taken.
    #[inline]
    fn check_operand(&mut self, site: Site, tile: Tile, is_transposed: bool) {
        let (rows, cols) = if is_transposed { (tile.cols, tile.rows) } else { (tile.rows, tile.cols) };
        match tile.address {
            LocalAddress::Accumulator { .. } if rows > 0 => self.stop(Stop::AccumulatorOperand, site, site),
            LocalAddress::Scratchpad { .. } if rows > 0 && cols == 0 => self.stop(Stop::HollowOperand, site, site),
            _ => {}
        }
    }

    /// The array cannot wait, and the accumulator cannot add to a row that it is still writing.
    #[inline]
    fn check_result(&mut self, site: Site, operands: [Tile; 2], uses_preload: bool) {
        let (mode, result) = (self.array.mode, self.array.result);
        let rows = |tile: Tile| if tile.address == LocalAddress::Nowhere { 0 } else { tile.rows };
        let pass = Pass { site, result, streamed_rows: rows(operands[0]).max(rows(operands[1])) };
        let earlier = self.stops.pass.replace(pass);
        if !result.address.accumulates() {
            return;
        }
        if self.array.result_stride == 0 && result.rows > 1 {
            return self.stop(Stop::RowStillWritten, site, site);
        }
        let is_weight_stationary = mode.dataflow == Dataflow::WeightStationary;
        // Weights that go through the transposer take a pass of their own, between the two.
        let Some(earlier) = earlier.filter(|_| !(is_weight_stationary && mode.transpose_b && uses_preload)) else {
            return;
        };
        let is_short = is_weight_stationary
            && !(mode.transpose_a || mode.transpose_b)
            && self.array.stationary.address == LocalAddress::Nowhere;
        let length = if is_short { earlier.streamed_rows.max(SHORTEST_PASS) } else { self.dim };
        // Stationary outputs leave the array last row first.
        let row_at = |tile: Tile, cycle: usize| {
            let index = if is_weight_stationary { cycle } else { self.dim - 1 - cycle };
            self.first_row(tile).filter(|_| index < tile.rows).map(|first| first + index * self.array.result_stride)
        };
        let collides = (0..ACCUMULATOR_LATENCY).any(|cycle| {
            let mut recent = (1..=ACCUMULATOR_LATENCY - cycle).filter_map(|ago| row_at(earlier.result, length - ago));
            row_at(result, cycle).is_some_and(|row| recent.any(|written| written == row))
        });
        if collides {
            self.stop(Stop::RowStillWritten, earlier.site, site);
        }
    }

    /// The rows from a transfer's first block to its last.
    #[inline]
    fn extent(&self, tile: Tile, block_stride: usize) -> Range<usize> {
        self.span(tile, tile.cols.saturating_sub(1) / self.dim * block_stride + tile.rows)
    }

    fn stop(&mut self, stop: Stop, first: Site, second: Site) {
        self.findings.add(Hazard { kind: Kind::Stop(stop), first, second });
    }
}

/// The cells of all windows, less those in the padding.
fn reads_within_image(pooling: &Pooling) -> usize {
    let along = |outputs: usize, pad: usize, size: usize| {
        let places = grid(outputs, pooling.window).map(|(output, tap)| output * pooling.stride + tap);
        places.filter(|place| (pad..pad + size).contains(place)).count()
    };
    along(pooling.output_rows, pooling.pad_top, pooling.input_rows)
        * along(pooling.output_cols, pooling.pad_left, pooling.input_cols)
}
