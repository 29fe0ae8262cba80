//! Looks up the floats that a nest works out from one byte, such as an activation before a mean.

use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::passes::bodies::{is_byte, rebuild};
use merlin_buffer::{Command, DType, Declaration, Op, Scalar, Tensor, TensorType, reference};

/// With fewer steps the table's cold lines, and with fewer operations the lookup, cost a scalar CPU more than they save.
const WORTHWHILE_STEPS: usize = 2048;
const WORTHWHILE_OPERATIONS: usize = 6;

pub fn tabulate_floats(rewriter: &mut Rewriter) {
    while let Some(mut command) = rewriter.next_command() {
        if let Op::Generic(nest) = &mut command.op
            && !rewriter.is_named(&command.dst)
            && nest.reduce.iter().fold(rewriter.ty(&command.dst).elements(), |all, &it| all.saturating_mul(it))
                >= WORTHWHILE_STEPS
        {
            nest.body = tabulated(rewriter, &command.dst, &nest.body);
        }
        rewriter.emit(command);
    }
}

/// What a node's value depends on.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Nothing,
    Byte(NodeId),
    More,
}

fn sources(body: &Body) -> Vec<Source> {
    let mut sources: Vec<Source> = Vec::new();
    for (number, node) in body.nodes.iter().enumerate() {
        sources.push(match node.expr {
            Expr::Read { .. } if is_byte(node.dtype) => Source::Byte(NodeId(number)),
            Expr::Read { .. } | Expr::Lookup { .. } | Expr::Index(_) | Expr::Accumulator(_) => Source::More,
            _ => {
                let varying = node.expr.arguments().into_iter().map(|it| sources[it.0]);
                let varying = varying.filter(|&source| source != Source::Nothing);
                varying.reduce(|all, one| if all == one { all } else { Source::More }).unwrap_or(Source::Nothing)
            }
        });
    }
    sources
}

fn tabulated(rewriter: &mut Rewriter, dst: &str, body: &Body) -> Body {
    let sources = sources(body);
    let mixing = body.nodes.iter().zip(&sources).filter(|(_, source)| **source == Source::More);
    let ends: Vec<NodeId> = mixing.flat_map(|(node, _)| node.expr.arguments()).chain(body.yields.clone()).collect();
    rebuild(body, |into, node| {
        let end = *ends.iter().find(|end| node.dtype.is_float() && std::ptr::eq(&body.nodes[end.0], node))?;
        let (Source::Byte(read), function) = (sources[end.0], body.pruned(&[end])) else { return None };
        let operations = function.nodes.iter().filter(|node| !node.expr.arguments().is_empty()).count();
        let read = Some(&body.nodes[read.0]).filter(|_| operations >= WORTHWHILE_OPERATIONS)?;
        let tensor = rewriter.declare(dst, "table", Declaration::constant(table(&function, read.dtype)));
        let byte = into.push(read.dtype, read.expr.clone());
        let byte = into.cast(DType::I32, byte);
        let at = vec![into.with(Binary::Sub, byte, read.dtype.lowest())];
        Some(into.push(node.dtype, Expr::Lookup { tensor, at }))
    })
}

/// The values of a body with one read, from the least byte up.
fn table(function: &Body, dtype: DType) -> Tensor {
    let bytes = Tensor::from_fn(TensorType::new([256], dtype), |at| Scalar::Int(dtype.lowest().as_i64() + at as i64));
    let cases = rebuild(function, |into, node| {
        matches!(node.expr, Expr::Read { .. }).then(|| into.read(dtype, "bytes", Affine::identity(1)))
    });
    let ty = TensorType::new([256], function.dtype(function.yields[0]));
    reference::evaluate(&Command::new(Op::Generic(Generic::map(cases)), "table"), &ty, &|_| &bytes)
}
