//! Moves tensors between a nest's loops and the axes that an op wants. An axis is a group of loops, outermost first.

use super::operand::Operand;
use crate::generic::{Affine, Body, Expr, Generic};
use crate::passes::bodies::compose;
use crate::passes::rewriter::Rewriter;
use crate::passes::transposes::Transpose;
use crate::{Command, Op, TensorType};

pub type Axis = Vec<usize>;

#[derive(Clone)]
pub struct Loops {
    /// Those of the result, then of the reduction, then any that a window adds.
    pub extents: Vec<usize>,
    pub rank: usize,
    /// The loops of each kind that take more than one step. The others say nothing about what a nest is.
    pub parallel: Vec<usize>,
    pub reduced: Vec<usize>,
}

impl Loops {
    pub fn new(shape: &[usize], reduce: &[usize]) -> Self {
        let extents = [shape, reduce].concat();
        let (parallel, reduced) = (0..extents.len()).filter(|&it| extents[it] > 1).partition(|&it| it < shape.len());
        Self { extents, rank: shape.len(), parallel, reduced }
    }

    pub fn extent(&self, axis: &[usize]) -> usize {
        axis.iter().fold(1, |extent, &index| extent.saturating_mul(self.extents[index]))
    }

    pub fn shape(&self, axes: &[Axis]) -> Vec<usize> {
        axes.iter().map(|axis| self.extent(axis)).collect()
    }

    /// The operand with no mention of loops that take one step.
    pub fn simplified(&self, operand: &Operand) -> Operand {
        let position = |(index, &extent)| if extent > 1 { Affine::of_loop(index) } else { Affine::constant(0) };
        let positions: Vec<Affine> = self.extents.iter().enumerate().map(position).collect();
        Operand { at: operand.at.iter().map(|at| compose(at, &positions)).collect(), ..operand.clone() }
    }

    pub fn leaves(&self, at: &Affine, extent: usize) -> bool {
        let (low, high) = at.bounds(&self.extents);
        low < 0 || high >= extent as i64
    }

    /// One axis for each loop of `axes`, and one of extent 1 for each empty group.
    fn unmerged(&self, axes: &[Axis]) -> (Vec<Option<usize>>, Vec<usize>) {
        let slots = axes.iter().flat_map(|axis| (0..axis.len().max(1)).map(|place| axis.get(place).copied()));
        slots.map(|slot| (slot, slot.map_or(1, |index| self.extents[index]))).unzip()
    }

    /// A tensor with these axes that holds the operand, zero point included. It is a plain transpose where it can
    /// be, so that it cancels with the one after the layer before.
    pub fn gather(&self, rewriter: &mut Rewriter, command: &Command, operand: &Operand, axes: &[Axis]) -> String {
        let (slots, shape) = self.unmerged(axes);
        let source = rewriter.ty(&operand.tensor).clone();
        let slot_of = |index| slots.iter().position(|&slot| slot == Some(index));
        let positions: Vec<Affine> =
            (0..self.extents.len()).map(|index| slot_of(index).map_or(Affine::constant(0), Affine::of_loop)).collect();
        let mut at: Vec<Affine> = operand.at.iter().map(|at| compose(at, &positions)).collect();
        let is_inside = operand.at.iter().zip(&source.shape).all(|(at, &extent)| !self.leaves(at, extent));
        let is_in_order = is_inside && operand.dtype == source.dtype && {
            let moving = at.iter().zip(&source.shape).filter(|&(_, &extent)| extent > 1);
            let wanted = shape.iter().enumerate().filter(|&(_, &extent)| extent > 1);
            moving.map(|(at, extent)| (at.clone(), extent)).eq(wanted.map(|(it, extent)| (Affine::of_loop(it), extent)))
        };

        let mut name = operand.tensor.clone();
        if !is_in_order {
            let units = at.iter_mut().zip(&source.shape).filter(|(at, extent)| **extent == 1 && at.terms.is_empty());
            for ((at, _), slot) in units.zip((0..slots.len()).filter(|&slot| slots[slot].is_none())) {
                at.terms.push((slot, 1));
            }
            let (mut body, outside) = (Body::default(), operand.outside.filter(|_| !is_inside));
            let element = body.push(source.dtype, Expr::Read { tensor: name, at, outside });
            let element = body.cast(operand.dtype, element);
            let copy = Op::Generic(Generic::map(body.yielding(element)));
            name = rewriter.emit_beside(command, "operand", copy, TensorType::new(shape, operand.dtype));
        }
        viewed(rewriter, command, name, self.shape(axes))
    }

    /// The op that gives the nest's result, given one that computes it with these axes.
    pub fn scatter(&self, rewriter: &mut Rewriter, command: &Command, op: Op, ty: TensorType, axes: &[Axis]) -> Op {
        let (dtype, is_in_order) = (ty.dtype, axes.concat().is_sorted());
        if is_in_order && ty.shape == self.extents[..self.rank] {
            return op;
        }
        let src = rewriter.emit_beside(command, "sums", op, ty);
        if is_in_order {
            return Op::View { src };
        }
        let mut units = (0..self.rank).filter(|&index| self.extents[index] == 1);
        let mut order: Vec<usize> =
            self.unmerged(axes).0.into_iter().filter_map(|it| it.or_else(|| units.next())).collect();
        order.splice(0..0, units);
        let src = viewed(rewriter, command, src, order.iter().map(|&index| self.extents[index]).collect());
        let mut back: Vec<usize> = (0..self.rank).collect();
        back.sort_by_key(|&axis| order[axis]);
        Transpose { src, order: back }.op(dtype)
    }
}

fn viewed(rewriter: &mut Rewriter, command: &Command, src: String, shape: Vec<usize>) -> String {
    let ty = TensorType::new(shape, rewriter.ty(&src).dtype);
    if *rewriter.ty(&src) == ty { src } else { rewriter.emit_beside(command, "view", Op::View { src }, ty) }
}
