//! Extracts the `aie.device` module of a C++ file that includes `aie++.hpp`, with stock LLVM and without running it.
//!
//! 1. Clang compiles the file, in which each construct is a call to a marker, and MLIR imports it (`tools`, `ir`).
//! 2. `host` evaluates `main` as far as it is known at compile time. That gives the `design`, and what cores capture.
//! 3. `cores` makes the captures constants, has LLVM inline and fold each core, then checks it and raises it.
//! 4. `emit` puts the parts in program order.

mod cores;
mod design;
mod emit;
mod host;
mod ir;
mod tools;

use ir::Module;
use merlin_aie_device::Device;
use merlin_llvm::Llvm;
use merlin_mlir::Location;
use merlin_plugin::{Error, Result, Source};
use std::fmt::Display;

/// The text of `aie++.hpp`.
pub const HEADER: &str = include_str!("../../include/aie++.hpp");

/// What the source means. Whoever else compiles it must pass the same.
pub const LANGUAGE: [&str; 4] = ["-std=c++23", "-fwrapv", "-ffp-contract=off", "-fno-math-errno"];

/// The module in the generic form, each op with its C++ line. Clang reads the file by its path, to find its includes.
pub fn extract(llvm: &Llvm, source: &Source, device: &Device) -> Result<String> {
    let tools = tools::Tools::new(llvm, &source.path)?;
    let (assembly, document) = tools.compile()?;
    let module = Module::new(&document);
    let start = Location { file: source.path.display().to_string(), line: 1, column: 1 };
    let (design, captures) = host::evaluate(&module, device, start)?;
    design.check_memory(&Default::default())?;

    let linked = cores::link(&assembly, &captures);
    let specialised = tools.specialise(&linked)?;
    let cores = cores::extract(&Module::new(&specialised), &design, &captures)?;
    design.check_memory(&cores.iter().map(|(&part, core)| (part, core.footprint())).collect())?;
    Ok(emit::module(&design, cores).to_string())
}

fn refusal(place: &Location, cause: impl Display, next_step: impl Display) -> Error {
    Error::refused(format!("{place}: {cause}; {next_step}"))
}
