//! The kinds of attention: ONNX's own, and those that onnxruntime's optimisers write.

use super::attention_inputs::{Attention, as_heads, side_by_side};
use super::operand::{Operand, filled};
use super::qoperators::{Along, operand};
use super::{Node, products, rotary};
use crate::builder::{Builder, Result, Value};
use crate::onnx::tensors::extent;
use merlin_buffer::checks::Rule;
use merlin_buffer::generic::{Affine, Binary, Comparison};
use merlin_buffer::op::Update;
use merlin_buffer::{DType, Op, Scalar};

const HIDDEN: f64 = f64::NEG_INFINITY;

pub fn standard(node: &mut Node) -> Result<Value> {
    let [queries, keys, values] =
        [(0, "q_num_heads"), (1, "kv_num_heads"), (2, "kv_num_heads")].map(|(index, heads)| {
            let (value, heads) = (node.float_input(index)?, node.count(heads).unwrap_or(0));
            as_heads(node.builder(), &value, heads)
        });
    let mut attention = Attention { queries: queries?, keys: keys?, values: values?, biases: Vec::new() };
    let past = [node.optional_input(4)?, node.optional_input(5)?];
    let past = attention.continue_from(node.builder(), past)?;
    (attention.keys, attention.values) =
        (node.define_output(1, attention.keys)?, node.define_output(2, attention.values)?);

    let [before, after] = [extent(node.int("left_window_size", -1)?), extent(node.int("right_window_size", -1)?)];
    let after = if node.flag("is_causal")? { Some(0) } else { after };
    let (mask, lengths, [length, seen]) = (node.optional_input(3)?, node.optional_input(6)?, attention.lengths());
    let builder = node.builder();
    if let Some(mask) = mask {
        let (is_bias, last) = (mask.dtype().is_float(), mask.rank().checked_sub(1).ok_or("the mask has no axes")?);
        let mask = builder.extended(
            &mask,
            last,
            seen.max(mask.shape()[last]),
            Scalar::Float(if is_bias { HIDDEN } else { 0.0 }),
        )?;
        if mask.dtype() == DType::I1 {
            attention.limit_to_mask(builder, &mask, HIDDEN)?
        } else {
            attention.biases.push(mask)
        }
    }
    let mut first = filled(builder, &[], DType::I64, past as i64);
    if let Some(lengths) = lengths {
        attention.limit_to_length(builder, &lengths, true, HIDDEN)?;
        first = builder.binary_with(Binary::Sub, &lengths, length as f64)?;
    }
    if before.or(after).is_some() {
        attention.limit_to_window(builder, &first, [before, after])?;
    }
    let (result, stages) = attention.compute(node)?;
    let shown = stages
        .get(node.int("qk_matmul_output_mode", 0)? as usize)
        .ok_or("attribute 'qk_matmul_output_mode' is out of range")?;
    if node.wants_output(3) {
        let shown = node.builder().formula([shown], |[score]| score.cast(result.dtype()))?;
        node.define_output(3, shown)?;
    }
    if node.input(0)?.rank() == 3 { side_by_side(node.builder(), &result) } else { Ok(result) }
}

/// `com.microsoft.Attention`, which makes its queries, keys and values by one product.
pub fn projecting(node: &mut Node) -> Result<Value> {
    let operands = [Operand::of_input(node, 0)?, Operand::of_input(node, 1)?];
    let bias = node.optional_input(5)?;
    project(node, operands, [3, 4], bias)
}

pub fn quantized(node: &mut Node) -> Result<Value> {
    let operands = [operand(node, 0, Some(3), 6, Along::Nothing)?, operand(node, 1, Some(4), 7, Along::Columns)?];
    project(node, operands, [5, 8], None)
}

/// The two numbers are those of the inputs with the mask and the past.
fn project(node: &mut Node, operands: [Operand; 2], [mask, past]: [usize; 2], bias: Option<Value>) -> Result<Value> {
    node.refuse(&[("do_rotary", 0), ("past_present_share_buffer", 0)], &[])?;
    let ([_, width], heads) = (operands[1].values.extents()?, node.count("num_heads")?);
    let sizes = node.sizes("qkv_hidden_sizes", 1)?.unwrap_or(vec![width / 3; 3]);
    let sizes = sizes.try_into().map_err(|_| "attribute 'qkv_hidden_sizes' must have 3 values")?;
    let (shift, past, builder) = (node.optional_input(2)?, node.optional_input(past)?, node.builder());
    let all = products::plain(builder, operands, shift)?;
    let [queries, keys, values] = three_parts(builder, &all, sizes)?.map(|part| as_heads(builder, &part, heads));
    let mut attention =
        Attention { queries: queries?, keys: keys?, values: values?, biases: bias.into_iter().collect() };
    let past = past.filter(|past| past.rank() == 5 && past.ty.elements() > 0).map(|past| match past.shape()[0] {
        2 => Ok([Some(builder.pick(&past, 0, 0)?), Some(builder.pick(&past, 0, 1)?)]),
        _ => Err(format!("the past {} does not hold keys and values", past.ty)),
    });
    let past = attention.continue_from(builder, past.transpose()?.unwrap_or_default())?;
    if node.wants_output(1) {
        let present = node.builder().stack(&[attention.keys.clone(), attention.values.clone()], 0)?;
        node.define_output(1, present)?;
    }
    masked(node, attention, mask, past)
}

pub fn multi_head(node: &mut Node) -> Result<Value> {
    let (heads, first, bias) = (node.count("num_heads")?, node.float_input(0)?, node.optional_input(3)?);
    let (others, builder) = ([node.optional_input(1)?, node.optional_input(2)?], node.builder());
    // Packed operands are `[batch, length, heads, kinds, channels]`.
    let unpack = |builder: &mut Builder, packed: &Value, kind: usize| match *packed.shape() {
        [batch, length, heads, kinds, channels] if kind < kinds => {
            builder.pick(packed, 3, kind).and_then(|it| builder.view(&it, &[batch, length, heads * channels]))
        }
        _ => Err(format!("{} does not hold the keys and values", packed.ty)),
    };
    let mut parts = match others {
        [Some(keys), Some(values)] => [first, keys, values],
        [Some(packed), None] => [first, unpack(builder, &packed, 0)?, unpack(builder, &packed, 1)?],
        _ => [unpack(builder, &first, 0)?, unpack(builder, &first, 1)?, unpack(builder, &first, 2)?],
    };
    if let Some(bias) = bias {
        let widths = parts.each_ref().map(|part| part.ty.as_matrix().1 * if part.rank() == 4 { heads } else { 1 });
        // Keys and values that come as heads have their bias already.
        for (part, bias) in
            parts.iter_mut().zip(three_parts(builder, &bias, widths)?).filter(|(part, _)| part.rank() == 3)
        {
            *part = builder.binary(Binary::Add, part, &bias)?;
        }
    }
    let [queries, keys, values] = parts.map(|part| as_heads(builder, &part, heads));
    let biases = node.optional_input(5)?.into_iter().collect();
    let mut attention = Attention { queries: queries?, keys: keys?, values: values?, biases };
    let past = [node.optional_input(6)?, node.optional_input(7)?];
    let past = attention.continue_from(node.builder(), past)?;
    (attention.keys, attention.values) =
        (node.define_output(1, attention.keys)?, node.define_output(2, attention.values)?);
    masked(node, attention, 4, past)
}

/// Computes it under onnxruntime's kinds of mask: the end of each batch, its end and start, or a 1 for each key that is seen.
fn masked(node: &mut Node, mut attention: Attention, mask: usize, past: usize) -> Result<Value> {
    let (blocked, is_causal) = (node.float("mask_filter_value", -10_000.0)?.into(), node.flag("unidirectional")?);
    let (mask, batch, builder) = (node.optional_input(mask)?, attention.queries.shape()[0], node.builder());
    match mask.as_ref().map(|mask| (mask, mask.shape())) {
        None => {}
        Some((bounds, &[count])) if count == batch || count == 2 * batch => {
            for start in (0..count).step_by(batch) {
                let bounds = builder.slice(bounds, 0, start..start + batch)?;
                attention.limit_to_length(builder, &bounds, start == 0, blocked)?;
            }
        }
        Some((mask, [outer, inner @ ..])) if matches!(inner.len(), 1 | 2) => {
            let mask = builder.view(mask, &[&[*outer], &[1, 1][..3 - inner.len()], inner].concat())?;
            attention.limit_to_mask(builder, &mask, blocked)?;
        }
        Some((mask, _)) => return Err(format!("a mask of {} is not supported", mask.ty)),
    }
    if is_causal {
        let first = filled(builder, &[], DType::I64, past as i64);
        attention.limit_to_window(builder, &first, [None, Some(0)])?;
    }
    let (result, _) = attention.compute(node)?;
    side_by_side(node.builder(), &result)
}

/// `com.microsoft.GroupQueryAttention`, whose cache may be longer than what it holds.
pub fn grouped(node: &mut Node) -> Result<Value> {
    node.refuse(&[("causal", 1), ("qk_output", 0)], &[11])?;
    if node.int("smooth_softmax", 0)? == 1 {
        return Err("attribute 'smooth_softmax' is not supported".into());
    }
    let (heads, groups, first) = (node.count("num_heads")?, node.count("kv_num_heads")?, node.float_input(0)?);
    let [batch, length, width] = first.extents()?;
    let parts = match node.input_name(1) {
        Some(_) => [first, node.float_input(1)?, node.float_input(2)?],
        None => {
            three_parts(node.builder(), &first, [heads, groups, groups].map(|it| it * (width / (heads + 2 * groups))))?
        }
    };
    let [queries, keys, values] =
        [(0, heads), (1, groups), (2, groups)].map(|(at, heads)| as_heads(node.builder(), &parts[at], heads));
    let mut attention = Attention {
        queries: queries?,
        keys: keys?,
        values: values?,
        biases: node.optional_input(10)?.into_iter().collect(),
    };

    let past = [node.optional_input(3)?, node.optional_input(4)?];
    let room = past[0].as_ref().map(|past| past.extents::<4>()).transpose()?.map_or(0, |shape| shape[2]);
    let (lasts, stated, builder) = (node.input(5)?, node.input(6)?, node.builder());
    let total = builder.fold(&stated).map_or(Some(room + length), |total| extent(total.get(0).as_i64()));
    let total = total.filter(|&total| total >= length).ok_or("the total length is less than that of the queries")?;
    builder.require(&stated, Rule::IndexRange([total as i64; 2]))?;
    // Only a first prompt may be padded, and it has no past.
    let is_first = total == length;
    builder.require(&lasts, Rule::IndexRange([if is_first { 0 } else { length as i64 - 1 }, total as i64 - 1]))?;
    let lasts = builder.view(&lasts, &[batch])?;
    let starts = builder
        .formula([&lasts], |[last]| (last.cast(DType::I64) + (1.0 - length as f64)) * f64::from(u8::from(!is_first)))?;

    if node.flag("do_rotary")? {
        let (tables, is_interleaved) = ([node.float_input(7)?, node.float_input(8)?], node.flag("rotary_interleaved")?);
        let (given, builder) = (node.optional_input(9)?.filter(|_| !is_first), node.builder());
        let positions = given
            .map_or_else(|| builder.tabulate(&[batch, length], |nest| nest.along(&starts, &[0]) + nest.index(1)), Ok)?;
        for value in [&mut attention.queries, &mut attention.keys] {
            *value = rotary::turn(
                builder,
                value,
                2 * tables[0].ty.as_matrix().1,
                &tables,
                Some(&positions),
                is_interleaved,
            )?;
        }
    }
    for (index, (all, past)) in [&mut attention.keys, &mut attention.values].into_iter().zip(past).enumerate() {
        let present =
            cached(node.builder(), past.filter(|past| past.ty.elements() > 0), all, &starts, total.max(room))?;
        *all = node.define_output(1 + index, present)?;
    }
    let before = extent(node.int("local_window_size", -1)?).map(|window| window.saturating_sub(1));
    attention.limit_to_window(node.builder(), &starts, [before, Some(0)])?;
    let (result, _) = attention.compute(node)?;
    side_by_side(node.builder(), &result)
}

/// A cache of `size` tokens: the past up to each batch's start, then the new ones, then zeros.
fn cached(builder: &mut Builder, past: Option<Value>, new: &Value, starts: &Value, size: usize) -> Result<Value> {
    let Some(past) = past else { return builder.extended(new, 2, size, Scalar::Int(0)) };
    let [batch, heads, length, channels] = new.extents()?;
    if past.dtype() != new.dtype() || past.shape() != [batch, heads, past.extents::<4>()?[2], channels] {
        return Err(format!("the past {} does not fit {}", past.ty, new.ty));
    }
    let base = builder.tabulate(&[batch, heads, size, channels], |nest| {
        let element = nest.read(&past, Affine::identity(4), Some(Scalar::Int(0)));
        nest.index(2).is(Comparison::Lt, nest.along(starts, &[0])).select(element, 0.0)
    })?;
    let corners = builder.tabulate(&[batch, 3], |nest| {
        let start = nest.index(1).is(Comparison::Eq, 2.0).select(nest.along(starts, &[0]), 0.0);
        nest.index(1).is(Comparison::Eq, 0.0).select(nest.index(0), start)
    })?;
    let slices = builder.view(new, &[batch, 1, heads, length, channels])?.name;
    builder.push(Op::Update(Update { base: base.name, slices, starts: corners.name, combine: None }), base.ty)
}

/// Cuts the last axis in three.
fn three_parts(builder: &mut Builder, all: &Value, [first, second, third]: [usize; 3]) -> Result<[Value; 3]> {
    if all.shape().last() != Some(&(first + second + third)) {
        return Err(format!("{} does not hold queries, keys and values of {first}, {second} and {third}", all.ty));
    }
    let mut part = |start: usize, size: usize| builder.slice(all, all.rank() - 1, start..start + size);
    Ok([part(0, first)?, part(first, second)?, part(first + second, third)?])
}
