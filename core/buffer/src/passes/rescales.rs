//! Takes a rescale and the stages after it out of an epilogue, for a target that does not keep them.

use super::epilogues::epilogue_of;
use crate::generic::{Affine, Binary, Body, Generic, NodeId};
use crate::op::{Pool, PoolKind, Stage};
use crate::{Command, CommandBuffer, DType, Declaration, Op, Role, Scalar, Tensor, TensorType};

pub(super) fn expand(buffer: &mut CommandBuffer) {
    for command in std::mem::take(&mut buffer.commands) {
        let mut op = command.op.clone();
        let rescale = |stages: &[Stage]| stages.iter().position(|stage| matches!(stage, Stage::Rescale(_)));
        match epilogue_of(&mut op).and_then(|stages| Some(stages.split_off(rescale(stages)?))) {
            Some(stages) => write_out(buffer, &command, op, stages),
            None => buffer.commands.push(command),
        }
    }
}

/// `op` gives the sums, and each of the `stages` becomes a command.
fn write_out(buffer: &mut CommandBuffer, command: &Command, mut op: Op, stages: Vec<Stage>) {
    let result = buffer.tensors[&command.dst].ty.clone();
    let (mut shape, rank) = (result.shape.clone(), result.shape.len());
    let slide = |shape: &mut [usize], image: [usize; 2], window: &crate::op::Window| {
        shape[1..3].copy_from_slice(&window.positions(image).expect("the verifier places every window"));
    };
    if let Op::Convolve(op) = &op {
        let image = &buffer.tensors[&op.input].ty.shape;
        slide(&mut shape, [image[1], image[2]], &op.window);
    }
    for stage in stages.into_iter().map(Some).chain([None]) {
        let input =
            declare(buffer, command, Declaration::new(TensorType::new(&shape[..], DType::I32), Role::Intermediate));
        buffer.commands.push(command.beside(op, &input));
        let mut body = Body::default();
        let x = body.read(DType::I32, &input, Affine::identity(rank));
        let y = match stage {
            Some(Stage::Rescale(rescale)) => {
                let terms = Tensor::from_fn(TensorType::new([shape[rank - 1], 4], DType::I64), |at| {
                    Scalar::Int(rescale.of_channel(at / 4).terms(rescale.rounds_twice)[at % 4])
                });
                let terms = declare(buffer, command, Declaration::constant(terms));
                let read =
                    |term| body.read(DType::I64, &terms, vec![Affine::of_loop(rank - 1), Affine::constant(term)]);
                let terms = [0, 1, 2, 3].map(read);
                let exact = body.rescaled(x, terms);
                saturated(&mut body, exact, DType::I16)
            }
            Some(Stage::Offset(offset)) => {
                let wide = body.cast(DType::I64, x);
                let sum = body.with(Binary::Add, wide, Scalar::Int(offset.into()));
                saturated(&mut body, sum, DType::I32)
            }
            Some(Stage::Clamp { min, max }) => {
                let x = min.map_or(x, |min| body.with(Binary::Max, x, min));
                max.map_or(x, |max| body.with(Binary::Min, x, max))
            }
            Some(Stage::MaxPool { window, pad_value }) => {
                let image = [shape[1], shape[2]];
                slide(&mut shape, image, &window);
                op = Op::Pool(Pool { input, kind: PoolKind::Max, window, pad_value });
                continue;
            }
            Some(other) => unreachable!("the verifier lets no {other:?} follow a rescale"),
            None => {
                let y = saturated(&mut body, x, result.dtype);
                return buffer.commands.push(command.beside(Op::Generic(Generic::map(body.yielding(y))), &command.dst));
            }
        };
        let y = body.cast(DType::I32, y);
        op = Op::Generic(Generic::map(body.yielding(y)));
    }
}

fn saturated(body: &mut Body, mut x: NodeId, dtype: DType) -> NodeId {
    if let Some(((least, most), (low, high))) = dtype.range().zip(body.dtype(x).range()) {
        x = body.with(Binary::Max, x, Scalar::Int(least.max(low)));
        x = body.with(Binary::Min, x, Scalar::Int(most.min(high)));
    }
    body.cast(dtype, x)
}

fn declare(buffer: &mut CommandBuffer, command: &Command, declaration: Declaration) -> String {
    let mut names = (1..).map(|number| format!("{}.stage{number}", command.dst));
    let name = names.find(|name| !buffer.tensors.contains_key(name)).expect("the names never end");
    buffer.tensors.insert(name.clone(), declaration);
    name
}
