//! The second step: which tensors need memory, the order of the regions, and where each tensor lies and for how long.
//!
//! A tensor that is stored is dense and row-major, so a view shares the memory of what it views. A slice or a transpose
//! is not stored if all its readers take it [in the layout](super::Layout) that it has in its source.

use super::LayerError;
use super::claim::Region;
use super::dataflow::Dataflow;
use crate::arena::{Arena, Lifetime};
use crate::host::{Product, overwritable};
use crate::ir::Constant;
use merlin_buffer::{Command, Op};
use std::collections::{BTreeSet, HashMap, HashSet};

pub(super) struct Plan<'a> {
    /// In the order in which they run. A region's place here is its *turn*.
    pub regions: Vec<Region<'a>>,
    pub memory: Memory<'a>,
}

impl<'a> Plan<'a> {
    pub fn new(flow: &mut Dataflow<'a>, mut regions: Vec<Region<'a>>, by_loops: bool) -> Result<Self, LayerError> {
        let program = flow.program;
        let spanned: HashSet<_> =
            regions.iter().filter(|it| it.commands.len() > 1).flat_map(|it| it.commands.clone()).collect();
        let may_skip = |position| by_loops && !spanned.contains(&position);
        flow.redirect(regions.iter().flat_map(|region| {
            let sources = match &region.claim {
                Ok(claim) => claim.sources.clone(),
                Err(_) => Product::of(program, &program.commands()[region.commands[0]], &may_skip)
                    .map_or(Vec::new(), |it| it.sources.into()),
            };
            sources
                .into_iter()
                .filter(|(operand, source)| operand != source)
                .map(|(operand, source)| (region.commands[0], operand, source))
        }));
        flow.spanned = spanned;
        regions.retain(|region| region.commands.iter().any(|&it| flow.position(flow.command(it)).is_some()));
        let regions = ordered(flow, regions)?;
        let mut memory = Memory::default();
        for (position, name) in program.inputs().iter().chain(program.results()).enumerate() {
            if program.constant(name).is_none() {
                memory.tensors.entry(flow.root(name)).or_insert(Storage::Argument(position));
            }
        }
        for (turn, region) in regions.iter().enumerate() {
            for &position in &region.commands {
                let used = flow.operands(position).iter().copied().chain([flow.command(position).dst.as_str()]);
                memory.last_turns.extend(used.map(|name| (flow.root(name), turn)));
            }
        }
        // Backwards, so that the first tensor of a chain of updates lives as long as the last.
        for (turn, region) in regions.iter().enumerate().rev() {
            let &[position] = &region.commands[..] else { continue };
            let command @ Command { dst, .. } = flow.command(position);
            let bases = match &command.op {
                Op::Update(op) => {
                    let is_read_too =
                        [&op.slices, &op.starts].iter().any(|name| flow.root(name) == flow.root(&op.base));
                    Vec::from_iter((!is_read_too).then(|| flow.root(&op.base)))
                }
                // The lines that a map writes are then in the cache already.
                _ if by_loops && region.claim.is_err() => overwritable(program, command, |name| flow.root(name)),
                _ => continue,
            };
            let is_ours =
                |base: &str| program.constant(base).is_none() && !flow.is_external(base) && !flow.is_external(dst);
            if let Some(base) = bases.into_iter().find(|base| is_ours(base) && memory.last_turns[base] == turn) {
                memory.last_turns.insert(base, memory.last_turns[dst.as_str()]);
                memory.in_place.insert(dst, base);
            }
        }
        Ok(Self { regions, memory })
    }
}

/// Each region runs after those whose results it reads, and otherwise in the place of its last command.
fn ordered<'a>(flow: &Dataflow, regions: Vec<Region<'a>>) -> Result<Vec<Region<'a>>, LayerError> {
    // A region goes by the position of its last command.
    let last = |region: &Region| region.commands[region.commands.len() - 1];
    let mut owners = vec![0; flow.program.commands().len()];
    for region in &regions {
        region.commands.iter().for_each(|&position| owners[position] = last(region));
    }
    let followers = |region: &Region| -> Vec<_> {
        let readers = region.commands.iter().flat_map(|&position| flow.readers(&flow.command(position).dst));
        readers.map(|&reader| owners[reader]).filter(|&owner| owner != last(region)).collect()
    };
    let mut awaited = vec![0; owners.len()];
    regions.iter().flat_map(followers).for_each(|follower| awaited[follower] += 1);

    let mut ready: BTreeSet<_> = regions.iter().map(last).filter(|&region| awaited[region] == 0).collect();
    let mut waiting: HashMap<_, _> = regions.into_iter().map(|region| (last(&region), region)).collect();
    let mut order = Vec::new();
    while let Some(region) = ready.pop_first().and_then(|next| waiting.remove(&next)) {
        for follower in followers(&region) {
            awaited[follower] -= 1;
            ready.extend((awaited[follower] == 0).then_some(follower));
        }
        order.push(region);
    }
    match waiting.values().map(|region| region.commands[0]).min() {
        Some(stuck) => Err(LayerError::new(flow.command(stuck), "the target's regions wait for each other's results")),
        None => Ok(order),
    }
}

/// The memory that a region is given.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storage {
    /// One of the kernel's arguments.
    Argument(usize),
    Constant(usize),
    /// At this offset.
    Arena(usize),
}

/// Lifetimes are fixed beforehand. An offset is chosen when a region first asks for the memory, so a tensor that stays
/// within its region takes none, and scratch memory fills the same gaps as tensors do.
#[derive(Default)]
pub(super) struct Memory<'a> {
    /// By root.
    tensors: HashMap<&'a str, Storage>,
    last_turns: HashMap<&'a str, usize>,
    /// The results of updates and maps that take over the memory of an operand.
    pub in_place: HashMap<&'a str, &'a str>,
    pub arena: Arena,
    pub constants: Vec<Constant>,
}

impl<'a> Memory<'a> {
    /// Where a tensor lies during `turn`.
    pub fn tensor(&mut self, flow: &Dataflow<'a>, name: &'a str, turn: usize) -> Storage {
        let root = flow.root(name);
        let storage = match (self.tensors.get(root), flow.program.constant(root)) {
            (Some(storage), _) => return *storage,
            (None, Some(value)) => self.constant(value.bytes().clone().into()),
            (None, None) if self.in_place.contains_key(root) => self.tensor(flow, self.in_place[root], turn),
            (None, None) => {
                let last = *self.last_turns.entry(root).or_insert(turn);
                self.buffer(Lifetime { bytes: flow.program.type_of(root).bytes(), first: turn, last })
            }
        };
        self.tensors.insert(root, storage);
        storage
    }

    /// Whether the plan has given a tensor's memory to others by `turn`.
    pub fn has_expired(&self, root: &str, turn: usize) -> bool {
        matches!(self.tensors.get(root), Some(Storage::Arena(_))) && self.last_turns[root] < turn
    }

    pub fn constant(&mut self, constant: Constant) -> Storage {
        self.constants.push(constant);
        Storage::Constant(self.constants.len() - 1)
    }

    pub fn buffer(&mut self, lifetime: Lifetime) -> Storage {
        Storage::Arena(self.arena.place(lifetime))
    }
}
