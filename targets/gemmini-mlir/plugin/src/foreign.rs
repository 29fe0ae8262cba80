//! Links a kernel that a champion package wrote.

use crate::simulate::Landmarks;
use merlin_codegen::{ForeignBuffer, ForeignExecutable, Toolchain};
use merlin_plugin::{Artifact, Context, Error, ForeignKernel, Job, Result};

/// Version 1 of the kernel ABI pads to this, whatever the side of the array.
const PADDING: usize = 16;

/// The artifact lists no layers: only a run shows what the kernel asks of the accelerator.
pub fn link(context: &Context, job: &Job, kernel: &ForeignKernel) -> Result<Artifact> {
    let buffers = kernel.types.iter().zip(&kernel.values).map(|(ty, values)| ForeignBuffer { ty, values });
    let executable = ForeignExecutable {
        program: &job.program,
        source: &kernel.source,
        entry: &kernel.entry,
        buffers: buffers.collect(),
        arguments: &kernel.arguments,
        results: &kernel.results,
        samples: job.samples.len(),
        padding: kernel.padded.then_some(PADDING),
        warm_up: kernel.warm_up,
    };
    let toolchain = Toolchain::find(context.target.llvm_directory.as_deref()).map_err(Error::failed)?;
    let calls = job.samples.len() * (1 + usize::from(kernel.warm_up));
    Ok(Artifact {
        contents: executable.elf(&toolchain).map_err(Error::failed)?.into(),
        console_names: merlin_codegen::console_names(&job.program),
        notes: serde_json::json!(Landmarks::of_foreign(&kernel.entry, calls)),
        ..Artifact::default()
    })
}
