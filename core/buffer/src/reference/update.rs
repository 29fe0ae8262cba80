//! Replaces slices of a tensor.

use super::{Operands, scalar};
use crate::op::Update;
use crate::{Tensor, TensorType};

pub(super) fn evaluate(op: &Update, operand: Operands) -> Tensor {
    let (base, slices, starts) = (operand(&op.base), operand(&op.slices), operand(&op.starts));
    let (slice, depth) = (TensorType::new(&slices.shape()[1..], base.dtype()), starts.shape()[1]);
    let (strides, size) = (base.ty().strides(), base.dtype().size());
    let (rows, columns) = slice.as_matrix();
    let mut bytes = base.bytes().to_vec();
    for (number, row) in slices.bytes().chunks(columns * size).enumerate() {
        let place = slice.coordinates(number % rows * columns).into_iter().enumerate().map(|(axis, inside)| {
            let start = if axis < depth { starts.get(number / rows * depth + axis).as_i64() } else { 0 };
            let room = base.shape()[axis] - slice.shape[axis];
            (start.clamp(0, room as i64) as usize + inside) * strides[axis]
        });
        let old = &mut bytes[place.sum::<usize>() * size..][..row.len()];
        let Some(combine) = op.combine else {
            old.copy_from_slice(row);
            continue;
        };
        let ty = TensorType::new([columns], base.dtype());
        let before = Tensor::from_bytes(ty.clone(), old.to_vec()).expect("it is one row");
        let new = |at| scalar::binary(combine, ty.dtype, before.get(at), slices.get(number * columns + at));
        old.copy_from_slice(Tensor::from_fn(ty.clone(), new).bytes());
    }
    Tensor::from_bytes(base.ty().clone(), bytes).expect("the size is that of `base`")
}
