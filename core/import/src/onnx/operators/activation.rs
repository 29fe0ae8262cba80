//! Activations that an operator names in an attribute.

use super::functions::{sigmoid, softplus};
use crate::builder::functions::exp_m1;
use crate::builder::{Result, Term};
use merlin_buffer::generic::Comparison::{Gt, Lt};

type Function = for<'n> fn(Term<'n>, [f64; 2]) -> Term<'n>;

#[derive(Clone, Copy)]
pub struct Activation {
    function: Function,
    parameters: [f64; 2],
}

impl Activation {
    /// `parameter` gives its first or second parameter, and is asked only for those that it has.
    pub fn named(name: &str, mut parameter: impl FnMut(usize) -> Option<f32>) -> Result<Self> {
        let (function, defaults): (Function, &[f32]) = match name.to_ascii_lowercase().as_str() {
            "affine" => (|x, [a, b]| x * a + b, &[1.0, 0.0]),
            "clip" => (|x, [low, high]| x.max(low).min(high), &[f32::MIN, f32::MAX]),
            "elu" => (|x, [a, _]| x.is(Lt, 0.0).select(exp_m1(x) * a, x), &[1.0]),
            "hardsigmoid" => (|x, [a, b]| (x * a + b).min(1.0).max(0.0), &[0.2, 0.5]),
            "leakyrelu" => (|x, [a, _]| x.is(Lt, 0.0).select(x * a, x), &[0.01]),
            "relu" => (|x, _| x.max(0.0), &[]),
            "scaledtanh" => (|x, [a, b]| (x * b).tanh() * a, &[1.0, 1.0]),
            "sigmoid" => (|x, _| sigmoid(x), &[]),
            "softplus" => (|x, _| softplus(x), &[]),
            "softsign" => (|x, _| x / (x.abs() + 1.0), &[]),
            "tanh" => (|x, _| x.tanh(), &[]),
            "thresholdedrelu" => (|x, [a, _]| x.is(Gt, a).select(x, 0.0), &[1.0]),
            _ => return Err(format!("the activation '{name}' is not supported")),
        };
        let parameters =
            [0, 1].map(|at| defaults.get(at).map_or(0.0, |&default| parameter(at).unwrap_or(default).into()));
        Ok(Self { function, parameters })
    }

    /// 16-bit floats are computed in f32 and rounded once.
    pub fn of(self, x: Term) -> Term {
        (self.function)(x.cast(x.dtype().of_sums()), self.parameters).cast(x.dtype())
    }
}
