//! The `math` ops. Those that a nest lacks are composed from others in f64, and rounded once.

use super::arith::{Call, Lowering, shift_unsigned};
use super::nest::Nest;
use crate::builder::functions::{cosh, exp_m1, ln_1p, sinh, tan};
use crate::builder::{Result, Term};
use merlin_buffer::DType;
use merlin_buffer::generic::Binary::{Add, And, Div, Mul, Or, Pow, Shr, Sub};
use merlin_buffer::generic::Comparison::{Eq, Ge, Lt, Ne};
use merlin_buffer::generic::NodeId;
use merlin_buffer::generic::Unary::{self, Abs, Ceil, Cos, Erf, Exp, Floor, Log, RoundEven, Sin, Sqrt, Tanh};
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
        "trunc" => |n, c| Ok(n.formula([c.x[0]], |[x]| truncate(x))),
        "round" => |n, c| Ok(n.formula([c.x[0]], |[x]| round_away(x))),
        "rsqrt" => |n, c| Ok(n.formula([c.x[0]], |[x]| x.sqrt().recip())),
        "clampf" => |n, c| Ok(n.formula([c.x[0], c.x[1], c.x[2]], |[x, low, high]| x.min(high).max(low))),
        "isnan" => |n, c| Ok(n.compare(Ne, c.x[0], c.x[0])),
        "isinf" => |n, c| Ok(n.formula([c.x[0]], |[x]| x.abs().is(Eq, f64::INFINITY))),
        "isfinite" => |n, c| Ok(n.formula([c.x[0]], |[x]| is_finite(x))),
        "copysign" => |n, c| wide(n, c, |[x, sign]| sign.bitcast(DType::I64).is(Lt, 0.0).select(-x.abs(), x.abs())),
        "fpowi" => |n, c| wide(n, c, |[x, exponent]| x.binary(Pow, exponent)),
        "exp2" => |n, c| wide(n, c, |[x]| x.number(2.0).binary(Pow, x)),
        "expm1" => |n, c| wide(n, c, |[x]| exp_m1(x)),
        "log1p" => |n, c| wide(n, c, |[x]| ln_1p(x)),
        "log2" => |n, c| wide(n, c, |[x]| x.ln() * LOG2_E),
        "log10" => |n, c| wide(n, c, |[x]| x.ln() * LOG10_E),
        "tan" => |n, c| wide(n, c, |[x]| tan(x)),
        "sinh" => |n, c| wide(n, c, |[x]| sinh(x)),
        "cosh" => |n, c| wide(n, c, |[x]| cosh(x)),
        // The product of two narrower floats is exact in f64.
        "fma" => {
            |n, c| if c.dtype == DType::F64 { wide(n, c, fused_doubles) } else { wide(n, c, |[a, b, c]| a * b + c) }
        }
        "ipowi" => |n, c| Ok(integer_power(n, c.x[0], c.x[1])),
        "ctlz" => |n, c| Ok(leading_zeros(n, c.x[0])),
        _ => return None,
    })
}

fn plain(n: &mut Nest, c: &Call, op: Unary) -> Result<NodeId> {
    Ok(n.unary(op, c.x[0]))
}

fn wide<const N: usize>(
    n: &mut Nest,
    c: &Call,
    formula: impl for<'n> FnOnce([Term<'n>; N]) -> Term<'n>,
) -> Result<NodeId> {
    let operands = std::array::from_fn(|index| c.x[index]);
    Ok(n.formula(operands, |x| formula(x.map(|x| x.cast(DType::F64))).cast(c.dtype)))
}

/// Adds back what rounding took from the product, by Dekker's method, and from the sum, by Knuth's.
fn fused_doubles([a, b, addend]: [Term; 3]) -> Term {
    let [[a_high, a_low], [b_high, b_low]] = [a, b].map(|factor| {
        let spread = factor * f64::from((1 << 27) + 1);
        let high = spread - (spread - factor);
        [high, factor - high]
    });
    let product = a * b;
    let lost = -product + a_high * b_high + a_high * b_low + a_low * b_high + a_low * b_low;
    let sum = product + addend;
    let addend_kept = sum - product;
    let lost = lost + (product - (sum - addend_kept)) + (addend - addend_kept);
    // Near the ends of the range the parts overflow, and the plain sum is the better answer.
    is_finite(lost).select(sum + lost, sum)
}

fn is_finite(x: Term) -> Term {
    x.abs().is(Lt, f64::INFINITY)
}

fn truncate(x: Term) -> Term {
    x.is(Lt, 0.0).select(x.unary(Ceil), x.unary(Floor))
}

/// Twice the fraction is exact, and reaches one just when the value is at least half way.
fn round_away(x: Term) -> Term {
    let whole = truncate(x);
    let fraction = x - whole;
    x.is(Eq, whole).select(x, whole + truncate(fraction + fraction))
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
