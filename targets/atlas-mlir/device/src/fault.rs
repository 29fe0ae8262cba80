//! What ends a run before its halt.

use merlin_atlas_hardware::{LINE_BYTES, LONGEST_TRANSFER, PROGRAM_WORDS, REGISTER_BYTES};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("word {pc}: {cause}")]
pub struct Fault {
    pub pc: u32,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error("the program has {0} words, and Atlas holds {PROGRAM_WORDS}")]
    TooLong(usize),
    #[error("the program ends before this word; finish it with ecall or ebreak")]
    PastTheEnd,
    #[error("{0:#010x} is no instruction, or names a pair by an odd register")]
    Illegal(u32),
    #[error("a branch or jump is in the delay slot of another")]
    JumpInDelaySlot,
    #[error("{bytes} bytes at byte {start:#x} are outside VMEM")]
    OutsideVmem { start: usize, bytes: usize },
    #[error("a tile at byte {0:#x} of VMEM is not aligned to {REGISTER_BYTES} bytes; its address counts words of 4")]
    MisalignedTile(usize),
    #[error("a transfer has {0} bytes; the DMA moves {LINE_BYTES} to {LONGEST_TRANSFER}")]
    TransferSize(u32),
    #[error("{0:#x} is outside DRAM")]
    OutsideDram(u64),
    #[error("the program has not halted after {0} cycles")]
    OutOfCycles(u64),
}
