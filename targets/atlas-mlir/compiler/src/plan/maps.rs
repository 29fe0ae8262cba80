//! Cuts a recipe's work into tasks, in the tiles that its operands already have if it can.

use super::patches::Covered;
use super::sheet::{Axis, BLOCK_BYTES, Grid, Tiles, block_width, block_within, runs};
use super::tensors::{Computed, Wanted, padding};
use super::{Action, Planner, Task, TaskKind};
use crate::kernels::{Kernel, Map};
use merlin_atlas_hardware::SIDE;
use merlin_atlas_lowering::{Access, Read, Recipe};
use std::ops::Range;
use std::rc::Rc;

/// Which of a command's loops run across its tiles, which down them from the innermost out, and which through the stack.
struct Arrangement {
    columns: Option<usize>,
    rows: Vec<usize>,
    extents: Vec<usize>,
}

impl Arrangement {
    fn grid(&self, offset: usize, strides: &[usize]) -> Grid {
        let axis = |index: usize| Axis::new(self.extents[index], strides[index]);
        let is_stacked =
            |&index: &usize| self.extents[index] > 1 && Some(index) != self.columns && !self.rows.contains(&index);
        let height = self.rows.iter().map(|&index| self.extents[index]).product();
        Grid {
            offset,
            stack: (0..self.extents.len()).filter(is_stacked).map(axis).collect(),
            rows: self.rows.first().map_or(Axis::ONE, |&innermost| Axis::new(height, strides[innermost])),
            columns: self.columns.map_or(Axis::ONE, axis),
        }
    }
}

impl Planner<'_> {
    pub(super) fn map(&mut self, position: usize, recipe: &Recipe) {
        let result = self.program.id(&self.program.commands()[position].dst);
        let (mut extents, mut strides) = (self.program.ty(result).shape.clone(), self.program.ty(result).strides());
        if recipe.folds() {
            extents.push(SIDE);
            strides.push(0);
        }
        let arrangement = self.arrange(recipe, extents, &strides);
        let mut grid = arrangement.grid(0, &strides);
        let operands = Vec::from_iter(recipe.reads.iter().map(|read| self.operand(read, &arrangement)));
        grid.columns = if recipe.folds() { Axis::ONE } else { grid.columns };
        let (size, bytes) = (grid.size(), self.element_bytes(result));
        let sheet = self.sheet(size, block_within(BLOCK_BYTES, [size[0], block_width(size[1])], bytes), bytes);
        let tiles = Vec::from_iter([sheet.tiles()].into_iter().chain(operands));

        let lattices = |rows: &Range<usize>, columns: &Range<usize>| {
            tiles.iter().map(|it| it.lattice(rows, columns)).collect::<Option<Vec<_>>>()
        };
        let strips = runs(0..size[1], |columns| (0..size[0]).all(|row| lattices(&(row..row + 1), columns).is_some()));
        for rows in runs(0..size[0], |rows| strips.iter().all(|columns| lattices(rows, columns).is_some())) {
            for columns in &strips {
                let mut actions = Vec::new();
                for (read, tiles) in recipe.reads.iter().zip(&tiles[1..]) {
                    if let Some((lanes, bits)) = read.ragged().filter(|_| columns.end == size[1]) {
                        actions.extend(padding(tiles, rows.clone(), lanes / SIDE, lanes % SIDE, bits));
                    }
                }
                let lattices = lattices(&rows, columns).expect("the cuts were made so");
                let kernel =
                    Kernel::Map(Map { steps: recipe.steps.clone(), tiles: [rows.len(), columns.len()], lattices });
                let arguments = tiles.iter().map(|it| it.at(rows.start, columns.start)).collect();
                actions.push(Action::Run { kernel, arguments, written: 0 });
                self.tasks.push(Task { command: position, actions, kind: TaskKind::Eager });
            }
        }
        let is_spread = grid.columns.extent == 1;
        let original = tiles.into_iter().nth(1).filter(|_| recipe.steps.len() == 1 && !recipe.is_ragged()).map(Rc::new);
        self.computed.insert(result, Computed { command: position, grid, sheet, is_spread, original });
    }

    fn operand(&mut self, read: &Read, arrangement: &Arrangement) -> Tiles {
        let tensor = self.region.root(self.program, &read.tensor);
        match &read.access {
            Access::Strided { offset, strides, ragged } => {
                let mut grid = arrangement.grid(*offset, strides);
                grid.columns = ragged.map_or(grid.columns, |(lanes, _)| Axis::new(lanes, grid.columns.stride));
                let (wanted, bytes) =
                    (Wanted { tensor, grid, is_padded: ragged.is_some() }, self.element_bytes(tensor));
                let block = |size: [usize; 2]| block_within(BLOCK_BYTES, [size[0], block_width(size[1])], bytes);
                self.on_chip(&wanted).unwrap_or_else(|| self.gathered(&wanted, block))
            }
            &Access::Window { start, stride, padding } => {
                let image = std::array::from_fn(|axis| self.program.type_of(&read.tensor).shape[axis]);
                let positions = [arrangement.extents[1], arrangement.extents[2]];
                self.patches(
                    &Covered { tensor, image, groups: 1, cells: vec![start], stride, positions, padding },
                    BLOCK_BYTES,
                )
            }
        }
    }

    /// It follows the operand with the most elements. `result` has the strides of the result.
    fn arrange(&self, recipe: &Recipe, extents: Vec<usize>, result: &[usize]) -> Arrangement {
        let mut operands = Vec::new();
        for read in &recipe.reads {
            let Access::Strided { strides, .. } = &read.access else {
                return Arrangement { columns: Some(3), rows: vec![2, 1], extents };
            };
            operands.push((strides, self.computed.get(&self.region.root(self.program, &read.tensor))));
        }
        let moving = Vec::from_iter((0..extents.len()).filter(|&index| extents[index] > 1));
        let elements =
            |strides: &[usize]| moving.iter().filter(|&&it| strides[it] > 0).map(|&it| extents[it]).product::<usize>();
        let lead = operands.iter().rev().max_by_key(|(strides, computed)| (elements(strides), computed.is_some()));
        let (lead, computed) = lead.map_or((result, None), |&(strides, computed)| (strides, computed));

        let with_stride = |stride: usize| moving.iter().copied().rfind(|&it| lead[it] == stride);
        let columns = match computed {
            _ if recipe.folds() || recipe.is_ragged() => Some(extents.len() - 1),
            Some(Computed { is_spread: true, .. }) => with_stride(0),
            _ => with_stride(computed.map_or(1, |it| it.grid.columns.stride)).or(moving.last().copied()),
        };
        let others = moving.iter().copied().filter(|&it| Some(it) != columns);
        let held_rows = computed.and_then(|it| {
            Some((others.clone().find(|&index| lead[index] == it.grid.rows.stride)?, it.grid.rows.extent))
        });
        let nearest = others.clone().rev().min_by_key(|&it| (lead[it] == 0, lead[it]));
        let (mut rows, tallest) =
            held_rows.map_or((Vec::from_iter(nearest), usize::MAX), |(index, extent)| (vec![index], extent));
        while let Some(&outermost) = rows.last() {
            let height: usize = rows.iter().map(|&it| extents[it]).product();
            let goes_on = |&next: &usize| {
                let mut all = operands.iter().map(|it| &it.0[..]).chain([result]);
                !rows.contains(&next)
                    && height * extents[next] <= tallest
                    && all.all(|it| it[next] == it[outermost] * extents[outermost])
            };
            let Some(next) = others.clone().find(goes_on) else { break };
            rows.push(next);
        }
        Arrangement { columns, rows, extents }
    }
}
