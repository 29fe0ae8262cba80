//! The files that the user has said belong to a package: those in git's index, or those that were copied with it.

use git2::{FileMode, Repository};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Stands for git's index in a copy, which has none. Its paths are separated by NULs.
const LIST_FILE: &str = ".merlin/files";

/// The paths within `folder` that the repository tracks, or its submodules do.
pub(super) fn in_index(repository: &Repository, folder: &Path) -> Result<HashSet<PathBuf>, git2::Error> {
    let mut paths = HashSet::new();
    let Some(root) = repository.workdir() else { return Ok(paths) };
    for entry in repository.index()?.iter() {
        let file = root.join(OsStr::from_bytes(&entry.path));
        let Ok(path) = file.strip_prefix(folder) else { continue };
        paths.insert(path.into());
        if entry.mode == u32::from(FileMode::Commit) && !file.is_symlink() && file.join(".git").exists() {
            paths.extend(in_index(&Repository::open(&file)?, folder)?);
        }
    }
    Ok(paths)
}

pub(super) fn in_list(folder: &Path) -> Vec<PathBuf> {
    let listed = fs::read(folder.join(LIST_FILE)).unwrap_or_default();
    listed.split(|&byte| byte == 0).filter(|path| !path.is_empty()).map(|path| OsStr::from_bytes(path).into()).collect()
}

/// Makes these files of the package in `folder` count as tracked.
pub(super) fn list<'a>(folder: &Path, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
    let (file, paths) = (folder.join(LIST_FILE), Vec::from_iter(paths.map(|path| path.as_os_str().as_bytes())));
    fs::create_dir_all(file.parent().unwrap_or(folder))?;
    fs::write(file, paths.join(&0))
}
