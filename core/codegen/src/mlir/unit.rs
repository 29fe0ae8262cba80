//! The top level of a kernel: its constants, its arena and the headers of its functions.

use super::statement::{Printer, parameter_type};
use super::{Dialect, Operand};
use crate::arena::ALIGNMENT;
use crate::ir::{Constant, Function, FunctionKind, Kernel, Parameter};
use std::collections::HashMap;

/// The most bytes of a constant that stand among the code of a whole module.
const SHORT: usize = 32;

pub(super) struct Unit<'a> {
    pub kernel: &'a Kernel,
    pub dialect: Dialect,
    pub form: Form,
    /// Whether an [`Instruction`](crate::ir::Instruction) is inline assembly, and not the op that it names.
    pub encoded: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// A module with its constants.
    Whole,
    /// A module whose constants are linked in later, because tools are slow to read them.
    Code,
    /// Part of someone else's module.
    Guest,
}

pub(super) type Callees<'a> = HashMap<&'a str, &'a Function>;

impl<'a> Unit<'a> {
    pub fn module(&self, runtime: &str) -> String {
        let mut text = format!("module {{\n{}", self.definitions());
        if !runtime.is_empty() {
            text += "\n  // Merlin's scalar runtime, as clang compiles it.\n";
            text += runtime;
        }
        text += "}\n";
        let constants = self.kernel.constants.iter().enumerate();
        let mut separator = "\n{-#\n  dialect_resources: {\n    builtin: {\n";
        let code = text.len();
        for (number, constant) in constants.filter(|(_, constant)| self.is_resource(constant)) {
            text += &format!("{separator}      {}: \"0x", self.kernel.constant_symbol(number));
            // A resource starts with its alignment.
            push_hex(&mut text, &(ALIGNMENT as u32).to_le_bytes());
            push_hex(&mut text, &constant.bytes());
            text.push('"');
            separator = ",\n";
        }
        if text.len() > code {
            text += "\n    }\n  }\n#-}\n";
        }
        text
    }

    pub fn definitions(&self) -> String {
        let (kernel, callees) = (self.kernel, self.callees());
        let mut text: String =
            kernel.constants.iter().enumerate().map(|(number, constant)| self.constant(number, constant)).collect();
        if kernel.arena_bytes > 0 {
            text += &global("internal", &self.arena_symbol(), "#llvm.zero", kernel.arena_bytes);
        }
        // The entry comes first, as an outline for readers, and so that code lies in memory as it does through C.
        let of_kind = |kind| kernel.functions.iter().filter(move |function| function.kind == kind);
        for function in of_kind(FunctionKind::Entry).chain(of_kind(FunctionKind::Layer)) {
            text += &self.function(function, &callees);
        }
        text
    }

    pub fn callees(&self) -> Callees<'a> {
        self.kernel.functions.iter().map(|function| (function.name.as_str(), function)).collect()
    }

    pub fn symbol(&self, function: &Function) -> String {
        match (self.form, function.kind) {
            (Form::Guest, FunctionKind::Layer) => format!("{}_{}", self.kernel.entry, function.name),
            _ => function.name.clone(),
        }
    }

    pub fn arena_symbol(&self) -> String {
        format!("{}_arena", self.kernel.entry)
    }

    fn is_resource(&self, constant: &Constant) -> bool {
        self.form == Form::Whole && constant.size() > SHORT
    }

    fn constant(&self, number: usize, constant: &Constant) -> String {
        let (symbol, length) = (self.kernel.constant_symbol(number), constant.size());
        let value = if self.form == Form::Code {
            return global("external constant", &symbol, "", length);
        } else if self.is_resource(constant) {
            format!("dense_resource<{symbol}> : tensor<{length}xi8>")
        } else if length == 0 {
            "#llvm.zero".into()
        } else {
            let mut hex = String::new();
            push_hex(&mut hex, &constant.bytes());
            format!("dense<\"0x{hex}\"> : tensor<{length}xi8>")
        };
        global("internal constant", &symbol, &value, length)
    }

    fn function(&self, function: &Function, callees: &Callees) -> String {
        let mut printer = Printer::new(self, callees, function, "", 2);
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        for parameter in &function.parameters {
            let (var, ty) = parameter_type(parameter);
            let name = printer.out.name(function.names[var.0]);
            let promise = if matches!(parameter, Parameter::Pointer { .. }) { " {llvm.noalias}" } else { "" };
            parameters.push(format!("{name}: {ty}{promise}"));
            arguments.push(Operand::Value(name));
        }
        printer.expand(function, arguments);

        let (visibility, linkage) = match (self.form, function.kind) {
            (Form::Whole | Form::Code, FunctionKind::Entry) => ("", ""),
            _ => ("private ", "llvm.linkage = #llvm.linkage<internal>, "),
        };
        // One is for MLIR's inliner, and is lost on the way to LLVM's.
        let (no_inline, noinline) =
            if function.kind == FunctionKind::Layer { ("no_inline, ", "\"noinline\", ") } else { ("", "") };
        // Clang's flags do not reach functions that it reads as IR. These stand for -ffreestanding and -mtune.
        let flags = format!("\"no-builtins\", \"nounwind\", [\"tune-cpu\", {}]", quoted(self.kernel.cpu.tune));
        format!(
            "\n  // {}\n  func.func {visibility}@{}({})\n      \
             attributes {{{linkage}{no_inline}passthrough = [{noinline}{flags}]}} {{\n{}    return\n  }}\n",
            comment(&function.summary),
            self.symbol(function),
            parameters.join(", "),
            printer.out.finish()
        )
    }
}

fn global(linkage: &str, symbol: &str, value: &str, bytes: usize) -> String {
    let attributes = format!("{{alignment = {ALIGNMENT}, dso_local}}");
    format!("  llvm.mlir.global {linkage} @{symbol}({value}) {attributes} : !llvm.array<{bytes} x i8>\n")
}

fn push_hex(text: &mut String, bytes: &[u8]) {
    text.reserve(2 * bytes.len());
    for byte in bytes {
        text.push(b"0123456789ABCDEF"[usize::from(byte >> 4)].into());
        text.push(b"0123456789ABCDEF"[usize::from(byte & 15)].into());
    }
}

/// Users' text, unable to end the line or to pass for the dashes at which tools split a file.
fn comment(text: &str) -> String {
    text.escape_default().to_string().replace("--", "-\\x2d")
}

pub(super) fn quoted(text: &str) -> String {
    let escape = |byte: u8| match byte {
        b' '..=b'~' if byte != b'"' && byte != b'\\' => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}
