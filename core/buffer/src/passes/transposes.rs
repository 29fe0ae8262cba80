//! Recognises, builds and applies transposes. In an `order`, axis `i` of the result is axis `order[i]` of the source.

use super::bodies::{as_map, as_plain_read};
use super::rewriter::Rewriter;
use crate::generic::{Affine, Body, Generic, Node};
use crate::{Command, DType, Op, Tensor, TensorType};

#[derive(Clone)]
pub struct Transpose {
    pub src: String,
    pub order: Vec<usize>,
}

impl Transpose {
    /// The command as a transpose, if it does nothing else.
    pub fn of_command(rewriter: &Rewriter, command: &Command) -> Option<Self> {
        let [read] = as_map(command)?.nodes.as_slice() else { return None };
        Self::of_read(rewriter, read, &rewriter.ty(&command.dst).shape)
    }

    /// The node as a transpose, if it reads each element of a tensor once over loops of this `shape`.
    pub fn of_read(rewriter: &Rewriter, node: &Node, shape: &[usize]) -> Option<Self> {
        let (src, at) = as_plain_read(node).filter(|(_, at)| at.len() == shape.len())?;
        let axis_of = |index| at.iter().position(|at| *at == Affine::of_loop(index));
        let order: Vec<usize> = (0..shape.len()).map(axis_of).collect::<Option<_>>()?;
        (permuted(&rewriter.ty(src).shape, &order) == shape).then(|| Self { src: src.to_owned(), order })
    }

    pub fn op(&self, dtype: DType) -> Op {
        let mut body = Body::default();
        let element = body.read(dtype, &self.src, self.source_coordinates(&Affine::identity(self.order.len())));
        Op::Generic(Generic::map(body.yielding(element)))
    }

    /// Where the source holds the result's element at these coordinates.
    pub fn source_coordinates<T: Clone>(&self, at: &[T]) -> Vec<T> {
        let mut coordinates = at.to_vec();
        self.order.iter().zip(at).for_each(|(&axis, at)| coordinates[axis] = at.clone());
        coordinates
    }

    /// Whether no element moves in memory, because only axes of extent 1 change places.
    pub fn is_view(&self, rewriter: &Rewriter) -> bool {
        let shape = &rewriter.ty(&self.src).shape;
        self.order.iter().filter(|&&axis| shape[axis] > 1).is_sorted()
    }
}

fn permuted(values: &[usize], order: &[usize]) -> Vec<usize> {
    order.iter().map(|&axis| values[axis]).collect()
}

/// Far quicker than interpreting the nest, which matters for a model's weights.
pub fn transposed(tensor: &Tensor, order: &[usize]) -> Tensor {
    fn gather(into: &mut Vec<u8>, from: &[u8], axes: &[(usize, usize)], size: usize) {
        match *axes {
            [] => into.extend_from_slice(&from[..size]),
            [(extent, stride)] if size == 1 => into.extend((0..extent).map(|index| from[index * stride])),
            [(extent, stride), ref inner @ ..] => {
                (0..extent).for_each(|index| gather(into, &from[index * stride * size..], inner, size));
            }
        }
    }
    if order.is_sorted() {
        return tensor.clone();
    }
    let ty = TensorType::new(permuted(tensor.shape(), order), tensor.dtype());
    let axes: Vec<_> = ty.shape.iter().copied().zip(permuted(&tensor.ty().strides(), order)).collect();
    let mut bytes = Vec::with_capacity(ty.bytes());
    if ty.elements() > 0 {
        gather(&mut bytes, tensor.bytes(), &axes, ty.dtype.size());
    }
    Tensor::from_bytes(ty, bytes).expect("a transpose keeps every element")
}
