//! Reads documents, ops, regions and blocks.

mod affine;
mod attributes;
mod cursor;

pub use affine::{AffineExpr, AffineMap, AffineOp};

use crate::{Argument, Attribute, Attributes, Block, Document, Location, Operation, Position, Region, Type};

/// How deeply regions, attributes and types may nest.
pub const MAX_NESTING: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{position}: {cause}")]
pub struct ParseError {
    pub position: Position,
    pub cause: String,
}

type Result<T = ()> = std::result::Result<T, ParseError>;

/// Reads what follows the unquoted name of an op, whose `name` and `results` are already set.
/// For an op that it does not know, it reads nothing and returns false.
pub type CustomSyntax = fn(&mut Parser, &mut Operation) -> Result<bool>;

const NO_CUSTOM_SYNTAX: CustomSyntax = |_, _| Ok(false);

/// A place in a text, and the pieces of MLIR's grammar for a [`CustomSyntax`] to build on.
pub struct Parser<'a> {
    /// What is left, which never starts with white space or a comment.
    rest: &'a str,
    position: Position,
    depth: usize,
    custom: CustomSyntax,
}

impl Document {
    /// Reads ops in the generic form, and `module` in its usual one.
    pub fn parse(text: &str) -> Result<Self> {
        Self::parse_with(text, NO_CUSTOM_SYNTAX)
    }

    pub fn parse_with(text: &str, custom: CustomSyntax) -> Result<Self> {
        let mut parser = Parser::new(text, custom);
        let mut document = Self::default();
        while !parser.rest.is_empty() {
            if parser.eat("{-#") {
                document.metadata.extend(parser.metadata("#-}")?);
            } else if let Some(sigil) = ["#", "!"].into_iter().find(|sigil| parser.at(sigil)) {
                let name = format!("{sigil}{}", parser.name(sigil)?);
                parser.expect("=")?;
                let value = if sigil == "!" { Attribute::Type(parser.ty()?) } else { parser.attribute()? };
                document.aliases.insert(name, value);
            } else {
                document.operations.push(parser.operation()?);
            }
        }
        Ok(document)
    }
}

impl Attribute {
    pub fn parse(text: &str) -> Result<Self> {
        Parser::whole(text, Parser::attribute)
    }
}

impl Type {
    pub fn parse(text: &str) -> Result<Self> {
        Parser::whole(text, Parser::ty)
    }
}

impl<'a> Parser<'a> {
    fn new(text: &'a str, custom: CustomSyntax) -> Self {
        let rest = text.trim_start_matches('\u{feff}');
        let mut parser = Self { rest, position: Position { line: 1, column: 1 }, depth: 0, custom };
        parser.token(0);
        parser
    }

    fn whole<T>(text: &'a str, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut parser = Self::new(text, NO_CUSTOM_SYNTAX);
        let parsed = parse(&mut parser)?;
        if parser.rest.is_empty() { Ok(parsed) } else { Err(parser.expected("nothing more")) }
    }

    /// The first `"file":line:column` in the text of a location.
    pub(crate) fn first_place(location: &'a str) -> Option<Location> {
        let mut parser = Self::new(location, NO_CUSTOM_SYNTAX);
        loop {
            parser.token(parser.rest.find('"')?);
            let file = String::from_utf8_lossy(&parser.bytes().ok()?.0).into_owned();
            if parser.eat(":") {
                let line = parser.count().ok()?;
                let column = if parser.eat(":") { parser.count().ok()? } else { 0 };
                return Some(Location { file, line, column });
            }
        }
    }

    fn operation(&mut self) -> Result<Operation> {
        let mut op = Operation { position: self.position, ..Operation::default() };
        if self.at("%") {
            op.results = self.list("=", |p| Ok((p.name("%")?, if p.eat(":") { p.count()? } else { 1 })))?;
        }
        let start = self.position;
        if self.at("\"") {
            op.name = self.string()?;
            self.generic(&mut op)?;
        } else {
            op.name = self.word().ok_or_else(|| self.expected("an operation"))?.into();
            if op.name == "module" || op.name == "builtin.module" {
                self.module(&mut op)?;
            } else if !(self.custom)(self, &mut op)? {
                return Err(ParseError { position: start, cause: format!("the syntax of `{}` is not known", op.name) });
            }
        }
        op.location = self.location()?;
        let named = op.results.iter().fold(0, |count: usize, result| count.saturating_add(result.1));
        let (operands, results) = (op.operand_types.len(), op.result_types.len());
        if op.operands.len() != operands || (named != 0 && named != results) {
            let found = format!("{} operands and {named} results", op.operands.len());
            let cause = format!("`{}` has {found}, but its type lists {operands} and {results}", op.name);
            return Err(ParseError { position: op.position, cause });
        }
        Ok(op)
    }

    fn generic(&mut self, op: &mut Operation) -> Result {
        self.expect("(")?;
        op.operands = self.list(")", Self::operand)?;
        if self.eat("[") {
            op.successors = self.list("]", |p| p.name("^"))?;
        }
        if self.eat("<") {
            op.properties = self.attributes()?;
            self.expect(">")?;
        }
        if self.eat("(") {
            op.regions = self.list(")", Self::region)?;
        }
        op.attributes = self.attributes()?;
        self.expect(":")?;
        (op.operand_types, op.result_types) = self.signature()?;
        Ok(())
    }

    fn module(&mut self, op: &mut Operation) -> Result {
        op.name = "builtin.module".into();
        if self.eat("@") {
            op.properties.insert("sym_name".into(), Attribute::String(self.key()?));
        }
        if self.eat("attributes") {
            op.attributes = self.attributes()?;
        }
        let mut body = self.region()?;
        if body.blocks.is_empty() {
            body.blocks.push(Block { label: Some("bb0".into()), ..Block::default() });
        }
        op.regions.push(body);
        Ok(())
    }

    /// `%name` or `%name#index`.
    pub fn operand(&mut self) -> Result<String> {
        let name = self.name("%")?;
        Ok(if self.eat("#") { format!("{name}#{}", self.count()?) } else { name })
    }

    /// `{ blocks }`.
    pub fn region(&mut self) -> Result<Region> {
        self.expect("{")?;
        self.nested(|p| {
            let mut region = Region::default();
            while !p.eat("}") {
                region.blocks.push(p.block()?);
            }
            Ok(region)
        })
    }

    fn block(&mut self) -> Result<Block> {
        let mut block = Block::default();
        if self.at("^") {
            block.label = Some(self.name("^")?);
            if self.eat("(") {
                block.arguments = self.list(")", Self::argument)?;
            }
            self.expect(":")?;
        }
        while !self.at("^") && !self.at("}") {
            block.operations.push(self.operation()?);
        }
        Ok(block)
    }

    fn argument(&mut self) -> Result<Argument> {
        let name = self.name("%")?;
        self.expect(":")?;
        Ok(Argument { name, ty: self.ty()?, location: self.location()? })
    }

    /// `(inputs) -> results`.
    pub fn signature(&mut self) -> Result<(Vec<Type>, Vec<Type>)> {
        self.expect("(")?;
        let inputs = self.list(")", Self::ty)?;
        self.expect("->")?;
        Ok((inputs, if self.eat("(") { self.list(")", Self::ty)? } else { vec![self.ty()?] }))
    }

    fn location(&mut self) -> Result<Option<String>> {
        if !self.at("loc(") {
            return Ok(None);
        }
        self.expect("loc")?;
        let text = self.bracketed()?;
        Ok(Some(text[1..text.len() - 1].into()))
    }

    fn metadata(&mut self, end: &str) -> Result<Attributes> {
        let entry = |p: &mut Self| {
            let key = p.key()?;
            p.expect(":")?;
            Ok((key, if p.eat("{") { Attribute::Dictionary(p.nested(|p| p.metadata("}"))?) } else { p.attribute()? }))
        };
        Ok(self.list(end, entry)?.into_iter().collect())
    }
}
