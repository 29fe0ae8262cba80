//! Instruction fetch: a 32-bit word a cycle along the predicted path, into a queue that lets it run ahead.
//!
//! A word's cycle is the one at which it leaves the cache, when an instruction that ends in it can issue.

use super::L1_KIB;
use super::predictor::{Directions, Returns, Targets};
use crate::op::{DISCARD, Kind, Op};
use crate::timing::memory::{L1, Line, MemorySystem, Permission, Request};
use crate::timing::{LINE_BYTES, MEMORY, WRITE_BACK};
use crate::{Clock, Coprocessor};

const WORDS_PER_LINE: u32 = LINE_BYTES as u32 / 4;
/// Words that can be queued or on their way.
const QUEUE: usize = 5;
/// From the choice of an address to its word.
const FETCH: u64 = 2;
/// From the L2's last answer to the word that missed.
const REFILL: u64 = 4;
/// No word has this number, nor follows it.
const NOWHERE: u32 = 1 << 31;

/// Where an instruction ends, compared with the one before it in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Words {
    Same,
    Next,
    /// In the next line.
    NextLine,
}

impl Words {
    pub fn of(op: &Op) -> Self {
        let (before, last) = ((op.pc - 2) / 4, words(op).1);
        match last {
            _ if last == before => Self::Same,
            _ if last % WORDS_PER_LINE == 0 => Self::NextLine,
            _ => Self::Next,
        }
    }
}

pub(super) struct Frontend {
    cache: L1,
    /// The line that was fetched from last.
    line: u32,
    /// The latest word, and its cycle.
    word: u32,
    cycle: u64,
    /// Where fetch last started afresh.
    entry: u32,
    /// When the latest words left the queue, indexed by their count.
    dequeued: [u64; 8],
    count: usize,
    /// The count up to which words are certain to be needed: the first two after a flush.
    certain: usize,
    /// Whether the latest branch or jump issued from the decoder's buffer.
    was_buffered: bool,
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
            cache: L1::new(L1_KIB),
            line: NOWHERE,
            word: NOWHERE,
            cycle: 0,
            entry: 0,
            dequeued: [0; 8],
            count: 0,
            certain: 2,
            was_buffered: false,
            directions: Directions::new(),
            history: 0,
            older_history: 0,
            history_cycle: 0,
            targets: Targets::default(),
            returns: Returns::default(),
        }
    }

    /// A shortcut for [`Self::supply`] in straight-line code, for an instruction that also waits until `ready`.
    #[inline(always)]
    pub fn stream(&mut self, words: Words, ready: u64) -> Option<u64> {
        match words {
            _ if self.word == NOWHERE => None,
            Words::Same => Some(ready),
            Words::Next => Some(self.fetch(self.word + 1, ready)),
            Words::NextLine => None,
        }
    }

    /// Returns the first cycle from `free` on, when the decode stage is empty, at which `op` is there to issue.
    #[inline(always)]
    pub fn supply(&mut self, op: &Op, free: u64, system: &mut MemorySystem, coprocessor: &mut dyn Coprocessor) -> u64 {
        let (first, last) = words(op);
        if self.word == last {
            return free;
        }
        let enters_halfway = first != last && first != self.word;
        let (line, first_line) = (last / WORDS_PER_LINE, first / WORDS_PER_LINE);
        if line != self.line || enters_halfway {
            let is_missing = |line| self.cache.permission(line) == Permission::None;
            if is_missing(line) || first_line != line && enters_halfway && is_missing(first_line) {
                return self.miss(op, free, system, coprocessor);
            }
            self.line = line;
        }
        // The decoder takes a word a cycle, so a jump to an instruction that straddles two costs one,
        // unless the jump issued from its buffer.
        let free = if enters_halfway { self.fetch(first, free - u64::from(self.was_buffered)) + 1 } else { free };
        self.fetch(last, free)
    }

    /// Keeps the latest word in the queue until `cycle`, because the first instruction that needs it is stalled.
    #[inline(always)]
    pub fn stall(&mut self, cycle: u64) {
        self.dequeued[self.count % 8] = cycle;
    }

    #[inline(always)]
    fn fetch(&mut self, word: u32, free: u64) -> u64 {
        self.count += 1;
        let has_room = self.dequeued[self.count.wrapping_sub(QUEUE) % 8] + 1 + FETCH;
        (self.word, self.cycle) = (word, has_room.max(self.cycle + 1));
        self.dequeued[self.count % 8] = free.max(self.cycle);
        free.max(self.cycle)
    }

    /// Supplies an instruction that misses. The cache neither prefetches nor refills on a prediction:
    /// such an instruction first runs down the pipeline, and replays.
    #[cold]
    fn miss(&mut self, op: &Op, mut free: u64, system: &mut MemorySystem, coprocessor: &mut dyn Coprocessor) -> u64 {
        let (first, last) = words(op);
        for word in first + u32::from(first == self.word)..=last {
            let mut there = self.fetch(word, free);
            self.line = word / WORDS_PER_LINE;
            if self.cache.permission(self.line) == Permission::None {
                if self.count > self.certain {
                    self.line = NOWHERE;
                    self.flush(op.pc, there + WRITE_BACK);
                    return self.miss(op, free, system, coprocessor);
                }
                let now = self.cycle + 1;
                coprocessor.catch_up(Clock { now, system });
                self.cache.replace_any(self.line, Line::new(Permission::Shared));
                let answered = system.serve_core(Request::Read, self.line, LINE_BYTES, now);
                // The word is tried again every other cycle.
                self.cycle += (answered + REFILL - self.cycle).next_multiple_of(2);
                there = there.max(self.cycle);
            }
            free = there + u64::from(word != last);
        }
        free
    }

    /// The last stage empties the pipeline at `cycle`, and fetch goes on from `pc`.
    pub fn flush(&mut self, pc: u32, cycle: u64) {
        self.restart(pc, cycle);
        self.certain = self.count + 2;
    }

    /// Empties the queue at `cycle` and fetches from `pc`.
    fn restart(&mut self, pc: u32, cycle: u64) {
        self.dequeued = [0; 8];
        self.turn(pc, cycle + FETCH);
    }

    /// Makes `pc` the next address, with its word at `cycle`.
    #[inline(always)]
    fn turn(&mut self, pc: u32, cycle: u64) {
        (self.word, self.entry, self.cycle, self.certain) = (NOWHERE, pc, cycle - 1, 0);
    }

    pub fn invalidate(&mut self) {
        self.cache.clear();
        self.line = NOWHERE;
    }

    /// Follows a branch or jump that issued at `issued`, and went to `target` if it was taken.
    #[inline(always)]
    pub fn follow(&mut self, op: &Op, is_buffered: bool, target: Option<u32>, issued: u64) {
        self.was_buffered = is_buffered;
        let (word, cycle, next) = (self.word, self.cycle, op.next_pc() as u32);
        let relative = op.pc.wrapping_add(op.imm as u32);
        // The branch in the word just before has not yet entered the history.
        let mut history = if cycle <= self.history_cycle + 1 { self.older_history } else { self.history };
        // What decoding the word predicts, a cycle after the target buffer.
        let (expects_taken, decoded) = match op.kind {
            Kind::Jal => (true, Some(relative)),
            Kind::Jalr => (true, if op.rd == DISCARD && op.rs1 & !4 == 1 { self.returns.pop() } else { None }),
            _ => {
                let taken = self.directions.exchange(word, history, cycle, target.is_some(), issued + MEMORY + 2);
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
            if target.is_some() {
                self.targets.learn(word, actual, cycle);
            }
            (self.history, self.history_cycle) = (history, 0);
            self.restart(actual, issued + MEMORY);
        }
    }
}

/// The words in which an instruction starts and ends.
#[inline(always)]
fn words(op: &Op) -> (u32, u32) {
    (op.pc / 4, (op.pc + (u32::from(op.length) - 2)) / 4)
}
