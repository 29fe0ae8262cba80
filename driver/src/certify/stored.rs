//! The `.npy` files beside a case's program: its inputs, and the outputs that its author expects of them.

use super::policy::Policy;
use crate::error::{Context, Result, bail, ensure};
use crate::frontend::Frontend;
use crate::inputs::{self, Input};
use crate::npy;
use crate::spelling::is_near;
use merlin_buffer::{Tensor, TensorType, Verified};
use merlin_import::file::{TEXT_LIMIT, read};
use merlin_plugin::{Comparison, Reading, gate};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

const DESCRIPTION: &str = "case.json";
const STEMS: [&str; 4] = ["input", "expected", "set_input", "set_expected"];

#[derive(Default)]
pub struct Stored {
    inputs: Vec<PathBuf>,
    expected: Vec<PathBuf>,
    /// Further samples, along a leading axis.
    set_inputs: Vec<PathBuf>,
    set_expected: Vec<PathBuf>,
    tolerance: Tolerance,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tolerance {
    /// Bounds each element's error.
    abs: Option<f64>,
    /// Bounds the length of an output's error, over the output's own.
    rel: Option<f64>,
    /// What `abs` comes to in steps of the output's quantisation.
    steps: Option<f64>,
}

/// What one file expects of one result of one sample.
pub struct Expectation {
    file: String,
    pub sample: usize,
    pub result: usize,
    values: Tensor,
    tolerance: Tolerance,
}

impl Stored {
    /// Whether the folder says what some program's outputs must be.
    pub fn has_outputs(folder: &Path) -> bool {
        let is_output = |name: &String| matches!(stem_near(name), Some("expected" | "set_expected"));
        names(folder).is_ok_and(|names| names.iter().any(is_output))
    }

    pub fn find(folder: &Path, frontend: &dyn Frontend) -> Result<Self> {
        let mut names = names(folder).with_context(|| folder.display().to_string())?;
        let [inputs, expected, set_inputs, set_expected] = STEMS.map(|stem| {
            let files = (0..).map_while(|index| names.take(&format!("{stem}_{index}.npy")));
            files.map(|name| folder.join(name)).collect::<Vec<_>>()
        });
        // A folder that expects nothing may keep any other arrays.
        let is_strict = Self::has_outputs(folder);
        let is_stray = |name: &&String| is_strict || name.starts_with("input_");
        if let Some((name, stem)) = names.iter().filter(is_stray).find_map(|name| Some((name, stem_near(name)?))) {
            let file = folder.join(name);
            bail!("{}: it is not read; name such files {stem}_0.npy, {stem}_1.npy and so on", file.display());
        }
        ensure!(
            set_expected.is_empty() || !set_inputs.is_empty(),
            "{}: it has set_expected_0.npy; add set_input_0.npy",
            folder.display()
        );
        let description = folder.join(DESCRIPTION);
        let tolerance = match is_strict && names.contains(DESCRIPTION) {
            true => Tolerance::read(&description).with_context(|| description.display().to_string())?,
            false => Tolerance::default(),
        };
        let files = [&inputs, &expected, &set_inputs, &set_expected].into_iter().flatten();
        files.chain([&description]).for_each(|file| frontend.note_read(file));
        Ok(Self { inputs, expected, set_inputs, set_expected, tolerance })
    }

    pub fn inputs(&self) -> Result<Vec<Input>> {
        unnamed(&self.inputs)
    }

    /// Adds the set to `samples`, which hold the default inputs, and returns what is expected of them all.
    pub fn extend(&self, program: &Verified, samples: &mut Vec<Vec<Tensor>>) -> Result<Vec<Expectation>> {
        let mut expectations = self.expect(&self.expected, program, 0..samples.len())?;
        if !self.set_expected.is_empty() {
            let first = samples.len();
            samples.extend(inputs::bind(unnamed(&self.set_inputs)?, program)?.values);
            expectations.extend(self.expect(&self.set_expected, program, first..samples.len())?);
        }
        Ok(expectations)
    }

    fn expect(&self, files: &[PathBuf], program: &Verified, samples: Range<usize>) -> Result<Vec<Expectation>> {
        let (results, mut expectations) = (program.results(), Vec::new());
        if let Some(last) = files.last().filter(|_| files.len() != results.len()) {
            bail!("{}: the program's results are {results:?}; store one file for each", last.display());
        }
        for (result, (path, name)) in files.iter().zip(results).enumerate() {
            let (stored, ty) = (npy::read(path)?, program.type_of(name));
            let stacked = [&[samples.len()], &ty.shape[..]].concat();
            ensure!(
                stored.shape() == stacked || (samples.len() == 1 && stored.shape() == ty.shape),
                "{}: it holds {}, but the result {name:?} is {ty} in each of {} samples; store it again",
                path.display(),
                stored.ty(),
                samples.len()
            );
            // Rounding to the result's type is for floats alone: NumPy has no bfloat16, and is quick to widen.
            let are_floats = ty.dtype.range().is_none() && stored.dtype().range().is_none();
            let dtype = if are_floats { ty.dtype } else { stored.dtype() };
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            expectations.extend(samples.clone().enumerate().map(|(position, sample)| {
                let part = TensorType::new(ty.shape.clone(), dtype);
                let values = Tensor::from_fn(part, |index| stored.get(position * ty.elements() + index));
                Expectation { file: file.to_string(), sample, result, values, tolerance: self.tolerance }
            }));
        }
        Ok(expectations)
    }
}

impl Tolerance {
    fn read(path: &Path) -> Result<Self> {
        let bytes = read(path, TEXT_LIMIT)?;
        let keys: serde_json::Map<String, Value> =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))?;
        if let Some(key) = keys.keys().find(|key| *key != "tolerance" && is_near(key, "tolerance")) {
            bail!("{key:?} is not read; did you mean \"tolerance\"?");
        }
        let tolerance = keys.get("tolerance").map(Self::deserialize).transpose().context("tolerance")?;
        let tolerance = tolerance.unwrap_or_default();
        ensure!(tolerance.steps.is_none() || tolerance.abs.is_some(), "tolerance: give `steps` as `abs` too");
        Ok(tolerance)
    }
}

impl Expectation {
    /// Without a tolerance in `case.json`, the bounds are those of `policy`, or else of `merlin run`.
    pub fn problem(&self, name: &str, actual: &Tensor, policy: Option<Policy>) -> Option<String> {
        let (Self { file, sample, values, .. }, Tolerance { abs, rel, .. }) = (self, self.tolerance);
        let within = |policy: Policy| gate::compare_values(name, *sample, values, actual, |a, b| !policy.allows(a, b));
        let mismatch = match (abs, rel, policy) {
            (Some(absolute), ..) => within(Policy { absolute, relative: 0.0 }),
            (None, Some(_), _) => None,
            (None, None, Some(policy)) => within(policy),
            _ if values.dtype() != actual.dtype() => within(Policy::EXACT),
            _ => {
                let (expected, actual) = (vec![vec![values.clone()]], vec![vec![Reading::Values(actual.clone())]]);
                gate::judge(&Comparison { names: vec![name.into()], expected, actual }).mismatches.pop()
            }
        };
        let too_far = || {
            let (error, bound) = (relative_error(values, actual), rel?);
            (error > bound || error.is_nan())
                .then(|| format!("{name} is off by {error:.3e} of its length; {bound} is allowed"))
        };
        let problem = mismatch.map(|mismatch| mismatch.to_string()).or_else(too_far)?;
        Some(format!("sample {sample} differs from {file}: {problem}"))
    }
}

fn unnamed(files: &[PathBuf]) -> Result<Vec<Input>> {
    files.iter().map(|file| Input::read(None, file)).collect()
}

fn relative_error(expected: &Tensor, actual: &Tensor) -> f64 {
    let pairs = || (0..expected.ty().elements()).map(|index| (expected.get(index), actual.get(index)));
    let wrong = pairs().filter(|&(expected, actual)| !Policy::EXACT.allows(expected, actual));
    let error: f64 = wrong.map(|(expected, actual)| (expected.as_f64() - actual.as_f64()).powi(2)).sum();
    let finite = pairs().map(|(expected, _)| expected.as_f64()).filter(|value| value.is_finite());
    if error == 0.0 { 0.0 } else { (error / finite.map(|value| value * value).sum::<f64>()).sqrt() }
}

fn names(folder: &Path) -> std::io::Result<BTreeSet<String>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

/// The stem that the name of an array was meant to have.
fn stem_near(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let stem =
        name.strip_suffix(".npy").filter(|_| !name.starts_with('.'))?.trim_end_matches(|c: char| !c.is_alphabetic());
    STEMS.into_iter().find(|known| is_near(stem, known))
}
