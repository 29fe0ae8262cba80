//! Quantises node by node, carrying all the samples through the float model.

use crate::evaluate::{self, Activations, Evaluator};
use crate::layer::Layer;
use crate::network::Network;
use crate::scale;
use crate::values::{channel_means, float_tensor, floats, fold_channels, map_channels};
use crate::writer::Writer;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use merlin_import::ImportError;
use merlin_import::onnx::proto::Node;
use std::collections::HashMap;

type Result<T> = std::result::Result<T, ImportError>;

pub struct Sweep<'a> {
    pub network: Network,
    pub writer: Writer,
    /// The float model's values.
    exact: Activations,
    /// How many products are quantised.
    pub products: usize,
    /// The scale of each value that lies on an int8 grid.
    scales: HashMap<String, f32>,
    /// For a float value that a product reads, the name of its copy on a grid.
    copies: HashMap<String, String>,
    evaluator: &'a Evaluator<'a>,
    per_channel: bool,
    samples: usize,
}

impl<'a> Sweep<'a> {
    pub fn new(
        network: Network,
        writer: Writer,
        inputs: &Activations,
        evaluator: &'a Evaluator,
        per_channel: bool,
    ) -> Self {
        let (exact, scales, copies) = (inputs.clone(), HashMap::new(), HashMap::new());
        let samples = inputs.values().next().map_or(0, Vec::len);
        Self { network, writer, exact, products: 0, scales, copies, evaluator, per_channel, samples }
    }

    pub fn visit(&mut self, index: usize) -> Result<()> {
        let node = self.network.nodes[index].clone();
        match self.network.layers.remove(&index) {
            Some(layer) => self.layer(index, node.clone(), layer)?,
            None if self.network.folded.contains(&index) => {}
            None => self.other(index, node.clone())?,
        }
        for name in node.reads().into_iter().filter(|name| !self.network.is_needed_after(name, index)) {
            self.exact.remove(name);
        }
        Ok(())
    }

    fn layer(&mut self, index: usize, mut node: Node, mut layer: Layer) -> Result<()> {
        let float_node = node.clone();
        let (input, result) = (node.input[0].clone(), node.output[0].clone());
        // What follows from shapes alone, such as a table of positions, is found to be constant only on the way.
        if let Some(constant) = self.network.constants.get(&input) {
            self.exact.insert(input.clone(), vec![constant.clone(); self.samples]);
        }
        let mut exact = self.run_layer(&node, &layer)?;
        let axis = if matches!(node.kind(), "Gemm" | "MatMul") { exact[0].shape().len() - 1 } else { 1 };
        let (low, high) = self.network.bounds(index);
        let partner = self.network.partner(index);
        if let Some(next) = partner.and_then(|next| self.network.layers.get_mut(&next)) {
            let peaks =
                fold_channels(&exact, axis, |peak, value| value.max(low.into()).min(high.into()).abs().max(peak));
            let factors = layer.equalise(next, &peaks);
            map_channels(&mut exact, axis, |value, channel| value * factors[channel]);
        }

        node.input[0] = self.on_grid(&input)?;
        let input_scale = self.scales[&node.input[0]];
        let mean_squares = channel_means(&self.exact[&input], axis, |value| value * value);
        let scales = layer.scales(&mean_squares, input_scale, self.per_channel);
        let mut steps = Vec::with_capacity(layer.weights.len());
        let channels = layer.channels();
        for (weight, (output, _)) in layer.weights.iter_mut().zip(channels) {
            let scale = scales[output % scales.len()];
            let step = scale::steps(*weight, scale).max(-i8::MAX);
            *weight = f32::from(step) * scale;
            steps.push(step);
        }
        let weights = integers(&layer.shape, DType::I8, &steps);
        let stem = node.input[1].clone();
        node.input[1] = self.writer.dequantized(&stem, &weights, &scales, layer.output_axis);

        if node.kind() != "MatMul" {
            let units: Vec<_> = scales.iter().map(|scale| input_scale * scale).collect();
            let unit = |channel: usize| units[channel % units.len()];
            // Only this layer's own error: cancelling that of earlier layers too makes deep networks diverge.
            let rounded = self.run_layer(&float_node, &layer)?;
            let [wanted, found] = [&exact, &rounded].map(|samples| channel_means(samples, axis, |value| value));
            let corrected = |at: usize| ((layer.bias[at] + (wanted[at] - found[at]) as f32) / unit(at)).round() as i32;
            let bias: Vec<_> = (0..wanted.len()).map(corrected).collect();
            let stem = node.operand(2).cloned().unwrap_or(stem + "_bias");
            node.input.truncate(2);
            node.input.push(self.writer.dequantized(&stem, &integers(&[bias.len()], DType::I32, &bias), &units, 0));
        }
        self.exact.insert(result.clone(), exact);
        self.products += 1;
        self.write_rounded(index, node, None)
    }

    fn run_layer(&self, node: &Node, layer: &Layer) -> Result<Vec<Tensor>> {
        let mut node = node.clone();
        node.input.truncate(1);
        let mut constants = HashMap::new();
        let operands =
            [("weights", layer.shape.clone(), &layer.weights), ("bias", vec![layer.bias.len()], &layer.bias)];
        for (role, shape, values) in operands.into_iter().take(if node.kind() == "MatMul" { 1 } else { 2 }) {
            let name = format!("{} {} {role}", node.input[0], node.output[0]);
            constants.insert(name.clone(), float_tensor(&shape, values.iter().copied()));
            node.input.push(name);
        }
        let program = self.evaluator.node(&node, &node.output, &constants, &self.exact)?;
        Ok(evaluate::run(&program, &self.exact).remove(0))
    }

    fn other(&mut self, index: usize, mut node: Node) -> Result<()> {
        let results = self.network.open_results(&node);
        if results.is_empty() {
            self.writer.push(index, node);
            return Ok(());
        }
        let program = self.evaluator.node(&node, &results, &self.network.constants, &self.exact)?;
        // Shapes, and what is computed from them, are the same for all the samples.
        let fixed: Option<Vec<_>> = match program.inputs() {
            [] => Some(merlin_buffer::reference::run(&program, &[])),
            _ => program.results().iter().map(|name| program.constant(name).cloned()).collect(),
        };
        if let Some(fixed) = fixed {
            self.network.constants.extend(results.into_iter().zip(fixed));
            self.writer.push(index, node);
            return Ok(());
        }
        self.exact.extend(results.iter().cloned().zip(evaluate::run(&program, &self.exact)));

        let is_float = self.exact[&results[0]][0].dtype() == DType::F32;
        let is_product = is_float && matches!(node.kind(), "Conv" | "ConvTranspose" | "Gemm" | "MatMul");
        if is_product {
            for operand in &mut node.input[..2] {
                *operand = self.on_grid(operand)?;
            }
            self.products += 1;
        }

        let scale_of = |operand| node.operand(operand).and_then(|name| self.scales.get(name).copied());
        let (first, second) = (scale_of(0), scale_of(1));
        match node.kind() {
            _ if is_product => self.write_rounded(index, node, None),
            "Add" if first.and(second).is_some() => self.write_rounded(index, node, None),
            "AveragePool" | "GlobalAveragePool" | "ReduceMean" if first.is_some() => {
                self.write_rounded(index, node, None)
            }
            kind if keeps_scale(kind) && first.is_some() && results[..] == node.output[..1] => {
                self.write_rounded(index, node, first)
            }
            _ => {
                self.writer.push(index, node);
                Ok(())
            }
        }
    }

    /// Writes a node and puts its result on a grid. The user's name goes to the rounded value.
    fn write_rounded(&mut self, index: usize, mut node: Node, kept: Option<f32>) -> Result<()> {
        let name = node.output[0].clone();
        let scale = match kept {
            Some(scale) => scale,
            None => self.choose_scale(&name, self.network.bounds(index), self.reaches_output(index))?,
        };
        let source = self.writer.fresh_name(&name, "float");
        node.output[0] = source.clone();
        self.writer.push(index, node);
        self.round(&name, &source, scale, &name);
        Ok(())
    }

    /// Whether a node's result is an output, or the scores behind one. Clipping those would make ties of the best.
    fn reaches_output(&self, mut index: usize) -> bool {
        let Network { nodes, outputs, .. } = &self.network;
        let keeps_order =
            |kind| keeps_scale(kind) || matches!(kind, "Add" | "Softmax" | "LogSoftmax" | "Sigmoid" | "ArgMax");
        while let Some(next) = self.network.successor(index).filter(|&next| keeps_order(nodes[next].kind())) {
            index = next;
        }
        outputs.contains(&nodes[index].output[0])
    }

    /// The name of a product's operand as rounded to int8.
    fn on_grid(&mut self, name: &String) -> Result<String> {
        if let Some(rounded) = self.scales.contains_key(name).then_some(name).or(self.copies.get(name)) {
            return Ok(rounded.clone());
        }
        let copy = if let Some(constant) = self.network.constants.get(name) {
            let scale = scale::covering(floats(constant));
            let steps: Vec<_> = floats(constant).map(|value| scale::steps(value, scale)).collect();
            let copy = self.writer.dequantized(name, &integers(constant.shape(), DType::I8, &steps), &[scale], 0);
            self.scales.insert(copy.clone(), scale);
            copy
        } else {
            let scale = self.choose_scale(name, (f32::NEG_INFINITY, f32::INFINITY), false)?;
            let copy = self.writer.fresh_name(name, "dequantized");
            self.round(name, name, scale, &copy);
            copy
        };
        self.copies.insert(name.clone(), copy.clone());
        Ok(copy)
    }

    fn round(&mut self, stem: &str, source: &str, scale: f32, result: &str) {
        self.writer.round(stem, source, scale, result);
        self.scales.insert(result.into(), scale);
    }

    fn choose_scale(&self, name: &str, (low, high): (f32, f32), clips_nothing: bool) -> Result<f32> {
        let samples = &self.exact[name];
        if let Some(sample) = samples.iter().position(|sample| !floats(sample).all(f32::is_finite)) {
            let error =
                ImportError::new(self.evaluator.path, format!("'{name}' is infinite or NaN on sample {sample}"));
            return Err(error.next_step("check the calibration samples and the weights"));
        }
        let values = samples.iter().flat_map(floats).map(|value| value.max(low).min(high));
        Ok(if clips_nothing { scale::covering(values) } else { scale::least_error(values.map(|value| (value, 1.0))) })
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
