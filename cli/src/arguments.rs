//! The commands and their flags.

use clap::{ArgAction, Args, Parser, Subcommand};
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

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
    Compile(Compile),
    /// Compile a program, run it and gate the results; or run a finished executable
    #[command(after_help = "Example:\n  merlin run model.onnx --target gemmini --input cat.npy")]
    Run(Run),
    /// Turn a float ONNX model into an int8 one, and report how well the two agree
    #[command(after_help = "Example:\n  merlin quantize model.onnx --calibrate samples.npy -o int8.onnx")]
    Quantize(crate::commands::Quantize),
    /// Certify cases, or folders of cases, on their default inputs and on seeded full-range ones
    Gate(crate::commands::Gate),
    /// Fetch, inspect and manage targets
    #[command(subcommand)]
    Target(TargetCommand),
    /// Check and make the files that describe a target
    #[command(subcommand)]
    Contract(crate::commands::ContractCommand),
    /// Run FileCheck tests: files that hold their own commands, on RUN lines
    Lit(crate::commands::Lit),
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
    New(crate::commands::New),
    /// Let plain cargo, and your editor, find Merlin's crates from a home
    #[command(after_help = "Example:\n  merlin target sdk my-npu-mlir")]
    Sdk(crate::commands::Sdk),
    /// List the files of a hardware source tree that speak of each of a target's concepts
    #[command(after_help = "Example:\n  merlin target evidence gemmini ../gemmini -o evidence_report.md")]
    Evidence(crate::commands::Evidence),
    /// Run the conformance cases that a target's contract chooses
    Test(crate::commands::Test),
    /// Build and load a home's plugin, as the first compile would
    #[command(after_help = "Example:\n  merlin target build my-npu")]
    Build(crate::commands::Build),
    /// List every home in the order of the search, without running its code
    #[command(after_help = "Example:\n  merlin target list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a target's home, backend and capabilities, without running its code
    #[command(after_help = "Example:\n  merlin target show gemmini")]
    Show(crate::commands::Show),
    /// Clone or update a target's home, and print its folder
    #[command(after_help = "Example:\n  merlin target fetch my-npu --url ../my-npu-mlir")]
    Fetch(crate::commands::Fetch),
    /// Let a home that you did not fetch run its code
    #[command(after_help = "Example:\n  merlin target trust my-npu")]
    Trust(crate::commands::Trust),
    /// Rank a target's packages and publish its champion; a dry run unless --execute
    Publish(crate::commands::Publish),
}

#[derive(Args)]
pub struct Compile {
    #[command(flatten)]
    pub common: Common,
    /// Where to write; a folder, or `-` for standard output [default: named after the program, in this folder]
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// What to write: `buffer`, or a kind of the target's, such as `elf`, `lib`, `c` or `asm` [default: its executable]
    #[arg(long, value_name = "KIND")]
    pub emit: Option<String>,
    /// What the symbols and the header of `lib` and `c` are named after [default: the output file]
    #[arg(long, value_name = "NAME", value_parser = crate::destination::prefix, requires = "emit")]
    pub prefix: Option<String>,
    /// Go on as `merlin run`, on this simulator
    #[arg(long, value_name = "SIM", visible_alias = "sim")]
    pub run: Option<String>,
}

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub common: Common,
    /// The simulator
    #[arg(long, value_name = "NAME", default_value = "builtin")]
    pub sim: String,
}

/// The flags that `compile` and `run` share.
#[derive(Args, Clone, Default)]
pub struct Common {
    /// An .onnx, .mlir or command-buffer .json file, or a capsule folder
    pub program: PathBuf,
    /// A name from `merlin target list`
    #[arg(short, long, value_name = "NAME")]
    pub target: String,
    /// `bundled` to pass over the home's champion package, or the folder of a package to use instead
    #[arg(long, value_name = "bundled|DIR")]
    pub backend: Option<PathBuf>,
    /// Values for an input. Unnamed files bind in order; an extra leading axis makes a set of samples
    #[arg(long = "input", value_name = "[NAME=]FILE.npy", value_parser = input)]
    pub inputs: Vec<InputFile>,
    /// Fix a size that an ONNX model leaves open, such as batch=1. The files of --input fix sizes too
    #[arg(long = "dim", value_name = "NAME=N", value_parser = dimension)]
    pub dimensions: Vec<(String, usize)>,
    /// Set one of the target's options
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = setting)]
    pub settings: Vec<(String, String)>,
    /// Write the results there as output_0.npy, output_1.npy and so on
    #[arg(long, value_name = "DIR")]
    pub save: Option<PathBuf>,
    /// Report top-1 accuracy against these class numbers, one for each sample
    #[arg(long, value_name = "FILE.npy", conflicts_with = "layer")]
    pub labels: Option<PathBuf>,
    /// Build only this layer of the report, with the inputs that the reference gives it
    #[arg(long, value_name = "NAME")]
    pub layer: Option<String>,
    /// Print one JSON object instead of the tables
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub exports: crate::report::exports::Exports,
    /// Do not compare the results with the reference
    #[arg(long)]
    pub no_verify: bool,
    /// Allow passes that may move an 8-bit value by one step, and report how far the results move
    #[arg(long)]
    pub approximate: bool,
    /// Round each product of floats before adding it, even where the target could fuse the two
    #[arg(long)]
    pub exact: bool,
    /// Fail if a matmul or convolution is left on the CPU
    #[arg(long)]
    pub require_offload: bool,
    /// Write the program there after every pass
    #[arg(long, value_name = "DIR")]
    pub dump_dir: Option<PathBuf>,
    /// Stop the simulator, or a command of a package, after this many seconds
    #[arg(long, value_name = "S", default_value = "600", value_parser = seconds)]
    pub timeout: Duration,
}

impl Common {
    /// Protects the files that these arguments name. Those that a program names are noted when it is imported.
    pub fn note_reads(&self) {
        let named = self.inputs.iter().map(|input| &input.path).chain([&self.program]).chain(&self.labels);
        // Any setting may be a file that the plugin reads.
        let settings = self.settings.iter().map(|(_, value)| Path::new(value));
        named.map(PathBuf::as_path).chain(settings).for_each(crate::files::note_read);
    }

    pub fn is_onnx(&self) -> bool {
        self.program.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"))
    }
}

#[derive(Clone)]
pub struct InputFile {
    pub name: Option<String>,
    pub path: PathBuf,
}

/// A mistake on the command line that shows only once the target or the program is known.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

pub fn input(text: &str) -> Result<InputFile, Infallible> {
    // A path may hold `=` too, as in `runs/seed=3/x.npy`.
    Ok(match text.split_once('=').filter(|_| !Path::new(text).exists()) {
        Some((name, path)) => InputFile { name: Some(name.into()), path: path.into() },
        None => InputFile { name: None, path: text.into() },
    })
}

fn dimension(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, size)| Some((name.to_owned(), size.parse().ok()?)));
    parsed.filter(|&(_, size)| size > 0).ok_or("expected NAME=N, with N at least 1")
}

pub fn setting(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).ok_or("expected a positive number of seconds")
}
