//! Folds an output zero point into the bias, for stores that can only scale.
//!
//! With `d = round(offset / scale)`, `(x + d) * scale` is within `scale / 2` of `x * scale + offset`. Wherever the
//! result is not saturated, f32 adds less than 2⁻¹² to that. So for a scale of at most 1 the two are less than 1
//! apart, and round to integers at most one step apart. Clamps, maxima and saturation never widen a difference.

use merlin_buffer::op::Stage;
use merlin_buffer::passes::{Rewriter, epilogue_of, reachable};
use merlin_buffer::{Command, DType, Declaration, Op, Scalar, Tensor, TensorType};

/// Keeps unsaturated products small enough for the bound on f32's error.
const MAX_OFFSET: u32 = 256;

/// Moves integers by at most one step.
pub fn fold_offsets(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if let Some(op) = folded(rewriter, &command) {
            command.op = op;
            rewriter.note_inexact(&command.dst);
        }
        rewriter.emit(command);
    }
}

fn folded(rewriter: &mut Rewriter, command: &Command) -> Option<Op> {
    let (mut op, ty) = (command.op.clone(), rewriter.ty(&command.dst));
    let (epilogue, channels) = (epilogue_of(&mut op)?, *ty.shape.last()?);
    let (bias, stages): (Vec<i64>, _) = match &epilogue[..] {
        [Stage::Bias(name), rest @ ..] => {
            (rewriter.constant(name)?.values().map(|value| value.cast(DType::I32).as_i64()).collect(), rest)
        }
        stages => (vec![0; channels], stages),
    };
    let [Stage::Scale(scales), Stage::Offset(offset), rest @ ..] = stages else { return None };
    let is_bounded = (1..=MAX_OFFSET).contains(&offset.unsigned_abs())
        && scales.iter().all(|&scale| scale > 0.0 && scale <= 1.0)
        && rest.iter().all(|stage| matches!(stage, Stage::Clamp { .. } | Stage::MaxPool { .. }));
    if ty.dtype != DType::I8 || !is_bounded || !rewriter.may_be_inexact(&command.dst) {
        return None;
    }

    let sums = reachable(rewriter, &command.op, channels, Some(&bias))?;
    let moved = |((bias, (low, high)), &scale): ((i64, (i64, i64)), &f32)| {
        let shift = (f64::from(*offset) / f64::from(scale)).round() as i64;
        let add = |value: i64| i32::try_from(value.checked_add(shift)?).ok();
        add(low).and(add(high)).and(add(bias))
    };
    let bias: Vec<i32> = bias.into_iter().zip(sums).zip(scales.iter().cycle()).map(moved).collect::<Option<_>>()?;
    let bias = Tensor::from_fn(TensorType::new([channels], DType::I32), |channel| Scalar::Int(bias[channel].into()));
    let bias = rewriter.declare(&command.dst, "bias", Declaration::constant(bias));
    *epilogue = [&[Stage::Bias(bias), Stage::Scale(scales.clone())], rest].concat();
    Some(op)
}
