//! Cuts a product into tasks. Each holds two panels of weights in registers, and takes a group of rows past them.

use super::dense::contiguous;
use super::patches::Covered;
use super::sheet::{Axis, BLOCK_BYTES, Grid, Tiles, block_width, block_within, runs};
use super::tensors::{Computed, Wanted, padding};
use super::{Action, Planner, Task, TaskKind};
use crate::kernels::{Kernel, MOST_DEPTH, Panels, Product};
use merlin_atlas_hardware::op::Unit;
use merlin_atlas_hardware::{LINE_BYTES, REGISTER_BYTES, SIDE};
use merlin_atlas_lowering::{cells, is_pointwise};
use merlin_buffer::{Tensor, TensorId};
use merlin_codegen::Contraction;
use std::ops::Range;

/// Weights within this stay on chip, so small groups of rows cost nothing and let later commands start early.
const RESIDENT_BYTES: usize = 256 << 10;
/// Otherwise each group streams all the weights, so it is as large as leaves room for those on their way in.
const GROUP_BYTES: usize = 640 << 10;
const PANELS: usize = 2;

struct Operands {
    input: Tiles,
    /// A row of tiles is a panel.
    weights: Tiles,
    is_transposed: bool,
    sums: Tiles,
    /// How many columns of the input's last tiles count, if the rest have to be zeroed.
    ragged: Option<usize>,
}

impl Planner<'_> {
    pub(super) fn product(&mut self, position: usize, unit: Unit) {
        let (program, command) = (self.program, &self.program.commands()[position]);
        let op = Contraction::of(program, command).expect("only a product declares its sums");
        let op = if op.groups == 1 { op.flattened() } else { op };
        let (rows, depth, width, result) =
            (op.positions[0] * op.positions[1], op.depth(), op.all_filters(), program.id(&command.dst));
        let stack = |batch_stride| vec![Axis::new(op.batch, batch_stride), Axis::new(op.groups, op.filters)];
        let grid = Grid {
            offset: 0,
            stack: stack(rows * width),
            rows: Axis::new(rows, width),
            columns: Axis::new(op.filters, 1),
        };
        let of_weights = Grid {
            stack: stack(if op.batched_weights { depth * width } else { 0 }),
            rows: grid.columns,
            columns: Axis::new(depth, width),
            offset: 0,
        };
        let tensor = self.region.root(program, op.weights);
        let known = program.constant(program.name_of(tensor));
        let (weights, is_transposed) = match known {
            Some(values) => (self.packed(values, &of_weights), false),
            None => self.unknown_weights(tensor, of_weights),
        };
        let ragged = Some(depth % SIDE).filter(|&columns| columns > 0 && known.is_none());
        let input = self.input(&op, ragged.is_some());

        // Sums that only leave can do so panel by panel.
        let only_leaves = !self.region.is_read(result)
            && (width * 2).is_multiple_of(LINE_BYTES)
            && program.ty(result).dtype.size() == 2;
        let size = grid.size();
        let sheet = self.sheet(
            size,
            block_within(BLOCK_BYTES, [size[0], if only_leaves { PANELS } else { block_width(size[1]) }], 2),
            2,
        );
        let operands = Operands { input, weights, is_transposed, sums: sheet.tiles(), ragged };
        let (down, deep) = (grid.rows.tiles(), operands.input.across);
        let (budget, sums_held) = if size[1] * deep * REGISTER_BYTES <= RESIDENT_BYTES {
            (RESIDENT_BYTES, size[1])
        } else {
            (GROUP_BYTES, sheet.block[1])
        };
        let most_rows = (budget / ((deep + 2 * sums_held) * REGISTER_BYTES)).max(1);
        let group = if most_rows >= down { down } else { 1 << most_rows.ilog2() };
        let kind = if known.is_some() { TaskKind::InTurn } else { TaskKind::Eager };
        for matrix in 0..grid.matrices() {
            for first in (0..down).step_by(group) {
                let rows = matrix * down + first..matrix * down + down.min(first + group);
                let tasks = operands.tasks(unit, rows, matrix * size[1]);
                self.tasks.extend(tasks.into_iter().map(|actions| Task { command: position, actions, kind }));
            }
        }
        self.computed.insert(result, Computed { command: position, grid, sheet, is_spread: false, original: None });
    }

    fn input(&mut self, op: &Contraction, is_padded: bool) -> Tiles {
        let (tensor, window) = (self.region.root(self.program, op.input), op.window);
        if op.groups > 1 || !is_pointwise(window) {
            let (image, cells) = ([op.batch, op.image[0], op.image[1], op.all_channels()], cells(window));
            let covered = Covered {
                tensor,
                image,
                groups: op.groups,
                cells,
                stride: window.stride,
                positions: op.positions,
                padding: 0,
            };
            return self.patches(&covered, BLOCK_BYTES);
        }
        let (rows, columns) = (Axis::new(op.image[1], op.channels), Axis::new(op.channels, 1));
        let grid = Grid { offset: 0, stack: vec![Axis::new(op.batch, op.image[1] * op.channels)], rows, columns };
        let wanted = Wanted { tensor, grid, is_padded };
        self.on_chip(&wanted).unwrap_or_else(|| {
            self.gathered(&wanted, |size| block_within(2 * BLOCK_BYTES, [size[0], block_width(size[1])], 1))
        })
    }

    /// Their tiles, and whether those are transposed, as all are in DRAM.
    fn unknown_weights(&mut self, tensor: TensorId, grid: Grid) -> (Tiles, bool) {
        let turned = Wanted { tensor, grid: grid.transposed(), is_padded: false };
        if let Some(tiles) = self.on_chip(&Wanted { tensor, grid, is_padded: false }) {
            return (tiles, false);
        }
        // Narrow blocks of ragged rows would fetch many lines twice.
        let has_lines = turned.grid.rows.stride.is_multiple_of(LINE_BYTES);
        let block = |[down, across]: [usize; 2]| match has_lines {
            true => [block_width(turned.grid.rows.tiles()).min(down), PANELS],
            false => block_within(2 * BLOCK_BYTES, [down, block_width(across)], 1),
        };
        let tiles = self.on_chip(&turned).unwrap_or_else(|| self.gathered(&turned, block));
        (tiles.transposed(turned.grid.matrices()), true)
    }

    /// Known weights lie in DRAM just as blocks hold them, with zeros beyond their edges.
    fn packed(&mut self, values: &Tensor, grid: &Grid) -> Tiles {
        let stack = grid.stack.iter().map(|&axis| if axis.stride == 0 { Axis::ONE } else { axis }).collect();
        let distinct = Grid { stack, ..grid.clone() };
        let size = distinct.size();
        let [height, width] = block_within(BLOCK_BYTES / 2, [size[0], block_width(size[1])], 1);
        let sheet = self.sheet(size, [height.max(PANELS), width], 1);
        let pieces = sheet.pieces([grid.rows.extent, grid.columns.extent]);
        for pieces in pieces.chunk_by(|one, other| one.spot.block == other.spot.block) {
            let mut bytes = vec![0; self.blocks[pieces[0].spot.block].bytes];
            for piece in pieces {
                let first = distinct.element(piece.matrix, 0, 0);
                for (column, row) in
                    piece.columns.clone().flat_map(|column| piece.rows.clone().map(move |row| (column, row)))
                {
                    bytes[piece.at(row, column, 1).offset] =
                        values.bytes()[first + row * grid.rows.stride + column * grid.columns.stride];
                }
            }
            let place = self.constant(&bytes);
            self.blocks[pieces[0].spot.block].fill = contiguous(true, pieces[0].spot, place, bytes.len());
        }
        let once = sheet.tiles();
        Tiles { spots: once.spots.repeat(grid.matrices() / distinct.matrices()), ..once }
    }
}

impl Operands {
    /// For some rows of one matrix, whose panels start at a row of the weights.
    fn tasks(&self, unit: Unit, rows: Range<usize>, first_panel: usize) -> Vec<Vec<Action>> {
        let (one, deep) = (|at: usize| at..at + 1, self.input.across);
        let of_panels = |columns: &Range<usize>| first_panel + columns.start..first_panel + columns.end;
        let is_even = |tiles: &Tiles, rows: Range<usize>, columns: &Range<usize>| {
            rows.into_iter().all(|row| tiles.lattice(&one(row), columns).is_some())
        };
        let stretches = runs(0..deep, |depth| {
            is_even(&self.input, rows.clone(), depth)
                && is_even(&self.weights, of_panels(&(0..self.sums.across)), depth)
        });
        let chunks = Vec::from_iter(stretches.into_iter().flat_map(|it| {
            let length = it.len().div_ceil(it.len().div_ceil(MOST_DEPTH));
            it.clone().step_by(length).map(move |at| at..it.end.min(at + length))
        }));
        let pairs = runs(0..self.sums.across, |columns| {
            let lie_together = chunks.iter().all(|depth| self.weights.lattice(&of_panels(columns), depth).is_some());
            columns.len() <= PANELS && lie_together && is_even(&self.sums, rows.clone(), columns)
        });
        let task = |columns: &Range<usize>, depth: &Range<usize>| {
            let lattices = |rows: &Range<usize>| self.input.lattice(rows, depth).zip(self.sums.lattice(rows, columns));
            let bands = runs(rows.clone(), |rows| lattices(rows).is_some()).into_iter().flat_map(|band| {
                let even_end = band.end - if columns.len() == 1 { band.len() % 2 } else { 0 };
                [band.start..even_end, even_end..band.end]
            });
            let mut actions = Vec::new();
            for band in bands.filter(|band| !band.is_empty()) {
                if let Some(valid) = self.ragged.filter(|_| depth.end == deep) {
                    actions.extend(padding(&self.input, band.clone(), deep - 1, valid, 0));
                }
                let (input, sums) = lattices(&band).expect("the cuts were made so");
                let lattice = self.weights.lattice(&of_panels(columns), depth).filter(|_| band.start == rows.start);
                let mut arguments =
                    vec![self.input.at(band.start, depth.start), self.sums.at(band.start, columns.start)];
                arguments.extend(lattice.map(|_| self.weights.at(first_panel + columns.start, depth.start)));
                let product = Product {
                    is_systolic: unit == Unit::Systolic,
                    rows: band.len(),
                    depth: depth.len(),
                    panels: columns.len(),
                    input,
                    sums,
                    weights: lattice.map(|lattice| Panels { lattice, is_transposed: self.is_transposed }),
                    continues: depth.start > 0,
                };
                actions.push(Action::Run { kernel: Kernel::Product(product), arguments, written: 1 });
            }
            actions
        };
        pairs.iter().flat_map(|columns| chunks.iter().map(|depth| task(columns, depth))).collect()
    }
}
