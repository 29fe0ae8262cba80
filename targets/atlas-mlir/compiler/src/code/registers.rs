//! Who owns each scalar register. The kernels and the mover take turns at any time, so they share only what both mean.

pub const ZERO: u8 = 0;

/// Where each side goes on, less one.
pub const KERNEL_PC: u8 = 1;
pub const MOVER_PC: u8 = 2;
/// How many steps have finished.
pub const STEPS_DONE: u8 = 3;
/// How many jobs have been launched, and how many of those have been waited for.
pub const JOBS_LAUNCHED: u8 = 4;
pub const JOBS_DONE: u8 = 5;
/// The cycle before which the DMA should not have room for another long transfer.
pub const NOT_BEFORE: u8 = 6;

pub const LINK: u8 = 7;
pub const SPARE: u8 = 8;
pub const COUNTERS: [u8; 2] = [9, 10];
pub const ARGUMENTS: [u8; 9] = [11, 12, 13, 14, 15, 16, 17, 18, 19];

pub mod mover {
    pub const LINK: u8 = 20;
    pub const SPARE: u8 = 21;
    pub const VMEM: u8 = 22;
    pub const DRAM: u8 = 23;
    pub const BYTES: u8 = 24;
    pub const COUNTER: u8 = 25;
    /// Each kind of transfer names these for itself.
    pub const OWN: [u8; 6] = [26, 27, 28, 29, 30, 31];
}
