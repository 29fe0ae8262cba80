//! A source that the target's plugin reads by itself, with no command buffer in between.

use super::Backend;
use crate::arguments::Common;
use crate::files;
use anyhow::{Context, Result};
use merlin_import::file;
use merlin_plugin::{Artifact, Claim, Source, Translation};
use std::fs;
use std::path::Path;
use tracing::debug;
use walkdir::WalkDir;

pub struct Claimed {
    pub source: Source,
    pub claim: Claim,
}

impl Claimed {
    /// `None` if the plugin neither claims anything of the user's program nor will import it.
    pub fn of(arguments: &Common, backend: &Backend) -> Result<Option<Self>> {
        let path = &arguments.program;
        if !files::is_one_of(path, &backend.description.claims) || path.is_dir() {
            return Ok(None);
        }
        let contents = file::read(path, file::TEXT_LIMIT).with_context(|| path.display().to_string())?.into();
        let source = Source { path: path.clone(), contents };
        let claim = backend.client.claim(&backend.context(), &source)?;
        let is_wanted = claim != Claim::default() || files::is_one_of(path, &backend.description.sources);
        Ok(is_wanted.then_some(Self { source, claim }))
    }

    pub fn translate(&self, kind: &str, arguments: &Common, backend: &Backend) -> Result<Artifact> {
        debug!("translating {} to {kind}", self.source.path.display());
        arguments.dump_dir.as_deref().map(files::create_folder).transpose()?;
        // The plugin writes in a folder of its own, so that its files pass the same guard as ours.
        let scratch = arguments.dump_dir.as_ref().map(|_| tempfile::tempdir()).transpose()?;
        let dump_folder = scratch.as_ref().map(|folder| folder.path().into());
        let request = Translation { source: self.source.clone(), kind: kind.into(), dump_folder };
        let artifact = backend.client.translate(&backend.context(), &request);
        let kept = scratch.iter().zip(&arguments.dump_dir).try_for_each(|(from, to)| copy_dumps(from.path(), to));
        kept.and(artifact.map_err(Into::into))
    }
}

fn copy_dumps(from: &Path, to: &Path) -> Result<()> {
    let mut dumps = Vec::new();
    for entry in WalkDir::new(from) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            files::create_folder(&copy)?;
        } else {
            dumps.push((copy, fs::read(entry.path())?));
        }
    }
    files::write_as(files::Naming::Derived, &dumps)
}
