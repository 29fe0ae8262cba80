//! A softmax between 8-bit tensors, whose exponentials are a table.

use super::integers::{Bytes, FixedGrid};
use super::reductions;
use crate::builder::{Builder, Result, Term, Value};
use merlin_buffer::generic::{Binary, Comparison, Unary};
use merlin_buffer::reference::scalar::unary;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// While no exponent is further from zero, f32 holds each power and any sum of them, so no maximum is subtracted.
const MOST_EXPONENT: f64 = 60.0;
/// From this many elements in a row, and in all, looking the shares up repays its work for each row and its table.
const LONG_ROW: usize = 96;
const MANY_ELEMENTS: usize = 1 << 16;
/// How many steps of the input a share may take to fall from one to nothing, which bounds that table.
const MOST_FALL: f64 = 512.0;

#[derive(Clone)]
pub struct ByteSoftmax {
    pub input: Bytes,
    pub axis: usize,
}

/// The power of each element is `exp(scale * (position - origin))`, with its position in a table of all bytes.
struct Powers {
    table: Value,
    /// For each row, or else the middle of the table.
    origins: Option<Value>,
}

const MIDDLE: f64 = 128.0;

impl ByteSoftmax {
    /// `None` for a grid so far from shares that f32 might overflow.
    pub fn requantized(&self, builder: &mut Builder, output: FixedGrid) -> Result<Option<Value>> {
        if !(1e-6..=1e3).contains(&output.scale) {
            return Ok(None);
        }
        let (values, powers) = (&self.input.values, self.powers(builder)?);
        let origins = powers.origins.as_ref().unwrap_or(values);
        let start = (DType::F32, Scalar::Int(0));
        let sums = builder
            .reduce([values, origins], &[self.axis], start, |sum, [x, origin]| sum + self.power(&powers, x, origin))?;
        let fall = -self.distance(0.5, output);
        let is_large = values.shape()[self.axis] >= LONG_ROW && values.ty.elements() >= MANY_ELEMENTS;
        if is_large && (0.0..=MOST_FALL).contains(&fall) {
            return self.looked_up(builder, &powers, &sums, output).map(Some);
        }
        let factors = builder.formula([&sums], |[sum]| (sum * f64::from(output.scale)).recip())?;
        let shares = builder.formula([values, origins, &factors], |[x, origin, factor]| {
            let steps = (self.power(&powers, x, origin) * factor).unary(Unary::RoundEven);
            output.saturated(steps + output.signed_zero_point())
        });
        shares.map(Some)
    }

    fn powers(&self, builder: &mut Builder) -> Result<Powers> {
        let scale = f64::from(self.input.grid.scale);
        let needs_maximum = scale * MIDDLE > MOST_EXPONENT;
        let table = Tensor::from_fn(TensorType::new([256], DType::F32), |at| {
            let distance = if needs_maximum { -(at as f64) } else { at as f64 - MIDDLE };
            unary(Unary::Exp, DType::F64, Scalar::Float(scale * distance))
        });
        let origins = needs_maximum.then(|| reductions::max(builder, &self.input.values, &[self.axis])).transpose()?;
        Ok(Powers { table: builder.unnamed_constant(table), origins })
    }

    fn power<'n>(&self, powers: &Powers, x: Term<'n>, origin: Term<'n>) -> Term<'n> {
        match powers.origins {
            Some(_) => (origin.cast(DType::I32) - x.cast(DType::I32)).look_up(&powers.table),
            None => self.input.grid.position(x).look_up(&powers.table),
        }
    }

    /// How far above the logarithm of its row's sum, in steps of the input, an element has a share of so many `steps`.
    fn distance(&self, steps: f64, output: FixedGrid) -> f64 {
        let share = Scalar::Float(steps * f64::from(output.scale));
        unary(Unary::Log, DType::F64, share).as_f64() / f64::from(self.input.grid.scale)
    }

    /// Each share by one lookup.
    ///
    /// A share depends only on its element's distance from the row's *level*, the logarithm of its sum. The level's whole
    /// part shifts that function of a byte. Its fraction moves each rise by one place or by none, so with 255 rises there
    /// are only 256 such functions, and all of them are tabulated.
    fn looked_up(&self, builder: &mut Builder, powers: &Powers, sums: &Value, output: FixedGrid) -> Result<Value> {
        let steps = 1..=output.least() + 255 - output.zero_point;
        let rises: Vec<f64> = steps.map(|steps| self.distance(steps as f64 - 0.5, output)).collect();
        // The fractions beyond which a rise moves, in order, and then some that none exceeds.
        let slack = |rise: &f64| f64::from((rise.ceil() - rise) as f32);
        let mut slacks: Vec<f64> = rises.iter().map(slack).collect();
        slacks.resize(256, 2.0);
        slacks.sort_by(f64::total_cmp);
        // From this level on, every share of a row is nothing. An element is at most one place above the whole part.
        let top = 256 + (-self.distance(0.5, output)).ceil() as usize;
        let width = top + 2;
        let shares = Tensor::from_fn(TensorType::new([256 * width + 256], output.dtype), |at| {
            let (unmoved, distance) = (slacks[(at / width).min(255)], (at % width) as f64 - top as f64);
            let place = |rise: &f64| rise.ceil() + f64::from(slack(rise) < unmoved);
            Scalar::Int(output.zero_point + rises.partition_point(|rise| place(rise) <= distance) as i64)
        });
        let slacks = Tensor::from_fn(TensorType::new([256], DType::F32), |at| Scalar::Float(slacks[at]));
        let (shares, slacks, grid) =
            (builder.unnamed_constant(shares), builder.unnamed_constant(slacks), self.input.grid);

        let levels = builder.formula([sums, powers.origins.as_ref().unwrap_or(sums)], |[sum, origin]| {
            let origin =
                if powers.origins.is_some() { grid.position(origin).cast(DType::F32) } else { sum.number(MIDDLE) };
            sum.ln() / f64::from(grid.scale) + origin
        })?;
        let starts = builder.formula([&levels], |[level]| {
            let whole = level.unary(Unary::Floor);
            let (fraction, whole) = (level - whole, whole.cast(DType::I32).min(top as f64));
            let moved = (0..8).rev().fold(whole.number(0.0), |count, bit| {
                let is_moved = (count + f64::from((1 << bit) - 1)).look_up(&slacks).is(Comparison::Lt, fraction);
                count + is_moved.cast(DType::I32).binary(Binary::Shl, f64::from(bit))
            });
            moved * width as f64 + top as f64 - whole
        })?;
        // The limits change nothing, but show a compiler that no lookup leaves the table.
        builder.formula([&self.input.values, &starts], |[x, start]| {
            (start.max(0.0).min((256 * width) as f64) + grid.position(x)).look_up(&shares)
        })
    }
}
