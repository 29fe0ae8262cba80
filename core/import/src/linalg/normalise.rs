//! Has stock `mlir-opt` verify the text and print it in the generic form, with named ops as `linalg.generic`.

use super::source::Source;
use crate::ImportError;
use merlin_mlir::Document;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const INSTALL: &str = "install MLIR 22 (on Debian: sudo apt-get install mlir-22-tools), \
                       or set MERLIN_LLVM_BIN to the folder that holds it";
const LOWER_FIRST: &str = "lower the model to linalg first (in torch-mlir, output_type=\"linalg-on-tensors\")";

const ARGUMENTS: [&str; 7] = [
    "--allow-unregistered-dialect",
    "--tosa-to-arith=include-apply-rescale=true",
    "--linalg-generalize-named-ops",
    "--mlir-print-op-generic",
    "--mlir-print-debuginfo",
    "--mlir-print-local-scope",
    "--mlir-print-elementsattrs-with-hex-if-larger=0",
];

pub fn generic_form(source: &Source, llvm_directory: Option<&Path>) -> Result<Document, ImportError> {
    let tool = find(llvm_directory).ok_or_else(|| {
        let place = llvm_directory.map_or("on PATH".into(), |directory| format!("in {}", directory.display()));
        ImportError::new(source.path, format!("mlir-opt, which reads linalg, was not found {place}")).next_step(INSTALL)
    })?;
    let failed = |cause: String| ImportError::new(source.path, format!("{} failed: {cause}", tool.display()));
    let output = run(Command::new(&tool).args(ARGUMENTS), &source.text);
    let output = output.map_err(|error| failed(error.to_string()).next_step(INSTALL))?;
    if !output.status.success() {
        let messages = String::from_utf8_lossy(&output.stderr);
        let first_line = || messages.lines().next().map_or(output.status.to_string(), String::from);
        return Err(diagnostic(source.path, &messages).unwrap_or_else(|| failed(first_line())));
    }
    Document::parse(&String::from_utf8_lossy(&output.stdout)).map_err(|error| failed(error.cause))
}

/// The tool `mlir-opt` in `directory` when there is one, and otherwise on `PATH`.
pub fn find(directory: Option<&Path>) -> Option<PathBuf> {
    ["mlir-opt-22", "mlir-opt"]
        .into_iter()
        .find_map(|name| which::which(directory.unwrap_or("".as_ref()).join(name)).ok())
}

pub fn run(command: &mut Command, input: &str) -> std::io::Result<std::process::Output> {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    // The tool reads everything before it prints. If it stops early, its own message says more than a broken pipe.
    drop(child.stdin.take().map(|mut pipe| pipe.write_all(input.as_bytes())));
    child.wait_with_output()
}

/// The first error, under the name of the user's file.
fn diagnostic(path: &Path, messages: &str) -> Option<ImportError> {
    let (place, cause) = messages.lines().find_map(|line| line.strip_prefix("<stdin>:")?.split_once(": error: "))?;
    let is_foreign = cause.contains("custom op") && (cause.contains("is unknown") || cause.contains("not found"));
    let cause = cause.split(" (tried ").next().unwrap_or(cause);
    let error = ImportError::new(path, cause).at(format!("line {}", place.split(':').next()?));
    Some(if is_foreign { error.next_step(LOWER_FIRST) } else { error })
}
