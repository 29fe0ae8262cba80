//! Small models, written here and read back through their protobuf encoding.

mod bytes;
mod lowering;
mod operators;
mod products;
mod refusals;
mod structure;

use super::proto::{self, AttributeKind};
use crate::{ImportError, Options};
use merlin_buffer::{DType, Scalar, Tensor, TensorType, Verified};
use prost::Message;
use std::path::Path;

/// A model with the f32 input `x`, whose output is that of its last node. Node `i` is named `n{i}`.
#[derive(Clone, Debug)]
struct Model {
    graph: proto::Graph,
    functions: Vec<proto::Function>,
    opset: i64,
}

impl Model {
    /// A negative size is left open.
    fn new(shape: &[i64]) -> Self {
        let dim = shape
            .iter()
            .map(|&size| proto::Dimension { dim_value: (size >= 0).then_some(size), ..Default::default() })
            .collect();
        let tensor_type = Some(proto::TensorType { elem_type: 1, shape: Some(proto::Shape { dim }) });
        let input = vec![proto::ValueInfo { name: "x".into(), ty: Some(proto::Type { tensor_type }) }];
        Self { graph: proto::Graph { input, ..Default::default() }, functions: Vec::new(), opset: 20 }
    }

    /// Returns the name of the node's output.
    fn node(&mut self, op_type: &str, inputs: &[&str], attributes: &[proto::Attribute]) -> String {
        let name = format!("n{}", self.graph.node.len());
        let output = format!("{name}_out");
        self.graph.node.push(proto::Node {
            input: inputs.iter().map(|&input| input.into()).collect(),
            output: vec![output.clone()],
            name,
            op_type: op_type.into(),
            attribute: attributes.to_vec(),
            ..Default::default()
        });
        self.graph.output = vec![proto::ValueInfo { name: output.clone(), ty: None }];
        output
    }

    fn constant(&mut self, value: &Tensor) -> String {
        let name = format!("c{}", self.graph.initializer.len());
        self.graph.initializer.push(proto::Tensor::new(&name, value));
        name
    }

    /// A model of one node, which reads `x` and then the constants.
    fn of_node(op_type: &str, shape: &[i64], constants: &[Tensor], attributes: &[proto::Attribute]) -> Self {
        let mut model = Self::new(shape);
        let constants: Vec<String> = constants.iter().map(|constant| model.constant(constant)).collect();
        let inputs: Vec<&str> = ["x"].into_iter().chain(constants.iter().map(String::as_str)).collect();
        model.node(op_type, &inputs, attributes);
        model
    }

    fn bytes(&self) -> Vec<u8> {
        let opset_import = vec![proto::OperatorSet { domain: String::new(), version: self.opset }];
        let (graph, functions) = (Some(self.graph.clone()), self.functions.clone());
        proto::Model { graph, opset_import, functions, ..Default::default() }.encode_to_vec()
    }

    fn import(&self, options: &Options) -> Result<Verified, ImportError> {
        Ok(super::translate(Path::new("m.onnx"), self.bytes().into(), options)?.verify().unwrap())
    }
}

#[track_caller]
fn check_refusal(model: &Model, message: &str) {
    assert_eq!(model.import(&Options::default()).unwrap_err().to_string(), format!("m.onnx: {message}"));
}

fn tensor(dtype: DType, shape: &[usize], values: &[f64]) -> Tensor {
    Tensor::from_fn(TensorType::new(shape, dtype), |index| Scalar::Float(values[index % values.len()]))
}

fn floats(shape: &[usize], values: &[f64]) -> Tensor {
    tensor(DType::F32, shape, values)
}

fn attribute(name: &str, kind: AttributeKind) -> proto::Attribute {
    proto::Attribute { name: name.into(), kind: kind as i32, ..Default::default() }
}

fn int(name: &str, i: i64) -> proto::Attribute {
    proto::Attribute { i, ..attribute(name, AttributeKind::Int) }
}

fn ints(name: &str, ints: &[i64]) -> proto::Attribute {
    proto::Attribute { ints: ints.to_vec(), ..attribute(name, AttributeKind::Ints) }
}

fn float(name: &str, f: f32) -> proto::Attribute {
    proto::Attribute { f, ..attribute(name, AttributeKind::Float) }
}

fn string(name: &str, s: &'static str) -> proto::Attribute {
    proto::Attribute { s: s.into(), ..attribute(name, AttributeKind::String) }
}
