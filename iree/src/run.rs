//! Runs a model on IREE's own runtime, with our dispatches on the simulator, and judges the results.

use crate::compile::{Build, Module, Options, with_path};
use crate::forward;
use crate::hook::{Hook, Linkage};
use crate::tools::{self, RUNTIME};
use anyhow::{Context, Result, bail, ensure};
use merlin_buffer::passes::{Distance, LAYER_BOUND, compare_results};
use merlin_buffer::{Tensor, TensorType, reference};
use merlin_driver::{Compiled, Input, LoadOptions, Model, Output, Report, RunOptions, Status, npy};
use merlin_plugin::Reading;
use serde::Serialize;
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::{fs, thread};

pub struct Outcome {
    pub status: Status,
    /// Each offer has the measurements of its first call.
    pub module: Module,
    pub outputs: Vec<Output>,
    pub generated_inputs: Vec<String>,
    pub agreement: Option<Agreement>,
    /// The first call that went wrong on the simulator.
    pub fault: Option<Report>,
}

/// What the results are equal to. IREE rounds a quantised model in its own way, so it need not equal the reference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Agreement {
    Reference,
    StockIree,
    /// With their relative distance from stock IREE's.
    Neither(f64),
}

/// Runs the model once for each sample. Where Merlin cannot read it, `inputs` are one sample, as IREE takes it.
pub fn run(
    hook: &Hook,
    file: &Path,
    inputs: Vec<Input>,
    options: &Options,
    simulation: &RunOptions,
) -> Result<Outcome> {
    tools::find_program(RUNTIME)?;
    let build = Build::new(file, options, Linkage::Forwarded)?;
    let model = match hook.session.load(file, &LoadOptions::fitting(&inputs)) {
        Err(error) if inputs.is_empty() => {
            bail!("{error}; to run it on IREE all the same, give each input with «input»")
        }
        model => model.ok(),
    };
    let bound = model.as_ref().map(|model| model.bind(inputs.clone())).transpose()?;
    let as_given = [Vec::from_iter(inputs.into_iter().map(|input| input.values))];
    let samples = bound.as_ref().map_or(&as_given[..], |bound| bound.values());

    let mut module = build.with(hook, options)?;
    let mut runtime = Runtime::new(build.folder.path(), &module, model.as_ref())?;
    let mut places = HashMap::new();
    for (place, (symbol, lowered)) in
        module.offers.iter_mut().enumerate().filter_map(|(at, it)| Some((at, it.kernel.take()?)))
    {
        let placeholders = lowered.model().bind(Vec::new())?;
        runtime.kernels.insert(symbol.clone(), lowered.compile(&placeholders)?);
        places.insert(symbol, place);
    }
    let (mut results, mut fault) = (Vec::new(), None);
    runtime.load(&module.contents)?;
    for sample in samples {
        let (tensors, calls) = runtime.invoke(sample, simulation)?;
        results.push(tensors);
        for (symbol, report) in calls {
            if matches!(report.status, Status::Mismatch | Status::Hazard) && fault.is_none() {
                fault = Some(report.clone());
            }
            if let Some(offer) = places.remove(&symbol).map(|place| &mut module.offers[place]) {
                (offer.metrics, offer.report) = (report.metrics.clone(), Some(report));
            }
        }
    }

    let agreement = simulation.verify.then(|| runtime.judge(&build, samples, &results)).transpose()?;
    let mut programs = runtime.kernels.values().map(|kernel| kernel.lowered().model().program().buffer());
    let has_floats = programs.any(|program| program.tensors.values().any(|tensor| tensor.ty.dtype.is_float()));
    let status = match (&fault, agreement) {
        (Some(report), _) => report.status,
        (_, None) => Status::Ran,
        // Each call was right, so this is IREE's order of sums or its `exp`, where the program leaves those open.
        (_, Some(Agreement::Neither(distance))) if has_floats && distance <= LAYER_BOUND => Status::Approximate,
        (_, Some(Agreement::Neither(_))) => Status::Mismatch,
        _ => Status::Verified,
    };
    let output = |(number, name): (usize, &String)| {
        let readings = Vec::from_iter(results.iter().map(|tensors| Reading::Values(tensors[number].clone())));
        let mut ty = results[0][number].ty().clone();
        ty.shape.splice(..0, bound.as_ref().is_some_and(|it| it.is_set()).then_some(results.len()));
        Output { name: name.clone(), ty, digest: Some(readings[0].digest()), readings, is_printed: false }
    };
    let outputs = runtime.results.iter().enumerate().map(output).collect();
    let generated_inputs = bound.as_ref().map(|bound| bound.generated().to_vec()).unwrap_or_default();
    Ok(Outcome { status, module, outputs, generated_inputs, agreement, fault })
}

struct Runtime<'a> {
    folder: &'a Path,
    model: Option<&'a Model>,
    plugin: PathBuf,
    function: String,
    results: Vec<String>,
    kernels: HashMap<String, Compiled>,
}

impl<'a> Runtime<'a> {
    fn new(folder: &'a Path, module: &Module, model: Option<&'a Model>) -> Result<Self> {
        let declared = module.functions.iter().filter_map(|line| line.split_once('('));
        let mut functions = Vec::from_iter(declared.map(|(name, rest)| (name.trim_matches('"'), rest)));
        functions.retain(|(name, _)| !name.ends_with("$async"));
        let usual = functions.iter().find(|(name, _)| functions.len() == 1 || ["main", "forward"].contains(name));
        let (function, signature) = usual.context("IREE finds no one function to run; name it @main")?;
        let returned =
            signature.split(" attributes ").next().and_then(|types| types.split_once(" -> ")).unwrap_or_default().1;
        let count = returned.matches("!hal.buffer_view").count();
        ensure!(count > 0, "@{function} returns no tensor");
        let model = model.filter(|model| model.program().results().len() == count);
        let numbered = || (0..count).map(|number| format!("result{number}")).collect();
        let results = model.map_or_else(numbered, |model| model.program().results().to_vec());
        let plugin = forward::build_plugin(folder)?;
        Ok(Self { folder, model, plugin, function: (*function).into(), results, kernels: HashMap::new() })
    }

    fn load(&self, module: &[u8]) -> Result<()> {
        Ok(fs::write(self.folder.join("loaded.vmfb"), module)?)
    }

    fn invoke(&self, inputs: &[Tensor], simulation: &RunOptions) -> Result<(Vec<Tensor>, forward::Calls)> {
        let mut command = tools::command(RUNTIME)?;
        command.current_dir(self.folder).args(["--device=local-sync", "--module=loaded.vmfb"]);
        command.arg(format!("--function={}", self.function)).arg(with_path("--executable_plugin=", &self.plugin));
        for (number, input) in inputs.iter().enumerate() {
            fs::write(self.folder.join(format!("input{number}.bin")), input.bytes())?;
            let extents = String::from_iter(input.shape().iter().map(|extent| format!("{extent}x")));
            command.arg(format!("--input={extents}{}=@input{number}.bin", input.dtype().to_string().replace('u', "i")));
        }
        command.args((0..self.results.len()).map(|number| format!("--output=@output{number}.npy")));
        let (ours, theirs) = UnixStream::pair()?;
        let child = command.stdin(OwnedFd::from(theirs)).spawn()?;
        // The socket ends only when no copy of the runtime's side is left.
        drop(command);
        let (calls, output) = thread::scope(|scope| {
            let output = scope.spawn(|| child.wait_with_output());
            (forward::serve(ours, &self.kernels, simulation), output.join().expect("waiting does not panic"))
        });
        let calls = calls?;
        tools::check(RUNTIME, output?)?;
        let read = |(number, name): (usize, &String)| {
            let tensor = npy::read(&self.folder.join(format!("output{number}.npy")))?;
            // MLIR's integers have no sign, so only the model knows it.
            let dtype = self.model.map_or(tensor.dtype(), |model| model.program().type_of(name).dtype);
            Ok(Tensor::from_bytes(TensorType::new(tensor.shape(), dtype), tensor.bytes().clone()).unwrap_or(tensor))
        };
        Ok((self.results.iter().enumerate().map(read).collect::<Result<_>>()?, calls))
    }

    fn judge(&self, build: &Build, samples: &[Vec<Tensor>], results: &[Vec<Tensor>]) -> Result<Agreement> {
        let agrees = |expected: &[Tensor], actual: &[Tensor]| {
            expected.iter().map(Tensor::ty).eq(actual.iter().map(Tensor::ty))
                && compare_results(&self.results, expected, actual).is_ok()
        };
        let mut pairs = samples.iter().zip(results);
        if self.model.is_some_and(|model| {
            pairs.clone().all(|(inputs, actual)| agrees(&reference::run(model.program(), inputs), actual))
        }) {
            return Ok(Agreement::Reference);
        }
        self.load(&build.stock()?)?;
        let (mut distance, mut is_equal) = (Distance::default(), true);
        pairs.try_for_each(|(inputs, actual)| {
            let (expected, _) = self.invoke(inputs, &RunOptions::default())?;
            is_equal &= agrees(&expected, actual);
            expected.iter().zip(actual).for_each(|(expected, actual)| distance.add(expected, actual));
            anyhow::Ok(())
        })?;
        Ok(if is_equal { Agreement::StockIree } else { Agreement::Neither(distance.relative()) })
    }
}
