//! Arithmetic, comparisons, logic and casts, element by element, on operands that broadcast.

use super::Node;
use crate::builder::{Builder, Result, Term, Value, check_same_dtype, common_shape, nonzero_divisor};
use crate::onnx::tensors;
use merlin_buffer::generic::Comparison::{self, Eq, Ge, Gt, Lt, Ne};
use merlin_buffer::generic::{Binary, Unary};
use merlin_buffer::{DType, Scalar};

pub fn arithmetic(node: &mut Node, op: Binary) -> Result<Value> {
    let (lhs, rhs) = pair(node)?;
    node.builder().binary(op, &lhs, &rhs)
}

pub fn divide(node: &mut Node) -> Result<Value> {
    let (dividend, divisor) = division(node)?;
    node.builder().binary(Binary::Div, &dividend, &divisor)
}

pub fn compare(node: &mut Node, op: Comparison) -> Result<Value> {
    let (lhs, rhs) = pair(node)?;
    node.builder().formula([&lhs, &rhs], |[lhs, rhs]| lhs.is(op, rhs))
}

pub fn bitwise(node: &mut Node, op: Binary) -> Result<Value> {
    integer_input(node)?;
    arithmetic(node, op)
}

pub fn not(node: &mut Node) -> Result<Value> {
    let input = integer_input(node)?;
    node.builder().formula([&input], |[x]| x.unary(Unary::Not))
}

/// An amount that is negative, or as large as the type is wide, shifts every bit out.
pub fn shift(node: &mut Node) -> Result<Value> {
    let dtype = integer_input(node)?.dtype();
    let (input, amount) = pair(node)?;
    let op = match node.string("direction")?.as_deref() {
        Some("LEFT") => Binary::Shl,
        Some("RIGHT") => Binary::Shr,
        _ => return Err("attribute 'direction' must be LEFT or RIGHT".into()),
    };
    let last = (dtype.size() * 8 - 1) as f64;
    node.builder().formula([&input, &amount], |[x, amount]| {
        let in_range = amount.is(Ge, 0.0) & amount.is(Comparison::Le, last);
        in_range.select(x.binary(op, amount), x.binary(op, last).binary(op, 1.0))
    })
}

/// Min, Max and Sum, of any number of operands.
pub fn variadic(node: &mut Node, op: Binary) -> Result<Value> {
    (1..node.proto.input.len()).try_fold(node.any_input(0)?, |so_far, index| {
        let next = node.any_input(index)?;
        node.builder().binary(op, &so_far, &next)
    })
}

pub fn mean(node: &mut Node) -> Result<Value> {
    let (sum, count) = (variadic(node, Binary::Add)?, node.proto.input.len());
    node.builder().binary_with(Binary::Div, &sum, count as f64)
}

pub fn select(node: &mut Node) -> Result<Value> {
    let (condition, then, otherwise) = (node.any_input(0)?, node.any_input(1)?, node.any_input(2)?);
    if condition.dtype() != DType::I1 {
        return Err(format!("the condition must be bool, not {}", condition.ty));
    }
    check_same_dtype(&then, &otherwise)?;
    node.builder().formula([&condition, &then, &otherwise], |[condition, then, other]| condition.select(then, other))
}

pub fn cast(node: &mut Node) -> Result<Value> {
    let dtype = tensors::dtype(node.int("to", 0)?)?;
    convert(node, dtype)
}

pub fn cast_like(node: &mut Node) -> Result<Value> {
    let dtype = node.any_input(1)?.dtype();
    convert(node, dtype)
}

fn convert(node: &mut Node, dtype: DType) -> Result<Value> {
    let input = node.any_input(0)?;
    if dtype == DType::I1 && input.dtype() != dtype {
        return node.builder().formula([&input], |[x]| x.is(Ne, 0.0));
    }
    if dtype.is_minifloat() {
        let saturates = node.int("saturate", 1)? != 0;
        return node.builder().formula([&input], |[x]| to_float8(x, dtype, saturates));
    }
    node.builder().cast(&input, dtype)
}

/// If it `saturates`, what is too large becomes the greatest finite value.
pub fn to_float8(x: Term, dtype: DType, saturates: bool) -> Term {
    let x = if x.dtype() == DType::F64 { x } else { x.cast(DType::F32) };
    dtype.minifloat_range().filter(|_| saturates).map_or(x, |(_, most)| x.max(-most).min(most)).cast(dtype)
}

/// Where the bounds cross, the upper one wins.
pub fn clip(node: &mut Node) -> Result<Value> {
    let (input, low, high) = (node.any_input(0)?, node.optional_input(1)?, node.optional_input(2)?);
    // Before opset 11 the bounds were attributes, and so always floats.
    let dtype = Some(input.dtype()).filter(|_| node.scope.opset < 11);
    let [low, high] =
        [low, high].map(|it| it.map(|it| node.builder().cast(&it, dtype.unwrap_or(it.dtype()))).transpose());
    let (low, high) = (low?, high?);
    low.iter().chain(&high).try_for_each(|bound| check_same_dtype(&input, bound))?;
    let builder = node.builder();
    match (&low, &high) {
        (Some(low), Some(high)) => builder.formula([&input, low, high], |[x, low, high]| x.max(low).min(high)),
        (Some(low), None) => builder.binary(Binary::Max, &input, low),
        (None, Some(high)) => builder.binary(Binary::Min, &input, high),
        (None, None) => Ok(input),
    }
}

pub fn relu(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    node.builder().binary_with(Binary::Max, &input, 0.0)
}

pub fn prelu(node: &mut Node) -> Result<Value> {
    let (input, slope) = pair(node)?;
    node.builder().formula([&input, &slope], |[x, slope]| x.is(Lt, 0.0).select(x * slope, x))
}

/// A function of one number of any type.
pub fn of_number(node: &mut Node, function: fn(Term) -> Term) -> Result<Value> {
    let input = node.any_input(0)?;
    node.builder().formula([&input], |[x]| function(x))
}

pub fn sign(x: Term) -> Term {
    x.is(Gt, 0.0).select(x.number(1.0), x.is(Lt, 0.0).select(x.number(-1.0), x))
}

pub fn is_inf(node: &mut Node) -> Result<Value> {
    let input = node.float_input(0)?;
    // Nothing equals a NaN, so it stands in for an infinity that is not looked for.
    let sought = |name, infinity| node.int(name, 1).map(|detect| if detect == 0 { f64::NAN } else { infinity });
    let (low, high) = (sought("detect_negative", f64::NEG_INFINITY)?, sought("detect_positive", f64::INFINITY)?);
    node.builder().formula([&input], |[x]| x.is(Eq, low) | x.is(Eq, high))
}

/// The exponent may be of any type; the result has that of the base.
pub fn pow(node: &mut Node) -> Result<Value> {
    let (base, exponent) = (node.any_input(0)?, node.any_input(1)?);
    let (dtype, builder) = (base.dtype(), node.builder());
    if builder.constant_value(&exponent).is_some_and(|all| all.values().all(|value| value.as_f64() == 2.0)) {
        return builder.formula([&base, &exponent], |[x, _]| x * x);
    }
    if dtype.is_float() || exponent.dtype().is_float() {
        let wide = if dtype == exponent.dtype() { dtype } else { DType::F64 };
        return builder
            .formula([&base, &exponent], |[x, y]| x.cast(wide).binary(Binary::Pow, y.cast(wide)).cast(dtype));
    }
    // Integers square and multiply from the exponent's top bit down, since a float would lose their low bits.
    let shape = common_shape(&[&base, &exponent])?;
    let bits = exponent.dtype().size() * 8;
    builder.iterate(&shape, &[bits], [(dtype, Scalar::Int(1))], |nest, [power]| {
        let (x, y) = (nest.broadcast(&base, &shape), nest.broadcast(&exponent, &shape).cast(DType::I64));
        let bit = y.binary(Binary::Shr, -nest.index(shape.len()) + (bits - 1) as f64).cast(DType::I1);
        let is_fraction = y.is(Lt, 0.0) & x.abs().is(Ne, 1.0);
        [is_fraction.select(x.number(0.0), power * power * bit.select(x, 1.0))]
    })
}

/// The result has the sign of the dividend with `fmod`, and otherwise that of the divisor.
pub fn modulo(node: &mut Node) -> Result<Value> {
    let ((dividend, divisor), truncates) = (division(node)?, node.flag("fmod")?);
    let (is_float, builder) = (dividend.dtype().is_float(), node.builder());
    let rest = match is_float {
        true => float_remainder(builder, &dividend, &divisor)?,
        false => builder.binary(Binary::Rem, &dividend, &divisor)?,
    };
    if truncates {
        return Ok(rest);
    }
    builder.formula([&rest, &divisor], |[rest, y]| {
        let moved = (rest.is(Lt, 0.0) ^ y.is(Lt, 0.0)).select(rest + y, rest);
        rest.is(Eq, 0.0).select(sign(y) * 0.0, moved)
    })
}

/// C's `fmod`, exactly: long division in f64, by as many bits a step as leave each product unrounded.
fn float_remainder(builder: &mut Builder, dividend: &Value, divisor: &Value) -> Result<Value> {
    let (dtype, shape) = (dividend.dtype(), common_shape(&[dividend, divisor])?);
    // The steps cover the type's whole range of exponents, subnormals included.
    let (steps, bits) = if dtype == DType::F64 { (2098, 1.0) } else { (10, 28.0) };
    let magnitude = builder.iterate(&shape, &[steps], [(DType::F64, Scalar::Int(0))], |nest, [rest]| {
        let [x, y] = [dividend, divisor].map(|value| nest.broadcast(value, &shape).cast(DType::F64).abs());
        let step = nest.index(shape.len()).cast(DType::F64);
        let rest = step.is(Eq, 0.0).select(x, rest);
        // The power of two is applied in thirds, since f64 cannot hold all of it.
        let exponent = (-step + (steps - 1) as f64) * bits;
        let third = (exponent / 3.0).unary(Unary::Floor);
        let [part, last] = [third, exponent - third * 2.0].map(|power| x.number(2.0).binary(Binary::Pow, power));
        let unit = y * part * part * last;
        [rest.is(Lt, unit).select(rest, rest - (rest / unit).unary(Unary::Floor) * unit)]
    })?;
    builder.formula([&magnitude, dividend], |[rest, x]| {
        let rest = rest.cast(dtype);
        (rest.is(Eq, 0.0)).select(x * 0.0, x.is(Lt, 0.0).select(-rest, rest))
    })
}

fn pair(node: &mut Node) -> Result<(Value, Value)> {
    let (lhs, rhs) = (node.any_input(0)?, node.any_input(1)?);
    check_same_dtype(&lhs, &rhs).map(|()| (lhs, rhs))
}

fn division(node: &mut Node) -> Result<(Value, Value)> {
    let (dividend, divisor) = pair(node)?;
    if !divisor.dtype().is_float() && dividend.ty.elements() > 0 {
        node.builder().require(&divisor, nonzero_divisor())?;
    }
    Ok((dividend, divisor))
}

fn integer_input(node: &mut Node) -> Result<Value> {
    match node.any_input(0)? {
        input if input.dtype().is_float() => Err(format!("'{}' must be bool or integer, not {}", input.name, input.ty)),
        input => Ok(input),
    }
}
