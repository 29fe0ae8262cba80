//! What a hazard is, and its words.

use crate::fault::Fault;
use std::collections::HashMap;
use std::fmt::Display;
use std::mem::{Discriminant, discriminant};

/// Distinct hazards beyond this many are only counted.
const MOST_LISTED: usize = 50;

/// One instruction of the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Site {
    pub name: &'static str,
    pub pc: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Row {
    pub memory: &'static str,
    pub index: usize,
}

/// Two instructions in program order, and what is wrong with them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hazard {
    pub kind: Kind,
    pub first: Site,
    pub second: Site,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    OverlappingLoads(Row),
    /// One is a load and the other a preload, and they add to different banks of the accumulator.
    SharedAdder,
    /// The second reads this address of main memory, which the first writes.
    ReadAfterWrite(u64),
    WriteAfterRead(u64),
    WriteAfterWrite(u64),
    /// One of them is a store whose use of this row the hardware does not see, for this reason.
    Untracked(Row, &'static str),
    /// The first reads the row, and the second stores what came of it.
    NeverWritten(Row),
    /// The second needs this instruction before it. There is no first.
    Unconfigured(&'static str),
    /// Both are computes.
    NoPreload,
    /// The second stopped the program, under the configuration of the first, if they differ.
    Fatal,
    /// The second would stop the hardware. The first, if they differ, has a part in that.
    Stop(Stop),
}

/// An assertion or a stall of the hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    BlockStride { rows: usize, stride: usize },
    EmptyLoad,
    NarrowZeros,
    RepeatedZeros,
    EmptyStore,
    WideSums { columns: usize, limit: usize },
    LongStore { rows: usize, limit: usize },
    SlowStore { cycles: usize },
    AccumulatorOperand,
    HollowOperand,
    WaitsForCompute,
    NoCompute,
    RowStillWritten,
    Unanswered,
}

/// What the repeats of a hazard have in common.
type Likeness = (Discriminant<Kind>, Option<Discriminant<Stop>>, Site, Site);

/// The hazards so far, with those of the same kind and instructions folded.
#[derive(Default)]
pub(super) struct Findings {
    listed: Vec<(Hazard, u64)>,
    places: HashMap<Likeness, usize>,
    unlisted: u64,
    pub fault: Option<Fault>,
}

impl Findings {
    #[cold]
    pub fn add(&mut self, hazard: Hazard) {
        let stop = if let Kind::Stop(stop) = &hazard.kind { Some(discriminant(stop)) } else { None };
        let key = (discriminant(&hazard.kind), stop, hazard.first, hazard.second);
        if let Some(&place) = self.places.get(&key) {
            self.listed[place].1 += 1;
        } else if self.listed.len() < MOST_LISTED || hazard.kind == Kind::Fatal {
            self.places.insert(key, self.listed.len());
            self.listed.push((hazard, 1));
        } else {
            self.unlisted += 1;
        }
    }

    pub fn describe<L: Display>(&self, locate: impl Fn(u64) -> L) -> Vec<String> {
        let line = |&(hazard, count): &(Hazard, u64)| {
            let repeats = if count > 1 { format!(" ({count} times)") } else { String::new() };
            format!(
                "hazard: {}{repeats}",
                self.words(hazard, |site| format!("the {} at {}", site.name, locate(site.pc)))
            )
        };
        let rest = (self.unlisted > 0).then(|| format!("hazard: {} more, not listed; cure those above", self.unlisted));
        self.listed.iter().map(line).chain(rest).collect()
    }

    fn words(&self, hazard: Hazard, name: impl Fn(Site) -> String) -> String {
        const FENCE: &str = "put a fence between them";
        let (first, second, is_alone) = (name(hazard.first), name(hazard.second), hazard.first == hazard.second);
        let setup = if is_alone { String::new() } else { format!(", set up by {first},") };
        match hazard.kind {
            Kind::OverlappingLoads(Row { memory, index }) => {
                format!("{first} and {second} both write {memory} row {index}, and may finish in either order; {FENCE}")
            }
            Kind::SharedAdder => format!(
                "{first} and {second} may add to different banks of the accumulator at once, and the banks share one \
                 adder; {FENCE}"
            ),
            Kind::ReadAfterWrite(at) => format!("{second} may read {at:#x} before {first} has written it; {FENCE}"),
            Kind::WriteAfterRead(at) => format!("{second} may overwrite {at:#x} before {first} has read it; {FENCE}"),
            Kind::WriteAfterWrite(at) => format!("{first} and {second} may write {at:#x} in either order; {FENCE}"),
            Kind::Untracked(Row { memory, index }, why) => {
                format!("{first} and {second} may use {memory} row {index} in either order, as {why}; {FENCE}")
            }
            Kind::NeverWritten(Row { memory, index }) => {
                let stored = if is_alone { String::new() } else { format!(", and {second} stores the result") };
                format!(
                    "{first} reads elements of {memory} row {index} that were never written{stored}; load or zero them first"
                )
            }
            Kind::Unconfigured(config) => {
                format!("{second} has no {config} before it, and reset leaves that state undefined; issue one first")
            }
            Kind::NoPreload => format!("{second} follows {first} with no preload of its own; put one between them"),
            Kind::Fatal => {
                let (what, cure) = match self.fault {
                    Some(Fault::Oversized { .. }) => ("is oversized", "split it"),
                    _ => ("leaves its memory", "lower its address, size or stride"),
                };
                let why = self.fault.as_ref().map(Fault::to_string).unwrap_or_default();
                format!("{second}{setup} {what}: {why}; {cure}")
            }
            Kind::Stop(Stop::BlockStride { rows, stride }) => format!(
                "{second}{setup} loads {rows} rows with a block stride of {stride}, which trips LoadController's \
                 assert(block_stride >= rows); raise the block stride or load fewer rows"
            ),
            Kind::Stop(Stop::EmptyLoad) => {
                format!("{second} has no rows or no columns, and LoadController asserts that it loads some; skip it")
            }
            Kind::Stop(Stop::NarrowZeros) => format!(
                "{second}{setup} zeroes the accumulator as int8, which trips an assertion in DMACommandTracker; use a \
                 slot that is not shrunk"
            ),
            Kind::Stop(Stop::RepeatedZeros) => format!(
                "{second}{setup} zeroes the accumulator with repeated pixels, which trips an assertion in \
                 PixelRepeater; use a slot that repeats none"
            ),
            Kind::Stop(Stop::EmptyStore) => format!(
                "{second}{setup} has no rows or no columns, which the store unit's counters cannot express; skip it"
            ),
            Kind::Stop(Stop::WideSums { columns, limit }) => format!(
                "{second} stores {columns} columns of int32, and StoreController asserts that there are at most \
                 {limit}; split it"
            ),
            Kind::Stop(Stop::LongStore { rows, limit }) => format!(
                "{second}{setup} reads {rows} rows, and the store unit counts only {limit}, so it trips an assertion \
                 or stalls; store the image in parts"
            ),
            Kind::Stop(Stop::SlowStore { cycles }) => format!(
                "{second}{setup} takes an estimated {cycles} cycles, which the reservation station calls a pipeline \
                 stall; store the image in parts"
            ),
            Kind::Stop(Stop::AccumulatorOperand) => format!(
                "{second} has an operand in the accumulator, whose rows never reach the array: a pipeline stall; move \
                 it to the scratchpad first"
            ),
            Kind::Stop(Stop::HollowOperand) => format!(
                "{second} has an operand with rows but no columns, which clog their bank: a pipeline stall; give it \
                 the address of all ones"
            ),
            Kind::Stop(Stop::WaitsForCompute) => format!(
                "{second} needs rows of {first}, so it waits for a compute that comes after it, which can end in a \
                 pipeline stall; move it before the preload or after the compute"
            ),
            Kind::Stop(Stop::NoCompute) => format!(
                "{first} names a result, but {second} comes before any compute, so the array writes other values \
                 there or stalls; put the compute next"
            ),
            Kind::Stop(Stop::RowStillWritten) => {
                let (writer, cure) =
                    if is_alone { ("it", "set a result stride of 1 or more") } else { (first.as_str(), FENCE) };
                format!(
                    "{second} may add to an accumulator row that {writer} is still writing, which trips the assertion \
                     \"write to AccumulatorMem was skipped\"; {cure}"
                )
            }
            Kind::Stop(Stop::Unanswered) => {
                format!("{second} waits for a result, which only the counters give, so the CPU hangs; clear its xd bit")
            }
        }
    }
}
