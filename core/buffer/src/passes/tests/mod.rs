//! Each pass on the smallest program that shows it, and the check against passes that are wrong.

mod bytes;
mod spellings;

use super::transposes::Transpose;
use super::*;
use crate::generic::{Affine, Binary, Body, Expr, Generic, NodeId, Unary};
use crate::op::{Contract, Convolve, Pool, PoolKind, Stage, Window, ZeroPoints};
use crate::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType, reference, stimulus};

/// A straight line of commands from the input `x`. Each is named after what it writes; the last is the result.
struct Line {
    buffer: CommandBuffer,
    last: String,
}

impl Line {
    fn new(shape: &[usize]) -> Self {
        let mut buffer = CommandBuffer::default();
        buffer.tensors.insert("x".into(), Declaration::new(TensorType::new(shape, DType::I8), Role::Input));
        Self { buffer, last: "x".into() }
    }

    fn ty(&self) -> TensorType {
        self.buffer.tensors[&self.last].ty.clone()
    }

    fn then(mut self, dst: &str, op: Op, ty: TensorType) -> Self {
        self.buffer.tensors.insert(dst.into(), Declaration::new(ty, Role::Intermediate));
        self.buffer.commands.push(Command::new(op, dst));
        Self { last: dst.into(), ..self }
    }

    fn map(self, dst: &str, element: impl FnOnce(&mut Body, NodeId) -> NodeId) -> Self {
        let (ty, mut body) = (self.ty(), Body::default());
        let read = body.read(ty.dtype, &self.last, Affine::identity(ty.shape.len()));
        let value = element(&mut body, read);
        let dtype = body.dtype(value);
        self.then(dst, Op::Generic(Generic::map(body.yielding(value))), TensorType { dtype, ..ty })
    }

    fn scale(self, dst: &str, factor: f64, dtype: DType) -> Self {
        self.map(dst, |body, value| {
            let (value, factor) = (body.cast(DType::F32, value), body.constant(DType::F32, Scalar::Float(factor)));
            let product = body.binary(Binary::Mul, value, factor);
            let rounded = if dtype.is_float() { product } else { body.unary(Unary::RoundEven, product) };
            body.cast(dtype, rounded)
        })
    }

    fn with(self, dst: &str, op: Binary, operand: i64) -> Self {
        self.map(dst, |body, value| body.with(op, value, Scalar::Int(operand)))
    }

    fn transpose(self, dst: &str, order: &[usize]) -> Self {
        let TensorType { shape, dtype } = self.ty();
        let op = Transpose { src: self.last.clone(), order: order.to_vec() }.op(dtype);
        self.then(dst, op, TensorType::new(order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>(), dtype))
    }

    /// A 2x2 pool with this much padding above and to the left.
    fn pool(self, dst: &str, padding: usize) -> Self {
        let (window, mut ty) = (Window { pad_before: [padding; 2], ..Window::dense([2, 2]) }, self.ty());
        ty.shape[1..3].iter_mut().for_each(|extent| *extent = *extent + padding - 1);
        let op = Pool { input: self.last.clone(), kind: PoolKind::Max, window, pad_value: ty.dtype.lowest() };
        self.then(dst, Op::Pool(op), ty)
    }

    /// A 1x1 convolution that doubles an image of one channel.
    fn conv(mut self, dst: &str) -> Self {
        let two = Tensor::from_fn(TensorType::new([1; 4], DType::I8), |_| Scalar::Int(2));
        self.buffer.tensors.insert("w".into(), Declaration::constant(two));
        let (input, ty, window) = (self.last.clone(), self.ty(), Window::dense([1, 1]));
        let zero_points = ZeroPoints::default();
        let op = Convolve { input, weights: "w".into(), window, groups: 1, zero_points, epilogue: Vec::new() };
        self.then(dst, Op::Convolve(op), ty)
    }

    /// A product of the input, as `dtype`, by a constant column.
    fn product(self, dst: &str, dtype: DType, column: &[f64]) -> Self {
        let mut line = self.scale("floats", 1.0, dtype);
        let column = Tensor::from_fn(TensorType::new([column.len(), 1], dtype), |row| Scalar::Float(column[row]));
        line.buffer.tensors.insert("w".into(), Declaration::constant(column));
        let (lhs, rhs, rows) = (line.last.clone(), "w".into(), line.ty().shape[0]);
        let op = Contract { lhs, rhs, zero_points: ZeroPoints::default(), epilogue: Vec::new() };
        line.then(dst, Op::Contract(op), TensorType::new([rows, 1], dtype))
    }

    fn verified(self) -> Verified {
        CommandBuffer { outputs: Some(vec![self.last]), ..self.buffer }.verify().unwrap()
    }
}

const IMAGE: &[usize] = &[1, 6, 5, 1];

fn inputs(program: &Verified) -> [Tensor; 1] {
    [stimulus::generate("x", program.type_of("x"), [-128, 127])]
}

/// `outline` lists the layer, kind and type of each command that is left.
#[track_caller]
fn check(line: Line, passes: &[Pass], outline: &str) -> Lowered {
    let imported = line.verified();
    let lowered = lower(&imported, passes, &mut |_, _| {}).unwrap();
    let (program, inputs) = (&lowered.program, inputs(&imported));
    let describe = |it: &Command| format!("{}:{}:{}", it.name(), it.op.kind(), program.type_of(&it.dst).dtype);
    assert_eq!(program.commands().iter().map(describe).collect::<Vec<_>>().join(" "), outline);
    assert_eq!(lowered.check(&imported, &inputs), Ok(reference::run(&imported, &inputs)));
    lowered
}

fn last_nodes(lowered: &Lowered) -> Vec<Expr> {
    let body = bodies::as_map(lowered.program.commands().last().unwrap()).unwrap();
    body.nodes.iter().map(|node| node.expr.clone()).collect()
}

#[test]
fn passes_are_asked_for_by_name() {
    assert_eq!("fuse-maps".parse(), Ok(Pass::FuseMaps));
    assert!("fuse".parse::<Pass>().unwrap_err().to_string().contains("fold-constants"));
    let mut seen = Vec::new();
    lower(&Line::new(IMAGE).conv("c").verified(), &[Pass::FuseMaps], &mut |name, _| seen.push(name.to_owned()))
        .unwrap();
    assert_eq!(seen, ["prepare", "fuse-maps"]);
}

#[test]
fn constants_fold_but_inputs_stay_in_the_signature() {
    let mut line = Line::new(&[2]);
    let value = Tensor::from_fn(TensorType::new([2, 3], DType::I8), |index| Scalar::Int(index as i64));
    line.buffer.tensors.insert("c".into(), Declaration::constant(value));
    let line = Line { last: "c".into(), ..line }.transpose("t", &[1, 0]).with("a", Binary::Add, 1);
    let lowered = check(line.with("y", Binary::Mul, 2), &[Pass::FoldConstants], "y:map:i8");
    assert_eq!(lowered.program.buffer().tensors.keys().collect::<Vec<_>>(), ["x", "a", "y"]);
}

#[test]
fn a_long_loop_over_constants_is_not_folded() {
    let commands_left = |steps| {
        let mut one = Body::default();
        let value = one.constant(DType::I32, Scalar::Int(1));
        let one = one.yielding(value);
        let nest = Op::Generic(Generic { reduce: vec![steps], init: one.clone(), body: one });
        let line = Line::new(&[1]).then("c", nest, TensorType::new([2], DType::I32)).with("y", Binary::Add, 1);
        lower(&line.verified(), &[Pass::FoldConstants], &mut |_, _| {}).unwrap().program.commands().len()
    };
    assert_eq!([1 << 10, 1 << 28].map(commands_left), [1, 2]);
}

#[test]
fn a_chain_between_bytes_becomes_nothing_a_clamp_or_a_table() {
    let dequantized = || Line::new(&[999]).scale("dq", 0.25, DType::F32);
    let passes = &[Pass::TabulateChains];
    check(dequantized().scale("q", 4.0, DType::I8), passes, "dq:view:i8");
    let clamp = check(dequantized().with("relu", Binary::Max, 0).scale("q", 4.0, DType::I8), passes, "relu:map:i8");
    assert_eq!(last_nodes(&clamp)[1..], [Expr::Const(Scalar::Int(0)), Expr::Binary(Binary::Max, NodeId(0), NodeId(1))]);
    let table = check(dequantized().scale("q", 3.0, DType::U8), passes, "dq:map:u8");
    assert!(matches!(last_nodes(&table).last(), Some(Expr::Lookup { .. })));
}

#[test]
fn a_pool_runs_on_bytes_only_under_a_rising_map_and_where_padding_cannot_win() {
    let pooled = |factor, padding| Line::new(IMAGE).scale("dq", factor, DType::F32).pool("p", padding);
    check(pooled(0.5, 1), &[Pass::SinkDequantize], "p:maxpool:i8 dq:map:f32");
    check(pooled(-0.5, 1), &[Pass::SinkDequantize], "dq:map:f32 p:maxpool:f32");
    check(pooled(0.5, 2), &[Pass::SinkDequantize], "dq:map:f32 p:maxpool:f32");
}

#[test]
fn transposes_cancel_across_a_map() {
    let line = Line::new(&[2, 3, 4]).transpose("there", &[2, 0, 1]).with("a", Binary::Add, 1);
    let line = line.transpose("back", &[1, 2, 0]).with("y", Binary::Mul, 3);
    let lowered = check(line, &[Pass::PropagateLayouts], "a:map:i8 y:map:i8");
    assert_eq!(lowered.stand_ins["a.permuted"], StandIn { imported: "a".into(), order: vec![2, 0, 1] });
}

#[test]
fn positions_follow_a_map_into_another_layout() {
    let add_position = |body: &mut Body, value| {
        let position = body.push(DType::I64, Expr::Index(0));
        let position = body.cast(DType::I8, position);
        body.binary(Binary::Add, value, position)
    };
    let line = Line::new(&[2, 3, 4]).transpose("t", &[2, 0, 1]).map("a", add_position).transpose("y", &[0, 2, 1]);
    check(line, &Pass::standard(), "a:map:i8");
}

#[test]
fn clamps_on_either_side_of_a_pool_become_one_stage_before_it() {
    let line = Line::new(IMAGE).conv("c").with("cap", Binary::Min, 90).pool("p", 1).with("relu", Binary::Max, 0);
    let lowered = check(line, &[Pass::FuseEpilogues], "c:conv:i8");
    let Op::Convolve(conv) = &lowered.program.commands()[0].op else { unreachable!() };
    let [clamp, Stage::MaxPool { pad_value: Scalar::Int(0), .. }] = &conv.epilogue[..] else { panic!("{conv:?}") };
    assert_eq!(*clamp, Stage::Clamp { min: Some(Scalar::Int(0)), max: Some(Scalar::Int(90)) });
}

#[test]
fn a_fused_bound_wraps_to_its_type_as_it_did_in_the_map() {
    let line = Line::new(IMAGE).conv("c").map("floor", |body, value| {
        let minus_56 = body.constant(DType::I8, Scalar::Int(200));
        body.binary(Binary::Max, value, minus_56)
    });
    check(line, &[Pass::FuseEpilogues], "c:conv:i8");
}

#[test]
fn a_full_epilogue_takes_no_more_stages() {
    let mut line = Line::new(IMAGE).conv("c");
    *epilogues::epilogue_of(&mut line.buffer.commands[0].op).unwrap() = vec![Stage::Offset(0); crate::limits::STAGES];
    check(line.with("relu", Binary::Max, 0), &[Pass::FuseEpilogues], "c:conv:i8 relu:map:i8");
}

#[test]
fn maps_fuse_up_to_the_bytes_between_layers() {
    let layer = |line: Line, [dq, add, q]: [&str; 3]| {
        line.scale(dq, 0.5, DType::F32).with(add, Binary::Add, 3).scale(q, 1.5, DType::I8)
    };
    let line = layer(Line::new(&[99]), ["dq1", "add1", "q1"]).with("relu", Binary::Max, 0);
    check(layer(line, ["dq2", "add2", "q2"]), &[Pass::FuseMaps], "add1:map:i8 add2:map:i8");
}

#[test]
fn a_long_chain_fuses_into_bodies_of_bounded_size() {
    let line = (0..500).fold(Line::new(&[4]), |line, step| line.with(&format!("a{step}"), Binary::Add, 1));
    let lowered = lower(&line.verified(), &Pass::standard(), &mut |_, _| {}).unwrap();
    let sizes: Vec<usize> =
        lowered.program.commands().iter().map(|it| bodies::as_map(it).unwrap().nodes.len()).collect();
    assert!(sizes.len() < 10 && sizes.iter().all(|&size| size <= bodies::MAX_NODES), "{sizes:?}");
}

type Rewrite = fn(&mut Rewriter);

fn lower_wrongly(imported: &Verified, before: &[Pass], wrong: Rewrite) -> Result<Lowered, PassError> {
    let mut quiet = |_: &str, _: &_| {};
    let lowering = before.iter().copied().try_fold(Lowering::new(imported, &[], &mut quiet)?, Lowering::run)?;
    Ok(lowering.run_as("wrong", Accuracy::Exact, wrong)?.finish())
}

#[test]
fn a_wrong_rewrite_fails_the_check_at_its_layer_even_if_the_results_agree() {
    let drop_clamps: Rewrite = |rewriter| {
        while let Some(mut command) = rewriter.next_command() {
            if let Op::Convolve(conv) = &mut command.op {
                conv.epilogue.clear();
            }
            rewriter.emit(command);
        }
    };
    let line = Line::new(&[1, 2, 3, 1]).conv("c").transpose("t", &[0, 3, 2, 1]).with("relu", Binary::Max, 0);
    let imported = line.with("y", Binary::Mul, 0).verified();
    let values = [1, 2, -3, 4, 5, 6];
    let input = Tensor::from_fn(imported.type_of("x").clone(), |index| Scalar::Int(values[index]));
    let lowered = lower_wrongly(&imported, &[Pass::PropagateLayouts, Pass::FuseEpilogues], drop_clamps);
    let mismatch = lowered.unwrap().check(&imported, &[input]).unwrap_err();
    assert_eq!(mismatch.to_string(), "c: lowering changed relu[0, 0, 2, 0] from 0 to -6");
}

#[test]
fn floats_may_move_only_within_the_bound() {
    let scaled = |factor: f32| Line::new(&[9]).scale("y", factor.into(), DType::F32).verified();
    let (imported, inputs) = (scaled(1.0), inputs(&scaled(1.0)));
    let agrees = |factor| lower(&scaled(factor), &[], &mut |_, _| {}).unwrap().check(&imported, &inputs).is_ok();
    assert_eq!([1.0 + f32::EPSILON, 1.000_01, f32::INFINITY].map(agrees), [true, false, false]);
}

#[test]
fn multiply_adds_fuse_unless_a_whole_number_depends_on_them() {
    let fuses = |line: Line| {
        let lowered = lower(&line.verified(), &[Pass::FuseMultiplyAdd], &mut |_, _| {}).unwrap();
        let marked = lowered.program.commands().iter().any(|command| command.accumulation.fused);
        assert_eq!(lowered.inexact.get("p").map(|it| &*it.pass), marked.then_some("fuse-multiply-add"));
        marked
    };
    let product = || Line::new(&[4, 2]).product("p", DType::F32, &[0.1, 0.3]).scale("half", 0.5, DType::F32);
    assert!(fuses(product()));
    assert!(!fuses(product().scale("y", 1.0, DType::I8)));
    assert!(!fuses(product().map("y", |body, value| body.unary(Unary::Floor, value))));
    assert!(!fuses(Line::new(IMAGE).conv("p")));
}

#[test]
fn the_check_allows_whatever_fusing_does_and_nothing_else() {
    // The first sum is only the error of a rounding, and one product of the second overflows.
    for (column, expected) in [([0.1, -0.1], 7.450581e-9), ([-1e38, 2e38], 3e38)] {
        let product = |column: &[f64]| Line::new(&[1, 2]).product("p", DType::F32, column).verified();
        let (imported, inputs) =
            (product(&column), [Tensor::from_fn(TensorType::new([1, 2], DType::I8), |_| Scalar::Int(3))]);
        let check =
            |program| lower(program, &[Pass::FuseMultiplyAdd], &mut |_, _| {}).unwrap().check(&imported, &inputs);
        let fused = check(&imported).unwrap();
        assert_ne!(fused, reference::run(&imported, &inputs));
        assert!((fused[0].get(0).as_f64() / expected - 1.0).abs() < 1e-6, "{}", fused[0].get(0));
        assert_eq!(check(&product(&[1.0, 1.0])).unwrap_err().layer, "p");
    }
}

#[test]
fn a_pass_that_breaks_the_program_is_named() {
    let break_views: Rewrite = |rewriter| {
        while let Some(command) = rewriter.next_command() {
            rewriter.emit(Command { op: Op::View { src: "w".into() }, ..command });
        }
    };
    let error = lower_wrongly(&Line::new(IMAGE).conv("c").verified(), &[], break_views).unwrap_err();
    assert!(error.to_string().starts_with("the pass wrong is faulty: command 0"), "{error}");
}

/// A convolution of every byte.
fn requantised(stages: &[Stage]) -> (Verified, [Tensor; 1]) {
    let mut line = Line::new(&[1, 16, 16, 1]).conv("c");
    *epilogues::epilogue_of(&mut line.buffer.commands[0].op).unwrap() = stages.to_vec();
    let program = line.verified();
    let bytes = Tensor::from_fn(program.type_of("x").clone(), |at| Scalar::Int(at as i64 - 128));
    (program, [bytes])
}

#[test]
fn the_check_allows_one_step_and_only_where_it_is_recorded() {
    let (imported, inputs) = requantised(&[Stage::Offset(0)]);
    let agrees = |(offset, is_recorded): (i32, bool)| {
        let mut lowered = lower(&requantised(&[Stage::Offset(offset)]).0, &[], &mut |_, _| {}).unwrap();
        lowered
            .inexact
            .extend(is_recorded.then(|| ("c".into(), Inexact { pass: "any".into(), accuracy: Accuracy::OneStep })));
        lowered.check(&imported, &inputs).is_ok()
    };
    assert_eq!([(1, true), (-1, true), (2, true), (1, false)].map(agrees), [true, true, false, false]);
}

#[test]
fn a_pass_from_outside_gives_a_program_only_if_it_changed_it() {
    let (imported, mut quiet) = (Line::new(IMAGE).conv("c").verified(), |_: &str, _: &_| {});
    let lowering = Lowering::new(&imported, &[], &mut quiet).unwrap();
    let program = lowering.program().clone();
    let forgetful = super::rewrite(program.clone(), &[], |rewriter| _ = rewriter.next_command());
    assert!(forgetful.unwrap().program.is_some());
    assert!(super::rewrite(program.clone(), &["unknown".into()], |_| {}).is_err());
    let idle = super::rewrite(program.clone(), &[], |_| {}).unwrap();
    assert_eq!(idle.program, None);
    assert_eq!(lowering.accept("idle", Accuracy::Exact, idle).unwrap().program(), &program);
}

#[test]
fn a_pass_from_outside_is_held_to_its_accuracy() {
    let verdict = |line: fn() -> Line, accuracy, edit: fn(&mut CommandBuffer), inexact: &[&str]| {
        let (imported, mut quiet) = (line().verified(), |_: &str, _: &_| {});
        let mut buffer = imported.buffer().clone();
        edit(&mut buffer);
        let rewritten = Rewritten { program: Some(buffer), inexact: inexact.iter().map(|it| it.to_string()).collect() };
        let lowering = Lowering::new(&imported, &[], &mut quiet).unwrap().accept("own", accuracy, rewritten);
        let lowered = lowering.map_err(|error| error.to_string().replace("the pass own is faulty: ", ""))?.finish();
        lowered.check(&imported, &inputs(&imported)).map(drop).map_err(|mismatch| mismatch.layer)
    };
    let bytes = || Line::new(IMAGE).conv("c");
    let plus_one = |buffer: &mut CommandBuffer| epilogue_of(&mut buffer.commands[0].op).unwrap().push(Stage::Offset(1));
    assert_eq!(verdict(bytes, Accuracy::OneStep, plus_one, &["c"]), Ok(()));
    assert_eq!(verdict(bytes, Accuracy::OneStep, plus_one, &[]).unwrap_err(), "c");
    for accuracy in [Accuracy::Exact, Accuracy::Rounding] {
        assert!(verdict(bytes, accuracy, plus_one, &["c"]).unwrap_err().starts_with("it moved `c`"));
    }
    let widen = |buffer: &mut CommandBuffer| buffer.tensors["c"].ty.dtype = DType::I32;
    assert!(verdict(bytes, Accuracy::Exact, widen, &[]).unwrap_err().starts_with("it made `c` i32"));
    let other_result = |buffer: &mut CommandBuffer| buffer.outputs = Some(vec!["x".into()]);
    assert!(verdict(bytes, Accuracy::Exact, other_result, &[]).unwrap_err().contains("inputs or results"));

    let floats = || Line::new(&[4, 2]).product("p", DType::F32, &[0.1, 0.3]);
    let narrow = |buffer: &mut CommandBuffer| buffer.commands[1].accumulation.narrow = Some(DType::Bf16);
    assert_eq!(verdict(floats, Accuracy::Rounding, narrow, &["p"]), Ok(()));
    assert!(verdict(floats, Accuracy::Rounding, narrow, &[]).unwrap_err().contains("how `p` is accumulated"));
}
