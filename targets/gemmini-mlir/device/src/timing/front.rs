//! From the core to the reservation station: the command queues and the loop unrollers, one command a cycle.

use super::Unit;
use super::cycles::{History, NEVER};
use super::job::Job;
use super::station::Station;
use super::unroller::Loop;
use std::collections::VecDeque;

/// Commands pass four queues of two.
const QUEUES: u64 = 4;
const CAPACITY: usize = 8;
/// One loop can load while the one before it computes and stores.
const LOOPS_AT_ONCE: usize = 2;
/// Cycles from a loop's leaving the queues until its first job enters the station.
const LOOP_START: u64 = 2;

pub(super) enum Command {
    Job(Job),
    /// It needs no unit, but keeps its place behind any loop.
    Other,
    /// It sets operands of the next loop.
    LoopOperands,
    Loop(Box<Loop>),
}

#[derive(Default)]
pub(super) struct Front {
    /// With the cycle from which each may leave.
    queue: VecDeque<(u64, Command)>,
    left: History,
    /// With the cycle from which each runs.
    loops: VecDeque<(u64, Box<Loop>)>,
    last_entry: u64,
}

impl Front {
    pub fn has_room(&self) -> bool {
        self.queue.len() < CAPACITY
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Returns the cycle at which the command is accepted.
    pub fn accept(&mut self, command: Command, offered: u64) -> u64 {
        let accepted = offered.max(self.left.ago(CAPACITY - self.queue.len()) + QUEUES);
        self.queue.push_back((accepted + QUEUES, command));
        accepted
    }

    pub fn last_busy(&self) -> u64 {
        self.left.ago(1)
    }

    pub fn due(&self, station: &Station) -> u64 {
        self.next_unrolled(station).map_or(NEVER, |(cycle, ..)| cycle).min(self.head_due(station))
    }

    fn head_due(&self, station: &Station) -> u64 {
        let Some((arrives, command)) = self.queue.front() else { return NEVER };
        let free = match command {
            Command::Job(job) if self.loops.is_empty() => station.room(job.unit).max(self.last_entry + 1),
            Command::Other if self.loops.is_empty() => self.last_entry + 1,
            Command::LoopOperands | Command::Loop(_) if self.loops.len() < LOOPS_AT_ONCE => 0,
            _ => NEVER,
        };
        free.max(*arrives).max(self.left.ago(1) + 1)
    }

    /// The cycle, loop and stream of the next job that a loop sends to the station. Stores have priority.
    fn next_unrolled(&self, station: &Station) -> Option<(u64, usize, Unit)> {
        let (_, oldest) = self.loops.front()?;
        let is_overtaken =
            !oldest.has_urgent_loads() && self.loops.get(1).is_some_and(|(_, next)| next.has_urgent_loads());
        let candidate = |stream| {
            let index = usize::from(oldest.is_through(stream) || (stream == Unit::Load && is_overtaken));
            let (start, owner) = self.loops.get(index)?;
            // The unroller learns of a free entry a cycle late.
            let room = station.room(owner.next(stream)?.unit) + 1;
            Some((room.max(*start).max(self.last_entry + 1), index, stream))
        };
        [Unit::Store, Unit::Execute, Unit::Load].into_iter().filter_map(candidate).min_by_key(|&(cycle, ..)| cycle)
    }

    pub fn step(&mut self, now: u64, station: &mut Station) {
        if let Some((cycle, index, stream)) = self.next_unrolled(station)
            && cycle <= now
        {
            station.allocate(self.loops[index].1.enter(stream), now);
            self.last_entry = now;
        } else if let Some((_, command)) = self.queue.pop_front() {
            self.left.push(now);
            match command {
                Command::Job(job) => {
                    station.allocate(job, now);
                    self.last_entry = now;
                }
                Command::Loop(unrolled) => self.loops.push_back((now + LOOP_START, unrolled)),
                Command::Other | Command::LoopOperands => {}
            }
        }
        while self.loops.front().is_some_and(|(_, oldest)| Unit::ALL.iter().all(|&stream| oldest.is_through(stream))) {
            self.loops.pop_front();
        }
    }
}
