//! ONNX's element types, constants and declared shapes.

use super::proto;
use crate::builder::Result;
use merlin_buffer::{DType, Scalar, Tensor, TensorType, limits};

pub fn dtype(code: i64) -> Result<DType> {
    Ok(match code {
        1 => DType::F32,
        2 => DType::U8,
        3 => DType::I8,
        4 => DType::U16,
        5 => DType::I16,
        6 => DType::I32,
        7 => DType::I64,
        9 => DType::I1,
        10 => DType::F16,
        11 => DType::F64,
        12 => DType::U32,
        16 => DType::Bf16,
        _ => return Err(format!("ONNX element type {code} is not supported")),
    })
}

/// A size or a count, small enough that the product of two cannot overflow.
pub fn extent(value: i64) -> Option<usize> {
    usize::try_from(value).ok().filter(|&value| value <= limits::ELEMENTS)
}

pub fn integers(shape: &[usize], values: &[i64]) -> Tensor {
    Tensor::from_fn(TensorType::new(shape, DType::I64), |index| Scalar::Int(values[index]))
}

/// Raw data is shared with the file's bytes, not copied.
pub fn constant(tensor: &proto::Tensor) -> Result<Tensor> {
    if tensor.is_external {
        return Err("its data is in another file; export the model with external_data=False".into());
    }
    let shape: Option<Vec<usize>> = tensor.dims.iter().copied().map(extent).collect();
    let shape = shape.ok_or_else(|| format!("{:?} is not a shape", tensor.dims))?;
    let ty = TensorType::new(shape, dtype(tensor.data_type.into())?);
    let bytes = tensor.raw_data.clone().unwrap_or_else(|| typed_data(tensor, ty.dtype).into());
    let found = bytes.len();
    Tensor::from_bytes(ty.clone(), bytes).ok_or_else(|| format!("{ty} takes {} bytes, but it has {found}", ty.bytes()))
}

/// Types narrower than 32 bits, the 16-bit floats among them, lie in the low bits of `int32_data`.
fn typed_data(tensor: &proto::Tensor, dtype: DType) -> Vec<u8> {
    match dtype {
        DType::F32 => tensor.float_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DType::F64 => tensor.double_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DType::I64 => tensor.int64_data.iter().flat_map(|value| value.to_le_bytes()).collect(),
        DType::U32 => tensor.uint64_data.iter().flat_map(|&value| (value as u32).to_le_bytes()).collect(),
        _ => tensor.int32_data.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect(),
    }
}

/// The type of a graph input. `given`, the shape of the user's data, fixes the sizes that the model leaves open.
pub fn input_type(input: &proto::ValueInfo, given: Option<&[usize]>) -> Result<TensorType> {
    let declared = tensor_type(input).ok_or("only tensors are supported")?;
    let dtype = dtype(declared.elem_type.into())?;
    let unknown = "its shape is not fixed; give a sample with --input";
    let Some(sizes) = sizes(declared) else {
        return Ok(TensorType::new(given.ok_or(unknown)?, dtype));
    };
    if let Some(shape) = sizes.iter().copied().collect::<Option<Vec<usize>>>() {
        return Ok(TensorType::new(shape, dtype));
    }
    let given = given.ok_or(unknown)?;
    // One more leading axis makes a set of samples.
    let sample = if given.len() == sizes.len() + 1 { &given[1..] } else { given };
    if !fits(&sizes, sample) {
        return Err(format!("the model takes the shape {}, not {given:?}", describe(&sizes)));
    }
    Ok(TensorType::new(sample, dtype))
}

/// Holds a computed output to as much of its type as the model declares.
pub fn check_output(output: &proto::ValueInfo, found: &TensorType) -> Result<()> {
    let Some(declared) = tensor_type(output) else { return Ok(()) };
    if let Some(dtype) = dtype(declared.elem_type.into()).ok().filter(|&dtype| dtype != found.dtype) {
        return Err(format!("it is declared as {dtype}, but the graph computes {found}"));
    }
    match sizes(declared).filter(|sizes| !fits(sizes, &found.shape)) {
        Some(sizes) => Err(format!("it is declared as {}, but the graph computes {found}", describe(&sizes))),
        None => Ok(()),
    }
}

fn tensor_type(value: &proto::ValueInfo) -> Option<&proto::TensorType> {
    value.ty.as_ref()?.tensor_type.as_ref()
}

/// Some exporters write an open size as -1, where others give it a name.
fn sizes(ty: &proto::TensorType) -> Option<Vec<Option<usize>>> {
    Some(ty.shape.as_ref()?.dim.iter().map(|dim| usize::try_from(dim.dim_value?).ok()).collect())
}

fn fits(sizes: &[Option<usize>], shape: &[usize]) -> bool {
    sizes.len() == shape.len() && sizes.iter().zip(shape).all(|(size, &extent)| size.is_none_or(|size| size == extent))
}

fn describe(sizes: &[Option<usize>]) -> String {
    let sizes: Vec<String> = sizes.iter().map(|size| size.map_or("?".into(), |size| size.to_string())).collect();
    format!("[{}]", sizes.join(", "))
}
