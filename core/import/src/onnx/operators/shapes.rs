//! Operators that make, measure or reshape tensors without moving their elements.

use super::Node;
use crate::builder::{Result, Value};
use crate::onnx::node::{axes_of, shape_of};
use crate::onnx::proto::AttributeKind::{Floats, Ints};
use crate::onnx::tensors::{extent, integers, list};
use merlin_buffer::generic::Affine;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

pub fn constant(node: &mut Node) -> Result<Value> {
    let [attribute] = node.proto.attribute.as_slice() else { return Err("it must have one attribute".into()) };
    let value = match attribute.name.as_str() {
        name @ "value_int" => integers(&[], &[node.int(name, 0)?]),
        name @ "value_float" => {
            let value = node.float(name, 0.0)?;
            Tensor::from_fn(TensorType::new([], DType::F32), |_| Scalar::Float(value.into()))
        }
        name @ "value_ints" => list(DType::I64, node.listed(name, Ints, |it| &it.ints)?, i64::to_le_bytes)?,
        name @ "value_floats" => list(DType::F32, node.listed(name, Floats, |it| &it.floats)?, f32::to_le_bytes)?,
        name => node.tensor(name)?.ok_or("attribute 'value' is missing")?,
    };
    Ok(node.builder().unnamed_constant(value))
}

pub fn shape(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let rank = input.rank() as i64;
    let bound = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let sizes = input.shape().get(bound(node.int("start", 0)?)..bound(node.int("end", rank)?)).unwrap_or_default();
    let sizes: Vec<i64> = sizes.iter().map(|&size| size as i64).collect();
    Ok(node.builder().unnamed_constant(integers(&[sizes.len()], &sizes)))
}

pub fn size(node: &mut Node) -> Result<Value> {
    let count = node.any_input(0)?.ty.elements();
    Ok(node.builder().unnamed_constant(integers(&[], &[count as i64])))
}

pub fn constant_of_shape(node: &mut Node) -> Result<Value> {
    let shape = shape_of(&node.constant_ints(0)?)?;
    let (dtype, fill) = match node.tensor("value")? {
        Some(value) if value.ty().elements() == 1 => (value.dtype(), value.get(0)),
        Some(value) => return Err(format!("attribute 'value' must have one element, unlike {}", value.ty())),
        None => (DType::F32, Scalar::Float(0.0)),
    };
    node.builder().tabulate(&shape, |nest| nest.constant(dtype, fill))
}

pub fn range(node: &mut Node) -> Result<Value> {
    let dtype = node.input(0)?.dtype();
    let mut operand = |index| node.constant_scalar(index).map(|value| value.cast(dtype));
    let (start, limit, delta) = (operand(0)?, operand(1)?, operand(2)?);
    let span = match (start, limit) {
        (Scalar::Int(start), Scalar::Int(limit)) => (i128::from(limit) - i128::from(start)) as f64,
        _ => Scalar::Float(limit.as_f64() - start.as_f64()).cast(dtype).as_f64(),
    };
    let count = (span / delta.as_f64()).ceil();
    let count = extent(count.max(0.0) as i64).filter(|_| count.is_finite());
    let count = count.ok_or_else(|| format!("there are too many steps of {delta} from {start} to {limit}"))?;
    let working = if dtype.is_float() { dtype.of_sums() } else { dtype };
    node.builder().tabulate(&[count], |nest| {
        let [start, delta] = [start, delta].map(|value| nest.constant(working, value));
        (start + nest.index(0).cast(working) * delta).cast(dtype)
    })
}

pub fn flatten(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let (rows, columns) = input.shape().split_at(node.axis("axis", 1, input.rank(), input.rank() + 1)?);
    node.builder().view(&input, &[rows, columns].map(|sizes| TensorType::new(sizes, input.dtype()).elements()))
}

pub fn reshape(node: &mut Node) -> Result<Value> {
    let (input, wanted) = (node.any_input(0)?, node.constant_ints(1)?);
    let misfit = || format!("cannot reshape {} to {wanted:?}", input.ty);
    let zero_copies = !node.flag("allowzero")?;
    let open = wanted.iter().position(|&size| size == -1);
    let sizes = wanted.iter().enumerate().map(|(axis, &size)| match size {
        0 if zero_copies => input.shape().get(axis).copied(),
        _ if open == Some(axis) => Some(1),
        _ => extent(size),
    });
    let mut shape: Vec<usize> = sizes.collect::<Option<_>>().ok_or_else(misfit)?;
    if let Some(axis) = open {
        let others = TensorType::new(shape.clone(), input.dtype()).elements();
        shape[axis] = input.ty.elements().checked_div(others).ok_or_else(misfit)?;
    }
    node.builder().view(&input, &shape)
}

pub fn squeeze(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let axes = match node.ints_or_input("axes", 1)?.filter(|axes| !axes.is_empty()) {
        Some(axes) => axes_of(&axes, input.rank())?,
        None => (0..input.rank()).filter(|&axis| input.shape()[axis] == 1).collect(),
    };
    if let Some(axis) = axes.iter().find(|&&axis| input.shape()[axis] != 1) {
        return Err(format!("axis {axis} of {} is not of size 1", input.ty));
    }
    let kept = (0..input.rank()).filter(|axis| !axes.contains(axis));
    node.builder().view(&input, &kept.map(|axis| input.shape()[axis]).collect::<Vec<_>>())
}

pub fn unsqueeze(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let axes = node.ints_or_input("axes", 1)?.ok_or("the axes are missing")?;
    let mut axes = axes_of(&axes, input.rank() + axes.len())?;
    axes.sort_unstable();
    let mut shape = input.shape().to_vec();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    node.builder().view(&input, &shape)
}

pub fn transpose(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let order = permutation(node, input.rank())?;
    node.builder().transpose(&input, &order)
}

pub fn permutation(node: &Node, rank: usize) -> Result<Vec<usize>> {
    Ok(node.sizes("perm", 0)?.unwrap_or_else(|| (0..rank).rev().collect()))
}

pub fn expand(node: &mut Node) -> Result<Value> {
    let (input, wanted) = (node.any_input(0)?, shape_of(&node.constant_ints(1)?)?);
    let rank = input.rank().max(wanted.len());
    let mut shape = [vec![1; rank - wanted.len()], wanted.clone()].concat();
    let mut at = Vec::new();
    for (&size, axis) in input.shape().iter().zip(rank - input.rank()..) {
        if shape[axis] == 1 {
            shape[axis] = size;
        } else if size != 1 && size != shape[axis] {
            return Err(format!("cannot expand {} to {wanted:?}", input.ty));
        }
        at.push(if size == shape[axis] { Affine::of_loop(axis) } else { Affine::constant(0) });
    }
    if TensorType::new(shape.clone(), input.dtype()).elements() == input.ty.elements() {
        return node.builder().view(&input, &shape);
    }
    node.builder().read_at(&input, &shape, at)
}

/// In inference nothing is dropped.
pub fn dropout(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let is_training = node.input_name(2).is_some() && node.constant_scalar(2)?.as_i64() != 0;
    if is_training && (node.input_name(1).is_none() || node.constant_scalar(1)?.as_f64() != 0.0) {
        return Err("it drops values at random; export the model in evaluation mode".into());
    }
    if node.wants_output(1) {
        let mask = node.builder().tabulate(input.shape(), |nest| nest.constant(DType::I1, Scalar::Int(1)))?;
        node.define_output(1, mask)?;
    }
    Ok(input)
}
