//! Convolutions and matrix products: in floats, in integers, or *hybrid*, with floats quantised as the model runs.

use super::call::{Call, Held, sizes};
use super::quantization::{Bounds, Steps, away, clamped, fitted, matching, multiplier};
use crate::builder::{Arithmetic, Builder, Result, Value, broadcast, check_size};
use crate::onnx::filled;
use merlin_buffer::generic::{Affine, Binary};
use merlin_buffer::op::{Stage, Window, ZeroPoints};
use merlin_buffer::{DType, Rescale, Scalar, Tensor, TensorType};

struct Product<'m> {
    input: Held<'m>,
    /// With the output's channels last.
    weights: Held<'m>,
    bias: Option<Held<'m>>,
    bounds: Bounds,
    /// With the number of groups. A matrix product has none.
    window: Option<(Window, usize)>,
    rounds_twice: bool,
    /// Whether a hybrid product centres its input's grid on zero.
    is_symmetric: bool,
}

/// The window of a convolution or a pool, whose options start with its padding and strides.
pub fn window(call: &Call, image: &Value, size: [usize; 2], dilation: [usize; 2]) -> Result<Window> {
    let ([_, rows, columns, _], stride) = (image.extents()?, [call.count(2, 0)?, call.count(1, 0)?]);
    let is_same = call.options.get::<i8>(0)? == 0;
    let padding = |axis: usize, extent: usize| {
        let reach = (extent.div_ceil(stride[axis]) - 1) * stride[axis] + (size[axis] - 1) * dilation[axis] + 1;
        if is_same { reach.saturating_sub(extent) } else { 0 }
    };
    let all = [padding(0, rows), padding(1, columns)];
    Ok(Window { size, stride, dilation, pad_before: all.map(|all| all / 2), pad_after: all.map(|all| all - all / 2) })
}

pub fn conv(call: &mut Call, is_depthwise: bool) -> Result<Value> {
    let (input, mut weights, activation) = (call.held(0)?, call.held(1)?, 3 + usize::from(is_depthwise));
    let ([_, rows, columns, _], [.., channels]) = (weights.value.extents()?, input.value.extents::<4>()?);
    weights.value = call.builder.transpose(&weights.value, if is_depthwise { &[1, 2, 0, 3] } else { &[1, 2, 3, 0] })?;
    let dilation = [call.count(activation + 2, 1)?, call.count(activation + 1, 1)?];
    let window =
        Some((window(call, &input.value, [rows, columns], dilation)?, (channels / weights.value.shape()[2]).max(1)));
    let (bias, bounds, is_symmetric) =
        (call.optional(2), call.bounds(activation)?, !is_depthwise && weights.tensor.scales.len() == 1);
    Product { input, weights, bias, bounds, window, rounds_twice: true, is_symmetric }.emit(call)
}

/// A convolution of the image with gaps between its pixels, by the weights back to front.
pub fn transpose_conv(call: &mut Call) -> Result<Value> {
    let (shape, mut weights, mut input) = (sizes(&call.ints(0)?)?, call.held(1)?, call.held(2)?);
    check_size(&TensorType::new(&shape[..], DType::I8))?;
    let ([_, height, width, _], [batch, rows, columns, channels]) = (weights.value.extents()?, input.value.extents()?);
    let result = Value { name: call.output.name.clone(), ty: TensorType::new(&shape[..], DType::I8) };
    let forward @ Window { stride, .. } = window(call, &result, [height, width], [1, 1])?;
    if forward.positions([shape[1], shape[2]]) != Some([rows, columns]) {
        return Err(format!("{} cannot grow to {shape:?}", input.value.ty));
    }
    let gap = Some(Scalar::Int(if input.tensor.is_quantised() { input.tensor.steps()?.zero.into() } else { 0 }));
    let spaced = call.builder.view(&input.value, &[batch, rows, 1, columns, 1, channels])?;
    let shape_with_gaps = [batch, rows, stride[0], columns, stride[1], channels];
    let spaced = call.builder.tabulate(&shape_with_gaps, |nest| nest.read(&spaced, Affine::identity(6), gap))?;
    let spaced = call.builder.view(&spaced, &[batch, rows * stride[0], columns * stride[1], channels])?;
    let mut at = Affine::identity(4);
    for axis in 0..2 {
        at[1 + axis].offset = forward.pad_before[axis] as i64 + 1 - forward.size[axis] as i64;
    }
    let padded = [batch, shape[1] + height - 1, shape[2] + width - 1, channels];
    input.value = call.builder.tabulate(&padded, |nest| nest.read(&spaced, at, gap))?;
    let turned = call.builder.transpose(&weights.value, &[1, 2, 3, 0])?;
    weights.value = (0..2).try_fold(turned, |weights, axis| call.builder.reversed(&weights, axis))?;
    let (bias, bounds, window) = (call.optional(3), call.bounds(3)?, Some((Window::dense([height, width]), 1)));
    Product { input, weights, bias, bounds, window, rounds_twice: true, is_symmetric: false }.emit(call)
}

pub fn fully_connected(call: &mut Call) -> Result<Value> {
    let (mut input, mut weights) = (call.held(0)?, call.held(1)?);
    if call.options.get::<i8>(1)? != 0 || call.options.optional::<u32>(5)?.is_some() {
        return Err("its weights are shuffled or packed; convert the model with the default format".into());
    }
    let [_, depth] = weights.value.extents()?;
    weights.value = call.builder.transpose(&weights.value, &[1, 0])?;
    if !call.options.get::<bool>(2)? {
        input.value = call.builder.view(&input.value, &[input.value.ty.elements() / depth, depth])?;
    }
    let (bias, bounds, is_symmetric) = (call.optional(2), call.bounds(0)?, !call.options.get::<bool>(3)?);
    Product { input, weights, bias, bounds, window: None, rounds_twice: false, is_symmetric }.emit(call)
}

pub fn batch_matmul(call: &mut Call) -> Result<Value> {
    let mut operands = [call.held(0)?, call.held(1)?];
    let mut batch = Vec::new();
    for (slot, Held { value, .. }) in operands.iter_mut().enumerate() {
        let rows = value.rank().checked_sub(2).ok_or_else(|| format!("{} is no matrix", value.ty))?;
        if call.options.get(slot)? {
            *value = call.builder.transpose(value, &Vec::from_iter((0..rows).chain([rows + 1, rows])))?;
        }
        batch = broadcast(&batch, &value.shape()[..rows])?;
    }
    for (side, Held { value, .. }) in operands.iter_mut().enumerate() {
        let (own, matrix) = value.shape().split_at(value.rank() - 2);
        let shape = [&batch, matrix].concat();
        if side == 1 && own.iter().all(|&extent| extent == 1) {
            *value = call.builder.view(value, matrix)?;
        } else if own != batch {
            *value = call.builder.tabulate(&shape, |nest| nest.broadcast(value, &shape))?;
        }
    }
    let ([input, weights], is_symmetric) = (operands, !call.options.get::<bool>(2)?);
    Product { input, weights, bias: None, bounds: [None; 2], window: None, rounds_twice: true, is_symmetric }.emit(call)
}

impl Product<'_> {
    fn emit(&self, call: &mut Call) -> Result<Value> {
        let bias = self.bias.as_ref().map(|bias| bias.value.clone());
        match [&self.input, &self.weights].map(|it| it.value.dtype()) {
            [DType::F32, DType::F32] => {
                let sums =
                    self.of(call.builder, &self.input.value, Arithmetic { bias, ..Arithmetic::plain(DType::F32) })?;
                call.finish(sums, self.bounds)
            }
            [DType::F32, DType::I8] => self.hybrid(call.builder, bias),
            [DType::I8, DType::I8] | [DType::U8, DType::U8] => self.in_integers(call, bias),
            [input, weights] => {
                Err(format!("a product of {input} by {weights} is not supported; convert to int8 or float"))
            }
        }
    }

    fn of(&self, builder: &mut Builder, input: &Value, arithmetic: Arithmetic) -> Result<Value> {
        match self.window {
            Some((window, groups)) => builder.convolve(input, &self.weights.value, window, groups, arithmetic),
            None if input.rank() == 1 => {
                let row = builder.view(input, &[1, input.shape()[0]])?;
                self.of(builder, &row, arithmetic).and_then(|sums| builder.view(&sums, &sums.shape()[1..]))
            }
            None => builder.contract(input, &self.weights.value, arithmetic),
        }
    }

    fn weight_steps(&self) -> Result<Vec<Steps>> {
        let (all, channels) = (self.weights.tensor.all_steps()?, self.weights.value.ty.as_matrix().1);
        let misfit = format!("the weights have {} scales for {channels} channels", all.len());
        if [1, channels].contains(&all.len()) { Ok(all) } else { Err(misfit) }
    }

    fn in_integers(&self, call: &mut Call, bias: Option<Value>) -> Result<Value> {
        let (input, weights, output) = (self.input.tensor.steps()?, self.weight_steps()?, call.output.steps()?);
        // Convolutions of int8 have their scales multiplied in f64, and the older kernels in f32.
        let is_wide = !self.rounds_twice || (self.window.is_some() && input.dtype == DType::I8);
        let unit =
            |scale: f32| if is_wide { f64::from(input.scale) * f64::from(scale) } else { (input.scale * scale).into() };
        let reals = Vec::from_iter(weights.iter().map(|it| unit(it.scale) / f64::from(output.scale)));
        let rhs =
            if weights.iter().all(|it| it.zero == 0) { Vec::new() } else { weights.iter().map(|it| it.zero).collect() };
        let sums =
            Arithmetic { zero_points: ZeroPoints { lhs: input.zero, rhs }, bias, ..Arithmetic::plain(DType::I32) };
        let multipliers = match self.rounds_twice {
            true => Some(reals.iter().copied().map(multiplier).collect()),
            false if output.dtype.size() > 1 => None,
            false => reals.iter().map(|&real| matching(real, |sum| (sum as f64 * real).round() as i64)).collect(),
        };
        if let Some(multipliers) = multipliers {
            if output.dtype.size() > 1 {
                return Err(format!("a product of bytes with a result of {} is not supported", output.dtype));
            }
            let rescale = Stage::Rescale(Rescale { multipliers, rounds_twice: self.rounds_twice });
            let stages = [rescale].into_iter().chain(output.stages(self.bounds)).collect();
            return self.of(call.builder, &self.input.value, Arithmetic { stages, dtype: output.dtype, ..sums });
        }
        let (sums, factors) =
            (self.of(call.builder, &self.input.value, sums)?, constants(call.builder, DType::F64, &reals));
        call.builder.formula([&sums, &factors], |[sum, factor]| {
            output.stored(away(sum.cast(DType::F64) * factor).cast(DType::I32).cast(DType::I64), self.bounds)
        })
    }

    fn hybrid(&self, builder: &mut Builder, bias: Option<Value>) -> Result<Value> {
        let (reals, plain) = (&self.input.value, || Arithmetic::plain(DType::I32));
        let kept = if self.window.is_some() { 1 } else { reals.rank().saturating_sub(1) };
        let input = fitted(builder, reals, kept, self.is_symmetric)?;
        let (mut sums, grid) = (self.of(builder, &input.values, plain())?, input.grid.expect("it is fitted"));
        if !self.is_symmetric {
            let mut shape = reals.shape().to_vec();
            shape[if self.weights.value.rank() > 2 && self.window.is_none() { kept - 1 } else { 0 }..kept].fill(1);
            let ones = filled(builder, &shape, DType::I8, 1);
            let totals = self.of(builder, &ones, plain())?;
            sums = builder.formula([&sums, &totals, &grid.zero_point], |[sum, total, zero]| {
                sum - total * zero.cast(DType::I32)
            })?;
        }
        let scales = Vec::from_iter(self.weight_steps()?.iter().map(|it| f64::from(it.scale)));
        let scales = constants(builder, DType::F32, &scales);
        let reals = builder
            .formula([&sums, &grid.scale, &scales], |[sum, input, weights]| sum.cast(DType::F32) * (input * weights))?;
        let reals = bias.map_or(Ok(reals.clone()), |bias| builder.binary(Binary::Add, &reals, &bias))?;
        builder.formula([&reals], |[x]| clamped(x, self.bounds))
    }
}

fn constants(builder: &mut Builder, dtype: DType, values: &[f64]) -> Value {
    builder.unnamed_constant(Tensor::from_fn(TensorType::new([values.len()], dtype), |at| Scalar::Float(values[at])))
}
