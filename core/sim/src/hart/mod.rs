//! The interpreter: one core's registers and the loop that runs predecoded blocks.

mod step;

use crate::atomic::Reservation;
use crate::blocks::{Block, Blocks};
use crate::csr::Csrs;
use crate::float::Fpu;
use crate::op::Op;
use crate::timing::{Model, Timer, Untimed};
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
            vector: None,
            fpu: Fpu::new(),
            csrs: Csrs::default(),
            reservation: Reservation::default(),
            tohost,
        }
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
        timing: Option<&mut Model>,
    ) -> Result<Pause, Fault> {
        match timing {
            Some(Model::Rocket(core)) => self.interpret(block, blocks, memory, coprocessor, &mut **core),
            Some(Model::X60(core)) => self.interpret(block, blocks, memory, coprocessor, &mut **core),
            Some(Model::Saturn(core)) => self.interpret(block, blocks, memory, coprocessor, &mut **core),
            None => self.interpret(block, blocks, memory, coprocessor, &mut Untimed),
        }
    }

    #[inline(never)]
    fn interpret<T: Timer>(
        &mut self,
        mut block: Block,
        blocks: &Blocks,
        memory: &mut Memory,
        coprocessor: &mut dyn Coprocessor,
        timer: &mut T,
    ) -> Result<Pause, Fault> {
        loop {
            let mut ops = blocks.ops(block).iter();
            let mut usages = if T::IS_TIMED { blocks.usages(block) } else { &[] }.iter();
            let (op, target) = loop {
                let op = ops.next().expect("a block ends in an operation that leaves it");
                let usage = T::IS_TIMED.then(|| usages.next().expect("each operation has a usage"));
                if let Some(usage) = usage {
                    timer.issue(op, usage, &self.x, &self.fpu.f, coprocessor);
                }
                match self.step(op, memory, coprocessor, timer) {
                    Ok(Flow::Next) => {
                        if let Some(usage) = usage {
                            timer.follow(op, usage, None);
                        }
                    }
                    Ok(Flow::Jump(target)) => {
                        if let Some(usage) = usage {
                            timer.follow(op, usage, Some(target));
                        }
                        break (op, target);
                    }
                    Ok(Flow::Pause(pause)) => {
                        self.leave(op, op.next_pc());
                        return Ok(pause);
                    }
                    Err(fault) => {
                        if let Err(fault) = self.outside_memory(op, fault, memory, coprocessor, timer) {
                            self.pc = op.pc.into();
                            self.retired += u64::from(op.position);
                            return Err(fault);
                        }
                        self.leave(op, op.next_pc());
                        return Ok(Pause::Continue);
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
