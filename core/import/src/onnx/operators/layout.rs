//! Operators that cut, join, pad, repeat or rearrange tensors.

use super::Node;
use super::indexing::{look_up, positions};
use crate::builder::{Builder, Result, Value, check_size, check_table};
use crate::onnx::node::{axes_of, shape_of};
use crate::onnx::tensors::extent;
use merlin_buffer::generic::{Affine, Body, Comparison, Expr, NodeId};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

pub fn concat(node: &mut Node) -> Result<Value> {
    let first = node.any_input(0)?;
    let axis = node.axis("axis", 0, first.rank(), first.rank())?;
    let mut parts = (0..node.proto.input.len()).map(|index| node.any_input(index)).collect::<Result<Vec<_>>>()?;
    parts.retain(|part| part.ty.elements() > 0);
    if parts.is_empty() { join_empty(node, first, axis) } else { node.builder().concatenate(parts, axis) }
}

fn join_empty(node: &mut Node, first: Value, axis: usize) -> Result<Value> {
    let mut shape = first.shape().to_vec();
    for index in 1..node.proto.input.len() {
        shape[axis] += node.any_input(index)?.shape().get(axis).unwrap_or(&0);
    }
    node.builder().view(&first, &shape)
}

pub fn split(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let axis = node.axis("axis", 0, input.rank(), input.rank())?;
    let (total, count) = (input.shape()[axis], node.proto.output.len());
    if node.int("num_outputs", count as i64)? != count as i64 {
        return Err(format!("attribute 'num_outputs' is not {count}, the number of its outputs"));
    }
    let sizes = match node.ints_or_input("split", 1)?.filter(|sizes| !sizes.is_empty()) {
        Some(sizes) => shape_of(&sizes)?,
        None => {
            let each = total.div_ceil(count);
            (0..count).map(|index| each.min(total.saturating_sub(index * each))).collect()
        }
    };
    if sizes.len() != count || sizes.iter().sum::<usize>() != total {
        return Err(format!("cannot split axis {axis} of {} into {count} parts of sizes {sizes:?}", input.ty));
    }
    let part = |node: &mut Node, start: usize, size: usize| node.builder().slice(&input, axis, start..start + size);
    let mut start = sizes[0];
    for (index, &size) in sizes.iter().enumerate().skip(1) {
        let value = part(node, start, size)?;
        node.define_output(index, value)?;
        start += size;
    }
    part(node, 0, sizes[0])
}

pub fn slice(node: &mut Node) -> Result<Value> {
    let input = node.any_input(0)?;
    let (starts, ends) = (node.constant_ints(1)?, node.constant_ints(2)?);
    let axes = axes_of(&node.optional_ints(3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), input.rank())?;
    let steps = node.optional_ints(4)?.unwrap_or_else(|| vec![1; axes.len()]);
    if [&starts, &ends, &steps].iter().any(|list| list.len() != axes.len()) || steps.contains(&0) {
        return Err(format!("cannot slice axes {axes:?} from {starts:?} to {ends:?} in steps of {steps:?}"));
    }
    let (mut shape, mut at) = (input.shape().to_vec(), Affine::identity(input.rank()));
    for (index, axis) in axes.into_iter().enumerate().filter(|&(_, axis)| input.shape()[axis] > 0) {
        let size = shape[axis] as i64;
        let step = steps[index].clamp(-size, size);
        let [start, end] = [starts[index], ends[index]].map(|bound| if bound < 0 { bound + size } else { bound });
        let (start, end) = match step > 0 {
            true => (start.clamp(0, size), end.clamp(0, size)),
            false => (start.clamp(0, size - 1), end.clamp(-1, size - 1)),
        };
        shape[axis] = (((end - start) * step.signum()).max(0) as usize).div_ceil(step.unsigned_abs() as usize);
        at[axis] = Affine { terms: vec![(axis, step)], offset: start };
    }
    if shape == input.shape() && at == Affine::identity(shape.len()) {
        return Ok(input);
    }
    node.builder().read_at(&input, &shape, at)
}

pub fn tile(node: &mut Node) -> Result<Value> {
    let (input, repeats) = (node.any_input(0)?, shape_of(&node.constant_ints(1)?)?);
    if repeats.len() != input.rank() {
        return Err(format!("the repeats {repeats:?} do not fit {}", input.ty));
    }
    // Each axis that is repeated gets a loop before it, which the read ignores.
    let (mut loops, mut at, mut shape) = (Vec::new(), Vec::new(), Vec::new());
    for (&size, &count) in input.shape().iter().zip(&repeats) {
        loops.extend((count != 1).then_some(count));
        at.push(if size == 1 { Affine::constant(0) } else { Affine::of_loop(loops.len()) });
        loops.extend((size != 1).then_some(size));
        shape.push(size * count);
    }
    let copies = node.builder().read_at(&input, &loops, at)?;
    node.builder().view(&copies, &shape)
}

pub fn pad(node: &mut Node) -> Result<Value> {
    let (input, pads) = (node.input(0)?, node.constant_ints(1)?);
    let (dtype, rank) = (input.dtype(), input.rank());
    let axes = axes_of(&node.optional_ints(3)?.unwrap_or_else(|| (0..rank as i64).collect()), rank)?;
    let misfit = || format!("the pads {pads:?} do not fit {}", input.ty);
    if pads.len() != 2 * axes.len() || pads.iter().any(|pad| extent(pad.saturating_abs()).is_none()) {
        return Err(misfit());
    }
    let mut margins = vec![(0, 0); rank];
    axes.iter().enumerate().for_each(|(index, &axis)| margins[axis] = (pads[index], pads[index + axes.len()]));
    let sizes = input.shape().iter().zip(&margins).map(|(&size, (before, after))| extent(before + size as i64 + after));
    let shape: Vec<usize> = sizes.collect::<Option<_>>().ok_or_else(misfit)?;

    // Where a position, counted from the first element that is kept, falls among the `size` that are.
    let source: fn(i64, i64) -> i64 = match node.string("mode")?.as_deref() {
        None | Some("constant") => return pad_with_value(node, &input, &shape, &margins),
        Some("edge") => |position, size| position.clamp(0, size - 1),
        Some("wrap") => |position, size| position.rem_euclid(size),
        Some("reflect") => |position, size| size - 1 - (position.rem_euclid((2 * size - 2).max(1)) - (size - 1)).abs(),
        Some(other) => return Err(format!("attribute 'mode' has the unknown value '{other}'")),
    };
    check_size(&TensorType::new(shape.clone(), dtype))?;
    let mut body = Body::default();
    let mut at = positions(&mut body, 0..rank);
    for (axis, &(before, after)) in margins.iter().enumerate().filter(|(_, margin)| **margin != (0, 0)) {
        let kept = input.shape()[axis] as i64 + before.min(0) + after.min(0);
        if kept < 1 {
            return Err(misfit());
        }
        let index = |position: usize| source(position as i64 - before.max(0), kept) - before.min(0);
        at[axis] = tabulated(node.builder(), &mut body, axis, shape[axis], index)?;
    }
    look_up(node, &input, &shape, body, at)
}

fn pad_with_value(node: &mut Node, input: &Value, shape: &[usize], margins: &[(i64, i64)]) -> Result<Value> {
    let (dtype, rank) = (input.dtype(), input.rank());
    let fill = node.optional_input(2)?.filter(|fill| fill.ty.elements() > 0);
    let fill = fill.map(|fill| node.builder().view(&fill, &[])).transpose()?;
    let known = fill.as_ref().and_then(|fill| node.builder().fold(fill)).map(|fill| fill.get(0));
    let at = margins.iter().enumerate().map(|(axis, (before, _))| Affine { offset: -before, ..Affine::of_loop(axis) });
    let outside = Some(known.unwrap_or(Scalar::Int(0)).cast(dtype));
    let mut body = Body::default();
    let mut element = body.push(dtype, Expr::Read { tensor: input.name.clone(), at: at.collect(), outside });
    if let Some(fill) = fill.filter(|_| known.is_none()) {
        let fill = body.read(fill.dtype(), fill.name, Vec::new());
        let fill = body.cast(dtype, fill);
        for (axis, position) in positions(&mut body, 0..rank).into_iter().enumerate() {
            let start = margins[axis].0;
            for (test, bound) in [(Comparison::Lt, start), (Comparison::Ge, start + input.shape()[axis] as i64)] {
                let bound = body.constant(DType::I64, Scalar::Int(bound));
                let is_margin = body.compare(test, position, bound);
                element = body.select(is_margin, fill, element);
            }
        }
    }
    node.builder().generate(shape, body.yielding(element))
}

/// `index` of the position of a loop with `size` steps, read from a table.
pub fn tabulated(
    builder: &mut Builder,
    body: &mut Body,
    axis: usize,
    size: usize,
    index: impl Fn(usize) -> i64,
) -> Result<NodeId> {
    let ty = TensorType::new([size], DType::I32);
    check_table(&ty)?;
    let table = Tensor::from_fn(ty, |position| Scalar::Int(index(position)));
    Ok(body.read(DType::I32, builder.unnamed_constant(table).name, vec![Affine::of_loop(axis)]))
}

pub fn depth_to_space(node: &mut Node) -> Result<Value> {
    let (input, block) = (node.input(0)?, block_size(node)?);
    let [batch, channels, rows, columns] = input.extents()?;
    let depth = channels / (block * block);
    let (parts, order) = match has_channels_outermost(node)? {
        true => ([batch, depth, block, block, rows, columns], [0, 1, 4, 2, 5, 3]),
        false => ([batch, block, block, depth, rows, columns], [0, 3, 4, 1, 5, 2]),
    };
    rearrange(node, &input, &parts, &order, &[batch, depth, rows * block, columns * block])
}

pub fn space_to_depth(node: &mut Node) -> Result<Value> {
    let (input, block) = (node.input(0)?, block_size(node)?);
    let [batch, channels, rows, columns] = input.extents()?;
    let (rows, columns) = (rows / block, columns / block);
    let order = if has_channels_outermost(node)? { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
    let shape = [batch, channels.saturating_mul(block * block), rows, columns];
    rearrange(node, &input, &[batch, channels, rows, block, columns, block], &order, &shape)
}

fn block_size(node: &Node) -> Result<usize> {
    Ok(extent(node.int("blocksize", 0)?).filter(|&size| size > 0).ok_or("attribute 'blocksize' is out of range")?)
}

fn has_channels_outermost(node: &Node) -> Result<bool> {
    match node.string("mode")?.as_deref() {
        None | Some("DCR") => Ok(false),
        Some("CRD") => Ok(true),
        Some(other) => Err(format!("attribute 'mode' has the unknown value '{other}'")),
    }
}

fn rearrange(node: &mut Node, input: &Value, parts: &[usize], order: &[usize], shape: &[usize]) -> Result<Value> {
    let builder = node.builder();
    let parts = builder.view(input, parts).map_err(|_| format!("the block size does not divide {}", input.ty))?;
    let moved = builder.transpose(&parts, order)?;
    builder.view(&moved, shape)
}
