//! Runs a generic loop nest, one element at a time.

use super::{Operands, scalar};
use crate::generic::{Affine, Body, Expr, Generic};
use crate::{Scalar, Tensor, TensorType};

pub(super) fn evaluate(op: &Generic, result: &TensorType, operand: Operands) -> Tensor {
    let (mut init, mut body) = (Frame::new(&op.init, operand), Frame::new(&op.body, operand));
    let rank = result.shape.len();
    let mut position = vec![0; rank + op.reduce.len()];
    let mut accumulators = Vec::new();
    Tensor::from_fn(result.clone(), |_| {
        init.run(&position, &mut accumulators);
        loop {
            body.run(&position, &mut accumulators);
            if !advance(&mut position[rank..], &op.reduce) {
                break;
            }
        }
        advance(&mut position[..rank], &result.shape);
        accumulators[0]
    })
}

/// Steps to the next position in row-major order; after the last, returns to the first and says false.
#[inline]
fn advance(position: &mut [i64], extents: &[usize]) -> bool {
    for (index, &extent) in position.iter_mut().zip(extents).rev() {
        *index += 1;
        if *index < extent as i64 {
            return true;
        }
        *index = 0;
    }
    false
}

/// A body with room for its values, and the tensor of each node that reads one.
struct Frame<'a> {
    body: &'a Body,
    tensors: Vec<Option<&'a Tensor>>,
    values: Vec<Scalar>,
}

impl<'a> Frame<'a> {
    fn new<'t: 'a>(body: &'a Body, operand: Operands<'_, 't>) -> Self {
        let tensors = body.nodes.iter().map(|node| match &node.expr {
            Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } => Some(operand(tensor)),
            _ => None,
        });
        Self { body, tensors: tensors.collect(), values: vec![Scalar::Int(0); body.nodes.len()] }
    }

    /// Replaces the accumulators with what the body yields.
    fn run(&mut self, position: &[i64], accumulators: &mut Vec<Scalar>) {
        let values = &mut self.values[..];
        for (index, node) in self.body.nodes.iter().enumerate() {
            let tensor = || self.tensors[index].expect("every reading node has its tensor");
            values[index] = match &node.expr {
                Expr::Const(value) => value.cast(node.dtype),
                Expr::Index(axis) => Scalar::Int(position[*axis]),
                Expr::Accumulator(which) => accumulators[*which],
                Expr::Read { at, outside, .. } => read(tensor(), at, position)
                    .unwrap_or_else(|| outside.expect("the verifier bounds every other read").cast(node.dtype)),
                Expr::Lookup { at, .. } => {
                    tensor().get(at.iter().zip(tensor().shape()).fold(0, |flat, (id, &extent)| {
                        flat * extent + values[id.0].as_i64().clamp(0, extent as i64 - 1) as usize
                    }))
                }
                Expr::Unary(op, x) => scalar::unary(*op, node.dtype, values[x.0]),
                Expr::Binary(op, a, b) => scalar::binary(*op, node.dtype, values[a.0], values[b.0]),
                Expr::Compare(op, a, b) => Scalar::Int(scalar::compare(*op, values[a.0], values[b.0]).into()),
                Expr::Select { condition, then, otherwise } => {
                    values[if values[condition.0].as_i64() != 0 { then.0 } else { otherwise.0 }]
                }
                Expr::Cast(x) => values[x.0].cast(node.dtype),
                Expr::Bitcast(x) => scalar::bitcast(values[x.0], self.body.dtype(*x), node.dtype),
            };
        }
        accumulators.clear();
        accumulators.extend(self.body.yields.iter().map(|id| values[id.0]));
    }
}

#[inline]
fn read(tensor: &Tensor, at: &[Affine], position: &[i64]) -> Option<Scalar> {
    let mut flat = 0;
    for (affine, &extent) in at.iter().zip(tensor.shape()) {
        let coordinate = affine.terms.iter().fold(affine.offset, |sum, &(axis, factor)| sum + factor * position[axis]);
        flat = flat * extent + usize::try_from(coordinate).ok().filter(|&coordinate| coordinate < extent)?;
    }
    Some(tensor.get(flat))
}
