//! Spreads depthwise weights that are computed at run time, such as a squeeze-and-excite's gains, along diagonals.
//!
//! The compiler does that for known weights. Without it each channel would cross the array by itself.

use merlin_buffer::generic::{Affine, Body, Comparison, Expr, Generic};
use merlin_buffer::op::Convolve;
use merlin_buffer::passes::Rewriter;
use merlin_buffer::{Command, DType, Op, Scalar, TensorType};

/// `dim` is the side of the array.
pub fn spread_depthwise(rewriter: &mut Rewriter, dim: usize) {
    while let Some(mut command) = rewriter.next_command() {
        if let Op::Convolve(op) = &command.op
            && !rewriter.is_named(&command.dst)
            && let Some(op) = spread(rewriter, &command, op, dim)
        {
            command.op = op;
        }
        rewriter.emit(command);
    }
}

fn spread(rewriter: &mut Rewriter, command: &Command, op: &Convolve, dim: usize) -> Option<Op> {
    let (weights, image) = (rewriter.ty(&op.weights).clone(), rewriter.ty(&op.input).shape.clone());
    let (&[rows, columns, 1, filters], [] | [_]) = (&weights.shape[..], &op.zero_points.rhs[..]) else { return None };
    let is_late = weights.dtype == DType::I8 && rewriter.constant(&op.weights).is_none();
    let zero = i8::try_from(op.zero_points.of_channel(0)).ok().filter(|_| is_late && filters == op.groups)?;
    let width = (2..=dim).rev().find(|&width| filters.is_multiple_of(width))?;

    // The loops run over the taps, a block's rows, the blocks, and a block's columns.
    let mut body = Body::default();
    let filter = Affine { terms: vec![(2, 1), (3, width as i64)], offset: 0 };
    let weight =
        body.read(DType::I8, &op.weights, vec![Affine::of_loop(0), Affine::of_loop(1), Affine::constant(0), filter]);
    let [row, column] = [2, 4].map(|index| body.push(DType::I64, Expr::Index(index)));
    let (is_diagonal, zero) =
        (body.compare(Comparison::Eq, row, column), body.constant(DType::I8, Scalar::Int(zero.into())));
    let cell = body.select(is_diagonal, weight, zero);
    let ty = TensorType::new([rows, columns, width, filters / width, width], DType::I8);
    let src = rewriter.emit_beside(command, "blocks", Op::Generic(Generic::map(body.yielding(cell))), ty);
    let ty = TensorType::new([rows, columns, width, filters], DType::I8);
    let blocks = rewriter.emit_beside(command, "weights", Op::View { src }, ty);

    let spread = Op::Convolve(Convolve { weights: blocks, groups: filters / width, ..op.clone() });
    let pixels: usize = op.window.positions([image[1], image[2]])?.iter().product();
    rewriter.note_macs(&command.dst, &spread, (image[0] * pixels) as u64 * weights.elements() as u64);
    Some(spread)
}
