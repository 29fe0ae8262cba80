//! Which commands may be computed in bf16: those around the narrow floats that the program's author chose.

use merlin_buffer::generic::{Body, Expr, Unary};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::{Command, DType, Op};
use std::collections::HashSet;

pub fn is_narrow(dtype: DType) -> bool {
    matches!(dtype, DType::F8E4M3 | DType::Bf16)
}

/// By their results: those that follow from a narrow float, and those that only lead to such. A product of wider
/// floats ends both, and so does a step that would magnify a rounding.
pub fn near_narrow_floats(rewriter: &Rewriter) -> HashSet<String> {
    let (commands, mut near) = (rewriter.pending(), HashSet::new());
    let is_narrow_tensor = |name: &str| is_narrow(rewriter.ty(name).dtype) && rewriter.constant(name).is_none();
    let is_tolerant = |command: &Command| {
        let has_narrow_operands = || command.op.operands().iter().take(2).all(|it| is_narrow(rewriter.ty(it).dtype));
        rewriter.ty(&command.dst).dtype.is_float()
            && match &command.op {
                Op::Contract(_) | Op::Convolve(_) => has_narrow_operands(),
                Op::Generic(op) if op.is_product(&rewriter.ty(&command.dst).shape) => has_narrow_operands(),
                Op::Generic(op) => !magnifies(&op.body) || has_narrow_operands(),
                Op::View { .. } | Op::Pool(_) => true,
                Op::Update(_) | Op::Scan(_) | Op::Scaled(_) => false,
            }
    };
    for command in commands.iter().filter(|it| is_tolerant(it)) {
        let follows = command.op.operands().into_iter().any(|name| is_narrow_tensor(name) || near.contains(name));
        let narrows = matches!(&command.op, Op::Generic(op) if op.body.nodes.iter().any(rounds_to_narrow));
        near.extend((follows || narrows).then(|| command.dst.clone()));
    }
    let mut needed_exactly = HashSet::new();
    for command in commands.iter().rev() {
        if is_tolerant(command) && !rewriter.is_result(&command.dst) && !needed_exactly.contains(&*command.dst) {
            near.insert(command.dst.clone());
        } else if !near.contains(&command.dst) {
            needed_exactly.extend(command.op.operands());
        }
    }
    near
}

fn rounds_to_narrow(node: &merlin_buffer::generic::Node) -> bool {
    matches!(node.expr, Expr::Cast(_)) && is_narrow(node.dtype)
}

/// Whether a float meets a step whose result does not follow it smoothly, or at its own scale.
fn magnifies(body: &Body) -> bool {
    use Unary::*;
    body.nodes.iter().any(|node| match node.expr {
        Expr::Unary(op, _) => matches!(op, Floor | Ceil | RoundEven | Sin | Cos),
        Expr::Compare(_, from, _) | Expr::Bitcast(from) => body.dtype(from).is_float(),
        Expr::Cast(from) => body.dtype(from).is_float() && !node.dtype.is_float(),
        _ => false,
    })
}
