//! Casts, quantisation, and 16-bit floats.

use super::access::stored_type;
use super::strip::{Held, Strip, Term, numeric};
use crate::isa::{Fixed, Round, Vector, VectorCode};
use merlin_buffer::DType::{self, *};
use merlin_buffer::generic::{Binary, Comparison};
use merlin_codegen::host::Quantisation;

/// Two to the power of the difference between the exponent biases of f32 and f16.
const F16_REBIAS: f64 = (1u128 << 112) as f64;
const F32_EXPONENT: i64 = 0x7f80_0000;

impl Strip<'_> {
    pub fn cast(&mut self, to: DType, term: Term) -> Vector {
        let x = match term.held {
            Held::Vector(x) if x.ty.element != I1 => x,
            _ => self.vector(term, numeric(term.dtype)),
        };
        match (term.dtype.is_float(), to.range()) {
            (_, None) => self.float_of(to, x),
            (true, Some((low, high))) => {
                let whole = self.v().convert_rounding(x, if to.size() < 4 { I32 } else { to }, Round::TowardZero);
                let whole = self.clamp(whole, [low, high]);
                let whole = self.v().convert(whole, numeric(to));
                let whole = self.for_nans(0, whole, x, term.may_be_nan());
                self.of_numeric(to, whole)
            }
            (false, _) if to == I1 => self.of_numeric(to, x),
            // Its users widen it, if they must.
            (false, _) if x.ty.element.size() < to.size() && term.bounds.is_some_and(|it| it.fits(to)) => x,
            (false, _) => self.v().convert(x, to),
        }
    }

    /// The nearest value of a float type.
    pub fn float_of(&mut self, to: DType, x: Vector) -> Vector {
        let mut v = self.v();
        let single = match (x.ty.element, to) {
            (I8 | U8, _) if to != F64 => {
                // Subtracting widens twice as fast as extending.
                let short = v.widening_sub(x, 0);
                v.convert(short, F32)
            }
            (_, F32 | F64) => return v.convert(x, to),
            (I16 | U16 | F32, _) => v.convert(x, F32),
            // After rounding to odd, rounding again is as if done in one step.
            (from, _) => {
                let x = if from == I64 { self.odd_within_53_bits(x) } else { x };
                let double = self.v().convert(x, F64);
                self.v().convert_rounding(double, F32, Round::Odd)
            }
        };
        self.rounded(to, single)
    }

    fn odd_within_53_bits(&mut self, x: Vector) -> Vector {
        let mut v = self.v();
        let dropped = v.and(x, 2047);
        let sticky = v.add(dropped, 2047);
        let odd = v.or(x, sticky);
        let (odd, top, sign) = (v.and(odd, -2048), v.shr(x, 53), v.shr(x, 63));
        let is_large = v.compare(Comparison::Ne, top, sign);
        v.select(is_large, odd, x)
    }

    pub fn quantise(&mut self, steps: &Quantisation, x: Vector, offset: Option<Term>, may_be_nan: bool) -> Vector {
        let mut v = self.v();
        let quotient = steps.reciprocals.iter().fold(x, |x, reciprocal| {
            if reciprocal.low == 0.0 {
                return v.mul(x, reciprocal.high);
            }
            let correction = v.mul(x, reciprocal.low);
            v.mul_add(correction, reciprocal.high, x)
        });
        // Saturating on the way must not bring a value back into range.
        let working = if steps.to.size() == 1 && steps.zero_point.abs() < 1 << 14 { I16 } else { I32 };
        let mut whole = v.convert(quotient, working);
        if steps.zero_point != 0 {
            whole = v.saturating_add(whole, steps.zero_point);
        }
        if let Some(offset) = offset {
            let offset = self.operand(offset, working);
            whole = self.v().saturating_add(whole, offset);
        }
        let narrow = if (working, steps.to) == (I16, I8) {
            let clipped = self.v().clip(whole, 0, Fixed::NearestUp);
            self.clamp(clipped, steps.limits)
        } else {
            let clamped = self.clamp(whole, steps.limits);
            self.v().convert(clamped, numeric(steps.to))
        };
        let of_nan = steps.nan_limit.map_or(0, |op| steps.limits[usize::from(op == Binary::Min)]);
        let narrow = self.for_nans(of_nan, narrow, quotient, may_be_nan);
        self.of_numeric(steps.to, narrow)
    }

    fn for_nans(&mut self, instead: i64, whole: Vector, of: Vector, may_be_nan: bool) -> Vector {
        if !may_be_nan {
            return whole;
        }
        let nans = self.v().nans(of);
        self.v().select(nans, instead, whole)
    }

    /// Limits an integer. A limit beyond its type costs nothing.
    pub fn clamp(&mut self, x: Vector, [low, high]: [i64; 2]) -> Vector {
        let (least, most) = x.ty.element.range().expect("an integer");
        let x = if low > least { self.v().max(x, low) } else { x };
        if high < most { self.v().min(x, high) } else { x }
    }

    pub fn bitcast(&mut self, to: DType, term: Term) -> Vector {
        let bits = self.packed(term);
        let bits = self.code.reinterpret(bits, stored_type(to));
        self.unpacked(to, bits)
    }

    /// Rounds an f32 that stands for a 16-bit float. Any other value is left alone.
    pub fn rounded(&mut self, dtype: DType, x: Vector) -> Vector {
        if let Some(half) = self.half(dtype, x) {
            return self.widened(half);
        }
        let mut v = self.v();
        match dtype {
            Bf16 => {
                let bits = v.code.reinterpret(x, U32);
                let short = v.rounding_shr(bits, 16, Fixed::NearestEven);
                let bits = v.shl(short, 16);
                let (rounded, nans) = (v.code.reinterpret(bits, F32), v.nans(x));
                v.select(nans, f32::NAN, rounded)
            }
            F16 => {
                // Adding a number whose last place is that of the f16 makes the float unit round there.
                let bits = v.code.reinterpret(x, U32);
                let exponent = v.and(bits, F32_EXPONENT);
                let exponent = self.clamp(exponent, [(127 - 14) << 23, (127 + 15) << 23]);
                let mut v = self.v();
                let shifter = v.add(exponent, 13 << 23);
                let (shifter, size) = (v.code.reinterpret(shifter, F32), v.abs(x));
                let shifted = v.add(size, shifter);
                let size = v.sub(shifted, shifter);
                let overflowed = v.mul(size, F16_REBIAS);
                let size = v.mul(overflowed, F16_REBIAS.recip());
                v.copysign(size, x)
            }
            _ => x,
        }
    }

    /// An f32 that stands for `dtype` as f16, if that is the type and the vector unit has it.
    pub fn half(&mut self, dtype: DType, x: Vector) -> Option<Vector> {
        let known = self.halves.as_ref().filter(|_| dtype == F16)?.iter().find(|pair| pair.0 == x).map(|pair| pair.1);
        Some(known.unwrap_or_else(|| self.v().convert(x, F16)))
    }

    pub fn widened(&mut self, half: Vector) -> Vector {
        let wide = self.v().convert(half, F32);
        self.halves.iter_mut().for_each(|halves| halves.push((wide, half)));
        wide
    }

    /// A term as memory holds it.
    pub fn packed(&mut self, term: Term) -> Vector {
        let x = self.vector(term, numeric(term.dtype));
        if !matches!(term.dtype, F16 | Bf16) {
            return x;
        }
        if let Some(half) = self.half(term.dtype, x) {
            return self.code.reinterpret(half, U16);
        }
        let mut v = self.v();
        let bits = v.code.reinterpret(x, U32);
        let upper = v.narrowing_shr(bits, 16);
        if term.dtype == Bf16 {
            return upper;
        }
        let rebiased = v.mul(x, F16_REBIAS.recip());
        let bits = v.code.reinterpret(rebiased, U32);
        let size = v.narrowing_shr(bits, 13);
        let (size, sign) = (v.and(size, 0x7fff), v.and(upper, 0x8000));
        v.or(size, sign)
    }

    /// Undoes [`packed`](Self::packed).
    pub fn unpacked(&mut self, dtype: DType, bits: Vector) -> Vector {
        if dtype == F16 && self.halves.is_some() {
            let half = self.code.reinterpret(bits, F16);
            return self.widened(half);
        }
        let mut v = self.v();
        match dtype {
            I1 => v.compare(Comparison::Ne, bits, 0),
            F16 | Bf16 => {
                let wide = v.convert(bits, U32);
                let upper = v.shl(wide, 16);
                let upper = v.code.reinterpret(upper, F32);
                if dtype == Bf16 {
                    return upper;
                }
                let size = v.and(wide, 0x7fff);
                let (placed, is_special) = (v.shl(size, 13), v.compare(Comparison::Gt, size, 0x7bff));
                let placed = v.masked(is_special, placed).or(placed, F32_EXPONENT);
                let placed = v.code.reinterpret(placed, F32);
                let size = v.mul(placed, F16_REBIAS);
                v.copysign(size, upper)
            }
            _ => bits,
        }
    }
}
