//! Operators that combine the elements along axes: Reduce*, ArgMax, Softmax and running sums.

use super::byte_softmax::ByteSoftmax;
use super::deferred::{Work, offer};
use super::integers::Bytes;
use super::{Node, byte_sums};
use crate::builder::functions::ln_1p;
use crate::builder::{Builder, Result, Term, Value};
use crate::onnx::node::axes_of;
use merlin_buffer::generic::Comparison::{Eq, Lt, Ne};
use merlin_buffer::generic::{Affine, Binary, Comparison};
use merlin_buffer::{DType, Scalar};
use serde_json::json;

/// What is made of the elements along some axes, which stay with one element each.
type Reduction = fn(&mut Builder, &Value, &[usize]) -> Result<Value>;

pub fn reduce_mean(node: &mut Node) -> Result<Value> {
    let (_, axes) = input_and_axes(node)?;
    match byte_sums::mean(node, &axes)? {
        Some(means) => drop_axes(node, &means, &axes),
        None => reduce(node, mean),
    }
}

pub fn reduce(node: &mut Node, reduction: Reduction) -> Result<Value> {
    let (input, axes) = input_and_axes(node)?;
    let result = reduction(node.builder(), &input, &axes)?;
    let result = node.builder().cast(&result, input.dtype())?;
    drop_axes(node, &result, &axes)
}

fn input_and_axes(node: &mut Node) -> Result<(Value, Vec<usize>)> {
    let input = node.input(0)?;
    let mut axes = axes_of(&node.ints_or_input("axes", 1)?.unwrap_or_default(), input.rank())?;
    if axes.is_empty() && !node.flag("noop_with_empty_axes")? {
        axes = (0..input.rank()).collect();
    }
    Ok((input, axes))
}

fn drop_axes(node: &mut Node, value: &Value, axes: &[usize]) -> Result<Value> {
    let keeps = node.int("keepdims", 1)? != 0;
    let kept = (0..value.rank()).filter(|axis| keeps || !axes.contains(axis));
    node.builder().view(value, &kept.map(|axis| value.shape()[axis]).collect::<Vec<_>>())
}

/// A sum in 16 bits would soon stop growing, and the mean of integers must not wrap.
fn wide(dtype: DType) -> DType {
    if dtype.is_float() { dtype.of_sums() } else { DType::I64 }
}

/// The sum of a function of each element, in a wide type.
pub fn sum_of(builder: &mut Builder, input: &Value, axes: &[usize], term: fn(Term) -> Term) -> Result<Value> {
    let dtype = wide(input.dtype());
    builder.reduce([input], axes, (dtype, Scalar::Int(0)), |sum, [x]| sum + term(x.cast(dtype)))
}

pub fn count(input: &Value, axes: &[usize]) -> f64 {
    axes.iter().map(|&axis| input.shape()[axis] as f64).product()
}

pub fn mean(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<Value> {
    let sum = sum_of(builder, input, axes, |x| x)?;
    builder.binary_with(Binary::Div, &sum, count(input, axes))
}

pub fn product(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<Value> {
    let dtype = wide(input.dtype());
    builder.reduce([input], axes, (dtype, Scalar::Int(1)), |product, [x]| product * x.cast(dtype))
}

pub fn max(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<Value> {
    builder.reduce([input], axes, (input.dtype(), input.dtype().lowest()), |most, [x]| most.max(x))
}

pub fn min(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<Value> {
    builder.reduce([input], axes, (input.dtype(), Scalar::Float(f64::INFINITY)), |least, [x]| least.min(x))
}

pub fn l1(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<Value> {
    sum_of(builder, input, axes, |x| x.abs())
}

pub fn l2(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<Value> {
    let sum = sum_of(builder, input, axes, |x| x * x)?;
    builder.formula([&sum], |[sum]| real(sum).sqrt())
}

pub fn log_sum(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<Value> {
    let sum = sum_of(builder, input, axes, |x| x)?;
    builder.formula([&sum], |[sum]| real(sum).ln())
}

pub fn log_sum_exp(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<Value> {
    let most = max(builder, input, axes)?;
    // Subtracting an infinity from itself would give NaN.
    let shift = builder.formula([&most], |[most]| real(most).abs().is(Lt, f64::INFINITY).select(real(most), 0.0))?;
    let start = (shift.dtype(), Scalar::Int(0));
    let sum = builder.reduce([input, &shift], axes, start, |sum, [x, shift]| sum + (real(x) - shift).exp())?;
    builder.formula([&sum, &shift], |[sum, shift]| sum.ln() + shift)
}

fn real(x: Term) -> Term {
    x.cast(if x.dtype().is_float() { x.dtype().of_sums() } else { DType::F64 })
}

/// ArgMax and ArgMin: the position of the element that `beats` the others.
pub fn position(node: &mut Node, beats: Comparison) -> Result<Value> {
    let input = node.input(0)?;
    let (axis, last) = (node.axis("axis", 0, input.rank(), input.rank())?, node.flag("select_last_index")?);
    let found = find(node.builder(), &input, axis, beats, last)?;
    drop_axes(node, &found, &[axis])
}

/// As in numpy, a NaN beats every number.
pub fn find(builder: &mut Builder, input: &Value, axis: usize, beats: Comparison, last: bool) -> Result<Value> {
    let (mut shape, mut at) = (input.shape().to_vec(), Affine::identity(input.rank()));
    let length = std::mem::replace(&mut shape[axis], 1);
    let (offset, direction) = if last { (length as i64 - 1, -1) } else { (0, 1) };
    at[axis] = Affine { terms: vec![(input.rank(), direction)], offset };
    let starts = [DType::I64, input.dtype()].map(|dtype| (dtype, Scalar::Int(0)));
    builder.iterate(&shape, &[length], starts, |nest, [found, best]| {
        let (x, step) = (nest.read(input, at, None), nest.index(input.rank()));
        let wins = step.is(Eq, 0.0) | x.is(beats, best) | (x.is(Ne, x) & best.is(Eq, best));
        [wins.select(step * direction as f64 + offset as f64, found), wins.select(x, best)]
    })
}

pub fn softmax(node: &mut Node) -> Result<Value> {
    let (input, shape, axis) = in_rows(node)?;
    if let Some(input) = Bytes::behind(node.scope, &input.name) {
        let input = input.view(node.builder(), &shape)?;
        offer(node, Work::Softmax(ByteSoftmax { input, axis }));
    }
    along_rows(node, shares)
}

/// The softmax along one axis.
pub fn shares(builder: &mut Builder, input: &Value, axis: usize) -> Result<Value> {
    let most = max(builder, input, &[axis])?;
    let powers = builder.formula([input, &most], |[x, most]| (real(x) - real(most)).exp())?;
    let sum = sum_of(builder, &powers, &[axis], |x| x)?;
    let shares = builder.formula([&powers, &sum], |[power, sum]| (power / sum).cast(input.dtype()))?;
    builder.composite("softmax", &[input], &shares, json!({"axis": axis as i64 - input.rank() as i64}));
    Ok(shares)
}

pub fn log_softmax(node: &mut Node) -> Result<Value> {
    along_rows(node, |builder, input, axis| {
        let most = max(builder, input, &[axis])?;
        let shifted = builder.formula([input, &most], |[x, most]| real(x) - real(most))?;
        // The maximum's own term, 1, stays out of the sum, where it would swamp small ones.
        let rest = sum_of(builder, &shifted, &[axis], |x| x.is(Ne, 0.0).select(x.exp(), 0.0))?;
        let maxima = sum_of(builder, &shifted, &[axis], |x| x.is(Eq, 0.0).cast(x.dtype()))?;
        let log = builder.formula([&rest, &maxima], |[rest, maxima]| ln_1p(rest + (maxima - 1.0)))?;
        builder.formula([&shifted, &log], |[x, log]| (x - log).cast(input.dtype()))
    })
}

pub fn hardmax(node: &mut Node) -> Result<Value> {
    along_rows(node, |builder, input, axis| {
        let (found, shape) = (find(builder, input, axis, Comparison::Gt, false)?, input.shape());
        builder.tabulate(shape, |nest| nest.broadcast(&found, shape).is(Eq, nest.index(axis)).cast(input.dtype()))
    })
}

/// The input, its shape as rows, and their axis. Before opset 13, a row takes in every axis from `axis` on.
fn in_rows(node: &mut Node) -> Result<(Value, Vec<usize>, usize)> {
    let (input, is_old) = (node.float_input(0)?, node.scope.opset < 13);
    let axis = node.axis("axis", if is_old { 1 } else { -1 }, input.rank(), input.rank())?;
    let (outer, inner) = input.shape().split_at(axis);
    let shape = if is_old { [outer, &[inner.iter().product()]].concat() } else { input.shape().to_vec() };
    Ok((input, shape, axis))
}

fn along_rows(node: &mut Node, rows: fn(&mut Builder, &Value, usize) -> Result<Value>) -> Result<Value> {
    let (input, shape, axis) = in_rows(node)?;
    let builder = node.builder();
    let flat = builder.view(&input, &shape)?;
    let result = rows(builder, &flat, axis)?;
    builder.view(&result, input.shape())
}

/// CumSum and CumProd.
pub fn cumulative(node: &mut Node, op: Binary, identity: i64) -> Result<Value> {
    let input = node.input(0)?;
    let [axis] = axes_of(&node.constant_ints(1)?, input.rank())?[..] else {
        return Err("the axis must be one number".into());
    };
    let (direction, is_exclusive) = (if node.flag("reverse")? { 1 } else { -1 }, node.flag("exclusive")?);
    let totals = running(node.builder(), &input, (axis, direction), is_exclusive, (op, identity))?;
    node.builder().cast(&totals, input.dtype())
}

/// Running totals, in a wide type. Earlier elements lie in `direction`. Each pass doubles the span that an element covers.
pub fn running(
    builder: &mut Builder,
    input: &Value,
    (axis, direction): (usize, i64),
    is_exclusive: bool,
    (op, identity): (Binary, i64),
) -> Result<Value> {
    let (shape, outside) = (input.shape(), Some(Scalar::Int(identity)));
    let earlier = |distance: i64| {
        let mut at = Affine::identity(shape.len());
        at[axis].offset = direction * distance;
        at
    };
    let dtype = wide(input.dtype());
    let mut total =
        builder.tabulate(shape, |nest| nest.read(input, earlier(is_exclusive.into()), outside).cast(dtype))?;
    for pass in 0..shape[axis].next_power_of_two().ilog2() {
        total = builder.tabulate(shape, |nest| {
            nest.read(&total, earlier(1 << pass), outside).binary(op, nest.broadcast(&total, shape))
        })?;
    }
    Ok(total)
}
