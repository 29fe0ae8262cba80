//! Chooses instructions for each layer of a model.

mod mover;

use merlin_buffer::passes::Pass;
use merlin_buffer::{DType, Verified};
use merlin_codegen::ir::{Argument, Instruction};
use merlin_codegen::{Contraction, Kernel, KernelBuilder, LayerBuilder, Placement, host};
use merlin_plugin::Error;
use mover::Move;

// Each instruction has an op in dialect/src/Dialect.td and a meaning in device.rs. Those that move data are in `mover`.

/// The dot product of two registers, which hold eight signed bytes each.
const DOT: Instruction = Instruction { op: "toy.dot", custom: 0, funct: 0 };

/// Merlin's standard passes, less the two that would merge a transpose into the loops around it.
pub fn passes() -> Vec<String> {
    let keeps_transposes = |pass: &Pass| !matches!(pass, Pass::PropagateLayouts | Pass::FuseMaps);
    Pass::standard().into_iter().filter(keeps_transposes).map(|pass| pass.to_string()).collect()
}

pub fn kernel(program: &Verified) -> Result<Kernel, Error> {
    let entry = "toy_kernel";
    let kernel = KernelBuilder::new(program, Vec::new()).build(entry, |layer| match accelerate(layer) {
        Ok(()) => Ok(Placement::Accelerator),
        Err(reason) => host::compile(layer).map(|()| Placement::Host { reason }),
    });
    kernel.map_err(Error::refused)
}

/// Writes a layer's code, or writes nothing and says why the plain CPU must run it. Reports show that reason.
fn accelerate(layer: &mut LayerBuilder) -> Result<(), String> {
    if let Some(movement) = Move::of(layer.program(), layer.command) {
        movement.compile(layer);
        return Ok(());
    }
    let Some(contraction) = Contraction::of(layer.program(), layer.command) else {
        return Err("there is no instruction for this op".into());
    };
    // Merlin lays a matmul or convolution out as rows of bytes, and asks for the dot product of eight at a time.
    host::by_dot_products(layer, &contraction, 8, |code, addresses| {
        let registers = addresses.map(|address| {
            let bytes = code.read_element(DType::I64, address);
            Argument::Index(code.index_of(bytes))
        });
        code.instruction_with_result(DOT, registers, DType::I32)
    })
}
