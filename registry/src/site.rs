//! Where a home on disk keeps its contract. Upstream's repositories use several layouts.

use crate::package::COMPILER_FOLDER;
use crate::{Bundled, Error, Package};
use merlin_contracts::{CONTRACT_FILE, Contract, FACTS_FILE, Folder, MANIFEST_FILE, OVERLAY_FILE, RESIDUAL_FILE};
use std::fs;
use std::path::{Path, PathBuf};

/// A fetch writes the target's name here for a clone that has no contract to give it.
pub(crate) const NAME_FILE: &str = ".git/merlin-target";

#[derive(Clone, Debug)]
pub struct Site {
    pub top: PathBuf,
    /// A bundled home's, if it has no contract.
    pub(crate) files: Folder,
}

impl Site {
    pub(crate) fn open(top: &Path, bundled: &[Bundled]) -> Result<Self, Error> {
        let files = data_folder(top).map_or_else(|| borrow(top, bundled), |folder| Ok(Folder::Home(folder)))?;
        Ok(Self { top: top.into(), files })
    }

    pub(crate) fn borrows_contract(&self) -> bool {
        matches!(self.files, Folder::Embedded(_))
    }
}

/// Whether the folder has a contract, or was fetched without one.
pub(crate) fn is_home(folder: &Path) -> bool {
    data_folder(folder).is_some() || folder.join(NAME_FILE).is_file()
}

fn data_folder(top: &Path) -> Option<PathBuf> {
    data_folders(top).find(|folder| folder.join(CONTRACT_FILE).is_file())
}

fn data_folders(top: &Path) -> impl Iterator<Item = PathBuf> {
    let folders = inner_folders(top.join(COMPILER_FOLDER).join(MANIFEST_FILE).is_file());
    folders.map(|inner| if inner.is_empty() { top.into() } else { top.join(inner) })
}

/// The folders that may hold `contracts/`, in the order in which they win.
pub(crate) fn inner_folders(has_compiler_package: bool) -> impl Iterator<Item = &'static str> {
    ["", "merlin-support"].into_iter().chain(has_compiler_package.then_some(COMPILER_FOLDER))
}

/// The files of the bundled home of the target that the package is for, or that was fetched.
fn borrow(top: &Path, bundled: &[Bundled]) -> Result<Folder, Error> {
    let contract = top.join(CONTRACT_FILE);
    let name = match Package::find(top) {
        Some(folder) => Package::open(&folder)?.manifest.target,
        None => fs::read_to_string(top.join(NAME_FILE)).map_err(|_| Error::at(&contract, "there is no such file"))?,
    };
    // These describe other hardware than the bundled contract does.
    let mut own = data_folders(top).flat_map(|data| [FACTS_FILE, OVERLAY_FILE, RESIDUAL_FILE].map(|it| data.join(it)));
    if let Some(file) = own.find(|file| file.exists()) {
        return Err(Error::at(&file, format!("it needs a {CONTRACT_FILE} beside it; see `merlin contract --help`")));
    }
    let is_named = |files: &Folder| files.parse(CONTRACT_FILE, Contract::from_yaml).is_ok_and(|it| it.name == name);
    let files = bundled.iter().map(|home| Folder::Embedded(home.files)).find(is_named);
    files.ok_or_else(|| Error::at(&contract, format!("there is no such file, and no bundled target is named {name:?}")))
}
