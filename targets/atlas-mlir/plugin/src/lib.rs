//! The Atlas target: a statically scheduled fp8 NPU beside an RV64 host.

mod board;
mod link;
mod usage;

use merlin_atlas_compiler::{Compiler, Dram};
use merlin_atlas_device::DramTiming;
use merlin_buffer::passes::Accuracy;
use merlin_codegen::{Cpu, Record, artifact};
use merlin_contracts::{CONCEPTS_FILE, CONTRACT_FILE, RESIDUAL_FILE};
use merlin_plugin::{Artifact, Context, Description, Emit, Error, Execution, Job, OwnPass, Plugin, Result, Run};
use merlin_plugin::{Target, TargetOption};

const ENTRY: &str = "atlas_kernel";
/// Atlas's programs as text, and upstream's file of words that needs no host.
const LISTING: &str = "asm";
const STANDALONE: &str = "kernel.S";
const MEMORIES: [(&str, Dram, DramTiming); 2] =
    [("soc", Dram::SOC, DramTiming::SOC), ("ideal", Dram::IDEAL, DramTiming::IDEAL)];

/// The home's data, for a host that bundles it.
pub const HOME_FILES: &[(&str, &str)] = &[
    (CONTRACT_FILE, include_str!("../../contracts/target_contract.yaml")),
    (RESIDUAL_FILE, include_str!("../../contracts/residual.yaml")),
    (CONCEPTS_FILE, include_str!("../../evidence_concepts.yaml")),
    ("AGENT.md", include_str!("../../AGENT.md")),
];

pub struct Atlas;

impl Plugin for Atlas {
    const PASSES: &[OwnPass] = &[OwnPass {
        name: "atlas-arithmetic",
        accuracy: Accuracy::Precision,
        rewrite: |_, rewriter| {
            merlin_atlas_lowering::restate(rewriter);
            Ok(())
        },
    }];

    fn describe(_: &Context) -> Result<Description> {
        let memory = TargetOption {
            name: "memory".into(),
            help: "the DRAM to tune for and to time: the whole chip's, or a line a cycle; soc by default".into(),
            choices: MEMORIES.map(|it| it.0.into()).into(),
        };
        let latency = merlin_sim::Timing::default().memory_latency;
        let mut description = merlin_testbed::description_with(&[], vec![memory], latency);
        description.emits.push(STANDALONE.into());
        Ok(Description { links_kernels: false, ..description })
    }

    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        let (job, (dram, _)) = (&request.job, memory(context.target));
        let compiler = Compiler::new(&job.program, dram);
        let kernel = compiler.kernel(ENTRY).map_err(Error::refused)?;
        let text = match request.kind.as_str() {
            LISTING => compiler.listing(),
            STANDALONE => merlin_atlas_compiler::standalone(&job.program, dram).map_err(|why| {
                Error::refused(format!(
                    "{STANDALONE} runs on Atlas alone, but {why}; «emit lib» has the host's part too"
                ))
            })?,
            _ => return artifact::emit_for(&record(), context.target, &kernel, &request),
        };
        Ok(artifact::artifact(&kernel, job, text.into(), []))
    }

    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        let kernel = || Compiler::new(&job.program, memory(context.target).0).kernel(ENTRY).map_err(Error::refused);
        merlin_testbed::compile_for(&record(), context.target, Cpu::ROCKET, &job, kernel)
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        let board = board::Chip::new(memory(context.target).1, context.host);
        let mut execution = merlin_testbed::run_on(&record(), &board, context, &run, |_| None)?;
        board.attribute(&mut execution, &run.artifact.layers);
        Ok(execution)
    }
}

fn record() -> Record {
    Record::new("Atlas", Vec::new())
}

fn memory(target: &Target) -> (Dram, DramTiming) {
    let is_chosen = |name: &str| target.options.get("memory").is_some_and(|chosen| chosen == name);
    let (_, dram, timing) = MEMORIES.into_iter().find(|it| is_chosen(it.0)).unwrap_or(MEMORIES[0]);
    (dram, timing)
}
