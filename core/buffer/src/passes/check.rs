//! Checks a lowered program against the imported one, layer by layer, so that a wrong pass fails the gate.

use super::Accuracy;
use super::precision::{self, WorstLayer};
use super::rewriter::StandIn;
use super::signs::flipped;
use super::transposes::transposed;
use crate::{Accumulation, Command, DType, Scalar, Tensor, Verified, one_line, reference};
use std::borrow::Cow;
use std::collections::HashMap;

/// How far a float may be from the imported program's, as a share of its tensor's largest finite magnitude.
pub const FLOAT_BOUND: f64 = 1e-6;

/// A program after its passes, and how its tensors relate to those of the imported program.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub program: Verified,
    /// By the name in `program`. A tensor that the imported program never computes has no entry.
    pub stand_ins: HashMap<String, StandIn>,
    /// The tensors of `program` that may be a step or a rounding from what they stand for.
    pub inexact: HashMap<String, Inexact>,
    /// The program before a pass of [`Accuracy::Precision`] changed it.
    pub ideal: Option<Box<Lowered>>,
}

/// What a lowered program gives for some inputs.
#[derive(Clone, Debug)]
pub struct Checked {
    pub results: Vec<Tensor>,
    /// Those of [`Lowered::ideal`], and the layer that is furthest from it.
    pub ideal: Option<(Vec<Tensor>, WorstLayer)>,
}

/// The pass that made a tensor inexact.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inexact {
    pub pass: String,
    pub accuracy: Accuracy,
}

/// The first place where a lowered program departs from the imported one.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}: lowering changed {}{index:?} from {expected} to {actual}", one_line(.layer), one_line(.tensor))]
pub struct LayerMismatch {
    pub layer: String,
    /// The tensor and coordinates, as the imported program has them.
    pub tensor: String,
    pub index: Vec<usize>,
    pub expected: Scalar,
    pub actual: Scalar,
}

impl Lowered {
    /// Runs the lowered program and returns its results, if each layer agrees with the imported program.
    ///
    /// Integers must be equal, or within one step in the [`inexact`](Self::inexact) tensors, and floats within
    /// [`FLOAT_BOUND`]. The imported program goes on from the lowered one's values,
    /// so each layer is judged on the same operands and no difference is carried into the next.
    /// No bound holds for another accumulation where sums cancel or overflow, so they are compared without those.
    ///
    /// # Panics
    /// If the inputs are not of the number and types that the programs declare.
    pub fn check(&self, imported: &Verified, inputs: &[Tensor]) -> Result<Vec<Tensor>, LayerMismatch> {
        self.measure(imported, inputs).map(|checked| checked.results)
    }

    /// As [`Self::check`]. What a pass of [`Accuracy::Precision`] did is measured, for the caller to judge.
    pub fn measure(&self, imported: &Verified, inputs: &[Tensor]) -> Result<Checked, LayerMismatch> {
        let Some(ideal) = &self.ideal else {
            return Ok(Checked { results: self.check_roundings(imported, inputs)?, ideal: None });
        };
        let ideal_results = ideal.check_roundings(imported, inputs)?;
        let (results, worst) = precision::measure(&self.program, &ideal.program, inputs);
        Ok(Checked { results, ideal: Some((ideal_results, worst)) })
    }

    fn check_roundings(&self, imported: &Verified, inputs: &[Tensor]) -> Result<Vec<Tensor>, LayerMismatch> {
        let declared = |it: &Command| it.accumulation.narrow.filter(|_| !self.inexact.contains_key(&it.dst));
        let program = unfused(&self.program, declared);
        let results = self.compare_layers(&program, &unfused(imported, declared), inputs)?;
        Ok(if let Cow::Owned(_) = program { reference::run(&self.program, inputs) } else { results })
    }

    fn compare_layers(
        &self,
        program: &Verified,
        imported: &Verified,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>, LayerMismatch> {
        let mut layers: HashMap<&str, Vec<(String, Tensor, u64)>> = HashMap::new();
        let results = reference::run_observed(program, inputs, &mut |command, name, value| {
            if let Some(stand_in) = self.stand_ins.get(name) {
                let steps = self.inexact.get(name).is_some_and(|it| it.accuracy == Accuracy::OneStep).into();
                let value = transposed(value, &stand_in.order);
                let is_signed = (value.dtype(), imported.type_of(&stand_in.imported).dtype) == (DType::I8, DType::U8);
                let layer = (command.name().to_owned(), if is_signed { flipped(&value) } else { value }, steps);
                layers.entry(&stand_in.imported).or_default().push(layer);
            }
        });

        let mut outcome = Ok(());
        let expected = reference::walk(imported, inputs, |_| true, &mut |_, name, value| {
            for (layer, actual, steps) in layers.remove(name).unwrap_or_default() {
                outcome = outcome.clone().and_then(|()| compare(&layer, name, value, &actual, steps));
                *value = actual;
            }
        });
        outcome?;
        compare_results(imported.results(), &expected, &results).map(|()| results)
    }
}

/// The program with no fused multiply-add, and with each command's sums as `narrow` says.
fn unfused(program: &Verified, narrow: impl Fn(&Command) -> Option<DType>) -> Cow<'_, Verified> {
    let plain = |it: &Command| if narrow(it).is_some() { it.accumulation } else { Accumulation::default() };
    if program.commands().iter().all(|command| command.accumulation == plain(command)) {
        return Cow::Borrowed(program);
    }
    let mut buffer = program.buffer().clone();
    buffer.commands.iter_mut().for_each(|command| command.accumulation = plain(command));
    Cow::Owned(buffer.verify().expect("no command needs an accumulation"))
}

/// Integers must be equal, and floats within [`FLOAT_BOUND`].
pub fn compare_results(names: &[String], expected: &[Tensor], actual: &[Tensor]) -> Result<(), LayerMismatch> {
    names
        .iter()
        .zip(expected)
        .zip(actual)
        .try_for_each(|((name, expected), actual)| compare(name, name, expected, actual, 0))
}

fn compare(layer: &str, tensor: &str, expected: &Tensor, actual: &Tensor, steps: u64) -> Result<(), LayerMismatch> {
    if expected.bytes() == actual.bytes() {
        return Ok(());
    }
    let magnitudes = expected.values().map(|value| value.as_f64().abs()).filter(|magnitude| magnitude.is_finite());
    let bound = FLOAT_BOUND * magnitudes.fold(0.0, f64::max);
    let agree = |pair| match pair {
        (Scalar::Float(x), Scalar::Float(y)) => x == y || (x - y).abs() <= bound || x.is_nan() && y.is_nan(),
        (Scalar::Int(x), Scalar::Int(y)) => x.abs_diff(y) <= steps,
        (expected, actual) => expected == actual,
    };
    let Some(flat) = expected.values().zip(actual.values()).position(|pair| !agree(pair)) else { return Ok(()) };
    Err(LayerMismatch {
        layer: layer.to_owned(),
        tensor: tensor.to_owned(),
        index: expected.ty().coordinates(flat),
        expected: expected.get(flat),
        actual: actual.get(flat),
    })
}
