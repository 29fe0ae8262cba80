//! The Radiance target: Muon's SIMT cores, and a block-scaled Gemmini in their shared memory.

mod builtin;
mod cyclotron;

use merlin_buffer::passes::{Accuracy, Pass, forms};
use merlin_codegen::{Toolchain, artifact};
use merlin_contracts::{CONCEPTS_FILE, CONTRACT_FILE, RESIDUAL_FILE};
use merlin_plugin::external::{self, COMMAND, Simulator};
use merlin_plugin::{
    Artifact, Context, Description, Emit, Error, Execution, Job, OwnPass, Plugin, Result, Run, TargetOption,
};
use merlin_radiance_compiler::{self as compiler, Executable};
use merlin_radiance_lowering as lowering;

const BUILTIN: &str = "builtin";
const TIMING: &str = "timing";
/// The C that stock LLVM is given, to read.
const SOURCE: &str = "muon.c";

/// The home's data, for a host that bundles it.
pub const HOME_FILES: &[(&str, &str)] = &[
    (CONTRACT_FILE, include_str!("../../contracts/target_contract.yaml")),
    (RESIDUAL_FILE, include_str!("../../contracts/residual.yaml")),
    (CONCEPTS_FILE, include_str!("../../evidence_concepts.yaml")),
    ("AGENT.md", include_str!("../../AGENT.md")),
];

pub struct Radiance;

macro_rules! pass {
    ($name:literal, $accuracy:ident, $rewrite:path) => {
        OwnPass {
            name: $name,
            accuracy: Accuracy::$accuracy,
            rewrite: |_, rewriter| {
                $rewrite(rewriter);
                Ok(())
            },
        }
    };
}

impl Plugin for Radiance {
    const PASSES: &[OwnPass] = &[
        pass!("split-pools", Exact, lowering::split_pools),
        pass!("scale-by-blocks", Precision, lowering::scale_by_blocks),
        pass!("narrow-doubles", Precision, lowering::narrow_doubles),
    ];

    fn describe(_: &Context) -> Result<Description> {
        let help = "whether the simulator estimates cycles; on by default".into();
        Ok(Description {
            artifact: artifact::EXECUTABLE.into(),
            emits: vec![SOURCE.into()],
            simulators: [BUILTIN, cyclotron::NAME, COMMAND].map(String::from).into(),
            passes: Pass::standard().into_iter().chain([Pass::FuseMultiplyAdd]).map(|pass| pass.to_string()).collect(),
            keeps: vec![forms::SCALED.into()],
            options: vec![
                TargetOption { name: TIMING.into(), help, choices: vec!["on".into(), "off".into()] },
                external::rtl_option(),
            ],
            ..Description::default()
        })
    }

    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        let built = build(context, &request.job)?;
        Ok(artifact::artifact(&built.kernel, &request.job, built.source.into(), []))
    }

    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        let built = build(context, &job)?;
        // With notes, any status but 0 from another simulator is a failure.
        Ok(Artifact {
            inputs: built.input_offsets,
            notes: true.into(),
            ..artifact::artifact(&built.kernel, &job, built.elf, [])
        })
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        let is_timed = context.target.options.get(TIMING).is_none_or(|switch| switch != "off");
        match run.simulator.split_once(':').unwrap_or((&run.simulator, "")) {
            (BUILTIN, "") => builtin::run(context, &run, is_timed),
            (cyclotron::NAME, "") => cyclotron::run(context, &run.artifact, is_timed),
            (COMMAND, template) => Simulator::from_template(context, template)?.run(context, &run.artifact),
            _ => Err(Error::refused(format!(
                "there is no simulator {:?}; only `{COMMAND}:` takes an argument",
                run.simulator
            ))),
        }
    }
}

fn build(context: &Context, job: &Job) -> Result<Executable> {
    let toolchain = Toolchain::find(context.target.llvm_directory.as_deref()).map_err(Error::failed)?;
    Executable::build(&job.program, &job.samples, &toolchain).map_err(|error| match error {
        compiler::Error::Layer(_) | compiler::Error::TooLarge(_) => Error::refused(error),
        compiler::Error::Unsuitable { .. } | compiler::Error::Toolchain(_) => Error::failed(error),
    })
}
