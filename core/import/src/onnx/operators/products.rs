//! Convolutions and matrix products, in floats or on the integers behind their operands.

use super::Node;
use super::deferred::{self, Work};
use super::integer_product::{IntegerProduct, Overflow};
use super::operand::{Operand, spread, spreads_over};
use super::window::{Slide, as_window, channels_last, image_extents, slides};
use crate::builder::{Arithmetic, Builder, Result, Value, broadcast};
use crate::onnx::tensors::extent;
use merlin_buffer::generic::{Affine, Binary};
use merlin_buffer::op::{Window, ZeroPoints};
use merlin_buffer::{DType, Scalar};

/// How a product pairs the elements of its operands, whether they are floats or integers.
#[derive(Clone, Copy)]
pub enum Product {
    /// An image by weights, both with channels first and up to three axes after them. `depth` is the first of three.
    Conv { window: Window, groups: usize, depth: Option<Slide> },
    /// Matrices, whose batch axes broadcast.
    Matrix,
}

impl Product {
    pub fn of_conv(node: &Node, [image, weights]: [&Value; 2]) -> Result<Self> {
        Self::sliding(&slides(node, image, Some(image_extents(weights)?))?, groups(node)?)
    }

    pub fn sliding(slides: &[Slide], groups: usize) -> Result<Self> {
        let (depth, plane) = match slides {
            [depth, plane @ ..] if plane.len() == 2 => (Some(*depth), plane),
            _ => (None, slides),
        };
        Ok(Self::Conv { window: as_window(plane)?, groups, depth })
    }

    pub fn emit(self, builder: &mut Builder, [lhs, rhs]: [&Value; 2], arithmetic: Arithmetic) -> Result<Value> {
        if let Self::Conv { window, groups, depth: Some(depth) } = self {
            let planes = stacked_planes(builder, lhs, depth, Scalar::Int(arithmetic.zero_points.lhs.into()))?;
            let [filters, channels, taps, rows, columns] = rhs.extents()?;
            let weights = builder.view(rhs, &[filters, channels * taps, rows, columns])?;
            let result = Self::Conv { window, groups, depth: None }.emit(builder, [&planes, &weights], arithmetic)?;
            let (batch, shape) = (lhs.shape()[0], result.shape());
            let result = builder.view(&result, &[&[batch, shape[0] / batch], &shape[1..]].concat())?;
            return builder.transpose(&result, &[0, 2, 1, 3, 4]);
        }
        if let Self::Conv { window, groups, .. } = self {
            let weights = builder.transpose(rhs, &(2..rhs.rank()).chain([1, 0]).collect::<Vec<_>>())?;
            let weights = builder.view(&weights, &[window.size[0], window.size[1], rhs.shape()[1], rhs.shape()[0]])?;
            return channels_last(builder, lhs, |builder, image| {
                builder.convolve(image, &weights, window, groups, arithmetic)
            });
        }
        let [(lhs_batch, lhs_matrix), (rhs_batch, rhs_matrix)] =
            [lhs, rhs].map(|operand| operand.shape().split_at(operand.rank().saturating_sub(2)));
        let extent = |batch: &[usize], from_end| batch.iter().rev().nth(from_end).copied().unwrap_or(1);
        let from_ends = (0..lhs_batch.len().max(rhs_batch.len())).rev();
        let batch: Vec<usize> = from_ends.map(|axis| extent(lhs_batch, axis).max(extent(rhs_batch, axis))).collect();
        if !spreads_over(lhs_batch, &batch) || !spreads_over(rhs_batch, &batch) {
            return Err(format!("the batch axes of {} and {} do not broadcast together", lhs.ty, rhs.ty));
        }
        let is_shared = rhs_batch.iter().all(|&extent| extent == 1);
        let lhs = spread(builder, lhs, &[&batch, lhs_matrix].concat())?;
        let rhs = match is_shared {
            true => builder.view(rhs, rhs_matrix)?,
            false => spread(builder, rhs, &[&batch, rhs_matrix].concat())?,
        };
        builder.contract(&lhs, &rhs, arithmetic)
    }

    /// The shape that broadcasts one value for each output channel over the result.
    pub fn channel_shape(self, rhs: &Value) -> Vec<usize> {
        match self {
            Self::Conv { .. } => [vec![rhs.shape()[0]], vec![1; rhs.rank() - 2]].concat(),
            Self::Matrix => vec![rhs.ty.as_matrix().1],
        }
    }
}

/// `[N, C, D, H, W]` as an image for each position along `D`, whose channels are the planes that the window covers there.
fn stacked_planes(builder: &mut Builder, volume: &Value, depth: Slide, padding: Scalar) -> Result<Value> {
    let [batch, channels, planes, rows, columns] = volume.extents()?;
    let positions = depth.positions(planes)?;
    let plane =
        Affine { terms: vec![(1, depth.stride as i64), (3, depth.dilation as i64)], offset: -(depth.before as i64) };
    let at = vec![Affine::of_loop(0), Affine::of_loop(2), plane, Affine::of_loop(4), Affine::of_loop(5)];
    let shape = [batch, positions, channels, depth.size, rows, columns];
    let stacked = builder.tabulate(&shape, |nest| nest.read(volume, at, Some(padding)))?;
    builder.view(&stacked, &[batch * positions, channels * depth.size, rows, columns])
}

pub fn groups(node: &Node) -> Result<usize> {
    Ok(extent(node.int("group", 1)?).filter(|&groups| groups > 0).ok_or("attribute 'group' is out of range")?)
}

pub fn conv(node: &mut Node) -> Result<Value> {
    let (image, weights) = (Operand::of_input(node, 0)?, Operand::of_input(node, 1)?);
    let product = Product::of_conv(node, [&image.values, &weights.values])?;
    convolution(node, product, [image, weights])
}

/// The product, with the node's third input as its bias.
pub fn convolution(node: &mut Node, product: Product, operands: [Operand; 2]) -> Result<Value> {
    let bias = optional_operand(node, 2)?;
    let bias = bias.map(|bias| as_bias(node.builder(), product, &operands[1], &bias)).transpose()?;
    let (reals, integers) = multiply(node.builder(), product, operands, bias, Overflow::Never)?;
    offer(node, integers);
    Ok(reals)
}

/// One value for each filter, shaped to broadcast over the result.
pub fn as_bias(builder: &mut Builder, product: Product, weights: &Operand, bias: &Operand) -> Result<Operand> {
    let shape = product.channel_shape(&weights.values);
    if bias.values.ty.elements() != shape[0] {
        return Err(format!("the bias is {}, but there are {} output channels", bias.values.ty, shape[0]));
    }
    bias.view(builder, &shape)
}

pub fn matmul(node: &mut Node) -> Result<Value> {
    let (lhs, rhs) = (node.any_input(0)?, node.any_input(1)?);
    if let Some(zeros) = product_of_nothing(node.builder(), &lhs, &rhs)? {
        return Ok(zeros);
    }
    if let Some(weights) = node.input_name(1).and_then(|name| node.scope.blocked.get(name)).cloned() {
        return weights.multiply(node.builder(), &lhs);
    }
    let operands = [Operand::of_input(node, 0)?, Operand::of_input(node, 1)?];
    with_vectors(node, operands, |node, matrices, reshaped| {
        let (reals, integers) = multiply(node.builder(), Product::Matrix, matrices, None, Overflow::Never)?;
        offer(node, integers.filter(|_| !reshaped));
        Ok(reals)
    })
}

/// The product of two stacks of matrices, if one of them is empty.
fn product_of_nothing(builder: &mut Builder, lhs: &Value, rhs: &Value) -> Result<Option<Value>> {
    let ([lhs_batch @ .., rows, depth], [rhs_batch @ .., rhs_depth, columns]) = (lhs.shape(), rhs.shape()) else {
        return Ok(None);
    };
    if lhs.ty.elements().min(rhs.ty.elements()) > 0 || depth != rhs_depth {
        return Ok(None);
    }
    let shape = [broadcast(lhs_batch, rhs_batch)?, vec![*rows, *columns]].concat();
    builder.tabulate(&shape, |nest| nest.constant(lhs.dtype(), Scalar::Int(0).cast(lhs.dtype()))).map(Some)
}

/// Runs `product` with a vector as a row on the left or a column on the right, and drops that axis again.
pub fn with_vectors(
    node: &mut Node,
    [lhs, rhs]: [Operand; 2],
    product: impl FnOnce(&mut Node, [Operand; 2], bool) -> Result<Value>,
) -> Result<Value> {
    if lhs.shape().is_empty() || rhs.shape().is_empty() {
        return Err(format!("cannot multiply {} by {}: a scalar is not a matrix", lhs.values.ty, rhs.values.ty));
    }
    let [row, column] = [&lhs, &rhs].map(|operand| operand.values.rank() == 1);
    let lhs = if row { lhs.view(node.builder(), &[1, lhs.shape()[0]])? } else { lhs };
    let rhs = if column { rhs.view(node.builder(), &[rhs.shape()[0], 1])? } else { rhs };
    let result = product(node, [lhs, rhs], row || column)?;
    let (batch, matrix) = result.shape().split_at(result.rank() - 2);
    node.builder().view(&result, &[batch, &matrix[usize::from(row)..2 - usize::from(column)]].concat())
}

pub fn gemm(node: &mut Node) -> Result<Value> {
    let operands = [Operand::of_input(node, 0)?, Operand::of_input(node, 1)?];
    let (operands, beta) = (gemm_operands(node, operands)?, node.float("beta", 1.0)?);
    // As in BLAS, a zero beta means that C is not read, NaNs included.
    let addend = optional_operand(node, 2)?.filter(|_| beta != 0.0);
    let addend = addend.map(|addend| addend.times(node.builder(), beta)).transpose()?;
    with_vectors(node, operands, |node, matrices, reshaped| {
        let (reals, integers) = multiply(node.builder(), Product::Matrix, matrices, addend, Overflow::Never)?;
        offer(node, integers.filter(|_| !reshaped));
        Ok(reals)
    })
}

/// Applies the attributes `transA`, `transB` and `alpha`.
pub fn gemm_operands(node: &mut Node, [lhs, rhs]: [Operand; 2]) -> Result<[Operand; 2]> {
    rhs.values.extents::<2>()?;
    // Since opset 29, the left operand may also be a vector or a batch of matrices.
    let [lhs, rhs] = [(lhs, "transA"), (rhs, "transB")].map(|(matrix, flag)| {
        match (node.flag(flag)?, matrix.values.rank().checked_sub(2)) {
            (true, Some(rows)) => {
                matrix.transpose(node.builder(), &(0..rows).chain([rows + 1, rows]).collect::<Vec<_>>())
            }
            _ => Result::Ok(matrix),
        }
    });
    let alpha = node.float("alpha", 1.0)?;
    Ok([lhs?.times(node.builder(), alpha)?, rhs?])
}

/// The real result, and the integer product that computes it, if there is one.
pub fn multiply(
    builder: &mut Builder,
    product: Product,
    operands: [Operand; 2],
    addend: Option<Operand>,
    overflow: Overflow,
) -> Result<(Value, Option<IntegerProduct>)> {
    let addend_type = addend.as_ref().map(|addend| addend.values.ty.clone());
    let mut integers = IntegerProduct::of(builder, product, operands.each_ref(), overflow)?;
    if let Some(addend) = &addend {
        integers = integers.and_then(|integers| integers.plus(addend.clone()));
    }
    let reals = match &integers {
        Some(integers) => integers.reals(builder)?,
        None => match float8_product(builder, product, &operands)? {
            Some(reals) => match addend {
                Some(addend) => addend.reals(builder).and_then(|it| builder.binary(Binary::Add, &reals, &it))?,
                None => reals,
            },
            None => as_they_are(builder, product, &operands, addend)?,
        },
    };
    if let (Product::Matrix, Some(addend)) = (product, addend_type) {
        let [rows, columns] = [operands[0].values.ty.as_matrix().0, operands[1].values.ty.as_matrix().1];
        if operands[0].values.rank() == 2 && operands[1].values.rank() == 2 && reals.shape() != [rows, columns] {
            return Err(format!("cannot add {addend} to a product of {rows} rows and {columns} columns"));
        }
    }
    Ok((reals, integers))
}

/// The real product of two matrices within a larger operator.
pub fn plain(builder: &mut Builder, matrices: [Operand; 2], bias: Option<Value>) -> Result<Value> {
    Ok(multiply(builder, Product::Matrix, matrices, bias.map(Operand::from), Overflow::Wraps)?.0)
}

/// The product of the 8-bit floats behind the operands, and then their scales, if no sum mixes different scales.
fn float8_product(builder: &mut Builder, product: Product, [lhs, rhs]: &[Operand; 2]) -> Result<Option<Value>> {
    let (Some(lhs_grid), Some(rhs_grid)) = (&lhs.grid, &rhs.grid) else { return Ok(None) };
    let (channels, scales) = (product.channel_shape(&rhs.values), &rhs_grid.scale);
    let is_by_channel = match product {
        Product::Conv { .. } => scales.rank() == rhs.values.rank() && scales.shape()[0] == scales.ty.elements(),
        Product::Matrix => scales.ty.as_matrix().0 == 1,
    };
    let is_float8 = lhs.values.dtype().is_minifloat() && lhs.values.dtype() == rhs.values.dtype();
    if !is_float8 || lhs_grid.scale.ty.elements() > 1 || !(scales.ty.elements() == 1 || is_by_channel) {
        return Ok(None);
    }
    let scales = builder.view(scales, if scales.ty.elements() == 1 { &[] } else { &channels })?;
    let scales = builder.formula([&lhs_grid.scale, &scales], |[a, b]| a.cast(DType::F32) * b.cast(DType::F32))?;
    let sums = product.emit(builder, [&lhs.values, &rhs.values], Arithmetic::plain(DType::F32))?;
    builder.formula([&sums, &scales], |[sum, scale]| (sum * scale).cast(lhs_grid.scale.dtype())).map(Some)
}

fn as_they_are(
    builder: &mut Builder,
    product: Product,
    operands: &[Operand; 2],
    addend: Option<Operand>,
) -> Result<Value> {
    let (lhs, rhs) = (operands[0].reals(builder)?, operands[1].reals(builder)?);
    let addend = addend.map(|addend| addend.reals(builder)).transpose()?;
    let dtype = lhs.dtype();
    let suits = |value: &Value| value.dtype().is_float() || value.dtype() == DType::I32;
    if let Some(other) = [&lhs, &rhs].into_iter().chain(&addend).find(|it| !suits(it) || it.dtype() != dtype) {
        return Err(format!("the operands must share a float type or i32, but '{}' is {}", other.name, other.ty));
    }
    let channels = product.channel_shape(&rhs);
    let is_bias = |addend: &&Value| addend.shape() == channels || addend.shape() == [&[1], &channels[..]].concat();
    let bias = addend.as_ref().filter(is_bias).cloned();
    let addend = addend.filter(|_| bias.is_none());
    let arithmetic = Arithmetic { zero_points: ZeroPoints::default(), bias, stages: Vec::new(), dtype };
    let result = product.emit(builder, [&lhs, &rhs], arithmetic)?;
    addend.map_or(Ok(result.clone()), |addend| builder.binary(Binary::Add, &result, &addend))
}

pub fn offer(node: &mut Node, product: Option<IntegerProduct>) {
    if let Some(product) = product {
        deferred::offer(node, Work::Product(product.into()));
    }
}

fn optional_operand(node: &mut Node, index: usize) -> Result<Option<Operand>> {
    node.input_name(index).map(|_| Operand::of_input(node, index)).transpose()
}
