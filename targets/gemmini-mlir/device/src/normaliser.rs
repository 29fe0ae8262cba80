//! The normaliser: statistics of accumulator rows, and the integer layer norm, softmax and GELU of I-BERT.

use crate::fault::{Fault, at_most};
use crate::instruction::{Activation, LocalAddress, NormaliserConfig, Statistic, Tile};
use crate::local::Local;
use crate::scale::scale;
use merlin_gemmini_hardware::Isa;

/// Rows whose statistics are kept at once.
const SETS: usize = 4;

#[derive(Default)]
pub(crate) struct Normaliser {
    isa: Isa,
    sets: [Statistics; SETS],
    selected: usize,
    is_softmax: bool,
    constants: Constants,
}

/// GELU and the exponential both rest on the polynomial `(x + b)^2 + c`.
#[derive(Clone, Copy, Default)]
struct Constants {
    b: i32,
    c: i32,
    ln2: i32,
    /// With 16 fraction bits.
    inverse_ln2: i32,
}

#[derive(Clone, Copy, Default)]
struct Statistics {
    pass: Pass,
    mean: i32,
    inverse_deviation: f32,
    max: i32,
    /// What scales the exponentials to a total of 127.
    softmax_scale: f32,
}

/// What has been gathered since a statistic was last finished.
#[derive(Clone, Copy, Default)]
struct Pass {
    sum: i32,
    count: i32,
    max: Option<i32>,
}

impl Normaliser {
    pub fn new(isa: Isa) -> Self {
        Self { isa, ..Self::default() }
    }

    pub fn configure(&mut self, config: NormaliserConfig) -> Result<(), Fault> {
        at_most("sets of statistics", config.set + 1, SETS)?;
        self.selected = config.set;
        if let Some(given) = config.constants {
            let constants = &mut self.constants;
            (self.is_softmax, constants.b, constants.c) = (given.is_softmax, given.b, given.c);
            *if given.is_ln2_inverse { &mut constants.inverse_ln2 } else { &mut constants.ln2 } = given.ln2;
        }
        Ok(())
    }

    /// Softmax is the activation's third bit, which a store's configuration clears.
    pub fn end_softmax(&mut self) {
        self.is_softmax = false;
    }

    /// A store abandons an unfinished statistic.
    pub fn restart(&mut self) {
        self.sets[self.selected].pass = Pass::default();
    }

    pub fn measure(&mut self, from: Tile, statistic: Statistic, local: &Local) -> Result<(), Fault> {
        let LocalAddress::Accumulator { row, .. } = from.address else {
            return Err(Fault::Unsupported("statistics of the scratchpad"));
        };
        local.check_transfer(from, 1)?;
        let set = &mut self.sets[self.selected];
        for index in 0..from.rows {
            for first in (0..from.cols).step_by(local.dim) {
                for &value in local.accumulator.row(row + index + first)?.iter().take(from.cols - first) {
                    set.gather(value, statistic, self.constants);
                }
            }
            set.finish(statistic);
        }
        Ok(())
    }

    /// What a store with the scale `factor` makes of a sum, if the activation is one of the normaliser's.
    pub fn function(&self, activation: Activation, factor: f32) -> Option<impl Fn(i32) -> i8> {
        let (set, constants) = (&self.sets[self.selected], self.constants);
        let applies = match activation {
            Activation::None => self.is_softmax,
            Activation::Relu => false,
            Activation::LayerNorm | Activation::Gelu => true,
        };
        let isa = self.isa;
        applies.then_some(move |value: i32| {
            let centred = || value.wrapping_sub(set.mean);
            let exponential = || constants.exponential(value.wrapping_sub(set.max));
            // Version 0.7 goes to an integer before the store's scale. Later ones fold that into the statistic.
            match (activation, isa) {
                (Activation::Gelu, _) => scale(constants.gelu(value), factor),
                (Activation::LayerNorm, Isa::V0_7) => scale((centred() as f32 * set.inverse_deviation) as i32, factor),
                (Activation::LayerNorm, Isa::Current) => scale(centred(), set.inverse_deviation * factor),
                (_, Isa::V0_7) => scale(scale(exponential(), set.softmax_scale).into(), factor),
                (_, Isa::Current) => scale(exponential(), set.softmax_scale * factor),
            }
        })
    }
}

impl Statistics {
    fn gather(&mut self, value: i32, statistic: Statistic, constants: Constants) {
        let term = match statistic {
            Statistic::Max => {
                self.pass.max = self.pass.max.max(Some(value));
                return;
            }
            Statistic::Sum | Statistic::Mean => value,
            Statistic::Squares | Statistic::Deviation => value.wrapping_sub(self.mean).wrapping_pow(2),
            Statistic::Exponentials | Statistic::ExponentialTotal => {
                self.max = self.pass.max.unwrap_or(i32::MIN);
                constants.exponential(value.wrapping_sub(self.max))
            }
        };
        self.pass.sum = self.pass.sum.wrapping_add(term);
        self.pass.count = self.pass.count.wrapping_add(1);
    }

    fn finish(&mut self, statistic: Statistic) {
        let average = self.pass.sum / self.pass.count.max(1);
        match statistic {
            Statistic::Mean => self.mean = average,
            Statistic::Deviation => self.inverse_deviation = 1.0 / average.max(1).isqrt() as f32,
            Statistic::ExponentialTotal => self.softmax_scale = 127.0 / self.pass.sum as f32,
            Statistic::Sum | Statistic::Squares | Statistic::Max | Statistic::Exponentials => return,
        }
        self.pass = Pass::default();
    }
}

impl Constants {
    fn polynomial(self, x: i32) -> i32 {
        x.wrapping_add(self.b).wrapping_pow(2).wrapping_add(self.c)
    }

    fn gelu(self, x: i32) -> i32 {
        let erf = self.polynomial(x.wrapping_abs().min(self.b.wrapping_neg()));
        x.wrapping_mul(if x < 0 { self.c.wrapping_sub(erf) } else { self.c.wrapping_add(erf) })
    }

    /// Splits `x`, which is not positive, into whole halvings and a remainder for the polynomial.
    fn exponential(self, x: i32) -> i32 {
        let halvings = ((-i64::from(x) * i64::from(self.inverse_ln2)) >> 16) as i32;
        let remainder = x.wrapping_add(halvings.wrapping_mul(self.ln2));
        (self.polynomial(remainder) as u32).checked_shr(halvings as u32).unwrap_or(0) as i32
    }
}
