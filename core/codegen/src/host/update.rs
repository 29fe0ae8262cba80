//! Replaces slices of a tensor on the CPU.

use super::{Dense, copy};
use crate::LayerBuilder;
use crate::ir::Index;
use merlin_buffer::op::Update;

pub(super) fn compile<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'a Update) {
    let (slices, starts) = (Dense::operand(layer, &op.slices), Dense::operand(layer, &op.starts));
    let result = Dense::result(layer);
    if !layer.is_in_place() {
        let (base, bytes) = (layer.operand(&op.base), layer.program().type_of(&op.base).bytes());
        copy(&mut layer.code, &base, &result.address, bytes);
    }
    layer.code.repeat("slice", starts.shape[0], |code, slice| {
        let mut origin = vec![Index::from(0); result.shape.len()];
        for (axis, origin) in origin.iter_mut().enumerate().take(starts.shape[1]) {
            let start = code.read(&starts, &[slice.clone(), axis.into()]);
            let start = code.index_of(start).clamp(0, result.shape[axis] - slices.shape[axis + 1]);
            *origin = code.bind("start", start);
        }
        code.nest(&slices.shape[1..], |code, inside| {
            let element = code.read(&slices, &[std::slice::from_ref(&slice), inside].concat());
            let at: Vec<_> = origin.iter().zip(inside).map(|(start, inside)| start.clone() + inside).collect();
            let combined = op.combine.map(|combine| {
                let old = code.read(&result, &at);
                code.binary(combine, result.dtype, old, element)
            });
            code.write(&result, &at, combined.unwrap_or(element));
        });
    });
}
