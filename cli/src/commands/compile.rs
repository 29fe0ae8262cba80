//! `merlin compile`.

use super::conclude;
use crate::arguments::{Compile, Usage};
use crate::backend::Backend;
use crate::destination::{BUFFER, Destination};
use crate::pipeline::Pipeline;
use crate::terminal::Terminal;
use crate::{exports, files};
use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use std::process::ExitCode;

pub fn compile(arguments: &Compile, terminal: &Terminal) -> Result<ExitCode> {
    let common = &arguments.common;
    let backend = Backend::open(common, terminal)?;
    let executable = &backend.description.artifact;
    let kind = arguments.emit.as_ref().unwrap_or(executable);
    let kinds = [&[executable.clone(), BUFFER.into()], &backend.description.emits[..]].concat();
    backend.check_choice("kind of output", kind, &kinds)?;
    arguments.run.iter().try_for_each(|simulator| backend.check_simulator(simulator))?;
    let destination = Destination::of(arguments, kind);
    check_flags(arguments, &destination)?;

    let pipeline = Pipeline::prepare(common, &backend)?;
    let needs_executable = arguments.run.is_some() || (kind == BUFFER && common.require_offload);
    let artifact = match kind.as_str() {
        BUFFER => {
            merlin_plugin::Artifact { contents: pipeline.imported.buffer().to_json().into(), ..Default::default() }
        }
        kind if kind == executable => pipeline.compile()?,
        kind => pipeline.emit(kind, &destination.prefix)?,
    };
    let output = artifact.clone();
    let artifact = if needs_executable && kind != executable { pipeline.compile()? } else { artifact };
    if destination.is_standard_output() {
        files::print(output.contents)?;
        return Ok(ExitCode::SUCCESS);
    }
    let inputs = common.inputs.iter().map(|input| &input.path).chain([&common.program]).chain(&common.labels);
    let written = destination.write(&output, &inputs.map(AsRef::as_ref).collect::<Vec<_>>())?;

    let report = match &arguments.run {
        Some(simulator) => pipeline.run(artifact, simulator, terminal)?,
        None => pipeline.report(&artifact),
    };
    let status = conclude(&report, common, terminal)?;
    if !common.json {
        for (path, bytes) in written {
            files::print(format!("compiled: {} ({})\n", path.display(), HumanBytes(bytes as u64)))?;
        }
    }
    Ok(status)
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
    exports::check(common, Some(destination.path()))?;
    ensure!(
        !destination.is_standard_output() || !(runs || common.json),
        Usage("-o - leaves no room on standard output for the report of --json or --run; name a file".into())
    );
    Ok(())
}
