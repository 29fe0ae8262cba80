//! How close a quantised model's output is to the float model's.

use merlin_buffer::Tensor;
use serde::Serialize;
use std::ops::Range;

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
        let classes = match *float[0].shape() {
            [classes] | [_, classes] | [_, classes, 1, 1] if classes > 1 => Some(classes),
            _ => None,
        };
        let (mut signal, mut noise, mut largest_error, mut top1) =
            (f64::MIN_POSITIVE, 0.0, 0.0, Top1 { same: 0, rows: 0 });
        for (expected, found) in float.iter().zip(quantized) {
            for (expected, found) in
                expected.values().zip(found.values()).map(|(it, other)| (it.as_f64(), other.as_f64()))
            {
                (signal, noise) = (signal + expected * expected, noise + (expected - found).powi(2));
                largest_error = (expected - found).abs().max(largest_error);
            }
            let Some(classes) = classes else { continue };
            for first in (0..expected.ty().elements()).step_by(classes) {
                top1.same += usize::from(best(expected, first..first + classes) == best(found, first..first + classes));
                top1.rows += 1;
            }
        }
        Self { name: name.into(), relative_error: (noise / signal).sqrt(), largest_error, top1: classes.map(|_| top1) }
    }
}

/// The place of the first largest score.
fn best(scores: &Tensor, row: Range<usize>) -> Option<usize> {
    row.reduce(|best, index| if scores.get(index).as_f64() > scores.get(best).as_f64() { index } else { best })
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
