//! Operands that may be held as integers, and the grids that turn those into reals.

use super::Node;
use crate::builder::{Builder, Result, Term, Value};
use merlin_buffer::generic::{Affine, Binary, Unary};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// Reals, or integers or 8-bit floats on a grid.
#[derive(Clone)]
pub struct Operand {
    pub values: Value,
    pub grid: Option<Grid>,
}

/// A scale and a zero point that broadcast over a tensor. Either may be known only at run time.
#[derive(Clone)]
pub struct Grid {
    pub scale: Value,
    pub zero_point: Value,
}

impl From<Value> for Operand {
    fn from(values: Value) -> Self {
        Self { values, grid: None }
    }
}

impl Operand {
    /// An input of the node, as the integers behind it if it was dequantised.
    pub fn of_input(node: &mut Node, index: usize) -> Result<Self> {
        let reals = node.input(index)?;
        Ok(node.scope.dequantized.get(&reals.name).cloned().unwrap_or_else(|| reals.into()))
    }

    pub fn on_grid(values: Value, grid: Grid) -> Result<Self> {
        if grid.zero_point.dtype() != values.dtype() {
            return Err(format!("the zero point is {}, but the input is {}", grid.zero_point.dtype(), values.ty));
        }
        Ok(Self { values, grid: Some(grid) })
    }

    pub fn shape(&self) -> &[usize] {
        self.values.shape()
    }

    pub fn reals(&self, builder: &mut Builder) -> Result<Value> {
        let Some(grid @ Grid { scale, zero_point }) = &self.grid else { return Ok(self.values.clone()) };
        let centred = grid.is_centred(builder);
        builder.formula([&self.values, scale, zero_point], |[steps, factor, zero_point]| {
            let steps = if centred { steps } else { steps.cast(DType::I32) - zero_point.cast(DType::I32) };
            (steps.cast(DType::F32) * factor.cast(DType::F32)).cast(scale.dtype())
        })
    }

    pub fn times(mut self, builder: &mut Builder, factor: f32) -> Result<Self> {
        if factor != 1.0 {
            let scaled = self.grid.as_mut().map_or(&mut self.values, |grid| &mut grid.scale);
            if !scaled.dtype().is_float() && factor.fract() != 0.0 {
                return Err(format!("cannot scale the integers {} by {factor}; cast them to floats first", scaled.ty));
            }
            *scaled = builder.binary_with(Binary::Mul, scaled, factor.into())?;
        }
        Ok(self)
    }

    pub fn transpose(&self, builder: &mut Builder, order: &[usize]) -> Result<Self> {
        let values = builder.transpose(&self.values, order)?;
        self.moved(builder, values, |builder, parameter| builder.transpose(parameter, order))
    }

    pub fn view(&self, builder: &mut Builder, shape: &[usize]) -> Result<Self> {
        let values = builder.view(&self.values, shape)?;
        self.moved(builder, values, |builder, parameter| regroup(builder, parameter, self.shape(), shape))
    }

    /// `follow` moves a parameter that varies, which it gets at the rank of the values, as they were moved.
    fn moved(
        &self,
        builder: &mut Builder,
        values: Value,
        follow: impl Fn(&mut Builder, &Value) -> Result<Value>,
    ) -> Result<Self> {
        let Some(grid) = &self.grid else { return Ok(values.into()) };
        let [scale, zero_point] = [&grid.scale, &grid.zero_point].map(|parameter| {
            if parameter.ty.elements() == 1 {
                return builder.view(parameter, &[]);
            }
            let units = vec![1; self.values.rank().saturating_sub(parameter.rank())];
            let parameter = builder.view(parameter, &[&units, parameter.shape()].concat())?;
            follow(builder, &parameter)
        });
        Ok(Self { values, grid: Some(Grid { scale: scale?, zero_point: zero_point? }) })
    }
}

impl Grid {
    /// The inputs at these positions, each one value or a list. An absent scale is 1, and zero point 0 of `dtype`.
    pub fn read(node: &mut Node, scale: Option<usize>, zero_point: usize, dtype: DType) -> Result<Self> {
        let scale = match scale {
            Some(index) => node.float_input(index)?,
            None => filled(node.builder(), &[], DType::F32, 1),
        };
        let zero_point = match node.input_name(zero_point) {
            Some(_) => node.input(zero_point)?,
            None => filled(node.builder(), &[], dtype, 0),
        };
        let (dtype, grid) = (zero_point.dtype(), Self { scale, zero_point });
        let takes_floats = matches!(&node.proto.op_type[..], "QuantizeLinear" | "DequantizeLinear");
        match dtype {
            DType::I8 | DType::U8 | DType::I16 | DType::U16 | DType::I32 => {}
            DType::F8E4M3 | DType::F8E5M2 if takes_floats && grid.is_centred(node.builder()) => {}
            DType::F8E4M3 | DType::F8E5M2 if takes_floats => {
                return Err(format!("'{}' must be a constant 0, as the zero point of {dtype}", grid.zero_point.name));
            }
            _ => return Err(format!("quantised values cannot be of type {dtype}")),
        }
        grid.each(node.builder(), |_, parameter| Ok(parameter.clone()))
    }

    /// Lays lists of parameters along an axis of `values`. Those with more axes must broadcast as they are.
    pub fn along(&self, builder: &mut Builder, values: &Value, axis: usize) -> Result<Self> {
        self.each(builder, |builder, parameter| match *parameter.shape() {
            [count] if values.shape().get(axis) == Some(&count) => {
                builder.view(parameter, &[vec![count], vec![1; values.rank() - axis - 1]].concat())
            }
            [count] => Err(format!("{count} scales do not fit axis {axis} of {}", values.ty)),
            _ if spreads_over(parameter.shape(), values.shape()) => Ok(parameter.clone()),
            _ => Err(format!("the scale or zero point {} does not fit {}", parameter.ty, values.ty)),
        })
    }

    /// Changes the parameters that vary, and makes the others scalars.
    pub fn each(&self, builder: &mut Builder, change: impl Fn(&mut Builder, &Value) -> Result<Value>) -> Result<Self> {
        let [scale, zero_point] = [&self.scale, &self.zero_point].map(|parameter| match parameter.ty.elements() {
            1 => builder.view(parameter, &[]),
            _ => change(builder, parameter),
        });
        Ok(Self { scale: scale?, zero_point: zero_point? })
    }

    pub fn is_uniform(&self) -> bool {
        self.scale.ty.elements() == 1 && self.zero_point.ty.elements() == 1
    }

    pub fn is_centred(&self, builder: &mut Builder) -> bool {
        builder.fold(&self.zero_point).is_some_and(|zeros| zeros.values().all(|zero| zero.as_f64() == 0.0))
    }

    pub fn quantize(&self, builder: &mut Builder, reals: &Value) -> Result<Value> {
        // Spelt as an i8 with a bit flipped, a u8 lowers to the very commands that an i8 does.
        if let Some(zeros) = builder.fold(&self.zero_point).filter(|zeros| zeros.dtype() == DType::U8) {
            let signed = Tensor::from_fn(TensorType::new(zeros.shape(), DType::I8), |at| {
                Scalar::Int(zeros.get(at).as_i64() + i64::from(i8::MIN))
            });
            let signed = Self { scale: self.scale.clone(), zero_point: builder.unnamed_constant(signed) };
            return signed.quantize_then(builder, reals, |steps| steps.unsigned());
        }
        self.quantize_then(builder, reals, |steps| steps)
    }

    fn quantize_then(&self, builder: &mut Builder, reals: &Value, finish: fn(Term) -> Term) -> Result<Value> {
        let centred = self.is_centred(builder);
        builder.formula([reals, &self.scale, &self.zero_point], |[real, divisor, zero_point]| {
            let steps = (real.cast(self.scale.dtype()) / divisor).unary(Unary::RoundEven);
            let steps = if centred { steps } else { steps.cast(DType::F32) + zero_point.cast(DType::F32) };
            finish(steps.cast(self.zero_point.dtype()))
        })
    }
}

pub fn filled(builder: &mut Builder, shape: &[usize], dtype: DType, value: i64) -> Value {
    builder.unnamed_constant(Tensor::from_fn(TensorType::new(shape, dtype), |_| Scalar::Int(value)))
}

/// Whether `shape` broadcasts to `whole` without enlarging it.
pub fn spreads_over(shape: &[usize], whole: &[usize]) -> bool {
    let fits = |(&extent, &whole): (&usize, &usize)| extent == 1 || extent == whole;
    shape.len() <= whole.len() && shape.iter().rev().zip(whole.iter().rev()).all(fits)
}

/// Repeats a value over a shape that it [`spreads_over`].
pub fn spread(builder: &mut Builder, value: &Value, shape: &[usize]) -> Result<Value> {
    if value.ty.elements() == shape.iter().product::<usize>() {
        return builder.view(value, shape);
    }
    let axes = value.shape().iter().zip(shape.len() - value.rank()..);
    let at = axes.map(|(&extent, axis)| if extent == 1 { Affine::constant(0) } else { Affine::of_loop(axis) });
    builder.read_at(value, shape, at.collect())
}

/// A parameter of a tensor that is reshaped, repeated over the fewest new axes that cover those along which it varies.
fn regroup(builder: &mut Builder, parameter: &Value, old: &[usize], new: &[usize]) -> Result<Value> {
    let size = |axes: &[usize]| axes.iter().product::<usize>();
    let first = parameter.shape().iter().position(|&extent| extent > 1).unwrap_or(0);
    let end = parameter.shape().iter().rposition(|&extent| extent > 1).map_or(0, |last| last + 1);
    let (outer, inner) = (size(&old[..first]), size(&old[end..]));
    let from = (0..=new.len()).rfind(|&axis| outer % size(&new[..axis]) == 0).unwrap_or(0);
    let to = (from..=new.len()).find(|&axis| inner % size(&new[axis..]) == 0).unwrap_or(new.len());

    let varying = builder.view(parameter, &parameter.shape()[first..end])?;
    let dense = spread(builder, &varying, &old[first..end])?;
    let count = dense.ty.elements();
    let column = builder.view(&dense, &[count, 1])?;
    let repeated = spread(builder, &column, &[outer / size(&new[..from]), count, inner / size(&new[to..])])?;
    builder.view(&repeated, &[&new[from..to], &vec![1; new.len() - to]].concat())
}
