//! Rounds an exact value to a format or an integer, raising IEEE 754's flags.

use super::Format;

pub(crate) const INEXACT: u8 = 1;
pub(crate) const UNDERFLOW: u8 = 2;
pub(crate) const OVERFLOW: u8 = 4;
pub(crate) const DIVIDE_BY_ZERO: u8 = 8;
pub(crate) const INVALID: u8 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rounding {
    NearestEven,
    TowardZero,
    Down,
    Up,
    NearestAway,
}

impl Rounding {
    /// In the order of their encodings.
    pub const ALL: [Self; 5] = [Self::NearestEven, Self::TowardZero, Self::Down, Self::Up, Self::NearestAway];
}

/// `significand * 2^exponent`, below bit 127. Bits lost far below the rounding point set the lowest one.
#[derive(Clone, Copy)]
pub(crate) struct Exact {
    pub negative: bool,
    pub significand: u128,
    pub exponent: i32,
}

impl Exact {
    /// The value of a finite number.
    #[inline]
    pub fn of<F: Format>(bits: u64) -> Self {
        let magnitude = F::magnitude(bits);
        let scale = (magnitude >> F::FRACTION_BITS).saturating_sub(1);
        let significand = (magnitude - (scale << F::FRACTION_BITS)).into();
        Self { negative: F::is_negative(bits), significand, exponent: F::TINIEST + scale as i32 }
    }

    /// The same non-zero value, with its leading one moved up to bit `top`.
    #[inline]
    pub fn normalised(self, top: u32) -> Self {
        let shift = top - self.significand.ilog2();
        Self { significand: self.significand << shift, exponent: self.exponent - shift as i32, ..self }
    }

    /// The magnitude in whole units of `2^unit`, which must fit, and whether it is inexact.
    #[inline]
    pub fn in_units(self, unit: i32, rounding: Rounding) -> (u128, bool) {
        let shift = unit - self.exponent;
        if shift <= 0 {
            return (self.significand << -shift, false);
        }
        let kept = self.significand.unbounded_shr(shift as u32);
        // The lost bits, aligned so that the top one is worth a half.
        let lost = if shift < 128 { self.significand << (128 - shift) } else { (self.significand != 0).into() };
        let half = 1 << 127;
        let is_up = match rounding {
            Rounding::NearestEven => lost | kept & 1 > half,
            Rounding::NearestAway => lost >= half,
            Rounding::TowardZero => false,
            Rounding::Down => lost != 0 && self.negative,
            Rounding::Up => lost != 0 && !self.negative,
        };
        (kept + u128::from(is_up), lost != 0)
    }

    #[inline]
    pub fn round<F: Format>(self, rounding: Rounding, flags: &mut u8) -> u64 {
        let Some(top) = self.significand.checked_ilog2() else { return F::signed(self.negative, 0) };
        let ideal_unit = self.exponent + top as i32 - F::FRACTION_BITS as i32;
        let unit = ideal_unit.max(F::TINIEST);
        let (significand, is_inexact) = self.in_units(unit, rounding);
        // The leading one, and any carry out of it, add themselves to the exponent field.
        let magnitude = (u128::from((unit - F::TINIEST) as u32) << F::FRACTION_BITS) + significand;
        if magnitude >= F::INFINITE.into() {
            *flags |= OVERFLOW | INEXACT;
            let inward = if self.negative { Rounding::Up } else { Rounding::Down };
            let stays_finite = rounding == Rounding::TowardZero || rounding == inward;
            return F::signed(self.negative, F::INFINITE - u64::from(stays_finite));
        }
        if is_inexact {
            // RISC-V detects tininess after rounding as if the exponent were unbounded.
            let carries = || self.in_units(ideal_unit, rounding).0 >> (F::FRACTION_BITS + 1) != 0;
            let is_tiny = ideal_unit < F::TINIEST && !(ideal_unit + 1 == F::TINIEST && carries());
            *flags |= if is_tiny { INEXACT | UNDERFLOW } else { INEXACT };
        }
        F::signed(self.negative, magnitude as u64)
    }
}
