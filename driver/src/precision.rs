//! How far a target's own arithmetic takes a program's results from the ideal ones, over all samples.

use merlin_buffer::passes::{Checked, Distance, WorstLayer};
use merlin_registry::certification::{Deviation, Precision};

/// `None` if the target computes as the program says.
pub(crate) fn of(names: &[String], samples: &[Checked]) -> Option<Precision> {
    let (mut distances, mut worst) = (vec![Distance::default(); names.len()], WorstLayer::default());
    for Checked { results, ideal } in samples {
        let (ideal, layer) = ideal.as_ref()?;
        distances.iter_mut().zip(ideal).zip(results).for_each(|((sum, ideal), actual)| sum.add(ideal, actual));
        if layer.error > worst.error {
            worst = layer.clone();
        }
    }
    // JSON has no infinity.
    let finite = |error: f64| error.min(f32::MAX.into());
    let deviation = |(name, distance): (&String, Distance)| Deviation {
        name: name.clone(),
        relative_error: finite(distance.relative()),
        largest_error: finite(distance.largest),
    };
    Some(Precision {
        results: names.iter().zip(distances).map(deviation).collect(),
        worst_layer: worst.name,
        worst_layer_error: finite(worst.error),
    })
}

impl crate::Report {
    /// Why the results do not count as the model's own answer, though the target computed what it was told to.
    pub fn imprecision(&self) -> Option<String> {
        self.precision.as_ref().and_then(excess)
    }
}

pub(crate) fn excess(precision: &Precision) -> Option<String> {
    let (layer, [error, bound]) = (
        merlin_buffer::one_line(&precision.worst_layer),
        [precision.worst_layer_error, merlin_buffer::passes::LAYER_BOUND].map(|share| 100.0 * share),
    );
    (error > bound).then(|| {
        format!(
            "the target's arithmetic moves {layer} by {error:.1}%, and {bound}% is allowed; \
             «exact» computes on the CPU instead"
        )
    })
}
