//! The first step: each unit says which commands it would compute. Nothing is written yet.

use super::dataflow::Dataflow;
use super::{LayerBuilder, LayerError, Layout};
use crate::{Cpu, host};
use merlin_buffer::{Command, Verified};

/// Hardware that computes some commands, as its compiler sees it.
pub trait Unit {
    /// Chooses how to compute the offered command, and perhaps later ones with it.
    fn claim<'a>(&'a self, offer: Offer<'_, 'a>) -> Result<Claim<'a>, Decline>;

    /// How it fetches memory ahead of the CPU's loops, if it can.
    fn prefetcher(&self) -> Option<&dyn crate::ir::Prefetcher> {
        None
    }
}

/// A unit that is part of the CPU, such as its vectors. What it computes counts as the CPU's work.
pub trait CpuFeature: Unit {
    /// The core that has it.
    fn cpu(&self) -> Cpu;
}

/// Why a unit leaves a command to others, in words for the report.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Decline {
    /// The unit has no way to give the exact result.
    #[error("{0}")]
    Cannot(String),
    /// It has one, but the CPU is expected to be quicker.
    #[error("{0}")]
    NotWorthIt(String),
}

impl Decline {
    pub fn cannot(reason: impl Into<String>) -> Self {
        Self::Cannot(reason.into())
    }

    pub fn not_worth_it(reason: impl Into<String>) -> Self {
        Self::NotWorthIt(reason.into())
    }
}

/// The first command that is in no region yet.
#[derive(Clone, Copy)]
pub struct Offer<'o, 'a> {
    pub program: &'a Verified,
    pub command: &'a Command,
    pub(super) flow: &'o Dataflow<'a>,
    /// By position, whether a command may still join a region.
    pub(super) free: &'o [bool],
}

impl<'a> Offer<'_, 'a> {
    /// Whether a claim may [read an earlier tensor](Claim::reading). That of a CPU's feature comes after the plan.
    pub fn may_read_earlier(&self) -> bool {
        !self.free.is_empty()
    }

    /// All the commands that read a tensor or a view of it. A region that takes them need not store the tensor.
    /// `None` if one of them is no longer free, or if the tensor is the caller's.
    pub fn readers(&self, name: &str) -> Option<Vec<&'a Command>> {
        let free = |&position: &usize| self.free.get(position)?.then(|| self.flow.command(position));
        self.flow.readers(name).iter().map(free).collect::<Option<_>>().filter(|_| !self.flow.is_external(name))
    }
}

type Emit<'a> = Box<dyn FnOnce(&mut LayerBuilder<'_, 'a>) + 'a>;

/// A unit's promise to compute a region. The region reads its commands' operands and writes their results.
pub struct Claim<'a> {
    later: Vec<&'a Command>,
    /// Operands of the offered command, each with the tensor that is read in its place.
    pub(super) sources: Vec<(&'a str, &'a str)>,
    note: Option<String>,
    emit: Emit<'a>,
}

impl<'a> Claim<'a> {
    /// For the offered command. `emit` writes its code, once the whole program has been planned.
    pub fn new(emit: impl FnOnce(&mut LayerBuilder<'_, 'a>) + 'a) -> Self {
        Self { later: Vec::new(), sources: Vec::new(), note: None, emit: Box::new(emit) }
    }

    /// Takes these later commands into the region too.
    pub fn spanning(mut self, later: impl IntoIterator<Item = &'a Command>) -> Self {
        self.later.extend(later);
        self
    }

    /// Reads an operand of the offered command [where it lies](Layout::before_moves). The moves that made the operand
    /// are dropped, unless others need them.
    pub fn reading(mut self, operand: &'a str, layout: &Layout<'a>) -> Self {
        self.sources.push((operand, layout.tensor));
        self
    }

    /// Tells the user what makes the region slower than it could be.
    pub fn noting(self, note: impl Into<String>) -> Self {
        Self { note: Some(note.into()), ..self }
    }

    pub(crate) fn emit(self, layer: &mut LayerBuilder<'_, 'a>) {
        layer.note = self.note;
        (self.emit)(layer);
    }
}

/// Commands that become one function.
pub(super) struct Region<'a> {
    /// Their positions, in order.
    pub commands: Vec<usize>,
    pub claim: Result<Claim<'a>, Decline>,
}

/// Every command that computes is in one of them. A command that no unit claims is a region by itself, or
/// if it is computed `by_loops`, with one that they compute in the same pass.
pub(super) fn regions<'a>(
    flow: &Dataflow<'a>,
    units: &[&'a dyn Unit],
    by_loops: bool,
) -> Result<Vec<Region<'a>>, LayerError> {
    let program = flow.program;
    let mut free: Vec<_> = program.commands().iter().map(|command| flow.position(command).is_some()).collect();
    let mut regions = Vec::new();
    for (position, command) in program.commands().iter().enumerate() {
        if !std::mem::take(&mut free[position]) {
            continue;
        }
        let claim = first_claim(units, Offer { program, command, flow, free: &free });
        let mut commands = vec![position];
        for later in claim.iter().flat_map(|claim| &claim.later) {
            let taken = flow.position(later).filter(|&position| std::mem::take(&mut free[position]));
            commands.push(taken.ok_or_else(|| LayerError::new(later, "the target claimed it when it was not free"))?);
        }
        if by_loops && claim.is_err() {
            let same = |a: &str, b: &str| flow.root(a) == flow.root(b);
            let readers = flow.operands(position).first().map_or(&[][..], |name| flow.readers(name));
            let mut later = readers[readers.partition_point(|&it| it <= position)..].iter().take(1).copied();
            commands
                .extend(later.find(|&it| free[it] && host::share_a_pass(program, [command, flow.command(it)], same)));
            commands.iter().for_each(|&it| free[it] = false);
        }
        commands.sort_unstable();
        regions.push(Region { commands, claim });
    }
    Ok(regions)
}

/// If all decline, a unit that could have done the work tells the user more than one that could not.
fn first_claim<'a>(units: &[&'a dyn Unit], offer: Offer<'_, 'a>) -> Result<Claim<'a>, Decline> {
    let mut declines = Vec::new();
    for unit in units {
        match unit.claim(offer) {
            Ok(claim) => return Ok(claim),
            Err(decline) => declines.push(decline),
        }
    }
    let nearest = declines.into_iter().min_by_key(|decline| matches!(decline, Decline::Cannot(_)));
    Err(nearest.unwrap_or_else(|| Decline::cannot("there is only a CPU")))
}
