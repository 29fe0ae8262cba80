//! Runs the cores of an `aie.device` module on this machine, one thread for each tile, in a child process.
//!
//! `design` reads the module's structure, `lower` turns each core into a function, `instrument` has its loads and
//! stores checked, and `toolchain` links the result with the C runtime in `runtime/`. Nothing here models time.

mod design;
mod instrument;
mod lower;
mod process;
mod tables;
mod toolchain;

use design::Design;
use merlin_plugin::{Context, Execution, Oracle, Result, Source};
use std::io;
use std::path::Path;
use toolchain::Workshop;
use tracing::Level;

/// What [`reference`] runs, for a report.
pub const REFERENCE: &str = "the same source run as plain C++";

/// The code that has `main`, and runs the devices.
#[derive(Clone, Copy)]
pub enum HostCode<'a> {
    Cxx(Cxx<'a>),
    /// Writes its files in a folder that holds `aie_host.h`, and names those to compile.
    C(&'a dyn Fn(&Path) -> io::Result<Vec<&'static str>>),
}

/// A single-source program.
#[derive(Clone, Copy)]
pub struct Cxx<'a> {
    pub source: &'a Source,
    /// The text of `aie++.hpp`.
    pub header: &'a str,
    /// What extraction gave clang, so that the source means the same in every build.
    pub flags: &'a [&'a str],
}

/// Makes an executable for [`run`]. The `aie` ops are in the generic form.
pub fn build(context: &Context, module: &str, host: HostCode) -> Result<Vec<u8>> {
    let workshop = Workshop::new(context)?;
    let document = workshop.read(module)?;
    let mut design = Design::default();
    let mut devices = lower::devices(document, &mut design)?;
    for device in &mut devices {
        *device = workshop.to_llvm_dialect(device)?;
        instrument::instrument(device, &mut design);
    }
    workshop.link_emulator(&design, &devices, host)
}

/// What the program prints goes to the console, and its buffers are in the answer.
pub fn run(context: &Context, executable: &[u8]) -> Result<Execution> {
    let oracle = Oracle { kind: "emulation".into(), derived_from_rtl: false };
    Ok(Execution { oracle, ..process::execute(context, executable, Level::WARN)? })
}

/// Compiles and runs the program as plain C++, with nothing extracted.
pub fn reference(context: &Context, program: Cxx) -> Result<Execution> {
    let executable = Workshop::new(context)?.link_reference(program)?;
    process::execute(context, &executable, Level::DEBUG)
}
