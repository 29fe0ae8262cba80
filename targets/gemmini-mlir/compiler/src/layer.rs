//! Gives a contraction's [`Plan`] its memory, and writes its tasks and whatever the CPU must add.

use crate::Accelerator;
use crate::emit::{self, Memory};
use crate::isa::Instructions;
use crate::known_terms::KnownTerms;
use crate::lower::Plan;
use crate::mend::Mender;
use crate::odd::OddFilters;
use crate::operands::{Operands, negated};
use crate::problem::Correction;
use crate::readout::LEAST;
use crate::schedule::Schedule;
use crate::strategy::Strategy;
use merlin_buffer::DType::I32;
use merlin_codegen::ir::{Address, Base, Builder};
use merlin_codegen::{LayerBuilder, host};

pub struct Layer<'a> {
    pub operands: Operands<'a>,
    pub plan: Plan<'a>,
    /// Whether the array leaves sums for the CPU to finish.
    pub cpu_finishes: bool,
    pub accelerator: &'a Accelerator<'a>,
}

impl<'a> Layer<'a> {
    pub fn emit(&self, layer: &mut LayerBuilder<'_, 'a>, known: Option<KnownTerms>) {
        let (op, Plan { method, in_place, main, pool, .. }) = (&self.operands.op, &self.plan);
        let [input, weights] = [&in_place.input, &in_place.weights]
            .map(|it| it.as_ref().map(|at| layer.operand(at.tensor).plus(at.offset)));
        let input = input.unwrap_or_else(|| self.operands.input(layer));
        let weights = match known {
            Some(known) => layer.constant("weights", main.arrange_weights(known)),
            None => weights.unwrap_or_else(|| self.operands.runtime_terms(layer)),
        };
        let sums: usize = op.sums_shape().iter().product();
        let output = match pool {
            _ if self.cpu_finishes => layer.scratch("sums", sums * I32.size()),
            Some(_) => layer.scratch("unpooled", sums),
            None => layer.result(),
        };
        let memory = Memory {
            bias: self.seeds(layer, &weights),
            padding: match self.operands.input_zero {
                0 => Address::of(Base::Null),
                zero => layer.constant("padding", vec![zero as u8; self.accelerator.hardware.dma_bytes]),
            },
            scales: method.store.scales.as_ref().map(|scales| floats(layer, scales.iter().copied())),
            least: self.least(layer, main),
            constant_terms: self.constant_terms(layer),
            ..Memory::new(input, weights, output.clone())
        };
        match main.schedule().filter(|_| method.is_turned || method.correction != Correction::None) {
            Some(schedule) => self.store_in_steps(layer, schedule, memory),
            None => self.run(layer, main, memory, &|_, _| {}),
        }
        if let Some(pool) = pool {
            self.pool(layer, pool, output);
        } else if self.cpu_finishes {
            host::finish_sums(layer, output, op.sums_shape(), I32, op.leading_bias().1);
        }
    }

    fn run(
        &self,
        layer: &mut LayerBuilder,
        strategy: &Strategy,
        memory: Memory,
        finish: &dyn Fn(&mut Builder, &Schedule),
    ) {
        let copy = |bytes| if bytes > 0 { layer.scratch("copy", bytes) } else { Address::of(Base::Null) };
        let copies = strategy.scratch_bytes().map(copy);
        strategy.emit(&mut layer.code, self.accelerator.hardware, memory, copies, finish);
    }

    /// A whole row of the accumulator for each value.
    fn rows_of(&self, layer: &mut LayerBuilder, name: &'static str, values: &[i32]) -> Address {
        words(layer, name, values.iter().flat_map(|&value| std::iter::repeat_n(value, self.accelerator.hardware.dim)))
    }

    fn least(&self, layer: &mut LayerBuilder, strategy: &Strategy) -> Option<Address> {
        strategy.schedule()?.problem.axes[0].pool.pads_low.then(|| self.rows_of(layer, "least", &[LEAST]))
    }

    fn constant_terms(&self, layer: &mut LayerBuilder) -> Option<Address> {
        let schedule = self.plan.main.schedule().filter(|schedule| schedule.problem.has_constant_terms)?;
        let zero = self.operands.zero_of_unchanged_weights()?;
        Some(negated_rows(layer, zero, emit::constant_term_bytes(schedule)))
    }

    fn seeds(&self, layer: &mut LayerBuilder<'_, 'a>, weights: &Address) -> Option<Address> {
        let (operands, op, shifts) = (&self.operands, &self.operands.op, &self.plan.method.shifts);
        if !operands.has_bias() && shifts.is_empty() {
            return None;
        }
        if self.plan.method.is_turned {
            let seeds = operands.known_seeds(shifts).expect("only known operands are turned");
            let rows = seeds.chunks(I32.size()).flat_map(|seed| seed.repeat(self.accelerator.hardware.dim));
            return Some(layer.constant("bias", rows.collect::<Vec<_>>()));
        }
        let Some(product) = &self.plan.seeds else { return Some(operands.seeds(layer, shifts)) };
        // The product gives `-zx sum w`, so `zx zw` for each channel is still to be added.
        let both = (op.channels as i32).wrapping_mul(i32::from(operands.input_zero) * op.zero_points.of_channel(0));
        let bias = operands.constant_bias(&[both.wrapping_add(shifts.first().copied().unwrap_or(0))]);
        let bias = bias.expect("the array makes seeds only of a constant bias");
        let seeds = layer.scratch("seeds", op.weight_sets() * op.all_filters() * I32.size());
        let tensors =
            Memory::new(negated_rows(layer, operands.input_zero, op.channels), weights.clone(), seeds.clone());
        let memory = Memory { bias: Some(layer.constant("bias", bias.bytes().clone())), ..tensors };
        self.run(layer, product, memory, &|_, _| {});
        Some(seeds)
    }

    /// Runs a problem that is corrected or turned, or both.
    fn store_in_steps(&self, layer: &mut LayerBuilder<'_, 'a>, schedule: &Schedule, mut memory: Memory) {
        let (method, Accelerator { hardware, loops, .. }) = (&self.plan.method, self.accelerator);
        let (dim, result) = (hardware.dim, memory.output.clone());
        let (mut values, mut run) = (layer.program().type_of(&layer.command.dst).elements(), 1);
        if method.is_turned {
            (values, run) = (schedule.turned_values(), schedule.turned_run());
            memory.output = layer.scratch("turned", values);
        }
        let other = match method.correction {
            Correction::None => None,
            Correction::Dither { .. } => Some(layer.scratch("dither", schedule.dither_bytes())),
            Correction::Bracket => Some(layer.scratch("upper", values)),
        };
        memory.correction = other.clone().map(|other| [self.rows_of(layer, "addend", &method.addends), other]);
        memory.fine_scales =
            (!method.fine_scales.is_empty()).then(|| floats(layer, method.fine_scales.iter().copied()));
        let stored = memory.output.clone();
        let mender = other.filter(|_| method.correction == Correction::Bracket).map(|upper| {
            Mender::new(layer, ([stored.clone(), upper], values), (&method.raises, run), (hardware, *loops))
        });
        let odd = OddFilters::of(layer, method, schedule);
        memory.odd = odd.as_ref().map(|odd| odd.memory.clone());
        let identity = method.is_turned.then(|| layer.constant("identity", identity(dim, dim)));
        self.run(layer, &self.plan.main, memory, &|code, band| {
            code.when((mender.is_some() || odd.is_some()).into(), |code| code.fence());
            mender.iter().for_each(|mender| mender.emit(code));
            odd.iter().for_each(|odd| odd.finish(code, band, &stored));
            if let Some(identity) = &identity {
                code.fence();
                emit::turn_back(code, band, [&stored, identity, &result]);
                code.when((band.bands() > 1).into(), |code| code.fence());
            }
        });
    }

    fn pool(&self, layer: &mut LayerBuilder<'_, 'a>, pool: &Strategy, unpooled: Address) {
        let schedule = pool.schedule().expect("no loop is diagonal");
        let weights = emit::pack_weights(schedule, &identity(schedule.dim, schedule.problem.filters));
        let tensors = Memory::new(unpooled, layer.constant("identity", weights), layer.result());
        let memory = Memory { least: self.least(layer, pool), ..tensors };
        self.run(layer, pool, memory, &|_, _| {});
    }
}

/// Identities of side `dim`, side by side.
fn identity(dim: usize, columns: usize) -> Vec<u8> {
    (0..dim * columns).map(|cell| (cell / columns == cell % columns % dim).into()).collect()
}

/// A row for each term of minus a zero point.
fn negated_rows(layer: &mut LayerBuilder, zero: i8, length: usize) -> Address {
    layer.constant("negated", negated(zero).into_iter().flat_map(|term| vec![term as u8; length]).collect::<Vec<_>>())
}

pub fn words(layer: &mut LayerBuilder, name: &'static str, values: impl IntoIterator<Item = i32>) -> Address {
    layer.constant(name, values.into_iter().flat_map(i32::to_le_bytes).collect::<Vec<_>>())
}

pub fn floats(layer: &mut LayerBuilder, scales: impl Iterator<Item = f32>) -> Address {
    words(layer, "scales", scales.map(|scale| scale.to_bits() as i32))
}
