//! Runs a compiled model, gates its results, and traces a mismatch to its layer.

use crate::approximation::Difference;
use crate::error::{Context, Result, ensure};
use crate::inputs::Samples;
use crate::lowered::{CompileOptions, Lowered};
use crate::model::Model;
use crate::report::{Report, Status, WrongLayer};
use crate::session::Session;
use crate::{layers, limits, precision};
use merlin_buffer::{Tensor, Verified, reference};
use merlin_plugin::{Artifact, Comparison, Execution, Job, Output, Readings, Run, Transcript};
use merlin_registry::certification::Precision;
use tracing::debug;

#[derive(Clone, Debug)]
pub struct RunOptions {
    /// One of the target's simulators, perhaps followed by `:` and an argument.
    pub simulator: String,
    /// Whether to compare the results with the reference.
    pub verify: bool,
    /// Whether the report is to have a [`timeline`](Report::timeline).
    pub timeline: bool,
}

impl Default for RunOptions {
    fn default() -> Self {
        Self { simulator: "builtin".into(), verify: true, timeline: false }
    }
}

/// A model's executable, which runs on any inputs.
pub struct Compiled {
    pub(crate) lowered: Lowered,
    artifact: Artifact,
    /// The samples that `artifact` holds.
    held: Vec<Vec<Tensor>>,
    /// Whether those have passed the model's checks, or only hold the place of later ones.
    is_checked: bool,
}

/// What the reference says of some samples.
struct Expected {
    results: Vec<Vec<Tensor>>,
    approximation: Vec<Difference>,
    precision: Option<Precision>,
}

impl Session {
    /// Lowers a model and builds its executable, for inputs that come later.
    pub fn compile(&self, model: &Model, options: &CompileOptions) -> Result<Compiled> {
        self.lower(model.clone(), options)?.holding(&model.bind(Vec::new())?)
    }
}

impl Lowered {
    /// Builds the executable with these samples in it.
    pub fn compile(self, samples: &Samples) -> Result<Compiled> {
        self.model().check(samples)?;
        Ok(Compiled { is_checked: true, ..self.holding(samples)? })
    }

    fn holding(self, samples: &Samples) -> Result<Compiled> {
        Ok(Compiled {
            artifact: self.executable(samples)?,
            held: samples.values.clone(),
            is_checked: false,
            lowered: self,
        })
    }

    /// The reference's results for each sample, with every lowered layer checked against the imported one.
    pub(crate) fn reference(&self, samples: &Samples) -> Result<(Vec<Vec<Tensor>>, Option<Precision>)> {
        debug!("running the reference");
        limits::check_room(limits::reference_bytes(self.model().program()), "the reference").context(&self.name)?;
        let check = |(index, inputs): (usize, &Vec<Tensor>)| {
            self.session.frontend.progress(index as u64, samples.values.len() as u64, "running the reference");
            let (model, lowering) = (self.model(), &self.lowering);
            let checked = lowering.measure(model.program(), inputs).and_then(|checked| {
                model.read.check(inputs, checked.ideal.as_ref().map_or(&checked.results, |ideal| &ideal.0))?;
                Ok(checked)
            });
            checked.with_context(|| format!("a pass is wrong on sample {index}; «dump-dir» shows each one"))
        };
        let checked = samples.values.iter().enumerate().map(check).collect::<Result<Vec<_>>>()?;
        let precision = precision::of(self.program().results(), &checked);
        Ok((checked.into_iter().map(|checked| checked.results).collect(), precision))
    }
}

impl Compiled {
    pub fn artifact(&self) -> &Artifact {
        &self.artifact
    }

    pub fn lowered(&self) -> &Lowered {
        &self.lowered
    }

    /// Simulates the kernel once for each sample. A wrong result is no error, but the report's [`Status`].
    ///
    /// Where the plugin says [where an executable keeps its inputs](Artifact::inputs), new ones need no compiler.
    pub fn run(&self, samples: &Samples, options: &RunOptions) -> Result<Report> {
        self.judge(samples, self.expect(samples, options)?, options)
    }

    /// As [`Self::run`], for the last time. The model's own weights are freed before the simulator needs memory.
    pub fn finish(mut self, samples: &Samples, options: &RunOptions) -> Result<Report> {
        let expected = self.expect(samples, options)?;
        if samples.values == self.held {
            (self.lowered.model, self.lowered.exact) = (None, None);
        }
        self.judge(samples, expected, options)
    }

    fn expect(&self, samples: &Samples, options: &RunOptions) -> Result<Option<Expected>> {
        let lowered = &self.lowered;
        lowered.session.check_simulator(&options.simulator)?;
        if !(self.is_checked && samples.values == self.held) {
            lowered.model().check(samples)?;
        }
        if !options.verify {
            return Ok(None);
        }
        let (results, precision) = lowered.reference(samples)?;
        let moved =
            lowered.exact.as_ref().map(|exact| exact.differences(lowered.program().results(), samples, &results));
        Ok(Some(Expected { approximation: moved.transpose()?.unwrap_or_default(), results, precision }))
    }

    fn judge(&self, samples: &Samples, expected: Option<Expected>, options: &RunOptions) -> Result<Report> {
        let Lowered { session, .. } = &self.lowered;
        let mut report = self.lowered.report(&self.artifact, samples);
        let (execution, readings) = self.execute(samples, options)?;
        report.record(execution, &readings);
        let Some(Expected { results, approximation, precision }) = expected else { return Ok(report) };
        let names = self.lowered.program().results().to_vec();
        let comparison = Comparison { names, expected: results, actual: readings.samples };
        report.mismatches = session.client.gate(&session.context(), &comparison)?.mismatches;
        (report.approximation, report.precision) = (approximation, precision);
        if let Some(mismatch) = report.mismatches.first() {
            report.status = Status::Mismatch;
            // A search that fails must not hide the mismatch that started it.
            match self.first_wrong_layer(samples, mismatch.sample, options) {
                Ok(layer) => report.first_wrong_layer = Some(layer),
                Err(error) => report.why_no_wrong_layer = Some(error.message),
            }
        } else if report.hazards.is_empty() {
            let has_moved = report.approximation.iter().any(|difference| difference.changed > 0);
            report.status =
                if has_moved || report.imprecision().is_some() { Status::Approximate } else { Status::Verified };
        }
        Ok(report)
    }

    /// The measurements are those of the first sample.
    fn execute(&self, samples: &Samples, options: &RunOptions) -> Result<(Execution, Readings)> {
        let (program, room) = (self.lowered.program(), self.held.len());
        if samples.values == self.held {
            return self.observe(program, room, self.artifact.clone(), options);
        }
        if self.artifact.inputs.is_empty() {
            return self.observe(program, samples.values.len(), self.lowered.executable(samples)?, options);
        }
        let mut runs = samples.values.chunks(room).map(|batch| {
            let (execution, mut readings) = self.observe(program, room, self.artifact.holding(batch), options)?;
            readings.samples.truncate(batch.len());
            Result::<_>::Ok((execution, readings))
        });
        let (mut execution, mut readings) = runs.next().expect("there is always a sample")?;
        for run in runs {
            let (Execution { mut hazards, .. }, Readings { samples, .. }) = run?;
            hazards.retain(|hazard| !execution.hazards.contains(hazard));
            execution.hazards.extend(hazards);
            readings.samples.extend(samples);
        }
        Ok((execution, readings))
    }

    /// Compiles and runs one sample again with every layer's result exposed, which asks nothing more of a plugin.
    fn first_wrong_layer(&self, samples: &Samples, sample: usize, options: &RunOptions) -> Result<WrongLayer> {
        ensure!(self.lowered.champion.is_none(), "a package's kernel does not show its layers");
        debug!("looking for the first wrong layer of sample {sample}");
        let inputs = samples.values.get(sample).context("the plugin's gate names a sample that does not exist")?;
        let (client, context) = (self.lowered.session.client, self.lowered.session.context());
        let job =
            Job { program: layers::exposed(self.lowered.program())?, samples: vec![inputs.clone()], kernel: None };
        let program = &job.program;
        let again = || self.observe(program, 1, client.compile(&context, &job)?, options);
        let (_, readings) = again().context("the run that exposes every layer failed")?;
        let (names, expected) = (program.results().to_vec(), vec![reference::run(program, inputs)]);
        let verdict = client.gate(&context, &Comparison { names, expected, actual: readings.samples })?;
        let wrong = program.commands().iter().find_map(|command| {
            let mismatch =
                verdict.mismatches.iter().find(|mismatch| command.results().any(|name| name == mismatch.tensor))?;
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
        options: &RunOptions,
    ) -> Result<(Execution, Readings)> {
        let Lowered { session, name, .. } = &self.lowered;
        let names = if artifact.console_names.is_empty() { program.results() } else { &artifact.console_names };
        let output =
            |(name, result): (&String, &String)| Output { name: name.clone(), ty: program.type_of(result).clone() };
        let outputs = names.iter().zip(program.results()).map(output).collect();

        debug!("running on {}", options.simulator);
        let mut console = Vec::new();
        let run = Run { artifact, simulator: options.simulator.clone(), timeline: options.timeline };
        let execution = session.supervise(name, &mut console, |context| session.client.run(context, &run))?;
        ensure!(execution.exit_status == 0, "the compiled program exited with status {}", execution.exit_status);
        let transcript = Transcript { console: console.into(), outputs, samples };
        Ok((execution, session.client.parse(&session.context(), &transcript)?))
    }
}
