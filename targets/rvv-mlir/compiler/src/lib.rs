//! Compiles a lowered command buffer for a RISC-V core with a vector unit (RVV 1.0).
//!
//! Contractions and loop nests each have a scheduler. What those decline runs in scalar loops.

mod contraction;
mod maps;
pub mod vector;

pub use vector::cpu;

use merlin_buffer::passes::Pass;
use merlin_buffer::{DType, Verified};
use merlin_codegen::{Contraction, Cpu, Kernel, KernelBuilder, LayerBuilder, Placement, Refusal, host};

const ENTRY: &str = "rvv_kernel";

/// The lengths of a vector register, in bits, that code can be tuned for.
pub const VLENS: [usize; 4] = [128, 256, 512, 1024];

/// The host's passes that suit a vector unit, in order.
pub fn passes() -> Vec<Pass> {
    [Pass::standard(), vec![Pass::FuseMultiplyAdd]].concat()
}

/// The code is right at `vlen`, which is one of [`VLENS`], and at any greater length.
/// `multiplies` says whether the home's contract gives the vector unit contractions on operands of a type.
pub fn compile(program: &Verified, vlen: usize, multiplies: &dyn Fn(DType) -> bool) -> Result<Kernel, Refusal> {
    build(program, cpu(vlen), |layer| vectorise(layer, vlen, multiplies))
}

/// The baseline: the loops that any target's CPU runs, for clang to vectorise as it can.
pub fn compile_plainly(program: &Verified, vlen: usize) -> Result<Kernel, Refusal> {
    let cpu = Cpu { tune: "spacemit-x60", level: 3, auto_vectorise: true, ..cpu(vlen) };
    build(program, cpu, |_| Err("--set kernels=plain leaves vectorising to clang".into()))
}

fn build(
    program: &Verified,
    cpu: Cpu,
    schedule: impl Fn(&mut LayerBuilder) -> Result<(), String>,
) -> Result<Kernel, Refusal> {
    let kernel = KernelBuilder::new(program, Vec::new()).build(ENTRY, |layer| match schedule(layer) {
        Ok(()) => Ok(Placement::Accelerator),
        Err(reason) => host::compile(layer).map(|()| Placement::Host { reason }),
    })?;
    Ok(Kernel { cpu, ..kernel }.sharing_functions())
}

/// Schedules the layer on the vector unit, or says why not without having written anything.
fn vectorise(layer: &mut LayerBuilder, vlen: usize, multiplies: &dyn Fn(DType) -> bool) -> Result<(), String> {
    let Some(op) = Contraction::of(layer.program(), layer.command) else {
        return maps::compile(layer, vlen);
    };
    let dtype = layer.program().type_of(op.input).dtype;
    if !multiplies(dtype) {
        return Err(format!("the contract claims no {dtype} contraction"));
    }
    contraction::compile(layer, &op, vlen)
}
