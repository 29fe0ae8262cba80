//! Operators that pick or place elements by their coordinates.
//!
//! An index that is out of range is refused if it is a constant, and otherwise fails one of the program's checks.

use super::Node;
use crate::builder::{Result, Value};
use crate::onnx::node::shape_of;
use merlin_buffer::checks::Rule;
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, NodeId};
use merlin_buffer::{DType, Scalar};
use std::ops::Range;

pub fn gather(node: &mut Node) -> Result<Value> {
    let data = node.any_input(0)?;
    let axis = node.axis("axis", 0, data.rank(), data.rank())?;
    let size = data.shape()[axis];
    let indices = indices(node, &[size])?;
    let shape = [&data.shape()[..axis], indices.shape(), &data.shape()[axis + 1..]].concat();
    let (inner, rank) = (axis + indices.rank(), shape.len());
    if let Some(only) = node.builder().constant_value(&indices).filter(|all| all.ty().elements() == 1) {
        let index = Affine::constant(only.get(0).as_i64().rem_euclid(size as i64));
        return node.builder().read_at(&data, &shape, [loops(0..axis), vec![index], loops(inner..rank)].concat());
    }
    let mut body = Body::default();
    let index = read_index(&mut body, &indices, loops(axis..inner), size);
    let at = [positions(&mut body, 0..axis), vec![index], positions(&mut body, inner..rank)].concat();
    look_up(node, &data, &shape, body, at)
}

pub fn gather_elements(node: &mut Node) -> Result<Value> {
    let (data, indices, axis) = along_an_axis(node)?;
    let rank = data.rank();
    let mut body = Body::default();
    let index = read_index(&mut body, &indices, loops(0..rank), data.shape()[axis]);
    let at = [positions(&mut body, 0..axis), vec![index], positions(&mut body, axis + 1..rank)].concat();
    look_up(node, &data, indices.shape(), body, at)
}

/// The data, the indices and the axis of an operator that has an index for each element.
pub fn along_an_axis(node: &mut Node) -> Result<(Value, Value, usize)> {
    let data = node.input(0)?;
    let (rank, axis) = (data.rank(), node.axis("axis", 0, data.rank(), data.rank())?);
    let indices = indices(node, &data.shape()[axis..=axis])?;
    if indices.rank() != rank || (0..rank).any(|other| other != axis && indices.shape()[other] > data.shape()[other]) {
        return Err(misfit(&indices, &data));
    }
    Ok((data, indices, axis))
}

pub fn gather_nd(node: &mut Node) -> Result<Value> {
    let (data, tuples) = (node.input(0)?, node.any_input(1)?);
    let batch = node.axis("batch_dims", 0, 0, data.rank())?;
    let (&depth, outer) = tuples.shape().split_last().ok_or_else(|| misfit(&tuples, &data))?;
    let sizes = data.shape().get(batch..batch + depth).filter(|_| outer.starts_with(&data.shape()[..batch]));
    let sizes = sizes.ok_or_else(|| misfit(&tuples, &data))?;
    let tuples = indices(node, sizes)?;
    let shape = [outer, &data.shape()[batch + depth..]].concat();
    let mut body = Body::default();
    let mut at = positions(&mut body, 0..batch);
    at.extend(read_tuple(&mut body, &tuples, 0..outer.len(), sizes));
    at.extend(positions(&mut body, outer.len()..shape.len()));
    look_up(node, &data, &shape, body, at)
}

pub fn one_hot(node: &mut Node) -> Result<Value> {
    let (indices, values) = (node.input(0)?, node.input(2)?);
    let depth = shape_of(&[node.constant_scalar(1)?.as_i64()])?[0];
    let rank = indices.rank() + 1;
    let axis = node.axis("axis", -1, rank, rank)?;
    let values = node.builder().view(&values, &[2])?;
    let mut body = Body::default();
    let index = read_index(&mut body, &indices, [loops(0..axis), loops(axis + 1..rank)].concat(), depth);
    let position = body.push(DType::I64, Expr::Index(axis));
    let is_hot = body.compare(Comparison::Eq, index, position);
    let [off, on] = [0, 1].map(|which| body.read(values.dtype(), &values.name, vec![Affine::constant(which)]));
    let element = body.select(is_hot, on, off);
    let shape = [&indices.shape()[..axis], &[depth], &indices.shape()[axis..]].concat();
    node.builder().generate(&shape, body.yielding(element))
}

pub fn trilu(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let (dtype, rank) = (input.dtype(), input.rank());
    let rows = rank.checked_sub(2).ok_or_else(|| format!("{} is not a matrix", input.ty))?;
    let mut body = Body::default();
    let diagonal = match node.optional_input(1)? {
        Some(diagonal) => {
            let diagonal = node.builder().view(&diagonal, &[])?;
            let diagonal = body.read(diagonal.dtype(), diagonal.name, Vec::new());
            body.cast(DType::I64, diagonal)
        }
        None => body.constant(DType::I64, Scalar::Int(0)),
    };
    let [row, column] = [rows, rows + 1].map(|axis| body.push(DType::I64, Expr::Index(axis)));
    let own = body.binary(Binary::Sub, column, row);
    let is_kept = body.compare(if node.int("upper", 1)? != 0 { Comparison::Ge } else { Comparison::Le }, own, diagonal);
    let element = body.read(dtype, &input.name, loops(0..rank));
    let zero = body.constant(dtype, Scalar::Int(0).cast(dtype));
    let element = body.select(is_kept, element, zero);
    node.builder().generate(input.shape(), body.yielding(element))
}

/// The second operand, whose elements index axes of these sizes in turn.
pub fn indices(node: &mut Node, sizes: &[usize]) -> Result<Value> {
    let indices = node.any_input(1)?;
    if !matches!(indices.dtype(), DType::I32 | DType::I64) {
        return Err(format!("the indices must be of i32 or i64, not {}", indices.ty));
    }
    let Some(last) = indices.rank().checked_sub(1).filter(|_| sizes.iter().any(|&size| size != sizes[0])) else {
        sizes.first().map(|&size| node.builder().require(&indices, within(size))).transpose()?;
        return Ok(indices);
    };
    for (&size, part) in sizes.iter().zip(0..) {
        let at = [loops(0..last), vec![Affine::constant(part)]].concat();
        let column = node.builder().read_at(&indices, &indices.shape()[..last], at)?;
        node.builder().fold(&column);
        node.builder().require(&column, within(size))?;
    }
    Ok(indices)
}

/// A negative index counts from the end.
pub fn within(size: usize) -> Rule {
    Rule::IndexRange([-(size as i64), size as i64 - 1])
}

/// An index as an i64. A negative one counts back from `size`.
fn read_index(body: &mut Body, indices: &Value, at: Vec<Affine>, size: usize) -> NodeId {
    let index = body.read(indices.dtype(), &indices.name, at);
    let index = body.cast(DType::I64, index);
    let [zero, size] = [0, size as i64].map(|value| body.constant(DType::I64, Scalar::Int(value)));
    let is_negative = body.compare(Comparison::Lt, index, zero);
    let from_end = body.binary(Binary::Add, index, size);
    body.select(is_negative, from_end, index)
}

/// The indices along the last axis of `tuples`, whose other axes follow the loops `outer`.
fn read_tuple(body: &mut Body, tuples: &Value, outer: Range<usize>, sizes: &[usize]) -> Vec<NodeId> {
    let at = |part| [loops(outer.clone()), vec![Affine::constant(part)]].concat();
    sizes.iter().zip(0..).map(|(&size, part)| read_index(body, tuples, at(part), size)).collect()
}

pub fn look_up(node: &mut Node, data: &Value, shape: &[usize], mut body: Body, at: Vec<NodeId>) -> Result<Value> {
    let element = body.push(data.dtype(), Expr::Lookup { tensor: data.name.clone(), at });
    node.builder().generate(shape, body.yielding(element))
}

fn loops(range: Range<usize>) -> Vec<Affine> {
    range.map(Affine::of_loop).collect()
}

pub fn positions(body: &mut Body, range: Range<usize>) -> Vec<NodeId> {
    range.map(|axis| body.push(DType::I64, Expr::Index(axis))).collect()
}

pub fn misfit(indices: &Value, data: &Value) -> String {
    format!("the indices {} do not fit {}", indices.ty, data.ty)
}
