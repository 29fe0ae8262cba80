//! An estimate of time on a dual-issue, in-order core with a vector unit: SpacemiT's X60, or Saturn.
//!
//! The figures come from published measurements of both. `docs/vector-timing.md` states each of them.

mod access;
mod branches;
mod cost;
mod issue;
mod prefetch;
mod saturn;
mod x60;

use super::LINE_BYTES;
use super::memory::DRAM_LINE_CYCLES;
pub(crate) use issue::VectorCore;
pub(crate) use saturn::Saturn;
pub(crate) use x60::X60;

/// The settings of an X60 on [its own board's memory](crate::MemorySystem::streaming).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VectorTiming {
    /// What one pipe takes in a cycle. Arithmetic has two pipes; memory and everything else have one.
    pub datapath_bits: u32,
    /// Cycles that a miss in the L2 adds.
    pub memory_latency: u32,
}

impl VectorTiming {
    /// The instructions that can issue in a cycle.
    pub const ISSUE_WIDTH: u64 = 2;
    /// Reads and writes together.
    pub const DRAM_BYTES_PER_CYCLE: f64 = (LINE_BYTES / DRAM_LINE_CYCLES) as f64;

    /// A pipe is half as wide as a register, as on the X60 and the XuanTie C908.
    pub fn for_vlen(vlen: u32) -> Self {
        Self { datapath_bits: vlen / 2, memory_latency: 200 }
    }

    /// The most multiply-accumulates in a cycle, into sums of up to 32 bits.
    pub fn macs_per_cycle(self, accumulator_bits: u32) -> f64 {
        f64::from(2 * self.datapath_bits) / f64::from(accumulator_bits)
    }
}

/// What the vector units have done since reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct VectorActivity {
    /// Vector instructions, without those that only configure the unit.
    pub instructions: u64,
    /// The cycles for which each unit was taken. Those of `memory` include waiting for lines.
    pub integer: u64,
    pub float: u64,
    pub memory: u64,
    pub matrix: u64,
}
