//! The AIE target: C++ and command buffers both become `aie.device` modules, which are emulated on this machine.

mod dialect;
mod matmul;
mod source;

pub use dialect::DIALECT;

use merlin_buffer::passes::Pass;
use merlin_contracts::{CONCEPTS_FILE, CONTRACT_FILE, RESIDUAL_FILE};
use merlin_plugin::{
    Artifact, Claim, Context, Description, Emit, Error, Execution, Job, Plugin, Result, Run, Source, Translation,
};

/// The home's data, for a host that bundles it.
pub const HOME_FILES: &[(&str, &str)] = &[
    (CONTRACT_FILE, include_str!("../../contracts/target_contract.yaml")),
    (RESIDUAL_FILE, include_str!("../../contracts/residual.yaml")),
    (CONCEPTS_FILE, include_str!("../../evidence_concepts.yaml")),
    ("AGENT.md", include_str!("../../AGENT.md")),
];

/// The one kind of file that is made besides the executable.
const MLIR: &str = "mlir";

pub struct Aie;

impl Plugin for Aie {
    fn describe(_: &Context) -> Result<Description> {
        Ok(Description {
            artifact: merlin_codegen::artifact::EXECUTABLE.into(),
            emits: vec![MLIR.into()],
            claims: source::EXTENSIONS.map(String::from).into(),
            simulators: vec!["builtin".into()],
            // The tiles take u8 as it is, and restating it would leave the CPU a map to undo that.
            passes: Pass::standard().iter().filter(|&&pass| pass != Pass::SignBytes).map(Pass::to_string).collect(),
            ..Description::default()
        })
    }

    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        matmul::module(context.target, &request.job)
    }

    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        matmul::compile(context, &job)
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        if run.timeline {
            return Err(Error::refused("the AIE emulator has no model of time; drop «trace»"));
        }
        merlin_aie_emulator::run(context, &run.artifact.contents)
    }

    fn claim(_: &Context, _: Source) -> Result<Claim> {
        Ok(source::claim())
    }

    fn translate(context: &Context, request: Translation) -> Result<Artifact> {
        source::translate(context, &request)
    }

    fn reference(context: &Context, source: Source) -> Result<Execution> {
        source::reference(context, &source)
    }
}
