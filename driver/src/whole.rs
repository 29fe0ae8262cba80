//! Runs a program that has no command buffer: a finished executable, or a whole program that a plugin translated.

use crate::compiled::RunOptions;
use crate::error::{Context, Result};
use crate::report::{CYCLES, Status};
use crate::session::Session;
use crate::source::Source;
use merlin_plugin::gate::{judge_buffers, judge_console};
use merlin_plugin::{Artifact, Execution, Metrics, Mismatch, Oracle, Run, Timeline};
use serde::Serialize;
use std::io::{self, Write};

/// How such a run ended. Its JSON form is a promise to scripts.
#[derive(Clone, Debug, Serialize)]
pub struct Outcome {
    pub status: Status,
    pub target: String,
    pub exit_status: u64,
    /// Empty if it went to a writer, and nothing had to compare it.
    pub console: String,
    pub metrics: Metrics,
    pub cycles_estimated: bool,
    pub oracle: Oracle,
    pub hazards: Vec<String>,
    /// What the plugin gave to compare with, in its own words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plugin_reference: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatches: Vec<Mismatch>,
    #[serde(skip)]
    pub timeline: Option<Timeline>,
}

impl Session {
    /// `place` names the program in messages. With its `source`, the run is compared with the plugin's reference if
    /// there is one. What it prints goes to `shown` as it prints it, or else into the outcome.
    pub fn run_whole(
        &self,
        place: &str,
        artifact: Artifact,
        source: Option<&Source>,
        options: &RunOptions,
        shown: Option<&mut (dyn Write + Send)>,
    ) -> Result<Outcome> {
        self.check_simulator(&options.simulator)?;
        let reference = source.filter(|source| options.verify && source.claim().reference.is_some());
        let run = Run { artifact, simulator: options.simulator.clone(), timeline: options.timeline };
        let mut console = Console { kept: (shown.is_none() || reference.is_some()).then(Vec::new), shown };
        tracing::debug!("running on {}", run.simulator);
        let execution = self.supervise(place, &mut console, |context| self.client.run(context, &run))?;
        let Execution { exit_status, mut metrics, oracle, hazards, timing, buffers, .. } = execution;
        // Without layers, the share of the CPU would include its printing.
        metrics.remove(merlin_plugin::ACCELERATOR_CYCLES);
        let console = console.kept.unwrap_or_default();

        let mut mismatches = Vec::new();
        if let Some(source) = reference {
            let (mut printed, claimed) = (Vec::new(), source.claimed()?);
            let ended = self.supervise(place, &mut printed, |context| self.client.reference(context, claimed));
            let ended = ended.context("the reference failed")?;
            mismatches = judge_console((&printed, ended.exit_status), (&console, exit_status)).mismatches;
            mismatches.extend(judge_buffers(&ended.buffers, &buffers).mismatches);
        }
        // Two silent runs agree whatever they computed.
        let was_compared = reference.is_some() && !(console.is_empty() && buffers.is_empty());
        Ok(Outcome {
            status: match () {
                () if !mismatches.is_empty() => Status::Mismatch,
                () if !hazards.is_empty() => Status::Hazard,
                () if was_compared => Status::Verified,
                () => Status::Ran,
            },
            target: self.name().into(),
            exit_status,
            console: String::from_utf8_lossy(&console).into(),
            cycles_estimated: metrics.contains_key(CYCLES) && !oracle.derived_from_rtl,
            metrics,
            oracle,
            hazards,
            plugin_reference: reference.and_then(|source| source.claim().reference.clone()),
            mismatches,
            timeline: timing.and_then(|timing| timing.timeline),
        })
    }
}

/// Shows what a program prints as it prints it, or keeps it, or both.
struct Console<'a> {
    shown: Option<&'a mut (dyn Write + Send)>,
    kept: Option<Vec<u8>>,
}

impl Write for Console<'_> {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.kept.iter_mut().for_each(|kept| kept.extend(text));
        self.shown.iter_mut().try_for_each(|shown| shown.write_all(text))?;
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.shown.iter_mut().try_for_each(|shown| shown.flush())
    }
}
