//! One target's home: its contract, its facts and the way to its plugin.

use crate::{Error, cargo, library};
use merlin_contracts::{CONTRACT_FILE, Contract, FACTS_FILE, Facts, NativePlugin};
use merlin_plugin::{Client, Target};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Debug)]
pub struct Home {
    pub contract: Contract,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// A folder that the user put on the search path.
    SearchPath(PathBuf),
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
    pub(crate) fn open(origin: Origin) -> Result<Self, Error> {
        let contract = origin.parse(CONTRACT_FILE, Contract::from_yaml)?;
        let contract = contract.ok_or_else(|| Error::at(&origin.path(CONTRACT_FILE), "no such file"))?;
        Ok(Self { contract, origin })
    }

    pub fn name(&self) -> &str {
        &self.contract.name
    }

    /// The home as its plugin sees it, before the user's settings are added.
    pub fn target(&self) -> Result<Target, Error> {
        let facts = self.origin.parse(FACTS_FILE, Facts::from_json)?;
        let unfit = |file| move |error| Error::at(&self.origin.path(file), error);
        Ok(Target {
            name: self.name().into(),
            home: self.origin.folder().map(Path::to_path_buf),
            contract: serde_json::to_value(&self.contract).map_err(unfit(CONTRACT_FILE))?,
            facts: serde_json::to_value(facts).map_err(unfit(FACTS_FILE))?,
            ..Target::default()
        })
    }

    /// Loads the plugin, building it first if it is source. This runs the home's code.
    pub fn connect(&self) -> Result<Client, Error> {
        let fault = |problem: String| Error::at(&self.origin.path(CONTRACT_FILE), problem);
        let folder = match &self.origin {
            Origin::Bundled(bundled) => return (bundled.connect)().map_err(|error| fault(error.message)),
            Origin::SearchPath(folder) => folder,
        };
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
    pub fn folder(&self) -> Option<&Path> {
        match self {
            Self::SearchPath(folder) => Some(folder),
            Self::Bundled(_) => None,
        }
    }

    /// What messages call one of the home's files.
    fn path(&self, file: &str) -> PathBuf {
        self.folder().unwrap_or(Path::new("<bundled>")).join(file)
    }

    /// `None` if the home has no such file.
    fn parse<T>(&self, file: &str, parser: fn(&str) -> Result<T, merlin_contracts::Error>) -> Result<Option<T>, Error> {
        let path = self.path(file);
        let text = match self {
            Self::Bundled(home) => home.files.iter().find(|(name, _)| *name == file).map(|(_, text)| text.to_string()),
            Self::SearchPath(_) if !path.exists() => None,
            Self::SearchPath(_) => Some(fs::read_to_string(&path).map_err(|error| Error::at(&path, error))?),
        };
        text.map(|text| parser(&text).map_err(|error| Error::at(&path, error))).transpose()
    }
}
