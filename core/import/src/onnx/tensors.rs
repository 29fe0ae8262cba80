//! ONNX's element types and constants.

use super::proto;
use crate::builder::{Result, check_shape};
use crate::file::allocate;
use merlin_buffer::{DType, Scalar, Tensor, TensorType, limits};

const ELEMENT_TYPES: [(i32, DType); 12] = [
    (1, DType::F32),
    (2, DType::U8),
    (3, DType::I8),
    (4, DType::U16),
    (5, DType::I16),
    (6, DType::I32),
    (7, DType::I64),
    (9, DType::I1),
    (10, DType::F16),
    (11, DType::F64),
    (12, DType::U32),
    (16, DType::Bf16),
];

pub fn dtype(code: i64) -> Result<DType> {
    let found = ELEMENT_TYPES.into_iter().find(|&(known, _)| i64::from(known) == code);
    found.map(|(_, dtype)| dtype).ok_or_else(|| format!("ONNX element type {code} is not supported"))
}

fn code(dtype: DType) -> i32 {
    ELEMENT_TYPES.into_iter().find(|&(_, known)| known == dtype).map_or(0, |(code, _)| code)
}

impl proto::Tensor {
    pub fn new(name: &str, value: &Tensor) -> Self {
        let dims = value.shape().iter().map(|&extent| extent as i64).collect();
        let raw_data = Some(value.bytes().clone());
        Self { dims, data_type: code(value.dtype()), name: name.into(), raw_data, ..Self::default() }
    }
}

impl proto::ValueInfo {
    /// A value whose shape is not declared.
    pub fn new(name: &str, dtype: Option<DType>) -> Self {
        let tensor_type = dtype.map(|dtype| proto::TensorType { elem_type: code(dtype), shape: None });
        Self { name: name.into(), ty: tensor_type.map(|ty| proto::Type { tensor_type: Some(ty) }) }
    }
}

/// A size or a count, small enough that the product of two cannot overflow.
pub fn extent(value: i64) -> Option<usize> {
    usize::try_from(value).ok().filter(|&value| value <= limits::ELEMENTS)
}

pub fn integers(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::from_fn(TensorType::new(shape, DType::I64), |index| Scalar::Int(values[index]))
}

/// Raw data is shared with the message, not copied.
pub fn constant(tensor: &proto::Tensor) -> Result<Tensor> {
    let shape: Option<Vec<usize>> = tensor.dims.iter().copied().map(extent).collect();
    let shape = shape.ok_or_else(|| format!("{:?} is not a shape", tensor.dims))?;
    let ty = TensorType::new(shape, dtype(tensor.data_type.into())?);
    check_shape(&ty)?;
    let bytes = match &tensor.raw_data {
        Some(raw) => raw.clone(),
        None => typed_data(tensor, ty.dtype)?.into(),
    };
    let found = bytes.len();
    Tensor::from_bytes(ty.clone(), bytes).ok_or_else(|| format!("{ty} takes {} bytes, but it has {found}", ty.bytes()))
}

/// The value of an attribute that lists numbers.
pub fn list<T: Copy, const N: usize>(dtype: DType, values: &[T], encode: fn(T) -> [u8; N]) -> Result<Tensor> {
    let list = Tensor::from_bytes(TensorType::new([values.len()], dtype), low_bytes(values, dtype.size(), encode)?);
    Ok(list.expect("each value has the size of its type"))
}

fn low_bytes<T: Copy, const N: usize>(values: &[T], size: usize, encode: fn(T) -> [u8; N]) -> Result<Vec<u8>> {
    let mut bytes = allocate(values.len() * size).map_err(|error| error.to_string())?;
    values.iter().for_each(|&value| bytes.extend_from_slice(&encode(value)[..size]));
    Ok(bytes)
}

/// Types narrower than 32 bits, the 16-bit floats among them, lie in the low bits of `int32_data`.
fn typed_data(tensor: &proto::Tensor, dtype: DType) -> Result<Vec<u8>> {
    match dtype {
        DType::F32 => low_bytes(&tensor.float_data, dtype.size(), f32::to_le_bytes),
        DType::F64 => low_bytes(&tensor.double_data, dtype.size(), f64::to_le_bytes),
        DType::I64 => low_bytes(&tensor.int64_data, dtype.size(), i64::to_le_bytes),
        DType::U32 => low_bytes(&tensor.uint64_data, dtype.size(), u64::to_le_bytes),
        _ => low_bytes(&tensor.int32_data, dtype.size(), i32::to_le_bytes),
    }
}
