//! IEEE 754 operations on raw bits, with RISC-V's choices for NaNs and conversions.

use super::Format;
use super::round::{DIVIDE_BY_ZERO, Exact, INEXACT, INVALID, Rounding};
use std::cmp::Ordering;

/// The rounding mode of an operation and the flags that it adds to.
pub(crate) struct Arithmetic<'a> {
    pub rounding: Rounding,
    pub flags: &'a mut u8,
}

impl Arithmetic<'_> {
    #[inline]
    pub fn add<F: Format>(&mut self, a: u64, b: u64) -> u64 {
        self.on_host(F::host(a) + F::host(b)).unwrap_or_else(|| self.exact_mul_add::<F>(a, one::<F>(), b))
    }

    #[inline]
    pub fn mul<F: Format>(&mut self, a: u64, b: u64) -> u64 {
        // Adding a zero of the product's own sign changes nothing in any mode.
        self.on_host(F::host(a) * F::host(b)).unwrap_or_else(|| self.exact_mul_add::<F>(a, b, (a ^ b) & F::SIGN))
    }

    #[inline]
    pub fn mul_add<F: Format>(&mut self, a: u64, b: u64, c: u64) -> u64 {
        self.on_host(F::host(a).fused(F::host(b), F::host(c))).unwrap_or_else(|| self.exact_mul_add::<F>(a, b, c))
    }

    pub fn div<F: Format>(&mut self, a: u64, b: u64) -> u64 {
        if let Some(result) = self.on_host(F::host(a) / F::host(b)).or_else(|| self.propagate_nan::<F>(&[a, b])) {
            return result;
        }
        let negative = F::is_negative(a ^ b);
        if F::is_infinite(a) && F::is_infinite(b) || F::is_zero(a) && F::is_zero(b) {
            return self.invalid::<F>();
        }
        if F::is_infinite(a) || F::is_zero(b) {
            *self.flags |= if F::is_infinite(a) { 0 } else { DIVIDE_BY_ZERO };
            return F::signed(negative, F::INFINITE);
        }
        if F::is_zero(a) || F::is_infinite(b) {
            return F::signed(negative, 0);
        }
        let (a, b) = (Exact::of::<F>(a).normalised(126), Exact::of::<F>(b).normalised(62));
        let significand = (a.significand / b.significand) | u128::from(a.significand % b.significand != 0);
        self.round::<F>(Exact { negative, significand, exponent: a.exponent - b.exponent })
    }

    pub fn sqrt<F: Format>(&mut self, a: u64) -> u64 {
        if let Some(result) = self.on_host(F::host(a).root()).or_else(|| self.propagate_nan::<F>(&[a])) {
            return result;
        }
        if F::is_zero(a) || a == F::INFINITE {
            return a;
        }
        if F::is_negative(a) {
            return self.invalid::<F>();
        }
        let a = Exact::of::<F>(a).normalised(124);
        let square = a.significand << (a.exponent & 1);
        let root = square.isqrt();
        let significand = root | u128::from(root * root != square);
        self.round::<F>(Exact { negative: false, significand, exponent: a.exponent >> 1 })
    }

    pub fn convert<From: Format, To: Format>(&mut self, a: u64) -> u64 {
        match self.propagate_nan::<From>(&[a]) {
            Some(_) => To::CANONICAL_NAN,
            None if From::is_infinite(a) => To::signed(From::is_negative(a), To::INFINITE),
            None => self.round::<To>(Exact::of::<From>(a)),
        }
    }

    #[inline]
    pub fn round_integer<F: Format>(&mut self, value: i128) -> u64 {
        if value.unsigned_abs() <= F::MIN_NORMAL.into() {
            return F::narrow(value as i64 as f64).bits();
        }
        self.round::<F>(Exact { negative: value < 0, significand: value.unsigned_abs(), exponent: 0 })
    }

    /// Saturates to `min..=max`; a NaN gives `max`.
    #[inline]
    pub fn integer<F: Format>(&mut self, a: u64, min: i128, max: i128) -> i128 {
        let (value, is_inexact) = self.integer_on_host(F::host(a).widen()).unwrap_or_else(|| {
            let mut exact = Exact::of::<F>(a);
            // Anything larger, infinities and NaNs included, is out of every range as well.
            exact.exponent = if F::magnitude(a) >= F::INFINITE { 64 } else { exact.exponent.min(64) };
            let (magnitude, is_inexact) = exact.in_units(0, self.rounding);
            (if exact.negative && !F::is_nan(a) { -(magnitude as i128) } else { magnitude as i128 }, is_inexact)
        });
        if !(min..=max).contains(&value) {
            *self.flags |= INVALID;
        } else if is_inexact {
            *self.flags |= INEXACT;
        }
        value.clamp(min, max)
    }

    /// A quiet comparison objects only to signalling NaNs.
    #[inline]
    pub fn compare<F: Format>(&mut self, a: u64, b: u64, is_quiet: bool) -> Option<Ordering> {
        let order = F::host(a).partial_cmp(&F::host(b));
        if order.is_none() && (!is_quiet || F::is_signalling(a) || F::is_signalling(b)) {
            *self.flags |= INVALID;
        }
        order
    }

    /// The minimum or maximum: a number wins over a NaN, and -0 is below +0.
    #[inline]
    pub fn extreme<F: Format>(&mut self, a: u64, b: u64, wanted: Ordering) -> u64 {
        match self.compare::<F>(a, b, true) {
            Some(order) if order.then(b.cmp(&a)) == wanted => a,
            Some(_) => b,
            None if !F::is_nan(a) => a,
            None if !F::is_nan(b) => b,
            None => F::CANONICAL_NAN,
        }
    }

    /// The host's result serves if it rounds as we do and could raise no flag that is not already set.
    #[inline(always)]
    fn on_host<F: Format>(&self, result: F) -> Option<u64> {
        let is_ordinary = (F::MIN_NORMAL + 1..F::INFINITE).contains(&F::magnitude(result.bits()));
        (is_ordinary && self.rounding == Rounding::NearestEven && *self.flags & INEXACT != 0).then(|| result.bits())
    }

    /// The rounded value and whether it is inexact, in the two modes that compilers use.
    #[inline(always)]
    fn integer_on_host(&self, value: f64) -> Option<(i128, bool)> {
        // Floats near this one are whole numbers, so adding it rounds ties to even.
        const ROUNDER: f64 = (3u64 << 51) as f64;
        let is_small = value.abs() < (1u64 << 51) as f64;
        let whole = match self.rounding {
            Rounding::NearestEven if is_small => (value + ROUNDER - ROUNDER) as i64,
            Rounding::TowardZero if is_small => value as i64,
            _ => return None,
        };
        Some((whole.into(), whole as f64 != value))
    }

    #[inline(never)]
    fn exact_mul_add<F: Format>(&mut self, a: u64, b: u64, c: u64) -> u64 {
        let nan = self.propagate_nan::<F>(&[a, b, c]);
        let is_infinite = F::is_infinite(a) || F::is_infinite(b);
        // Zero times infinity is invalid even when the addend is a quiet NaN.
        if is_infinite && (F::is_zero(a) || F::is_zero(b)) {
            return self.invalid::<F>();
        }
        if let Some(nan) = nan {
            return nan;
        }
        let negative = F::is_negative(a ^ b);
        match (is_infinite, F::is_infinite(c)) {
            (true, true) if negative != F::is_negative(c) => self.invalid::<F>(),
            (true, _) => F::signed(negative, F::INFINITE),
            (false, true) => c,
            (false, false) => {
                let (a, b) = (Exact::of::<F>(a), Exact::of::<F>(b));
                let product =
                    Exact { negative, significand: a.significand * b.significand, exponent: a.exponent + b.exponent };
                self.round::<F>(self.sum(product, Exact::of::<F>(c)))
            }
        }
    }

    fn sum(&self, a: Exact, b: Exact) -> Exact {
        let zero = Exact { negative: self.rounding == Rounding::Down, significand: 0, exponent: 0 };
        match (a.significand, b.significand) {
            (0, 0) if a.negative != b.negative => return zero,
            (_, 0) => return a,
            (0, _) => return b,
            _ => {}
        }
        let (a, b) = (a.normalised(125), b.normalised(125));
        let (large, small) = if (a.exponent, a.significand) >= (b.exponent, b.significand) { (a, b) } else { (b, a) };
        let (aligned, is_inexact) = small.in_units(large.exponent, Rounding::TowardZero);
        let aligned = aligned | u128::from(is_inexact);
        match if a.negative == b.negative { large.significand + aligned } else { large.significand - aligned } {
            0 => zero,
            significand => Exact { significand, ..large },
        }
    }

    #[inline]
    fn round<F: Format>(&mut self, exact: Exact) -> u64 {
        exact.round::<F>(self.rounding, self.flags)
    }

    fn propagate_nan<F: Format>(&mut self, operands: &[u64]) -> Option<u64> {
        if operands.iter().any(|&operand| F::is_signalling(operand)) {
            *self.flags |= INVALID;
        }
        operands.iter().any(|&operand| F::is_nan(operand)).then_some(F::CANONICAL_NAN)
    }

    fn invalid<F: Format>(&mut self) -> u64 {
        *self.flags |= INVALID;
        F::CANONICAL_NAN
    }
}

/// An exponent field of half its range, and no fraction.
fn one<F: Format>() -> u64 {
    F::INFINITE >> 1 & F::INFINITE
}
