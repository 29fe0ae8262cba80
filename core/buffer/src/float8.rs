//! The two 8-bit floats of the OCP's specification. Both have subnormals and a signed zero.

use crate::DType;

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;

#[derive(Clone, Copy)]
pub(crate) struct Float8 {
    fraction_bits: i32,
    /// That of the least normal number.
    least_exponent: i32,
    /// The code of the greatest finite number. The next is infinity in E5M2, and NaN in E4M3.
    greatest: u8,
}

impl Float8 {
    pub const E4M3: Self = Self { fraction_bits: 3, least_exponent: -6, greatest: 0x7e };
    pub const E5M2: Self = Self { fraction_bits: 2, least_exponent: -14, greatest: 0x7b };

    pub fn value(self, code: u8) -> f64 {
        let magnitude = match code & !SIGN {
            code if code <= self.greatest => {
                let binade = (i32::from(code) >> self.fraction_bits).max(1) - 1;
                f64::from(i32::from(code) - (binade << self.fraction_bits)) * self.spacing(binade)
            }
            code if code == self.greatest + 1 && code != NAN => f64::INFINITY,
            _ => f64::NAN,
        };
        if code & SIGN == 0 { magnitude } else { -magnitude }
    }

    /// Ties go to even, and nothing saturates.
    pub fn nearest(self, value: f64) -> u8 {
        let exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
        let binade = (exponent - self.least_exponent).max(0);
        // A carry out of the fraction lands in the exponent's field.
        let code = f64::from(binade << self.fraction_bits) + (value.abs() / self.spacing(binade)).round_ties_even();
        let magnitude = if value.is_nan() { NAN } else { code.min(f64::from(self.greatest + 1)) as u8 };
        if value.is_sign_negative() { magnitude | SIGN } else { magnitude }
    }

    /// Between neighbours, so many powers of two above the least normal number.
    fn spacing(self, binade: i32) -> f64 {
        f64::from_bits(((binade + self.least_exponent - self.fraction_bits + 1023) as u64) << 52)
    }
}

impl DType {
    pub(crate) fn float8(self) -> Option<Float8> {
        match self {
            Self::F8E4M3 => Some(Float8::E4M3),
            Self::F8E5M2 => Some(Float8::E5M2),
            _ => None,
        }
    }

    /// The least normal number and the greatest finite one of an 8-bit float.
    pub fn float8_range(self) -> Option<(f64, f64)> {
        self.float8().map(|format| (format.value(1 << format.fraction_bits), format.value(format.greatest)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_code_is_its_own_nearest_and_ties_go_to_even() {
        for format in [Float8::E4M3, Float8::E5M2] {
            for code in 0..format.greatest {
                let (low, high) = (format.value(code), format.value(code + 1));
                assert_eq!([low, -low, high].map(|x| format.nearest(x)), [code, code | SIGN, code + 1]);
                assert_eq!(format.nearest((low + high) / 2.0), code + code % 2);
            }
        }
    }

    #[test]
    fn only_e5m2_overflows_to_infinity() {
        assert_eq!(DType::F8E4M3.float8_range(), Some((1.0 / 64.0, 448.0)));
        assert_eq!(DType::F8E5M2.float8_range(), Some((1.0 / 16384.0, 57344.0)));
        assert_eq!([464.0, 465.0, f64::INFINITY].map(|x| Float8::E4M3.nearest(x)), [0x7e, NAN, NAN]);
        assert_eq!([61439.0, 61440.0, -f64::INFINITY].map(|x| Float8::E5M2.nearest(x)), [0x7b, 0x7c, 0xfc]);
        assert_eq!(Float8::E5M2.value(0xfc), -f64::INFINITY);
        assert!(Float8::E4M3.value(NAN).is_nan() && Float8::E5M2.value(0x7d).is_nan());
    }
}
