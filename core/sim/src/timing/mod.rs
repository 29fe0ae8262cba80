//! An estimate of time: the Rocket core and the memory system that it shares with a coprocessor.

mod system;

pub use system::{LINE_BYTES, MemorySystem, Traffic};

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
