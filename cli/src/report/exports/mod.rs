//! The files that `--csv`, `--report` and `--trace` make of a report.

mod charts;
mod page;
mod sheet;
mod trace;

use crate::arguments::{Common, Usage};
use crate::files::{self, Naming};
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

impl Exports {
    fn by_flag(&self) -> impl Iterator<Item = (&'static str, &Path)> {
        let all = [("--csv", &self.csv), ("--report", &self.report), ("--trace", &self.trace)];
        all.into_iter().filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, Naming<'_>)> {
        self.by_flag().map(|(_, path)| (path, Naming::Report))
    }
}

/// Refuses, before any long work, an export or an `output` that has no folder or that the guard would refuse.
pub fn check(arguments: &Common, output: Option<(&Path, Naming)>) -> Result<()> {
    for (flag, path) in arguments.exports.by_flag() {
        let refusal = |cause: &str| Usage(format!("{flag} {}: {cause}; name another file", path.display()));
        ensure!(path != Path::new("-"), refusal("standard output is taken"));
        ensure!(!path.is_dir(), refusal("that is a folder"));
        let is_saved = arguments.save.as_deref().is_some_and(|folder| path.parent() == Some(folder));
        ensure!(is_saved || path.with_file_name(".").is_dir(), refusal("its folder does not exist"));
    }
    arguments.note_reads();
    Ok(files::check(arguments.exports.files().chain(output))?)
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
    files::write_as(Naming::Report, &outputs)
}

/// The one export that needs no layers, and so suits someone else's executable.
pub fn write_trace(arguments: &Common, execution: &merlin_plugin::Execution) -> Result<()> {
    let Some(path) = &arguments.exports.trace else { return Ok(()) };
    let timeline = execution.timing.as_ref().and_then(|timing| timing.timeline.as_ref());
    files::write_as(Naming::Report, &[(path.clone(), trace::render(&arguments.target, timeline, &[])?)])
}
