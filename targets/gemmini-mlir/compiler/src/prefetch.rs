//! Gemmini's loads go through the L2, and many are under way at once. One byte of a line fetches it for the CPU.

use crate::Accelerator;
use crate::isa::{Block, Instructions, Slot, task};
use merlin_codegen::ir::{Address, Builder, Prefetcher};

impl Prefetcher for Accelerator<'_> {
    fn sizes(&self) -> [usize; 2] {
        [self.hardware.dma_bytes, self.hardware.dim]
    }

    fn start(&self, code: &mut Builder) {
        task(code, |code| code.configure_load(Slot::Input, self.hardware.dma_bytes, self.hardware.dim));
    }

    fn fetch(&self, code: &mut Builder, first: Address, stride: usize, lines: usize) {
        let is_adjacent = stride == self.hardware.dma_bytes;
        code.when((!is_adjacent).into(), |code| code.configure_load(Slot::Weights, stride, self.hardware.dim));
        // Nothing reads these rows, so the loads may land in any order.
        code.mvin(if is_adjacent { Slot::Input } else { Slot::Weights }, first, Block::new(0, lines, 1));
    }
}
