//! An estimate of time: the Rocket core and the memory system that it shares with a coprocessor.
//! [`vector_core`] is another core, with memory of its own.

mod calendar;
mod dram;
mod frontend;
mod l1;
mod latency;
mod pipeline;
mod predictor;
mod system;
mod usage;
mod vector_core;

pub use dram::Traffic;
pub(crate) use pipeline::Pipeline;
pub use system::MemorySystem;
pub(crate) use usage::Usage;
pub(crate) use vector_core::VectorCore;
pub use vector_core::{VectorActivity, VectorTiming};

/// The size of a line in every cache.
pub const LINE_BYTES: u64 = 64;

/// Of the L2's twelve MSHRs, two are reserved for releases and probes.
const MSHRS: usize = 10;

/// From issue to the memory stage, which checks predictions, and to the last one.
const MEMORY: u64 = 2;
const WRITE_BACK: u64 = 3;

#[inline(always)]
fn line_of(address: u64) -> u32 {
    (address / LINE_BYTES) as u32
}

/// The settings of the timing model.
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
