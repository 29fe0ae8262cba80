//! The replies to `compile` and `emit` that every target with a RISC-V CPU gives, once it has its kernel.

use crate::{Executable, Kernel, Library, Record, Route, Toolchain, console_names, mlir};
use merlin_plugin::{Artifact, Companion, Error, Job, Layer, Placement, Result, Target, TargetOption};

/// The kind of file that [`executable`] makes.
pub const EXECUTABLE: &str = "elf";
/// The kinds of file that [`emit`] makes.
pub const EMITS: [&str; 5] = ["c", "lib", "asm", "mlir", "llvm"];

/// The option that [`executable`] and [`emit`] read.
pub fn codegen_option() -> TargetOption {
    TargetOption {
        name: "codegen".into(),
        help: "the language in which the kernel reaches LLVM; c by default".into(),
        choices: ["c", "mlir"].map(String::from).into(),
    }
}

/// A bare-metal program that holds the job's samples.
pub fn executable(target: &Target, kernel: &Kernel, job: &Job) -> Result<Artifact> {
    executable_for(&Record::default(), target, kernel, job)
}

/// As [`executable`], with a record of the hardware that it is for.
pub fn executable_for(hardware: &Record, target: &Target, kernel: &Kernel, job: &Job) -> Result<Artifact> {
    let toolchain = toolchain(target)?.recording(hardware);
    let executable = Executable::new(kernel, &job.program, &job.samples);
    let elf = executable.elf(&toolchain).map_err(Error::failed)?;
    Ok(Artifact { inputs: executable.input_offsets(&elf).unwrap_or_default(), ..artifact(kernel, job, elf, []) })
}

pub fn emit(target: &Target, kernel: &Kernel, request: &merlin_plugin::Emit) -> Result<Artifact> {
    emit_for(&Record::default(), target, kernel, request)
}

/// As [`emit`], with a record of the hardware in a library and its header.
pub fn emit_for(
    hardware: &Record,
    target: &Target,
    kernel: &Kernel,
    request: &merlin_plugin::Emit,
) -> Result<Artifact> {
    let job = &request.job;
    let library = Library::new(kernel, &job.program, &request.prefix).recording(hardware);
    Ok(match request.kind.as_str() {
        "c" => artifact(kernel, job, library.source().into(), [library.header(), library.constants()]),
        "lib" => {
            artifact(kernel, job, library.archive(&toolchain(target)?).map_err(Error::failed)?, [library.header()])
        }
        "asm" => {
            let assembly = Executable::new(kernel, &job.program, &job.samples).assembly(&toolchain(target)?);
            artifact(kernel, job, assembly.map_err(Error::failed)?.into(), [])
        }
        "mlir" => {
            let module = mlir::module(kernel, kernel.dialect, &toolchain(target)?);
            artifact(kernel, job, module.map_err(Error::failed)?.into(), [])
        }
        "llvm" => {
            artifact(kernel, job, mlir::llvm_module(kernel, &toolchain(target)?).map_err(Error::failed)?.into(), [])
        }
        kind => return Err(Error::refused(format!("{} cannot emit {kind:?}", target.name))),
    })
}

fn toolchain(target: &Target) -> Result<Toolchain> {
    let route = if target.options.get("codegen").is_some_and(|name| name == "mlir") { Route::Mlir } else { Route::C };
    Ok(Toolchain::find(target.llvm_directory.as_deref()).map_err(Error::failed)?.through(route))
}

/// A file that was made of `kernel`, with the names and texts of its companions.
pub fn artifact(
    kernel: &Kernel,
    job: &Job,
    contents: Vec<u8>,
    others: impl IntoIterator<Item = (String, String)>,
) -> Artifact {
    let layer = |layer: &crate::Layer| {
        let (placement, reason) = match &layer.placement {
            crate::Placement::Accelerator => (Placement::Accelerator, layer.note.clone()),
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
