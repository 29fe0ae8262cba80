//! `merlin doctor`: which outside tools are here, and whether a program compiles and runs.

use crate::files;
use crate::table::{self, Column, printable, with_flags};
use anyhow::{Context, Result, ensure};
use merlin_driver::{CompileOptions, Document, Model, RunOptions, Session, SessionOptions, Status};
use merlin_llvm::Llvm;
use merlin_registry::Places;
use serde::Serialize;
use serde_json::json;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;

/// LLVM's tools: the name, what it is needed for, and Debian's packages.
const LLVM_TOOLS: [(&str, &str, &str); 8] = [
    ("clang", "compiling", "clang-22"),
    ("ld.lld", "linking", "lld-22"),
    ("llvm-ar", "--emit lib", "llvm-22"),
    ("mlir-opt", "linalg, whole programs and gemmini-opt", "mlir-22-tools"),
    ("mlir-translate", "whole programs, --set codegen=mlir and AIE's C++", "mlir-22-tools"),
    ("clang++", "the aie target, and building dialects", "clang-22 g++"),
    ("mlir-tblgen", "building dialects", "mlir-22-tools"),
    ("FileCheck", "merlin lit", "llvm-22-tools"),
];

/// The others: the name, a variable that overrides it, what it is needed for, and how to get it.
const OTHER_TOOLS: [(&str, Option<&str>, &str, &str); 4] = [
    ("make", None, "building dialects", "sudo apt-get install make"),
    ("cargo", None, "targets that come as Rust source", "install Rust from https://rustup.rs"),
    ("qemu-system-riscv64", Some("MERLIN_RVV_QEMU"), "--sim qemu", "sudo apt-get install qemu-system-misc"),
    ("iree-compile", None, "merlin iree", merlin_iree::INSTALL),
];

const TRIED_TARGETS: [&str; 2] = ["gemmini", "rvv"];

const MATMUL: &str = r#"{"abi_version": "0.1", "target": "", "outputs": ["y"],
  "tensors": {"a": {"shape": [2, 3], "dtype": "i8", "role": "input"},
              "w": {"shape": [3, 2], "dtype": "i8", "role": "weight"}},
  "commands": [{"opcode": "MATMUL", "operands": {"lhs": "a", "rhs": "w", "dst": "sums"}},
               {"opcode": "COMMIT", "operands": {"src": "sums", "dst": "y"}, "attributes": {"output_dtype": "i32"}}]}"#;

#[derive(Serialize)]
struct Tool {
    name: &'static str,
    path: Option<String>,
    version: Option<String>,
    needed_for: &'static str,
    install: String,
}

#[derive(Serialize)]
struct Trial {
    target: &'static str,
    error: Option<String>,
}

pub fn doctor(json: bool) -> Result<ExitCode> {
    let tools = tools();
    let error = |target| try_target(target).err().map(|error| with_flags(&format!("{error:#}")));
    let trials = TRIED_TARGETS.map(|target| Trial { target, error: error(target) });
    let failed: Vec<_> = trials.iter().filter(|trial| trial.error.is_some()).map(|trial| trial.target).collect();
    if json {
        let version = env!("CARGO_PKG_VERSION");
        files::print_json(&json!({"version": version, "ready": failed.is_empty(), "tools": tools, "trials": trials}))?;
    } else {
        files::print(render(&tools, &trials))?;
    }
    ensure!(failed.is_empty(), "this machine cannot compile and run for {}", failed.join(" or "));
    Ok(ExitCode::SUCCESS)
}

fn tools() -> Vec<Tool> {
    let tool = |name, path: Option<PathBuf>, needed_for, install| Tool {
        name,
        version: path.as_deref().and_then(version),
        path: path.map(|path| path.display().to_string()),
        needed_for,
        install,
    };
    let llvm = Llvm::from_environment();
    let of_llvm = LLVM_TOOLS.map(|(name, needed_for, packages)| {
        let path = llvm.find(name).ok().map(|tool| tool.path().into());
        tool(name, path, needed_for, format!("sudo apt-get install {packages}"))
    });
    let others = OTHER_TOOLS.map(|(name, variable, needed_for, install)| {
        let chosen = variable.and_then(env::var_os).filter(|path| !path.is_empty());
        tool(name, which::which(chosen.unwrap_or(name.into())).ok(), needed_for, install.into())
    });
    let headers = Tool {
        name: "MLIR's headers",
        path: llvm.headers().map(|path| path.display().to_string()),
        version: None,
        needed_for: "building dialects, so whole programs and gemmini-opt",
        install: "sudo apt-get install mlir-22-tools libmlir-22-dev llvm-22-dev".into(),
    };
    of_llvm.into_iter().chain([headers]).chain(others).collect()
}

/// The first word of `--version` that looks like one.
fn version(program: &Path) -> Option<String> {
    let output = Command::new(program).arg("--version").output().ok()?;
    let is_version = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit()) && word.contains('.');
    String::from_utf8_lossy(&output.stdout).split_whitespace().find(is_version).map(String::from)
}

/// A tool that is present may still be too old or lack RISC-V, which only using it shows.
fn try_target(target: &str) -> Result<()> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder; check TMPDIR")?;
    // A home of the user's might start a long build.
    let places = Places { search_path: Vec::new(), out: folder.path().into(), state: None };
    let session = Session::open(target, SessionOptions { places, ..Default::default() }, Arc::new(()))?;
    let model = Model::new("matmul", Document::from_json(MATMUL)?)?;
    let compiled = session.compile(&model, &CompileOptions::default())?;
    let report = compiled.finish(&model.bind(Vec::new())?, &RunOptions::default())?;
    ensure!(report.status == Status::Verified, "the results differ from the reference");
    Ok(())
}

fn render(tools: &[Tool], trials: &[Trial]) -> String {
    let mut text = table::render(vec![
        Column::text("tool", tools.iter().map(|tool| tool.name)),
        Column::text("version", tools.iter().map(|tool| tool.version.as_deref().unwrap_or_default())),
        Column::text("path", tools.iter().map(|tool| tool.path.as_deref().unwrap_or("missing"))),
        Column::text("needed for", tools.iter().map(|tool| tool.needed_for)),
    ]) + "\n";
    for Tool { name, install, .. } in tools.iter().filter(|tool| tool.path.is_none()) {
        text += &format!("to get {name}: {install}\n");
    }
    for Trial { target, error } in trials {
        let lines = error.as_deref().unwrap_or("a matmul compiles, runs and matches the reference").lines();
        text += &format!("{target}: {}\n", lines.map(printable).collect::<Vec<_>>().join("\n  "));
    }
    text
}
