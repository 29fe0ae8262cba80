//! `If`. On a condition that is known when compiling, the branch not taken may hold anything. Otherwise both are computed.

use super::Node;
use crate::builder::{Result, Value};
use merlin_buffer::DType;
use merlin_buffer::generic::Unary;

pub fn branch(node: &mut Node) -> Result<Value> {
    let condition = node.input(0)?;
    if (condition.dtype(), condition.ty.elements()) != (DType::I1, 1) {
        return Err(format!("the condition must be one bool, not {}", condition.ty));
    }
    let mut outputs = match node.builder().fold(&condition) {
        Some(known) => translate(node, if known.get(0).as_i64() != 0 { "then_branch" } else { "else_branch" })?,
        None => either(node, &condition)?,
    };
    for (index, value) in outputs.drain(1..).enumerate() {
        node.define_output(index + 1, value)?;
    }
    Ok(outputs.remove(0))
}

fn either(node: &mut Node, condition: &Value) -> Result<Vec<Value>> {
    let (holds, outer) = (node.builder().view(condition, &[])?, node.builder().condition.clone());
    let fails = node.builder().formula([&holds], |[holds]| holds.unary(Unary::Not))?;
    let mut branches = Vec::new();
    for (name, own) in [("then_branch", &holds), ("else_branch", &fails)] {
        let builder = node.builder();
        builder.condition = Some(builder.formula([own, outer.as_ref().unwrap_or(own)], |[own, outer]| own & outer)?);
        branches.push(translate(node, name)?);
    }
    node.builder().condition = outer;
    let chosen = branches[0].iter().zip(&branches[1]).map(|(then, otherwise)| {
        if then.ty != otherwise.ty {
            return Err(format!(
                "its branches give {} and {}, so its condition must be a constant",
                then.ty, otherwise.ty
            ));
        }
        node.builder().formula([&holds, then, otherwise], |[holds, then, otherwise]| holds.select(then, otherwise))
    });
    chosen.collect()
}

fn translate(node: &mut Node, name: &str) -> Result<Vec<Value>> {
    let graph = node.graph(name)?;
    if graph.output.len() != node.proto.output.len() {
        return Err(format!("it has {} outputs, but its {name} has {}", node.proto.output.len(), graph.output.len()));
    }
    super::check_supported(&graph.node).map_err(|cause| format!("its {name} has {cause}"))?;
    for inner in &graph.node {
        super::translate(node.scope, inner).map_err(|cause| format!("{}: {cause}", inner.place()))?;
    }
    let outputs = graph.output.iter().map(|output| node.scope.value(&output.name)).collect();
    node.scope.builder.begin_layer(node.proto.label(), &node.proto.op_type);
    outputs
}
