//! `merlin run`.

use super::{conclude, whole};
use crate::arguments::{Run, Usage};
use crate::backend::{Backend, Claimed};
use crate::files;
use crate::pipeline::Pipeline;
use crate::report::exports;
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use merlin_import::file;
use merlin_plugin::Artifact;
use std::process::ExitCode;

pub fn run(arguments: &Run, terminal: &Terminal) -> Result<ExitCode> {
    let common = &arguments.common;
    let backend = Backend::open(common, terminal)?;
    backend.check_simulator(&arguments.sim)?;
    exports::check(common, None)?;
    let executable = &backend.description.artifact;
    if common.program.extension() == Some(executable.as_ref()) || files::is_executable(&common.program) {
        return run_executable(arguments, &backend, terminal);
    }
    let claimed = Claimed::of(common, &backend)?;
    if let Some(claimed) = claimed.as_ref().filter(|claimed| claimed.claim.whole) {
        whole::check_flags(common, claimed)?;
        let artifact = claimed.translate(executable, common, &backend)?;
        return whole::run(common, &backend, Some(claimed), (artifact, &arguments.sim), terminal);
    }
    let pipeline = Pipeline::prepare(common, &backend, claimed.as_ref())?;
    let report = pipeline.run(pipeline.compile()?, &arguments.sim, terminal)?;
    conclude(&report, common, terminal)
}

/// Runs someone's finished program.
fn run_executable(arguments: &Run, backend: &Backend, terminal: &Terminal) -> Result<ExitCode> {
    let common = &arguments.common;
    let place = common.program.display();
    ensure!(
        common.inputs.is_empty() && common.save.is_none() && common.dump_dir.is_none() && !common.require_offload,
        Usage(format!("{place} is already compiled; --input, --save, --dump-dir and --require-offload need the model"))
    );
    ensure!(
        common.layer.is_none() && common.labels.is_none(),
        Usage(format!("{place} is already compiled; --layer and --labels need the model"))
    );
    ensure!(
        common.exports.csv.is_none() && common.exports.report.is_none(),
        Usage(format!("{place} is already compiled; --csv and --report need the model, for its layers"))
    );
    let contents = file::read(&common.program, file::BINARY_LIMIT).with_context(|| place.to_string())?.into();
    whole::run(common, backend, None, (Artifact { contents, ..Artifact::default() }, &arguments.sim), terminal)
}
