//! Calls: to the program's own functions, to the few of the C++ runtime that we know, and to any other library.

use super::Host;
use super::contents::Contents;
use super::control::Frame;
use super::flow::Effect;
use super::memory::Origin;
use super::value::Value;
use crate::ir;
use merlin_mlir::Operation;
use merlin_plugin::Result;

const MAX_NESTING: usize = 128;

/// `malloc`, and `operator new` in its forms.
pub fn is_allocation(op: &Operation) -> bool {
    ir::callee(op).is_some_and(|name| name == "malloc" || name.starts_with("_Znwm") || name.starts_with("_Znam"))
}

impl<'m> Host<'m> {
    /// `None` if nothing more bears on the design.
    pub fn call(&mut self, frame: &mut Frame<'m>, op: &'m Operation, is_followed: bool) -> Result<Option<Value>> {
        let mut arguments = frame.get(ir::operand_groups(op).0);
        let name = ir::callee(op).or_else(|| match self.memory.origin(&arguments.remove(0)) {
            Some(Origin::Function(name)) => Some(name),
            _ => None,
        });
        let Some(name) = name else { return self.call_unseen(op, &arguments, Effect::None).map(Some) };
        let Some(function) = self.module.defined(name) else {
            return self.call_library(op, name, &arguments).map(Some);
        };
        let is_variadic = arguments.len() > function.blocks[0].arguments.len();
        let is_swept_again = self.doubt.is_some() && self.stack.iter().any(|(_, outer)| *outer == name);
        if is_variadic || is_swept_again || self.stack.len() > MAX_NESTING {
            self.escape_named_globals(name);
            return self.call_unseen(op, &arguments, self.effects.of_function(name)).map(Some);
        }
        self.stack.push((op, name));
        let value = match self.doubt {
            Some(_) => Some(self.sweep_call(frame, op, function, &arguments)?),
            None => self.follow(function, &arguments, is_followed)?,
        };
        self.stack.pop();
        Ok(value)
    }

    fn call_library(&mut self, op: &'m Operation, name: &str, arguments: &[Value]) -> Result<Value> {
        if let Some(effect) = Effect::of_marker(name) {
            return self.marker(op, name, effect, arguments);
        }
        Ok(match (name, arguments) {
            // In doubt it may run many times, and one object cannot stand for them all.
            _ if is_allocation(op) && self.doubt.is_some() => Value::Unknown,
            (_, [size, ..]) if is_allocation(op) => {
                Value::start_of(self.memory.allocate(Origin::Heap, size.bits().map(|size| size as usize)))
            }
            (_, [address, ..]) if name == "free" || name.starts_with("_ZdlPv") || name.starts_with("_ZdaPv") => {
                self.end_life(address);
                Value::Unset
            }
            // The first use of a static local.
            ("__cxa_guard_acquire", _) => Value::Bits(1),
            ("__cxa_guard_release", [guard]) => {
                self.memory.write(guard, Some(1), Some(Contents::of_scalar(&Value::Bits(1), 1)));
                Value::Unset
            }
            ("__cxa_atexit", _) => Value::Bits(0),
            _ => self.call_unseen(op, arguments, Effect::None)?,
        })
    }

    /// Code that we do not follow may change all that it can reach, and may call any function whose address it has.
    fn call_unseen(&mut self, op: &Operation, arguments: &[Value], mut effect: Effect) -> Result<Value> {
        arguments.iter().for_each(|argument| self.memory.escape(argument));
        while let Some(name) = self.memory.escaped_functions.pop() {
            if self.module.defined(name).is_some() {
                effect = effect.max(self.effects.of_function(name));
                self.escape_named_globals(name);
            }
        }
        if effect >= Effect::Runs {
            let cause = "this call may build or run a device in code that cannot be followed at compile time";
            return Err(self.refuse(op, cause, "do that in `main` or in what it calls directly, on its own thread"));
        }
        self.memory.forget_escaped();
        Ok(Value::Unknown)
    }

    /// Loses track of the globals that a function names, and those that its callees name.
    fn escape_named_globals(&mut self, function: &str) {
        for function in self.module.called_from(function) {
            self.memory.escape_named_in(function.op);
        }
    }
}
