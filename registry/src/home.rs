//! One target's home: its contract, its facts and the way to its plugin.

use crate::{Error, Site, Trust, cargo, library};
use merlin_contracts::{CONTRACT_FILE, Contract, FACTS_FILE, Facts, Folder, NativePlugin, PROVIDER_FILE, Provider};
use merlin_plugin::Client;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Home {
    pub contract: Contract,
    pub origin: Origin,
    trust: Arc<Trust>,
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// A folder that the user put on the search path.
    SearchPath(Site),
    /// A folder where fetched homes are kept, however it came to be there.
    Fetched(Site),
    Bundled(Bundled),
}

/// A home whose files are embedded in the program and whose plugin is linked in.
#[derive(Clone, Copy, Debug)]
pub struct Bundled {
    /// Each file's path within the home, and its text.
    pub files: &'static [(&'static str, &'static str)],
    pub connect: fn() -> merlin_plugin::Result<Client>,
}

impl Home {
    pub(crate) fn open(origin: Origin, trust: &Arc<Trust>) -> Result<Self, Error> {
        let contract = origin.files().parse(CONTRACT_FILE, Contract::from_yaml)?;
        let mut home = Self { contract, origin, trust: trust.clone() };
        if home.borrows_contract() {
            // That is a path within the bundled home.
            home.contract.native_plugin = None;
        }
        Ok(home)
    }

    /// Whether its folder has no contract, so that the bundled one serves.
    pub fn borrows_contract(&self) -> bool {
        self.origin.site().is_some_and(Site::borrows_contract)
    }

    pub fn name(&self) -> &str {
        &self.contract.name
    }

    pub fn facts(&self) -> Result<Option<Facts>, Error> {
        self.origin.parse(FACTS_FILE, Facts::from_json)
    }

    /// The name of the target that this one extends.
    pub(crate) fn base(&self) -> Result<Option<String>, Error> {
        let provider = self.origin.parse(PROVIDER_FILE, Provider::from_yaml)?;
        Ok(provider.and_then(|provider| provider.extends).map(|base| base.target))
    }

    /// Whether this user lets the home's code run.
    pub fn is_trusted(&self) -> bool {
        !matches!(&self.origin, Origin::Fetched(site) if !self.trust.covers(&site.top))
    }

    /// Call this before running anything that the home holds.
    pub fn require_trust(&self) -> Result<(), Error> {
        match self.origin.folder().filter(|_| !self.is_trusted()) {
            Some(folder) => Err(Error::Untrusted { name: self.name().into(), folder: folder.into() }),
            None => Ok(()),
        }
    }

    /// Loads the plugin, building it first if it is source. This runs the home's code, if it is trusted.
    pub fn connect(&self) -> Result<Client, Error> {
        let fault = |problem: String| Error::at(&self.origin.path(CONTRACT_FILE), problem);
        if let Origin::Bundled(bundled) = &self.origin {
            return (bundled.connect)().map_err(|error| fault(error.message));
        }
        self.require_trust()?;
        let folder = &self.origin.path("");
        let inside =
            |path: &Path| resolve_inside(folder, path).map_err(|why| fault(format!("native_plugin {path:?}: {why}")));
        match &self.contract.native_plugin {
            Some(NativePlugin::Library(file)) => library::load(&inside(file)?),
            Some(NativePlugin::Cargo(package)) => library::load(&cargo::build(&inside(package)?)?),
            None => Err(fault(
                "this home has no plugin; add `native_plugin: {library: FILE}` or `native_plugin: {cargo: DIR}`".into(),
            )),
        }
    }
}

/// Follows `..` and symbolic links, and refuses a path that ends up outside the home.
fn resolve_inside(home: &Path, path: &Path) -> io::Result<PathBuf> {
    let resolved = home.join(path).canonicalize()?;
    if resolved.starts_with(home.canonicalize()?) { Ok(resolved) } else { Err(io::Error::other("it leaves the home")) }
}

impl Origin {
    /// The top of the home, where a champion's package is sought.
    pub fn folder(&self) -> Option<&Path> {
        self.site().map(|site| site.top.as_path())
    }

    /// The data files. Their root holds `contracts/`, and the contract's paths are relative to it.
    pub fn files(&self) -> Folder {
        match self {
            Self::Bundled(home) => Folder::Embedded(home.files),
            Self::SearchPath(site) | Self::Fetched(site) => site.files.clone(),
        }
    }

    fn site(&self) -> Option<&Site> {
        match self {
            Self::SearchPath(site) | Self::Fetched(site) => Some(site),
            Self::Bundled(_) => None,
        }
    }

    /// What messages call one of the home's files.
    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.files().path(file)
    }

    /// `None` if the home has no such file.
    fn parse<T>(&self, file: &str, parser: fn(&str) -> Result<T, merlin_contracts::Error>) -> Result<Option<T>, Error> {
        let files = self.files();
        Ok(files.has(file).then(|| files.parse(file, parser)).transpose()?)
    }
}
