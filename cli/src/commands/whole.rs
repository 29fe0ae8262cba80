//! Runs a program that has no command buffer: a finished executable, or a whole program that a plugin claimed.
//!
//! Its console is our standard output, and its exit status ours unless it has a hazard.

use crate::files;
use crate::flags::Common;
use crate::report::{exports, view};
use crate::table::printable;
use crate::terminal::Terminal;
use crate::usage::Usage;
use anyhow::{Result, ensure};
use merlin_driver::{Compiler, Session, Source, Status};
use merlin_plugin::Artifact;
use std::io::{self, Write};
use std::process::ExitCode;

/// The first flag given that means something only for a command buffer.
fn buffer_flag(arguments: &Common) -> Option<&'static str> {
    let flags = [
        ("--input", !arguments.inputs.is_empty()),
        ("--dim", !arguments.dimensions.is_empty()),
        ("--save", arguments.save.is_some()),
        ("--labels", arguments.labels.is_some()),
        ("--layer", arguments.layer.is_some()),
        ("--require-offload", arguments.require_offload),
        ("--csv", arguments.exports.csv.is_some()),
        ("--report", arguments.exports.report.is_some()),
        ("--backend DIR", matches!(arguments.compiler(), Compiler::Package(_))),
    ];
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}

/// Refuses flags that the plugin's `translate` would ignore.
pub fn check_flags(arguments: &Common, source: &Source) -> Result<(), Usage> {
    let what = match source.claim().whole {
        true => "is a whole program, with its own data and output and no layers",
        false => "goes straight to this kind of output",
    };
    let refusal = |flag| Usage(format!("{} {what}; drop {flag}", arguments.program.display()));
    buffer_flag(arguments).map(refusal).map_or(Ok(()), Err)
}

/// `source` is that of `artifact`, unless the user brought the executable.
pub fn run(
    arguments: &Common,
    session: &Session,
    source: Option<&Source>,
    (artifact, simulator): (Artifact, &str),
    terminal: &Terminal,
) -> Result<ExitCode> {
    let (place, mut stdout) = (arguments.program.display().to_string(), io::stdout());
    let shown = (!arguments.json).then_some(&mut stdout as _);
    let outcome = session.run_whole(&place, artifact, source, &arguments.run_options(simulator), shown)?;
    stdout.flush()?;
    exports::write_trace(arguments, &outcome)?;

    terminal.clear();
    if arguments.json {
        files::print_json(&outcome)?;
    }
    outcome.hazards.iter().for_each(|hazard| terminal.say(printable(hazard)));
    let mismatches: String = outcome.mismatches.iter().map(|mismatch| format!("\n  {mismatch}")).collect();
    ensure!(!matches!(outcome.status, Status::Mismatch | Status::Hazard), view::outcome(&outcome) + &mismatches);
    if source.is_some() && !arguments.json {
        terminal.say(view::outcome(&outcome));
    }
    // Saturating, since a failure such as 256 must not wrap to success.
    Ok(u8::try_from(outcome.exit_status).unwrap_or(u8::MAX).into())
}
