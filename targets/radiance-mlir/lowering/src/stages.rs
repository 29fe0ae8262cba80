//! A product's epilogue as scalar code.

use merlin_buffer::formula::{Formulas, Term, Value};
use merlin_buffer::generic::{Affine, Generic, Unary};
use merlin_buffer::op::{Convolve, Pool, PoolKind, Stage, Window};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::{Command, DType, Declaration, Op, Role, Scalar, Tensor, TensorType};
use std::cell::RefCell;

/// A sum of this `channel` after stages that neither pool nor rescale, as `dtype`. `table` names a new constant.
pub fn finished<'n>(
    nest: &'n Formulas,
    sum: Term<'n>,
    stages: &[Stage],
    channel: &Affine,
    dtype: DType,
    type_of: &dyn Fn(&str) -> TensorType,
    table: &mut dyn FnMut(Tensor) -> Value,
) -> Term<'n> {
    let (sums, listed) = (sum.dtype(), |values: &Value| nest.read(values, vec![channel.clone()], None));
    let staged = |x: Term<'n>, stage: &Stage| match stage {
        Stage::Bias(name) => x + listed(&Value { name: name.clone(), ty: type_of(name) }).cast(sums),
        Stage::Scale(factors) => {
            let factor = |at: usize| Scalar::Float(factors[at].into());
            let factor = match factors.len() {
                1 => nest.constant(DType::F32, factor(0)),
                count => listed(&table(Tensor::from_fn(TensorType::new([count], DType::F32), factor))),
            };
            let product = x.cast(DType::F32) * factor;
            if sums.is_float() { product } else { product.unary(Unary::RoundEven).cast(sums) }
        }
        Stage::Shift(bits) => {
            let wide = x.cast(DType::I64);
            ((wide + wide.integer(1 << (bits - 1))) >> f64::from(*bits)).cast(sums)
        }
        // Limiting the sum first keeps it from wrapping.
        &Stage::Offset(offset @ 0..) => x.min(f64::from(i32::MAX - offset)) + f64::from(offset),
        &Stage::Offset(offset) => x.max(f64::from(i32::MIN - offset)) + f64::from(offset),
        Stage::Clamp { min, max } => {
            let x = min.map_or(x, |min| x.max(nest.constant(sums, min.cast(sums))));
            max.map_or(x, |max| x.min(nest.constant(sums, max.cast(sums))))
        }
        Stage::MaxPool { .. } | Stage::Rescale(_) => unreachable!("these have become commands of their own"),
    };
    let mut x = stages.iter().fold(sum, staged);
    if let Some(((least, most), (low, high))) = dtype.range().zip(sums.range()) {
        x = if least > low { x.max(x.integer(least)) } else { x };
        x = if most < high { x.min(x.integer(most)) } else { x };
    }
    x.cast(dtype)
}

/// Makes a command of each pool in an epilogue, since the sums that it compares belong to different threads.
pub fn split_pools(rewriter: &mut Rewriter) {
    while let Some(command) = rewriter.next_command() {
        match &command.op {
            Op::Convolve(op) if op.epilogue.iter().any(is_pool) => split(rewriter, &command, op),
            _ => rewriter.emit(command),
        }
    }
}

fn is_pool(stage: &Stage) -> bool {
    matches!(stage, Stage::MaxPool { .. })
}

fn split(rewriter: &mut Rewriter, command: &Command, whole: &Convolve) {
    let (result, mut parts) = (rewriter.ty(&command.dst).clone(), whole.epilogue.split(is_pool).peekable());
    let swept = |image: &TensorType, window: &Window| {
        let [rows, columns] =
            window.positions([image.shape[1], image.shape[2]]).expect("the verifier places every window");
        TensorType::new([image.shape[0], rows, columns, result.shape[3]], image.dtype.of_sums())
    };
    let mut ty = swept(rewriter.ty(&whole.input), &whole.window);
    let mut op = Op::Convolve(Convolve { epilogue: parts.next().unwrap_or_default().into(), ..whole.clone() });
    for stage in &whole.epilogue {
        let &Stage::MaxPool { window, pad_value } = stage else { continue };
        let input = rewriter.declare(&command.dst, "sums", Declaration::new(ty.clone(), Role::Intermediate));
        let accumulation = if let Op::Convolve(_) = op { command.accumulation } else { Default::default() };
        rewriter.emit(Command { accumulation, ..command.beside(op, &input) });
        ty = swept(&ty, &window);
        let name = rewriter.emit_beside(
            command,
            "pooled",
            Op::Pool(Pool { input, kind: PoolKind::Max, window, pad_value }),
            ty.clone(),
        );
        let (pooled, stages) = (Value { name, ty: ty.clone() }, parts.next().unwrap_or_default());
        op = finishing(
            rewriter,
            command,
            &pooled,
            stages,
            if parts.peek().is_none() { result.dtype } else { ty.dtype },
            1.0,
        );
    }
    rewriter.emit(command.beside(op, &command.dst));
}

/// The map that takes `sums`, times `gain` if they are floats, through stages that neither pool nor rescale.
pub(crate) fn finishing(
    rewriter: &mut Rewriter,
    command: &Command,
    sums: &Value,
    stages: &[Stage],
    dtype: DType,
    gain: f64,
) -> Op {
    let (rewriter, channel) = (RefCell::new(rewriter), Affine::of_loop(sums.rank() - 1));
    let mut table = |values: Tensor| Value {
        ty: values.ty().clone(),
        name: rewriter.borrow_mut().declare(&command.dst, "scales", Declaration::constant(values)),
    };
    Op::Generic(Generic::tabulating(|nest| {
        let sum = nest.broadcast(sums, sums.shape()).cast(sums.dtype().of_sums());
        finished(
            nest,
            if gain == 1.0 { sum } else { sum * gain },
            stages,
            &channel,
            dtype,
            &|name| rewriter.borrow().ty(name).clone(),
            &mut table,
        )
    }))
}
