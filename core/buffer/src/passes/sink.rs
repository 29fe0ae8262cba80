//! Runs views, slices, pads, joins and max pools on 8-bit values, and dequantises afterwards.
//!
//! That brings a dequantisation up to the quantisation that undoes it.

use super::chains::{Chain, Chains};
use super::rewriter::Rewriter;
use crate::{Command, Op, TensorType};

pub fn sink_dequantize(rewriter: &mut Rewriter) {
    let mut chains = Chains::default();
    while let Some(mut command) = rewriter.next_command() {
        if chains.follow(rewriter, &command).is_none()
            && let Some((chain, op)) = on_bytes(rewriter, &chains, &command)
        {
            sink(rewriter, &mut command, chain, op);
            chains.follow(rewriter, &command);
        }
        rewriter.emit(command);
    }
}

/// Emits `op`, which is the command on the root of `chain`, and makes the command that chain of its result.
pub fn sink(rewriter: &mut Rewriter, command: &mut Command, chain: &Chain, op: Op) {
    let shape = rewriter.ty(&command.dst).shape.clone();
    let rank = shape.len();
    let moved = rewriter.emit_beside(command, "bytes", op, TensorType::new(shape, chain.root_dtype));
    command.op = chain.over(&moved, rank);
    chain.credit.give(command);
}

/// The chain that the command reads, and the same op on its roots, if the two can change places.
fn on_bytes<'c>(rewriter: &Rewriter, chains: &'c Chains, command: &Command) -> Option<(&'c Chain, Op)> {
    let selection = rewriter.selection(command)?;
    let sources: Vec<&Chain> = selection.sources.iter().map(|name| chains.wide(name)).collect::<Option<_>>()?;
    let (chain, table) = (sources[0], sources[0].table(rewriter));
    let agree = sources[1..].iter().all(|it| it.root_dtype == chain.root_dtype && it.table(rewriter) == table);
    let roots: Vec<String> = sources.iter().map(|it| it.root.clone()).collect();
    let pays = chain.is_short() || rewriter.ty(&command.dst).elements() <= rewriter.elements(&roots);
    Some((chain, selection.before_table(&table, chain.root_dtype, &roots).filter(|_| agree && pays)?))
}
