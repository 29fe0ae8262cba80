//! The MX Gemmini: its registers in the shared space, and its commands.

/// The rows and columns of the array. A row of the scratchpad has so many bytes.
pub const SIDE: usize = 16;
pub const TILE_BYTES: usize = SIDE * SIDE;
/// The bf16 results that the accumulator holds.
pub const ACCUMULATOR: usize = 128 * 128;

/// A store of [`issue`] starts a command.
pub const COMMAND: u32 = 0x84000;
pub const READY: u32 = 0x84008;
/// The two 64-bit operands, one after the other.
pub const OPERANDS: u32 = 0x84010;
pub const BUSY: u32 = 0x84020;
pub const LOOPS_RUNNING: u32 = 0x84028;

/// The fp6 tables of A, of B and of the result.
pub const TABLES: [u32; 3] = [0x84380, 0x84080, 0x84680];
/// Sixteen codes of six bits.
pub const TABLE_BYTES: usize = 12;
pub const TABLES_IN_SET: usize = 64;
/// The scales of A, and of B. Each has two halves.
pub const SCALES: [u32; 2] = [0x8a000, 0x88000];
pub const SCALE_HALF: usize = 0x800;

pub mod command {
    pub const CONFIGURE: u32 = 0;
    pub const FLUSH: u32 = 7;
    pub const LOOP: u32 = 8;
    pub const BOUNDS: u32 = 9;
    pub const ADDRESSES: u32 = 10;
    pub const STRIDES: u32 = 12;
    pub const SCRATCHPAD: u32 = 24;
    pub const SCALES: u32 = 26;
}

/// The first operands of [`command::CONFIGURE`].
pub mod configure {
    /// Weight-stationary. The formats of A, B and the result are added at [`FORMAT_BITS`].
    pub const FORMATS: u32 = 0x1_0004;
    pub const FORMAT_BITS: [u32; 3] = [10, 12, 14];
    pub const STRIDES: [u32; 2] = [0x10_0101, 0x10_0109];
    pub const RESULT_STRIDE: u32 = 2;
}

/// The low half of a loop's second operand: what it leaves out.
pub mod skip {
    pub const A: u32 = 1 << 3;
    pub const B: u32 = 1 << 4;
    pub const BIAS: u32 = 1 << 5;
    pub const PRODUCT: u32 = 1 << 6;
    pub const STORE: u32 = 1 << 7;
    /// Set in every loop: the result goes to the scratchpad.
    pub const ON_CHIP: u32 = 1 << 9;
}

/// Where the first operand of [`command::SCALES`] has the tiles along M, N and K, and the halves of A's and B's scales.
pub const SCALE_BOUND_BITS: [u32; 3] = [33, 42, 51];
pub const SCALE_HALF_BITS: [u32; 2] = [60, 61];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Fp8,
    Fp6,
    Fp4,
    /// Only for results.
    Bf16,
}

pub const fn issue(command: u32) -> u32 {
    0x0020_b07b | command << 25
}
