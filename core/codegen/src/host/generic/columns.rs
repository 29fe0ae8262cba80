//! Finds the arithmetic of a map that is the same in every row, to compute it once beforehand.

use merlin_buffer::generic::{Body, Expr, NodeId};
use std::collections::BTreeSet;

/// With fewer rows, storing and loading a value costs what it saves.
const LEAST_ROWS: usize = 4;

/// The last such node, and the shape over which it varies. LLVM itself hoists what the innermost loop does not change.
pub fn repeated(map: &Body, shape: &[usize]) -> Option<(NodeId, Vec<usize>)> {
    let inner = shape.iter().rposition(|&extent| extent > 1)?;
    // `None` for what depends on a test of positions, which boxes make free.
    let (mut follows, mut found) = (Vec::<Option<BTreeSet<usize>>>::new(), None);
    for (number, node) in map.nodes.iter().enumerate() {
        let loops = match &node.expr {
            Expr::Index(_) | Expr::Read { outside: Some(_), .. } => None,
            Expr::Read { at, .. } => Some(at.iter().flat_map(|at| &at.terms).map(|term| term.0).collect()),
            expr => expr.arguments().iter().try_fold(BTreeSet::new(), |all, it| Some(&all | follows[it.0].as_ref()?)),
        };
        if let (Some(loops), Expr::Unary(..) | Expr::Binary(..)) = (&loops, &node.expr) {
            let own =
                Vec::from_iter(shape.iter().enumerate().map(|(axis, &it)| if loops.contains(&axis) { it } else { 1 }));
            if loops.contains(&inner) && own.iter().product::<usize>() * LEAST_ROWS <= shape.iter().product() {
                found = Some((NodeId(number), own));
            }
        }
        follows.push(loops);
    }
    found
}
