//! From a lowered command buffer to a bare-metal program, for any target with a RISC-V CPU.
//!
//! A [`KernelBuilder`] takes three steps. Each [`Unit`] of the target *claims* regions of commands, or gives a
//! [`Decline`]. Layouts, the order of the regions and memory are *planned* over the whole program. Then each region
//! is *emitted* in the [`ir`], and what nobody claimed goes to [`host`]. This crate knows no accelerator.
//!
//! ```
//! use merlin_buffer::{Op, Verified};
//! use merlin_codegen::ir::{Argument, Instruction};
//! use merlin_codegen::{Claim, Decline, Kernel, KernelBuilder, LayerError, Offer, Unit};
//!
//! const COPY_LINE: Instruction = Instruction { op: "mover.copy_line", custom: 0, funct: 0 };
//!
//! struct Mover;
//!
//! impl Unit for Mover {
//!     fn claim<'a>(&'a self, offer: Offer<'_, 'a>) -> Result<Claim<'a>, Decline> {
//!         let Op::View { src } = &offer.command.op else { return Err(Decline::cannot("the mover only copies")) };
//!         let bytes = offer.program.type_of(src).bytes();
//!         if bytes % 64 != 0 {
//!             return Err(Decline::cannot("the mover copies whole lines"));
//!         }
//!         Ok(Claim::new(move |layer| {
//!             let ends = [layer.operand(src), layer.result()];
//!             layer.code.task(
//!                 |code| code.assembly("fence", []),
//!                 |code| {
//!                     code.repeat("line", bytes / 64, |code, line| {
//!                         code.instruction(COPY_LINE, ends.map(|end| Argument::Address(end.plus(&line * 64))));
//!                     })
//!                 },
//!             );
//!         }))
//!     }
//! }
//!
//! fn compile(program: &Verified) -> Result<Kernel, LayerError> {
//!     KernelBuilder::new(program, Vec::new()).offloading_to(&Mover).compile("kernel")
//! }
//! ```

pub mod arena;
pub mod artifact;
mod c;
mod contraction;
mod data;
mod executable;
mod foreign;
pub mod host;
pub mod ir;
mod library;
pub mod mlir;
pub mod nest;
pub mod program;
mod record;
mod steps;
mod toolchain;
mod vector_unit;

pub use contraction::{Contraction, KnownWeights};
pub use executable::{Executable, RESULT_HEADERS, console_names, results_source};
pub use foreign::{ForeignBuffer, ForeignExecutable};
pub use ir::{Cpu, Kernel, Layer, Placement};
pub use library::Library;
pub use record::{Difference, Need, Property, Record};
pub use steps::{Claim, CpuFeature, Decline, KernelBuilder, LayerBuilder, LayerError, Layout, Offer, Unit};
pub use toolchain::{Route, Toolchain, ToolchainError};
