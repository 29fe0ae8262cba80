//! Applies an `affine_map`, as `mlir-opt` prints it, to values of a nest.

use super::arith::{divide_down, divide_up};
use super::nest::Nest;
use crate::builder::Result;
use merlin_buffer::generic::{Binary, NodeId};
use merlin_mlir::{Attribute, MAX_NESTING};
use std::iter::Peekable;
use std::str::SplitWhitespace;

/// `operands` are the map's dimensions and then its symbols.
pub fn apply(nest: &mut Nest, map: &Attribute, operands: &[NodeId]) -> Result<Vec<NodeId>> {
    let Attribute::Opaque(text) = map else { return Err("an affine map is missing".into()) };
    let results = text.split_once("->").and_then(|(head, results)| {
        let (dimensions, symbols) = operands.split_at_checked(head.matches('d').count())?;
        let spaced = results.replace('(', " ( ").replace(')', " ) ").replace(',', " , ").replace('-', " - ");
        Reader { nest, dimensions, symbols, tokens: spaced.split_whitespace().peekable() }.results()
    });
    results.ok_or_else(|| format!("cannot read {text}, or it nests deeper than the limit of {MAX_NESTING}"))
}

struct Reader<'a> {
    nest: &'a mut Nest,
    dimensions: &'a [NodeId],
    symbols: &'a [NodeId],
    tokens: Peekable<SplitWhitespace<'a>>,
}

impl Reader<'_> {
    fn results(&mut self) -> Option<Vec<NodeId>> {
        let mut results = Vec::new();
        while self.tokens.next()? != ")" && *self.tokens.peek()? != ")" {
            results.push(self.sum(0)?);
        }
        Some(results)
    }

    fn sum(&mut self, depth: usize) -> Option<NodeId> {
        let mut sum = self.product(depth)?;
        while let Some(sign) = self.tokens.next_if(|token| matches!(*token, "+" | "-")) {
            let term = self.product(depth)?;
            sum = self.nest.binary(if sign == "+" { Binary::Add } else { Binary::Sub }, sum, term);
        }
        Some(sum)
    }

    fn product(&mut self, depth: usize) -> Option<NodeId> {
        let mut lhs = self.atom(depth)?;
        while let Some(op) = self.tokens.next_if(|token| matches!(*token, "*" | "floordiv" | "ceildiv" | "mod")) {
            let rhs = self.atom(depth)?;
            lhs = match op {
                "*" => self.nest.binary(Binary::Mul, lhs, rhs),
                "floordiv" => divide_down(self.nest, lhs, rhs),
                "ceildiv" => divide_up(self.nest, lhs, rhs),
                _ => {
                    let quotient = divide_down(self.nest, lhs, rhs);
                    let multiple = self.nest.binary(Binary::Mul, quotient, rhs);
                    self.nest.binary(Binary::Sub, lhs, multiple)
                }
            };
        }
        Some(lhs)
    }

    fn atom(&mut self, depth: usize) -> Option<NodeId> {
        let token = self.tokens.next().filter(|_| depth < MAX_NESTING)?;
        match token.split_at_checked(1)? {
            ("(", _) => self.sum(depth + 1).filter(|_| self.tokens.next() == Some(")")),
            ("-", _) => self.atom(depth + 1).map(|x| self.nest.binary_with(Binary::Mul, x, -1)),
            ("d", index) => self.dimensions.get(index.parse::<usize>().ok()?).copied(),
            ("s", index) => self.symbols.get(index.parse::<usize>().ok()?).copied(),
            _ => Some(self.nest.index(token.parse().ok()?)),
        }
    }
}
