//! Rotary embeddings: each pair of a head's channels is turned by an angle that its position gives.

use super::Node;
use super::attention_inputs::{as_heads, side_by_side};
use crate::builder::{Builder, Result, Value, check_same_dtype};
use crate::onnx::tensors::extent;
use merlin_buffer::DType;
use merlin_buffer::checks::Rule;

pub fn standard(node: &mut Node) -> Result<Value> {
    let (tables, positions) = ([node.float_input(1)?, node.float_input(2)?], node.optional_input(3)?);
    rotary(node, tables, positions)
}

/// onnxruntime's own, whose positions may be only the first.
pub fn of_runtime(node: &mut Node) -> Result<Value> {
    node.refuse(&[("is_packed_batching", 0)], &[])?;
    if node.float("scale", 1.0)? != 1.0 {
        return Err("attribute 'scale' is supported only as 1".into());
    }
    let (input, mut positions) = (node.float_input(0)?, node.input(1)?);
    if positions.rank() < 2 {
        let (first, length) = (node.builder().view(&positions, &[])?, input.shape()[input.rank().saturating_sub(2)]);
        positions =
            node.builder().tabulate(&[1, length], |nest| nest.along(&first, &[]).cast(DType::I64) + nest.index(1))?;
    }
    let tables = [node.float_input(2)?, node.float_input(3)?];
    rotary(node, tables, Some(positions))
}

fn rotary(node: &mut Node, tables: [Value; 2], positions: Option<Value>) -> Result<Value> {
    let (input, is_interleaved) = (node.float_input(0)?, node.flag("interleaved")?);
    let heads = extent(node.int("num_heads", 0)?).filter(|&heads| heads > 0);
    let heads = heads.unwrap_or(input.ty.as_matrix().1 / (2 * tables[0].ty.as_matrix().1));
    let (stated, builder) = (extent(node.int("rotary_embedding_dim", 0)?).filter(|&it| it > 0), node.builder());
    let split = as_heads(builder, &input, heads)?;
    let turned = stated.unwrap_or(split.shape()[3]);
    let turned = turn(builder, &split, turned, &tables, positions.as_ref(), is_interleaved)?;
    if input.rank() == 3 { side_by_side(builder, &turned) } else { Ok(turned) }
}

/// Turns the first `width` channels of `[batch, heads, length, channels]`. The cosines and sines have a row for each position,
/// or without `positions` for each token.
pub fn turn(
    builder: &mut Builder,
    input: &Value,
    width: usize,
    tables: &[Value; 2],
    positions: Option<&Value>,
    is_interleaved: bool,
) -> Result<Value> {
    let ([batch, heads, length, channels], pairs) = (input.extents()?, width / 2);
    if !width.is_multiple_of(2) || width > channels || tables.iter().any(|table| table.ty.as_matrix().1 < pairs) {
        return Err(format!("the angles {} cannot turn {width} channels of {}", tables[0].ty, input.ty));
    }
    let [cosines, sines] = tables.each_ref().map(|table| {
        check_same_dtype(input, table)?;
        let rows = match positions {
            Some(positions) => {
                let ([entries, _], [outer, inner]) = (table.extents()?, positions.extents()?);
                builder.require(positions, Rule::IndexRange([0, entries as i64 - 1]))?;
                builder.tabulate(&[outer, inner, pairs], |nest| {
                    nest.look_up(table, &[nest.along(positions, &[0, 1]).cast(DType::I64), nest.index(2)])
                })?
            }
            None => table.extents::<3>().and_then(|_| builder.slice(table, 2, 0..pairs))?,
        };
        builder.view(&rows, &[rows.shape()[0], 1, rows.shape()[1], pairs])
    });
    let (cosines, sines, front) = (cosines?, sines?, builder.slice(input, 3, 0..width)?);
    let (halves, axis) = if is_interleaved { ([pairs, 2], 4) } else { ([2, pairs], 3) };
    let front = builder.view(&front, &[&[batch, heads, length], &halves[..]].concat())?;
    let (x, y) = (builder.pick(&front, axis, 0)?, builder.pick(&front, axis, 1)?);
    let real = builder.formula([&x, &y, &cosines, &sines], |[x, y, cosine, sine]| x * cosine - y * sine)?;
    let imaginary = builder.formula([&x, &y, &cosines, &sines], |[x, y, cosine, sine]| x * sine + y * cosine)?;
    let turned = builder.stack(&[real, imaginary], axis)?;
    let mut parts = vec![builder.view(&turned, &[batch, heads, length, width])?];
    if width < channels {
        parts.push(builder.slice(input, 3, width..channels)?);
    }
    builder.concatenate(parts, 3)
}
