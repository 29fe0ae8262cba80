//! What goes wrong, and where.

use merlin_radiance_hardware::{PHYSICAL_REGISTERS, SPLIT_DEPTH, STREAMING_WARPS};
use std::fmt;

/// What the model runs correctly, but the taped-out chip may not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Hazard {
    #[error("a line that one core wrote is used by another, or by the DMA, with no fence on both sides")]
    Incoherent,
    #[error("two warps of a core fence with no barrier between; fence on one warp, between two barriers")]
    RivalFences,
    #[error("shared memory passes between warps with no `fence.s` and barrier between them")]
    SharedRace,
    #[error("several lanes store parts of one global word; store whole words")]
    MergedStores,
    #[error("f32 is converted to bf16 beside other float operations; round with integer instructions")]
    Narrowing,
    #[error(
        "over {STREAMING_WARPS} warps of a core stream global loads; leave them to {STREAMING_WARPS}, or to the DMA"
    )]
    Streaming,
    #[error("scales must be written by one lane, in rising pairs of words, and then fenced")]
    ScaleWrite,
    #[error("scales cannot be read back")]
    ScaleRead,
    #[error("the half of the scales that a loop is using is written")]
    ScalesInUse,
    #[error(
        "the scales' command must come while the array is idle, have the loop's bounds, and be waited for if they change"
    )]
    ScaleBounds,
    #[error("a loop's memory is used before it is known to have ended; poll the running loops, and then busy")]
    Unfinished,
    #[error("a core reads the bank of shared memory that the array is reading")]
    BankClash,
    #[error("a core ends with lines still to write back, which can hang; fence first")]
    Undrained,
}

/// What ends a run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("lanes disagree on a branch or a jump; put it between `split` and `join`")]
    Divergence,
    #[error("the warps of a core write over {PHYSICAL_REGISTERS} registers together; use fewer warps or registers")]
    Registers,
    #[error("a `join` has no `split`, or over {SPLIT_DEPTH} splits are open")]
    Nesting,
    #[error("every warp waits at a barrier that no other will reach")]
    Deadlock,
    #[error("there is no such instruction, or the model lacks it")]
    Illegal,
    #[error("the address {0:#x} is not aligned, or nothing is there")]
    Address(u32),
    #[error("the array cannot do this: {0}")]
    Array(&'static str),
    #[error("the run was stopped")]
    Stopped,
}

/// A hazard or a fault, and the instruction that met it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place<T> {
    pub what: T,
    pub core: usize,
    pub warp: usize,
    pub address: u32,
    /// The symbol before the address.
    pub function: Option<String>,
}

impl<T: fmt::Display> fmt::Display for Place<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let function = self.function.as_ref().map(|name| format!(" in {}", name.escape_debug())).unwrap_or_default();
        write!(f, "core {}, warp {}, at {:#x}{function}: {}", self.core, self.warp, self.address, self.what)
    }
}

/// Those that the current instruction has met.
#[derive(Default)]
pub(crate) struct Hazards(pub Vec<Hazard>);

impl Hazards {
    #[inline]
    pub fn note(&mut self, holds: bool, hazard: Hazard) {
        if holds {
            self.0.push(hazard);
        }
    }
}
