//! Which of the host's code bears on the design, and where the ways from a branch meet again.

use crate::ir::{self, Function, Module};
use merlin_mlir::Operation;
use std::cell::OnceCell;
use std::collections::{HashMap, VecDeque};

/// The most that some code may do to a device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    #[default]
    None,
    Acquires,
    Runs,
    Builds,
}

impl Effect {
    pub fn of_marker(name: &str) -> Option<Self> {
        Some(match name.strip_prefix("aie_")? {
            "device" | "tile" | "buffer" | "channel" | "program" => Self::Builds,
            "run" => Self::Runs,
            "acquire" => Self::Acquires,
            "object" | "only_object" | "release" => Self::None,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Effects<'m> {
    functions: HashMap<&'m str, Effect>,
    /// Of a call through a pointer, or into a library, which may call back.
    unseen: Effect,
}

impl<'m> Effects<'m> {
    pub fn new(module: &Module<'m>) -> Self {
        let owners = module.functions.values().map(|function| function.op).chain(module.globals.values().copied());
        let addressed: Vec<_> = owners.flat_map(Operation::children).filter_map(ir::addressed).collect();
        let defined = || module.functions.values().filter(|function| !function.blocks.is_empty());
        let calls = |function: &Function<'m>| function.op.children().filter(|op| ir::is_call(op)).collect::<Vec<_>>();
        let calls: Vec<_> = defined().map(|function| (function.name, calls(function))).collect();
        let mut effects = Self { functions: defined().map(|f| (f.name, Effect::None)).collect(), unseen: Effect::None };
        loop {
            let mut has_changed = false;
            for (name, calls) in &calls {
                let effect = calls.iter().map(|op| effects.of(op)).max().unwrap_or_default();
                has_changed |= effects.functions.insert(name, effect) != Some(effect);
            }
            // The address of every core is taken, and most of them acquire.
            let unseen = addressed.iter().filter_map(|name| effects.functions.get(name)).max();
            effects.unseen = unseen.copied().filter(|&effect| effect > Effect::Acquires).unwrap_or_default();
            if !has_changed {
                return effects;
            }
        }
    }

    pub fn of_function(&self, name: &str) -> Effect {
        self.functions.get(name).copied().or(Effect::of_marker(name)).unwrap_or(self.unseen)
    }

    pub fn of(&self, op: &Operation) -> Effect {
        if ir::is_call(op) { ir::callee(op).map_or(self.unseen, |name| self.of_function(name)) } else { Effect::None }
    }
}

/// One function's blocks. Those that are not *live* lead to no further effect, so they are never evaluated: it does
/// not matter to the design if the program gives up early.
pub struct Flow {
    pub is_live: Vec<bool>,
    /// The live successors of each block.
    successors: Vec<Vec<usize>>,
    /// The position of the last op of each block that has an effect, or that returns to code which has.
    last_effect: Vec<Option<usize>>,
    builds: Vec<bool>,
    /// Where the function's share in building the design is over.
    is_goal: Vec<bool>,
    regions: Vec<OnceCell<Region>>,
}

/// The blocks between a terminator and the first block that every way from it passes.
#[derive(Clone, Copy)]
pub struct Region {
    pub join: Option<usize>,
    pub builds: bool,
}

impl Flow {
    /// `is_followed` says whether there may be an effect after the function returns.
    pub fn new(function: &Function, effects: &Effects, is_followed: bool) -> Self {
        let returns = |op: &Operation| is_followed && op.name == "llvm.return";
        let bodies = || function.blocks.iter().map(|block| block.operations.iter());
        let last_effect: Vec<_> =
            bodies().map(|mut ops| ops.rposition(|op| returns(op) || effects.of(op) > Effect::None)).collect();
        let builds: Vec<_> = bodies().map(|mut ops| ops.any(|op| effects.of(op) == Effect::Builds)).collect();
        let is_live = leading_to(function, last_effect.iter().map(Option::is_some).collect());
        let leads_to_building = leading_to(function, builds.clone());
        let is_goal = |block: usize| match is_followed {
            true => returns(function.terminator(block)),
            false => {
                last_effect[block].is_some() && !function.successors[block].iter().any(|&next| leads_to_building[next])
            }
        };
        let live = |all: &Vec<usize>| all.iter().copied().filter(|&next| is_live[next]).collect();
        Self {
            successors: function.successors.iter().map(live).collect(),
            is_goal: (0..builds.len()).map(is_goal).collect(),
            regions: vec![OnceCell::new(); builds.len()],
            is_live,
            last_effect,
            builds,
        }
    }

    /// Whether there may be an effect after the op at a position in a block.
    pub fn is_followed(&self, block: usize, position: usize) -> bool {
        self.last_effect[block] > Some(position) || !self.successors[block].is_empty()
    }

    pub fn is_goal(&self, block: usize) -> bool {
        self.is_goal[block]
    }

    pub fn region(&self, block: usize) -> Region {
        *self.regions[block].get_or_init(|| {
            let is_join = |&join: &usize| !self.search(block, Some(join)).iter().any(|&(at, _)| self.is_goal[at]);
            let join = self.way_to_goal(block).into_iter().find(is_join);
            Region { join, builds: self.search(block, join).iter().any(|&(at, _)| self.builds[at]) }
        })
    }

    fn way_to_goal(&self, block: usize) -> Vec<usize> {
        let found = self.search(block, None);
        let goal = found.iter().position(|&(at, _)| self.is_goal[at]);
        let mut way: Vec<_> = std::iter::successors(goal, |&step| found[step].1).map(|step| found[step].0).collect();
        way.reverse();
        way
    }

    /// The blocks after `block` that can be reached without `avoided`, nearest first, each with the entry it came from.
    fn search(&self, block: usize, avoided: Option<usize>) -> Vec<(usize, Option<usize>)> {
        let (mut found, mut is_seen) = (Vec::new(), vec![false; self.successors.len()]);
        let mut queue: VecDeque<_> = self.successors[block].iter().map(|&next| (next, None)).collect();
        while let Some((at, from)) = queue.pop_front() {
            if Some(at) != avoided && !std::mem::replace(&mut is_seen[at], true) {
                queue.extend(self.successors[at].iter().map(|&next| (next, Some(found.len()))));
                found.push((at, from));
            }
        }
        found
    }
}

/// Also marks each block from which a marked one can be reached.
fn leading_to(function: &Function, mut marks: Vec<bool>) -> Vec<bool> {
    loop {
        let mut has_changed = false;
        for (block, successors) in function.successors.iter().enumerate().rev() {
            if !marks[block] && successors.iter().any(|&next| marks[next]) {
                (marks[block], has_changed) = (true, true);
            }
        }
        if !has_changed {
            return marks;
        }
    }
}
