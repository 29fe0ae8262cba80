//! Finds homes, in the order in which they win.

use crate::site::is_home;
use crate::{Bundled, Error, Home, Origin, PATH_VARIABLE, Package, Places, Site, Trust, fetch};
use merlin_contracts::CONTRACT_FILE;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

/// Every home in sight. Of two with one name, the earlier wins.
#[derive(Clone, Debug)]
pub struct Registry {
    homes: Vec<Home>,
    broken: Vec<Broken>,
}

/// A fetched home whose contract cannot be read.
#[derive(Clone, Debug)]
pub struct Broken {
    pub folder: PathBuf,
    pub problem: String,
}

impl Registry {
    /// Searches the search path, the fetched homes, then the bundled ones.
    ///
    /// A contract on the search path that cannot be read is an error, since it may be the one that was meant to
    /// win. A fetched one stands in the way only of the target that its folder is named after.
    pub fn discover(places: &Places, bundled: &[Bundled]) -> Result<Self, Error> {
        let trust = Arc::new(Trust::new(places));
        let mut registry = Self { homes: Vec::new(), broken: Vec::new() };
        for entry in &places.search_path {
            registry.homes.extend(homes_at(entry, bundled, &trust)?);
        }
        registry.add_fetched(&places.fetched(), bundled, &trust)?;
        for &home in bundled {
            registry.homes.push(Home::open(Origin::Bundled(home), &trust)?);
        }
        Ok(registry)
    }

    fn add_fetched(&mut self, root: &Path, bundled: &[Bundled], trust: &Arc<Trust>) -> Result<(), Error> {
        // A champion's branch that was cloned by hand.
        let is_champion = |folder: &Path| Package::open(folder).is_ok_and(|it| folder.ends_with(it.manifest.target));
        let folders = root.is_dir().then(|| children(root, |folder| is_home(folder) || is_champion(folder)));
        let folders = folders.transpose().map_err(|error| Error::at(root, error))?.unwrap_or_default();
        let mut homes = Vec::new();
        for folder in folders {
            match Site::open(&folder, bundled).and_then(|site| Home::open(Origin::Fetched(site), trust)) {
                Ok(home) => homes.push(home),
                Err(error) => self.broken.push(Broken { folder, problem: error.to_string() }),
            }
        }
        // A copy set aside as `a-gemmini` must not win over `gemmini`.
        homes.sort_by_key(|home| home.origin.folder().is_some_and(|folder| !folder.ends_with(home.name())));
        self.homes.extend(homes);
        Ok(())
    }

    pub fn homes(&self) -> &[Home] {
        &self.homes
    }

    pub fn broken(&self) -> &[Broken] {
        &self.broken
    }

    pub fn resolve(&self, name: &str) -> Result<&Home, Error> {
        let home = self.first(name);
        let is_on_path = home.is_some_and(|home| matches!(home.origin, Origin::SearchPath(_)));
        if let Some(broken) = self.broken.iter().find(|broken| !is_on_path && broken.folder.ends_with(name)) {
            return Err(Error::Broken { problem: broken.problem.clone() });
        }
        home.ok_or_else(|| {
            let winners = self.homes.iter().filter(|home| self.hidden_by(home).is_none());
            Error::UnknownTarget { name: name.into(), known: winners.map(|home| home.name().into()).collect() }
        })
    }

    /// The earlier home that has the name of this one, which must come from [`Self::homes`].
    pub fn hidden_by(&self, home: &Home) -> Option<&Home> {
        self.first(home.name()).filter(|first| !std::ptr::eq(*first, home))
    }

    pub(crate) fn first(&self, name: &str) -> Option<&Home> {
        self.homes.iter().find(|home| home.name() == name)
    }
}

/// The home at `entry`, or else the homes directly inside it.
fn homes_at(entry: &Path, bundled: &[Bundled], trust: &Arc<Trust>) -> Result<Vec<Home>, Error> {
    let mut folders = if is_home(entry) {
        vec![entry.into()]
    } else {
        children(entry, is_home).map_err(|error| Error::at(entry, format!("{error}; correct {PATH_VARIABLE}")))?
    };
    if folders.is_empty() && Package::find(entry).is_some() {
        folders.push(entry.into());
    }
    let (mut homes, mut seen) = (Vec::new(), HashMap::new());
    for folder in folders {
        let home = Home::open(Origin::SearchPath(Site::open(&folder, bundled)?), trust)?;
        if let Some(first) = seen.insert(home.name().to_owned(), folder.clone()) {
            return Err(Error::Ambiguous { name: home.contract.name, first, second: folder });
        }
        homes.push(home);
    }
    if homes.is_empty() {
        tracing::warn!("{} is on {PATH_VARIABLE} but holds no home with a {CONTRACT_FILE}", entry.display());
    }
    Ok(homes)
}

fn children(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
    let mut folders = fs::read_dir(folder)?.map(|child| Ok(child?.path())).collect::<io::Result<Vec<_>>>()?;
    folders.retain(|folder| !fetch::is_scratch(folder) && is_wanted(folder));
    folders.sort();
    Ok(folders)
}
