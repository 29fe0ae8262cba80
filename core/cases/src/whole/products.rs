//! Layers that are products, convolutions and pools, as single ops or as the loop nests that linalg has.

use super::draft::{Draft, comfortable, magnitude, middle};
use super::maps::{self, operand, with};
use merlin_buffer::DType::{self, *};
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic};
use merlin_buffer::op::{Contract, Convolve, Pool, PoolKind, Stage, Window, ZeroPoints};
use merlin_buffer::{Op, Scalar, Tensor};

pub fn product(draft: &mut Draft, source: &str) -> String {
    let lhs = operand(draft, source);
    let (lhs, mut shape) = match draft.ty(&lhs).shape {
        shape if shape.len() >= 2 && !draft.one_in(6) => (lhs, shape),
        _ => {
            let (matrix, shape) = draft.with_rank::<2>(&lhs);
            (matrix, shape.into())
        }
    };
    let (rank, (rows, depth), dtype) = (shape.len(), draft.ty(&lhs).as_matrix(), weight_type(draft, &lhs));
    let batches = if draft.one_in(3) { rank - 2 } else { 0 };
    let matrices: usize = shape[..batches].iter().product();
    let columns = filters(draft, rows, matrices * depth);
    let mut swap: Vec<_> = (0..rank).collect();
    swap.swap(rank - 2, rank - 1);
    let rhs = match draft.random().u8(..8) {
        // As in attention, both operands are computed.
        0 if rows * shape[rank - 2] <= draft.room => maps::transposed(draft, &lhs, &swap),
        1 => {
            let weights = draft.leaf(&[columns, depth], dtype);
            maps::transposed(draft, &weights, &[1, 0])
        }
        _ => draft.leaf(&[&shape[..batches], &[depth, columns]].concat(), dtype),
    };
    let weights = draft.ty(&rhs);
    shape[rank - 1] = weights.as_matrix().1;
    let zero_points = zero_points(draft, [&lhs, &rhs]);

    if draft.one_in(6) {
        let follow = |loops: Vec<usize>| loops.into_iter().map(Affine::of_loop).collect();
        let left = follow((0..rank - 1).chain([rank]).collect());
        let right = follow((0..weights.shape.len() - 2).chain([rank, rank - 1]).collect());
        return as_nest(draft, [(&lhs, left), (&rhs, right)], &zero_points, &shape, &[depth]);
    }
    let op = Contract { lhs, rhs, zero_points, epilogue: Vec::new() };
    let sums = draft.evaluate(Op::Contract(op.clone()), &shape, dtype.of_sums());
    let (epilogue, dtype) = epilogue(draft, &sums, dtype);
    let result = draft.push(Op::Contract(Contract { epilogue, ..op }), &shape, dtype);
    with_tail(draft, result)
}

pub fn convolution(draft: &mut Draft, source: &str) -> String {
    let input = operand(draft, source);
    let (input, [batch, height, width, channels]) = draft.with_rank(&input);
    let (window, dtype) = (draft.window([height, width]), weight_type(draft, &input));
    let (divisor, [rows, columns]) = (draft.divisor(channels), window.positions([height, width]).unwrap());
    let groups = draft.pick(&[1, 1, 1, 1, divisor, channels]);
    let taps = [window.size[0], window.size[1], channels / groups];
    let each = filters(draft, batch * rows * columns * groups, taps.iter().product::<usize>() * groups);
    let filters = groups * if groups == channels && groups > 1 && !draft.one_in(4) { 1 } else { each };
    let weights = draft.leaf(&[&taps[..], &[filters]].concat(), dtype);
    let (zero_points, mut shape) = (zero_points(draft, [&input, &weights]), [batch, rows, columns, filters]);

    if groups == 1 && draft.one_in(5) {
        let slide = |axis: usize| Affine {
            terms: vec![(1 + axis, window.stride[axis] as i64), (4 + axis, window.dilation[axis] as i64)],
            offset: -(window.pad_before[axis] as i64),
        };
        let image = vec![Affine::of_loop(0), slide(0), slide(1), Affine::of_loop(6)];
        let operands = [(&input[..], image), (&weights, [4, 5, 6, 3].map(Affine::of_loop).into())];
        return as_nest(draft, operands, &zero_points, &shape, &taps);
    }
    let op = Convolve { input, weights, window, groups, zero_points, epilogue: Vec::new() };
    let sums = draft.evaluate(Op::Convolve(op.clone()), &shape, dtype.of_sums());
    let (mut epilogue, dtype) = epilogue(draft, &sums, dtype);
    if draft.one_in(4) {
        let (window, pad_value) = pooling(draft, [rows, columns], dtype);
        shape[1..3].copy_from_slice(&window.positions([rows, columns]).unwrap());
        epilogue.push(Stage::MaxPool { window, pad_value });
    }
    let result = draft.push(Op::Convolve(Convolve { epilogue, ..op }), &shape, dtype);
    with_tail(draft, result)
}

pub fn pool(draft: &mut Draft, source: &str) -> String {
    let (input, [batch, height, width, channels]) = draft.with_rank(source);
    let own = draft.ty(source).dtype;
    let (kind, dtype) = draft.pick(&[(PoolKind::Max, own), (PoolKind::Max, own), (PoolKind::Sum, own.of_sums())]);
    let (window, lowest) = pooling(draft, [height, width], dtype);
    let pad_value = if kind == PoolKind::Max { lowest } else { Scalar::Int(draft.pick(&[0, 0, 3])).cast(dtype) };
    let [rows, columns] = window.positions([height, width]).unwrap();
    draft.push(Op::Pool(Pool { input, kind, window, pad_value }), &[batch, rows, columns, channels], dtype)
}

/// A max pool's window and padding.
pub fn pooling(draft: &mut Draft, image: [usize; 2], dtype: DType) -> (Window, Scalar) {
    (draft.window(image), draft.pick(&[dtype.lowest(), Scalar::Int(0).cast(dtype)]))
}

/// So many that neither the result nor the weights are too large.
pub fn filters(draft: &mut Draft, pixels: usize, depth: usize) -> usize {
    draft.extent(draft.room / pixels.max(depth / 4))
}

/// Mostly the other operand's, and always one that is summed in the same type.
pub fn weight_type(draft: &mut Draft, other: &str) -> DType {
    let own = draft.ty(other).dtype;
    Some(draft.operand_type(own)).filter(|dtype| dtype.of_sums() == own.of_sums()).unwrap_or(own)
}

fn zero_points(draft: &mut Draft, operands: [&str; 2]) -> ZeroPoints {
    let [lhs, rhs] = operands.map(|name| draft.ty(name));
    if lhs.dtype.is_float() || [middle(lhs.dtype), middle(rhs.dtype)] == [0, 0] && !draft.one_in(3) {
        return ZeroPoints::default();
    }
    let count = draft.pick(&[0, 1, rhs.as_matrix().1]);
    let left = middle(lhs.dtype) + draft.random().i32(-128..128);
    ZeroPoints { lhs: left, rhs: (0..count).map(|_| middle(rhs.dtype) + draft.random().i32(-20..20)).collect() }
}

/// Stages that bring `sums` back to about the size of `operand`s, or leave them wide, and the result's type.
pub fn epilogue(draft: &mut Draft, sums: &Tensor, operand: DType) -> (Vec<Stage>, DType) {
    let (channels, wide, mut stages) = (sums.ty().as_matrix().1, sums.dtype(), Vec::new());
    stages.extend(draft.one_in(2).then(|| Stage::Bias(bias(draft, sums))));
    let narrow = if operand == U8 && draft.one_in(2) { I8 } else { operand };
    let dtype = if draft.one_in(4) { wide } else { narrow };
    let scale = comfortable(dtype) / magnitude(sums);
    if dtype != wide || wide != F64 && draft.one_in(6) {
        stages.push(match draft.random().u8(..12) {
            0 if wide == I32 => Stage::Shift((-scale.log2()).round().max(1.0) as u32),
            1 => Stage::Scale(vec![draft.near(-scale) as f32]),
            // A power of two makes ties.
            2 | 3 => Stage::Scale(vec![scale.log2().round().exp2() as f32]),
            4..=6 => Stage::Scale((0..channels).map(|_| draft.near(scale) as f32).collect()),
            _ => Stage::Scale(vec![draft.near(scale) as f32]),
        });
        if wide == I32 && (middle(dtype) != 0 || draft.one_in(6)) {
            stages.push(Stage::Offset(middle(dtype) + draft.random().i32(-30..30)));
        }
    }
    if draft.one_in(3) {
        let bound = |value: f64| Scalar::Float(f64::from(middle(dtype)) + value).cast(wide);
        let max = draft.one_in(4).then(|| bound(2.0 * comfortable(dtype)));
        stages.push(Stage::Clamp { min: Some(bound(0.0)), max });
    }
    (stages, dtype)
}

pub fn bias(draft: &mut Draft, sums: &Tensor) -> String {
    let size = magnitude(sums);
    draft.leaf_of(&[sums.ty().as_matrix().1], sums.dtype().of_sums(), |draft| size * (draft.random().f64() - 0.5))
}

/// Wide integers often meet maps that a pass should fuse.
fn with_tail(draft: &mut Draft, result: String) -> String {
    if draft.ty(&result).dtype == I32 && draft.one_in(2) { maps::requantised(draft, &result) } else { result }
}

/// A sum of products of two reads, which give their zero point outside their tensors.
fn as_nest(
    draft: &mut Draft,
    [left, right]: [(&str, Vec<Affine>); 2],
    zero_points: &ZeroPoints,
    shape: &[usize],
    reduce: &[usize],
) -> String {
    let (sums, loops) = (draft.ty(left.0).dtype.of_sums(), [shape, reduce].concat());
    let (mut init, mut body) = (Body::default(), Body::default());
    let [a, b] = [(left, zero_points.lhs), (right, zero_points.of_channel(0))].map(|((name, at), zero)| {
        let ty = draft.ty(name);
        let mut bounds = at.iter().map(|affine| affine.bounds(&loops)).zip(&ty.shape);
        let leaves = bounds.any(|((low, high), &extent)| low < 0 || high >= extent as i64);
        let outside = leaves.then(|| Scalar::Int(zero.into()).cast(ty.dtype));
        let read = body.push(ty.dtype, Expr::Read { tensor: name.into(), at, outside });
        let wide = body.cast(sums, read);
        if zero == 0 { wide } else { with(&mut body, Binary::Sub, wide, zero.into()) }
    });
    let (product, sum) = (body.binary(Binary::Mul, a, b), body.push(sums, Expr::Accumulator(0)));
    let (zero, next) = (init.constant(sums, Scalar::Int(0).cast(sums)), body.binary(Binary::Add, sum, product));
    let nest = Generic { reduce: reduce.into(), init: init.yielding(zero), body: body.yielding(next) };
    let result = draft.push(Op::Generic(nest), shape, sums);
    with_tail(draft, result)
}
