//! Builds a whole program, written in MLIR with its own `main`, against a small C library.

mod recognise;

pub use recognise::is_whole;

use crate::executable::append_record;
use crate::{Toolchain, ToolchainError};
use std::fs;
use tempfile::TempDir;

/// An `mlir-opt` flag for every module that comes here. With no layout, LLVM would load an i64 in halves.
pub const DATA_LAYOUT: &str = "--set-llvm-module-datalayout=data-layout=e-m:e-p:64:64-i64:64-i128:128-n32:64-S128";

const RUNTIME: [(&str, &str); 12] = [
    ("start.S", include_str!("../../runtime/start.S")),
    ("htif.h", include_str!("../../runtime/htif.h")),
    ("scalar.h", include_str!("../../runtime/scalar.h")),
    ("math.c", include_str!("../../runtime/math.c")),
    ("program.ld", include_str!("../../runtime/program/program.ld")),
    ("libc.h", include_str!("../../runtime/program/libc.h")),
    ("process.c", include_str!("../../runtime/program/process.c")),
    ("string.c", include_str!("../../runtime/program/string.c")),
    ("heap.c", include_str!("../../runtime/program/heap.c")),
    ("printf.c", include_str!("../../runtime/program/printf.c")),
    ("runner.c", include_str!("../../runtime/program/runner.c")),
    ("libm.c", include_str!("../../runtime/program/libm.c")),
];

/// What every program needs, and what is compiled only if that leaves a symbol undefined.
const ESSENTIALS: [&str; 6] = ["program.ll", "start.S", "process.c", "string.c", "heap.c", "printf.c"];
const EXTRAS: [&str; 2] = ["runner.c", "libm.c"];

/// A program as LLVM IR, ready to build.
pub struct Program<'a> {
    toolchain: &'a Toolchain,
    folder: TempDir,
}

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("@{} is defined neither in the program nor in Merlin's runtime", .0.escape_debug())]
    Undefined(String),
    #[error("the program's code and globals do not fit in 248 MiB")]
    TooLarge,
    #[error(transparent)]
    Toolchain(#[from] ToolchainError),
}

impl<'a> Program<'a> {
    /// `module` is in MLIR's LLVM dialect.
    pub fn translate(module: &str, toolchain: &'a Toolchain) -> Result<Self, ToolchainError> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("program.mlir"), module)?;
        toolchain.translate(folder.path(), &["--mlir-to-llvmir", "program.mlir", "-o", "program.ll"])?;
        // Our `malloc` gives zeros, where LLVM would fold what is read from C's to anything at all.
        let (file, malloc) = (folder.path().join("program.ll"), "\ndeclare ptr @malloc(i64)");
        fs::write(&file, fs::read_to_string(&file)?.replacen(malloc, &format!("{malloc} nobuiltin"), 1))?;
        Ok(Self { toolchain, folder })
    }

    /// The program alone, without the runtime.
    pub fn assembly(&self) -> Result<String, ToolchainError> {
        self.toolchain.clang(self.folder.path(), &["-Wno-override-module", "-S", "program.ll"])?;
        Ok(fs::read_to_string(self.folder.path().join("program.s"))?)
    }

    /// A bare-metal executable whose exit status is the result of `main`, an integer of `status_bits`, which may be 0.
    pub fn elf(&self, status_bits: u32) -> Result<Vec<u8>, LinkError> {
        let folder = self.folder.path();
        RUNTIME.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text)).map_err(ToolchainError::Io)?;
        append_record(self.toolchain.record(), &folder.join("start.S")).map_err(ToolchainError::Io)?;
        let mask = format!("-DSTATUS_MASK={:#x}u", 1u64.checked_shl(status_bits).unwrap_or(0).wrapping_sub(1));
        let compile = |sources: &[&str]| {
            self.toolchain.clang(folder, &[&["-c", "-Wno-override-module", &mask], sources].concat())
        };
        compile(&ESSENTIALS)?;
        match self.link(&ESSENTIALS) {
            Err(LinkError::Undefined(_)) => {
                compile(&EXTRAS)?;
                self.link(&[&ESSENTIALS[..], &EXTRAS].concat())
            }
            linked => linked,
        }
    }

    fn link(&self, sources: &[&str]) -> Result<Vec<u8>, LinkError> {
        let objects: Vec<_> =
            sources.iter().flat_map(|file| file.split('.').next()).map(|it| format!("{it}.o")).collect();
        // The program comes first, so its own definition of a name wins over the runtime's.
        let mut arguments = vec!["-T", "program.ld", "--gc-sections", "--wrap=main", "--allow-multiple-definition"];
        arguments.extend(["--no-demangle", "-o", "program.elf"].into_iter().chain(objects.iter().map(String::as_str)));
        self.toolchain.link(self.folder.path(), &arguments).map_err(|error| {
            let said = error.to_string();
            match said.lines().find_map(|line| line.split_once("error: undefined symbol: ")) {
                Some((_, name)) => LinkError::Undefined(name.into()),
                None if said.contains("merlin: no room") => LinkError::TooLarge,
                None => error.into(),
            }
        })?;
        Ok(fs::read(self.folder.path().join("program.elf")).map_err(ToolchainError::Io)?)
    }
}
