//! The forms that a target meets only if it keeps them. For any other they become plain loop nests.

use super::lowering::PassError;
use crate::generic::{Affine, Binary, Body, Comparison, Expr, Generic, NodeId};
use crate::op::{Contract, Update};
use crate::{Accumulation, CommandBuffer, DType, Declaration, Op, Role, Scalar, TensorType};

/// [`Op::Update`].
pub const UPDATE: &str = "update";
/// A nest with [further results](crate::Command::further).
pub const SEVERAL_RESULTS: &str = "several-results";
/// A product with [narrow sums](crate::Accumulation::narrow).
pub const NARROW_SUMS: &str = "narrow-sums";
/// [`Op::Scan`].
pub const SCAN: &str = "scan";
/// [`Stage::Rescale`](crate::op::Stage::Rescale).
pub const RESCALE: &str = "rescale";
/// [`Op::Scaled`].
pub const SCALED: &str = "scaled";
pub const ALL: [&str; 6] = [UPDATE, SEVERAL_RESULTS, NARROW_SUMS, SCAN, RESCALE, SCALED];

/// As a nest, each element of an update looks at every slice.
const MOST_UPDATE_STEPS: usize = 1 << 30;

pub(super) fn expand(buffer: &mut CommandBuffer, keeps: &[String]) -> Result<(), PassError> {
    let [updates, splits, sums, scans, rescales, scaled] = ALL.map(|form| !keeps.iter().any(|kept| kept == form));
    if scans { super::scans::unroll(buffer) } else { super::scans::lower_steps(buffer, keeps) }?;
    if rescales {
        super::rescales::expand(buffer);
    }
    for command in std::mem::take(&mut buffer.commands) {
        let ty = |name: &str| &buffer.tensors[name].ty;
        match (&command.op, command.accumulation.narrow) {
            (Op::Update(op), _) if updates => {
                let (count, base) = (ty(&op.starts).shape[0], ty(&op.base));
                if count.saturating_mul(base.elements()) > MOST_UPDATE_STEPS {
                    let cause = format!("take too long, with {count} slices of {base}; use Concat or Where");
                    return Err(PassError::TooLarge { layer: command.name().into(), form: UPDATE, cause });
                }
                let nest = search(op, [&op.base, &op.slices, &op.starts].map(|name| ty(name)));
                buffer.commands.push(command.beside(Op::Generic(nest), &command.dst));
            }
            (Op::Scaled(op), _) if scaled => {
                buffer.commands.push(command.beside(Op::Generic(super::scaled::nest(op, &ty)), &command.dst));
            }
            (Op::Generic(nest), _) if splits && !command.further.is_empty() => {
                let each = command.results().enumerate();
                buffer.commands.extend(each.map(|(at, name)| command.beside(Op::Generic(yielding(nest, at)), name)));
            }
            (op, Some(_)) if sums && !(matches!(op, Op::Contract(_)) && is_plain(command.accumulation)) => {
                return Err(PassError::UnmatchedSums { layer: command.name().into() });
            }
            (Op::Contract(op), Some(narrow)) if sums => {
                let (nest, result) =
                    (narrow_sums(op, narrow, command.accumulation.fused, [ty(&op.lhs), ty(&op.rhs)]), ty(&command.dst));
                let (mut body, mut name) = (Body::default(), format!("{}.sums", command.dst));
                while buffer.tensors.contains_key(&name) {
                    name.push('_');
                }
                let sum = body.read(narrow, &name, Affine::identity(result.shape.len()));
                let (sum, sums) = (body.cast(result.dtype, sum), TensorType::new(&result.shape[..], narrow));
                buffer.commands.push(command.beside(Op::Generic(nest), &name));
                buffer.commands.push(command.beside(Op::Generic(Generic::map(body.yielding(sum))), &command.dst));
                buffer.tensors.insert(name, Declaration::new(sums, Role::Intermediate));
            }
            _ => buffer.commands.push(command),
        }
    }
    Ok(())
}

fn is_plain(accumulation: Accumulation) -> bool {
    !accumulation.flushes && accumulation.tree.is_none()
}

/// The nest whose one result is the yield at `position`.
fn yielding(nest: &Generic, position: usize) -> Generic {
    if nest.reduce.is_empty() {
        return Generic::map(nest.body.pruned(&nest.body.yields[position..=position]));
    }
    let mut nest = nest.clone();
    for body in [&mut nest.init, &mut nest.body] {
        body.yields.swap(0, position);
        for node in &mut body.nodes {
            match &mut node.expr {
                Expr::Accumulator(which) if *which == 0 => *which = position,
                Expr::Accumulator(which) if *which == position => *which = 0,
                _ => {}
            }
        }
    }
    nest
}

/// Each element meets every slice that covers it, in order.
fn search(op: &Update, [base, slices, starts]: [&TensorType; 3]) -> Generic {
    let (rank, mut init, mut body) = (base.shape.len(), Body::default(), Body::default());
    let original = init.read(base.dtype, &op.base, Affine::identity(rank));
    let (mut at, mut covers) =
        (vec![body.push(DType::I64, Expr::Index(rank))], body.constant(DType::I1, Scalar::Int(1)));
    for (axis, &extent) in slices.shape[1..].iter().enumerate() {
        let mut inside = body.push(DType::I64, Expr::Index(axis));
        if axis < starts.shape[1] {
            let start = body.read(starts.dtype, &op.starts, vec![Affine::of_loop(rank), Affine::constant(axis as i64)]);
            let start = body.cast(DType::I64, start);
            let start = clamped(&mut body, start, base.shape[axis] - extent);
            inside = body.binary(Binary::Sub, inside, start);
        }
        let nearest = clamped(&mut body, inside, extent - 1);
        let is_inside = body.compare(Comparison::Eq, inside, nearest);
        covers = body.binary(Binary::And, covers, is_inside);
        at.push(inside);
    }
    let new = body.push(base.dtype, Expr::Lookup { tensor: op.slices.clone(), at });
    let so_far = body.push(base.dtype, Expr::Accumulator(0));
    let new = op.combine.map_or(new, |combine| body.binary(combine, so_far, new));
    let next = body.select(covers, new, so_far);
    Generic { reduce: vec![starts.shape[0]], init: init.yielding(original), body: body.yielding(next) }
}

fn clamped(body: &mut Body, x: NodeId, most: usize) -> NodeId {
    let x = body.with(Binary::Max, x, Scalar::Int(0));
    body.with(Binary::Min, x, Scalar::Int(most as i64))
}

fn narrow_sums(op: &Contract, narrow: DType, fused: bool, [lhs, rhs]: [&TensorType; 2]) -> Generic {
    let (rank, mut init, mut body) = (lhs.shape.len(), Body::default(), Body::default());
    let zero = init.constant(narrow, Scalar::Float(0.0));
    let rows = (0..rank - 1).chain([rank]).map(Affine::of_loop).collect();
    let columns = (0..rhs.shape.len() - 2).chain([rank, rank - 1]).map(Affine::of_loop).collect();
    let terms = [
        body.read(lhs.dtype, &op.lhs, rows),
        body.read(rhs.dtype, &op.rhs, columns),
        body.push(narrow, Expr::Accumulator(0)),
    ];
    let [a, b, so_far] = terms.map(|term| body.cast(DType::F64, term));
    let mut product = body.binary(Binary::Mul, a, b);
    if !fused {
        let rounded = body.cast(narrow, product);
        product = body.cast(DType::F64, rounded);
    }
    let sum = body.binary(Binary::Add, so_far, product);
    let sum = body.cast(narrow, sum);
    Generic { reduce: vec![lhs.as_matrix().1], init: init.yielding(zero), body: body.yielding(sum) }
}
