//! The Gemmini target: its compiler and its device model behind the plugin table.

mod claims;
mod facts;
mod foreign;
mod simulate;

use merlin_buffer::passes::Pass;
use merlin_codegen::{Kernel, artifact};
use merlin_contracts::{CONCEPTS_FILE, CONTRACT_FILE, FACTS_FILE, RESIDUAL_FILE};
use merlin_plugin::{Artifact, Context, Description, Emit, Error, Execution, Job, Plugin, Result, Run, TargetOption};
use simulate::Landmarks;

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
    fn describe(_: &Context) -> Result<Description> {
        let dim = TargetOption {
            name: "dim".into(),
            help: "the side of the systolic array; the memories keep their bytes".into(),
            choices: facts::DIMS.map(|dim| dim.to_string()).into(),
        };
        Ok(Description {
            artifact: artifact::EXECUTABLE.into(),
            emits: artifact::EMITS.map(String::from).into(),
            simulators: vec![simulate::NAME.into()],
            passes: Pass::standard().iter().chain([&Pass::TabulatePairs]).map(Pass::to_string).collect(),
            options: vec![dim],
            links_kernels: true,
            ..Description::default()
        })
    }

    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        artifact::emit(context.target, &kernel(context, &request.job)?, &request)
    }

    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        if let Some(kernel) = &job.kernel {
            return foreign::link(context, &job, kernel);
        }
        let kernel = kernel(context, &job)?;
        let notes = serde_json::json!(Landmarks::of(&kernel, job.samples.len()));
        Ok(Artifact { notes, ..artifact::executable(context.target, &kernel, &job)? })
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        if run.simulator != simulate::NAME {
            return Err(Error::refused(format!("there is no simulator {:?}; use {}", run.simulator, simulate::NAME)));
        }
        simulate::run(&facts::hardware(context.target)?, &run.artifact, context.host)
    }
}

fn kernel(context: &Context, job: &Job) -> Result<Kernel> {
    let hardware = facts::hardware(context.target)?;
    merlin_gemmini_compiler::compile(&job.program, &hardware, claims::claims(context.target)?).map_err(Error::refused)
}
