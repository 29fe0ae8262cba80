//! Passes into and out of the `gemmini` dialect.
//!
//! Each takes a document that `mlir-opt` has verified and printed in the generic form with locations, starts no
//! process, and leaves one for `mlir-opt` to read again.

mod build;
mod diagnostic;
mod from_linalg;
mod lower;
mod options;
mod print;

pub use diagnostic::{Diagnostic, Severity};
pub use options::Options;

use merlin_mlir::{Document, Operation, Outcome, Rewriter};
use std::convert::Infallible;

pub struct Pass {
    /// The flag, without its dashes.
    pub name: &'static str,
    pub help: &'static str,
    pub run: fn(&mut Document, &Options) -> Vec<Diagnostic>,
    /// The upstream passes that finish this one, as flags of `mlir-opt`.
    pub then: &'static [&'static str],
}

pub const PASSES: &[&Pass] = &[&CONVERT_LINALG, &LOWER, &LOWER_PRINT];

pub const CONVERT_LINALG: Pass = Pass {
    name: "convert-linalg-to-gemmini",
    help: "Turn linalg's int8 products and convolutions on memrefs into tile ops",
    run: from_linalg::run,
    then: &[],
};

pub const LOWER: Pass = Pass {
    name: "lower-gemmini",
    help: "Lower the module to the LLVM dialect, with Gemmini's instructions as inline assembly",
    run: lower::run,
    then: TO_LLVM,
};

const LOWER_PRINT: Pass =
    Pass { name: "lower-gemmini-print", help: "Lower gemmini.print to loops and printf", run: print::run, then: &[] };

/// Takes the upstream dialects that work on memrefs to the LLVM dialect.
const TO_LLVM: &[&str] = &[
    merlin_codegen::program::DATA_LAYOUT,
    "--convert-linalg-to-loops",
    "--lower-vector-multi-reduction",
    "--lower-vector-mask",
    "--convert-vector-to-scf",
    "--expand-realloc",
    "--memref-expand",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-complex-to-standard",
    "--math-expand-ops=ops=clampf",
    "--convert-math-to-funcs",
    "--arith-expand",
    "--convert-vector-to-llvm",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
];

/// Puts what `build` builds in place of each chosen op, which has no results. Every refusal is reported.
fn replace_each(
    document: &mut Document,
    mut is_chosen: impl FnMut(&Operation) -> bool,
    mut build: impl FnMut(&Operation, &mut Rewriter) -> Result<(), String>,
) -> Vec<Diagnostic> {
    let mut refusals = Vec::new();
    let Ok(()) = document.rewrite(|op, rewriter| {
        if !is_chosen(op) {
            return Ok::<_, Infallible>(Outcome::Keep);
        }
        let is_in_function = rewriter.enclosing().iter().any(|outer| outer.ends_with(".func"));
        let outside = || Err("is outside any function, so it would never run; put it in a func.func".into());
        if let Err(cause) = if is_in_function { build(op, rewriter) } else { outside() } {
            refusals.push(Diagnostic::error(op, format!("'{}' op {cause}", op.name)));
        }
        Ok(Outcome::ERASE)
    });
    refusals
}
