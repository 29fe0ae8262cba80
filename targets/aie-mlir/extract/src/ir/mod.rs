//! An index of a module in the LLVM dialect, as `mlir-translate` imports it.

mod constant;
mod debug;
mod layout;

pub use constant::constant_bytes;
pub use debug::Variable;
pub use layout::{Layout, POINTER_BYTES, Shape};

use merlin_mlir::{Attribute, Block, Document, Location, Operation};
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

pub struct Module<'m> {
    document: &'m Document,
    pub functions: BTreeMap<&'m str, Function<'m>>,
    pub globals: BTreeMap<&'m str, &'m Operation>,
    /// The functions that run before `main`.
    pub constructors: Vec<&'m str>,
    layouts: RefCell<HashMap<String, Rc<Layout>>>,
    places: RefCell<HashMap<String, Option<Location>>>,
}

pub struct Function<'m> {
    pub name: &'m str,
    pub op: &'m Operation,
    /// None for a function that is only declared.
    pub blocks: &'m [Block],
    pub successors: Vec<Vec<usize>>,
    /// The op that gives each value.
    pub definitions: HashMap<&'m str, &'m Operation>,
}

impl<'m> Module<'m> {
    pub fn new(document: &'m Document) -> Self {
        let top = |name| document.operations.iter().flat_map(Operation::children).filter(move |op| op.name == name);
        let named = |name| top(name).filter_map(|op| Some((op.symbol()?, op)));
        let constructors = top("llvm.mlir.global_ctors").flat_map(|op| match op.attribute("ctors") {
            Some(Attribute::Array(names)) => names.iter().filter_map(symbol).collect(),
            _ => Vec::new(),
        });
        Self {
            document,
            functions: named("llvm.func").map(|(name, op)| (name, Function::new(name, op))).collect(),
            globals: named("llvm.mlir.global").collect(),
            constructors: constructors.collect(),
            layouts: RefCell::default(),
            places: RefCell::default(),
        }
    }

    /// A function that has a body.
    pub fn defined(&self, name: &str) -> Option<&Function<'m>> {
        self.functions.get(name).filter(|function| !function.blocks.is_empty())
    }

    /// A function, and then all that it calls by name, directly or not. Only those that have a body.
    pub fn called_from(&self, name: &str) -> Vec<&Function<'m>> {
        let (mut functions, mut next) = (Vec::from_iter(self.defined(name)), 0);
        while let Some(&caller) = functions.get(next) {
            next += 1;
            for callee in caller.op.children().filter_map(|op| self.defined(callee(op)?)) {
                if !functions.iter().any(|known| known.name == callee.name) {
                    functions.push(callee);
                }
            }
        }
        functions
    }
}

impl<'m> Function<'m> {
    fn new(name: &'m str, op: &'m Operation) -> Self {
        let blocks = op.regions.first().map_or(&[][..], |region| &region.blocks);
        let numbers: HashMap<_, _> =
            blocks.iter().zip(0..).filter_map(|(block, number)| Some((block.label.as_ref()?, number))).collect();
        let successors = |block: &Block| {
            let labels = block.operations.last().into_iter().flat_map(|op| &op.successors);
            labels.map(|label| numbers[label]).collect()
        };
        let definitions = op.children().filter_map(|op| Some((result(op)?, op))).collect();
        Self { name, op, blocks, successors: blocks.iter().map(successors).collect(), definitions }
    }

    pub fn terminator(&self, block: usize) -> &'m Operation {
        self.blocks[block].operations.last().expect("MLIR verified that each block has a terminator")
    }

    /// The value of an integer constant.
    pub fn integer(&self, value: &str) -> Option<i64> {
        self.definitions.get(value).filter(|op| op.name == "llvm.mlir.constant")?.attribute("value")?.as_i64()
    }
}

/// No op of this dialect has more than one.
pub fn result(op: &Operation) -> Option<&str> {
    op.results.first().map(|(name, _)| name.as_str())
}

pub fn is_call(op: &Operation) -> bool {
    op.name == "llvm.call" || op.name == "llvm.invoke"
}

/// Whether an op only informs an optimiser or a debugger.
pub fn is_hint(op: &Operation) -> bool {
    let hints = ["dbg.", "lifetime.", "assume", "invariant.", "experimental.noalias", "stackrestore", "prefetch"];
    op.name.strip_prefix("llvm.intr.").is_some_and(|name| hints.iter().any(|hint| name.starts_with(hint)))
}

/// `None` for a call through a pointer, which is then the first operand.
pub fn callee(op: &Operation) -> Option<&str> {
    op.attribute("callee").and_then(symbol)
}

/// The global or function whose address `op` takes.
pub fn addressed(op: &Operation) -> Option<&str> {
    op.attribute("global_name").and_then(symbol)
}

fn symbol(attribute: &Attribute) -> Option<&str> {
    let Attribute::Symbol(path) = attribute else { return None };
    path.first().map(String::as_str)
}

pub fn integers(op: &Operation, name: &str) -> Vec<i64> {
    op.attribute(name).and_then(Attribute::as_integers).unwrap_or_default()
}

/// An op's own operands, and then those that it passes to each successor.
pub fn operand_groups(op: &Operation) -> (&[String], Vec<&[String]>) {
    let mut sizes = integers(op, "operandSegmentSizes");
    match op.name.as_str() {
        "llvm.br" => return (&[], vec![&op.operands]),
        "llvm.switch" => drop(sizes.splice(2.., integers(op, "case_operand_segments"))),
        _ if sizes.is_empty() => return (&op.operands, Vec::new()),
        _ => {}
    }
    let mut rest = &op.operands[..];
    let mut groups = sizes.iter().filter_map(|&size| rest.split_off(..size as usize));
    (groups.next().unwrap_or_default(), groups.take(op.successors.len()).collect())
}
