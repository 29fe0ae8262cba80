//! A program's file, and what the target's plugin makes of it by itself.

use crate::error::{Context, Error, Result};
use crate::frontend::Dumps;
use crate::model::{LoadOptions, Model};
use crate::session::{Session, check_choice};
use merlin_import::{ImportError, file};
use merlin_plugin::{Artifact, Claim, Translation};
use merlin_upstream::Document;
use std::fs;
use std::path::{Path, PathBuf};
use tracing::debug;
use walkdir::WalkDir;

/// The kind of output that the host makes by itself: the program as it was imported.
pub const BUFFER: &str = "buffer";

/// A file or a capsule's folder that has not been imported yet.
pub struct Source {
    session: Session,
    path: PathBuf,
    /// The default, unless the plugin reads such files by itself.
    claim: Claim,
    /// Kept if the plugin will want it again.
    contents: Option<merlin_plugin::Source>,
}

impl Session {
    /// Reads an ONNX model, MLIR, a command buffer, a capsule, or a source in the plugin's own language.
    pub fn load(&self, path: &Path, options: &LoadOptions) -> Result<Model> {
        self.source(path)?.load(options)
    }

    /// Asks the plugin what it makes of a file, which may be a whole program and no model.
    pub fn source(&self, path: &Path) -> Result<Source> {
        self.frontend.note_read(path);
        let mut source = Source { session: self.clone(), path: path.into(), claim: Claim::default(), contents: None };
        if is_one_of(path, &self.description().claims) && !path.is_dir() {
            let contents = source.read(file::TEXT_LIMIT)?;
            source.claim = self.client.claim(&self.context(), &contents)?;
            let is_wanted = source.claim != Claim::default() || is_one_of(path, &self.description().sources);
            source.contents = is_wanted.then_some(contents);
        }
        Ok(source)
    }
}

impl Source {
    pub fn claim(&self) -> &Claim {
        &self.claim
    }

    /// Refuses a kind of output that cannot be made of this source.
    pub fn check_kind(&self, kind: &str) -> Result<()> {
        let description = self.session.description();
        let mut kinds = vec![description.artifact.clone()];
        if !self.claim.whole {
            kinds.extend([BUFFER.into()].into_iter().chain(description.emits.clone()));
        }
        let others: Vec<_> = self.claim.emits.iter().filter(|kind| !kinds.contains(kind)).cloned().collect();
        let what = if self.claim.whole { "whole-program output" } else { "kind of output" };
        check_choice(self.session.name(), what, kind, &[kinds, others].concat())
    }

    pub fn load(&self, options: &LoadOptions) -> Result<Model> {
        let (Self { session, path, .. }, place) = (self, self.place());
        if self.claim.whole {
            let cause = "a whole program has no inputs to vary and no results to gate; `merlin run` runs it";
            return Err(Error::refused(cause).context(place));
        }
        debug!("importing {place}");
        let buffer = if is_one_of(path, &session.description().sources) {
            let contents = self.contents.clone().map_or_else(|| self.read(file::BINARY_LIMIT), Ok)?;
            let text = session.client.import(&session.context(), &contents)?.program;
            let document = Document::from_json_detached(&text.json, &text.payloads);
            document.with_context(|| format!("the {} plugin broke in `import`", session.name()))?
        } else {
            let import = merlin_import::Options {
                input_shapes: options.input_shapes.clone(),
                images: options.images.clone(),
                dimensions: options.dimensions.clone(),
                llvm_directory: session.options.llvm_directory.clone(),
            };
            let read_yaml = |file: &Path| merlin_contracts::read_yaml(file).map_err(|it| ImportError::new(file, it));
            let loaded = merlin_import::load_with(path, &import, &read_yaml)?;
            loaded.files.iter().for_each(|file| session.frontend.note_read(file));
            loaded.buffer
        };
        Model::imported(place, buffer, options, self.claim.prints_results)
    }

    /// Has the plugin make a file straight from the source: one of [`Claim::emits`], or a whole program's executable.
    pub fn translate(&self, kind: &str, dumps: Option<&Dumps>) -> Result<Artifact> {
        debug!("translating {} to {kind}", self.place());
        let scratch = dumps.map(|_| tempfile::tempdir()).transpose()?;
        let dump_folder = scratch.as_ref().map(|folder| folder.path().into());
        let request = Translation { source: self.claimed()?.clone(), kind: kind.into(), dump_folder };
        let artifact = self.session.client.translate(&self.session.context(), &request);
        scratch.iter().zip(dumps).try_for_each(|(folder, dumps)| pass_on(folder.path(), dumps))?;
        Ok(artifact?)
    }

    pub(crate) fn claimed(&self) -> Result<&merlin_plugin::Source> {
        self.contents.as_ref().with_context(|| format!("{}: the plugin does not read this by itself", self.place()))
    }

    fn place(&self) -> String {
        self.path.display().to_string()
    }

    fn read(&self, limit: u64) -> Result<merlin_plugin::Source> {
        let contents = file::read(&self.path, limit).context(self.place())?.into();
        Ok(merlin_plugin::Source { path: self.path.clone(), contents })
    }
}

fn pass_on(folder: &Path, dumps: &Dumps) -> Result<()> {
    for entry in WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        if let (false, Ok(name)) = (entry.file_type().is_dir(), entry.path().strip_prefix(folder)) {
            dumps(name, &fs::read(entry.path())?)?;
        }
    }
    Ok(())
}

/// Whether a file has one of these extensions, in either case.
fn is_one_of(path: &Path, extensions: &[String]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}
