//! A product with constant weights, and the changes to them that keep the model's meaning.

use crate::scale;
use crate::values::{Channels, float_tensor, floats};
use merlin_buffer::{DType, Tensor};
use merlin_import::onnx::proto::Node;
use std::collections::HashMap;

pub struct Layer {
    /// They share the file's bytes until they change.
    pub weights: Tensor,
    /// One for each output channel. It stays zero for a `MatMul` with no `adder`.
    pub bias: Vec<f32>,
    /// The `Add` that gives a `MatMul` its bias, and which of its operands that is.
    pub adder: Option<(usize, usize)>,
    pub channels: Channels,
    /// The axis of the weights, 0 or 1, along which output channels lie. Input channels lie along the other.
    pub output_axis: usize,
    pub groups: usize,
}

impl Layer {
    /// Takes a `Gemm`'s factors out of the node and into the weights and the bias.
    pub fn of(node: &mut Node, constants: &HashMap<String, Tensor>) -> Option<Self> {
        let output_axis = match node.kind() {
            "Conv" => 0,
            "Gemm" if int(node, "transA", 0) == 0 => usize::from(int(node, "transB", 0) == 0),
            "ConvTranspose" | "MatMul" => 1,
            _ => return None,
        };
        let weights = constants.get(node.operand(1)?).filter(|weights| weights.dtype() == DType::F32)?;
        let (shape, groups) = (weights.shape().to_vec(), int(node, "group", 1) as usize);
        if node.kind() == "MatMul" && shape.len() != 2 {
            return None;
        }
        let outputs = if output_axis == 0 { shape[0] } else { shape[1] * groups };
        let (alpha, beta) = (float(node, "alpha", 1.0), float(node, "beta", 1.0));
        let bias = match node.operand(2).filter(|_| beta != 0.0) {
            Some(name) => {
                let bias =
                    constants.get(name).filter(|bias| bias.ty().elements() == *bias.shape().last().unwrap_or(&1));
                floats(bias?).cycle().take(outputs).map(|value| value * beta).collect()
            }
            None => vec![0.0; outputs],
        };
        node.attribute.retain(|attribute| !matches!(attribute.name.as_str(), "alpha" | "beta"));
        let weights =
            if alpha == 1.0 { weights.clone() } else { float_tensor(&shape, floats(weights).map(|it| it * alpha)) };
        let channels = if matches!(node.kind(), "Gemm" | "MatMul") { Channels::Last } else { Channels::Second };
        Some(Self { weights, bias, adder: None, channels, output_axis, groups })
    }

    /// Visits each weight in order, with its output and its input channel.
    fn for_each(&self, mut visit: impl FnMut(f32, usize, usize)) {
        let (shape, mut weights) = (self.weights.shape(), floats(&self.weights));
        let (rows, columns, taps) = (shape[0], shape[1], shape[2..].iter().product());
        for row in 0..rows {
            for column in (row / (rows / self.groups) * columns..).take(columns) {
                let (output, input) = if self.output_axis == 0 { (row, column) } else { (column, row) };
                weights.by_ref().take(taps).for_each(|weight| visit(weight, output, input));
            }
        }
    }

    /// What `change` makes of each weight, its output channel and its input channel.
    pub fn map<T>(&self, change: impl Fn(f32, usize, usize) -> T) -> Vec<T> {
        let mut changed = Vec::with_capacity(self.weights.ty().elements());
        self.for_each(|weight, output, input| changed.push(change(weight, output, input)));
        changed
    }

    /// Makes up for a factor on each input channel.
    pub fn divide_inputs(&mut self, factors: &[f32]) {
        self.weights =
            float_tensor(self.weights.shape(), self.map(|weight, _, input| weight / factors[input]).into_iter());
    }

    /// Absorbs a `BatchNormalization` of the result, if its parameters and statistics are constants.
    pub fn fold(&mut self, normalization: &Node, constants: &HashMap<String, Tensor>) -> Option<()> {
        if int(normalization, "training_mode", 0) != 0 {
            return None;
        }
        let parameter = |index| {
            let tensor = constants.get(normalization.operand(index)?)?;
            Some(tensor.values().map(|value| value.as_f64() as f32).collect::<Vec<_>>())
        };
        let (gain, offset, mean, variance) = (parameter(1)?, parameter(2)?, parameter(3)?, parameter(4)?);
        let epsilon = float(normalization, "epsilon", 1e-5);
        let factors: Vec<_> =
            gain.iter().zip(variance).map(|(gain, spread)| gain / (spread + epsilon).sqrt()).collect();
        self.multiply_outputs(&factors);
        for (channel, bias) in self.bias.iter_mut().enumerate() {
            *bias += offset[channel] - mean[channel] * factors[channel];
        }
        Some(())
    }

    /// Cross-layer equalisation: multiplies each output channel by a factor, which `next` divides out again.
    ///
    /// A channel fills some share of the range of this layer's weights or, by `peaks`, of its results, and some share
    /// of the range of the next layer's weights. The factor makes the two shares equal.
    pub fn equalise(&mut self, next: &mut Self, peaks: &[f32]) -> Vec<f32> {
        let ours = shares(self.peaks(peaks.len(), |(output, _)| output));
        let results = shares(peaks.to_vec());
        let theirs = shares(next.peaks(peaks.len(), |(_, input)| input));
        let factors: Vec<_> = (0..peaks.len()).map(|at| (theirs[at] / ours[at].max(results[at])).sqrt()).collect();
        self.multiply_outputs(&factors);
        next.divide_inputs(&factors);
        factors
    }

    /// One scale, or one for each output channel. A weight matters as much as its input channel's mean square.
    pub fn scales(&self, mean_squares: &[f64], input_scale: f32, per_channel: bool) -> Vec<f32> {
        // Half of the range of i32 is left for the sums.
        let holding = |bias: &f32| bias.abs() / input_scale / (1 << 30) as f32;
        if per_channel && self.has_channel_axis() {
            let peaks = self.output_peaks().into_iter().zip(&self.bias);
            return peaks.map(|(peak, bias)| scale::covering([peak].into_iter()).max(holding(bias))).collect();
        }
        let weighted = self.map(|weight, _, input| (weight, mean_squares[input] as f32));
        let best = scale::least_error(weighted.iter().copied());
        vec![self.bias.iter().map(holding).fold(best, f32::max)]
    }

    /// Whether each position along `output_axis` is one output channel.
    pub fn has_channel_axis(&self) -> bool {
        self.output_axis == 0 || self.groups == 1
    }

    pub fn output_peaks(&self) -> Vec<f32> {
        self.peaks(self.bias.len(), |(output, _)| output)
    }

    fn multiply_outputs(&mut self, factors: &[f32]) {
        self.weights =
            float_tensor(self.weights.shape(), self.map(|weight, output, _| weight * factors[output]).into_iter());
        self.bias.iter_mut().zip(factors).for_each(|(bias, factor)| *bias *= factor);
    }

    fn peaks(&self, count: usize, channel: impl Fn((usize, usize)) -> usize) -> Vec<f32> {
        let mut peaks = vec![0.0; count];
        self.for_each(|weight, output, input| {
            let peak = &mut peaks[channel((output, input))];
            *peak = weight.abs().max(*peak);
        });
        peaks
    }
}

fn int(node: &Node, name: &str, default: i64) -> i64 {
    node.attribute(name).map_or(default, |attribute| attribute.i)
}

fn float(node: &Node, name: &str, default: f32) -> f32 {
    node.attribute(name).map_or(default, |attribute| attribute.f)
}

/// Each peak over the highest, with a floor that keeps the factor of a dead channel finite.
fn shares(peaks: Vec<f32>) -> Vec<f32> {
    let highest = peaks.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    peaks.into_iter().map(|peak| (peak / highest).max(1e-4)).collect()
}
