//! How the loads and stores of a tile's sums are bundled.
//!
//! Finding where a transfer is takes the CPU longer than issuing several instructions at constant offsets from there.

use super::{Layout, Schedule};
use crate::problem::Readout;

/// About as many blocks as the load queue holds, and the store queue.
const LOAD_QUEUE: usize = 8;
const STORE_QUEUE: usize = 4;

/// Lines of accumulator rows, cut into pieces of `dim`, for each block of filters.
#[derive(Clone, Copy, Debug)]
pub struct Bundles {
    pub lines: usize,
    pub length: usize,
    pub pitch: usize,
    /// Blocks, lines and pieces of a line in one bundle.
    pub each: [usize; 3],
    /// Bundles along the same three.
    pub counts: [usize; 3],
}

impl Schedule {
    /// Those that fill a tile with a bias. Filling the gaps between lines too is quicker than stepping over them.
    pub fn seed_bundles(&self) -> Bundles {
        let widest = LOAD_QUEUE.next_multiple_of(self.transfer_blocks);
        match self.tiling.layout {
            Layout::Wide => self.store_bundles(),
            Layout::Rows | Layout::Flat => self.bundles([1, self.sums.block_stride], widest, LOAD_QUEUE),
        }
    }

    pub fn store_bundles(&self) -> Bundles {
        let (blocks, size) = match (self.problem.readout, self.tiling.layout) {
            (Readout::PerFilter { .. }, _) => (1, STORE_QUEUE),
            (_, Layout::Wide) => (LOAD_QUEUE.next_multiple_of(self.transfer_blocks), LOAD_QUEUE),
            _ => (STORE_QUEUE, STORE_QUEUE),
        };
        self.bundles(self.tiling.pixels, blocks, size)
    }

    /// Of a bundle's stores with a scale for each filter, how many are one transfer. They last as long as the passes that
    /// the array has queued.
    pub fn repeats_together(&self) -> usize {
        let Bundles { each: [_, lines, pieces], length, .. } = self.store_bundles();
        let rows = lines * length.min(pieces * self.dim);
        (STORE_QUEUE * self.dim / rows).clamp(1, self.dim)
    }

    /// Bundles of about `size` blocks, at most `widest` side by side unless all are few more.
    fn bundles(&self, [lines, length]: [usize; 2], widest: usize, size: usize) -> Bundles {
        let evenly = |total: usize, most: usize| total.div_ceil(total.div_ceil(most.max(1)));
        let all = [self.tiling.filter_blocks, lines, length.div_ceil(self.dim)];
        let blocks = if all[0] <= widest + widest / 2 { all[0] } else { widest };
        let pieces = evenly(all[2], size / blocks);
        let each = [blocks, evenly(lines, size / (blocks * all[2])), pieces];
        Bundles { lines, length, pitch: self.sums.pitch, each, counts: [0, 1, 2].map(|at| all[at].div_ceil(each[at])) }
    }
}

impl Bundles {
    /// In one block of filters.
    pub fn pieces(&self, dim: usize) -> usize {
        self.lines * self.length.div_ceil(dim)
    }
}
