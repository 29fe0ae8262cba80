//! Operators that name, reshape or reorder elements without computing.

use super::Node;
use crate::builder::{Result, Value};
use crate::onnx::tensors::extent;
use merlin_buffer::{DType, TensorType};

pub fn constant(node: &mut Node) -> Result<Value> {
    let value = node.tensor("value")?.ok_or("attribute 'value' is missing")?;
    Ok(node.builder().unnamed_constant(value))
}

pub fn flatten(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    let (rows, columns) = input.shape().split_at(node.axis("axis", 1, input.rank(), input.rank() + 1)?);
    node.builder().view(&input, &[rows.iter().product(), columns.iter().product()])
}

pub fn reshape(node: &mut Node) -> Result<Value> {
    let (input, wanted) = (node.input(0)?, node.constant_input(1)?);
    if wanted.dtype() != DType::I64 {
        return Err(format!("the shape must be of i64, not {}", wanted.ty()));
    }
    let wanted: Vec<i64> = wanted.values().map(|size| size.as_i64()).collect();
    let zero_copies = !node.flag("allowzero")?;
    let open = wanted.iter().position(|&size| size == -1);
    let sizes = wanted.iter().enumerate().map(|(axis, &size)| match size {
        0 if zero_copies => input.shape().get(axis).copied(),
        _ if open == Some(axis) => Some(1),
        _ => extent(size).filter(|&size| size > 0),
    });
    let mut shape: Vec<usize> =
        sizes.collect::<Option<_>>().ok_or_else(|| format!("cannot reshape {} to {wanted:?}", input.ty))?;
    if let Some(axis) = open {
        shape[axis] = input.ty.elements() / TensorType::new(shape.clone(), input.dtype()).elements();
    }
    node.builder().view(&input, &shape)
}

pub fn transpose(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    let order = node.sizes("perm", 0)?.unwrap_or_else(|| (0..input.rank()).rev().collect());
    node.builder().transpose(&input, &order)
}
