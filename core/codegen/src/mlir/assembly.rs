//! Single instructions, as inline assembly or as ops of the target's dialect.

use super::expression::POINTER;
use super::statement::{Printer, lists};
use super::unit::quoted;
use super::value::mlir_type;
use super::vector::vector_type;
use crate::ir::{Argument, Instruction, Register, Value, Var, Vector};

impl Printer<'_> {
    pub fn assembly(&mut self, text: &str, operands: &[Register], clobbers: &[String], result: Option<&Vector>) {
        let operands: Vec<_> = operands.iter().map(|operand| self.register(operand)).collect();
        let op = inline_asm(text, result.map(|_| "^vr"), operands.len(), clobbers);
        self.applied(&op, &operands, result.map(|vector| (vector.var, vector_type(&vector.ty))));
    }

    pub fn instruction(&mut self, instruction: Instruction, operands: &[Argument; 2], result: Option<Value>) {
        let operands = operands.each_ref().map(|argument| {
            let operand = self.argument(argument);
            let ty = if matches!(argument, Argument::Address(_)) { POINTER } else { "i64" };
            (self.out.materialise(operand, "i64"), ty)
        });
        let encoded = inline_asm(&instruction.assembly(result.is_some()), result.map(|_| "r"), operands.len(), &[]);
        let result = result.map(|value| (value.var, mlir_type(value.dtype).into()));
        self.applied(if self.unit.encoded { &encoded } else { instruction.op }, &operands, result);
    }

    fn applied(&mut self, op: &str, operands: &[(String, &str)], result: Option<(Var, String)>) {
        let (names, types) = lists(operands);
        let op = format!("{op} {names}{}: ({types})", if operands.is_empty() { "" } else { " " });
        let Some((var, ty)) = result else { return self.out.line(format_args!("{op} -> ()")) };
        let name = self.out.define(self.stem(var), format_args!("{op} -> {ty}"));
        self.bind(var, name);
    }
}

/// The op as far as its operands. `text` names them as C does, and `result` is the kind of its register.
fn inline_asm(text: &str, result: Option<&str>, operands: usize, clobbers: &[String]) -> String {
    let pieces: Vec<_> = text.split("%%").map(|piece| piece.replace('$', "$$").replace('%', "$")).collect();
    let (output, inputs) = (result.map_or(String::new(), |kind| format!("={kind},")), "r,".repeat(operands));
    let clobbers: String = clobbers.iter().map(|name| format!(",~{{{name}}}")).collect();
    format!("llvm.inline_asm has_side_effects {}, \"{output}{inputs}~{{memory}}{clobbers}\"", quoted(&pieces.join("%")))
}
