//! `QuantizeLinear`, `DequantizeLinear`, and the products between them that run in integers.
//!
//! Every node is first translated literally. When a `QuantizeLinear` ends a quantised product, it emits the
//! integer form instead, and the float form is dropped for want of a reader.

use super::Node;
use super::products::Product;
use crate::builder::{Arithmetic, Builder, Result, Value};
use crate::onnx::tensors;
use merlin_buffer::generic::{Binary, Unary};
use merlin_buffer::op::{Stage, ZeroPoints};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// Integers, with the constants that turn them into reals.
#[derive(Clone)]
pub struct Quantized {
    integers: Value,
    grid: Grid,
}

/// A scale and a zero point for the whole tensor, or one of each for every position along `axis`.
#[derive(Clone)]
struct Grid {
    scales: Vec<f32>,
    zero_points: Vec<i32>,
    axis: Option<usize>,
}

/// A product of quantised operands, waiting to learn how its result is quantised.
pub struct IntegerProduct<'g> {
    layer: &'g str,
    product: Product,
    operands: [Value; 2],
    zero_points: ZeroPoints,
    bias: Option<Value>,
    /// What one unit of the integer sums is worth, in all channels or in each.
    scales: Vec<f32>,
}

/// The second and third operands of either operator, shaped to broadcast over the first.
struct Parameters {
    scale: Value,
    zero_point: Value,
    axis: Option<usize>,
}

pub fn dequantize(node: &mut Node) -> Result<Value> {
    let integers = node.input(0)?;
    let parameters = Parameters::read(node, &integers, integers.dtype())?;
    if parameters.zero_point.dtype() != integers.dtype() {
        return Err(format!("the zero point is {}, but the input is {}", parameters.zero_point.dtype(), integers.ty));
    }
    if let Some(grid) = parameters.grid(node.builder()) {
        node.scope.dequantized.insert(node.output_name(), Quantized { integers: integers.clone(), grid });
    }
    let centred = parameters.is_centred(node.builder());
    let Parameters { scale, zero_point, .. } = parameters;
    node.builder().map([&integers, &scale, &zero_point], |body, [mut steps, factor, zero_point]| {
        if !centred {
            let [integer, zero_point] = [steps, zero_point].map(|integer| body.cast(DType::I32, integer));
            steps = body.binary(Binary::Sub, integer, zero_point);
        }
        let [steps, factor] = [steps, factor].map(|operand| body.cast(DType::F32, operand));
        let real = body.binary(Binary::Mul, steps, factor);
        body.cast(scale.dtype(), real)
    })
}

pub fn quantize(node: &mut Node) -> Result<Value> {
    let reals = node.input(0)?;
    let stated = Some(node.int("output_dtype", 0)?).filter(|&code| code != 0).map(tensors::dtype).transpose()?;
    let parameters = Parameters::read(node, &reals, stated.unwrap_or(DType::U8))?;
    let dtype = parameters.zero_point.dtype();
    if stated.is_some_and(|stated| stated != dtype) {
        return Err(format!("attribute 'output_dtype' differs from the zero point's type, {dtype}"));
    }
    let grid = parameters.grid(node.builder()).filter(|grid| grid.axis.is_none() && dtype.size() == 1);
    let product = node.input_name(0).and_then(|name| node.scope.integer_products.remove(name));
    if let (Some(product), Some(grid)) = (product, grid) {
        return product.emit(node.builder(), &grid, dtype);
    }
    let centred = parameters.is_centred(node.builder());
    let Parameters { scale, zero_point, .. } = parameters;
    node.builder().map([&reals, &scale, &zero_point], |body, [real, divisor, zero_point]| {
        let real = body.cast(scale.dtype(), real);
        let quotient = body.binary(Binary::Div, real, divisor);
        let mut steps = body.unary(Unary::RoundEven, quotient);
        if !centred {
            let [rounded, zero_point] = [steps, zero_point].map(|operand| body.cast(DType::F32, operand));
            steps = body.binary(Binary::Add, rounded, zero_point);
        }
        body.cast(dtype, steps)
    })
}

/// Notes that the node can run in integers, if its operands allow that and nothing else reads its floats.
pub fn offer_integer_product(node: &mut Node, product: Product) {
    let output = node.output_name();
    if let Some(product) = IntegerProduct::of(node, product).filter(|_| node.scope.readers(output) == 1) {
        node.scope.integer_products.insert(output, product);
    }
}

impl<'g> IntegerProduct<'g> {
    fn of(node: &Node<'_, 'g>, product: Product) -> Option<Self> {
        let quantized = |index| node.scope.dequantized.get(node.input_name(index)?);
        let narrow = |index| quantized(index).filter(|operand| operand.integers.dtype().size() == 1);
        let (lhs, rhs) = (narrow(0)?, narrow(1)?);
        if lhs.grid.axis.is_some() || rhs.grid.axis.is_some_and(|axis| axis != product.channel_axis(&rhs.integers)) {
            return None;
        }
        let scales: Vec<f32> = rhs.grid.scales.iter().map(|scale| lhs.grid.scales[0] * scale).collect();
        let bias = match node.input_name(2) {
            Some(_) => Some(quantized(2).filter(|bias| bias.grid.counts_in(&scales))?.integers.clone()),
            None => None,
        };
        let rhs_zero_points = match rhs.grid.zero_points.as_slice() {
            all if all.iter().all(|&zero_point| zero_point == 0) => Vec::new(),
            all => all.to_vec(),
        };
        let zero_points = ZeroPoints { lhs: lhs.grid.zero_points[0], rhs: rhs_zero_points };
        let operands = [lhs.integers.clone(), rhs.integers.clone()];
        Some(Self { layer: node.proto.label(), product, operands, zero_points, bias, scales })
    }

    fn emit(self, builder: &mut Builder, output: &Grid, dtype: DType) -> Result<Value> {
        // The order of these f32 operations, (input * weight) / output, is onnxruntime's.
        let scale = Stage::Scale(self.scales.iter().map(|scale| scale / output.scales[0]).collect());
        let offset = Some(output.zero_points[0]).filter(|&offset| offset != 0).map(Stage::Offset);
        let stages = [scale].into_iter().chain(offset).collect();
        builder.begin_layer(self.layer);
        let arithmetic = Arithmetic { zero_points: self.zero_points, bias: self.bias, stages, dtype };
        self.product.emit(builder, self.operands.each_ref(), arithmetic)
    }
}

impl Grid {
    /// Whether integers on this grid can be added as they are to sums whose units are `scales`.
    fn counts_in(&self, scales: &[f32]) -> bool {
        // A quantiser may compute the bias's scale in f64 and round it differently.
        let agree = |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() <= 4.0 * f32::EPSILON * theirs.abs();
        let channels = self.scales.len().max(scales.len());
        self.zero_points.iter().all(|&zero_point| zero_point == 0)
            && self.scales.iter().cycle().zip(scales.iter().cycle()).take(channels).all(agree)
    }
}

impl Parameters {
    /// Without a zero point, it is a zero of `default_dtype`.
    fn read(node: &mut Node, input: &Value, default_dtype: DType) -> Result<Self> {
        if node.int("block_size", 0)? != 0 {
            return Err("blocked quantisation is not supported; quantise per tensor or per channel".into());
        }
        let scale = node.float_input(1)?;
        let zero_point = node.optional_input(2)?.unwrap_or_else(|| {
            let zeros = Tensor::from_fn(TensorType::new(scale.shape(), default_dtype), |_| Scalar::Int(0));
            node.builder().unnamed_constant(zeros)
        });
        if !matches!(zero_point.dtype(), DType::I8 | DType::U8 | DType::I16 | DType::U16 | DType::I32) {
            return Err(format!("quantised values cannot be of type {}", zero_point.dtype()));
        }
        let count = scale.ty.elements();
        if zero_point.ty.elements() != count {
            return Err(format!("the scale is {}, but the zero point is {}", scale.ty, zero_point.ty));
        }
        let axis = (count > 1).then(|| node.axis("axis", 1, input.rank(), input.rank())).transpose()?;
        let shape = match axis {
            Some(axis) if input.shape()[axis] != count => {
                return Err(format!("{count} scales do not fit axis {axis} of {}", input.ty));
            }
            Some(axis) => [vec![count], vec![1; input.rank() - axis - 1]].concat(),
            None => Vec::new(),
        };
        let builder = node.builder();
        Ok(Self { scale: builder.view(&scale, &shape)?, zero_point: builder.view(&zero_point, &shape)?, axis })
    }

    fn is_centred(&self, builder: &Builder) -> bool {
        builder.constant_value(&self.zero_point).is_some_and(|zeros| zeros.values().all(|zero| zero.as_i64() == 0))
    }

    /// `None` unless both are constants, and the scales are positive f32 numbers.
    fn grid(&self, builder: &Builder) -> Option<Grid> {
        let scales = builder.constant_value(&self.scale).filter(|scales| scales.dtype() == DType::F32)?;
        let scales: Vec<f32> = scales.values().map(|scale| scale.as_f64() as f32).collect();
        let zero_points = builder.constant_value(&self.zero_point)?.values().map(|zero| zero.as_i64() as i32).collect();
        let usable = scales.iter().all(|&scale| scale.is_finite() && scale > 0.0);
        usable.then_some(Grid { scales, zero_points, axis: self.axis })
    }
}
