//! Arithmetic on a tensor's values over all the samples.

use merlin_buffer::{DType, Tensor, TensorType};

pub fn floats(tensor: &Tensor) -> impl Iterator<Item = f32> + Clone + '_ {
    tensor.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

pub fn float_tensor(shape: &[usize], values: impl Iterator<Item = f32>) -> Tensor {
    let bytes = values.map(f32::to_le_bytes).collect::<Vec<_>>().into_flattened();
    Tensor::from_bytes(TensorType::new(shape, DType::F32), bytes).expect("there is a value for each element")
}

/// Changes each value, knowing its position along `axis`.
pub fn map_channels(samples: &mut [Tensor], axis: usize, change: impl Fn(f32, usize) -> f32) {
    for sample in samples {
        let changed = with_channels(sample, axis).map(|(value, channel)| change(value, channel));
        *sample = float_tensor(sample.shape(), changed);
    }
}

/// Folds the values at each position along `axis`, starting from zero.
pub fn fold_channels(samples: &[Tensor], axis: usize, step: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    let mut totals = vec![0.0; samples[0].shape()[axis]];
    for (value, channel) in samples.iter().flat_map(|sample| with_channels(sample, axis)) {
        totals[channel] = step(totals[channel], value.into());
    }
    totals
}

/// The mean of `measure` at each position along `axis`.
pub fn channel_means(samples: &[Tensor], axis: usize, measure: impl Fn(f64) -> f64) -> Vec<f64> {
    let sums = fold_channels(samples, axis, |sum, value| sum + measure(value));
    let count = (samples.len() * samples[0].ty().elements() / sums.len()) as f64;
    sums.into_iter().map(|sum| sum / count).collect()
}

fn with_channels(tensor: &Tensor, axis: usize) -> impl Iterator<Item = (f32, usize)> {
    let run = tensor.ty().strides()[axis];
    floats(tensor).zip((0..tensor.shape()[axis]).cycle().flat_map(move |channel| std::iter::repeat_n(channel, run)))
}
