//! Each pass on the smallest program that shows it, under the host's check.

use super::*;
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId};
use merlin_buffer::op::{Contract, Convolve, Pool, PoolKind, Stage, Window, ZeroPoints};
use merlin_buffer::passes::{Accuracy, Lowered, Lowering, Rewriter, rewrite};
use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType};

type Pass = (Accuracy, fn(&mut Rewriter));

const PASSES: [Pass; 6] = [
    (Accuracy::Exact, |rewriter| spread_depthwise(rewriter, 16)),
    (Accuracy::Exact, |rewriter| interleave_rows(rewriter, 16)),
    (Accuracy::Exact, convolve_pools),
    (Accuracy::OneStep, fold_offsets),
    (Accuracy::Exact, tabulate_pairs),
    (Accuracy::Exact, tabulate_floats),
];

/// Lowers and checks a program whose one command computes `y` from `a` and `b`.
fn lowered(op: Op, [a, b]: [Tensor; 2], b_role: Role, result: TensorType) -> Lowered {
    let leaf = |value, role| Declaration { role: Some(role), ..Declaration::constant(value) };
    let tensors = [("a", leaf(a, Role::Input)), ("b", leaf(b, b_role)), ("y", Declaration::new(result, Role::Output))];
    let tensors = tensors.map(|(name, tensor)| (name.into(), tensor)).into();
    checked(CommandBuffer { tensors, commands: vec![Command::new(op, "y")], ..Default::default() })
}

fn checked(buffer: CommandBuffer) -> Lowered {
    let imported = buffer.verify().unwrap();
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
fn a_float_of_one_byte_is_looked_up_where_that_pays() {
    for (count, squarings, tables) in [(4096, 5, 2), (4096, 2, 0), (64, 5, 0)] {
        let lowered = of_pairs(count, |body, pair| {
            let [a, b] = pair.map(|byte| {
                let small = body.with(Binary::Mul, byte, Scalar::Float(0.009));
                (0..squarings).fold(small, |value, _| body.binary(Binary::Mul, value, value))
            });
            body.binary(Binary::Sub, a, b)
        });
        let Op::Generic(nest) = &lowered.program.commands()[0].op else { unreachable!() };
        assert_eq!(nest.body.nodes.iter().filter(|node| matches!(node.expr, Expr::Lookup { .. })).count(), tables);
    }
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

#[test]
fn depthwise_weights_are_spread_only_if_they_arrive_at_run_time() {
    for (channels, role, expected) in [(24, Role::Input, 2), (17, Role::Input, 17), (24, Role::Constant, 24)] {
        let (zero_points, window) = (ZeroPoints { lhs: 5, rhs: vec![-128] }, Window::dense([2, 3]));
        let (input, weights) = ("a".into(), "b".into());
        let op = Convolve { input, weights, window, groups: channels, zero_points, epilogue: Vec::new() };
        let operands = [[2, 4, 5, channels], [2, 3, 1, channels]].map(|shape| bytes(&shape, |at| at * at % 251));
        let program =
            lowered(Op::Convolve(op), operands, role, TensorType::new([2, 3, 3, channels], DType::I32)).program;
        let Some(last @ Command { op: Op::Convolve(op), .. }) = program.commands().last() else { unreachable!() };
        assert_eq!((op.groups, program.macs(last)), (expected, 18 * 6 * channels as u64));
    }
}

/// How many convolutions an op of an image with 24 channels becomes.
fn convolutions(op: Op, image: [usize; 2], window: Window, dtype: DType) -> usize {
    let [rows, columns] = window.positions(image).unwrap();
    let macs = if matches!(op, Op::Pool(_)) { 0 } else { 2 * image[0] * image[1] * 24 };
    let operands = [bytes(&[2, image[0], image[1], 24], |at| at * at % 251), bytes(&[1, 1, 1, 24], |at| at % 3)];
    let lowered = lowered(op, operands, Role::Constant, TensorType::new([2, rows, columns, 24], dtype));
    assert_eq!(lowered.program.commands().iter().map(|it| lowered.program.macs(it)).sum::<u64>(), macs as u64);
    lowered.program.commands().iter().filter(|command| matches!(command.op, Op::Convolve(_))).count()
}

#[test]
fn a_wide_maximum_becomes_several_narrow_ones() {
    let mut random = fastrand::Rng::with_seed(0);
    for (size, stride, stores) in [(2, 2, 1), (3, 1, 1), (4, 3, 2), (5, 1, 2), (9, 2, 4), (13, 1, 6)].repeat(4) {
        let pads = [(); 4].map(|()| random.usize(..size));
        let window = Window::sliding([size; 2], Some([stride; 2]), Some(pads), None);
        let pad_value = Scalar::Int(if random.bool() { 0 } else { -128 });
        let (zero_points, epilogue) = (ZeroPoints::default(), vec![Stage::MaxPool { window, pad_value }]);
        let (input, weights) = ("a".to_owned(), "b".into());
        let pool = Op::Pool(Pool { input: input.clone(), kind: PoolKind::Max, window, pad_value });
        let fused = Convolve { input, weights, window: Window::dense([1, 1]), groups: 24, zero_points, epilogue };
        for op in [pool, Op::Convolve(fused)] {
            assert_eq!(convolutions(op, [13, 14], window, DType::I8), stores, "{window:?}");
        }
    }
}

#[test]
fn sums_and_rows_become_convolutions_too_but_no_other_pool() {
    let (padded, row) = (Window::sliding([3, 3], None, Some([1; 4]), None), Window::dense([1, 4]));
    for (kind, image, window, padding, expected) in [
        (PoolKind::Sum, [6, 7], padded, 0, 1),
        (PoolKind::Max, [1, 30], row, -128, 2),
        (PoolKind::Sum, [6, 7], padded, 5, 0),
        (PoolKind::Max, [6, 7], padded, 5, 0),
        (PoolKind::Max, [6, 7], row, -128, 0),
        (PoolKind::Max, [1, 1], padded, -128, 0),
    ] {
        let op = Op::Pool(Pool { input: "a".into(), kind, window, pad_value: Scalar::Int(padding) });
        let dtype = if kind == PoolKind::Sum { DType::I32 } else { DType::I8 };
        assert_eq!(convolutions(op, image, window, dtype), expected, "{kind:?} of {window:?}");
    }
}

#[test]
fn rows_are_interleaved_where_that_saves_passes() {
    for (rows, size, stride, pad, expected) in
        [(12, 7, 2, 3, 4), (12, 6, 2, 2, 3), (12, 4, 4, 0, 1), (16, 11, 4, 0, 3), (13, 7, 2, 3, 7), (12, 3, 2, 1, 3)]
    {
        let window = Window::sliding([size; 2], Some([stride; 2]), Some([pad; 4]), None);
        let ([height, width], mut body) = (window.positions([rows, 15]).unwrap(), Body::default());
        let real = body.read(DType::F32, "x", [0, 3, 1, 2].map(Affine::of_loop).into());
        let byte = body.cast(DType::I8, real);
        let (zero_points, epilogue) = (ZeroPoints { lhs: -9, rhs: vec![3, -4] }, Vec::new());
        let op = Convolve { input: "q".into(), weights: "w".into(), window, groups: 1, zero_points, epilogue };
        let reals =
            Tensor::from_fn(TensorType::new([2, 3, rows, 15], DType::F32), |at| Scalar::Float((at % 101) as f64));
        let tensors = [
            ("x", Declaration { role: Some(Role::Input), ..Declaration::constant(reals) }),
            ("w", Declaration::constant(bytes(&[size, size, 3, 2], |at| at * at % 251))),
            ("q", Declaration::new(TensorType::new([2, rows, 15, 3], DType::I8), Role::Intermediate)),
            ("y", Declaration::new(TensorType::new([2, height, width, 2], DType::I32), Role::Output)),
        ];
        let tensors = tensors.map(|(name, tensor)| (name.into(), tensor)).into();
        let quantise = Command::new(Op::Generic(Generic::map(body.yielding(byte))), "q");
        let commands = vec![quantise, Command::new(Op::Convolve(op), "y")];
        let program = checked(CommandBuffer { tensors, commands, ..Default::default() }).program;
        let Some(Command { op: Op::Convolve(op), .. }) = program.commands().last() else { unreachable!() };
        assert_eq!(op.window.size[0], expected, "{window:?}");
        assert_eq!(program.macs(program.commands().last().unwrap()), (2 * height * width * size * size * 3 * 2) as u64);
    }
}
