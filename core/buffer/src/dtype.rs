//! Element types and single values.

use crate::minifloat::Minifloat;
use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    /// A truth value, stored as one byte that holds 0 or 1.
    I1,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    F16,
    Bf16,
    F32,
    F64,
    /// It has no infinity: what is too large rounds to NaN.
    #[serde(rename = "f8E4M3FN")]
    F8E4M3,
    #[serde(rename = "f8E5M2")]
    F8E5M2,
    /// This and the next two have no infinity and no NaN: they saturate, and a NaN rounds to zero.
    #[serde(rename = "f6E3M2FN")]
    F6E3M2,
    #[serde(rename = "f6E2M3FN")]
    F6E2M3,
    #[serde(rename = "f4E2M1FN")]
    F4E2M1,
}

/// What the bits of an element mean.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Truth,
    Signed,
    Unsigned,
    Float,
}

impl DType {
    /// All else about a type follows from this.
    #[inline(always)]
    fn format(self) -> (Kind, usize) {
        match self {
            Self::I1 => (Kind::Truth, 8),
            Self::I8 => (Kind::Signed, 8),
            Self::U8 => (Kind::Unsigned, 8),
            Self::I16 => (Kind::Signed, 16),
            Self::U16 => (Kind::Unsigned, 16),
            Self::I32 => (Kind::Signed, 32),
            Self::U32 => (Kind::Unsigned, 32),
            Self::I64 => (Kind::Signed, 64),
            Self::F4E2M1 => (Kind::Float, 4),
            Self::F6E3M2 | Self::F6E2M3 => (Kind::Float, 6),
            Self::F8E4M3 | Self::F8E5M2 => (Kind::Float, 8),
            Self::F16 | Self::Bf16 => (Kind::Float, 16),
            Self::F32 => (Kind::Float, 32),
            Self::F64 => (Kind::Float, 64),
        }
    }

    /// The bits of one element. A float of under a byte has the low bits of a byte to itself.
    #[inline]
    pub fn bits(self) -> usize {
        self.format().1
    }

    /// Bytes that one element takes in a tensor.
    #[inline]
    pub fn size(self) -> usize {
        self.bits().div_ceil(8)
    }

    /// The least and greatest value of an integer type; `None` for floats.
    #[inline(always)]
    pub fn range(self) -> Option<(i64, i64)> {
        match self.format() {
            (Kind::Truth, _) => Some((0, 1)),
            (Kind::Signed, bits) => Some((i64::MIN >> (64 - bits), i64::MAX >> (64 - bits))),
            (Kind::Unsigned, bits) => Some((0, i64::MAX >> (63 - bits))),
            (Kind::Float, _) => None,
        }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        self.format().0 == Kind::Float
    }

    /// The type in which products of this type are summed.
    pub fn of_sums(self) -> Self {
        match self.format() {
            (Kind::Float, 33..) => Self::F64,
            (Kind::Float, _) => Self::F32,
            (Kind::Truth | Kind::Signed | Kind::Unsigned, _) => Self::I32,
        }
    }

    /// The value that is greater than no other: where a maximum starts.
    pub fn lowest(self) -> Scalar {
        match (self.range(), self.minifloat_range()) {
            (Some((low, _)), _) => Scalar::Int(low),
            (_, Some((_, greatest))) if self != Self::F8E5M2 => Scalar::Float(-greatest),
            _ => Scalar::Float(f64::NEG_INFINITY),
        }
    }

    /// Whether this is a float of eight bits or fewer.
    pub fn is_minifloat(self) -> bool {
        self.is_float() && self.bits() <= 8
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One value. Every integer type fits `Int` and every float type fits `Float`, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scalar {
    Int(i64),
    Float(f64),
}

impl Scalar {
    /// The value in another type, by the rules of [`Expr::Cast`](crate::generic::Expr::Cast).
    #[inline(always)]
    pub fn cast(self, dtype: DType) -> Self {
        use DType::*;
        match dtype {
            I1 | I8 | U8 | I16 | U16 | I32 | U32 | I64 => {
                let (low, high) = dtype.range().unwrap_or_default();
                Self::Int(match self {
                    Self::Int(value) => (value.wrapping_sub(low) & high.wrapping_sub(low)).wrapping_add(low),
                    Self::Float(value) => (value as i64).clamp(low, high),
                })
            }
            F16 => Self::Float(f16::from_f32(self.as_odd_f32()).to_f64()),
            Bf16 => Self::Float(bf16::from_f32(self.as_odd_f32()).to_f32().into()),
            F32 => Self::Float(self.as_f32().into()),
            F64 => Self::Float(self.as_f64()),
            F8E4M3 | F8E5M2 | F6E3M2 | F6E2M3 | F4E2M1 => self.rounded_to(Minifloat::of(dtype)),
        }
    }

    /// The low bits are those of the value in a type: an integer wraps to it, and a float rounds.
    #[inline(always)]
    pub(crate) fn to_bits(self, dtype: DType) -> u64 {
        use DType::*;
        match dtype {
            F8E4M3 | F8E5M2 | F6E3M2 | F6E2M3 | F4E2M1 => Minifloat::of(dtype).nearest(self.as_f64()).into(),
            F16 => f16::from_f32(self.as_odd_f32()).to_bits().into(),
            Bf16 => bf16::from_f32(self.as_odd_f32()).to_bits().into(),
            F32 => self.as_f32().to_bits().into(),
            F64 => self.as_f64().to_bits(),
            I1 => self.as_i64() as u64 & 1,
            I8 | U8 | I16 | U16 | I32 | U32 | I64 => self.as_i64() as u64,
        }
    }

    /// Undoes [`Self::to_bits`].
    #[inline(always)]
    pub(crate) fn from_bits(bits: u64, dtype: DType) -> Self {
        use DType::*;
        match dtype {
            F8E4M3 | F8E5M2 | F6E3M2 | F6E2M3 | F4E2M1 => Self::Float(Minifloat::of(dtype).value(bits as u8)),
            F16 => Self::Float(f16::from_bits(bits as u16).to_f64()),
            Bf16 => Self::Float(f32::from_bits((bits as u32) << 16).into()),
            F32 => Self::Float(f32::from_bits(bits as u32).into()),
            F64 => Self::Float(f64::from_bits(bits)),
            I1 => Self::Int(bits as u8 as i64),
            I8 | U8 | I16 | U16 | I32 | U32 | I64 => Self::Int(bits as i64).cast(dtype),
        }
    }

    fn rounded_to(self, format: Minifloat) -> Self {
        Self::Float(format.value(format.nearest(self.as_f64())))
    }

    #[inline]
    fn as_f32(self) -> f32 {
        match self {
            Self::Int(value) => value as f32,
            Self::Float(value) => value as f32,
        }
    }

    /// Rounds an inexact value to the neighbour whose last bit is set, so that rounding again is not misled by a tie.
    fn as_odd_f32(self) -> f32 {
        let near = self.as_f32();
        let magnitude = match self {
            Self::Int(value) => Some(value.unsigned_abs().cmp(&(near.abs() as u64))),
            Self::Float(value) => value.abs().partial_cmp(&near.abs().into()),
        };
        match magnitude {
            Some(Ordering::Less) => f32::from_bits((near.to_bits() - 1) | 1),
            Some(Ordering::Greater) => f32::from_bits(near.to_bits() | 1),
            _ => near,
        }
    }

    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// A float is truncated towards zero and saturates.
    #[inline]
    pub fn as_i64(self) -> i64 {
        match self {
            Self::Int(value) => value,
            Self::Float(value) => value as i64,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(value) => value.fmt(f),
            Self::Float(value) => value.fmt(f),
        }
    }
}
