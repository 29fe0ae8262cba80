//! `merlin compile`.

use super::whole;
use crate::destination::Destination;
use crate::files;
use crate::flags::Common;
use crate::report::{conclude, exports};
use crate::terminal::Terminal;
use crate::usage::Usage;
use anyhow::{Result, ensure};
use clap::Args;
use indicatif::HumanBytes;
use merlin_driver::{BUFFER, Session, Source, Status};
use merlin_plugin::Artifact;
use serde_json::json;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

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

pub fn compile(arguments: &Compile, terminal: &Arc<Terminal>) -> Result<ExitCode> {
    let common = &arguments.common;
    let session = common.open(terminal)?;
    let executable = &session.description().artifact;
    let kind = arguments.emit.as_ref().unwrap_or(executable);
    let source = session.source(&common.program)?;
    source.check_kind(kind)?;
    arguments.run.iter().try_for_each(|simulator| session.check_simulator(simulator))?;
    let destination = Destination::of(&common.program, arguments.output.clone(), arguments.prefix.as_deref(), kind);
    check_flags(arguments, &destination)?;

    let is_translated = source.claim().emits.contains(kind);
    if source.claim().whole || (is_translated && arguments.run.is_none()) {
        return translate(arguments, &session, &source, (kind, &destination), terminal);
    }
    let (lowered, samples, labels) = common.lower(&session, &source)?;
    let emitted = match kind.as_str() {
        _ if is_translated => Some(source.translate(kind, common.compile_options().dumps.as_ref())?),
        BUFFER => Some(Artifact { contents: lowered.model().to_json().into(), ..Default::default() }),
        _ if kind == executable => None,
        _ => Some(lowered.emit(kind, &destination.prefix, &samples)?),
    };
    let (written, report) = match (&arguments.run, emitted) {
        (Some(simulator), emitted) => {
            let compiled = lowered.compile(&samples)?;
            let written = destination.write(emitted.as_ref().unwrap_or(compiled.artifact()), common)?;
            (written, compiled.finish(&samples, &common.run_options(simulator))?)
        }
        (None, emitted) => {
            let (output, report) = match emitted {
                // Only compiling shows where a buffer's layers would run.
                Some(output) if kind == BUFFER && common.require_offload => {
                    (output, lowered.into_executable(&samples)?.1)
                }
                Some(output) => (output.clone(), lowered.report(&output, &samples)),
                None => lowered.into_executable(&samples)?,
            };
            if destination.is_standard_output() {
                files::print(output.contents)?;
                return Ok(ExitCode::SUCCESS);
            }
            (destination.write(&output, common)?, report)
        }
    };
    let status = conclude(report, labels, common, terminal)?;
    if !common.json {
        files::print(list(&written))?;
    }
    Ok(status)
}

/// Compiles a source that the plugin reads by itself.
fn translate(
    arguments: &Compile,
    session: &Session,
    source: &Source,
    (kind, destination): (&str, &Destination),
    terminal: &Terminal,
) -> Result<ExitCode> {
    let (common, executable) = (&arguments.common, &session.description().artifact);
    whole::check_flags(common, source)?;
    ensure!(arguments.prefix.is_none(), Usage("this source names its own symbols; drop --prefix".into()));
    let dumps = common.compile_options().dumps;
    let output = source.translate(kind, dumps.as_ref())?;
    if destination.is_standard_output() {
        files::print(output.contents)?;
        return Ok(ExitCode::SUCCESS);
    }
    let runs_another = arguments.run.is_some() && kind != executable;
    let artifact = if runs_another { source.translate(executable, dumps.as_ref())? } else { output.clone() };
    let written = list(&destination.write(&output, common)?);
    match &arguments.run {
        Some(simulator) => {
            // Standard output is the program's.
            terminal.say(written.trim_end());
            return whole::run(common, session, Some(source), (artifact, simulator), terminal);
        }
        None if common.json => files::print_json(&json!({"status": Status::Compiled, "target": common.target}))?,
        None => files::print(written)?,
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn list(written: &[(PathBuf, usize)]) -> String {
    let line = |(path, bytes): &(PathBuf, _)| format!("compiled: {} ({})\n", path.display(), HumanBytes(*bytes as u64));
    written.iter().map(line).collect()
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
