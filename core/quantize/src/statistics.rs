//! What is remembered of a value over the calibration samples. Its size does not depend on their number.

use crate::values::{Channels, float_tensor, floats};
use merlin_buffer::Tensor;

/// The low bits of an f32 that its bin ignores, which leaves 32 bins to each power of two.
const IGNORED_BITS: u32 = 18;
/// The bins that are told apart, down from the peak's.
const BINS: usize = 512;

#[derive(Default)]
pub struct Statistics {
    /// Outside these the value makes no difference to its readers.
    pub bounds: Option<(f32, f32)>,
    /// If its channels may be multiplied later, each has a histogram of its own.
    pub channels: Option<Channels>,
    /// Kept for the input of a layer.
    pub elements: Option<Elements>,
    pub first_not_finite: Option<usize>,
    histograms: Vec<Histogram>,
    samples: usize,
}

/// Of each element: the mean, the mean square and the greatest magnitude.
#[derive(Clone, Default)]
pub struct Elements {
    pub shape: Vec<usize>,
    means: Vec<f32>,
    squares: Vec<f32>,
    peaks: Vec<f32>,
}

#[derive(Clone)]
struct Histogram {
    peak: f32,
    /// From the peak's bin downwards. The last takes all that is smaller.
    counts: [u64; BINS],
    /// What the values have since been multiplied by.
    gain: f32,
}

fn bin(magnitude: f32) -> usize {
    (magnitude.to_bits() >> IGNORED_BITS) as usize
}

impl Histogram {
    fn add(&mut self, magnitudes: &[f32]) {
        // The bits of magnitudes are in their order.
        let peak = f32::from_bits(magnitudes.iter().fold(self.peak.to_bits(), |peak, it| peak.max(it.to_bits())));
        let rise = (bin(peak) - bin(std::mem::replace(&mut self.peak, peak))).min(BINS - 1);
        if rise > 0 {
            let smallest = self.counts[BINS - 1 - rise..].iter().sum();
            self.counts.rotate_right(rise);
            self.counts[..rise].fill(0);
            self.counts[BINS - 1] = smallest;
        }
        magnitudes.iter().for_each(|&magnitude| self.counts[(bin(peak) - bin(magnitude)).min(BINS - 1)] += 1);
    }

    fn bins(&self) -> impl Iterator<Item = (f32, f32)> + Clone {
        let middle = |bin: usize| f32::from_bits((2 * bin as u32 + 1) << (IGNORED_BITS - 1)).min(self.peak);
        let counted = (0..=bin(self.peak)).rev().zip(&self.counts).filter(|&(_, &count)| count > 0);
        counted.map(move |(bin, &count)| (middle(bin) * self.gain, count as f32)).chain([(self.peak * self.gain, 0.0)])
    }
}

impl Statistics {
    pub fn observe(&mut self, value: &Tensor) {
        if !floats(value).fold(true, |all, it| all & it.is_finite()) {
            self.first_not_finite.get_or_insert(self.samples);
        }
        self.samples += 1;
        self.elements.iter_mut().for_each(|elements| elements.observe(value, self.samples));
        let (low, high) = self.bounds.unwrap_or((f32::MIN, f32::MAX));
        let magnitudes = Vec::from_iter(floats(value).map(|it| it.max(low).min(high).abs()));
        let (count, run) = self.channels.map_or((1, magnitudes.len()), |channels| channels.of(value.shape()));
        self.histograms.resize(count, Histogram { peak: 0.0, counts: [0; BINS], gain: 1.0 });
        magnitudes.chunks(run).zip((0..count).cycle()).for_each(|(run, channel)| self.histograms[channel].add(run));
    }

    /// Magnitudes, and how often each arose.
    pub fn magnitudes(&self) -> impl Iterator<Item = (f32, f32)> + Clone {
        self.histograms.iter().flat_map(Histogram::bins)
    }

    /// Of each of its [channels](Self::channels).
    pub fn peaks(&self) -> Vec<f32> {
        self.histograms.iter().map(|it| it.peak * it.gain).collect()
    }

    /// As if each of its [channels](Self::channels) had been multiplied by a positive factor.
    pub fn multiply(&mut self, factors: &[f32]) {
        self.histograms.iter_mut().zip(factors).for_each(|(histogram, factor)| histogram.gain *= factor);
        if let (Some(elements), Some(channels)) = (&mut self.elements, self.channels) {
            elements.multiply(channels, factors);
        }
    }
}

impl Elements {
    fn observe(&mut self, value: &Tensor, samples: usize) {
        let Self { shape, means, squares, peaks } = self;
        value.shape().clone_into(shape);
        [&mut *means, squares, peaks].into_iter().for_each(|all| all.resize(value.ty().elements(), 0.0));
        let share = (samples as f32).recip();
        for (((mean, square), peak), value) in means.iter_mut().zip(squares).zip(peaks).zip(floats(value)) {
            *mean += (value - *mean) * share;
            *square += (value * value - *square) * share;
            *peak = peak.max(value.abs());
        }
    }

    pub fn multiply(&mut self, channels: Channels, factors: &[f32]) {
        let run = channels.of(&self.shape).1;
        for (all, power) in [(&mut self.means, 1), (&mut self.squares, 2), (&mut self.peaks, 1)] {
            for (run, factor) in all.chunks_mut(run).zip(factors.iter().cycle()) {
                run.iter_mut().for_each(|value| *value *= factor.powi(power));
            }
        }
    }

    pub fn mean(&self) -> Tensor {
        float_tensor(&self.shape, self.means.iter().copied())
    }

    pub fn mean_squares(&self, channels: Channels) -> Vec<f64> {
        channels.means(&self.squares, &self.shape)
    }

    pub fn peaks(&self, channels: Channels) -> Vec<f32> {
        channels.fold(&self.peaks, &self.shape, f64::max).into_iter().map(|peak| peak as f32).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_and_higher_peak_loses_no_count() {
        let mut statistics = Statistics::default();
        for values in [[1e-9, -1.0], [0.0, 1.0], [-100.0, 1.0]] {
            statistics.observe(&float_tensor(&[2], values.into_iter()));
        }
        let count =
            |low, high| statistics.magnitudes().filter(|it| (low..high).contains(&it.0)).map(|it| it.1).sum::<f32>();
        assert_eq!([count(0.0, 0.01), count(1.0, 1.03), count(100.0, 100.1)], [2.0, 3.0, 1.0]);
    }
}
