//! Activations whose integer kernels round otherwise than their floats would, by enough to matter in a deep model.

use super::call::Call;
use super::quantization::multiplier;
use crate::builder::{Result, Value};
use merlin_buffer::generic::Comparison;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// `x * clamp((x + 3) / 6, 0, 1)`. For bytes it is a table, computed in fractions of 16 bits.
pub fn hard_swish(call: &mut Call) -> Result<Value> {
    let held = call.held(0)?;
    if !held.tensor.is_quantised() || held.value.dtype().size() > 1 {
        return call.on_reals("HardSwish", &[]);
    }
    let (input, output) = (held.tensor.steps()?, call.output.steps()?);
    // A fraction of 16 bits, and its power of two.
    let [(to_output, output_power), (to_gate, gate_power)] = [output.scale, 3.0 / 32768.0].map(|unit| {
        let it = multiplier((input.scale / 128.0 / unit).into());
        (((i64::from(it.factor) + (1 << 15)) >> 16).min(i16::MAX.into()), 31 - i64::from(it.shift))
    });
    let times = |a: i64, b: i64| (a * b + (1 << 14)) >> 15;
    let shifted = |x: i64, power: i64| match power {
        0.. => (x << power).clamp(i16::MIN.into(), i16::MAX.into()),
        _ => x.signum() * ((x.abs() + (1 << (-power - 1))) >> -power),
    };
    let ([first, _], [least, most]) = (input.limits([None; 2]), output.limits([None; 2]));
    let table = Tensor::from_fn(TensorType::new([256], output.dtype), |at| {
        let x = (first + at as i64 - i64::from(input.zero)) * 128;
        let gate = shifted(times(shifted(x, (gate_power - 1).max(0)), to_gate), gate_power.min(1));
        let gated = ((gate + (1 << 15)) >> 1) * times(x, to_output) / (1 << 15);
        Scalar::Int((shifted(gated, output_power) + i64::from(output.zero)).clamp(least, most))
    });
    let table = call.builder.unnamed_constant(table);
    call.builder.formula([&held.value], |[x]| (x.cast(DType::I64) - first as f64).look_up(&table))
}

pub fn prelu(call: &mut Call) -> Result<Value> {
    let (held, slopes) = (call.held(0)?, call.held(1)?);
    if !held.tensor.is_quantised() {
        return call.on_reals("PRelu", &[]);
    }
    let (input, slope, output) = (held.tensor.steps()?, slopes.tensor.steps()?, call.output.steps()?);
    let [above, below] = [input.scale, input.scale * slope.scale].map(|unit| multiplier((unit / output.scale).into()));
    call.builder.formula([&held.value, &slopes.value], |[x, factor]| {
        let x = input.centred(x);
        let steps = x.is(Comparison::Lt, 0.0).select((x * slope.centred(factor)).rescaled(below), x.rescaled(above));
        output.stored(steps, [None; 2])
    })
}
