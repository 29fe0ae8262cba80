//! Chooses the shape of the tiles, and how weights reach them, by a rough count of cycles.
//!
//! The figures are those of the cores in `docs/vector-timing.md`. They only rank tilings.

use super::pixels::{Cover, Region};
use super::workload::{Strides, Workload};
use crate::Core;
use crate::cores::{LINE_BYTES, STREAMED_BYTES_PER_CYCLE};
use crate::isa::{Lmul, Type};
use merlin_buffer::DType;
use merlin_codegen::Contraction;

/// A quarter of the L2 cache: the weights that all tiles of an image use before the next are read.
const BLOCK_BYTES: usize = 128 << 10;
/// Half of the L1 cache.
const NEARBY_BYTES: usize = 16 << 10;
/// Known weights are stored converted up to this count. Beyond it they would swell the program.
const MOST_CONVERTED_WEIGHTS: usize = 64 << 10;
/// A larger image has its interior on a grid, so that tables grow only with its border.
const MOST_LISTED_PIXELS: usize = 4096;
/// Multiply-adds in one trip of the innermost loop.
const LOOP_BODY: usize = 64;
/// The most taps in a row of a depthwise window whose weights stay in registers.
const WIDEST_SLIDING: usize = 7;
const WORDS_IN_A_LINE: usize = 16;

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
    /// With its cycles.
    pub fn cheapest(workload: &Workload) -> (Self, f64) {
        let regions = &Region::all(&workload.op);
        let types = [Lmul::M4, Lmul::M2, Lmul::M1, Lmul::M8].map(|lmul| Type::new(workload.sums, lmul));
        // The widest leaves no room for an epilogue or an operand that is converted.
        let is_plain = workload.op.epilogue.is_empty() && workload.weights == DType::F32 && !workload.depthwise;
        let types = &types[..3 + usize::from(is_plain)];
        let choices = types.iter().flat_map(|&sums| feeds(workload).into_iter().map(move |feed| (sums, feed)));
        // One at a time, since each holds all the regions and a wide padded window has very many.
        let tilings = choices.flat_map(|(sums, feed)| {
            let (width, heights) = (panel_width(workload, sums), 1..=most_rows(workload, sums, feed));
            let covers = heights.flat_map(|height| covers(&workload.op, regions, height));
            covers.map(move |cover| Self { sums, width, feed, cover })
        });
        let costed = tilings.map(|tiling| {
            let cycles = tiling.cycles(workload);
            (tiling, cycles)
        });
        costed.min_by(|a, b| a.1.total_cmp(&b.1)).expect("tiles of one pixel always fit")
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

    /// Whether the pixels of a tile on the grid share what they load.
    pub fn slides(workload: &Workload) -> bool {
        workload.depthwise && (2..=WIDEST_SLIDING).contains(&workload.op.window.size[1])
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
        let fetching = (workload.op.weight_sets() * op.depth() * op.all_filters() * stored.size()) as f64
            / STREAMED_BYTES_PER_CYCLE;
        let computing = (op.batch * panels) as f64 * image;
        let work = match self.feed {
            Feed::Staged if workload.known_weights.is_some() => computing + fetching,
            Feed::Staged => {
                let row = if workload.strides.filter == 1 { 14 } else { 14 + self.width };
                computing + fetching.max((workload.op.weight_sets() * op.depth() * panels * row) as f64)
            }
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

    /// What reading a row of a panel adds, where it lies as the caller has it.
    fn scattering(&self, workload: &Workload) -> f64 {
        let (Strides { row, filter, .. }, size) = (workload.strides, workload.weights.size());
        let is_near =
            workload.op.depth() * workload.op.all_filters() * size <= NEARBY_BYTES && workload.op.weight_sets() == 1;
        match () {
            () if workload.known_weights.is_some() => 0.0,
            () if filter != 1 => self.sums.lanes(workload.vectors.vlen) as f64,
            () if is_near || self.width == row => 0.0,
            // A prefetcher follows single lines that are evenly spaced.
            () if self.width * size <= LINE_BYTES
                && (row * size).is_multiple_of(LINE_BYTES)
                && row * size <= 32 * LINE_BYTES =>
            {
                12.0
            }
            () => 40.0,
        }
    }

    /// One tile of `steps` products, which come in runs of `run`, with `pointers` to advance after each trip.
    fn tile(&self, workload: &Workload, height: usize, steps: usize, run: usize, pointers: usize) -> f64 {
        let (op, registers) = (&workload.op, |dtype: DType| (self.sums.registers() * dtype.size()).div_ceil(4) as f64);
        let (rows, group, loaded) = (height as f64, registers(workload.sums), self.loaded(workload));
        let widening = |dtype| match dtype {
            _ if dtype == workload.factors => 0.0,
            DType::F16 => 2.0 * group,
            DType::Bf16 => 4.0 * group,
            _ => registers(workload.factors),
        };
        let input = if workload.converts_input_first { workload.factors } else { workload.input };
        let inputs = match pointers {
            _ if !workload.depthwise => 0.0,
            0 if Self::slides(workload) => {
                rows.min(((height - 1) * op.window.stride[1]) as f64 / op.window.size[1] as f64 + 1.0)
            }
            _ => rows,
        };
        let (core, is_float) = (workload.vectors.core, workload.sums.is_float());
        let is_slow = is_float && (!op.fused || (core == Core::X60 && !workload.depthwise));
        let arithmetic = rows * group * if is_slow { 2.0 } else { 1.0 } + widening(loaded) + inputs * widening(input);
        let filled =
            op.filters as f64 / (op.filters.div_ceil(self.width) * self.sums.lanes(workload.vectors.vlen)) as f64;
        let loads = registers(loaded) + inputs * registers(input);
        let (mut step, finishing) = match core {
            Core::X60 => (arithmetic + 2.0 * loads - 1.0 - inputs, 9.0 * group + 2.0),
            Core::Saturn => {
                ((2.0 * filled * arithmetic.max(2.0 * loads)).max(rows + inputs + 2.0), 12.0 * filled * group + 4.0)
            }
        };
        if self.feed == Feed::Direct {
            step += self.scattering(workload);
        }
        if self.panels(workload) * self.panel_bytes(workload) > NEARBY_BYTES {
            step = step.max((self.width * loaded.size()) as f64 / STREAMED_BYTES_PER_CYCLE);
        }
        let start = if Self::touches_ahead(workload, run) { rows } else { 3.0 } + widening(loaded).min(1.0) * LATENCY;
        let trips = steps as f64 / Self::unrolling(workload, run, height) as f64;
        let loops = trips * (start + pointers as f64 / 2.0) + (steps / run * (4 + pointers / 2)) as f64;
        // Nothing foresees the lines of a tile's pixels, and the weights of a deep panel push them out.
        let misses =
            if self.panel_bytes(workload) > NEARBY_BYTES { rows * (steps * input.size()) as f64 / 64.0 } else { 0.0 };
        steps as f64 * step.max(LATENCY) + loops + 5.0 * misses + rows * finishing + 2.0 * pointers as f64 + 30.0
    }
}

fn panel_width(workload: &Workload, sums: Type) -> usize {
    let filters = workload.op.filters;
    let most = sums.lanes(workload.vectors.vlen).min(filters);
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
    let is_simple = workload.weight_zero_point().is_some() && (workload.weights != DType::F16 || workload.vectors.zvfh);
    let mut feeds = if is_simple { vec![Feed::Direct] } else { Vec::new() };
    feeds.push(match &workload.known_weights {
        Some(weights) if weights.ty().elements() <= MOST_CONVERTED_WEIGHTS => Feed::Converted,
        _ => Feed::Staged,
    });
    if workload.known_weights.is_some()
        && workload.weights == workload.factors
        && workload.weight_zero_point() == Some(0)
    {
        feeds.truncate(1);
    }
    feeds
}

/// The pixels whose sums fit the registers beside the operands in flight.
fn most_rows(workload: &Workload, sums: Type, feed: Feed) -> usize {
    let (group, factors) = (sums.registers(), sums.of(workload.factors).registers());
    let mut operands = 2 * factors;
    if feed == Feed::Direct && workload.weights != workload.factors {
        operands +=
            (group * workload.weights.size()).div_ceil(4) + if workload.weights == DType::Bf16 { group } else { 0 };
    }
    if Tiling::slides(workload) {
        operands = (workload.op.window.size[1] + 2).max(4) * factors + (group * workload.input.size()).div_ceil(4);
    } else if workload.depthwise {
        operands += 3 * factors;
    }
    if workload.sums.is_float() && !workload.op.fused {
        operands += group;
    }
    // The epilogue needs one group for a bias or the scales.
    (32usize.saturating_sub(operands.max(group)) / group).min(12)
}
