//! Operators that resize an image, or trade its pixels for channels or batches.

use super::call::{Call, sizes};
use super::moves::padded;
use crate::builder::{Result, Value, check_table};
use crate::onnx;
use crate::onnx::proto::Attribute;
use merlin_buffer::{DType, TensorType};

fn new_size(call: &mut Call) -> Result<[usize; 2]> {
    let size = <[usize; 2]>::try_from(sizes(&call.ints(1)?)?).ok().filter(|size| !size.contains(&0));
    let size = size.ok_or("the new size must be two positive numbers")?;
    check_table(&TensorType::new(size, DType::I8)).map(|()| size)
}

pub fn resize_bilinear(call: &mut Call) -> Result<Value> {
    let (image, size) = (call.reals(0)?, new_size(call)?);
    let rule = match [call.options.get(2)?, call.options.get(3)?] {
        [true, _] => "align_corners",
        [_, true] => "half_pixel",
        _ => "asymmetric",
    };
    let attributes = [
        Attribute::text("mode", "linear"),
        Attribute::text("coordinate_transformation_mode", rule),
        Attribute::ints("axes", [1, 2]),
    ];
    let operands = [Some(image.into()), None, None, Some(call.list(&size.map(|extent| extent as i64)).into())];
    let resized = onnx::apply(call.builder, ("Resize", &attributes), &operands, None)?;
    call.finish(resized, [None; 2])
}

pub fn resize_nearest(call: &mut Call) -> Result<Value> {
    let (mut image, size) = (call.input(0)?, new_size(call)?);
    let (aligns_corners, is_centred): (bool, bool) = (call.options.get(0)?, call.options.get(1)?);
    for (axis, to) in [1, 2].into_iter().zip(size) {
        let (from, ends) = (image.extents::<4>()?[axis], usize::from(aligns_corners && to > 1));
        let source = |at: usize| {
            let place = (at as f32 + if is_centred { 0.5 } else { 0.0 }) * ((from - ends) as f32 / (to - ends) as f32);
            (if aligns_corners { place.round() } else { place } as i64).min(from as i64 - 1)
        };
        let sources = call.list(&Vec::from_iter((0..to).map(source)));
        image = call.onnx("Gather", &[&image, &sources], &[Attribute::int("axis", axis as i64)])?;
    }
    Ok(image)
}

/// `op_type` is `DepthToSpace` or `SpaceToDepth`.
pub fn blocks(call: &mut Call, op_type: &str) -> Result<Value> {
    let (image, side) = (call.input(0)?, call.count(0, 0)?);
    let planes = call.builder.transpose(&image, &[0, 3, 1, 2])?;
    let planes = call.onnx(op_type, &[&planes], &[Attribute::int("blocksize", side as i64)])?;
    call.builder.transpose(&planes, &[0, 2, 3, 1])
}

/// The rows and columns of a block, and the padding or cropping at both ends of each. A sequence is an image of one column.
fn blocking(call: &mut Call) -> Result<(Value, [usize; 2], Vec<usize>)> {
    let (input, mut block, mut ends) = (call.input(0)?, sizes(&call.ints(1)?)?, sizes(&call.ints(2)?)?);
    let is_usual = matches!((input.rank(), block.len(), ends.len()), (3, 1, 2) | (4, 2, 4)) && !block.contains(&0);
    if !is_usual {
        return Err(format!("cannot cut {} into blocks of {block:?}", input.ty));
    }
    let mut shape = input.shape().to_vec();
    if input.rank() == 3 {
        shape.insert(2, 1);
        (block, ends) = (vec![block[0], 1], [&ends[..], &[0, 0]].concat());
    }
    Ok((call.builder.view(&input, &shape)?, [block[0], block[1]], ends))
}

fn with_rank_of_input(call: &mut Call, image: &Value) -> Result<Value> {
    let mut shape = image.shape().to_vec();
    shape.drain(2..6 - call.input(0)?.rank());
    call.builder.view(image, &shape)
}

pub fn space_to_batch(call: &mut Call) -> Result<Value> {
    let (image, [height, width], ends) = blocking(call)?;
    let pairs = Vec::from_iter([0, 0].iter().chain(&ends).chain(&[0, 0]).map(|&pad| pad as i64));
    let image = padded(call, &image, &pairs, None)?;
    let [batch, rows, columns, channels] = image.extents()?;
    let cut = call.builder.view(&image, &[batch, rows / height, height, columns / width, width, channels])?;
    let dealt = call.builder.transpose(&cut, &[2, 4, 0, 1, 3, 5])?;
    let dealt = call.builder.view(&dealt, &[height * width * batch, rows / height, columns / width, channels])?;
    with_rank_of_input(call, &dealt)
}

pub fn batch_to_space(call: &mut Call) -> Result<Value> {
    let (image, [height, width], ends) = blocking(call)?;
    let [batch, rows, columns, channels] = image.extents()?;
    let cut = call.builder.view(&image, &[height, width, batch / height / width, rows, columns, channels])?;
    let woven = call.builder.transpose(&cut, &[2, 3, 0, 4, 1, 5])?;
    let mut image = call.builder.view(&woven, &[batch / height / width, rows * height, columns * width, channels])?;
    for (axis, crops) in [1, 2].into_iter().zip(ends.chunks(2)) {
        let end = image.shape()[axis].saturating_sub(crops[1]);
        image = call.builder.slice(&image, axis, crops[0]..end)?;
    }
    with_rank_of_input(call, &image)
}
