//! Removes what no result needs, after each pass.

use crate::{CommandBuffer, composite};
use std::collections::HashSet;

/// Drops the commands and constants that neither `outputs` nor `checks` need, and the composites that have lost their
/// body. Inputs stay, as the kernel's signature. A buffer with no `outputs` is left alone.
pub fn remove_dead(buffer: &mut CommandBuffer) {
    let Some(outputs) = &buffer.outputs else { return };
    let checked = buffer.checks.iter().map(|check| &check.tensor);
    let mut live: HashSet<String> = outputs.iter().chain(checked).cloned().collect();
    let mut dead = HashSet::new();
    for command in buffer.commands.iter().rev() {
        if command.results().any(|name| live.contains(name)) {
            live.extend(command.op.operands().into_iter().map(str::to_owned));
        } else {
            dead.extend(command.results().map(str::to_owned));
        }
    }
    buffer.commands.retain(|command| !dead.contains(&command.dst));
    // A body may have taken in the value of a constant that its composite still names.
    let named = buffer.composites.iter().filter(|composite| composite.boundary().all(|name| !dead.contains(name)));
    live.extend(named.flat_map(|composite| &composite.operands).cloned());
    buffer
        .tensors
        .retain(|name, tensor| !dead.contains(name) && (tensor.constant_value().is_none() || live.contains(name)));
    let mut bodies = composite::bodies(buffer).into_iter();
    buffer.composites.retain(|_| bodies.next().is_some_and(|body| body.is_ok()));
}
