//! Marks float sums of products as [fused](crate::Accumulation::fused), which halves the instructions that they take.
//!
//! A sum then moves in its last bits. That could tip a quantisation or an argmax, so sums that reach one stay as they are.

use super::rewriter::Rewriter;
use crate::generic::{Body, Expr, Unary};
use crate::{Accumulation, Command, Op, TensorType};
use std::collections::HashSet;

pub fn fuse_multiply_adds(rewriter: &mut Rewriter) {
    let decisive = decisive(rewriter.pending(), &|name| rewriter.ty(name));
    while let Some(mut command) = rewriter.next_command() {
        let is_plain =
            matches!(command.op, Op::Contract(_) | Op::Convolve(_)) && command.accumulation == Accumulation::default();
        if is_plain && !decisive.contains(&command.dst) {
            command.accumulation.fused = true;
            rewriter.note_inexact(&command.dst);
        }
        rewriter.emit(command);
    }
}

/// The integer tensors, and all that an integer or a whole number is computed from.
pub fn decisive<'t>(commands: &[Command], ty: &dyn Fn(&str) -> &'t TensorType) -> HashSet<String> {
    let mut decisive = HashSet::new();
    for command in commands.iter().rev() {
        let rounds = matches!(&command.op, Op::Generic(op) if makes_whole(&op.init) || makes_whole(&op.body));
        if rounds || command.results().any(|name| !ty(name).dtype.is_float() || decisive.contains(name)) {
            decisive.extend(command.op.operands().into_iter().chain(command.results()).map(str::to_owned));
        }
    }
    decisive
}

/// Whether a float becomes a whole number anywhere in it.
fn makes_whole(body: &Body) -> bool {
    body.nodes.iter().any(|node| match node.expr {
        Expr::Unary(op, _) => matches!(op, Unary::Floor | Unary::Ceil | Unary::RoundEven),
        Expr::Cast(from) | Expr::Bitcast(from) => body.dtype(from).is_float() && !node.dtype.is_float(),
        _ => false,
    })
}
