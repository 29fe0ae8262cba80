//! The old-npu target: a RISC-V core with one instruction of its own.
//!
//! Merlin imports and lowers a model, calls the stages below, and checks what they compute against its reference.

mod compiler;
mod device;

use merlin_codegen::artifact;
use merlin_plugin::{Artifact, Context, Description, Emit, Execution, Job, Plugin, Result, Run};

struct Backend;

impl Plugin for Backend {
    /// What the target offers: kinds of output, simulators, options and the passes that it wants.
    fn describe(_: &Context) -> Result<Description> {
        Ok(Description {
            emits: artifact::EMITS.map(String::from).into(),
            passes: compiler::passes(),
            ..merlin_testbed::description()
        })
    }

    /// Makes a bare-metal ELF.
    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        merlin_testbed::executable(context.target, &compiler::kernel(&job.program)?, &job)
    }

    /// Prints the same kernel for `--emit mlir`, `c`, `asm` and the like.
    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        artifact::emit(context.target, &compiler::kernel(&request.job.program)?, &request)
    }

    /// Runs an ELF on the built-in simulator, with our device attached.
    fn run(context: &Context, run: Run) -> Result<Execution> {
        merlin_testbed::run(&device::Chip, context, &run)
    }
}

merlin_plugin::export!(Backend);
