//! The memory with which a program starts.

use super::contents::{Byte, Contents};
use super::memory::{Memory, Origin, TRACKED_BYTES};
use super::value::{Value, displace, truncated, width};
use crate::ir::{self, Module};
use merlin_mlir::Operation;
use std::collections::HashMap;

impl<'m> Memory<'m> {
    pub fn new(module: &Module<'m>) -> Self {
        let mut memory = Self::default();
        for &name in module.functions.keys() {
            let id = memory.allocate(Origin::Function(name), None);
            memory.symbols.insert(name, id);
        }
        for (&name, op) in &module.globals {
            let origin = if op.attribute("constant").is_some() { Origin::Constant(name) } else { Origin::Global(name) };
            let is_defined = op.attribute("value").is_some() || op.children().next().is_some();
            let layout = module.layout_in(op, "global_type").filter(|_| is_defined);
            let id = memory.allocate(origin, layout.map(|layout| layout.size));
            memory.objects[id].variable = module.variable(op);
            memory.symbols.insert(name, id);
        }
        for (name, op) in &module.globals {
            memory.initialise(module, &Value::start_of(memory.symbols[name]), op);
        }
        memory
    }

    fn initialise(&mut self, module: &Module<'m>, address: &Value, global: &Operation) {
        let Some(layout) = module.layout_in(global, "global_type").filter(|layout| layout.size <= TRACKED_BYTES) else {
            return self.escape_named_in(global);
        };
        if let Some(value) = global.attribute("value") {
            let bytes =
                ir::constant_bytes(value).map(|bytes| bytes.into_iter().cycle().take(layout.size).map(Byte::Known));
            let contents = bytes.map(|bytes| Contents { bytes: bytes.collect(), ..Contents::default() });
            return self.write(address, Some(layout.size), contents);
        }
        let mut values = HashMap::<&str, Value>::new();
        for op in global.children() {
            let operand = |index: usize| values[op.operands[index].as_str()].clone();
            let value = match op.name.as_str() {
                "llvm.return" => return self.store(address, &layout, &operand(0)),
                "llvm.getelementptr" => {
                    let operands: Vec<_> = (0..op.operands.len()).map(operand).collect();
                    displace(module, op, &operands)
                }
                "llvm.insertvalue" => {
                    let member = operand(1);
                    // Each link of a chain of insertions has one use, and copying it would take quadratic time.
                    let chain = values.get_mut(op.operands[0].as_str());
                    let mut whole = chain.map_or(Value::Unknown, |chain| std::mem::replace(chain, Value::Unset));
                    if let Some(layout) = module.layout(&op.result_types[0]) {
                        whole.insert(&layout, &ir::integers(op, "position"), member);
                    }
                    whole
                }
                _ => self.constant(module, op).unwrap_or_else(|| {
                    (0..op.operands.len()).for_each(|index| self.escape(&operand(index)));
                    Value::Unknown
                }),
            };
            values.extend(ir::result(op).map(|name| (name, value)));
        }
    }

    /// Loses track of each global and function whose address is taken in a function or an initialiser.
    pub fn escape_named_in(&mut self, owner: &Operation) {
        for name in owner.children().filter_map(ir::addressed) {
            if let Some(&id) = self.symbols.get(name) {
                self.escape(&Value::start_of(id));
            }
        }
    }

    /// The value of an op that needs no operand.
    pub fn constant(&self, module: &Module, op: &Operation) -> Option<Value> {
        Some(match op.name.strip_prefix("llvm.mlir.")? {
            "zero" => Value::Bits(0),
            "undef" | "poison" => Value::Unset,
            "addressof" => Value::start_of(*self.symbols.get(ir::addressed(op)?)?),
            _ => {
                let (ty, bytes) = (op.result_types.first()?, ir::constant_bytes(op.attribute("value")?)?);
                match (Value::from_bytes(&bytes, 0, &*module.layout(ty)?), width(ty)) {
                    (Value::Bits(bits), Some(width)) => Value::Bits(truncated(bits, width)),
                    (value, _) => value,
                }
            }
        })
    }
}
