//! The loops, nodes and reads of a generic nest.

use super::ops::{check_steps, check_value};
use super::{Check, Types, ensure, limits};
use crate::generic::{Affine, Binary, Body, Expr, Generic, Node, NodeId, Unary};
use crate::{DType, Scalar, TensorType};

pub(super) fn check(op: &Generic, results: &[&TensorType], types: Types) -> Check {
    let dst = results[0];
    ensure!(op.reduce.len() <= limits::RANK, "{} reductions are over the limit of {}", op.reduce.len(), limits::RANK);
    ensure!(!op.reduce.contains(&0), "a reduction is empty; every extent must be at least 1");
    let loops = [&dst.shape[..], &op.reduce].concat();
    check_steps(loops.iter().copied())?;

    let starts = Scope { loops: &dst.shape, accumulators: &[], types }.body("init", &op.init)?;
    let yields = Scope { loops: &loops, accumulators: &starts, types }.body("body", &op.body)?;
    if op.reduce.is_empty() {
        ensure!(op.init == Body::default(), "a nest with no reduction has no `init`");
        ensure!(yields.len() <= results.len(), "a nest with no reduction yields one value for each result");
    } else {
        ensure!(!starts.is_empty(), "a reduction needs an `init` that yields its starting values");
        ensure!(yields == starts, "`body` does not yield the types that `init` does");
    }
    ensure!(yields.len() >= results.len(), "`body` yields {} values for {} results", yields.len(), results.len());
    for (&dtype, result) in yields.iter().zip(results) {
        ensure!(dtype == result.dtype, "`body` yields {dtype}, but the result is {result}");
        ensure!(result.shape == dst.shape, "the results {dst} and {result} differ in shape");
    }
    Ok(())
}

/// What the nodes of one body may refer to.
struct Scope<'a, 't> {
    loops: &'a [usize],
    accumulators: &'a [DType],
    types: Types<'t>,
}

impl Scope<'_, '_> {
    /// The types that the body yields.
    fn body(&self, name: &str, body: &Body) -> Check<Vec<DType>> {
        for (index, node) in body.nodes.iter().enumerate() {
            self.node(node, &body.nodes[..index]).map_err(|cause| format!("%{index} of `{name}`: {cause}"))?;
        }
        let yields = body.yields.iter().map(|id| dtype_of(id, &body.nodes));
        yields.collect::<Check<_>>().map_err(|cause| format!("the yield of `{name}`: {cause}"))
    }

    fn node(&self, node: &Node, earlier: &[Node]) -> Check {
        let dtype = node.dtype;
        let of = |id: &NodeId| dtype_of(id, earlier);
        let both = |a: &NodeId, b: &NodeId| {
            ensure!(of(a)? == of(b)?, "%{} is {}, but %{} is {}", a.0, of(a)?, b.0, of(b)?);
            of(a)
        };
        let computed = match &node.expr {
            Expr::Const(value) => {
                ensure!(dtype.is_float() || matches!(value, Scalar::Int(_)), "the float {value} is not an {dtype}");
                dtype
            }
            Expr::Index(axis) => self.has_loop(*axis).map(|()| DType::I64)?,
            Expr::Accumulator(which) => *self.accumulators.get(*which).ok_or("there is no such accumulator")?,
            Expr::Read { tensor, at, outside } => {
                let ty = self.indexed(tensor, at.len())?;
                outside.map_or(Ok(()), |value| check_value("the outside value", value, ty.dtype))?;
                for (axis, (affine, &extent)) in at.iter().zip(&ty.shape).enumerate() {
                    let (low, high) = self.bounds(affine)?;
                    let is_safe = outside.is_some() || (low >= 0 && high < extent as i64);
                    ensure!(is_safe, "it reads {low} to {high} on axis {axis} of `{tensor}`, which is {ty}");
                }
                ty.dtype
            }
            Expr::Lookup { tensor, at } => {
                for id in at {
                    ensure!(!of(id)?.is_float(), "the coordinate %{} is not an integer", id.0);
                }
                self.indexed(tensor, at.len())?.dtype
            }
            Expr::Unary(op, x) => {
                let suits = matches!(op, Unary::Neg | Unary::Abs) || (*op == Unary::Not) != dtype.is_float();
                ensure!(suits, "{op:?} does not take {dtype}");
                of(x)?
            }
            Expr::Binary(op, a, b) => {
                let suits = match op {
                    Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Min | Binary::Max => true,
                    _ => (*op == Binary::Pow) == dtype.is_float(),
                };
                ensure!(suits, "{op:?} does not take {dtype}");
                both(a, b)?
            }
            Expr::Compare(_, a, b) => both(a, b).map(|_| DType::I1)?,
            Expr::Select { condition, then, otherwise } => {
                ensure!(of(condition)? == DType::I1, "the condition %{} is not an i1", condition.0);
                both(then, otherwise)?
            }
            Expr::Cast(x) => of(x).map(|_| dtype)?,
            Expr::Bitcast(x) => {
                let from = of(x)?;
                let suits = from.size() == dtype.size() && (from == DType::I1) == (dtype == DType::I1);
                ensure!(suits, "{from} and {dtype} differ in size");
                dtype
            }
        };
        ensure!(computed == dtype, "it computes {computed}, but is marked {dtype}");
        Ok(())
    }

    fn has_loop(&self, axis: usize) -> Check {
        ensure!(axis < self.loops.len(), "there is no loop d{axis}");
        Ok(())
    }

    fn indexed(&self, tensor: &str, coordinates: usize) -> Check<&TensorType> {
        let ty = (self.types)(tensor);
        ensure!(ty.shape.len() == coordinates, "`{tensor}` is {ty}, but is read at {coordinates} coordinates");
        Ok(ty)
    }

    fn bounds(&self, affine: &Affine) -> Check<(i64, i64)> {
        let count = affine.terms.len();
        ensure!(count <= limits::TERMS, "{count} terms are over the limit of {}; give each loop one", limits::TERMS);
        affine.terms.iter().try_for_each(|&(axis, _)| self.has_loop(axis))?;
        let mut numbers = affine.terms.iter().map(|term| term.1).chain([affine.offset]);
        let (low, high) = affine.bounds(self.loops);
        let is_small = numbers.all(|number| number.unsigned_abs() <= limits::ELEMENTS as u64);
        ensure!(
            is_small && low > i64::MIN && high < i64::MAX,
            "a coordinate is over the limit of {}",
            limits::ELEMENTS
        );
        Ok((low, high))
    }
}

fn dtype_of(id: &NodeId, earlier: &[Node]) -> Check<DType> {
    earlier.get(id.0).map(|node| node.dtype).ok_or_else(|| format!("%{} is not an earlier node", id.0))
}
