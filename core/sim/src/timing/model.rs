//! What the interpreter asks of the model of a core.

use super::port::Port;
use super::rocket::Rocket;
use super::vector_core::{Saturn, VectorCore, X60};
use super::{Core, MemorySystem, Traffic, Usage, VectorActivity};
use crate::Coprocessor;
use crate::op::Op;
use crate::vector::{Instruction, State};

/// The interpreter is compiled for each of these, so that a run pays only for its own. The defaults time nothing.
pub(crate) trait Timer {
    const IS_TIMED: bool = true;

    /// Times an instruction that is about to run on the registers `x` and `f`.
    fn issue(&mut self, _: &Op, _: &Usage, _x: &[u64; 256], _f: &[u64], _: &mut dyn Coprocessor) {}

    /// Finishes that for a vector instruction, once it is decoded.
    fn issue_vector(&mut self, _: &Op, _: &Instruction, _: &State, _x: &[u64; 256], _: &mut dyn Coprocessor) {}

    /// Notes where the instruction that has just issued went: to `target`, or else on to the next.
    fn follow(&mut self, _: &Op, _: &Usage, _target: Option<u64>) {}

    /// Lets nothing more issue before `cycle`.
    fn hold(&mut self, _cycle: u64) {}

    fn port(&mut self) -> Option<Port<'_>> {
        None
    }
}

pub(crate) struct Untimed;

impl Timer for Untimed {
    const IS_TIMED: bool = false;
}

pub(crate) enum Model {
    Rocket(Box<Rocket>),
    X60(Box<VectorCore<X60>>),
    Saturn(Box<VectorCore<Saturn>>),
}

impl Model {
    pub fn new(core: Core, system: MemorySystem) -> Self {
        match core {
            Core::Rocket => Self::Rocket(Box::new(Rocket::new(system))),
            Core::X60 { datapath_bits } => Self::X60(Box::new(VectorCore::new(datapath_bits, system))),
            Core::Saturn { datapath_bits } => Self::Saturn(Box::new(VectorCore::new(datapath_bits, system))),
        }
    }

    /// The cycle at which the latest instruction issued, and what has happened until then.
    pub fn counts(&self) -> (Option<u64>, Traffic, VectorActivity) {
        match self {
            Self::Rocket(core) => (Some(core.cycle), core.system.traffic(), VectorActivity::default()),
            Self::X60(core) => core.counts(),
            Self::Saturn(core) => core.counts(),
        }
    }
}
