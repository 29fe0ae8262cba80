//! Runs max pools, views and transposes on 8-bit values, and dequantises afterwards.
//!
//! That brings a dequantisation up to the quantisation that undoes it.

use super::chains::{Chain, Chains};
use super::rewriter::Rewriter;
use super::transposes::Transpose;
use crate::op::{Pool, PoolKind, Window};
use crate::{Command, Op, Scalar, TensorType};

pub fn sink_dequantize(rewriter: &mut Rewriter) {
    let mut chains = Chains::default();
    while let Some(mut command) = rewriter.next_command() {
        if let Some((chain, op)) = on_bytes(rewriter, &chains, &command) {
            let shape = rewriter.ty(&command.dst).shape.clone();
            let rank = shape.len();
            let moved = rewriter.emit_beside(&command, "bytes", op, TensorType::new(shape, chain.root_dtype));
            command.op = chain.over(&moved, rank);
            chain.credit.give(&mut command);
        }
        chains.follow(rewriter, &command);
        rewriter.emit(command);
    }
}

/// The chain that the command reads, and the same op on its root, if the two can change places.
fn on_bytes<'c>(rewriter: &Rewriter, chains: &'c Chains, command: &Command) -> Option<(&'c Chain, Op)> {
    match &command.op {
        Op::View { src } => chains.get(src).map(|chain| (chain, Op::View { src: chain.root.clone() })),
        Op::Pool(pool @ Pool { kind: PoolKind::Max, .. }) => {
            let (chain, image) = (chains.get(&pool.input)?, rewriter.ty(&pool.input));
            let table: Vec<Scalar> = chain.table().values().collect();
            let padding_loses = pool.window.pad_before == [0, 0] && pool.window.pad_after == [0, 0]
                || precedes(pool.pad_value, table[0]) && always_meets_image(&pool.window, &image.shape);
            let commutes = image.dtype == rewriter.ty(&command.dst).dtype
                && padding_loses
                && table.windows(2).all(|pair| precedes(pair[0], pair[1]));
            let on_root = Pool { input: chain.root.clone(), pad_value: Scalar::Int(chain.least()), ..*pool };
            commutes.then_some((chain, Op::Pool(on_root)))
        }
        _ => {
            let Transpose { src, order } = Transpose::of_command(rewriter, command)?;
            chains.get(&src).map(|chain| (chain, Transpose { src: chain.root.clone(), order }.op(chain.root_dtype)))
        }
    }
}

/// Less, or the very same. Zeros of different signs are neither, since a maximum of them depends on their order.
fn precedes(first: Scalar, second: Scalar) -> bool {
    match (first, second) {
        (Scalar::Int(first), Scalar::Int(second)) => first <= second,
        _ => first.as_f64() < second.as_f64() || first.as_f64().to_bits() == second.as_f64().to_bits(),
    }
}

/// Whether no position of the window lies wholly in the padding of an `[N, H, W, C]` image.
pub fn always_meets_image(window: &Window, shape: &[usize]) -> bool {
    let positions = window.positions([shape[1], shape[2]]).unwrap_or_default();
    (0..2).all(|axis| {
        let (before, dilation) = (window.pad_before[axis], window.dilation[axis]);
        (0..positions[axis]).map(|position| position * window.stride[axis]).all(|start| {
            let skipped = before.saturating_sub(start).div_ceil(dilation);
            skipped < window.size[axis] && start + skipped * dilation < before + shape[axis + 1]
        })
    })
}
