//! An MLIR tree that reads the generic form and prints it back.
//!
//! It knows the meaning of no dialect: unknown ops, attributes and types are kept as they were written.

mod parse;
mod print;
mod tree;

pub use parse::{CustomSyntax, MAX_NESTING, ParseError, Parser};
pub use tree::{Argument, Attribute, Attributes, Block, Document, Operation, Position, Region, Type};
