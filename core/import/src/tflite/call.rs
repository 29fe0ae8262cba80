//! One operator as its translation sees it, and the ways from there to ONNX's operators.

use super::schema::{Table, Tensor};
use crate::builder::{Builder, Result, Value};
use crate::onnx::proto::Attribute;
use crate::onnx::{self, Operand};
use merlin_buffer::{DType, Scalar, TensorType};

/// The longest list of sizes or axes.
const MOST_LISTED: usize = 1 << 16;

/// A value, and the tensor that says what it stands for.
#[derive(Clone)]
pub struct Held<'m> {
    pub value: Value,
    pub tensor: &'m Tensor,
}

pub struct Call<'c, 'm> {
    pub builder: &'c mut Builder,
    pub inputs: Vec<Option<Held<'m>>>,
    /// The first, and how many there are.
    pub output: &'m Tensor,
    pub results: usize,
    pub options: Table<'m>,
    /// The results after the first, which the translation returns.
    pub further: Vec<Value>,
}

impl<'m> Call<'_, 'm> {
    pub fn optional(&self, index: usize) -> Option<Held<'m>> {
        self.inputs.get(index).cloned().flatten().filter(|held| held.value.ty.elements() > 0)
    }

    pub fn held(&self, index: usize) -> Result<Held<'m>> {
        self.optional(index).ok_or_else(|| format!("input {index} is missing or empty"))
    }

    /// An input as it is stored, whatever its grid.
    pub fn input(&self, index: usize) -> Result<Value> {
        Ok(self.held(index)?.value)
    }

    pub fn operand(&mut self, index: usize) -> Result<Operand> {
        let Held { value, tensor } = self.held(index)?;
        Ok(Operand { grid: tensor.grid(self.builder, &value.ty)?, values: value })
    }

    pub fn reals(&mut self, index: usize) -> Result<Value> {
        self.operand(index)?.reals(self.builder)
    }

    /// An input whose integers are needed now.
    pub fn ints(&mut self, index: usize) -> Result<Vec<i64>> {
        let Some(Held { value, .. }) = self.inputs.get(index).cloned().flatten() else {
            return Err(format!("input {index} is missing"));
        };
        let is_list = value.ty.elements() <= MOST_LISTED && !value.dtype().is_float();
        let constant = is_list.then(|| self.builder.fold(&value)).flatten();
        let constant = constant.ok_or_else(|| {
            format!("'{}' must be a constant list of up to {MOST_LISTED} integers; fix it when converting", value.name)
        })?;
        // No size or position is larger, and arithmetic on these cannot overflow.
        Ok(constant.values().map(|it| it.as_i64().clamp(i32::MIN.into(), i32::MAX.into())).collect())
    }

    pub fn int(&mut self, index: usize) -> Result<i64> {
        let [only] = self.ints(index)?[..] else { return Err(format!("input {index} must be one integer")) };
        Ok(only)
    }

    pub fn list(&mut self, values: &[i64]) -> Value {
        let ty = TensorType::new([values.len()], DType::I64);
        self.builder.unnamed_constant(merlin_buffer::Tensor::from_fn(ty, |at| Scalar::Int(values[at])))
    }

    /// An option that must be at least 1.
    pub fn count(&self, slot: usize, default: i32) -> Result<usize> {
        let count = self.options.optional(slot)?.unwrap_or(default);
        usize::try_from(count)
            .ok()
            .filter(|&count| count > 0)
            .ok_or_else(|| format!("an option that must be positive is {count}"))
    }

    /// An ONNX operator of these values.
    pub fn onnx(&mut self, op_type: &str, values: &[&Value], attributes: &[Attribute]) -> Result<Value> {
        let operands = Vec::from_iter(values.iter().map(|&value| Some(value.clone().into())));
        onnx::apply(self.builder, (op_type, attributes), &operands, None)
    }

    /// An ONNX operator of the inputs as they are stored.
    pub fn on_stored(&mut self, op_type: &str, attributes: &[Attribute]) -> Result<Value> {
        let values = (0..self.inputs.len().max(1)).map(|index| self.input(index)).collect::<Result<Vec<_>>>()?;
        self.onnx(op_type, &Vec::from_iter(&values), attributes)
    }

    /// An ONNX operator of what the inputs stand for, on the output's grid.
    pub fn on_reals(&mut self, op_type: &str, attributes: &[Attribute]) -> Result<Value> {
        let operands =
            (0..self.inputs.len().max(1)).map(|index| self.operand(index).map(Some)).collect::<Result<Vec<_>>>()?;
        let grid = self.output.grid(self.builder, &TensorType::new([], self.output.dtype()?))?;
        onnx::apply(self.builder, (op_type, attributes), &operands, grid.as_ref())
    }

    /// The first of several results.
    pub fn several(&mut self, mut values: Vec<Value>) -> Result<Value> {
        self.further = values.split_off(values.len().min(1));
        values.pop().ok_or_else(|| "it gives no output".into())
    }
}

/// One of `0..rank`, from the end if it is negative.
pub fn axis(axis: impl Into<i64>, rank: usize) -> Result<usize> {
    let axis = axis.into();
    let from_start = usize::try_from(if axis < 0 { axis + rank as i64 } else { axis }).ok();
    from_start.filter(|&axis| axis < rank).ok_or_else(|| format!("there is no axis {axis} among {rank}"))
}

pub fn sizes(listed: &[i64]) -> Result<Vec<usize>> {
    listed.iter().map(|&size| usize::try_from(size).map_err(|_| format!("{listed:?} must not be negative"))).collect()
}
