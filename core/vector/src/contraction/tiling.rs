//! Chooses the shape of the tiles, and how weights reach them, by a rough count of cycles.
//!
//! The figures are those of the in-order core in `docs/vector-timing.md`. They only rank tilings.

use super::pixels::{Cover, Region};
use super::workload::Workload;
use crate::isa::{Lmul, Type};
use merlin_buffer::DType;
use merlin_codegen::Contraction;

/// A quarter of the L2 cache: the weights that all tiles of an image use before the next are read.
const BLOCK_BYTES: usize = 128 << 10;
/// A panel larger than this comes from DRAM for every tile.
const CACHED_PANEL_BYTES: usize = 384 << 10;
/// Half of the L1 cache.
const NEARBY_BYTES: usize = 16 << 10;
/// Known weights are stored converted up to this count. Beyond it they would swell the program.
const MOST_CONVERTED_WEIGHTS: usize = 64 << 10;
/// A larger image has its interior on a grid, so that tables grow only with its border.
const MOST_LISTED_PIXELS: usize = 4096;
/// Multiply-adds in one trip of the innermost loop.
const LOOP_BODY: usize = 40;
const WORDS_IN_A_LINE: usize = 16;

const DRAM_BYTES_PER_CYCLE: f64 = 4.0;
const LATENCY: f64 = 5.0;
/// What one instruction costs when it is first fetched.
const COLD_INSTRUCTION: f64 = 4.0;

/// How weights become factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Feed {
    /// They are packed and converted at compile time.
    Converted,
    /// Each block of panels is packed and converted into scratch memory before its tiles run.
    Staged,
    /// The innermost loop converts what it loads.
    Direct,
}

pub(super) struct Tiling {
    /// One row of a tile.
    pub sums: Type,
    /// The filters in a panel.
    pub width: usize,
    pub feed: Feed,
    pub cover: Cover,
}

impl Tiling {
    pub fn cheapest(workload: &Workload) -> Self {
        let regions = &Region::all(&workload.op);
        let types = [Lmul::M4, Lmul::M2, Lmul::M1].map(|lmul| Type::new(workload.sums, lmul));
        let choices = types.into_iter().flat_map(|sums| feeds(workload).into_iter().map(move |feed| (sums, feed)));
        // One at a time, since each holds all the regions and a wide padded window has very many.
        let tilings = choices.flat_map(|(sums, feed)| {
            let (width, heights) = (panel_width(workload, sums), 1..=most_rows(workload, sums, feed));
            let covers = heights.flat_map(|height| covers(&workload.op, regions, height));
            covers.map(move |cover| Self { sums, width, feed, cover })
        });
        let costed = tilings.map(|tiling| (tiling.cycles(workload), tiling));
        costed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("tiles of one pixel always fit").1
    }

    pub fn panels(&self, workload: &Workload) -> usize {
        workload.op.groups * workload.op.filters.div_ceil(self.width)
    }

    /// The panels in a block. Blocks are of nearly equal size.
    pub fn block(&self, workload: &Workload) -> usize {
        let (panels, most) = (self.panels(workload), (BLOCK_BYTES / self.panel_bytes(workload)).max(1));
        panels.div_ceil(panels.div_ceil(most))
    }

    /// How many of `steps` in a row one trip of the innermost loop takes, for a tile of `height` pixels.
    pub fn unrolling(workload: &Workload, steps: usize, height: usize) -> usize {
        if Self::touches_ahead(workload, steps) {
            return WORDS_IN_A_LINE;
        }
        let most = (LOOP_BODY / height).clamp(2, 8);
        if steps <= most + most / 2 {
            return steps;
        }
        (most.div_ceil(2)..=most).rev().find(|&count| steps.is_multiple_of(count)).unwrap_or(most)
    }

    /// Whether a run of `steps` touches its input before it needs it. Rows of words cross lines too often to wait for
    /// each, and are too short for a prefetcher.
    pub fn touches_ahead(workload: &Workload, steps: usize) -> bool {
        workload.input.size() == 4 && !workload.depthwise && steps >= 8 * WORDS_IN_A_LINE
    }

    /// The type of the weights that the innermost loop loads.
    fn loaded(&self, workload: &Workload) -> DType {
        if self.feed == Feed::Direct { workload.weights } else { workload.factors }
    }

    fn panel_bytes(&self, workload: &Workload) -> usize {
        workload.op.depth() * self.width * self.loaded(workload).size()
    }

    fn cycles(&self, workload: &Workload) -> f64 {
        let (op, cover, height) = (&workload.op, &self.cover, self.cover.height);
        let (mut image, mut emitted) = (0.0, [0; 3]);
        if let Some(region) = &cover.interior {
            let is_one_run = workload.depthwise || (op.groups == 1 && op.window.dilation[1] == 1);
            let run = op.channels * if is_one_run { op.window.size[1] } else { 1 };
            image +=
                region.grid(height).iter().product::<usize>() as f64 * self.tile(workload, height, op.depth(), run, 0);
            emitted[0] = height * (Self::unrolling(workload, run, height) + 4);
        }
        for region in &cover.listed {
            let singles = cover.singles(region);
            for (copy, count, height) in [(1, (region.area() - singles).div_ceil(height), height), (2, singles, 1)] {
                image += count as f64 * self.tile(workload, height, region.taps() * op.channels, op.channels, height);
                emitted[copy] =
                    emitted[copy].max(count.min(1) * height * (Self::unrolling(workload, op.channels, height) + 6));
            }
        }
        let panels = self.panels(workload);
        let stored = if self.feed == Feed::Converted { workload.factors } else { workload.weights };
        let fetching =
            (workload.op.weight_sets() * op.depth() * op.all_filters() * stored.size()) as f64 / DRAM_BYTES_PER_CYCLE;
        let computing = (op.batch * panels) as f64 * image;
        let work = match self.feed {
            Feed::Staged if workload.known_weights.is_some() => computing + fetching,
            Feed::Staged => computing + fetching.max((workload.op.weight_sets() * op.depth() * panels * 14) as f64),
            // The first tile to use a panel waits for it.
            _ => {
                let tiles = (op.batch / workload.op.weight_sets() * op.positions[0] * op.positions[1]).div_ceil(height);
                computing + (fetching - computing / tiles as f64).max(0.0)
            }
        };
        // A further copy of the microkernel must gain enough to be worth compiling.
        let copies = emitted.iter().filter(|&&size| size > 0).count();
        work * (1.0 + 0.01 * copies as f64) + COLD_INSTRUCTION * (2 * emitted.iter().sum::<usize>()) as f64
    }

    /// One tile of `steps` products, which come in runs of `run`, with `pointers` to advance after each trip.
    fn tile(&self, workload: &Workload, height: usize, steps: usize, run: usize, pointers: usize) -> f64 {
        let registers = |dtype| self.sums.of(dtype).registers() as f64;
        let (rows, group, loaded) = (height as f64, registers(workload.sums), self.loaded(workload));
        let widening = |dtype| if dtype == workload.factors { 0.0 } else { registers(workload.factors) + 1.0 };
        let multiply_add = if workload.sums.is_float() && !workload.op.fused { 2.0 * group } else { group };
        let (mut arithmetic, mut memory) = (rows * multiply_add + widening(loaded), 2.0 * registers(loaded));
        let mut start = memory.max(4.0) + widening(loaded).min(1.0) * LATENCY;
        if workload.depthwise {
            let input = if workload.converts_input_first { workload.factors } else { workload.input };
            arithmetic += rows * widening(input);
            memory += rows * 2.0 * registers(input);
            start += memory / (rows + 1.0);
        }
        if Self::touches_ahead(workload, run) {
            start = start.max(2.0 * rows);
        }
        let is_scattered = self.feed == Feed::Direct && workload.known_weights.is_none();
        if is_scattered && workload.op.depth() * workload.op.all_filters() * loaded.size() > NEARBY_BYTES {
            arithmetic += LATENCY;
        }
        if self.panel_bytes(workload) > CACHED_PANEL_BYTES {
            memory = (self.width * loaded.size()) as f64 / DRAM_BYTES_PER_CYCLE;
        }
        let step = arithmetic.max(memory).max(rows + 1.5).max(LATENCY);
        let trips = steps as f64 / Self::unrolling(workload, run, height) as f64;
        let loops = trips * (start + pointers as f64 / 2.0) + (steps / run * (4 + pointers / 2)) as f64;
        steps as f64 * step + loops + rows * (8.0 * group + 2.0) + 2.0 * pointers as f64 + 30.0
    }
}

fn panel_width(workload: &Workload, sums: Type) -> usize {
    let filters = workload.op.filters;
    let most = sums.lanes(workload.vlen).min(filters);
    // A single row waits for DRAM, so its panels share the filters evenly and hold no filling.
    if workload.op.positions == [1, 1] { filters.div_ceil(filters.div_ceil(most)) } else { most }
}

fn covers(op: &Contraction, regions: &[Region], height: usize) -> impl Iterator<Item = Cover> {
    let on_grid = Cover::with_grid(op, regions, height);
    let is_small = op.positions[0] * op.positions[1] <= MOST_LISTED_PIXELS;
    let listed = (is_small || on_grid.is_none()).then(|| Cover::listed(regions, height));
    // Each pixel of a listed tile takes a register for its address.
    on_grid.into_iter().chain(listed).filter(move |cover| height <= 8 || cover.listed.is_empty())
}

fn feeds(workload: &Workload) -> Vec<Feed> {
    let is_simple = workload.weight_zero_point().is_some() && !matches!(workload.weights, DType::F16 | DType::Bf16);
    let mut feeds = if is_simple { vec![Feed::Direct] } else { Vec::new() };
    feeds.push(match workload.known_weights {
        Some(weights) if weights.ty().elements() <= MOST_CONVERTED_WEIGHTS => Feed::Converted,
        _ => Feed::Staged,
    });
    feeds
}

/// The pixels whose sums fit the registers beside the operands in flight.
fn most_rows(workload: &Workload, sums: Type, feed: Feed) -> usize {
    let (group, factors) = (sums.registers(), sums.of(workload.factors).registers());
    let mut operands = 2 * factors;
    if feed == Feed::Direct && workload.weights != workload.factors {
        operands += sums.of(workload.weights).registers();
    }
    if workload.depthwise {
        operands += 3 * factors;
    }
    if workload.sums.is_float() && !workload.op.fused {
        operands += group;
    }
    // The epilogue needs one group for a bias or the scales.
    ((32 - operands.max(group)) / group).min(12)
}
