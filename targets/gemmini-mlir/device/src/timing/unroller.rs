//! A hardware loop as a stream of jobs for each unit. The streams enter the reservation station side by side.
//!
//! A stream holds back only until the jobs that it depends on have entered; the station orders the rest.

use super::Unit;
use super::job::{Job, Planner};
use crate::instruction::Instruction;
use crate::loops::{LoopKind, Step, Unrolled};

const BIAS_SLOT: usize = 2;

struct Waiting {
    job: Job,
    after_loads: usize,
    after_executes: usize,
}

pub(super) struct Loop {
    streams: [Vec<Waiting>; Unit::ALL.len()],
    entered: [usize; Unit::ALL.len()],
    /// A matmul's first loads bring its bias. They have priority even over the other loads of the loop before.
    urgent_loads: usize,
}

impl Loop {
    pub fn new(kind: LoopKind, unrolled: &Unrolled, planner: &mut Planner) -> Self {
        let mut plan = |&Step { ref instruction, after_loads, after_executes }| {
            Some(Waiting { job: planner.plan(instruction)?, after_loads, after_executes })
        };
        let streams = [&unrolled.loads, &unrolled.executes, &unrolled.stores];
        let streams = streams.map(|steps| steps.iter().filter_map(&mut plan).collect());
        let is_bias = |step: &&Step| matches!(step.instruction, Instruction::Load { slot: BIAS_SLOT, .. });
        let urgent_loads = if kind == LoopKind::Matmul { unrolled.loads.iter().take_while(is_bias).count() } else { 0 };
        Self { streams, entered: [0; 3], urgent_loads }
    }

    pub fn has_urgent_loads(&self) -> bool {
        self.entered[Unit::Load as usize] < self.urgent_loads
    }

    pub fn is_through(&self, unit: Unit) -> bool {
        self.entered[unit as usize] == self.streams[unit as usize].len()
    }

    /// The next job of a unit's stream, if it may enter.
    pub fn next(&self, unit: Unit) -> Option<&Job> {
        let next = self.streams[unit as usize].get(self.entered[unit as usize])?;
        let has_entered = |unit: Unit, count| self.entered[unit as usize] >= count || self.is_through(unit);
        (has_entered(Unit::Load, next.after_loads) && has_entered(Unit::Execute, next.after_executes))
            .then_some(&next.job)
    }

    pub fn enter(&mut self, unit: Unit) -> Job {
        self.entered[unit as usize] += 1;
        self.streams[unit as usize][self.entered[unit as usize] - 1].job
    }
}
