//! Values whose elements are picked from other tensors.

use super::{Builder, Result, Value};
use merlin_buffer::generic::{Affine, Body, Comparison, Expr, Generic};
use merlin_buffer::passes::Selection;
use merlin_buffer::passes::bodies::inline_scalars;
use merlin_buffer::{Command, DType, Op, Scalar, TensorType};
use std::ops::Range;

/// Each element of a join tests every part, so more parts than this are joined in a tree.
const MOST_PARTS: usize = 8;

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

    /// Part of one axis.
    pub fn slice(&mut self, value: &Value, axis: usize, range: Range<usize>) -> Result<Value> {
        let (mut shape, mut at) = (value.shape().to_vec(), Affine::identity(value.rank()));
        (shape[axis], at[axis].offset) = (range.len(), range.start as i64);
        self.read_at(value, &shape, at)
    }

    /// One position of an axis, which is dropped.
    pub fn pick(&mut self, value: &Value, axis: usize, position: usize) -> Result<Value> {
        let slice = self.slice(value, axis, position..position + 1)?;
        self.view(&slice, &[&value.shape()[..axis], &value.shape()[axis + 1..]].concat())
    }

    /// Back to front along one axis.
    pub fn reversed(&mut self, value: &Value, axis: usize) -> Result<Value> {
        let mut at = Affine::identity(value.rank());
        at[axis] = Affine { terms: vec![(axis, -1)], offset: value.shape()[axis] as i64 - 1 };
        self.read_at(value, value.shape(), at)
    }

    /// With `fill` after its end along one axis, up to `extent`.
    pub fn extended(&mut self, value: &Value, axis: usize, extent: usize, fill: Scalar) -> Result<Value> {
        let mut shape = value.shape().to_vec();
        if std::mem::replace(&mut shape[axis], extent) == extent {
            return Ok(value.clone());
        }
        self.tabulate(&shape, |nest| nest.read(value, Affine::identity(shape.len()), Some(fill)))
    }

    /// Joins parts along a new axis.
    pub fn stack(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let widened = |part: &Value| {
            let (outer, inner) =
                part.shape().split_at_checked(axis).ok_or_else(|| format!("{} has no axis {axis}", part.ty))?;
            self.view(part, &[outer, &[1], inner].concat())
        };
        let parts = parts.iter().map(widened).collect::<Result<_>>()?;
        self.concatenate(parts, axis)
    }

    /// Joins one or more parts, none of them empty.
    pub fn concatenate(&mut self, mut parts: Vec<Value>, axis: usize) -> Result<Value> {
        let model = parts[0].clone();
        let agrees = |part: &Value| {
            (part.dtype(), part.rank()) == (model.dtype(), model.rank())
                && axis < part.rank()
                && part
                    .shape()
                    .iter()
                    .zip(model.shape())
                    .enumerate()
                    .all(|(at, (one, other))| at == axis || one == other)
        };
        if let Some(odd) = parts.iter().find(|part| !agrees(part)) {
            return Err(format!("cannot join {} and {} along axis {axis}", model.ty, odd.ty));
        }
        while parts.len() > 1 {
            parts = parts.chunks(MOST_PARTS).map(|group| self.join(group, axis)).collect::<Result<_>>()?;
        }
        Ok(parts.remove(0))
    }

    fn join(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        if let [only] = parts {
            return Ok(only.clone());
        }
        let (dtype, mut shape) = (parts[0].dtype(), parts[0].shape().to_vec());
        shape[axis] = 0;
        let mut body = Body::default();
        let position = body.push(DType::I64, Expr::Index(axis));
        let mut element = None;
        for part in parts {
            let start = shape[axis] as i64;
            shape[axis] += part.shape()[axis];
            let mut at = Affine::identity(shape.len());
            at[axis].offset = -start;
            let outside = Some(Scalar::Int(0).cast(dtype));
            let own = body.push(dtype, Expr::Read { tensor: part.name.clone(), at, outside });
            element = Some(element.map_or(own, |earlier| {
                let start = body.constant(DType::I64, Scalar::Int(start));
                let has_begun = body.compare(Comparison::Ge, position, start);
                body.select(has_begun, own, earlier)
            }));
        }
        self.generate(&shape, body.yielding(element.expect("a group has parts")))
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
