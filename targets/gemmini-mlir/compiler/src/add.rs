//! Residual adds: both operands pass through the array against diagonal weights, and the store rounds their sum once.

use crate::isa::{ACCUMULATOR, ADD_TO_ACCUMULATOR, Activation, Block, Feeding, Instructions, Narrowing, Slot, task};
use crate::readout::NO_SCALING;
use merlin_buffer::Verified;
use merlin_codegen::ir::{Address, Builder, Index};
use merlin_codegen::{Claim, Decline, LayerBuilder};
use merlin_gemmini_hardware::Hardware;
use merlin_gemmini_lowering::ScaledSum;

const MAX_WEIGHT: usize = i8::MAX as usize;
/// Past this multiplier, the passes take longer than the CPU would.
const MAX_MULTIPLIER: i32 = 1 << 15;
/// The diagonals are the greatest weight, then what is left of each multiplier.
const DIAGONALS: usize = 3;
/// Loads run this many units ahead of the array.
const AHEAD: usize = 2;

pub fn claim<'a>(
    program: &Verified,
    sum: ScaledSum,
    operands: [&'a str; 2],
    hardware: &Hardware,
) -> Result<Claim<'a>, Decline> {
    if !hardware.features.scaled_reads {
        return Err(Decline::cannot(NO_SCALING));
    }
    let limits = || format!("the array adds with a positive scale and multipliers from 1 to {MAX_MULTIPLIER}");
    if !(sum.multipliers.iter().all(|&multiplier| multiplier > 0) && sum.scale.is_normal() && sum.scale > 0.0) {
        return Err(Decline::cannot(limits()));
    }
    if sum.multipliers.iter().any(|&multiplier| multiplier > MAX_MULTIPLIER) {
        return Err(Decline::not_worth_it(limits()));
    }
    let units = Units::of(program.type_of(operands[0]).elements(), hardware).ok_or_else(|| {
        Decline::cannot("the add is shorter than a row of the array, or the local memories are too small for it")
    })?;
    Ok(Claim::new(move |layer| emit(layer, sum, operands, units)))
}

fn emit<'a>(layer: &mut LayerBuilder<'_, 'a>, sum: ScaledSum, operands: [&'a str; 2], units: Units) {
    let dim = units.dim;
    let multipliers = sum.multipliers.map(|multiplier| multiplier as usize);
    let [rest_a, rest_b] = multipliers.map(|multiplier| (multiplier - 1) % MAX_WEIGHT + 1);
    let diagonal = |weight: usize| (0..dim * dim).map(move |cell| if cell % (dim + 1) == 0 { weight as u8 } else { 0 });
    let diagonals: Vec<u8> = [MAX_WEIGHT, rest_a, rest_b].into_iter().flat_map(diagonal).collect();
    let diagonals = layer.constant("diagonals", diagonals);
    let seed = (sum.constant != 0).then(|| layer.constant("seed", sum.constant.to_le_bytes().repeat(dim)));
    let operands = operands.map(|name| layer.operand(name));
    let pipeline = Pipeline { units, multipliers, operands, seed, result: layer.result() };

    task(&mut layer.code, |code| {
        code.configure_array(Feeding::PLAIN);
        code.configure_load(Slot::Input, units.width(), dim);
        code.configure_load(Slot::Weights, dim, dim);
        code.configure_load(Slot::Broadcast, 0, dim);
        let (scale, activation) = (sum.scale.to_bits().into(), Activation::relu_if(sum.relu));
        code.configure_store(Narrowing { stride: units.width(), scale, activation }, None);
        for number in 0..DIAGONALS {
            code.mvin(Slot::Weights, diagonals.plus(number * dim * dim), units.diagonal(number.into()));
        }
        pipeline.emit(code);
    });
}

/// Flat memory cut into units that one load or store moves: `rows` lines of `blocks` times the array's width.
///
/// Units take turns in three quarters of the scratchpad, so no load meets the array in a bank. Weights have the fourth.
#[derive(Clone, Copy)]
struct Units {
    elements: usize,
    dim: usize,
    rows: usize,
    blocks: usize,
    scratchpad_quarter: usize,
    accumulator_quarter: usize,
}

impl Units {
    fn of(elements: usize, hardware: &Hardware) -> Option<Self> {
        let dim = hardware.dim;
        let (scratchpad_quarter, accumulator_quarter) =
            (hardware.scratchpad.rows() / 4, hardware.accumulator.rows() / 4);
        let blocks =
            hardware.dma_bytes.max(dim).min(elements).min(scratchpad_quarter / 2).min(accumulator_quarter) / dim;
        let rows = elements.checked_div(blocks * dim)?.min(dim);
        let units = Self { elements, dim, rows, blocks, scratchpad_quarter, accumulator_quarter };
        (scratchpad_quarter >= DIAGONALS * dim).then_some(units)
    }

    fn width(&self) -> usize {
        self.blocks * self.dim
    }

    fn count(&self) -> usize {
        self.elements.div_ceil(self.rows * self.width())
    }

    /// The last unit is moved back to end at the edge, and so computes some elements again.
    fn first_element(&self, unit: &Index) -> Index {
        let size = self.rows * self.width();
        (unit * size).min(self.elements - size)
    }

    fn operand_row(&self, unit: &Index, side: usize) -> Index {
        unit % (AHEAD + 1) * self.scratchpad_quarter + side * self.width()
    }

    /// Neighbours are in different halves, so a store does not meet the array in a bank.
    fn sums_row(&self, unit: &Index) -> Index {
        (unit % 2 * 2 + unit / 2 % 2) * self.accumulator_quarter + ACCUMULATOR
    }

    fn diagonal(&self, number: Index) -> Block {
        Block::new(number * self.dim + (AHEAD + 1) * self.scratchpad_quarter, self.dim, self.dim)
    }

    fn block(&self, first_row: &Index, number: usize) -> Block {
        Block::new(first_row + number * self.dim, self.rows, self.dim)
    }
}

struct Pipeline {
    units: Units,
    multipliers: [usize; 2],
    operands: [Address; 2],
    /// A row of the sum's constant, unless that is zero.
    seed: Option<Address>,
    result: Address,
}

impl Pipeline {
    fn emit(&self, code: &mut Builder) {
        let count = self.units.count();
        for unit in 0..AHEAD.min(count) {
            (0..2).for_each(|side| self.load(code, &unit.into(), side));
        }
        self.seed(code, &0.into());
        code.repeat("unit", count, |code, unit| {
            let (next, ahead) = (&unit + 1, &unit + AHEAD);
            self.multiply(code, &unit, 0);
            code.when(ahead.less(count), |code| self.load(code, &ahead, 0));
            code.when(Index::from(0).less(&unit), |code| self.store(code, &(&unit - 1).max(0)));
            self.multiply(code, &unit, 1);
            code.when(ahead.less(count), |code| self.load(code, &ahead, 1));
            code.when(next.less(count), |code| self.seed(code, &next));
        });
        self.store(code, &(count - 1).into());
    }

    fn load(&self, code: &mut Builder, unit: &Index, side: usize) {
        let units = &self.units;
        let to = Block::new(units.operand_row(unit, side), units.rows, units.width());
        code.mvin(Slot::Input, self.operands[side].plus(units.first_element(unit)), to);
    }

    fn seed(&self, code: &mut Builder, unit: &Index) {
        let Some(seed) = &self.seed else { return };
        let sums = code.bind("seeded", self.units.sums_row(unit));
        for block in 0..self.units.blocks {
            code.mvin(Slot::Broadcast, seed.clone(), self.units.block(&sums, block));
        }
    }

    /// Adds one operand times its multiplier to the unit's sums, in one pass for each weight.
    fn multiply(&self, code: &mut Builder, unit: &Index, side: usize) {
        let units = &self.units;
        let (input, sums) =
            (code.bind("input", units.operand_row(unit, side)), code.bind("sums", units.sums_row(unit)));
        let pass = |code: &mut Builder, diagonal: usize, flags: i64| {
            for block in 0..units.blocks {
                let weights = (block == 0).then(|| units.diagonal(diagonal.into()));
                code.multiply(units.block(&input, block), weights, units.block(&(&sums + flags), block));
            }
        };
        pass(code, 1 + side, if side == 0 && self.seed.is_none() { 0 } else { ADD_TO_ACCUMULATOR });
        code.repeat("pass", (self.multipliers[side] - 1) / MAX_WEIGHT, |code, _| pass(code, 0, ADD_TO_ACCUMULATOR));
    }

    fn store(&self, code: &mut Builder, unit: &Index) {
        let units = &self.units;
        let from = Block::new(units.sums_row(unit), units.rows, units.width());
        code.mvout(self.result.plus(units.first_element(unit)), from);
    }
}
