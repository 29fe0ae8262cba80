//! Traces a value in a nest back to the tensor that it comes from, through widenings, zero points, copies and pads.

use crate::generic::{Affine, Binary, Body, Expr, Node, NodeId};
use crate::passes::bodies::{as_map, compose};
use crate::passes::rewriter::Rewriter;
use crate::passes::transposes::Transpose;
use crate::reference::scalar::binary;
use crate::{DType, Op, Scalar};

/// How many nodes deep a trace goes, which keeps it quick on any program.
const DEPTH: usize = 12;

/// An element of `tensor`, converted to `dtype`, less `zero`.
#[derive(Clone)]
pub struct Operand {
    pub tensor: String,
    pub at: Vec<Affine>,
    /// In the tensor's own type.
    pub outside: Option<Scalar>,
    pub dtype: DType,
    pub zero: i32,
}

impl Operand {
    pub fn uses(&self, index: usize) -> bool {
        self.at.iter().any(|at| at.terms.iter().any(|term| term.0 == index))
    }

    /// The least and greatest value of an integer operand.
    pub fn range(&self) -> Option<(i64, i64)> {
        let (low, high) = self.dtype.range()?;
        Some((low.checked_sub(self.zero.into())?, high.checked_sub(self.zero.into())?))
    }
}

/// Traces values that are to be accumulated in the type `sums`. Integers need agree only in the bits that it keeps.
pub struct Tracer<'a, 'h> {
    pub rewriter: &'a Rewriter<'h>,
    pub sums: DType,
}

impl Tracer<'_, '_> {
    pub fn operand(&self, body: &Body, id: NodeId) -> Option<Operand> {
        self.trace(body, id, DEPTH)
    }

    /// The node's value, if it is the same at every position.
    pub fn uniform(&self, body: &Body, id: NodeId) -> Option<Scalar> {
        self.evaluate(body, id, DEPTH)
    }

    /// Whether integers in this range come through `dtype` with the bits that the sums keep.
    pub fn survives(&self, (low, high): (i64, i64), dtype: DType) -> bool {
        let is_wide = dtype != DType::I1 && dtype.size() >= self.sums.size();
        dtype.range().is_some_and(|(least, greatest)| is_wide || least <= low && high <= greatest)
    }

    fn evaluate(&self, body: &Body, id: NodeId, depth: usize) -> Option<Scalar> {
        let (Node { dtype, expr }, depth) = (&body.nodes[id.0], depth.checked_sub(1)?);
        let value = match expr {
            Expr::Const(value) => *value,
            Expr::Cast(value) => self.evaluate(body, *value, depth)?,
            Expr::Bitcast(value) if !dtype.is_float() && !body.dtype(*value).is_float() => {
                self.evaluate(body, *value, depth)?
            }
            Expr::Binary(op, a, b) => {
                binary(*op, *dtype, self.evaluate(body, *a, depth / 2)?, self.evaluate(body, *b, depth / 2)?)
            }
            Expr::Read { tensor, outside: None, .. } => match self.rewriter.constant(tensor) {
                Some(constant) => Some(constant.get(0)).filter(|&first| constant.values().all(|it| it == first))?,
                None => {
                    let map = as_map(self.rewriter.producer(self.behind_views(tensor))?)?;
                    self.evaluate(map, map.yields[0], depth)?
                }
            },
            _ => return None,
        };
        Some(value.cast(*dtype))
    }

    fn behind_views<'n>(&'n self, mut name: &'n str) -> &'n str {
        for _ in 0..DEPTH {
            let Some(Op::View { src }) = self.rewriter.producer(name).map(|it| &it.op) else { break };
            name = src;
        }
        name
    }

    fn trace(&self, body: &Body, id: NodeId, depth: usize) -> Option<Operand> {
        let (&Node { dtype, ref expr }, depth) = (&body.nodes[id.0], depth.checked_sub(1)?);
        let operand = match *expr {
            Expr::Read { ref tensor, ref at, outside } => {
                let read = Operand { tensor: tensor.clone(), at: at.clone(), outside, dtype, zero: 0 };
                return Some(self.behind(&read, depth).unwrap_or(read));
            }
            Expr::Cast(value) if dtype.is_float() => {
                let is_exact = dtype == self.sums && body.dtype(value).of_sums() == dtype;
                return self.trace(body, value, depth).filter(|_| is_exact);
            }
            Expr::Cast(value) | Expr::Bitcast(value) => {
                let operand = self.trace(body, value, depth)?;
                let changes_sign = !self.survives(operand.range()?, dtype)
                    && ![dtype, operand.dtype].contains(&DType::I1)
                    && (operand.zero, operand.dtype.size()) == (0, dtype.size())
                    && !dtype.is_float();
                if changes_sign { Operand { dtype, ..operand } } else { operand }
            }
            Expr::Binary(op @ (Binary::Add | Binary::Sub), a, b) if !dtype.is_float() => {
                let (value, zero) = match (op, self.uniform(body, b)) {
                    (Binary::Sub, zero) => (a, zero?.as_i64()),
                    (_, Some(addend)) => (a, addend.as_i64().checked_neg()?),
                    (_, None) => (b, self.uniform(body, a)?.as_i64().checked_neg()?),
                };
                let operand = self.trace(body, value, depth)?;
                Operand { zero: operand.zero.checked_add(zero.try_into().ok()?)?, ..operand }
            }
            _ => return None,
        };
        self.survives(operand.range()?, dtype).then_some(operand)
    }

    /// The read, traced into the map that writes its tensor.
    fn behind(&self, read: &Operand, depth: usize) -> Option<Operand> {
        let map = as_map(self.rewriter.producer(&read.tensor)?)?;
        let mut source = self.trace(map, map.yields[0], depth)?;
        if let Some(padding) = read.outside {
            // The source must end where the map does, and be able to hold the padding.
            let dtype = self.rewriter.ty(&source.tensor).dtype;
            let expr = Expr::Read { tensor: source.tensor.clone(), at: source.at.clone(), outside: source.outside };
            Transpose::of_read(self.rewriter, &Node { dtype, expr }, &self.rewriter.ty(&read.tensor).shape)?;
            let padding = match padding.cast(read.dtype) {
                Scalar::Int(padding) => Scalar::Int(padding.checked_add(source.zero.into())?),
                padding => padding,
            };
            source.outside = Some(padding.cast(dtype)).filter(|held| held.cast(source.dtype) == padding);
            source.outside?;
        }
        source.at = source.at.iter().map(|at| compose(at, &read.at)).collect();
        Some(source)
    }
}
