//! Cuts a loop nest wherever it rounds floats to bytes.
//!
//! Other compilers fuse a requantisation, an activation and the next dequantisation into one nest. Our passes look for
//! each between tensors of bytes, and `fuse-maps` joins again what none of them takes.

use super::bodies::{MAX_NODES, is_byte, rebuild};
use super::rewriter::Rewriter;
use crate::generic::{Affine, Body, Expr, Generic, NodeId};
use crate::{Command, Op, TensorType};

pub fn cut_nests(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        while let Some(rest) = cut_once(rewriter, &command) {
            command.op = Op::Generic(rest);
        }
        rewriter.emit(command);
    }
}

/// Emits the nest's first rounding as a map, and returns the nest that reads it.
fn cut_once(rewriter: &mut Rewriter, command: &Command) -> Option<Generic> {
    let Op::Generic(nest @ Generic { body, .. }) = &command.op else { return None };
    let shape = [&rewriter.ty(&command.dst).shape[..], &nest.reduce].concat();
    let steps = shape.iter().try_fold(1, |steps: usize, &extent| steps.checked_mul(extent))?;
    let rounds = |&at: &NodeId| {
        let is_from_float = matches!(body.nodes[at.0].expr, Expr::Cast(from) if body.nodes[from.0].dtype.is_float());
        is_from_float && is_byte(body.nodes[at.0].dtype) && !body.yields.contains(&at)
    };
    // A nest that visits its operands many times would make a tensor larger than any of them.
    let stands_alone = |part: &Generic| {
        part.body.nodes.iter().all(|node| !matches!(node.expr, Expr::Accumulator(_)))
            && part.operands().any(|name| rewriter.ty(name).elements() >= steps)
            && shape.len() <= crate::limits::RANK
    };
    let roundings = (0..body.nodes.len()).filter(|_| body.nodes.len() <= MAX_NODES).map(NodeId).filter(rounds);
    let (at, part) = roundings.map(|at| (at, Generic::map(body.pruned(&[at])))).find(|(_, part)| stands_alone(part))?;

    let (rounding, rank) = (&body.nodes[at.0], shape.len());
    let bytes = rewriter.emit_beside(command, "rounded", Op::Generic(part), TensorType::new(shape, rounding.dtype));
    let read = |into: &mut Body| into.read(rounding.dtype, &bytes, Affine::identity(rank));
    let body = rebuild(body, |into, node| std::ptr::eq(node, rounding).then(|| read(into)));
    Some(Generic { body, ..nest.clone() })
}
