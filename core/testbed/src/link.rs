//! Makes executables that [`crate::run`] can measure.

use crate::timing;
use merlin_codegen::ir::Marker;
use merlin_codegen::{Cpu, ForeignBuffer, ForeignExecutable, Kernel, Record, Toolchain, artifact};
use merlin_plugin::{Artifact, Error, ForeignKernel, Job, Result, Target};
use serde::{Deserialize, Serialize};

/// Version 1 of the kernel ABI pads to this, whatever the hardware.
const PADDING: usize = 16;

/// A bare-metal program that holds the job's samples, with notes on where its layers are.
pub fn executable(target: &Target, kernel: &Kernel, job: &Job) -> Result<Artifact> {
    executable_for(&Record::default(), target, kernel, job)
}

/// A plugin's whole `compile` stage: it links the job's foreign kernel for `cpu`, or else what `kernel` makes.
/// The executable has a record of the hardware for [`crate::run_on`].
pub fn compile_for(
    hardware: &Record,
    target: &Target,
    cpu: Cpu,
    job: &Job,
    kernel: impl FnOnce() -> Result<Kernel>,
) -> Result<Artifact> {
    match &job.kernel {
        Some(foreign) => link_foreign_for(hardware, target, cpu, foreign, job),
        None => executable_for(hardware, target, &kernel()?, job),
    }
}

fn executable_for(hardware: &Record, target: &Target, kernel: &Kernel, job: &Job) -> Result<Artifact> {
    // A mistyped option should not wait for a long compile.
    timing::chosen(target)?;
    let notes = serde_json::json!(Landmarks::of(kernel, job.samples.len()));
    Ok(Artifact { notes, ..artifact::executable_for(hardware, target, kernel, job)? })
}

/// An executable for a kernel that a champion package wrote. It lists no layers: only a run shows what the kernel does.
pub fn link_foreign(target: &Target, cpu: Cpu, kernel: &ForeignKernel, job: &Job) -> Result<Artifact> {
    link_foreign_for(&Record::default(), target, cpu, kernel, job)
}

fn link_foreign_for(
    hardware: &Record,
    target: &Target,
    cpu: Cpu,
    kernel: &ForeignKernel,
    job: &Job,
) -> Result<Artifact> {
    timing::chosen(target)?;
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
    let toolchain = Toolchain::find(target.llvm_directory.as_deref()).map_err(Error::failed)?.for_cpu(cpu);
    let samples = job.samples.len() * (1 + usize::from(kernel.warm_up));
    Ok(Artifact {
        contents: executable.elf(&toolchain.recording(hardware)).map_err(Error::failed)?.into(),
        console_names: merlin_codegen::console_names(&job.program),
        notes: serde_json::json!(Landmarks { entry: Some(kernel.entry.clone()), layers: Vec::new(), samples }),
        ..Artifact::default()
    })
}

/// The functions worth watching in an ELF that we linked.
#[derive(Default, Serialize, Deserialize)]
pub struct Landmarks {
    pub entry: Option<String>,
    /// For each layer, the function whose call marks its start.
    pub layers: Vec<String>,
    /// How often the entry is called.
    pub samples: usize,
}

impl Landmarks {
    pub fn of(kernel: &Kernel, samples: usize) -> Self {
        let layers = kernel.layers.iter().map(|layer| layer.symbol.clone()).collect();
        Self { entry: Some(kernel.entry.clone()), layers, samples }
    }

    /// The function of each region, and then the entry, with the number of the first layer that it stands for.
    pub fn calls(&self) -> impl Iterator<Item = (usize, &str)> {
        let symbols = self.layers.iter().chain(&self.entry).map(String::as_str).enumerate();
        symbols.filter(|(_, symbol)| Marker::of_symbol(symbol).is_none())
    }
}
