//! Instruction fetch: a 32-bit word a cycle along the predicted path, into a queue that lets it run ahead.
//!
//! A word's cycle is the one at which it leaves the cache, when an instruction that ends in it can issue.

use super::l1::{L1, Permission};
use super::predictor::{Directions, Returns, Targets};
use super::{LINE_BYTES, MemorySystem};
use crate::op::{DISCARD, Kind, Op};
use crate::{Clock, Coprocessor};

const WORDS_PER_LINE: u32 = LINE_BYTES as u32 / 4;
/// Words that can be queued or on their way.
const QUEUE: usize = 5;
/// From the choice of an address to its word.
const FETCH: u64 = 2;
/// From issue to the stage that checks a prediction.
const RESOLVE: u64 = 2;
/// From the L2's last answer to the word that missed.
const REFILL: u64 = 4;
/// No word has this number, nor follows it.
const NOWHERE: u32 = 1 << 31;

pub(super) struct Frontend {
    cache: L1,
    /// The line that was fetched from last, and the latest one to be refilled, with the cycle at which it is there.
    line: u32,
    refill: (u32, u64),
    /// The latest word, and its cycle.
    word: u32,
    cycle: u64,
    /// Where fetch last started afresh.
    entry: u32,
    /// When the latest words left the queue, indexed by their count.
    dequeued: [u64; 8],
    count: usize,
    directions: Directions,
    /// The directions of the latest branches, the same without the last, and the cycle of the last one's word.
    history: u8,
    older_history: u8,
    history_cycle: u64,
    targets: Targets,
    returns: Returns,
}

impl Frontend {
    pub fn new() -> Self {
        Self {
            cache: L1::new(),
            line: NOWHERE,
            refill: (NOWHERE, 0),
            word: NOWHERE,
            cycle: 0,
            entry: 0,
            dequeued: [0; 8],
            count: 0,
            directions: Directions::new(),
            history: 0,
            older_history: 0,
            history_cycle: 0,
            targets: Targets::default(),
            returns: Returns::default(),
        }
    }

    /// Returns the first cycle from `wanted` on at which `op` is there to issue.
    #[inline(always)]
    pub fn supply(
        &mut self,
        op: &Op,
        wanted: u64,
        system: &mut MemorySystem,
        coprocessor: &mut dyn Coprocessor,
    ) -> u64 {
        let (first, last) = (op.pc / 4, (op.pc + u32::from(op.length) - 2) / 4);
        if self.word == last {
            return wanted;
        }
        if first != last && first != self.word {
            self.fetch(first, system, coprocessor);
            self.dequeued[self.count % 8] = self.cycle;
        }
        self.fetch(last, system, coprocessor);
        let cycle = wanted.max(self.cycle);
        self.dequeued[self.count % 8] = cycle;
        cycle
    }

    #[inline(always)]
    fn fetch(&mut self, word: u32, system: &mut MemorySystem, coprocessor: &mut dyn Coprocessor) {
        self.count = self.count.wrapping_add(1);
        let has_room = self.dequeued[self.count.wrapping_sub(QUEUE) % 8] + 1 + FETCH;
        (self.word, self.cycle) = (word, has_room.max(self.cycle + 1));
        let line = word / WORDS_PER_LINE;
        if line != self.line {
            self.line = line;
            if self.cache.permission(line) == Permission::None {
                self.miss(line, self.cycle, system, coprocessor);
            }
            if line == self.refill.0 {
                self.cycle = self.cycle.max(self.refill.1);
            }
        }
    }

    /// The cache refills one line at a time, and prefetches nothing.
    #[cold]
    fn miss(&mut self, line: u32, cycle: u64, system: &mut MemorySystem, coprocessor: &mut dyn Coprocessor) {
        let now = cycle.max(self.refill.1) + 1;
        coprocessor.catch_up(Clock { now, system });
        self.cache.fill(line, Permission::Shared);
        self.refill = (line, system.fetch(line, now) + REFILL);
    }

    /// Empties the queue at `cycle` and fetches from `pc`.
    pub fn restart(&mut self, pc: u32, cycle: u64) {
        self.dequeued = [0; 8];
        self.turn(pc, cycle + FETCH);
    }

    /// Makes `pc` the next address, with its word at `cycle`.
    #[inline(always)]
    fn turn(&mut self, pc: u32, cycle: u64) {
        (self.word, self.entry, self.cycle) = (NOWHERE, pc, cycle - 1);
    }

    pub fn invalidate(&mut self) {
        self.cache.clear();
        self.line = NOWHERE;
    }

    /// Follows a branch or jump that issued at `issued`, and went to `target` if it was taken.
    #[inline(always)]
    pub fn follow(
        &mut self,
        op: &Op,
        target: Option<u32>,
        issued: u64,
        system: &mut MemorySystem,
        coprocessor: &mut dyn Coprocessor,
    ) {
        let (word, cycle, next) = (self.word, self.cycle, op.next_pc() as u32);
        let relative = op.pc.wrapping_add(op.imm as u32);
        // The branch in the word just before has not yet entered the history.
        let mut history = if cycle <= self.history_cycle + 1 { self.older_history } else { self.history };
        // What decoding the word predicts, a cycle after the target buffer.
        let (expects_taken, decoded) = match op.kind {
            Kind::Jal => (true, Some(relative)),
            Kind::Jalr => (true, if op.rd == DISCARD && op.rs1 & !4 == 1 { self.returns.pop() } else { None }),
            _ => {
                let taken = self.directions.exchange(word, history, cycle, target.is_some(), issued + RESOLVE + 2);
                (self.older_history, self.history_cycle) = (self.history, cycle);
                self.history = self.history >> 1 | u8::from(taken) << 7;
                history = history >> 1 | u8::from(target.is_some()) << 7;
                (taken, Some(relative))
            }
        };
        if op.kind.ends_block() && op.rd & 1 == 1 {
            self.returns.push(next);
        }

        let mut predicted = next;
        if expects_taken {
            // The buffer knows words by their first address, so it misses one that is entered halfway.
            let slot = if self.entry == word * 4 + 2 { None } else { self.targets.find(word) };
            if let Some(slot) = slot {
                let remembered = self.targets.follow(slot, cycle);
                predicted = decoded.unwrap_or(remembered);
                self.turn(predicted, cycle + 1);
            } else if let Some(decoded) = decoded {
                // The front end trains the buffer only when it is short of work.
                if self.dequeued[self.count.wrapping_sub(2) % 8] < cycle {
                    self.targets.learn(word, decoded, cycle);
                }
                predicted = decoded;
                self.turn(predicted, cycle + FETCH);
            }
        }
        let actual = target.unwrap_or(next);
        if predicted != actual {
            self.stray(predicted, issued + RESOLVE, system, coprocessor);
            if target.is_some() {
                self.targets.learn(word, actual, cycle);
            }
            (self.history, self.history_cycle) = (history, 0);
            self.restart(actual, issued + RESOLVE);
        }
    }

    /// Fetches along a wrong path until `resolved`, which may start a refill.
    fn stray(&mut self, pc: u32, resolved: u64, system: &mut MemorySystem, coprocessor: &mut dyn Coprocessor) {
        let first = pc / 4 + u32::from(pc / 4 == self.word);
        for (word, cycle) in (first..).zip(self.cycle + 1..=resolved).take(QUEUE) {
            let line = word / WORDS_PER_LINE;
            if line != self.line && self.cache.permission(line) == Permission::None {
                if self.refill.1 <= resolved {
                    self.miss(line, cycle, system, coprocessor);
                }
                return;
            }
        }
    }
}
