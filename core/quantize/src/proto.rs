//! ONNX's protobuf messages, with the tags of `onnx.proto`.
//!
//! A model, a graph and a node list all their fields, so that they are written back whole. What the quantiser does
//! not change stays as bytes, and is read through a partial message.

use bytes::Bytes;
use merlin_buffer::{DType, Tensor, TensorType};
use prost::Message;

#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(int64, optional, tag = "1")]
    pub ir_version: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = "2")]
    producer_name: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "3")]
    producer_version: Option<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "4")]
    domain: Option<Bytes>,
    #[prost(int64, optional, tag = "5")]
    model_version: Option<i64>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    doc_string: Option<Bytes>,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opset_import: Vec<OperatorSet>,
    #[prost(bytes = "bytes", repeated, tag = "14")]
    metadata_props: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "20")]
    training_info: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "25")]
    functions: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "26")]
    configuration: Vec<Bytes>,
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
    #[prost(bytes = "bytes", optional, tag = "2")]
    name: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub initializer: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "10")]
    doc_string: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "11")]
    pub input: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "12")]
    pub output: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "13")]
    pub value_info: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "14")]
    quantization_annotation: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "15")]
    sparse_initializer: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "16")]
    metadata_props: Vec<Bytes>,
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
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub attribute: Vec<Bytes>,
    #[prost(bytes = "bytes", optional, tag = "6")]
    doc_string: Option<Bytes>,
    #[prost(string, tag = "7")]
    domain: String,
    #[prost(bytes = "bytes", optional, tag = "8")]
    overload: Option<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    metadata_props: Vec<Bytes>,
    #[prost(bytes = "bytes", repeated, tag = "10")]
    device_configurations: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, tag = "2")]
    f: f32,
    #[prost(int64, optional, tag = "3")]
    i: Option<i64>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Initializer {
    #[prost(int64, repeated, tag = "1")]
    dims: Vec<i64>,
    #[prost(int32, tag = "2")]
    data_type: i32,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    raw_data: Bytes,
    #[prost(bool, tag = "14")]
    pub is_external: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    ty: Option<Type>,
}

#[derive(Clone, PartialEq, Message)]
struct Type {
    #[prost(message, optional, tag = "1")]
    tensor_type: Option<ElementType>,
}

/// `TypeProto.Tensor`, without a shape.
#[derive(Clone, PartialEq, Message)]
struct ElementType {
    #[prost(int32, tag = "1")]
    elem_type: i32,
}

impl Node {
    pub fn new(op_type: &str, name: String, input: Vec<String>, output: &str) -> Self {
        Self { op_type: op_type.into(), name, input, output: vec![output.into()], ..Self::default() }
    }

    /// The type of a standard operator, and empty for any other.
    pub fn kind(&self) -> &str {
        if is_standard(&self.domain) { &self.op_type } else { "" }
    }

    /// An operand that is left out has no name, or an empty one.
    pub fn operand(&self, index: usize) -> Option<&String> {
        self.input.get(index).filter(|name| !name.is_empty())
    }

    pub fn operands(&self) -> impl Iterator<Item = &String> {
        self.input.iter().filter(|name| !name.is_empty())
    }

    pub fn int(&self, name: &str, default: i64) -> i64 {
        self.find(name).map_or(default, |attribute| attribute.i())
    }

    pub fn float(&self, name: &str, default: f32) -> f32 {
        self.find(name).map_or(default, |attribute| attribute.f)
    }

    pub fn add_int(&mut self, name: &str, value: i64) {
        const INT: i32 = 2;
        self.attribute.push(Attribute { name: name.into(), f: 0.0, i: Some(value), kind: INT }.encode_to_vec().into());
    }

    pub fn remove_attribute(&mut self, name: &str) {
        self.attribute.retain(|bytes| peek::<Attribute>(bytes).name != name);
    }

    fn find(&self, name: &str) -> Option<Attribute> {
        self.attribute.iter().map(peek::<Attribute>).find(|attribute| attribute.name == name)
    }
}

pub fn is_standard(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

/// Reads a part of a model that the importer has already found to be well formed.
pub fn peek<M: Message + Default>(bytes: &Bytes) -> M {
    M::decode(bytes.clone()).unwrap_or_default()
}

pub fn initializer(name: &str, value: &Tensor) -> Bytes {
    let TensorType { shape, dtype } = value.ty();
    let dims = shape.iter().map(|&size| size as i64).collect();
    let (name, raw_data) = (name.into(), value.bytes().clone());
    Initializer { dims, data_type: code(*dtype), name, raw_data, is_external: false }.encode_to_vec().into()
}

pub fn value_info(name: &str, dtype: Option<DType>) -> Bytes {
    let ty = dtype.map(|dtype| Type { tensor_type: Some(ElementType { elem_type: code(dtype) }) });
    ValueInfo { name: name.into(), ty }.encode_to_vec().into()
}

fn code(dtype: DType) -> i32 {
    use DType::*;
    let codes = [F32, U8, I8, U16, I16, I32, I64].into_iter().zip(1..);
    let mut codes = codes.chain([(I1, 9), (F16, 10), (F64, 11), (U32, 12), (Bf16, 16)]);
    codes.find(|&(known, _)| known == dtype).map_or(0, |(_, code)| code)
}
