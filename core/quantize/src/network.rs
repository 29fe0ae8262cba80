//! The float graph made ready for calibration: constants evaluated, layers found and normalisations folded.

use crate::Job;
use crate::evaluate::Evaluator;
use crate::layer::Layer;
use crate::values::floats;
use merlin_buffer::{DType, Tensor, Verified};
use merlin_import::ImportError;
use merlin_import::onnx::proto::{Graph, Node};
use std::collections::{HashMap, HashSet};

pub struct Network {
    pub nodes: Vec<Node>,
    pub constants: HashMap<String, Tensor>,
    /// By the index of the node.
    pub layers: HashMap<usize, Layer>,
    /// The normalisations and biases that are now part of a layer.
    pub folded: HashSet<usize>,
    /// The nodes that the user leaves out.
    pub excluded: HashSet<usize>,
    pub outputs: Vec<String>,
    readers: HashMap<String, Vec<usize>>,
}

impl Network {
    pub fn new(job: &Job, graph: &Graph, evaluator: &Evaluator) -> Result<Self, ImportError> {
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        for (index, node) in graph.node.iter().enumerate() {
            node.reads().into_iter().for_each(|name| readers.entry(name.clone()).or_default().push(index));
        }
        let outputs = graph.output.iter().map(|value| value.name.clone()).collect();
        let (constants, layers, folded) = Default::default();
        let excluded = excluded(job, &graph.node)?;
        let mut network = Self { nodes: graph.node.clone(), constants, layers, folded, excluded, outputs, readers };
        network.evaluate_constants(graph, evaluator)?;
        (0..graph.node.len()).for_each(|index| network.find_layer(index, job.program));
        Ok(network)
    }

    /// The results of a node that anything reads, and that are not known to be constants.
    fn open_results(&self, node: &Node) -> Vec<String> {
        node.output.iter().filter(|name| self.is_read(name) && !self.constants.contains_key(*name)).cloned().collect()
    }

    /// The node that alone reads this one's result, and the operand as which it does.
    pub fn reader(&self, index: usize) -> Option<(usize, usize)> {
        let name = self.nodes[index].output.first().filter(|name| !self.outputs.contains(name))?;
        let &[reader] = self.readers.get(name)?.as_slice() else { return None };
        Some((reader, self.nodes[reader].input.iter().position(|operand| operand == name)?))
    }

    /// The node that alone reads this one's result, as its first operand.
    pub fn successor(&self, index: usize) -> Option<usize> {
        self.reader(index).and_then(|(reader, operand)| (operand == 0).then_some(reader))
    }

    /// The bounds outside which a node's result makes no difference, because a `Relu` or a `Clip` follows.
    pub fn bounds(&self, index: usize) -> (f32, f32) {
        let next = self.successor(index).map(|next| &self.nodes[next]);
        let bound = |operand| Some(self.constants.get(next?.operand(operand)?)?.get(0).as_f64() as f32);
        match next.map(Node::kind) {
            Some("Relu") => (0.0, f32::INFINITY),
            Some("Clip") => (bound(1).unwrap_or(f32::NEG_INFINITY), bound(2).unwrap_or(f32::INFINITY)),
            _ => (f32::NEG_INFINITY, f32::INFINITY),
        }
    }

    /// The layer that alone reads this one's channels, through nodes that commute with a positive factor.
    pub fn partner(&self, index: usize) -> Option<usize> {
        let mut next = self.successor(index)?;
        // A matrix has its channels on the last axis, along which a pool would mix them.
        let is_image = matches!(self.nodes[index].kind(), "Conv" | "ConvTranspose");
        let commutes = |kind| matches!(kind, "Relu" | "LeakyRelu" | "Identity") || (kind == "MaxPool" && is_image);
        while commutes(self.nodes[next].kind()) {
            next = self.successor(next)?;
        }
        let same_axis = self.nodes[next].kind() == self.nodes[index].kind();
        (same_axis && self.layers.contains_key(&next)).then_some(next)
    }

    fn is_read(&self, name: &String) -> bool {
        self.readers.contains_key(name) || self.outputs.contains(name)
    }

    fn evaluate_constants(&mut self, graph: &Graph, evaluator: &Evaluator) -> Result<(), ImportError> {
        for tensor in &graph.initializer {
            if self.is_read(&tensor.name) || tensor.is_external {
                self.constants.insert(tensor.name.clone(), evaluator.initializer(tensor)?);
            }
        }
        for node in &graph.node {
            let results = self.open_results(node);
            if !results.is_empty() && node.reads().into_iter().all(|name| self.constants.contains_key(name)) {
                let values = evaluator.node(node, &results, &self.constants)?;
                self.constants.extend(results.into_iter().zip(values));
            }
        }
        Ok(())
    }

    fn find_layer(&mut self, index: usize, program: &Verified) {
        let is_live = |name: &String| program.buffer().tensors.contains_key(name) && !self.constants.contains_key(name);
        let ends = [self.nodes[index].operand(0), self.nodes[index].output.first()];
        if self.excluded.contains(&index) || !ends.into_iter().all(|name| name.is_some_and(is_live)) {
            return;
        }
        let Some(mut layer) = Layer::of(&mut self.nodes[index], &self.constants) else { return };
        // A normalisation has its channels on axis 1, and needs a bias to go into.
        let node = &self.nodes[index];
        let is_matrix = program.buffer().tensors.get(&node.output[0]).is_some_and(|result| result.ty.shape.len() == 2);
        let can_fold = matches!(node.kind(), "Conv" | "ConvTranspose") || (node.kind() == "Gemm" && is_matrix);
        let next = self.reader(index).filter(|(next, _)| !self.excluded.contains(next));
        let absorbed = next.filter(|&(next, operand)| match self.nodes[next].kind() {
            "BatchNormalization" if can_fold && operand == 0 => {
                layer.fold(&self.nodes[next], &self.constants).is_some()
            }
            "Add" if node.kind() == "MatMul" => {
                let bias = self.constants.get(&self.nodes[next].input[1 - operand]);
                let bias = bias.filter(|it| it.dtype() == DType::F32 && it.shape() == [layer.bias.len()]);
                bias.inspect(|bias| (layer.bias, layer.adder) = (floats(bias).collect(), Some((next, 1 - operand))))
                    .is_some()
            }
            _ => false,
        });
        if let Some((next, _)) = absorbed {
            self.nodes[index].output[0] = self.nodes[next].output[0].clone();
            self.folded.insert(next);
        }
        self.layers.insert(index, layer);
    }
}

pub fn is_product(node: &Node) -> bool {
    matches!(node.kind(), "Conv" | "ConvTranspose" | "Gemm" | "MatMul")
}

/// Whether the result gets a grid of its own where the operands have theirs.
pub fn rounds_once(node: &Node) -> bool {
    matches!(node.kind(), "Add" | "AveragePool" | "GlobalAveragePool" | "ReduceMean")
}

fn excluded(job: &Job, nodes: &[Node]) -> Result<HashSet<usize>, ImportError> {
    let mut excluded = HashSet::new();
    for pattern in job.excluded {
        let matches = |name: &str| pattern.strip_suffix('*').map_or(name == pattern, |start| name.starts_with(start));
        let found = Vec::from_iter((0..nodes.len()).filter(|&index| matches(nodes[index].label())));
        if found.is_empty() {
            let error = ImportError::new(job.path, format!("no node is named '{pattern}'"));
            return Err(error.next_step("exclude a layer by its name in the report, or by the start of that and *"));
        }
        excluded.extend(found);
    }
    Ok(excluded)
}
