//! Dense tensors and their types.

use crate::{DType, Scalar};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A shape and an element type. The shape `[]` is a scalar.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TensorType {
    pub shape: Vec<usize>,
    pub dtype: DType,
}

impl TensorType {
    pub fn new(shape: impl Into<Vec<usize>>, dtype: DType) -> Self {
        Self { shape: shape.into(), dtype }
    }

    /// Saturates, so that a limit can be checked on any shape.
    pub fn elements(&self) -> usize {
        self.shape.iter().fold(1, |count, &extent| count.saturating_mul(extent))
    }

    pub fn bytes(&self) -> usize {
        self.elements().saturating_mul(self.dtype.size())
    }

    /// The distance in elements between neighbours along each axis.
    pub fn strides(&self) -> Vec<usize> {
        (1..=self.shape.len()).map(|next| self.shape[next..].iter().product()).collect()
    }

    /// The position along each axis of the element at a flat index.
    pub fn coordinates(&self, index: usize) -> Vec<usize> {
        self.strides().into_iter().zip(&self.shape).map(|(stride, extent)| index / stride % extent).collect()
    }

    /// Rows and columns when all axes but the last are taken together.
    pub fn as_matrix(&self) -> (usize, usize) {
        self.shape.split_last().map_or((1, 1), |(&columns, rows)| (rows.iter().product(), columns))
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape)
    }
}

/// Values in row-major order, as little-endian bytes. Clones share the bytes.
#[derive(Clone, Eq)]
pub struct Tensor {
    ty: TensorType,
    bytes: Bytes,
}

impl PartialEq for Tensor {
    /// Bytes that are shared are not read.
    fn eq(&self, other: &Self) -> bool {
        self.ty == other.ty && (std::ptr::eq(&*self.bytes, &*other.bytes) || self.bytes == other.bytes)
    }
}

impl Tensor {
    /// `None` unless there are exactly as many bytes as the type needs.
    pub fn from_bytes(ty: TensorType, bytes: impl Into<Bytes>) -> Option<Self> {
        let bytes = bytes.into();
        (bytes.len() == ty.bytes()).then_some(Self { ty, bytes })
    }

    /// Calls `value` for each flat index in order. Integers wrap to the type and floats round to it.
    pub fn from_fn(ty: TensorType, mut value: impl FnMut(usize) -> Scalar) -> Self {
        let mut bytes = Vec::with_capacity(ty.bytes());
        for index in 0..ty.elements() {
            let bits = value(index).to_bits(ty.dtype);
            match ty.dtype.size() {
                1 => bytes.push(bits as u8),
                2 => bytes.extend((bits as u16).to_le_bytes()),
                4 => bytes.extend((bits as u32).to_le_bytes()),
                _ => bytes.extend(bits.to_le_bytes()),
            }
        }
        Self { ty, bytes: bytes.into() }
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    pub fn shape(&self) -> &[usize] {
        &self.ty.shape
    }

    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The same values under another shape; `None` if the element counts differ.
    pub fn reshaped(&self, shape: impl Into<Vec<usize>>) -> Option<Self> {
        Self::from_bytes(TensorType::new(shape, self.ty.dtype), self.bytes.clone())
    }

    /// The element at a flat index.
    #[inline]
    pub fn get(&self, index: usize) -> Scalar {
        use DType::*;
        let bits = match self.ty.dtype {
            // The commonest take no second look at their type.
            I8 => return Scalar::Int((self.bytes[index] as i8).into()),
            F32 => return Scalar::Float(f32::from_le_bytes(self.element(index)).into()),
            I1 | U8 | F8E4M3 | F8E5M2 | F6E3M2 | F6E2M3 | F4E2M1 => self.bytes[index].into(),
            I16 | U16 | F16 | Bf16 => u16::from_le_bytes(self.element(index)).into(),
            I32 | U32 => u32::from_le_bytes(self.element(index)).into(),
            I64 | F64 => u64::from_le_bytes(self.element(index)),
        };
        Scalar::from_bits(bits, self.ty.dtype)
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.ty.elements()).map(|index| self.get(index))
    }

    #[inline]
    fn element<const SIZE: usize>(&self, index: usize) -> [u8; SIZE] {
        self.bytes.as_chunks().0[index]
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        write!(f, "{}:", self.ty)?;
        self.values().take(SHOWN).try_for_each(|value| write!(f, " {value}"))?;
        f.write_str(if self.ty.elements() > SHOWN { " ..." } else { "" })
    }
}
