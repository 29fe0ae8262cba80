//! `ConvTranspose`, as an ordinary convolution of a stretched image by mirrored weights.

use super::Node;
use super::operand::{Grid, Operand};
use super::products::{Product, convolution, groups};
use super::window::{AutoPad, Slide, counted_sizes, image_extents, stated_slides};
use crate::builder::{Builder, Result, Value};
use merlin_buffer::Scalar;
use merlin_buffer::generic::{Affine, Body, Expr};

/// Where the cells of one axis go in the stretched image.
struct Stretch {
    first: i64,
    stride: usize,
    extent: usize,
}

pub fn conv_transpose(node: &mut Node) -> Result<Value> {
    let (image, weights) = (Operand::of_input(node, 0)?, Operand::of_input(node, 1)?);
    let slides = stated_slides(node, &image.values, Some(image_extents(&weights.values)?))?;
    let dense: Vec<Slide> = slides.iter().map(|&slide| Slide { stride: 1, before: 0, after: 0, ..slide }).collect();
    let groups = groups(node)?;
    let stretches = stretches(node, image_extents(&image.values)?, &slides)?;
    let operands = [stretched(node.builder(), image, &stretches)?, mirrored(node.builder(), &weights, groups)?];
    convolution(node, Product::sliding(&dense, groups)?, operands)
}

fn stretches(node: &Node, image: &[usize], slides: &[Slide]) -> Result<Vec<Stretch>> {
    let (rank, auto_pad) = (image.len(), AutoPad::of(node)?);
    let extra = counted_sizes(node, "output_padding", 0, rank)?.unwrap_or(vec![0; rank]);
    let stated = match node.sizes("output_shape", 1)? {
        Some(shape) if shape.len() == rank + 2 => Some(shape[2..].to_vec()),
        _ => counted_sizes(node, "output_shape", 1, rank)?,
    };
    let along = |(axis, slide): (usize, &Slide)| {
        let whole = (image[axis] - 1) * slide.stride + slide.span() + extra[axis];
        let same = matches!(auto_pad, AutoPad::SameUpper | AutoPad::SameLower).then(|| image[axis] * slide.stride);
        let (cut, outputs) = match stated.as_ref().map(|shape| shape[axis]).or(same) {
            Some(outputs) if auto_pad == AutoPad::SameUpper => (whole.saturating_sub(outputs) / 2, outputs),
            Some(outputs) => (whole.saturating_sub(outputs).div_ceil(2), outputs),
            None if auto_pad == AutoPad::Valid => (0, whole),
            None => (slide.before, whole.saturating_sub(slide.before + slide.after)),
        };
        if outputs == 0 {
            return Err(format!("attribute 'pads' leaves nothing of an axis of {whole}"));
        }
        let first = (slide.span() - 1) as i64 - cut as i64;
        let stride = if image[axis] > 1 { slide.stride } else { 1 };
        Ok(Stretch { first, stride, extent: outputs + slide.span() - 1 })
    };
    slides.iter().enumerate().map(along).collect()
}

/// The image with zeros around and between its cells.
fn stretched(builder: &mut Builder, mut image: Operand, stretches: &[Stretch]) -> Result<Operand> {
    let known = |grid: &Grid| Some(builder.fold(&grid.zero_point).filter(|_| grid.is_uniform())?.get(0));
    let zero = image.grid.as_ref().and_then(known);
    if zero.is_none() {
        image = image.reals(builder)?.into();
    }
    let zero = Some(zero.unwrap_or(Scalar::Int(0)).cast(image.values.dtype()));
    let padded = |builder: &mut Builder, value: &Value, shape: &[usize], at| {
        let mut body = Body::default();
        let element = body.push(value.dtype(), Expr::Read { tensor: value.name.clone(), at, outside: zero });
        builder.generate(shape, body.yielding(element))
    };
    // Each cell is padded along an axis of its own, so that only pads and views remain for a target to move.
    let (leading, cells) = image.shape().split_at(2);
    let shape = |extents: &dyn Fn(usize, &Stretch) -> Vec<usize>| {
        let extents = cells.iter().zip(stretches).flat_map(|(&cells, stretch)| extents(cells, stretch));
        leading.iter().copied().chain(extents).collect::<Vec<_>>()
    };
    let apart = builder.view(&image.values, &shape(&|cells, _| vec![cells, 1]))?;
    let apart = padded(builder, &apart, &shape(&|cells, it| vec![cells, it.stride]), Affine::identity(apart.rank()))?;
    let apart = builder.view(&apart, &shape(&|cells, it| vec![cells * it.stride]))?;
    let mut at = Affine::identity(apart.rank());
    at[2..].iter_mut().zip(stretches).for_each(|(at, stretch)| at.offset = -stretch.first);
    Ok(Operand { values: padded(builder, &apart, &shape(&|_, it| vec![it.extent]), at)?, grid: image.grid })
}

/// `[C, F / groups, ..]` as `[F, C / groups, ..]`, with each window back to front.
fn mirrored(builder: &mut Builder, weights: &Operand, groups: usize) -> Result<Operand> {
    let (channels, filters, window) = (weights.shape()[0], weights.shape()[1], &weights.shape()[2..]);
    if channels % groups != 0 {
        return Err(format!("{channels} channels do not make {groups} groups"));
    }
    let cells = window.iter().product();
    let grouped = weights.view(builder, &[groups, channels / groups, filters, cells])?;
    let mut swapped = grouped.transpose(builder, &[0, 2, 1, 3])?;
    let reverse = |builder: &mut Builder, value: &Value| builder.reversed(value, value.rank() - 1);
    swapped.values = reverse(builder, &swapped.values)?;
    swapped.grid = swapped.grid.map(|grid| grid.each(builder, reverse)).transpose()?;
    swapped.view(builder, &[&[groups * filters, channels / groups], window].concat())
}
