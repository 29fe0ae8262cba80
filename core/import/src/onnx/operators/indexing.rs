//! Operators that pick or place elements by their coordinates.
//!
//! An index that is out of range is refused if it is a constant, and otherwise fails one of the program's checks.

use super::Node;
use crate::builder::{Result, Value};
use crate::onnx::node::shape_of;
use merlin_buffer::checks::Rule;
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, NodeId};
use merlin_buffer::op::Update;
use merlin_buffer::{DType, Op, Scalar, Tensor, TensorType, limits};
use std::ops::Range;

const MOST_SCATTER_STEPS: usize = 1 << 30;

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
    let data = node.input(0)?;
    let (rank, axis) = (data.rank(), node.axis("axis", 0, data.rank(), data.rank())?);
    let indices = indices(node, &data.shape()[axis..=axis])?;
    if indices.rank() != rank || (0..rank).any(|other| other != axis && indices.shape()[other] > data.shape()[other]) {
        return Err(misfit(&indices, &data));
    }
    let mut body = Body::default();
    let index = read_index(&mut body, &indices, loops(0..rank), data.shape()[axis]);
    let at = [positions(&mut body, 0..axis), vec![index], positions(&mut body, axis + 1..rank)].concat();
    look_up(node, &data, indices.shape(), body, at)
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

/// With a reduction, each element searches all the index tuples for its own coordinates.
pub fn scatter_nd(node: &mut Node) -> Result<Value> {
    let (data, tuples, updates) = (node.input(0)?, node.any_input(1)?, node.any_input(2)?);
    let (&depth, outer) = tuples.shape().split_last().ok_or_else(|| misfit(&tuples, &data))?;
    let (sizes, slice) = data.shape().split_at_checked(depth).ok_or_else(|| misfit(&tuples, &data))?;
    let (dtype, rank) = (data.dtype(), data.rank());
    let expected = TensorType::new([outer, slice].concat(), dtype);
    if updates.ty != expected {
        return Err(format!("the updates must be {expected}, not {}", updates.ty));
    }
    let combine = match node.string("reduction")?.as_deref() {
        None | Some("none") => None,
        Some("add") if dtype == DType::I1 => Some(Binary::Or),
        Some("add") => Some(Binary::Add),
        Some("mul") => Some(Binary::Mul),
        Some("max") => Some(Binary::Max),
        Some("min") => Some(Binary::Min),
        Some("mean") => return Err("the reduction 'mean' is not supported; scatter sums and divide them".into()),
        Some(other) => return Err(format!("attribute 'reduction' has the unknown value '{other}'")),
    };
    let count = TensorType::new(outer, dtype).elements();
    if count == 0 {
        return Ok(data);
    }
    let is_update = combine.is_none() && depth > 0 && rank < limits::RANK;
    if !is_update && count.saturating_mul(data.ty.elements()) > MOST_SCATTER_STEPS {
        return Err(format!("{count} updates of {} are too many; use Concat or Where for this", data.ty));
    }
    let tuples = indices(node, sizes)?;
    let tuples = node.builder().view(&tuples, &[count, depth])?;
    if is_update {
        let builder = node.builder();
        let extents = Tensor::from_fn(TensorType::new([depth], DType::I64), |axis| Scalar::Int(sizes[axis] as i64));
        let extents = builder.unnamed_constant(extents);
        let starts = builder.formula([&tuples, &extents], |[index, extent]| {
            let index = index.cast(DType::I64);
            index.is(Comparison::Lt, 0.0).select(index + extent, index)
        })?;
        let slices = builder.view(&updates, &[&[count], &vec![1; depth][..], slice].concat())?;
        return builder.push(Op::Update(Update { base: data.name, slices: slices.name, starts: starts.name }), data.ty);
    }
    let updates = node.builder().view(&updates, &[&[count], slice].concat())?;

    let mut init = Body::default();
    let original = init.read(dtype, &data.name, loops(0..rank));
    let mut body = Body::default();
    let so_far = body.push(dtype, Expr::Accumulator(0));
    let update = body.read(dtype, &updates.name, [loops(rank..rank + 1), loops(depth..rank)].concat());
    let mut next = combine.map_or(update, |op| body.binary(op, so_far, update));
    for (index, own) in
        read_tuple(&mut body, &tuples, rank..rank + 1, sizes).into_iter().zip(positions(&mut body, 0..depth))
    {
        let is_here = body.compare(Comparison::Eq, index, own);
        next = body.select(is_here, next, so_far);
    }
    let nest = Generic { reduce: vec![count], init: init.yielding(original), body: body.yielding(next) };
    node.builder().push(Op::Generic(nest), data.ty)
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
fn indices(node: &mut Node, sizes: &[usize]) -> Result<Value> {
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
fn within(size: usize) -> Rule {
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

fn misfit(indices: &Value, data: &Value) -> String {
    format!("the indices {} do not fit {}", indices.ty, data.ty)
}
