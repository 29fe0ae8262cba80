//! The Gemmini target: its compiler and its device model behind the plugin table.

mod chip;
mod claims;
mod elsewhere;
mod facts;
mod instance;
mod memory;
mod passes;
mod program;
mod record;

pub use chip::Chip;
pub use instance::pass_options;

use merlin_codegen::{Cpu, CpuFeature, Kernel, artifact};
use merlin_contracts::{CONCEPTS_FILE, CONTRACT_FILE, FACTS_FILE, RESIDUAL_FILE};
use merlin_gemmini_compiler::Accelerator;
use merlin_gemmini_judge::Rehearsal;
use merlin_plugin::{
    Artifact, Claim, Context, Description, Emit, Error, Execution, Job, OwnPass, Plugin, Result, Run, Source,
    Translation,
};
use merlin_testbed::{SIMULATOR, VectorCore};
use merlin_vector::Core;

/// The home's data, for a host that bundles it.
pub const HOME_FILES: &[(&str, &str)] = &[
    (CONTRACT_FILE, include_str!("../../contracts/target_contract.yaml")),
    (FACTS_FILE, include_str!("../../contracts/rtl_facts/facts.json")),
    (RESIDUAL_FILE, include_str!("../../contracts/residual.yaml")),
    (CONCEPTS_FILE, include_str!("../../evidence_concepts.yaml")),
    ("AGENT.md", include_str!("../../AGENT.md")),
];

pub struct Gemmini;

impl Plugin for Gemmini {
    const PASSES: &[OwnPass] = &passes::ALL;

    fn describe(_: &Context) -> Result<Description> {
        let latency = merlin_sim::Timing::default().memory_latency;
        Ok(Description {
            claims: vec![program::EXTENSION.into()],
            ..merlin_testbed::description_with(&elsewhere::NAMES, instance::options(), latency)
        })
    }

    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        let kernel = kernel(context, &request.job)?;
        memory::check_kernel(context, &kernel, &request.job.program);
        artifact::emit_for(&record::of_model(context.target)?, context.target, &kernel, &request)
    }

    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        let (target, record) = (context.target, record::of_model(context.target)?);
        let cpu = instance::vectors(target)?.map_or(Cpu::ROCKET, |vectors| vectors.cpu());
        let artifact = merlin_testbed::compile_for(&record, target, cpu, &job, || kernel(context, &job))?;
        memory::check_executable(context, &artifact);
        Ok(artifact)
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        let hardware = instance::hardware(context.target)?;
        // A program with notes has just been compiled, which gave the same warning.
        if run.simulator != SIMULATOR && run.artifact.notes.is_null() {
            memory::check_executable(context, &run.artifact);
        }
        let core = instance::vectors(context.target)?
            .map(|it| VectorCore { is_saturn: it.core == Core::Saturn, ..VectorCore::with_vlen(it.vlen) });
        let named = |name: &str| elsewhere::simulator(context, name, core.map(|core| core.vlen));
        let mut record = record::of(&hardware);
        record.properties.push(record::cpu(core.is_some()));
        merlin_testbed::run_on(&record, &Chip(&hardware, core), context, &run, named)
    }

    fn claim(_: &Context, source: Source) -> Result<Claim> {
        Ok(program::claim(&source))
    }

    fn translate(context: &Context, request: Translation) -> Result<Artifact> {
        program::translate(context, &request)
    }
}

fn kernel(context: &Context, job: &Job) -> Result<Kernel> {
    let hardware = instance::hardware(context.target)?;
    if !hardware.features.dataflows.weight_stationary {
        return Err(Error::refused("this backend emits weight-stationary code, which «set dataflow=os» rules out"));
    }
    let (claims, loops) = (claims::claims(context.target)?, instance::loops(context.target)?);
    let judge = Rehearsal::on(&hardware);
    let (mut accelerator, vectors) =
        (Accelerator::new(&hardware, claims, loops).judged_by(&judge), instance::vectors(context.target)?);
    if let Some(vectors) = vectors {
        accelerator.cpu_cycles = if vectors.core == Core::X60 { [1.0, 1.5, 2.5] } else { [1.5, 3.0, 2.5] };
    }
    accelerator.compile_beside(vectors.as_ref().map(|it| it as _), &job.program).map_err(Error::refused)
}
