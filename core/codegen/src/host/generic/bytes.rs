//! Moves 8-bit floats as the bytes that they are, since the CPU takes many instructions to convert one.

use merlin_buffer::DType;
use merlin_buffer::generic::{Body, Expr, Generic};
use merlin_buffer::reference::scalar::bitcast;

/// The same map on u8, if all that it does with floats is to pick 8-bit ones.
pub fn moved(op: &Generic) -> Option<Body> {
    let dtype = Some(op.body.dtype(op.body.yields[0])).filter(|it| it.is_minifloat() && op.reduce.is_empty())?;
    let mut body = op.body.clone();
    for node in &mut body.nodes {
        let reads_float = node.expr.arguments().iter().any(|&argument| op.body.dtype(argument).is_float());
        match &mut node.expr {
            _ if !node.dtype.is_float() && !reads_float => continue,
            _ if node.dtype != dtype => return None,
            Expr::Const(value) | Expr::Read { outside: Some(value), .. } => *value = bitcast(*value, dtype, DType::U8),
            Expr::Read { .. } | Expr::Lookup { .. } | Expr::Select { .. } => {}
            _ => return None,
        }
        node.dtype = DType::U8;
    }
    Some(body)
}
