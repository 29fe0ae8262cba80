//! Where any core meets its coprocessor: a queue of two commands, and the memory system.

use super::{MemorySystem, WRITE_BACK};
use crate::Clock;

/// From the cycle at which a coprocessor has a result to an instruction that uses it.
const RESPONSE: u64 = 2;

#[derive(Default)]
pub(super) struct CommandQueue {
    /// When the last two commands left it.
    accepted: [u64; 2],
}

impl CommandQueue {
    /// The first cycle at which a command that reaches the last stage finds room.
    pub fn room_at(&self) -> u64 {
        self.accepted[0] + 1
    }

    pub fn drained_at(&self) -> u64 {
        self.accepted[1] + 1
    }
}

/// A core whose latest instruction has just issued.
pub(crate) struct Port<'a> {
    pub issued: u64,
    pub(super) commands: &'a mut CommandQueue,
    /// When an instruction that needs each scalar register can issue.
    pub(super) ready: &'a mut [u64; 256],
    pub(super) system: &'a mut MemorySystem,
}

impl<'a> Port<'a> {
    /// The clock at which that instruction, a fence, starts to wait for the coprocessor.
    pub fn fence(self) -> Clock<'a> {
        Clock { now: self.issued, system: self.system }
    }

    /// The clock at which the coprocessor is offered that instruction, a command.
    pub fn offer(self) -> Clock<'a> {
        Clock { now: self.offered(), system: self.system }
    }

    /// Notes when the coprocessor took the command, whose result if any goes to `rd`.
    pub fn accept(self, cycle: u64, rd: Option<u8>) {
        let accepted = cycle.max(self.offered());
        self.commands.accepted = [self.commands.accepted[1], accepted];
        if let Some(rd) = rd {
            self.ready[usize::from(rd)] = accepted + RESPONSE;
        }
    }

    fn offered(&self) -> u64 {
        (self.issued + WRITE_BACK + 1).max(self.commands.drained_at())
    }
}
