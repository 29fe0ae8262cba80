//! Declarations and their values: a nested list, base64, or the index of a detached payload.

use super::fields::{Fields, Result};
use crate::{DType, Declaration, Role, Scalar, Tensor, TensorType};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::{Value, json};

const BASE64: &str = "data_b64";
const PAYLOAD: &str = "data_payload";

pub(super) fn read(value: Value, payloads: &[Bytes]) -> Result<Declaration> {
    let mut fields = Fields::of(value)?;
    let ty = TensorType { shape: fields.need("shape")?, dtype: fields.need("dtype")? };
    let packed = |key: &str, bytes: Bytes| {
        let found = bytes.len();
        Tensor::from_bytes(ty.clone(), bytes)
            .ok_or_else(|| format!("`{key}` holds {found} bytes, but {ty} takes {}", ty.bytes()))
    };
    let data = match (fields.take("data")?, fields.take::<String>(BASE64)?, fields.take::<usize>(PAYLOAD)?) {
        (None, None, None) => None,
        (Some(list), None, None) => Some(from_list(&ty, list).map_err(|cause| format!("`data`: {cause}"))?),
        (None, Some(text), None) => {
            Some(packed(BASE64, BASE64_STANDARD.decode(text).map_err(|error| format!("`{BASE64}`: {error}"))?.into())?)
        }
        (None, None, Some(index)) => {
            let bytes = payloads.get(index).ok_or_else(|| format!("`{PAYLOAD}`: there is no payload {index}"))?;
            Some(packed(PAYLOAD, bytes.clone())?)
        }
        _ => return Err(format!("only one of `data`, `{BASE64}` and `{PAYLOAD}` may be given")),
    };
    Ok(Declaration { ty, role: fields.take("role")?, data, extra: fields.0 })
}

pub(super) fn write(tensor: &Declaration, payloads: Option<&mut Vec<Bytes>>) -> Value {
    let mut fields = Fields::default();
    fields.put("shape", &tensor.ty.shape);
    fields.put("dtype", tensor.ty.dtype);
    fields.put("role", tensor.role);
    let is_listable = |data: &Tensor| {
        let is_plain = tensor.role != Some(Role::Constant) && data.ty().elements() > 0;
        is_plain && data.values().all(|value| value.as_f64().is_finite() && fits(value, data.dtype()))
    };
    match (&tensor.data, payloads) {
        (None, _) => {}
        (Some(data), Some(payloads)) => {
            fields.put(PAYLOAD, payloads.len());
            payloads.push(data.bytes().clone());
        }
        (Some(data), None) if is_listable(data) => fields.put("data", to_list(data.shape(), &mut data.values())),
        (Some(data), None) => fields.put(BASE64, BASE64_STANDARD.encode(data.bytes())),
    }
    fields.with(&tensor.extra).into()
}

/// Whether a written declaration holds its values in a form that upstream does not know.
pub(super) fn is_packed(written: &Value) -> bool {
    written.get(BASE64).or(written.get(PAYLOAD)).is_some()
}

fn to_list(shape: &[usize], values: &mut impl Iterator<Item = Scalar>) -> Value {
    match shape.split_first() {
        Some((&extent, inner)) => (0..extent).map(|_| to_list(inner, values)).collect(),
        None => json!(values.next()),
    }
}

fn from_list(ty: &TensorType, list: Value) -> Result<Tensor> {
    let mut values = Vec::new();
    flatten(list, &mut values)?;
    if values.len() != ty.elements() {
        return Err(format!("{} values are given, but {ty} has {}", values.len(), ty.elements()));
    }
    match values.iter().find(|&&value| !fits(value, ty.dtype)) {
        Some(value) => Err(format!("{value} is not a value of type {}", ty.dtype)),
        None => Ok(Tensor::from_fn(ty.clone(), |index| values[index])),
    }
}

fn fits(value: Scalar, dtype: DType) -> bool {
    dtype.is_float() || value.cast(dtype).as_f64() == value.as_f64()
}

fn flatten(value: Value, values: &mut Vec<Scalar>) -> Result<()> {
    match value {
        Value::Array(list) => list.into_iter().try_for_each(|item| flatten(item, values)),
        _ => serde_json::from_value(value).map(|value| values.push(value)).map_err(|error| error.to_string()),
    }
}
