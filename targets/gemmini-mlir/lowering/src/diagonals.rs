//! Spreads depthwise weights that are computed at run time, such as a squeeze-and-excite's gains, along diagonals.
//!
//! The compiler does that for known weights. Without it each channel would cross the array by itself.

use merlin_buffer::generic::{Affine, Body, Expr, Generic};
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

    let mut emit = |suffix, op, shape: &[usize]| {
        let shape = [&[rows, columns], shape].concat();
        rewriter.emit_beside(command, suffix, op, TensorType::new(shape, DType::I8))
    };
    let copy = |tensor: String, at: &[Affine], outside| {
        let (mut body, at) = (Body::default(), [&Affine::identity(2), at].concat());
        let element = body.push(DType::I8, Expr::Read { tensor, at, outside });
        Op::Generic(Generic::map(body.yielding(element)))
    };
    // Each weight is padded to a row of its block. Reading each row from one cell earlier then moves it to the diagonal.
    let filter = Affine { terms: vec![(2, 1), (3, width as i64)], offset: 0 };
    let padded = copy(op.weights.clone(), &[Affine::of_loop(4), filter], Some(Scalar::Int(zero.into())));
    let src = emit("padded", padded, &[width, filters / width, width]);
    let cells = emit("cells", Op::View { src }, &[width * filters]);
    let skewed = Affine { terms: vec![(2, filters as i64 - 1), (3, 1)], offset: 0 };
    let blocks = emit("weights", copy(cells, &[skewed], None), &[width, filters]);

    let spread = Op::Convolve(Convolve { weights: blocks, groups: filters / width, ..op.clone() });
    let pixels: usize = op.window.positions([image[1], image[2]])?.iter().product();
    rewriter.note_macs(&command.dst, &spread, (image[0] * pixels) as u64 * weights.elements() as u64);
    Some(spread)
}
