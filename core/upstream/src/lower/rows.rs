//! The float opcodes, which work on the rows of a matrix in f64.

use super::emit::{Emitter, Value};
use super::maps::{element, read};
use crate::op::{DEFAULT_EPS, DEFAULT_THETA, RowFunction};
use merlin_buffer::DType::{self, F32, F64, I64};
use merlin_buffer::Scalar::{Float, Int};
use merlin_buffer::generic::Binary::{Add, Div, Max, Mul, Pow, Sub};
use merlin_buffer::generic::{Affine, Body, Comparison, Expr, NodeId, Unary};

impl Emitter<'_> {
    pub(super) fn row_wise(&mut self, function: &RowFunction, operands: &[Value], dtype: DType) -> Value {
        let (rows, columns) = operands[0].ty.as_matrix();
        let is_paired = matches!(function, RowFunction::Rope { .. });
        let x = &self.view(&operands[0], &if is_paired { vec![rows, 2, columns / 2] } else { vec![rows, columns] });
        let yielding = |out: &mut Self, value: &dyn Fn(&mut Body) -> NodeId| {
            out.map(&x.ty.shape, |body| {
                let value = value(body);
                let single = body.cast(F32, value);
                body.cast(dtype, single)
            })
        };
        match function {
            RowFunction::RmsNorm { eps, .. } => {
                let gamma = self.view(&operands[1], &[columns]);
                let squares = self.fold(&[rows], columns, Add, |body| {
                    let x = element(body, x, F64);
                    body.binary(Mul, x, x)
                });
                let roots = self.map(&[rows], |body| {
                    let sum = element(body, &squares, F64);
                    let mean = body.with(Div, sum, Float(columns as f64));
                    let padded = body.with(Add, mean, Float(eps.unwrap_or(DEFAULT_EPS)));
                    body.unary(Unary::Sqrt, padded)
                });
                yielding(self, &|body| {
                    let (x, root) = (element(body, x, F64), read(body, &roots, [0], F64));
                    let (normal, gamma) = (body.binary(Div, x, root), read(body, &gamma, [1], F64));
                    body.binary(Mul, normal, gamma)
                })
            }
            RowFunction::Softmax { scale, softcap } => {
                let scores = scale.or(*softcap).map(|_| {
                    self.map(&[rows, columns], |body| {
                        let x = element(body, x, F64);
                        let scaled = scale.map_or(x, |scale| body.with(Mul, x, Float(scale)));
                        softcap.map_or(scaled, |cap| capped(body, scaled, cap))
                    })
                });
                let x = scores.as_ref().unwrap_or(x);
                let maxima = self.fold(&[rows], columns, Max, |body| element(body, x, F64));
                let powers = self.map(&[rows, columns], |body| {
                    let (x, maximum) = (element(body, x, F64), read(body, &maxima, [0], F64));
                    let below = body.binary(Sub, x, maximum);
                    body.unary(Unary::Exp, below)
                });
                let sums = self.fold(&[rows], columns, Add, |body| element(body, &powers, F64));
                yielding(self, &|body| {
                    let (power, sum) = (element(body, &powers, F64), read(body, &sums, [0], F64));
                    body.binary(Div, power, sum)
                })
            }
            RowFunction::Gelu => yielding(self, &|body| gelu(body, x)),
            RowFunction::Softcap { cap } => yielding(self, &|body| {
                let x = element(body, x, F64);
                capped(body, x, *cap)
            }),
            RowFunction::Rope { theta } => yielding(self, &|body| rope(body, x, theta.unwrap_or(DEFAULT_THETA))),
        }
    }
}

fn capped(body: &mut Body, x: NodeId, cap: f64) -> NodeId {
    let ratio = body.with(Div, x, Float(cap));
    let bounded = body.unary(Unary::Tanh, ratio);
    body.with(Mul, bounded, Float(cap))
}

fn gelu(body: &mut Body, x: &Value) -> NodeId {
    let x = element(body, x, F64);
    let linear = body.with(Mul, x, Float(0.044715));
    let square = body.binary(Mul, linear, x);
    let cube = body.binary(Mul, square, x);
    let sum = body.binary(Add, x, cube);
    let argument = body.with(Mul, sum, Float(std::f64::consts::FRAC_2_PI.sqrt()));
    let tanh = body.unary(Unary::Tanh, argument);
    let (half, gate) = (body.with(Mul, x, Float(0.5)), body.with(Add, tanh, Float(1.0)));
    body.binary(Mul, half, gate)
}

/// `x` is `[rows, 2, half]`, so that an element's partner lies across the middle axis.
fn rope(body: &mut Body, x: &Value, theta: f64) -> NodeId {
    let [row, side, pair] = [0, 1, 2].map(|axis| body.push(I64, Expr::Index(axis)));
    let (row, pair) = (body.cast(F64, row), body.cast(F64, pair));
    let (theta, exponent) = (body.constant(F64, Float(theta)), body.with(Div, pair, Float(-(x.ty.shape[2] as f64))));
    let frequency = body.binary(Pow, theta, exponent);
    let angle = body.binary(Mul, row, frequency);
    let (cos, sin) = (body.unary(Unary::Cos, angle), body.unary(Unary::Sin, angle));

    let across = vec![Affine::of_loop(0), Affine { terms: vec![(1, -1)], offset: 1 }, Affine::of_loop(2)];
    let partner = body.read(x.ty.dtype, &x.name, across);
    let (own, partner) = (element(body, x, F64), body.cast(F64, partner));
    let (own, partner) = (body.binary(Mul, own, cos), body.binary(Mul, partner, sin));
    let (first, second) = (body.binary(Sub, own, partner), body.binary(Add, own, partner));
    let zero = body.constant(I64, Int(0));
    let is_first = body.compare(Comparison::Eq, side, zero);
    body.select(is_first, first, second)
}
