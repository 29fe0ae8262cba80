//! Interleaves the rows of an image with few channels, so that a strided convolution fills the array.
//!
//! The array takes a row of the window in passes of `dim` bytes, and the last of them may be nearly empty. With `stride`
//! rows side by side in each pixel there are fewer and longer rows. The CPU writes that order at no cost while it
//! quantises.

use merlin_buffer::generic::{Affine, Body, Generic};
use merlin_buffer::op::{Convolve, Window};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::passes::bodies::{as_map, inline};
use merlin_buffer::{Command, DType, Declaration, Op, Scalar, Tensor, TensorType};

/// `dim` is the side of the array.
pub fn interleave_rows(rewriter: &mut Rewriter, dim: usize) {
    while let Some(mut command) = rewriter.next_command() {
        if let Op::Convolve(op) = &command.op
            && let Some(op) = interleaved(rewriter, &command, op, dim)
        {
            command.op = op;
        }
        rewriter.emit(command);
    }
}

fn interleaved(rewriter: &mut Rewriter, command: &Command, op: &Convolve, dim: usize) -> Option<Op> {
    let (image, weights, old) = (rewriter.ty(&op.input).clone(), rewriter.constant(&op.weights)?.clone(), op.window);
    let (&[batch, rows, columns, channels], run) = (&image.shape[..], old.stride[0]) else { return None };
    // The window grows upwards to the start of a run, and downwards to the end of one.
    let (pad, above) = (old.pad_before[0].div_ceil(run), old.pad_before[0].next_multiple_of(run) - old.pad_before[0]);
    let (taps, length) = ((above + old.size[0]).div_ceil(run), old.size[1] * channels);
    let suits = (image.dtype, op.groups, old.dilation) == (DType::I8, 1, [1, 1])
        && !rewriter.is_named(&command.dst)
        && channels < dim
        && rows.is_multiple_of(run)
        && taps * (run * length).div_ceil(dim) < old.size[0] * length.div_ceil(dim);
    let source = rewriter.producer(&op.input).filter(|_| suits && rewriter.has_one_reader(&op.input))?.clone();
    let map = as_map(&source).filter(|_| source.op.operands().iter().any(|it| rewriter.ty(it).dtype.is_float()))?;

    let [positions, width] = old.positions([rows, columns])?;
    let macs = batch * positions * width * weights.ty().elements();
    let after = (positions + taps - 1).checked_sub(pad + rows / run)?;
    let (mut body, row) = (Body::default(), Affine { terms: vec![(1, run as i64), (3, 1)], offset: 0 });
    let value = inline(&mut body, map, &[Affine::of_loop(0), row, Affine::of_loop(2), Affine::of_loop(4)]);
    let ty = TensorType::new([batch, rows / run, columns, run, channels], image.dtype);
    let src = rewriter.emit_beside(&source, "runs", Op::Generic(Generic::map(body.yielding(value))), ty);
    let ty = TensorType::new([batch, rows / run, columns, run * channels], image.dtype);
    let input = rewriter.emit_beside(&source, "interleaved", Op::View { src }, ty);

    let filters = weights.shape()[3];
    let ty = TensorType::new([taps, old.size[1], run * channels, filters], weights.dtype());
    let weights = Tensor::from_fn(ty.clone(), |index| {
        let at = ty.coordinates(index);
        match (at[0] * run + at[2] / channels).checked_sub(above).filter(|&tap| tap < old.size[0]) {
            Some(tap) => weights.get((tap * length + at[1] * channels + at[2] % channels) * filters + at[3]),
            None => Scalar::Int(op.zero_points.of_channel(at[3]).into()),
        }
    });
    let weights = rewriter.declare(&command.dst, "weights", Declaration::constant(weights));
    let (size, stride) = ([taps, old.size[1]], [1, old.stride[1]]);
    let (pad_before, pad_after) = ([pad, old.pad_before[1]], [after, old.pad_after[1]]);
    let window = Window { size, stride, pad_before, pad_after, ..old };
    let op = Op::Convolve(Convolve { input, weights, window, ..op.clone() });
    rewriter.note_macs(&command.dst, &op, macs as u64);
    Some(op)
}
