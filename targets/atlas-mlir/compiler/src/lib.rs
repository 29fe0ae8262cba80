//! Compiles what [the pass](merlin_atlas_lowering) has restated into programs for Atlas, and the host's code that runs them.
//!
//! A program has two sides that take turns. *Steps* call kernels, which compute within VMEM. *Jobs* call transfers, which feed
//! the DMA. Each side counts what it has finished, and the plan says which count the other has to wait for.

mod code;
mod kernels;
mod launch;
mod link;
mod listing;
mod mover;
mod plan;
mod regions;

pub use link::{COMMAND_MAILBOX, Program};
pub use listing::standalone;
pub use mover::Dram;

use merlin_buffer::Verified;
use merlin_codegen::ir::Constant;
use merlin_codegen::{Kernel, KernelBuilder, LayerError};
use regions::Region;
use std::collections::BTreeMap;

/// Atlas's part of a lowered program.
pub struct Compiler<'a> {
    program: &'a Verified,
    /// By the position of each one's first command.
    regions: BTreeMap<usize, Compiled>,
}

struct Compiled {
    region: Region,
    programs: Vec<Program>,
    constants: Constant,
    scratch_bytes: usize,
}

impl<'a> Compiler<'a> {
    pub fn new(program: &'a Verified, dram: Dram) -> Self {
        let compile = |region: Region| {
            let plan::Plan { events, constants, scratch_bytes } = plan::plan(program, &region, false);
            (
                region.commands[0],
                Compiled {
                    region,
                    programs: link::programs(&events, dram),
                    constants: constants.into(),
                    scratch_bytes,
                },
            )
        };
        Self { program, regions: regions::regions(program).into_iter().map(compile).collect() }
    }

    /// The whole program for the host, which holds Atlas's as data.
    pub fn kernel(&self, entry: &str) -> Result<Kernel, LayerError> {
        KernelBuilder::new(self.program, Vec::new()).sharing_functions().offloading_to(self).compile(entry)
    }
}
