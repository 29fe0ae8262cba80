//! The toy target: the Toy language, on a RISC-V core with instructions of its own.
//!
//! Merlin imports and lowers a model, calls the stages below, and checks what they compute against its reference.

mod compiler;
mod device;
mod lower;
mod source;

use merlin_codegen::artifact;
use merlin_plugin::{Artifact, Claim, Context, Description, Emit, Error, Execution, Job, Plugin, Result, Run};
use merlin_plugin::{Imported, Source, Translation};

struct Backend;

impl Plugin for Backend {
    /// What the target offers: kinds of output, simulators, options and the passes that it wants.
    fn describe(_: &Context) -> Result<Description> {
        Ok(Description {
            emits: artifact::EMITS.map(String::from).into(),
            claims: vec!["toy".into()],
            sources: vec!["toy".into()],
            passes: compiler::passes(),
            ..merlin_testbed::description()
        })
    }

    /// What we can make of a `.toy` file by ourselves.
    fn claim(_: &Context, _: Source) -> Result<Claim> {
        Ok(Claim { emits: source::EMITS.map(String::from).into(), prints_results: true, ..Claim::default() })
    }

    /// Makes one of those kinds of output.
    fn translate(_: &Context, request: Translation) -> Result<Artifact> {
        Ok(Artifact { contents: source::translate(&request)?.into(), ..Artifact::default() })
    }

    /// Reads a `.toy` file as a command buffer. From there on, Merlin treats it as it does any model.
    fn import(context: &Context, file: Source) -> Result<Imported> {
        let buffer = source::read(&file, |module| lower::lower(&toy_language::check(module)?, &context.target.name))?;
        Ok(Imported { program: buffer.verify().map_err(Error::failed)? })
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
