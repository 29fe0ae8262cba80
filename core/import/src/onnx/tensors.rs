//! ONNX's element types and constants.

use super::proto;
use crate::builder::{Result, check_shape, check_table};
use crate::file::allocate;
use merlin_buffer::{DType, Scalar, Tensor, TensorType, limits};

const ELEMENT_TYPES: [(i32, DType); 14] = [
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
    (17, DType::F8E4M3),
    (19, DType::F8E5M2),
];

/// `uint4` and `int4`, which are held in these types.
const NIBBLE_TYPES: [(i32, DType); 2] = [(21, DType::U8), (22, DType::I8)];

/// The type that holds one element, if the code is that of a 4-bit integer.
pub fn nibble_type(code: i64) -> Option<DType> {
    NIBBLE_TYPES.into_iter().find(|&(known, _)| i64::from(known) == code).map(|(_, dtype)| dtype)
}

/// 4-bit integers, two to a byte with the first in its low half.
#[derive(Clone)]
pub struct Nibbles {
    pub packed: Tensor,
    /// Of the values, with a byte for each.
    pub ty: TensorType,
}

impl Nibbles {
    /// `None` for a tensor of another type.
    pub fn of(tensor: &proto::Tensor) -> Result<Option<Self>> {
        let Some(dtype) = nibble_type(tensor.data_type.into()) else { return Ok(None) };
        let ty = checked_type(&tensor.dims, dtype)?;
        let packed = data(tensor, TensorType::new([ty.elements().div_ceil(2)], DType::U8))?;
        Ok(Some(Self { packed, ty }))
    }

    pub fn get(&self, index: usize) -> i8 {
        let byte = self.packed.bytes()[index / 2] << (4 - index % 2 * 4);
        if self.ty.dtype == DType::I8 { byte as i8 >> 4 } else { (byte >> 4) as i8 }
    }
}

pub fn dtype(code: i64) -> Result<DType> {
    let found = ELEMENT_TYPES.into_iter().find(|&(known, _)| i64::from(known) == code);
    found.map(|(_, dtype)| dtype).ok_or_else(|| format!("ONNX element type {code} is not supported"))
}

fn code(dtype: DType) -> i32 {
    ELEMENT_TYPES.into_iter().find(|&(_, known)| known == dtype).map_or(0, |(code, _)| code)
}

impl proto::Tensor {
    pub fn dtype(&self) -> Result<DType> {
        dtype(self.data_type.into())
    }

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

/// Raw data is shared with the message, not copied. 4-bit integers get a byte each.
pub fn constant(tensor: &proto::Tensor) -> Result<Tensor> {
    match Nibbles::of(tensor)? {
        Some(nibbles) => Ok(Tensor::from_fn(nibbles.ty.clone(), |index| Scalar::Int(nibbles.get(index).into()))),
        None => data(tensor, checked_type(&tensor.dims, dtype(tensor.data_type.into())?)?),
    }
}

/// The tensor with its zeros written out.
pub fn dense(sparse: &proto::SparseTensor) -> Result<proto::Tensor> {
    let (values, indices) = sparse.values.as_ref().zip(sparse.indices.as_ref()).ok_or("it lacks values or indices")?;
    let (name, values, indices) = (&values.name, constant(values)?, constant(indices)?);
    let (ty, count) = (checked_type(&sparse.dims, values.dtype())?, values.ty().elements());
    check_table(&ty)?;
    let (extents, strides) = match *indices.shape() {
        [listed] if listed == count => (vec![ty.elements()], vec![1]),
        [listed, rank] if (listed, rank) == (count, ty.shape.len()) => (ty.shape.clone(), ty.strides()),
        _ => return Err(format!("the indices {} do not fit {count} values of {ty}", indices.ty())),
    };
    let (mut bytes, size) = (vec![0; ty.bytes()], ty.dtype.size());
    for (number, value) in values.bytes().chunks(size).enumerate() {
        let along = |axis: usize| {
            let index = extent(indices.get(number * extents.len() + axis).as_i64()).filter(|&it| it < extents[axis]);
            index.map(|index| index * strides[axis]).ok_or_else(|| format!("value {number} lies outside {ty}"))
        };
        bytes[(0..extents.len()).map(along).sum::<Result<usize>>()? * size..][..size].copy_from_slice(value);
    }
    Ok(proto::Tensor::new(name, &Tensor::from_bytes(ty, bytes).expect("the size is that of the type")))
}

fn checked_type(dims: &[i64], dtype: DType) -> Result<TensorType> {
    let shape: Option<Vec<usize>> = dims.iter().copied().map(extent).collect();
    let ty = TensorType::new(shape.ok_or_else(|| format!("{dims:?} is not a shape"))?, dtype);
    check_shape(&ty).map(|()| ty)
}

fn data(tensor: &proto::Tensor, ty: TensorType) -> Result<Tensor> {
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
