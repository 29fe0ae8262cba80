//! Each pass on the smallest program that shows it, under the host's check.

use super::*;
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId, Unary};
use merlin_buffer::op::{Contract, Stage, ZeroPoints};
use merlin_buffer::passes::{Accuracy, Lowered, Lowering, Rewriter, rewrite};
use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType};

type Pass = (Accuracy, fn(&mut Rewriter));

const PASSES: [Pass; 4] = [
    (Accuracy::OneStep, fold_offsets),
    (Accuracy::Exact, |rewriter| linearise_adds(rewriter, 16)),
    (Accuracy::OneStep, approximate_adds),
    (Accuracy::Exact, tabulate_pairs),
];

/// Lowers and checks a program whose one command computes `y` from `a` and `b`.
fn lowered(op: Op, [a, b]: [Tensor; 2], b_role: Role, result: TensorType) -> Lowered {
    let leaf = |value, role| Declaration { role: Some(role), ..Declaration::constant(value) };
    let tensors = [("a", leaf(a, Role::Input)), ("b", leaf(b, b_role)), ("y", Declaration::new(result, Role::Output))];
    let tensors = tensors.map(|(name, tensor)| (name.into(), tensor)).into();
    let imported =
        CommandBuffer { tensors, commands: vec![Command::new(op, "y")], ..Default::default() }.verify().unwrap();
    let mut quiet = |_: &str, _: &_| {};
    let mut lowering = Lowering::new(&imported, &[], &mut quiet).unwrap();
    for (accuracy, pass) in PASSES {
        let rewritten = rewrite(lowering.program().clone(), &lowering.movable(accuracy), pass).unwrap();
        lowering = lowering.accept("pass", accuracy, rewritten).unwrap();
    }
    let lowered = lowering.finish();
    lowered.check(&imported, &imported.default_inputs()).unwrap();
    lowered
}

fn bytes(shape: &[usize], value: fn(usize) -> usize) -> Tensor {
    Tensor::from_fn(TensorType::new(shape, DType::I8), |index| Scalar::Int(value(index) as i64))
}

/// A map over the first `count` of all pairs of bytes, which it takes as floats.
fn of_pairs(count: usize, element: impl FnOnce(&mut Body, [NodeId; 2]) -> NodeId) -> Lowered {
    let mut body = Body::default();
    let pair =
        ["a", "b"].map(|name| body.read(DType::I8, name, Affine::identity(1))).map(|it| body.cast(DType::F32, it));
    let value = element(&mut body, pair);
    let (ty, planes) =
        (TensorType::new([count], body.dtype(value)), [bytes(&[count], |at| at >> 8), bytes(&[count], |at| at)]);
    lowered(Op::Generic(Generic::map(body.yielding(value))), planes, Role::Input, ty)
}

#[test]
fn a_function_of_two_bytes_becomes_a_table_where_that_pays() {
    for (count, is_table) in [(4096, true), (64, false)] {
        let lowered = of_pairs(count, |body, [a, b]| {
            let difference = body.binary(Binary::Sub, a, b);
            body.cast(DType::U8, difference)
        });
        let Op::Generic(nest) = &lowered.program.commands()[0].op else { unreachable!() };
        assert_eq!(matches!(nest.body.nodes.last().unwrap().expr, Expr::Lookup { .. }), is_table);
    }
}

#[track_caller]
fn check_add(ratios: [f64; 2], zero: f64, floor: i64, expected: Option<(bool, Option<[i32; 2]>)>) {
    let lowered = of_pairs(1 << 16, |body, pair| {
        let zero = body.constant(DType::F32, Scalar::Float(zero));
        let sum = pair.into_iter().zip(ratios).fold(zero, |sum, (value, ratio)| {
            let product = body.with(Binary::Mul, value, Scalar::Float(ratio));
            body.binary(Binary::Add, sum, product)
        });
        let rounded = body.unary(Unary::RoundEven, sum);
        let byte = body.cast(DType::I8, rounded);
        body.with(Binary::Max, byte, Scalar::Int(floor))
    });
    let (sum, is_exact) = (ScaledSum::of(&lowered.program, &lowered.program.commands()[0]), lowered.inexact.is_empty());
    assert_eq!(sum.map(|(sum, _)| (is_exact, is_exact.then_some(sum.multipliers))), expected);
}

#[test]
fn adds_get_integer_multipliers_that_are_exact_or_within_a_step() {
    check_add([0.5, 0.5], 0.0, -128, Some((true, Some([1, 1]))));
    check_add([209.0 / 256.0, 237.0 / 256.0], 0.0, 0, Some((true, Some([209, 237]))));
    check_add([75.0 / 128.0, 31.0 / 128.0], -20.0, -128, Some((true, Some([75, 31]))));
    check_add([817.0 / 1024.0, 493.0 / 1024.0], 0.0, 0, Some((false, None)));
    check_add([817.0 / 1024.0, 493.0 / 1024.0], 33.25, -128, Some((false, None)));
    check_add([0.5, 0.5], 0.0, 20, None);
    check_add([0.5, -0.5], 0.0, -128, None);
}

#[test]
fn a_name_that_its_body_does_not_bear_out_is_no_sum() {
    let sum = ScaledSum { multipliers: [3, 5], constant: 0, scale: 0.1, relu: false };
    let planes = [(); 2].map(|()| bytes(&[64], |at| at));
    let program = lowered(sum.op(["a", "b"], 1), planes, Role::Input, TensorType::new([64], DType::I8)).program;
    for (named, expected) in [(sum, Some(sum)), (ScaledSum { constant: 1, ..sum }, None)] {
        let mut buffer = program.buffer().clone();
        (buffer.commands[0].op, buffer.composites) = (sum.op(["a", "b"], 1), vec![named.composite(["a", "b"], "y")]);
        let program = buffer.verify().unwrap();
        assert_eq!(ScaledSum::of(&program, &program.commands()[0]).map(|(sum, _)| sum), expected);
    }
}

#[test]
fn an_offset_folds_only_where_one_step_is_proved() {
    for (scale, folds) in [(0.37, true), (1.0, true), (0.013, true), (1.5, false), (-0.5, false), (1e-9, false)] {
        let epilogue = vec![Stage::Scale(vec![scale]), Stage::Offset(-77)];
        let op =
            Op::Contract(Contract { lhs: "a".into(), rhs: "b".into(), zero_points: ZeroPoints::default(), epilogue });
        let operands = [bytes(&[256, 1], |at| at), bytes(&[1, 1], |_| 2)];
        let lowered = lowered(op, operands, Role::Constant, TensorType::new([256, 1], DType::I8));
        assert_eq!(lowered.inexact.contains_key("y"), folds, "{scale}");
        let Op::Contract(product) = &lowered.program.commands()[0].op else { unreachable!() };
        assert_eq!(matches!(product.epilogue[..], [Stage::Bias(_), Stage::Scale(_)]), folds);
    }
}
