//! The operators that take integers and their grids as operands: ONNX's own, and those that onnxruntime adds.

use super::integer_product::{IntegerProduct, Overflow};
use super::operand::{Grid, Operand, filled};
use super::products::{Product, as_bias, gemm_operands, multiply, plain, with_vectors};
use super::quantization::fitted;
use super::{Node, byte_sums, deferred, pooling};
use crate::builder::{Result, Value};
use merlin_buffer::DType;
use merlin_buffer::generic::{Binary, Unary};

pub fn conv(node: &mut Node) -> Result<Value> {
    let operands = [packed(node, 0, Along::Nothing)?, packed(node, 3, Along::Filters)?];
    let product = Product::of_conv(node, operands.each_ref().map(|operand| &operand.values))?;
    let bias = in_units_of_sums(node, 8, &operands)?;
    let bias = bias.map(|bias| as_bias(node.builder(), product, &operands[1], &bias)).transpose()?;
    requantized(node, product, operands, bias, 6)
}

pub fn matmul(node: &mut Node) -> Result<Value> {
    let operands = [packed(node, 0, Along::Rows)?, packed(node, 3, Along::Columns)?];
    with_vectors(node, operands, |node, matrices, _| requantized(node, Product::Matrix, matrices, None, 6))
}

pub fn gemm(node: &mut Node) -> Result<Value> {
    let channels = if node.flag("transB")? { Along::Rows } else { Along::Columns };
    let operands = [packed(node, 0, Along::Nothing)?, packed(node, 3, channels)?];
    let operands = gemm_operands(node, operands)?;
    let bias = in_units_of_sums(node, 6, &operands)?;
    match node.input_name(7) {
        Some(_) => requantized(node, Product::Matrix, operands, bias, 7),
        None => Ok(multiply(node.builder(), Product::Matrix, operands, bias, Overflow::Wraps)?.0),
    }
}

pub fn conv_integer(node: &mut Node) -> Result<Value> {
    let operands = [operand(node, 0, None, 2, Along::Nothing)?, operand(node, 1, None, 3, Along::Filters)?];
    let product = Product::of_conv(node, operands.each_ref().map(|operand| &operand.values))?;
    sums(node, product, operands)
}

pub fn matmul_integer(node: &mut Node) -> Result<Value> {
    let operands = [operand(node, 0, None, 2, Along::Rows)?, operand(node, 1, None, 3, Along::Columns)?];
    with_vectors(node, operands, |node, matrices, _| sums(node, Product::Matrix, matrices))
}

pub fn matmul_integer_to_float(node: &mut Node) -> Result<Value> {
    let operands = [operand(node, 0, Some(2), 4, Along::Rows)?, operand(node, 1, Some(3), 5, Along::Columns)?];
    real_matmul(node, operands, 6)
}

pub fn dynamic_matmul(node: &mut Node) -> Result<Value> {
    let reals = node.float_input(0)?;
    let lhs = fitted(node.builder(), &reals)?;
    let rhs = operand(node, 1, Some(2), 3, Along::Columns)?;
    real_matmul(node, [lhs, rhs], 4)
}

pub fn arithmetic(node: &mut Node, op: Binary) -> Result<Value> {
    let [(lhs, dtype), (rhs, _)] = [reals(node, 0)?, reals(node, 3)?];
    let result = node.builder().binary(op, &lhs, &rhs)?;
    if op == Binary::Mul {
        byte_sums::offer_scaling(node, [&lhs, &rhs])?;
    }
    quantized(node, &result, 6, dtype)
}

/// `op` between a dequantisation and a quantisation.
pub fn unary(node: &mut Node, op: fn(&mut Node) -> Result<Value>) -> Result<Value> {
    let (result, dtype) = on_reals(node, op)?;
    quantized(node, &result, 3, dtype)
}

/// Means often fall half way between two steps, and onnxruntime adds the zero point before it rounds those to even.
pub fn average_pool(node: &mut Node) -> Result<Value> {
    let (means, dtype) = on_reals(node, pooling::average_with_overhang)?;
    node.scope.deferred.remove(node.output_name());
    let Grid { scale, zero_point } = output_grid(node, 3, dtype)?;
    node.builder().formula([&means, &scale, &zero_point], |[mean, scale, zero_point]| {
        let steps = mean.cast(scale.dtype()) / scale + zero_point.cast(scale.dtype());
        steps.unary(Unary::RoundEven).cast(zero_point.dtype())
    })
}

/// `op` of the dequantised input, and the type of that input. Some pools say that their image has its channels last.
fn on_reals(node: &mut Node, op: fn(&mut Node) -> Result<Value>) -> Result<(Value, DType)> {
    let op = |node: &mut Node, reals: &Value| {
        let name = node.input_name(0).unwrap_or_default();
        let integers = node.scope.replace(name, reals.clone())?;
        let result = op(node);
        node.scope.replace(name, integers)?;
        result
    };
    let (input, dtype) = reals(node, 0)?;
    let result = if node.flag("channels_last")? && input.rank() > 2 {
        let last = input.rank() - 1;
        let image = node.builder().transpose(&input, &[0, last].into_iter().chain(1..last).collect::<Vec<_>>())?;
        let result = op(node, &image)?;
        node.builder().transpose(&result, &[0].into_iter().chain(2..=last).chain([1]).collect::<Vec<_>>())?
    } else {
        op(node, &input)?
    };
    Ok((result, dtype))
}

pub fn select(node: &mut Node) -> Result<Value> {
    let (condition, (then, dtype), (otherwise, _)) = (node.input(0)?, reals(node, 1)?, reals(node, 4)?);
    if condition.dtype() != DType::I1 || then.dtype() != otherwise.dtype() {
        return Err(format!("cannot choose between {} and {} by {}", then.ty, otherwise.ty, condition.ty));
    }
    let result = node.builder().formula([&condition, &then, &otherwise], |[c, a, b]| c.select(a, b))?;
    quantized(node, &result, 7, dtype)
}

pub fn concat(node: &mut Node) -> Result<Value> {
    let mut parts = Vec::new();
    for index in (2..node.proto.input.len().max(3)).step_by(3) {
        let (part, dtype) = reals(node, index)?;
        parts.push(quantized(node, &part, 0, dtype)?);
    }
    let axis = node.axis("axis", 0, parts[0].rank(), parts[0].rank())?;
    node.builder().concatenate(parts, axis)
}

/// The axis that a list of scales or zero points runs along.
#[derive(Clone, Copy)]
pub enum Along {
    Nothing,
    Filters,
    Rows,
    Columns,
}

pub fn operand(
    node: &mut Node,
    index: usize,
    scale: Option<usize>,
    zero_point: usize,
    along: Along,
) -> Result<Operand> {
    let values = node.input(index)?;
    let grid = Grid::read(node, scale, zero_point, values.dtype())?;
    let axis = match along {
        Along::Nothing if !grid.is_uniform() => {
            return Err(format!("'{}' must have one scale and zero point", values.name));
        }
        Along::Nothing | Along::Filters => 0,
        Along::Rows => values.rank().saturating_sub(2),
        Along::Columns => values.rank().saturating_sub(1),
    };
    let grid = grid.along(node.builder(), &values, axis)?;
    Operand::on_grid(values, grid)
}

/// An input that its scale and its zero point follow.
fn packed(node: &mut Node, index: usize, along: Along) -> Result<Operand> {
    operand(node, index, Some(index + 1), index + 2, along)
}

/// The value of a packed input, and the type of its integers.
fn reals(node: &mut Node, index: usize) -> Result<(Value, DType)> {
    let operand = packed(node, index, Along::Nothing)?;
    let (reals, dtype) = (operand.reals(node.builder())?, operand.values.dtype());
    node.scope.dequantized.insert(reals.name.clone(), operand);
    Ok((reals, dtype))
}

fn output_grid(node: &mut Node, scale: usize, dtype: DType) -> Result<Grid> {
    let grid = Some(Grid::read(node, Some(scale), scale + 1, dtype)?);
    Ok(grid.filter(Grid::is_uniform).ok_or("the output must have one scale and zero point")?)
}

fn quantized(node: &mut Node, reals: &Value, scale: usize, dtype: DType) -> Result<Value> {
    let grid = output_grid(node, scale, dtype)?;
    deferred::quantize(node, node.output_name(), reals, &grid)
}

/// An i32 bias, whose scale is that of the operands together.
fn in_units_of_sums(node: &mut Node, index: usize, operands: &[Operand; 2]) -> Result<Option<Operand>> {
    let (Some(bias), [Some(lhs), Some(rhs)]) = (node.optional_input(index)?, operands.each_ref().map(|it| &it.grid))
    else {
        return Ok(None);
    };
    let builder = node.builder();
    let scale = builder.binary(Binary::Mul, &lhs.scale, &rhs.scale)?;
    let grid = Grid { scale, zero_point: filled(builder, &[], DType::I32, 0) };
    let grid = grid.each(builder, |builder, scale| builder.view(scale, &[scale.ty.elements()]))?;
    let grid = grid.along(builder, &bias, bias.rank().saturating_sub(1))?;
    Operand::on_grid(bias, grid).map(Some)
}

fn requantized(
    node: &mut Node,
    product: Product,
    operands: [Operand; 2],
    bias: Option<Operand>,
    scale: usize,
) -> Result<Value> {
    let grid = output_grid(node, scale, operands[0].values.dtype())?;
    let (reals, integers) = multiply(node.builder(), product, operands, bias, Overflow::Wraps)?;
    let fused = integers.map(|integers| integers.requantized(node.builder(), &grid)).transpose()?.flatten();
    fused.map_or_else(|| grid.quantize(node.builder(), &reals), Ok)
}

fn sums(node: &mut Node, product: Product, operands: [Operand; 2]) -> Result<Value> {
    let integers = IntegerProduct::of(node.builder(), product, operands.each_ref(), Overflow::Wraps)?;
    integers
        .ok_or("the operands must have 8 bits, and zero points that are fixed within each sum")?
        .sums(node.builder(), None)
}

fn real_matmul(node: &mut Node, operands: [Operand; 2], bias: usize) -> Result<Value> {
    let bias = node.optional_input(bias)?;
    with_vectors(node, operands, |node, matrices, _| plain(node.builder(), matrices, bias))
}
