//! Element types and single values.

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
    // Programs may name these so that we can refuse them by name; nothing computes with them.
    #[serde(rename = "f8E4M3FN")]
    F8E4M3,
    #[serde(rename = "f8E5M2")]
    F8E5M2,
    #[serde(rename = "f6E3M2FN")]
    F6E3M2,
    #[serde(rename = "f6E2M3FN")]
    F6E2M3,
    #[serde(rename = "f4E2M1FN")]
    F4E2M1,
}

impl DType {
    /// Bytes that one element takes in memory.
    pub fn size(self) -> usize {
        match self {
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::F64 => 8,
            _ => 1,
        }
    }

    /// The least and greatest value of an integer type; `None` for floats.
    #[inline]
    pub fn range(self) -> Option<(i64, i64)> {
        Some(match self {
            Self::I1 => (0, 1),
            Self::I8 => (i8::MIN.into(), i8::MAX.into()),
            Self::U8 => (0, u8::MAX.into()),
            Self::I16 => (i16::MIN.into(), i16::MAX.into()),
            Self::U16 => (0, u16::MAX.into()),
            Self::I32 => (i32::MIN.into(), i32::MAX.into()),
            Self::U32 => (0, u32::MAX.into()),
            Self::I64 => (i64::MIN, i64::MAX),
            _ => return None,
        })
    }

    pub fn is_float(self) -> bool {
        self.range().is_none()
    }

    /// The type in which products of this type are summed.
    pub fn of_sums(self) -> Self {
        match self {
            Self::F64 => Self::F64,
            _ if self.is_float() => Self::F32,
            _ => Self::I32,
        }
    }

    /// The value that is greater than no other: where a maximum starts.
    pub fn lowest(self) -> Scalar {
        self.range().map_or(Scalar::Float(f64::NEG_INFINITY), |(low, _)| Scalar::Int(low))
    }

    /// Whether this is a float of eight bits or fewer, which parses but does not run.
    pub fn is_minifloat(self) -> bool {
        self.is_float() && self.size() == 1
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
        match (self, dtype.range()) {
            (Self::Int(value), Some((low, high))) => {
                Self::Int((value.wrapping_sub(low) & high.wrapping_sub(low)).wrapping_add(low))
            }
            (Self::Float(value), Some((low, high))) => Self::Int((value as i64).clamp(low, high)),
            (_, None) => Self::Float(match dtype {
                DType::F32 => self.as_f32().into(),
                DType::F16 => f16::from_f32(self.as_odd_f32()).to_f64(),
                DType::Bf16 => bf16::from_f32(self.as_odd_f32()).to_f64(),
                _ => self.as_f64(),
            }),
        }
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
