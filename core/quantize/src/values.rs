//! Arithmetic on a tensor's values.

use merlin_buffer::{DType, Tensor, TensorType};

pub fn floats(tensor: &Tensor) -> impl Iterator<Item = f32> + Clone + '_ {
    tensor.bytes().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes))
}

pub fn float_tensor(shape: &[usize], values: impl Iterator<Item = f32>) -> Tensor {
    let bytes = values.map(f32::to_le_bytes).collect::<Vec<_>>().into_flattened();
    Tensor::from_bytes(TensorType::new(shape, DType::F32), bytes).expect("there is a value for each element")
}

/// Where a layer's input and result have their channels.
#[derive(Clone, Copy)]
pub enum Channels {
    Second,
    Last,
}

impl Channels {
    /// How many there are, and how many values in a row belong to one.
    pub fn of(self, shape: &[usize]) -> (usize, usize) {
        let axis = if let Self::Second = self { 1 } else { shape.len() - 1 };
        (shape[axis], shape[axis + 1..].iter().product())
    }

    /// Folds each channel's values, starting from zero.
    pub fn fold(self, values: &[f32], shape: &[usize], step: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        let (count, run) = self.of(shape);
        let mut totals = vec![0.0; count];
        for (values, channel) in values.chunks(run).zip((0..count).cycle()) {
            totals[channel] = values.iter().fold(totals[channel], |total, &value| step(total, value.into()));
        }
        totals
    }

    pub fn means(self, values: &[f32], shape: &[usize]) -> Vec<f64> {
        let sums = self.fold(values, shape, |sum, value| sum + value);
        sums.iter().map(|sum| sum / (values.len() / sums.len()) as f64).collect()
    }
}
