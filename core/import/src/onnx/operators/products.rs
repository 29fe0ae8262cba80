//! Convolutions and matrix products.

use super::Node;
use super::quantization::offer_integer_product;
use super::window::{channels_last, plane, window};
use crate::builder::{Arithmetic, Builder, Result, Value};
use crate::onnx::tensors::extent;
use merlin_buffer::generic::Binary;
use merlin_buffer::op::{Window, ZeroPoints};

/// How a product pairs the elements of its operands, whether they are floats or integers.
#[derive(Clone, Copy)]
pub enum Product {
    Conv { window: Window, groups: usize },
    Matrix { transposed: [bool; 2] },
}

impl Product {
    pub fn emit(self, builder: &mut Builder, [lhs, rhs]: [&Value; 2], arithmetic: Arithmetic) -> Result<Value> {
        match self {
            Self::Conv { window, groups } => {
                let weights = builder.transpose(rhs, &[2, 3, 1, 0])?;
                channels_last(builder, lhs, |builder, image| {
                    builder.convolve(image, &weights, window, groups, arithmetic)
                })
            }
            Self::Matrix { transposed } => {
                let mut oriented = |matrix: &Value, transposed| match transposed {
                    true => builder.transpose(matrix, &[1, 0]),
                    false => Ok(matrix.clone()),
                };
                let (lhs, rhs) = (oriented(lhs, transposed[0])?, oriented(rhs, transposed[1])?);
                builder.contract(&lhs, &rhs, arithmetic)
            }
        }
    }

    /// The axis of the right operand that runs over output channels.
    pub fn channel_axis(self, rhs: &Value) -> usize {
        match self {
            Self::Conv { .. } | Self::Matrix { transposed: [_, true] } => 0,
            Self::Matrix { .. } => rhs.rank().saturating_sub(1),
        }
    }
}

pub fn conv(node: &mut Node) -> Result<Value> {
    let (input, weights) = (node.input(0)?, node.input(1)?);
    let window = window(node, &input, Some(plane(&weights)?))?;
    let groups =
        extent(node.int("group", 1)?).filter(|&groups| groups > 0).ok_or("attribute 'group' is out of range")?;
    whole_node(node, Product::Conv { window, groups })
}

pub fn matmul(node: &mut Node) -> Result<Value> {
    whole_node(node, Product::Matrix { transposed: [false, false] })
}

pub fn gemm(node: &mut Node) -> Result<Value> {
    let product = Product::Matrix { transposed: [node.flag("transA")?, node.flag("transB")?] };
    let (alpha, beta) = (node.float("alpha", 1.0)?, node.float("beta", 1.0)?);
    let (lhs, rhs, addend) = (node.input(0)?, node.input(1)?, node.optional_input(2)?);
    lhs.extents::<2>()?;
    let columns = rhs.extents::<2>()?[product.channel_axis(&rhs)];
    let is_bias = |addend: &Value| beta == 1.0 && (addend.shape() == [columns] || addend.shape() == [1, columns]);
    if alpha == 1.0 && addend.as_ref().is_none_or(is_bias) {
        return whole_node(node, product);
    }
    let sums = in_floats(node, product, None)?;
    let builder = node.builder();
    let scaled = builder.binary_with(Binary::Mul, &sums, alpha.into())?;
    let Some(addend) = addend else { return Ok(scaled) };
    let scaled_addend = builder.binary_with(Binary::Mul, &addend, beta.into())?;
    let result = builder.binary(Binary::Add, &scaled, &scaled_addend)?;
    if result.ty == sums.ty { Ok(result) } else { Err(format!("cannot add {} to a product of {}", addend.ty, sums.ty)) }
}

/// A node that is nothing but a product and perhaps a bias.
fn whole_node(node: &mut Node, product: Product) -> Result<Value> {
    let bias = node.input_name(2).map(|_| node.float_input(2)).transpose()?;
    let result = in_floats(node, product, bias)?;
    offer_integer_product(node, product);
    Ok(result)
}

fn in_floats(node: &mut Node, product: Product, bias: Option<Value>) -> Result<Value> {
    let (lhs, rhs) = (node.float_input(0)?, node.float_input(1)?);
    let arithmetic = Arithmetic { zero_points: ZeroPoints::default(), bias, stages: Vec::new(), dtype: lhs.dtype() };
    product.emit(node.builder(), [&lhs, &rhs], arithmetic)
}
