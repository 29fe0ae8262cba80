//! Follows the calls of chosen functions. Control pauses only at their entries and return addresses.

use std::collections::{HashMap, HashSet, VecDeque};

#[derive(Clone, Copy)]
pub(crate) enum Edge {
    Entered(usize),
    Returned(usize),
}

/// Where a call returns to. Tail calls share it, and the stack pointer tells recursive calls apart.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Continuation {
    pc: u64,
    sp: u64,
}

#[derive(Default)]
pub(crate) struct Watcher {
    names: Vec<String>,
    /// Several names share an entry when the linker folds identical functions.
    entries: HashMap<u64, Vec<usize>>,
    stops: HashSet<u64>,
    open: Vec<(usize, Continuation)>,
    edges: VecDeque<Edge>,
}

impl Watcher {
    pub fn add(&mut self, name: &str, entry: u64) {
        let functions = self.entries.entry(entry).or_default();
        if functions.iter().all(|&function| self.names[function] != name) {
            functions.push(self.names.len());
            self.names.push(name.to_owned());
            self.stops.insert(entry);
        }
    }

    pub fn name(&self, function: usize) -> &str {
        &self.names[function]
    }

    pub fn stops_at(&self, pc: u64) -> bool {
        self.stops.contains(&pc)
    }

    pub fn next_edge(&mut self) -> Option<Edge> {
        self.edges.pop_front()
    }

    /// Notes that control is at `pc`, and returns whether that added a place to stop at.
    pub fn arrive(&mut self, pc: u64, ra: u64, sp: u64) -> bool {
        while let Some((function, _)) = self.open.pop_if(|(_, next)| *next == Continuation { pc, sp }) {
            self.edges.push_back(Edge::Returned(function));
        }
        let Some(functions) = self.entries.get(&pc) else { return false };
        let next = Continuation { pc: ra, sp };
        for &function in functions {
            // A loop may lead back to a function's first instruction, which is no new call.
            let mut current = self.open.iter().rev().take_while(|call| call.1 == next);
            if current.all(|call| call.0 != function) {
                self.open.push((function, next));
                self.edges.push_back(Edge::Entered(function));
            }
        }
        self.stops.insert(ra)
    }
}
