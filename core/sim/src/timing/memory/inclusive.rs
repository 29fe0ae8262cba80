//! Chipyard's inclusive L2, with the system bus before it and DRAM behind it.
//!
//! Inside, a request *arrives* when the L2 sees it and is *answered* when the L2 sends a beat of its reply.

use super::cache::{L1, Lfsr, Permission};
use super::calendar::Calendar;
use super::dram::{Dram, LINE_BEATS};
use super::{BEAT_BYTES, Request, beats};
use crate::timing::{LINE_BYTES, Timing, line_of};
use std::ops::RangeInclusive;

const SETS: usize = 1024;
const WAYS: usize = 8;
/// Of the twelve, two are reserved for releases and probes.
pub(super) const MSHRS: usize = 10;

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

pub(super) struct Inclusive {
    sets: Box<[Set]>,
    victims: Lfsr,
    mshrs: [Hold; MSHRS],
    requests: Calendar,
    answers: Calendar,
    probes: Calendar,
    pub dram: Dram,
}

impl Inclusive {
    pub fn new(timing: Timing) -> Self {
        Self {
            sets: vec![Set::default(); SETS].into(),
            victims: Lfsr::new(),
            mshrs: [Hold::default(); MSHRS],
            requests: Calendar::new(),
            answers: Calendar::new(),
            probes: Calendar::new(),
            dram: Dram::new(timing),
        }
    }

    pub fn serve_unit(&mut self, l1: &mut L1, request: Request, address: u64, bytes: u64, cycle: u64) -> u64 {
        let writes = request == Request::Write;
        let arrival = self.requests.reserve(cycle + OUTWARD, if writes { beats(bytes) } else { 1 });
        let (first, last) = self.serve(l1, request, address, bytes, arrival).into_inner();
        HOMEWARD + if writes { first } else { last }
    }

    pub fn serve_core(&mut self, l1: &mut L1, request: Request, line: u32, bytes: u64, cycle: u64) -> u64 {
        let arrival = self.requests.reserve(cycle, 1);
        *self.serve(l1, request, u64::from(line) * LINE_BYTES, bytes, arrival).end()
    }

    pub fn write_back(&mut self, line: u32, cycle: u64) -> u64 {
        self.victims.draw();
        if let Some(entry) = self.sets[line as usize % SETS].ways.iter_mut().find(|entry| entry.line == line) {
            (entry.dirty, entry.granted) = (true, Permission::None);
        }
        self.answers.reserve(cycle + EVICTION - beats(LINE_BYTES), beats(LINE_BYTES)) + beats(LINE_BYTES)
    }

    pub fn room_at(&self) -> u64 {
        self.mshrs.iter().map(|hold| hold.until).min().unwrap_or_default()
    }

    /// Returns the cycles of the first and the last answer.
    fn serve(&mut self, l1: &mut L1, request: Request, address: u64, bytes: u64, arrived: u64) -> RangeInclusive<u64> {
        let line = line_of(address);
        let index = line as usize % SETS;
        let (mshr, start, victim) = self.admit(index, line, arrived);

        let (mut ready, mut length, mut until) = (start + LOOKUP, beats(bytes), 0);
        let found = self.sets[index].ways.iter().position(|entry| entry.line == line);
        let way = found.unwrap_or(victim);
        let mut entry = self.sets[index].ways[way];
        if found.is_none() {
            ready = self.probe(l1, &mut entry, Permission::None, ready);
            if entry.line != 0 {
                (ready, until) = self.dram.evict(entry.dirty, ready);
                until += REFILL;
                if entry.dirty {
                    // Reading the victim out takes the data array from other requests.
                    self.answers.reserve(ready, beats(LINE_BYTES));
                }
            }
            entry = Entry { line, ..Entry::default() };
            if matches!((request, bytes), (Request::Write, LINE_BYTES) | (Request::Acquire, 0)) {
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
            Request::Read => ready = self.probe(l1, &mut entry, Permission::Shared, ready),
            Request::Write => (ready, entry.dirty) = (self.probe(l1, &mut entry, Permission::None, ready), true),
            Request::Acquire => entry.granted = Permission::Exclusive,
            Request::Prefetch => {}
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
    fn probe(&mut self, l1: &mut L1, entry: &mut Entry, limit: Permission, ready: u64) -> u64 {
        if entry.granted <= limit {
            return ready;
        }
        let held = l1.restrict(entry.line, limit);
        entry.granted = held.min(limit);
        entry.dirty |= held == Permission::Dirty;
        let (busy, wait) = if held == Permission::Dirty { (DIRTY_PROBE, 0) } else { (CLEAN_PROBE, 2) };
        self.probes.reserve(ready, busy) + busy + wait
    }
}
