//! How close a quantised model's output is to the float model's.

use merlin_buffer::Tensor;
use serde::Serialize;

#[derive(Debug, PartialEq, Serialize)]
pub struct Agreement {
    pub name: String,
    /// The root of the squared error over the float output's squares.
    pub relative_error: f64,
    pub largest_error: f64,
    /// For an output that is rows of scores.
    pub top1: Option<Top1>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Top1 {
    pub same: usize,
    pub rows: usize,
}

impl Agreement {
    pub(crate) fn of(name: &str, float: &[Tensor], quantized: &[Tensor]) -> Self {
        let all = |samples: &[Tensor]| samples.iter().flat_map(Tensor::values).map(|x| x.as_f64()).collect::<Vec<_>>();
        let (expected, found) = (all(float), all(quantized));
        let errors = expected.iter().zip(&found).map(|(expected, found)| (expected - found).abs());
        let signal = expected.iter().map(|value| value * value).sum::<f64>().max(f64::MIN_POSITIVE);
        let relative_error = (errors.clone().map(|error| error * error).sum::<f64>() / signal).sqrt();
        let classes = match *float[0].shape() {
            [classes] | [_, classes] | [_, classes, 1, 1] if classes > 1 => Some(classes),
            _ => None,
        };
        let top1 = classes.map(|classes| {
            let rows = expected.chunks(classes).zip(found.chunks(classes));
            Top1 { rows: rows.len(), same: rows.filter(|(expected, found)| best(expected) == best(found)).count() }
        });
        Self { name: name.into(), relative_error, largest_error: errors.fold(0.0, f64::max), top1 }
    }
}

/// The place of the first largest score.
fn best(scores: &[f64]) -> usize {
    (0..scores.len()).fold(0, |best, index| if scores[index] > scores[best] { index } else { best })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::values::float_tensor;

    #[test]
    fn a_changed_class_counts_against_agreement() {
        let scores = |values: [f32; 4]| [float_tensor(&[2, 2], values.into_iter())];
        let found = Agreement::of("y", &scores([0.0, 3.0, 4.0, 0.0]), &scores([5.0, 3.0, 4.0, 0.0]));
        let top1 = Some(Top1 { same: 1, rows: 2 });
        assert_eq!(found, Agreement { name: "y".into(), relative_error: 1.0, largest_error: 5.0, top1 });
    }
}
