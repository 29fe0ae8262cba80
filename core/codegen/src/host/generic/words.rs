//! Copies and fills by words rather than by elements.

use crate::nest::LinearNest;
use merlin_buffer::generic::Expr;
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// Gives a map that only moves runs of elements the widest type to which all runs are aligned.
pub fn widen(nest: &mut LinearNest) {
    let Some(inner) = nest.extents.iter().rposition(|&extent| extent > 1) else { return };
    let (size, value) = (nest.dtype.size(), nest.body.code.yields[0]);
    let (node, access) = (&mut nest.body.code.nodes[value.0], nest.body.accesses.get_mut(&value));
    let mut multiples = vec![(nest.extents[inner] * size) as i64];
    let mut positions = vec![&mut nest.result];
    match (access, &node.expr) {
        (Some(access), _) if access.guards.is_empty() => {
            if access.computed.iter().any(|coordinate| nest.body.follows[coordinate.node.0].contains(&inner)) {
                return;
            }
            multiples.extend(access.computed.iter().map(|coordinate| coordinate.stride as i64));
            positions.push(&mut access.position);
        }
        (_, Expr::Const(_)) => {}
        _ => return,
    }
    if nest.extents.len() > nest.rank || positions.iter().any(|position| position.steps[inner] != size as i64) {
        return;
    }
    for position in &positions {
        let outer = (0..inner).filter(|&axis| nest.extents[axis] > 1);
        multiples.extend(outer.map(|axis| position.steps[axis]).chain([position.offset]));
    }
    let fits = |word: &DType| word.size() > size && multiples.iter().all(|it| it % word.size() as i64 == 0);
    let Some(word) = [DType::I64, DType::I32, DType::I16].into_iter().find(fits) else { return };
    if let Expr::Const(element) = &mut node.expr {
        *element = repeated(*element, nest.dtype, word);
    }
    positions.into_iter().for_each(|position| position.steps[inner] = word.size() as i64);
    (nest.extents[inner], node.dtype, nest.dtype) = (nest.extents[inner] * size / word.size(), word, word);
}

fn repeated(element: Scalar, dtype: DType, word: DType) -> Scalar {
    let elements = Tensor::from_fn(TensorType::new([word.size() / dtype.size()], dtype), |_| element.cast(dtype));
    Tensor::from_bytes(TensorType::new([], word), elements.bytes().clone()).expect("they fill one word").get(0)
}
