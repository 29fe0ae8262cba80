//! Replaces a chain of maps from 8 bits to 8 bits by nothing, a clamp or a table, and a dear one to floats by a table.

use super::bodies::is_byte;
use super::chains::{Chains, Function};
use super::rewriter::Rewriter;
use crate::generic::{Affine, Binary, Body, Expr, Generic};
use crate::{DType, Declaration, Op, Scalar};

/// From this many elements on, a table of floats repays its cold lines.
const WORTHWHILE_ELEMENTS: usize = 512;

pub fn tabulate_chains(rewriter: &mut Rewriter) {
    let mut chains = Chains::default();
    while let Some(mut command) = rewriter.next_command() {
        let ty = rewriter.ty(&command.dst);
        if let Some(chain) = chains.follow(rewriter, &command)
            && (is_byte(ty.dtype) || chain.function().is_dear() && ty.elements() >= WORTHWHILE_ELEMENTS)
            && let Some(op) = simplified(rewriter, &command.dst, chain.function(), &chain.root)
        {
            command.op = op;
            chain.credit.give(&mut command);
            chains.follow(rewriter, &command);
        }
        rewriter.emit(command);
    }
}

/// A cheaper op for a function from the bytes of `root`. A table is named after `dst`.
pub fn simplified(rewriter: &mut Rewriter, dst: &str, function: &Function, root: &str) -> Option<Op> {
    let dtype = rewriter.ty(root).dtype;
    let (table, least) = (function.table(rewriter, dtype), dtype.lowest().as_i64());
    let mut body = Body::default();
    let mut value = body.read(dtype, root, Affine::identity(rewriter.ty(root).shape.len()));

    let (low, high) = (table.get(0).as_i64(), table.get(255).as_i64());
    if table.dtype() == dtype && table.values().zip(least..).all(|(y, x)| y.as_i64() == x.max(low).min(high)) {
        for (op, bound, neutral) in [(Binary::Max, low, least), (Binary::Min, high, least + 255)] {
            if bound != neutral {
                value = body.with(op, value, Scalar::Int(bound));
            }
        }
        if body.nodes.len() == 1 {
            return Some(Op::View { src: root.to_owned() });
        }
    } else if function.is_slow() {
        let wide = body.cast(DType::I32, value);
        let at = vec![body.with(Binary::Sub, wide, Scalar::Int(least))];
        let dtype = table.dtype();
        let tensor = rewriter.declare(dst, "table", Declaration::constant(table));
        value = body.push(dtype, Expr::Lookup { tensor, at });
    } else {
        return None;
    }
    Some(Op::Generic(Generic::map(body.yielding(value))))
}
