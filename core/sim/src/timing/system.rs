//! The inclusive L2 and DRAM, which tell when an access completes. The bytes themselves live in [`crate::Memory`].
//!
//! Inside, a request *arrives* when the L2 sees it and is *answered* when the L2 sends a beat of its reply.

use super::calendar::Calendar;
use super::dram::{Dram, LINE_BEATS, Traffic};
use super::l1::{L1, Lfsr, Permission};
use super::{LINE_BYTES, MSHRS, Timing, line_of};
use std::ops::RangeInclusive;

const SETS: usize = 1024;
const WAYS: usize = 8;
const BEAT_BYTES: u64 = 16;

/// The buffers between a coprocessor and the L2.
const OUTWARD: u64 = 2;
const HOMEWARD: u64 = 3;
/// From arrival to the answer on a hit, or to the DRAM request on a miss.
const LOOKUP: u64 = 4;
/// From DRAM's first beat to the answer with the first 16 bytes.
const REFILL: u64 = 4;
/// What a miss adds to a write of a whole line, which fetches nothing.
const CLAIM: u64 = 4;
/// The L1 is busy for this long with a probe, and the L2 waits a little longer.
const CLEAN_PROBE: u64 = 4;
const DIRTY_PROBE: u64 = 10;
/// What writing a dirty victim back adds to a miss in the L1.
const EVICTION: u64 = 12;
/// A request does not queue behind one that was made this much later, though it was simulated earlier.
const OVERTAKING: u64 = 32;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// Zero in an empty way.
    line: u32,
    dirty: bool,
    /// What the L1 data cache was granted. It drops clean lines without telling.
    granted: Permission,
}

/// A request's hold on an MSHR, and thereby on its set.
#[derive(Clone, Copy, Default)]
struct Hold {
    arrived: u64,
    until: u64,
}

impl Hold {
    fn blocks(self, arrival: u64) -> bool {
        arrival < self.until && self.arrived <= arrival + OVERTAKING
    }
}

#[derive(Clone, Copy, Default)]
struct Set {
    ways: [Entry; WAYS],
    /// The latest request: its line, its MSHR and how long it keeps others out.
    line: u32,
    mshr: u8,
    hold: Hold,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Request {
    Read,
    Write,
    /// The L1 data cache asks for a line, or for the right to write one that it shares.
    Acquire,
}

/// The caches and DRAM, as a coprocessor sees them.
///
/// Requests may come slightly out of time order. Each stays within one line, and its cycle is the one at which
/// its first beat is offered to the 16-byte system bus. The bus's occupancy is modelled here, not by the caller.
pub struct MemorySystem {
    pub(super) data_cache: L1,
    sets: Box<[Set]>,
    victims: Lfsr,
    mshrs: [Hold; MSHRS],
    requests: Calendar,
    answers: Calendar,
    probes: Calendar,
    dram: Dram,
}

impl MemorySystem {
    pub fn new(timing: Timing) -> Self {
        Self {
            data_cache: L1::new(),
            sets: vec![Set::default(); SETS].into(),
            victims: Lfsr::new(),
            mshrs: [Hold::default(); MSHRS],
            requests: Calendar::new(),
            answers: Calendar::new(),
            probes: Calendar::new(),
            dram: Dram::new(timing),
        }
    }

    /// Returns the cycle at which the last beat of the data arrives.
    pub fn read(&mut self, address: u64, bytes: u64, cycle: u64) -> u64 {
        let arrival = self.requests.reserve(cycle + OUTWARD, 1);
        self.serve(Request::Read, address, bytes, arrival).end() + HOMEWARD
    }

    /// Returns the cycle at which the acknowledgement arrives. A whole line needs no fetch.
    pub fn write(&mut self, address: u64, bytes: u64, cycle: u64) -> u64 {
        let arrival = self.requests.reserve(cycle + OUTWARD, beats(bytes));
        self.serve(Request::Write, address, bytes, arrival).start() + HOMEWARD
    }

    pub fn traffic(&self) -> Traffic {
        self.dram.traffic
    }

    /// Reads a line for the instruction cache, and returns the cycle of the last answer.
    pub(super) fn fetch(&mut self, line: u32, cycle: u64) -> u64 {
        let arrival = self.requests.reserve(cycle, 1);
        *self.serve(Request::Read, u64::from(line) * LINE_BYTES, LINE_BYTES, arrival).end()
    }

    /// Serves a miss in the data cache, and returns the cycle of the last answer.
    pub(super) fn acquire(&mut self, line: u32, permission: Permission, mut cycle: u64) -> u64 {
        let victim = self.data_cache.fill(line, permission);
        if victim.permission == Permission::Dirty {
            self.victims.draw();
            if let Some(entry) = self.sets[victim.line as usize % SETS].ways.iter_mut().find(|e| e.line == victim.line)
            {
                (entry.dirty, entry.granted) = (true, Permission::None);
            }
            cycle = self.answers.reserve(cycle + EVICTION - beats(LINE_BYTES), beats(LINE_BYTES)) + beats(LINE_BYTES);
        }
        let bytes = if victim.line == line { 0 } else { LINE_BYTES };
        let arrival = self.requests.reserve(cycle, 1);
        *self.serve(Request::Acquire, u64::from(line) * LINE_BYTES, bytes, arrival).end()
    }

    /// Returns the cycles of the first and the last answer.
    fn serve(&mut self, request: Request, address: u64, bytes: u64, arrived: u64) -> RangeInclusive<u64> {
        let line = line_of(address);
        let index = line as usize % SETS;
        let (mshr, start, victim) = self.admit(index, line, arrived);

        let (mut ready, mut length, mut until) = (start + LOOKUP, beats(bytes), 0);
        let found = self.sets[index].ways.iter().position(|entry| entry.line == line);
        let way = found.unwrap_or(victim);
        let mut entry = self.sets[index].ways[way];
        if found.is_none() {
            ready = self.probe(&mut entry, Permission::None, ready);
            if entry.line != 0 {
                (ready, until) = self.dram.evict(entry.dirty, ready);
                until += REFILL;
                if entry.dirty {
                    // Reading the victim out takes the data array from other requests.
                    self.answers.reserve(ready, beats(LINE_BYTES));
                }
            }
            entry = Entry { line, ..Entry::default() };
            if request == Request::Write && bytes == LINE_BYTES {
                ready += CLAIM;
            } else {
                let filling = self.dram.read(ready) + REFILL;
                // Answers follow the refill, at half the system bus's rate.
                let skipped = address % LINE_BYTES / BEAT_BYTES / length * length;
                (ready, length) = (filling + 2 * skipped, 2 * length - 1);
                until = until.max(filling + LINE_BEATS - 3);
            }
        }
        let unprobed = ready;
        match request {
            Request::Read => ready = self.probe(&mut entry, Permission::Shared, ready),
            Request::Write => (ready, entry.dirty) = (self.probe(&mut entry, Permission::None, ready), true),
            Request::Acquire => entry.granted = Permission::Exclusive,
        }
        if ready > unprobed {
            until = until.max(ready + 1);
        }

        let first = self.answers.reserve(ready, length);
        // The L1 acknowledges a grant; other requests are done with once their answer is under way.
        let until = until.max(if request == Request::Acquire { first + LOOKUP } else { first - 1 });
        let (set, hold) = (&mut self.sets[index], Hold { arrived, until });
        set.ways[way] = entry;
        if until >= set.hold.until {
            (set.line, set.mshr, set.hold) = (line, mshr as u8, hold);
        }
        if until >= self.mshrs[mshr].until {
            self.mshrs[mshr] = hold;
        }
        first..=first + length - 1
    }

    /// Finds a request its MSHR. Returns that, the cycle at which it starts, and the way that a miss would replace.
    fn admit(&mut self, index: usize, line: u32, arrived: u64) -> (usize, u64, usize) {
        let set = &self.sets[index];
        let (mshr, start) = if !set.hold.blocks(arrived) {
            let (mshr, hold) = self.mshrs.iter().enumerate().min_by_key(|(_, hold)| hold.until).expect("some MSHRs");
            (mshr, if hold.blocks(arrived) { hold.until } else { arrived })
        } else if set.line == line {
            // The MSHR still knows the line, and does not look it up again.
            return (set.mshr.into(), arrived.max(set.hold.until - 2), 0);
        } else {
            (set.mshr.into(), set.hold.until)
        };
        (mshr, start, (self.victims.draw() >> 6) % WAYS)
    }

    /// Leaves the L1 no more than `limit` on a line, and returns when a request that was `ready` can go on.
    fn probe(&mut self, entry: &mut Entry, limit: Permission, ready: u64) -> u64 {
        if entry.granted <= limit {
            return ready;
        }
        let held = self.data_cache.permission(entry.line);
        entry.granted = held.min(limit);
        entry.dirty |= held == Permission::Dirty;
        self.data_cache.set_permission(entry.line, entry.granted);
        let (busy, wait) = if held == Permission::Dirty { (DIRTY_PROBE, 0) } else { (CLEAN_PROBE, 2) };
        self.probes.reserve(ready, busy) + busy + wait
    }
}

fn beats(bytes: u64) -> u64 {
    bytes.clamp(1, LINE_BYTES).div_ceil(BEAT_BYTES)
}
