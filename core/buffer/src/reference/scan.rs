//! Carries a state along a sequence.

use super::Operands;
use crate::op::Scan;
use crate::{Tensor, TensorType};

pub(super) fn evaluate(op: &Scan, result: &TensorType, operand: Operands) -> Tensor {
    let (sequence, ty) = (operand(&op.sequence).bytes(), op.step.type_of(&op.step.inputs()[1]));
    let (mut state, mut states) = (operand(&op.initial).clone(), Vec::with_capacity(result.bytes()));
    for item in sequence.chunks(ty.bytes()) {
        let item = Tensor::from_bytes(ty.clone(), sequence.slice_ref(item)).expect("the verifier compares the types");
        let inputs =
            Vec::from_iter([state, item].into_iter().chain(op.shared.iter().map(|name| operand(name).clone())));
        state = super::run(&op.step, &inputs).swap_remove(0);
        states.extend_from_slice(state.bytes());
    }
    Tensor::from_bytes(result.clone(), states).expect("there is a state for each step")
}

/// About how many loop iterations so many steps take.
pub(crate) fn steps(op: &Scan, count: usize) -> usize {
    let of_command = |it: &crate::Command| super::steps(it, op.step.type_of(&it.dst), &|name| op.step.type_of(name));
    op.step.commands().iter().map(of_command).fold(1, usize::saturating_add).saturating_mul(count)
}
