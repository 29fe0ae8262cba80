//! The limit on memory, which no single front end or target can check. `docs/limits.md` states it with the others.

use crate::error::{Result, ensure};
use merlin_buffer::{Command, Op, Verified};
use std::collections::{HashMap, HashSet};

/// The most that an executable can address.
const MEMORY_LIMIT: usize = 2 << 30;

/// Refuses a program whose tensors cannot all be in memory when they are needed, before any is allocated.
pub fn check_memory(program: &Verified, samples: usize) -> Result<()> {
    let bytes = |name: &str| program.type_of(name).bytes();
    let inputs: usize = program.inputs().iter().map(|name| bytes(name)).sum();
    let constants: usize =
        program.buffer().tensors.keys().filter(|name| program.constant(name).is_some()).map(|name| bytes(name)).sum();
    let needed = inputs * samples + constants + working_bytes(program);
    ensure!(
        needed <= MEMORY_LIMIT,
        "its tensors need {} MiB at once, which is over the limit of {} MiB; use a smaller batch or fewer samples",
        needed.div_ceil(1 << 20),
        MEMORY_LIMIT >> 20
    );
    Ok(())
}

/// The results, and the largest set of other computed tensors that are live together.
fn working_bytes(program: &Verified) -> usize {
    let bytes = |name: &str| program.type_of(name).bytes();
    let results: HashSet<&str> = program.results().iter().map(String::as_str).collect();
    // A view shares its source's memory, and upstream's opcodes name handles and sums that are never stored.
    let stored = program.commands().iter().filter(|command| !matches!(command.op, Op::View { .. } | Op::Upstream(_)));
    let sizes: HashMap<&str, usize> = stored
        .map(|command| command.dst.as_str())
        .filter(|name| !results.contains(name))
        .map(|name| (name, bytes(name)))
        .collect();
    let (mut live, mut now, mut peak) = (HashSet::new(), 0, 0);
    for Command { op, dst, .. } in program.commands().iter().rev() {
        let newly_live = op.operands().into_iter().chain([dst.as_str()]).filter(|name| live.insert(*name));
        now += newly_live.filter_map(|name| sizes.get(name)).sum::<usize>();
        peak = peak.max(now);
        now -= sizes.get(dst.as_str()).filter(|_| live.remove(dst.as_str())).unwrap_or(&0);
    }
    peak + results.into_iter().map(bytes).sum::<usize>()
}
