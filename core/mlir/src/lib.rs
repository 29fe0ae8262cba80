//! An MLIR tree that reads the generic form, lets passes rewrite it, and prints it back.
//!
//! It knows the meaning of no dialect but the builtin one: unknown ops, attributes and types are kept as they were
//! written. A pass is a closure given to [`Document::rewrite`].
//!
//! Text in the dialects' own syntax has no tree: a [`Writer`] writes it, and [`Tokens`] splits it.

mod build;
mod inspect;
mod nesting;
mod parse;
mod print;
mod rewrite;
mod tokens;
mod tree;
mod types;
mod writer;

pub use build::OpBuilder;
pub use inspect::{Location, Value};
pub use nesting::check_nesting;
pub use parse::{AffineExpr, AffineMap, AffineOp, CustomSyntax, MAX_NESTING, ParseError, Parser};
pub use rewrite::{Outcome, Rewriter};
pub use tokens::{Tokens, has_op_of};
pub use tree::{Argument, Attribute, Attributes, Block, Document, Operation, Position, Region, Type};
pub use types::{MemRef, Scalar, Signedness};
pub use writer::{Operand, Writer};
