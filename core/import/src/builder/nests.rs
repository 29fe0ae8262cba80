//! Values that are generic loop nests: maps, transposes and sums.

use super::{Builder, Result, Value, check_same_dtype};
use merlin_buffer::generic::{Affine, Binary};
use merlin_buffer::{DType, Scalar};

impl Builder {
    pub fn binary(&mut self, op: Binary, lhs: &Value, rhs: &Value) -> Result<Value> {
        check_same_dtype(lhs, rhs)?;
        self.formula([lhs, rhs], |[lhs, rhs]| lhs.binary(op, rhs))
    }

    /// `op` with a fixed right operand, which is first converted to the value's type.
    pub fn binary_with(&mut self, op: Binary, lhs: &Value, rhs: f64) -> Result<Value> {
        self.formula([lhs], |[lhs]| lhs.binary(op, rhs))
    }

    pub fn cast(&mut self, value: &Value, dtype: DType) -> Result<Value> {
        if value.dtype() == dtype { Ok(value.clone()) } else { self.formula([value], |[x]| x.cast(dtype)) }
    }

    /// Axis `i` of the result is axis `order[i]` of the value.
    pub fn transpose(&mut self, value: &Value, order: &[usize]) -> Result<Value> {
        let mut loops: Vec<usize> = (0..order.len()).collect();
        loops.sort_by_key(|&index| order[index]);
        if !loops.iter().map(|&index| order[index]).eq(0..value.rank()) {
            return Err(format!("{order:?} is not an order of the axes of {}", value.ty));
        }
        let shape: Vec<usize> = order.iter().map(|&axis| value.shape()[axis]).collect();
        self.read_at(value, &shape, loops.into_iter().map(Affine::of_loop).collect())
    }

    /// Adds up, in order, over all axes after the first `kept`. Floats give f32 at least: 16 bits soon stop growing.
    pub fn sum_trailing(&mut self, value: &Value, kept: usize) -> Result<Value> {
        let dtype = if value.dtype().is_float() { value.dtype().of_sums() } else { value.dtype() };
        let value = self.cast(value, dtype)?;
        let (shape, reduce) = value.shape().split_at(kept);
        self.iterate(shape, reduce, [(dtype, Scalar::Int(0))], |nest, [so_far]| {
            [so_far + nest.read(&value, Affine::identity(value.rank()), None)]
        })
    }
}

/// The shape that two shapes broadcast to.
pub fn broadcast(first: &[usize], second: &[usize]) -> Result<Vec<usize>> {
    let rank = first.len().max(second.len());
    let extent = |shape: &[usize], axis: usize| (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis]);
    let common = |axis| match (extent(first, axis), extent(second, axis)) {
        (1, extent) | (extent, 1) => Ok(extent),
        (one, other) if one == other => Ok(one),
        _ => Err(format!("the shapes {first:?} and {second:?} do not broadcast together")),
    };
    (0..rank).map(common).collect()
}

/// The shape that all the operands broadcast to.
pub fn common_shape(operands: &[&Value]) -> Result<Vec<usize>> {
    operands.iter().try_fold(Vec::new(), |shape, operand| broadcast(&shape, operand.shape()))
}
