//! Runs the float model once on each sample, and keeps statistics of the values that may be put on a grid.

use crate::Job;
use crate::evaluate::{self, Evaluator};
use crate::network::{Network, is_product, rounds_once};
use crate::statistics::{Elements, Statistics};
use merlin_buffer::{DType, Tensor};
use merlin_import::ImportError;
use merlin_import::onnx::proto::{Graph, ValueInfo};
use std::collections::BTreeMap;
use std::path::Path;

/// The first samples are compared afterwards: as many as stay within these, but at least two.
const MOST_COMPARED_MACS: u64 = 8_000_000_000;
const MOST_COMPARED_BYTES: usize = 32 << 20;

pub type ByName<T> = BTreeMap<String, T>;

pub struct Calibrated {
    pub statistics: ByName<Statistics>,
    /// For each sample that is compared, the model's outputs.
    pub outputs: Vec<ByName<Tensor>>,
}

/// It runs the user's own `graph`, so the outputs would show a mistake in folding or equalising.
pub fn calibrate(
    job: &Job,
    graph: &Graph,
    network: &Network,
    evaluator: &Evaluator,
    progress: &dyn Fn(usize),
) -> Result<Calibrated, ImportError> {
    let (mut statistics, mut graph) = (wanted(job, network), graph.clone());
    graph.output.extend(
        statistics.keys().filter(|name| !network.outputs.contains(name)).map(|name| ValueInfo::new(name, None)),
    );
    let program = evaluator.import(evaluator.around(graph), job.options)?;
    let bytes: usize = job.program.results().iter().map(|name| job.program.type_of(name).bytes()).sum();
    let compared = (MOST_COMPARED_MACS
        / job.program.commands().iter().map(|it| job.program.macs(it)).sum::<u64>().max(1))
    .min((MOST_COMPARED_BYTES / bytes) as u64)
    .max(2);
    let mut outputs = vec![ByName::new(); job.samples.len().min(compared as usize)];
    for (number, sample) in job.samples.iter().enumerate() {
        progress(number);
        evaluate::run(&program, sample, |name, value| {
            statistics.get_mut(name).into_iter().for_each(|statistics| statistics.observe(value));
            if let Some(outputs) = outputs.get_mut(number).filter(|_| network.outputs.iter().any(|it| it == name)) {
                outputs.insert(name.into(), value.clone());
            }
        });
    }
    Ok(Calibrated { statistics, outputs })
}

/// The statistics of a value that no sample made infinite.
pub fn finite<'s>(path: &Path, all: &'s ByName<Statistics>, name: &str) -> Result<&'s Statistics, ImportError> {
    let Some(sample) = all[name].first_not_finite else { return Ok(&all[name]) };
    let error = ImportError::new(path, format!("'{name}' is infinite or NaN on sample {sample}"));
    Err(error.next_step("check the calibration samples and the weights"))
}

fn wanted(job: &Job, network: &Network) -> ByName<Statistics> {
    let mut wanted = ByName::<Statistics>::new();
    for (index, node) in network.nodes.iter().enumerate().filter(|(index, _)| !network.folded.contains(index)) {
        if is_product(node) || rounds_once(node) {
            wanted.entry(node.output[0].clone()).or_default().bounds = Some(network.bounds(index));
        }
        for operand in node.input.iter().take(2).filter(|_| is_product(node)) {
            wanted.entry(operand.clone()).or_default();
        }
        let Some(layer) = network.layers.get(&index) else { continue };
        wanted.entry(node.input[0].clone()).or_default().elements = Some(Elements::default());
        for name in network.partner(index).iter().flat_map(|&next| [&node.output[0], &network.nodes[next].input[0]]) {
            wanted.entry(name.clone()).or_default().channels = Some(layer.channels);
        }
    }
    let is_float = |name: &String| {
        job.program.buffer().tensors.get(name).is_some_and(|it| it.ty.dtype == DType::F32 && it.ty.elements() > 0)
    };
    wanted.retain(|name, _| is_float(name) && !network.constants.contains_key(name));
    wanted
}
