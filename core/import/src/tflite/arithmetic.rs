//! Operators that work element by element, or along the last axis.

use super::call::Call;
use super::quantization::multiplier;
use crate::builder::{Result, Term, Value, check_same_dtype};
use crate::onnx::proto::Attribute;
use merlin_buffer::DType;
use merlin_buffer::generic::{Binary, Comparison, Unary};

/// The bits by which an integer add widens its operands.
const HEADROOM: f64 = (1 << 20) as f64;

/// `op` is an add, a subtraction or a multiplication.
pub fn exact(call: &mut Call, op: Binary) -> Result<Value> {
    let (lhs, rhs, bounds) = (call.held(0)?, call.held(1)?, call.bounds(0)?);
    if !call.output.is_quantised() || lhs.value.dtype().size() > 1 {
        let (lhs, rhs) = (call.reals(0)?, call.reals(1)?);
        let result = call.builder.binary(op, &lhs, &rhs)?;
        return call.finish(result, bounds);
    }
    let (first, second, output) = (lhs.tensor.steps()?, rhs.tensor.steps()?, call.output.steps()?);
    if op == Binary::Mul {
        let factor = multiplier((first.scale * second.scale / output.scale).into());
        return call.builder.formula([&lhs.value, &rhs.value], |[a, b]| {
            output.stored((first.centred(a) * second.centred(b)).rescaled(factor), bounds)
        });
    }
    let unit = 2.0 * f64::from(first.scale.max(second.scale));
    let (of_first, of_second) = (multiplier(f64::from(first.scale) / unit), multiplier(f64::from(second.scale) / unit));
    let factor = multiplier(unit / (HEADROOM * f64::from(output.scale)));
    call.builder.formula([&lhs.value, &rhs.value], |[a, b]| {
        let (a, b) =
            ((first.centred(a) * HEADROOM).rescaled(of_first), (second.centred(b) * HEADROOM).rescaled(of_second));
        output.stored(a.binary(op, b).rescaled(factor), bounds)
    })
}

pub fn divide(call: &mut Call) -> Result<Value> {
    let (lhs, rhs) = (call.reals(0)?, call.reals(1)?);
    let quotient = call.onnx("Div", &[&lhs, &rhs], &[])?;
    call.finish(quotient, call.bounds(0)?)
}

/// The quotient rounded down, or what that leaves.
pub fn floor_divide(call: &mut Call, wants_rest: bool) -> Result<Value> {
    let (lhs, rhs) = (call.input(0)?, call.input(1)?);
    let is_float = lhs.dtype().is_float();
    if is_float && !wants_rest {
        return binary(call, |a, b| (a / b).unary(Unary::Floor));
    }
    let rest = call.onnx("Mod", &[&lhs, &rhs], &[Attribute::int("fmod", 1)])?;
    call.builder.formula([&lhs, &rhs, &rest], |[a, b, rest]| {
        let is_across = rest.is(Comparison::Ne, 0.0) & (rest.is(Comparison::Lt, 0.0) ^ b.is(Comparison::Lt, 0.0));
        if wants_rest { is_across.select(rest + b, rest) } else { a / b - is_across.cast(a.dtype()) }
    })
}

pub fn binary(call: &mut Call, formula: for<'n> fn(Term<'n>, Term<'n>) -> Term<'n>) -> Result<Value> {
    let (lhs, rhs) = (call.reals(0)?, call.reals(1)?);
    check_same_dtype(&lhs, &rhs)?;
    let result = call.builder.formula([&lhs, &rhs], |[a, b]| formula(a, b))?;
    call.finish(result, [None; 2])
}

pub fn unary(call: &mut Call, formula: fn(Term) -> Term) -> Result<Value> {
    let reals = call.reals(0)?;
    let result = call.builder.formula([&reals], |[x]| formula(x))?;
    call.finish(result, [None; 2])
}

pub fn dequantize(call: &mut Call) -> Result<Value> {
    let reals = call.reals(0)?;
    call.builder.cast(&reals, DType::F32)
}

pub fn softmax(call: &mut Call) -> Result<Value> {
    let beta: f32 = call.options.get(0)?;
    if beta == 1.0 {
        return call.on_reals("Softmax", &[]);
    }
    let scaled = call.operand(0)?.times(call.builder, beta)?.reals(call.builder)?;
    let shares = call.onnx("Softmax", &[&scaled], &[])?;
    call.finish(shares, [None; 2])
}

pub fn l2_normalization(call: &mut Call) -> Result<Value> {
    let reals = call.reals(0)?;
    let last = call.list(&[-1]);
    let length = call.onnx("ReduceL2", &[&reals, &last], &[])?;
    let unit = call.builder.formula([&reals, &length], |[x, length]| x / length.max(1e-6))?;
    call.finish(unit, call.bounds(0)?)
}

/// A condition with one axis chooses whole rows, unless the operator broadcasts.
pub fn select(call: &mut Call, broadcasts: bool) -> Result<Value> {
    let (mut condition, then, otherwise) = (call.input(0)?, call.input(1)?, call.input(2)?);
    if !broadcasts && condition.rank() == 1 && then.rank() > 1 {
        condition = call.builder.view(&condition, &[condition.shape(), &vec![1; then.rank() - 1]].concat())?;
    }
    call.onnx("Where", &[&condition, &then, &otherwise], &[])
}

pub fn gelu(call: &mut Call) -> Result<Value> {
    call.on_reals("Gelu", &[Attribute::text("approximate", if call.options.get(0)? { "tanh" } else { "none" })])
}

pub fn cumsum(call: &mut Call) -> Result<Value> {
    let [is_exclusive, is_reverse] = [call.options.get::<bool>(0)?, call.options.get(1)?].map(i64::from);
    call.on_stored("CumSum", &[Attribute::int("exclusive", is_exclusive), Attribute::int("reverse", is_reverse)])
}
