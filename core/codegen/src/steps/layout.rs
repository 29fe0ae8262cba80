//! Where a tensor's elements lie, when they are another tensor's in another order.

use merlin_buffer::generic::{Affine, Expr, Node};
use merlin_buffer::passes::bodies::compose;
use merlin_buffer::{Command, Op, TensorType, Verified};

/// Slices and transposes are followed back this far, which keeps planning linear on a chain of any length.
const MOST_MOVES: usize = 16;

/// Elements within a dense tensor, which [`LayerBuilder::operand`](super::LayerBuilder::operand) finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout<'a> {
    pub tensor: &'a str,
    /// In elements, as the strides are.
    pub offset: usize,
    pub shape: Vec<usize>,
    /// Zero on an axis that repeats its elements.
    pub strides: Vec<usize>,
}

impl<'a> Layout<'a> {
    /// A tensor in its own memory.
    pub fn dense(program: &Verified, tensor: &'a str) -> Self {
        let shape = program.type_of(tensor).shape.clone();
        let strides = (0..shape.len()).map(|axis| shape[axis + 1..].iter().product()).collect();
        Self { tensor, offset: 0, shape, strides }
    }

    /// A tensor's elements as they lay before the views, slices and transposes that made it.
    pub fn before_moves(program: &'a Verified, name: &'a str) -> Self {
        Self::followed(program, name, MOST_MOVES)
    }

    /// The same for its elements under another `shape`, whose axes may tell repeats apart that its own have merged.
    /// `None` if no move can be followed.
    pub fn viewed_before_moves(program: &'a Verified, mut tensor: &'a str, shape: &[usize]) -> Option<Self> {
        let flat_of = |shape: &[usize]| {
            let stride = |axis: usize| (axis, shape[axis + 1..].iter().product::<usize>() as i64);
            Affine { terms: (0..shape.len()).filter(|&axis| shape[axis] > 1).map(stride).collect(), offset: 0 }
        };
        let (mut flat, mut earliest) = (flat_of(shape), None);
        for _ in 0..MOST_MOVES {
            let Some(command) = program.producer(program.id(tensor)).map(|step| &program.commands()[step]) else {
                break;
            };
            if let Op::View { src } = &command.op {
                tensor = src;
                continue;
            }
            let Some(((source, at), here)) = as_move(command).zip(coordinates(&flat, program.type_of(tensor), shape))
            else {
                break;
            };
            (tensor, flat) = (source, compose(&compose(&flat_of(&program.type_of(source).shape), at), &here));
            let elements =
                Self { tensor, offset: 0, shape: vec![program.type_of(tensor).elements()], strides: vec![1] };
            let Some(layout) = elements.read_at(std::slice::from_ref(&flat), shape) else { break };
            earliest = Some(layout);
        }
        earliest
    }

    fn followed(program: &'a Verified, name: &'a str, moves: usize) -> Self {
        let writer = program.producer(program.id(name)).filter(|_| moves > 0).map(|step| &program.commands()[step]);
        let shape = &program.type_of(name).shape;
        let earlier = writer.and_then(|command| match (&command.op, as_move(command)) {
            (Op::View { src }, _) => Self::followed(program, src, moves - 1).reshaped(shape),
            (_, Some((source, at))) => Self::followed(program, source, moves - 1).read_at(at, shape),
            _ => None,
        });
        earlier.unwrap_or_else(|| Self::dense(program, name))
    }

    /// The elements that a map of this `shape` reads. `None` if an axis would run backwards.
    pub fn read_at(&self, at: &[Affine], shape: &[usize]) -> Option<Self> {
        let (mut offset, mut strides) = (self.offset as i64, vec![0; shape.len()]);
        for (coordinate, &stride) in at.iter().zip(&self.strides) {
            offset += coordinate.offset * stride as i64;
            let moving = coordinate.terms.iter().filter(|(axis, _)| shape[*axis] > 1);
            moving.for_each(|&(axis, coefficient)| strides[axis] += coefficient * stride as i64);
        }
        let strides = strides.into_iter().map(|stride| stride.try_into().ok()).collect::<Option<_>>()?;
        Some(Self { tensor: self.tensor, offset: offset.try_into().ok()?, shape: shape.into(), strides })
    }

    /// The same elements in the same order under another shape, if strides can still describe them.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let axes = self.shape.iter().copied().zip(self.strides.iter().copied());
        let mut axes = axes.filter(|&(extent, _)| extent != 1).rev();
        // The evenly spaced elements that no new axis has taken yet.
        let (mut left, mut step) = (1, 1);
        let mut strides = vec![0; shape.len()];
        for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
            while !usize::is_multiple_of(left, extent) {
                let (outer, outer_step) = axes.next().filter(|&(_, outer)| left == 1 || outer == left * step)?;
                (left, step) = (left * outer, if left == 1 { outer_step } else { step });
            }
            (*stride, left, step) = (step, left.checked_div(extent)?, step * extent);
        }
        Some(Self { shape: shape.into(), strides, ..*self })
    }
}

/// A flat position as coordinates, unless a loop would run from one axis on into the next.
pub(crate) fn coordinates(flat: &Affine, ty: &TensorType, loops: &[usize]) -> Option<Vec<Affine>> {
    let strides = ty.strides();
    let first = ty.coordinates(flat.offset.try_into().ok()?);
    let mut at: Vec<_> = first.into_iter().map(|offset| Affine::constant(offset as i64)).collect();
    for &(index, step) in &flat.terms {
        let axis = (0..at.len()).find(|&axis| ty.shape[axis] > 1 && step % strides[axis] as i64 == 0)?;
        at[axis].terms.push((index, step / strides[axis] as i64));
    }
    let fits = |(at, &extent): (&Affine, &usize)| at.bounds(loops).0 >= 0 && at.bounds(loops).1 < extent as i64;
    at.iter().zip(&ty.shape).all(fits).then_some(at)
}

/// The tensor and coordinates of a map that only copies elements.
fn as_move(command: &Command) -> Option<(&str, &[Affine])> {
    let Op::Generic(nest) = &command.op else { return None };
    match &nest.body.nodes[..] {
        [Node { expr: Expr::Read { tensor, at, outside: None }, .. }] if nest.reduce.is_empty() => Some((tensor, at)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(shape: &[usize], strides: &[usize], new: &[usize], expected: Option<&[usize]>) {
        let layout = Layout { tensor: "x", offset: 0, shape: shape.into(), strides: strides.into() };
        assert_eq!(layout.reshaped(new).map(|it| it.strides).as_deref(), expected);
    }

    #[test]
    fn axes_merge_only_where_their_elements_are_evenly_spaced() {
        check(&[2, 3, 4], &[12, 4, 1], &[4, 6], Some(&[6, 1]));
        check(&[2, 3, 4], &[24, 8, 1], &[6, 2, 2], Some(&[8, 2, 1]));
        check(&[2, 3, 4], &[24, 8, 1], &[2, 12], None);
        check(&[4, 1, 6], &[1, 99, 4], &[2, 2, 6], Some(&[2, 1, 4]));
        check(&[4, 6], &[1, 4], &[24], None);
    }
}
