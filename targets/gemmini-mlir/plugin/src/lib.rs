//! The Gemmini target: its compiler and its device model behind the plugin table.

mod claims;
mod facts;
mod foreign;
mod simulate;

use merlin_buffer::passes::Pass;
use merlin_codegen::{Executable, Kernel, Toolchain};
use merlin_contracts::{CONCEPTS_FILE, CONTRACT_FILE, FACTS_FILE, RESIDUAL_FILE};
use merlin_plugin::{
    Artifact, Context, Description, Emit, Error, Execution, Job, Layer, Placement, Plugin, Result, Run, TargetOption,
};
use simulate::Landmarks;

/// The home's data, for a host that bundles it.
pub const HOME_FILES: &[(&str, &str)] = &[
    (CONTRACT_FILE, include_str!("../../contracts/target_contract.yaml")),
    (FACTS_FILE, include_str!("../../contracts/rtl_facts/facts.json")),
    (RESIDUAL_FILE, include_str!("../../contracts/residual.yaml")),
    (CONCEPTS_FILE, include_str!("../../evidence_concepts.yaml")),
    ("AGENT.md", include_str!("../../AGENT.md")),
];

const ELF: &str = "elf";

pub struct Gemmini;

impl Plugin for Gemmini {
    fn describe(_: &Context) -> Result<Description> {
        let dim = TargetOption {
            name: "dim".into(),
            help: "the side of the systolic array; the memories keep their bytes".into(),
            choices: facts::DIMS.map(|dim| dim.to_string()).into(),
        };
        Ok(Description {
            artifact: ELF.into(),
            emits: vec!["c".into(), "asm".into()],
            simulators: vec![simulate::NAME.into()],
            passes: Pass::standard().iter().chain([&Pass::TabulatePairs]).map(Pass::to_string).collect(),
            options: vec![dim],
            links_kernels: true,
            ..Description::default()
        })
    }

    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        build(context, &request.job, &request.kind)
    }

    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        match &job.kernel {
            Some(kernel) => foreign::link(context, &job, kernel),
            None => build(context, &job, ELF),
        }
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        if run.simulator != simulate::NAME {
            return Err(Error::refused(format!("there is no simulator {:?}; use {}", run.simulator, simulate::NAME)));
        }
        simulate::run(&facts::hardware(context.target)?, &run.artifact, context.host)
    }
}

fn build(context: &Context, job: &Job, kind: &str) -> Result<Artifact> {
    let hardware = facts::hardware(context.target)?;
    let kernel = merlin_gemmini_compiler::compile(&job.program, &hardware, claims::claims(context.target)?)
        .map_err(Error::refused)?;
    let executable = Executable::new(&kernel, &job.program, &job.samples);
    let toolchain = || Toolchain::find(context.target.llvm_directory.as_deref()).map_err(Error::failed);
    let contents = match kind {
        ELF => executable.elf(&toolchain()?).map_err(Error::failed)?,
        "asm" => executable.assembly(&toolchain()?).map_err(Error::failed)?.into(),
        "c" => kernel.to_c().into(),
        _ => return Err(Error::refused(format!("Gemmini cannot emit {kind:?}"))),
    };
    Ok(Artifact {
        contents: contents.into(),
        layers: layers(&kernel),
        console_names: merlin_codegen::console_names(&job.program),
        notes: serde_json::json!(Landmarks::of(&kernel, job.samples.len())),
    })
}

fn layers(kernel: &Kernel) -> Vec<Layer> {
    let layer = |layer: &merlin_codegen::Layer| {
        let (placement, reason) = match &layer.placement {
            merlin_codegen::Placement::Accelerator => (Placement::Accelerator, None),
            merlin_codegen::Placement::Host { reason } => (Placement::Host, Some(reason.clone())),
        };
        Layer { command: layer.command, placement, reason }
    };
    kernel.layers.iter().map(layer).collect()
}
