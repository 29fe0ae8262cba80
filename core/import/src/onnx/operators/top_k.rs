//! `TopK`, without sorting its input: it finds the last value to be taken a bit at a time, and sorts only what is taken.

use super::Node;
use super::reductions::running;
use crate::builder::{Builder, Result, Term, Value};
use crate::onnx::tensors::extent;
use merlin_buffer::generic::Comparison::{Eq, Ge, Gt, Le, Lt};
use merlin_buffer::generic::{Affine, Binary, Unary};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// What is taken is sorted by comparing each pair.
const MOST_PAIRS: usize = 1 << 30;

/// Of equal values the first comes first. The result is sorted whether or not that is asked.
pub fn top_k(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    let axis = node.axis("axis", -1, input.rank(), input.rank())?;
    let (length, wanted) = (input.shape()[axis], node.constant_scalar(1)?.as_i64());
    let count = extent(wanted).filter(|count| (1..=length).contains(count));
    let count = count.ok_or_else(|| format!("cannot take {wanted} values along axis {axis} of {}", input.ty))?;
    let (rows, is_largest) = (input.ty.elements() / length, node.int("largest", 1)? != 0);
    if (rows * count).saturating_mul(count) > MOST_PAIRS {
        return Err(format!("sorting {count} values in each of {rows} rows takes too long; take fewer"));
    }
    let (mut order, builder) = (Vec::from_iter(0..input.rank()), node.builder());
    order[axis..].rotate_left(1);
    let moved = builder.transpose(&input, &order)?;
    let lines = builder.view(&moved, &[rows, length])?;
    let keys = builder.formula([&lines], |[x]| if is_largest { key(x) } else { key(x).unary(Unary::Not) })?;
    let positions = taken(builder, &keys, count)?;
    let positions = sorted(builder, &keys, &positions)?;
    let values = gathered(builder, &lines, &positions)?;

    order.sort_unstable();
    order[axis..].rotate_right(1);
    let [values, positions] = [values, positions].map(|result| {
        let result = builder.view(&result, &[&moved.shape()[..input.rank() - 1], &[count]].concat())?;
        builder.transpose(&result, &order)
    });
    node.define_output(1, positions?)?;
    values
}

/// A signed integer that orders as the value does.
fn key(x: Term) -> Term {
    let dtype = if x.dtype().size() == 8 || x.dtype() == DType::U32 { DType::I64 } else { DType::I32 };
    if !x.dtype().is_float() {
        return x.cast(dtype);
    }
    // Adding zero makes both zeros alike.
    let bits = (x.cast(x.dtype().of_sums()) + 0.0).bitcast(dtype);
    bits.is(Lt, 0.0).select(bits ^ bits.integer(!dtype.lowest().as_i64()), bits)
}

/// The greatest key in each row that at least `count` of its keys reach.
fn threshold(builder: &mut Builder, keys: &Value, count: usize) -> Result<Value> {
    let ([rows, length], dtype) = (keys.extents()?, keys.dtype());
    let least = builder.tabulate(&[rows], |nest| nest.constant(dtype, dtype.lowest()))?;
    let bits = Tensor::from_fn(TensorType::new([dtype.bits()], dtype), |at| {
        Scalar::Int(1 << (dtype.bits() - 1 - at)).cast(dtype)
    });
    let bits = builder.unnamed_constant(bits);
    let found = builder.scan([&least, &bits], &[keys], |builder, [so_far, bit], shared| {
        let tried = builder.binary(Binary::Add, so_far, bit)?;
        let reached = builder.iterate(&[rows], &[length], [(DType::I32, Scalar::Int(0))], |nest, [reached]| {
            [reached + nest.along(&shared[0], &[0, 1]).is(Ge, nest.along(&tried, &[0])).cast(DType::I32)]
        })?;
        builder.formula([&reached, &tried, so_far], |[reached, tried, so_far]| {
            reached.is(Ge, count as f64).select(tried, so_far)
        })
    })?;
    builder.pick(&found, 0, dtype.bits() - 1)
}

/// The positions of the `count` greatest keys in each row, in their own order.
fn taken(builder: &mut Builder, keys: &Value, count: usize) -> Result<Value> {
    const HALF: f64 = 32.0;
    let ([rows, length], threshold) = (keys.extents()?, threshold(builder, keys, count)?);
    // One running total counts the keys above the threshold in its upper half, and those on it in its lower.
    let marks = builder.tabulate(keys.shape(), |nest| {
        let (key, threshold) = (nest.along(keys, &[0, 1]), nest.along(&threshold, &[0]));
        key.is(Gt, threshold).cast(DType::I64).binary(Binary::Shl, HALF) | key.is(Eq, threshold).cast(DType::I64)
    })?;
    let totals = running(builder, &marks, (1, -1), false, (Binary::Add, 0))?;
    let bits = length.ilog2() as usize + 1;
    builder.iterate(&[rows, count], &[bits], [(DType::I64, Scalar::Int(0))], |nest, [skipped]| {
        let all = nest.read(&totals, vec![Affine::of_loop(0), Affine::constant(length as i64 - 1)], None);
        let ties = -all.binary(Binary::Shr, HALF) + count as f64;
        let tried = skipped + skipped.number(1.0).binary(Binary::Shl, -nest.index(2) + (bits - 1) as f64);
        let total = nest.look_up(&totals, &[nest.index(0), tried - 1.0]);
        let before = total.binary(Binary::Shr, HALF) + (total & f64::from(u32::MAX)).min(ties);
        [before.is(Le, nest.index(1)).select(tried, skipped)]
    })
}

fn sorted(builder: &mut Builder, keys: &Value, positions: &Value) -> Result<Value> {
    let (keys, shape, zero) = (gathered(builder, keys, positions)?, positions.shape(), [(DType::I64, Scalar::Int(0))]);
    let ranks = builder.iterate(shape, &shape[1..], zero, |nest, [rank]| {
        let (own, other) = (nest.along(&keys, &[0, 1]), nest.along(&keys, &[0, 2]));
        [rank + (other.is(Gt, own) | (other.is(Eq, own) & nest.index(2).is(Lt, nest.index(1)))).cast(DType::I64)]
    })?;
    builder.iterate(shape, &shape[1..], zero, |nest, [found]| {
        [nest.along(&ranks, &[0, 2]).is(Eq, nest.index(1)).select(nest.along(positions, &[0, 2]), found)]
    })
}

fn gathered(builder: &mut Builder, lines: &Value, positions: &Value) -> Result<Value> {
    builder.tabulate(positions.shape(), |nest| nest.look_up(lines, &[nest.index(0), nest.along(positions, &[0, 1])]))
}
