//! One vectoriser for every loop nest. Pools and copies are restated as nests.
//!
//! Results are those of the scalar kernels, bit for bit. Where the quick way cannot be sure of that for some lane, it
//! records a *doubt*, and the strip is computed again one element at a time.

mod access;
mod arithmetic;
mod convert;
mod defined;
mod elementary;
mod estimate;
mod loops;
mod nest;
mod polynomial;
mod strip;

use crate::Vectors;
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic};
use merlin_buffer::op::{Pool, PoolKind};
use merlin_buffer::{DType, Op, Scalar, TensorType};
use merlin_codegen::host::Tables;
use merlin_codegen::nest::Memory;
use merlin_codegen::{Claim, Decline, Offer};

/// Claims a nest, a pool or a copy.
pub(crate) fn claim<'a>(Offer { program, command, .. }: Offer<'_, 'a>, vectors: Vectors) -> Result<Claim<'a>, Decline> {
    let (result, type_of) = (program.type_of(&command.dst), |name: &str| program.type_of(name).clone());
    let nest = match &command.op {
        Op::Generic(op) => nest::linear(op, result, &type_of),
        Op::Pool(op) => nest::linear(&pooling(op, type_of(&op.input).dtype, result.dtype)?, result, &type_of),
        Op::View { src } => {
            let (bytes, mut body) = (TensorType::new([result.bytes()], DType::U8), Body::default());
            let byte = body.read(DType::U8, src, Affine::identity(1));
            nest::linear(&Generic::map(body.yielding(byte)), &bytes, &|_| bytes.clone())
        }
        op => Err(Decline::cannot(format!("{} is not a loop nest", op.kind()))),
    }?;
    let striping = estimate::cheapest_striping(&nest, vectors)?;
    Ok(Claim::new(move |layer| {
        let mut operands = std::collections::HashMap::new();
        for name in command.op.operands().into_iter().filter(|name| nest.tensors().any(|read| read == *name)) {
            operands.entry(name).or_insert_with(|| layer.operand(name));
        }
        let tables = match &command.op {
            Op::Generic(op) => Tables::of(layer, op),
            _ => Tables::default(),
        };
        let memory = Memory { operands, result: layer.result(), tables };
        loops::emit(&mut layer.code, &nest, striping, &memory);
    }))
}

/// A pool as a reduction over the cells of its window.
fn pooling(op: &Pool, from: DType, to: DType) -> Result<Generic, Decline> {
    let padding = op.pad_value.cast(to);
    let outside = padding.cast(from);
    if op.window.is_padded() && outside.cast(to) != padding && !padding.as_f64().is_nan() {
        return Err(Decline::cannot(format!("the padding {padding} is not a value of the {from} input")));
    }
    let [y, x] = [0, 1].map(|axis| Affine {
        terms: vec![(1 + axis, op.window.stride[axis] as i64), (4 + axis, op.window.dilation[axis] as i64)],
        offset: -(op.window.pad_before[axis] as i64),
    });
    let (combine, start) = match op.kind {
        PoolKind::Max => (Binary::Max, to.lowest()),
        PoolKind::Sum => (Binary::Add, Scalar::Int(0)),
    };
    let (mut init, mut body) = (Body::default(), Body::default());
    let at = vec![Affine::of_loop(0), y, x, Affine::of_loop(3)];
    let cell = body.push(from, Expr::Read { tensor: op.input.clone(), at, outside: Some(outside) });
    let (start, cell, total) = (init.constant(to, start), body.cast(to, cell), body.push(to, Expr::Accumulator(0)));
    let next = body.binary(combine, total, cell);
    Ok(Generic { reduce: op.window.size.to_vec(), init: init.yielding(start), body: body.yielding(next) })
}
