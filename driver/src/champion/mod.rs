//! Compiles through a champion: the package writes the kernel, and the target's plugin links it.

mod abi;
mod bind;
mod subject;

pub use subject::Subject;

use crate::error::{Context, Result, bail, ensure, failure};
use crate::frontend::Dumps;
use crate::model::Model;
use crate::session::{Compiler, Session, WITHOUT_PACKAGE as INSTEAD};
use crate::spelling::is_near;
use merlin_buffer::Tensor;
use merlin_import::iface;
use merlin_plugin::ForeignKernel;
use merlin_registry::{Home, MANIFEST_FILE, Package, Products};
use merlin_upstream::Document;
use serde::Serialize;
use std::path::Path;
use std::sync::Once;
use std::time::Duration;

/// The package that compiles in place of the target's own backend.
pub struct Champion {
    package: Package,
    pub identity: Identity,
}

/// Says in a report whose code ran.
#[derive(Clone, Debug, Serialize)]
pub struct Identity {
    pub id: String,
    pub sha256: String,
}

impl Identity {
    fn of(package: &Package, session: &Session) -> Result<Self> {
        package.files()?.iter().for_each(|file| session.frontend.note_read(file));
        Ok(Self { id: package.id().escape_debug().to_string(), sha256: package.digest()? })
    }
}

impl Champion {
    /// `None` if the target's plugin is to compile. This runs none of the package's code.
    pub fn choose(session: &Session) -> Result<Option<Self>> {
        let (home, compiler) = (&session.home, &session.options.compiler);
        let Some(package) = compiler.package(home)? else { return Ok(None) };
        let (id, target) = (package.id().escape_debug().to_string(), session.name());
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
                NOTICE.call_once(|| session.frontend.log(tracing::Level::WARN, &notice));
            }
            return Ok(None);
        }
        if *compiler == Compiler::Home {
            home.require_trust().map_err(|error| failure!("package {id}: {error}; {INSTEAD}"))?;
        }
        ensure!(package.manifest.target == target, "package {id} is for {:?}; {INSTEAD}", package.manifest.target);
        ensure!(
            session.description().links_kernels,
            "the {target} plugin cannot link package {id}'s kernels; {INSTEAD}"
        );
        Ok(Some(Self { identity: Identity::of(&package, session)?, package }))
    }

    /// Refuses what only the target's own backend can do.
    pub fn refuse(&self, what: &str) -> crate::Error {
        crate::Error::refused(format!("package {} {what}; {INSTEAD}", self.identity.id))
    }

    pub fn unlinkable(&self, error: &merlin_plugin::Error) -> crate::Error {
        let error = error.to_string();
        failure!(
            "cannot link package {}'s kernel: {}\n«dump-dir» keeps it, and {INSTEAD}",
            self.identity.id,
            error.trim()
        )
    }

    pub fn kernel(
        &self,
        session: &Session,
        model: &Model,
        samples: &[Vec<Tensor>],
        dumps: Option<&Dumps>,
    ) -> Result<ForeignKernel> {
        let (file, id, program) = (model.name(), &self.identity.id, &*model.read);
        let dump = |name: &str, text: &str| dumps.map_or(Ok(()), |keep| keep(Path::new(name), text.as_bytes()));
        let text = iface::print(program, session.name())
            .map_err(|error| self.refuse("reads nothing else").context(format!("{file}: {error}")))?;
        dump("package-input.mlir", &text)?;
        let (command_buffer, source) = self.run(&text, session.options.timeout).context(file)?;
        dump("package-buffer.json", &command_buffer)?;
        dump("package-kernel.mlir", &source)?;
        let bind = || {
            let interface = iface::import(Path::new("package-input.mlir"), &text)?.verify()?;
            let emitted = Document::from_json(&command_buffer).context("its command buffer")?;
            let harness = &session.target().contract["harness_abi"];
            let entry = entry_symbol(harness["entry_symbol"].as_str(), session.name())?;
            let call = abi::call(harness, interface.lowered(), &emitted)?;
            bind::Binder { program, samples, emitted: &emitted }.kernel(source, entry, &call)
        };
        bind().map_err(|error| failure!("{file}: package {id}: {error}; {INSTEAD}"))
    }

    /// The package's command buffer and its kernel.
    fn run(&self, interface: &str, limit: Duration) -> Result<(String, String)> {
        let products = self.package.build(limit).and_then(|()| self.package.compile(interface, limit));
        match products {
            Ok(Products::Kernel { command_buffer, artifact }) => Ok((command_buffer, artifact)),
            Ok(Products::Declined { reason }) => Err(self.refuse(&format!("declines it: {}", reason.escape_debug()))),
            Err(error) => bail!("{error}\n{INSTEAD}; «timeout» sets each command's time limit"),
        }
    }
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
