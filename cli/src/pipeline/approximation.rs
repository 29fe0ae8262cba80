//! How far `--approximate` moves a program's results, from end to end.

use super::layers;
use crate::labels;
use anyhow::{Context, Result};
use merlin_buffer::passes::{self, Pass};
use merlin_buffer::{Tensor, Verified};
use serde::Serialize;

/// What it takes to compute the results that the same command gives without `--approximate`.
pub struct Exact {
    imported: Verified,
    passes: Vec<Pass>,
    samples: Vec<Vec<Tensor>>,
}

/// One result beside its exact form, over all samples.
#[derive(Serialize)]
pub struct Difference {
    pub name: String,
    pub values: usize,
    pub changed: usize,
    pub largest_difference: f64,
    /// The rows of scores, as `--labels` takes them.
    pub rows: usize,
    /// Those whose largest value is elsewhere.
    pub top1_changed: usize,
}

impl Exact {
    pub fn new(imported: &Verified, passes: &[Pass], samples: &[Vec<Tensor>]) -> Self {
        let passes = passes.iter().copied().filter(|pass| !pass.moves_integers()).collect();
        Self { imported: imported.clone(), passes, samples: samples.to_vec() }
    }

    /// `approximate` has, for each sample, the values of the tensors `names`.
    pub fn differences(&self, names: &[String], approximate: &[Vec<Tensor>]) -> Result<Vec<Difference>> {
        let program = passes::lower(&self.imported, &self.passes, &mut |_, _| {})?.program;
        let mut differences: Vec<_> = names.iter().map(|name| Difference::none(name)).collect();
        for (inputs, approximate) in self.samples.iter().zip(approximate) {
            let exact = layers::values_of(names, &program, inputs)
                .context("without --approximate this layer is part of another, so it has no exact result")?;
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
