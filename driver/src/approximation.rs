//! How far approximation moves a program's results, from end to end.

use crate::error::{Context, Result};
use crate::inputs::Samples;
use crate::model::Model;
use crate::session::{Allowance, Session};
use crate::{labels, layers};
use merlin_buffer::Tensor;
use serde::Serialize;

/// What it takes to compute the results that the same compile gives without approximation.
pub(crate) struct Exact {
    session: Session,
    model: Model,
    allowance: Allowance,
    /// The whole model's inputs, where only one layer runs.
    samples: Option<Samples>,
}

/// One result beside its exact form, over all samples.
#[derive(Clone, Debug, Serialize)]
pub struct Difference {
    pub name: String,
    pub values: usize,
    pub changed: usize,
    pub largest_difference: f64,
    /// The rows of scores, as [`predictions`](crate::predictions) takes them.
    pub rows: usize,
    /// Those whose largest value is elsewhere.
    pub top1_changed: usize,
}

impl Exact {
    pub fn new(session: &Session, model: &Model, exact: bool) -> Self {
        let allowance = Allowance { rounding: !exact, steps: false };
        Self { session: session.clone(), model: model.clone(), allowance, samples: None }
    }

    pub fn on(self, samples: &Samples) -> Self {
        Self { samples: Some(samples.clone()), ..self }
    }

    /// `approximate` has, for each sample, the values of the tensors `names`.
    pub fn differences(
        &self,
        names: &[String],
        samples: &Samples,
        approximate: &[Vec<Tensor>],
    ) -> Result<Vec<Difference>> {
        let program =
            self.session.run_passes(self.model.name(), self.model.program(), self.allowance, &mut |_, _| {})?.program;
        let mut differences: Vec<_> = names.iter().map(|name| Difference::none(name)).collect();
        for (inputs, approximate) in self.samples.as_ref().unwrap_or(samples).values.iter().zip(approximate) {
            let exact = layers::values_of(names, &program, inputs)
                .context("without «approximate» this layer is part of another, so it has no exact result")?;
            for ((difference, exact), approximate) in differences.iter_mut().zip(&exact).zip(approximate) {
                difference.add(exact, approximate);
            }
        }
        Ok(differences)
    }
}

impl Difference {
    fn none(name: &str) -> Self {
        Self { name: name.into(), values: 0, changed: 0, largest_difference: 0.0, rows: 0, top1_changed: 0 }
    }

    fn add(&mut self, exact: &Tensor, approximate: &Tensor) {
        self.values += exact.ty().elements();
        for (exact, approximate) in exact.values().zip(approximate.values()) {
            let (x, y) = (exact.as_f64(), approximate.as_f64());
            if exact != approximate && !(x.is_nan() && y.is_nan()) {
                self.changed += 1;
                self.largest_difference = self.largest_difference.max((x - y).abs());
            }
        }
        let [exact, approximate] = [exact, approximate].map(labels::predictions);
        self.rows += exact.len();
        self.top1_changed += exact.iter().zip(&approximate).filter(|(exact, moved)| exact != moved).count();
    }
}
