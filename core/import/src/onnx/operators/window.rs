//! The attributes and the layout that convolutions and pools share.

use super::Node;
use crate::builder::{Builder, Result, Value};
use merlin_buffer::op::Window;

/// How a window moves along one axis of an image.
#[derive(Clone, Copy)]
pub struct Slide {
    pub size: usize,
    pub stride: usize,
    pub dilation: usize,
    pub before: usize,
    pub after: usize,
    /// How far past `after` the last window reaches, when their number is rounded up.
    pub overhang: usize,
}

impl Slide {
    pub const STILL: Self = Self { size: 1, stride: 1, dilation: 1, before: 0, after: 0, overhang: 0 };

    pub fn span(&self) -> usize {
        (self.size - 1) * self.dilation + 1
    }

    pub fn positions(&self, extent: usize) -> Result<usize> {
        let room = (self.before + extent + self.after + self.overhang).checked_sub(self.span());
        let room = room.ok_or_else(|| format!("a window of {} does not fit an axis of {extent}", self.span()))?;
        Ok(room / self.stride + 1)
    }
}

/// Runs `op`, which takes and gives NHWC, on an NCHW image, or on an NCW one as a single row.
pub fn channels_last(
    builder: &mut Builder,
    image: &Value,
    op: impl FnOnce(&mut Builder, &Value) -> Result<Value>,
) -> Result<Value> {
    if let &[batch, channels, width] = image.shape() {
        let row = builder.transpose(image, &[0, 2, 1])?;
        let row = builder.view(&row, &[batch, 1, width, channels])?;
        let result = op(builder, &row)?;
        let result = builder.view(&result, &[&[batch], &result.shape()[2..]].concat())?;
        return builder.transpose(&result, &[0, 2, 1]);
    }
    let image = builder.transpose(image, &[0, 2, 3, 1])?;
    let result = op(builder, &image)?;
    builder.transpose(&result, &[0, 3, 1, 2])
}

/// The extents after the batch and the channels of an image, or after the filters and the channels of weights.
pub fn image_extents(value: &Value) -> Result<&[usize]> {
    let extents = value.shape().get(2..).filter(|extents| !extents.is_empty());
    extents.ok_or_else(|| format!("expected at least 3 axes, but '{}' is {}", value.name, value.ty))
}

pub fn as_window(slides: &[Slide]) -> Result<Window> {
    let axes = match *slides {
        [columns] => [Slide::STILL, columns],
        [rows, columns] => [rows, columns],
        _ => return Err(format!("the window has {} axes; convolutions have up to three", slides.len())),
    };
    Ok(Window {
        size: axes.map(|axis| axis.size),
        stride: axes.map(|axis| axis.stride),
        dilation: axes.map(|axis| axis.dilation),
        pad_before: axes.map(|axis| axis.before),
        pad_after: axes.map(|axis| axis.after + axis.overhang),
    })
}

/// The node's window over `image`. A convolution's weights give its `size`.
pub fn slides(node: &Node, image: &Value, size: Option<&[usize]>) -> Result<Vec<Slide>> {
    let (mut slides, auto_pad) = (stated_slides(node, image, size)?, AutoPad::of(node)?);
    for (slide, &extent) in slides.iter_mut().zip(image_extents(image)?) {
        let (stride, span) = (slide.stride, slide.span());
        let padding_for = |positions: usize| ((positions - 1) * stride + span).saturating_sub(extent);
        let same = padding_for(extent.div_ceil(stride));
        (slide.before, slide.after) = match auto_pad {
            AutoPad::Stated => (slide.before, slide.after),
            AutoPad::Valid => (0, 0),
            AutoPad::SameUpper => (same / 2, same.div_ceil(2)),
            AutoPad::SameLower => (same.div_ceil(2), same / 2),
        };
        // A last, partial window counts only if it starts before the trailing padding.
        let steps = (slide.before + extent + slide.after + stride - 1).checked_sub(span).map(|room| room / stride);
        if node.flag("ceil_mode")?
            && let Some(steps) = steps.filter(|steps| steps * stride < slide.before + extent)
        {
            slide.overhang = padding_for(steps + 1).saturating_sub(slide.before + slide.after);
        }
    }
    Ok(slides)
}

/// The window as the attributes list it, whatever `auto_pad` says.
pub fn stated_slides(node: &Node, image: &Value, size: Option<&[usize]>) -> Result<Vec<Slide>> {
    let rank = image_extents(image)?.len();
    let size = match (counted_sizes(node, "kernel_shape", 1, rank)?, size) {
        (_, Some(size)) if size.len() != rank => {
            return Err(format!("a window of {size:?} does not suit {}", image.ty));
        }
        (Some(stated), Some(size)) if stated != size => {
            return Err(format!("attribute 'kernel_shape' is {stated:?}, but the weights are {size:?}"));
        }
        (stated, size) => stated.or(size.map(Vec::from)).ok_or("attribute 'kernel_shape' is missing")?,
    };
    let strides = counted_sizes(node, "strides", 1, rank)?.unwrap_or(vec![1; rank]);
    let dilations = counted_sizes(node, "dilations", 1, rank)?.unwrap_or(vec![1; rank]);
    let pads = counted_sizes(node, "pads", 0, 2 * rank)?.unwrap_or(vec![0; 2 * rank]);
    let slide = |axis: usize| Slide {
        size: size[axis],
        stride: strides[axis],
        dilation: dilations[axis],
        before: pads[axis],
        after: pads[axis + rank],
        overhang: 0,
    };
    Ok((0..rank).map(slide).collect())
}

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    Stated,
    Valid,
    SameUpper,
    SameLower,
}

impl AutoPad {
    pub fn of(node: &Node) -> Result<Self> {
        match node.string("auto_pad")?.as_deref().unwrap_or("NOTSET") {
            "NOTSET" | "" => Ok(Self::Stated),
            "VALID" => Ok(Self::Valid),
            "SAME_UPPER" => Ok(Self::SameUpper),
            "SAME_LOWER" => Ok(Self::SameLower),
            other => Err(format!("attribute 'auto_pad' has the unknown value '{other}'")),
        }
    }
}

pub fn counted_sizes(node: &Node, name: &str, least: usize, count: usize) -> Result<Option<Vec<usize>>> {
    match node.sizes(name, least)? {
        Some(sizes) if sizes.len() != count => {
            Err(format!("attribute '{name}' must have {count} values, not {sizes:?}"))
        }
        sizes => Ok(sizes),
    }
}
