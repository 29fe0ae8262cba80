//! The floats of eight bits and fewer in the OCP's specifications. All have subnormals and a signed zero.

use crate::DType;

/// In the 8-bit formats, whatever the sign.
const NAN: u8 = 0x7f;

#[derive(Clone, Copy)]
pub(crate) struct Minifloat {
    sign: u8,
    fraction_bits: i32,
    /// That of the least normal number.
    least_exponent: i32,
    /// The code of the greatest finite number. The next is infinity in E5M2 and NaN in E4M3; the others have no next.
    greatest: u8,
}

impl Minifloat {
    pub const E4M3: Self = Self { sign: 0x80, fraction_bits: 3, least_exponent: -6, greatest: 0x7e };
    pub const E5M2: Self = Self { sign: 0x80, fraction_bits: 2, least_exponent: -14, greatest: 0x7b };
    const E3M2: Self = Self { sign: 0x20, fraction_bits: 2, least_exponent: -2, greatest: 0x1f };
    const E2M3: Self = Self { sign: 0x20, fraction_bits: 3, least_exponent: 0, greatest: 0x1f };
    const E2M1: Self = Self { sign: 0x08, fraction_bits: 1, least_exponent: 0, greatest: 0x07 };

    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::F8E4M3 => Self::E4M3,
            DType::F8E5M2 => Self::E5M2,
            DType::F6E3M2 => Self::E3M2,
            DType::F6E2M3 => Self::E2M3,
            DType::F4E2M1 => Self::E2M1,
            _ => unreachable!("{dtype} is no minifloat"),
        }
    }

    pub fn value(self, code: u8) -> f64 {
        let magnitude = match code & (self.sign - 1) {
            code if code <= self.greatest => {
                let binade = (i32::from(code) >> self.fraction_bits).max(1) - 1;
                f64::from(i32::from(code) - (binade << self.fraction_bits)) * self.spacing(binade)
            }
            code if code == self.greatest + 1 && code != NAN => f64::INFINITY,
            _ => f64::NAN,
        };
        if code & self.sign == 0 { magnitude } else { -magnitude }
    }

    /// Ties go to even. Only a format with no NaN saturates, and there a NaN becomes zero.
    pub fn nearest(self, value: f64) -> u8 {
        if value.is_nan() && self.sign <= NAN {
            return 0;
        }
        let exponent = (value.abs().to_bits() >> 52) as i32 - 1023;
        let binade = (exponent - self.least_exponent).max(0);
        // A carry out of the fraction lands in the exponent's field.
        let code = f64::from(binade << self.fraction_bits) + (value.abs() / self.spacing(binade)).round_ties_even();
        let last = (self.greatest + 1).min(self.sign - 1);
        let magnitude = if value.is_nan() { NAN } else { code.min(last.into()) as u8 };
        if value.is_sign_negative() { magnitude | self.sign } else { magnitude }
    }

    /// Between neighbours, so many powers of two above the least normal number.
    fn spacing(self, binade: i32) -> f64 {
        f64::from_bits(((binade + self.least_exponent - self.fraction_bits + 1023) as u64) << 52)
    }
}

impl DType {
    /// The least normal number and the greatest finite one of a float of eight bits or fewer.
    pub fn minifloat_range(self) -> Option<(f64, f64)> {
        let format = self.is_minifloat().then(|| Minifloat::of(self))?;
        Some((format.value(1 << format.fraction_bits), format.value(format.greatest)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_code_is_its_own_nearest_and_ties_go_to_even() {
        for format in [Minifloat::E4M3, Minifloat::E5M2, Minifloat::E3M2, Minifloat::E2M3, Minifloat::E2M1] {
            for code in 0..format.greatest {
                let (low, high) = (format.value(code), format.value(code + 1));
                assert_eq!([low, -low, high].map(|x| format.nearest(x)), [code, code | format.sign, code + 1]);
                assert_eq!(format.nearest((low + high) / 2.0), code + code % 2);
            }
        }
    }

    #[test]
    fn formats_of_under_a_byte_saturate() {
        let ranges = [DType::F6E3M2, DType::F6E2M3, DType::F4E2M1].map(DType::minifloat_range);
        assert_eq!(ranges, [Some((0.25, 28.0)), Some((1.0, 7.5)), Some((1.0, 6.0))]);
        assert_eq!([7.0, f64::NEG_INFINITY, -f64::NAN].map(|x| Minifloat::E2M1.nearest(x)), [7, 15, 0]);
    }

    #[test]
    fn only_e5m2_overflows_to_infinity() {
        assert_eq!(DType::F8E4M3.minifloat_range(), Some((1.0 / 64.0, 448.0)));
        assert_eq!(DType::F8E5M2.minifloat_range(), Some((1.0 / 16384.0, 57344.0)));
        assert_eq!([464.0, 465.0, f64::INFINITY].map(|x| Minifloat::E4M3.nearest(x)), [0x7e, NAN, NAN]);
        assert_eq!([61439.0, 61440.0, -f64::INFINITY].map(|x| Minifloat::E5M2.nearest(x)), [0x7b, 0x7c, 0xfc]);
        assert_eq!(Minifloat::E5M2.value(0xfc), -f64::INFINITY);
        assert!(Minifloat::E4M3.value(NAN).is_nan() && Minifloat::E5M2.value(0x7d).is_nan());
    }
}
