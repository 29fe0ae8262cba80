//! Turns flags, and the files that they name, into the driver's options.

use crate::flags::{Common, Images, InputFile};
use crate::terminal::Terminal;
use crate::{files, usage};
use anyhow::{Result, ensure};
use merlin_driver::{CompileOptions, Compiler, Dumps, Input, Labels, LoadOptions, Lowered, RunOptions, Samples};
use merlin_driver::{Normalisation, Session, SessionOptions, Source};
use merlin_registry::{Places, Registry};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub fn registry() -> Result<Registry> {
    Ok(merlin_driver::registry(&Places::from_environment())?)
}

pub fn read_inputs(files: &[InputFile], images: &Images) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for file in files {
        files::note_read(&file.path);
        inputs.extend(Input::read_all(file.name.clone(), &file.path)?);
    }
    let (Images { mean, deviation }, mut has_image) = (images, false);
    for normalisation in inputs.iter_mut().flat_map(|input| &mut input.image) {
        (*normalisation, has_image) = (Normalisation { mean: mean.clone(), deviation: deviation.clone() }, true);
    }
    ensure!(
        has_image || mean.len() + deviation.len() == 0,
        "--mean and --std are for PNG and JPEG files, and no input is one"
    );
    Ok(inputs)
}

pub fn dumps_in(folder: PathBuf) -> Dumps {
    Arc::new(move |name, contents| {
        let path = folder.join(name);
        let made = path.parent().map_or(Ok(()), files::create_folder);
        made.and_then(|()| files::write(&path, contents)).map_err(usage::to_driver)
    })
}

impl Common {
    /// Also protects the files that the flags name, before anything is written.
    pub fn open(&self, terminal: &Arc<Terminal>) -> Result<Session> {
        let named = self.inputs.iter().map(|input| &input.path).chain([&self.program]).chain(&self.labels);
        named.for_each(|file| files::note_read(file));
        let (settings, timeout) = (self.settings.clone(), self.timeout);
        let options = SessionOptions { settings, timeout, compiler: self.compiler(), ..Default::default() };
        Ok(Session::open(&self.target, options, terminal.clone())?)
    }

    pub fn compiler(&self) -> Compiler {
        match &self.backend {
            None => Compiler::Home,
            Some(word) if word == Path::new("bundled") => Compiler::Bundled,
            Some(folder) => Compiler::Package(folder.clone()),
        }
    }

    pub fn compile_options(&self) -> CompileOptions {
        let Self { approximate, exact, require_offload, .. } = *self;
        CompileOptions { approximate, exact, require_offload, dumps: self.dump_dir.clone().map(dumps_in) }
    }

    pub fn run_options(&self, simulator: &str) -> RunOptions {
        RunOptions { simulator: simulator.into(), verify: !self.no_verify, timeline: self.exports.trace.is_some() }
    }

    /// The program, or its `--layer`, lowered for the target, with its samples and their labels.
    pub fn lower(&self, session: &Session, source: &Source) -> Result<(Lowered, Samples, Option<Labels>)> {
        let stored = Input::files_in(&self.program).into_iter().map(|path| InputFile { name: None, path });
        let files = if self.inputs.is_empty() { stored.collect() } else { self.inputs.clone() };
        let inputs = read_inputs(&files, &self.images)?;
        let (dimensions, needs_values) = (self.dimensions.clone(), self.save.is_some() || self.labels.is_some());
        let model = source.load(&LoadOptions { dimensions, needs_values, ..LoadOptions::fitting(&inputs) })?;
        let samples = model.bind(inputs)?;
        let labels = self.labels.as_ref().map(|file| Labels::new(Input::read(None, file)?, &model, &samples));
        let (labels, lowered) = (labels.transpose()?, session.lower(model, &self.compile_options())?);
        let (lowered, samples) = match &self.layer {
            Some(name) => lowered.layer(name, &samples)?,
            None => (lowered, samples),
        };
        Ok((lowered, samples, labels))
    }
}
