//! Recognises ops that only pick among elements: views, slices, pads, joins, gathers, clamps and maxima.
//!
//! A function of each element can change places with such an op, which can then work on bytes.

use super::bodies::MAX_NODES;
use crate::generic::{Binary, Body, Expr, Generic, NodeId};
use crate::op::{Pool, PoolKind, Window};
use crate::{DType, Op, Scalar, Tensor, TensorType};

/// An op whose every element is one of its constants, or an element of one of its sources.
#[derive(Clone)]
pub struct Selection {
    op: Op,
    /// Without repeats. A tensor that only says where to pick is none of them.
    pub sources: Vec<String>,
    /// Whether it picks by comparing values.
    pub compares: bool,
    /// For each node of a nest's body, whether it may be picked.
    is_picked: Vec<bool>,
    /// Whether a pool's padding is only ever compared with elements of the image.
    padding_competes: bool,
}

/// What a constant becomes. With `Max` or `Min`, the constant is only ever compared with elements in that way.
type Revalue<'a> = &'a dyn Fn(Scalar, Option<Binary>) -> Option<Scalar>;

impl Selection {
    /// `dtype` is that of the result.
    pub fn of<'t>(op: &Op, dtype: DType, types: impl Fn(&str) -> &'t TensorType) -> Option<Self> {
        let of_source = |src: &String, compares, padding_competes| Self {
            op: op.clone(),
            sources: vec![src.clone()],
            compares,
            is_picked: Vec::new(),
            padding_competes,
        };
        match op {
            Op::View { src } => Some(of_source(src, false, false)),
            Op::Pool(Pool { input, kind: PoolKind::Max, window, .. }) if types(input).dtype == dtype => {
                Some(of_source(input, true, always_meets_image(window, &types(input).shape)))
            }
            Op::Generic(nest) if nest.body.nodes.len() <= MAX_NODES => Self::of_nest(nest),
            _ => None,
        }
    }

    fn of_nest(nest: &Generic) -> Option<Self> {
        if !nest.reduce.is_empty() {
            extremum(nest)?;
        }
        let (mut is_picked, mut sources, mut compares) = (vec![false; nest.body.nodes.len()], Vec::new(), false);
        let mut pending = vec![*nest.body.yields.first()?];
        while let Some(NodeId(node)) = pending.pop() {
            match &nest.body.nodes[node].expr {
                _ if std::mem::replace(&mut is_picked[node], true) => {}
                Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } if !sources.contains(tensor) => {
                    sources.push(tensor.clone());
                }
                Expr::Read { .. } | Expr::Lookup { .. } | Expr::Const(_) | Expr::Accumulator(_) => {}
                Expr::Select { then, otherwise, .. } => pending.extend([then, otherwise]),
                Expr::Binary(Binary::Max | Binary::Min, a, b) => {
                    compares = true;
                    pending.extend([a, b]);
                }
                _ => return None,
            }
        }
        let op = Op::Generic(nest.clone());
        (!sources.is_empty()).then_some(Self { op, sources, compares, is_picked, padding_competes: false })
    }

    /// The same op on bytes, if each source is the `table` of its entry in `roots`, and the result is then too.
    /// The table has a value for each of the `dtype` of the bytes, from the least up.
    pub fn before_table(&self, table: &Tensor, dtype: DType, roots: &[String]) -> Option<Op> {
        let (table, (least, greatest)): (Vec<Scalar>, _) = (table.values().collect(), dtype.range()?);
        if self.compares && !table.windows(2).all(|pair| precedes(pair[0], pair[1])) {
            return None;
        }
        self.over(dtype, roots, &|value, comparison| {
            Some(Scalar::Int(match comparison {
                Some(Binary::Max) if precedes(value, table[0]) => least,
                Some(Binary::Min) if precedes(table[table.len() - 1], value) => greatest,
                _ => least + table.iter().position(|&entry| precedes(entry, value) && precedes(value, entry))? as i64,
            }))
        })
    }

    /// The same op on other `sources`, one for each of its own, whose elements are of `dtype`.
    pub(super) fn over(&self, dtype: DType, sources: &[String], revalue: Revalue) -> Option<Op> {
        Some(match &self.op {
            Op::Pool(pool) => {
                let comparison = self.padding_competes.then_some(Binary::Max);
                let pad_value =
                    if pool.window.is_padded() { revalue(pool.pad_value, comparison)? } else { dtype.lowest() };
                Op::Pool(Pool { input: sources[0].clone(), pad_value, ..*pool })
            }
            Op::Generic(nest) => {
                let mut init = Body::default();
                if let Some((comparison, start)) = extremum(nest) {
                    init.yields = vec![init.constant(dtype, revalue(start, Some(comparison))?)];
                }
                let body = self.body_over(&nest.body, dtype, sources, revalue)?;
                Op::Generic(Generic { reduce: nest.reduce.clone(), init, body })
            }
            _ => Op::View { src: sources[0].clone() },
        })
    }

    /// The old nodes stay for the conditions and coordinates, and those that may be picked get a counterpart.
    fn body_over(&self, old: &Body, dtype: DType, sources: &[String], revalue: Revalue) -> Option<Body> {
        let (mut body, mut counterparts) = (old.clone(), vec![None; old.nodes.len()]);
        let source = |tensor: &String| Some(sources[self.sources.iter().position(|it| it == tensor)?].clone());
        let is_constant = |id: NodeId| matches!(old.nodes[id.0].expr, Expr::Const(_));
        for (index, node) in old.nodes.iter().enumerate().filter(|&(index, _)| self.is_picked[index]) {
            let mut picked = |id: NodeId, comparison: Option<Binary>| match old.nodes[id.0].expr {
                Expr::Const(value) => Some(body.constant(dtype, revalue(value.cast(node.dtype), comparison)?)),
                _ => counterparts[id.0],
            };
            let expr = match &node.expr {
                Expr::Const(_) => continue,
                Expr::Read { tensor, at, outside } => {
                    let revalued = |value: Scalar| revalue(value.cast(node.dtype), None).map(Some);
                    Expr::Read {
                        tensor: source(tensor)?,
                        at: at.clone(),
                        outside: outside.map_or(Some(None), revalued)?,
                    }
                }
                Expr::Lookup { tensor, at } => Expr::Lookup { tensor: source(tensor)?, at: at.clone() },
                &Expr::Select { condition, then, otherwise } => {
                    Expr::Select { condition, then: picked(then, None)?, otherwise: picked(otherwise, None)? }
                }
                &Expr::Binary(op, a, b) => {
                    let comparison = Some(op).filter(|_| !is_constant(a) || !is_constant(b));
                    Expr::Binary(op, picked(a, comparison)?, picked(b, comparison)?)
                }
                other => other.clone(),
            };
            counterparts[index] = Some(body.push(dtype, expr));
        }
        Some(body.pruned(&[counterparts[old.yields[0].0]?]))
    }
}

/// The comparison and the starting value of a nest that is the maximum or the minimum of one read.
fn extremum(nest: &Generic) -> Option<(Binary, Scalar)> {
    let ([start], [next]) = (&nest.init.yields[..], &nest.body.yields[..]) else { return None };
    let expr = |id: &NodeId| &nest.body.nodes[id.0].expr;
    match (&nest.init.nodes[start.0].expr, expr(next)) {
        (Expr::Const(value), Expr::Binary(op @ (Binary::Max | Binary::Min), so_far, element))
            if matches!((expr(so_far), expr(element)), (Expr::Accumulator(0), Expr::Read { .. })) =>
        {
            Some((*op, value.cast(nest.init.dtype(*start))))
        }
        _ => None,
    }
}

/// Less, or the very same. Zeros of different signs are neither, since a maximum of them depends on their order.
fn precedes(first: Scalar, second: Scalar) -> bool {
    match (first, second) {
        (Scalar::Int(first), Scalar::Int(second)) => first <= second,
        _ => first.as_f64() < second.as_f64() || first.as_f64().to_bits() == second.as_f64().to_bits(),
    }
}

/// Whether no position of the window lies wholly in the padding of an `[N, H, W, C]` image.
pub fn always_meets_image(window: &Window, shape: &[usize]) -> bool {
    let positions = window.positions([shape[1], shape[2]]).unwrap_or_default();
    (0..2).all(|axis| {
        let (before, dilation) = (window.pad_before[axis], window.dilation[axis]);
        (0..positions[axis]).map(|position| position * window.stride[axis]).all(|start| {
            let skipped = before.saturating_sub(start).div_ceil(dilation);
            skipped < window.size[axis] && start + skipped * dilation < before + shape[axis + 1]
        })
    })
}
