//! What each name of the graph stands for, as its nodes are translated in order.

use super::operators::{Blocked, Deferred, Operand, unpacked};
use super::tensors::Nibbles;
use super::{proto, tensors};
use crate::builder::{Builder, Result, Value};
use merlin_buffer::TensorType;
use std::collections::{HashMap, HashSet};

/// More 4-bit integers than this stay packed until the program runs.
const MOST_UNPACKED: usize = 4096;

pub struct Scope<'g> {
    pub builder: Builder,
    /// The version of the standard operators.
    pub opset: i64,
    /// The integers behind dequantised values, by the names that the buffer has for those.
    pub dequantized: HashMap<String, Operand>,
    /// What a `QuantizeLinear` of each of these outputs computes from integers instead.
    pub deferred: HashMap<&'g str, Deferred>,
    /// The first `QuantizeLinear` with each list of inputs.
    pub quantizers: HashMap<&'g [String], &'g proto::Node>,
    /// What a product may read in place of each of these dequantised matrices.
    pub blocked: HashMap<&'g str, Blocked>,
    pub sequences: HashMap<&'g str, Vec<Value>>,
    /// The constants that are 4-bit integers.
    pub nibbles: HashMap<&'g str, &'g proto::Tensor>,
    values: HashMap<&'g str, Value>,
    initializers: HashMap<&'g str, &'g proto::Tensor>,
    readers: HashMap<&'g str, usize>,
}

impl<'g> Scope<'g> {
    pub fn new(graph: &'g proto::Graph, opset: i64) -> Self {
        let graphs = graph.with_subgraphs();
        // Some quantisers give each reader a copy of one `QuantizeLinear`, and those count once.
        let mut quantized = HashSet::new();
        let nodes = graphs.iter().flat_map(|graph| &graph.node);
        let nodes = nodes.filter(|node| node.op_type != "QuantizeLinear" || quantized.insert(&node.input));
        let operands = nodes.flat_map(|node| &node.input);
        let results = graphs.iter().flat_map(|graph| &graph.output).map(|value| &value.name);
        let mut readers = HashMap::new();
        for name in operands.chain(results) {
            *readers.entry(name.as_str()).or_default() += 1;
        }
        let names = graphs.iter().flat_map(|graph| graph.names());
        let initializers = graphs.iter().flat_map(|graph| &graph.initializer);
        let of_node =
            |node: &'g proto::Node| Some((node.output.first()?.as_str(), node.attribute("value")?.t.as_ref()?));
        let constants = graphs.iter().flat_map(|graph| &graph.node).filter(|node| node.kind() == "Constant");
        let constants = constants.filter_map(of_node).chain(initializers.clone().map(|it| (it.name.as_str(), it)));
        Self {
            blocked: HashMap::new(),
            sequences: HashMap::new(),
            nibbles: constants.filter(|(_, it)| tensors::nibble_type(it.data_type.into()).is_some()).collect(),
            builder: Builder::new(names.cloned()).folding_early(),
            opset,
            dequantized: HashMap::new(),
            deferred: HashMap::new(),
            quantizers: HashMap::new(),
            values: HashMap::new(),
            initializers: initializers.map(|tensor| (tensor.name.as_str(), tensor)).collect(),
            readers,
        }
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn is_initializer(&self, name: &str) -> bool {
        self.initializers.contains_key(name)
    }

    /// How many operands and graph outputs have this name.
    pub fn readers(&self, name: &str) -> usize {
        self.readers.get(name).copied().unwrap_or(0)
    }

    /// An initializer is decoded when first read, so an unused one may be of any type.
    pub fn value(&mut self, name: &'g str) -> Result<Value> {
        if let Some(value) = self.values.get(name) {
            return Ok(value.clone());
        }
        if self.sequences.contains_key(name) {
            return Err(format!("'{name}' is a sequence, but only tensors are supported here"));
        }
        let tensor =
            *self.initializers.get(name).ok_or_else(|| format!("no earlier node or input defines '{name}'"))?;
        let of_initializer = |cause| format!("initializer '{name}': {cause}");
        let value = match Nibbles::of(tensor).map_err(of_initializer)?.filter(|it| it.ty.elements() > MOST_UNPACKED) {
            Some(nibbles) => unpacked(&mut self.builder, &nibbles, name)?,
            None => self.builder.constant(name, tensors::constant(tensor).map_err(of_initializer)?),
        };
        self.values.insert(name, value.clone());
        Ok(value)
    }

    /// Makes a name stand for another value, and returns the one that it had.
    pub fn replace(&mut self, name: &'g str, value: Value) -> Result<Value> {
        let old = self.value(name)?;
        self.values.insert(name, value);
        Ok(old)
    }

    pub fn declare_input(&mut self, name: &'g str, ty: TensorType) -> Result<()> {
        self.define(
            name,
            |builder| if ty.elements() == 0 { builder.empty_input(name, ty) } else { builder.input(name, ty) },
        )
    }

    pub fn define(&mut self, name: &'g str, value: impl FnOnce(&mut Builder) -> Result<Value>) -> Result<()> {
        if self.values.contains_key(name) || self.is_initializer(name) {
            return Err(format!("'{name}' is defined twice"));
        }
        let value = value(&mut self.builder)?;
        self.values.insert(name, value);
        Ok(())
    }
}
