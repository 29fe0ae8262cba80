//! Normalisations. Their statistics are taken in f32 at least.

use super::Node;
use super::byte_norm::ByteNorm;
use super::deferred::{Work, offer};
use super::integers::Bytes;
use super::reductions::{self, count};
use crate::builder::{Builder, Result, Value, common_shape};
use crate::onnx::tensors;
use merlin_buffer::generic::{Affine, Binary, Comparison};
use merlin_buffer::{DType, Scalar};
use serde_json::json;

pub fn layer(node: &mut Node) -> Result<Value> {
    let (input, axes) = trailing_axes(node)?;
    let wide = stashed(node, &input)?;
    let (mean, factor) = statistics(node, &wide, &axes)?;
    let normal = standardize(node.builder(), &wide, &mean, &factor, input.dtype())?;
    for (index, statistic) in [(1, mean), (2, factor)] {
        if node.wants_output(index) {
            let dtype = tensors::dtype(node.int("stash_type", 1)?)?;
            let statistic = node.builder().cast(&statistic, dtype)?;
            node.define_output(index, statistic)?;
        }
    }
    let (scale, bias) = (node.float_input(1)?, node.optional_input(2)?);
    let result = scale_and_shift(node.builder(), &normal, &scale, bias.as_ref())?;
    offer_on_bytes(node, (input.shape(), &axes), true, &scale, bias.as_ref())?;
    named(node, "layer_norm", &Vec::from_iter([&input, &scale].into_iter().chain(&bias)), axes.len(), result)
}

pub fn root_mean_square(node: &mut Node) -> Result<Value> {
    let (input, axes) = trailing_axes(node)?;
    let (wide, scale) = (stashed(node, &input)?, node.float_input(1)?);
    let normal = by_root_mean_square(node, &wide, &axes, scale.dtype())?;
    let result = scale_and_shift(node.builder(), &normal, &scale, None)?;
    offer_on_bytes(node, (input.shape(), &axes), false, &scale, None)?;
    named(node, "rms_norm", &[&input, &scale], axes.len(), result)
}

/// Offers the normalisation of the integers behind the input, in this shape and along these axes.
fn offer_on_bytes(
    node: &mut Node,
    (shape, axes): (&[usize], &[usize]),
    subtracts_mean: bool,
    scale: &Value,
    bias: Option<&Value>,
) -> Result<()> {
    let (input, epsilon) = (node.input(0)?, epsilon(node)?);
    if let Some(input) = Bytes::behind(node.scope, &input.name) {
        let (input, axes) = (input.view(node.builder(), shape)?, axes.to_vec());
        let norm = ByteNorm { input, axes, subtracts_mean, epsilon, scale: scale.clone(), bias: bias.cloned() };
        offer(node, Work::Norm(norm.into()));
    }
    Ok(())
}

/// Names a normalisation over the last `axes` axes.
fn named(node: &mut Node, name: &str, operands: &[&Value], axes: usize, result: Value) -> Result<Value> {
    let attributes = json!({"axis": -(axes as i64), "epsilon": epsilon(node)?});
    node.builder().composite(name, operands, &result, attributes);
    Ok(result)
}

fn epsilon(node: &mut Node) -> Result<f64> {
    let usual =
        if node.proto.op_type.starts_with("Skip") || node.proto.op_type.starts_with("Embed") { 1e-12 } else { 1e-5 };
    node.float("epsilon", usual).map(f64::from)
}

/// A layer or RMS normalisation of the last axis, for the operators that end in one.
pub fn of_rows(
    node: &mut Node,
    input: &Value,
    subtracts_mean: bool,
    (scale, bias): (&Value, Option<&Value>),
) -> Result<Value> {
    let (wide, axes) = (node.builder().cast(input, input.dtype().of_sums())?, [input.rank().saturating_sub(1)]);
    let normal = if subtracts_mean {
        let (mean, factor) = statistics(node, &wide, &axes)?;
        standardize(node.builder(), &wide, &mean, &factor, input.dtype())?
    } else {
        by_root_mean_square(node, &wide, &axes, input.dtype())?
    };
    scale_and_shift(node.builder(), &normal, scale, bias)
}

fn by_root_mean_square(node: &mut Node, input: &Value, axes: &[usize], dtype: DType) -> Result<Value> {
    let squares = reductions::sum_of(node.builder(), input, axes, |x| x * x)?;
    let factor = inverse_deviation(node, &squares, count(input, axes))?;
    node.builder().formula([input, &factor], |[x, factor]| (x * factor).cast(dtype))
}

pub fn instance(node: &mut Node) -> Result<Value> {
    let (input, channels) = image(node)?;
    in_groups(node, &input, channels, channels)
}

pub fn group(node: &mut Node) -> Result<Value> {
    let (input, channels) = image(node)?;
    let given = node.int("num_groups", 0)?;
    let groups = tensors::extent(given).filter(|&groups| channels.checked_rem(groups) == Some(0));
    let groups = groups.ok_or_else(|| format!("{channels} channels do not make {given} groups"))?;
    // Before opset 21, the channels of a group share one scale and bias.
    in_groups(node, &input, groups, if node.scope.opset < 21 { groups } else { channels })
}

fn in_groups(node: &mut Node, input: &Value, groups: usize, scales: usize) -> Result<Value> {
    let split = |parts: usize| [input.shape()[0], parts, input.ty.elements() / input.shape()[0] / parts];
    let wide = stashed(node, input)?;
    let grouped = node.builder().view(&wide, &split(groups))?;
    let (mean, factor) = statistics(node, &grouped, &[2])?;
    let normal = standardize(node.builder(), &grouped, &mean, &factor, input.dtype())?;
    let normal = node.builder().view(&normal, &split(scales))?;
    let (scale, bias) = (per_channel(node, 1, &normal)?, per_channel(node, 2, &normal)?);
    let result = scale_and_shift(node.builder(), &normal, &scale, Some(&bias))?;
    let [scale, bias] = [scale, bias].map(|it| node.builder().view(&it, &[groups, scales / groups, 1]));
    let shape = [input.shape()[0], groups, scales / groups, split(scales)[2]];
    offer_on_bytes(node, (&shape, &[2, 3]), true, &scale?, Some(&bias?))?;
    node.builder().view(&result, input.shape())
}

pub fn batch(node: &mut Node) -> Result<Value> {
    node.refuse(&[("spatial", 1)], &[])?;
    let input = node.float_input(0)?;
    let wide = stashed(node, &input)?;
    // A vector is a batch with one channel.
    let wide = if input.rank() < 2 { node.builder().view(&wide, &[input.ty.elements(), 1])? } else { wide };
    let (scale, bias) = (per_channel(node, 1, &wide)?, per_channel(node, 2, &wide)?);
    let (mut mean, mut variance) = (per_channel(node, 3, &wide)?, per_channel(node, 4, &wide)?);
    if node.flag("training_mode")? {
        let axes: Vec<usize> = (0..wide.rank()).filter(|&axis| axis != 1).collect();
        let (new_mean, squares) = moments(node.builder(), &wide, &axes)?;
        let new_variance = node.builder().binary_with(Binary::Div, &squares, count(&wide, &axes))?;
        let momentum = f64::from(node.float("momentum", 0.9)?);
        for (index, old, new) in [(1, &mean, &new_mean), (2, &variance, &new_variance)] {
            let ty = node.input(index + 2)?.ty;
            let builder = node.builder();
            let running = builder.formula([old, new], |[old, new]| old * momentum + new * (1.0 - momentum))?;
            let running = builder.cast(&running, ty.dtype).and_then(|running| builder.view(&running, &ty.shape))?;
            node.define_output(index, running)?;
        }
        (mean, variance) = (new_mean, new_variance);
    }
    let factor = inverse_deviation(node, &variance, 1.0)?;
    let builder = node.builder();
    let factor = builder.binary(Binary::Mul, &factor, &scale)?;
    let result = builder.formula([&wide, &mean, &factor, &bias], |[x, mean, factor, bias]| {
        ((x - mean) * factor + bias).cast(input.dtype())
    })?;
    builder.view(&result, input.shape())
}

/// Elements whose norm is zero become zero.
pub fn lp(node: &mut Node) -> Result<Value> {
    let input = node.float_input(0)?;
    let axis = node.axis("axis", -1, input.rank(), input.rank())?;
    let norm = match node.int("p", 2)? {
        1 => reductions::l1(node.builder(), &input, &[axis])?,
        2 => reductions::l2(node.builder(), &input, &[axis])?,
        other => return Err(format!("attribute 'p' must be 1 or 2, not {other}")),
    };
    node.builder().formula([&input, &norm], |[x, norm]| {
        norm.is(Comparison::Ne, 0.0).select(x.cast(norm.dtype()) / norm, 0.0).cast(x.dtype())
    })
}

pub fn local_response(node: &mut Node) -> Result<Value> {
    let (input, channels) = image(node)?;
    let size = tensors::extent(node.int("size", 0)?).filter(|&size| size > 0);
    let size = size.ok_or("attribute 'size' is out of range")?;
    let [alpha, beta, bias] =
        [node.float("alpha", 1e-4)?, node.float("beta", 0.75)?, node.float("bias", 1.0)?].map(f64::from);
    let [before, after] = [(size - 1) / 2, size / 2].map(|reach| reach.min(channels));
    let mut at = Affine::identity(input.rank());
    at[1] = Affine { terms: vec![(1, 1), (input.rank(), 1)], offset: -(before as i64) };
    let (dtype, zero, builder) = (input.dtype().of_sums(), Scalar::Int(0), node.builder());
    let squares = builder.iterate(input.shape(), &[before + 1 + after], [(dtype, zero)], |nest, [sum]| {
        let x = nest.read(&input, at, Some(zero)).cast(dtype);
        [sum + x * x]
    })?;
    builder.formula([&input, &squares], |[x, squares]| {
        (x.cast(dtype) / (squares * (alpha / size as f64) + bias).binary(Binary::Pow, beta)).cast(x.dtype())
    })
}

fn trailing_axes(node: &mut Node) -> Result<(Value, Vec<usize>)> {
    let input = node.float_input(0)?;
    let axes = node.axis("axis", -1, input.rank(), input.rank())?..input.rank();
    Ok((input, axes.collect()))
}

/// The first operand and its number of channels.
fn image(node: &mut Node) -> Result<(Value, usize)> {
    let input = node.float_input(0)?;
    match *input.shape() {
        [_, channels, ..] => Ok((input, channels)),
        _ => Err(format!("expected a batch and a channel axis, but '{}' is {}", input.name, input.ty)),
    }
}

/// The input in the type of its statistics, which is never narrower than itself.
fn stashed(node: &mut Node, input: &Value) -> Result<Value> {
    let dtype = match tensors::dtype(node.int("stash_type", 1)?)? {
        DType::F64 => DType::F64,
        _ => input.dtype().of_sums(),
    };
    node.builder().cast(input, dtype)
}

/// An operand with a value for each channel of `image`, in its type, and shaped to broadcast to it.
fn per_channel(node: &mut Node, index: usize, image: &Value) -> Result<Value> {
    let (operand, channels) = (node.float_input(index)?, image.shape()[1]);
    if operand.shape() != [channels] {
        return Err(format!("'{}' must have {channels} values, unlike {}", operand.name, operand.ty));
    }
    let operand = node.builder().view(&operand, &[vec![channels], vec![1; image.rank() - 2]].concat())?;
    node.builder().cast(&operand, image.dtype())
}

/// The mean and the sum of squared distances from it. Two passes, since one cancels when the mean is large.
fn moments(builder: &mut Builder, input: &Value, axes: &[usize]) -> Result<(Value, Value)> {
    let mean = reductions::mean(builder, input, axes)?;
    let squares = builder.reduce([input, &mean], axes, (input.dtype(), Scalar::Int(0)), |sum, [x, mean]| {
        let distance = x - mean;
        sum + distance * distance
    })?;
    Ok((mean, squares))
}

/// The mean and the inverse of the standard deviation.
fn statistics(node: &mut Node, input: &Value, axes: &[usize]) -> Result<(Value, Value)> {
    let (mean, squares) = moments(node.builder(), input, axes)?;
    Ok((mean, inverse_deviation(node, &squares, count(input, axes))?))
}

fn inverse_deviation(node: &mut Node, squares: &Value, count: f64) -> Result<Value> {
    let epsilon = epsilon(node)?;
    node.builder().formula([squares], |[squares]| (squares / count + epsilon).sqrt().recip())
}

fn standardize(builder: &mut Builder, input: &Value, mean: &Value, factor: &Value, dtype: DType) -> Result<Value> {
    builder.formula([input, mean, factor], |[x, mean, factor]| ((x - mean) * factor).cast(dtype))
}

fn scale_and_shift(builder: &mut Builder, input: &Value, scale: &Value, bias: Option<&Value>) -> Result<Value> {
    for operand in std::iter::once(scale).chain(bias) {
        if operand.dtype() != input.dtype() || common_shape(&[input, operand])? != input.shape() {
            return Err(format!("'{}' is {}, which does not fit {}", operand.name, operand.ty, input.ty));
        }
    }
    match bias {
        Some(bias) => builder.formula([input, scale, bias], |[x, scale, bias]| x * scale + bias),
        None => builder.binary(Binary::Mul, input, scale),
    }
}
