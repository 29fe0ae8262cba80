//! Pools over windows and over whole images.

use super::Node;
use super::window::{channels_last, window};
use crate::builder::{Result, Value};
use merlin_buffer::generic::Binary;

pub fn max(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    let window = window(node, &input, None)?;
    channels_last(node.builder(), &input, |builder, image| builder.max_pool(image, window))
}

pub fn global_average(node: &mut Node) -> Result<Value> {
    let input = node.float_input(0)?;
    let [batch, channels, image @ ..] = input.shape() else {
        return Err(format!("expected a batch and a channel axis, but '{}' is {}", input.name, input.ty));
    };
    let builder = node.builder();
    // A sum in 16 bits would soon stop growing.
    let wide = builder.cast(&input, input.dtype().of_sums())?;
    let sum = builder.sum_trailing(&wide, 2)?;
    let mean = builder.binary_with(Binary::Div, &sum, image.iter().product::<usize>() as f64)?;
    let mean = builder.cast(&mean, input.dtype())?;
    builder.view(&mean, &[vec![*batch, *channels], vec![1; image.len()]].concat())
}
