//! How many cycles the iterative units take, which depends on their operands.

use crate::op::{FloatOp, Kind};

/// Cycles that the multiplier and divider spends on `a` and `b`.
#[inline(always)]
pub(super) fn multiply_or_divide(kind: Kind, a: u64, b: u64) -> u64 {
    use Kind::*;
    // A multiplication takes a byte of its first operand each cycle, and stops when the rest is zero.
    let bytes = |value: u64| u64::from(64 - value.leading_zeros()).div_ceil(8);
    let (signed, unsigned) = (|value| value as i32 as i64, |value| u64::from(value as u32));
    match kind {
        Mul => (bytes(a) + 1).clamp(2, 8),
        Mulw => (bytes(unsigned(a)) + 1).min(4),
        Div | Rem => divide_signed(a as i64, b as i64, kind == Rem),
        Divw | Remw => divide_signed(signed(a), signed(b), kind == Remw),
        Divu | Remu => divide(a, b),
        Divuw | Remuw => divide(unsigned(a), unsigned(b)),
        _ => 8,
    }
}

/// Negating the operands takes a cycle, and so does negating the result.
fn divide_signed(a: i64, b: i64, wants_remainder: bool) -> u64 {
    let negates_result = if wants_remainder { a < 0 } else { b != 0 && (a < 0) != (b < 0) };
    u64::from(a < 0 || b < 0) + divide(a.unsigned_abs(), b.unsigned_abs()) + u64::from(negates_result)
}

/// A bit a cycle, less the quotient's leading zeros. Their count wraps, so a small dividend is slow.
fn divide(dividend: u64, divisor: u64) -> u64 {
    let Some(divisor_top) = divisor.checked_ilog2() else { return 65 };
    (u64::from((dividend | 1).ilog2().wrapping_sub(divisor_top) % 64) + 3).min(65)
}

/// Cycles that a floating-point division or square root spends on the registers' contents `a` and `b`.
pub(super) fn float_divide(kind: Kind, a: u64, b: u64) -> u64 {
    let (precision, float, [a, b]) = match kind {
        Kind::Single(float) => (24, float, [a, b].map(|bits| f64::from(f32::from_bits(bits as u32)))),
        Kind::Double(float) => (53, float, [a, b].map(f64::from_bits)),
        _ => unreachable!("only floating-point instructions use this unit"),
    };
    let is_ordinary = |value: f64| value.is_finite() && value != 0.0;
    let fraction = |value: f64| value.to_bits() << 12;
    match float {
        FloatOp::Sqrt if is_ordinary(a) && a > 0.0 => precision + (a.to_bits() >> 52 & 1),
        // A quotient of significands that is below one takes a further step.
        FloatOp::Div if is_ordinary(a) && is_ordinary(b) => precision + 1 + u64::from(fraction(a) < fraction(b)),
        _ => 1,
    }
}
