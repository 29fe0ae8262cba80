//! How a problem is cut into steps, and where each step's data sits in the local memories.
//!
//! A *tile* is a rectangle of pixels by a group of filters. It stays in one half of the accumulator while
//! its reduction arrives in *chunks*, and one chunk of one tile is a *step*.
//!
//! The input of a step is an image in the scratchpad, one pixel to a row, so every tap of the window reads
//! the same rows at another offset. A strided convolution splits it into *planes*, one for each phase of
//! the stride, within which neighbouring sums read neighbouring rows.
//!
//! A turned problem runs in *bands* of tiles, each small enough to stay in the L2 until it has been turned back.

mod bundles;
mod convolution_loop;
mod cost;
mod loop_cost;
mod loops;
mod search;

pub use bundles::Bundles;
pub use convolution_loop::ConvolutionLoop;
pub use cost::Cadence;
pub use loops::LoopSchedule;
pub use search::search;

use crate::isa::{COUNT_LIMIT, POOL_EXTENT_LIMIT};
use crate::problem::{Axis, Correction, Problem, Readout};
use merlin_codegen::ir::Index;
use merlin_gemmini_hardware::Hardware;

/// The L2 holds two stores of this size, their result and their input.
const BAND_BYTES: usize = 96 * 1024;

/// The choices that the search makes.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// Stored pixels in a tile: rows, then columns.
    pub pixels: [usize; 2],
    /// Taps of the window in a chunk.
    pub taps: [usize; 2],
    pub channel_blocks: usize,
    pub filter_blocks: usize,
    pub layout: Layout,
    /// Whether all pixels are done for one group of filters before the next, or the other way round.
    pub filters_outermost: bool,
}

/// The arrangement of a tile in the accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One image for each block of filters, computed row by row.
    Rows,
    /// As `Rows`, but computed as one long line. Narrow images fill the array; the sums between rows are waste.
    Flat,
    /// The blocks of filters side by side, so that a store writes whole cache lines.
    Wide,
}

/// A tiling that fits, with everything that follows from it.
#[derive(Clone, Debug)]
pub struct Schedule {
    pub problem: Problem,
    pub tiling: Tiling,
    pub dim: usize,
    pub transfer_blocks: usize,
    pub spans: [Span; 2],
    /// Scratchpad rows from one line of a plane to the next.
    pub pitch: usize,
    pub plane_rows: usize,
    pub sums: SumsLayout,
    pub inputs: Ring,
    pub weights: Ring,
    band_tiles: usize,
    /// The first pixel tile of the band whose code is being written, if there are several.
    pub band_start: Option<Index>,
}

/// A tile along one axis.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub tiles: usize,
    /// Sums in a tile.
    pub sums: usize,
    /// Whether those leave out the pool's padding.
    pub is_clipped: bool,
    pub tap_groups: usize,
    /// Tap `t` reads plane `t % planes`, `t / planes * tap_step` cells along.
    pub planes: usize,
    pub tap_step: usize,
    /// Cells in a plane.
    pub cells: usize,
}

/// Accumulator rows. The sums are computed as `lines`, each in pieces of up to `dim` rows.
#[derive(Clone, Copy, Debug)]
pub struct SumsLayout {
    pub lines: usize,
    pub line_length: usize,
    /// From one row of pixels to the next.
    pub pitch: usize,
    pub piece_stride: usize,
    pub block_stride: usize,
    /// From the rows of even tiles to those of odd ones.
    pub half: usize,
}

/// Scratchpad slots that an operand's chunks take in turn. Neighbours lie in different banks, so that a
/// load does not hold up the array.
#[derive(Clone, Copy, Debug)]
pub struct Ring {
    pub first_row: usize,
    pub side_rows: usize,
    pub chunk_rows: usize,
    pub slots: usize,
    /// Whether a chunk stays until every tile that needs it is done, or is loaded again for each.
    pub resident: bool,
}

impl Schedule {
    /// `None` if the tiling does not fit the hardware.
    fn new(problem: &Problem, tiling: Tiling, hardware: &Hardware) -> Option<Self> {
        let spans = [0, 1].map(|axis| Span::new(&problem.axes[axis], tiling.pixels[axis], tiling.taps[axis]));
        let [rows, columns] = spans;
        let pitch = columns.cells - columns.shared_padding(&problem.axes[1]);
        let plane_rows = match problem.transposed_input {
            // Each piece of a transposed line has a row for each channel.
            Some(_) => columns.cells.next_multiple_of(hardware.dim),
            None => (rows.cells - 1) * pitch + columns.cells,
        };
        let sums = SumsLayout::new(problem, &tiling, spans, pitch, hardware)?;

        let chunks = problem.channels.div_ceil(tiling.channel_blocks * problem.pass_depth);
        let chunks = chunks * rows.tap_groups * columns.tap_groups;
        let mut pixel_tiles = problem.images * rows.tiles * columns.tiles;
        if problem.is_turned {
            // Each band loads the weights again.
            let bytes = pixel_tiles * problem.instances * problem.filters * sums.pieces(hardware.dim) * hardware.dim;
            pixel_tiles = pixel_tiles.div_ceil(bytes.div_ceil(BAND_BYTES.max(problem.weight_bytes())));
        }
        let filter_groups = problem.filters.div_ceil(tiling.filter_blocks * hardware.dim);
        if filter_groups > 1 && problem.readout.needs_whole_rows() {
            return None;
        }
        // The outer loop's operand keeps one tile's chunks; the inner loop's must keep them all.
        let (input_tiles, weight_tiles) = if tiling.filters_outermost { (pixel_tiles, 1) } else { (1, filter_groups) };
        let side_rows = hardware.scratchpad.rows() / 4;
        let block_rows = Some(rows.planes * columns.planes * plane_rows).filter(|&rows| rows <= COUNT_LIMIT)?;
        let weight_blocks =
            tiling.channel_blocks * tiling.taps[0] * tiling.taps[1] * problem.terms * tiling.filter_blocks;
        let inputs = if problem.is_diagonal {
            Ring::new(0, side_rows, tiling.filter_blocks * block_rows, usize::MAX)?
        } else {
            Ring::new(0, side_rows, tiling.channel_blocks * block_rows, input_tiles * chunks)?
        };
        let weights = Ring::new(2 * side_rows, side_rows, weight_blocks * hardware.dim, weight_tiles * chunks)?;
        Some(Self {
            problem: problem.clone(),
            tiling,
            dim: hardware.dim,
            transfer_blocks: transfer_blocks(hardware),
            spans,
            pitch,
            plane_rows,
            sums,
            inputs,
            weights,
            band_tiles: pixel_tiles,
            band_start: None,
        })
    }

    /// In one band.
    pub fn pixel_tiles(&self) -> usize {
        self.band_tiles
    }

    fn all_pixel_tiles(&self) -> usize {
        self.problem.images * self.spans[0].tiles * self.spans[1].tiles
    }

    pub fn bands(&self) -> usize {
        self.all_pixel_tiles().div_ceil(self.band_tiles)
    }

    /// Where a band starts. The last overlaps its neighbour rather than being smaller.
    pub fn first_tile_of(&self, band: &Index) -> Index {
        (band * self.band_tiles).min(self.all_pixel_tiles() - self.band_tiles)
    }

    /// The values of one filter in a turned tile, waste included.
    pub fn turned_run(&self) -> usize {
        self.sums.pieces(self.dim) * self.dim
    }

    /// The lines of a plane that the taps of a turned tile read.
    pub fn turned_cells(&self) -> usize {
        self.sums.lines + self.spans[0].cells - self.spans[0].sums
    }

    /// The pieces of the input that enter the array for one block of channels of a turned step.
    pub fn turned_pieces(&self) -> usize {
        let pieces = self.spans[0].planes * self.turned_cells() * self.sums.line_length.div_ceil(self.dim);
        self.tiling.taps[1] * self.problem.terms * pieces
    }

    /// The filters of a turned tile in one transfer, which have about three blocks of rows, and fit the store queue.
    pub fn turned_together(&self) -> usize {
        (3 * self.dim).div_ceil(self.sums.pieces(self.dim)).next_power_of_two().min(self.dim).min(4)
    }

    /// The values of all filters in a turned band.
    pub fn turned_values(&self) -> usize {
        self.band_tiles * self.problem.instances * self.problem.filters * self.turned_run()
    }

    /// Blocks of channels in a step.
    pub fn input_blocks(&self) -> usize {
        if self.problem.is_diagonal { self.tiling.filter_blocks } else { self.tiling.channel_blocks }
    }

    /// Whether the loads and the stores of a tile's sums take the same rows in the same order, so that they can overlap.
    pub fn interleaves(&self) -> bool {
        self.problem.is_turned || (self.tiling.layout == Layout::Wide && !self.problem.has_bias_for_each_pixel())
    }

    /// How many times a store that pools reads each sum, roughly. 0 if there is no pool.
    pub fn pooled_reads(&self) -> usize {
        let reads: usize =
            [0, 1].map(|axis| self.tiling.pixels[axis] * self.problem.axes[axis].pool.size).iter().product();
        if self.problem.is_pooled() { reads.div_ceil(self.spans[0].sums * self.spans[1].sums) } else { 0 }
    }

    /// The bytes between the blocks, the lines and the pieces of a dither, whose rows are as wide as a transfer.
    pub fn dither_strides(&self) -> [usize; 3] {
        let piece = self.tiling.filter_blocks.next_multiple_of(self.transfer_blocks) * self.dim * self.dim;
        [self.dim * self.dim, self.seed_bundles().length.div_ceil(self.dim) * piece, piece]
    }

    /// Room for the first store of one tile's dither.
    pub fn dither_bytes(&self) -> usize {
        if self.problem.is_turned {
            return self.tiling.filter_blocks * self.sums.block_stride * self.transfer_blocks * self.dim;
        }
        self.seed_bundles().lines * self.dither_strides()[1] + self.transfer_blocks * self.dim * self.dim
    }

    pub fn filter_groups(&self) -> usize {
        self.problem.filters.div_ceil(self.tiling.filter_blocks * self.dim)
    }

    pub fn channel_groups(&self) -> usize {
        self.problem.channels.div_ceil(self.tiling.channel_blocks * self.problem.pass_depth)
    }

    pub fn chunks(&self) -> usize {
        self.channel_groups() * self.spans[0].tap_groups * self.spans[1].tap_groups
    }

    pub fn tiles(&self) -> usize {
        self.problem.instances * self.pixel_tiles() * self.filter_groups()
    }

    /// Scratchpad rows from one block of the input's channels to the next.
    pub fn input_block_rows(&self) -> usize {
        self.spans[0].planes * self.spans[1].planes * self.plane_rows
    }

    /// Blocks of channels in one load of the input. A wide load splits only at multiples of `dim`.
    pub fn input_load_blocks(&self) -> usize {
        if self.problem.pass_depth == self.dim { self.transfer_blocks } else { 1 }
    }

    /// Cells in one transfer of the input. Finding a line takes the CPU longer than issuing a load, so a short line
    /// is one transfer of several loads.
    pub fn run_cells(&self) -> usize {
        let [rows, columns] = self.spans;
        let pieces = if rows.cells > 1 { 8 } else { (4 / self.input_blocks()).max(1) };
        columns.cells.div_ceil(columns.cells.div_ceil(pieces * self.dim)).next_multiple_of(self.dim).min(columns.cells)
    }

    /// Blocks of filters in one load of the weights.
    pub fn weight_load_blocks(&self) -> usize {
        if self.problem.weights.is_transposed() { 1 } else { self.transfer_blocks }
    }

    /// Blocks of filters in one store.
    pub fn store_blocks(&self) -> usize {
        if self.tiling.layout == Layout::Wide { self.transfer_blocks } else { 1 }
    }

    /// Local rows between the blocks of a wide load of input.
    pub fn input_block_stride(&self) -> usize {
        if self.problem.transposed_input.is_some() { self.dim } else { self.input_block_rows() }
    }

    /// The same for the slot of the padding and the bias. The hardware asserts that no load has more rows.
    pub fn broadcast_block_stride(&self) -> usize {
        // Planes are all of one size, so the later ones may reach past the image too.
        let has_planes = self.spans.iter().any(|span| span.planes > 1);
        let pads = has_planes || self.problem.axes.iter().any(|axis| axis.is_padded() || axis.pool_is_padded());
        if pads { self.input_block_stride() } else { self.input_block_stride().max(self.dim) }
    }

    /// Passes through the array for each block of channels and of filters in a step.
    pub fn passes(&self) -> usize {
        self.tiling.taps[0] * self.tiling.taps[1] * self.problem.terms
    }

    /// Whether the padding at the sides of the input stays where it is, and so is loaded only once into each slot.
    pub fn keeps_padding(&self) -> bool {
        (self.spans[1].tiles, self.spans[1].tap_groups) == (1, 1)
    }

    /// Rows that a block of weights takes in memory.
    pub fn weight_block_rows(&self) -> usize {
        let Problem { is_turned, pass_depth, channels, filters, .. } = self.problem;
        if is_turned { self.dim.min(filters) } else { pass_depth.min(channels) }
    }
}

impl Span {
    fn new(axis: &Axis, pixels: usize, taps: usize) -> Self {
        let tiles = axis.outputs.div_ceil(pixels);
        let pooled_over = (pixels - 1) * axis.pool.stride + axis.pool.size;
        // All tiles have one shape, so those at a border compute sums in the pool's padding. A lone tile need not.
        let is_clipped = tiles == 1 && !axis.pool.pads_low;
        let sums = if is_clipped { (pooled_over - axis.pool.pad).min(axis.sums) } else { pooled_over };
        let planes = (1..taps).find(|tap| (tap * axis.dilation).is_multiple_of(axis.stride)).unwrap_or(taps);
        let tap_step = planes * axis.dilation / axis.stride;
        Self {
            tiles,
            sums,
            is_clipped,
            tap_groups: axis.taps / taps,
            planes,
            tap_step,
            cells: sums + (taps - 1) / planes * tap_step,
        }
    }

    /// Cells of padding that end one line and can also begin the next.
    fn shared_padding(&self, axis: &Axis) -> usize {
        if !self.is_clipped || self.tap_groups > 1 || self.planes > 1 {
            return 0;
        }
        let after = self.cells.saturating_sub((axis.pad + axis.input).div_ceil(axis.stride));
        axis.pad.div_ceil(axis.stride).min(after).min(self.cells - self.sums)
    }
}

impl SumsLayout {
    fn new(
        problem: &Problem,
        tiling: &Tiling,
        spans: [Span; 2],
        input_pitch: usize,
        hardware: &Hardware,
    ) -> Option<Self> {
        let (dim, [height, width], blocks) = (hardware.dim, spans.map(|span| span.sums), tiling.filter_blocks);
        let half = hardware.accumulator.rows() / 2;
        let by_rows = Self {
            lines: height,
            line_length: width,
            pitch: width,
            piece_stride: dim,
            block_stride: height * width,
            half,
        };
        let (layout, rows) = match tiling.layout {
            Layout::Rows => (by_rows, blocks * height * width),
            // A load that only gaps take is never waited for, and could land after the next tile's bias.
            Layout::Flat if problem.correction != Correction::None && input_pitch - width >= dim => return None,
            Layout::Flat => {
                let length = (height - 1) * input_pitch + width;
                (
                    Self { lines: 1, line_length: length, pitch: input_pitch, block_stride: length, ..by_rows },
                    blocks * length,
                )
            }
            Layout::Wide if !matches!(problem.readout, Readout::Scaled { .. }) || problem.is_pooled() => return None,
            Layout::Wide => {
                let pitch = width.div_ceil(dim) * blocks * dim;
                (Self { pitch, piece_stride: blocks * dim, block_stride: dim, ..by_rows }, height * pitch)
            }
        };
        // Each filter has a row for each piece, whose pixels are its columns.
        let turned = Self { block_stride: layout.pieces(dim) * dim, ..layout };
        let (layout, rows) = if problem.is_turned { (turned, blocks * turned.block_stride) } else { (layout, rows) };
        (rows <= half && (!problem.is_pooled() || layout.can_pool(problem, tiling, spans, rows, hardware)))
            .then_some(layout)
    }

    pub fn pieces(&self, dim: usize) -> usize {
        self.lines * self.line_length.div_ceil(dim)
    }

    fn can_pool(&self, problem: &Problem, tiling: &Tiling, spans: [Span; 2], rows: usize, hardware: &Hardware) -> bool {
        let axis = &problem.axes[1];
        // A store's idea of the right-hand border is also its pitch.
        let pads_right = (axis.outputs - 1) * axis.pool.stride + axis.pool.size > axis.pool.pad + axis.sums;
        let border_known = !pads_right || axis.pool.pads_low || (spans[1].tiles == 1 && self.pitch == axis.sums);
        let result_pitch = if tiling.pixels[0] == 1 { 0 } else { axis.outputs };
        let extents = [self.pitch, spans[0].sums, tiling.pixels[0], tiling.pixels[1], result_pitch];
        border_known
            && is_in_one_bank(rows, hardware)
            && pools_in_time(problem, tiling.pixels, hardware)
            && extents.iter().all(|&extent| extent <= POOL_EXTENT_LIMIT)
    }
}

impl Ring {
    /// Keeps `reused` chunks resident if they fit. One slot is always being filled while another is read.
    fn new(first_row: usize, side_rows: usize, chunk_rows: usize, reused: usize) -> Option<Self> {
        let available = side_rows / chunk_rows * 2;
        let resident = reused <= available;
        let slots = if resident { reused.max(2) } else { 2 };
        (available > 0).then_some(Self { first_row, side_rows, chunk_rows, slots, resident })
    }
}

/// Blocks that one int8 transfer can move side by side.
pub fn transfer_blocks(hardware: &Hardware) -> usize {
    (hardware.dma_bytes / hardware.dim).max(1)
}

/// Whether a tile of so many sums is within a bank in either half of the accumulator. The hardware tracks a pooling
/// store's dependences only within the bank where it starts.
fn is_in_one_bank(rows: usize, hardware: &Hardware) -> bool {
    let (half, bank_rows) = (hardware.accumulator.rows() / 2, hardware.accumulator.bank_rows);
    half % bank_rows + rows <= bank_rows
}

/// Whether one store can pool a tile before the reservation station calls it a stall, and can count what it reads.
fn pools_in_time(problem: &Problem, pixels: [usize; 2], hardware: &Hardware) -> bool {
    // The station waits 10,000 cycles, and a row takes 1.6 if memory keeps up.
    const MOST_READS: usize = 5000;
    let reads = pixels[0] * pixels[1] * problem.axes[0].pool.size * problem.axes[1].pool.size;
    reads <= MOST_READS && reads < 2 * hardware.scratchpad.rows().max(hardware.accumulator.rows())
}
