//! The way through: import, lower and compile here; run, parse and gate in [`run`].

pub mod approximation;
pub mod inputs;
mod layers;
mod run;

use crate::arguments::Common;
use crate::backend::champion::Champion;
use crate::backend::{Backend, Claimed};
use crate::labels::Labels;
use crate::report::Report;
use crate::{files, limits};
use anyhow::{Context, Result, anyhow, bail};
use approximation::Exact;
use inputs::{Samples, Supplied};
use merlin_buffer::passes::{self, Lowered, Pass};
use merlin_buffer::{Command, Verified};
use merlin_contracts::{CONTRACT_FILE, FACTS_FILE, RESIDUAL_FILE};
use merlin_import::{ImportError, Options, file};
use merlin_plugin::{Artifact, Emit, ErrorKind, ForeignKernel, Job, Placement, Source};
use std::collections::HashMap;
use std::path::Path;
use tracing::debug;

/// A program that is imported, bound to its inputs and lowered for one target.
pub struct Pipeline<'a> {
    arguments: &'a Common,
    backend: &'a Backend<'a>,
    pub imported: Verified,
    pub lowered: Lowered,
    pub samples: Samples,
    pub champion: Option<Champion>,
    /// Present if the user allowed approximation.
    exact: Option<Exact>,
    /// Why the program has no result on the samples, if it has none.
    violation: Option<String>,
    labels: Option<Labels>,
    prints_results: bool,
}

impl<'a> Pipeline<'a> {
    pub fn prepare(arguments: &'a Common, backend: &'a Backend, claimed: Option<&Claimed>) -> Result<Self> {
        if claimed.is_some_and(|claimed| claimed.claim.whole) {
            let cause = "a whole program has no inputs to vary and no results to gate; `merlin run` runs it";
            return Err(merlin_plugin::Error::refused(format!("{}: {cause}", arguments.program.display())).into());
        }
        arguments.note_reads();
        let home = backend.home.origin.files();
        [CONTRACT_FILE, RESIDUAL_FILE, FACTS_FILE].iter().for_each(|file| files::note_read(&home.path(file)));
        let supplied = Supplied::read(&arguments.inputs)?;
        let mut imported = import(arguments, backend, claimed, &supplied)?;
        let fits =
            |count| limits::check_memory(&imported, count).with_context(|| arguments.program.display().to_string());
        // Binding generates the inputs that have no file, and only then is the number of samples known.
        fits(1)?;
        let mut samples = supplied.bind(&imported)?;
        fits(samples.values.len())?;
        let violation = samples.check(&imported).err().map(|error| format!("{}: {error}", arguments.program.display()));
        let passes = passes_for(backend, arguments)?;
        let mut lowered = lower(&imported, &passes, arguments.dump_dir.as_deref())?;
        let exact = arguments.approximate.then(|| Exact::new(&imported, &passes, &samples.values));
        let champion = Champion::choose(arguments, backend)?;
        if let Some(name) = &arguments.layer {
            if let Some(champion) = &champion {
                return Err(champion.refuse("compiles whole programs, not the layers that --layer names"));
            }
            imported = layers::alone(&lowered.program, name)?;
            for inputs in &mut samples.values {
                *inputs = layers::inputs_of(&imported, &lowered.program, inputs);
            }
            lowered = Lowered { program: imported.clone(), stand_ins: Default::default(), inexact: lowered.inexact };
        }
        let labels = arguments.labels.as_deref().map(|path| Labels::read(path, &imported, samples.values.len()));
        let (labels, prints_results) = (labels.transpose()?, claimed.is_some_and(|it| it.claim.prints_results));
        Ok(Self { arguments, backend, imported, lowered, samples, champion, exact, violation, labels, prints_results })
    }

    /// Makes the target's executable.
    pub fn compile(&self) -> Result<Artifact> {
        // The executable holds its inputs, and cannot stop where the program would.
        self.violation.iter().try_for_each(|violation| Err(anyhow!("{violation}")))?;
        self.make(&self.backend.description.artifact, |job| self.backend.client.compile(&self.backend.context(), &job))
    }

    /// Makes a file of another `kind` that the target offers.
    pub fn emit(&self, kind: &str, prefix: &str) -> Result<Artifact> {
        let request = |job| Emit { kind: kind.into(), prefix: prefix.into(), job };
        self.make(kind, |job| self.backend.client.emit(&self.backend.context(), &request(job)))
    }

    fn make(&self, kind: &str, stage: impl FnOnce(Job) -> merlin_plugin::Result<Artifact>) -> Result<Artifact> {
        debug!("making {kind}");
        let kernel = self.champion.as_ref().map(|champion| self.foreign_kernel(champion, kind)).transpose()?;
        let job = Job { program: self.lowered.program.clone(), samples: self.samples.values.clone(), kernel };
        let artifact = stage(job).map_err(|error| match (&self.champion, error.kind) {
            (Some(champion), _) => champion.unlinkable(&error),
            (_, ErrorKind::Refused) => anyhow!(error).context(self.arguments.program.display().to_string()),
            _ => error.into(),
        })?;
        if self.arguments.require_offload
            && let Some((command, why)) = self.left_on_host(&artifact, |it| self.lowered.program.macs(it) > 0)
        {
            let (file, name) = (self.arguments.program.display(), command.name().escape_debug());
            bail!("{file}: {name} would run on the CPU: {why}; drop --require-offload to allow that");
        }
        Ok(artifact)
    }

    pub fn report(&self, artifact: &Artifact) -> Report {
        let mut report = Report::compiled(&self.arguments.target, &self.lowered, artifact, &self.samples);
        report.outputs.iter_mut().for_each(|output| output.is_printed = self.prints_results);
        match &self.champion {
            Some(champion) => report.by_package(champion.identity.clone()),
            None => report.with_advice(self.arguments, &self.lowered.program),
        }
    }

    fn foreign_kernel(&self, champion: &Champion, kind: &str) -> Result<ForeignKernel> {
        if kind != self.backend.description.artifact {
            return Err(champion.refuse(&format!("makes no {kind}, though --dump-dir keeps its kernel")));
        }
        if self.arguments.require_offload {
            return Err(champion.refuse("does not say where each layer runs, so --require-offload cannot be checked"));
        }
        champion.kernel(self.arguments, self.backend, &self.imported, &self.samples.values)
    }

    /// The first command that is `wanted` on the accelerator but is not there, and why.
    pub fn left_on_host<'b>(
        &'b self,
        artifact: &'b Artifact,
        wanted: impl Fn(&Command) -> bool,
    ) -> Option<(&'b Command, &'b str)> {
        let layers: HashMap<_, _> = artifact.layers.iter().map(|layer| (layer.command, layer)).collect();
        let mut commands = self.lowered.program.commands().iter().enumerate().filter(|(_, command)| wanted(command));
        let is_left = |index| layers.get(&index).is_none_or(|layer| layer.placement == Placement::Host);
        let (index, command) = commands.find(|&(index, _)| is_left(index))?;
        let reason = layers.get(&index).and_then(|layer| layer.reason.as_deref());
        Some((command, reason.unwrap_or("the plugin gives no reason")))
    }
}

fn import(arguments: &Common, backend: &Backend, claimed: Option<&Claimed>, supplied: &Supplied) -> Result<Verified> {
    let path = &arguments.program;
    let place = || path.display().to_string();
    debug!("importing {}", place());
    let mut buffer = if files::is_one_of(path, &backend.description.sources) {
        let read = || file::read(path, file::BINARY_LIMIT).with_context(place).map(Into::into);
        let contents = claimed.map_or_else(read, |claimed| Ok(claimed.source.contents.clone()))?;
        backend.client.import(&backend.context(), &Source { path: path.clone(), contents })?.program.into_buffer()
    } else {
        let options = Options {
            input_shapes: supplied.shapes(),
            dimensions: arguments.dimensions.clone(),
            llvm_directory: backend.context().target.llvm_directory.clone(),
        };
        let read_yaml = |file: &Path| merlin_contracts::read_yaml(file).map_err(|error| ImportError::new(file, error));
        let loaded = merlin_import::load_with(path, &options, &read_yaml)?;
        loaded.files.iter().for_each(|file| files::note_read(file));
        loaded.buffer
    };
    if arguments.save.is_some() || arguments.labels.is_some() {
        // A digest can be neither saved as values nor scored.
        buffer.params.console_value_cap = None;
    }
    buffer.verify().with_context(place)
}

/// Those of the target's passes that the user allows.
fn passes_for(backend: &Backend, arguments: &Common) -> Result<Vec<Pass>> {
    let known = |name: &String| name.parse().context("the target's plugin wants a pass that this merlin lacks");
    let mut wanted: Vec<Pass> = backend.description.passes.iter().map(known).collect::<Result<_>>()?;
    wanted
        .retain(|pass| if pass.moves_integers() { arguments.approximate } else { pass.is_exact() || !arguments.exact });
    Ok(wanted)
}

fn lower(imported: &Verified, wanted: &[Pass], dump_folder: Option<&Path>) -> Result<Lowered> {
    dump_folder.map(files::create_folder).transpose()?;
    let mut dumps = Vec::new();
    let mut observe = |step: &str, program: &Verified| {
        debug!("after {step}: {} commands", program.commands().len());
        let file = dump_folder.map(|folder| folder.join(format!("{:02}-{step}.json", dumps.len())));
        dumps.extend(file.map(|file| files::write(&file, program.buffer().to_json().as_bytes())));
    };
    observe("import", imported);
    let lowered = passes::lower(imported, wanted, &mut observe)?;
    dumps.into_iter().collect::<Result<()>>()?;
    Ok(lowered)
}
