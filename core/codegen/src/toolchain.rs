//! Builds kernels with stock LLVM.

use crate::ir::{Cpu, Kernel};
use crate::{Record, mlir};
use merlin_llvm::{INSTALL, Llvm, Tool};
use std::path::{Path, PathBuf};

/// A clang and an lld. LLVM's other tools are looked for only when they are needed.
#[derive(Clone, Debug)]
pub struct Toolchain {
    llvm: Llvm,
    clang: Tool,
    lld: Tool,
    cpu: Cpu,
    route: Route,
    record: Record,
}

/// The printer through which a kernel reaches LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    C,
    Mlir,
}

#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error(transparent)]
    Llvm(merlin_llvm::Error),
    #[error("{} could not build the generated code; check that it targets RISC-V, or {INSTALL}\n{output}", .tool.display())]
    Failed { tool: PathBuf, output: String },
    #[error("cannot build in a temporary folder: {0}")]
    Io(#[from] std::io::Error),
}

impl From<merlin_llvm::Error> for ToolchainError {
    fn from(error: merlin_llvm::Error) -> Self {
        match error {
            merlin_llvm::Error::Failed { tool, output } => Self::Failed { tool, output },
            other => Self::Llvm(other),
        }
    }
}

impl Toolchain {
    /// Looks only in `directory` when there is one, and otherwise on `PATH`.
    pub fn find(directory: Option<&Path>) -> Result<Self, ToolchainError> {
        Self::of(Llvm::new(directory))
    }

    pub fn of(llvm: Llvm) -> Result<Self, ToolchainError> {
        let (clang, lld) = (llvm.find("clang")?, llvm.find("ld.lld")?);
        Ok(Self { llvm, clang, lld, cpu: Cpu::ROCKET, route: Route::C, record: Record::default() })
    }

    /// For code that is not a [`Kernel`], which names its own CPU.
    pub fn for_cpu(&self, cpu: Cpu) -> Self {
        Self { cpu, ..self.clone() }
    }

    pub fn through(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// Makes each executable say which hardware it is for.
    pub fn recording(self, record: &Record) -> Self {
        Self { record: record.clone(), ..self }
    }

    pub(crate) fn record(&self) -> &Record {
        &self.record
    }

    pub(crate) fn route(&self) -> Route {
        self.route
    }

    /// Writes the kernel's source in `folder`, and returns the arguments with which clang makes `kernel.o` of it.
    pub(crate) fn print(&self, folder: &Path, kernel: &Kernel) -> Result<[&'static str; 2], ToolchainError> {
        let source = match self.route {
            Route::C => std::fs::write(folder.join("kernel.c"), kernel.to_c()).map(|()| "kernel.c")?,
            Route::Mlir => mlir::translate(kernel, self, folder, "kernel.ll").map(|()| "kernel.ll")?,
        };
        Ok(["-Wno-override-module", source])
    }

    pub(crate) fn run(&self, tool: &'static str, folder: &Path, arguments: &[&str]) -> Result<(), ToolchainError> {
        Ok(self.llvm.find(tool)?.run(folder, arguments)?)
    }

    pub(crate) fn translate(&self, folder: &Path, arguments: &[&str]) -> Result<(), ToolchainError> {
        self.run("mlir-translate", folder, arguments)
    }

    /// Runs clang for the bare CPU in `folder`.
    pub fn clang(&self, folder: &Path, arguments: &[&str]) -> Result<(), ToolchainError> {
        const FLAGS: &[&str] = &[
            "-mcmodel=medany",
            "-ffreestanding",
            "-ffunction-sections",
            // The reference rounds every product, so nothing may fuse.
            "-ffp-contract=off",
            "-fno-math-errno",
        ];
        // LLVM's schedulers gather loads together, where an in-order core needs them between its long instructions.
        const AS_WRITTEN: &[&str] =
            &["-fno-vectorize", "-fno-slp-vectorize", "-mllvm=-enable-misched=0", "-mllvm=-enable-post-misched=0"];
        let Cpu { triple, abi, arch, tune, level, auto_vectorise, .. } = self.cpu;
        let [arch, tune, level] = [format!("-march={arch}"), format!("-mtune={tune}"), format!("-O{level}")];
        let [triple, abi] = [format!("--target={triple}"), format!("-mabi={abi}")];
        let as_written = if auto_vectorise { &[] } else { AS_WRITTEN };
        Ok(self.clang.run(folder, [FLAGS, &[&triple, &abi, &arch, &tune, &level], as_written, arguments].concat())?)
    }

    /// Runs the linker in `folder`.
    pub fn link(&self, folder: &Path, arguments: &[&str]) -> Result<(), ToolchainError> {
        Ok(self.lld.run(folder, arguments)?)
    }
}
