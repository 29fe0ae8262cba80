//! Top-1 accuracy: how often the largest score of a program's first result is at the labelled class.

use crate::error::{Result, bail, ensure};
use crate::inputs::{Input, Samples};
use crate::model::Model;
use merlin_buffer::Tensor;
use serde::Serialize;
use std::ops::Range;

/// The right class for each row of scores, through all samples.
pub struct Labels {
    values: Vec<usize>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Accuracy {
    pub correct: usize,
    pub total: usize,
    pub top1: f64,
}

impl Labels {
    /// `classes` holds one integer for each row of scores of the model's first result.
    pub fn new(classes: Input, model: &Model, samples: &Samples) -> Result<Self> {
        let (Input { values: file, origin: place, .. }, program) = (classes, model.program());
        let samples = samples.values.len();
        let name = &program.results()[0];
        let scores = program.type_of(name);
        let Some(classes) = class_count(&scores.shape) else {
            bail!("{place}: «labels» needs a score for each class, but the first result, {name:?}, is {scores}");
        };
        let (found, wanted) = (file.ty(), samples * scores.elements() / classes);
        ensure!(!found.dtype.is_float(), "{place}: labels are class numbers, not {found}; convert them with astype");
        ensure!(
            found.elements() == wanted,
            "{place} holds {} labels, but {samples} sample(s) of {scores} need {wanted}; \
             give one class number for each row of scores, and the samples with «input»",
            found.elements()
        );
        let class = |(index, label): (usize, merlin_buffer::Scalar)| match usize::try_from(label.as_i64()) {
            Ok(class) if class < classes => Ok(class),
            _ => bail!("{place}: label {index} is {label}, but the classes of {name:?} are 0 to {}", classes - 1),
        };
        Ok(Self { values: file.values().enumerate().map(class).collect::<Result<_>>()? })
    }

    /// Takes the first result of each sample.
    pub fn score(&self, scores: &[&Tensor]) -> Accuracy {
        let predicted: Vec<_> = scores.iter().flat_map(|scores| predictions(scores)).collect();
        let correct = predicted.iter().zip(&self.values).filter(|&(&class, &label)| class == Some(label)).count();
        let total = self.values.len();
        Accuracy { correct, total, top1: correct as f64 / total as f64 }
    }
}

/// Classes lie along the last axis that is longer than 1, so that `[1, 1000, 1, 1]` has a thousand.
fn class_count(shape: &[usize]) -> Option<usize> {
    shape.iter().copied().rfind(|&extent| extent > 1)
}

/// The class with the largest score, for each row of scores.
pub fn predictions(scores: &Tensor) -> Vec<Option<usize>> {
    let classes = class_count(scores.shape()).unwrap_or(1);
    (0..scores.ty().elements()).step_by(classes).map(|start| largest(scores, start..start + classes)).collect()
}

/// The place within `row` of the first largest value. A NaN is never the largest.
pub fn largest(scores: &Tensor, row: Range<usize>) -> Option<usize> {
    let numbers = row.map(|index| scores.get(index).as_f64()).enumerate().filter(|(_, value)| !value.is_nan());
    numbers.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(place, _)| place)
}
