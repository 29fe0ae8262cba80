//! Evaluates a part for every value of the bytes that it reads, and finds the recipe.

use super::parts::{Part, fixed_values};
use merlin_buffer::generic::{Affine, Binary, Expr, Generic, Node, NodeId};
use merlin_buffer::passes::bodies::rebuild;
use merlin_buffer::{Command, DType, Op, Scalar, Tensor, TensorType, Verified, reference};
use merlin_gemmini_lowering::recipe::{Cases, Recipe};
use std::collections::HashMap;

/// The different constants that an operand may meet. A quantised one has 256 at most.
const MOST_ROWS: usize = 4096;
/// So many are tried first, since most constants that are not added show it at once.
const FIRST_ROWS: usize = 4;

/// Which of the recipe's seeds each element takes.
pub struct Seeds {
    pub rows: Vec<usize>,
    /// Through `rows`, for each axis of the part.
    pub strides: Vec<usize>,
}

impl Seeds {
    pub fn uniform(rank: usize) -> Self {
        Self { rows: vec![0], strides: vec![0; rank] }
    }
}

/// `reads` are the part's nodes that read a byte at run time. One of them may meet a constant that varies.
pub fn recipe(program: &Verified, part: &Part, reads: &[&Node]) -> Option<(Recipe, Seeds)> {
    let mut varying = None;
    let mut fixed = Vec::new();
    for (number, node) in part.body.nodes.iter().enumerate().filter(|(_, node)| !reads.contains(node)) {
        match &node.expr {
            Expr::Lookup { tensor, .. } => _ = program.constant(tensor)?,
            Expr::Read { .. } | Expr::Index(_) => {
                match fixed_values(program, &part.body.pruned(&[NodeId(number)]), &part.shape)? {
                    (axes, values) if axes.is_empty() => fixed.push((node, values.get(0))),
                    (_, values) if reads.len() == 1 && varying.is_none() => varying = Some((node, values)),
                    _ => return None,
                }
            }
            _ => {}
        }
    }
    let body = rebuild(&part.body, |into, node| {
        if let Some(side) = reads.iter().position(|read| *read == node) {
            let position = into.push(DType::I64, Expr::Index(2 - side));
            let value = into.with(Binary::Add, position, Scalar::Int(i8::MIN.into()));
            return Some(into.cast(DType::I8, value));
        }
        match varying.as_ref().filter(|it| it.0 == node) {
            Some(_) => Some(into.read(node.dtype, "", vec![Affine::of_loop(0)])),
            None => fixed.iter().find(|it| it.0 == node).map(|it| into.constant(node.dtype, it.1)),
        }
    });
    let (constants, seeds) = match &varying {
        Some((_, values)) => distinct(values)?,
        None => {
            (Tensor::from_fn(TensorType::new([1], DType::I8), |_| Scalar::Int(0)), Seeds::uniform(part.shape.len()))
        }
    };
    let command = Command::new(Op::Generic(Generic::map(body)), "cases");
    let with_rows = |rows: usize| {
        let ty = TensorType::new([rows, if reads.len() == 2 { 256 } else { 1 }, 256], DType::I8);
        let operand =
            |name: &str| if name.is_empty() { &constants } else { program.constant(name).unwrap_or(&constants) };
        let values = reference::evaluate(&command, &ty, &operand).bytes().iter().map(|&byte| byte as i8).collect();
        Cases { operands: reads.len(), values }
    };
    let rows = constants.ty().elements();
    if rows > FIRST_ROWS && !with_rows(FIRST_ROWS).may_be_plane() {
        return None;
    }
    Some((Recipe::of(&with_rows(rows))?, seeds))
}

/// Each value once, and where it occurs.
fn distinct(values: &Tensor) -> Option<(Tensor, Seeds)> {
    let (mut numbers, mut bytes) = (HashMap::new(), Vec::new());
    let number = |value| {
        let next = numbers.len();
        *numbers.entry(value).or_insert_with(|| {
            bytes.extend_from_slice(value);
            next
        })
    };
    let rows = values.bytes().chunks(values.dtype().size()).map(number).collect();
    let axes = values.ty().strides().into_iter().zip(values.shape());
    let strides = axes.map(|(stride, &extent)| if extent > 1 { stride } else { 0 }).collect();
    let ty = Some(TensorType::new([numbers.len()], values.dtype())).filter(|_| numbers.len() <= MOST_ROWS)?;
    Some((Tensor::from_bytes(ty, bytes)?, Seeds { rows, strides }))
}
