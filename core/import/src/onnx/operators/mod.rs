//! The table of operators. Each is one function, in the file of its family.

mod elementwise;
mod pooling;
mod products;
mod quantization;
mod shapes;
mod window;

pub use quantization::{IntegerProduct, Quantized};

use super::node::Node;
use super::proto;
use super::scope::Scope;
use crate::builder::{Result, Value};
use merlin_buffer::generic::Binary;

struct Operator {
    most_inputs: usize,
    /// Any other attribute is refused, since it might change the result.
    attributes: &'static [&'static str],
    translate: fn(&mut Node) -> Result<Value>,
}

fn operator(node: &proto::Node) -> Option<Operator> {
    let row = |most_inputs, attributes, translate| Some(Operator { most_inputs, attributes, translate });
    match node.qualified_type().as_str() {
        "Add" => row(2, &[], |node| elementwise::arithmetic(node, Binary::Add)),
        "Constant" => row(0, &["value"], shapes::constant),
        "Conv" => row(3, &["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"], products::conv),
        "DequantizeLinear" => row(3, &["axis", "block_size"], quantization::dequantize),
        "Div" => row(2, &[], |node| elementwise::arithmetic(node, Binary::Div)),
        "Flatten" => row(1, &["axis"], shapes::flatten),
        "Gemm" => row(3, &["alpha", "beta", "transA", "transB"], products::gemm),
        "GlobalAveragePool" => row(1, &[], pooling::global_average),
        "Identity" => row(1, &[], |node| node.input(0)),
        "MatMul" => row(2, &[], products::matmul),
        "MaxPool" => row(
            1,
            &["auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "storage_order", "strides"],
            pooling::max,
        ),
        "Mul" => row(2, &[], |node| elementwise::arithmetic(node, Binary::Mul)),
        "QuantizeLinear" => row(3, &["axis", "block_size", "output_dtype", "saturate"], quantization::quantize),
        "Relu" => row(1, &[], elementwise::relu),
        "Reshape" => row(2, &["allowzero"], shapes::reshape),
        "Sub" => row(2, &[], |node| elementwise::arithmetic(node, Binary::Sub)),
        "Transpose" => row(1, &["perm"], shapes::transpose),
        _ => None,
    }
}

pub fn is_supported(node: &proto::Node) -> bool {
    operator(node).is_some()
}

/// Emits the node's commands and defines its output.
pub fn translate<'g>(scope: &mut Scope<'g>, proto: &'g proto::Node) -> Result<()> {
    let operator = operator(proto).ok_or("the operator is not supported")?;
    if proto.input.len() > operator.most_inputs {
        return Err(format!("it has {} inputs, but takes at most {}", proto.input.len(), operator.most_inputs));
    }
    if let Some(unknown) = proto.attribute.iter().find(|given| !operator.attributes.contains(&given.name.as_str())) {
        return Err(format!("attribute '{}' is not supported", unknown.name));
    }
    let (output, others) = proto.output.split_first().filter(|(name, _)| !name.is_empty()).ok_or("it has no output")?;
    if let Some(other) = others.iter().find(|name| scope.readers(name) > 0 && !name.is_empty()) {
        return Err(format!("only its first output is supported, not '{other}'"));
    }
    scope.builder.begin_layer(proto.label());
    let value = (operator.translate)(&mut Node { scope, proto })?;
    scope.define(output, |builder| builder.name(value, output))
}
