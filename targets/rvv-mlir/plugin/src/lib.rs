//! The RVV target: its compiler and the simulator's vector core behind the plugin table.

mod elsewhere;
mod instance;
mod vector_core;

pub use vector_core::Core;

use merlin_codegen::{Kernel, Need, Property, Record, artifact};
use merlin_contracts::{CONCEPTS_FILE, CONTRACT_FILE, RESIDUAL_FILE};
use merlin_plugin::{Artifact, Context, Description, Emit, Error, Execution, Job, Plugin, Result, Run, Target};
use merlin_rvv_compiler as compiler;
use merlin_testbed::SIMULATOR;

/// The home's data, for a host that bundles it.
pub const HOME_FILES: &[(&str, &str)] = &[
    (CONTRACT_FILE, include_str!("../../contracts/target_contract.yaml")),
    (RESIDUAL_FILE, include_str!("../../contracts/residual.yaml")),
    (CONCEPTS_FILE, include_str!("../../evidence_concepts.yaml")),
    ("AGENT.md", include_str!("../../AGENT.md")),
];

pub struct Rvv;

impl Plugin for Rvv {
    fn describe(_: &Context) -> Result<Description> {
        Ok(Description {
            artifact: artifact::EXECUTABLE.into(),
            emits: artifact::EMITS.map(String::from).into(),
            simulators: [SIMULATOR].into_iter().chain(elsewhere::NAMES).map(String::from).collect(),
            passes: compiler::passes().iter().map(ToString::to_string).collect(),
            options: instance::options(),
            links_kernels: true,
            ..Description::default()
        })
    }

    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        artifact::emit(context.target, &kernel(context.target, &request.job)?, &request)
    }

    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        let (target, vlen) = (context.target, instance::core(context.target)?.vlen);
        match &job.kernel {
            Some(kernel) => merlin_testbed::link_foreign_for(&record(vlen), target, compiler::cpu(vlen), kernel, &job),
            None => merlin_testbed::executable_for(&record(vlen), target, &kernel(target, &job)?, &job),
        }
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        let core = instance::core(context.target)?;
        merlin_testbed::check_hardware(&record(core.vlen), &run.artifact.contents)?;
        if run.simulator != SIMULATOR {
            return elsewhere::simulator(context, &run.simulator, core.vlen)?.run(context, &run.artifact);
        }
        merlin_testbed::run(&core, context, &run)
    }
}

/// Only executables carry it: a firmware may hold libraries for several VLENs, and choose one as it runs.
fn record(vlen: usize) -> Record {
    Record::new("RVV", [Property::new("vlen", vlen, Need::AtLeast)])
}

fn kernel(target: &Target, job: &Job) -> Result<Kernel> {
    let vlen = instance::core(target)?.vlen;
    let kernel = if instance::wants_plain_loops(target) {
        compiler::compile_plainly(&job.program, vlen)
    } else {
        compiler::compile(&job.program, vlen, &instance::multiplies(target)?)
    };
    kernel.map_err(Error::refused)
}
