//! Values whose elements are picked from other tensors.

use super::{Builder, Result, Value};
use merlin_buffer::generic::{Affine, Body, Generic};
use merlin_buffer::{Op, TensorType};

impl Builder {
    /// The tensor of this shape whose elements `body` yields.
    pub fn generate(&mut self, shape: &[usize], body: Body) -> Result<Value> {
        let ty = TensorType::new(shape, body.dtype(body.yields[0]));
        self.push(Op::Generic(Generic::map(body)), ty)
    }

    /// The tensor of this shape that holds the elements at `at`, which must stay inside `value`.
    pub fn read_at(&mut self, value: &Value, shape: &[usize], at: Vec<Affine>) -> Result<Value> {
        self.tabulate(shape, |nest| nest.read(value, at, None))
    }
}
