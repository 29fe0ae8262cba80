//! The table of operators. Each is one function, in the file of its family.

mod elementwise;
mod indexing;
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
        "Constant" => row(0, &["value", "value_float", "value_floats", "value_int", "value_ints"], shapes::constant),
        "ConstantOfShape" => row(1, &["value"], shapes::constant_of_shape),
        "Conv" => row(3, &["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"], products::conv),
        "DequantizeLinear" => row(3, &["axis", "block_size"], quantization::dequantize),
        "Div" => row(2, &[], |node| elementwise::arithmetic(node, Binary::Div)),
        "Dropout" => row(3, &["ratio", "seed"], shapes::dropout),
        "Expand" => row(2, &[], shapes::expand),
        "Flatten" => row(1, &["axis"], shapes::flatten),
        "Gather" => row(2, &["axis"], indexing::gather),
        "GatherElements" => row(2, &["axis"], indexing::gather_elements),
        "GatherND" => row(2, &["batch_dims"], indexing::gather_nd),
        "Gemm" => row(3, &["alpha", "beta", "transA", "transB"], products::gemm),
        "GlobalAveragePool" => row(1, &[], pooling::global_average),
        "Identity" => row(1, &[], |node| node.any_input(0)),
        "MatMul" => row(2, &[], products::matmul),
        "MaxPool" => row(
            1,
            &["auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "storage_order", "strides"],
            pooling::max,
        ),
        "Mul" => row(2, &[], |node| elementwise::arithmetic(node, Binary::Mul)),
        "OneHot" => row(3, &["axis"], indexing::one_hot),
        "QuantizeLinear" => row(3, &["axis", "block_size", "output_dtype", "saturate"], quantization::quantize),
        "Range" => row(3, &["stash_type"], shapes::range),
        "Relu" => row(1, &[], elementwise::relu),
        "Reshape" => row(2, &["allowzero"], shapes::reshape),
        "ScatterND" => row(3, &["reduction"], indexing::scatter_nd),
        "Shape" => row(1, &["end", "start"], shapes::shape),
        "Size" => row(1, &[], shapes::size),
        "Squeeze" => row(2, &["axes"], shapes::squeeze),
        "Sub" => row(2, &[], |node| elementwise::arithmetic(node, Binary::Sub)),
        "Transpose" => row(1, &["perm"], shapes::transpose),
        "Trilu" => row(2, &["upper"], indexing::trilu),
        "Unsqueeze" => row(2, &["axes"], shapes::unsqueeze),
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
    scope.builder.begin_layer(proto.label());
    let value = (operator.translate)(&mut Node { scope, proto })?;
    if let Some(other) =
        others.iter().find(|name| scope.readers(name) > 0 && !name.is_empty() && !scope.is_defined(name))
    {
        return Err(format!("its output '{other}' is not supported"));
    }
    scope.define(output, |builder| builder.name(value, output))
}
