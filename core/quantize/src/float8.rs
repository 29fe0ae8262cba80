//! Rounds the operands of products to 8-bit floats, and leaves all else as it is.
//!
//! A float keeps its digits at any size, so a scale only has to bring a tensor into range. A power of two does so exactly.

use crate::calibrate::{ByName, finite};
use crate::layer::Layer;
use crate::network::{Network, is_product};
use crate::statistics::Statistics;
use crate::values::{float_tensor, floats};
use crate::writer::Writer;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use merlin_import::ImportError;
use merlin_import::onnx::proto::Node;
use std::collections::{HashMap, HashSet};
use std::path::Path;

const DTYPE: DType = DType::F8E4M3;
/// A value may be this much larger in use than in any sample before it saturates.
const HEADROOM: f32 = 2.0;

pub struct Rounder<'a> {
    path: &'a Path,
    network: &'a mut Network,
    writer: &'a mut Writer,
    statistics: &'a ByName<Statistics>,
    /// The name of each operand as rounded.
    copies: HashMap<String, String>,
    /// The results of `Clip` nodes.
    clipped: HashSet<String>,
}

impl<'a> Rounder<'a> {
    pub fn new(
        path: &'a Path,
        network: &'a mut Network,
        writer: &'a mut Writer,
        statistics: &'a ByName<Statistics>,
    ) -> Self {
        let clips = network.nodes.iter().filter(|node| node.kind() == "Clip");
        let clipped = clips.flat_map(|node| node.output.clone()).collect();
        Self { path, network, writer, statistics, copies: HashMap::new(), clipped }
    }

    /// Writes every node, and returns how many products are quantised.
    pub fn run(mut self, per_channel: bool) -> Result<usize, ImportError> {
        let mut products = 0;
        for index in 0..self.network.nodes.len() {
            let mut node = self.network.nodes[index].clone();
            let is_known =
                |name: &String| self.statistics.contains_key(name) || self.network.constants.contains_key(name);
            let is_open = is_product(&node)
                && !self.network.excluded.contains(&index)
                && self.statistics.contains_key(&node.output[0])
                && node.input[..2].iter().all(is_known);
            match self.network.layers.remove(&index) {
                Some(layer) => self.layer(index, node, &layer, per_channel)?,
                None if self.network.folded.contains(&index) => continue,
                None if is_open => {
                    for operand in &mut node.input[..2] {
                        *operand = self.rounded(operand)?;
                    }
                    self.writer.push(index, node);
                }
                None => {
                    self.writer.push(index, node);
                    continue;
                }
            }
            products += 1;
        }
        Ok(products)
    }

    fn layer(&mut self, index: usize, mut node: Node, layer: &Layer, per_channel: bool) -> Result<(), ImportError> {
        node.input[0] = self.rounded(&node.input[0])?;
        let mut scales = Vec::from_iter(layer.output_peaks().into_iter().map(covering));
        if !(per_channel && layer.has_channel_axis()) {
            scales = vec![scales.into_iter().fold(0.0, f32::max)];
        }
        let quotients = layer.map(|weight, output, _| weight / scales.get(output).unwrap_or(&scales[0]));
        let (stem, weights) = (node.input[1].clone(), nearest(layer.weights.shape(), &quotients));
        node.input[1] = self.writer.dequantized(&stem, &weights, &scales, layer.output_axis);
        push_with_bias(self.writer, self.network, (index, node), layer, &stem);
        Ok(())
    }

    fn rounded(&mut self, name: &String) -> Result<String, ImportError> {
        if let Some(copy) = self.copies.get(name) {
            return Ok(copy.clone());
        }
        let copy = if let Some(constant) = self.network.constants.get(name) {
            let scale = covering(floats(constant).fold(0.0, |peak, value| value.abs().max(peak)));
            let quotients = Vec::from_iter(floats(constant).map(|value| value / scale));
            self.writer.dequantized(name, &nearest(constant.shape(), &quotients), &[scale], 0)
        } else {
            let peak = finite(self.path, self.statistics, name)?.peaks().into_iter().fold(0.0, f32::max);
            let copy = self.writer.fresh_name(name, "dequantized");
            let scale = covering(HEADROOM * peak);
            if self.clipped.contains(name) {
                // onnxruntime tries to fuse a `Clip` with the rounding after it, and fails to load the model.
                self.writer.round_doubled(name, (scale, DTYPE), &copy);
            } else {
                self.writer.round(name, name, (scale, DTYPE), &copy);
            }
            copy
        };
        self.copies.insert(name.clone(), copy.clone());
        Ok(copy)
    }
}

/// Writes a layer's node, whose bias may have changed, and any `Add` that holds it.
pub fn push_with_bias(
    writer: &mut Writer,
    network: &Network,
    (index, mut node): (usize, Node),
    layer: &Layer,
    stem: &str,
) {
    if let Some((place, operand)) = layer.adder {
        let adder = network.nodes[place].clone();
        node.output[0] = adder.input[1 - operand].clone();
        writer.push(index, node);
        return writer.push(place, adder);
    }
    if node.kind() != "MatMul" {
        let bias = float_tensor(&[layer.bias.len()], layer.bias.iter().copied());
        node.input.truncate(2);
        node.input.push(writer.constant(stem, "bias", &bias));
    }
    writer.push(index, node);
}

fn range() -> (f32, f32) {
    DTYPE.minifloat_range().map(|(least, greatest)| (least as f32, greatest as f32)).expect("it is an 8-bit float")
}

/// The least power of two that brings `peak` into range. Products of two of them stay normal.
fn covering(peak: f32) -> f32 {
    (peak / range().1).max(1e-15).log2().ceil().exp2()
}

/// With no subnormal, which some hardware takes for zero.
fn nearest(shape: &[usize], values: &[f32]) -> Tensor {
    let (least, greatest) = range();
    let normal = |x: f32| if x.abs() < least { (x / least).round() * least } else { x.clamp(-greatest, greatest) };
    Tensor::from_fn(TensorType::new(shape, DTYPE), |index| Scalar::Float(normal(values[index]).into()))
}
