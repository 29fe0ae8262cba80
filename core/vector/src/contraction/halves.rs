//! f16 and bf16 to and from f32. Only f16 has instructions, and only with Zvfh.

use crate::isa::{Fixed, Lanes, Vector, VectorCode};
use merlin_buffer::DType;
use merlin_buffer::generic::Comparison;

/// The f32 of a float that was loaded as `dtype`, a 16-bit one as its bits.
pub(super) fn widen(v: &mut Lanes, stored: Vector, dtype: DType, zvfh: bool) -> Vector {
    if dtype == DType::F32 {
        return stored;
    }
    if dtype == DType::F16 && zvfh {
        let half = v.code.reinterpret(stored, DType::F16);
        return v.convert(half, DType::F32);
    }
    let bits = v.convert(stored, DType::U32);
    let high = v.shl(bits, 16);
    let high = v.code.reinterpret(high, DType::F32);
    if dtype == DType::Bf16 {
        return high;
    }
    let magnitude = v.and(bits, 0x7fff);
    let aligned = v.shl(magnitude, 13);
    let is_special = v.compare(Comparison::Gt, magnitude, 0x7bff);
    let special = v.or(aligned, 0x7f80_0000);
    let aligned = v.select(is_special, special, aligned);
    let aligned = v.code.reinterpret(aligned, DType::F32);
    // The difference of the exponents' biases, which also normalises subnormals.
    let value = v.mul(aligned, 2f32.powi(112));
    v.copysign(value, high)
}

/// What is stored for an f32 that is rounded to `dtype`. Any NaN in it must be the one that arithmetic gives.
pub(super) fn narrow(v: &mut Lanes, value: Vector, dtype: DType, zvfh: bool) -> Vector {
    match dtype {
        DType::Bf16 => {
            let bits = v.code.reinterpret(value, DType::U32);
            let kept = v.rounding_shr(bits, 16, Fixed::NearestEven);
            v.convert(kept, DType::U16)
        }
        DType::F16 if zvfh => v.convert(value, DType::F16),
        DType::F16 => to_f16(v, value),
        _ => value,
    }
}

fn to_f16(v: &mut Lanes, value: Vector) -> Vector {
    let magnitude = v.abs(value);
    let magnitude = v.min(magnitude, 65536f32);
    let bits = v.code.reinterpret(magnitude, DType::U32);
    // Adding 2^13 times the power of two below it leaves the 11 digits of an f16, rounded, in the lowest bits.
    let power = v.and(bits, 0x7f80_0000);
    let power = v.max(power, (127 - 14) << 23);
    let anchor = v.add(power, 13 << 23);
    let anchor = v.code.reinterpret(anchor, DType::F32);
    let sum = v.add(magnitude, anchor);
    let sum = v.code.reinterpret(sum, DType::U32);
    let digits = v.and(sum, 0xfff);
    let exponent = v.shr(power, 13);
    let exponent = v.sub(exponent, (127 - 14) << 10);
    let half = v.add(exponent, digits);
    let is_nan = v.nans(value);
    let half = v.select(is_nan, 0x7e00, half);
    let signed = v.code.reinterpret(value, DType::U32);
    let sign = v.shr(signed, 16);
    let sign = v.and(sign, 0x8000);
    let half = v.or(half, sign);
    v.convert(half, DType::U16)
}
