//! Tiles for the hardware's loops. One loop is one step, with half of the scratchpad and half of the accumulator.
//!
//! The matmul loop takes a run of one line of pixels and one tap at a time, so it also computes the convolutions
//! that need no padding. The convolution loop takes a rectangle of one image and the whole window, if that fits.

use super::convolution_loop::ConvolutionLoop;
use super::search::{Cheapest, block_counts, tile_sizes};
use super::{is_in_one_bank, pools_in_time, transfer_blocks};
use crate::isa::{COUNT_LIMIT, LOOP_CONV_WS, LOOP_WS, Op, POOL_EXTENT_LIMIT};
use crate::problem::{Correction, Problem, Readout};
use merlin_codegen::Decline;
use merlin_codegen::ir::Index;
use merlin_gemmini_hardware::Hardware;

#[derive(Clone, Copy, Debug)]
pub struct LoopTiling {
    /// Stored pixels in a tile: rows, then columns.
    pub pixels: [usize; 2],
    pub taps: [usize; 2],
    pub channels: usize,
    pub filters: usize,
}

#[derive(Clone, Debug)]
pub struct LoopSchedule {
    pub problem: Problem,
    pub tiling: LoopTiling,
    pub dim: usize,
    pub(super) transfer_blocks: usize,
    /// `None` for the matmul loop.
    pub convolution: Option<ConvolutionLoop>,
}

/// An extent in pieces of one size, and one that may be shorter.
#[derive(Clone, Copy)]
pub struct Cut {
    total: usize,
    size: usize,
    is_short_first: bool,
}

impl LoopSchedule {
    /// The cheapest tilings in order, or why the loops cannot compute the problem.
    pub fn search(problem: &Problem, hardware: &Hardware, may_convolve: bool) -> Result<Vec<Self>, Decline> {
        if problem.output_stationary {
            return Err(Decline::cannot("the loops are weight-stationary"));
        }
        if matches!(problem.readout, Readout::PerFilter { .. }) {
            return Err(Decline::cannot("a loop stores with one scale, not one for each channel"));
        }
        if problem.correction != Correction::None || problem.has_constant_terms || problem.is_diagonal {
            return Err(Decline::cannot("a loop makes up for no zero point, and has all filters read all channels"));
        }
        let with = |convolution| Self::cheapest(problem, hardware, convolution);
        let no_room = || Decline::cannot("no tile of a loop fits half of the scratchpad and of the accumulator");
        let as_products = || {
            let is_plain = !problem.is_pooled() && !problem.axes.iter().any(|axis| axis.is_padded());
            is_plain.then(|| with(None)).flatten()
        };
        if problem.is_pointwise() || !may_convolve {
            return as_products().ok_or_else(no_room);
        }
        let convolution =
            ConvolutionLoop::of(problem, hardware).and_then(|layer| with(Some(layer)).ok_or_else(no_room));
        convolution.or_else(|reason| as_products().ok_or(reason))
    }

    fn cheapest(problem: &Problem, hardware: &Hardware, convolution: Option<ConvolutionLoop>) -> Option<Vec<Self>> {
        let (dim, [rows, columns], sum_rows) = (hardware.dim, problem.axes, hardware.accumulator.rows() / 2);
        let sizes = |total: usize, block: usize, limit: usize| -> Vec<_> {
            block_counts(total.div_ceil(block), limit).into_iter().map(|blocks| total.min(blocks * block)).collect()
        };
        // A loop's passes are as deep as the array, unless it has only one.
        let most_blocks = if problem.pass_depth < dim { 1 } else { hardware.scratchpad.rows() / 2 / dim };
        let channels = sizes(problem.channels, problem.pass_depth, most_blocks);
        let (heights, windows) = match convolution {
            Some(_) => (rows.outputs, vec![[rows.taps, columns.taps], [1, columns.taps], [1, 1]]),
            None => (1, vec![[1, 1]]),
        };
        let tiling = LoopTiling { pixels: [1, 1], taps: [1, 1], channels: 1, filters: 1 };
        let transfer_blocks = transfer_blocks(hardware);
        let mut trial = Self { problem: problem.clone(), tiling, dim, transfer_blocks, convolution };
        let mut cheapest = Cheapest::new();
        for filters in sizes(problem.filters, dim, sum_rows) {
            let room = sum_rows / filters.div_ceil(dim);
            for width in tile_sizes(columns.outputs, room, dim) {
                for height in tile_sizes(heights, room / width, usize::MAX) {
                    for (&taps, &channels) in windows.iter().flat_map(|taps| channels.iter().map(move |x| (taps, x))) {
                        trial.tiling = LoopTiling { pixels: [height, width], taps, channels, filters };
                        if trial.fits(hardware) {
                            let counts =
                                [trial.pixel_tiles(0), trial.pixel_tiles(1), trial.filters().count(), trial.chunks()];
                            cheapest.offer(counts, trial.cost(), || trial.clone());
                        }
                    }
                }
            }
        }
        Some(cheapest.ranked()).filter(|schedules| !schedules.is_empty())
    }

    fn fits(&self, hardware: &Hardware) -> bool {
        let Self { problem, tiling, dim, .. } = self;
        let (channel_blocks, filter_blocks) = (tiling.channels.div_ceil(*dim), tiling.filters.div_ceil(*dim));
        let (operand_rows, sum_rows) = if self.convolution.is_some() {
            let weights = if problem.weights.is_transposed() {
                channel_blocks * tiling.filters
            } else {
                filter_blocks * tiling.channels
            };
            let input = channel_blocks * self.covered(0) * self.covered(1);
            (input + tiling.taps[0] * tiling.taps[1] * weights, filter_blocks * self.sums(0) * self.sums(1))
        } else {
            let rows = tiling.pixels[1].next_multiple_of(*dim);
            (channel_blocks * (rows + filter_blocks * dim), filter_blocks * rows)
        };
        let can_pool = is_in_one_bank(sum_rows, hardware)
            && pools_in_time(problem, tiling.pixels, hardware)
            && self.sums(0).max(self.sums(1)) <= POOL_EXTENT_LIMIT
            && (tiling.pixels[0] == 1 || problem.axes[1].outputs <= POOL_EXTENT_LIMIT);
        operand_rows <= hardware.scratchpad.rows() / 2
            && sum_rows <= hardware.accumulator.rows() / 2
            && operand_rows.max(sum_rows) <= COUNT_LIMIT
            && (can_pool || !problem.is_pooled())
            && (tiling.filters == problem.filters || !problem.readout.needs_whole_rows())
    }

    pub fn op(&self) -> &'static Op {
        if self.convolution.is_some() { &LOOP_CONV_WS } else { &LOOP_WS }
    }

    pub fn pixel_tiles(&self, axis: usize) -> usize {
        self.problem.axes[axis].outputs.div_ceil(self.tiling.pixels[axis])
    }

    pub fn tap_groups(&self, axis: usize) -> usize {
        self.problem.axes[axis].taps / self.tiling.taps[axis]
    }

    pub fn tiles(&self) -> usize {
        let images = self.problem.instances * self.problem.images;
        images * self.pixel_tiles(0) * self.pixel_tiles(1) * self.filters().count()
    }

    pub fn chunks(&self) -> usize {
        self.channels().count() * self.tap_groups(0) * self.tap_groups(1) * self.problem.terms
    }

    /// Sums in a tile, before any are lost to the pool's padding.
    pub fn sums(&self, axis: usize) -> usize {
        let pool = self.problem.axes[axis].pool;
        (self.tiling.pixels[axis] - 1) * pool.stride + pool.size
    }

    /// Cells that the convolution loop loads for those. It takes a whole stride for the last sum too.
    pub fn covered(&self, axis: usize) -> usize {
        let along = &self.problem.axes[axis];
        self.sums(axis) * along.stride + (self.tiling.taps[axis] - 1) * along.dilation
    }

    /// Columns of the window that go through the array in one pass.
    pub fn taps_in_a_pass(&self) -> usize {
        let repeats = self.convolution.as_ref().is_some_and(|layer| layer.repeats_pixels);
        if repeats { (self.problem.pass_depth / self.tiling.channels).clamp(1, self.tiling.taps[1]) } else { 1 }
    }

    /// Whether tiles at the pool's padding are smaller than others. Rows that one loads and never reads could then
    /// still be arriving when a later one needs them, so a fence follows each.
    pub fn tiles_differ(&self) -> bool {
        [0, 1].into_iter().any(|axis| self.problem.axes[axis].pool_is_padded() && self.pixel_tiles(axis) > 1)
    }

    pub fn channels(&self) -> Cut {
        self.cut(self.problem.channels, self.tiling.channels, !self.problem.weights.is_transposed())
    }

    pub fn filters(&self) -> Cut {
        self.cut(self.problem.filters, self.tiling.filters, self.problem.weights.is_transposed())
    }

    /// The matmul loop loads whole blocks of the weights' rows, even past their end. With the short piece first,
    /// those are the next piece's rows.
    fn cut(&self, total: usize, size: usize, is_weight_rows: bool) -> Cut {
        let is_short_first = is_weight_rows && self.must_stay_within_weights() && !total.is_multiple_of(self.dim);
        Cut { total, size, is_short_first }
    }

    fn must_stay_within_weights(&self) -> bool {
        self.convolution.is_none() && !self.problem.weights_are_known
    }

    /// The size of the weights, if no cut keeps the loads within them, and so they need a copy with room after it.
    pub fn copied_weight_bytes(&self) -> Option<usize> {
        let rows = if self.problem.weights.is_transposed() { self.tiling.filters } else { self.tiling.channels };
        (self.must_stay_within_weights() && !rows.is_multiple_of(self.dim)).then(|| self.problem.weight_bytes())
    }

    pub fn bytes_read_past_weights(&self) -> usize {
        if self.convolution.is_some() { 0 } else { (self.dim - 1) * self.problem.weights.row() }
    }
}

impl Cut {
    pub fn count(self) -> usize {
        self.total.div_ceil(self.size)
    }

    /// The start and the length of a piece.
    pub fn piece(self, number: &Index) -> (Index, Index) {
        if !self.is_short_first {
            return (number * self.size, (Index::from(self.total) - number * self.size).min(self.size));
        }
        let start = number * self.size - (self.count() * self.size - self.total);
        (start.max(0), start.min(0) + self.size)
    }
}
