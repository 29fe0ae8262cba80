//! Bilinear upsampling of dequantised values by whole factors: repeat each pixel, then blur with small whole weights.

use super::Node;
use super::byte_sums::{first_operand, fractions, product};
use super::indexing::positions;
use super::layout::tabulated;
use super::operand::Operand;
use super::products::{Product, offer};
use crate::builder::{Result, Value};
use merlin_buffer::generic::{Body, Expr};
use merlin_buffer::op::Window;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// The window grows with the factors, and beyond this costs more than floats do.
const MOST_FACTOR: usize = 8;
/// Bounds the weights.
const MOST_CHANNELS: usize = 1 << 14;

/// Along one axis: a box as wide as a repeated pixel, which turns the steps between pixels into ramps.
struct Blur {
    weights: Vec<i64>,
    /// How many of them lie before the result's own position.
    before: usize,
}

impl Blur {
    fn of(factor: usize, rule: &str) -> Option<Self> {
        let is_centred = matches!(rule, "half_pixel" | "half_pixel_symmetric" | "pytorch_half_pixel");
        if factor > MOST_FACTOR || !is_centred && rule != "asymmetric" {
            return None;
        }
        // A centred box of even width covers half of the cell at each end.
        let halves = is_centred && factor.is_multiple_of(2);
        let weights = if halves { [vec![1], vec![2; factor - 1], vec![1]].concat() } else { vec![1; factor] };
        Some(Self { weights, before: if is_centred { factor / 2 } else { 0 } })
    }
}

/// `rule` is the node's `coordinate_transformation_mode`, and its first input an image.
pub fn bilinear(node: &mut Node, factors: [usize; 2], rule: &str) -> Result<Option<Value>> {
    let ([Some(down), Some(across)], Some(Operand { values, grid })) =
        (factors.map(|factor| Blur::of(factor, rule)), first_operand(node)?)
    else {
        return Ok(None);
    };
    let (mut shape, mut body) = (values.shape().to_vec(), Body::default());
    if shape[1] > MOST_CHANNELS {
        return Ok(None);
    }
    let mut at = positions(&mut body, 0..4);
    for (axis, blur) in [(2, &down), (3, &across)] {
        let (factor, last) = (factors[axis - 2], shape[axis] - 1);
        shape[axis] = shape[axis] * factor + blur.weights.len() - 1;
        let source = |x: usize| (x.saturating_sub(blur.before) / factor).min(last) as i64;
        at[axis] = tabulated(node.builder(), &mut body, axis, shape[axis], source)?;
    }
    let element = body.push(values.dtype(), Expr::Lookup { tensor: values.name, at });
    let repeated = Operand { values: node.builder().generate(&shape, body.yielding(element))?, grid };

    let [rows, columns] = [down.weights.len(), across.weights.len()];
    let weights = Tensor::from_fn(TensorType::new([shape[1], 1, rows, columns], DType::I8), |at| {
        Scalar::Int(down.weights[at / columns % rows] * across.weights[at % columns])
    });
    let total: i64 = [down, across].iter().map(|blur| blur.weights.iter().sum::<i64>()).product();
    let weights = node.builder().unnamed_constant(weights);
    let operands = [repeated, fractions(node.builder(), weights, total as usize)];
    let blur = Product::Conv { window: Window::dense([rows, columns]), groups: shape[1], depth: None };
    let Some(blurred) = product(node, blur, operands)? else { return Ok(None) };
    let reals = blurred.reals(node.builder())?;
    offer(node, Some(blurred));
    Ok(Some(reals))
}
