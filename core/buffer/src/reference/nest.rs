//! Runs a generic loop nest. Each node is computed for a batch of elements at once, which spreads the cost of
//! interpreting it.

use super::{Operands, scalar};
use crate::generic::{Affine, Body, Expr, Generic, Node};
use crate::{Scalar, Tensor, TensorType};

/// A multiple of 8, so that a batch of any type fills whole bytes.
const BATCH: usize = 128;

/// One value for each element of a batch.
type Lanes<T = Scalar> = Vec<T>;

/// The tensors of the first yields, which have one shape.
pub(super) fn evaluate(op: &Generic, results: &[&TensorType], operand: Operands) -> Vec<Tensor> {
    let result = results[0];
    let (rank, lanes) = (result.shape.len(), BATCH.min(result.elements()));
    let [mut init, mut body] = [&op.init, &op.body].map(|body| Frame::new(body, lanes, operand));
    let (mut element, mut step) = (vec![0; rank], vec![0; op.reduce.len()]);
    let mut loops = vec![vec![0; lanes]; rank + op.reduce.len()];
    let mut accumulators = vec![Lanes::new(); op.body.yields.len()];
    let mut tensors: Vec<_> = results.iter().map(|&ty| (ty, Vec::with_capacity(ty.bytes()))).collect();
    for start in (0..result.elements()).step_by(BATCH) {
        // The last batch runs on into the first elements again, which nobody reads.
        for lane in 0..lanes {
            loops.iter_mut().zip(&element).for_each(|(positions, &position)| positions[lane] = position);
            advance(&mut element, &result.shape);
        }
        init.run(&loops, &mut accumulators);
        loop {
            loops[rank..].iter_mut().zip(&step).for_each(|(positions, &position)| positions.fill(position));
            body.run(&loops, &mut accumulators);
            if !advance(&mut step, &op.reduce) {
                break;
            }
        }
        for ((ty, bytes), values) in tensors.iter_mut().zip(&accumulators) {
            let batch = TensorType::new([BATCH.min(result.elements() - start)], ty.dtype);
            bytes.extend_from_slice(Tensor::from_fn(batch, |lane| values[lane]).bytes());
        }
    }
    tensors.into_iter().map(|(ty, bytes)| Tensor::from_bytes(ty.clone(), bytes).expect("every batch ran")).collect()
}

/// Steps to the next position in row-major order; after the last, returns to the first and says false.
#[inline]
fn advance(position: &mut [i64], extents: &[usize]) -> bool {
    for (index, &extent) in position.iter_mut().zip(extents).rev() {
        *index += 1;
        if *index < extent as i64 {
            return true;
        }
        *index = 0;
    }
    false
}

/// A body with room for its values, and the tensor of each node that reads one.
struct Frame<'a> {
    body: &'a Body,
    tensors: Vec<Option<&'a Tensor>>,
    values: Vec<Lanes>,
}

impl<'a> Frame<'a> {
    fn new<'t: 'a>(body: &'a Body, lanes: usize, operand: Operands<'_, 't>) -> Self {
        let tensors = body.nodes.iter().map(|node| match &node.expr {
            Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } => Some(operand(tensor)),
            _ => None,
        });
        Self { body, tensors: tensors.collect(), values: vec![vec![Scalar::Int(0); lanes]; body.nodes.len()] }
    }

    /// Replaces the accumulators with what the body yields.
    fn run(&mut self, loops: &[Lanes<i64>], accumulators: &mut [Lanes]) {
        for (index, &Node { dtype, ref expr }) in self.body.nodes.iter().enumerate() {
            let (earlier, later) = self.values.split_at_mut(index);
            let (out, tensor) = (&mut later[0][..], || self.tensors[index].expect("every reading node has its tensor"));
            match expr {
                Expr::Const(value) => out.fill(value.cast(dtype)),
                Expr::Index(axis) => map(out, &loops[*axis], |&position| Scalar::Int(position)),
                Expr::Accumulator(which) => out.copy_from_slice(&accumulators[*which]),
                Expr::Read { at, outside, .. } => read(out, tensor(), at, *outside, loops),
                Expr::Lookup { at, .. } => map(out, 0..BATCH, |lane| {
                    tensor().get(at.iter().zip(tensor().shape()).fold(0, |flat, (id, &extent)| {
                        flat * extent + earlier[id.0][lane].as_i64().clamp(0, extent as i64 - 1) as usize
                    }))
                }),
                Expr::Unary(op, x) => map(out, &earlier[x.0], |&x| scalar::unary(*op, dtype, x)),
                Expr::Binary(op, a, b) => {
                    map(out, earlier[a.0].iter().zip(&earlier[b.0]), |(&a, &b)| scalar::binary(*op, dtype, a, b));
                }
                Expr::Compare(op, a, b) => map(out, earlier[a.0].iter().zip(&earlier[b.0]), |(&a, &b)| {
                    Scalar::Int(scalar::compare(*op, a, b).into())
                }),
                Expr::Select { condition, then, otherwise } => map(out, 0..BATCH, |lane| {
                    earlier[if earlier[condition.0][lane].as_i64() != 0 { then.0 } else { otherwise.0 }][lane]
                }),
                Expr::Cast(x) => map(out, &earlier[x.0], |x| x.cast(dtype)),
                Expr::Bitcast(x) => map(out, &earlier[x.0], |&bits| scalar::bitcast(bits, self.body.dtype(*x), dtype)),
            }
        }
        accumulators.iter_mut().zip(&self.body.yields).for_each(|(lanes, id)| lanes.clone_from(&self.values[id.0]));
    }
}

#[inline]
fn map<T>(out: &mut [Scalar], operands: impl IntoIterator<Item = T>, apply: impl Fn(T) -> Scalar) {
    out.iter_mut().zip(operands).for_each(|(out, operand)| *out = apply(operand));
}

fn read(out: &mut [Scalar], tensor: &Tensor, at: &[Affine], outside: Option<Scalar>, loops: &[Lanes<i64>]) {
    // Negative once a coordinate has left the tensor.
    let mut flat = [0i64; BATCH];
    for (affine, &extent) in at.iter().zip(tensor.shape()) {
        let (mut coordinates, extent) = ([affine.offset; BATCH], extent as i64);
        for &(axis, factor) in &affine.terms {
            coordinates.iter_mut().zip(&loops[axis]).for_each(|(sum, position)| *sum += factor * position);
        }
        for (flat, &coordinate) in flat.iter_mut().zip(&coordinates[..out.len()]) {
            *flat = if (0..extent).contains(&coordinate) { *flat * extent + coordinate } else { -1 };
        }
    }
    let outside = || outside.expect("the verifier bounds every other read").cast(tensor.dtype());
    map(out, &flat, |&flat| usize::try_from(flat).map_or_else(|_| outside(), |flat| tensor.get(flat)));
}
