//! Finds homes, in the order in which they win.

use crate::{Bundled, Error, Home, Origin, PATH_VARIABLE};
use merlin_contracts::CONTRACT_FILE;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// Every home in sight. Of two with one name, the earlier wins.
#[derive(Clone, Debug)]
pub struct Registry {
    homes: Vec<Home>,
}

impl Registry {
    /// Searches the value of [`PATH_VARIABLE`], then the bundled homes.
    ///
    /// A contract that cannot be read is an error, since it may be the one that was meant to win.
    pub fn discover(search_path: &OsStr, bundled: &[Bundled]) -> Result<Self, Error> {
        let mut homes = Vec::new();
        for entry in env::split_paths(search_path).filter(|entry| !entry.as_os_str().is_empty()) {
            homes.extend(homes_at(&entry)?);
        }
        for &home in bundled {
            homes.push(Home::open(Origin::Bundled(home))?);
        }
        Ok(Self { homes })
    }

    pub fn homes(&self) -> &[Home] {
        &self.homes
    }

    pub fn resolve(&self, name: &str) -> Result<&Home, Error> {
        self.homes.iter().find(|home| home.name() == name).ok_or_else(|| {
            let winners = self.homes.iter().filter(|home| !self.is_shadowed(home));
            Error::UnknownTarget { name: name.into(), known: winners.map(|home| home.name().into()).collect() }
        })
    }

    /// Whether an earlier home has the name of this one, which must come from [`Self::homes`].
    pub fn is_shadowed(&self, home: &Home) -> bool {
        self.homes
            .iter()
            .take_while(|earlier| !std::ptr::eq(*earlier, home))
            .any(|earlier| earlier.name() == home.name())
    }
}

/// The home at `entry`, or else the homes directly inside it.
fn homes_at(entry: &Path) -> Result<Vec<Home>, Error> {
    let is_home = |folder: &Path| folder.join(CONTRACT_FILE).is_file();
    let mut folders = if is_home(entry) {
        vec![entry.into()]
    } else {
        children(entry).map_err(|error| Error::at(entry, format!("{error}; correct {PATH_VARIABLE}")))?
    };
    folders.retain(|folder| is_home(folder));
    folders.sort();
    let mut homes: Vec<Home> = Vec::new();
    for folder in &folders {
        let home = Home::open(Origin::SearchPath(folder.clone()))?;
        if let Some(first) = homes.iter().position(|other| other.name() == home.name()) {
            return Err(Error::Ambiguous {
                name: home.contract.name,
                first: folders[first].clone(),
                second: folder.clone(),
            });
        }
        homes.push(home);
    }
    if homes.is_empty() {
        tracing::warn!("{} is on {PATH_VARIABLE} but holds no home with a {CONTRACT_FILE}", entry.display());
    }
    Ok(homes)
}

fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|child| Ok(child?.path())).collect()
}
