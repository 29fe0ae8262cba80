//! Puts a graph as tools really write it into the form that the operators expect: dense, in order, and of today's opsets.

use super::proto::{self, AttributeKind, Graph, Node};
use super::tensors;
use crate::builder::Result;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};
use std::collections::{HashMap, HashSet};

pub fn tidy(graph: &mut Graph, opset: i64) -> Result<()> {
    let mut names = graph.with_subgraphs().into_iter().flat_map(Graph::names).cloned().collect();
    visit(graph, opset, &mut names)
}

fn visit(graph: &mut Graph, opset: i64, names: &mut HashSet<String>) -> Result<()> {
    for sparse in std::mem::take(&mut graph.sparse_initializer) {
        let dense = tensors::dense(&sparse).map_err(|cause| format!("a sparse initializer: {cause}"))?;
        graph.initializer.push(dense);
    }
    for node in &mut graph.node {
        let place = node.place();
        for attribute in &mut node.attribute {
            attribute.g.iter_mut().try_for_each(|graph| visit(graph, opset, names))?;
            if let Some(sparse) = attribute.sparse_tensor.take() {
                let t = Some(tensors::dense(&sparse).map_err(|cause| format!("{place}: {cause}"))?);
                *attribute = proto::Attribute {
                    name: "value".into(),
                    t,
                    kind: AttributeKind::Tensor as i32,
                    ..Default::default()
                };
            }
        }
        for (position, value) in operands_from_attributes(node, opset) {
            let mut name = format!("{}.input{position}", node.label());
            while !names.insert(name.clone()) {
                name = format!("{name}.{}", names.len());
            }
            graph.initializer.push(proto::Tensor::new(&name, &value));
            node.input.resize(node.input.len().max(position + 1), String::new());
            node.input[position] = name;
        }
    }
    graph.node = order(&graph.node).into_iter().map(|at| std::mem::take(&mut graph.node[at])).collect();
    Ok(())
}

/// Takes out the attributes that later opsets made operands. Each comes with its position among those.
fn operands_from_attributes(node: &mut Node, opset: i64) -> Vec<(usize, Tensor)> {
    if matches!(node.kind(), "Resize" | "Upsample") && opset < 11 && node.input.len() == 2 {
        // The region, which came later, stands before the scales.
        node.input.insert(1, String::new());
    }
    let moved: &[(&str, usize)] = match node.kind() {
        "Clip" if opset < 11 => &[("min", 1), ("max", 2)],
        "Pad" if opset < 11 => &[("pads", 1), ("value", 2)],
        "Slice" if opset < 10 => &[("starts", 1), ("ends", 2), ("axes", 3)],
        "TopK" if opset < 10 => &[("k", 1)],
        "Upsample" if opset < 9 => &[("scales", 2)],
        _ => &[],
    };
    let floats = |shape: &[usize], values: &[f32]| {
        Tensor::from_fn(TensorType::new(shape, DType::F32), |at| Scalar::Float(values[at].into()))
    };
    let operand = |&(name, position): &(&str, usize)| {
        let it = node.attribute.remove(node.attribute.iter().position(|it| it.name == name)?);
        let value = match it.kind {
            kind if kind == AttributeKind::Float as i32 => floats(&[], &[it.f]),
            kind if kind == AttributeKind::Floats as i32 => floats(&[it.floats.len()], &it.floats),
            kind if kind == AttributeKind::Int as i32 => tensors::integers(&[], &[it.i]),
            _ => tensors::integers(&[it.ints.len()], &it.ints),
        };
        Some((position, value))
    };
    moved.iter().filter_map(operand).collect()
}

/// The places of the nodes, with each one's producers moved before it and nothing else. A cycle stays, and is refused when it is read.
pub fn order(nodes: &[Node]) -> Vec<usize> {
    let outputs = nodes.iter().enumerate().rev().flat_map(|(at, node)| node.output.iter().map(move |name| (name, at)));
    let producers: HashMap<_, _> = outputs.collect();
    let (mut is_seen, mut order) = (vec![false; nodes.len()], Vec::new());
    // A node is met once to find its producers, and again to take its place.
    let mut pending = Vec::from_iter((0..nodes.len()).rev().map(|at| (at, false)));
    while let Some((at, is_ready)) = pending.pop() {
        if is_ready {
            order.push(at);
        } else if !std::mem::replace(&mut is_seen[at], true) {
            pending.push((at, true));
            pending.extend(nodes[at].reads().into_iter().rev().filter_map(|name| Some((*producers.get(name)?, false))));
        }
    }
    order
}
