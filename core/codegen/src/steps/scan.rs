//! A scan's loop, which calls the functions of its step.

use super::LayerBuilder;
use super::emit::Emitted;
use super::plan::Storage;
use crate::host;
use crate::ir::{Argument, Placement};
use merlin_buffer::op::Scan;

/// The step's tensors must be aligned, so each item is copied in and each state out.
pub(super) fn emit<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'a Scan, step: Emitted) -> Placement {
    let [state_bytes, item_bytes] = [0, 1].map(|input| op.step.type_of(&op.step.inputs()[input]).bytes());
    let (initial, sequence, result) = (layer.operand(&op.initial), layer.operand(&op.sequence), layer.result());
    let [state, item, next] = [state_bytes, item_bytes, state_bytes].map(|bytes| layer.scratch("carried", bytes));
    let mut arguments = vec![state.clone(), item.clone()];
    arguments.extend(op.shared.iter().map(|name| layer.operand(name)).chain([next.clone()]));
    let constants = Vec::from_iter(step.constants.into_iter().map(|constant| layer.constant("constant", constant)));
    let arena = layer.scratch("arena", step.arena_bytes.max(1));
    let address = |storage: &Storage| match *storage {
        Storage::Argument(position) => arguments[position].clone(),
        Storage::Constant(number) => constants[number].clone(),
        Storage::Arena(offset) => arena.plus(offset),
    };
    let steps = layer.program().type_of(&op.sequence).shape[0];
    host::copy(&mut layer.code, &initial, &state, state_bytes);
    layer.code.repeat_rolled("step", steps, |code, number| {
        host::copy_item(code, &sequence.plus(&number * item_bytes), &item, item_bytes);
        for call in &step.calls {
            code.call(&call.function, Vec::from_iter(call.arguments.iter().map(address).map(Argument::Address)));
        }
        host::copy_item(code, &next, &result.plus(number * state_bytes), state_bytes);
        host::copy(code, &next, &state, state_bytes);
    });
    // The scan runs where its largest product does.
    let heaviest = step.layers.into_iter().max_by_key(|it| op.step.macs(&op.step.commands()[it.command]));
    heaviest.map_or(Placement::Host { reason: "it only copies".into() }, |it| it.placement)
}
