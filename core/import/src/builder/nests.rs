//! Values that are generic loop nests: maps, transposes and sums.

use super::{Builder, Result, Value, check_same_dtype};
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId};
use merlin_buffer::{DType, Op, Scalar, TensorType};

impl Builder {
    /// Applies `element` to the elements of operands that broadcast together, as numpy's do.
    pub fn map<const N: usize>(
        &mut self,
        operands: [&Value; N],
        element: impl FnOnce(&mut Body, [NodeId; N]) -> NodeId,
    ) -> Result<Value> {
        let shape = common_shape(&operands)?;
        let mut body = Body::default();
        let reads = operands
            .map(|operand| body.read(operand.dtype(), &operand.name, broadcast_read(operand, &shape, |axis| axis)));
        let result = element(&mut body, reads);
        let ty = TensorType::new(shape, body.dtype(result));
        self.push(Op::Generic(Generic::map(body.yielding(result))), ty)
    }

    pub fn binary(&mut self, op: Binary, lhs: &Value, rhs: &Value) -> Result<Value> {
        check_same_dtype(lhs, rhs)?;
        self.map([lhs, rhs], |body, [lhs, rhs]| body.binary(op, lhs, rhs))
    }

    /// `op` with a fixed right operand, which is first converted to the value's type.
    pub fn binary_with(&mut self, op: Binary, lhs: &Value, rhs: f64) -> Result<Value> {
        let rhs = Scalar::Float(rhs).cast(lhs.dtype());
        self.map([lhs], |body, [lhs]| {
            let rhs = body.constant(body.dtype(lhs), rhs);
            body.binary(op, lhs, rhs)
        })
    }

    pub fn cast(&mut self, value: &Value, dtype: DType) -> Result<Value> {
        if value.dtype() == dtype { Ok(value.clone()) } else { self.map([value], |body, [x]| body.cast(dtype, x)) }
    }

    /// Axis `i` of the result is axis `order[i]` of the value.
    pub fn transpose(&mut self, value: &Value, order: &[usize]) -> Result<Value> {
        let mut loops: Vec<usize> = (0..order.len()).collect();
        loops.sort_by_key(|&index| order[index]);
        if !loops.iter().map(|&index| order[index]).eq(0..value.rank()) {
            return Err(format!("{order:?} is not an order of the axes of {}", value.ty));
        }
        let mut body = Body::default();
        let element = body.read(value.dtype(), &value.name, loops.into_iter().map(Affine::of_loop).collect());
        let shape: Vec<usize> = order.iter().map(|&axis| value.shape()[axis]).collect();
        self.push(Op::Generic(Generic::map(body.yielding(element))), TensorType::new(shape, value.dtype()))
    }

    /// Adds up, in order, over all axes after the first `kept`. Floats give f32 at least: 16 bits soon stop growing.
    pub fn sum_trailing(&mut self, value: &Value, kept: usize) -> Result<Value> {
        let dtype = if value.dtype().is_float() { value.dtype().of_sums() } else { value.dtype() };
        let value = self.cast(value, dtype)?;
        let (shape, reduce) = value.shape().split_at(kept);
        let mut init = Body::default();
        let zero = init.constant(dtype, Scalar::Int(0).cast(dtype));
        let mut body = Body::default();
        let so_far = body.push(dtype, Expr::Accumulator(0));
        let element = body.read(dtype, &value.name, Affine::identity(value.rank()));
        let sum = body.binary(Binary::Add, so_far, element);
        let nest = Generic { reduce: reduce.to_vec(), init: init.yielding(zero), body: body.yielding(sum) };
        self.push(Op::Generic(nest), TensorType::new(shape, dtype))
    }
}

fn broadcast(first: &[usize], second: &[usize]) -> Result<Vec<usize>> {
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

/// Where to read an operand that is broadcast to `shape`, given the loop that runs along each axis of that.
pub fn broadcast_read(operand: &Value, shape: &[usize], loop_of: impl Fn(usize) -> usize) -> Vec<Affine> {
    let along =
        |(&extent, axis)| if extent == shape[axis] { Affine::of_loop(loop_of(axis)) } else { Affine::constant(0) };
    operand.shape().iter().zip(shape.len() - operand.rank()..).map(along).collect()
}
