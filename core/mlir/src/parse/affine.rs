//! Reads affine maps.

use super::{Parser, Result};
use crate::Attribute;

/// `affine_map<(d0, d1)[s0] -> (d0 * 2 + s0, d1)>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AffineMap {
    pub dimensions: usize,
    pub symbols: usize,
    pub results: Vec<AffineExpr>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AffineExpr {
    /// A position among the map's dimensions and then its symbols.
    Operand(usize),
    Constant(i64),
    Negated(Box<Self>),
    /// A value and the steps applied to it in order. As a list, a long sum costs no stack.
    Chain(Box<Self>, Vec<(AffineOp, Self)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AffineOp {
    Add,
    Sub,
    Mul,
    FloorDiv,
    CeilDiv,
    Mod,
}

/// From the loosest binding to the tightest.
const OPERATORS: [&[(&str, AffineOp)]; 2] = {
    use AffineOp::*;
    [&[("+", Add), ("-", Sub)], &[("*", Mul), ("floordiv", FloorDiv), ("ceildiv", CeilDiv), ("mod", Mod)]]
};

impl Attribute {
    /// The map that this attribute spells. An alias must be [resolved](crate::Document::resolve) first.
    pub fn affine_map(&self) -> Result<AffineMap> {
        let Self::Opaque(text) = self else { return Parser::whole(&self.to_string(), Parser::affine_map) };
        Parser::whole(text, Parser::affine_map)
    }
}

impl Parser<'_> {
    fn affine_map(&mut self) -> Result<AffineMap> {
        self.expect("affine_map<")?;
        self.expect("(")?;
        let mut names = self.list(")", Self::key)?;
        let dimensions = names.len();
        if self.eat("[") {
            names.extend(self.list("]", Self::key)?);
        }
        self.expect("->")?;
        self.expect("(")?;
        let results = self.list(")", |p| p.affine_chain(&names, &OPERATORS))?;
        self.expect(">")?;
        Ok(AffineMap { dimensions, symbols: names.len() - dimensions, results })
    }

    fn affine_chain(&mut self, names: &[String], levels: &[&[(&str, AffineOp)]]) -> Result<AffineExpr> {
        let [operators, tighter @ ..] = levels else { return self.nested(|p| p.affine_atom(names)) };
        let (first, mut steps) = (self.affine_chain(names, tighter)?, Vec::new());
        while let Some(&(_, op)) = operators.iter().find(|(spelling, _)| self.eat(spelling)) {
            steps.push((op, self.affine_chain(names, tighter)?));
        }
        Ok(if steps.is_empty() { first } else { AffineExpr::Chain(first.into(), steps) })
    }

    fn affine_atom(&mut self, names: &[String]) -> Result<AffineExpr> {
        if self.eat("(") {
            let inner = self.affine_chain(names, &OPERATORS)?;
            self.expect(")").map(|()| inner)
        } else if self.eat("-") {
            Ok(AffineExpr::Negated(self.affine_chain(names, &[])?.into()))
        } else if let Some(word) = self.word() {
            let position = names.iter().position(|name| name == word);
            position.map(AffineExpr::Operand).ok_or_else(|| self.error(format!("the map does not declare `{word}`")))
        } else {
            self.count()?.try_into().map(AffineExpr::Constant).map_err(|_| self.error("the number is too large"))
        }
    }
}
