//! Computes at compile time what depends only on constants.

use super::bodies::inline_scalars;
use super::rewriter::Rewriter;
use super::transposes::{Transpose, transposed};
use crate::{Command, Tensor, reference};

/// A constant larger than its operands, such as a fill, would bloat the binary; a small one does no harm.
const SMALL_ELEMENTS: usize = 4096;
/// A long loop over little data is left to the target, which runs it far faster than the reference does.
const STEPS_PER_ELEMENT: usize = 1024;

pub fn fold_constants(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if let Some(value) = folded(rewriter, &command) {
            rewriter.fix(&command.dst, value);
            continue;
        }
        inline_scalars(&mut command.op, |name| rewriter.constant(name));
        rewriter.emit(command);
    }
}

fn folded(rewriter: &Rewriter, command: &Command) -> Option<Tensor> {
    let sizes = command.op.operands().into_iter().map(|name| Some(rewriter.constant(name)?.ty().elements()));
    let (read, ty) = (sizes.sum::<Option<usize>>()?, rewriter.ty(&command.dst));
    let constant = |name: &str| rewriter.constant(name).expect("every operand is a constant");
    let (most, steps) = (read.max(SMALL_ELEMENTS), reference::steps(command, ty, &|name| constant(name).ty()));
    if rewriter.is_result(&command.dst) || ty.elements() > most || steps / STEPS_PER_ELEMENT > most {
        return None;
    }
    Some(match Transpose::of_command(rewriter, command) {
        Some(Transpose { src, order }) => transposed(constant(&src), &order),
        None => reference::evaluate(command, ty, &constant),
    })
}
