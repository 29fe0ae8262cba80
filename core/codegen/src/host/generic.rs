//! Generic loop nests on the CPU.

use super::Dense;
use crate::LayerBuilder;
use crate::ir::{Arithmetic, Builder, Compute, Index, Value};
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, Node, NodeId, Unary};
use merlin_buffer::{DType, Scalar};
use std::collections::HashMap;

pub(super) fn compile<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'a Generic) {
    let mut tensors = HashMap::new();
    for name in op.operands() {
        tensors.entry(name).or_insert_with(|| Dense::operand(layer, name));
    }
    let result = Dense::result(layer);
    layer.code.nest(&result.shape, |code, at| {
        let scope = Scope { tensors: &tensors, loops: at, accumulators: &[] };
        let element = if op.reduce.is_empty() { scope.run(code, &op.body)[0] } else { scope.reduce(code, op) };
        code.write(&result, at, element);
    });
}

/// What a body can refer to.
struct Scope<'a> {
    tensors: &'a HashMap<&'a str, Dense>,
    loops: &'a [Index],
    accumulators: &'a [Value],
}

impl Scope<'_> {
    fn reduce(&self, code: &mut Builder, op: &Generic) -> Value {
        let accumulators: Vec<_> = self.run(code, &op.init).into_iter().map(|value| code.variable(value)).collect();
        code.nest(&op.reduce, |code, inner| {
            let scope = Scope { loops: &[self.loops, inner].concat(), accumulators: &accumulators, ..*self };
            for (&accumulator, next) in accumulators.iter().zip(scope.run(code, &op.body)) {
                code.assign(accumulator, next);
            }
        });
        accumulators[0]
    }

    fn run(&self, code: &mut Builder, body: &Body) -> Vec<Value> {
        let mut values = Vec::with_capacity(body.nodes.len());
        for node in &body.nodes {
            let value = self.evaluate(code, body, node, &values);
            values.push(value);
        }
        body.yields.iter().map(|node| values[node.0]).collect()
    }

    fn evaluate(&self, code: &mut Builder, body: &Body, node: &Node, values: &[Value]) -> Value {
        let of = |node: &NodeId| values[node.0];
        match &node.expr {
            Expr::Const(value) => code.constant(node.dtype, *value),
            Expr::Index(axis) => code.define(DType::I64, Compute::Index(self.loops[*axis].clone())),
            // A copy, because the accumulators are assigned one after another.
            Expr::Accumulator(number) => code.variable(self.accumulators[*number]),
            Expr::Read { tensor, at, outside } => self.read(code, &self.tensors[tensor.as_str()], at, *outside),
            Expr::Lookup { tensor, at } => {
                let tensor = &self.tensors[tensor.as_str()];
                let clamped = |(node, &extent): (_, &usize)| code.index_of(of(node)).clamp(0, extent - 1);
                let at: Vec<_> = at.iter().zip(&tensor.shape).map(clamped).collect();
                code.read(tensor, &at)
            }
            Expr::Unary(op, x) => code.unary(*op, node.dtype, of(x)),
            Expr::Binary(op, lhs, rhs) => code.binary(*op, node.dtype, of(lhs), of(rhs)),
            Expr::Compare(op, lhs, rhs) => code.compare(*op, of(lhs), of(rhs)),
            Expr::Select { condition, then, otherwise } => code.select(of(condition), of(then), of(otherwise)),
            Expr::Cast(x) => match Quantisation::ending_in(body, node.dtype, *x) {
                Some(quantisation) => quantisation.compile(code, node.dtype, values),
                None => code.cast(node.dtype, of(x)),
            },
            Expr::Bitcast(x) => code.bitcast(body.dtype(*x), node.dtype, of(x)),
        }
    }

    fn read(&self, code: &mut Builder, tensor: &Dense, at: &[Affine], outside: Option<Scalar>) -> Value {
        let coordinate = |affine: &Affine| {
            let terms = affine.terms.iter().map(|&(axis, coefficient)| &self.loops[axis] * coefficient);
            terms.fold(Index::from(0), |sum, term| sum + term) + affine.offset
        };
        let at: Vec<_> = at.iter().map(coordinate).collect();
        let Some(outside) = outside else { return code.read(tensor, &at) };
        let inside =
            at.iter().zip(&tensor.shape).fold(Index::from(true), |all, (x, &extent)| all.and(x.within(extent)));
        let outside = code.constant(tensor.dtype, outside);
        let value = code.variable(outside);
        code.when(inside, |code| {
            let element = code.read(tensor, &at);
            code.assign(value, element);
        });
        value
    }
}

/// `cast(round_even(x) + zero_point)` to a narrow integer, which one conversion instruction can start.
struct Quantisation {
    x: NodeId,
    zero_point: i64,
}

impl Quantisation {
    fn ending_in(body: &Body, to: DType, operand: NodeId) -> Option<Self> {
        if to.is_float() || to.size() > 2 || body.dtype(operand) != DType::F32 {
            return None;
        }
        let expr = |node: NodeId| &body.nodes[node.0].expr;
        let (rounded, zero_point) = match *expr(operand) {
            Expr::Binary(Binary::Add, rounded, offset) => match *expr(offset) {
                Expr::Const(Scalar::Float(offset)) if offset == f64::from(offset as i16) => (rounded, offset as i64),
                _ => return None,
            },
            _ => (operand, 0),
        };
        match *expr(rounded) {
            Expr::Unary(Unary::RoundEven, x) => Some(Self { x, zero_point }),
            _ => None,
        }
    }

    fn compile(&self, code: &mut Builder, to: DType, values: &[Value]) -> Value {
        let x = values[self.x.0];
        let mut nearest = code.nearest_i32(x);
        if self.zero_point != 0 {
            let zero_point = code.integer(DType::I64, self.zero_point);
            let shifted = code.arithmetic(Arithmetic::Add, nearest, zero_point);
            let is_number = code.compare(Comparison::Eq, x, x);
            nearest = code.select(is_number, shifted, nearest);
        }
        code.saturate(to, nearest)
    }
}
