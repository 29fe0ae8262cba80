//! Pools and reductions. Means of bytes are products with ones, so that they run where products do.

use super::call::{Call, Held, axis};
use super::products::window;
use super::quantization::{Steps, matching, multiplier};
use crate::builder::{Arithmetic, Builder, Result, Value, check_table};
use crate::onnx::filled;
use crate::onnx::proto::Attribute;
use merlin_buffer::generic::Comparison;
use merlin_buffer::op::{Pool, PoolKind, Stage, Window, ZeroPoints};
use merlin_buffer::{DType, Multiplier, Op, Rescale, Scalar, TensorType};

const ACTIVATION: usize = 5;

fn pool_window(call: &Call, image: &Value) -> Result<Window> {
    let size = [call.count(4, 0)?, call.count(3, 0)?];
    check_table(&TensorType::new([size[0], size[1], image.extents::<4>()?[3]], DType::I8))?;
    window(call, image, size, [1, 1])
}

pub fn max_pool(call: &mut Call) -> Result<Value> {
    let (image, bounds) = (call.input(0)?, call.bounds(ACTIVATION)?);
    let maxima = pool_window(call, &image).and_then(|window| call.builder.max_pool(&image, window))?;
    if !call.output.is_quantised() {
        return call.finish(maxima, bounds);
    }
    let [least, most] = call.output.steps()?.limits(bounds).map(|limit| limit as f64);
    if bounds == [None; 2] { Ok(maxima) } else { call.builder.formula([&maxima], |[x]| x.max(least).min(most)) }
}

/// Padding does not count. Integers are averaged as they are stored, with ties away from zero.
pub fn average_pool(call: &mut Call) -> Result<Value> {
    let (image, bounds) = (call.input(0)?, call.bounds(ACTIVATION)?);
    let (window, [batch, rows, columns, channels]) = (pool_window(call, &image)?, image.extents()?);
    let (count, dtype) = ((window.size[0] * window.size[1]) as i64, image.dtype());
    let output = call.output.is_quantised().then(|| call.output.steps()).transpose()?;
    let exact = (dtype.size() == 1 && window.pad_after == [0, 0])
        .then(|| matching(1.0 / count as f64, |sum| (sum + sum.signum() * (count / 2)) / count));
    if let Some((multiplier, output)) = exact.flatten().zip(output) {
        let rescale = Stage::Rescale(Rescale { multipliers: vec![multiplier], rounds_twice: false });
        let stages =
            [rescale].into_iter().chain(output.stages(bounds).filter(|it| !matches!(it, Stage::Offset(_)))).collect();
        let arithmetic = Arithmetic { stages, ..Arithmetic::plain(dtype) };
        if window.size == [rows, columns] {
            let means = sum_along(call.builder, &image, &[1, 2], arithmetic)?;
            return call.builder.view(&means, &[batch, 1, 1, channels]);
        }
        let ones = filled(call.builder, &[window.size[0], window.size[1], 1, channels], DType::I8, 1);
        return call.builder.convolve(&image, &ones, window, channels, arithmetic);
    }
    let [height, width] = window.positions([rows, columns]).ok_or("the window does not fit the image")?;
    let sum = |builder: &mut Builder, input: &Value| {
        let (pad_value, [batch, .., channels]) = (Scalar::Int(0).cast(dtype.of_sums()), input.extents::<4>()?);
        let op = Op::Pool(Pool { input: input.name.clone(), kind: PoolKind::Sum, window, pad_value });
        builder.push(op, TensorType::new([batch, height, width, channels], dtype.of_sums()))
    };
    let ones =
        call.builder.tabulate(&[1, rows, columns, 1], |nest| nest.constant(dtype, Scalar::Int(1).cast(dtype)))?;
    let (sums, counts) = (sum(call.builder, &image)?, sum(call.builder, &ones)?);
    let Some(output) = output else {
        let means = call.builder.formula([&sums, &counts], |[sum, count]| sum / count)?;
        return call.finish(means, bounds);
    };
    call.builder.formula([&sums, &counts], |[sum, count]| {
        let rounded = sum.is(Comparison::Gt, 0.0).select(sum + count / 2.0, sum - count / 2.0);
        output.stored(rounded / count - f64::from(output.zero), bounds)
    })
}

/// `op_type` is ONNX's name for the reduction.
pub fn reduce(call: &mut Call, op_type: &str) -> Result<Value> {
    let Held { value, tensor } = call.held(0)?;
    let mut axes = call.ints(1)?.into_iter().map(|it| axis(it, value.rank())).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    let keeps: bool = call.options.get(0)?;
    if tensor.is_quantised() && value.dtype().size() == 1 && matches!(op_type, "ReduceMean" | "ReduceSum") {
        let divisor = if op_type == "ReduceMean" { axes.iter().map(|&axis| value.shape()[axis]).product() } else { 1 };
        let arithmetic = dividing(tensor.steps()?, call.output.steps()?, divisor);
        let sums = sum_along(call.builder, &value, &axes, arithmetic)?;
        let extent = |axis: usize| if axes.contains(&axis) { keeps.then_some(1) } else { Some(value.shape()[axis]) };
        return call.builder.view(&sums, &Vec::from_iter((0..value.rank()).filter_map(extent)));
    }
    let (reals, axes) = (call.reals(0)?, call.list(&Vec::from_iter(axes.iter().map(|&axis| axis as i64))));
    let attributes = [Attribute::int("keepdims", keeps.into()), Attribute::int("noop_with_empty_axes", 1)];
    let reduced = call.onnx(op_type, &[&reals, &axes], &attributes)?;
    call.finish(reduced, [None; 2])
}

/// The reference kernel divides the factor of its multiplier, and drops the remainder.
fn dividing(input: Steps, output: Steps, divisor: usize) -> Arithmetic {
    let real = f64::from(input.scale) / f64::from(output.scale);
    let bits = divisor.ilog2().min(Multiplier::SHIFTS.end() - multiplier(real).shift);
    let Multiplier { factor, shift } = multiplier(real / f64::from(1 << bits));
    let divided = Multiplier { factor: ((i64::from(factor) << bits) / divisor as i64) as i32, shift };
    let zero_points = ZeroPoints { lhs: 0, rhs: Vec::from_iter((input.zero != 0).then_some(input.zero)) };
    let rescale = Stage::Rescale(Rescale { multipliers: vec![divided], rounds_twice: true });
    let stages = [rescale].into_iter().chain(output.stages([None; 2])).collect();
    Arithmetic { zero_points, bias: None, stages, dtype: output.dtype }
}

/// The sums of bytes over these ascending axes, in the order of the others.
fn sum_along(builder: &mut Builder, bytes: &Value, axes: &[usize], arithmetic: Arithmetic) -> Result<Value> {
    let first = axes.first().copied().unwrap_or(0);
    let order = (0..first).chain(axes.iter().copied()).chain((first..bytes.rank()).filter(|axis| !axes.contains(axis)));
    let gathered = builder.transpose(bytes, &Vec::from_iter(order))?;
    let (outer, rest) = gathered.shape().split_at(first);
    let [outer, length, inner] = [outer, &rest[..axes.len()], &rest[axes.len()..]].map(|it| it.iter().product());
    let shape = [outer, 1, length];
    let ones = builder.tabulate(&shape, |nest| nest.constant(DType::I8, Scalar::Int(1)))?;
    let columns = builder.view(&gathered, &[outer, length, inner])?;
    builder.contract(&ones, &columns, arithmetic)
}

/// `op_type` is `ArgMax` or `ArgMin`.
pub fn position(call: &mut Call, op_type: &str) -> Result<Value> {
    let (input, axis) = (call.input(0)?, call.int(1)?);
    let found = call.onnx(op_type, &[&input], &[Attribute::int("axis", axis), Attribute::int("keepdims", 0)])?;
    call.builder.cast(&found, call.output.dtype()?)
}
