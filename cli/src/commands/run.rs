//! `merlin run`.

use super::{conclude, print_json};
use crate::arguments::{Run, Usage};
use crate::backend::Backend;
use crate::exports;
use crate::pipeline::{Pipeline, execute};
use crate::report::{CYCLES, Status};
use crate::table::printable;
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use merlin_plugin::Artifact;
use serde_json::json;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;

pub fn run(arguments: &Run, terminal: &Terminal) -> Result<ExitCode> {
    let common = &arguments.common;
    let backend = Backend::open(common, terminal)?;
    backend.check_simulator(&arguments.sim)?;
    exports::check(common, None)?;
    let executable = &backend.description.artifact;
    if common.program.extension() == Some(executable.as_ref()) || is_elf(&common.program) {
        return run_executable(arguments, &backend, terminal);
    }
    let pipeline = Pipeline::prepare(common, &backend)?;
    let report = pipeline.run(pipeline.compile()?, &arguments.sim, terminal)?;
    conclude(&report, common, terminal)
}

/// Runs someone's finished program: its console is our standard output, and its exit status ours.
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
    let contents = fs::read(&common.program).with_context(|| place.to_string())?.into();
    let run = merlin_plugin::Run {
        artifact: Artifact { contents, ..Artifact::default() },
        simulator: arguments.sim.clone(),
        timeline: common.exports.trace.is_some(),
    };
    let execution = if common.json {
        let mut console = Vec::new();
        let execution = execute(common, backend, &run, terminal, &mut console)?;
        exports::write_trace(common, &execution)?;
        print_json(&json!({
            "status": Status::Ran,
            "exit_status": execution.exit_status,
            "console": String::from_utf8_lossy(&console),
            "metrics": execution.metrics,
            "cycles_estimated": execution.metrics.contains_key(CYCLES) && !execution.oracle.derived_from_rtl,
            "oracle": execution.oracle,
            "hazards": execution.hazards,
        }))?;
        execution
    } else {
        let execution = execute(common, backend, &run, terminal, &mut io::stdout())?;
        exports::write_trace(common, &execution)?;
        execution
    };
    execution.hazards.iter().for_each(|hazard| terminal.say(printable(hazard)));
    // Saturating, since a failure such as 256 must not wrap to success.
    Ok(u8::try_from(execution.exit_status).unwrap_or(u8::MAX).into())
}

/// Bare-metal test programs often have no extension.
fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}
