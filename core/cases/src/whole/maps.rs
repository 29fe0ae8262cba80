//! Layers that are loop nests: conversions, adds, movements, activations and reductions.

use super::draft::{Draft, comfortable, magnitude, middle};
use super::products;
use crate::random_nests;
use merlin_buffer::DType::{self, *};
use merlin_buffer::generic::Binary::{self, *};
use merlin_buffer::generic::{Affine, Body, Expr, Generic, Node, NodeId, Unary};
use merlin_buffer::{Op, Scalar};

/// A residual add: with integer multipliers, in the tensor's own type, or in floats between quantisations.
pub fn add(draft: &mut Draft, source: &str) -> String {
    let left = operand(draft, source);
    let (ty, right) = (draft.ty(&left), draft.partner(&left));
    if ty.dtype == I8 && draft.one_in(2) {
        let multipliers = [(); 2].map(|()| draft.random().i32(1..300));
        let scale = draft.near(1.0 / f64::from(multipliers[0] + multipliers[1])) as f32;
        let (constant, floor) = (draft.random().i64(-999..999), if draft.one_in(3) { 0 } else { -128 });
        return draft.map([&left, &right], |body, pair| {
            let start = body.constant(I32, Scalar::Int(constant));
            let sum = pair.into_iter().zip(multipliers).fold(start, |sum, (byte, multiplier)| {
                let word = body.cast(I32, byte);
                let term = body.with(Mul, word, Scalar::Int(multiplier.into()));
                body.binary(Add, sum, term)
            });
            let sum = body.cast(F32, sum);
            let scaled = body.with(Mul, sum, Scalar::Float(scale.into()));
            let rounded = body.unary(Unary::RoundEven, scaled);
            let byte = body.cast(I8, rounded);
            body.with(Max, byte, Scalar::Int(floor))
        });
    }
    let op = draft.pick(&[Add, Add, Add, Add, Sub, Mul, Max]);
    if ty.dtype.size() > 1 {
        return draft.map([&left, &right], |body, [a, b]| body.binary(op, a, b));
    }
    let [left, right] = [left, right].map(|name| dequantised(draft, &name, F32));
    let sum = draft.map([&left, &right], |body, [a, b]| body.binary(op, a, b));
    quantised(draft, &sum, ty.dtype)
}

/// A view, a transpose, or a slice that may step, run backwards or be padded.
pub fn movement(draft: &mut Draft, source: &str) -> String {
    let ty = draft.ty(source);
    match draft.random().u8(..5) {
        0 => {
            let columns = draft.divisor(ty.elements());
            draft.view(source, &[ty.elements() / columns, columns])
        }
        1 => {
            let (mut shape, mut at) = (ty.shape.clone(), Affine::identity(ty.shape.len()));
            for (axis, extent) in shape.iter_mut().enumerate() {
                let (step, margin) = (draft.pick(&[1, 1, 1, 2, -1]), draft.pick(&[0, 0, 1]));
                let offset = if step < 0 { *extent as i64 - 1 } else { draft.pick(&[0, -margin]) };
                at[axis] = Affine { terms: vec![(axis, step)], offset };
                *extent = extent.div_ceil(step.unsigned_abs() as usize) + margin as usize;
            }
            let (mut body, outside) = (Body::default(), Some(Scalar::Int(draft.pick(&[0, 1])).cast(ty.dtype)));
            let value = body.push(ty.dtype, Expr::Read { tensor: source.into(), at, outside });
            draft.push(Op::Generic(Generic::map(body.yielding(value))), &shape, ty.dtype)
        }
        _ => {
            let order = shuffled_axes(draft, source);
            transposed(draft, source, &order)
        }
    }
}

/// A function in floats. Bytes are dequantised first and quantised after, perhaps with a pool or a movement between.
pub fn activation(draft: &mut Draft, source: &str) -> String {
    let own = draft.ty(source).dtype;
    let mut floats = if own.is_float() { source.into() } else { dequantised(draft, source, F32) };
    if !own.is_float() && draft.one_in(2) {
        floats = draft.pick(&[products::pool, movement])(draft, &floats);
    }
    let function = draft.random().u8(..5);
    let result = draft.map([&floats], |body, [x]| match function {
        0 => body.unary(Unary::Tanh, x),
        1 => {
            let leak = with(body, Mul, x, 0.1);
            body.binary(Max, x, leak)
        }
        2 => {
            let positive = with(body, Max, x, 0.0);
            with(body, Min, positive, 3.0)
        }
        _ => with(body, Max, x, 0.0),
    });
    if own.size() == 1 { quantised(draft, &result, own) } else { result }
}

/// The sum or the maximum of each row, or each element less that.
pub fn reduction(draft: &mut Draft, source: &str) -> String {
    let (matrix, [rows, columns]) = draft.with_rank(source);
    let own = draft.ty(source).dtype;
    let (op, dtype) = draft.pick(&[(Add, own.of_sums()), (Max, own)]);
    let (mut init, mut body) = (Body::default(), Body::default());
    let start = init.constant(dtype, if op == Max { dtype.lowest() } else { Scalar::Int(0).cast(dtype) });
    let (element, so_far) = (body.read(own, &matrix, Affine::identity(2)), body.push(dtype, Expr::Accumulator(0)));
    let element = body.cast(dtype, element);
    let next = body.binary(op, so_far, element);
    let nest = Generic { reduce: vec![columns], init: init.yielding(start), body: body.yielding(next) };
    let reduced = draft.push(Op::Generic(nest), &[rows], dtype);
    if draft.one_in(2) {
        return reduced;
    }
    let by_column = transposed(draft, &matrix, &[1, 0]);
    draft.map([&by_column, &reduced], |body, [x, whole]| {
        let x = body.cast(dtype, x);
        body.binary(Sub, x, whole)
    })
}

/// Any arithmetic at all, in loops of any order, of which the last may be reduced.
pub fn nest(draft: &mut Draft, source: &str) -> String {
    let (ty, order) = (draft.ty(source), shuffled_axes(draft, source));
    let (loops, at) = permuted(&ty.shape, &order);
    let read = Node { dtype: ty.dtype, expr: Expr::Read { tensor: source.into(), at, outside: None } };
    let rank = loops.len().saturating_sub(draft.pick(&[0, 0, 0, 1, 2]));
    let (nest, dtype) = random_nests::nest(&mut draft.program, &loops, rank, Some(read));
    draft.push(Op::Generic(nest), &loops[..rank], dtype)
}

/// The tensor in one of the palette's types.
pub fn operand(draft: &mut Draft, source: &str) -> String {
    let own = draft.ty(source).dtype;
    match draft.operand_type(own) {
        dtype if dtype == own => source.into(),
        dtype if dtype.is_float() => dequantised(draft, source, dtype),
        dtype => quantised(draft, source, dtype),
    }
}

/// Integer sums as bytes, perhaps with a bias, through a fixed-point multiplier or one or many float scales.
pub fn requantised(draft: &mut Draft, sums: &str) -> String {
    let mut sums = sums.to_owned();
    if draft.one_in(2) {
        let bias = products::bias(draft, &draft.value(&sums).clone());
        sums = draft.map([&sums, &bias], |body, [sum, bias]| body.binary(Add, sum, bias));
    }
    let (scale, dtype) = (comfortable(I8) / magnitude(draft.value(&sums)), draft.pick(&[I8, I8, I8, U8]));
    match draft.random().u8(..4) {
        0 => {
            let (multiplier, zero) = (draft.near(scale * 2f64.powi(32)), zero_point(draft, dtype));
            draft.map([&sums], |body, [sum]| {
                let steps = [(Mul, multiplier), (Add, 2f64.powi(31)), (Shr, 32.0), (Add, zero)];
                let wide = body.cast(I64, sum);
                let scaled = steps.into_iter().fold(wide, |x, (op, constant)| with(body, op, x, constant));
                saturated(body, scaled, dtype)
            })
        }
        1 => {
            let scales = draft.leaf_of(&[draft.ty(&sums).as_matrix().1], F32, |draft| draft.near(scale));
            let floats = draft.map([&sums, &scales], |body, [sum, scale]| {
                let sum = body.cast(F32, sum);
                body.binary(Mul, sum, scale)
            });
            quantised(draft, &floats, dtype)
        }
        _ => quantised(draft, &sums, dtype),
    }
}

pub fn transposed(draft: &mut Draft, source: &str, order: &[usize]) -> String {
    let (ty, mut body) = (draft.ty(source), Body::default());
    let (shape, at) = permuted(&ty.shape, order);
    let value = body.read(ty.dtype, source, at);
    draft.push(Op::Generic(Generic::map(body.yielding(value))), &shape, ty.dtype)
}

pub fn dequantised(draft: &mut Draft, source: &str, dtype: DType) -> String {
    let own = draft.ty(source).dtype;
    let (zero, scale) = (zero_point(draft, own), draft.near(comfortable(dtype) / magnitude(draft.value(source))));
    draft.map([source], |body, [x]| {
        let x = body.cast(F32, x);
        let centred = if zero == 0.0 { x } else { with(body, Sub, x, zero) };
        let scaled = with(body, Mul, centred, scale);
        body.cast(dtype, scaled)
    })
}

pub fn quantised(draft: &mut Draft, source: &str, dtype: DType) -> String {
    let (zero, step) = (zero_point(draft, dtype), draft.near(magnitude(draft.value(source)) / comfortable(dtype)));
    let (op, scale) = draft.pick(&[(Div, step), (Mul, 1.0 / step)]);
    draft.map([source], |body, [x]| {
        let x = body.cast(F32, x);
        let steps = with(body, op, x, scale);
        if dtype.is_float() {
            return body.cast(dtype, steps);
        }
        let rounded = body.unary(Unary::RoundEven, steps);
        let shifted = with(body, Add, rounded, zero);
        saturated(body, shifted, dtype)
    })
}

pub fn with(body: &mut Body, op: Binary, value: NodeId, constant: f64) -> NodeId {
    let dtype = body.dtype(value);
    let constant = body.constant(dtype, Scalar::Float(constant).cast(dtype));
    body.binary(op, value, constant)
}

fn saturated(body: &mut Body, value: NodeId, dtype: DType) -> NodeId {
    let (low, high) = dtype.range().unwrap();
    let above = with(body, Max, value, low as f64);
    let within = with(body, Min, above, high as f64);
    body.cast(dtype, within)
}

fn zero_point(draft: &mut Draft, dtype: DType) -> f64 {
    let offset =
        if dtype.size() == 1 && !dtype.is_float() && draft.one_in(3) { draft.random().i32(-30..30) } else { 0 };
    (middle(dtype) + offset).into()
}

fn shuffled_axes(draft: &mut Draft, source: &str) -> Vec<usize> {
    let mut order: Vec<_> = (0..draft.ty(source).shape.len()).collect();
    draft.random().shuffle(&mut order);
    order
}

/// Loops that run over the axes of `shape` in this order, and the coordinates that they give.
fn permuted(shape: &[usize], order: &[usize]) -> (Vec<usize>, Vec<Affine>) {
    let mut at = Affine::identity(order.len());
    order.iter().enumerate().for_each(|(position, &axis)| at[axis] = Affine::of_loop(position));
    (order.iter().map(|&axis| shape[axis]).collect(), at)
}
