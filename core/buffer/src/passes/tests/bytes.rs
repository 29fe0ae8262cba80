//! The passes that keep values in bytes, and that move tables, pads and transposes about.

use super::*;
use crate::generic::Comparison;

impl Line {
    fn from(self, name: &str) -> Self {
        Self { last: name.into(), ..self }
    }

    /// Floats with the zero point 3 and this scale.
    fn dequantize(self, dst: &str, scale: f64) -> Self {
        self.map(dst, |body, value| {
            let value = body.cast(DType::F32, value);
            let steps = body.with(Binary::Sub, value, Scalar::Float(3.0));
            body.with(Binary::Mul, steps, Scalar::Float(scale))
        })
    }

    /// From bytes to bytes through floats, in one map.
    fn curve(self, dst: &str, op: Unary) -> Self {
        self.map(dst, |body, value| {
            let value = body.cast(DType::F32, value);
            let angle = body.with(Binary::Mul, value, Scalar::Float(0.02));
            let height = body.unary(op, angle);
            let height = body.with(Binary::Mul, height, Scalar::Float(100.0));
            body.cast(DType::I8, height)
        })
    }

    /// Moves the start of an axis by `offset` and changes its extent, with `outside` beyond the old ends.
    fn window(self, dst: &str, axis: usize, (offset, extent): (i64, usize), outside: Option<Scalar>) -> Self {
        let (mut ty, mut body) = (self.ty(), Body::default());
        let mut at = Affine::identity(ty.shape.len());
        (at[axis].offset, ty.shape[axis]) = (offset, extent);
        let value = body.push(ty.dtype, Expr::Read { tensor: self.last.clone(), at, outside });
        self.then(dst, Op::Generic(Generic::map(body.yielding(value))), ty)
    }

    /// `first`, which has the same type, and then the last value.
    fn join(self, dst: &str, first: &str, axis: usize) -> Self {
        let (mut ty, mut body) = (self.ty(), Body::default());
        let start = ty.shape[axis] as i64;
        let [first, second] = [(first, 0), (&self.last, -start)].map(|(tensor, offset)| {
            let mut at = Affine::identity(ty.shape.len());
            at[axis].offset = offset;
            body.push(ty.dtype, Expr::Read { tensor: tensor.into(), at, outside: Some(Scalar::Int(0).cast(ty.dtype)) })
        });
        let (position, start) =
            (body.push(DType::I64, Expr::Index(axis)), body.constant(DType::I64, Scalar::Int(start)));
        let has_begun = body.compare(Comparison::Ge, position, start);
        let value = body.select(has_begun, second, first);
        ty.shape[axis] *= 2;
        self.then(dst, Op::Generic(Generic::map(body.yielding(value))), ty)
    }

    fn times(self, dst: &str, other: &str) -> Self {
        let at = Affine::identity(self.ty().shape.len());
        self.map(dst, |body, value| {
            let other = body.read(body.dtype(value), other, at);
            body.binary(Binary::Mul, value, other)
        })
    }

    fn view(self, dst: &str, shape: &[usize]) -> Self {
        let (src, ty) = (self.last.clone(), TensorType::new(shape, self.ty().dtype));
        self.then(dst, Op::View { src }, ty)
    }
}

const TABLES: &[Pass] = &[Pass::SinkDequantize, Pass::TabulateChains, Pass::MergeTables];

#[test]
fn branches_of_one_tensor_that_meet_again_are_one_table() {
    let gate = Line::new(&[999]).curve("gate", Unary::Tanh).dequantize("g", 0.01);
    let gated = gate.from("x").dequantize("reals", 0.1).times("product", "g").scale("q", 9.0, DType::I8);
    let lowered = check(gated, &[Pass::TabulateChains], "product:map:i8");
    assert!(matches!(last_nodes(&lowered).last(), Some(Expr::Lookup { .. })));
}

#[test]
fn tables_merge_only_where_nothing_else_reads_the_first() {
    let line = || Line::new(&[9, 99]).curve("a", Unary::Sin).transpose("t", &[1, 0]).curve("b", Unary::Tanh);
    check(line(), TABLES, "a:map:i8 t:map:i8");
    check(line().join("y", "t", 0), TABLES, "a:map:i8 t:map:i8 b:map:i8 y:map:i8");
}

#[test]
fn a_join_of_two_grids_is_a_join_of_bytes() {
    let joined = |scale| {
        let first = Line::new(&[9, 99]).dequantize("first", 0.25);
        first.from("x").curve("c", Unary::Sin).dequantize("second", scale).join("j", "first", 1)
    };
    check(joined(0.25), TABLES, "c:map:i8 j:map:i8 first:map:f32");
    check(joined(0.3).scale("q", 3.0, DType::I8), TABLES, "j:map:i8 c:map:i8 j:map:i8");
}

#[test]
fn padding_sinks_only_if_it_lies_on_the_grid() {
    let padded = |fill| Line::new(&[99]).dequantize("dq", 0.25).window("p", 0, (-2, 103), Some(Scalar::Float(fill)));
    check(padded(0.5), &[Pass::SinkDequantize], "p:map:i8 dq:map:f32");
    check(padded(0.6), &[Pass::SinkDequantize], "dq:map:f32 p:map:f32");
    check(padded(0.6).scale("q", 3.0, DType::I8), TABLES, "p:map:i8 p:map:i8");
}

#[test]
fn a_table_waits_for_a_pool_only_if_it_never_falls() {
    let pooled = |op| Line::new(IMAGE).curve("c", op).pool("p", 0);
    check(pooled(Unary::Tanh), TABLES, "p:maxpool:i8 c:map:i8");
    check(pooled(Unary::Sin), TABLES, "c:map:i8 p:maxpool:i8");
}

#[test]
fn a_dear_function_of_many_bytes_is_a_table_of_floats() {
    for (count, is_table) in [(4096, true), (64, false)] {
        let line = Line::new(&[count]).dequantize("dq", 0.1).map("y", |body, value| body.unary(Unary::Exp, value));
        let lowered = check(line, &Pass::standard(), "y:map:f32");
        assert_eq!(matches!(last_nodes(&lowered).last(), Some(Expr::Lookup { .. })), is_table);
    }
}

#[test]
fn a_repeated_command_runs_once_unless_a_zero_has_another_sign() {
    let twice = |factor| {
        let line = Line::new(&[9]).scale("a", 0.0, DType::F32).from("x").scale("b", factor, DType::F32);
        line.times("y", "a")
    };
    check(twice(0.0), &[Pass::MergeRepeats], "a:map:f32 y:map:f32");
    check(twice(-0.0), &[Pass::MergeRepeats], "a:map:f32 b:map:f32 y:map:f32");
}

#[test]
fn transposes_cancel_across_slices_joins_and_views_of_neighbours() {
    let turned = || Line::new(&[2, 3, 4, 5]).transpose("t", &[0, 3, 1, 2]);
    let passes = &[Pass::PropagateLayouts];
    let joined = turned().with("a", Binary::Add, 1).join("j", "t", 1).window("s", 1, (2, 6), None);
    check(joined.transpose("y", &[0, 2, 3, 1]), passes, "a:map:i8 j:map:i8 s:map:i8 y:view:i8");
    check(turned().view("v", &[2, 5, 12]).transpose("y", &[0, 2, 1]), passes, "v:view:i8 y:view:i8");
    check(turned().view("v", &[2, 5, 1, 6, 2]).transpose("y", &[0, 3, 2, 4, 1]), passes, "v:view:i8 y:view:i8");
    check(turned().view("v", &[2, 15, 4]).transpose("y", &[0, 2, 1]), passes, "t:map:i8 v:view:i8 y:map:i8");
}

#[test]
fn padding_joins_a_window_only_if_it_is_the_zero_point_around_the_image() {
    for (axis, span, fill, fuses) in [
        (2, (-1, 9), 0, true),
        (3, (0, 7), 0, true),
        (2, (-1, 9), 1, false),
        (2, (1, 9), 0, false),
        (0, (0, 2), 0, false),
    ] {
        let padded = Line::new(&[1, 1, 6, 5]).window("p", axis, span, Some(Scalar::Int(fill)));
        let outline = if fuses { "c:map:i8 c:conv:i8" } else { "p:map:i8 t:map:i8 c:conv:i8" };
        check(padded.transpose("t", &[0, 2, 3, 1]).conv("c"), &[Pass::FusePads], outline);
    }
}

#[test]
fn unsigned_bytes_are_signed_between_the_input_and_the_result_and_still_checked() {
    let line = || {
        let mut line = Line::new(IMAGE).scale("q", 1.7, DType::U8).pool("p", 1).conv("c");
        *epilogues::epilogue_of(&mut line.buffer.commands[2].op).unwrap() =
            vec![Stage::Scale(vec![0.6]), Stage::Offset(9)];
        line.with("y", Binary::Max, 77)
    };
    check(line(), &[Pass::SignBytes], "q:map:i8 p:maxpool:i8 c:conv:i8 y:map:u8");
    let imported = line().with("zero", Binary::Mul, 0).verified();
    let drop_offsets: Rewrite = |rewriter| {
        while let Some(mut command) = rewriter.next_command() {
            epilogues::epilogue_of(&mut command.op).map(Vec::pop);
            rewriter.emit(command);
        }
    };
    let lowered = lower_wrongly(&imported, &[Pass::SignBytes], drop_offsets).unwrap();
    assert_eq!(lowered.check(&imported, &inputs(&imported)).unwrap_err().tensor, "c");
}
