//! Turns a float ONNX model into a QDQ one with symmetric int8 values, or 8-bit floats.
//!
//! This crate knows no target and no operator's arithmetic. The importer turns the nodes into commands, which it runs.

mod agreement;
mod blocks;
mod calibrate;
mod evaluate;
mod fields;
mod float8;
mod layer;
mod network;
mod products;
mod scale;
mod statistics;
mod sweep;
mod upgrade;
mod values;
mod writer;

pub use agreement::{Agreement, Top1};

use bytes::Bytes;
use calibrate::{ByName, Calibrated};
use evaluate::Evaluator;
use merlin_buffer::{DType, Tensor, Verified};
use merlin_import::onnx::{self, proto};
use merlin_import::{ImportError, Options, file};
use network::{Network, is_product};
use std::path::Path;
use sweep::Sweep;
use upgrade::{BLOCKS_IR_VERSION, BLOCKS_OPSET, FLOAT8_IR_VERSION, FLOAT8_OPSET, OLDEST_UPGRADED};
use writer::Writer;

/// `DequantizeLinear` exists from this opset on, and has an axis from that.
const OLDEST_OPSET: i64 = 10;
const PER_CHANNEL_OPSET: i64 = 13;

/// What the operands of products become.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Int8,
    /// E4M3.
    Fp8,
    /// E4M3 weights with a power of two for each 32. The target scales the other operand as it runs.
    Mxfp8,
}

pub struct Job<'a> {
    pub path: &'a Path,
    /// The same model as imported, which shows that it is well formed.
    pub program: &'a Verified,
    /// With which it was imported.
    pub options: &'a Options,
    /// At least one sample, each with a value for every input of `program`.
    pub samples: &'a [Vec<Tensor>],
    pub format: Format,
    /// Whether weights get a scale for each output channel.
    pub per_channel: bool,
    /// The nodes that stay in floats. A name that ends in `*` stands for all that start so.
    pub excluded: &'a [String],
}

pub struct Quantized {
    /// An ONNX file that needs no other.
    pub model: Bytes,
    /// How many convolutions and matrix products are now quantised.
    pub products: usize,
    /// Of `model` itself, on the first `compared` calibration samples.
    pub outputs: Vec<Agreement>,
    pub compared: usize,
}

/// `progress` hears how many steps are done, and how many there are.
pub fn quantize(job: &Job, progress: &dyn Fn(usize, usize)) -> Result<Quantized, ImportError> {
    let (bytes, shell, mut graph) = read(job.path)?;
    let opset = shell.opset(proto::is_standard).unwrap_or(FLOAT8_OPSET);
    let too_old = |lack: String, wanted| {
        let error = ImportError::new(job.path, format!("opset {opset} has no {lack}"));
        error.next_step(format!("export the model with opset {wanted} or later"))
    };
    let is_upgraded = opset >= OLDEST_UPGRADED && shell.functions.is_empty();
    let (floats, wanted, wanted_ir) = match job.format {
        Format::Mxfp8 => ("block scales", BLOCKS_OPSET, BLOCKS_IR_VERSION),
        _ => ("8-bit floats", FLOAT8_OPSET, FLOAT8_IR_VERSION),
    };
    match job.format {
        Format::Int8 if job.per_channel && opset < PER_CHANNEL_OPSET => {
            return Err(too_old("per-channel scales".into(), PER_CHANNEL_OPSET));
        }
        Format::Fp8 | Format::Mxfp8 if opset < wanted && !is_upgraded => {
            return Err(too_old(floats.into(), wanted));
        }
        _ => {}
    }
    let places = onnx::order(&graph.node);
    graph.node = places.iter().map(|&place| std::mem::take(&mut graph.node[place])).collect();
    let evaluator = Evaluator { path: job.path, shell: &shell };
    let mut network = Network::new(job, &graph, &evaluator)?;
    let progress = |done| progress(done, job.samples.len());
    let Calibrated { statistics, outputs: expected } =
        calibrate::calibrate(job, &graph, &network, &evaluator, &progress)?;

    let (mut writer, mut ir_version) = (Writer::new(bytes, &graph, &places), shell.ir_version);
    let products = match job.format {
        Format::Int8 => {
            let mut sweep = Sweep::new(&mut network, &mut writer, statistics, &evaluator, job.per_channel);
            (0..graph.node.len()).try_for_each(|index| sweep.visit(index))?;
            sweep.products
        }
        Format::Fp8 | Format::Mxfp8 => {
            for (index, node) in network.nodes.iter_mut().enumerate() {
                let stuck = |why| format!("{floats}, and the {} '{}' cannot move on: {why}", node.op_type, node.name);
                let upgraded = upgrade::upgraded(node, [opset, wanted], job.program, &mut writer);
                if let Some(upgraded) = upgraded.map_err(|why| too_old(stuck(why), wanted))? {
                    *node = upgraded;
                    writer.forget(index);
                }
            }
            writer.raise_opset(&shell, wanted);
            ir_version = ir_version.max(wanted_ir);
            match job.format {
                Format::Mxfp8 => blocks::scale_weights(&mut network, &mut writer),
                _ => float8::Rounder::new(job.path, &mut network, &mut writer, &statistics).run(job.per_channel)?,
            }
        }
    };
    if products == 0 {
        return Err(nothing_to_do(job.path));
    }
    let model = writer.finish(ir_version, &graph, &network.constants);
    drop((graph, network));

    let program = evaluator.import(onnx::decode(job.path, model.clone())?, job.options)?;
    let mut found = vec![ByName::new(); expected.len()];
    for (sample, found) in job.samples.iter().zip(&mut found) {
        evaluate::run(&program, sample, |name, value| _ = found.insert(name.into(), value.clone()));
    }
    let agreement = |name: &String| {
        let [expected, found] =
            [&expected, &found].map(|samples| Vec::from_iter(samples.iter().map(|it| it[name].clone())));
        Agreement::of(name, &expected, &found)
    };
    Ok(Quantized {
        model,
        products,
        outputs: job.program.results().iter().map(agreement).collect(),
        compared: expected.len(),
    })
}

/// Whether [`quantize`] takes this file, as far as can be told without running it.
pub fn accepts(path: &Path) -> bool {
    let Ok((_, _, graph)) = read(path) else { return false };
    let constants = graph.node.iter().flat_map(|node| &node.attribute).flat_map(|attribute| &attribute.t);
    let matrices = graph.initializer.iter().chain(constants).filter(|tensor| tensor.dims.len() > 1);
    let floats = Vec::from_iter(matrices.filter_map(|tensor| tensor.dtype().ok()).filter(|dtype| dtype.is_float()));
    !floats.is_empty() && floats.iter().all(|&dtype| dtype == DType::F32)
}

fn nothing_to_do(path: &Path) -> ImportError {
    let error = ImportError::new(path, "it has no f32 Conv, ConvTranspose, Gemm or MatMul to quantise");
    error.next_step("give the model as exported in float32, before any optimiser fused it")
}

/// The file, its model without the graph, and the graph.
fn read(path: &Path) -> Result<(Bytes, proto::Model, proto::Graph), ImportError> {
    let bytes = Bytes::from(file::read(path, file::BINARY_LIMIT).map_err(|error| ImportError::new(path, error))?);
    let mut model = onnx::decode(path, bytes.clone())?;
    let graph = model.graph.take().unwrap_or_default();
    let is_quantised = |op_type: &str| op_type.ends_with("uantizeLinear") || op_type.starts_with("QLinear");
    if let Some(node) = graph.node.iter().find(|node| is_quantised(&node.op_type)) {
        let error = ImportError::new(path, format!("it is quantised already: it has a {}", node.op_type));
        return Err(error.next_step("compile it as it is, or give the float model"));
    }
    if let Some(node) = graph.node.iter().find(|node| node.kind() != "Constant" && writer::has_external_data(node)) {
        let cause = format!("the {} '{}' holds a tensor whose data is in another file", node.op_type, node.name);
        return Err(ImportError::new(path, cause).next_step("save the model as one file"));
    }
    if !graph.node.iter().any(is_product) {
        return Err(nothing_to_do(path));
    }
    if let Some(opset) = model.opset(proto::is_standard).filter(|&opset| opset < OLDEST_OPSET) {
        let error = ImportError::new(path, format!("opset {opset} has no quantised values"));
        return Err(error.next_step(format!("export the model with opset {PER_CHANNEL_OPSET} or later")));
    }
    Ok((bytes, model, graph))
}
