//! Operators that wait for the quantisation of their result, and then go from integers to integers.

use super::Node;
use super::byte_norm::ByteNorm;
use super::byte_softmax::ByteSoftmax;
use super::integer_product::IntegerProduct;
use super::integers::FixedGrid;
use super::operand::Grid;
use crate::builder::{Result, Value};

#[derive(Clone)]
pub struct Deferred {
    pub layer: String,
    pub work: Work,
}

#[derive(Clone)]
pub enum Work {
    Product(Box<IntegerProduct>),
    Softmax(ByteSoftmax),
    Norm(Box<ByteNorm>),
}

/// Lets a quantisation of the output do the node's work itself, if nothing else reads the floats.
pub fn offer(node: &mut Node, work: Work) {
    let output = node.output_name();
    if node.scope.readers(output) == 1 || node.proto.op_type.starts_with("QLinear") {
        node.scope.deferred.insert(output, Deferred { layer: node.proto.label().to_owned(), work });
    }
}

/// The `reals` on a grid: from integers, if the work behind them was offered under this `name`.
pub fn quantize(node: &mut Node, name: &str, reals: &Value, grid: &Grid) -> Result<Value> {
    let (deferred, builder) = (node.scope.deferred.remove(name), node.builder());
    let Some(Deferred { layer, work }) = deferred else { return grid.quantize(builder, reals) };
    let fixed = FixedGrid::of(builder, grid);
    builder.resume_layer(&layer);
    let integers = match (work, fixed) {
        (Work::Product(product), _) => product.requantized(builder, grid)?,
        (Work::Softmax(softmax), Some(grid)) => softmax.requantized(builder, grid)?,
        (Work::Norm(norm), Some(grid)) => norm.requantized(builder, grid)?,
        _ => None,
    };
    if let Some(integers) = integers {
        return builder.view(&integers, reals.shape());
    }
    node.scope.builder.resume_layer(node.proto.label());
    grid.quantize(node.builder(), reals)
}
