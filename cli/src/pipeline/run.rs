//! Runs a compiled program, gates and saves its results, and traces a mismatch to its layer.

use super::{Pipeline, layers};
use crate::report::{Report, Status, WrongLayer};
use crate::terminal::Terminal;
use crate::{files, npy};
use anyhow::{Context, Result, bail, ensure};
use merlin_buffer::{Tensor, Verified, reference};
use merlin_plugin::{Artifact, Comparison, Execution, Host, Job, Output, Reading, Readings, Run, Transcript};
use std::path::Path;
use tracing::debug;

impl Pipeline<'_> {
    /// Runs an executable from [`Self::compile`], and gates and saves its results as the user asked.
    pub fn run(&self, artifact: Artifact, simulator: &str, terminal: &Terminal) -> Result<Report> {
        let mut report = self.report(&artifact);
        let samples = self.samples.values.len();
        let (execution, readings) = self.observe(&self.lowered.program, samples, artifact, simulator, terminal)?;
        report.record(execution, &readings);
        if let Some(folder) = &self.arguments.save {
            save(folder, &report)?;
        }
        report.accuracy = self.labels.as_ref().map(|labels| labels.score(&report.outputs[0].readings)).transpose()?;
        if !self.arguments.no_verify {
            let names = self.imported.results().to_vec();
            let comparison = Comparison { names, expected: self.expected(terminal)?, actual: readings.samples };
            report.mismatches = self.backend.client.gate(&self.backend.context(), &comparison)?.mismatches;
            if let Some(exact) = &self.exact {
                report.approximation = exact.differences(&comparison.names, &comparison.expected)?;
            }
            if !report.mismatches.is_empty() {
                report.status = Status::Mismatch;
            } else if report.hazards.is_empty() {
                let has_moved = report.approximation.iter().any(|difference| difference.changed > 0);
                report.status = if has_moved { Status::Approximate } else { Status::Verified };
            }
        }
        if let Some(mismatch) = report.mismatches.first() {
            // A search that fails must not hide the mismatch that started it.
            match self.first_wrong_layer(mismatch.sample, simulator, terminal) {
                Ok(layer) => report.first_wrong_layer = Some(layer),
                Err(error) => report.why_no_wrong_layer = Some(format!("{error:#}")),
            }
        }
        Ok(report)
    }

    /// The reference's results for each sample, with every lowered layer checked against the imported one.
    pub fn expected(&self, terminal: &Terminal) -> Result<Vec<Vec<Tensor>>> {
        debug!("running the reference");
        let samples = &self.samples.values;
        let check = |(index, inputs): (usize, &Vec<Tensor>)| {
            terminal.progress(index as u64, samples.len() as u64, "running the reference");
            let results = self.lowered.check(&self.imported, inputs);
            results.with_context(|| format!("a pass of Merlin's is wrong on sample {index}; --dump-dir shows each one"))
        };
        samples.iter().enumerate().map(check).collect()
    }

    /// Compiles and runs one sample again with every layer's result exposed, which asks nothing more of a plugin.
    fn first_wrong_layer(&self, sample: usize, simulator: &str, terminal: &Terminal) -> Result<WrongLayer> {
        ensure!(self.champion.is_none(), "a package's kernel does not show its layers");
        debug!("looking for the first wrong layer of sample {sample}");
        let inputs = self.samples.values.get(sample).context("the plugin's gate names a sample that does not exist")?;
        let (client, context) = (self.backend.client, self.backend.context());
        let job = Job { program: layers::exposed(&self.lowered.program)?, samples: vec![inputs.clone()], kernel: None };
        let program = &job.program;
        let again = || self.observe(program, 1, client.compile(&context, &job)?, simulator, terminal);
        let (_, readings) = again().context("the run that exposes every layer failed")?;
        let (names, expected) = (program.results().to_vec(), vec![reference::run(program, inputs)]);
        let verdict = client.gate(&context, &Comparison { names, expected, actual: readings.samples })?;
        let wrong = program.commands().iter().find_map(|command| {
            let mismatch = verdict.mismatches.iter().find(|mismatch| mismatch.tensor == command.dst)?;
            let mismatch = merlin_plugin::Mismatch { sample, ..mismatch.clone() };
            Some(WrongLayer { name: command.name().into(), op: command.op.kind(), mismatch })
        });
        wrong.context(
            "every layer is right when this sample runs alone and each result has a buffer of its own; \
             suspect shared memory, timing, or state left by an earlier sample",
        )
    }

    /// Runs an executable of `program`, and reads what it prints.
    fn observe(
        &self,
        program: &Verified,
        samples: usize,
        artifact: Artifact,
        simulator: &str,
        terminal: &Terminal,
    ) -> Result<(Execution, Readings)> {
        let names = if artifact.console_names.is_empty() { program.results() } else { &artifact.console_names };
        let output =
            |(name, result): (&String, &String)| Output { name: name.clone(), ty: program.type_of(result).clone() };
        let outputs = names.iter().zip(program.results()).map(output).collect();

        let mut console = Vec::new();
        let run = Run { artifact, simulator: simulator.into(), timeline: self.arguments.exports.trace.is_some() };
        let execution = self.backend.execute(&run, self.arguments, terminal, &mut console)?;
        ensure!(execution.exit_status == 0, "the compiled program exited with status {}", execution.exit_status);
        let transcript = Transcript { console: console.into(), outputs, samples };
        Ok((execution, self.backend.client.parse(&self.backend.context(), &transcript)?))
    }
}

fn save(folder: &Path, report: &Report) -> Result<()> {
    let mut outputs = Vec::new();
    for (index, output) in report.outputs.iter().enumerate() {
        let parts = output.readings.iter().map(|reading| match reading {
            Reading::Values(tensor) => Ok(tensor),
            Reading::Digest(_) => bail!("cannot save {:?}: the program printed only its digest", output.name),
        });
        let file = npy::encode(&output.ty, &parts.collect::<Result<Vec<_>>>()?)?;
        outputs.push((folder.join(format!("output_{index}.npy")), file));
    }
    files::create_folder(folder)?;
    files::write_as(files::Naming::Derived, &outputs)
}
