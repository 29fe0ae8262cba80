//! The files that `--csv`, `--report` and `--trace` make of a report.

mod charts;
mod page;
mod sheet;
mod trace;

use crate::arguments::{Common, Usage};
use crate::files;
use crate::report::Report;
use anyhow::{Result, ensure};
use clap::Args;
use std::path::{Path, PathBuf};

#[derive(Args, Clone, Default)]
pub struct Exports {
    /// Write the table of layers there as CSV
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write a self-contained page there, with a chart of the layers and a roofline
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write the estimated timeline there, for Perfetto
    #[arg(long, value_name = "FILE.json")]
    pub trace: Option<PathBuf>,
}

/// Refuses, before any long work, a file that has no folder or would replace an input, `output` or another export.
pub fn check(arguments: &Common, output: Option<&Path>) -> Result<()> {
    let Exports { csv, report, trace } = &arguments.exports;
    let mut taken: Vec<_> = arguments.files_read().chain(output).filter_map(resolved).collect();
    for (flag, path) in [("--csv", csv), ("--report", report), ("--trace", trace)] {
        let Some(path) = path.as_deref().filter(|path| !files::is_special(path)) else { continue };
        let refusal = |cause: &str| Usage(format!("{flag} {}: {cause}; name another file", path.display()));
        ensure!(path != Path::new("-"), refusal("standard output is taken"));
        ensure!(!path.is_dir(), refusal("that is a folder"));
        let is_saved = arguments.save.as_deref().is_some_and(|folder| path.parent() == Some(folder));
        let place = resolved(path).or_else(|| is_saved.then(|| path.into()));
        let place = place.ok_or_else(|| refusal("its folder does not exist"))?;
        ensure!(!taken.contains(&place), refusal("this command already reads or writes it"));
        taken.push(place);
    }
    Ok(())
}

/// Writes all the files that the user asked for, or none.
pub fn write(arguments: &Common, report: &Report) -> Result<()> {
    let (exports, mut outputs) = (&arguments.exports, Vec::new());
    if let Some(path) = &exports.csv {
        outputs.push((path.clone(), sheet::render(report)?));
    }
    if let Some(path) = &exports.report {
        outputs.push((path.clone(), page::render(arguments, report).into_bytes()));
    }
    if let Some(path) = &exports.trace {
        outputs.push((path.clone(), trace::render(&report.target, report.timeline.as_ref(), &report.layers)?));
    }
    files::write_all(&outputs)
}

/// The one export that needs no layers, and so suits someone else's executable.
pub fn write_trace(arguments: &Common, execution: &merlin_plugin::Execution) -> Result<()> {
    let Some(path) = &arguments.exports.trace else { return Ok(()) };
    let timeline = execution.timing.as_ref().and_then(|timing| timing.timeline.as_ref());
    files::write(path, &trace::render(&arguments.target, timeline, &[])?)
}

/// Where a file is or would be, if its folder exists.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    path.canonicalize().ok().or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
}
