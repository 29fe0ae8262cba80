//! The route for command buffers: each integer product becomes an `aie.device`, and the host does the rest.

mod body;
mod design;
mod driver;
mod tiling;

use crate::dialect;
use merlin_aie_device::Device;
use merlin_aie_emulator::HostCode;
use merlin_buffer::op::Stage;
use merlin_buffer::{DType, Verified};
use merlin_codegen::artifact::artifact;
use merlin_codegen::{Contraction, Executable, Kernel, KernelBuilder, LayerBuilder, Placement, host};
use merlin_plugin::{Artifact, Context, Error, Job, Result, Target};
use std::path::Path;
use tiling::{Product, Tiling};

/// What messages call the module.
const MODULE: &str = "layers.mlir";
/// The types that FIFOs carry to the multipliers, narrowest first.
const OPERAND_TYPES: [DType; 3] = [DType::I8, DType::I16, DType::I32];
/// Those that a finisher can saturate an i32 to.
const RESULT_TYPES: [DType; 5] = [DType::I8, DType::U8, DType::I16, DType::U16, DType::I32];

/// An executable for this machine, which emulates the devices.
pub fn compile(context: &Context, job: &Job) -> Result<Artifact> {
    let (kernel, array) = split(context.target, &job.program)?;
    let prelude = format!("#include \"aie_host.h\"\n\n{}", array.launchers);
    let write = |folder: &Path| Executable::new(&kernel, &job.program, &job.samples).write_hosted(folder, &prelude);
    let executable = merlin_aie_emulator::build(context, &array.designs.concat(), HostCode::C(&write))?;
    Ok(artifact(&kernel, job, executable, []))
}

/// The devices, in the order of their layers.
pub fn module(target: &Target, job: &Job) -> Result<Artifact> {
    let (kernel, array) = split(target, &job.program)?;
    if array.designs.is_empty() {
        return Err(Error::refused(
            "no layer runs on the array, so there is no aie.device to show; without «emit», the report says why",
        ));
    }
    let text = dialect::custom_form(target, Path::new(MODULE), &array.designs.concat())?;
    Ok(artifact(&kernel, job, text.into(), []))
}

/// What the array has been given so far.
struct Array {
    device: Device,
    designs: Vec<String>,
    /// The C that runs each design.
    launchers: String,
}

fn split(target: &Target, program: &Verified) -> Result<(Kernel, Array)> {
    let mut array = Array { device: Device::of(target)?, designs: Vec::new(), launchers: String::new() };
    let kernel = KernelBuilder::new(program, Vec::new()).build("kernel", |layer| match array.take(layer) {
        Ok(()) => Ok(Placement::Accelerator),
        Err(reason) => host::compile(layer).map(|()| Placement::Host { reason }),
    });
    Ok((kernel.map_err(Error::refused)?, array))
}

impl Array {
    /// The error says why the layer stays on the host. Nothing has then been written.
    fn take(&mut self, layer: &mut LayerBuilder) -> std::result::Result<(), String> {
        let (program, command) = (layer.program(), layer.command);
        let op = Contraction::of(program, command).ok_or("the array takes only matmuls and convolutions")?;
        if op.groups > 1 {
            return Err("the array takes no grouped convolution".into());
        }
        let lhs = operand_type(program.type_of(op.input).dtype, &[op.zero_points.lhs])?;
        let rhs = operand_type(program.type_of(op.weights).dtype, &op.zero_points.rhs)?;
        let pool = op.epilogue.iter().position(|stage| matches!(stage, Stage::MaxPool { .. } | Stage::Rescale(_)));
        let (stages, left_over) = op.epilogue.split_at(pool.unwrap_or(op.epilogue.len()));
        let result = program.type_of(&command.dst).dtype;
        let finishes = left_over.is_empty() && RESULT_TYPES.contains(&result);

        let batches = if op.batched_weights { op.batch } else { 1 };
        let rows = op.batch / batches * op.positions[0] * op.positions[1];
        let vectors = stages.iter().filter(|stage| design::has_vector(stage)).count();
        let result = if finishes { result } else { DType::I32 };
        let product = Product { batches, rows, depth: op.depth(), columns: op.filters, lhs, rhs, result, vectors };
        let number = self.designs.len();
        let tiling = Tiling::new(&self.device, product, &format!("matmul{number}"))
            .ok_or("not even the smallest blocks fit the contract's tile memory and DMA channels")?;

        self.designs.push(design::design(&self.device, &tiling, stages));
        self.launchers += &driver::launcher(&tiling, number);
        let bytes = batches * rows * op.filters * result.size();
        let sums = if finishes { layer.result() } else { layer.scratch("sums", bytes) };
        driver::drive(layer, &op, (&tiling, number), stages, &sums);
        if !finishes {
            host::finish_sums(layer, sums, op.sums_shape(), DType::I32, left_over);
        }
        Ok(())
    }
}

/// The narrowest type for every value less any of the zero points. Sums wrap, so i32 always serves.
fn operand_type(dtype: DType, zero_points: &[i32]) -> std::result::Result<DType, String> {
    let refusal = || format!("the cores multiply integers, not {dtype}; quantize the model");
    let (low, high) = dtype.range().filter(|_| !dtype.is_float()).ok_or_else(refusal)?;
    let [least, most] =
        [zero_points.iter().min(), zero_points.iter().max()].map(|point| i64::from(*point.unwrap_or(&0)));
    let holds = |narrow: &DType| narrow.range().is_some_and(|(floor, top)| floor <= low - most && high - least <= top);
    Ok(OPERAND_TYPES.into_iter().find(holds).unwrap_or(DType::I32))
}
