//! What a compile or a run found out. Its JSON form is a promise to scripts.

mod operators;
mod slowness;

pub use operators::Operator;

use crate::approximation::Difference;
use crate::champion::Identity;
use crate::error::{Result, bail};
use crate::inputs::Samples;
use crate::labels::Accuracy;
use merlin_buffer::passes::{Accuracy as PassAccuracy, Lowered};
use merlin_buffer::{Tensor, TensorType};
use merlin_plugin::{
    ACCELERATOR_CYCLES, Artifact, Execution, Metrics, Mismatch, Oracle, Peaks, Placement, Reading, Readings, Timeline,
};
use merlin_registry::certification::Precision;
use serde::Serialize;
use slowness::Work;
use std::collections::BTreeSet;

/// The metric that only RTL or a model of time gives.
pub const CYCLES: &str = "cycles";

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub status: Status,
    pub target: String,
    /// The champion package that wrote the kernel, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<Identity>,
    pub samples: usize,
    pub generated_inputs: Vec<String>,
    /// What was done to each input that did not fit as it was.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub adjusted_inputs: Vec<String>,
    pub outputs: Vec<Output>,
    pub metrics: Metrics,
    /// Whether there are `cycles`, and they come from a model and not from RTL.
    pub cycles_estimated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peaks: Option<Peaks>,
    #[serde(skip)]
    pub timeline: Option<Timeline>,
    pub layers: Vec<Layer>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<Operator>,
    /// The cycles in which the CPU works alone, if the layers were timed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_cycles: Option<u64>,
    /// Whether the target declined every product, and they are all in floats. Quantising the model would help.
    #[serde(skip)]
    pub floats_stay_on_cpu: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oracle: Option<Oracle>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instruction_classes: Option<Metrics>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatches: Vec<Mismatch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hazards: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_wrong_layer: Option<WrongLayer>,
    /// Why a mismatch could not be traced to a layer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why_no_wrong_layer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accuracy: Option<Accuracy>,
    /// For each result, if the user allowed approximation and did not skip the reference.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approximation: Vec<Difference>,
    /// If the target computes in an arithmetic of its own, and the user did not skip the reference.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub precision: Option<Precision>,
}

/// The earliest layer whose result differs from the reference's, on the first sample that fails.
#[derive(Clone, Debug, Serialize)]
pub struct WrongLayer {
    pub name: String,
    pub op: &'static str,
    #[serde(flatten)]
    pub mismatch: Mismatch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Compiled,
    Ran,
    Verified,
    /// The target computed the approximation that the user allowed, or its own arithmetic takes a layer too far.
    Approximate,
    Mismatch,
    /// No value was found wrong, but real hardware could make one so.
    Hazard,
}

#[derive(Clone, Debug, Serialize)]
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
    /// Whether the source prints it, so that the user wants every value.
    #[serde(skip)]
    pub is_printed: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Layer {
    pub name: String,
    /// The model's own, such as `Softmax`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator: Option<String>,
    pub op: &'static str,
    pub placement: Placement,
    /// Why it is left to the CPU, or what slows it on the accelerator.
    pub reason: Option<String>,
    #[serde(skip)]
    pub(crate) work: Work,
    /// The pass that may have moved the layer's values by one step, or by rounding.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inexact: Option<String>,
    /// How far.
    #[serde(skip)]
    pub accuracy: PassAccuracy,
    pub macs: u64,
    #[serde(flatten)]
    pub metrics: Metrics,
    /// The share of the accelerator's peak that the layer's MACs use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilisation: Option<f64>,
    /// The unit that is busy longest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bound: Option<String>,
    #[serde(skip_serializing_if = "Metrics::is_empty")]
    pub busy_cycles: Metrics,
    /// The cycles in which the CPU works alone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_cycles: Option<u64>,
    /// What its time goes to, and what would shorten it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<&'static str>,
}

impl Layer {
    /// What to call its kind.
    pub fn operator_or_op(&self) -> &str {
        self.operator.as_deref().unwrap_or(self.op)
    }

    fn record(&mut self, mut metrics: Metrics) {
        let offloaded = metrics.remove(ACCELERATOR_CYCLES).or((self.placement == Placement::Host).then_some(0));
        self.cpu_cycles = metrics.get(CYCLES).zip(offloaded).map(|(all, offloaded)| all.saturating_sub(offloaded));
        self.metrics = metrics;
    }
}

impl Report {
    pub(crate) fn compiled(target: &str, lowered: &Lowered, artifact: &Artifact, samples: &Samples) -> Self {
        let program = &lowered.program;
        let layer = |layer: &merlin_plugin::Layer| {
            let command = &program.commands()[layer.command];
            let inexact = lowered.inexact.get(&command.dst);
            Layer {
                name: command.name().into(),
                operator: command.operator.clone(),
                op: command.op.kind(),
                placement: layer.placement,
                reason: layer.reason.clone(),
                work: Work::of(program, command),
                inexact: inexact.map(|inexact| inexact.pass.clone()),
                accuracy: inexact.map_or(PassAccuracy::Exact, |inexact| inexact.accuracy),
                macs: program.macs(command),
                metrics: Metrics::new(),
                utilisation: None,
                bound: None,
                busy_cycles: Metrics::new(),
                cpu_cycles: None,
                advice: None,
            }
        };
        let output = |name: &String| {
            let mut ty = program.type_of(name).clone();
            ty.shape.splice(..0, samples.stacked.then_some(samples.values.len()));
            Output { name: name.clone(), ty, digest: None, readings: Vec::new(), is_printed: false }
        };
        let layers: Vec<_> = artifact.layers.iter().map(layer).collect();
        let macs = program.commands().iter().map(|command| program.macs(command)).sum();
        let offloaded =
            layers.iter().filter(|layer| layer.placement == Placement::Accelerator).map(|layer| layer.macs).sum();
        let mut products = program.commands().iter().filter(|command| program.macs(command) > 0);
        let in_floats = products.all(|command| program.type_of(command.op.operands()[0]).dtype.is_float());
        let declined = layers.iter().any(|layer| layer.macs > 0 && layer.reason.is_some());
        Self {
            status: Status::Compiled,
            target: target.into(),
            package: None,
            samples: samples.values.len(),
            generated_inputs: samples.generated.clone(),
            adjusted_inputs: samples.adjustments.clone(),
            outputs: program.results().iter().map(output).collect(),
            metrics: [("macs".into(), macs), ("macs_on_accelerator".into(), offloaded)].into(),
            cycles_estimated: false,
            peaks: None,
            timeline: None,
            layers,
            operators: Vec::new(),
            cpu_cycles: None,
            floats_stay_on_cpu: in_floats && declined && offloaded == 0,
            oracle: None,
            instruction_classes: None,
            mismatches: Vec::new(),
            hazards: Vec::new(),
            first_wrong_layer: None,
            why_no_wrong_layer: None,
            accuracy: None,
            approximation: Vec::new(),
            precision: None,
        }
    }

    /// Nobody has told us where a package's kernel does its work, so no share is claimed.
    pub(crate) fn by_package(mut self, package: Identity) -> Self {
        self.metrics.remove("macs_on_accelerator");
        Self { package: Some(package), ..self }
    }

    /// Adds what a run showed.
    pub(crate) fn record(&mut self, execution: Execution, readings: &Readings) {
        self.status = if execution.hazards.is_empty() { Status::Ran } else { Status::Hazard };
        self.hazards = execution.hazards;
        let mut measured = readings.metrics.clone();
        // Off RTL, a program's cycle counter may just count instructions. A simulator that models time says so itself.
        if !execution.oracle.derived_from_rtl {
            measured.remove(CYCLES);
        }
        measured.extend(execution.metrics);
        measured.remove(ACCELERATOR_CYCLES);
        if let Some(classes) = execution.instruction_classes.as_ref().filter(|_| self.package.is_some()) {
            measured.insert("accelerator_instructions".into(), classes.values().sum());
        }
        measured.append(&mut self.metrics);
        self.metrics = measured;
        self.cycles_estimated = self.metrics.contains_key(CYCLES) && !execution.oracle.derived_from_rtl;
        self.oracle = Some(execution.oracle);
        self.instruction_classes = execution.instruction_classes;
        for (layer, metrics) in self.layers.iter_mut().zip(execution.layers) {
            layer.record(metrics);
        }
        self.record_timing(execution.timing.unwrap_or_default());
        for (index, output) in self.outputs.iter_mut().enumerate() {
            output.readings = readings.samples.iter().map(|sample| sample[index].clone()).collect();
            output.digest = output.readings.first().map(Reading::digest);
        }
    }

    fn record_timing(&mut self, timing: merlin_plugin::Timing) {
        for (layer, busy) in self.layers.iter_mut().zip(timing.busy) {
            let busiest = busy.iter().filter(|&(_, &cycles)| cycles > 0).max_by_key(|&(_, cycles)| cycles);
            layer.bound = busiest.map(|(unit, _)| unit.clone());
            layer.busy_cycles = busy;
        }
        for layer in self.layers.iter_mut().filter(|layer| layer.placement == Placement::Accelerator) {
            layer.utilisation = utilisation(layer.macs, &layer.metrics, timing.peaks.as_ref());
        }
        for layer in &mut self.layers {
            layer.advice = timing.peaks.as_ref().and_then(|peaks| slowness::advice(layer, peaks));
        }
        self.operators = operators::sum(&self.layers);
        self.cpu_cycles = self.operators.iter().map(|sum| sum.cpu_cycles).reduce(|all, more| all + more);
        (self.peaks, self.timeline) = (timing.peaks, timing.timeline);
    }

    /// Over the whole kernel, the CPU's layers included.
    pub fn utilisation(&self) -> Option<f64> {
        utilisation(*self.metrics.get("macs_on_accelerator")?, &self.metrics, self.peaks.as_ref())
    }

    /// The names of the metrics that any layer has.
    pub fn layer_metrics(&self) -> BTreeSet<&str> {
        self.layers.iter().flat_map(|layer| layer.metrics.keys()).map(String::as_str).collect()
    }
}

impl Output {
    /// The values of each sample. It fails for a result of which the program printed only a digest.
    pub fn values(&self) -> Result<Vec<&Tensor>> {
        let mut values = Vec::new();
        for reading in &self.readings {
            let Reading::Values(tensor) = reading else {
                bail!("{:?}: the program printed only its digest", self.name)
            };
            values.push(tensor);
        }
        Ok(values)
    }
}

fn utilisation(macs: u64, metrics: &Metrics, peaks: Option<&Peaks>) -> Option<f64> {
    let cycles = *metrics.get(CYCLES).filter(|&&cycles| cycles > 0 && macs > 0)?;
    Some(macs as f64 / (cycles as f64 * peaks?.macs_per_cycle))
}
