//! `merlin run`.

use super::whole;
use crate::files;
use crate::flags::Common;
use crate::report::{conclude, exports};
use crate::terminal::Terminal;
use crate::usage::Usage;
use anyhow::{Context, Result, ensure};
use clap::Args;
use merlin_driver::Session;
use merlin_import::file;
use merlin_plugin::Artifact;
use std::process::ExitCode;
use std::sync::Arc;

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    pub common: Common,
    /// The simulator
    #[arg(long, value_name = "NAME", default_value = "builtin")]
    pub sim: String,
}

pub fn run(arguments: &Run, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    let common = &arguments.common;
    let session = common.open(terminal)?;
    session.check_simulator(&arguments.sim)?;
    exports::check(common, None)?;
    let executable = &session.description().artifact;
    if common.program.extension() == Some(executable.as_ref()) || files::is_executable(&common.program) {
        return run_executable(arguments, &session, terminal);
    }
    let source = session.source(&common.program)?;
    if source.claim().whole {
        whole::check_flags(common, &source)?;
        let artifact = source.translate(executable, common.compile_options().dumps.as_ref())?;
        return whole::run(common, &session, Some(&source), (artifact, &arguments.sim), terminal);
    }
    let (lowered, samples, labels) = common.lower(&session, &source)?;
    let report = lowered.compile(&samples)?.finish(&samples, &common.run_options(&arguments.sim))?;
    conclude(report, labels, common, terminal)
}

/// Runs someone's finished program.
fn run_executable(arguments: &Run, session: &Session, terminal: &Terminal) -> Result<ExitCode> {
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
    whole::run(common, session, None, (Artifact { contents, ..Artifact::default() }, &arguments.sim), terminal)
}
