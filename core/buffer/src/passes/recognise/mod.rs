//! Turns loop nests into contractions, convolutions and pools, judging by their indexing maps alone.

mod loops;
pub(super) mod operand;
mod products;
mod windows;

use super::rewriter::Rewriter;
use crate::generic::{Affine, Binary, Body, Expr, Generic, NodeId};
use crate::op::{Pool, PoolKind};
use crate::verify::limits;
use crate::{Command, DType, Op, Scalar, TensorType};
use loops::{Axis, Loops};
use operand::Tracer;
use windows::{Sliding, nhwc};

pub fn recognise_nests(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if let Some(reduction) = Reduction::of(rewriter, &command)
            && let Some(found) = products::recognise(rewriter, &reduction).or_else(|| pool(rewriter, &reduction))
        {
            command.op = reduction.finish(rewriter, found);
        }
        rewriter.emit(command);
    }
}

/// A nest with one accumulator, which each step combines with `term`.
struct Reduction<'c> {
    command: &'c Command,
    nest: &'c Generic,
    loops: Loops,
    dtype: DType,
    combine: Binary,
    term: NodeId,
    /// Where the accumulator starts, if that is the same for every element.
    start: Option<Scalar>,
}

/// An op that does a reduction's work.
struct Found {
    op: Op,
    dtype: DType,
    axes: Vec<Axis>,
    /// Whether the starting value has still to be combined with the op's result.
    lacks_start: bool,
}

impl<'c> Reduction<'c> {
    fn of(rewriter: &Rewriter, command: &'c Command) -> Option<Self> {
        let Op::Generic(nest @ Generic { init, body, .. }) = &command.op else { return None };
        let (&[first], &[next]) = (&init.yields[..], &body.yields[..]) else { return None };
        let Expr::Binary(combine @ (Binary::Add | Binary::Max), a, b) = body.nodes[next.0].expr else { return None };
        let (_, term) = [(a, b), (b, a)].into_iter().find(|(it, _)| body.nodes[it.0].expr == Expr::Accumulator(0))?;
        let &TensorType { ref shape, dtype } = rewriter.ty(&command.dst);
        let (loops, start) = (Loops::new(shape, &nest.reduce), Tracer { rewriter, sums: dtype }.uniform(init, first));
        (dtype != DType::I1).then_some(Self { command, nest, loops, dtype, combine, term, start })
    }

    fn starts_at_zero(&self) -> bool {
        self.start.is_some_and(|start| start.as_f64() == 0.0)
    }

    /// The op that writes the nest's result: in its layout, wrapped to its type, and with its starting value.
    fn finish(&self, rewriter: &mut Rewriter, Found { op, dtype, axes, lacks_start }: Found) -> Op {
        let ty = TensorType::new(self.loops.shape(&axes), dtype);
        let op = self.loops.scatter(rewriter, self.command, op, ty, &axes);
        if dtype == self.dtype && !lacks_start {
            return op;
        }
        let ty = TensorType::new(&self.loops.extents[..self.loops.rank], dtype);
        let (partial, mut body) = (rewriter.emit_beside(self.command, "partial", op, ty), Body::default());
        let value = body.read(dtype, partial, Affine::identity(self.loops.rank));
        let mut value = body.cast(self.dtype, value);
        if lacks_start {
            let start = body.splice(&self.nest.init, |_, _| None)[0];
            value = body.binary(self.combine, start, value);
        }
        Op::Generic(Generic::map(body.yielding(value)))
    }
}

/// A copy of an operand with more elements than this costs more memory than the op is worth.
const MAX_COPY: usize = 1 << 26;

/// Whether tensors with these axes are within the limits of a program, and no copy of `tensor` is out of proportion.
fn can_gather(rewriter: &Rewriter, loops: &Loops, tensor: &str, axes: &[Axis]) -> bool {
    axes.iter().map(|axis| axis.len().max(1)).sum::<usize>() <= limits::RANK
        && loops.extent(&axes.concat()) <= rewriter.ty(tensor).elements().max(MAX_COPY)
}

fn pool(rewriter: &mut Rewriter, reduction: &Reduction) -> Option<Found> {
    let &Reduction { ref loops, dtype, .. } = reduction;
    let (kind, neutral) = match reduction.combine {
        Binary::Max => (PoolKind::Max, dtype.lowest()),
        _ => (PoolKind::Sum, Scalar::Int(0).cast(dtype)),
    };
    let lacks_start = reduction.start != Some(neutral);
    // A maximum depends on every bit of its operands.
    let sums = if kind == PoolKind::Max && !dtype.is_float() { DType::I64 } else { dtype };
    let operand = Tracer { rewriter, sums }.operand(&reduction.nest.body, reduction.term).filter(|it| it.zero == 0)?;
    let sliding = Sliding::find(loops, &operand, &rewriter.ty(&operand.tensor).shape, &loops.parallel, true)?;
    let keeps_order = !lacks_start && sliding.taps.concat().is_sorted();
    if !sliding.others(&loops.reduced).is_empty() || kind == PoolKind::Sum && dtype.is_float() && !keeps_order {
        return None;
    }

    // Which loops count as the batch changes no value, but the usual choice lets transposes cancel.
    let mut channels = sliding.others(&loops.parallel);
    let has_batch = channels.first() == Some(&0) && (loops.rank > 3 || loops.rank > 2 && channels.len() > 1);
    let batch: Axis = channels.drain(..usize::from(has_batch)).collect();
    let image = nhwc(&batch, &sliding.cells, &channels);
    can_gather(rewriter, &sliding.loops, &operand.tensor, &image).then_some(())?;
    let input = sliding.loops.gather(rewriter, reduction.command, &sliding.image, &image);
    let pad_value = operand.outside.map_or(neutral, |value| value.cast(operand.dtype).cast(dtype));
    let op = Op::Pool(Pool { input, kind, window: sliding.window, pad_value });
    Some(Found { op, dtype, axes: nhwc(&batch, &sliding.positions, &channels), lacks_start })
}
