//! Arithmetic and activations, element by element.

use super::Node;
use crate::builder::{Result, Value};
use merlin_buffer::generic::Binary;

pub fn arithmetic(node: &mut Node, op: Binary) -> Result<Value> {
    let (lhs, rhs) = (node.input(0)?, node.input(1)?);
    node.builder().binary(op, &lhs, &rhs)
}

pub fn relu(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    node.builder().binary_with(Binary::Max, &input, 0.0)
}
