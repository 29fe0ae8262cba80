//! Quantises to int8 node by node, from the statistics of the float model's values.

use crate::calibrate::{self, ByName};
use crate::evaluate::Evaluator;
use crate::layer::Layer;
use crate::network::{Network, is_product, rounds_once};
use crate::scale;
use crate::statistics::{Elements, Statistics};
use crate::values::{Channels, float_tensor, floats};
use crate::writer::Writer;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use merlin_import::ImportError;
use merlin_import::onnx::proto::Node;
use std::collections::HashMap;

type Result<T> = std::result::Result<T, ImportError>;

pub struct Sweep<'a> {
    network: &'a mut Network,
    writer: &'a mut Writer,
    statistics: ByName<Statistics>,
    /// How many products are quantised.
    pub products: usize,
    /// The scale of each value that lies on an int8 grid.
    scales: HashMap<String, f32>,
    /// For a float value that a product reads, the name of its copy on a grid, and whether that is smoothed.
    copies: HashMap<(String, bool), String>,
    evaluator: &'a Evaluator<'a>,
    per_channel: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(
        network: &'a mut Network,
        writer: &'a mut Writer,
        statistics: ByName<Statistics>,
        evaluator: &'a Evaluator,
        per_channel: bool,
    ) -> Self {
        let (scales, copies) = Default::default();
        Self { network, writer, statistics, products: 0, scales, copies, evaluator, per_channel }
    }

    pub fn visit(&mut self, index: usize) -> Result<()> {
        let node = self.network.nodes[index].clone();
        match self.network.layers.remove(&index) {
            Some(layer) => self.layer(index, node, layer),
            None if self.network.folded.contains(&index) => Ok(()),
            None => self.other(index, node),
        }
    }

    fn layer(&mut self, index: usize, mut node: Node, mut layer: Layer) -> Result<()> {
        self.equalise(index, &mut layer);
        let mut input = self.finite(&node.input[0])?.elements.clone().expect("a layer's input has them");
        node.input[0] = match self.smoothed(&node.input[0], &mut input, &mut layer) {
            Some(copy) => copy,
            None => self.on_grid(&node.input[0])?,
        };
        let input_scale = self.scales[&node.input[0]];
        // A result in floats can take each channel's scale afterwards, in any opset and on any target.
        let scales_later = !self.per_channel && self.stays_float(index);
        let scales = layer.scales(&input.mean_squares(layer.channels), input_scale, self.per_channel || scales_later);
        let greatest = [scales.iter().copied().fold(0.0, f32::max)];
        let stated = if scales_later { &greatest[..] } else { &scales };
        let later = scales_later.then(|| Vec::from_iter(scales.iter().map(|scale| scale / greatest[0])));
        let scale = |output: usize| *scales.get(output).unwrap_or(&scales[0]);
        let step = |weight, output| scale::steps(weight, scale(output)).max(-i8::MAX);
        let weights = integers(layer.weights.shape(), DType::I8, &layer.map(|weight, output, _| step(weight, output)));
        let stem = node.input[1].clone();
        node.input[1] = self.writer.dequantized(&stem, &weights, stated, layer.output_axis);
        self.products += 1;
        if node.kind() == "MatMul" && layer.adder.is_none() {
            return self.write_product(index, index, node, later);
        }

        // Only this layer's own error: cancelling that of earlier layers too makes deep networks diverge.
        let lost = layer.map(|weight, output, _| weight - f32::from(step(weight, output)) * scale(output));
        let errors =
            self.mean_results(&node, &input, float_tensor(layer.weights.shape(), lost.into_iter()), layer.channels)?;
        let corrected = |at: usize| ((layer.bias[at] + errors[at] as f32) / (input_scale * scale(at))).round() as i32;
        let bias = integers(&[errors.len()], DType::I32, &Vec::from_iter((0..errors.len()).map(corrected)));
        let units: Vec<_> = stated.iter().map(|scale| input_scale * scale).collect();
        let Some((place, operand)) = layer.adder else {
            let stem = node.operand(2).cloned().unwrap_or(stem + "_bias");
            node.input.truncate(2);
            node.input.push(self.writer.dequantized(&stem, &bias, &units, 0));
            return self.write_product(index, index, node, later);
        };
        let mut adder = self.network.nodes[place].clone();
        adder.input[operand] = self.writer.dequantized(&adder.input[operand], &bias, &units, 0);
        node.output[0] = adder.input[1 - operand].clone();
        self.writer.push(index, node);
        self.write_product(index, place, adder, later)
    }

    fn equalise(&mut self, index: usize, layer: &mut Layer) {
        let Some(next) = self.network.partner(index) else { return };
        let Network { nodes, layers, .. } = &mut *self.network;
        let mut between = vec![&nodes[index].output[0], &nodes[next].input[0]];
        let factors =
            layer.equalise(layers.get_mut(&next).expect("a partner is a layer"), &self.statistics[between[0]].peaks());
        between.dedup();
        between
            .into_iter()
            .for_each(|name| self.statistics.get_mut(name).expect("both are observed").multiply(&factors));
    }

    /// If a few channels of a matrix of floats dwarf the rest, its copy on a grid with those shrunk, and their weights grown.
    fn smoothed(&mut self, name: &String, input: &mut Elements, layer: &mut Layer) -> Option<String> {
        let is_free = matches!(layer.channels, Channels::Last) && !self.scales.contains_key(name);
        let factors = scale::smoothing(&input.peaks(layer.channels)).filter(|_| is_free)?;
        input.multiply(layer.channels, &factors);
        layer.divide_inputs(&factors);
        let key = (name.clone(), true);
        if !self.copies.contains_key(&key) {
            let [shrunk, copy] = ["smoothed", "dequantized"].map(|suffix| self.writer.fresh_name(name, suffix));
            self.writer.multiply(name, &factors, &shrunk);
            self.round(&shrunk, &shrunk, scale::covering(input.peaks(layer.channels).into_iter()), &copy);
            self.copies.insert(key.clone(), copy);
        }
        Some(self.copies[&key].clone())
    }

    /// Each channel's mean, had the node these weights and no bias. It is linear, so the mean input tells.
    fn mean_results(&self, node: &Node, input: &Elements, weights: Tensor, channels: Channels) -> Result<Vec<f64>> {
        let node = Node { input: node.input[..2].to_vec(), ..node.clone() };
        let values = node.input.iter().cloned().zip([input.mean(), weights]).collect();
        let result = self.evaluator.node(&node, &node.output, &values)?.remove(0);
        Ok(channels.means(&Vec::from_iter(floats(&result)), result.shape()))
    }

    fn other(&mut self, index: usize, mut node: Node) -> Result<()> {
        let is_observed = |name: &String| self.statistics.contains_key(name);
        let is_known = |name: &String| is_observed(name) || self.network.constants.contains_key(name);
        let is_open = !self.network.excluded.contains(&index);
        let has_range = is_open && node.output.first().is_some_and(is_observed);
        if has_range && is_product(&node) && node.input[..2].iter().all(is_known) {
            for operand in &mut node.input[..2] {
                *operand = self.on_grid(operand)?;
            }
            self.products += 1;
            return self.write_product(index, index, node, None);
        }

        let scale_of = |operand| node.operand(operand).and_then(|name| self.scales.get(name).copied());
        let (first, second) = (scale_of(0), scale_of(1));
        let on_grids = first.is_some() && (second.is_some() || node.kind() != "Add");
        match first {
            _ if has_range && rounds_once(&node) && on_grids => self.write_rounded(index, index, node, None),
            Some(_) if is_open && keeps_scale(node.kind()) && node.output.len() == 1 => {
                self.write_rounded(index, index, node, first)
            }
            _ => {
                self.writer.push(index, node);
                Ok(())
            }
        }
    }

    /// Writes the last node of the product at `index`, which has this `place` in the user's graph.
    /// A result that stays in floats may still need a factor for each channel.
    fn write_product(&mut self, index: usize, place: usize, mut node: Node, factors: Option<Vec<f32>>) -> Result<()> {
        if !self.stays_float(index) {
            return self.write_rounded(index, place, node, None);
        }
        let result = node.output[0].clone();
        let source = if factors.is_some() { self.writer.fresh_name(&result, "unscaled") } else { result.clone() };
        node.output[0] = source.clone();
        self.writer.push(place, node);
        factors.into_iter().for_each(|factors| self.writer.multiply(&source, &factors, &result));
        Ok(())
    }

    /// Whether a matrix product goes on to attention's softmax, or is added to floats. Rounding it would only lose digits.
    fn stays_float(&self, mut index: usize) -> bool {
        let nodes = &self.network.nodes;
        let is_matrix = matches!(nodes[index].kind(), "Gemm" | "MatMul");
        while let Some((next, operand)) = self.network.reader(index).filter(|_| is_matrix) {
            match nodes[next].kind() {
                "Add" => return !self.scales.contains_key(&nodes[next].input[1 - operand]),
                "Softmax" => return !self.reaches_output(next),
                "Div" | "Identity" | "Mul" | "Reshape" | "Where"
                    if nodes[next].kind() != "Mul" || self.is_by_constant(next) =>
                {
                    index = next
                }
                _ => break,
            }
        }
        false
    }

    fn is_by_constant(&self, index: usize) -> bool {
        self.network.nodes[index].input.iter().any(|name| self.network.constants.contains_key(name))
    }

    /// Writes a node and puts its result on a grid. The user's name goes to the rounded value.
    fn write_rounded(&mut self, index: usize, place: usize, mut node: Node, kept: Option<f32>) -> Result<()> {
        let name = node.output[0].clone();
        let scale = kept.map_or_else(|| self.choose_scale(&name, self.reaches_output(index)), Ok)?;
        let source = self.writer.fresh_name(&name, "float");
        node.output[0] = source.clone();
        self.writer.push(place, node);
        self.round(&name, &source, scale, &name);
        Ok(())
    }

    /// Whether a node's result is an output, or the scores behind one. Clipping those would make ties of the best.
    fn reaches_output(&self, mut index: usize) -> bool {
        let Network { nodes, outputs, .. } = &*self.network;
        let keeps_order =
            |kind| keeps_scale(kind) || matches!(kind, "Add" | "Softmax" | "LogSoftmax" | "Sigmoid" | "ArgMax");
        while let Some(next) = self.network.successor(index).filter(|&next| keeps_order(nodes[next].kind())) {
            index = next;
        }
        outputs.contains(&nodes[index].output[0])
    }

    /// The name of a product's operand as rounded to int8.
    fn on_grid(&mut self, name: &String) -> Result<String> {
        if let Some(rounded) =
            self.scales.contains_key(name).then_some(name).or(self.copies.get(&(name.clone(), false)))
        {
            return Ok(rounded.clone());
        }
        let copy = if let Some(constant) = self.network.constants.get(name) {
            let scale = scale::covering(floats(constant));
            let steps: Vec<_> = floats(constant).map(|value| scale::steps(value, scale)).collect();
            let copy = self.writer.dequantized(name, &integers(constant.shape(), DType::I8, &steps), &[scale], 0);
            self.scales.insert(copy.clone(), scale);
            copy
        } else {
            let scale = self.choose_scale(name, false)?;
            let copy = self.writer.fresh_name(name, "dequantized");
            self.round(name, name, scale, &copy);
            copy
        };
        self.copies.insert((name.clone(), false), copy.clone());
        Ok(copy)
    }

    fn round(&mut self, stem: &str, source: &str, scale: f32, result: &str) {
        self.writer.round(stem, source, (scale, DType::I8), result);
        self.scales.insert(result.into(), scale);
    }

    fn finite(&self, name: &str) -> Result<&Statistics> {
        calibrate::finite(self.evaluator.path, &self.statistics, name)
    }

    fn choose_scale(&self, name: &str, clips_nothing: bool) -> Result<f32> {
        let magnitudes = self.finite(name)?.magnitudes();
        Ok(if clips_nothing { scale::covering(magnitudes.map(|it| it.0)) } else { scale::least_error(magnitudes) })
    }
}

/// Whether an operator only moves, selects or clamps the values of its first operand.
fn keeps_scale(kind: &str) -> bool {
    let clamps = matches!(kind, "Relu" | "Clip" | "MaxPool" | "GlobalMaxPool");
    clamps
        || matches!(
            kind,
            "Identity" | "Reshape" | "Flatten" | "Squeeze" | "Unsqueeze" | "Transpose" | "Slice" | "Gather"
        )
}

fn integers<T: Copy + Into<i64>>(shape: &[usize], dtype: DType, values: &[T]) -> Tensor {
    Tensor::from_fn(TensorType::new(shape, dtype), |index| Scalar::Int(values[index].into()))
}
