//! Moves padding that holds the zero point into the window of the integer convolution that reads it.

use super::bodies::{as_map, compose};
use super::rewriter::Rewriter;
use super::transposes::Transpose;
use crate::generic::{Affine, Body, Expr, Generic, Node};
use crate::op::Convolve;
use crate::{Command, Op, Scalar, limits};

pub fn fuse_pads(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if let Op::Convolve(conv) = &command.op
            && let Some(conv) = without_pad(rewriter, &command, conv)
        {
            command.op = Op::Convolve(conv);
        }
        rewriter.emit(command);
    }
}

fn without_pad(rewriter: &mut Rewriter, command: &Command, conv: &Convolve) -> Option<Convolve> {
    let (mut pad, mut loops) = (rewriter.producer(&conv.input)?, Affine::identity(4));
    if let Some(transpose) = Transpose::of_command(rewriter, pad) {
        (pad, loops) = (rewriter.producer(&transpose.src)?, transpose.source_coordinates(&loops));
    }
    let [Node { dtype, expr: Expr::Read { tensor, at, outside: Some(fill) } }] = &as_map(pad)?.nodes[..] else {
        return None;
    };
    let mut at: Vec<Affine> = at.iter().map(|at| compose(at, &loops)).collect();
    let (mut ty, mut window, source) = (rewriter.ty(&conv.input).clone(), conv.window, &rewriter.ty(tensor).shape);
    for axis in 0..2 {
        let along = at.iter().position(|at| at.terms == [(axis + 1, 1)])?;
        let before = usize::try_from(-std::mem::take(&mut at[along].offset)).ok()?;
        window.pad_before[axis] += before;
        window.pad_after[axis] += ty.shape[axis + 1].checked_sub(before + source[along])?;
        ty.shape[axis + 1] = source[along];
    }
    let is_inside =
        |(at, &extent): (&Affine, &usize)| matches!(at.bounds(&ty.shape), (0.., high) if high < extent as i64);
    let is_small = [window.pad_before, window.pad_after].as_flattened().iter().all(|&pad| pad <= limits::ELEMENTS);
    let holds_zero = !dtype.is_float() && *fill == Scalar::Int(conv.zero_points.lhs.into());
    if !(holds_zero && is_small && at.iter().zip(source).all(is_inside)) {
        return None;
    }
    let mut body = Body::default();
    let element = body.read(*dtype, tensor, at);
    let input = rewriter.emit_beside(command, "unpadded", Op::Generic(Generic::map(body.yielding(element))), ty);
    Some(Convolve { input, window, ..conv.clone() })
}
