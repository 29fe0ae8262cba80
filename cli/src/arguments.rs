//! The tree of commands.

use crate::commands;
use clap::{ArgAction, Parser, Subcommand};
use std::path::PathBuf;

const EXAMPLES: &str = "Examples:
  merlin doctor
  merlin run model.onnx --target gemmini --input cat.npy
  merlin compile model.onnx --target rvv -o model.elf
  merlin target new my-npu";

/// Compiles models for accelerators, runs them, and checks the results against a reference.
#[derive(Parser)]
#[command(name = "merlin", version, propagate_version = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Log each step to standard error; twice for more detail
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Subcommand)]
pub enum Command {
    /// Compile a program to a bare-metal executable that holds its inputs
    #[command(after_help = "Example:\n  merlin compile model.onnx --target gemmini -o model.elf")]
    Compile(commands::Compile),
    /// Compile a program, run it and gate the results; or run a finished executable
    #[command(after_help = "Example:\n  merlin run model.onnx --target gemmini --input cat.npy")]
    Run(commands::Run),
    /// Turn a float ONNX model into an int8 one, and report how well the two agree
    #[command(after_help = "Example:\n  merlin quantize model.onnx --calibrate samples.npy -o int8.onnx")]
    Quantize(commands::Quantize),
    /// Certify cases, or folders of cases, on their default inputs and on seeded full-range ones
    Gate(commands::Gate),
    /// Fetch, inspect and manage targets
    #[command(subcommand)]
    Target(TargetCommand),
    /// Check and make the files that describe a target
    #[command(subcommand)]
    Contract(commands::ContractCommand),
    /// Compile and run models with stock IREE, with Merlin as its plugin
    #[command(subcommand)]
    Iree(commands::IreeCommand),
    /// Run FileCheck tests: files that hold their own commands, on RUN lines
    Lit(commands::Lit),
    /// List the tools that Merlin uses, and try compiling and running a small program
    #[command(after_help = "Example:\n  merlin doctor --json")]
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  merlin completions bash > ~/.local/share/bash-completion/completions/merlin")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
        /// The command to complete
        #[arg(default_value = "merlin", value_parser = ["merlin", "merlin-target-fetch", "merlin-target-publish"])]
        program: String,
    },
    /// Write the man pages of every command
    #[command(after_help = "Example:\n  merlin man ~/.local/share/man/man1")]
    Man {
        /// The folder to write them in
        dir: PathBuf,
    },
}

#[derive(Subcommand)]
pub enum TargetCommand {
    /// Start a target: write a git repository NAME-mlir that works at once
    New(commands::New),
    /// Let plain cargo, and your editor, find Merlin's crates from a home
    #[command(after_help = "Example:\n  merlin target sdk my-npu-mlir")]
    Sdk(commands::Sdk),
    /// List the files of a hardware source tree that speak of each of a target's concepts
    #[command(after_help = "Example:\n  merlin target evidence gemmini ../gemmini -o evidence_report.md")]
    Evidence(commands::Evidence),
    /// Run the conformance cases that a target's contract chooses
    Test(commands::Test),
    /// Build and load a home's plugin, as the first compile would
    #[command(after_help = "Example:\n  merlin target build my-npu")]
    Build(commands::Build),
    /// List every home in the order of the search, without running its code
    #[command(after_help = "Example:\n  merlin target list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a target's home, backend and capabilities, without running its code
    #[command(after_help = "Example:\n  merlin target show gemmini")]
    Show(commands::Show),
    /// Clone or update a target's home, and print its folder
    #[command(after_help = "Example:\n  merlin target fetch my-npu --url ../my-npu-mlir")]
    Fetch(commands::Fetch),
    /// Let a home that you did not fetch run its code
    #[command(after_help = "Example:\n  merlin target trust my-npu")]
    Trust(commands::Trust),
    /// Rank a target's packages and publish its champion; a dry run unless --execute
    Publish(commands::Publish),
}
