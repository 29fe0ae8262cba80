//! A normalisation between 8-bit tensors, whose statistics are exact integers from one pass.

use super::integers::{Bytes, FixedGrid};
use super::reductions::count;
use crate::builder::{Builder, Result, Value};
use merlin_buffer::generic::{Binary, Unary};
use merlin_buffer::{DType, Scalar};

/// One addition serves both sums: the bytes' takes this many low bits, and their squares' the rest.
const LOW_BITS: u32 = 28;
/// With more elements, either might outgrow its bits.
const LONGEST_ROW: f64 = (1 << 18) as f64;
/// How far a byte can be from its zero point.
const REACH: i64 = 255;

#[derive(Clone)]
pub struct ByteNorm {
    pub input: Bytes,
    pub axes: Vec<usize>,
    pub subtracts_mean: bool,
    pub epsilon: f64,
    pub scale: Value,
    pub bias: Option<Value>,
}

impl ByteNorm {
    /// `None` if the rows are too long, or the scale is not f32.
    pub fn requantized(&self, builder: &mut Builder, output: FixedGrid) -> Result<Option<Value>> {
        let (Bytes { values, grid }, count) = (&self.input, count(&self.input.values, &self.axes));
        if count > LONGEST_ROW || self.scale.dtype() != DType::F32 {
            return Ok(None);
        }
        let terms =
            builder.unnamed_constant(grid.table(DType::I64, |x| Scalar::Int(((x * x) << LOW_BITS) + x + REACH)));
        let start = (DType::I64, Scalar::Int(0));
        let sums = builder.reduce([values], &self.axes, start, |sums, [x]| sums + grid.position(x).look_up(&terms))?;
        let totals = builder.formula([&sums], |[sums]| match self.subtracts_mean {
            true => (sums & f64::from((1 << LOW_BITS) - 1)) - count * REACH as f64,
            false => sums.number(0.0),
        })?;
        let means =
            builder.formula([&totals], |[total]| (total + count * grid.zero_point as f64).cast(DType::F32) / count)?;
        let step = f64::from(grid.scale);
        let factors = builder.formula([&sums, &totals], |[sums, total]| {
            let spread = (sums.binary(Binary::Shr, f64::from(LOW_BITS)) * count - total * total).cast(DType::F32);
            (spread * count.powi(-2) + self.epsilon / (step * step)).sqrt().recip()
        })?;

        let gains = builder.binary_with(Binary::Div, &self.scale, output.scale.into())?;
        let offsets = builder.formula([self.bias.as_ref().unwrap_or(&self.scale)], |[bias]| match self.bias {
            Some(_) => bias / f64::from(output.scale) + output.signed_zero_point(),
            None => bias.number(output.signed_zero_point()),
        })?;
        let result =
            builder.formula([values, &means, &factors, &gains, &offsets], |[x, mean, factor, gain, offset]| {
                output.saturated(((x.cast(DType::F32) - mean) * factor * gain + offset).unary(Unary::RoundEven))
            });
        result.map(Some)
    }
}
