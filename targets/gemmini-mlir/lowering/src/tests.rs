//! Each pass on the smallest program that shows it, under the host's check.

use super::*;
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId};
use merlin_buffer::op::{Contract, Stage, ZeroPoints};
use merlin_buffer::passes::{Accuracy, Lowered, Lowering, Rewriter, rewrite};
use merlin_buffer::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType};

type Pass = (Accuracy, fn(&mut Rewriter));

const PASSES: [Pass; 2] = [(Accuracy::OneStep, fold_offsets), (Accuracy::Exact, tabulate_pairs)];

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
