//! A source that the target's plugin reads by itself, with no command buffer in between.

use super::Backend;
use crate::arguments::Common;
use crate::files;
use anyhow::{Context, Result};
use merlin_import::file;
use merlin_plugin::{Artifact, Claim, Source, Translation};
use tracing::debug;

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
        let dump_folder = arguments.dump_dir.clone();
        dump_folder.as_deref().map(files::create_folder).transpose()?;
        let request = Translation { source: self.source.clone(), kind: kind.into(), dump_folder };
        Ok(backend.client.translate(&backend.context(), &request)?)
    }
}
