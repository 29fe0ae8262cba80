//! The functions and globals of a file: which function to run, and whether all that it uses is supported.

use super::source::Source;
use super::{operations, region};
use crate::ImportError;
use crate::builder::Result;
use indexmap::IndexMap;
use merlin_mlir::{Attribute, Block, Document, Operation};
use std::collections::{BTreeSet, HashSet};

const ENTRY_NAMES: [&str; 2] = ["main", "forward"];
const DEFINITIONS: [&str; 3] = ["func.func", "memref.global", "ml_program.global"];

pub struct Module<'a> {
    pub source: &'a Source<'a>,
    symbols: IndexMap<&'a str, &'a Operation>,
}

impl<'a> Module<'a> {
    pub fn new(source: &'a Source, document: &'a Document) -> std::result::Result<Self, ImportError> {
        let mut symbols = IndexMap::new();
        let all = document.operations.iter().flat_map(descendants).filter(|op| DEFINITIONS.contains(&op.name.as_str()));
        for (name, op) in all.filter_map(|op| Some((op.symbol()?, op))) {
            if symbols.insert(name, op).is_some() {
                let error = source.error(op.location.as_deref(), format!("@{name} is defined in two modules"));
                return Err(error.next_step("rename one, or give each module a file of its own"));
            }
        }
        Ok(Self { source, symbols })
    }

    /// The function or global that an attribute of `op` refers to.
    pub fn symbol(&self, op: &Operation, attribute: &str) -> Result<&'a Operation> {
        let Some(Attribute::Symbol(path)) = op.attribute(attribute) else { return Err("no symbol is named".into()) };
        let found = path.last().and_then(|name| self.symbols.get(name.as_str()));
        found.copied().ok_or_else(|| format!("@{} is not defined", path.join("::@")))
    }

    /// The one function that no other calls, public ones first, or else the one with a usual name.
    pub fn entry(&self) -> std::result::Result<&'a Operation, ImportError> {
        let functions = || self.symbols.iter().filter(|(_, op)| op.name == "func.func" && block(op).is_ok());
        let calls = functions().flat_map(|(_, op)| descendants(op)).filter_map(|op| self.symbol(op, "callee").ok());
        let called: HashSet<_> = calls.map(std::ptr::from_ref).collect();
        let rank = |name: &str, op: &Operation| {
            let is_private = op.attribute("sym_visibility").and_then(Attribute::as_str) == Some("private");
            (called.contains(&std::ptr::from_ref(op)), is_private, !ENTRY_NAMES.contains(&name))
        };
        let best = functions().map(|(name, op)| rank(name, op)).min();
        let candidates: Vec<_> = functions().filter(|(name, op)| Some(rank(name, op)) == best).collect();
        let error = |cause: String| ImportError::new(self.source.path, cause);
        match candidates[..] {
            [(_, function)] => Ok(function),
            [] => Err(error("the file defines no function".into()).next_step("put the ops in a func.func")),
            _ => {
                let names: Vec<String> = candidates.iter().map(|(name, _)| format!("@{name}")).collect();
                let error = error(format!("any of {} could be the model", names.join(", ")));
                Err(error.next_step("name one of them @main, or make the others private"))
            }
        }
    }

    /// Lists every such op at once, so that the user does not meet them one compile at a time.
    pub fn refuse_unsupported(&self, entry: &'a Operation) -> std::result::Result<(), ImportError> {
        let mut lines: IndexMap<&str, BTreeSet<usize>> = IndexMap::new();
        let (mut pending, mut seen) = (vec![entry], HashSet::new());
        while let Some(function) = pending.pop() {
            for op in function.children().flat_map(descendants) {
                pending
                    .extend(self.symbol(op, "callee").ok().filter(|&callee| seen.insert(std::ptr::from_ref(callee))));
                if !is_supported(&op.name) {
                    let place = self.source.find(op.location.as_deref());
                    lines.entry(&op.name).or_default().extend(place.map(|(line, _)| line));
                }
            }
        }
        if lines.is_empty() {
            return Ok(());
        }
        let describe = |(name, lines): (&&str, &BTreeSet<usize>)| match lines.len() {
            0 => name.to_string(),
            _ => format!("{name} (line {})", lines.iter().map(usize::to_string).collect::<Vec<_>>().join(", ")),
        };
        let list: Vec<String> = lines.iter().map(describe).collect();
        let error = ImportError::new(self.source.path, format!("unsupported ops: {}", list.join(", ")));
        Err(error.next_step("lower them to the linalg, tensor, memref, arith and math ops in docs/linalg.md"))
    }
}

fn is_supported(name: &str) -> bool {
    let is_terminator = name.ends_with(".yield") || name == "func.return";
    is_terminator || name == "func.call" || operations::find(name).is_some() || region::is_scalar(name)
}

/// The body of a function, or of an op with one region.
pub fn block(op: &Operation) -> Result<&Block> {
    op.regions.first().and_then(|region| region.blocks.first()).ok_or_else(|| "the function has no body".into())
}

/// An op and all that it holds, in the order of the text.
fn descendants(op: &Operation) -> Vec<&Operation> {
    [op].into_iter().chain(op.children().flat_map(descendants)).collect()
}

/// The names by which operands refer to the results of an op.
pub fn result_names(op: &Operation) -> impl Iterator<Item = String> {
    op.result_values().into_iter().map(|result| result.name)
}

pub fn attribute<'a>(op: &'a Operation, name: &str) -> Result<&'a Attribute> {
    op.attribute(name).ok_or_else(|| format!("the attribute `{name}` is missing"))
}

pub fn integer(op: &Operation, name: &str) -> Result<i64> {
    attribute(op, name)?.as_i64().ok_or_else(|| format!("`{name}` is not an integer"))
}

/// The items of a list; none if the attribute is missing.
pub fn list<'a>(op: &'a Operation, name: &str) -> &'a [Attribute] {
    op.attribute(name).map_or(&[], items)
}

pub fn items(attribute: &Attribute) -> &[Attribute] {
    match attribute {
        Attribute::Array(items) | Attribute::DenseArray(_, items) => items,
        _ => &[],
    }
}

/// A list of axes or counts.
pub fn naturals(items: &[Attribute]) -> Vec<usize> {
    items.iter().filter_map(|item| item.as_i64()?.try_into().ok()).collect()
}
