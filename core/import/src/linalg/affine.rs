//! Applies an `affine_map` to values of a nest.

use super::arith::{divide_down, divide_up};
use super::nest::Nest;
use crate::builder::Result;
use merlin_buffer::generic::{Binary, NodeId};
use merlin_mlir::{AffineExpr, AffineOp, Attribute};

/// `operands` are the map's dimensions and then its symbols.
pub fn apply(nest: &mut Nest, spelling: &Attribute, operands: &[NodeId]) -> Result<Vec<NodeId>> {
    let map = spelling.affine_map().map_err(|error| format!("cannot read {spelling}: {}", error.cause))?;
    if operands.len() < map.dimensions + map.symbols {
        return Err(format!("{spelling} has only {} operands", operands.len()));
    }
    Ok(map.results.iter().map(|result| evaluate(nest, result, operands)).collect())
}

fn evaluate(nest: &mut Nest, expr: &AffineExpr, operands: &[NodeId]) -> NodeId {
    match expr {
        AffineExpr::Operand(position) => operands[*position],
        AffineExpr::Constant(value) => nest.index(*value),
        AffineExpr::Negated(inner) => {
            let inner = evaluate(nest, inner, operands);
            nest.binary_with(Binary::Mul, inner, -1)
        }
        AffineExpr::Chain(first, steps) => steps.iter().fold(evaluate(nest, first, operands), |lhs, (op, rhs)| {
            let rhs = evaluate(nest, rhs, operands);
            match op {
                AffineOp::Add => nest.binary(Binary::Add, lhs, rhs),
                AffineOp::Sub => nest.binary(Binary::Sub, lhs, rhs),
                AffineOp::Mul => nest.binary(Binary::Mul, lhs, rhs),
                AffineOp::FloorDiv => divide_down(nest, lhs, rhs),
                AffineOp::CeilDiv => divide_up(nest, lhs, rhs),
                AffineOp::Mod => {
                    let quotient = divide_down(nest, lhs, rhs);
                    let multiple = nest.binary(Binary::Mul, quotient, rhs);
                    nest.binary(Binary::Sub, lhs, multiple)
                }
            }
        }),
    }
}
