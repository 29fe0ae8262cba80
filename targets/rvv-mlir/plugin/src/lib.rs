//! The RVV target: a CPU whose vector unit stands in the accelerator's place.

mod elsewhere;
mod instance;

use merlin_buffer::DType;
use merlin_codegen::{Claim, Contraction, CpuFeature, Decline, Kernel, KernelBuilder, Offer, Unit};
use merlin_codegen::{Need, Placement, Property, Record, artifact, host};
use merlin_contracts::{CONCEPTS_FILE, CONTRACT_FILE, RESIDUAL_FILE};
use merlin_plugin::{Artifact, Context, Description, Emit, Error, Execution, Job, Plugin, Result, Run, Target};
use merlin_testbed::VectorCore;
use merlin_vector::Vectors;

const ENTRY: &str = "rvv_kernel";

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
        let latency = VectorCore::with_vlen(instance::USUAL_VLEN).timing().memory_latency;
        Ok(Description {
            passes: merlin_vector::passes().iter().map(ToString::to_string).collect(),
            ..merlin_testbed::description_with(&elsewhere::NAMES, instance::options(), latency)
        })
    }

    fn emit(context: &Context, request: Emit) -> Result<Artifact> {
        let vectors = instance::vectors_for(context.target, &request.job.program)?;
        artifact::emit(context.target, &kernel(context.target, &request.job, vectors)?, &request)
    }

    fn compile(context: &Context, job: Job) -> Result<Artifact> {
        let (target, vectors) = (context.target, instance::vectors_for(context.target, &job.program)?);
        // An impossible datapath is refused before the work, and not after it.
        instance::board(target)?;
        let mut record = record(vectors);
        // Code that leaves a unit alone runs with it or without.
        record.properties.retain(|property| !["off", "none"].contains(&property.value.as_str()));
        merlin_testbed::compile_for(&record, target, vectors.cpu(), &job, || kernel(target, &job, vectors))
    }

    fn run(context: &Context, run: Run) -> Result<Execution> {
        let (vectors, board) = (instance::vectors(context.target)?, instance::board(context.target)?);
        let named = |name: &str| {
            let simulator = elsewhere::simulator(name, vectors.vlen)?;
            let refusal = format!("{name} has no matrix unit; use the built-in simulator, or «set matrix=none»");
            Some(if vectors.matrix.is_some() { Err(Error::refused(refusal)) } else { Ok(simulator) })
        };
        merlin_testbed::run_on(&record(vectors), &board, context, &run, named)
    }
}

/// Only executables carry it: a firmware may hold libraries for several VLENs, and choose one as it runs.
fn record(Vectors { vlen, matrix, zvfh, .. }: Vectors) -> Record {
    let mut properties = vec![
        Property::new("vlen", vlen, Need::AtLeast),
        Property::switch("zvfh", zvfh),
        Property::new("matrix", instance::name_of(matrix), Need::Same),
    ];
    properties.extend(matrix.map(|_| Property::new("matrix_vlen", vlen, Need::Same)));
    Record::new("RVV", properties)
}

fn kernel(target: &Target, job: &Job, vectors: Vectors) -> Result<Kernel> {
    let builder = KernelBuilder::new(&job.program, Vec::new()).sharing_functions();
    if instance::wants_plain_loops(target) {
        let placement = Placement::Host { reason: "--set kernels=plain leaves vectorising to clang".into() };
        let kernel = builder.build(ENTRY, |layer| host::compile(layer).map(|()| placement.clone()));
        return Ok(Kernel { cpu: vectors.left_to_llvm(), ..kernel.map_err(Error::refused)? });
    }
    let unit = WithinContract { vectors, multiplies: instance::multiplies(target)? };
    Ok(Kernel { cpu: vectors.cpu(), ..builder.offloading_to(&unit).compile(ENTRY).map_err(Error::refused)? })
}

/// The vector unit, less the contractions that the home's contract does not give it. Those stay scalar.
struct WithinContract<F> {
    vectors: Vectors,
    multiplies: F,
}

impl<F: Fn(DType) -> bool> Unit for WithinContract<F> {
    fn claim<'a>(&'a self, offer: Offer<'_, 'a>) -> std::result::Result<Claim<'a>, Decline> {
        match Contraction::of(offer.program, offer.command).map(|op| offer.program.type_of(op.input).dtype) {
            Some(dtype) if !(self.multiplies)(dtype) => {
                Err(Decline::cannot(format!("the contract claims no {dtype} contraction")))
            }
            _ => self.vectors.claim(offer),
        }
    }
}
