//! The files that `--csv`, `--report` and `--trace` make of a report.

mod charts;
mod page;
mod sheet;
mod trace;

use crate::files::{self, Naming};
use crate::flags::Common;
use crate::usage::Usage;
use anyhow::{Result, ensure};
use merlin_driver::{Outcome, Report};
use std::path::Path;

/// Refuses, before any long work, an export or an `output` that has no folder or that the guard would refuse.
pub fn check(arguments: &Common, output: Option<(&Path, Naming)>) -> Result<()> {
    for (flag, path) in arguments.exports.by_flag() {
        let refusal = |cause: &str| Usage(format!("{flag} {}: {cause}; name another file", path.display()));
        ensure!(path != Path::new("-"), refusal("standard output is taken"));
        ensure!(!path.is_dir(), refusal("that is a folder"));
        let is_saved = arguments.save.as_deref().is_some_and(|folder| path.parent() == Some(folder));
        ensure!(is_saved || path.with_file_name(".").is_dir(), refusal("its folder does not exist"));
    }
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
pub fn write_trace(arguments: &Common, outcome: &Outcome) -> Result<()> {
    let Some(path) = &arguments.exports.trace else { return Ok(()) };
    files::write_as(Naming::Report, &[(path.clone(), trace::render(&outcome.target, outcome.timeline.as_ref(), &[])?)])
}
