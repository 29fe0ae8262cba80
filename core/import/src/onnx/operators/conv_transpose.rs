//! `ConvTranspose`, as an ordinary convolution of a stretched image by mirrored weights.

use super::Node;
use super::indexing::positions;
use super::operand::{Operand, filled};
use super::products::{Product, convolution, groups};
use super::window::{AutoPad, Slide, as_window, counted_sizes, image_extents, stated_slides};
use crate::builder::{Builder, Result, Value};
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr};
use merlin_buffer::{DType, Scalar};

/// Where the cells of one axis go in the stretched image.
struct Stretch {
    first: i64,
    stride: i64,
    extent: usize,
}

pub fn conv_transpose(node: &mut Node) -> Result<Value> {
    let (image, weights) = (Operand::of_input(node, 0)?, Operand::of_input(node, 1)?);
    let slides = stated_slides(node, &image.values, Some(image_extents(&weights.values)?))?;
    let dense: Vec<Slide> = slides.iter().map(|&slide| Slide { stride: 1, before: 0, after: 0, ..slide }).collect();
    let (window, groups) = (as_window(&dense)?, groups(node)?);
    let stretches = stretches(node, image_extents(&image.values)?, &slides)?;
    let operands = [stretched(node.builder(), image, &stretches)?, mirrored(node.builder(), &weights, groups)?];
    convolution(node, Product::Conv { window, groups }, operands)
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
        Ok(Stretch { first, stride: slide.stride as i64, extent: outputs + slide.span() - 1 })
    };
    slides.iter().enumerate().map(along).collect()
}

/// The image with zeros around and between its cells.
fn stretched(builder: &mut Builder, mut image: Operand, stretches: &[Stretch]) -> Result<Operand> {
    if image.grid.as_ref().is_some_and(|grid| !grid.is_uniform()) {
        image = image.reals(builder)?.into();
    }
    let (values, mut body) = (&image.values, Body::default());
    let zero = image.grid.as_ref().map_or_else(|| filled(builder, &[], values.dtype(), 0), |it| it.zero_point.clone());
    let mut at = positions(&mut body, 0..values.rank());
    let mut is_cell = body.constant(DType::I1, Scalar::Int(1));
    for (axis, stretch) in (2..).zip(stretches) {
        let [first, stride, least, last] = [stretch.first, stretch.stride, 0, values.shape()[axis] as i64 - 1]
            .map(|number| body.constant(DType::I64, Scalar::Int(number)));
        let distance = body.binary(Binary::Sub, at[axis], first);
        let cell = body.binary(Binary::Div, distance, stride);
        let cell = body.binary(Binary::Max, cell, least);
        at[axis] = body.binary(Binary::Min, cell, last);
        let back = body.binary(Binary::Mul, at[axis], stride);
        let hits = body.compare(Comparison::Eq, back, distance);
        is_cell = body.binary(Binary::And, is_cell, hits);
    }
    let cell = body.push(values.dtype(), Expr::Lookup { tensor: values.name.clone(), at });
    let zero = body.read(zero.dtype(), &zero.name, Vec::new());
    let element = body.select(is_cell, cell, zero);
    let shape: Vec<usize> = values.shape()[..2].iter().copied().chain(stretches.iter().map(|it| it.extent)).collect();
    Ok(Operand { values: builder.generate(&shape, body.yielding(element))?, grid: image.grid })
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
    let reverse = |builder: &mut Builder, value: &Value| {
        let mut at = Affine::identity(value.rank());
        at[value.rank() - 1] =
            Affine { terms: vec![(value.rank() - 1, -1)], offset: value.ty.as_matrix().1 as i64 - 1 };
        builder.read_at(value, value.shape(), at)
    };
    swapped.values = reverse(builder, &swapped.values)?;
    swapped.grid = swapped.grid.map(|grid| grid.each(builder, reverse)).transpose()?;
    swapped.view(builder, &[&[groups * filters, channels / groups], window].concat())
}
