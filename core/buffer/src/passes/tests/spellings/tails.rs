//! Chains of maps from sums to bytes, tried on every sum in a range.

use super::*;
use crate::generic::{Comparison, Unary};
use crate::op::{Contract, Stage, ZeroPoints};
use Binary::{Add, Div, Max, Min, Mul, Shr};
use DType::{F32, I8, I16, I32, I64, U8};

const SHAPE: [usize; 2] = [6000, 2];

type Step = Box<dyn Fn(&mut Body, NodeId) -> NodeId>;

fn by(op: Binary, operand: f64) -> Step {
    Box::new(move |body, value| with(body, op, value, operand))
}

fn to(dtype: DType) -> Step {
    Box::new(move |body, value| body.cast(dtype, value))
}

fn unary(op: Unary) -> Step {
    Box::new(move |body, value| body.unary(op, value))
}

/// Adds or multiplies by the channel's element of `tensor`.
fn per_channel(op: Binary, tensor: String) -> Step {
    Box::new(move |body, value| {
        let operand = body.read(body.dtype(value), &tensor, vec![Affine::of_loop(1)]);
        body.binary(op, value, operand)
    })
}

fn row(dtype: DType, values: [f64; 2]) -> Tensor {
    Tensor::from_fn(TensorType::new([2], dtype), |index| Scalar::Float(values[index]))
}

fn relu_by_select() -> Step {
    Box::new(|body, value| {
        let zero = body.constant(body.dtype(value), Scalar::Int(0).cast(body.dtype(value)));
        let is_positive = body.compare(Comparison::Gt, value, zero);
        body.select(is_positive, value, zero)
    })
}

fn rounded(offset: f64, dtype: DType) -> Vec<Step> {
    let (low, high) = dtype.range().unwrap();
    vec![unary(Unary::RoundEven), by(Add, offset), by(Max, low as f64), by(Min, high as f64), to(dtype)]
}

/// The stages that replace the steps, which are cut into maps at random; `None` if a map is left.
fn check(mut draft: Draft, steps: impl IntoIterator<Item = Step>) -> Option<Vec<Stage>> {
    let lhs =
        draft.input(Tensor::from_fn(TensorType::new([SHAPE[0], 1], I16), |index| Scalar::Int(index as i64 - 3000)));
    let rhs = draft.declare(Declaration::constant(row(I8, [1.0, -1.0]).reshaped([1, 2]).unwrap()));
    let product = Contract { lhs, rhs, zero_points: ZeroPoints::default(), epilogue: Vec::new() };
    let mut last = draft.emit(Op::Contract(product), TensorType::new(SHAPE, I32));
    let mut steps = steps.into_iter().peekable();
    while steps.peek().is_some() {
        let some = steps.by_ref().take(1 + draft.below(4));
        last = draft.each(&last, |body, value| some.fold(value, |value, step| step(body, value)));
    }
    match draft.check().commands() {
        [Command { op: Op::Contract(op), .. }] => Some(op.epilogue.clone()),
        _ => None,
    }
}

#[test]
fn one_product_in_f32_always_fuses() {
    for seed in 0..24 {
        let mut draft = Draft::new(seed);
        let mut steps = Vec::new();
        if draft.flip() {
            let bias = row(I32, [411.0, -97.0]);
            let bias = if draft.flip() { draft.input(bias) } else { draft.declare(Declaration::constant(bias)) };
            steps.push(per_channel(Add, bias));
        }
        let scales = [(); 2].map(|()| (40 + draft.below(99)) as f64 / 1024.0 + draft.pick(&[0.0, 1e-5]));
        let each = draft.declare(Declaration::constant(row(F32, scales)));
        steps.extend([to(F32), if draft.flip() { per_channel(Mul, each) } else { by(Mul, scales[0]) }]);
        steps.extend(draft.flip().then(relu_by_select));
        let (offset, dtype) = draft.pick(&[(0.0, I8), (-128.0, I8), (7.0, I8), (131.0, U8)]);
        steps.extend(rounded(offset, dtype));
        assert!(check(draft, steps).is_some(), "seed {seed}");
    }
}

#[test]
fn a_bias_in_floats_and_two_scales_fuse_where_the_thresholds_allow() {
    let fuses = |&seed: &u8| {
        let mut draft = Draft::new(seed);
        let (step, scale) =
            (1e-4 * (1.0 + draft.below(999) as f64 / 997.0), 2e-3 * (1.0 + draft.below(999) as f64 / 991.0));
        let bias = draft.declare(Declaration::constant(row(F32, [-93.0 * step, 155.0 * step])));
        let steps = [to(F32), by(Mul, step), per_channel(Add, bias), by(Div, scale)];
        let offset = draft.pick(&[0.0, -20.0]);
        check(draft, steps.into_iter().chain(rounded(offset, I8))).is_some()
    };
    assert!((0..16).filter(fuses).count() >= 12);
}

#[test]
fn a_fixed_point_multiplier_fuses() {
    let half = (1u64 << 34) as f64;
    let steps = [to(I64), by(Mul, 1_518_500_249.0), by(Add, half), by(Shr, 35.0), to(I32), by(Add, -5.0)];
    let stages = check(Draft::new(0), steps.into_iter().chain([by(Max, -5.0), by(Min, 127.0), to(I8)])).unwrap();
    assert_eq!(stages[1..], [Stage::Offset(-5), Stage::Clamp { min: Some(Scalar::Int(-5)), max: None }]);
}

#[test]
fn tails_that_no_stages_match_stay_maps() {
    let saturated = || [by(Max, -128.0), by(Min, 127.0), to(I8)];
    let wraps = vec![by(Shr, 2.0), to(I8)];
    let falls = [to(F32), by(Mul, -0.1)].into_iter().chain(rounded(0.0, I8)).collect();
    let folds = [unary(Unary::Abs), to(F32), by(Mul, 0.1)].into_iter().chain(rounded(0.0, I8)).collect();
    let truncates = [to(F32), by(Mul, 0.1)].into_iter().chain(saturated()).collect();
    let wraps_on_the_way = [by(Mul, 1_000_000.0), by(Shr, 24.0)].into_iter().chain(saturated()).collect();
    for steps in [wraps, falls, folds, truncates, wraps_on_the_way] {
        assert_eq!(check(Draft::new(0), steps), None);
    }
}

#[test]
fn a_transposed_or_reshaped_result_keeps_its_tail_fused() {
    for is_view in [false, true] {
        let mut draft = Draft::new(0);
        let bytes =
            |shape: [usize; 2]| Tensor::from_fn(TensorType::new(shape, I8), |index| Scalar::Int(index as i64 * 57));
        let (lhs, rhs) = (draft.input(bytes([6, 4])), draft.input(bytes([4, 5])));
        let product = Contract { lhs, rhs, zero_points: ZeroPoints::default(), epilogue: Vec::new() };
        let src = draft.emit(Op::Contract(product), TensorType::new([6, 5], I32));
        let moved = match is_view {
            true => draft.emit(Op::View { src }, TensorType::new([2, 3, 5], I32)),
            false => draft.map(&[5, 6], |body| body.read(I32, src, [1, 0].map(Affine::of_loop).into())),
        };
        let steps = [to(F32), by(Mul, 0.01)].into_iter().chain(rounded(0.0, I8));
        draft.each(&moved, |body, value| steps.fold(value, |value, step| step(body, value)));
        let program = draft.check();
        assert_eq!(program.type_of(&program.commands()[0].dst).dtype, I8);
    }
}
