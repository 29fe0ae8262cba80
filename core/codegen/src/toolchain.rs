//! Finds stock LLVM and runs it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

const INSTALL: &str = "install LLVM 22 (on Debian: sudo apt-get install clang-22 lld-22 llvm-22 mlir-22-tools), \
                       or set MERLIN_LLVM_BIN to the folder that holds it";

/// A clang and an lld.
#[derive(Clone, Debug)]
pub struct Toolchain {
    clang: PathBuf,
    lld: PathBuf,
    directory: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error("{tool} was not found {place}; {INSTALL}")]
    Missing { tool: &'static str, place: String },
    #[error("{} could not build the generated code; check that it targets RISC-V, or {INSTALL}\n{output}", .tool.display())]
    Failed { tool: PathBuf, output: String },
    #[error("cannot build in a temporary folder: {0}")]
    Io(#[from] std::io::Error),
}

impl Toolchain {
    /// Looks only in `directory` when there is one, and otherwise on `PATH`.
    pub fn find(directory: Option<&Path>) -> Result<Self, ToolchainError> {
        let (clang, lld) = (find(directory, "clang")?, find(directory, "ld.lld")?);
        Ok(Self { clang, lld, directory: directory.map(Path::to_owned) })
    }

    /// Runs `mlir-translate`, which only foreign kernels need and so is looked for only now.
    pub(crate) fn translate(&self, folder: &Path, arguments: &[&str]) -> Result<(), ToolchainError> {
        run(&find(self.directory.as_deref(), "mlir-translate")?, folder, arguments)
    }

    /// Runs `llvm-ar`, which only libraries need.
    pub(crate) fn archive(&self, folder: &Path, arguments: &[&str]) -> Result<(), ToolchainError> {
        run(&find(self.directory.as_deref(), "llvm-ar")?, folder, arguments)
    }

    /// Runs clang for bare-metal RV64GC in `folder`.
    pub(crate) fn clang(&self, folder: &Path, arguments: &[&str]) -> Result<(), ToolchainError> {
        const FLAGS: &[&str] = &[
            "--target=riscv64-unknown-elf",
            "-march=rv64gc",
            "-mabi=lp64d",
            "-mcmodel=medany",
            "-O2",
            // Without a model of an in-order core, clang puts each float next to its use, where it stalls.
            "-mtune=rocket",
            "-ffreestanding",
            "-ffunction-sections",
            // The reference rounds every product, so nothing may fuse.
            "-ffp-contract=off",
            "-fno-math-errno",
        ];
        run(&self.clang, folder, FLAGS.iter().chain(arguments))
    }

    pub(crate) fn link(&self, folder: &Path, arguments: &[&str]) -> Result<(), ToolchainError> {
        run(&self.lld, folder, arguments)
    }
}

fn find(directory: Option<&Path>, tool: &'static str) -> Result<PathBuf, ToolchainError> {
    let locate = |name: String| match directory {
        Some(directory) => which::which(directory.join(name)).ok(),
        None => which::which(name).ok(),
    };
    locate(format!("{tool}-22")).or_else(|| locate(tool.into())).ok_or_else(|| {
        let place = directory.map_or("on PATH".into(), |directory| format!("in {}", directory.display()));
        ToolchainError::Missing { tool, place }
    })
}

fn run(tool: &Path, folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<(), ToolchainError> {
    let mut command = Command::new(tool);
    command.current_dir(folder).args(arguments);
    tracing::debug!(?command, "running LLVM");
    let failed = |output| ToolchainError::Failed { tool: tool.to_owned(), output };
    let done = command.output().map_err(|error| failed(error.to_string()))?;
    if done.status.success() { Ok(()) } else { Err(failed(String::from_utf8_lossy(&done.stderr).into_owned())) }
}
