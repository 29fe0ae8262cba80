//! Upstream's `quant_ext` ops, which stand for PyTorch's decomposed quantisation.

use super::interpreter::{Interpreter, Item};
use super::module::integer;
use super::types;
use crate::builder::{Result, Value};
use merlin_buffer::DType;
use merlin_buffer::generic::{Binary, Unary};
use merlin_mlir::Operation;

#[derive(Clone, Copy, PartialEq)]
pub enum Per {
    Tensor,
    Channel,
    Group,
}

/// `(x - zero point) * scale`, in the type of the scale.
pub fn dequantize(this: &mut Interpreter, op: &Operation, x: &[Item], per: Per) -> Result<Vec<Item>> {
    let ([integers, scale, zero_point], dtype) = operands(this, op, x, per)?;
    if integers.dtype().is_float() || !dtype.is_float() {
        return Err(format!("cannot dequantise {} to {dtype}", integers.ty));
    }
    // MLIR's integers have no sign, so only their limits tell.
    let is_unsigned = integers.dtype() == DType::I8 && integer(op, "quant_max").is_ok_and(|most| most > 127);
    let reals = this.builder.formula([&integers, &scale, &zero_point], |[x, scale, zero_point]| {
        let x = if is_unsigned { x.bitcast(DType::U8) } else { x };
        ((x.cast(scale.dtype()) - zero_point.cast(scale.dtype())) * scale).cast(dtype)
    })?;
    Ok(vec![Item::Tensor(reals)])
}

/// `clamp(round_even(x * (1 / scale)) + zero point)`. PyTorch multiplies by the reciprocal, which rounds unlike a division.
pub fn quantize(this: &mut Interpreter, op: &Operation, x: &[Item], per: Per) -> Result<Vec<Item>> {
    let ([reals, scale, zero_point], dtype) = operands(this, op, x, per)?;
    let (least, most) = dtype.range().ok_or_else(|| format!("cannot quantise to {dtype}"))?;
    let [least, most] = [integer(op, "quant_min").unwrap_or(least), integer(op, "quant_max").unwrap_or(most)];
    let inverse = this.builder.formula([&scale], |[scale]| scale.recip())?;
    let integers = this.builder.formula([&reals, &inverse, &zero_point], |[x, inverse, zero_point]| {
        let steps = (x.cast(inverse.dtype()) * inverse).unary(Unary::RoundEven) + zero_point.cast(inverse.dtype());
        steps.max(least as f64).min(most as f64).cast(DType::I64).cast(dtype)
    })?;
    Ok(vec![Item::Tensor(integers)])
}

/// The values, then their scale and zero point shaped to broadcast over them, and the type of the result.
fn operands(this: &mut Interpreter, op: &Operation, x: &[Item], per: Per) -> Result<([Value; 3], DType)> {
    let ([values, scale, zero_point], [result]) = (x, &op.result_types[..]) else {
        return Err("it must take values, a scale and a zero point, and have one result".into());
    };
    let values = this.tensor(values)?;
    types::check_shape(result, values.shape())?;
    let [scale, zero_point] = [scale, zero_point].map(|parameter| {
        let parameter = this.tensor(parameter)?;
        if per == Per::Tensor {
            return this.builder.view(&parameter, &[]);
        }
        let (given, rank) = (integer(op, "axis")?, values.rank());
        let axis =
            usize::try_from(if given < 0 { given + rank as i64 } else { given }).ok().filter(|&axis| axis < rank);
        let axis = axis.ok_or_else(|| format!("{} has no axis {given}", values.ty))?;
        if per == Per::Channel {
            return this.builder.view(&parameter, &[vec![values.shape()[axis]], vec![1; rank - axis - 1]].concat());
        }
        let size = usize::try_from(integer(op, "group_size")?)
            .ok()
            .filter(|&size| size > 0)
            .ok_or("its group size is not positive")?;
        let mut groups = values.shape().to_vec();
        groups[axis] = groups[axis].div_ceil(size);
        let parameter = this.builder.view(&parameter, &groups)?;
        this.builder.tabulate(values.shape(), |nest| {
            let mut at = Vec::from_iter((0..rank).map(|axis| nest.index(axis)));
            at[axis] = at[axis].binary(Binary::Div, size as f64);
            nest.look_up(&parameter, &at)
        })
    });
    let scale = scale?;
    if !scale.dtype().is_float() {
        return Err(format!("its scale must be float, not {}", scale.ty));
    }
    Ok(([values, scale, zero_point?], types::dtype(result)?))
}
