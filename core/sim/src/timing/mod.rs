//! An estimate of time: a core, and the memory system that it shares with a coprocessor.

mod memory;
mod model;
mod port;
mod rocket;
mod usage;
mod vector_core;

pub use memory::{Answer, MemorySystem, Traffic};
pub(crate) use model::{Model, Timer, Untimed};
pub(crate) use port::Port;
pub(crate) use usage::Usage;
pub use vector_core::{VectorActivity, VectorTiming};

/// The size of a line in every cache.
pub const LINE_BYTES: u64 = 64;

/// From issue to the memory stage, which checks predictions, and to the last one.
const MEMORY: u64 = 2;
const WRITE_BACK: u64 = 3;

#[inline(always)]
fn line_of(address: u64) -> u32 {
    (address / LINE_BYTES) as u32
}

/// The core whose time is estimated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    /// One instruction a cycle, and caches that block.
    Rocket,
    /// SpacemiT's: two instructions a cycle, vector units of this [width](VectorTiming::datapath_bits) in the same
    /// pipeline, and a prefetcher.
    X60 { datapath_bits: u32 },
    /// Chipyard's: two instructions a cycle, and behind queues a vector unit of this width that bypasses the L1.
    Saturn { datapath_bits: u32 },
}

/// The settings of a memory system.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// Cycles from a request to DRAM until its first beat.
    pub memory_latency: u32,
}

impl Default for Timing {
    fn default() -> Self {
        Self { memory_latency: 30 }
    }
}
