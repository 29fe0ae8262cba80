//! Means of dequantised values, and their scaling channel by channel, as integer products.

use super::Node;
use super::integer_product::{IntegerProduct, Overflow};
use super::integers::Bytes;
use super::operand::{Grid, Operand, filled};
use super::products::{Product, offer};
use super::reductions::count;
use crate::builder::{Builder, Result, Value};
use merlin_buffer::op::Window;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// The most weights that a mean makes for itself.
const MOST_ONES: usize = 1 << 20;
/// With fewer pixels, setting up a product takes longer than the multiplications.
const LEAST_PIXELS: usize = 16;

/// The mean of the node's first input along adjacent `axes`, which stay with one element each.
pub fn mean(node: &mut Node, axes: &[usize]) -> Result<Option<Value>> {
    let (Some(input), Some(&first), Some(&last)) = (first_operand(node)?, axes.iter().min(), axes.iter().max()) else {
        return Ok(None);
    };
    let (mut shape, length) = (input.shape().to_vec(), count(&input.values, axes) as usize);
    if last - first >= axes.len() || length > MOST_ONES {
        return Ok(None);
    }
    let [outer, inner]: [usize; 2] = [&shape[..first], &shape[last + 1..]].map(|extents| extents.iter().product());
    let builder = node.builder();
    let operands = if first == 2 && last + 1 == shape.len() && shape.len() > 3 {
        // An image lies with its channels last.
        let order: Vec<usize> = [0].into_iter().chain(2..=last).chain([1]).collect();
        let pixels = input.transpose(builder, &order)?.view(builder, &[shape[0], length, shape[1]])?;
        [ones(builder, &[1, length], length), pixels]
    } else if inner == 1 {
        [input.view(builder, &[outer, length])?, ones(builder, &[length, 1], length)]
    } else {
        [ones(builder, &[1, length], length), input.view(builder, &[outer, length, inner])?]
    };
    shape[first..=last].fill(1);
    let Some(means) = product(node, Product::Matrix, operands)? else { return Ok(None) };
    let reals = means.reals(node.builder())?;
    offer(node, Some(means));
    node.builder().view(&reals, &shape).map(Some)
}

/// The sum of each window of the node's first input, divided by `divisor`.
pub fn window_mean(node: &mut Node, window: Window, divisor: usize) -> Result<Option<IntegerProduct>> {
    let Some(input) = first_operand(node)? else { return Ok(None) };
    let (channels, size) = (input.shape()[1], &window.size[4 - input.values.rank()..]);
    if TensorType::new([&[channels], size].concat(), DType::I8).elements() > MOST_ONES {
        return Ok(None);
    }
    let weights = ones(node.builder(), &[&[channels, 1], size].concat(), divisor);
    product(node, Product::Conv { window, groups: channels, depth: None }, [input, weights])
}

/// An image times a value for each of its channels, as in squeeze-and-excite. Only a quantisation of it is offered.
pub fn offer_scaling(node: &mut Node, factors: [&Value; 2]) -> Result<()> {
    let [Some(first), Some(second)] = factors.map(|reals| operand(node, reals)) else { return Ok(()) };
    let is_image = first.values.ty.elements() > second.values.ty.elements();
    let (image, gains) = if is_image { (first, second) } else { (second, first) };
    let &[_, channels, rows, columns] = image.shape() else { return Ok(()) };
    if channels > 1
        && rows * columns >= LEAST_PIXELS
        && [&[1, channels, 1, 1][..], &[channels, 1, 1]].contains(&gains.shape())
    {
        let weights = gains.view(node.builder(), &[channels, 1, 1, 1])?;
        let scaled = product(
            node,
            Product::Conv { window: Window::dense([1, 1]), groups: channels, depth: None },
            [image, weights],
        )?;
        offer(node, scaled);
    }
    Ok(())
}

fn operand(node: &mut Node, reals: &Value) -> Option<Operand> {
    Bytes::behind(node.scope, &reals.name).map(|_| node.scope.dequantized[&reals.name].clone())
}

pub fn first_operand(node: &mut Node) -> Result<Option<Operand>> {
    node.input(0).map(|reals| operand(node, &reals))
}

/// Weights that are each worth one over `divisor`.
fn ones(builder: &mut Builder, shape: &[usize], divisor: usize) -> Operand {
    let ones = filled(builder, shape, DType::I8, 1);
    fractions(builder, ones, divisor)
}

/// Weights of i8 that are worth their value over `divisor`.
pub fn fractions(builder: &mut Builder, values: Value, divisor: usize) -> Operand {
    let scale = Tensor::from_fn(TensorType::new([], DType::F32), |_| Scalar::Float((divisor as f64).recip()));
    let grid = Grid { scale: builder.unnamed_constant(scale), zero_point: filled(builder, &[], DType::I8, 0) };
    Operand { values, grid: Some(grid) }
}

pub fn product(node: &mut Node, product: Product, operands: [Operand; 2]) -> Result<Option<IntegerProduct>> {
    IntegerProduct::of(node.builder(), product, operands.each_ref(), Overflow::Never)
}
