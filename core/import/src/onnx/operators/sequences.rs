//! Sequences of tensors, whose lengths and positions are known when compiling. They leave no commands of their own.

use super::Node;
use super::operand::filled;
use crate::builder::{Result, Value};
use crate::onnx::node::shape_of;
use merlin_buffer::DType;

/// Each insertion copies the list.
const MOST_TENSORS: usize = 4096;

pub fn construct(node: &mut Node) -> Result<Value> {
    let tensors = (0..node.proto.input.len()).map(|index| node.any_input(index)).collect::<Result<_>>()?;
    define(node, tensors)
}

pub fn split(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    let axis = node.axis("axis", 0, input.rank(), input.rank())?;
    let total = input.shape()[axis];
    let (is_list, listed) = (node.optional_input(1)?.is_some_and(|it| it.rank() > 0), node.optional_ints(1)?);
    let keeps_axis = listed.is_some() || node.int("keepdims", 1)? != 0;
    let sizes = match *shape_of(&listed.unwrap_or(vec![1]))? {
        [each] if each > 0 && !is_list => {
            (0..total).step_by(each).take(MOST_TENSORS + 1).map(|start| each.min(total - start)).collect()
        }
        ref sizes if sizes.iter().sum::<usize>() == total => sizes.to_vec(),
        ref sizes => return Err(format!("cannot split axis {axis} of {} into parts of sizes {sizes:?}", input.ty)),
    };
    let (mut start, mut parts) = (0, Vec::new());
    for size in sizes {
        let builder = node.builder();
        parts.push(if keeps_axis {
            builder.slice(&input, axis, start..start + size)
        } else {
            builder.pick(&input, axis, start)
        }?);
        start += size;
    }
    define(node, parts)
}

pub fn at(node: &mut Node) -> Result<Value> {
    let tensors = sequence(node)?;
    Ok(tensors[position(node, 1, tensors.len(), tensors.len())?].clone())
}

pub fn insert(node: &mut Node) -> Result<Value> {
    let mut tensors = sequence(node)?;
    tensors.insert(position(node, 2, tensors.len(), tensors.len() + 1)?, node.any_input(1)?);
    define(node, tensors)
}

pub fn erase(node: &mut Node) -> Result<Value> {
    let mut tensors = sequence(node)?;
    tensors.remove(position(node, 1, tensors.len(), tensors.len())?);
    define(node, tensors)
}

pub fn length(node: &mut Node) -> Result<Value> {
    let length = sequence(node)?.len();
    Ok(filled(node.builder(), &[], DType::I64, length as i64))
}

pub fn concat(node: &mut Node) -> Result<Value> {
    let (mut tensors, is_new) = (sequence(node)?, node.flag("new_axis")?);
    tensors.retain(|tensor| is_new || tensor.ty.elements() > 0);
    let rank = tensors.first().ok_or("the sequence is empty")?.rank() + usize::from(is_new);
    let axis = node.axis("axis", 0, rank, rank)?;
    if is_new { node.builder().stack(&tensors, axis) } else { node.builder().concatenate(tensors, axis) }
}

fn sequence(node: &Node) -> Result<Vec<Value>> {
    let name = node.input_name(0).unwrap_or_default();
    node.scope.sequences.get(name).cloned().ok_or_else(|| format!("'{name}' is no sequence"))
}

/// One of `0..count`, by default the last. A negative one counts back from `length`.
fn position(node: &mut Node, index: usize, length: usize, count: usize) -> Result<usize> {
    let given = node.input_name(index).map(|_| node.constant_scalar(index)).transpose()?;
    let given = given.map_or(count as i64 - 1, |it| it.as_i64());
    let position = usize::try_from(if given < 0 { given + length as i64 } else { given }).ok().filter(|&it| it < count);
    position.ok_or_else(|| format!("a sequence of {length} has no position {given}"))
}

/// Makes the node's output a sequence. Nothing reads the value that it returns.
fn define(node: &mut Node, tensors: Vec<Value>) -> Result<Value> {
    if tensors.len() > MOST_TENSORS {
        return Err(format!("a sequence may hold {MOST_TENSORS} tensors at most"));
    }
    node.scope.sequences.insert(node.output_name(), tensors);
    Ok(filled(node.builder(), &[0], DType::I1, 0))
}
