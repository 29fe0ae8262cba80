//! Chipyard's inclusive L2, with the system bus before it and DRAM behind it.
//!
//! Inside, a request *arrives* when the L2 sees it and is *answered* when the L2 sends a beat of its reply.

use super::cache::{L1, Lfsr, Permission};
use super::calendar::{Calendar, LONGEST_RESERVATION};
use super::dram::{Dram, LINE_BEATS};
use super::lanes::{self, Lanes, WHOLE_LINE};
use super::turns::{Asked, Turn, Turns};
use super::{Answer, Request, beats};
use crate::timing::{LINE_BYTES, Timing, line_of};
use std::collections::VecDeque;

const SETS: usize = 1024;
const WAYS: usize = 8;
/// Of the twelve, two are reserved for releases and probes.
pub(super) const MSHRS: usize = 10;

/// The buffers between a coprocessor and the L2.
pub(super) const OUTWARD: u64 = 2;
const HOMEWARD: u64 = 3;
/// Requests that can wait on the bus, behind the point where the core's and the coprocessor's take turns.
const WAITING: usize = 2;
/// From arrival to the answer on a hit, or to the DRAM request on a miss.
const LOOKUP: u64 = 4;
/// From DRAM's first beat to the answer with the first 16 bytes.
const REFILL: u64 = 4;
/// The cycles in which DRAM fills one beat of the system bus.
const REFILLED_LANE: u64 = 2;
/// The data array is written in words, so many stages after it is read.
const WORD_BYTES: u64 = 8;
const READ_TO_WRITE: u64 = 3;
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
    /// The latest wait for a free MSHR, which holds up all the requests behind it.
    stall: Hold,
    /// When the latest requests left the bus, the oldest first.
    taken: [u64; WAITING],
    requests: Calendar,
    answers: Calendar,
    probes: Calendar,
    lanes: Lanes,
    turns: Turns,
    /// The cycle of the next turn, unless a request that is still to come is ready sooner.
    pub next_turn: Option<u64>,
    pub answered: VecDeque<Answer>,
    pub dram: Dram,
}

impl Inclusive {
    pub fn new(timing: Timing) -> Self {
        Self {
            sets: vec![Set::default(); SETS].into(),
            victims: Lfsr::new(),
            mshrs: [Hold::default(); MSHRS],
            stall: Hold::default(),
            taken: [0; WAITING],
            requests: Calendar::new(),
            answers: Calendar::new(),
            probes: Calendar::new(),
            lanes: Lanes::new(),
            turns: Turns::default(),
            next_turn: None,
            answered: VecDeque::new(),
            dram: Dram::new(timing),
        }
    }

    /// Answers a unit at once, as if it had the first claim to its turn. Returns when the answer reaches it.
    pub fn serve_unit(&mut self, l1: &mut L1, request: Request, address: u64, bytes: u64, cycle: u64) -> u64 {
        let asked = self.arrive_from_unit(request, (address, bytes), cycle, 0);
        HOMEWARD + self.serve(l1, asked)
    }

    pub fn serve_core(&mut self, l1: &mut L1, request: Request, line: u32, bytes: u64, cycle: u64) -> u64 {
        let (address, arrived) = (u64::from(line) * LINE_BYTES, self.arrive(cycle, 1));
        self.serve(l1, Asked { request, address, bytes, arrived, ticket: 0 })
    }

    /// Takes a unit's request, whose answer has to wait for those that are still to come.
    pub fn post(&mut self, l1: &mut L1, request: Request, place: (u64, u64), cycle: u64, ticket: usize) {
        let asked = self.arrive_from_unit(request, place, cycle, ticket);
        let set = set_of(asked.address);
        self.answer_until_admitted(l1, asked);
        if self.turns.holds_set(set) {
            return self.turns.queue(set, asked);
        }
        let turn = self.look_up(l1, asked);
        self.turns.add(turn);
        self.plan_next_turn();
    }

    /// Gives the next turn, and leaves its answer in `answered`.
    pub fn take_turn(&mut self, l1: &mut L1) {
        let Some((turn, behind)) = self.next_turn.and_then(|cycle| self.turns.take(cycle)) else { return };
        let cycle = self.answer(Turn { ready: self.next_turn.unwrap_or(turn.ready), ..turn });
        self.answered.push_back(Answer { ticket: turn.asked.ticket, cycle: HOMEWARD + cycle });
        if let Some(asked) = behind {
            // It inherits the MSHR, however late it came.
            let hold = self.sets[turn.set].hold;
            let turn = self.look_up(l1, Asked { arrived: asked.arrived.clamp(hold.arrived, hold.until - 1), ..asked });
            self.turns.add(turn);
        }
        self.plan_next_turn();
    }

    fn plan_next_turn(&mut self) {
        self.next_turn = self.turns.first_ready().map(|ready| self.answers.first_free(ready, 1));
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

    pub fn bus_free_at(&self) -> u64 {
        self.taken[0].saturating_sub(OUTWARD)
    }

    pub fn is_probing(&self, cycle: u64) -> bool {
        self.probes.first_free(cycle, 1) > cycle
    }

    fn arrive(&mut self, cycle: u64, beats: u64) -> u64 {
        let arrival = self.requests.reserve(if self.stall.blocks(cycle) { self.stall.until } else { cycle }, beats);
        self.taken.rotate_left(1);
        self.taken[WAITING - 1] = arrival;
        arrival
    }

    fn arrive_from_unit(&mut self, request: Request, (address, bytes): (u64, u64), cycle: u64, ticket: usize) -> Asked {
        let beats = if request == Request::Write { lanes::around(address, bytes).len() as u64 } else { 1 };
        Asked { request, address, bytes, arrived: self.arrive(cycle + OUTWARD, beats), ticket }
    }

    fn serve(&mut self, l1: &mut L1, asked: Asked) -> u64 {
        while self.turns.holds_set(set_of(asked.address)) {
            self.take_turn(l1);
        }
        self.answer_until_admitted(l1, asked);
        let turn = self.look_up(l1, asked);
        self.answer(turn)
    }

    /// Gives the turns that come before the L2 takes a request. No later request can pass it and claim one of them.
    fn answer_until_admitted(&mut self, l1: &mut L1, Asked { address, arrived, .. }: Asked) {
        let set = set_of(address);
        while let Some(cycle) = self.next_turn {
            let is_queued = || self.turns.holds_set(set) || self.sets[set].hold.blocks(arrived);
            let has_mshr = || self.first_free_mshr().is_some_and(|(_, hold)| hold.until < cycle - 1);
            if arrived < cycle - 1 && (is_queued() || has_mshr()) {
                return;
            }
            self.take_turn(l1);
        }
    }

    /// Of those that wait for no turn.
    fn first_free_mshr(&self) -> Option<(usize, Hold)> {
        let waiting = self.turns.mshrs();
        let mshrs = self.mshrs.iter().copied().enumerate().filter(|(mshr, _)| waiting >> mshr & 1 == 0);
        mshrs.min_by_key(|(_, hold)| hold.until)
    }

    /// Does all for a request but answer it.
    fn look_up(&mut self, l1: &mut L1, asked: Asked) -> Turn {
        let Asked { request, address, bytes, arrived, .. } = asked;
        let (line, index) = (line_of(address), set_of(address));
        let (mshr, start, victim) = self.admit(index, line, arrived);

        let (mut ready, mut until) = (start + LOOKUP, 0);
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
                self.lanes.write(WHOLE_LINE, filling - REFILLED_LANE, REFILLED_LANE);
                // An answer from the start of the line follows the refill. Any other waits for its end.
                ready = filling + if lanes::around(address, bytes).start == 0 { 0 } else { LINE_BEATS - REFILLED_LANE };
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
        self.sets[index].ways[way] = entry;
        Turn { asked, set: index, mshr, ready, until }
    }

    /// Returns the cycle of a write's acknowledgement, or of the last beat of any other answer.
    fn answer(&mut self, Turn { asked, set, mshr, ready, until }: Turn) -> u64 {
        let (first, last) = self.send(asked, ready);
        // The L1 acknowledges a grant; other requests are done with once their answer is under way.
        let until = until.max(if asked.request == Request::Acquire { first + LOOKUP } else { first - 1 });
        let (set, hold) = (&mut self.sets[set], Hold { arrived: asked.arrived, until });
        if until >= set.hold.until {
            (set.line, set.mshr, set.hold) = (line_of(asked.address), mshr as u8, hold);
        }
        if until >= self.mshrs[mshr].until {
            self.mshrs[mshr] = hold;
        }
        if asked.request == Request::Write { first } else { last }
    }

    /// Takes the answers' channel from `ready` on. Returns the cycles of the first beat and of the last.
    fn send(&mut self, Asked { request, address, bytes, .. }: Asked, ready: u64) -> (u64, u64) {
        let (lanes, writes) = (lanes::around(address, bytes), request == Request::Write);
        // To write part of a word, the L2 reads the rest.
        let reads = !writes || !(address | bytes).is_multiple_of(WORD_BYTES);
        let mut start = ready;
        loop {
            let (first, last) =
                if reads { self.lanes.read(lanes.clone(), start) } else { (start, start + lanes.len() as u64 - 1) };
            let length = (last + 1 - start).min(LONGEST_RESERVATION);
            let free = self.answers.first_free(start, length);
            if free == start {
                self.answers.reserve(start, length);
                self.lanes.write(if writes { lanes } else { 0..0 }, first + READ_TO_WRITE, 1);
                return (first, last);
            }
            start = free;
        }
    }

    /// Finds a request its MSHR. Returns that, the cycle at which it starts, and the way that a miss would replace.
    fn admit(&mut self, index: usize, line: u32, arrived: u64) -> (usize, u64, usize) {
        let set = &self.sets[index];
        let (mshr, start) = if !set.hold.blocks(arrived) {
            let (mshr, hold) = self.first_free_mshr().expect("turns were given until one is free");
            let start = if hold.blocks(arrived) { hold.until } else { arrived };
            if start > arrived {
                let since = if self.stall.until >= arrived { self.stall.arrived } else { arrived };
                (self.stall, self.taken[WAITING - 1]) = (Hold { arrived: since, until: start + 1 }, start);
            }
            (mshr, start)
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

fn set_of(address: u64) -> usize {
    line_of(address) as usize % SETS
}
