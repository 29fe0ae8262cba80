//! Divides f32 values by multiplying in f64, with the same results. The divider takes 26 cycles and stops all floats.
//!
//! A quotient of f32 values is eight f64 steps or more from a tie between f32 values, or exactly on one. That takes a
//! subnormal quotient and an even divisor. So a product with the reciprocal, which is within two steps, rounds as the
//! quotient does except at such a tie. A reciprocal in two parts meets those too.

use crate::ir::{Arithmetic, Builder, Value};
use merlin_buffer::DType::{F32, F64};
use merlin_buffer::Scalar;
use merlin_buffer::generic::Comparison;

/// An f32 if that is exact, and otherwise one f64 or the sum of two.
#[derive(Clone, Copy)]
pub(super) struct Reciprocal {
    high: Value,
    low: Option<Value>,
}

impl Reciprocal {
    /// `known` is the divisor, if it is a constant. Subnormal quotients do not matter if all `are_rounded` to integers.
    pub fn of(code: &mut Builder, divisor: Value, known: Option<Scalar>, are_rounded: bool) -> Self {
        let known = known.map(|divisor| divisor.cast(F32).as_f64());
        if let Some(divisor) = known.filter(|it| it.to_bits() << 12 == 0 && (it.recip() as f32).is_normal()) {
            return Self { high: code.constant(F32, Scalar::Float(divisor.recip())), low: None };
        }
        let [one, minus_one, nearly_one] =
            [1.0, -1.0, 1.0 - 1e-9].map(|value| code.constant(F64, Scalar::Float(value)));
        let divisor = code.cast(F64, divisor);
        let nearest = code.arithmetic(Arithmetic::Div, one, divisor);
        if are_rounded || !known.is_none_or(may_miss_ties) {
            return Self { high: nearest, low: None };
        }
        // Both parts have the divisor's sign and neither is zero, so that an infinite dividend makes no NaN.
        let high = code.arithmetic(Arithmetic::Mul, nearest, nearly_one);
        let negated = code.arithmetic(Arithmetic::Mul, divisor, minus_one);
        let missing = code.multiply_add(negated, high, one);
        let low = code.arithmetic(Arithmetic::Mul, missing, nearest);
        // The divisor is then a zero or an infinity, and either part alone is right.
        let is_nan = code.compare(Comparison::Ne, low, low);
        Self { high, low: Some(code.select(is_nan, high, low)) }
    }

    /// The quotient in each lane.
    pub fn times(code: &mut Builder, reciprocals: &[Self], dividends: &[Value]) -> Vec<Value> {
        let lanes: Vec<_> =
            dividends.iter().zip(reciprocals).map(|(&x, it)| (code.cast(it.high.dtype, x), it)).collect();
        let small: Vec<_> =
            lanes.iter().map(|&(x, it)| it.low.map(|low| code.arithmetic(Arithmetic::Mul, x, low))).collect();
        let product = |(&(x, it), small): (&(Value, &Self), Option<Value>)| match small {
            Some(small) => code.multiply_add(x, it.high, small),
            None => code.arithmetic(Arithmetic::Mul, x, it.high),
        };
        let products: Vec<_> = lanes.iter().zip(small).map(product).collect();
        products.into_iter().map(|product| code.cast(F32, product)).collect()
    }
}

/// A reciprocal that is off by a quarter of a step at most still gives a short quotient exactly.
fn may_miss_ties(divisor: f64) -> bool {
    divisor % 2.0 == 0.0 && divisor.mul_add(divisor.recip(), -1.0).abs() > f64::EPSILON / 4.0
}
