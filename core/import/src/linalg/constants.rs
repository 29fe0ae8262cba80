//! The values of attributes: numbers, `dense` and `dense_resource`.

use super::types;
use crate::builder::Result;
use bytes::Bytes;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use merlin_mlir::{Attribute, Document};

/// A blob starts with its alignment.
const BLOB_HEADER_BYTES: usize = 4;

pub enum Constant {
    Scalar(DType, Scalar),
    Splat(TensorType, Scalar),
    Dense(Tensor),
}

pub fn read(attribute: &Attribute, resources: &Document) -> Result<Constant> {
    let (value, ty) = match attribute {
        Attribute::Bool(_) => return Ok(Constant::Scalar(DType::I1, number(attribute, DType::I1)?)),
        Attribute::Typed(value, ty) => (&**value, types::fixed(ty, [])?),
        _ => return Err(not_stored()),
    };
    match value {
        Attribute::Number(_) => Ok(Constant::Scalar(ty.dtype, number(value, ty.dtype)?)),
        Attribute::Dense(Some(elements)) => match &**elements {
            Attribute::String(text) if ty.dtype == DType::I1 => truth_values(ty, hexadecimal(text)?),
            Attribute::String(text) => dense(ty, hexadecimal(text)?),
            splat => number(splat, ty.dtype).map(|value| Constant::Splat(ty, value)),
        },
        Attribute::Dense(None) => Ok(Constant::Splat(ty, Scalar::Int(0))),
        Attribute::DenseResource(name) => {
            let missing = || format!("the file has no data for the resource {name}; export it without eliding weights");
            let blob = hexadecimal(resources.resource(name).ok_or_else(missing)?)?;
            dense(ty, blob.slice(BLOB_HEADER_BYTES.min(blob.len())..))
        }
        _ => Err(not_stored()),
    }
}

fn not_stored() -> String {
    "the value is not a number, `dense` or `dense_resource`; export the model with its weights in the file".into()
}

fn number(attribute: &Attribute, dtype: DType) -> Result<Scalar> {
    let value = match attribute {
        Attribute::Bool(value) => Some(Scalar::Int((*value).into())),
        Attribute::Number(text) if dtype.is_float() => match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok().and_then(|bits| {
                let bytes = bits.to_le_bytes()[..dtype.size()].to_vec();
                Some(Tensor::from_bytes(TensorType::new([], dtype), bytes)?.get(0))
            }),
            None => text.parse().ok().map(Scalar::Float),
        },
        _ => attribute.as_i64().map(Scalar::Int),
    };
    value.map(|value| value.cast(dtype)).ok_or_else(|| format!("the constant is not an {dtype}"))
}

fn dense(ty: TensorType, bytes: Bytes) -> Result<Constant> {
    let wrong = format!("the constant has {} bytes, but {ty} takes {}", bytes.len(), ty.bytes());
    Tensor::from_bytes(ty, bytes).map(Constant::Dense).ok_or(wrong)
}

/// `dense` packs them eight to a byte.
fn truth_values(ty: TensorType, bytes: Bytes) -> Result<Constant> {
    if bytes.len() != ty.elements().div_ceil(8) {
        return dense(ty, bytes);
    }
    Ok(Constant::Dense(Tensor::from_fn(ty, |index| Scalar::Int((bytes[index / 8] >> (index % 8)).into()))))
}

fn hexadecimal(text: &str) -> Result<Bytes> {
    let bytes = hex::decode(text.trim_start_matches("0x"));
    bytes.map(Bytes::from).map_err(|error| format!("the constant's data is damaged: {error}"))
}
