//! Values that are formulas of others.

use super::nests::common_shape;
use super::{Builder, Result, Value};
use merlin_buffer::formula::{Formulas, Term, broadcast_read};
use merlin_buffer::generic::Generic;
use merlin_buffer::{DType, Op, Scalar, TensorType};

impl Builder {
    /// Applies `element` to the elements of operands that broadcast together, as numpy's do.
    pub fn formula<const N: usize>(
        &mut self,
        operands: [&Value; N],
        element: impl for<'n> FnOnce([Term<'n>; N]) -> Term<'n>,
    ) -> Result<Value> {
        let shape = common_shape(&operands)?;
        self.tabulate(&shape, |nest| element(operands.map(|operand| nest.broadcast(operand, &shape))))
    }

    /// A tensor whose elements are a formula of their position.
    pub fn tabulate(&mut self, shape: &[usize], element: impl FnOnce(&Formulas) -> Term<'_>) -> Result<Value> {
        self.generate(shape, Generic::tabulating(element).body)
    }

    /// For each element, steps some accumulators through the loops `reduce`, and keeps the first.
    pub fn iterate<const N: usize>(
        &mut self,
        shape: &[usize],
        reduce: &[usize],
        starts: [(DType, Scalar); N],
        step: impl for<'n> FnOnce(&'n Formulas, [Term<'n>; N]) -> [Term<'n>; N],
    ) -> Result<Value> {
        self.push(Op::Generic(Generic::iterating(reduce, starts, step)), TensorType::new(shape, starts[0].0))
    }

    /// Folds operands that broadcast together along `axes`, in row-major order. Those axes stay, with one element.
    pub fn reduce<const N: usize>(
        &mut self,
        operands: [&Value; N],
        axes: &[usize],
        start: (DType, Scalar),
        step: impl for<'n> FnOnce(Term<'n>, [Term<'n>; N]) -> Term<'n>,
    ) -> Result<Value> {
        let mut shape = common_shape(&operands)?;
        let mut loops: Vec<usize> = (0..shape.len()).collect();
        let mut reduce = Vec::new();
        let whole = shape.clone();
        for axis in (0..whole.len()).filter(|axis| axes.contains(axis)) {
            loops[axis] = whole.len() + reduce.len();
            reduce.push(std::mem::replace(&mut shape[axis], 1));
        }
        if reduce.is_empty() {
            reduce.push(1);
        }
        self.iterate(&shape, &reduce, [start], |nest, [so_far]| {
            let read = |operand| nest.read(operand, broadcast_read(operand, &whole, |axis| loops[axis]), None);
            [step(so_far, operands.map(read))]
        })
    }
}
