//! Copies an image through the scratchpad into rows that have their padding at the sides.

use super::step::piece;
use crate::isa::{Block, Instructions, Narrowing, Slot, task};
use crate::schedule::transfer_blocks;
use merlin_codegen::ir::{Address, Base, Builder};
use merlin_gemmini_hardware::Hardware;

/// Transfers that may be under way at once, if the scratchpad has room.
const SLOTS: usize = 4;

/// Sizes in bytes.
#[derive(Clone, Debug)]
pub struct PaddedRows {
    pub count: usize,
    pub pitch: usize,
    before: usize,
    length: usize,
    after: usize,
}

impl PaddedRows {
    /// Rows of `length` that start `before` bytes in, and are read up to `reach`.
    pub fn new(count: usize, before: usize, length: usize, reach: usize) -> Self {
        let after = reach.saturating_sub(before + length);
        Self { count, pitch: (before + length + after).next_multiple_of(16), before, length, after }
    }

    /// Rows that are only copied.
    pub fn unpadded(count: usize, length: usize) -> Self {
        Self { count, pitch: length, before: 0, length, after: 0 }
    }

    /// Copies flat memory, as rows of one transfer each and then the rest. Each is a task.
    pub fn copy_bytes(code: &mut Builder, hardware: &Hardware, from: &Address, to: &Address, bytes: usize) {
        let (row, rest) = (hardware.dma_bytes, bytes % hardware.dma_bytes);
        for (start, count, length) in [(0, bytes / row, row), (bytes - rest, 1, rest)] {
            if count * length > 0 {
                let (from, to) = (from.plus(start), to.plus(start));
                let rows = Self::unpadded(count, length);
                task(code, |code| rows.emit(code, hardware, &from, &Address::of(Base::Null), &to));
            }
        }
    }

    /// Roughly its cycles, to weigh against what it saves.
    pub fn cost(&self) -> u64 {
        (500 + self.count * self.pitch / 4) as u64
    }

    pub fn emit(&self, code: &mut Builder, hardware: &Hardware, from: &Address, padding: &Address, to: &Address) {
        let (dim, pads) = (hardware.dim, self.before + self.after > 0);
        let room = hardware.scratchpad.rows() / dim;
        let slots = SLOTS.min(room - usize::from(pads));
        let width = transfer_blocks(hardware).min(room / (SLOTS + 1)).max(1) * dim;
        let padding_row = slots * width;
        let runs = self.length.div_ceil(width);
        code.configure_load(Slot::Input, self.length, dim);
        code.configure_load(Slot::Broadcast, 0, dim);
        code.configure_store(Narrowing::unscaled(self.pitch), None);
        if pads {
            code.mvin(Slot::Broadcast, padding.clone(), Block::new(padding_row, dim, dim));
        }
        code.repeat("band", self.count.div_ceil(dim), |code, band| {
            let rows = code.bind("rows", piece(self.count, &band, dim));
            let to = to.plus(&band * (dim * self.pitch));
            code.repeat("run", runs, |code, run| {
                let row = code.bind("row", (&band * runs + &run) % slots * width);
                let columns = code.bind("columns", piece(self.length, &run, width));
                code.mvin(
                    Slot::Input,
                    from.plus(&band * (dim * self.length) + &run * width),
                    Block::new(&row, &rows, &columns),
                );
                code.repeat("block", columns.div_ceil(dim), |code, block| {
                    let to = to.plus(run * width + &block * dim + self.before);
                    code.mvout(to, Block::new(row + &block * dim, &rows, piece(columns, &block, dim)));
                });
            });
            for (start, length) in [(0, self.before), (self.before + self.length, self.after)] {
                code.repeat("block", length.div_ceil(dim), |code, block| {
                    code.mvout(
                        to.plus(&block * dim + start),
                        Block::new(padding_row, &rows, piece(length, &block, dim)),
                    );
                });
            }
        });
    }
}
