//! The `math` ops. Those that a nest lacks are composed from others in f64, and rounded once.

use super::arith::{Call, Lowering, shift_unsigned};
use super::nest::Nest;
use crate::builder::Result;
use merlin_buffer::generic::Binary::{self, Add, And, Div, Max, Min, Mul, Or, Pow, Shr, Sub};
use merlin_buffer::generic::Comparison::{Eq, Ge, Lt, Ne};
use merlin_buffer::generic::Unary::{self, Abs, Ceil, Cos, Erf, Exp, Floor, Log, Neg, RoundEven, Sin, Sqrt, Tanh};
use merlin_buffer::generic::{Expr, NodeId};
use merlin_buffer::{DType, Scalar};
use std::f64::consts::{LOG2_E, LOG10_E};

pub fn find(name: &str) -> Option<Lowering> {
    Some(match name.strip_prefix("math.")? {
        "absf" | "absi" => |n, c| plain(n, c, Abs),
        "floor" => |n, c| plain(n, c, Floor),
        "ceil" => |n, c| plain(n, c, Ceil),
        "roundeven" => |n, c| plain(n, c, RoundEven),
        "sqrt" => |n, c| plain(n, c, Sqrt),
        "exp" => |n, c| plain(n, c, Exp),
        "log" => |n, c| plain(n, c, Log),
        "tanh" => |n, c| plain(n, c, Tanh),
        "erf" => |n, c| plain(n, c, Erf),
        "sin" => |n, c| plain(n, c, Sin),
        "cos" => |n, c| plain(n, c, Cos),
        "powf" => |n, c| Ok(n.binary(Pow, c.x[0], c.x[1])),
        "trunc" => |n, c| Ok(truncate(n, c.x[0])),
        "round" => |n, c| Ok(round_away(n, c.x[0])),
        "rsqrt" => |n, c| {
            let root = n.unary(Sqrt, c.x[0]);
            Ok(from_left(n, 1.0, Div, root))
        },
        "clampf" => |n, c| {
            let capped = n.binary(Min, c.x[0], c.x[2]);
            Ok(n.binary(Max, capped, c.x[1]))
        },
        "isnan" => |n, c| Ok(n.compare(Ne, c.x[0], c.x[0])),
        "isinf" => |n, c| Ok(compare_with_infinity(n, Eq, c.x[0])),
        "isfinite" => |n, c| Ok(compare_with_infinity(n, Lt, c.x[0])),
        "copysign" => |n, c| wide(n, c, |n, x| copy_sign(n, x[0], x[1])),
        "fpowi" => |n, c| wide(n, c, |n, x| n.binary(Pow, x[0], x[1])),
        "exp2" => |n, c| wide(n, c, |n, x| from_left(n, 2.0, Pow, x[0])),
        "expm1" => |n, c| wide(n, c, |n, x| exp_minus_one(n, x[0])),
        "log1p" => |n, c| wide(n, c, |n, x| log_one_plus(n, x[0])),
        "log2" => |n, c| wide(n, c, |n, x| scaled_log(n, LOG2_E, x[0])),
        "log10" => |n, c| wide(n, c, |n, x| scaled_log(n, LOG10_E, x[0])),
        "tan" => |n, c| {
            wide(n, c, |n, x| {
                let (sine, cosine) = (n.unary(Sin, x[0]), n.unary(Cos, x[0]));
                n.binary(Div, sine, cosine)
            })
        },
        "sinh" => |n, c| wide(n, c, |n, x| hyperbolic(n, exp_minus_one, Sub, x[0])),
        "cosh" => |n, c| wide(n, c, |n, x| hyperbolic(n, |n, x| n.unary(Exp, x), Add, x[0])),
        "fma" => |n, c| wide(n, c, if c.dtype == DType::F64 { fused_doubles } else { fused_singles }),
        "ipowi" => |n, c| Ok(integer_power(n, c.x[0], c.x[1])),
        "ctlz" => |n, c| Ok(leading_zeros(n, c.x[0])),
        _ => return None,
    })
}

fn plain(n: &mut Nest, c: &Call, op: Unary) -> Result<NodeId> {
    Ok(n.unary(op, c.x[0]))
}

fn wide(n: &mut Nest, c: &Call, compute: fn(&mut Nest, &[NodeId]) -> NodeId) -> Result<NodeId> {
    let operands: Vec<NodeId> = c.x.iter().map(|&x| n.cast(DType::F64, x)).collect();
    let result = compute(n, &operands);
    Ok(n.cast(c.dtype, result))
}

fn from_left(n: &mut Nest, lhs: f64, op: Binary, rhs: NodeId) -> NodeId {
    let lhs = n.constant(n.dtype(rhs), Scalar::Float(lhs));
    n.binary(op, lhs, rhs)
}

/// The product of two narrower floats is exact in f64.
fn fused_singles(n: &mut Nest, x: &[NodeId]) -> NodeId {
    let product = n.binary(Mul, x[0], x[1]);
    n.binary(Add, product, x[2])
}

/// Adds back what rounding took from the product, by Dekker's method, and from the sum, by Knuth's.
fn fused_doubles(n: &mut Nest, x: &[NodeId]) -> NodeId {
    let [[a_high, a_low], [b_high, b_low]] = [x[0], x[1]].map(|factor| {
        let spread = from_left(n, f64::from((1 << 27) + 1), Mul, factor);
        let excess = n.binary(Sub, spread, factor);
        let high = n.binary(Sub, spread, excess);
        [high, n.binary(Sub, factor, high)]
    });
    let product = n.binary(Mul, x[0], x[1]);
    let mut lost = n.unary(Neg, product);
    for (a, b) in [(a_high, b_high), (a_high, b_low), (a_low, b_high), (a_low, b_low)] {
        lost = fused_singles(n, &[a, b, lost]);
    }
    let sum = n.binary(Add, product, x[2]);
    let addend_kept = n.binary(Sub, sum, product);
    let product_kept = n.binary(Sub, sum, addend_kept);
    for (whole, kept) in [(product, product_kept), (x[2], addend_kept)] {
        let part = n.binary(Sub, whole, kept);
        lost = n.binary(Add, lost, part);
    }
    // Near the ends of the range the parts overflow, and the plain sum is the better answer.
    let (is_finite, corrected) = (compare_with_infinity(n, Lt, lost), n.binary(Add, sum, lost));
    n.select(is_finite, corrected, sum)
}

fn compare_with_infinity(n: &mut Nest, op: merlin_buffer::generic::Comparison, x: NodeId) -> NodeId {
    let (magnitude, infinity) = (n.unary(Abs, x), n.constant(n.dtype(x), Scalar::Float(f64::INFINITY)));
    n.compare(op, magnitude, infinity)
}

fn truncate(n: &mut Nest, x: NodeId) -> NodeId {
    let (is_negative, up, down) = (n.compare_with(Lt, x, 0), n.unary(Ceil, x), n.unary(Floor, x));
    n.select(is_negative, up, down)
}

/// Twice the fraction is exact, and reaches one just when the value is at least half way.
fn round_away(n: &mut Nest, x: NodeId) -> NodeId {
    let whole = truncate(n, x);
    let fraction = n.binary(Sub, x, whole);
    let doubled = n.binary(Add, fraction, fraction);
    let step = truncate(n, doubled);
    let (is_whole, rounded) = (n.compare(Eq, x, whole), n.binary(Add, whole, step));
    n.select(is_whole, x, rounded)
}

fn copy_sign(n: &mut Nest, magnitude: NodeId, sign: NodeId) -> NodeId {
    let (positive, bits) = (n.unary(Abs, magnitude), n.push(DType::I64, Expr::Bitcast(sign)));
    let (is_negative, negative) = (n.compare_with(Lt, bits, 0), n.unary(Neg, positive));
    n.select(is_negative, negative, positive)
}

/// `x + curvature * x * x` near zero, where the plain formula would cancel, and `elsewhere` beyond.
fn near_zero(n: &mut Nest, x: NodeId, curvature: f64, elsewhere: NodeId) -> NodeId {
    let (magnitude, limit) = (n.unary(Abs, x), n.constant(DType::F64, Scalar::Float(1e-5)));
    let slope = from_left(n, curvature, Mul, x);
    let slope = n.binary_with(Add, slope, 1);
    let (is_near, series) = (n.compare(Lt, magnitude, limit), n.binary(Mul, x, slope));
    n.select(is_near, series, elsewhere)
}

fn exp_minus_one(n: &mut Nest, x: NodeId) -> NodeId {
    let power = n.unary(Exp, x);
    let plain = n.binary_with(Sub, power, 1);
    near_zero(n, x, 0.5, plain)
}

fn log_one_plus(n: &mut Nest, x: NodeId) -> NodeId {
    let sum = n.binary_with(Add, x, 1);
    let plain = n.unary(Log, sum);
    near_zero(n, x, -0.5, plain)
}

fn scaled_log(n: &mut Nest, factor: f64, x: NodeId) -> NodeId {
    let natural = n.unary(Log, x);
    from_left(n, factor, Mul, natural)
}

/// Half of `exp(x) op exp(-x)`.
fn hyperbolic(n: &mut Nest, exp: fn(&mut Nest, NodeId) -> NodeId, op: Binary, x: NodeId) -> NodeId {
    let negated = n.unary(Neg, x);
    let (rising, falling) = (exp(n, x), exp(n, negated));
    let both = n.binary(op, rising, falling);
    n.binary_with(Div, both, 2)
}

/// Squares and multiplies. A negative exponent gives the reciprocal, rounded towards zero.
fn integer_power(n: &mut Nest, base: NodeId, exponent: NodeId) -> NodeId {
    let one = n.like(base, 1);
    let (is_natural, reciprocal) = (n.compare_with(Ge, exponent, 0), n.binary(Div, one, base));
    let (mut square, mut power) = (n.select(is_natural, base, reciprocal), one);
    for bit in 0..n.dtype(base).size() as i64 * 8 {
        let shifted = n.binary_with(Shr, exponent, bit);
        let lowest = n.binary(And, shifted, one);
        let (is_set, product) = (n.compare(Eq, lowest, one), n.binary(Mul, power, square));
        power = n.select(is_set, product, power);
        square = n.binary(Mul, square, square);
    }
    power
}

/// Finds the highest set bit by bisection.
fn leading_zeros(n: &mut Nest, x: NodeId) -> NodeId {
    let bits = if n.dtype(x) == DType::I1 { 1 } else { n.dtype(x).size() as i64 * 8 };
    let (mut rest, mut highest) = (x, n.like(x, 0));
    for step in (0..bits.ilog2()).rev() {
        let places = n.like(x, 1 << step);
        let upper = shift_unsigned(n, rest, places);
        let (is_there, higher) = (n.compare_with(Ne, upper, 0), n.binary(Or, highest, places));
        (rest, highest) = (n.select(is_there, upper, rest), n.select(is_there, higher, highest));
    }
    let (width, used) = (n.like(x, bits), n.binary(Add, highest, rest));
    n.binary(Sub, width, used)
}
