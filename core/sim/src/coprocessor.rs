//! How a core reaches an accelerator: by custom instructions through the RoCC port, or by words at its addresses.

use crate::{CoreAccess, Fault, Memory, MemorySystem};

/// An accelerator attached to the core.
pub trait Coprocessor {
    /// Carries out one custom instruction. On a timed machine it is offered at `clock.now`, having passed the
    /// core's command queue, and never before the cycle after its predecessor was accepted.
    fn execute(&mut self, command: Command, memory: &mut Memory, clock: Option<Clock<'_>>)
    -> Result<Response, Refusal>;

    /// The core has reached a `fence`, which waits for all earlier commands.
    /// Returns the first cycle at which the coprocessor is no longer busy, which may be in the past.
    fn fence(&mut self, _memory: &mut Memory, _clock: Option<Clock<'_>>) -> Result<u64, Refusal> {
        Ok(0)
    }

    /// The core loads or `stores` a word below [`MEMORY_BASE`](crate::MEMORY_BASE), where a device may have registers.
    /// A load gives [`Response::result`], and the core waits until [`Response::accepted`]. `now` is 0 if nothing is timed.
    fn mapped_word(
        &mut self,
        _address: u64,
        _stores: Option<u32>,
        _: &mut Memory,
        _now: u64,
    ) -> Result<Response, Refusal> {
        Err(Refusal::Illegal)
    }

    /// The core is about to touch [`Memory::watched`].
    fn core_access(&mut self, _access: CoreAccess) {}

    /// The core is about to use a cache: makes the memory requests that are due before `clock.now`.
    fn catch_up(&mut self, _clock: Clock<'_>) {}
}

/// What a timed machine lends its coprocessor.
pub struct Clock<'a> {
    /// Cycles since reset.
    pub now: u64,
    pub system: &'a mut MemorySystem,
}

/// A custom instruction with its operands read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Command {
    /// Which of the opcodes `custom-0` to `custom-3` it uses.
    pub custom: u8,
    pub funct: u8,
    /// The value of the first source register, or 0 if the instruction does not pass it.
    pub rs1: u64,
    /// Likewise for the second.
    pub rs2: u64,
    /// Whether [`Response::result`] goes to a register.
    pub wants_result: bool,
    pub pc: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Response {
    pub result: u64,
    /// Roughly how many core instructions take as long to simulate. It only paces progress events.
    pub effort: u64,
    /// The cycle at which the command leaves the core's queue, and any result is ready.
    /// One before [`Clock::now`] means at once. The core stalls only when its queue is full.
    pub accepted: u64,
}

/// Why a coprocessor stops the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The instruction or address is not this coprocessor's.
    Illegal,
    /// A message for the user; the simulator adds the place.
    Fault(String),
}

impl Refusal {
    pub(crate) fn into_fault(self, encoding: u32) -> Fault {
        match self {
            Self::Illegal => Fault::Illegal { encoding },
            Self::Fault(message) => Fault::Coprocessor(message),
        }
    }
}

/// An empty port: every custom instruction is illegal.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoCoprocessor;

impl Coprocessor for NoCoprocessor {
    fn execute(&mut self, _: Command, _: &mut Memory, _: Option<Clock<'_>>) -> Result<Response, Refusal> {
        Err(Refusal::Illegal)
    }
}
