//! Finds the nodes that are affine in the loops' positions.

use merlin_buffer::generic::{Affine, Binary, Body, Expr};
use merlin_buffer::passes::bodies::compose;
use merlin_buffer::{DType, Scalar};

/// Values and coefficients stay below this, so that no product of two overflows.
const LIMIT: i64 = 1 << 31;

/// For each node of a body within loops of these extents.
pub fn affine_nodes(body: &Body, loops: &[usize]) -> Vec<Option<Affine>> {
    let mut known: Vec<Option<Affine>> = Vec::with_capacity(body.nodes.len());
    for node in &body.nodes {
        let affine = match node.expr {
            _ if node.dtype != DType::I64 => None,
            Expr::Const(Scalar::Int(value)) => Some(Affine::constant(value)),
            Expr::Index(axis) => Some(Affine::of_loop(axis)),
            Expr::Binary(op, lhs, rhs) => {
                known[lhs.0].as_ref().zip(known[rhs.0].as_ref()).and_then(|(a, b)| match op {
                    Binary::Add => Some(weighted([(a, 1), (b, 1)])),
                    Binary::Sub => Some(weighted([(a, 1), (b, -1)])),
                    Binary::Mul if b.terms.is_empty() => Some(weighted([(a, b.offset)])),
                    Binary::Mul if a.terms.is_empty() => Some(weighted([(b, a.offset)])),
                    _ => None,
                })
            }
            _ => None,
        };
        known.push(affine.filter(|affine| {
            let mut numbers = affine.terms.iter().map(|term| term.1).chain(<[_; 2]>::from(affine.bounds(loops)));
            numbers.all(|number| (1 - LIMIT..LIMIT).contains(&number))
        }));
    }
    known
}

pub(crate) fn weighted<const N: usize>(parts: [(&Affine, i64); N]) -> Affine {
    let weights = Affine { terms: parts.iter().map(|part| part.1).enumerate().collect(), offset: 0 };
    compose(&weights, &parts.map(|part| part.0.clone()))
}
