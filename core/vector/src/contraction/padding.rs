//! A copy of an image within its padding, for kernels that cannot skip taps.

use super::source::Source;
use super::workload::Workload;
use crate::isa::{Type, VectorCode};
use merlin_codegen::ir::{Builder, Index};
use merlin_codegen::{Contraction, LayerBuilder};

/// Whether the input's type holds its zero point, or need not.
pub(super) fn is_possible(workload: &Workload) -> bool {
    let holds = |(low, high)| (low..=high).contains(&i64::from(workload.op.zero_points.lhs));
    !workload.op.window.is_padded() || workload.input.range().is_some_and(holds)
}

/// Room for the copy, if the image has any padding.
pub(super) fn scratch(layer: &mut LayerBuilder, workload: &Workload) -> Option<Source> {
    let (op, [height, width]) = (&workload.op, padded_size(&workload.op));
    op.window.is_padded().then(|| Source::scratch(layer, "padded", height * width * op.all_channels(), workload.input))
}

/// The rows and columns of the image with its padding.
pub(super) fn padded_size(op: &Contraction) -> [usize; 2] {
    [0, 1].map(|axis| op.window.pad_before[axis] + op.image[axis] + op.window.pad_after[axis])
}

/// Copies one image into `to`, within a frame of its zero point.
pub(super) fn pad(code: &mut Builder, workload: &Workload, image: &Source, to: &Source) {
    let (op, vlen, [height, width]) = (&workload.op, workload.vectors.vlen, padded_size(&workload.op));
    let (pixel, [top, left]) = (op.all_channels(), op.window.pad_before);
    let (row, gap) = (op.image[1] * pixel, (width - op.image[1]) * pixel);
    let fill = |code: &mut Builder, first: Index, count: usize| {
        let ty = Type::fitting(to.dtype, count, vlen);
        code.strips(count, ty.lanes(vlen), |code, start, vl| {
            let mut v = code.lanes(vl);
            let padding = v.splat(ty, op.zero_points.lhs);
            v.store(to.from(first + start).address, padding);
        });
    };
    let (first, end) = ((top * width + left) * pixel, ((top + op.image[0] - 1) * width + left) * pixel + row);
    fill(code, 0.into(), first);
    code.repeat_rolled("y", op.image[0], |code, y| {
        let inside = &y * (width * pixel) + first;
        code.when(Index::from(0).less(&y), |code| fill(code, &inside - gap, gap));
        image.from(y * row).convert_into(code, &to.from(inside), row.into(), 1, vlen);
    });
    fill(code, end.into(), height * width * pixel - end);
}
