//! The memory system, which tells a core and its units when an access completes. Bytes live in [`crate::Memory`].

mod cache;
mod calendar;
mod dram;
mod inclusive;
mod lanes;
mod streaming;
mod turns;

pub(crate) use cache::{L1, Line, Permission};

pub(crate) use streaming::DRAM_LINE_CYCLES;

use super::{LINE_BYTES, Timing};
use inclusive::Inclusive;
use std::collections::VecDeque;
use streaming::Streaming;

/// The width of the bus to the L2.
const BEAT_BYTES: u64 = 16;

/// The caches and DRAM that a core shares with its units. Any core runs on any memory system.
///
/// Requests may come slightly out of time order. Each stays within one line, and its cycle is the one at which
/// its first beat is offered to the 16-byte system bus. The bus's occupancy is modelled here, not by the caller.
pub struct MemorySystem {
    /// The core's, which it sizes and fills. It stands here because other requests take lines from it.
    pub(super) data_cache: L1,
    l2: L2,
    /// To posted requests, from an L2 that answers at once.
    answered: VecDeque<Answer>,
}

/// The end of a request that was [posted](MemorySystem::post_read).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answer {
    pub ticket: usize,
    /// What [`MemorySystem::read`] or [`MemorySystem::write`] would return.
    pub cycle: u64,
}

/// An L2 with the DRAM behind it.
enum L2 {
    Inclusive(Box<Inclusive>),
    Streaming(Streaming),
}

/// What is asked of the L2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Request {
    Read,
    Write,
    /// The data cache asks for a line. With no bytes, it asks only for the right to write it.
    Acquire,
    /// The line is brought into the L2, and no further.
    Prefetch,
}

/// Bytes that have crossed the DRAM bus since reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub read: u64,
    pub written: u64,
}

impl MemorySystem {
    /// Chipyard's: an inclusive L2, and DRAM that moves 8 bytes a cycle each way.
    pub fn new(timing: Timing) -> Self {
        Self::with(L2::Inclusive(Box::new(Inclusive::new(timing))))
    }

    /// That of a board such as the SpacemiT K1's: any number of misses overlap, and DRAM moves 4 bytes a cycle.
    pub fn streaming(timing: Timing) -> Self {
        Self::with(L2::Streaming(Streaming::new(timing)))
    }

    fn with(l2: L2) -> Self {
        Self { data_cache: L1::new(1), l2, answered: VecDeque::new() }
    }

    /// Puts it under a core with a data cache of this size.
    pub(super) fn under(self, data_cache_kib: usize) -> Self {
        Self { data_cache: L1::new(data_cache_kib), ..self }
    }

    /// Returns the cycle at which the last beat of the data arrives.
    pub fn read(&mut self, address: u64, bytes: u64, cycle: u64) -> u64 {
        self.serve_unit(Request::Read, address, bytes, cycle)
    }

    /// Returns the cycle at which the acknowledgement arrives. A whole line needs no fetch.
    pub fn write(&mut self, address: u64, bytes: u64, cycle: u64) -> u64 {
        self.serve_unit(Request::Write, address, bytes, cycle)
    }

    /// As [`Self::read`], for a unit with many requests in flight. Later ones may delay the answer, so it comes from
    /// [`Self::next_answer`], with the same `ticket`. Posted requests must be in order of time.
    pub fn post_read(&mut self, address: u64, bytes: u64, cycle: u64, ticket: usize) {
        self.post(Request::Read, (address, bytes), cycle, ticket);
    }

    /// Likewise for [`Self::write`].
    pub fn post_write(&mut self, address: u64, bytes: u64, cycle: u64, ticket: usize) {
        self.post(Request::Write, (address, bytes), cycle, ticket);
    }

    /// If a posted request is open, a cycle before its answer arrives and after every request that could delay it.
    #[inline]
    pub fn answer_due(&self) -> Option<u64> {
        match &self.l2 {
            L2::Inclusive(l2) if l2.answered.is_empty() => l2.next_turn,
            L2::Inclusive(_) => Some(0),
            L2::Streaming(_) => self.answered.front().map(|_| 0),
        }
    }

    /// Settles the answer that is due.
    pub fn next_answer(&mut self) -> Option<Answer> {
        let L2::Inclusive(l2) = &mut self.l2 else { return self.answered.pop_front() };
        if l2.answered.is_empty() {
            l2.take_turn(&mut self.data_cache);
        }
        l2.answered.pop_front()
    }

    fn post(&mut self, request: Request, (address, bytes): (u64, u64), cycle: u64, ticket: usize) {
        if let L2::Inclusive(l2) = &mut self.l2 {
            return l2.post(&mut self.data_cache, request, (address, bytes), cycle, ticket);
        }
        let cycle = self.serve_unit(request, address, bytes, cycle);
        self.answered.push_back(Answer { ticket, cycle });
    }

    /// The first cycle at which the bus takes another request of a unit's. One that waits for it lets the core's pass.
    pub fn bus_free_at(&self) -> u64 {
        match &self.l2 {
            L2::Inclusive(l2) => l2.bus_free_at(),
            L2::Streaming(_) => 0,
        }
    }

    /// The cycle before which a unit must offer a request to be served ahead of one that the core makes at `cycle`.
    pub fn ahead_of_core(&self, cycle: u64) -> u64 {
        match &self.l2 {
            L2::Inclusive(_) => cycle.saturating_sub(inclusive::OUTWARD),
            L2::Streaming(_) => cycle,
        }
    }

    pub fn traffic(&self) -> Traffic {
        match &self.l2 {
            L2::Inclusive(l2) => l2.dram.traffic,
            L2::Streaming(l2) => l2.traffic,
        }
    }

    fn serve_unit(&mut self, request: Request, address: u64, bytes: u64, cycle: u64) -> u64 {
        match &mut self.l2 {
            L2::Inclusive(l2) => l2.serve_unit(&mut self.data_cache, request, address, bytes, cycle),
            L2::Streaming(l2) => l2.serve_unit(&mut self.data_cache, request, address, bytes, cycle),
        }
    }

    /// Serves one of the core's caches, and returns the cycle of the last answer.
    #[inline]
    pub(super) fn serve_core(&mut self, request: Request, line: u32, bytes: u64, cycle: u64) -> u64 {
        match &mut self.l2 {
            L2::Inclusive(l2) => l2.serve_core(&mut self.data_cache, request, line, bytes, cycle),
            L2::Streaming(l2) => l2.serve_core(request, line, bytes, cycle),
        }
    }

    /// Takes a dirty line that leaves the data cache, and returns when the cache can go on.
    #[inline]
    pub(super) fn write_back(&mut self, line: u32, cycle: u64) -> u64 {
        match &mut self.l2 {
            L2::Inclusive(l2) => l2.write_back(line, cycle),
            L2::Streaming(l2) => l2.write_back(line, cycle),
        }
    }

    /// Whether the data cache is busy giving a line up.
    pub(super) fn is_probing(&self, cycle: u64) -> bool {
        matches!(&self.l2, L2::Inclusive(l2) if l2.is_probing(cycle))
    }

    /// The first cycle at which there is room for another miss that nobody waits for.
    pub(super) fn room_at(&self) -> u64 {
        match &self.l2 {
            L2::Inclusive(l2) => l2.room_at(),
            L2::Streaming(l2) => l2.room_at(),
        }
    }
}

fn beats(bytes: u64) -> u64 {
    bytes.clamp(1, LINE_BYTES).div_ceil(BEAT_BYTES)
}
