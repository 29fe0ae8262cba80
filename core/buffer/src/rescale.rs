//! Scales in fixed point, as TFLite's kernels and TOSA's `RESCALE` apply them.

use crate::generic::{Binary, Body, Comparison, NodeId};
use crate::{DType, Scalar};
use std::ops::RangeInclusive;

/// `factor / 2^shift`. The factor is 0, or has 30 or 31 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Multiplier {
    pub factor: i32,
    pub shift: u32,
}

/// `(x * factor + 2^(shift - 1) ± nudge) >> shift`, with the sign of `x` before the [nudge](Multiplier::nudge).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rescale {
    /// One, or one for each channel.
    pub multipliers: Vec<Multiplier>,
    /// Whether the product is first rounded to 31 fewer bits, and then to the result with ties away from zero.
    pub rounds_twice: bool,
}

impl Multiplier {
    pub const SHIFTS: RangeInclusive<u32> = 16..=62;

    /// The nearest, which is zero below 2⁻³². `None` unless the number is from 0 to 2¹⁵.
    pub fn nearest(real: f64) -> Option<Self> {
        let with = |shift: u32| (real * (1u64 << shift) as f64).round() as i64;
        let shift = Self::SHIFTS.rev().find(|&shift| real >= 0.0 && with(shift) < 1 << 31)?;
        Some(Self { factor: Some(with(shift) as i32).filter(|&factor| factor >= 1 << 30).unwrap_or(0), shift })
    }

    pub fn is_valid(self) -> bool {
        Self::SHIFTS.contains(&self.shift) && (self.factor == 0 || self.factor >= 1 << 29)
    }

    pub fn real(self) -> f64 {
        f64::from(self.factor) / (1u64 << self.shift) as f64
    }

    /// How far the first of two roundings moves a product away from zero.
    pub fn nudge(self, rounds_twice: bool) -> i64 {
        i64::from(rounds_twice && self.shift > 31) << 30
    }

    /// Saturates to i16.
    pub fn apply(self, x: i32, rounds_twice: bool) -> i16 {
        let nudge = if x < 0 { -self.nudge(rounds_twice) } else { self.nudge(rounds_twice) };
        let exact = (i64::from(x) * i64::from(self.factor) + (1 << (self.shift - 1)) + nudge) >> self.shift;
        exact.clamp(i16::MIN.into(), i16::MAX.into()) as i16
    }

    /// The factor, the shift, and what is added to the product of a negative number and of any other.
    pub fn terms(self, rounds_twice: bool) -> [i64; 4] {
        let (half, nudge) = (1 << (self.shift - 1), self.nudge(rounds_twice));
        [self.factor.into(), self.shift.into(), half - nudge, half + nudge]
    }
}

impl Rescale {
    pub fn of_channel(&self, channel: usize) -> Multiplier {
        *self.multipliers.get(channel).unwrap_or(&self.multipliers[0])
    }
}

impl Body {
    /// An integer times a multiplier with these [terms](Multiplier::terms), in i64.
    pub fn rescaled(&mut self, x: NodeId, [factor, shift, below, above]: [NodeId; 4]) -> NodeId {
        let (x, zero) = (self.cast(DType::I64, x), self.constant(DType::I64, Scalar::Int(0)));
        let (product, is_negative) = (self.binary(Binary::Mul, x, factor), self.compare(Comparison::Lt, x, zero));
        let addend = self.select(is_negative, below, above);
        let rounded = self.binary(Binary::Add, product, addend);
        self.binary(Binary::Shr, rounded, shift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_roundings_differ_from_one_on_both_sides_of_zero() {
        let multiplier = Multiplier::nearest(0.24).unwrap();
        assert_eq!([-2, 2].map(|x| multiplier.apply(x, false)), [0, 0]);
        assert_eq!([-2, 2].map(|x| multiplier.apply(x, true)), [-1, 1]);
    }

    #[test]
    fn the_nearest_has_31_bits_or_none() {
        assert_eq!(Multiplier::nearest(1.0 - 1e-12), Some(Multiplier { factor: 1 << 30, shift: 30 }));
        assert_eq!(Multiplier::nearest(1e-10).map(|it| it.factor), Some(0));
        assert_eq!([-1.0, 4e4, f64::NAN].map(Multiplier::nearest), [None; 3]);
    }
}
