//! Plans a region: cuts its tensors into blocks and its commands into tasks, orders those, and gives each block its turns in VMEM.
//!
//! Nothing here decides what stays on chip. A block does until its memory is needed, and is then spilled or fetched again.

mod dense;
mod maps;
mod memory;
mod order;
mod patches;
mod products;
mod sheet;
mod tensors;

use crate::kernels::Kernel;
use crate::mover::Transfer;
use crate::regions::Region;
use merlin_atlas_lowering::{Work, unit_of};
use merlin_buffer::{TensorId, Verified};
use std::collections::HashMap;
use std::ops::Range;

/// Memory in DRAM whose address the caller knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    /// One that the region reads or writes, dense and row-major.
    Tensor(TensorId),
    Constants,
    Scratch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub base: Base,
    pub offset: i64,
}

/// In an order that is right if each ends before the next starts. Each says what it has to wait for if not.
pub enum Event {
    Step(Step),
    Job(Job),
}

pub struct Step {
    pub kernel: Kernel,
    pub addresses: Vec<usize>,
    pub after_jobs: usize,
    /// The position of the command that it is part of.
    pub command: usize,
}

pub struct Job {
    pub transfer: Transfer,
    pub vmem: usize,
    pub dram: Place,
    /// The further arguments of patches.
    pub patches: Option<([i32; 3], Place)>,
    pub after_steps: usize,
    /// Whether the job before it must have arrived.
    pub drains: bool,
}

pub struct Plan {
    pub events: Vec<Event>,
    pub constants: Vec<u8>,
    pub scratch_bytes: usize,
}

/// Bytes of VMEM that come and go together.
struct Block {
    bytes: usize,
    /// What brings its contents from DRAM. It is empty if tasks compute them.
    fill: Vec<Action>,
    /// The stored tensor that this reads, if the region computes it.
    source: Option<TensorId>,
}

/// A byte of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Spot {
    block: usize,
    offset: usize,
}

#[derive(Clone)]
enum Action {
    /// A kernel writes the block of one of its arguments.
    Run {
        kernel: Kernel,
        arguments: Vec<Spot>,
        written: usize,
    },
    Move(Move),
}

#[derive(Clone)]
struct Move {
    transfer: Transfer,
    vmem: Spot,
    dram: Place,
    /// All that it may touch of the base.
    span: Range<i64>,
    patches: Option<([i32; 3], Place)>,
}

/// Actions that no other task's come between.
struct Task {
    command: usize,
    actions: Vec<Action>,
    kind: TaskKind,
}

#[derive(Clone, Copy, PartialEq)]
enum TaskKind {
    /// It waits for all before it, so that weights stream past once.
    InTurn,
    /// It goes as soon as its blocks are there, so that they die young and the DMA has results to store.
    Eager,
    Store(TensorId),
}

struct Planner<'a> {
    program: &'a Verified,
    region: &'a Region,
    blocks: Vec<Block>,
    tasks: Vec<Task>,
    constants: Vec<u8>,
    scratch_bytes: usize,
    /// By root: what the region has computed, where tensors lie in DRAM, and what has been gathered from there.
    computed: HashMap<TensorId, tensors::Computed>,
    homes: HashMap<TensorId, dense::Home>,
    gathered: HashMap<(TensorId, sheet::Grid, [usize; 2], bool), sheet::Sheet>,
    /// Lines of padding among the constants, by their bits.
    paddings: HashMap<u16, Place>,
}

/// If it `writes_constants`, the program itself puts them in DRAM.
pub fn plan(program: &Verified, region: &Region, writes_constants: bool) -> Plan {
    let (blocks, tasks, constants, computed, homes, gathered, paddings) = Default::default();
    let mut planner =
        Planner { program, region, blocks, tasks, constants, scratch_bytes: 0, computed, homes, gathered, paddings };
    for &position in &region.commands {
        let command = &program.commands()[position];
        match (Work::of(program, command), unit_of(command)) {
            (Some(Work::Recipe(recipe)), _) => planner.map(position, &recipe),
            (_, Some(unit)) => planner.product(position, unit),
            _ => unreachable!("a region has only what the pass has restated"),
        }
        if region.exports.contains(&program.id(&command.dst)) {
            planner.home(program.id(&command.dst));
        }
    }
    let mut actions = if writes_constants { planner.literals() } else { Vec::new() };
    actions.extend(order::ordered(planner.tasks, &planner.blocks));
    let (events, scratch_bytes) = memory::allocate(&actions, &planner.blocks, planner.scratch_bytes);
    Plan { events, constants: planner.constants, scratch_bytes }
}

impl Planner<'_> {
    fn block(&mut self, bytes: usize) -> usize {
        self.blocks.push(Block { bytes, fill: Vec::new(), source: None });
        self.blocks.len() - 1
    }

    fn constant(&mut self, bytes: &[u8]) -> Place {
        let offset = self.constants.len() as i64;
        self.constants.extend(bytes);
        self.constants.resize(self.constants.len().next_multiple_of(dense::ALIGNMENT), 0);
        Place { base: Base::Constants, offset }
    }

    fn literals(&mut self) -> Vec<(usize, Action)> {
        const AT_ONCE: usize = 1024;
        let mut actions = Vec::new();
        for (bytes, offset) in self.constants.clone().chunks(AT_ONCE).zip((0..).step_by(AT_ONCE)) {
            let spot = Spot { block: self.block(bytes.len()), offset: 0 };
            let words = bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
            actions.push(Action::Run { kernel: Kernel::Literal(words), arguments: vec![spot], written: 0 });
            actions.extend(dense::contiguous(false, spot, Place { base: Base::Constants, offset }, bytes.len()));
        }
        actions.into_iter().map(|action| (self.region.commands[0], action)).collect()
    }
}

impl Action {
    /// Each with whether it is written.
    fn blocks(&self) -> Vec<(usize, bool)> {
        match self {
            Self::Run { arguments, written, .. } => {
                arguments.iter().enumerate().map(|(at, it)| (it.block, at == *written)).collect()
            }
            Self::Move(it) => vec![(it.vmem.block, it.transfer.is_load())],
        }
    }
}

impl Spot {
    fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

impl Place {
    fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes as i64, ..self }
    }
}
