//! Writes the QDQ graph, node by node.

use crate::proto::{self, Graph, Initializer, Node, ValueInfo, peek};
use crate::values::float_tensor;
use bytes::Bytes;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use std::collections::{HashMap, HashSet};

pub struct Writer {
    nodes: Vec<Node>,
    initializers: Vec<Bytes>,
    /// The names of all values and nodes.
    taken: HashSet<String>,
}

impl Writer {
    pub fn new(graph: &Graph) -> Self {
        let of_nodes = graph.node.iter().flat_map(|node| node.output.iter().chain([&node.name])).cloned();
        let declared = graph.input.iter().chain(&graph.value_info).map(|value| peek::<ValueInfo>(value).name);
        let initializers = graph.initializer.iter().map(|tensor| peek::<Initializer>(tensor).name);
        let taken = of_nodes.chain(declared).chain(initializers).collect();
        Self { nodes: Vec::new(), initializers: Vec::new(), taken }
    }

    pub fn fresh_name(&mut self, stem: &str, suffix: &str) -> String {
        let first = format!("{stem}_{suffix}");
        let mut names = [first.clone()].into_iter().chain((2..).map(|number| format!("{first}_{number}")));
        names.find(|name| self.taken.insert(name.clone())).expect("the names never end")
    }

    pub fn push(&mut self, node: Node) {
        self.nodes.push(node);
    }

    /// Defines `result` as `source` rounded to the int8 grid of `scale`.
    pub fn round(&mut self, stem: &str, source: &str, scale: f32, result: &str) {
        let grid = self.grid(stem, &[scale], DType::I8);
        let integers = self.fresh_name(stem, "quantized");
        self.convert("QuantizeLinear", stem, source, &grid, &integers);
        self.convert("DequantizeLinear", stem, &integers, &grid, result);
    }

    /// Stores integers with one scale, or one for each position along `axis`. Returns the name of their real values.
    pub fn dequantized(&mut self, stem: &str, integers: &Tensor, scales: &[f32], axis: usize) -> String {
        let grid = self.grid(stem, scales, integers.dtype());
        let (source, result) = (self.constant(stem, "quantized", integers), self.fresh_name(stem, "dequantized"));
        let node = self.convert("DequantizeLinear", stem, &source, &grid, &result);
        if scales.len() > 1 {
            node.add_int("axis", axis as i64);
        }
        result
    }

    /// Puts the new nodes in the user's graph, less what only the float weights needed.
    pub fn finish(self, mut graph: Graph, constants: &HashMap<String, Tensor>) -> Graph {
        let mut read: HashSet<_> = graph.output.iter().map(|value| peek::<ValueInfo>(value).name).collect();
        let once_read: HashSet<_> = graph.node.iter().flat_map(Node::operands).cloned().collect();
        let is_spent = |name: &String, read: &HashSet<_>| once_read.contains(name) && !read.contains(name);
        graph.node.clear();
        for node in self.nodes.into_iter().rev() {
            if !node.output.iter().all(|name| is_spent(name, &read)) {
                read.extend(node.operands().cloned());
                graph.node.push(node);
            }
        }
        graph.node.reverse();
        graph.value_info.retain(|value| !is_spent(&peek::<ValueInfo>(value).name, &read));
        // Older exporters list the weights among the inputs too.
        graph.input.retain(|value| {
            let name = peek::<ValueInfo>(value).name;
            !(constants.contains_key(&name) && is_spent(&name, &read))
        });
        graph.initializer.retain(|tensor| !is_spent(&peek::<Initializer>(tensor).name, &read));
        for tensor in &mut graph.initializer {
            // The new model may be saved far from the old one's data files.
            if let Initializer { name, is_external: true, .. } = peek(tensor) {
                *tensor = proto::initializer(&name, &constants[&name]);
            }
        }
        graph.initializer.extend(self.initializers);
        graph
    }

    fn grid(&mut self, stem: &str, scales: &[f32], dtype: DType) -> [String; 2] {
        let shape = if scales.len() > 1 { vec![scales.len()] } else { Vec::new() };
        let scale = self.constant(stem, "scale", &float_tensor(&shape, scales.iter().copied()));
        [scale, self.constant(stem, "zero_point", &Tensor::from_fn(TensorType::new(shape, dtype), |_| Scalar::Int(0)))]
    }

    fn constant(&mut self, stem: &str, suffix: &str, value: &Tensor) -> String {
        let name = self.fresh_name(stem, suffix);
        self.initializers.push(proto::initializer(&name, value));
        name
    }

    fn convert(&mut self, op_type: &str, stem: &str, source: &str, grid: &[String], result: &str) -> &mut Node {
        let (name, index) = (self.fresh_name(stem, op_type), self.nodes.len());
        self.nodes.push(Node::new(op_type, name, [&[source.into()], grid].concat(), result));
        &mut self.nodes[index]
    }
}
