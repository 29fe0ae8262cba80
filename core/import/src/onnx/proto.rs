//! The fields of ONNX's protobuf messages that we or the quantiser read. Tags are those of `onnx.proto`.

use bytes::Bytes;
use prost::Message;
use std::collections::HashSet;

/// The tags of the fields that an editor replaces while it keeps all others as they were encoded.
pub mod tag {
    pub const MODEL_GRAPH: u32 = 7;
    pub const GRAPH_NODE: u32 = 1;
    pub const GRAPH_INITIALIZER: u32 = 5;
    pub const GRAPH_INPUT: u32 = 11;
    pub const GRAPH_VALUE_INFO: u32 = 13;
    pub const NODE_ATTRIBUTE: u32 = 5;
}

#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<Function>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub output: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub node: Vec<Node>,
    #[prost(message, repeated, tag = "9")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(string, tag = "10")]
    pub domain: String,
    /// The attributes that have defaults.
    #[prost(message, repeated, tag = "11")]
    pub attribute_proto: Vec<Attribute>,
    #[prost(string, tag = "13")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct OperatorSet {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub node: Vec<Node>,
    #[prost(message, repeated, tag = "5")]
    pub initializer: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub input: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub output: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "15")]
    pub sparse_initializer: Vec<SparseTensor>,
}

#[derive(Clone, PartialEq, Message)]
pub struct SparseTensor {
    #[prost(message, optional, tag = "1")]
    pub values: Option<Tensor>,
    /// A flat position for each value, or a row of coordinates.
    #[prost(message, optional, tag = "2")]
    pub indices: Option<Tensor>,
    #[prost(int64, repeated, tag = "3")]
    pub dims: Vec<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub input: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub output: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub op_type: String,
    #[prost(message, repeated, tag = "5")]
    pub attribute: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    #[prost(string, tag = "8")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "super::fallible")]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, tag = "2")]
    pub f: f32,
    /// Written even when it is 0, which readers would otherwise take for absent.
    #[prost(int64, required, tag = "3")]
    pub i: i64,
    #[prost(bytes = "bytes", tag = "4")]
    pub s: Bytes,
    #[prost(message, optional, tag = "5")]
    pub t: Option<Tensor>,
    #[prost(message, optional, tag = "6")]
    pub g: Option<Graph>,
    #[prost(float, repeated, tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub strings: Vec<Bytes>,
    /// An [`AttributeKind`].
    #[prost(int32, tag = "20")]
    pub kind: i32,
    /// Inside a function: the attribute of the call that gives the value.
    #[prost(string, tag = "21")]
    pub ref_attr_name: String,
    #[prost(message, optional, boxed, tag = "22")]
    pub sparse_tensor: Option<Box<SparseTensor>>,
}

#[derive(Clone, Copy, Debug)]
pub enum AttributeKind {
    Float = 1,
    Int = 2,
    String = 3,
    Tensor = 4,
    Graph = 5,
    Floats = 6,
    Ints = 7,
    Strings = 8,
}

#[derive(Clone, PartialEq, Message)]
#[prost(prost_path = "super::fallible")]
pub struct Tensor {
    #[prost(int64, repeated, tag = "1")]
    pub dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub float_data: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32_data: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64_data: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", optional, tag = "9")]
    pub raw_data: Option<Bytes>,
    #[prost(double, repeated, tag = "10")]
    pub double_data: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64_data: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Entry>,
    /// `data_location`, whose only other value is `EXTERNAL = 1`.
    #[prost(bool, tag = "14")]
    pub is_external: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub ty: Option<Type>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Type {
    #[prost(message, optional, tag = "1")]
    pub tensor_type: Option<TensorType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorType {
    #[prost(int32, tag = "1")]
    pub elem_type: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Shape>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Shape {
    #[prost(message, repeated, tag = "1")]
    pub dim: Vec<Dimension>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dimension {
    #[prost(int64, optional, tag = "1")]
    pub dim_value: Option<i64>,
    #[prost(string, tag = "2")]
    pub dim_param: String,
}

impl Attribute {
    pub fn int(name: &str, i: i64) -> Self {
        Self { name: name.into(), kind: AttributeKind::Int as i32, i, ..Self::default() }
    }

    pub fn ints(name: &str, ints: impl IntoIterator<Item = i64>) -> Self {
        Self {
            name: name.into(),
            kind: AttributeKind::Ints as i32,
            ints: ints.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn text(name: &str, text: &'static str) -> Self {
        Self { name: name.into(), kind: AttributeKind::String as i32, s: text.into(), ..Self::default() }
    }
}

impl Graph {
    /// This graph and those inside its nodes, at any depth.
    pub fn with_subgraphs(&self) -> Vec<&Self> {
        let inner = self.node.iter().flat_map(|node| &node.attribute).flat_map(|attribute| &attribute.g);
        [self].into_iter().chain(inner.flat_map(Self::with_subgraphs)).collect()
    }

    /// The names that this graph itself defines.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        (self.input.iter().map(|input| &input.name))
            .chain(self.initializer.iter().map(|tensor| &tensor.name))
            .chain(self.node.iter().flat_map(|node| &node.output))
    }
}

impl Node {
    /// What reports call the node. Exporters need not name it.
    pub fn label(&self) -> &str {
        [&self.name].into_iter().chain(&self.output).find(|name| !name.is_empty()).unwrap_or(&self.op_type)
    }

    /// Where a message says that a fault is.
    pub fn place(&self) -> String {
        format!("node '{}' ({})", self.label(), self.op_type)
    }

    /// An operand that is left out has no name, or an empty one.
    pub fn operand(&self, index: usize) -> Option<&String> {
        self.input.get(index).filter(|name| !name.is_empty())
    }

    /// Its operands, and the names that its branches take from the graph around them.
    pub fn reads(&self) -> Vec<&String> {
        let mut names: Vec<_> = self.input.iter().filter(|name| !name.is_empty()).collect();
        for graph in self.attribute.iter().flat_map(|attribute| &attribute.g) {
            let own: HashSet<_> = graph.names().collect();
            let inner = graph.node.iter().flat_map(Self::reads).chain(graph.output.iter().map(|output| &output.name));
            names.extend(inner.filter(|name| !own.contains(name)));
        }
        names
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        self.attribute.iter().find(|attribute| attribute.name == name)
    }

    /// The type of a standard operator, and empty for any other.
    pub fn kind(&self) -> &str {
        if is_standard(&self.domain) { &self.op_type } else { "" }
    }

    /// The type, after its domain unless that is the standard one.
    pub fn qualified_type(&self) -> String {
        if is_standard(&self.domain) { self.op_type.clone() } else { format!("{}.{}", self.domain, self.op_type) }
    }
}

impl Model {
    /// The version at which the model uses a domain. Of several imports, the highest binds.
    pub fn opset(&self, is_domain: impl Fn(&str) -> bool) -> Option<i64> {
        let version = |opset: &OperatorSet| is_domain(&opset.domain).then_some(opset.version);
        // A graph that only calls functions need not import their operators itself.
        let of_functions = || self.functions.iter().flat_map(|it| &it.opset_import).filter_map(version).max();
        self.opset_import.iter().filter_map(version).max().or_else(of_functions)
    }
}

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}
