//! Lowers a model for a target, and has the plugin make files of it.

use crate::approximation::Exact;
use crate::champion::Champion;
use crate::error::{Context, Error, Result, bail};
use crate::frontend::Dumps;
use crate::inputs::Samples;
use crate::model::Model;
use crate::report::Report;
use crate::session::{Allowance, Session};
use crate::{layers, limits};
use merlin_buffer::passes;
use merlin_buffer::{Command, Verified};
use merlin_plugin::{Artifact, Emit, ErrorKind, ForeignKernel, Job, Placement};
use std::collections::HashMap;
use std::path::Path;
use tracing::debug;

#[derive(Clone, Default)]
pub struct CompileOptions {
    /// Allows passes that may move an 8-bit value by one step. A run then measures how far the results move.
    pub approximate: bool,
    /// Rounds floats just as the program says, even where the target could fuse roundings, or has only coarser ones.
    pub exact: bool,
    /// Fails if a matmul or convolution is left on the CPU.
    pub require_offload: bool,
    pub dumps: Option<Dumps>,
}

/// A model after the target's passes.
pub struct Lowered {
    pub(crate) session: Session,
    pub(crate) name: String,
    /// What lowering is checked against. It is let go where nothing more will be, since it may hold large weights.
    pub(crate) model: Option<Model>,
    pub(crate) lowering: passes::Lowered,
    pub(crate) champion: Option<Champion>,
    /// Present if the user allowed approximation.
    pub(crate) exact: Option<Exact>,
    options: CompileOptions,
    prints_results: bool,
}

impl Session {
    /// Runs the passes that the target asks for and the options allow.
    pub fn lower(&self, model: Model, options: &CompileOptions) -> Result<Lowered> {
        limits::check_room(limits::leaf_bytes(model.program(), 0), "lowering").context(model.name())?;
        let (mut steps, mut dumped) = (0, Ok(()));
        let mut dump = |step: &str, text: &dyn Fn() -> String| {
            if let (Some(keep), Ok(())) = (&options.dumps, &dumped) {
                dumped = keep(Path::new(&format!("{steps:02}-{step}.json")), text().as_bytes());
            }
            steps += 1;
        };
        dump("import", &|| model.to_json());
        let lowering = self.run_passes(
            model.name(),
            model.program(),
            Allowance { rounding: !options.exact, steps: options.approximate },
            &mut |step, program| {
                debug!("after {step}: {} commands", program.commands().len());
                dump(step, &|| program.buffer().to_json());
            },
        );
        let lowering = dumped.and(lowering)?;
        Ok(Lowered {
            session: self.clone(),
            name: model.name().into(),
            lowering,
            champion: Champion::choose(self)?,
            exact: options.approximate.then(|| Exact::new(self, &model, options.exact)),
            options: options.clone(),
            prints_results: model.prints_results,
            model: Some(model),
        })
    }
}

impl Lowered {
    pub fn program(&self) -> &Verified {
        &self.lowering.program
    }

    /// Only the rows of the report that have this name, and the inputs that the reference gives them on `samples`.
    pub fn layer(mut self, name: &str, samples: &Samples) -> Result<(Self, Samples)> {
        if let Some(champion) = &self.champion {
            return Err(champion.refuse("compiles whole programs, not the layers that «layer» names"));
        }
        self.model().check(samples)?;
        let program = layers::alone(self.program(), name)?;
        let values = samples.values.iter().map(|inputs| layers::inputs_of(&program, self.program(), inputs)).collect();
        self.exact = self.exact.map(|exact| exact.on(samples));
        self.model = Some(Model::new(&self.name, program.buffer().clone())?);
        self.lowering = passes::Lowered { program, stand_ins: HashMap::new(), ideal: None, ..self.lowering };
        Ok((self, Samples { values, ..samples.clone() }))
    }

    /// The target's executable, for a caller that will not run it. It needs less memory than [`Self::compile`].
    pub fn into_executable(mut self, samples: &Samples) -> Result<(Artifact, Report)> {
        self.model().check(samples)?;
        // A package compiles the model itself.
        self.model.take_if(|_| self.champion.is_none());
        self.exact = None;
        let artifact = self.executable(samples)?;
        let report = self.report(&artifact, samples);
        Ok((artifact, report))
    }

    /// A file of another `kind` that the target offers, such as `c`. The names of its symbols start with `prefix`.
    pub fn emit(&self, kind: &str, prefix: &str, samples: &Samples) -> Result<Artifact> {
        let request = |job| Emit { kind: kind.into(), prefix: prefix.into(), job };
        self.make(kind, samples, |job| self.session.client.emit(&self.session.context(), &request(job)))
    }

    /// Where each layer of an artifact runs.
    pub fn report(&self, artifact: &Artifact, samples: &Samples) -> Report {
        let mut report = Report::compiled(self.session.name(), &self.lowering, artifact, samples);
        report.outputs.iter_mut().for_each(|output| output.is_printed = self.prints_results);
        match &self.champion {
            Some(champion) => report.by_package(champion.identity.clone()),
            None => report,
        }
    }

    pub fn model(&self) -> &Model {
        self.model.as_ref().expect("only the last use lets the model go")
    }

    pub(crate) fn executable(&self, samples: &Samples) -> Result<Artifact> {
        let Self { session, .. } = self;
        self.make(&session.description().artifact, samples, |job| session.client.compile(&session.context(), &job))
    }

    fn make(
        &self,
        kind: &str,
        samples: &Samples,
        stage: impl FnOnce(Job) -> merlin_plugin::Result<Artifact>,
    ) -> Result<Artifact> {
        debug!("making {kind}");
        // Text takes several characters for each byte.
        let copies = if kind == self.session.description().artifact { 1 } else { 5 };
        limits::check_room(copies * limits::leaf_bytes(self.program(), samples.values.len()), "compiling")
            .context(&self.name)?;
        let kernel = self.champion.as_ref().map(|champion| self.foreign_kernel(champion, kind, samples)).transpose()?;
        let job = Job { program: self.program().clone(), samples: samples.values.clone(), kernel };
        let artifact = stage(job).map_err(|error| match (&self.champion, error.kind) {
            (Some(champion), _) => champion.unlinkable(&error),
            (_, ErrorKind::Refused) => Error::from(error).context(&self.name),
            _ => error.into(),
        })?;
        if self.options.require_offload
            && let Some((command, why)) = self.left_on_host(&artifact, |it| self.program().macs(it) > 0)
        {
            let layer = command.name().escape_debug();
            bail!("{}: {layer} would run on the CPU: {why}; drop «require-offload» to allow that", self.name);
        }
        Ok(artifact)
    }

    fn foreign_kernel(&self, champion: &Champion, kind: &str, samples: &Samples) -> Result<ForeignKernel> {
        if kind != self.session.description().artifact {
            return Err(champion.refuse(&format!("makes no {kind}, though «dump-dir» keeps its kernel")));
        }
        if self.options.require_offload {
            return Err(champion.refuse("does not say where each layer runs, so «require-offload» cannot be checked"));
        }
        champion.kernel(&self.session, self.model(), &samples.values, self.options.dumps.as_ref())
    }

    /// The first command that is `wanted` on the accelerator but is not there, and why.
    pub(crate) fn left_on_host<'a>(
        &'a self,
        artifact: &'a Artifact,
        wanted: impl Fn(&Command) -> bool,
    ) -> Option<(&'a Command, &'a str)> {
        let layers: HashMap<_, _> = artifact.layers.iter().map(|layer| (layer.command, layer)).collect();
        let mut commands = self.program().commands().iter().enumerate().filter(|(_, command)| wanted(command));
        let is_left = |index| layers.get(&index).is_none_or(|layer| layer.placement == Placement::Host);
        let (index, command) = commands.find(|&(index, _)| is_left(index))?;
        let reason = layers.get(&index).and_then(|layer| layer.reason.as_deref());
        Some((command, reason.unwrap_or("the plugin gives no reason")))
    }
}
