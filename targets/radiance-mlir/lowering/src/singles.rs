//! Computes upstream's row functions in f32, as its own kernels do. Their definitions are in f64, which Muon lacks.

use merlin_buffer::DType::{F32, F64};
use merlin_buffer::generic::{Affine, Body, Expr, Generic, NodeId, Unary};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::{Command, Declaration, Op, Role, TensorType, reference};
use std::collections::HashMap;

const OPCODES: [&str; 5] = ["RMSNORM", "SOFTMAX", "GELU", "SOFTCAP", "ROPE"];

pub fn narrow_doubles(rewriter: &mut Rewriter) {
    // The f32 tensor that stands for each f64 one.
    let mut singles = HashMap::new();
    while let Some(command) = rewriter.next_command() {
        let Op::Generic(nest) = &command.op else {
            rewriter.emit(command);
            continue;
        };
        let is_row_function = command
            .operator
            .as_ref()
            .is_some_and(|it| it.split(|c: char| !c.is_alphabetic()).any(|word| OPCODES.contains(&word)));
        let nodes = || nest.init.nodes.iter().chain(&nest.body.nodes);
        let has_doubles =
            nodes().any(|node| node.dtype == F64) && !nodes().any(|node| matches!(node.expr, Expr::Bitcast(_)));
        let reads_singles = nest.operands().all(|name| rewriter.ty(name).dtype != F64 || singles.contains_key(name));
        let ty = rewriter.ty(&command.dst).clone();
        if !(is_row_function && has_doubles && reads_singles && ty.dtype.is_float()) {
            rewriter.emit(command);
            continue;
        }
        let body = if nest.reduce.is_empty() {
            with_angles_tabulated(rewriter, &command, &nest.body)
        } else {
            nest.body.clone()
        };
        let op = Op::Generic(Generic {
            reduce: nest.reduce.clone(),
            init: narrowed(&nest.init, &singles),
            body: narrowed(&body, &singles),
        });
        if ty.dtype == F64 {
            let single = rewriter.declare(
                &command.dst,
                "f32",
                Declaration::new(TensorType::new(ty.shape, F32), Role::Intermediate),
            );
            rewriter.emit(command.beside(op, &single));
            singles.insert(command.dst.clone(), single);
            // It is dropped unless something still needs it.
            rewriter.emit(command);
        } else {
            rewriter.note_inexact(&command.dst);
            rewriter.emit(Command { op, ..command });
        }
    }
}

/// The sines and cosines that follow from positions alone become tables, since a large angle needs all its digits.
fn with_angles_tabulated(rewriter: &mut Rewriter, command: &Command, body: &Body) -> Body {
    let (mut tabulated, shape) = (body.clone(), rewriter.ty(&command.dst).shape.clone());
    for (node, it) in tabulated
        .nodes
        .iter_mut()
        .enumerate()
        .filter(|(_, it)| matches!(it.expr, Expr::Unary(Unary::Sin | Unary::Cos, _)))
    {
        let mut alone = body.pruned(&[NodeId(node)]);
        let single = alone.cast(F32, alone.yields[0]);
        let nest = Generic::map(alone.yielding(single));
        if nest.operands().next().is_none() {
            let is_used = |axis: usize| nest.body.nodes.iter().any(|node| node.expr == Expr::Index(axis));
            let (extents, at): (Vec<_>, _) = (0..shape.len())
                .map(|axis| if is_used(axis) { (shape[axis], Affine::of_loop(axis)) } else { (1, Affine::constant(0)) })
                .unzip();
            let values =
                reference::evaluate(&Command::new(Op::Generic(nest), ""), &TensorType::new(extents, F32), &|_| {
                    unreachable!("it reads nothing")
                });
            it.expr = Expr::Read {
                tensor: rewriter.declare(&command.dst, "angles", Declaration::constant(values)),
                at,
                outside: None,
            };
        }
    }
    tabulated.pruned(&tabulated.yields)
}

fn narrowed(body: &Body, singles: &HashMap<String, String>) -> Body {
    let mut body = body.clone();
    for node in body.nodes.iter_mut().filter(|node| node.dtype == F64) {
        node.dtype = F32;
        match &mut node.expr {
            Expr::Const(value) => *value = value.cast(F32),
            Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } => {
                singles.get(tensor).into_iter().for_each(|single| tensor.clone_from(single))
            }
            _ => {}
        }
    }
    body
}
