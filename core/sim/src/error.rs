//! The ways in which loading or running a program fails.

use crate::vector::{MAX_VLEN, MIN_VLEN};
use crate::{MEMORY_BASE, MEMORY_LIMIT};
use std::fmt;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("not a bare-metal RV64 executable: {0}")]
    BadElf(String),
    #[error(
        "a segment of {size} bytes at {address:#x} is outside the {} GiB of memory at {MEMORY_BASE:#x}; \
         link the program to fit there",
        MEMORY_LIMIT >> 30
    )]
    SegmentOutsideMemory { address: u64, size: u64 },
    #[error(
        "the program needs {} MiB of simulated memory, which this machine refuses; raise `ulimit -v`, or free some",
        .size.div_ceil(1 << 20)
    )]
    HostMemory { size: usize },
    #[error("the program has no symbol `{0}`; link it with that symbol and do not strip it")]
    MissingSymbol(String),
    #[error("a VLEN of {0} is not supported; choose a power of two from {MIN_VLEN} to {MAX_VLEN}")]
    VectorLength(u32),
    #[error("{location}: {fault}")]
    Fault { location: Location, fault: Fault },
    /// The observer asked to stop.
    #[error("{location}: stopped after {instructions} instructions")]
    Stopped { location: Location, instructions: u64 },
    #[error("cannot write the program's console: {0}")]
    Console(std::io::Error),
}

/// Something a program did that ends the run, whether or not it has a trap handler.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("{size}-byte {access} at {address:#x} is outside memory")]
    OutsideMemory { access: Access, address: u64, size: u64 },
    #[error("{size}-byte {access} at {address:#x} is misaligned")]
    Misaligned { access: Access, address: u64, size: u64 },
    #[error("illegal instruction {encoding:#010x}")]
    Illegal { encoding: u32 },
    #[error("floating-point instruction {encoding:#010x} while the unit is off; set mstatus.FS first")]
    FloatOff { encoding: u32 },
    #[error("custom instruction {encoding:#010x} while the coprocessor is off; set mstatus.XS first")]
    CoprocessorOff { encoding: u32 },
    #[error("vector instruction {encoding:#010x} while the unit is off; set mstatus.VS first")]
    VectorOff { encoding: u32 },
    #[error("illegal vector instruction {encoding:#010x}: {reason}")]
    Reserved { encoding: u32, reason: &'static str },
    #[error("breakpoint (ebreak)")]
    Breakpoint,
    #[error("ecall with no trap handler; there is no operating system, so set mtvec or use HTIF")]
    UnhandledCall,
    #[error("the program waits here forever; to exit, it must write to `tohost`")]
    Stuck,
    #[error("HTIF request {0:#x} is for neither the system-call proxy nor the console")]
    UnknownRequest(u64),
    #[error("HTIF system call {0} is not supported; only write (64) and exit (93) are")]
    UnknownSystemCall(u64),
    #[error("{0}")]
    Coprocessor(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Fetch,
    Load,
    Store,
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Fetch => "fetch",
            Self::Load => "load",
            Self::Store => "store",
        })
    }
}

/// The place of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub pc: u64,
    /// The nearest symbol at or before it, and the offset from there.
    pub symbol: Option<(String, u64)>,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pc {:#x}", self.pc)?;
        match &self.symbol {
            Some((name, offset)) => write!(f, " ({}+{offset:#x})", name.escape_debug()),
            None => Ok(()),
        }
    }
}
