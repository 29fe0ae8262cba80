//! What a command from the CPU asks for: an instruction, or something that never reaches the reservation station.

use crate::fault::Fault;
use crate::instruction::Instruction;
use crate::loops::LoopCommand;
use crate::performance::CounterAccess;
use merlin_gemmini_hardware::Isa;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Single(Instruction),
    Loop(LoopCommand),
    Counter(CounterAccess),
    /// Switches clock gating, which only saves power.
    GateClock,
}

impl Operation {
    #[inline]
    pub fn decode(isa: Isa, funct: u8, rs1: u64, rs2: u64) -> Result<Self, Fault> {
        match funct {
            22 => Ok(Self::GateClock),
            23..=25 if isa == Isa::V0_7 => Err(Fault::NewerFunct(funct)),
            126 => Ok(Self::Counter(CounterAccess::decode(rs1))),
            _ => match LoopCommand::decode(funct, rs1, rs2) {
                Some(command) => Ok(Self::Loop(command)),
                None => Instruction::decode(funct, rs1, rs2).map(Self::Single),
            },
        }
    }
}
