//! Moves the addition of a value for each channel into the integer sums that it is added to.

use super::bodies::{as_aligned_read, as_map, rebuild};
use super::epilogues::{bare_sums, epilogue_of};
use super::recognise::operand::Tracer;
use super::rewriter::Rewriter;
use crate::generic::{Affine, Binary, Expr, Generic};
use crate::op::Stage;
use crate::{Command, DType, Op, TensorType};

pub fn fuse_biases(rewriter: &mut Rewriter) {
    while let Some(command) = rewriter.next_command() {
        let fused = fuse_bias(rewriter, &command);
        rewriter.emit(fused.unwrap_or(command));
    }
}

fn fuse_bias(rewriter: &mut Rewriter, command: &Command) -> Option<Command> {
    let (map, shape) = (as_map(command)?, rewriter.ty(&command.dst).shape.clone());
    let channel = shape.len().checked_sub(1)?;
    let additions = map.nodes.iter().filter_map(|node| match node.expr {
        Expr::Binary(Binary::Add, a, b) => Some([(node, a, b), (node, b, a)]),
        _ => None,
    });
    let (addition, mut producer, bias) = additions.flatten().find_map(|(addition, sums, bias)| {
        let producer = bare_sums(rewriter, as_aligned_read(rewriter, &map.nodes[sums.0], &shape)?)?;
        let bias = Tracer { rewriter, sums: DType::I32 }.operand(map, bias)?;
        let follows = |(at, &extent): (&Affine, &usize)| extent == 1 || *at == Affine::of_loop(channel);
        let ty = rewriter.ty(&bias.tensor);
        let is_bias = (bias.zero, bias.outside, ty.dtype, ty.elements()) == (0, None, DType::I32, shape[channel])
            && ty.shape.iter().all(|&extent| extent == 1 || extent == shape[channel])
            && bias.at.iter().zip(&ty.shape).all(follows);
        is_bias.then(|| (addition, producer.clone(), bias.tensor))
    })?;
    let rest = |biased: &str| {
        rebuild(map, |into, node| {
            (node == addition).then(|| into.read(DType::I32, biased, Affine::identity(shape.len())))
        })
    };
    let others = Generic::map(rest(&command.dst));
    if !epilogue_of(&mut producer.op)?.is_empty() || others.operands().any(|name| name == producer.dst) {
        return None;
    }

    let row = TensorType::new([shape[channel]], DType::I32);
    let is_row = *rewriter.ty(&bias) == row;
    let bias = if is_row { bias } else { rewriter.emit_beside(&producer, "bias", Op::View { src: bias }, row) };
    epilogue_of(&mut producer.op)?.push(Stage::Bias(bias));
    if map.nodes[map.yields[0].0] == *addition {
        return Some(Command { dst: command.dst.clone(), layer: Some(producer.name().to_owned()), ..producer });
    }
    let biased =
        rewriter.emit_beside(&producer, "biased", producer.op.clone(), TensorType::new(&shape[..], DType::I32));
    Some(Command { op: Op::Generic(Generic::map(rest(&biased))), ..command.clone() })
}
