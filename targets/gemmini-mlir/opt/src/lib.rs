//! `gemmini-opt`: runs Gemmini's passes and MLIR's own on a file, with `mlir-opt`'s command line.

mod arguments;
mod diagnostics;
mod expectations;
mod help;
mod package;
mod pipeline;
mod source;
mod target;

pub use help::text as help;

use anyhow::{Context, Result};
use arguments::{Job, Request, Usage};
use diagnostics::Diagnostics;
use merlin_gemmini_dialect::DIALECT;
use merlin_llvm::Llvm;
use source::{SEPARATOR, Source};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

/// Writes files so that a reader sees the whole of each, or none of them. It replaces none of those that were `read`.
pub type WriteFiles = fn(read: &[&Path], outputs: &[(PathBuf, String)]) -> Result<()>;

/// Exits with 0 on success, 1 for a bad file or a failed pass, and 2 for bad usage.
/// A failure goes unreported once `is_interrupted`, since that is its cause.
pub fn main(write: WriteFiles, is_interrupted: fn() -> bool) -> ExitCode {
    let log = tracing_subscriber::fmt().with_writer(io::stderr).without_time().with_target(false).with_level(false);
    // The logger would report a closed pipe on that same pipe, and panic.
    log.log_internal_errors(false).init();
    match execute(write) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(_) if is_interrupted() => ExitCode::FAILURE,
        Err(error) => {
            // Whoever closed the pipe has read enough, and wants no complaint.
            if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != io::ErrorKind::BrokenPipe) {
                say(format!("error: {error:#}\n"));
            }
            ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
        }
    }
}

/// False if there was a failure, which has been reported.
fn execute(write: WriteFiles) -> Result<bool> {
    let text = match Request::parse(env::args_os().skip(1))? {
        Request::Run(job) => return run(&job, write),
        Request::Help => help::text()?,
        Request::Version => format!("gemmini-opt {}\n", env!("CARGO_PKG_VERSION")),
        Request::PluginPath => format!("{}\n", DIALECT.plugin(&Llvm::from_environment())?.display()),
        Request::Reference => {
            let page = DIALECT.reference(&Llvm::from_environment())?;
            fs::read_to_string(&page).with_context(|| page.display().to_string())?
        }
    };
    print(&text).map(|()| true)
}

fn run(job: &Job, write: WriteFiles) -> Result<bool> {
    let target = target::with_settings(&job.settings)?;
    let pipeline = pipeline::Pipeline::new(job, &target)?;
    let whole = Source::read(job.input.as_deref())?;
    let (mut passed, mut texts, mut files) = (true, Vec::new(), Vec::new());
    for source in if job.split { whole.split() } else { vec![whole] } {
        let mut diagnostics = Diagnostics::new(&source, job.verify.is_some());
        let products = pipeline.run(&source, &mut diagnostics)?;
        passed &= match job.verify {
            Some(strictness) => expectations::check(&source, &diagnostics.held(), strictness),
            None => products.is_some(),
        };
        let products = products.unwrap_or_default();
        texts.push(products.text);
        files.extend(job.command_buffer.clone().zip(products.command_buffer));
    }
    files.push((job.output.clone().unwrap_or("-".into()), texts.join(&format!("{SEPARATOR}\n"))));
    let (streams, files): (Vec<_>, Vec<_>) = files.into_iter().partition(|(path, _)| path == Path::new("-"));
    streams.iter().try_for_each(|(_, text)| print(text))?;
    if passed {
        let settings = job.settings.iter().map(|(_, value)| Path::new(value));
        write(&Vec::from_iter(settings.chain(job.input.as_deref())), &files)?;
    }
    Ok(passed)
}

/// Unlike `print!`, returns an error when the pipe is closed.
fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout();
    Ok(stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush())?)
}

/// Unlike `eprint!`, does not panic when nobody is listening.
fn say(text: impl AsRef<str>) {
    _ = io::stderr().write_all(merlin_plugin::spell_options(text.as_ref(), |option| format!("--{option}")).as_bytes());
}
