//! Checks a lowered program against the imported one, layer by layer, so that a wrong pass fails the gate.

use super::Lowered;
use super::multiply_adds::unfused;
use super::transposes::transposed;
use crate::{Scalar, Tensor, Verified, one_line, reference};
use std::collections::HashMap;

/// How far a float may be from the imported program's, as a share of its tensor's largest finite magnitude.
pub const FLOAT_BOUND: f64 = 1e-6;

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
    /// No bound holds for fused multiply-adds where sums cancel or overflow, so both programs are compared without them.
    ///
    /// # Panics
    /// If the inputs are not of the number and types that the programs declare.
    pub fn check(&self, imported: &Verified, inputs: &[Tensor]) -> Result<Vec<Tensor>, LayerMismatch> {
        let Some(program) = unfused(&self.program) else { return self.compare_layers(&self.program, imported, inputs) };
        self.compare_layers(&program, unfused(imported).as_ref().unwrap_or(imported), inputs)?;
        Ok(reference::run(&self.program, inputs))
    }

    fn compare_layers(
        &self,
        program: &Verified,
        imported: &Verified,
        inputs: &[Tensor],
    ) -> Result<Vec<Tensor>, LayerMismatch> {
        let mut layers: HashMap<&str, Vec<(String, Tensor, u64)>> = HashMap::new();
        let results = reference::run_observed(program, inputs, &mut |command, value| {
            if let Some(stand_in) = self.stand_ins.get(&command.dst) {
                let steps = self.inexact.contains_key(&command.dst).into();
                let layer = (command.name().to_owned(), transposed(value, &stand_in.order), steps);
                layers.entry(&stand_in.imported).or_default().push(layer);
            }
        });

        let (mut values, last_uses) = (reference::leaves(imported, inputs), reference::last_uses(imported));
        for (step, command) in imported.commands().iter().enumerate() {
            let mut value = reference::evaluate_in(imported, command, &|name| &values[name]);
            for (layer, actual, steps) in layers.remove(command.dst.as_str()).unwrap_or_default() {
                compare(&layer, &command.dst, &value, &actual, steps)?;
                // Upstream's ops may later view a name in place, so its declared shape need not be this one.
                value = actual.reshaped(value.shape()).unwrap_or(actual);
            }
            values.insert(&command.dst, value);
            for name in command.op.operands().into_iter().filter(|name| last_uses[name] == step) {
                values.remove(name);
            }
        }
        for (name, actual) in imported.results().iter().zip(&results) {
            compare(name, name, &values[name.as_str()], actual, 0)?;
        }
        Ok(results)
    }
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
