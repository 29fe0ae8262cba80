//! What onnxruntime's optimisers make of several operators, apart from attention.

use super::activation::Activation;
use super::indexing::within;
use super::scatter::from_start;
use super::{Node, Operator, normalization, products};
use crate::builder::{Result, Value};
use merlin_buffer::generic::{Binary, Comparison};
use merlin_buffer::{DType, Scalar};

const CONV: &[&str] =
    &["activation", "activation_params", "auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"];
const GEMM: &[&str] = &["activation", "activation_alpha", "activation_beta", "alpha", "beta", "transA", "transB"];

pub(super) fn operator(qualified_type: &str) -> Option<Operator> {
    let row = |most_inputs, attributes, translate| Some(Operator { most_inputs, attributes, translate });
    match qualified_type {
        "com.microsoft.EmbedLayerNormalization" => row(9, &["epsilon", "mask_index_type"], embed),
        "com.microsoft.FusedConv" => row(4, CONV, conv),
        "com.microsoft.FusedGemm" => row(3, GEMM, gemm),
        "com.microsoft.FusedMatMul" => row(2, &["alpha", "transA", "transB", "transBatchA", "transBatchB"], matmul),
        "com.microsoft.SkipLayerNormalization" => row(5, &["epsilon"], |node| skip(node, true)),
        "com.microsoft.SkipSimplifiedLayerNormalization" => row(4, &["epsilon"], |node| skip(node, false)),
        _ => None,
    }
}

fn conv(node: &mut Node) -> Result<Value> {
    let sums = products::conv(node)?;
    let sums = plus_input(node, sums, 3)?;
    let parameters = node.floats("activation_params")?;
    activated(node, sums, |at| parameters.get(at).copied())
}

fn gemm(node: &mut Node) -> Result<Value> {
    let sums = products::gemm(node)?;
    let parameters = ["activation_alpha", "activation_beta"].map(|name| node.proto.attribute(name).map(|it| it.f));
    activated(node, sums, |at| parameters[at])
}

fn activated(node: &mut Node, sums: Value, parameter: impl FnMut(usize) -> Option<f32>) -> Result<Value> {
    // The integer product knows nothing of what follows it here.
    node.scope.deferred.remove(node.output_name());
    let Some(name) = node.string("activation")? else { return Ok(sums) };
    let activation = Activation::named(&name, parameter)?;
    if !sums.dtype().is_float() {
        return Err(format!("an activation needs floats, not {}", sums.ty));
    }
    node.builder().formula([&sums], |[x]| activation.of(x))
}

fn matmul(node: &mut Node) -> Result<Value> {
    let [lhs, rhs] = [(0, "transA", "transBatchA"), (1, "transB", "transBatchB")].map(|(index, matrix, batch)| {
        let value = node.float_input(index)?;
        let mut order = Vec::from_iter(0..value.rank());
        if let Some(rows) = value.rank().checked_sub(2) {
            order[..=rows].rotate_left(node.flag(batch)?.into());
            order[rows..].rotate_left(node.flag(matrix)?.into());
        }
        if order.is_sorted() { Result::Ok(value.into()) } else { Ok(node.builder().transpose(&value, &order)?.into()) }
    });
    let sums = products::with_vectors(node, [lhs?, rhs?], |node, matrices, _| {
        products::plain(node.builder(), matrices, None)
    })?;
    match node.float("alpha", 1.0)? {
        1.0 => Ok(sums),
        alpha => node.builder().binary_with(Binary::Mul, &sums, alpha.into()),
    }
}

fn skip(node: &mut Node, subtracts_mean: bool) -> Result<Value> {
    let (input, scale) = (node.float_input(0)?, node.float_input(2)?);
    let (shift, bias) = if subtracts_mean { (node.optional_input(3)?, 4) } else { (None, 3) };
    let sum = plus_input(node, input, 1)?;
    let sum = plus_input(node, sum, bias)?;
    let sum = node.define_output(3, sum)?;
    normalization::of_rows(node, &sum, subtracts_mean, (&scale, shift.as_ref()))
}

fn embed(node: &mut Node) -> Result<Value> {
    let tokens = node.input(0)?;
    let [batch, length] = tokens.extents()?;
    let positions = match node.optional_input(8)? {
        Some(positions) => positions,
        None => node.builder().tabulate(&[1, length], |nest| nest.index(1))?,
    };
    let mut rows = vec![(tokens, node.float_input(2)?), (positions, node.float_input(3)?)];
    if let Some(segments) = node.optional_input(1)? {
        rows.push((segments, node.float_input(4)?));
    }
    let mut sum: Option<Value> = None;
    for (numbers, table) in rows {
        let ([entries, width], [outer, inner], builder) = (table.extents()?, numbers.extents()?, node.builder());
        if numbers.dtype().is_float() || inner != length || ![1, batch].contains(&outer) {
            return Err(format!("{} does not number {length} tokens", numbers.ty));
        }
        builder.require(&numbers, within(entries))?;
        let found = builder.tabulate(&[outer, length, width], |nest| {
            nest.look_up(&table, &[from_start(nest.along(&numbers, &[0, 1]), entries), nest.index(2)])
        })?;
        sum = Some(sum.map_or(Ok(found.clone()), |sum| builder.binary(Binary::Add, &sum, &found))?);
    }
    let sum = node.define_output(2, sum.expect("there are tokens"))?;
    let (mask, builder) = (node.optional_input(7)?, node.builder());
    let counts = match mask {
        Some(mask) => builder.reduce([&mask], &[1], (DType::I32, Scalar::Int(0)), |count, [is_kept]| {
            count + is_kept.is(Comparison::Eq, 1.0).cast(DType::I32)
        })?,
        None => builder.tabulate(&[batch], |nest| nest.constant(DType::I32, Scalar::Int(0)))?,
    };
    let counts = builder.view(&counts, &[batch])?;
    node.define_output(1, counts)?;
    let (scale, shift) = (node.float_input(5)?, node.optional_input(6)?);
    normalization::of_rows(node, &sum, true, (&scale, shift.as_ref()))
}

/// With an optional input added to it.
pub fn plus_input(node: &mut Node, value: Value, index: usize) -> Result<Value> {
    node.optional_input(index)?.map_or(Ok(value.clone()), |addend| node.builder().binary(Binary::Add, &value, &addend))
}
