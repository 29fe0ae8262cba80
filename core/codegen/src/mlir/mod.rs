//! Prints a kernel as structured MLIR, and takes that through stock LLVM.
//!
//! An index is an `i64` and an address an `!llvm.ptr`. Control flow is `scf`, with counters and variables as the
//! values that it carries. The text has no attribute aliases, so any part of it can go into another module.

mod assembly;
mod expression;
mod runtime;
mod statement;
mod unit;
mod value;
mod vector;

pub use merlin_mlir::Operand;
pub use runtime::runtime;
pub use statement::Call;

use crate::ir::{Function, Kernel};
use crate::{Toolchain, ToolchainError};
use statement::Printer;
use std::fs;
use std::path::Path;
use unit::{Form, Unit};

/// Spells a call of one of the target's ops as a line of its dialect. With `None`, the op's body takes its place.
pub type Dialect = fn(&mut Call) -> Option<String>;

/// Puts each op's body in its place.
pub const INLINED: Dialect = |_| None;

/// The flags with which `mlir-opt` takes what is printed here to the LLVM dialect.
pub const TO_LLVM: [&str; 3] = ["--convert-scf-to-cf", "--convert-to-llvm", "--reconcile-unrealized-casts"];

/// A module that needs nothing else. Long constants come last, as resources.
pub fn module(kernel: &Kernel, dialect: Dialect, toolchain: &Toolchain) -> Result<String, ToolchainError> {
    Ok(Unit { kernel, dialect, form: Form::Whole, encoded: false }.module(&runtime([kernel], toolchain)?))
}

/// As [`module`], in the LLVM dialect alone.
pub fn llvm_module(kernel: &Kernel, toolchain: &Toolchain) -> Result<String, ToolchainError> {
    let folder = tempfile::tempdir()?;
    let unit = Unit { kernel, dialect: INLINED, form: Form::Whole, encoded: true };
    lower(&unit.module(&runtime([kernel], toolchain)?), toolchain, folder.path())?;
    Ok(fs::read_to_string(folder.path().join(LOWERED))?)
}

/// Top-level ops for someone else's module, which also needs the kernel's [`runtime`].
/// Every symbol is private, and starts with the name of the entry.
pub fn definitions(kernel: &Kernel, dialect: Dialect) -> String {
    Unit { kernel, dialect, form: Form::Guest, encoded: false }.definitions()
}

/// The body of a function that calls only `target_ops`, as ops for someone else's block.
/// The names of its values start with `prefix`, which starts with a letter.
pub fn inline(function: &Function, arguments: &[Operand], target_ops: &[Function], prefix: &str) -> String {
    let kernel = Kernel { functions: target_ops.into(), ..Kernel::default() };
    let unit = Unit { kernel: &kernel, dialect: INLINED, form: Form::Guest, encoded: true };
    let callees = unit.callees();
    let mut printer = Printer::new(&unit, &callees, function, prefix, 0);
    printer.expand(function, arguments.into());
    printer.out.finish()
}

/// Writes the kernel as LLVM IR. As in C, its constants are only declared.
pub(crate) fn translate(kernel: &Kernel, toolchain: &Toolchain, folder: &Path, to: &str) -> Result<(), ToolchainError> {
    let unit = Unit { kernel, dialect: INLINED, form: Form::Code, encoded: true };
    lower(&unit.module(&runtime([kernel], toolchain)?), toolchain, folder)?;
    toolchain.translate(folder, &["--mlir-to-llvmir", LOWERED, "-o", to])
}

const LOWERED: &str = "lowered.mlir";

fn lower(module: &str, toolchain: &Toolchain, folder: &Path) -> Result<(), ToolchainError> {
    fs::write(folder.join("kernel.mlir"), module)?;
    toolchain.run("mlir-opt", folder, &[&TO_LLVM[..], &["kernel.mlir", "-o", LOWERED]].concat())
}

#[cfg(test)]
mod tests;
