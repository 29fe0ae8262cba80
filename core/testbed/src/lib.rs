//! Runs, measures and checks kernels on the built-in simulator, for any target with a RISC-V CPU.
//!
//! A target describes its hardware as a [`Board`]. Its plugin then compiles with [`executable`] and runs with [`run`],
//! and its tests compare compiled code with the reference through [`cases`]. This crate knows no target.
//!
//! ```
//! use merlin_codegen::{KernelBuilder, Placement, host};
//! use merlin_plugin::{Artifact, Context, Description, Error, Execution, Job, Plugin, Result, Run};
//! use merlin_sim::{Machine, NoCoprocessor};
//! use merlin_testbed::{Board, Detail};
//!
//! struct Bare;
//!
//! impl Board for Bare {
//!     type Device = NoCoprocessor;
//!
//!     fn attach(&self, _: &mut Machine, _: Detail) -> NoCoprocessor {
//!         NoCoprocessor
//!     }
//! }
//!
//! impl Plugin for Bare {
//!     fn describe(_: &Context) -> Result<Description> {
//!         Ok(merlin_testbed::description())
//!     }
//!
//!     fn compile(context: &Context, job: Job) -> Result<Artifact> {
//!         let kernel = KernelBuilder::new(&job.program, Vec::new()).build("kernel", |layer| {
//!             host::compile(layer).map(|()| Placement::Host { reason: "there is only a CPU".into() })
//!         });
//!         merlin_testbed::executable(context.target, &kernel.map_err(Error::refused)?, &job)
//!     }
//!
//!     fn run(context: &Context, run: Run) -> Result<Execution> {
//!         merlin_testbed::run(&Bare, context, &run)
//!     }
//! }
//! ```

mod board;
pub mod cases;
mod fit;
mod link;
mod outside;
mod profile;
mod simulate;
pub mod timing;
mod vector_core;

pub use board::{Board, CPU, Detail, Totals};
pub use link::{compile_for, executable, link_foreign};
pub use outside::{description_with, run_on, variable};
pub use simulate::{SIMULATOR, run};
pub use vector_core::VectorCore;

use merlin_buffer::passes::Pass;
use merlin_codegen::artifact;
use merlin_plugin::Description;

/// What a plugin offers if it does no more than call this crate.
pub fn description() -> Description {
    let options = timing::options(merlin_sim::Timing::default().memory_latency);
    Description {
        artifact: artifact::EXECUTABLE.into(),
        simulators: vec![SIMULATOR.into()],
        passes: Pass::standard().iter().map(Pass::to_string).collect(),
        options: options.into_iter().chain([artifact::codegen_option()]).collect(),
        ..Description::default()
    }
}
