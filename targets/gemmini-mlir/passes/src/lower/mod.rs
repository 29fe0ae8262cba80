//! Every op of the dialect as upstream ops, with Gemmini's instructions as inline assembly.

mod attributes;
mod buffer;
mod call;
mod features;
mod fences;
mod instruction;
mod origin;
mod tile;

use crate::{Diagnostic, Options, print, replace_each};
use merlin_gemmini_compiler::isa;
use merlin_mlir::{Document, Operation, Rewriter};
use origin::{Origins, is_function};
use std::cell::RefCell;

pub fn run(document: &mut Document, options: &Options) -> Vec<Diagnostic> {
    fences::insert(document);
    let (origins, encodings) = (RefCell::new(Origins::default()), isa::definitions(options.hardware.isa));
    let is_chosen = |op: &Operation| {
        if is_function(op) {
            origins.replace(Origins::within(op));
        }
        op.dialect() == "gemmini" && op.name != "gemmini.print"
    };
    let lower = |op: &Operation, rewriter: &mut Rewriter| match op.name.as_str() {
        "gemmini.tile_matmul" => tile::matmul(op, rewriter, &origins.borrow(), options),
        "gemmini.tile_conv" => tile::convolution(op, rewriter, &origins.borrow(), options),
        _ => instruction::lower(op, rewriter, &encodings, &options.hardware),
    };
    let mut refusals = replace_each(document, is_chosen, lower);
    refusals.extend(print::run(document, options));
    refusals
}
