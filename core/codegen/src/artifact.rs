//! The replies to `compile` and `emit` that every target with a RISC-V CPU gives, once it has its kernel.

use crate::{Executable, Kernel, Library, Toolchain, console_names};
use merlin_plugin::{Artifact, Companion, Error, Job, Layer, Placement, Result, Target};

/// The kind of file that [`executable`] makes.
pub const EXECUTABLE: &str = "elf";
/// The kinds of file that [`emit`] makes.
pub const EMITS: [&str; 3] = ["c", "lib", "asm"];

/// A bare-metal program that holds the job's samples.
pub fn executable(target: &Target, kernel: &Kernel, job: &Job) -> Result<Artifact> {
    let elf = Executable::new(kernel, &job.program, &job.samples).elf(&toolchain(target)?).map_err(Error::failed)?;
    Ok(artifact(kernel, job, elf, []))
}

pub fn emit(target: &Target, kernel: &Kernel, request: &merlin_plugin::Emit) -> Result<Artifact> {
    let job = &request.job;
    let library = Library::new(kernel, &job.program, &request.prefix);
    Ok(match request.kind.as_str() {
        "c" => artifact(kernel, job, library.source().into(), [library.header(), library.constants()]),
        "lib" => {
            artifact(kernel, job, library.archive(&toolchain(target)?).map_err(Error::failed)?, [library.header()])
        }
        "asm" => {
            let assembly = Executable::new(kernel, &job.program, &job.samples).assembly(&toolchain(target)?);
            artifact(kernel, job, assembly.map_err(Error::failed)?.into(), [])
        }
        kind => return Err(Error::refused(format!("{} cannot emit {kind:?}", target.name))),
    })
}

fn toolchain(target: &Target) -> Result<Toolchain> {
    Toolchain::find(target.llvm_directory.as_deref()).map_err(Error::failed)
}

fn artifact(
    kernel: &Kernel,
    job: &Job,
    contents: Vec<u8>,
    others: impl IntoIterator<Item = (String, String)>,
) -> Artifact {
    let layer = |layer: &crate::Layer| {
        let (placement, reason) = match &layer.placement {
            crate::Placement::Accelerator => (Placement::Accelerator, None),
            crate::Placement::Host { reason } => (Placement::Host, Some(reason.clone())),
        };
        Layer { command: layer.command, placement, reason }
    };
    Artifact {
        contents: contents.into(),
        companions: others.into_iter().map(|(name, text)| Companion { name, contents: text.into() }).collect(),
        layers: kernel.layers.iter().map(layer).collect(),
        console_names: console_names(&job.program),
        ..Artifact::default()
    }
}
