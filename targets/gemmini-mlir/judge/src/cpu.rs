//! Runs a listing as a simple core would, with cold caches, beside the model of Gemmini.

use crate::listing::{Action, Listing};
use merlin_gemmini_device::Stopwatch;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::{Clock, LINE_BYTES, MEMORY_BASE, MemorySystem, Timing};
use std::collections::HashSet;

/// Of those that a listing counts. Moves and spills take the room that compressed ones save.
const INSTRUCTIONS_A_LINE: u64 = 15;
/// What Rocket adds to the memory system's time for a miss: it finds out, and starts again.
const MISS: u64 = 14;
const MISPREDICTION: u64 = 3;
/// From a command's issue until Gemmini sees it.
const TO_GEMMINI: u64 = 4;

struct Core {
    now: u64,
    device: Stopwatch,
    system: MemorySystem,
    /// When the last two commands left the core's queue.
    accepted: [u64; 2],
    data_lines: HashSet<u64>,
}

/// `None` once it has taken `limit` cycles, or for a command that Gemmini refuses.
pub fn run(listing: &Listing, hardware: &Hardware, limit: u64) -> Option<u64> {
    let (device, system) = (Stopwatch::new(hardware), MemorySystem::new(Timing::default()));
    let mut core = Core { now: 0, device, system, accepted: [0; 2], data_lines: HashSet::new() };
    let ends = listing.steps.iter().scan(0, |end, step| {
        *end += step.instructions;
        Some(*end)
    });
    let lines: Vec<_> = ends.map(|end| end / INSTRUCTIONS_A_LINE).collect();
    let mut is_fetched = vec![false; lines.last().map_or(0, |&last| last as usize + 1)];
    // What each step gave last time. What stays the same is hoisted and only reloaded, or predicted.
    let mut latest = vec![None; listing.steps.len()];
    let (mut cells, mut next) = (listing.cells.clone(), 0);
    while let Some(step) = listing.steps.get(next) {
        if !std::mem::replace(&mut is_fetched[lines[next] as usize], true) {
            core.miss(MEMORY_BASE + lines[next] * LINE_BYTES);
        }
        let latest = &mut latest[next];
        next += 1;
        match step.action {
            Action::Set(cell, formula) => {
                cells[cell] = formula.evaluate(&cells);
                core.now += if latest.replace(cells[cell]) == Some(cells[cell]) {
                    step.instructions.min(1)
                } else {
                    step.cycles()
                };
                continue;
            }
            Action::Unless(cell, target) => {
                let was_taken = latest.replace((cells[cell] == 0).into());
                core.now += if was_taken.is_some() && was_taken != *latest { MISPREDICTION } else { 0 };
                next = if cells[cell] == 0 { target } else { next };
            }
            Action::Load(cell) => core.load(cells[cell] as u64),
            Action::Command(funct, operands) => core.command(funct, operands.map(|cell| cells[cell] as u64))?,
            Action::Fence => core.now = core.now.max(core.device.drain(&mut core.system)),
        }
        core.now += step.instructions;
        if core.now >= limit {
            return None;
        }
    }
    Some(core.now)
}

impl Core {
    fn miss(&mut self, address: u64) {
        let now = self.now + MISS / 2;
        self.device.catch_up(Clock { now, system: &mut self.system });
        self.now = self.system.read(address, LINE_BYTES, now) + MISS / 2;
    }

    fn load(&mut self, address: u64) {
        if self.data_lines.insert(address / LINE_BYTES) {
            self.miss(address / LINE_BYTES * LINE_BYTES);
        }
    }

    fn command(&mut self, funct: u8, operands: [u64; 2]) -> Option<()> {
        // One that finds the queue full is fetched again.
        if self.now + TO_GEMMINI <= self.accepted[0] + 1 {
            self.now = (self.now + TO_GEMMINI + 1).max(self.accepted[0] + 2);
        }
        let now = (self.now + TO_GEMMINI).max(self.accepted[1] + 1);
        let accepted = self.device.offer(funct, operands, Clock { now, system: &mut self.system })?;
        self.accepted = [self.accepted[1], accepted.max(now)];
        Some(())
    }
}
