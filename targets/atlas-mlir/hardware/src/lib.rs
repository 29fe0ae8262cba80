//! Atlas, ISA 1.0: its sizes, and tables of its encodings, latencies and arithmetic.
//!
//! ```
//! use merlin_atlas_hardware::Instruction;
//!
//! let product: Instruction = "vmatmul.acc.mxu1 acc1, m3, w0".parse()?;
//! assert_eq!(Instruction::decode(product.encode()?), Some(product));
//! # Ok::<(), String>(())
//! ```

pub mod arithmetic;
mod encoding;
mod instruction;
pub mod op;
pub mod timing;

pub use encoding::{Field, Kind, Operand};
pub use instruction::Instruction;
pub use op::Op;

/// The rows and columns of a tile.
pub const SIDE: usize = 32;
/// A row of a tensor register, a line of VMEM and a beat of the DMA.
pub const LINE_BYTES: usize = 32;
pub const REGISTER_BYTES: usize = SIDE * LINE_BYTES;
pub const TENSOR_REGISTERS: usize = 64;
/// Registers whose numbers differ by this share one read port and one write port.
pub const REGISTER_BANKS: usize = 32;
pub const VMEM_BANK_BYTES: usize = 256 << 10;
pub const VMEM_BYTES: usize = 6 * VMEM_BANK_BYTES;
pub const PROGRAM_WORDS: usize = 32 << 10;
/// The DMA's channels. Its ring holds as many commands.
pub const CHANNELS: usize = 8;
pub const LONGEST_TRANSFER: usize = 4096;

/// Where the host finds Atlas.
pub mod host {
    pub const IMEM: u64 = 0x2_0000;
    pub const CONTROL: u64 = 0x4_0000;
    /// Bit 0 is set while Atlas is halted, and the next two say why.
    pub const STATUS: u64 = CONTROL + 0x08;
    /// Writing 1 starts the program at word 0.
    pub const START: u64 = CONTROL + 0x18;
}
