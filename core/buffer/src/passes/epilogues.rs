//! Moves clamps and max pools into the epilogue of the convolution or contraction before them.

use super::bodies::{as_aligned_read, as_map};
use super::rewriter::Rewriter;
use super::selections::always_meets_image;
use crate::generic::{Binary, Expr};
use crate::op::{Pool, PoolKind, Stage};
use crate::reference::scalar::binary;
use crate::{Command, DType, Op, Scalar, limits};

pub fn fuse_epilogues(rewriter: &mut Rewriter) {
    while let Some(command) = rewriter.next_command() {
        let fused = join_views(rewriter, &command).or_else(|| fuse_clamp(rewriter, &command));
        let fused = fused.or_else(|| fuse_pool(rewriter, &command));
        rewriter.emit(fused.unwrap_or(command));
    }
}

pub fn epilogue_of(op: &mut Op) -> Option<&mut Vec<Stage>> {
    match op {
        Op::Contract(op) => Some(&mut op.epilogue),
        Op::Convolve(op) => Some(&mut op.epilogue),
        _ => None,
    }
}

fn stages_of(op: &Op) -> Option<&[Stage]> {
    match op {
        Op::Contract(op) => Some(&op.epilogue),
        Op::Convolve(op) => Some(&op.epilogue),
        _ => None,
    }
}

/// The command that writes `name`, if that holds i32 sums with at most a bias, and has one reader.
pub fn bare_sums<'r>(rewriter: &'r Rewriter, name: &str) -> Option<&'r Command> {
    let producer = rewriter.producer(name)?;
    let is_bare = matches!(stages_of(&producer.op)?, [] | [Stage::Bias(_)]) && rewriter.ty(name).dtype == DType::I32;
    (is_bare && rewriter.has_one_reader(name)).then_some(producer)
}

/// A copy of the command that writes `src`, now writing the `dst` of its only reader.
fn take_over(rewriter: &Rewriter, src: &str, reader: &Command) -> Option<Command> {
    let producer =
        rewriter.producer(src).filter(|it| rewriter.has_one_reader(src) && it.accumulation.narrow.is_none())?;
    stages_of(&producer.op).filter(|stages| stages.len() < limits::STAGES)?;
    let (operand, dtype) = (rewriter.ty(producer.op.operands()[0]).dtype, rewriter.ty(src).dtype);
    // Stages work in the type of the sums, so every value of the result must be one of theirs.
    let fits_sums = dtype.is_float() == operand.is_float() && (dtype.size() < 4 || dtype == operand.of_sums());
    // A clamp before the rounding would keep a large sum from becoming NaN.
    let fits_sums = fits_sums && dtype != DType::F8E4M3;
    (fits_sums && dtype == rewriter.ty(&reader.dst).dtype).then(|| Command {
        dst: reader.dst.clone(),
        layer: Some(producer.name().to_owned()),
        ..producer.clone()
    })
}

/// The tensor of which `name` is a view, if each has one reader.
fn viewed<'r>(rewriter: &'r Rewriter, name: &str) -> Option<&'r str> {
    let Op::View { src } = &rewriter.producer(name)?.op else { return None };
    (rewriter.has_one_reader(name) && rewriter.has_one_reader(src)).then_some(src)
}

/// Where a program drops its axes of extent one, a view undoes each op's own.
fn join_views(rewriter: &Rewriter, command: &Command) -> Option<Command> {
    let Op::View { src } = &command.op else { return None };
    Some(Command { op: Op::View { src: viewed(rewriter, src)?.into() }, ..command.clone() })
}

fn fuse_clamp(rewriter: &mut Rewriter, command: &Command) -> Option<Command> {
    let (map, ty) = (as_map(command)?, rewriter.ty(&command.dst));
    let (mut node, mut bounds) = (&map.nodes[map.yields[0].0], Vec::new());
    while let Expr::Binary(op @ (Binary::Max | Binary::Min), value, bound) = node.expr {
        let Expr::Const(bound) = map.nodes[bound.0].expr else { return None };
        bounds.push((op, Some(bound.cast(ty.dtype)).filter(|bound| !bound.as_f64().is_nan())?));
        node = &map.nodes[value.0];
    }
    let read = as_aligned_read(rewriter, node, &ty.shape)?;
    let source = viewed(rewriter, read).unwrap_or(read);
    let mut fused = take_over(rewriter, source, command)?;
    let epilogue = epilogue_of(&mut fused.op)?;
    for (op, bound) in bounds.into_iter().rev() {
        limit(epilogue, op, &|value| binary(op, ty.dtype.of_sums(), value, bound), bound);
    }
    if rewriter.ty(source) == ty {
        return Some(fused);
    }
    let src = rewriter.emit_beside(&fused, "clamped", fused.op.clone(), rewriter.ty(source).clone());
    rewriter.note_one_reader(&src);
    Some(Command { op: Op::View { src }, ..command.clone() })
}

/// Appends a `Max` or `Min` with `bound`. It goes before a closing pool, and joins a clamp that is there.
fn limit(epilogue: &mut Vec<Stage>, op: Binary, limited: &dyn Fn(Scalar) -> Scalar, bound: Scalar) {
    let mut pool = epilogue.pop_if(|stage| matches!(stage, Stage::MaxPool { .. }));
    if let Some(Stage::MaxPool { pad_value, .. }) = &mut pool {
        *pad_value = limited(*pad_value);
    }
    let (mut min, mut max) = match epilogue.pop_if(|stage| matches!(stage, Stage::Clamp { .. })) {
        Some(Stage::Clamp { min, max }) => (min.map(limited), max.map(limited)),
        _ => (None, None),
    };
    if op == Binary::Max { &mut min } else { &mut max }.get_or_insert(bound);
    epilogue.extend([Stage::Clamp { min, max }].into_iter().chain(pool));
}

fn fuse_pool(rewriter: &Rewriter, command: &Command) -> Option<Command> {
    let Op::Pool(Pool { input, kind: PoolKind::Max, window, pad_value }) = &command.op else { return None };
    let mut fused = take_over(rewriter, input, command)?;
    let Op::Convolve(conv) = &mut fused.op else { return None };
    if conv.epilogue.iter().any(|stage| matches!(stage, Stage::MaxPool { .. })) {
        return None;
    }
    // After a ReLU, padding with 0 gives the same maxima, and that is the padding that hardware has.
    let image = rewriter.ty(input);
    let pad_value = match (conv.epilogue.last(), *pad_value) {
        (Some(&Stage::Clamp { min: Some(Scalar::Int(min)), max }), Scalar::Int(pad))
            if max.is_none_or(|max| max.as_i64() >= min)
                && image.dtype.range().is_some_and(|(_, greatest)| min <= greatest)
                && always_meets_image(window, &image.shape) =>
        {
            Scalar::Int(pad.max(min))
        }
        _ => *pad_value,
    };
    conv.epilogue.push(Stage::MaxPool { window: *window, pad_value });
    Some(fused)
}
