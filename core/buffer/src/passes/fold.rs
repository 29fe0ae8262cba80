//! Computes at compile time what depends only on constants.

use super::bodies::{as_plain_read, rebuild};
use super::rewriter::Rewriter;
use super::transposes::{Transpose, transposed};
use crate::{Command, Op, Tensor, reference};

/// A constant larger than its operands, such as a fill, would bloat the binary; a small one does no harm.
const SMALL_ELEMENTS: usize = 4096;

pub fn fold_constants(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if let Some(value) = folded(rewriter, &command) {
            rewriter.fix(&command.dst, value);
            continue;
        }
        if let Op::Generic(nest) = &mut command.op {
            for body in [&mut nest.init, &mut nest.body] {
                *body = rebuild(body, |into, node| {
                    let scalar =
                        rewriter.constant(as_plain_read(node)?.0).filter(|value| value.ty().elements() == 1)?;
                    Some(into.constant(node.dtype, scalar.get(0)))
                });
            }
        }
        rewriter.emit(command);
    }
}

fn folded(rewriter: &Rewriter, command: &Command) -> Option<Tensor> {
    let sizes = command.op.operands().into_iter().map(|name| Some(rewriter.constant(name)?.ty().elements()));
    let (read, ty) = (sizes.sum::<Option<usize>>()?, rewriter.ty(&command.dst));
    if rewriter.is_result(&command.dst) || ty.elements() > read.max(SMALL_ELEMENTS) {
        return None;
    }
    let constant = |name: &str| rewriter.constant(name).expect("every operand is a constant");
    Some(match Transpose::of_command(rewriter, command) {
        Some(Transpose { src, order }) => transposed(constant(&src), &order),
        None => reference::evaluate(command, ty, &constant),
    })
}
