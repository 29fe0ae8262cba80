//! Between bf16 and fp8. A scale's code `c` means `2^(c - 127)`.

use super::{BIAS, INFINITY, SIGN, chop, exponent_field, finite, flushed, power_of_two};

pub const UNIT_SCALE: u8 = 127;
const FP8_BIAS: i32 = 7;
const FP8_SIGN: u8 = 0x80;
/// 448. The next code is NaN.
const FP8_LARGEST: u8 = 0x7e;
const FP8_NAN: u8 = 0x7f;

fn scale_exponent(code: u8) -> i32 {
    i32::from(code.min(254)) - BIAS
}

/// Subnormals are zero, and the NaN codes are 480 and -480.
pub(super) fn factor(x: u8) -> f32 {
    let magnitude = u32::from(x & !FP8_SIGN);
    let bits = if magnitude < 8 { 0 } else { (magnitude << 20) + (((BIAS - FP8_BIAS) as u32) << 23) };
    f32::from_bits(u32::from(x & FP8_SIGN) << 24 | bits)
}

/// Multiplies by the scale. Subnormals, NaN and underflow give zero with the sign.
pub fn widen(x: u8, scale: u8) -> u16 {
    let x = if x & !FP8_SIGN == FP8_NAN { x & FP8_SIGN } else { x };
    finite(flushed(chop(f64::from(factor(x)) * power_of_two(scale_exponent(scale)))))
}

/// What `vmatpop.fp8` gives: `x` times the scale. **A result of 480 becomes the NaN code.**
pub fn pop(x: u16, scale: u8) -> u8 {
    narrow(x, scale_exponent(scale))
}

/// What `vpack` gives: `x` over the scale.
pub fn pack(x: u16, scale: u8) -> u8 {
    let code = narrow(x, -scale_exponent(scale));
    code & FP8_SIGN | (code & !FP8_SIGN).min(FP8_LARGEST)
}

/// Rounds before it scales, so no result is subnormal.
fn narrow(x: u16, exponent: i32) -> u8 {
    let (sign, magnitude) = ((x >> 8) as u8 & FP8_SIGN, x & !SIGN);
    // A carry out of the fraction raises the exponent.
    let rounded = i32::from((magnitude + 7 + (magnitude >> 4 & 1)) >> 4);
    match rounded + 8 * (exponent + FP8_BIAS - BIAS) {
        _ if magnitude == INFINITY => sign | FP8_LARGEST,
        _ if magnitude > INFINITY || exponent_field(x) == 0 => 0,
        ..8 => 0,
        0x80.. => sign | FP8_LARGEST,
        code => sign | code as u8,
    }
}
