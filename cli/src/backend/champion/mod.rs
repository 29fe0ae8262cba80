//! Compiles through a champion: the package writes the kernel, and the target's plugin links it.

mod abi;
mod bind;
mod subject;

pub use subject::Subject;

use super::Backend;
use crate::arguments::Common;
use crate::certify::spelling::is_near;
use anyhow::{Context, Result, anyhow, bail, ensure};
use merlin_buffer::{CommandBuffer, Tensor, Verified};
use merlin_import::iface;
use merlin_plugin::ForeignKernel;
use merlin_registry::{Home, MANIFEST_FILE, Package, Products};
use serde::Serialize;
use std::path::Path;
use std::sync::Once;
use std::time::Duration;

const BUNDLED: &str = "bundled";
const INSTEAD: &str = "`--backend bundled` compiles without the package";

/// The package that compiles in place of the target's own backend.
pub struct Champion {
    package: Package,
    pub identity: Identity,
}

/// Says in a report whose code ran.
#[derive(Clone, Serialize)]
pub struct Identity {
    pub id: String,
    pub sha256: String,
}

impl Identity {
    fn of(package: &Package) -> Result<Self> {
        package.files()?.iter().for_each(|file| crate::files::note_read(file));
        Ok(Self { id: package.id().escape_debug().to_string(), sha256: package.digest()? })
    }
}

impl Champion {
    /// `None` if the target's plugin is to compile. This runs none of the package's code.
    pub fn choose(arguments: &Common, backend: &Backend) -> Result<Option<Self>> {
        let home = &backend.home;
        let Some(package) = package(arguments, home)? else { return Ok(None) };
        let (id, target) = (package.id().escape_debug().to_string(), &arguments.target);
        if package.manifest.commands.is_empty() {
            let mappings = package.manifest.extra.iter().filter(|(_, value)| value.is_mapping());
            if let Some(key) = mappings.filter_map(|(key, _)| key.as_str()).find(|key| is_near(key, "commands")) {
                bail!(
                    "{}: {key:?} is not read; did you mean `commands`?",
                    package.folder.join(MANIFEST_FILE).display()
                );
            }
            // Once, however many cases a gate compiles.
            static NOTICE: Once = Once::new();
            if !is_whole_home(&package, home) {
                let instead = if has_own_plugin(home) { "the home's plugin" } else { "the bundled backend" };
                let notice = format!("package {id} has no commands, so {instead} compiles");
                NOTICE.call_once(|| backend.context().host.log(tracing::Level::WARN, &notice));
            }
            return Ok(None);
        }
        if arguments.backend.is_none() {
            home.require_trust().map_err(|error| anyhow!("package {id}: {error}; {INSTEAD}"))?;
        }
        ensure!(package.manifest.target == *target, "package {id} is for {:?}; {INSTEAD}", package.manifest.target);
        ensure!(backend.description.links_kernels, "the {target} plugin cannot link package {id}'s kernels; {INSTEAD}");
        Ok(Some(Self { identity: Identity::of(&package)?, package }))
    }

    /// Refuses what only the target's own backend can do.
    pub fn refuse(&self, what: &str) -> anyhow::Error {
        merlin_plugin::Error::refused(format!("package {} {what}; {INSTEAD}", self.identity.id)).into()
    }

    pub fn unlinkable(&self, error: &merlin_plugin::Error) -> anyhow::Error {
        let error = error.to_string();
        anyhow!(
            "cannot link package {}'s kernel: {}\n--dump-dir keeps it, and {INSTEAD}",
            self.identity.id,
            error.trim()
        )
    }

    pub fn kernel(
        &self,
        arguments: &Common,
        backend: &Backend,
        program: &Verified,
        samples: &[Vec<Tensor>],
    ) -> Result<ForeignKernel> {
        let (file, id) = (arguments.program.display(), &self.identity.id);
        let text = iface::print(program, &arguments.target)
            .map_err(|error| self.refuse("reads nothing else").context(format!("{file}: {error}")))?;
        if let Some(folder) = &arguments.dump_dir {
            crate::files::write(&folder.join("package-input.mlir"), text.as_bytes())?;
        }
        let (command_buffer, source) = self.run(&text, arguments.timeout).with_context(|| file.to_string())?;
        if let Some(folder) = &arguments.dump_dir {
            crate::files::write(&folder.join("package-buffer.json"), command_buffer.as_bytes())?;
            crate::files::write(&folder.join("package-kernel.mlir"), source.as_bytes())?;
        }
        let bind = || {
            let interface = iface::import(Path::new("package-input.mlir"), &text)?.verify()?;
            let emitted = CommandBuffer::from_json(&command_buffer).context("its command buffer")?;
            let harness = &backend.context().target.contract["harness_abi"];
            let entry = entry_symbol(harness["entry_symbol"].as_str(), &arguments.target)?;
            let call = abi::call(harness, &interface, &emitted)?;
            bind::Binder { program, samples, emitted: &emitted }.kernel(source, entry, &call)
        };
        bind().map_err(|error| anyhow!("{file}: package {id}: {error:#}; {INSTEAD}"))
    }

    /// The package's command buffer and its kernel.
    fn run(&self, interface: &str, limit: Duration) -> Result<(String, String)> {
        let products = self.package.build(limit).and_then(|()| self.package.compile(interface, limit));
        match products {
            Ok(Products::Kernel { command_buffer, artifact }) => Ok((command_buffer, artifact)),
            Ok(Products::Declined { reason }) => Err(self.refuse(&format!("declines it: {}", reason.escape_debug()))),
            Err(error) => bail!("{error}\n{INSTEAD}; --timeout sets each command's time limit"),
        }
    }
}

pub fn wants_bundled(arguments: &Common) -> bool {
    arguments.backend.as_deref() == Some(Path::new(BUNDLED))
}

/// The package that `--backend` names, or else the home's.
pub fn package(arguments: &Common, home: &Home) -> Result<Option<Package>> {
    let own = home.origin.folder().filter(|folder| Package::find(folder).is_some());
    Ok(match (&arguments.backend, own) {
        (Some(_), _) if wants_bundled(arguments) => None,
        (Some(folder), _) => Some(Package::open(folder).context("--backend takes `bundled` or a package's folder")?),
        (None, own) => own.map(Package::open).transpose().map_err(|error| anyhow!("{error}; {INSTEAD}"))?,
    })
}

fn has_own_plugin(home: &Home) -> bool {
    home.origin.folder().is_some() && home.contract.native_plugin.is_some()
}

fn is_whole_home(package: &Package, home: &Home) -> bool {
    let folder = home.origin.folder().and_then(|folder| folder.canonicalize().ok());
    has_own_plugin(home) && folder.as_ref() == Some(&package.folder)
}

fn entry_symbol(declared: Option<&str>, target: &str) -> Result<String> {
    let entry = declared.map_or_else(|| format!("{target}_kernel"), String::from);
    let is_identifier = entry.starts_with(|c: char| !c.is_ascii_digit())
        && entry.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
    ensure!(is_identifier, "{entry:?} cannot name a kernel; set `harness_abi.entry_symbol` in the contract");
    Ok(entry)
}
