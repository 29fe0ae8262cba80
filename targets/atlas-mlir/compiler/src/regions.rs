//! Groups Atlas's commands into as few regions as the CPU's commands between them allow.

use merlin_atlas_lowering::{Work, unit_of};
use merlin_buffer::{ByTensor, Command, Op, TensorId, Verified};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

/// Commands that Atlas runs with no help, keeping what it can on chip.
pub struct Region {
    /// Their positions, in order.
    pub commands: Vec<usize>,
    /// The results that the CPU, the caller or another region needs.
    pub exports: HashSet<TensorId>,
    read: HashSet<TensorId>,
    roots: Rc<ByTensor<TensorId>>,
}

impl Region {
    /// The tensor whose memory this one views.
    pub fn root(&self, program: &Verified, name: &str) -> TensorId {
        self.roots[program.id(name)]
    }

    /// Whether one of its own commands reads this root.
    pub fn is_read(&self, tensor: TensorId) -> bool {
        self.read.contains(&tensor)
    }
}

fn is_on_atlas(program: &Verified, command: &Command) -> bool {
    unit_of(command).is_some() || matches!(Work::of(program, command), Some(Work::Recipe(_)))
}

/// The CPU and Atlas take phases in turn, and each command has the first of its own kind that its operands allow.
pub fn regions(program: &Verified) -> Vec<Region> {
    let is_result = |id: TensorId| program.results().iter().any(|name| program.id(name) == id);
    let (mut roots, mut phases) = (program.by_tensor(|id| id), program.by_tensor(|_| 0));
    // The caller's buffers share no memory, so the CPU copies a result that views one of them.
    let mut is_callers = program.by_tensor(|id| program.producer(id).is_none());
    program.results().iter().for_each(|name| is_callers[program.id(name)] = true);
    let (mut by_phase, mut crosses) = (BTreeMap::<usize, Vec<usize>>::new(), HashSet::new());
    for (position, command) in program.commands().iter().enumerate() {
        let (dst, reads) =
            (program.id(&command.dst), Vec::from_iter(program.reads(position).iter().map(|&id| roots[id])));
        if matches!(command.op, Op::View { .. })
            && !(is_result(dst) && std::mem::replace(&mut is_callers[reads[0]], true))
        {
            roots[dst] = reads[0];
            continue;
        }
        let (earliest, parity) =
            (reads.iter().map(|&id| phases[id]).fold(0, usize::max), usize::from(is_on_atlas(program, command)));
        phases[dst] = earliest + (earliest + parity) % 2;
        crosses.extend(reads.into_iter().filter(|&id| phases[id] != phases[dst]));
        if parity == 1 {
            by_phase.entry(phases[dst]).or_default().push(position);
        }
    }
    let roots = Rc::new(roots);
    let region = |commands: Vec<usize>| {
        let results = commands.iter().map(|&position| program.writes(position)[0]);
        let exports = results.filter(|&id| is_callers[id] || crosses.contains(&id)).collect();
        let read = commands.iter().flat_map(|&position| program.reads(position)).map(|&id| roots[id]).collect();
        Region { commands, exports, read, roots: roots.clone() }
    };
    by_phase.into_values().map(region).collect()
}
