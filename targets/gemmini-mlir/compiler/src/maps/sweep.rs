//! Runs a recipe over a grid: values meet diagonal weights, and a store rounds each step's sums once.
//!
//! A step's result goes through memory, since only a store can scale. So the units are taken in *bands* whose operands
//! stay in the scratchpad, and each step sweeps the band, with a fence before it.

use super::grid::{Grid, OPERAND, RESULT, SEEDS, Unit};
use crate::emit::piece;
use crate::isa::{
    ACCUMULATOR, ADD_TO_ACCUMULATOR, Activation, Block, Conversion, Feeding, Instructions, Narrowing, Slot, task,
};
use crate::schedule::transfer_blocks;
use merlin_buffer::DType::I32;
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Address, Builder, Index};
use merlin_gemmini_hardware::Hardware;
use merlin_gemmini_lowering::recipe::{Recipe, Step};
use std::collections::BTreeSet;

/// Loads run this many units ahead of the array.
const AHEAD: usize = 2;
/// Units take turns in three quarters of the scratchpad, so no load meets the array in a bank. Weights have the fourth.
const TURNS: usize = AHEAD + 1;
/// Roughly the cycles to fetch a sweep's code and to fill and drain its pipeline, and the least for a unit.
const SWEEP_CYCLES: u64 = 600;
const UNIT_CYCLES: usize = 30;

pub struct Sweeps {
    grid: Grid,
    recipe: Recipe,
    /// The weight of each diagonal.
    weights: Vec<i8>,
    dim: usize,
    scratchpad_quarter: usize,
    accumulator_quarter: usize,
}

impl Sweeps {
    /// The most columns of a unit; `None` if none fits.
    pub fn width(recipe: &Recipe, hardware: &Hardware) -> Option<usize> {
        let rows = (hardware.scratchpad.rows() / 4 / inputs(recipe)).min(hardware.accumulator.rows() / 4);
        Some(transfer_blocks(hardware).min(rows / hardware.dim) * hardware.dim).filter(|&width| width > 0)
    }

    pub fn new(grid: Grid, recipe: &Recipe, hardware: &Hardware) -> Option<Self> {
        let [scratchpad_quarter, accumulator_quarter] =
            [hardware.scratchpad, hardware.accumulator].map(|it| it.rows() / 4);
        let (recipe, weights, dim) = (recipe.clone(), Vec::new(), hardware.dim);
        let mut this = Self { grid, recipe, weights, dim, scratchpad_quarter, accumulator_quarter };
        let passes = (0..this.recipe.steps.len()).flat_map(|step| this.passes(step));
        this.weights = passes.map(|pass| pass.1).collect::<BTreeSet<_>>().into_iter().collect();
        // The array transposes all that it is fed, or nothing.
        let can_feed = !this.grid.is_transposed || this.recipe.steps.len() == 1;
        (can_feed && this.weights.len() * dim <= scratchpad_quarter).then_some(this)
    }

    /// Roughly its cycles, to weigh against the CPU's.
    pub fn cost(&self) -> u64 {
        let blocks = self.width_in_rows() / self.dim;
        let sweep = |step| {
            let unit = (self.passes(step).len() * self.dim).max(2 * self.grid.unit[0]) * blocks;
            SWEEP_CYCLES + (self.grid.units() * unit.max(UNIT_CYCLES)) as u64
        };
        (0..self.recipe.steps.len()).map(sweep).sum()
    }

    /// `seed_rows` is the stream that says which of a step's seeds an element takes.
    pub fn emit(&self, layer: &mut LayerBuilder, result: &Address, operands: &[Address], seed_rows: &[usize]) {
        let (dim, steps) = (self.dim, &self.recipe.steps);
        let diagonal =
            |&weight: &i8| (0..dim * dim).map(move |cell| if cell % (dim + 1) == 0 { weight as u8 } else { 0 });
        let diagonals = Vec::from_iter(self.weights.iter().flat_map(diagonal));
        let diagonals = (!diagonals.is_empty()).then(|| layer.constant("diagonals", diagonals));
        let band = if steps.len() > 1 { self.resident_units().min(self.grid.units()) } else { self.grid.units() };
        let between = (1..steps.len()).map(|_| layer.scratch("step", band * dim * self.width_in_rows()));
        let values = Vec::from_iter(operands.iter().cloned().chain(between).chain([result.clone()]));
        let seeds = Vec::from_iter(steps.iter().map(|step| {
            let rows = if step.seeds.len() > 1 { seed_rows } else { &[0] };
            let words = rows.iter().flat_map(|&row| step.seed(row).to_le_bytes().repeat(self.seed_layout(step).1));
            step.is_seeded().then(|| layer.constant("seeds", Vec::from_iter(words)))
        }));

        task(&mut layer.code, |code| {
            if let Some(diagonals) = diagonals {
                code.configure_array(Feeding { transposed: [self.grid.is_transposed, false], ..Feeding::PLAIN });
                code.configure_load(Slot::Weights, dim, dim);
                code.repeat("diagonal", self.weights.len(), |code, number| {
                    code.mvin(Slot::Weights, diagonals.plus(&number * (dim * dim)), self.diagonal(number));
                });
            }
            code.repeat_rolled("band", self.grid.units().div_ceil(band), |code, number| {
                let count = code.bind("count", piece(self.grid.units(), &number, band));
                for (step, seeds) in seeds.iter().enumerate() {
                    code.when(Index::from(0).less(&number + step), |code| code.fence());
                    let (first, count) = (&number * band, count.clone());
                    Sweep { all: self, step, values: &values, seeds: seeds.as_ref(), first, count }.emit(code);
                }
            });
        });
    }

    /// The local rows of one unit.
    fn width_in_rows(&self) -> usize {
        self.grid.unit[1].next_multiple_of(self.dim)
    }

    fn resident_units(&self) -> usize {
        TURNS << (self.scratchpad_quarter / (inputs(&self.recipe) * self.width_in_rows())).ilog2()
    }

    fn diagonal(&self, number: Index) -> Block {
        Block::new(number * self.dim + TURNS * self.scratchpad_quarter, self.dim, self.dim)
    }

    /// Whether the seeds are a stream, and how often each is stored: a load cannot repeat one along a row.
    fn seed_layout(&self, step: &Step) -> (bool, usize) {
        let varies = step.seeds.len() > 1;
        (varies, if varies && self.grid.strides(SEEDS)[1] != 0 { 1 } else { self.dim })
    }

    /// A value that is loaded straight into the accumulator, in place of both a seed and a pass.
    fn widened(&self, step: usize) -> Option<usize> {
        let steps = &self.recipe.steps;
        let readers = |value| steps.iter().filter(|it| it.terms.iter().any(|term| term.0 == value)).count();
        let is_loaded_now = |value| step == 0 || value >= self.recipe.operands;
        let term =
            steps[step].terms.iter().find(|&&(value, by)| by == 1 && readers(value) == 1 && is_loaded_now(value));
        term.filter(|_| !steps[step].is_seeded() && !self.grid.is_transposed).map(|term| term.0)
    }

    fn passes(&self, step: usize) -> Vec<(usize, i8)> {
        self.recipe.steps[step].passes().filter(|pass| Some(pass.0) != self.widened(step)).collect()
    }
}

/// All values but the result.
fn inputs(recipe: &Recipe) -> usize {
    recipe.operands + recipe.steps.len() - 1
}

/// One step on one band.
struct Sweep<'s> {
    all: &'s Sweeps,
    step: usize,
    values: &'s [Address],
    seeds: Option<&'s Address>,
    first: Index,
    count: Index,
}

impl Sweep<'_> {
    fn emit(&self, code: &mut Builder) {
        let (Sweeps { recipe, .. }, passes) = (self.all, self.all.passes(self.step));
        // Operands stay for the later steps, and a step's result has one reader.
        let own = recipe.steps[self.step].terms.iter().map(|term| term.0).filter(|&value| value >= recipe.operands);
        let loaded = Vec::from_iter((0..recipe.operands).filter(|_| self.step == 0).chain(own));
        self.configure(code, &loaded);
        let loaded = Vec::from_iter(loaded.into_iter().filter(|&value| Some(value) != self.all.widened(self.step)));
        code.repeat_rolled("turn", &self.count + (AHEAD + 1), |code, turn| {
            // The queues are short, so transfers go between the halves of the passes.
            for half in 0..2 {
                let [numbers, values] =
                    [passes.len(), loaded.len()].map(|all| (all * half).div_ceil(2)..(all * (half + 1)).div_ceil(2));
                self.with_unit(code, &turn - AHEAD, |code, place, unit| {
                    numbers.for_each(|number| self.multiply(code, place, unit, passes[number], number == 0));
                });
                self.with_unit(code, turn.clone(), |code, place, unit| {
                    loaded[values].iter().for_each(|&value| self.load(code, place, unit, value));
                });
                match half {
                    0 => self.with_unit(code, &turn - (AHEAD + 1), |code, place, unit| self.store(code, place, unit)),
                    _ => self.with_unit(code, &turn - (AHEAD - 1), |code, place, unit| self.seed(code, place, unit)),
                }
            }
        });
    }

    /// Does something with the unit at a place in the band, if there is one.
    fn with_unit(&self, code: &mut Builder, place: Index, act: impl FnOnce(&mut Builder, &Index, &Unit)) {
        code.when(Index::from(-1).less(&place).and(place.less(&self.count)), |code| {
            let place = code.bind_within("place", place, self.count.bounds().1 as usize);
            let unit = self.all.grid.locate(code, &self.first + &place);
            act(code, &place, &unit);
        });
    }

    fn configure(&self, code: &mut Builder, loaded: &[usize]) {
        let (Sweeps { grid, dim, recipe, .. }, step) = (self.all, &self.all.recipe.steps[self.step]);
        for &value in loaded {
            let conversion = Conversion { widens: self.all.widened(self.step) == Some(value), ..Conversion::NONE };
            code.configure_converting_load(self.slot(value), self.stride(value), *dim, conversion);
        }
        if self.seeds.is_some() {
            let (varies, copies) = self.all.seed_layout(step);
            code.configure_load(
                Slot::Broadcast,
                usize::from(varies) * grid.strides(SEEDS)[0] * copies * I32.size(),
                *dim,
            );
        }
        let (scale, activation) = (step.scale.to_bits().into(), Activation::relu_if(step.relu));
        code.configure_store(Narrowing { stride: self.stride(recipe.operands + self.step), scale, activation }, None);
    }

    fn slot(&self, value: usize) -> Slot {
        let is_second = if self.step == 0 { value == 1 } else { self.all.widened(self.step) == Some(value) };
        if is_second { Slot::Weights } else { Slot::Input }
    }

    /// `None` for a value between two steps.
    fn stream(&self, value: usize) -> Option<usize> {
        (value < self.all.recipe.operands)
            .then_some(OPERAND + value)
            .or((value + 1 == self.values.len()).then_some(RESULT))
    }

    fn stride(&self, value: usize) -> usize {
        let grid = &self.all.grid;
        let stride = |stream| grid.strides(stream)[usize::from(grid.is_transposed && stream != RESULT)];
        self.stream(value).map_or(self.all.width_in_rows(), stride)
    }

    fn address(&self, value: usize, place: &Index, unit: &Unit) -> Address {
        let dense = place * (self.all.dim * self.all.width_in_rows());
        self.values[value].plus(self.stream(value).map_or(dense, |stream| self.all.grid.offset(stream, unit)))
    }

    fn value_row(&self, place: &Index, value: usize) -> Index {
        let (all, slot) = (self.all, place / TURNS % (self.all.resident_units() / TURNS));
        place % TURNS * all.scratchpad_quarter + (slot * inputs(&all.recipe) + value) * all.width_in_rows()
    }

    /// Neighbours are in different halves, so a store does not meet the array in a bank.
    fn sums_row(&self, place: &Index) -> Index {
        (place % 2 * 2 + place / 2 % 2) * self.all.accumulator_quarter + ACCUMULATOR
    }

    /// Visits the unit's blocks of columns, each with its first column and its width.
    fn each_block(&self, code: &mut Builder, unit: &Unit, visit: impl Fn(&mut Builder, usize, Index)) {
        for first in (0..self.all.width_in_rows()).step_by(self.all.dim) {
            let columns = (&unit.columns - first).min(self.all.dim);
            code.when(Index::from(first).less(&unit.columns), |code| visit(code, first, columns));
        }
    }

    fn load(&self, code: &mut Builder, place: &Index, unit: &Unit, value: usize) {
        let (from, row) = (self.address(value, place, unit), self.value_row(place, value));
        if !self.all.grid.is_transposed {
            return code.mvin(self.slot(value), from, Block::new(row, &unit.rows, &unit.columns));
        }
        self.each_block(code, unit, |code, first, columns| {
            code.mvin(
                self.slot(value),
                from.plus(first * self.stride(value)),
                Block::new(&row + first, columns, &unit.rows),
            );
        });
    }

    fn seed(&self, code: &mut Builder, place: &Index, unit: &Unit) {
        if let Some(value) = self.all.widened(self.step) {
            let to = Block::new(self.sums_row(place), &unit.rows, &unit.columns);
            code.mvin(self.slot(value), self.address(value, place, unit), to);
        }
        let Some(seeds) = self.seeds else { return };
        let (varies, copies) = self.all.seed_layout(&self.all.recipe.steps[self.step]);
        let offset = self.all.grid.offset(SEEDS, unit) * (usize::from(varies) * copies * I32.size());
        let (from, sums) = (seeds.plus(code.bind("offset", offset)), code.bind("sums", self.sums_row(place)));
        self.each_block(code, unit, |code, first, columns| {
            let from = from.plus(if copies == 1 { first * I32.size() } else { 0 });
            code.mvin(Slot::Broadcast, from, Block::new(&sums + first, &unit.rows, columns));
        });
    }

    fn multiply(&self, code: &mut Builder, place: &Index, unit: &Unit, (value, weight): (usize, i8), is_first: bool) {
        let overwrites = is_first && self.seeds.is_none() && self.all.widened(self.step).is_none();
        let sums = code.bind("sums", self.sums_row(place) + if overwrites { 0 } else { ADD_TO_ACCUMULATOR });
        let input = code.bind("input", self.value_row(place, value));
        let diagonal = self.all.weights.partition_point(|&other| other < weight);
        self.each_block(code, unit, |code, first, columns| {
            let weights = (first == 0).then(|| self.all.diagonal(diagonal.into()));
            let [input, sums] = [&input, &sums].map(|row| Block::new(row + first, &unit.rows, &columns));
            code.multiply(input, weights, sums);
        });
    }

    fn store(&self, code: &mut Builder, place: &Index, unit: &Unit) {
        let to = self.address(self.all.recipe.operands + self.step, place, unit);
        code.mvout(to, Block::new(self.sums_row(place), &unit.rows, &unit.columns));
    }
}
