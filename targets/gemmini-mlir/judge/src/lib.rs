//! Estimates how long a schedule takes, by playing its commands to the timing model of Gemmini and its memory.
//!
//! Nothing is compiled and no data is moved. The CPU's part is a rough count of the instructions that a compiler would
//! make of the schedule, and of their cold cache lines. That is good for telling schedules apart, and not for a report.

mod cpu;
mod listing;
mod writer;

use merlin_codegen::ir::Function;
use merlin_gemmini_compiler::{Judge, isa};
use merlin_gemmini_hardware::Hardware;

pub struct Rehearsal<'h> {
    hardware: &'h Hardware,
    ops: Vec<Function>,
}

impl<'h> Rehearsal<'h> {
    pub fn on(hardware: &'h Hardware) -> Self {
        Self { hardware, ops: isa::definitions(hardware.isa) }
    }
}

impl Judge for Rehearsal<'_> {
    fn cycles(&self, schedule: &Function, limit: u64) -> Option<u64> {
        cpu::run(&writer::listing(schedule, &self.ops)?, self.hardware, limit)
    }
}
