//! What each pointer in a core may point into, whatever the order of the code.

use crate::host::Memory;
use crate::ir::{self, Function, Module};
use merlin_mlir::Operation;
use std::collections::{BTreeSet, HashMap};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Root<'m> {
    Symbol(&'m str),
    /// By the value of its `alloca`.
    Local(&'m str),
    /// The objects of a channel, by the value of the acquire.
    View(&'m str),
}

/// What can hold a pointer. The generic form gives no two values of a module the same name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder<'m> {
    Value(&'m str),
    Inside(Root<'m>),
    ResultOf(&'m str),
}

#[derive(Default)]
pub struct Pointers<'m> {
    roots: HashMap<Holder<'m>, BTreeSet<Root<'m>>>,
    has_changed: bool,
}

impl<'m> Pointers<'m> {
    pub fn new(module: &'m Module<'m>, memory: &Memory<'m>, functions: &[&'m Function<'m>]) -> Self {
        let mut pointers = Self { roots: HashMap::new(), has_changed: true };
        let name = |id: usize| memory.objects[id].origin.symbol().map(Root::Symbol);
        for (symbol, &id) in &memory.symbols {
            pointers.add(Holder::Inside(Root::Symbol(symbol)), memory.objects[id].contents.targets().filter_map(name));
        }
        while std::mem::take(&mut pointers.has_changed) {
            for function in functions {
                function.op.children().for_each(|op| pointers.visit(module, function, op));
                (0..function.blocks.len()).for_each(|block| pointers.branch(function, block));
            }
        }
        pointers
    }

    pub fn of(&self, value: &'m str) -> Vec<Root<'m>> {
        self.held_by(Holder::Value(value))
    }

    fn held_by(&self, holder: Holder<'m>) -> Vec<Root<'m>> {
        self.roots.get(&holder).into_iter().flatten().copied().collect()
    }

    fn behind(&self, address: &'m str) -> Vec<Root<'m>> {
        self.of(address).into_iter().flat_map(|root| self.held_by(Holder::Inside(root))).collect()
    }

    fn add(&mut self, holder: Holder<'m>, roots: impl IntoIterator<Item = Root<'m>>) {
        for root in roots {
            self.has_changed |= self.roots.entry(holder).or_default().insert(root);
        }
    }

    fn store(&mut self, address: &'m str, roots: &[Root<'m>]) {
        self.of(address).into_iter().for_each(|root| self.add(Holder::Inside(root), roots.iter().copied()));
    }

    fn visit(&mut self, module: &'m Module<'m>, function: &Function<'m>, op: &'m Operation) {
        let (result, operands) = (ir::result(op).unwrap_or_default(), &op.operands);
        let roots = match (op.name.trim_start_matches("llvm."), ir::callee(op)) {
            ("mlir.addressof", _) => ir::addressed(op).map(Root::Symbol).into_iter().collect(),
            ("alloca", _) => vec![Root::Local(result)],
            ("getelementptr", _) | (_, Some("aie_object" | "aie_only_object")) => self.of(&operands[0]),
            ("load", _) => self.behind(&operands[0]),
            ("icmp", _) => return,
            ("store", _) => return self.store(&operands[1], &self.of(&operands[0])),
            ("intr.memcpy" | "intr.memmove", _) => return self.store(&operands[0], &self.behind(&operands[1])),
            (_, Some("aie_acquire")) => vec![Root::View(result)],
            (_, Some(callee)) => {
                let parameters = module.defined(callee).into_iter().flat_map(|callee| &callee.blocks[0].arguments);
                for (parameter, argument) in parameters.zip(operands) {
                    self.add(Holder::Value(&parameter.name), self.of(argument));
                }
                self.held_by(Holder::ResultOf(callee))
            }
            _ => operands.iter().flat_map(|operand| self.of(operand)).collect(),
        };
        if op.name == "llvm.return" {
            self.add(Holder::ResultOf(function.name), roots);
        } else if !result.is_empty() {
            self.add(Holder::Value(result), roots);
        }
    }

    fn branch(&mut self, function: &Function<'m>, block: usize) {
        for (passed, &next) in ir::operand_groups(function.terminator(block)).1.iter().zip(&function.successors[block])
        {
            for (value, argument) in passed.iter().zip(&function.blocks[next].arguments) {
                self.add(Holder::Value(&argument.name), self.of(value));
            }
        }
    }
}
