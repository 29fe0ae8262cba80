//! `If`, on a condition that is known when compiling. The branch not taken may hold anything.

use super::Node;
use crate::builder::{Result, Value};

pub fn branch(node: &mut Node) -> Result<Value> {
    let name = if node.constant_scalar(0)?.as_i64() != 0 { "then_branch" } else { "else_branch" };
    let graph = node.graph(name)?;
    if graph.output.len() != node.proto.output.len() {
        return Err(format!("it has {} outputs, but its {name} has {}", node.proto.output.len(), graph.output.len()));
    }
    super::check_supported(&graph.node).map_err(|cause| format!("its {name} has {cause}"))?;
    for inner in &graph.node {
        super::translate(node.scope, inner).map_err(|cause| format!("{}: {cause}", inner.place()))?;
    }
    node.scope.builder.begin_layer(node.proto.label(), &node.proto.op_type);
    for (index, output) in graph.output.iter().enumerate().skip(1) {
        let value = node.scope.value(&output.name)?;
        node.define_output(index, value)?;
    }
    node.scope.value(&graph.output[0].name)
}
