//! The interpreter: one core's registers and the loop that runs predecoded blocks.

mod step;

use crate::atomic::Reservation;
use crate::blocks::{Block, Blocks};
use crate::csr::Csrs;
use crate::float::Fpu;
use crate::op::Op;
use crate::timing::{Pipeline, VectorCore};
use crate::vector::VectorUnit;
use crate::{Coprocessor, Fault, Memory};
use step::Flow;

pub(crate) struct Hart {
    /// Sized so that any `u8` indexes it without a bounds check.
    pub x: [u64; 256],
    pub pc: u64,
    /// The instruction that led to `pc`.
    pub last_pc: u64,
    /// Instructions retired, up to the start of the current block while one runs.
    pub retired: u64,
    /// The interpreter pauses once `retired` reaches this.
    pub deadline: u64,
    /// One of these is present if the machine is timed.
    pub pipeline: Option<Box<Pipeline>>,
    pub vector_core: Option<Box<VectorCore>>,
    pub vector: Option<Box<VectorUnit>>,
    fpu: Fpu,
    csrs: Csrs,
    reservation: Reservation,
    tohost: u64,
}

/// What the machine must do before the interpreter goes on.
pub(crate) enum Pause {
    /// Nothing special: the next block is not at hand, or the deadline has come.
    Continue,
    HostRequest,
    CodeChanged,
}

impl Hart {
    pub fn new(pc: u64, tohost: u64) -> Self {
        Self {
            x: [0; 256],
            pc,
            last_pc: pc,
            retired: 0,
            deadline: 0,
            pipeline: None,
            vector_core: None,
            vector: None,
            fpu: Fpu::new(),
            csrs: Csrs::default(),
            reservation: Reservation::default(),
            tohost,
        }
    }

    /// Estimated cycles since reset, on a timed machine.
    pub fn cycles(&self) -> Option<u64> {
        self.pipeline.as_deref().map(Pipeline::cycle).or(self.vector_core.as_deref().map(VectorCore::cycle))
    }

    /// Brings the deadline closer, for simulation time that retires no instruction.
    pub fn spend(&mut self, effort: u64) {
        self.deadline = self.deadline.saturating_sub(effort);
    }

    /// Runs from `block` on. After a fault, `pc` is the instruction at fault.
    pub fn run(
        &mut self,
        block: Block,
        blocks: &Blocks,
        memory: &mut Memory,
        coprocessor: &mut dyn Coprocessor,
    ) -> Result<Pause, Fault> {
        match (&self.pipeline, &self.vector_core) {
            (Some(_), _) => self.interpret::<true, false>(block, blocks, memory, coprocessor),
            (_, Some(_)) => self.interpret::<false, true>(block, blocks, memory, coprocessor),
            _ => self.interpret::<false, false>(block, blocks, memory, coprocessor),
        }
    }

    /// Compiled for each timing model and for none, so that a run pays only for its own.
    #[inline(never)]
    fn interpret<const ROCKET: bool, const VECTOR_CORE: bool>(
        &mut self,
        mut block: Block,
        blocks: &Blocks,
        memory: &mut Memory,
        coprocessor: &mut dyn Coprocessor,
    ) -> Result<Pause, Fault> {
        loop {
            let mut ops = blocks.ops(block).iter();
            let mut usages = if ROCKET || VECTOR_CORE { blocks.usages(block) } else { &[] }.iter();
            let (op, target) = loop {
                let op = ops.next().expect("a block ends in an operation that leaves it");
                let usage = (ROCKET || VECTOR_CORE).then(|| usages.next().expect("each operation has a usage"));
                match (usage, &mut self.pipeline, &mut self.vector_core) {
                    (Some(usage), Some(rocket), _) if ROCKET => {
                        rocket.issue(op, usage, &self.x, &self.fpu.f, coprocessor)
                    }
                    (Some(usage), _, Some(core)) if VECTOR_CORE => core.issue(op, usage, &self.x),
                    _ => {}
                }
                let follow =
                    |hart: &mut Self, target: Option<u64>| match (usage, &mut hart.pipeline, &mut hart.vector_core) {
                        (Some(usage), Some(rocket), _) if ROCKET => rocket.follow(op, usage, target),
                        (Some(usage), _, Some(core)) if VECTOR_CORE => core.follow(op, usage, target.is_some()),
                        _ => {}
                    };
                match self.step(op, memory, coprocessor) {
                    Ok(Flow::Next) => follow(self, None),
                    Ok(Flow::Jump(target)) => {
                        follow(self, Some(target));
                        break (op, target);
                    }
                    Ok(Flow::Pause(pause)) => {
                        self.leave(op, op.next_pc());
                        return Ok(pause);
                    }
                    Err(fault) => {
                        self.pc = op.pc.into();
                        self.retired += u64::from(op.position);
                        return Err(fault);
                    }
                }
            };
            self.leave(op, target);
            match blocks.recent(target) {
                Some(next) if self.retired < self.deadline => block = next,
                _ => return Ok(Pause::Continue),
            }
        }
    }

    #[inline(always)]
    fn leave(&mut self, op: &Op, target: u64) {
        self.retired = self.retired.wrapping_add(u64::from(op.position) + 1);
        (self.last_pc, self.pc) = (op.pc.into(), target);
    }
}
