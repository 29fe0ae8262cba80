//! Chooses a tile, and how much input is packed at a time, by a rough count of cycles.

use super::window::Window;
use crate::Core;
use crate::contraction::padding;
use crate::contraction::workload::Workload;
use crate::cores::{LINE_BYTES, STREAMED_BYTES_PER_CYCLE};
use crate::isa::{MatrixTile, MatrixUnit};
use merlin_buffer::DType;

/// Each tap is a copy of the step.
const MOST_TAPS: usize = 64;
/// The bytes of weights that stay in the L2 cache from one block to the next.
const CACHED_WEIGHTS: usize = 256 << 10;

pub(in crate::contraction) struct Plan {
    pub(super) tile: MatrixTile,
    pub(super) window: Window,
    /// The rows and columns of results whose inputs are packed together. The last block of each overlaps its neighbour.
    pub(super) block: [usize; 2],
    /// The *groups* of each pixel, a step's bytes each, that are packed together.
    pub(super) chunk: usize,
    has_whole_rows: bool,
    pub cycles: f64,
}

impl Plan {
    /// `None` if the core's matrix unit cannot compute it.
    pub fn cheapest(workload: &Workload) -> Option<Self> {
        let (op, unit) = (&workload.op, workload.vectors.matrix?);
        let is_byte = |dtype| matches!(dtype, DType::I8 | DType::U8);
        if !(is_byte(workload.input) && is_byte(workload.weights) && padding::is_possible(workload))
            || workload.depthwise
        {
            return None;
        }
        let mut best = None::<Self>;
        for window in Window::all(op).into_iter().filter(|window| window.taps() <= MOST_TAPS) {
            for tile in MatrixTile::all(unit, workload.vectors.vlen) {
                let mut plan =
                    Self { tile, window: window.clone(), block: [1; 2], chunk: 1, has_whole_rows: false, cycles: 0.0 };
                let groups = plan.groups();
                let chunks = if tile.stored_bytes() == 0 { vec![groups] } else { even_parts(groups, 1) };
                for (block, &chunk) in
                    blocks(op.positions, tile.rows()).flat_map(|it| chunks.iter().map(move |c| (it, c)))
                {
                    (plan.block, plan.chunk, plan.has_whole_rows) = (block, chunk, block[1] == op.positions[1]);
                    let cycles = plan.estimate(workload);
                    if best.as_ref().is_none_or(|best| cycles < best.cycles) {
                        best = Some(Self { cycles, window: window.clone(), ..plan });
                    }
                }
            }
        }
        best
    }

    pub(super) fn groups(&self) -> usize {
        self.window.run.div_ceil(self.tile.depth)
    }

    /// The positions from one row of a plane to the next.
    pub(super) fn pitch(&self) -> usize {
        self.block[1] + self.window.axes[1].halo() - if self.has_whole_rows { self.window.shared } else { 0 }
    }

    /// From a block's first result to its last, with the holes.
    pub(super) fn positions(&self) -> usize {
        (self.block[0] - 1) * self.pitch() + self.block[1]
    }

    /// The tiles that cover those. The last may overlap its neighbour.
    pub(super) fn strips(&self) -> usize {
        self.positions().div_ceil(self.tile.rows())
    }

    /// The tile for the last of them, if a lower one will do.
    pub(super) fn last_tile(&self) -> Option<MatrixTile> {
        let last = self.tile.lowered_to(self.positions() % self.tile.rows());
        (self.strips() > 1 && (1..self.tile.rows()).contains(&last.rows())).then_some(last)
    }

    pub(super) fn plane_bytes(&self) -> usize {
        let [rows, columns] = self.window.axes.each_ref().map(|axis| axis.halo());
        (self.positions().max(self.tile.rows()) + rows * self.pitch() + columns) * self.tile.depth
    }

    /// The planes of all phases. Packing strides across groups, so their size is an odd number of lines, or of beats.
    pub(super) fn group_bytes(&self) -> usize {
        let (bytes, unit) =
            (self.window.phases() * self.plane_bytes(), if self.tile.depth > 1 { LINE_BYTES } else { 16 });
        (bytes.div_ceil(unit) | 1) * unit
    }

    /// The offset in a group of each tap, row by row.
    pub(super) fn taps(&self) -> Vec<usize> {
        let [rows, columns] = &self.window.axes;
        let offset = |(row_phase, down): (usize, usize), (column_phase, right): (usize, usize)| {
            (row_phase * columns.phases.len() + column_phase) * self.plane_bytes()
                + (down * self.pitch() + right) * self.tile.depth
        };
        rows.taps.iter().flat_map(|&row| columns.taps.iter().map(move |&column| offset(row, column))).collect()
    }

    /// Those of one group of filters. Where weights have a zero point, a panel of ones comes first and sums each row.
    pub(super) fn panels(&self, workload: &Workload) -> usize {
        workload.op.filters.div_ceil(self.tile.columns()) + usize::from(super::pack::sums_rows(workload))
    }

    pub(super) fn step_bytes(&self) -> usize {
        self.tile.columns() * self.tile.depth
    }

    pub(super) fn panel_bytes(&self) -> usize {
        self.groups() * self.window.taps() * self.step_bytes()
    }

    /// Whether each run asks for later weights. That pays where few strips use weights that come from DRAM.
    pub(super) fn touches(&self, workload: &Workload) -> bool {
        let bytes = self.panels(workload) * self.panel_bytes();
        workload.vectors.core == Core::X60 && (2..=12).contains(&self.strips()) && bytes > CACHED_WEIGHTS
    }

    fn estimate(&self, workload: &Workload) -> f64 {
        let (op, tile, core) = (&workload.op, self.tile, workload.vectors.core);
        let step_of = |tile: MatrixTile| {
            let (rows, columns) = (tile.parts[0] as f64, tile.parts[1] as f64);
            let products = rows * columns * if tile.unit == MatrixUnit::Ime { 1.0 } else { 4.0 };
            match core {
                Core::X60 => (products + rows + columns).max(2.0 * (rows + columns)) + 1.0,
                Core::Saturn => products.max(4.0 * (rows + columns)),
            }
        };
        let step =
            step_of(tile) - self.last_tile().map_or(0.0, |last| (step_of(tile) - step_of(last)) / self.strips() as f64);
        let (steps, chunks) = ((self.groups() * self.window.taps()) as f64, self.groups().div_ceil(self.chunk) as f64);
        let (strips, panels, stored) = (self.strips() as f64, self.panels(workload) as f64, tile.stored_bytes() as f64);
        let waiting = if chunks > 1.0 {
            self.strips() * tile.stored_bytes()
        } else {
            self.positions() * LINE_BYTES.min(op.filters)
        };
        let nearby = self.chunk
            * (self.group_bytes()
                + (usize::from(self.strips() > 1) + usize::from(self.touches(workload)))
                    * self.window.taps()
                    * self.step_bytes())
            + waiting;
        // Planes that leave the cache come back unforeseen.
        let overflow = (nearby as f64 / core.nearest_cache_bytes() as f64 - 0.7).max(0.0);
        let step = step * (1.0 + (1.5 * overflow).min(2.0));
        let streaming = self.step_bytes() as f64 / STREAMED_BYTES_PER_CYCLE;
        let waits = if self.touches(workload) { streaming - strips * step } else { streaming - step };
        let products =
            steps * (strips * step + waits.max(0.0)) + strips * (chunks * 70.0 + (chunks - 1.0) * stored / 6.0);
        let sections = self.positions().min(tile.rows()) * tile.columns().min(op.filters).div_ceil(tile.section().0[1]);
        let finishing = strips * (sections * 14 * tile.section().1.registers()) as f64;

        let [down, across] = [0, 1].map(|axis| {
            self.window.axes[axis].phases.iter().map(|phase| self.block[axis] + phase.1).sum::<usize>() as f64
        });
        let packing = match tile.depth {
            1 => down * self.window.run as f64 * (1.2 * across + 10.0),
            _ => down * across * chunks * (2.4 * self.chunk.next_power_of_two().max(4) as f64 + 4.0),
        };
        let blocks =
            op.batch * op.groups * op.positions[0].div_ceil(self.block[0]) * op.positions[1].div_ceil(self.block[1]);
        let unknown =
            if workload.known_weights.is_some() { 0 } else { op.weight_sets() * op.depth() * op.all_filters() };
        1.15 * blocks as f64 * (packing + panels * (products + finishing) + 50.0) + 1.5 * unknown as f64 + 500.0
    }
}

/// Sizes that cut `extent` into nearly equal parts, in whole `units` where there are several.
fn even_parts(extent: usize, unit: usize) -> Vec<usize> {
    let wanted = (1..=32).chain([40, 48, 64, 96, 128, 192, 256]).map(|units| units * unit);
    let mut sizes: Vec<_> =
        wanted.map(|size| extent.div_ceil(extent.div_ceil(size)).next_multiple_of(unit).min(extent)).collect();
    sizes.dedup();
    sizes
}

/// Whole rows, or parts of rows if they are long.
fn blocks(positions: [usize; 2], tile_rows: usize) -> impl Iterator<Item = [usize; 2]> {
    let (heights, widths) = (even_parts(positions[0], 1), even_parts(positions[1], tile_rows));
    widths.into_iter().flat_map(move |width| heights.clone().into_iter().map(move |height| [height, width]))
}
