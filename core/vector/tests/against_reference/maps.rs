//! The places where vector code for loop nests takes a short cut, and the values that would show it.

use crate::Machine;
use merlin_buffer::DType::{self, *};
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, Unary};
use merlin_buffer::{Op, Scalar, Tensor, TensorType};
use merlin_codegen::Placement;
use merlin_testbed::cases::{Check, Program, nests::add_map};

const ELEMENTARY: [Unary; 6] = [Unary::Exp, Unary::Log, Unary::Tanh, Unary::Erf, Unary::Sin, Unary::Cos];

fn floats(values: impl IntoIterator<Item = f32>) -> Vec<Scalar> {
    values.into_iter().map(|x| Scalar::Float(x.into())).collect()
}

#[track_caller]
fn check_vectorised(program: &Program) {
    let placements = program.check(&Machine::at(256));
    assert!(placements.iter().all(|placement| *placement == Placement::Accelerator), "{placements:?}");
}

fn check_elementary(seed: u64, count: usize) {
    let mut program = Program::new(seed);
    for op in ELEMENTARY {
        let random = &mut program.random;
        let sign = |negative: bool| if negative && op != Unary::Log { -1.0 } else { 1.0 };
        let values = floats((0..count).map(|_| (random.f64() * 20.0 - 13.0).exp2() as f32 * sign(random.bool())));
        add_map(&mut program, F32, &values, |body, x| body.unary(op, x));
    }
    for exponent in [2.0, 3.0, 13.0, 0.5, -2.75] {
        let values = floats((0..count / 4).map(|_| (program.random.f64() * 80.0 - 40.0).exp2() as f32));
        add_map(&mut program, F32, &values, |body, x| {
            let exponent = body.constant(F32, Scalar::Float(exponent));
            body.binary(Binary::Pow, x, exponent)
        });
    }
    check_vectorised(&program);
}

#[test]
fn elementary_functions_give_the_references_bits() {
    check_elementary(0, 4000);
}

#[test]
#[ignore = "a long sweep"]
fn sweep_of_elementary_functions() {
    (1..5).for_each(|seed| check_elementary(seed, 500_000));
}

#[test]
fn a_result_too_near_a_tie_is_left_to_the_scalar_runtime() {
    let mut program = Program::new(0).through_both_printers();
    // The root of 1 + x is 1 + x / 2 - x^2 / 8, and for these 1 + x / 2 is a tie.
    let values =
        (1..8).step_by(2).flat_map(|odd| [2f32.powi(-23), -2f32.powi(-24)].map(|step| 1.0 + step * odd as f32));
    add_map(&mut program, F32, &floats(values), |body, x| body.with(Binary::Pow, x, Scalar::Float(0.5)));
    check_vectorised(&program);
}

#[test]
fn dividing_by_a_scalar_rounds_subnormal_ties_to_even() {
    let mut program = Program::new(0);
    for divisor in [6u32, 14, 98, 150, 206, 374, 49] {
        let values = floats((0..200).map(|halves| f32::from_bits(halves * (divisor / 2))));
        add_map(&mut program, F32, &values, |body, x| {
            let divisor = body.constant(F32, Scalar::Float(divisor.into()));
            body.binary(Binary::Div, x, divisor)
        });
    }
    check_vectorised(&program);
}

#[test]
fn every_16_bit_float_survives_widening_and_narrowing() {
    let mut program = Program::new(0);
    let patterns: Vec<_> = (0..1 << 16).map(Scalar::Int).collect();
    for dtype in [F16, Bf16] {
        add_map(&mut program, U16, &patterns, |body, bits| {
            let (x, factor) = (body.push(dtype, Expr::Bitcast(bits)), body.constant(dtype, Scalar::Float(1.5)));
            body.binary(Binary::Mul, x, factor)
        });
    }
    check_vectorised(&program);
}

fn add_fold(program: &mut Program, op: Binary, dtype: DType, start: Scalar, values: &[Scalar]) {
    let input = program.tensor(Tensor::from_fn(TensorType::new([values.len()], dtype), |index| values[index]), false);
    let (mut init, mut body) = (Body::default(), Body::default());
    let (start, total) = (init.constant(dtype, start), body.push(dtype, Expr::Accumulator(0)));
    let x = body.read(dtype, input, Affine::identity(1));
    let next = body.binary(op, total, x);
    let nest = Generic { reduce: vec![values.len()], init: init.yielding(start), body: body.yielding(next) };
    program.result(Op::Generic(nest), &[], dtype, format!("{op:?} of {dtype}"));
}

#[test]
fn a_maximum_along_the_lanes_keeps_nans_and_the_last_zero() {
    let mut program = Program::new(0).through_both_printers();
    for special in [[0.0, -0.0], [-0.0, 0.0], [f32::NAN, 1.0], [2.0, 1.0]] {
        let mut values = [-1.0; 100];
        [values[3], values[97]] = special;
        add_fold(&mut program, Binary::Max, F32, F32.lowest(), &floats(values));
    }
    check_vectorised(&program);
}

#[test]
fn what_stays_scalar_says_why() {
    let (mut program, values) = (Program::new(0), floats([0.0; 9]));
    add_map(&mut program, F64, &values, |body, x| body.unary(Unary::Exp, x));
    add_map(&mut program, F32, &values[..1], |body, x| body.unary(Unary::Neg, x));
    add_fold(&mut program, Binary::Sub, F32, Scalar::Float(1.0), &values);
    let reasons = [
        "vector maths rounds to f32 at most, not f64",
        "it computes a single element",
        "its one result comes from steps that each need the one before",
    ];
    assert_eq!(program.check(&Machine::at(256)), reasons.map(|reason| Placement::Host { reason: reason.into() }));
}
