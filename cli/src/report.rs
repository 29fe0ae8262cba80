//! What a command found out. Its JSON form is what `--json` prints.

use crate::champion::Identity;
use crate::inputs::Samples;
use crate::labels::Accuracy;
use merlin_buffer::{TensorType, Verified};
use merlin_plugin::{Artifact, Execution, Metrics, Mismatch, Oracle, Placement, Reading, Readings};
use serde::Serialize;
use std::path::Path;

#[derive(Serialize)]
pub struct Report {
    pub status: Status,
    pub target: String,
    /// The champion package that wrote the kernel, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<Identity>,
    pub samples: usize,
    pub generated_inputs: Vec<String>,
    pub outputs: Vec<Output>,
    pub metrics: Metrics,
    pub layers: Vec<Layer>,
    /// What to do about a program whose floats keep all its work on the CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oracle: Option<Oracle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction_classes: Option<Metrics>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatches: Vec<Mismatch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_wrong_layer: Option<WrongLayer>,
    /// Why a mismatch could not be traced to a layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_no_wrong_layer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Accuracy>,
}

/// The earliest layer whose result differs from the reference's, on the first sample that fails.
#[derive(Serialize)]
pub struct WrongLayer {
    pub name: String,
    pub op: &'static str,
    #[serde(flatten)]
    pub mismatch: Mismatch,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Compiled,
    Ran,
    Verified,
    Mismatch,
}

#[derive(Serialize)]
pub struct Output {
    pub name: String,
    /// With a leading axis for a set of samples.
    #[serde(flatten)]
    pub ty: TensorType,
    /// Of the first sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// One for each sample, once the program has run.
    #[serde(skip)]
    pub readings: Vec<Reading>,
}

#[derive(Serialize)]
pub struct Layer {
    pub name: String,
    pub op: &'static str,
    pub placement: Placement,
    pub reason: Option<String>,
    pub macs: u64,
    #[serde(flatten)]
    pub metrics: Metrics,
}

impl Report {
    pub fn compiled(target: &str, program: &Verified, artifact: &Artifact, samples: &Samples) -> Self {
        let layer = |layer: &merlin_plugin::Layer| {
            let command = &program.commands()[layer.command];
            Layer {
                name: command.name().into(),
                op: command.op.kind(),
                placement: layer.placement,
                reason: layer.reason.clone(),
                macs: program.macs(command),
                metrics: Metrics::new(),
            }
        };
        let output = |name: &String| {
            let mut ty = program.type_of(name).clone();
            ty.shape.splice(..0, samples.stacked.then_some(samples.values.len()));
            Output { name: name.clone(), ty, digest: None, readings: Vec::new() }
        };
        let layers: Vec<_> = artifact.layers.iter().map(layer).collect();
        let macs = program.commands().iter().map(|command| program.macs(command)).sum();
        let offloaded =
            layers.iter().filter(|layer| layer.placement == Placement::Accelerator).map(|layer| layer.macs).sum();
        Self {
            status: Status::Compiled,
            target: target.into(),
            package: None,
            samples: samples.values.len(),
            generated_inputs: samples.generated.clone(),
            outputs: program.results().iter().map(output).collect(),
            metrics: [("macs".into(), macs), ("macs_on_accelerator".into(), offloaded)].into(),
            layers,
            advice: None,
            oracle: None,
            instruction_classes: None,
            mismatches: Vec::new(),
            first_wrong_layer: None,
            why_no_wrong_layer: None,
            accuracy: None,
        }
    }

    /// Points to `merlin quantize` if the target declined every product, and they are all in floats.
    pub fn with_advice(mut self, file: &Path, program: &Verified) -> Self {
        let mut products = program.commands().iter().filter(|command| program.macs(command) > 0);
        let in_floats = products.all(|command| program.type_of(command.op.operands()[0]).dtype.is_float());
        let declined = self.layers.iter().any(|layer| layer.macs > 0 && layer.reason.is_some());
        if in_floats && declined && self.metrics.get("macs_on_accelerator") == Some(&0) {
            let is_onnx = file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
            let (step, model) = match is_onnx {
                true => ("Quantise it", file.to_string_lossy()),
                false => ("Export it as ONNX and quantise it", "model.onnx".into()),
            };
            let model = shlex::try_quote(&model).unwrap_or_default();
            self.advice = Some(format!("{step}: merlin quantize {model} --calibrate samples.npy -o int8.onnx"));
        }
        self
    }

    /// Nobody has told us where a package's kernel does its work, so no share is claimed.
    pub fn by_package(mut self, package: Identity) -> Self {
        self.metrics.remove("macs_on_accelerator");
        Self { package: Some(package), ..self }
    }

    /// Adds what a run showed.
    pub fn record(&mut self, execution: Execution, readings: &Readings) {
        self.status = Status::Ran;
        let mut measured = readings.metrics.clone();
        // Off RTL, a program's cycle counter may just count instructions. A simulator that models time says so itself.
        if !execution.oracle.derived_from_rtl {
            measured.remove("cycles");
        }
        measured.extend(execution.metrics);
        if let Some(classes) = execution.instruction_classes.as_ref().filter(|_| self.package.is_some()) {
            measured.insert("accelerator_instructions".into(), classes.values().sum());
        }
        measured.append(&mut self.metrics);
        self.metrics = measured;
        self.oracle = Some(execution.oracle);
        self.instruction_classes = execution.instruction_classes;
        for (layer, metrics) in self.layers.iter_mut().zip(execution.layers) {
            layer.metrics = metrics;
        }
        for (index, output) in self.outputs.iter_mut().enumerate() {
            output.readings = readings.samples.iter().map(|sample| sample[index].clone()).collect();
            output.digest = output.readings.first().map(Reading::digest);
        }
    }
}
