//! What the vector unit can make of a loop nest.

use merlin_buffer::elementary::Function;
use merlin_buffer::generic::{Binary, Expr, Generic, Node, Unary};
use merlin_buffer::{DType, TensorType};
use merlin_codegen::Decline;
use merlin_codegen::nest::{Block, Bounds, LinearNest};

/// It keeps its fold only if the vector unit has an instruction for that.
pub fn linear(op: &Generic, result: &TensorType, types: &dyn Fn(&str) -> TensorType) -> Result<LinearNest, Decline> {
    use Binary::*;
    let mut nest = LinearNest::new(op, result, types);
    let approximates_doubles =
        |it: &Block| it.code.nodes.iter().any(|node| node.dtype == DType::F64 && is_approximated(it, node));
    if approximates_doubles(&nest.init) || approximates_doubles(&nest.body) {
        return Err(Decline::cannot("vector maths rounds to f32 at most, not f64"));
    }
    nest.fold = nest.fold.filter(|fold| match fold.op {
        Add => !matches!(nest.dtype, DType::F16 | DType::Bf16),
        // The instruction would drop a NaN.
        Min | Max => nest.init.bounds[nest.init.code.yields[0].0].is_some(),
        op => matches!(op, And | Or | Xor),
    });
    Ok(nest)
}

/// Whether it may record a doubt.
pub fn approximates(block: &Block) -> bool {
    block.nodes().any(|node| is_approximated(block, node))
}

fn is_approximated(block: &Block, node: &Node) -> bool {
    use Unary::*;
    match node.expr {
        // Squaring an f64 more than once rounds more than once.
        Expr::Binary(Binary::Pow, _, power) => block.bounds[power.0]
            .and_then(Bounds::small_power)
            .is_none_or(|power| power > 2 && node.dtype == DType::F64),
        Expr::Unary(op @ (Exp | Log | Tanh | Erf | Sin | Cos), _) => Function::of(op, node.dtype).is_none(),
        _ => false,
    }
}
