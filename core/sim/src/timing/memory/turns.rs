//! The L2's MSHRs take turns to answer. Requests to one set share an MSHR, so each of them waits for a whole round.

use super::Request;
use std::collections::VecDeque;

/// A request that has reached the L2.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub request: Request,
    pub address: u64,
    pub bytes: u64,
    pub arrived: u64,
    pub ticket: usize,
}

/// A request that lacks only its turn.
#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub asked: Asked,
    pub set: usize,
    pub mshr: usize,
    pub ready: u64,
    /// It keeps its MSHR at least until then.
    pub until: u64,
}

#[derive(Default)]
pub(super) struct Turns {
    waiting: Vec<Turn>,
    /// Those behind a waiting one of the same set, in order.
    queued: VecDeque<(usize, Asked)>,
    last_mshr: usize,
}

impl Turns {
    pub fn add(&mut self, turn: Turn) {
        self.waiting.push(turn);
    }

    pub fn queue(&mut self, set: usize, asked: Asked) {
        self.queued.push_back((set, asked));
    }

    pub fn holds_set(&self, set: usize) -> bool {
        self.waiting.iter().any(|turn| turn.set == set)
    }

    /// A bit for each MSHR that waits.
    pub fn mshrs(&self) -> u32 {
        self.waiting.iter().fold(0, |bits, turn| bits | 1 << turn.mshr)
    }

    pub fn first_ready(&self) -> Option<u64> {
        self.waiting.iter().map(|turn| turn.ready).min()
    }

    /// Whose turn it is at `cycle`, and the request that has queued behind it.
    pub fn take(&mut self, cycle: u64) -> Option<(Turn, Option<Asked>)> {
        let ready = self.waiting.iter().enumerate().filter(|(_, turn)| turn.ready <= cycle);
        let (place, _) = ready.min_by_key(|(_, turn)| (turn.mshr <= self.last_mshr, turn.mshr))?;
        let turn = self.waiting.swap_remove(place);
        self.last_mshr = turn.mshr;
        let next = self.queued.iter().position(|&(set, _)| set == turn.set).and_then(|place| self.queued.remove(place));
        Some((turn, next.map(|(_, asked)| asked)))
    }
}
