//! log, sin, cos and pow, with the results of the scalar runtime.
//!
//! Each is approximated in f64, with a known error. If both ends of that interval round to one value, so does the
//! runtime's result, which lies between them. Otherwise, about once in a million, the lane is in doubt.

use super::polynomial::{ERROR, Polynomial};
use super::strip::{Strip, Term};
use crate::isa::{Vector, VectorCode};
use merlin_buffer::DType::{self, F64, I64};
use merlin_buffer::generic::{Comparison, Unary};
use merlin_codegen::nest::Bounds;
use std::f64::consts::{FRAC_1_PI, FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

/// Room for a fit's error, that of the steps around it, and the runtime's own.
const MARGIN: f64 = 2.0 * ERROR;
/// Adding this rounds to an integer, which then stands in the lowest bits.
const SHIFTER: f64 = (3u64 << 51) as f64;
/// Beyond these, exp rounds to zero or infinity.
const EXP_LIMITS: [f64; 2] = [-105.0, 89.0];

/// A function, and the interval to which its argument is reduced.
type Kernel = (fn(f64) -> f64, [f64; 2]);
const EXP: Kernel = (libm::exp, [-0.347, 0.347]);
const LOG1P_OVER_X: Kernel = (|x| libm::log1p(x) / x, [-0.293, 0.415]);
const SIN_OVER_X_OF_SQUARE: Kernel = (|square| libm::sin(square.sqrt()) / square.sqrt(), [0.0, 2.47]);

impl Strip<'_> {
    pub fn elementary(&mut self, op: Unary, dtype: DType, x: Vector) -> Vector {
        let approximation = if op == Unary::Log { self.log(x) } else { self.sine(x, op == Unary::Cos) };
        self.settled(dtype, approximation, MARGIN)
    }

    pub fn power(&mut self, base: Term, exponent: Term) -> Vector {
        let (dtype, x) = (base.dtype, self.vector(base, base.dtype));
        match exponent.bounds.and_then(Bounds::small_power) {
            // The f64 square of a narrower float is exact, so it is rounded once either way.
            Some(2) if matches!(dtype, DType::F32 | F64) => self.v().mul(x, x),
            Some(power) => {
                let mut v = self.v();
                let (mut square, mut product) = (v.convert(x, F64), None);
                for bit in 0..=power.ilog2() {
                    square = if bit == 0 { square } else { v.mul(square, square) };
                    if power >> bit & 1 == 1 {
                        product = Some(product.map_or(square, |product| v.mul(product, square)));
                    }
                }
                self.float_of(dtype, product.expect("the power is not zero"))
            }
            None => {
                let (log, y) = (self.log(x), self.vector(exponent, dtype));
                let y = self.v().convert(y, F64);
                let scaled = self.v().mul(log, y);
                let approximation = self.exp(scaled);
                // The relative error of the logarithm becomes an absolute one.
                self.settled(dtype, approximation, MARGIN * (1.0 - EXP_LIMITS[0]))
            }
        }
    }

    fn settled(&mut self, dtype: DType, approximation: Vector, margin: f64) -> Vector {
        let [inner, outer] = [1.0 - margin, 1.0 + margin].map(|factor| {
            let end = self.v().mul(approximation, factor);
            self.float_of(dtype, end)
        });
        let differ = self.v().compare(Comparison::Ne, inner, outer);
        self.doubt(differ);
        inner
    }

    /// Clamps an argument to where the rounded function still changes, as an f64. A NaN is in doubt.
    fn confined(&mut self, x: Vector, [low, high]: [f64; 2]) -> Vector {
        let nans = self.v().nans(x);
        self.doubt(nans);
        let mut v = self.v();
        let x = v.max(x, low);
        let x = v.min(x, high);
        v.convert(x, F64)
    }

    fn doubt_unless(&mut self, x: Vector, holds: Comparison, limit: f64) {
        let sure = self.v().compare(holds, x, limit);
        let unsure = self.v().not(sure);
        self.doubt(unsure);
    }

    fn exp(&mut self, x: Vector) -> Vector {
        let x = self.confined(x, EXP_LIMITS);
        let (scale, rest) = self.split_exponent(x);
        let near_one = self.polynomial(EXP, rest);
        self.v().mul(near_one, scale)
    }

    /// `2^k` and `x - k ln 2`, for the nearest `k`.
    fn split_exponent(&mut self, x: Vector) -> (Vector, Vector) {
        let (mut v, biased) = (self.v(), SHIFTER + 1023.0);
        let scaled = v.mul(x, LOG2_E);
        let shifted = v.add(scaled, biased);
        let (k, bits) = (v.sub(shifted, biased), v.code.reinterpret(shifted, I64));
        let scale = v.shl(bits, 52);
        (v.code.reinterpret(scale, F64), v.mul_sub(x, LN_2, k))
    }

    /// `k ln 2 + log(m)`, for `x = 2^k m` with `m` near one.
    fn log(&mut self, x: Vector) -> Vector {
        self.doubt_unless(x, Comparison::Gt, 0.0);
        self.doubt_unless(x, Comparison::Lt, f64::INFINITY);
        let mut v = self.v();
        let x = v.convert(x, F64);
        let bits = v.code.reinterpret(x, I64);
        let from_root = v.sub(bits, FRAC_1_SQRT_2.to_bits() as i64);
        let k = v.shr(from_root, 52);
        let exponent = v.shl(k, 52);
        let m = v.sub(bits, exponent);
        let m = v.code.reinterpret(m, F64);
        let (k, rest) = (v.convert(k, F64), v.sub(m, 1.0));
        let ratio = self.polynomial(LOG1P_OVER_X, rest);
        let log = self.v().mul(ratio, rest);
        self.v().mul_add(log, LN_2, k)
    }

    /// The sine of what is left after the nearest zero of the function, negated after every other zero.
    fn sine(&mut self, x: Vector, is_cosine: bool) -> Vector {
        const REST_OF_PI: f64 = 1.2246467991473532e-16;
        let size = self.v().abs(x);
        self.doubt_unless(size, Comparison::Lt, f64::from(1 << 20));
        let (mut v, phase) = (self.v(), if is_cosine { 0.5 } else { 0.0 });
        let x = v.convert(x, F64);
        let half_turns = v.mul(x, FRAC_1_PI);
        let half_turns = v.add(half_turns, phase);
        let shifted = v.add(half_turns, SHIFTER);
        let (zero, bits) = (v.sub(shifted, SHIFTER), v.code.reinterpret(shifted, I64));
        let (zero, sign) = (v.sub(zero, phase), v.shl(bits, 63));
        let rest = [PI, REST_OF_PI].into_iter().fold(x, |rest, part| v.mul_sub(rest, part, zero));
        let (sine, sign) = (self.odd_function(SIN_OVER_X_OF_SQUARE, rest), self.code.reinterpret(sign, F64));
        self.v().xorsign(sine, sign)
    }

    fn odd_function(&mut self, kernel: Kernel, x: Vector) -> Vector {
        let square = self.v().mul(x, x);
        let ratio = self.polynomial(kernel, square);
        self.v().mul(ratio, x)
    }

    /// Horner's rule in `x^3`. No instruction adds a scalar to a product of vectors, so the plain rule takes six
    /// instructions for three terms where this takes four.
    fn polynomial(&mut self, (function, interval): Kernel, x: Vector) -> Vector {
        let (Polynomial { centre, coefficients }, mut v) = (Polynomial::fit(function, interval), self.v());
        let x = if centre == 0.0 { x } else { v.sub(x, centre) };
        let square = v.mul(x, x);
        let powers = [x, square, v.mul(square, x)];
        let mut sum = None;
        for group in coefficients[1..].chunks(powers.len()).rev() {
            sum = sum.map(|sum| v.mul(sum, powers[2]));
            for (&coefficient, &power) in group.iter().zip(&powers).rev() {
                sum = Some(match sum {
                    Some(sum) => v.mul_add(sum, coefficient, power),
                    None => v.mul(power, coefficient),
                });
            }
        }
        v.add(sum.expect("no kernel is constant"), coefficients[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_fit_is_within_its_error() {
        for (function, [low, high]) in [EXP, LOG1P_OVER_X, SIN_OVER_X_OF_SQUARE] {
            let Polynomial { centre, coefficients } = Polynomial::fit(function, [low, high]);
            assert!(coefficients.len() <= 26, "{} terms on {low}..{high}", coefficients.len());
            for x in (0..20_000).map(|step| low + (high - low) * (f64::from(step) + 0.5) / 20_000.0) {
                let fitted = coefficients.iter().rev().fold(0.0, |sum, coefficient| sum * (x - centre) + coefficient);
                assert!((fitted / function(x) - 1.0).abs() < ERROR, "{fitted} at {x} on {low}..{high}");
            }
        }
    }
}
