//! Measures how far a target's own arithmetic takes a program from its ideal values.

use crate::{Accumulation, Tensor, Verified, reference};
use std::collections::HashMap;

/// How far that arithmetic may move one layer on the same operands, as a [`Distance::relative`].
pub const LAYER_BOUND: f64 = 0.125;

/// Between values and their ideal, over any number of tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Distance {
    squared_errors: f64,
    squared_ideals: f64,
    pub largest: f64,
}

impl Distance {
    /// Where the ideal is not finite there is no answer to miss, since hardware may saturate.
    pub fn add(&mut self, ideal: &Tensor, actual: &Tensor) {
        let pairs = ideal.values().zip(actual.values()).map(|(ideal, actual)| (ideal.as_f64(), actual.as_f64()));
        for (ideal, actual) in pairs.filter(|(ideal, _)| ideal.is_finite()) {
            let error = if actual.is_nan() { f64::INFINITY } else { (ideal - actual).abs() };
            self.squared_errors += error * error;
            self.squared_ideals += ideal * ideal;
            self.largest = self.largest.max(error);
        }
    }

    /// The length of the error over that of the ideal.
    pub fn relative(self) -> f64 {
        (self.squared_errors / self.squared_ideals.max(f64::MIN_POSITIVE)).sqrt()
    }
}

/// The layer that is furthest from its ideal on the same operands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorstLayer {
    pub name: String,
    /// A [`Distance::relative`].
    pub error: f64,
}

/// The results of `program`, and the worst of the tensors that it shares with `ideal`.
pub(super) fn measure(program: &Verified, ideal: &Verified, inputs: &[Tensor]) -> (Vec<Tensor>, WorstLayer) {
    // A narrow sum in order stops growing, so no bound holds for it. The program declares it, and is judged without.
    let mut buffer = program.buffer().clone();
    let in_order = buffer.commands.iter_mut().map(|it| &mut it.accumulation);
    let in_order = in_order.filter(|it| it.narrow.is_some() && it.tree.is_none());
    let has_any = in_order.map(|it| *it = Accumulation::default()).count() > 0;
    let bounded = buffer.verify().expect("no command needs an accumulation");

    let mut values = HashMap::new();
    let results = reference::run_observed(&bounded, inputs, &mut |_, name, value| {
        values.extend(ideal.buffer().tensors.contains_key(name).then(|| (name.to_owned(), value.clone())));
    });
    let mut worst = WorstLayer::default();
    reference::walk(ideal, inputs, |_| true, &mut |command, name, value| {
        let Some(actual) = values.remove(name) else { return };
        let mut distance = Distance::default();
        distance.add(value, &actual);
        if distance.relative() > worst.error {
            worst = WorstLayer { name: command.name().into(), error: distance.relative() };
        }
        *value = actual;
    });
    (if has_any { reference::run(program, inputs) } else { results }, worst)
}
