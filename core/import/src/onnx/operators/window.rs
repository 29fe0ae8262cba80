//! The attributes and the layout that convolutions and pools share.

use super::Node;
use crate::builder::{Builder, Result, Value};
use merlin_buffer::op::Window;

/// Runs `op`, which takes and gives NHWC, on an NCHW image.
pub fn channels_last(
    builder: &mut Builder,
    image: &Value,
    op: impl FnOnce(&mut Builder, &Value) -> Result<Value>,
) -> Result<Value> {
    let image = builder.transpose(image, &[0, 2, 3, 1])?;
    let result = op(builder, &image)?;
    builder.transpose(&result, &[0, 3, 1, 2])
}

/// The last two extents of an NCHW image or of OIHW weights.
pub fn plane(value: &Value) -> Result<[usize; 2]> {
    let [_, _, height, width] = value.extents().map_err(|cause| format!("{cause}; only 2-D windows are supported"))?;
    Ok([height, width])
}

/// The node's window over `image`. A convolution's weights give its `size`.
pub fn window(node: &Node, image: &Value, size: Option<[usize; 2]>) -> Result<Window> {
    let image = plane(image)?;
    let size = match (fixed_sizes(node, "kernel_shape", 1)?, size) {
        (Some(stated), Some(size)) if stated != size => {
            return Err(format!("attribute 'kernel_shape' is {stated:?}, but the weights are {size:?}"));
        }
        (stated, size) => stated.or(size).ok_or("attribute 'kernel_shape' is missing")?,
    };
    let stride = fixed_sizes(node, "strides", 1)?.unwrap_or([1, 1]);
    let dilation = fixed_sizes(node, "dilations", 1)?.unwrap_or([1, 1]);
    let pads: [usize; 4] = fixed_sizes(node, "pads", 0)?.unwrap_or_default();
    let (auto_pad, rounds_up) = (node.string("auto_pad")?, node.flag("ceil_mode")?);

    let mut window = Window { stride, dilation, ..Window::dense(size) };
    for axis in 0..2 {
        let (extent, stride) = (image[axis], stride[axis]);
        let span = (size[axis] - 1) * dilation[axis] + 1;
        let padding_for = |positions: usize| ((positions - 1) * stride + span).saturating_sub(extent);
        let same = padding_for(extent.div_ceil(stride));
        let (before, mut after) = match auto_pad.as_deref().unwrap_or("NOTSET") {
            "NOTSET" | "" => (pads[axis], pads[axis + 2]),
            "VALID" => (0, 0),
            "SAME_UPPER" => (same / 2, same.div_ceil(2)),
            "SAME_LOWER" => (same.div_ceil(2), same / 2),
            other => return Err(format!("attribute 'auto_pad' has the unknown value '{other}'")),
        };
        if rounds_up {
            // A last, partial window counts only if it starts before the trailing padding.
            let steps = (before + extent + after).saturating_sub(span).div_ceil(stride);
            if steps * stride < before + extent {
                after = after.max(padding_for(steps + 1).saturating_sub(before));
            }
        }
        (window.pad_before[axis], window.pad_after[axis]) = (before, after);
    }
    Ok(window)
}

fn fixed_sizes<const N: usize>(node: &Node, name: &str, least: usize) -> Result<Option<[usize; N]>> {
    let sizes = node.sizes(name, least)?.map(<[usize; N]>::try_from).transpose();
    sizes.map_err(|sizes| format!("attribute '{name}' must have {N} values, not {sizes:?}"))
}
