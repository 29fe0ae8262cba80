//! From a lowered command buffer to a bare-metal program, for any target with a RISC-V CPU.
//!
//! A target walks the commands with a [`KernelBuilder`], schedules those that it accelerates in the
//! [`ir`], and hands the rest to [`host`]. This crate knows no accelerator.

mod arena;
pub mod artifact;
mod assemble;
mod c;
mod contraction;
mod executable;
mod foreign;
pub mod host;
pub mod ir;
mod library;
pub mod mlir;
pub mod program;
mod record;
mod sharing;
mod toolchain;
mod vector_unit;

pub use assemble::{KernelBuilder, LayerBuilder, Refusal};
pub use contraction::Contraction;
pub use executable::{Executable, console_names};
pub use foreign::{ForeignBuffer, ForeignExecutable};
pub use ir::{Cpu, Kernel, Layer, Placement};
pub use library::Library;
pub use record::{Difference, Need, Property, Record};
pub use toolchain::{Route, Toolchain, ToolchainError};
