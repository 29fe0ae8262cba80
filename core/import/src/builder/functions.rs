//! Functions that a nest lacks and several front ends have, in forms that neither overflow nor cancel.

use super::Term;
use merlin_buffer::generic::Comparison::{Eq, Lt};
use merlin_buffer::generic::Unary;

/// The quotient makes up for what the sum rounded away.
pub fn ln_1p(x: Term) -> Term {
    let sum = x + 1.0;
    (sum.is(Eq, 1.0) | sum.is(Eq, f64::INFINITY)).select(x, sum.ln() * (x / (sum - 1.0)))
}

/// Near zero, where `exp(x) - 1` would cancel, the hyperbolic tangent of half of `x` does not.
pub fn exp_m1(x: Term) -> Term {
    let half = (x * 0.5).tanh();
    x.abs().is(Lt, 1.0).select(half * 2.0 / (-half + 1.0), x.exp() - 1.0)
}

pub fn tan(x: Term) -> Term {
    x.unary(Unary::Sin) / x.unary(Unary::Cos)
}

/// `exp(x)` itself overflows before half of it does.
pub fn cosh(x: Term) -> Term {
    let root = (x.abs() * 0.5).exp();
    root * 0.5 * root + (root * root).recip() * 0.5
}

pub fn sinh(x: Term) -> Term {
    x.tanh() * cosh(x)
}
