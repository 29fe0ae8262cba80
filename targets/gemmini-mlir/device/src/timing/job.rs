//! An instruction reduced to what decides its timing, with the configuration in force folded in.

use super::Unit;
use crate::Class;
use crate::instruction::{
    Dataflow, ExecuteMode, Instruction, LOAD_SLOTS, LoadConfig, LocalAddress, Pooling, StoreConfig, Tile,
};
use merlin_gemmini_hardware::{Hardware, Memory};

/// The accumulator needs this many cycles between writes to one row, so no pass through the array is shorter.
const SHORTEST_PASS: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub(super) struct Job {
    pub class: Class,
    pub unit: Unit,
    pub work: Work,
    pub reads: [Rows; 2],
    pub writes: Rows,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Work {
    /// Also a transfer of nothing.
    Configure,
    Load(Load),
    Store(Store),
    Preload(Preload),
    Compute(Pass),
}

/// A range of local rows, with the accumulator numbered after the scratchpad.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Rows {
    pub start: u32,
    pub end: u32,
}

impl Rows {
    pub fn overlaps(self, other: Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }
}

/// Rows of bytes in main memory, and the local bank at their other end.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub address: u64,
    pub stride: u64,
    pub rows: u32,
    pub row_bytes: u32,
    /// The bytes of main memory that fill one local row.
    pub piece_bytes: u32,
    pub bank: Bank,
}

impl Transfer {
    pub fn pieces_per_row(&self) -> u32 {
        self.row_bytes.div_ceil(self.piece_bytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bank {
    Scratchpad(u16),
    Accumulator(u16),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Load {
    pub transfer: Transfer,
    /// The local rows that each piece is written to, for a stride of 0 and for repeated pixels.
    pub copies: u32,
    pub is_scaled: bool,
    pub is_int32: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Store {
    pub transfer: Transfer,
    /// The local rows read for each row written: its blocks, or its pooling window.
    pub pieces: u32,
    /// Pooled output comes in runs of this many rows, each `pitch` rows after the one before.
    pub run: u32,
    pub pitch: u32,
    pub reaches_memory: bool,
}

/// Operands streaming through the array.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pass {
    pub rows: u32,
    /// The scratchpad banks that it reads, one operand each.
    pub banks: [Option<u16>; 2],
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Preload {
    pub pass: Pass,
    /// Weights that go through the transposer take a pass of their own first.
    pub is_transposed: bool,
    pub result: Option<Output>,
}

/// Where the array's results go.
#[derive(Clone, Copy, Debug)]
pub(super) struct Output {
    pub bank: Bank,
    pub rows: u32,
    pub accumulates: bool,
    /// Stationary outputs leave the array a pass later than streamed ones.
    pub is_stationary: bool,
}

/// Follows the configuration instructions, to turn the others into jobs.
pub(super) struct Planner {
    hardware: Hardware,
    loads: [LoadConfig; LOAD_SLOTS],
    store: StoreConfig,
    mode: ExecuteMode,
    a_stride: usize,
    result_stride: usize,
}

impl Planner {
    pub fn new(hardware: &Hardware) -> Self {
        let (loads, store, mode) = Default::default();
        Self { hardware: hardware.clone(), loads, store, mode, a_stride: 1, result_stride: 1 }
    }

    /// Returns nothing for an instruction that bypasses the reservation station.
    pub fn plan(&mut self, instruction: &Instruction) -> Option<Job> {
        let none = Rows::default();
        let job = |unit, work, reads, writes| Some(Job { class: Class::of(instruction), unit, work, reads, writes });
        let configure = |unit| job(unit, Work::Configure, [none; 2], none);
        let store = |planned, writes| match planned {
            Some((store, rows)) => job(Unit::Store, Work::Store(store), [rows, none], writes),
            None => configure(Unit::Store),
        };
        match *instruction {
            Instruction::ConfigExecute(config) => {
                self.mode = config.mode.unwrap_or(self.mode);
                (self.a_stride, self.result_stride) = (config.a_stride, config.result_stride);
                configure(Unit::Execute)
            }
            Instruction::ConfigLoad { slot, config } => {
                self.loads[slot] = config;
                configure(Unit::Load)
            }
            Instruction::ConfigStore(config) => {
                self.store = config;
                configure(Unit::Store)
            }
            Instruction::ConfigNormaliser(_) => configure(Unit::Store),
            Instruction::Load { slot, from, to } => match self.load(slot, from, to) {
                Some((load, rows)) => job(Unit::Load, Work::Load(load), [none; 2], rows),
                None => configure(Unit::Load),
            },
            Instruction::Store { from, to } => store(self.store(from, Some(to)), none),
            Instruction::Measure { from, .. } => store(self.store(from, None), none),
            Instruction::StoreLocal { from, to, stride } => {
                let target = Tile { address: LocalAddress::Scratchpad { row: to }, ..from };
                store(self.store(from, None), self.rows(target, from.rows * stride))
            }
            Instruction::Preload { stationary, result } => {
                let (read, written) =
                    (self.rows(stationary, stationary.rows), self.rows(result, result.rows * self.result_stride));
                job(Unit::Execute, Work::Preload(self.preload(stationary, result)), [read, none], written)
            }
            Instruction::Compute { a, streamed, .. } => {
                let a_rows = if self.mode.transpose_a { a.cols } else { a.rows };
                let reads = [self.rows(a, a_rows * self.a_stride), self.rows(streamed, streamed.rows)];
                let pass = self.pass([a, streamed], |tile| tile.rows);
                job(Unit::Execute, Work::Compute(pass), reads, none)
            }
            Instruction::Flush => None,
        }
    }

    fn load(&self, slot: usize, from: u64, to: Tile) -> Option<(Load, Rows)> {
        let config = &self.loads[slot];
        let is_int32 = config.reads_int32(to);
        let mut transfer = self.transfer(to, from, config.stride, is_int32)?;
        let pixels = if is_int32 { 1 } else { config.pixel_repeats.max(1) as u32 };
        let mut copies = pixels;
        if config.stride == 0 && from != 0 {
            copies *= std::mem::replace(&mut transfer.rows, 1);
        }
        let mut rows = self.rows(to, (transfer.pieces_per_row() as usize - 1) * config.block_stride + to.rows);
        rows.start = rows.start.saturating_sub(pixels - 1);
        let is_scaled = !is_int32 && config.scale != 1.0;
        (to.rows > 0).then_some((Load { transfer, copies, is_scaled, is_int32 }, rows))
    }

    fn store(&self, from: Tile, to: Option<u64>) -> Option<(Store, Rows)> {
        let mut transfer = self.transfer(from, to.unwrap_or(0), self.store.stride, from.address.is_full_width())?;
        let reaches_memory = to.is_some();
        let (store, rows) =
            if let Some(Pooling { window, output_rows, output_cols, output_pitch, .. }) = self.store.pooling {
                transfer.rows = (output_rows * output_cols) as u32;
                let (pieces, run, pitch) = ((window * window) as u32, output_cols as u32, output_pitch as u32);
                // The station does not know the image's size, so it guards the rest of the bank.
                let bank_rows = self.hardware.accumulator.bank_rows;
                let start = self.rows(from, 0).start as usize;
                (Store { transfer, pieces, run, pitch, reaches_memory }, self.rows(from, bank_rows - start % bank_rows))
            } else {
                let pieces = transfer.pieces_per_row();
                let rows = self.rows(from, (pieces as usize - 1) * self.hardware.dim + from.rows);
                (Store { transfer, pieces, run: 1, pitch: 1, reaches_memory }, rows)
            };
        (store.transfer.rows > 0 && store.pieces > 0).then_some((store, rows))
    }

    fn transfer(&self, tile: Tile, address: u64, stride: u64, is_int32: bool) -> Option<Transfer> {
        let element_bytes = if is_int32 { 4 } else { 1 };
        let (row_bytes, piece_bytes) = (tile.cols as u32 * element_bytes, self.hardware.dim as u32 * element_bytes);
        let bank = self.bank(tile)?;
        (row_bytes > 0).then_some(Transfer { address, stride, rows: tile.rows as u32, row_bytes, piece_bytes, bank })
    }

    fn preload(&self, stationary: Tile, result: Tile) -> Preload {
        let is_stationary = self.mode.dataflow == Dataflow::OutputStationary;
        let accumulates = result.address.accumulates();
        let rows = result.rows as u32;
        Preload {
            pass: self.pass([stationary, Tile::default()], |_| self.hardware.dim),
            is_transposed: !is_stationary && self.mode.transpose_b && stationary.address != LocalAddress::Nowhere,
            result: self.bank(result).map(|bank| Output { bank, rows, accumulates, is_stationary }),
        }
    }

    fn pass(&self, operands: [Tile; 2], rows_of: impl Fn(&Tile) -> usize) -> Pass {
        let ExecuteMode { dataflow, transpose_a, transpose_b, .. } = self.mode;
        let may_be_short = dataflow == Dataflow::WeightStationary && !transpose_a && !transpose_b;
        let longest = operands.iter().filter(|tile| tile.address != LocalAddress::Nowhere).map(rows_of).max();
        let rows = if may_be_short { longest.unwrap_or(0) } else { self.hardware.dim };
        let banks = operands.map(|tile| match self.bank(tile) {
            Some(Bank::Scratchpad(bank)) => Some(bank),
            _ => None,
        });
        Pass { rows: (rows as u32).max(SHORTEST_PASS), banks }
    }

    fn rows(&self, tile: Tile, count: usize) -> Rows {
        let (first, size, row) = match tile.address {
            LocalAddress::Nowhere => return Rows::default(),
            LocalAddress::Scratchpad { row } => (0, self.hardware.scratchpad.rows(), row),
            LocalAddress::Accumulator { row, .. } => {
                (self.hardware.scratchpad.rows(), self.hardware.accumulator.rows(), row)
            }
        };
        Rows { start: (first + row.min(size)) as u32, end: (first + (row + count).min(size)) as u32 }
    }

    /// A tile counts as lying wholly in the bank of its first row.
    fn bank(&self, tile: Tile) -> Option<Bank> {
        let Hardware { scratchpad, accumulator, .. } = self.hardware;
        let index = |row: usize, memory: Memory| (row / memory.bank_rows).min(memory.banks - 1);
        match tile.address {
            LocalAddress::Nowhere => None,
            LocalAddress::Scratchpad { row } => Some(Bank::Scratchpad(index(row, scratchpad) as u16)),
            LocalAddress::Accumulator { row, .. } => Some(Bank::Accumulator(index(row, accumulator) as u16)),
        }
    }
}
