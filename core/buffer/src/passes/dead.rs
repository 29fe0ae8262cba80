//! Removes what no result needs, after each pass.

use crate::{Command, CommandBuffer, Op};
use std::collections::HashSet;

/// Drops the commands and constants that neither `outputs` nor `checks` need. Inputs stay, as the kernel's signature.
///
/// A buffer with no `outputs`, or with upstream's ops, which have effects, is left alone.
pub fn remove_dead(buffer: &mut CommandBuffer) {
    let is_upstream = |command: &Command| matches!(command.op, Op::Upstream(_));
    let Some(outputs) = buffer.outputs.as_ref().filter(|_| !buffer.commands.iter().any(is_upstream)) else { return };
    let checked = buffer.checks.iter().map(|check| &check.tensor);
    let mut live: HashSet<String> = outputs.iter().chain(checked).cloned().collect();
    let mut dead = HashSet::new();
    for command in buffer.commands.iter().rev() {
        if live.contains(&command.dst) {
            live.extend(command.op.operands().into_iter().map(str::to_owned));
        } else {
            dead.insert(command.dst.clone());
        }
    }
    buffer.commands.retain(|command| !dead.contains(&command.dst));
    buffer
        .tensors
        .retain(|name, tensor| !dead.contains(name) && (tensor.constant_value().is_none() || live.contains(name)));
}
