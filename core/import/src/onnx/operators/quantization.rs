//! `QuantizeLinear`, `DequantizeLinear`, and what is remembered between them so that products run in integers.
//!
//! Every node is translated so that its float result exists. A product reads the integers behind its operands
//! instead, and a `QuantizeLinear` emits the product again with an epilogue. What is left unread is dropped.

use super::blocked::Blocked;
use super::deferred::{self, Deferred, Work};
use super::elementwise::to_float8;
use super::indexing::positions;
use super::integers::follow_selections;
use super::operand::{Grid, Operand};
use super::shapes::permutation;
use super::{Node, byte_sums};
use crate::builder::{Builder, Result, Value};
use crate::onnx::tensors;
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Unary};
use merlin_buffer::op::Scaled;
use merlin_buffer::{DType, Scalar};

pub fn dequantize(node: &mut Node) -> Result<Value> {
    let integers = node.input(0)?;
    let mut grid = stated_grid(node, &integers, integers.dtype())?;
    if let Some(dtype) = stated_dtype(node, "output_dtype")? {
        grid.scale = cast_scale(node.builder(), &grid.scale, dtype)?;
    }
    let is_block_scaled = integers.dtype().is_minifloat() && node.int("block_size", 0)? == Scaled::BLOCK as i64;
    let is_stored = node.builder().constant_value(&integers).is_some();
    let operand = Operand::on_grid(integers, grid)?;
    let reals = operand.reals(node.builder())?;
    if is_block_scaled && is_stored && node.builder().fold_block_scaled(&reals) {
        return Ok(reals);
    }
    node.scope.dequantized.insert(node.output_name().to_owned(), operand);
    let blocked = Blocked::of_dequantize(node)?;
    node.scope.blocked.extend(blocked.map(|blocked| (node.proto.output[0].as_str(), blocked)));
    Ok(reals)
}

pub fn quantize(node: &mut Node) -> Result<Value> {
    let first = *node.scope.quantizers.entry(&node.proto.input).or_insert(node.proto);
    if !std::ptr::eq(first, node.proto) && first.attribute == node.proto.attribute {
        return node.scope.value(&first.output[0]);
    }
    let nibbles = tensors::nibble_type(node.int("output_dtype", 0)?);
    let (reals, stated) =
        (node.input(0)?, nibbles.map_or_else(|| stated_dtype(node, "output_dtype"), |it| Ok(Some(it)))?);
    let mut grid = stated_grid(node, &reals, stated.unwrap_or(DType::U8))?;
    let dtype = grid.zero_point.dtype();
    if stated.is_some_and(|stated| stated != dtype) {
        return Err(format!("attribute 'output_dtype' differs from the zero point's type, {dtype}"));
    }
    if let Some(precision) = stated_dtype(node, "precision")? {
        grid.scale = cast_scale(node.builder(), &grid.scale, precision)?;
    }
    if dtype.is_float() {
        let saturates = node.int("saturate", 1)? != 0;
        return (node.builder()).formula([&reals, &grid.scale], |[real, scale]| {
            to_float8(real.cast(scale.dtype()) / scale, dtype, saturates)
        });
    }
    let integers = deferred::quantize(node, node.input_name(0).unwrap_or_default(), &reals, &grid)?;
    if nibbles.is_none() && !node.input_name(2).is_some_and(|name| node.scope.nibbles.contains_key(name)) {
        return Ok(integers);
    }
    let least = if dtype == DType::I8 { -8.0 } else { 0.0 };
    node.builder().formula([&integers], |[x]| x.max(least).min(least + 15.0))
}

pub fn dynamic_quantize(node: &mut Node) -> Result<Value> {
    let reals = node.float_input(0)?;
    let Grid { scale, zero_point } = fitted_grid(node.builder(), &reals)?;
    let grid = Grid { zero_point: node.define_output(2, zero_point)?, scale: node.define_output(1, scale)? };
    grid.quantize(node.builder(), &reals)
}

/// The values on the u8 grid that spans them and 0.
pub fn fitted(builder: &mut Builder, reals: &Value) -> Result<Operand> {
    let grid = fitted_grid(builder, reals)?;
    Operand::on_grid(grid.quantize(builder, reals)?, grid)
}

fn fitted_grid(builder: &mut Builder, reals: &Value) -> Result<Grid> {
    let [least, greatest] = [Binary::Min, Binary::Max].map(|op| {
        let flat = builder.view(reals, &[reals.ty.elements()])?;
        builder.iterate(&[], flat.shape(), [(DType::F32, Scalar::Float(0.0))], |nest, [so_far]| {
            [so_far.binary(op, nest.read(&flat, Affine::identity(1), None).cast(DType::F32))]
        })
    });
    let (least, greatest) = (least?, greatest?);
    let scale = builder.formula([&least, &greatest], |[least, greatest]| {
        let [one, steps] = [1.0, 255.0].map(|number| least.number(number));
        let step = (greatest - least) / steps;
        least.is(Comparison::Eq, greatest).select(one, step)
    })?;
    let zero_point =
        builder.formula([&least, &scale], |[least, scale]| (-least / scale).unary(Unary::RoundEven).cast(DType::U8))?;
    Ok(Grid { scale, zero_point })
}

/// Carries what is known about the inputs of a node, now translated, over to its output.
pub fn follow(node: &mut Node) -> Result<()> {
    let output = node.output_name();
    match node.proto.op_type.as_str() {
        "Flatten" | "Identity" | "Reshape" | "Squeeze" | "Transpose" | "Unsqueeze" => {
            let Some(operand) = node.input_name(0).and_then(|name| node.scope.dequantized.get(name)).cloned() else {
                return Ok(());
            };
            let moved = if node.proto.op_type == "Transpose" {
                let order = permutation(node, operand.values.rank())?;
                operand.transpose(node.builder(), &order)?
            } else {
                let shape = node.scope.value(output)?.ty.shape;
                operand.view(node.builder(), &shape)?
            };
            node.scope.dequantized.insert(output.to_owned(), moved);
            return Ok(());
        }
        "Add" | "Clip" | "Relu" if node.scope.readers(output) == 1 => {
            let extended = extended_product(node)?;
            node.scope.deferred.extend(extended.map(|product| (output, product)));
        }
        "Mul" => {
            let factors = [node.any_input(0)?, node.any_input(1)?];
            byte_sums::offer_scaling(node, factors.each_ref())?;
        }
        _ => {}
    }
    follow_selections(node.scope)
}

/// The product that the node reads, with the node as its bias or its activation.
fn extended_product(node: &mut Node) -> Result<Option<Deferred>> {
    let pending = |index| Some((index, node.scope.deferred.get(node.input_name(index)?)?.clone()));
    let Some((index, Deferred { layer, work: Work::Product(product) })) = pending(0).or_else(|| pending(1)) else {
        return Ok(None);
    };
    let extended = match node.proto.op_type.as_str() {
        _ if node.scope.value(node.output_name())?.ty.elements() != node.input(index)?.ty.elements() => None,
        "Add" => product.plus(Operand::of_input(node, 1 - index)?),
        _ if index > 0 => None,
        "Relu" => product.clamped([Some(0.0), None]),
        _ => constant_bounds(node).and_then(|bounds| product.clamped(bounds)),
    };
    Ok(extended.map(|product| Deferred { layer, work: Work::Product(product.into()) }))
}

fn constant_bounds(node: &mut Node) -> Option<[Option<f32>; 2]> {
    let [min, max] = [1, 2].map(|index| match node.input_name(index) {
        Some(_) => node.constant_scalar(index).ok().map(|bound| Some(bound.as_f64() as f32)),
        None => Some(None),
    });
    Some([min?, max?])
}

fn stated_dtype(node: &Node, name: &str) -> Result<Option<DType>> {
    Some(node.int(name, 0)?).filter(|&code| code != 0).map(tensors::dtype).transpose()
}

fn cast_scale(builder: &mut Builder, scale: &Value, dtype: DType) -> Result<Value> {
    if dtype.is_float() { builder.cast(scale, dtype) } else { Err(format!("reals cannot be of type {dtype}")) }
}

/// The second and third operands of either operator, shaped to broadcast over the first.
fn stated_grid(node: &mut Node, input: &Value, default_dtype: DType) -> Result<Grid> {
    let grid = Grid::read(node, Some(1), 2, default_dtype)?;
    if grid.is_uniform() {
        return Ok(grid);
    }
    let (axis, block) = (node.axis("axis", 1, input.rank(), input.rank())?, node.int("block_size", 0)?);
    if block == 0 {
        return grid.along(node.builder(), input, axis);
    }
    let mut blocks = input.shape().to_vec();
    let size = tensors::extent(block).ok_or("attribute 'block_size' is out of range")?;
    blocks[axis] = blocks[axis].div_ceil(size);
    grid.each(node.builder(), |builder, parameter| {
        if parameter.shape() != blocks {
            return Err(format!("blocks of {block} in {} need {blocks:?} scales, not {}", input.ty, parameter.ty));
        }
        let mut body = Body::default();
        let mut at = positions(&mut body, 0..input.rank());
        let block = body.constant(DType::I64, Scalar::Int(block));
        at[axis] = body.binary(Binary::Div, at[axis], block);
        let element = body.push(parameter.dtype(), Expr::Lookup { tensor: parameter.name.clone(), at });
        builder.generate(input.shape(), body.yielding(element))
    })
}
