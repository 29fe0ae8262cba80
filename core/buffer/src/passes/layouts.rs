//! Pushes transposes forward, through the nests that read them, until they cancel or reach constant weights.

use super::bodies::{as_map, as_plain_read, inline, is_byte};
use super::rewriter::Rewriter;
use super::transposes::{Transpose, transposed};
use crate::generic::{Affine, Body, Expr, Generic, NodeId};
use crate::{Command, Declaration, Op, TensorType};

pub fn propagate_layouts(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        let sources = read_through_transposes(rewriter, &mut command);
        if let Some(transpose) = Transpose::of_command(rewriter, &command) {
            rewriter.note_transpose(&command.dst, &transpose.src, &transpose.order);
            if transpose.order.is_sorted() {
                command.op = Op::View { src: transpose.src };
            }
        } else if let Some(src) = copied_in_order(rewriter, &command) {
            command.op = Op::View { src };
        } else if let Some(op) = view_before_transpose(rewriter, &command) {
            command.op = op;
        } else if let Some(op) = in_source_layout(rewriter, &command, &sources) {
            command.op = op;
        } else if let Some(op) = with_permuted_weights(rewriter, &command) {
            command.op = op;
        }
        rewriter.emit(command);
    }
}

/// The source of a map that only adds or drops axes of extent one.
fn copied_in_order(rewriter: &Rewriter, command: &Command) -> Option<String> {
    let [read] = as_map(command)?.nodes.as_slice() else { return None };
    let (src, at) = as_plain_read(read)?;
    let moving = |(at, &extent): (&Affine, &usize)| (extent > 1).then(|| (at.clone(), extent));
    let (shape, loops) = (&rewriter.ty(&command.dst).shape, Affine::identity(rewriter.ty(&command.dst).shape.len()));
    let is_in_order =
        at.iter().zip(&rewriter.ty(src).shape).filter_map(moving).eq(loops.iter().zip(shape).filter_map(moving));
    is_in_order.then(|| src.to_owned())
}

fn transpose_behind(rewriter: &Rewriter, name: &str) -> Option<Transpose> {
    Transpose::of_command(rewriter, rewriter.producer(name)?)
}

/// Makes a nest read the sources of transposes directly. Returns the nodes of its body that changed.
fn read_through_transposes(rewriter: &Rewriter, command: &mut Command) -> Vec<usize> {
    let Op::Generic(nest) = &mut command.op else { return Vec::new() };
    let redirect = |expr: &mut Expr| {
        let (Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. }) = expr else { return false };
        let Some(transpose) = transpose_behind(rewriter, tensor) else { return false };
        tensor.clone_from(&transpose.src);
        match expr {
            Expr::Read { at, .. } => *at = transpose.source_coordinates(at),
            Expr::Lookup { at, .. } => *at = transpose.source_coordinates(at),
            _ => {}
        }
        true
    };
    for node in &mut nest.init.nodes {
        redirect(&mut node.expr);
    }
    let nodes = nest.body.nodes.iter_mut().enumerate();
    nodes.filter_map(|(index, node)| redirect(&mut node.expr).then_some(index)).collect()
}

/// Emits a map in the layout of its first transposed operand, and returns the transpose that is then left to do.
fn in_source_layout(rewriter: &mut Rewriter, command: &Command, sources: &[usize]) -> Option<Op> {
    let TensorType { shape, dtype } = rewriter.ty(&command.dst).clone();
    // Nothing can cancel a result's transpose, but one of bytes is cheap and lets a requantisation fuse.
    let map = as_map(command).filter(|_| !rewriter.is_result(&command.dst) || is_byte(dtype))?;
    let order = sources.iter().find_map(|&node| axes_of_loops(map, NodeId(node), shape.len()))?;
    let mut body = Body::default();
    let value = inline(&mut body, map, &order.iter().copied().map(Affine::of_loop).collect::<Vec<_>>());
    Some(emit_permuted(rewriter, command, Op::Generic(Generic::map(body.yielding(value))), order))
}

/// Emits `op`, whose result transposed by `order` is the command's, and returns that transpose.
fn emit_permuted(rewriter: &mut Rewriter, command: &Command, op: Op, order: Vec<usize>) -> Op {
    let (TensorType { shape, dtype }, mut transpose) =
        (rewriter.ty(&command.dst).clone(), Transpose { src: String::new(), order });
    transpose.src =
        rewriter.emit_beside(command, "permuted", op, TensorType::new(transpose.source_coordinates(&shape), dtype));
    rewriter.note_transpose(&command.dst, &transpose.src, &transpose.order);
    transpose.op(dtype)
}

/// The axis that each loop moves along, if a read gives each loop one of its own, as a slice, a join or a resize does.
fn axes_of_loops(map: &Body, read: NodeId, rank: usize) -> Option<Vec<usize>> {
    let of_affine = |at: &Affine| at.terms.iter().map(|term| term.0).collect::<Vec<_>>();
    let of_node = |id: &NodeId| match &map.nodes[id.0].expr {
        Expr::Index(index) => vec![*index],
        Expr::Read { at, .. } => at.iter().flat_map(of_affine).collect(),
        _ => Vec::new(),
    };
    let loops: Vec<Vec<usize>> = match &map.nodes[read.0].expr {
        Expr::Read { at, .. } => at.iter().map(of_affine).collect(),
        Expr::Lookup { at, .. } => at.iter().map(of_node).collect(),
        _ => return None,
    };
    let order = (0..rank).map(|index| loops.iter().position(|loops| *loops == [index])).collect::<Option<_>>();
    order.filter(|_| loops.len() == rank)
}

/// Emits a view of a transpose's source, and returns the transpose that is then left to do. That is possible if the view
/// only splits axes, or merges some that are neighbours in the source too.
fn view_before_transpose(rewriter: &mut Rewriter, command: &Command) -> Option<Op> {
    let Op::View { src: viewed } = &command.op else { return None };
    let is_private = rewriter.has_one_reader(viewed) && !rewriter.is_result(&command.dst);
    let Transpose { src, order } =
        transpose_behind(rewriter, viewed).filter(|it| is_private && !it.is_view(rewriter))?;
    let ty = rewriter.ty(&src);
    let (shape, strides) = (&rewriter.ty(&command.dst).shape, ty.strides());
    let mut axes = order.iter().map(|&axis| (ty.shape[axis], strides[axis])).filter(|axis| axis.0 > 1).rev();
    // Each new axis that moves, with its stride in the source. `left` elements at `step` are yet to be given out.
    let (mut moving, mut left, mut step) = (Vec::new(), 1, 1);
    for (axis, &extent) in shape.iter().enumerate().rev().filter(|axis| *axis.1 > 1) {
        while !usize::is_multiple_of(left, extent) {
            let (outer, stride) = axes.next().filter(|&(_, stride)| left == 1 || stride == left * step)?;
            (left, step) = (left * outer, stride / left);
        }
        moving.push((axis, step));
        (left, step) = (left / extent, step * extent);
    }
    let (places, mut order): (Vec<usize>, Vec<usize>) =
        (moving.iter().map(|it| it.0).collect(), (0..shape.len()).collect());
    moving.sort_by_key(|it| it.1);
    moving.iter().zip(places).for_each(|(&(axis, _), place)| order[axis] = place);
    Some(emit_permuted(rewriter, command, Op::View { src }, order))
}

/// A contraction of a flattened transpose, with the rows of its weights reordered instead.
///
/// Only integer sums are the same in any order.
fn with_permuted_weights(rewriter: &mut Rewriter, command: &Command) -> Option<Op> {
    let Op::Contract(contract) = &command.op else { return None };
    let weights = rewriter.constant(&contract.rhs).filter(|weights| !weights.dtype().is_float())?;
    let &[depth, columns] = weights.shape() else { return None };
    let view = rewriter.producer(&contract.lhs)?.clone();
    let Op::View { src: flattened } = &view.op else { return None };
    let Transpose { src, order } = transpose_behind(rewriter, flattened)?;

    // The transpose must stay within the axes that are flattened into the depth.
    let shape = &rewriter.ty(flattened).shape;
    let kept = (0..shape.len()).find(|&kept| shape[kept..].iter().product::<usize>() == depth)?;
    if !order[..kept].iter().copied().eq(0..kept) {
        return None;
    }
    let mut back: Vec<usize> = (0..=shape.len() - kept).collect();
    back[..shape.len() - kept].sort_by_key(|&axis| order[kept + axis]);
    let unflattened = weights.reshaped([&shape[kept..], &[columns]].concat())?;
    let weights = transposed(&unflattened, &back).reshaped([depth, columns])?;

    let mut contract = contract.clone();
    contract.rhs = rewriter.declare(&contract.rhs, "permuted", Declaration::constant(weights));
    contract.lhs = rewriter.emit_beside(&view, "permuted", Op::View { src }, rewriter.ty(&view.dst).clone());
    Some(Op::Contract(contract))
}
