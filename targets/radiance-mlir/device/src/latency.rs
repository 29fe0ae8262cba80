//! The cycles that things take. Those marked *measured* are published figures from the RTL; the rest are assumed.

/// With [`CONTROL`], this gives the 13 cycles *measured* for a loop of three instructions on a lone warp.
pub const INTEGER: u64 = 4;
/// A branch, a CSR or a change of mask stalls its warp so long.
pub const CONTROL: u64 = 9;
pub const MULTIPLY: u64 = 8;
pub const DIVIDE: u64 = 36;
pub const FLOAT: u64 = 6;
pub const FLOAT_DIVIDE: u64 = 24;
/// *Measured.*
pub const BARRIER: u64 = 3;
/// *Measured*, for shared memory.
pub const FENCE: u64 = 22;
/// For each line that a fence writes back.
pub const WRITE_BACK: u64 = 2;

/// A load from shared memory or the L0.
pub const NEAR: u64 = 12;
pub const L1: u64 = 24;
pub const L2: u64 = 64;
/// *Measured.* With four misses in flight on each core, it gives nearly the 2.1 bytes a cycle *measured* for streaming.
pub const DRAM: u64 = 265;
pub const MISSES_IN_FLIGHT: usize = 4;

/// *Measured*: reading one of the array's registers.
pub const ARRAY_REGISTER: u64 = 37;
/// *Measured*: from the last operand to the last result.
pub const ARRAY: u64 = 35;
/// *Measured*: the count of running loops falls so long before a loop ends.
pub const LOOP_CLEARS_EARLY: u64 = 141;
/// *Measured.*
pub const DMA_BYTES_A_CYCLE: f64 = 5.5;
/// *Measured*: a word of scales with the other warps idle, and beside their work.
pub const SCALE_WORD: [u64; 2] = [10, 65];
