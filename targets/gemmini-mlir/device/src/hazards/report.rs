//! What a hazard is, and its words.

use crate::fault::Fault;
use std::collections::HashMap;
use std::fmt::Display;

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
    /// The second reads this address of main memory, which the first writes.
    ReadAfterWrite(u64),
    WriteAfterRead(u64),
    WriteAfterWrite(u64),
    /// One of them is a pooling store, whose use of this row the hardware does not see.
    Untracked(Row),
    /// The first reads the row, and the second stores what came of it.
    NeverWritten(Row),
    /// The second needs this instruction before it. There is no first.
    Unconfigured(&'static str),
    /// Both are computes.
    NoPreload,
    /// The second stopped the program, under the configuration of the first, if they differ.
    Fatal,
}

/// The hazards so far, with those of the same kind and instructions folded.
#[derive(Default)]
pub(super) struct Findings {
    listed: Vec<(Hazard, u64)>,
    places: HashMap<(std::mem::Discriminant<Kind>, Site, Site), usize>,
    unlisted: u64,
    pub fault: Option<Fault>,
}

impl Findings {
    #[cold]
    pub fn add(&mut self, hazard: Hazard) {
        let key = (std::mem::discriminant(&hazard.kind), hazard.first, hazard.second);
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
        match hazard.kind {
            Kind::OverlappingLoads(Row { memory, index }) => {
                format!("{first} and {second} both write {memory} row {index}, and may finish in either order; {FENCE}")
            }
            Kind::ReadAfterWrite(at) => format!("{second} may read {at:#x} before {first} has written it; {FENCE}"),
            Kind::WriteAfterRead(at) => format!("{second} may overwrite {at:#x} before {first} has read it; {FENCE}"),
            Kind::WriteAfterWrite(at) => format!("{first} and {second} may write {at:#x} in either order; {FENCE}"),
            Kind::Untracked(Row { memory, index }) => format!(
                "{first} and {second} may use {memory} row {index} in either order, as pooling is tracked only within \
                 one bank of the accumulator; {FENCE}"
            ),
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
                let setup = if is_alone { String::new() } else { format!(", set up by {first},") };
                let (what, cure) = match self.fault {
                    Some(Fault::Oversized { .. }) => ("is oversized", "split it"),
                    _ => ("leaves its memory", "lower its address, size or stride"),
                };
                let why = self.fault.as_ref().map(Fault::to_string).unwrap_or_default();
                format!("{second}{setup} {what}: {why}; {cure}")
            }
        }
    }
}
