//! Loop nests: every scalar operation on each pair of awkward values, and loops of many shapes.

use crate::{Program, short_cuts};
use merlin_buffer::DType::{self, *};
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, NodeId, Unary};
use merlin_buffer::op::{Pool, PoolKind, Window};
use merlin_buffer::{Op, Scalar, Tensor, TensorType};

const INTEGERS: [DType; 7] = [I8, U8, I16, U16, I32, U32, I64];
const FLOATS: [DType; 4] = [F16, Bf16, F32, F64];

/// All the programs that try one operation at a time.
pub fn operations() -> Vec<Program> {
    let groups = [integer_arithmetic(), float_arithmetic(), elementary_functions(), comparisons_and_casts()];
    groups.into_iter().flatten().chain([quantising()]).collect()
}

/// All the others.
pub fn loops() -> Vec<Program> {
    [quantising_by_constants(), interleaved_loops(), reductions_and_pools()]
        .into_iter()
        .chain(short_cuts::all())
        .collect()
}

/// The limits of a type, and values at which operations round, overflow or are undefined.
pub fn awkward(dtype: DType) -> Tensor {
    let floats =
        [0.0, 0.3, 0.5, 1.0, 1.5, 2.5, 3.0, 5.25, 37.1, 127.5, 255.5, 65519.0, 3e9, 1e-7, 1e-40, f64::INFINITY];
    let values: Vec<_> = match dtype.range() {
        Some((low, high)) => [0, 1, -1, 2, -7, 31, 64, 100, low, high].map(Scalar::Int).into(),
        None => floats.into_iter().flat_map(|x| [x, -x]).chain([f64::NAN]).map(Scalar::Float).collect(),
    };
    Tensor::from_fn(TensorType::new([values.len()], dtype), |index| values[index])
}

/// Applies each function to every pair of awkward values of each type.
pub fn on_awkward_pairs<F: std::fmt::Debug + Copy>(
    types: &[DType],
    functions: &[F],
    apply: impl Fn(&mut Body, F, [NodeId; 2]) -> NodeId,
) -> Program {
    let mut program = Program::new(0).through_both_printers();
    for &dtype in types {
        let count = awkward(dtype).ty().elements();
        let values = program.tensor(awkward(dtype), false);
        for &function in functions {
            let mut body = Body::default();
            let operands = [0, 1].map(|axis| body.read(dtype, &values, vec![Affine::of_loop(axis)]));
            let value = apply(&mut body, function, operands);
            let (result, op) = (body.dtype(value), Op::Generic(Generic::map(body.yielding(value))));
            program.result(op, &[count, count], result, format!("{function:?} of {dtype}"));
        }
    }
    program
}

pub fn integer_arithmetic() -> Vec<Program> {
    use Binary::*;
    vec![
        on_awkward_pairs(&INTEGERS, &[Add, Sub, Mul, Div, Rem, Min, Max, And, Or, Xor, Shl, Shr], |b, op, [x, y]| {
            b.binary(op, x, y)
        }),
        on_awkward_pairs(&INTEGERS, &[Unary::Neg, Unary::Abs, Unary::Not], |b, op, [x, _]| b.unary(op, x)),
        on_awkward_pairs(&[I1], &[And, Or, Xor], |b, op, [x, y]| {
            let not_y = b.unary(Unary::Not, y);
            b.binary(op, x, not_y)
        }),
    ]
}

pub fn float_arithmetic() -> Vec<Program> {
    use {Binary::*, Unary::*};
    vec![
        on_awkward_pairs(&FLOATS, &[Add, Sub, Mul, Div, Min, Max], |b, op, [x, y]| b.binary(op, x, y)),
        on_awkward_pairs(&FLOATS, &[Neg, Abs, Floor, Ceil, RoundEven, Sqrt], |b, op, [x, _]| b.unary(op, x)),
    ]
}

pub fn elementary_functions() -> Vec<Program> {
    use Unary::*;
    vec![
        on_awkward_pairs(&FLOATS[..3], &[Exp, Log, Tanh, Erf, Sin, Cos], |b, op, [x, _]| b.unary(op, x)),
        on_awkward_pairs(&FLOATS[..3], &[Binary::Pow], |b, op, [x, y]| b.binary(op, x, y)),
        large_angles(),
    ]
}

/// Adds a result that is a function of each of some values.
pub fn add_map(program: &mut Program, dtype: DType, values: &[Scalar], apply: impl Fn(&mut Body, NodeId) -> NodeId) {
    let input = program.tensor(Tensor::from_fn(TensorType::new([values.len()], dtype), |index| values[index]), false);
    let mut body = Body::default();
    let x = body.read(dtype, input, Affine::identity(1));
    let value = apply(&mut body, x);
    let (result, description) = (body.dtype(value), format!("{:?} of {dtype}", body.nodes[value.0]));
    program.result(Op::Generic(Generic::map(body.yielding(value))), &[values.len()], result, description);
}

fn large_angles() -> Program {
    let mut program = Program::new(0).through_both_printers();
    // The last is the f32 that comes nearest to a multiple of pi / 2.
    let angles = (30..127).map(|exponent| (-1.2345678f64).powi(exponent % 3) * 2f64.powi(exponent));
    let angles: Vec<_> = angles.chain([f32::MAX.into(), 16367173.0 * 2f64.powi(72)]).map(Scalar::Float).collect();
    for op in [Unary::Sin, Unary::Cos] {
        add_map(&mut program, F32, &angles, |body, x| body.unary(op, x));
    }
    program
}

/// Values so near a tie between 16-bit floats that an f32 on the way would land on it.
fn casts_near_ties() -> Program {
    let mut program = Program::new(0).through_both_printers();
    let around = |tie: i64| [tie - 1, tie, tie + 1, 1 - tie, -tie - 1];
    for (dtype, shift) in [(I32, 22), (I64, 22), (I64, 53)] {
        let values = [257, 259].map(|tie| around(tie << shift).map(Scalar::Int)).concat();
        add_map(&mut program, dtype, &values, |body, x| body.cast(Bf16, x));
    }
    for (to, ties) in [(Bf16, [257, 259]), (F16, [2049, 2051])] {
        let values = ties.map(|tie| around(tie << 30).map(|x| Scalar::Float(x as f64 / 1073741824.0))).concat();
        add_map(&mut program, F64, &values, |body, x| body.cast(to, x));
    }
    program
}

pub fn comparisons_and_casts() -> Vec<Program> {
    use Comparison::*;
    let types = [&[I1], &INTEGERS[..], &FLOATS].concat();
    vec![
        on_awkward_pairs(&[I8, U32, F32], &[Eq, Ne, Lt, Le, Gt, Ge], |b, op, [x, y]| b.compare(op, x, y)),
        on_awkward_pairs(&types, &types, |b, to, [x, _]| b.cast(to, x)),
        on_awkward_pairs(&[I32], &[F32, U32], |b, to, [x, _]| b.push(to, Expr::Bitcast(x))),
        casts_near_ties(),
    ]
}

pub fn quantising() -> Program {
    on_awkward_pairs(&[F32], &[(I8, 0.0), (I8, -128.0), (U8, 3.0), (I16, 0.5)], |b, (to, zero_point), [x, scale]| {
        let (steps, zero_point) = (b.binary(Binary::Div, x, scale), b.constant(F32, Scalar::Float(zero_point)));
        let rounded = b.unary(Unary::RoundEven, steps);
        let shifted = b.binary(Binary::Add, rounded, zero_point);
        b.cast(to, shifted)
    })
}

/// Quantises the floats around every step of the result, and the awkward ones.
fn add_quantisation(program: &mut Program, to: DType, divisors: &[f32], zero_point: i64, limits: &[(Binary, f64)]) {
    let (low, high) = to.range().unwrap();
    let steps = (low - 1..=high).map(|step| divisors.iter().fold((step - zero_point) as f32 + 0.5, |x, y| x * y));
    let around = steps.flat_map(|x| (-3..=3).map(move |ulps| f32::from_bits(x.to_bits().wrapping_add_signed(ulps))));
    let mut values: Vec<_> = around.chain([f32::MAX, f32::MIN]).map(|x| Scalar::Float(x.into())).collect();
    values.extend(awkward(F32).values());
    let input = program.tensor(Tensor::from_fn(TensorType::new([values.len()], F32), |index| values[index]), false);

    let mut body = Body::default();
    let apply = |body: &mut Body, x, (op, constant)| {
        let constant = body.constant(F32, Scalar::Float(constant));
        body.binary(op, x, constant)
    };
    let x = body.read(F32, input, Affine::identity(1));
    let quotient = divisors.iter().fold(x, |x, &divisor| apply(&mut body, x, (Binary::Div, divisor.into())));
    let (rounded, offset) = (body.unary(Unary::RoundEven, quotient), body.constant(to, Scalar::Int(zero_point)));
    let offset = body.cast(F32, offset);
    let shifted = body.binary(Binary::Add, rounded, offset);
    let clamped = limits.iter().fold(shifted, |x, &limit| apply(&mut body, x, limit));
    let value = body.cast(to, clamped);
    let description = format!("to {to} by {divisors:?} from {zero_point} within {limits:?}");
    program.result(Op::Generic(Generic::map(body.yielding(value))), &[values.len()], to, description);
}

/// Whatever replaces the division must step where it does.
pub fn quantising_by_constants() -> Program {
    use Binary::{Max, Min};
    let mut program = Program::new(0);
    let limits: [&[_]; 6] = [
        &[],
        &[(Max, -128.0), (Min, 127.0)],
        &[(Min, 100.0), (Max, 3.0)],
        &[(Max, 90.0), (Min, 20.0)],
        &[(Max, 2.5)],
        &[(Min, f64::NAN)],
    ];
    for case in 0..48 {
        let to = if program.random.bool() { I8 } else { U8 };
        let (low, high) = to.range().unwrap();
        let (scale, zero_point) = ((program.random.f32() * 24.0 - 18.0).exp2(), program.random.i64(low..=high));
        let divisors = if case % 5 == 0 { vec![49.0, scale] } else { vec![scale] };
        add_quantisation(&mut program, to, &divisors, zero_point, limits.get(case % 12).unwrap_or(&limits[0]));
    }
    for scale in [1.0, 0.25, 6.0, 1.0 / 255.0, 0.0, -0.3, 1e-42, 2e-38, 1e33, 1e36, 7e37, f32::INFINITY, f32::NAN] {
        add_quantisation(&mut program, I8, &[scale], 0, &[]);
    }
    program
}

/// Merged and interleaved loops must keep each element and its order of summation.
pub fn interleaved_loops() -> Program {
    let mut program = Program::new(0);
    for _ in 0..40 {
        let extents: Vec<_> = (0..4).map(|_| [1, 2, 3, 4, 7, 11, 19][program.random.usize(..7)]).collect();
        let (rank, mut axes) = (program.random.usize(1..=4), [0, 1, 2, 3]);
        axes.rotate_left(program.random.usize(..4));
        let input = program.random_tensor(&axes.map(|axis| extents[axis]), F32, false);
        let (mut at, padded) = (axes.map(Affine::of_loop).to_vec(), program.random.usize(..4) == 0);
        at[2].offset = padded.into();

        let (mut init, mut body) = (Body::default(), Body::default());
        let mut value = body.push(F32, Expr::Read { tensor: input, at, outside: padded.then_some(Scalar::Float(9.0)) });
        if program.random.usize(..4) == 0 {
            let position = body.push(I64, Expr::Index(program.random.usize(..4)));
            let position = body.cast(F32, position);
            value = body.binary(Binary::Sub, value, position);
        }
        if rank < 4 {
            init.yields = vec![init.constant(F32, Scalar::Float(0.0))];
            let sum = body.push(F32, Expr::Accumulator(0));
            value = body.binary(Binary::Add, sum, value);
        }
        let op = Generic { reduce: extents[rank..].to_vec(), init, body: body.yielding(value) };
        program.result(Op::Generic(op), &extents[..rank], F32, format!("{rank} of {extents:?}, read as {axes:?}"));
    }
    program
}

/// With padding, lookups and two accumulators.
pub fn reductions_and_pools() -> Program {
    let mut program = Program::new(0).through_both_printers();
    let (image, table) = (program.random_tensor(&[2, 5, 6, 3], I8, false), program.random_tensor(&[40], I32, true));
    let (mut init, mut body) = (Body::default(), Body::default());
    init.yields = vec![init.constant(I32, Scalar::Int(1)), init.constant(I32, Scalar::Int(2))];
    let column = Affine { terms: vec![(0, 2), (2, -1)], offset: 1 };
    let at = vec![Affine::constant(1), Affine::of_loop(1), column, Affine::constant(2)];
    let cell = body.push(I8, Expr::Read { tensor: image.clone(), at, outside: Some(Scalar::Int(7)) });
    let looked_up = body.push(I32, Expr::Lookup { tensor: table, at: vec![cell] });
    let [first, second] = [0, 1].map(|number| body.push(I32, Expr::Accumulator(number)));
    // The accumulators trade places, so they must change together.
    body.yields = vec![body.binary(Binary::Add, second, looked_up), first];
    program.result(Op::Generic(Generic { reduce: vec![5, 3], init, body }), &[4], I32, "a reduction".into());

    let window = Window { stride: [2, 1], dilation: [1, 2], pad_before: [1, 2], ..Window::dense([3, 2]) };
    for (kind, dtype) in [(PoolKind::Max, I8), (PoolKind::Sum, I32)] {
        let op = Op::Pool(Pool { input: image.clone(), kind, window, pad_value: Scalar::Int(-5) });
        program.result(op, &[2, 2, 6, 3], dtype, format!("{kind:?}"));
    }
    program.result(Op::View { src: image }, &[180], I8, "a result that is an input".into());
    program
}
