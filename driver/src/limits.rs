//! The limit on memory, which no single front end or target can check. `docs/limits.md` states it with the others.

use crate::error::{Result, ensure};
use merlin_buffer::{Command, DType, Op, TensorId, Verified};
use std::collections::HashSet;

/// The most that an executable can address.
const MEMORY_LIMIT: usize = 2 << 30;
/// For all that is not a tensor.
const HEADROOM: usize = 32 << 20;

/// Refuses a program whose tensors cannot all be in memory when they are needed, before any is allocated.
pub fn check_memory(program: &Verified, samples: usize) -> Result<()> {
    let needed = leaf_bytes(program, samples) + working_bytes(program);
    ensure!(
        needed <= MEMORY_LIMIT,
        "its tensors need {} MiB at once, which is over the limit of {} MiB; use a smaller batch or fewer samples",
        needed.div_ceil(1 << 20),
        MEMORY_LIMIT >> 20
    );
    Ok(())
}

/// Fails with a message where the work that follows would abort, because the machine refuses it memory.
pub fn check_room(bytes: usize, work: &str) -> Result<()> {
    let bytes = bytes + HEADROOM;
    let is_there = Vec::<u8>::new().try_reserve_exact(bytes).is_ok();
    let mebibytes = bytes.div_ceil(1 << 20);
    ensure!(
        is_there,
        "{work} needs about {mebibytes} MiB of memory, which the machine refuses; free some, or raise `ulimit -v`"
    );
    Ok(())
}

/// The constants, and the inputs of all samples.
pub fn leaf_bytes(program: &Verified, samples: usize) -> usize {
    let copies = |id| if program.constant(program.name_of(id)).is_some() { 1 } else { samples };
    program.ids().filter(|&id| program.producer(id).is_none()).map(|id| program.ty(id).bytes() * copies(id)).sum()
}

/// An estimate for checking one sample: every layer's result, and the wide values of the largest sum.
pub fn reference_bytes(program: &Verified) -> usize {
    let elements = |ids: &[TensorId]| ids.iter().map(|&id| program.ty(id).elements()).sum::<usize>();
    let scratch = |(step, command): (usize, &Command)| match command.op {
        Op::Contract(_) | Op::Convolve(_) => {
            let widened = program
                .reads(step)
                .iter()
                .filter(|&&id| program.ty(id).dtype != DType::I8 || id == program.reads(step)[0]);
            24 * elements(program.writes(step)) + 4 * elements(&widened.copied().collect::<Vec<_>>())
        }
        Op::Pool(_) => 16 * (elements(program.writes(step)) + elements(program.reads(step))),
        _ => 0,
    };
    let computed = program.ids().filter(|&id| program.producer(id).is_some()).map(|id| program.ty(id).bytes());
    computed.sum::<usize>()
        + program.commands().iter().enumerate().map(scratch).max().unwrap_or(0)
        + working_bytes(program)
}

/// The results, and the largest set of other computed tensors that are live together.
fn working_bytes(program: &Verified) -> usize {
    let results: HashSet<_> = program.results().iter().map(|name| program.id(name)).collect();
    // A view shares its source's memory.
    let is_stored = |step: usize| !matches!(program.commands()[step].op, Op::View { .. });
    let bytes = |id: TensorId| match program.producer(id).is_some_and(is_stored) && !results.contains(&id) {
        true => program.ty(id).bytes(),
        false => 0,
    };
    let (mut now, mut peak) = (0, 0);
    for step in 0..program.commands().len() {
        now += program.writes(step).iter().copied().map(bytes).sum::<usize>();
        peak = peak.max(now);
        now -= program.dying(step).map(bytes).sum::<usize>();
    }
    peak + results.iter().map(|&id| program.ty(id).bytes()).sum::<usize>()
}
