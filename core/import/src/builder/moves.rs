//! Values whose elements are picked from other tensors.

use super::{Builder, Result, Value};
use merlin_buffer::generic::{Affine, Body, Generic};
use merlin_buffer::passes::Selection;
use merlin_buffer::passes::bodies::inline_scalars;
use merlin_buffer::{Command, Op, TensorType};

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

    /// The values of the current layer that are only picked from other tensors, in order.
    pub fn selections_of_layer(&self) -> Vec<(Value, Selection)> {
        let tensors = &self.buffer.tensors;
        let selection = |command: &Command| {
            let (mut op, ty) = (command.op.clone(), &tensors[&command.dst].ty);
            inline_scalars(&mut op, |name| tensors[name].constant_value());
            let selection = Selection::of(&op, ty.dtype, |name| &tensors[name].ty)?;
            Some((Value { name: command.dst.clone(), ty: ty.clone() }, selection))
        };
        self.buffer.commands[self.layer_start..].iter().filter_map(selection).collect()
    }
}
