//! Splits a product that rounds twice into one for its positive results and one for its negative.
//!
//! The first rounding moves the two signs' thresholds apart by more than one sum, and a store can follow only one side.
//! At an offset of -128 the other side saturates, and likewise at 127.

use merlin_buffer::generic::{Affine, Binary, Body, Generic};
use merlin_buffer::op::Stage;
use merlin_buffer::passes::{Rewriter, epilogue_of};
use merlin_buffer::{Command, DType, Op, Scalar};

/// Roughly the cycles for each value that the CPU is spared, and those to start two more layers.
const SAVED: usize = 12;
const STARTING: usize = 6000;

/// `dim` is the side of the array.
pub fn split_signs(rewriter: &mut Rewriter, dim: usize) {
    while let Some(command) = rewriter.next_command() {
        let joined = split(rewriter, &command, dim);
        rewriter.emit(joined.map(|op| command.beside(op, &command.dst)).unwrap_or(command));
    }
}

/// The map that joins the halves.
fn split(rewriter: &mut Rewriter, command: &Command, dim: usize) -> Option<Op> {
    let (mut op, ty) = (command.op.clone(), rewriter.ty(&command.dst).clone());
    let stages = epilogue_of(&mut op)?;
    let rescale = stages.iter().position(|stage| matches!(stage, Stage::Rescale(it) if it.rounds_twice))?;
    let mut rest = stages.split_off(rescale + 1);
    let (min, max) = match rest.pop_if(|stage| matches!(stage, Stage::Clamp { .. })) {
        Some(Stage::Clamp { min, max }) => (min, max),
        _ => (None, None),
    };
    let offset = match rest[..] {
        [] => 0,
        [Stage::Offset(offset @ -127..=126)] => i64::from(offset),
        _ => return None,
    };
    let depth = rewriter.constant(op.operands()[1])?.ty().as_matrix().0;
    let repays = ty.elements() * SAVED > STARTING + ty.elements() * 2 * depth / (dim * dim);
    if ty.dtype != DType::I8 || !repays || rewriter.is_named(&command.dst) {
        return None;
    }

    let [min, max] =
        [(min, -128), (max, 127)].map(|(bound, usual)| bound.map_or(usual, |it| it.as_i64().clamp(-128, 127)));
    let mut body = Body::default();
    let mut sum = body.constant(DType::I32, Scalar::Int(offset));
    for (side, zero) in [("positive", -128), ("negative", 127)].into_iter().take(if min < offset { 2 } else { 1 }) {
        let mut half = op.clone();
        epilogue_of(&mut half)?.push(Stage::Offset(zero));
        let name = rewriter.emit_beside(command, side, half.clone(), ty.clone());
        if zero > 0 {
            rewriter.note_macs(&name, &half, 0);
        }
        let part = body.read(DType::I8, name, Affine::identity(ty.shape.len()));
        let part = body.cast(DType::I32, part);
        let part = body.with(Binary::Sub, part, Scalar::Int(zero.into()));
        sum = body.binary(Binary::Add, sum, part);
    }
    let sum = body.with(Binary::Max, sum, Scalar::Int(min));
    let sum = body.with(Binary::Min, sum, Scalar::Int(max));
    let byte = body.cast(DType::I8, sum);
    Some(Op::Generic(Generic::map(body.yielding(byte))))
}
