//! The places where a CPU's loops take a short cut, and the values that would show it.

use crate::Program;
use crate::nests::{add_map, awkward};
use merlin_buffer::DType::{self, *};
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, NodeId, Unary};
use merlin_buffer::op::{Contract, Stage};
use merlin_buffer::{Op, Scalar, Tensor, TensorType};

pub fn all() -> Vec<Program> {
    vec![defined_functions(), quotients(), extremes(), boxes(), chains(), attention(), one_row()]
}

fn floats(program: &mut Program, shape: &[usize], values: &[f32]) -> String {
    program.tensor(Tensor::from_fn(TensorType::new(shape, F32), |at| Scalar::Float(values[at].into())), false)
}

fn awkward_floats() -> Vec<f32> {
    awkward(F32).values().map(|value| value.as_f64() as f32).chain([f32::MAX, f32::MIN]).collect()
}

fn map(body: Body, value: NodeId) -> Op {
    Op::Generic(Generic::map(body.yielding(value)))
}

fn read(body: &mut Body, dtype: DType, tensor: &str, loops: &[usize]) -> NodeId {
    body.read(dtype, tensor, loops.iter().copied().map(Affine::of_loop).collect())
}

/// Side by side, with rare arguments in any lane. Clamps are here for their zeros and NaNs.
fn defined_functions() -> Program {
    let mut program = Program::new(0).through_both_printers();
    let mut values = awkward_floats();
    values.extend((0..900).map(|step| (program.random.f32() - 0.5) * [1.0, 24.0, 220.0][step % 3]));
    program.random.shuffle(&mut values);
    let values: Vec<_> = values.into_iter().map(|x| Scalar::Float(x.into())).collect();
    for op in [Unary::Exp, Unary::Tanh, Unary::Erf] {
        add_map(&mut program, F32, &values, |body, x| body.unary(op, x));
    }
    for (op, limit) in [Binary::Min, Binary::Max].into_iter().flat_map(|op| [0.0, -0.0, 6.0].map(|it| (op, it))) {
        add_map(&mut program, F32, &values, |body, x| body.with(op, x, Scalar::Float(limit)));
    }
    program
}

/// By a divisor for each row, with subnormal ties, and quantised with a zero point that arrives late.
fn quotients() -> Program {
    let mut program = Program::new(0).through_both_printers();
    let divisors = [&awkward_floats()[..], &[6.0, 98.0, 150.0, 206.0, 374.0, 0.0123]].concat();
    let row = |&divisor: &f32| {
        let ties = (0..100).flat_map(move |n| [f32::from_bits(n) * (divisor / 2.0), (n as f32 - 50.5) * divisor]);
        ties.chain(awkward_floats())
    };
    let dividends: Vec<_> = divisors.iter().flat_map(row).collect();
    let shape = [divisors.len(), dividends.len() / divisors.len()];
    let (x, by) = (floats(&mut program, &shape, &dividends), floats(&mut program, &shape[..1], &divisors));
    let zero_points = program.random_tensor(&shape[..1], U8, false);
    for to in [F32, U8, I8] {
        let mut body = Body::default();
        let [x, by] = [(&x, &[0, 1][..]), (&by, &[0])].map(|(name, loops)| read(&mut body, F32, name, loops));
        let mut value = body.binary(Binary::Div, x, by);
        if to != F32 {
            let zero_point = read(&mut body, U8, &zero_points, &[0]);
            let (rounded, zero_point) = (body.unary(Unary::RoundEven, value), body.cast(F32, zero_point));
            value = body.binary(Binary::Add, rounded, zero_point);
        }
        let value = body.cast(to, value);
        program.result(map(body, value), &shape, to, format!("quotients as {to}"));
    }
    for divisor in [6.0, 98.0, 374.0, 0.25, -0.3] {
        let values: Vec<_> = row(&divisor).map(|x| Scalar::Float(x.into())).collect();
        add_map(&mut program, F32, &values, |body, x| body.with(Binary::Div, x, Scalar::Float(divisor.into())));
    }
    program
}

/// Both extremes of one tensor, where a NaN or the later of two zeros decides.
fn extremes() -> Program {
    let mut program = Program::new(0).through_both_printers();
    let choices: [&[f32]; 5] =
        [&[-3.0, 0.5, 7.0], &[0.0, -0.0, 1.0], &[0.0, -0.0, -1.0], &[f32::INFINITY, f32::NEG_INFINITY], &[2.0, -1.0]];
    for (case, rows) in [1, 1, 1, 1, 1, 2, 3, 9, 9, 9].into_iter().enumerate() {
        let mut values: Vec<_> =
            (0..rows * 37).map(|_| program.pick(choices[case % 5]) * (1.0 + program.random.f32())).collect();
        if case % 5 == 4 {
            values[rows * 20] = f32::NAN;
        }
        let input = floats(&mut program, &[rows, 37], &values);
        for (op, start) in [(Binary::Min, f64::INFINITY), (Binary::Max, -0.5)] {
            let (mut init, mut body) = (Body::default(), Body::default());
            let (start, so_far) = (init.constant(F32, Scalar::Float(start)), body.push(F32, Expr::Accumulator(0)));
            let x = read(&mut body, F32, &input, &[0, 1]);
            let next = body.binary(op, so_far, x);
            let nest = Generic { reduce: vec![37], init: init.yielding(start), body: body.yielding(next) };
            program.result(Op::Generic(nest), &[rows], F32, format!("{op:?} of case {case}"));
        }
    }
    program
}

/// Concatenations and pads whose runs are aligned to words or not, and transposes longer than a piece.
fn boxes() -> Program {
    use Comparison::*;
    let mut program = Program::new(0);
    for _ in 0..40 {
        let dtype = program.pick(&[I8, I8, F16, F32]);
        let shape = [program.pick(&[1, 3, 70]), program.pick(&[2, 9]), program.pick(&[6, 16, 37, 64])];
        let mut body = Body::default();
        let [first, second] = [(); 2].map(|()| {
            let mut loops = [0, 1, 2];
            loops.rotate_left(program.pick(&[0, 0, 0, 1, 2]));
            let tensor = program.random_tensor(&loops.map(|axis| shape[axis]), dtype, false);
            let at = loops.map(|axis| match program.random.usize(..8) {
                0 => Affine { terms: vec![(axis, -2)], offset: program.random.i64(0..20) },
                _ => Affine { offset: program.pick(&[0, 0, 0, -1, -2, 4, -8]), ..Affine::of_loop(axis) },
            });
            body.push(dtype, Expr::Read { tensor, at: at.into(), outside: Some(Scalar::Int(-3).cast(dtype)) })
        });
        let position = body.push(I64, Expr::Index(program.random.usize(..3)));
        let mut sides = [position, body.constant(I64, Scalar::Int(program.pick(&[0, 1, 4, 8])))];
        program.random.shuffle(&mut sides);
        let condition = body.compare(program.pick(&[Eq, Ne, Lt, Le, Gt, Ge]), sides[0], sides[1]);
        let value = body.select(condition, first, second);
        let description = format!("{shape:?} {body:?}");
        program.result(map(body, value), &shape, dtype, description);
    }
    program
}

/// Maps that may overwrite their operand or not, with arithmetic that is the same in every row.
fn chains() -> Program {
    let (mut program, shape) = (Program::new(0), [24, 24]);
    let (mut x, columns) = (program.random_tensor(&shape, I32, false), program.random_tensor(&[24], I32, false));
    let kept = |body: &mut Body, x: &str| read(body, I32, x, &[0, 1]);
    let mut earlier = x.clone();
    for step in 0..8 {
        let mut body = Body::default();
        let (own, column) = (kept(&mut body, &x), read(&mut body, I32, &columns, &[1]));
        let other = match step % 4 {
            1 => read(&mut body, I32, &x, &[1, 0]),
            3 => kept(&mut body, &earlier),
            _ => body.binary(Binary::Mul, column, column),
        };
        let value = body.binary(Binary::Sub, own, other);
        let value = body.binary(Binary::Xor, value, own);
        earlier = std::mem::replace(&mut x, program.intermediate(map(body, value), &shape, I32));
    }
    program.result(Op::View { src: x }, &shape, I32, "a chain of maps".into());
    program
}

/// Products with keys that are repeated for several heads, transposed and scaled.
fn attention() -> Program {
    let mut program = Program::new(0);
    for [groups, sharers, rows, length] in [[3, 3, 1, 21], [2, 4, 2, 16], [2, 1, 9, 10], [1, 5, 1, 7]] {
        let (heads, depth) = (groups * sharers, 12);
        let queries = program.random_tensor(&[heads, rows, depth], F32, false);
        let keys = program.random_tensor(&[groups, length, depth], F32, false);
        let mut body = Body::default();
        let key = read(&mut body, F32, &keys, &[0, 2, 3]);
        let repeated = program.intermediate(map(body, key), &[groups, sharers, length, depth], F32);
        let keys = program.intermediate(Op::View { src: repeated }, &[heads, length, depth], F32);
        let mut body = Body::default();
        let key = read(&mut body, F32, &keys, &[0, 2, 1]);
        let scaled = body.with(Binary::Mul, key, Scalar::Float(0.3));
        let rhs = program.intermediate(map(body, scaled), &[heads, depth, length], F32);
        let op = Contract { lhs: queries, rhs, zero_points: Default::default(), epilogue: Vec::new() };
        program.result(Op::Contract(op), &[heads, rows, length], F32, format!("{heads} heads of {rows} rows"));
    }
    program
}

/// Products of one row with large constant weights, in whole panels and not.
fn one_row() -> Program {
    let mut program = Program::new(0);
    for [depth, columns] in [[131, 40], [600, 8], [131, 43]] {
        let lhs = program.random_tensor(&[1, depth], F32, false);
        let [rhs, bias] = [&[depth, columns][..], &[columns]].map(|shape| program.random_tensor(shape, F32, true));
        let op = Contract { lhs, rhs, zero_points: Default::default(), epilogue: vec![Stage::Bias(bias)] };
        program.result(Op::Contract(op), &[1, columns], F32, format!("one row of {columns} columns"));
    }
    program
}
