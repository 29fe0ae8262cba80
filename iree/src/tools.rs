//! Finds IREE's programs, which its wheels install, and runs them.

use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};

pub const COMPILER: &str = "iree-compile";
pub const IMPORTER: &str = "iree-import-onnx";
pub const RUNTIME: &str = "iree-run-module";

/// The command that installs what is needed.
pub const INSTALL: &str = "pip install --upgrade 'iree-base-compiler[onnx]>=3.14' 'iree-base-runtime>=3.14'";
/// Earlier compilers do not link an object that an executable holds.
const OLDEST: [u32; 2] = [3, 14];

/// Looks on `PATH`.
pub fn find_program(name: &str) -> Result<PathBuf> {
    which::which(name).ok().with_context(|| format!("{name} was not found on PATH; install IREE: {INSTALL}"))
}

pub fn command(name: &str) -> Result<Command> {
    let mut command = Command::new(find_program(name)?);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// What the command prints, if it succeeds.
pub fn succeed(name: &str, command: &mut Command) -> Result<String> {
    tracing::debug!(?command, "running IREE");
    check(name, command.output().with_context(|| format!("cannot start {name}"))?)
}

pub fn check(name: &str, Output { status, stdout, stderr }: Output) -> Result<String> {
    const LINES: usize = 12;
    const COLUMNS: usize = 400;
    if !status.success() {
        // A message may quote an op with all its weights, or a whole dispatch.
        let said = String::from_utf8_lossy(&stderr);
        let lines = said.lines().take(LINES).map(|line| format!("\n{}", String::from_iter(line.chars().take(COLUMNS))));
        bail!("{name} failed ({status}):{}", String::from_iter(lines));
    }
    Ok(String::from_utf8_lossy(&stdout).into())
}

/// A build from source may state no version, and is then taken to be recent.
pub fn check_compiler() -> Result<()> {
    let banner = succeed(COMPILER, command(COMPILER)?.arg("--version"))?;
    let version = banner.split_once("compiler version ").and_then(|(_, rest)| rest.split_whitespace().next());
    let numbers = Vec::from_iter(version.unwrap_or_default().split('.').take(2).map_while(|it| it.parse::<u32>().ok()));
    let ([major, minor], version) = (OLDEST, version.unwrap_or_default());
    ensure!(
        numbers.len() < 2 || numbers[..] >= OLDEST[..],
        "IREE {version} is older than {major}.{minor}; upgrade it: {INSTALL}"
    );
    Ok(())
}
