//! Compiles a program that is written in the dialect, with its own `main`, globals and prints.

mod module;

use crate::{instance, record};
use merlin_codegen::program::{self, LinkError, Program};
use merlin_codegen::{Toolchain, artifact};
use merlin_gemmini_dialect::DIALECT;
use merlin_plugin::{Artifact, Claim, Context, Error, Result, Source, Translation};
use merlin_testbed::timing;
use module::Module;

pub const EXTENSION: &str = "mlir";

pub fn claim(source: &Source) -> Claim {
    if !str::from_utf8(&source.contents).is_ok_and(|text| program::is_whole(text, DIALECT.name)) {
        return Claim::default();
    }
    Claim { whole: true, emits: ["mlir", "llvm", "asm"].map(String::from).into(), ..Claim::default() }
}

/// The artifact has no notes, so a run treats it as it does any executable that the user brings.
pub fn translate(context: &Context, request: &Translation) -> Result<Artifact> {
    // A mistyped option should not wait for a long compile.
    timing::chosen(context.target)?;
    let options = instance::pass_options(context.target)?;
    let mut module = Module::read(context, request)?;
    let status_bits = (request.kind == artifact::EXECUTABLE).then(|| module.status_bits()).transpose()?;
    module.convert_linalg(&options)?;
    let contents = if request.kind == "mlir" {
        module.to_custom_form()?.into()
    } else {
        module.lower(&options)?;
        if request.kind == "llvm" { module.to_custom_form()?.into() } else { build(context, &module, status_bits)? }
    };
    Ok(Artifact { contents: contents.into(), ..Artifact::default() })
}

/// An executable if there is a `main` to call, and otherwise assembly.
fn build(context: &Context, module: &Module, status_bits: Option<u32>) -> Result<Vec<u8>> {
    let toolchain = Toolchain::find(context.target.llvm_directory.as_deref()).map_err(Error::failed)?;
    let toolchain = toolchain.recording(&record::of(&instance::hardware(context.target)?));
    let build = || {
        let program = Program::translate(module.text(), &toolchain)?;
        status_bits.map_or_else(|| Ok(program.assembly()?.into()), |bits| program.elf(bits))
    };
    build().map_err(|error| match &error {
        LinkError::Undefined(name) => {
            module.refuse(module.symbol(name), format!("{error}; define it, or link what «emit asm» writes yourself"))
        }
        LinkError::TooLarge => module.refuse(None, format!("{error}; make its globals smaller")),
        LinkError::Toolchain(_) => Error::failed(module.refuse(None, error)),
    })
}
