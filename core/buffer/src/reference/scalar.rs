//! Arithmetic on single values.
//!
//! Floats are computed in f64 and then rounded. For `+ - * /` and square roots that equals computing in
//! the narrower type, since f64 has more than twice its digits.

use crate::elementary::Function;
use crate::generic::{Binary, Comparison, Unary};
use crate::{DType, Scalar};
use Scalar::{Float, Int};

#[inline(always)]
pub fn unary(op: Unary, dtype: DType, value: Scalar) -> Scalar {
    let x = value.as_f64();
    if let Some(function) = Function::of(op, dtype) {
        return Float(function.at(x as f32).into()).cast(dtype);
    }
    let exact = match (op, value) {
        (Unary::Neg, Int(x)) => Int(x.wrapping_neg()),
        (Unary::Abs, Int(x)) => Int(x.wrapping_abs()),
        (Unary::Not, _) => Int(!value.as_i64()),
        (Unary::Neg, _) => Float(-x),
        (Unary::Abs, _) => Float(x.abs()),
        (Unary::Floor, _) => Float(x.floor()),
        (Unary::Ceil, _) => Float(x.ceil()),
        (Unary::RoundEven, _) => Float(x.round_ties_even()),
        (Unary::Sqrt, _) => Float(x.sqrt()),
        (Unary::Exp, _) => Float(libm::exp(x)),
        (Unary::Log, _) => Float(libm::log(x)),
        (Unary::Tanh, _) => Float(libm::tanh(x)),
        (Unary::Erf, _) => Float(libm::erf(x)),
        (Unary::Sin, _) => Float(libm::sin(x)),
        (Unary::Cos, _) => Float(libm::cos(x)),
    };
    exact.cast(dtype)
}

#[inline(always)]
pub fn binary(op: Binary, dtype: DType, lhs: Scalar, rhs: Scalar) -> Scalar {
    let exact = match (lhs, rhs) {
        (Int(a), Int(b)) => Int(match op {
            Binary::Add => a.wrapping_add(b),
            Binary::Sub => a.wrapping_sub(b),
            Binary::Mul => a.wrapping_mul(b),
            Binary::Div | Binary::Rem if b == 0 => 0,
            Binary::Div => a.wrapping_div(b),
            Binary::Rem => a.wrapping_rem(b),
            Binary::Min => a.min(b),
            Binary::Max => a.max(b),
            Binary::And => a & b,
            Binary::Or => a | b,
            Binary::Xor => a ^ b,
            Binary::Shl => a << (b & 63),
            Binary::Shr => a >> (b & 63),
            Binary::Pow => unreachable!("the verifier keeps integers from pow"),
        }),
        _ => {
            let (a, b) = (lhs.as_f64(), rhs.as_f64());
            Float(match op {
                Binary::Add => a + b,
                Binary::Sub => a - b,
                Binary::Mul => a * b,
                Binary::Div => a / b,
                Binary::Min if a < b || a.is_nan() => a,
                Binary::Max if a > b || a.is_nan() => a,
                Binary::Min | Binary::Max => b,
                Binary::Pow => libm::pow(a, b),
                _ => unreachable!("the verifier keeps floats from {op:?}"),
            })
        }
    };
    exact.cast(dtype)
}

#[inline]
pub fn compare(op: Comparison, lhs: Scalar, rhs: Scalar) -> bool {
    let order = match (lhs, rhs) {
        (Int(a), Int(b)) => Some(a.cmp(&b)),
        _ => lhs.as_f64().partial_cmp(&rhs.as_f64()),
    };
    order.map_or(op == Comparison::Ne, |order| match op {
        Comparison::Eq => order.is_eq(),
        Comparison::Ne => order.is_ne(),
        Comparison::Lt => order.is_lt(),
        Comparison::Le => order.is_le(),
        Comparison::Gt => order.is_gt(),
        Comparison::Ge => order.is_ge(),
    })
}

#[inline]
pub fn bitcast(value: Scalar, from: DType, to: DType) -> Scalar {
    Scalar::from_bits(value.to_bits(from), to).cast(to)
}

/// An integer saturates to the type, and a float rounds to it.
#[inline]
pub fn narrow(value: Scalar, dtype: DType) -> Scalar {
    match (value, dtype.range()) {
        (Int(value), Some((low, high))) => Int(value.clamp(low, high)),
        _ => value.cast(dtype),
    }
}
