//! Runs a program that has no command buffer: a finished executable, or a whole program that a plugin claimed.
//!
//! Its console is our standard output, and its exit status ours unless it has a hazard.

use super::print_json;
use crate::arguments::{Common, Usage};
use crate::backend::{Backend, Claimed, champion};
use crate::report::{CYCLES, Status, exports, view};
use crate::table::printable;
use crate::terminal::Terminal;
use anyhow::{Context, Result, ensure};
use indicatif::HumanCount;
use merlin_plugin::gate::{judge_buffers, judge_console};
use merlin_plugin::{Artifact, Execution, FinalBuffer, Metrics, Mismatch, Oracle, Run};
use serde::Serialize;
use std::io::{self, Write};
use std::process::ExitCode;

/// How such a run ended. Its JSON form is what `--json` prints.
#[derive(Serialize)]
struct Outcome<'a> {
    status: Status,
    target: &'a str,
    exit_status: u64,
    console: String,
    metrics: Metrics,
    cycles_estimated: bool,
    oracle: Oracle,
    hazards: Vec<String>,
    /// What the plugin gave to compare with, in its own words.
    #[serde(skip_serializing_if = "Option::is_none")]
    plugin_reference: Option<&'a str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    mismatches: Vec<Mismatch>,
}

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
        ("--backend DIR", arguments.backend.is_some() && !champion::wants_bundled(arguments)),
    ];
    flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
}

/// Refuses flags that the plugin's `translate` would ignore.
pub fn check_flags(arguments: &Common, claimed: &Claimed) -> Result<(), Usage> {
    let what = match claimed.claim.whole {
        true => "is a whole program, with its own data and output and no layers",
        false => "goes straight to this kind of output",
    };
    let refusal = |flag| Usage(format!("{} {what}; drop {flag}", arguments.program.display()));
    buffer_flag(arguments).map(refusal).map_or(Ok(()), Err)
}

/// `claimed` is the source of `artifact`, unless the user brought the executable.
pub fn run(
    arguments: &Common,
    backend: &Backend,
    claimed: Option<&Claimed>,
    (artifact, simulator): (Artifact, &str),
    terminal: &Terminal,
) -> Result<ExitCode> {
    let reference = claimed.filter(|_| !arguments.no_verify).and_then(|it| Some((it, it.claim.reference.as_deref()?)));
    let run = Run { artifact, simulator: simulator.into(), timeline: arguments.exports.trace.is_some() };
    let mut console = Console { shown: !arguments.json, kept: (arguments.json || reference.is_some()).then(Vec::new) };
    let mut execution = backend.execute(&run, arguments, terminal, &mut console)?;
    console.flush()?;
    exports::write_trace(arguments, &execution)?;
    let console = console.kept.unwrap_or_default();
    let buffers = std::mem::take(&mut execution.buffers);
    let mut outcome = Outcome::of(&arguments.target, execution, &console);
    if let Some((claimed, name)) = reference {
        let mut expected = Vec::new();
        let stage = |context: &merlin_plugin::Context| backend.client.reference(context, &claimed.source);
        let ended = backend.supervise(arguments, terminal, &mut expected, stage).context("the reference failed")?;
        outcome.gate(name, (&expected, &ended), (&console, &buffers));
    }

    terminal.clear();
    if arguments.json {
        print_json(&outcome)?;
    }
    outcome.hazards.iter().for_each(|hazard| terminal.say(printable(hazard)));
    let mismatches: String = outcome.mismatches.iter().map(|mismatch| format!("\n  {mismatch}")).collect();
    ensure!(!matches!(outcome.status, Status::Mismatch | Status::Hazard), outcome.verdict() + &mismatches);
    if claimed.is_some() && !arguments.json {
        terminal.say(outcome.verdict());
    }
    // Saturating, since a failure such as 256 must not wrap to success.
    Ok(u8::try_from(outcome.exit_status).unwrap_or(u8::MAX).into())
}

impl<'a> Outcome<'a> {
    fn of(target: &'a str, execution: Execution, console: &[u8]) -> Self {
        let Execution { exit_status, metrics, oracle, hazards, .. } = execution;
        Self {
            status: if hazards.is_empty() { Status::Ran } else { Status::Hazard },
            target,
            exit_status,
            console: String::from_utf8_lossy(console).into(),
            cycles_estimated: metrics.contains_key(CYCLES) && !oracle.derived_from_rtl,
            metrics,
            oracle,
            hazards,
            plugin_reference: None,
            mismatches: Vec::new(),
        }
    }

    fn gate(&mut self, reference: &'a str, expected: (&[u8], &Execution), actual: (&[u8], &[FinalBuffer])) {
        let ((printed, ended), (console, buffers)) = (expected, actual);
        self.mismatches = judge_console((printed, ended.exit_status), (console, self.exit_status)).mismatches;
        self.mismatches.extend(judge_buffers(&ended.buffers, buffers).mismatches);
        self.plugin_reference = Some(reference);
        if !self.mismatches.is_empty() {
            self.status = Status::Mismatch;
        } else if self.hazards.is_empty() && (!console.is_empty() || !buffers.is_empty()) {
            // Two silent runs agree whatever they computed.
            self.status = Status::Verified;
        }
    }

    fn verdict(&self) -> String {
        let count = |(name, &count): (&String, _)| {
            format!(", {} {}", HumanCount(count), view::metric_label(name, self.cycles_estimated))
        };
        let counts: String = self.metrics.iter().map(count).collect();
        let output = format!("the output on {} ({})", self.target, self.oracle.kind);
        let reference = format!("the plugin's reference, {}", printable(self.plugin_reference.unwrap_or_default()));
        let verdict = match self.status {
            Status::Mismatch => return format!("{output} differs from {reference}"),
            Status::Hazard => return format!("{output} may differ on real hardware"),
            Status::Verified => format!("verified: {output} matches {reference}"),
            _ if self.plugin_reference.is_some() => format!("ran: {output} is empty, so there is nothing to compare"),
            _ => format!("ran: {output} was not compared with a reference"),
        };
        format!("{verdict}; exit status {}{counts}", self.exit_status)
    }
}

/// Shows what a program prints as it prints it, or keeps it, or both.
struct Console {
    shown: bool,
    kept: Option<Vec<u8>>,
}

impl Write for Console {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.kept.iter_mut().for_each(|kept| kept.extend(text));
        if self.shown {
            io::stdout().write_all(text)?;
        }
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
