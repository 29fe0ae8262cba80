//! `merlin compile`.

use super::{conclude, print_json, whole};
use crate::arguments::{Compile, Usage};
use crate::backend::{Backend, Claimed};
use crate::destination::{BUFFER, Destination};
use crate::files;
use crate::pipeline::Pipeline;
use crate::report::{Status, exports};
use crate::terminal::Terminal;
use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use serde_json::json;
use std::path::PathBuf;
use std::process::ExitCode;

pub fn compile(arguments: &Compile, terminal: &Terminal) -> Result<ExitCode> {
    let common = &arguments.common;
    let backend = Backend::open(common, terminal)?;
    let executable = &backend.description.artifact;
    let kind = arguments.emit.as_ref().unwrap_or(executable);
    let claimed = Claimed::of(common, &backend)?;
    check_kind(kind, &backend, claimed.as_ref())?;
    arguments.run.iter().try_for_each(|simulator| backend.check_simulator(simulator))?;
    let destination = Destination::of(arguments, kind);
    check_flags(arguments, &destination)?;

    let translator = claimed.as_ref().filter(|claimed| claimed.claim.whole || claimed.claim.emits.contains(kind));
    if let Some(claimed) = translator.filter(|claimed| claimed.claim.whole || arguments.run.is_none()) {
        return translate(arguments, &backend, claimed, (kind, &destination), terminal);
    }
    let pipeline = Pipeline::prepare(common, &backend, claimed.as_ref())?;
    let needs_executable = arguments.run.is_some() || (kind == BUFFER && common.require_offload);
    let artifact = match (kind.as_str(), translator) {
        (kind, Some(claimed)) => claimed.translate(kind, common, &backend)?,
        (BUFFER, _) => {
            merlin_plugin::Artifact { contents: pipeline.imported.buffer().to_json().into(), ..Default::default() }
        }
        (kind, _) if kind == executable => pipeline.compile()?,
        (kind, _) => pipeline.emit(kind, &destination.prefix)?,
    };
    let output = artifact.clone();
    let artifact = if needs_executable && kind != executable { pipeline.compile()? } else { artifact };
    if destination.is_standard_output() {
        files::print(output.contents)?;
        return Ok(ExitCode::SUCCESS);
    }
    let written = destination.write(&output, common)?;

    let report = match &arguments.run {
        Some(simulator) => pipeline.run(artifact, simulator, terminal)?,
        None => pipeline.report(&artifact),
    };
    let status = conclude(&report, common, terminal)?;
    if !common.json {
        files::print(list(&written))?;
    }
    Ok(status)
}

/// Compiles a source that the plugin reads by itself.
fn translate(
    arguments: &Compile,
    backend: &Backend,
    claimed: &Claimed,
    (kind, destination): (&str, &Destination),
    terminal: &Terminal,
) -> Result<ExitCode> {
    let (common, executable) = (&arguments.common, &backend.description.artifact);
    whole::check_flags(common, claimed)?;
    ensure!(arguments.prefix.is_none(), Usage("this source names its own symbols; drop --prefix".into()));
    let output = claimed.translate(kind, common, backend)?;
    if destination.is_standard_output() {
        files::print(output.contents)?;
        return Ok(ExitCode::SUCCESS);
    }
    let runs_another = arguments.run.is_some() && kind != executable;
    let artifact = if runs_another { claimed.translate(executable, common, backend)? } else { output.clone() };
    let written = list(&destination.write(&output, common)?);
    match &arguments.run {
        Some(simulator) => {
            // Standard output is the program's.
            terminal.say(written.trim_end());
            return whole::run(common, backend, Some(claimed), (artifact, simulator), terminal);
        }
        None if common.json => print_json(&json!({"status": Status::Compiled, "target": common.target}))?,
        None => files::print(written)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn list(written: &[(PathBuf, usize)]) -> String {
    let line = |(path, bytes): &(PathBuf, _)| format!("compiled: {} ({})\n", path.display(), HumanBytes(*bytes as u64));
    written.iter().map(line).collect()
}

fn check_kind(kind: &str, backend: &Backend, claimed: Option<&Claimed>) -> Result<(), Usage> {
    let (description, claim) = (&backend.description, claimed.map(|it| it.claim.clone()).unwrap_or_default());
    let mut kinds = vec![description.artifact.clone()];
    if !claim.whole {
        kinds.extend([BUFFER.into()].into_iter().chain(description.emits.clone()));
    }
    let others: Vec<_> = claim.emits.into_iter().filter(|kind| !kinds.contains(kind)).collect();
    let what = if claim.whole { "whole-program output" } else { "kind of output" };
    backend.check_choice(what, kind, &[kinds, others].concat())
}

fn check_flags(arguments: &Compile, destination: &Destination) -> Result<()> {
    let (common, runs) = (&arguments.common, arguments.run.is_some());
    ensure!(runs || common.save.is_none(), Usage("--save needs results; add --run builtin".into()));
    ensure!(runs || common.labels.is_none(), Usage("--labels needs results; add --run builtin".into()));
    ensure!(runs || common.exports.trace.is_none(), Usage("--trace needs a run; add --run builtin".into()));
    ensure!(
        !destination.is_standard_output() || (common.exports.csv.is_none() && common.exports.report.is_none()),
        Usage("-o - makes no report for --csv or --report; name a file".into())
    );
    exports::check(common, Some(destination.file()))?;
    ensure!(
        !destination.is_standard_output() || !(runs || common.json),
        Usage("-o - leaves no room on standard output for the report of --json or --run; name a file".into())
    );
    Ok(())
}
