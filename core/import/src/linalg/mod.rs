//! Reads linalg on tensors or memrefs, by running the entry function on symbolic values.
//!
//! Sizes are computed on the way, calls are inlined, and a write to memory becomes a new value. Every structured op
//! becomes a literal loop nest: finding contractions in them is the job of the passes.

mod affine;
mod arith;
mod constants;
mod interpreter;
mod math;
mod memory;
mod module;
mod nest;
mod normalise;
mod operations;
mod quantization;
mod region;
mod slices;
mod source;
mod structured;
mod types;

use crate::{ImportError, Options};
use interpreter::Interpreter;
use merlin_buffer::CommandBuffer;
use module::Module;
use source::Source;
use std::path::Path;

/// The inputs are the entry function's arguments. The outputs are what it returns or, if it returns nothing, the
/// arguments that it writes.
pub fn import(path: &Path, text: String, options: &Options) -> Result<CommandBuffer, ImportError> {
    let source = Source::new(path, text)?;
    let document = normalise::generic_form(&source, options.llvm_directory.as_deref())?;
    let module = Module::new(&source, &document)?;
    let entry = module.entry()?;
    module.refuse_unsupported(entry)?;
    Interpreter::run(&module, entry, options)
}
