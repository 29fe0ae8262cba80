//! Chooses instructions for each layer of a model.

use merlin_buffer::passes::Pass;
use merlin_buffer::{DType, Verified};
use merlin_codegen::ir::{Argument, Instruction};
use merlin_codegen::{Contraction, Kernel, KernelBuilder, LayerBuilder, Placement, host};
use merlin_plugin::Error;

// Each instruction has an op in dialect/src/Dialect.td and a meaning in device.rs. Add yours here.

/// The dot product of two registers, which hold eight signed bytes each.
const DOT: Instruction = Instruction { op: "old_npu.dot", custom: 0, funct: 0 };

/// The rewrites that come before `kernel`. Leave out any that would hide what you want to recognise.
pub fn passes() -> Vec<String> {
    Pass::standard().iter().map(Pass::to_string).collect()
}

pub fn kernel(program: &Verified) -> Result<Kernel, Error> {
    let entry = "old_npu_kernel";
    let kernel = KernelBuilder::new(program, Vec::new()).build(entry, |layer| match accelerate(layer) {
        Ok(()) => Ok(Placement::Accelerator),
        Err(reason) => host::compile(layer).map(|()| Placement::Host { reason }),
    });
    kernel.map_err(Error::refused)
}

/// Writes a layer's code, or writes nothing and says why the plain CPU must run it. Reports show that reason.
fn accelerate(layer: &mut LayerBuilder) -> Result<(), String> {
    // Recognise the layers that your own instruction computes here, from `layer.command.op`.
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
