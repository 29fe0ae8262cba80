//! The float graph made ready for calibration: constants evaluated, layers found and normalisations folded.

use crate::evaluate::{Activations, Evaluator};
use crate::layer::Layer;
use merlin_buffer::{Tensor, Verified, reference};
use merlin_import::ImportError;
use merlin_import::onnx::proto::{Graph, Node};
use std::collections::{HashMap, HashSet};

pub struct Network {
    pub nodes: Vec<Node>,
    pub constants: HashMap<String, Tensor>,
    /// By the index of the node.
    pub layers: HashMap<usize, Layer>,
    /// The normalisations that are now part of a layer.
    pub folded: HashSet<usize>,
    pub outputs: Vec<String>,
    readers: HashMap<String, Vec<usize>>,
}

impl Network {
    pub fn new(graph: &Graph, program: &Verified, evaluator: &Evaluator) -> Result<Self, ImportError> {
        let mut readers: HashMap<_, Vec<_>> = HashMap::new();
        for (index, node) in graph.node.iter().enumerate() {
            node.reads().into_iter().for_each(|name| readers.entry(name.clone()).or_default().push(index));
        }
        let outputs = graph.output.iter().map(|value| value.name.clone()).collect();
        let (constants, layers, folded) = Default::default();
        let mut network = Self { nodes: graph.node.clone(), constants, layers, folded, outputs, readers };
        network.evaluate_constants(graph, evaluator)?;
        (0..graph.node.len()).for_each(|index| network.find_layer(index, program));
        Ok(network)
    }

    /// The results of a node that anything reads, and that are not known to be constants.
    pub fn open_results(&self, node: &Node) -> Vec<String> {
        node.output.iter().filter(|name| self.is_read(name) && !self.constants.contains_key(*name)).cloned().collect()
    }

    pub fn is_needed_after(&self, name: &String, index: usize) -> bool {
        self.outputs.contains(name) || self.readers.get(name).is_some_and(|readers| readers.last() > Some(&index))
    }

    /// The node that alone reads this one's result, as its first operand.
    pub fn successor(&self, index: usize) -> Option<usize> {
        let name = self.nodes[index].output.first().filter(|name| !self.outputs.contains(name))?;
        let &[reader] = self.readers.get(name)?.as_slice() else { return None };
        (self.nodes[reader].input[0] == *name).then_some(reader)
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
                let program = evaluator.node(node, &results, &self.constants, &Activations::new())?;
                self.constants.extend(results.into_iter().zip(reference::run(&program, &[])));
            }
        }
        Ok(())
    }

    fn find_layer(&mut self, index: usize, program: &Verified) {
        if self.nodes[index].operand(0).is_none_or(|name| self.constants.contains_key(name)) {
            return;
        }
        let Some(mut layer) = Layer::of(&mut self.nodes[index], &self.constants) else { return };
        // A normalisation has its channels on axis 1, and needs a bias to go into.
        let node = &self.nodes[index];
        let is_matrix = program.buffer().tensors.get(&node.output[0]).is_some_and(|result| result.ty.shape.len() == 2);
        let can_fold = matches!(node.kind(), "Conv" | "ConvTranspose") || (node.kind() == "Gemm" && is_matrix);
        if let Some(next) = self.successor(index)
            && self.nodes[next].kind() == "BatchNormalization"
            && can_fold
            && layer.fold(&self.nodes[next], &self.constants).is_some()
        {
            self.nodes[index].output[0] = self.nodes[next].output[0].clone();
            self.folded.insert(next);
        }
        self.layers.insert(index, layer);
    }
}
