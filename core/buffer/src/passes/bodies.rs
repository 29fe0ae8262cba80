//! Copies, composes and classifies the scalar code of loop nests.

use super::rewriter::Rewriter;
use crate::generic::{Affine, Binary, Body, Expr, Generic, Node, NodeId};
use crate::{Command, DType, Op, Scalar, Tensor};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Composing stops at bodies of this size, which keeps passes linear on a chain of any length.
pub const MAX_NODES: usize = 128;

/// The body of a nest with no reduction.
pub fn as_map(command: &Command) -> Option<&Body> {
    match &command.op {
        Op::Generic(nest) if nest.reduce.is_empty() => Some(&nest.body),
        _ => None,
    }
}

/// The tensor and coordinates of a read that stays inside the tensor.
pub fn as_plain_read(node: &Node) -> Option<(&str, &[Affine])> {
    match &node.expr {
        Expr::Read { tensor, at, outside: None } => Some((tensor, at)),
        _ => None,
    }
}

/// The tensor, if the node reads it at the very position that a map with this `shape` is writing.
pub fn as_aligned_read<'n>(rewriter: &Rewriter, node: &'n Node, shape: &[usize]) -> Option<&'n str> {
    let (tensor, at) = as_plain_read(node)?;
    let follows = |(axis, at): (usize, &Affine)| shape[axis] == 1 || *at == Affine::of_loop(axis);
    (rewriter.ty(tensor).shape == shape && at.iter().enumerate().all(follows)).then_some(tensor)
}

pub fn is_byte(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::U8)
}

/// A copy of `body`, as [`Body::splice`] makes it, with no unused node and no repeated read.
pub fn rebuild(body: &Body, replace: impl FnMut(&mut Body, &Node) -> Option<NodeId>) -> Body {
    let (mut spliced, mut tidy, mut reads) = (Body::default(), Body::default(), HashMap::new());
    let yields = spliced.splice(body, replace);
    tidy.yields = tidy.splice(&spliced.pruned(&yields), |into, node| {
        let (tensor, at) = as_plain_read(node)?;
        let read = reads.entry((tensor.to_owned(), at.to_vec()));
        Some(*read.or_insert_with(|| into.push(node.dtype, node.expr.clone())))
    });
    tidy
}

/// Replaces a nest's reads of constants that have one element by their values.
pub fn inline_scalars<'t>(op: &mut Op, constant: impl Fn(&str) -> Option<&'t Tensor>) {
    let Op::Generic(nest) = op else { return };
    for body in [&mut nest.init, &mut nest.body] {
        *body = rebuild(body, |into, node| {
            let scalar = constant(as_plain_read(node)?.0).filter(|value| value.ty().elements() == 1)?;
            Some(into.constant(node.dtype, scalar.get(0)))
        });
    }
}

/// Appends a map's body, evaluated at the coordinates `at`, and returns its value.
pub fn inline(into: &mut Body, map: &Body, at: &[Affine]) -> NodeId {
    into.splice(map, |into, node| match &node.expr {
        Expr::Read { tensor, at: inner, outside } => {
            let at = inner.iter().map(|inner| compose(inner, at)).collect();
            Some(into.push(node.dtype, Expr::Read { tensor: tensor.clone(), at, outside: *outside }))
        }
        Expr::Index(index) => Some(position(into, &at[*index])),
        _ => None,
    })[0]
}

/// The value of a coordinate, as an i64.
fn position(body: &mut Body, at: &Affine) -> NodeId {
    if let Affine { terms, offset: 0 } = at
        && let [(index, 1)] = terms[..]
    {
        return body.push(DType::I64, Expr::Index(index));
    }
    let offset = body.constant(DType::I64, Scalar::Int(at.offset));
    at.terms.iter().fold(offset, |sum, &(index, coefficient)| {
        let index = body.push(DType::I64, Expr::Index(index));
        let term = body.with(Binary::Mul, index, Scalar::Int(coefficient));
        body.binary(Binary::Add, sum, term)
    })
}

/// `outer`, with each loop's position replaced by its entry in `loops`.
pub fn compose(outer: &Affine, loops: &[Affine]) -> Affine {
    let (mut terms, mut offset) = (BTreeMap::<usize, i64>::new(), outer.offset);
    for &(index, factor) in &outer.terms {
        offset = offset.wrapping_add(factor.wrapping_mul(loops[index].offset));
        for &(index, coefficient) in &loops[index].terms {
            let sum = terms.entry(index).or_default();
            *sum = sum.wrapping_add(factor.wrapping_mul(coefficient));
        }
    }
    Affine { terms: terms.into_iter().filter(|&(_, coefficient)| coefficient != 0).collect(), offset }
}

/// The layer that a fused nest is reported under: that of its most significant part.
#[derive(Clone)]
pub(super) struct Credit {
    layer: String,
    operator: Option<String>,
    significance: Significance,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Significance {
    Copies,
    Converts,
    Computes,
    Combines,
    Reduces,
}

impl Credit {
    pub fn of(rewriter: &Rewriter, command: &Command, nest: &Generic) -> Self {
        let varying: HashSet<&str> = nest.operands().filter(|name| rewriter.constant(name).is_none()).collect();
        let significance = match varying.len() {
            _ if !nest.reduce.is_empty() => Significance::Reduces,
            2.. => Significance::Combines,
            _ if nest.body.nodes.len() == 1 => Significance::Copies,
            _ if varying.iter().any(|name| rewriter.ty(name).dtype != rewriter.ty(&command.dst).dtype) => {
                Significance::Converts
            }
            _ => Significance::Computes,
        };
        Self { layer: command.name().to_owned(), operator: command.operator.clone(), significance }
    }

    pub fn give(&self, command: &mut Command) {
        (command.layer, command.operator) = (Some(self.layer.clone()), self.operator.clone());
    }

    /// Of two equals, the producer is kept.
    pub fn absorb(&mut self, producer: &Self) {
        if producer.significance >= self.significance {
            self.clone_from(producer);
        }
    }
}
