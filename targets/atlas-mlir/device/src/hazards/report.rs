//! A broken scheduling rule, with its place and its cure.

use merlin_atlas_hardware::{Instruction, Kind};
use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub pc: u32,
    pub instruction: Instruction,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hazard {
    /// The instruction that comes too soon.
    pub place: Place,
    pub earlier: Place,
    pub rule: Rule,
    pub cure: Cure,
}

/// What the earlier instruction has not finished with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Writing(Kind, u8),
    Reading(u8),
    /// The port that two tensor registers share, by the earlier's.
    RegisterBank(u8),
    VmemBank(usize),
    /// The same bytes of VMEM or DRAM, which one of the two writes.
    Bytes,
    Unit,
    VectorSlots,
    ReadPort,
    /// A scalar load writes its register in this very cycle.
    WritePort,
    Channel,
    Ring,
    Halt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cure {
    /// Issue it so many cycles later.
    Later(u32),
    /// Wait on this channel first.
    Wait(usize),
    /// The instruction collides with itself.
    OtherRegisters,
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "word {} ({})", self.pc, self.instruction)
    }
}

impl Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {} ", self.place, self.earlier)?;
        match self.rule {
            Rule::Writing(kind, number) => write!(f, "is still writing {}{number}", kind.prefix()),
            Rule::Reading(number) => write!(f, "is still reading m{number}"),
            Rule::RegisterBank(number) => write!(f, "takes the port of m{number} in the same cycle"),
            Rule::VmemBank(bank) => write!(f, "takes bank {bank} of VMEM in the same cycle"),
            Rule::Bytes => write!(f, "may not be done with the same bytes"),
            Rule::Unit => write!(f, "still holds the same unit"),
            Rule::VectorSlots => write!(f, "and another still hold the vector unit"),
            Rule::ReadPort => write!(f, "still holds a read port of the matrix unit"),
            Rule::WritePort => write!(f, "writes a register in the same cycle"),
            Rule::Channel => write!(f, "may still hold the channel"),
            Rule::Ring => write!(f, "may still be in the DMA's ring, which this overwrites"),
            Rule::Halt => write!(f, "may not be done"),
        }?;
        match self.cure {
            Cure::Later(1) => write!(f, "; wait 1 more cycle"),
            Cure::Later(cycles) => write!(f, "; wait {cycles} more cycles"),
            Cure::Wait(channel) => write!(f, "; put `dma.wait {channel}` before it"),
            Cure::OtherRegisters => write!(f, "; use pairs that are not 32 apart"),
        }
    }
}
