//! Convolutions and matrix products, in floats or on the integers behind their operands.

use super::Node;
use super::deferred::{self, Work};
use super::integer_product::{IntegerProduct, Overflow};
use super::operand::{Operand, spread, spreads_over};
use super::window::{as_window, channels_last, image_extents, slides};
use crate::builder::{Arithmetic, Builder, Result, Value};
use crate::onnx::tensors::extent;
use merlin_buffer::DType;
use merlin_buffer::generic::Binary;
use merlin_buffer::op::{Window, ZeroPoints};

/// How a product pairs the elements of its operands, whether they are floats or integers.
#[derive(Clone, Copy)]
pub enum Product {
    /// An image by weights, both with channels first and one or two axes after them.
    Conv { window: Window, groups: usize },
    /// Matrices, whose batch axes broadcast.
    Matrix,
}

impl Product {
    pub fn of_conv(node: &Node, [image, weights]: [&Value; 2]) -> Result<Self> {
        let window = as_window(&slides(node, image, Some(image_extents(weights)?))?)?;
        Ok(Self::Conv { window, groups: groups(node)? })
    }

    pub fn emit(self, builder: &mut Builder, [lhs, rhs]: [&Value; 2], arithmetic: Arithmetic) -> Result<Value> {
        if let Self::Conv { window, groups } = self {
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
    let (reals, integers) = multiply(node, product, operands, bias, Overflow::Never)?;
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
    let operands = [Operand::of_input(node, 0)?, Operand::of_input(node, 1)?];
    with_vectors(node, operands, |node, matrices, reshaped| {
        let (reals, integers) = multiply(node, Product::Matrix, matrices, None, Overflow::Never)?;
        offer(node, integers.filter(|_| !reshaped));
        Ok(reals)
    })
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
        let (reals, integers) = multiply(node, Product::Matrix, matrices, addend, Overflow::Never)?;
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
    node: &mut Node,
    product: Product,
    operands: [Operand; 2],
    addend: Option<Operand>,
    overflow: Overflow,
) -> Result<(Value, Option<IntegerProduct>)> {
    let builder = node.builder();
    let addend_type = addend.as_ref().map(|addend| addend.values.ty.clone());
    let mut integers = IntegerProduct::of(builder, product, operands.each_ref(), overflow)?;
    if let Some(addend) = &addend {
        integers = integers.and_then(|integers| integers.plus(addend.clone()));
    }
    let reals = match &integers {
        Some(integers) => integers.reals(builder)?,
        None => as_they_are(builder, product, &operands, addend)?,
    };
    if let (Product::Matrix, Some(addend)) = (product, addend_type) {
        let [rows, columns] = [operands[0].values.ty.as_matrix().0, operands[1].values.ty.as_matrix().1];
        if operands[0].values.rank() == 2 && operands[1].values.rank() == 2 && reals.shape() != [rows, columns] {
            return Err(format!("cannot add {addend} to a product of {rows} rows and {columns} columns"));
        }
    }
    Ok((reals, integers))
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
