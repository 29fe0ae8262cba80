//! The timing model alone, for someone who wants to know how long commands take and not what they compute.

use crate::loops::Loops;
use crate::operation::Operation;
use crate::timing::Model;
use merlin_gemmini_hardware::{Hardware, Isa};
use merlin_sim::{Clock, MemorySystem};

/// It moves no data and looks for no hazard, so addresses need no memory behind them.
pub struct Stopwatch {
    isa: Isa,
    loops: Loops,
    model: Model,
}

impl Stopwatch {
    pub fn new(hardware: &Hardware) -> Self {
        Self { isa: hardware.isa, loops: Loops::new(hardware), model: Model::new(hardware) }
    }

    /// The cycle at which there was room for a command; `None` for one that is malformed, or that reads a counter.
    pub fn offer(&mut self, funct: u8, [rs1, rs2]: [u64; 2], clock: Clock<'_>) -> Option<u64> {
        Some(match Operation::decode(self.isa, funct, rs1, rs2).ok()? {
            Operation::Single(instruction) => self.model.offer(&instruction, clock),
            Operation::Loop(command) => match self.loops.accept(command).ok()? {
                Some(unrolled) => self.model.offer_loop(command.kind, &unrolled, clock),
                None => self.model.offer_loop_operands(clock),
            },
            Operation::Counter(_) | Operation::GateClock => return None,
        })
    }

    /// As [`merlin_sim::Coprocessor::catch_up`].
    pub fn catch_up(&mut self, clock: Clock<'_>) {
        self.model.catch_up(clock);
    }

    /// Finishes all commands, and returns the first idle cycle.
    pub fn drain(&mut self, system: &mut MemorySystem) -> u64 {
        self.model.drain(system)
    }
}
