//! Activations and other functions of one float, in forms that neither overflow nor cancel.

use super::Node;
use super::activation::Activation;
use super::elementwise::{arithmetic, sign};
use crate::builder::functions::{exp_m1, ln_1p, tan};
use crate::builder::{Result, Term, Value};
use merlin_buffer::DType;
use merlin_buffer::generic::Comparison::{Gt, Lt};
use merlin_buffer::generic::{Binary, Unary};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_2};

/// 16-bit floats are computed in f32 and rounded once.
pub fn of_float(node: &mut Node, function: impl FnOnce(Term) -> Term) -> Result<Value> {
    let input = node.float_input(0)?;
    node.builder().formula([&input], |[x]| widened(x, function))
}

/// For formulas of several steps whose result should be right to the last bit of an f32.
pub fn in_f64(node: &mut Node, function: fn(Term) -> Term) -> Result<Value> {
    let input = node.float_input(0)?;
    node.builder().formula([&input], |[x]| function(x.cast(DType::F64)).cast(x.dtype()))
}

fn widened(x: Term, function: impl FnOnce(Term) -> Term) -> Term {
    function(x.cast(x.dtype().of_sums())).cast(x.dtype())
}

fn number(node: &Node, name: &str, default: f32) -> Result<f64> {
    node.float(name, default).map(f64::from)
}

/// An activation whose parameters are the attributes `alpha` and `beta`.
pub fn named(node: &mut Node, name: &str) -> Result<Value> {
    let given = |name| node.proto.attribute(name).map(|_| node.float(name, 0.0)).transpose();
    let parameters = [given("alpha")?, given("beta")?];
    let activation = Activation::named(name, |at| parameters[at])?;
    of_float(node, |x| activation.of(x))
}

pub fn leaky_relu(node: &mut Node) -> Result<Value> {
    named(node, "LeakyRelu")
}

pub fn selu(node: &mut Node) -> Result<Value> {
    let (alpha, gamma) = (number(node, "alpha", 1.673_263_2)?, number(node, "gamma", 1.050_701)?);
    of_float(node, |x| x.is(Lt, 0.0).select(exp_m1(x) * alpha, x) * gamma)
}

pub fn celu(node: &mut Node) -> Result<Value> {
    let alpha = number(node, "alpha", 1.0)?;
    of_float(node, |x| x.max(0.0) + (exp_m1(x / alpha) * alpha).min(0.0))
}

pub fn hard_swish(x: Term) -> Term {
    x * (x * (1.0 / 6.0) + 0.5).min(1.0).max(0.0)
}

pub fn swish(node: &mut Node, default_alpha: f32) -> Result<Value> {
    let alpha = number(node, "alpha", default_alpha)?;
    of_float(node, |x| x * sigmoid(x * alpha))
}

pub fn shrink(node: &mut Node) -> Result<Value> {
    let (bias, limit) = (number(node, "bias", 0.0)?, number(node, "lambd", 0.5)?);
    of_float(node, |x| x.is(Lt, -limit).select(x + bias, x.is(Gt, limit).select(x - bias, 0.0)))
}

pub fn gelu(node: &mut Node) -> Result<Value> {
    match node.string("approximate")?.as_deref() {
        None | Some("none") => of_float(node, exact_gelu),
        Some("tanh") => of_float(node, tanh_gelu),
        Some(other) => Err(format!("attribute 'approximate' has the unknown value '{other}'")),
    }
}

/// onnxruntime's fusions of an activation with the addition of an optional bias before it.
pub fn after_bias(node: &mut Node, function: fn(Term) -> Term) -> Result<Value> {
    let input = node.float_input(0)?;
    let sum = if node.input_name(1).is_some() { arithmetic(node, Binary::Add)? } else { input };
    node.builder().formula([&sum], |[x]| widened(x, function))
}

pub fn exact_gelu(x: Term) -> Term {
    x * 0.5 * ((x * FRAC_1_SQRT_2).unary(Unary::Erf) + 1.0)
}

pub fn tanh_gelu(x: Term) -> Term {
    x * 0.5 * (((x + x * x * x * 0.044715) * FRAC_2_PI.sqrt()).tanh() + 1.0)
}

pub fn sigmoid(x: Term) -> Term {
    ((-x).exp() + 1.0).recip()
}

pub fn softplus(x: Term) -> Term {
    x.max(0.0) + ln_1p((-x.abs()).exp())
}

/// Each step adds the tangent of the error, which cubes it; three reach f64's precision.
pub fn atan(x: Term) -> Term {
    let is_steep = x.abs().is(Gt, 1.0);
    let slope = is_steep.select(x.recip(), x);
    let angle = (0..3).fold(slope * FRAC_PI_4, |angle, _| {
        let guess = tan(angle);
        angle + (slope - guess) / (slope * guess + 1.0)
    });
    is_steep.select(sign(x) * FRAC_PI_2 - angle, angle)
}

pub fn asin(x: Term) -> Term {
    atan(x / ((-x + 1.0) * (x + 1.0)).sqrt())
}

pub fn acos(x: Term) -> Term {
    atan(((-x + 1.0) / (x + 1.0)).sqrt()) * 2.0
}

/// From here on, adding one to a square changes nothing, and the square may overflow.
const LARGE: f64 = 1e9;

pub fn asinh(x: Term) -> Term {
    let (size, square) = (x.abs(), x * x);
    sign(x) * size.is(Gt, LARGE).select(size.ln() + LN_2, ln_1p(size + square / ((square + 1.0).sqrt() + 1.0)))
}

pub fn acosh(x: Term) -> Term {
    let excess = x - 1.0;
    x.is(Gt, LARGE).select(x.ln() + LN_2, ln_1p(excess + excess.sqrt() * (x + 1.0).sqrt()))
}

pub fn atanh(x: Term) -> Term {
    (ln_1p(x) - ln_1p(-x)) * 0.5
}
