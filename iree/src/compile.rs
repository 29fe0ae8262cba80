//! Has `iree-compile` write out its executables, offers each to the hook, and compiles again with the replacements.
//!
//! IREE can call a hook by itself, but then hides what it says, and skips it under some execution models.

use crate::flags;
use crate::hook::{Hook, Linkage, Offer};
use crate::tools::{self, COMPILER, IMPORTER};
use anyhow::{Context, Result, bail};
use merlin_driver::Error;
use merlin_plugin::Metrics;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use tracing::debug;

#[derive(Clone, Default)]
pub struct Options {
    /// For `iree-compile`.
    pub flags: Vec<String>,
    /// Keeps IREE's own dispatches, even where the hook would take the whole model as one.
    pub keep_dispatches: bool,
}

/// A compiled module, and what became of each of its executables.
pub struct Module {
    pub contents: Vec<u8>,
    pub offers: Vec<Offer>,
    /// The line that declares each public function.
    pub(crate) functions: Vec<String>,
}

/// One model on its way through IREE.
pub(crate) struct Build {
    pub folder: TempDir,
    source: PathBuf,
    flags: Vec<String>,
    linkage: Linkage,
}

/// Compiles an MLIR or ONNX file for bare-metal RISC-V.
pub fn compile(hook: &Hook, model: &Path, options: &Options) -> Result<Module> {
    Build::new(model, options, Linkage::InModule)?.with(hook, options)
}

impl Module {
    /// Sums over every call of every executable.
    pub fn metrics(&self) -> Metrics {
        let mut totals = Metrics::from([("macs".into(), 0), ("macs_on_accelerator".into(), 0)]);
        for Offer { metrics, calls, .. } in &self.offers {
            metrics.iter().for_each(|(name, count)| *totals.entry(name.clone()).or_default() += count * calls);
        }
        totals
    }
}

impl Build {
    pub fn new(model: &Path, options: &Options, linkage: Linkage) -> Result<Self> {
        let (flags, folder) = (flags::merged(&options.flags, linkage)?, tempfile::tempdir()?);
        let (place, kind) = (model.display(), model.extension().unwrap_or_default().to_ascii_lowercase());
        fs::metadata(model).with_context(|| place.to_string())?;
        tools::check_compiler()?;
        let (model, imported) = (std::path::absolute(model)?, folder.path().join("model.mlir"));
        let source = match kind.to_str() {
            Some("onnx") => {
                let importing = tools::succeed(IMPORTER, tools::command(IMPORTER)?.arg(model).arg("-o").arg(&imported));
                importing.map(|_| imported).with_context(|| place.to_string())?
            }
            // MLIR's own parser stops at a byte order mark.
            Some("mlir") => match fs::read(&model)?.strip_prefix("\u{feff}".as_bytes()) {
                Some(text) => fs::write(&imported, text).map(|()| imported)?,
                None => model,
            },
            Some("mlirbc") => model,
            _ => bail!(Error::usage(format!("{place}: IREE takes an .onnx, .mlir or .mlirbc file"))),
        };
        Ok(Self { folder, source, flags, linkage })
    }

    /// One dispatch for the whole model is by far the fastest, since layouts and fusions then span its layers.
    pub fn with(&self, hook: &Hook, options: &Options) -> Result<Module> {
        if !options.keep_dispatches {
            match self.joined(hook) {
                Ok(module) => return Ok(module),
                Err(cause) => debug!("keeping IREE's dispatches: {cause:#}"),
            }
        }
        let (offers, functions) = self.offer_all(hook, &self.source, &self.flags)?;
        Ok(Module { contents: self.link(&self.source, &self.flags, &offers)?, offers, functions })
    }

    /// The module as IREE alone compiles it.
    pub fn stock(&self) -> Result<Vec<u8>> {
        self.link(&self.source, &self.flags, &[])
    }

    /// IREE's global optimisations come first, because they turn a quantised model's products into integer ones.
    fn joined(&self, hook: &Hook) -> Result<Module> {
        let optimised =
            self.invoke(&self.source, &self.flags, &["--compile-to=global-optimization".into()], "optimised.mlir")?;
        let flags = flags::joining(&self.flags);
        let (offers, functions) = self.offer_all(hook, &optimised, &flags)?;
        if let Some(cause) = offers.iter().find_map(|offer| offer.declined.as_ref()) {
            bail!("{cause}");
        }
        Ok(Module { contents: self.link(&optimised, &flags, &offers)?, offers, functions })
    }

    fn offer_all(&self, hook: &Hook, source: &Path, flags: &[String]) -> Result<(Vec<Offer>, Vec<String>)> {
        let sources = tempfile::tempdir_in(&self.folder)?;
        let more =
            ["--compile-to=executable-sources".into(), with_path("--iree-hal-dump-executable-sources-to=", &sources)];
        let module = fs::read_to_string(self.invoke(source, flags, &more, "sources.mlir")?)?;
        let mut offers = Vec::new();
        for file in fs::read_dir(&sources)? {
            let mut offer = hook.offer_as(&fs::read_to_string(file?.path())?, self.linkage);
            let calls = |symbol: String| {
                module.lines().filter(|line| line.contains(".dispatch") && line.contains(&symbol)).count()
            };
            offer.calls = (calls(format!("@{}::", offer.name)) + calls(format!("@\"{}\"::", offer.name))).max(1) as u64;
            offers.push(offer);
        }
        // Names differ only in the number at their end.
        offers.sort_by_key(|offer| (offer.name.len(), offer.name.clone()));
        let functions = module.lines().filter_map(|line| line.trim_start().strip_prefix("util.func public @"));
        Ok((offers, functions.map(Into::into).collect()))
    }

    fn link(&self, source: &Path, flags: &[String], offers: &[Offer]) -> Result<Vec<u8>> {
        let replacements = tempfile::tempdir_in(&self.folder)?;
        let mut more = Vec::new();
        for (number, Offer { name, replacement, .. }) in offers.iter().enumerate() {
            let (Some(text), file) = (replacement, replacements.path().join(format!("{number}.mlir"))) else {
                continue;
            };
            fs::write(&file, text)?;
            more.push(with_path(&format!("--iree-hal-substitute-executable-source={name}="), file));
        }
        Ok(fs::read(self.invoke(source, flags, &more, "module.vmfb")?)?)
    }

    fn invoke(&self, source: &Path, flags: &[String], more: &[OsString], output: &str) -> Result<PathBuf> {
        let (mut command, output) = (tools::command(COMPILER)?, self.folder.path().join(output));
        command.env("TMPDIR", self.folder.path()).arg(source).args(flags).args(more).arg("-o").arg(&output);
        tools::succeed(COMPILER, &mut command).map(|_| output)
    }
}

pub(crate) fn with_path(flag: &str, path: impl AsRef<Path>) -> OsString {
    OsString::from_iter([flag.as_ref(), path.as_ref().as_os_str()])
}
