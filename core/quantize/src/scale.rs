//! Chooses the scale of a symmetric int8 grid.

const LARGEST: f32 = 127.0;
const BINS: usize = 2048;
const CANDIDATES: usize = 128;
/// A peak so many times the median one costs the other channels two bits.
const STANDING_OUT: f32 = 4.0;

/// The scale that clips nothing.
pub fn covering(values: impl Iterator<Item = f32>) -> f32 {
    let scale = values.fold(0.0, |largest, value| value.abs().max(largest)) / LARGEST;
    // Any scale holds zeros, and products of this one with others stay normal.
    if scale > 1e-15 { scale } else { 1e-15 }
}

/// The scale with the least squared error from rounding and clipping, for values paired with their importance.
pub fn least_error(values: impl Iterator<Item = (f32, f32)> + Clone) -> f32 {
    let widest = covering(values.clone().map(|(value, _)| value));
    let width = widest * LARGEST / BINS as f32;
    let mut histogram = [0.0; BINS];
    // Zero is exact on every grid.
    for (value, importance) in values.filter(|&(value, _)| value != 0.0) {
        histogram[((value.abs() / width) as usize).min(BINS - 1)] += f64::from(importance);
    }
    let error = |scale: f32| -> f64 {
        let of_bin = |(bin, importance): (usize, &f64)| {
            let magnitude = (bin as f32 + 0.5) * width;
            let clipped = f64::from(magnitude - scale * LARGEST).max(0.0);
            let rounded = (f64::from(scale).powi(2) / 12.0).min(f64::from(magnitude).powi(2));
            importance * (clipped * clipped + rounded)
        };
        histogram.iter().enumerate().map(of_bin).sum()
    };
    let candidates = (1..=CANDIDATES).rev().map(|step| widest * step as f32 / CANDIDATES as f32);
    candidates.map(|scale| (scale, error(scale))).min_by(|a, b| a.1.total_cmp(&b.1)).map_or(widest, |best| best.0)
}

/// A factor for each channel that shrinks those with high peaks, or `None` if no peak stands out.
pub fn smoothing(peaks: &[f32]) -> Option<Vec<f32>> {
    let mut sorted = Vec::from_iter(peaks.iter().copied().filter(|&peak| peak > 0.0));
    sorted.sort_by(f32::total_cmp);
    let (usual, highest) = (*sorted.get(sorted.len() / 2)?, *sorted.last()?);
    // The root shares the outliers between the values and the weights.
    (highest > STANDING_OUT * usual).then(|| peaks.iter().map(|peak| (usual / peak).min(1.0).sqrt()).collect())
}

/// What `QuantizeLinear` makes of a value.
pub fn steps(value: f32, scale: f32) -> i8 {
    (value / scale).round_ties_even() as i8
}

#[cfg(test)]
mod tests {
    use super::*;

    fn range_with_outlier(importance: f32) -> f32 {
        let bulk = (0..1000).map(|index| (index as f32 / 1000.0, 1.0));
        least_error(bulk.chain([(-50.0, importance)])) * LARGEST
    }

    #[test]
    fn an_outlier_is_clipped_only_if_it_does_not_matter() {
        assert!(range_with_outlier(1.0) > 49.0);
        assert!((1.0..2.0).contains(&range_with_outlier(1e-6)));
    }

    #[test]
    fn zeros_get_a_usable_scale() {
        assert!(least_error([(0.0, 1.0)].into_iter()).powi(2).is_normal());
    }
}
