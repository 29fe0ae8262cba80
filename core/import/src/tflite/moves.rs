//! Operators that move values without changing them.

use super::call::{Call, axis, sizes};
use crate::builder::{Result, Value};
use crate::onnx::proto::Attribute;
use crate::onnx::{self, Operand, filled};
use merlin_buffer::generic::Affine;

/// Older files give the shape as an option.
pub fn reshape(call: &mut Call) -> Result<Value> {
    let is_given = call.inputs.get(1).is_some_and(|it| it.as_ref().is_some_and(|shape| shape.value.rank() == 1));
    let shape =
        if is_given { call.ints(1)? } else { call.options.list::<i32>(0)?.into_iter().map(i64::from).collect() };
    let (input, shape) = (call.input(0)?, call.list(if shape == [0] { &[] } else { &shape }));
    call.onnx("Reshape", &[&input, &shape], &[Attribute::int("allowzero", 1)])
}

pub fn squeeze(call: &mut Call) -> Result<Value> {
    let input = call.input(0)?;
    let axes = call.options.list::<i32>(0)?.into_iter().map(|it| axis(it, input.rank())).collect::<Result<Vec<_>>>()?;
    let stays = |&(axis, &extent): &(usize, &usize)| if axes.is_empty() { extent > 1 } else { !axes.contains(&axis) };
    call.builder.view(&input, &Vec::from_iter(input.shape().iter().enumerate().filter(stays).map(|it| *it.1)))
}

pub fn transpose(call: &mut Call) -> Result<Value> {
    let input = call.input(0)?;
    let order = call.ints(1)?.into_iter().map(|it| axis(it, input.rank())).collect::<Result<Vec<_>>>()?;
    call.builder.transpose(&input, &order)
}

pub fn concatenate(call: &mut Call) -> Result<Value> {
    let (bounds, given) =
        (call.bounds(1)?, Vec::from_iter((0..call.inputs.len()).filter(|&at| call.optional(at).is_some())));
    let parts = given.into_iter().map(|index| call.moved(index, bounds, None)).collect::<Result<Vec<_>>>()?;
    let axis = axis(call.options.get::<i32>(0)?, parts.first().ok_or("it has no input")?.rank())?;
    call.builder.concatenate(parts, axis)
}

pub fn pack(call: &mut Call) -> Result<Value> {
    let parts = (0..call.inputs.len().max(1)).map(|index| call.input(index)).collect::<Result<Vec<_>>>()?;
    call.builder.stack(&parts, axis(call.options.get::<i32>(1)?, parts[0].rank() + 1)?)
}

pub fn unpack(call: &mut Call) -> Result<Value> {
    let input = call.input(0)?;
    let axis = axis(call.options.get::<i32>(1)?, input.rank())?;
    if input.shape()[axis] != call.results {
        return Err(format!("axis {axis} of {} does not have {} parts", input.ty, call.results));
    }
    let parts = (0..call.results).map(|position| call.builder.pick(&input, axis, position)).collect::<Result<_>>()?;
    call.several(parts)
}

/// Into equal parts, or those of a list, in which -1 stands for the rest.
pub fn split(call: &mut Call, is_listed: bool) -> Result<Value> {
    let (input, along) = if is_listed { (call.input(0)?, call.int(2)?) } else { (call.input(1)?, call.int(0)?) };
    let axis = axis(along, input.rank())?;
    let extent = input.shape()[axis];
    let listed = if is_listed { call.ints(1)? } else { vec![(extent / call.results) as i64; call.results] };
    let rest = extent as i64 - 1 - listed.iter().sum::<i64>();
    let lengths = sizes(&Vec::from_iter(listed.iter().map(|&length| if length == -1 { rest } else { length })))?;
    if lengths.iter().sum::<usize>() != extent {
        return Err(format!("cannot split axis {axis} of {} into {listed:?}", input.ty));
    }
    let ranges = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end));
    let parts = ranges.map(|range| call.builder.slice(&input, axis, range)).collect::<Result<_>>()?;
    call.several(parts)
}

pub fn slice(call: &mut Call) -> Result<Value> {
    let (input, starts, lengths) = (call.input(0)?, call.ints(1)?, call.ints(2)?);
    let end = |(start, &length): (&i64, &i64)| if length == -1 { i64::MAX } else { start + length };
    let ends = Vec::from_iter(starts.iter().zip(&lengths).map(end));
    let (starts, ends) = (call.list(&starts), call.list(&ends));
    call.onnx("Slice", &[&input, &starts, &ends], &[])
}

/// As NumPy indexes. A bit in each mask marks an entry as having no start or no end, or as `...`, `None` or a number.
pub fn strided_slice(call: &mut Call) -> Result<Value> {
    let (input, starts, ends, strides) = (call.input(0)?, call.ints(1)?, call.ints(2)?, call.ints(3)?);
    let masks = (0..5).map(|slot| call.options.get::<u32>(slot)).collect::<Result<Vec<_>>>()?;
    let (entries, is_relative) = (starts.len(), call.options.get::<bool>(5)?);
    let misfit = || format!("the slice from {starts:?} to {ends:?} by {strides:?} does not fit {}", input.ty);
    if entries > 32 || ends.len() != entries || strides.len() != entries || strides.contains(&0) {
        return Err(misfit());
    }
    let marks = |entry: usize| [0, 1, 2, 3, 4].map(|mask: usize| masks[mask] >> entry & 1 == 1);
    let (mut shape, mut at) = (Vec::new(), Vec::new());
    let whole = |shape: &mut Vec<usize>, at: &mut Vec<Affine>, later: usize| {
        for &extent in input.shape().iter().take(input.rank().saturating_sub(later)).skip(at.len()) {
            at.push(Affine::of_loop(shape.len()));
            shape.push(extent);
        }
    };
    for entry in 0..entries {
        let ([no_start, no_end, is_ellipsis, is_new, is_number], stride) = (marks(entry), strides[entry]);
        if is_ellipsis {
            whole(&mut shape, &mut at, (entry + 1..entries).filter(|&later| !marks(later)[3]).count());
            continue;
        } else if is_new {
            shape.push(1);
            continue;
        }
        let extent = *input.shape().get(at.len()).ok_or_else(misfit)? as i64;
        let (first, past) = if stride > 0 { (0, extent) } else { (extent - 1, -1) };
        let place =
            |index: i64| (if index < 0 { index + extent } else { index }).clamp(first.min(past), first.max(past));
        let start = if no_start { first } else { place(starts[entry]) };
        let end = if no_end { past } else { place(ends[entry] + if is_relative { starts[entry] } else { 0 }) };
        if is_number {
            at.push(Affine::constant(Some(start).filter(|start| (0..extent).contains(start)).ok_or_else(misfit)?));
        } else {
            at.push(Affine { terms: vec![(shape.len(), stride)], offset: start });
            shape.push((((end - start) * stride.signum()).max(0) as usize).div_ceil(stride.unsigned_abs() as usize));
        }
    }
    whole(&mut shape, &mut at, 0);
    call.builder.read_at(&input, &shape, at)
}

pub fn reverse(call: &mut Call) -> Result<Value> {
    let input = call.input(0)?;
    let axes = call.ints(1)?.into_iter().map(|it| axis(it, input.rank())).collect::<Result<Vec<_>>>()?;
    (0..input.rank())
        .filter(|axis| axes.contains(axis))
        .try_fold(input, |value, axis| call.builder.reversed(&value, axis))
}

pub fn pad(call: &mut Call) -> Result<Value> {
    let (input, pairs) = (call.input(0)?, call.ints(1)?);
    padded(call, &input, &pairs, call.optional(2).map(|fill| fill.value))
}

/// `pairs` has the padding before and after each axis. Without a `fill`, it stands for zero.
pub fn padded(call: &mut Call, input: &Value, pairs: &[i64], fill: Option<Value>) -> Result<Value> {
    let zero = if call.output.is_quantised() { call.output.steps()?.zero } else { 0 };
    let fill = fill.unwrap_or_else(|| filled(call.builder, &[], input.dtype(), zero.into()));
    let pads = call.list(&Vec::from_iter(pairs.iter().step_by(2).chain(pairs.iter().skip(1).step_by(2)).copied()));
    call.onnx("Pad", &[input, &pads, &fill], &[])
}

pub fn mirror_pad(call: &mut Call) -> Result<Value> {
    let (mut value, pairs, skipped) =
        (call.input(0)?, sizes(&call.ints(1)?)?, usize::from(call.options.get::<i8>(0)? == 0));
    for (axis, pair) in pairs.chunks(2).enumerate().filter(|(_, pair)| pair != &[0, 0]) {
        let fits = |&extent: &usize| pair.len() == 2 && pair.iter().all(|pad| pad + skipped <= extent);
        let extent = value
            .shape()
            .get(axis)
            .copied()
            .filter(fits)
            .ok_or_else(|| format!("cannot mirror {} by {pairs:?}", value.ty))?;
        let turned = call.builder.reversed(&value, axis)?;
        let before = call.builder.slice(&turned, axis, extent - skipped - pair[0]..extent - skipped)?;
        let after = call.builder.slice(&turned, axis, skipped..skipped + pair[1])?;
        let parts = [before, value, after].into_iter().filter(|part| part.ty.elements() > 0).collect();
        value = call.builder.concatenate(parts, axis)?;
    }
    Ok(value)
}

pub fn gather(call: &mut Call) -> Result<Value> {
    if call.options.get::<i32>(1)? != 0 {
        return Err("the option 'batch_dims' is supported only as 0".into());
    }
    call.on_stored("Gather", &[Attribute::int("axis", call.options.get::<i32>(0)?.into())])
}

/// A quantised table gives floats if the output asks for them.
pub fn embedding_lookup(call: &mut Call) -> Result<Value> {
    let (rows, Operand { values, grid }) = (call.input(0)?, call.operand(1)?);
    let (rank, found) = (values.rank(), call.onnx("Gather", &[&values, &rows], &[])?);
    let Some(grid) = grid.filter(|_| !call.output.is_quantised()) else { return Ok(found) };
    let grid = grid.each(call.builder, |builder, all| match all.rank() == rank {
        true => onnx::apply(builder, ("Gather", &[]), &[all, &rows].map(|it| Some(it.clone().into())), None),
        false => Ok(all.clone()),
    })?;
    Operand::on_grid(found, grid)?.reals(call.builder)
}

pub fn shape(call: &mut Call) -> Result<Value> {
    let input = call.input(0)?;
    let extents = call.onnx("Shape", &[&input], &[])?;
    call.builder.cast(&extents, call.output.dtype()?)
}

/// Repeats one input over the shape that the other lists.
pub fn spread(call: &mut Call, value: usize, shape: usize) -> Result<Value> {
    let (value, shape) = (call.input(value)?, call.ints(shape)?);
    let shape = call.list(&shape);
    call.onnx("Expand", &[&value, &shape], &[])
}
