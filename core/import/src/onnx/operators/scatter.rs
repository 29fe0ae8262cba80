//! Operators that write some elements of a tensor. Each is an update, which costs what it writes.

use super::Node;
use super::indexing::{along_an_axis, indices, misfit};
use crate::builder::{Result, Term, Value};
use merlin_buffer::generic::{Affine, Binary, Comparison};
use merlin_buffer::op::Update;
use merlin_buffer::{DType, Op, Scalar, TensorType};

pub fn scatter_nd(node: &mut Node) -> Result<Value> {
    let (data, tuples) = (node.input(0)?, node.any_input(1)?);
    let (&depth, outer) = tuples.shape().split_last().ok_or_else(|| misfit(&tuples, &data))?;
    let (sizes, slice) = data.shape().split_at_checked(depth).ok_or_else(|| misfit(&tuples, &data))?;
    let updates = updates(node, TensorType::new([outer, slice].concat(), data.dtype()))?;
    let (tuples, strides) = (indices(node, sizes)?, TensorType::new(sizes, DType::I64).strides());
    let rows = node.builder().tabulate(outer, |nest| {
        (0..depth).fold(nest.constant(DType::I64, Scalar::Int(0)), |row, axis| {
            let at = [Affine::identity(outer.len()), vec![Affine::constant(axis as i64)]].concat();
            row + from_start(nest.read(&tuples, at, None), sizes[axis]) * strides[axis] as f64
        })
    })?;
    write_rows(node, &data, &rows, &updates)
}

pub fn scatter_elements(node: &mut Node) -> Result<Value> {
    let (data, indices, axis) = along_an_axis(node)?;
    let (updates, strides) = (updates(node, TensorType::new(indices.shape(), data.dtype()))?, data.ty.strides());
    let rows = node.builder().tabulate(indices.shape(), |nest| {
        let index = from_start(nest.broadcast(&indices, indices.shape()), data.shape()[axis]);
        let others = (0..data.rank()).filter(|&other| other != axis);
        others.fold(index * strides[axis] as f64, |row, other| row + nest.index(other) * strides[other] as f64)
    })?;
    write_rows(node, &data, &rows, &updates)
}

/// A negative index counts back from `size`.
pub fn from_start(index: Term, size: usize) -> Term {
    let index = index.cast(DType::I64);
    index.is(Comparison::Lt, 0.0).select(index + size as f64, index)
}

fn updates(node: &mut Node, expected: TensorType) -> Result<Value> {
    let updates = node.any_input(2)?;
    if updates.ty == expected {
        Ok(updates)
    } else {
        Err(format!("the updates must be {expected}, not {}", updates.ty))
    }
}

/// Takes the data as rows that are as long as each update, and writes the updates to these rows in turn.
fn write_rows(node: &mut Node, data: &Value, rows: &Value, updates: &Value) -> Result<Value> {
    let combine = match node.string("reduction")?.as_deref() {
        None | Some("none") => None,
        Some("add") if data.dtype() == DType::I1 => Some(Binary::Max),
        Some("mean") => return Err("the reduction 'mean' is not supported; scatter sums and divide them".into()),
        Some(name) => {
            let found = Update::COMBINATIONS.into_iter().find(|(known, _)| *known == name);
            Some(found.ok_or_else(|| format!("attribute 'reduction' has the unknown value '{name}'"))?.1)
        }
    };
    let (count, builder) = (rows.ty.elements(), node.builder());
    let Some(length) = updates.ty.elements().checked_div(count) else { return Ok(data.clone()) };
    let dtype = if combine.is_some() && data.dtype() == DType::I1 { DType::U8 } else { data.dtype() };
    let [base, slices] = [(data, &[data.ty.elements() / length, length][..]), (updates, &[count, 1, length])]
        .map(|(value, shape)| builder.cast(value, dtype).and_then(|value| builder.view(&value, shape)));
    let (base, starts) = (base?, builder.view(rows, &[count, 1])?.name);
    let written =
        builder.push(Op::Update(Update { base: base.name, slices: slices?.name, starts, combine }), base.ty)?;
    builder.view(&written, data.shape()).and_then(|written| builder.cast(&written, data.dtype()))
}
