//! Turns a float ONNX model into a QDQ one with symmetric int8 values.
//!
//! This crate knows no target, and no operator's arithmetic: the importer and the reference run every node.

mod agreement;
mod evaluate;
mod fields;
mod layer;
mod network;
mod scale;
mod sweep;
mod values;
mod writer;

pub use agreement::{Agreement, Top1};

use bytes::Bytes;
use evaluate::{Activations, Evaluator};
use merlin_buffer::{Tensor, Verified};
use merlin_import::onnx::{self, proto};
use merlin_import::{ImportError, Options, file};
use network::Network;
use std::path::Path;
use sweep::Sweep;
use writer::Writer;

/// `DequantizeLinear` has an axis from this opset on.
const PER_CHANNEL_OPSET: i64 = 13;

pub struct Job<'a> {
    pub path: &'a Path,
    /// The same model as imported, which shows that it is well formed.
    pub program: &'a Verified,
    /// At least one sample, each with a value for every input of `program`.
    pub samples: &'a [Vec<Tensor>],
    /// Whether weights get a scale for each output channel.
    pub per_channel: bool,
}

pub struct Quantized {
    /// An ONNX file that needs no other.
    pub model: Bytes,
    /// How many convolutions and matrix products are now in int8.
    pub products: usize,
    /// Of `model` itself, on the calibration samples.
    pub outputs: Vec<Agreement>,
}

/// `progress` hears how many steps are done, and how many there are.
pub fn quantize(job: &Job, progress: &dyn Fn(usize, usize)) -> Result<Quantized, ImportError> {
    let bytes = file::read(job.path, file::BINARY_LIMIT).map_err(|error| ImportError::new(job.path, error))?;
    let bytes = Bytes::from(bytes);
    let (shell, graph) = decode(job, bytes.clone())?;
    let evaluator = Evaluator { path: job.path, shell: &shell };
    let column = |index: usize| job.samples.iter().map(|sample| sample[index].clone()).collect();
    let inputs: Activations = job.program.inputs().iter().cloned().zip((0..).map(column)).collect();

    let network = Network::new(&graph, job.program, &evaluator)?;
    let mut sweep = Sweep::new(network, Writer::new(bytes.clone(), &graph), &inputs, &evaluator, job.per_channel);
    for index in 0..graph.node.len() {
        progress(index, graph.node.len());
        sweep.visit(index)?;
    }
    let Sweep { network, writer, products, .. } = sweep;
    if products == 0 {
        let error = ImportError::new(job.path, "it has no f32 convolution or matrix product to quantise");
        return Err(error.next_step("give the model as exported in float32"));
    }
    let model = writer.finish(shell.ir_version, &graph, &network.constants);

    let input_shapes = inputs.iter().map(|(name, samples)| (Some(name.clone()), samples[0].shape().to_vec())).collect();
    let options = Options { input_shapes, ..Options::default() };
    let run = |file| {
        evaluator.import(onnx::decode(job.path, file)?, &options).map(|program| evaluate::run(&program, &inputs))
    };
    // The user's own file, since the sweep's values would hide a mistake in folding or equalising.
    let results = run(bytes)?.into_iter().zip(run(model.clone())?);
    let outputs = network.outputs.iter().zip(results).map(|(name, (float, found))| Agreement::of(name, &float, &found));
    Ok(Quantized { model, products, outputs: outputs.collect() })
}

/// The model without its graph, and the graph.
fn decode(job: &Job, bytes: Bytes) -> Result<(proto::Model, proto::Graph), ImportError> {
    let mut model = onnx::decode(job.path, bytes)?;
    let graph = model.graph.take().unwrap_or_default();
    let is_quantised = |op_type: &str| op_type.ends_with("uantizeLinear") || op_type.starts_with("QLinear");
    if let Some(node) = graph.node.iter().find(|node| is_quantised(&node.op_type)) {
        let error = ImportError::new(job.path, format!("it is quantised already: it has a {}", node.op_type));
        return Err(error.next_step("compile it as it is, or give the float model"));
    }
    if let Some(node) = graph.node.iter().find(|node| node.kind() != "Constant" && writer::has_external_data(node)) {
        let cause = format!("the {} '{}' holds a tensor whose data is in another file", node.op_type, node.name);
        return Err(ImportError::new(job.path, cause).next_step("save the model as one file"));
    }
    if let Some(opset) = model.opset(proto::is_standard).filter(|&opset| job.per_channel && opset < PER_CHANNEL_OPSET) {
        let error = ImportError::new(job.path, format!("opset {opset} has no per-channel scales"));
        return Err(error.next_step(format!("export the model with opset {PER_CHANNEL_OPSET} or later")));
    }
    Ok((model, graph))
}
