//! Writes the QDQ graph, node by node, into the user's file.

use crate::fields::Fields;
use crate::values::float_tensor;
use bytes::Bytes;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use merlin_import::onnx::proto::tag::*;
use merlin_import::onnx::proto::{self, Attribute, Graph, Model, Node, ValueInfo};
use prost::Message;
use std::collections::{HashMap, HashSet};

/// Before this version, every initializer had to be an input too.
const OLDEST_IR_VERSION: i64 = 4;

pub struct Writer {
    /// The user's model without its graph, and the graph.
    model: Fields,
    graph: Fields,
    /// Each node, with its place in the user's graph unless it is new.
    nodes: Vec<(Node, Option<usize>)>,
    initializers: Vec<proto::Tensor>,
    /// The names of all values and nodes.
    taken: HashSet<String>,
    /// The user's nodes that are written anew, and not as changes to their encodings.
    forgotten: HashSet<usize>,
}

impl Writer {
    /// The nodes of `decoded` have these `places` in the file.
    pub fn new(file: Bytes, decoded: &Graph, places: &[usize]) -> Self {
        let mut model = Fields::of([file]);
        let mut graph = Fields::of(model.take(MODEL_GRAPH));
        let nodes = graph.take(GRAPH_NODE);
        graph.append(GRAPH_NODE, places.iter().map(|&place| nodes[place].clone()));
        let values = decoded.with_subgraphs().into_iter().flat_map(Graph::names);
        let names = values.chain(decoded.node.iter().map(|node| &node.name)).cloned();
        let taken = names.chain(graph.get(GRAPH_VALUE_INFO).map(|value: ValueInfo| value.name)).collect();
        Self { model, graph, nodes: Vec::new(), initializers: Vec::new(), taken, forgotten: HashSet::new() }
    }

    pub fn fresh_name(&mut self, stem: &str, suffix: &str) -> String {
        let first = format!("{stem}_{suffix}");
        let mut names = [first.clone()].into_iter().chain((2..).map(|number| format!("{first}_{number}")));
        names.find(|name| self.taken.insert(name.clone())).expect("the names never end")
    }

    /// The user's node at `index`, which may have other operands and results now, and fewer attributes.
    pub fn push(&mut self, index: usize, node: Node) {
        self.nodes.push((node, Some(index).filter(|index| !self.forgotten.contains(index))));
    }

    /// Lets the user's node at `index` gain attributes.
    pub fn forget(&mut self, index: usize) {
        self.forgotten.insert(index);
    }

    pub fn raise_opset(&mut self, model: &Model, least: i64) {
        let mut opset_import = model.opset_import.clone();
        let standard = opset_import.iter_mut().filter(|it| proto::is_standard(&it.domain));
        standard.for_each(|it| it.version = it.version.max(least));
        self.model.update(&Model { opset_import, ..Model::default() });
    }

    /// Defines `result` as `source` rounded to the grid of a scale and a type.
    pub fn round(&mut self, stem: &str, source: &str, (scale, dtype): (f32, DType), result: &str) {
        let grid = self.grid(stem, &[scale], dtype);
        let integers = self.fresh_name(stem, "quantized");
        self.convert("QuantizeLinear", stem, source, &grid, &integers);
        self.convert("DequantizeLinear", stem, &integers, &grid, result);
    }

    /// As [`Self::round`], with a `Mul` before it that changes nothing.
    pub fn round_doubled(&mut self, source: &str, (scale, dtype): (f32, DType), result: &str) {
        let [doubled, integers] = ["doubled", "quantized"].map(|suffix| self.fresh_name(source, suffix));
        let [coarse, grid] = [2.0 * scale, scale].map(|scale| self.grid(source, &[scale], dtype));
        self.multiply(source, &[2.0], &doubled);
        self.convert("QuantizeLinear", source, &doubled, &coarse, &integers);
        self.convert("DequantizeLinear", source, &integers, &grid, result);
    }

    /// Defines `result` as `source` times a factor for each position along its last axis.
    pub fn multiply(&mut self, source: &str, factors: &[f32], result: &str) {
        let factors = self.constant(result, "factors", &float_tensor(&[factors.len()], factors.iter().copied()));
        self.convert("Mul", result, source, &[factors], result);
    }

    /// Stores quantised values with one scale, or one for each position along `axis`. Returns the name of their real values.
    pub fn dequantized(&mut self, stem: &str, integers: &Tensor, scales: &[f32], axis: usize) -> String {
        let grid = self.grid(stem, scales, integers.dtype());
        let (source, result) = (self.constant(stem, "quantized", integers), self.fresh_name(stem, "dequantized"));
        let node = self.convert("DequantizeLinear", stem, &source, &grid, &result);
        if scales.len() > 1 {
            node.attribute.push(Attribute::int("axis", axis as i64));
        }
        result
    }

    /// Likewise, with a scale for each block along `axis`.
    pub fn dequantized_by_blocks(&mut self, stem: &str, codes: &Tensor, scales: &Tensor, axis: usize) -> String {
        let [source, scales] =
            [("quantized", codes), ("scale", scales)].map(|(suffix, it)| self.constant(stem, suffix, it));
        let (result, size) = (self.fresh_name(stem, "dequantized"), merlin_buffer::op::Scaled::BLOCK);
        let attributes = [("axis", axis), ("block_size", size)].map(|(name, value)| Attribute::int(name, value as i64));
        self.convert("DequantizeLinear", stem, &source, &[scales], &result).attribute.extend(attributes);
        result
    }

    /// The user's file with the new nodes, less what only the float weights needed.
    pub fn finish(self, ir_version: i64, decoded: &Graph, constants: &HashMap<String, Tensor>) -> Bytes {
        let Self { mut model, mut graph, nodes, mut initializers, .. } = self;
        let mut read: HashSet<_> = decoded.output.iter().map(|value| value.name.clone()).collect();
        let once_read: HashSet<_> = decoded.node.iter().flat_map(Node::reads).collect();
        let is_spent = |name: &String, read: &HashSet<String>| once_read.contains(name) && !read.contains(name);
        let (originals, mut kept) = (graph.take(GRAPH_NODE), Vec::new());
        for (node, place) in nodes.into_iter().rev() {
            if has_external_data(&node) {
                // A `Constant`, since any other was refused.
                let needed = node.output.iter().filter(|name| read.contains(*name));
                initializers.extend(needed.filter_map(|name| Some(proto::Tensor::new(name, constants.get(name)?))));
            } else if !node.output.iter().all(|name| is_spent(name, &read)) {
                read.extend(node.reads().into_iter().cloned());
                kept.push(match place {
                    Some(index) => changed(originals[index].clone(), node),
                    None => node.encode_to_vec().into(),
                });
            }
        }
        graph.append(GRAPH_NODE, kept.into_iter().rev());
        graph.retain(GRAPH_VALUE_INFO, |value: ValueInfo| !is_spent(&value.name, &read));
        // Older exporters list the weights among the inputs too.
        graph.retain(GRAPH_INPUT, |ValueInfo { name, .. }| !(constants.contains_key(&name) && is_spent(&name, &read)));

        let stored = decoded.initializer.iter().zip(graph.take(GRAPH_INITIALIZER));
        // The new model may be saved far from the old one's data files.
        let inlined = |(tensor, encoded): (&proto::Tensor, Bytes)| match tensor.is_external {
            true => proto::Tensor::new(&tensor.name, &constants[&tensor.name]).encode_to_vec().into(),
            false => encoded,
        };
        graph.append(GRAPH_INITIALIZER, stored.filter(|(tensor, _)| !is_spent(&tensor.name, &read)).map(inlined));
        graph.append(GRAPH_INITIALIZER, initializers.into_iter().map(|tensor| tensor.encode_to_vec().into()));
        model.append(MODEL_GRAPH, [graph.encode()]);
        model.update(&Model { ir_version: ir_version.max(OLDEST_IR_VERSION), ..Model::default() });
        model.encode()
    }

    fn grid(&mut self, stem: &str, scales: &[f32], dtype: DType) -> [String; 2] {
        let shape = if scales.len() > 1 { vec![scales.len()] } else { Vec::new() };
        let scale = self.constant(stem, "scale", &float_tensor(&shape, scales.iter().copied()));
        [scale, self.constant(stem, "zero_point", &Tensor::from_fn(TensorType::new(shape, dtype), |_| Scalar::Int(0)))]
    }

    pub fn constant(&mut self, stem: &str, suffix: &str, value: &Tensor) -> String {
        let name = self.fresh_name(stem, suffix);
        self.initializers.push(proto::Tensor::new(&name, value));
        name
    }

    fn convert(&mut self, op_type: &str, stem: &str, source: &str, grid: &[String], result: &str) -> &mut Node {
        let (name, index) = (self.fresh_name(stem, op_type), self.nodes.len());
        let (input, output) = ([&[source.into()], grid].concat(), vec![result.into()]);
        self.nodes.push((Node { op_type: op_type.into(), name, input, output, ..Node::default() }, None));
        &mut self.nodes[index].0
    }
}

/// Whether a tensor within the node's attributes is stored outside the model's file.
pub fn has_external_data(node: &Node) -> bool {
    let within = |graph: &Graph| {
        graph.initializer.iter().any(|tensor| tensor.is_external) || graph.node.iter().any(has_external_data)
    };
    node.attribute.iter().any(|Attribute { t, g, .. }| t.iter().any(|t| t.is_external) || g.iter().any(within))
}

fn changed(original: Bytes, node: Node) -> Bytes {
    let mut fields = Fields::of([original]);
    fields.retain(NODE_ATTRIBUTE, |attribute: Attribute| node.attribute(&attribute.name).is_some());
    fields.update(&Node { input: node.input, output: node.output, ..Node::default() });
    fields.encode()
}
