//! The layouts of IEEE 754 binary16, binary32 and binary64, over raw bits.

use half::f16;
use std::ops::{Add, Div, Mul};

pub(crate) trait Format:
    Copy + PartialOrd + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// The format that `fcvt` converts from.
    type Other: Format;
    const WIDTH: u32;
    const FRACTION_BITS: u32;

    const SIGN: u64 = 1 << (Self::WIDTH - 1);
    const MIN_NORMAL: u64 = 1 << Self::FRACTION_BITS;
    const INFINITE: u64 = Self::SIGN - Self::MIN_NORMAL;
    const QUIET: u64 = Self::MIN_NORMAL >> 1;
    const CANONICAL_NAN: u64 = Self::INFINITE | Self::QUIET;
    /// The exponent of the least significant bit of a subnormal number.
    const TINIEST: i32 = 1 - (Self::INFINITE >> (Self::FRACTION_BITS + 1)) as i32 - Self::FRACTION_BITS as i32;
    /// The bits above a value in a register, all of which are set.
    const BOX: u64 = !(u64::MAX >> (64 - Self::WIDTH));

    fn host(bits: u64) -> Self;
    fn bits(self) -> u64;
    fn widen(self) -> f64;
    fn narrow(value: f64) -> Self;
    fn fused(self, factor: Self, addend: Self) -> Self;
    fn root(self) -> Self;

    fn is_negative(bits: u64) -> bool {
        bits & Self::SIGN != 0
    }

    fn magnitude(bits: u64) -> u64 {
        bits & !Self::SIGN
    }

    fn signed(negative: bool, magnitude: u64) -> u64 {
        if negative { Self::SIGN | magnitude } else { magnitude }
    }

    fn is_zero(bits: u64) -> bool {
        Self::magnitude(bits) == 0
    }

    fn is_infinite(bits: u64) -> bool {
        Self::magnitude(bits) == Self::INFINITE
    }

    fn is_nan(bits: u64) -> bool {
        Self::magnitude(bits) > Self::INFINITE
    }

    fn is_signalling(bits: u64) -> bool {
        Self::is_nan(bits) && bits & Self::QUIET == 0
    }
}

macro_rules! impl_format {
    ($float:ty, $other:ty) => {
        impl Format for $float {
            type Other = $other;
            const WIDTH: u32 = 8 * size_of::<$float>() as u32;
            const FRACTION_BITS: u32 = <$float>::MANTISSA_DIGITS - 1;

            fn host(bits: u64) -> Self {
                Self::from_bits(bits as _)
            }

            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            fn widen(self) -> f64 {
                self.into()
            }

            fn narrow(value: f64) -> Self {
                value as _
            }

            fn fused(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            fn root(self) -> Self {
                self.sqrt()
            }
        }
    };
}

impl_format!(f32, f64);
impl_format!(f64, f32);

/// Only vectors have it. f32 holds enough digits that rounding a sum, product, quotient or root again does no harm.
impl Format for f16 {
    type Other = f32;
    const WIDTH: u32 = 16;
    const FRACTION_BITS: u32 = Self::MANTISSA_DIGITS - 1;

    fn host(bits: u64) -> Self {
        Self::from_bits(bits as u16)
    }

    fn bits(self) -> u64 {
        self.to_bits().into()
    }

    fn widen(self) -> f64 {
        self.into()
    }

    fn narrow(value: f64) -> Self {
        Self::from_f64(value)
    }

    /// The host would round twice, and a NaN leaves it to the exact path.
    fn fused(self, _: Self, _: Self) -> Self {
        Self::NAN
    }

    fn root(self) -> Self {
        Self::from_f32(self.to_f32().sqrt())
    }
}
