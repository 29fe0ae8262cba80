//! Finds an operand's tiles: on chip, if the region computed them just so, and else by way of DRAM.

use super::dense::{ALIGNMENT, Home};
use super::sheet::{Axis, Grid, Sheet, Tiles};
use super::{Action, Base, Place, Planner, Task, TaskKind};
use crate::kernels::{Copy, Kernel, Unit};
use merlin_atlas_hardware::{LINE_BYTES, SIDE};
use merlin_buffer::TensorId;
use std::ops::Range;
use std::rc::Rc;

/// A result of the region's own.
#[derive(Clone)]
pub struct Computed {
    pub command: usize,
    pub grid: Grid,
    pub sheet: Sheet,
    /// Whether it has one column, whose value fills each row of a tile.
    pub is_spread: bool,
    /// If it is a mere copy, the tiles that it was made from. They serve as well, and the copy may then never be made.
    pub original: Option<Rc<Tiles>>,
}

/// What a command reads.
pub struct Wanted {
    pub tensor: TensorId,
    pub grid: Grid,
    /// Whether the columns beyond the last will be overwritten.
    pub is_padded: bool,
}

impl Planner<'_> {
    /// On chip, where an f32 is a bf16.
    pub(super) fn element_bytes(&self, tensor: TensorId) -> usize {
        self.program.ty(tensor).dtype.size().min(2)
    }

    pub(super) fn on_chip(&self, Wanted { tensor, grid: wanted, is_padded }: &Wanted) -> Option<Tiles> {
        let Computed { grid, sheet, is_spread, original, .. } = self.computed.get(tensor)?;
        let repeats = wanted.columns.stride == 0;
        (repeats == *is_spread && !(repeats && *is_padded)).then_some(())?;
        wanted.tabulate(|matrix, row, column| {
            let element = wanted.element(matrix, row, column);
            let [height, width] = [wanted.rows.extent - row, wanted.columns.extent - column].map(|it| it.min(SIDE));
            let along = |own: Axis, its: Axis, count: usize| {
                let first = own.position(element);
                let fits = first.is_multiple_of(SIDE)
                    && (count == 1 || own.stride == its.stride)
                    && first + count <= own.extent;
                fits.then_some(first)
            };
            let row = along(grid.rows, wanted.rows, height)?;
            let column = if repeats { 0 } else { along(grid.columns, wanted.columns, width)? };
            (!is_padded || width == SIDE || column + width == grid.columns.extent).then_some(())?;
            let matrix = grid.stack.iter().fold(0, |matrix, axis| matrix * axis.extent + axis.position(element));
            let (row, column) = (matrix * grid.rows.tiles() + row / SIDE, column / SIDE);
            let original = original.as_ref().filter(|_| !is_padded && !is_spread);
            Some(original.map_or_else(|| sheet.tile(row, column), |tiles| tiles.spots[row * tiles.across + column]))
        })
    }

    /// What repeats is gathered once. `block` chooses the size of blocks, given that of the sheet.
    pub(super) fn gathered(&mut self, wanted: &Wanted, block: impl FnOnce([usize; 2]) -> [usize; 2]) -> Tiles {
        let once = |axis: Axis, extent: usize| if axis.stride == 0 { Axis { extent, stride: 0 } } else { axis };
        let grid = Grid {
            offset: wanted.grid.offset,
            stack: wanted.grid.stack.iter().map(|&axis| once(axis, 1)).collect(),
            rows: once(wanted.grid.rows, wanted.grid.rows.extent.min(SIDE)),
            columns: once(wanted.grid.columns, SIDE),
        };
        let key = (wanted.tensor, grid.clone(), block(grid.size()), wanted.is_padded);
        if !self.gathered.contains_key(&key) {
            let (home, sheet) =
                (self.home(wanted.tensor), self.sheet(grid.size(), key.2, self.element_bytes(wanted.tensor)));
            for piece in sheet.pieces([grid.rows.extent, grid.columns.extent]) {
                let actions = self.moved(true, home, &grid, &piece, sheet.element_bytes);
                self.fill(piece.spot.block, wanted.tensor, actions);
            }
            self.gathered.insert(key.clone(), sheet);
        }
        let sheet = &self.gathered[&key];
        let tiles = wanted.grid.tabulate(|matrix, row, column| {
            let positions = wanted.grid.positions(matrix).into_iter().zip(&grid.stack);
            let matrix = positions.fold(0, |matrix, (at, axis)| matrix * axis.extent + at % axis.extent);
            Some(sheet.tile(
                matrix * grid.rows.tiles() + row / SIDE % grid.rows.tiles(),
                column / SIDE % grid.columns.tiles(),
            ))
        });
        tiles.expect("the sheet has every tile")
    }

    pub(super) fn fill(&mut self, block: usize, tensor: TensorId, actions: Vec<Action>) {
        self.blocks[block].source = self.computed.contains_key(&tensor).then_some(tensor);
        self.blocks[block].fill.extend(actions);
    }

    /// Where a tensor lies dense in DRAM. One that the region computes is stored for that.
    pub(super) fn home(&mut self, tensor: TensorId) -> Home {
        if let Some(&home) = self.homes.get(&tensor) {
            return home;
        }
        let (program, computed) = (self.program, self.computed.get(&tensor).cloned());
        let ty = program.ty(tensor);
        let (place, element_bytes) = match program.constant(program.name_of(tensor)) {
            Some(values) => (self.constant(values.bytes()), ty.dtype.size()),
            None if computed.is_some() && !self.region.exports.contains(&tensor) => {
                let (offset, size) = (self.scratch_bytes as i64, self.element_bytes(tensor));
                self.scratch_bytes += (ty.elements() * size).next_multiple_of(ALIGNMENT);
                (Place { base: Base::Scratch, offset }, size)
            }
            None => (Place { base: Base::Tensor(tensor), offset: 0 }, ty.dtype.size()),
        };
        let home = Home { place, element_bytes, elements: ty.elements() };
        self.homes.insert(tensor, home);
        if let Some(Computed { command, grid, sheet, .. }) = computed {
            for piece in sheet.pieces([grid.rows.extent, grid.columns.extent]) {
                let actions = self.moved(false, home, &grid, &piece, sheet.element_bytes);
                self.tasks.push(Task { command, actions, kind: TaskKind::Store(tensor) });
            }
        }
        home
    }
}

/// Overwrites all but the first `columns` of these tiles of one column.
pub fn padding(tiles: &Tiles, rows: Range<usize>, column: usize, columns: usize, bits: u16) -> Vec<Action> {
    let mut actions = Vec::new();
    let follows = |rows: &Range<usize>| {
        tiles.lattice(rows, &(column..column + 1)).is_some_and(|it| it.steps[0] == (SIDE * LINE_BYTES) as i32)
    };
    for rows in super::sheet::runs(rows, follows) {
        let (spot, half) = tiles.spots[rows.start * tiles.across + column];
        let size = if half == 0 { 1 } else { 2 };
        for (plane, first) in (0..size).map(|plane| (plane, (columns * size).saturating_sub(plane * LINE_BYTES))) {
            let lanes = LINE_BYTES.saturating_sub(first) / size;
            let loops = [(1, [0; 2]), (rows.len() * SIDE, [LINE_BYTES, 0]), (lanes, [size, 0])];
            let kernel = Kernel::Copy(Copy { unit: Unit::Filled(size as u8, bits), loops });
            actions.extend((lanes > 0).then(|| Action::Run {
                kernel,
                arguments: vec![spot.plus(plane * half + first)],
                written: 0,
            }));
        }
    }
    actions
}
