//! Top-1 accuracy: how often the largest score of a program's first result is at the labelled class.

use crate::npy;
use anyhow::{Result, bail, ensure};
use merlin_buffer::{Tensor, Verified};
use merlin_plugin::Reading;
use serde::Serialize;
use std::ops::Range;
use std::path::Path;

/// The right class for each row of scores, through all samples.
pub struct Labels {
    values: Vec<usize>,
}

#[derive(Serialize)]
pub struct Accuracy {
    pub correct: usize,
    pub total: usize,
    pub top1: f64,
}

impl Labels {
    pub fn read(path: &Path, program: &Verified, samples: usize) -> Result<Self> {
        let (file, place) = (npy::read(path)?, path.display());
        let name = &program.results()[0];
        let scores = program.type_of(name);
        let Some(classes) = classes(&scores.shape) else {
            bail!("{place}: --labels needs a score for each class, but the first result, {name:?}, is {scores}");
        };
        let (found, wanted) = (file.ty(), samples * scores.elements() / classes);
        ensure!(!found.dtype.is_float(), "{place}: labels are class numbers, not {found}; convert them with astype");
        ensure!(
            found.elements() == wanted,
            "{place} holds {} labels, but {samples} sample(s) of {scores} need {wanted}; \
             give one class number for each row of scores, and the samples with --input",
            found.elements()
        );
        let class = |(index, label): (usize, merlin_buffer::Scalar)| match usize::try_from(label.as_i64()) {
            Ok(class) if class < classes => Ok(class),
            _ => bail!("{place}: label {index} is {label}, but the classes of {name:?} are 0 to {}", classes - 1),
        };
        Ok(Self { values: file.values().enumerate().map(class).collect::<Result<_>>()? })
    }

    /// Takes the first result of each sample.
    pub fn score(&self, readings: &[Reading]) -> Result<Accuracy> {
        let mut predicted = Vec::new();
        for reading in readings {
            let Reading::Values(scores) = reading else {
                bail!("--labels needs scores, but only a digest was printed")
            };
            predicted.extend(predictions(scores));
        }
        let correct = predicted.iter().zip(&self.values).filter(|&(&class, &label)| class == Some(label)).count();
        let total = self.values.len();
        Ok(Accuracy { correct, total, top1: correct as f64 / total as f64 })
    }
}

/// Classes lie along the last axis that is longer than 1, so that `[1, 1000, 1, 1]` has a thousand.
fn classes(shape: &[usize]) -> Option<usize> {
    shape.iter().copied().rfind(|&extent| extent > 1)
}

/// The class with the largest score, for each row of scores.
pub fn predictions(scores: &Tensor) -> Vec<Option<usize>> {
    let classes = classes(scores.shape()).unwrap_or(1);
    (0..scores.ty().elements()).step_by(classes).map(|start| largest(scores, start..start + classes)).collect()
}

/// The place within `row` of the first largest value. A NaN is never the largest.
pub fn largest(scores: &Tensor, row: Range<usize>) -> Option<usize> {
    let numbers = row.map(|index| scores.get(index).as_f64()).enumerate().filter(|(_, value)| !value.is_nan());
    numbers.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(|(place, _)| place)
}
