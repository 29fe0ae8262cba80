//! The table of operators. Each is one function, in the file of its family.

mod activation;
mod arithmetic_table;
mod attention;
mod attention_inputs;
mod blocked;
mod byte_norm;
mod byte_softmax;
mod byte_sums;
mod byte_upsampling;
mod control;
mod conv_transpose;
mod deferred;
mod einsum;
mod elementwise;
mod functions;
mod fused;
mod grid_sample;
mod indexing;
mod integer_product;
mod integers;
mod layout;
mod linear_models;
mod normalization;
mod operand;
mod pooling;
mod product_table;
mod products;
mod qoperators;
mod quantization;
mod recurrent;
mod reductions;
mod resize;
mod rotary;
mod scatter;
mod sequence_table;
mod sequences;
mod shapes;
mod top_k;
mod window;

pub use blocked::{Blocked, unpacked};
pub use deferred::Deferred;
pub use operand::{Grid, Operand, filled};

use super::node::Node;
use super::proto;
use super::scope::Scope;
use crate::builder::{Builder, Result, Value};
use indexmap::IndexMap;
use std::collections::HashSet;

struct Operator {
    most_inputs: usize,
    /// Any other attribute is refused, since it might change the result.
    attributes: &'static [&'static str],
    translate: fn(&mut Node) -> Result<Value>,
}

fn operator(node: &proto::Node) -> Option<Operator> {
    let row = |most_inputs, attributes, translate| Some(Operator { most_inputs, attributes, translate });
    match node.qualified_type().as_str() {
        "Concat" => row(usize::MAX, &["axis"], layout::concat),
        "Constant" => row(0, &["value", "value_float", "value_floats", "value_int", "value_ints"], shapes::constant),
        "ConstantOfShape" => row(1, &["value"], shapes::constant_of_shape),
        "DepthToSpace" => row(1, &["blocksize", "mode"], layout::depth_to_space),
        "Dropout" => row(3, &["ratio", "seed"], shapes::dropout),
        "Expand" => row(2, &[], shapes::expand),
        "Flatten" => row(1, &["axis"], shapes::flatten),
        "Gather" => row(2, &["axis"], indexing::gather),
        "GatherElements" => row(2, &["axis"], indexing::gather_elements),
        "GatherND" => row(2, &["batch_dims"], indexing::gather_nd),
        "GridSample" => row(2, &["align_corners", "mode", "padding_mode"], grid_sample::grid_sample),
        "Identity" => row(1, &[], |node| node.any_input(0)),
        "If" => row(1, &["else_branch", "then_branch"], control::branch),
        "OneHot" => row(3, &["axis"], indexing::one_hot),
        "Pad" => row(4, &["mode"], layout::pad),
        "Range" => row(3, &["stash_type"], shapes::range),
        "Reshape" => row(2, &["allowzero"], shapes::reshape),
        "Resize" | "Upsample" => row(4, resize::ATTRIBUTES, resize::resize),
        "ScatterND" => row(3, &["reduction"], scatter::scatter_nd),
        "Scatter" | "ScatterElements" => row(3, &["axis", "reduction"], scatter::scatter_elements),
        "Shape" => row(1, &["end", "start"], shapes::shape),
        "Size" => row(1, &[], shapes::size),
        "Slice" => row(5, &[], layout::slice),
        "SpaceToDepth" => row(1, &["blocksize", "mode"], layout::space_to_depth),
        "Split" => row(2, &["axis", "num_outputs", "split"], layout::split),
        "Squeeze" => row(2, &["axes"], shapes::squeeze),
        "Tile" => row(2, &[], layout::tile),
        "TopK" => row(2, &["axis", "largest", "sorted"], top_k::top_k),
        "Transpose" => row(1, &["perm"], shapes::transpose),
        "Trilu" => row(2, &["upper"], indexing::trilu),
        "Unsqueeze" => row(2, &["axes"], shapes::unsqueeze),
        other => [
            arithmetic_table::operator,
            product_table::operator,
            sequence_table::operator,
            fused::operator,
            linear_models::operator,
        ]
        .into_iter()
        .find_map(|table| table(other)),
    }
}

/// Lists every unsupported node at once, so that the user does not meet them one compile at a time.
pub fn check_supported(nodes: &[proto::Node]) -> Result<()> {
    let mut by_type: IndexMap<String, Vec<String>> = IndexMap::new();
    for node in nodes.iter().filter(|node| operator(node).is_none()) {
        by_type.entry(node.qualified_type()).or_default().push(format!("'{}'", node.label()));
    }
    let list: Vec<String> = by_type.iter().map(|(ty, nodes)| format!("{ty} (at {})", nodes.join(", "))).collect();
    if list.is_empty() { Ok(()) } else { Err(format!("unsupported operators: {}", list.join(", "))) }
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
    let mut names = HashSet::new();
    if let Some(repeated) = proto.attribute.iter().find(|given| !names.insert(&given.name)) {
        return Err(format!("attribute '{}' is given twice", repeated.name));
    }
    let named = proto.output.split_first().filter(|_| proto.output.iter().any(|name| !name.is_empty()));
    let (output, others) = named.ok_or("it has no output")?;
    scope.builder.begin_layer(proto.label(), &proto.op_type);
    let value = (operator.translate)(&mut Node { scope, proto })?;
    if let Some(other) =
        others.iter().find(|name| scope.readers(name) > 0 && !name.is_empty() && !scope.is_defined(name))
    {
        return Err(format!("its output '{other}' is not supported"));
    }
    if output.is_empty() || scope.sequences.contains_key(output.as_str()) {
        return Ok(());
    }
    scope.define(output, |builder| builder.name(value, output))?;
    quantization::follow(&mut Node { scope, proto })
}

/// One operator by itself, for another front end. With a grid, its result is quantised.
pub fn apply(
    builder: &mut Builder,
    (op_type, attributes): (&str, &[proto::Attribute]),
    operands: &[Option<Operand>],
    grid: Option<&Grid>,
) -> Result<Value> {
    const RESULT: &str = "result";
    let input = operands.iter().enumerate().map(|(at, it)| it.as_ref().map(|_| at.to_string()).unwrap_or_default());
    let (name, op_type, attribute) = (builder.layer().into(), op_type.into(), attributes.to_vec());
    let node = proto::Node {
        name,
        op_type,
        attribute,
        input: input.collect(),
        output: vec![RESULT.into()],
        ..Default::default()
    };
    let graph =
        proto::Graph { node: vec![node], output: vec![proto::ValueInfo::new(RESULT, None)], ..Default::default() };
    let (mut scope, proto) = (Scope::new(&graph, super::NEWEST_OPSET), &graph.node[0]);
    scope.builder = std::mem::take(builder);
    for (name, operand) in proto.input.iter().zip(operands).filter_map(|(name, it)| Some((name, it.as_ref()?))) {
        let reals = operand.reals(&mut scope.builder)?;
        scope.dequantized.extend(operand.grid.as_ref().map(|_| (reals.name.clone(), operand.clone())));
        scope.define(name, |_| Ok(reals))?;
    }
    let mut node = Node { scope: &mut scope, proto };
    let result = (operator(proto).expect("front ends name known operators").translate)(&mut node)?;
    let result = grid.map_or(Ok(result.clone()), |grid| deferred::quantize(&mut node, RESULT, &result, grid));
    *builder = scope.builder;
    result
}
