//! Remembers which homes this user lets run code.
//!
//! A trusted folder holds a random mark, and the user's state folder holds a record, named after the mark, of the
//! folder's path. So a copy elsewhere is not trusted, and neither is another folder that takes the same path.

use crate::{Error, Places};
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

const MARK_DIGITS: usize = 32;

#[derive(Debug)]
pub struct Trust {
    records: Option<PathBuf>,
    fetched: PathBuf,
    /// The folders in `fetched` of which the repository around them tracks a file.
    tracked: OnceLock<BTreeSet<Vec<u8>>>,
}

/// How a home came to be trusted.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Grant {
    Fetched,
    Explicit,
}

impl Trust {
    pub fn new(places: &Places) -> Self {
        let records = places.state.as_ref().map(|state| state.join("trusted"));
        Self { records, fetched: places.fetched(), tracked: OnceLock::new() }
    }

    pub fn covers(&self, folder: &Path) -> bool {
        let Some(record) = self.record_file(folder).and_then(|file| fs::read(file).ok()) else { return false };
        let Ok(path) = folder.canonicalize() else { return false };
        record == entry(Grant::Explicit, &path) || record == entry(Grant::Fetched, &path) && !self.is_tracked(folder)
    }

    pub fn grant(&self, folder: &Path) -> Result<(), Error> {
        let path = folder.canonicalize().map_err(|error| Error::at(folder, error))?;
        self.revoke(folder)?;
        self.record(folder, &path, Grant::Explicit)
    }

    pub fn revoke(&self, folder: &Path) -> Result<(), Error> {
        // A copy carries the mark of its original, whose record must stay.
        let is_ours = |file: &PathBuf| {
            let (Ok(record), Ok(path)) = (fs::read(file), folder.canonicalize()) else { return false };
            [Grant::Fetched, Grant::Explicit].iter().any(|&grant| record == entry(grant, &path))
        };
        let Some(file) = self.record_file(folder).filter(is_ours) else { return Ok(()) };
        fs::remove_file(&file).map_err(|error| Error::at(&file, error))
    }

    /// Marks `folder`, which is trusted whenever it stands at the canonical `path`.
    pub(crate) fn record(&self, folder: &Path, path: &Path, grant: Grant) -> Result<(), Error> {
        let records = self.records.as_ref();
        let records = records.ok_or_else(|| Error::at(path, "cannot record trust; set HOME or XDG_STATE_HOME"))?;
        let fault = |error| Error::at(records, format!("cannot record trust: {error}; set XDG_STATE_HOME"));
        let mark = random_mark().map_err(fault)?;
        fs::create_dir_all(records).and_then(|()| fs::write(records.join(&mark), entry(grant, path))).map_err(fault)?;
        // The home may have put a symbolic link here, which must not be written through.
        let file = mark_file(folder);
        _ = fs::remove_file(&file);
        File::create_new(&file)
            .and_then(|mut new| new.write_all(mark.as_bytes()))
            .map_err(|error| Error::at(&file, error))
    }

    pub(crate) fn record_file(&self, folder: &Path) -> Option<PathBuf> {
        let file = mark_file(folder);
        file.symlink_metadata().ok().filter(|data| data.is_file() && data.len() == MARK_DIGITS as u64)?;
        let mark = fs::read_to_string(file).ok().filter(|mark| mark.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        Some(self.records.as_ref()?.join(mark))
    }

    /// Whether a pull of the surrounding repository can have written into this fetched home.
    fn is_tracked(&self, folder: &Path) -> bool {
        let tracked = self.tracked.get_or_init(|| tracked_children(&self.fetched).unwrap_or_default());
        folder.file_name().is_some_and(|name| tracked.contains(name.as_bytes()))
    }
}

fn tracked_children(folder: &Path) -> Option<BTreeSet<Vec<u8>>> {
    let folder = folder.canonicalize().ok()?;
    let root = folder.ancestors().find(|ancestor| ancestor.join(".git").exists())?;
    let prefix = folder.strip_prefix(root).ok()?.join("");
    let index = git2::Repository::open(root).ok()?.index().ok()?;
    let child = |entry: git2::IndexEntry| {
        let inside = entry.path.strip_prefix(prefix.as_os_str().as_bytes())?;
        Some(inside.split(|&byte| byte == b'/').next()?.to_vec())
    };
    Some(index.iter().filter_map(child).collect())
}

fn entry(grant: Grant, path: &Path) -> Vec<u8> {
    [format!("{grant:?} ").as_bytes(), path.as_os_str().as_bytes()].concat()
}

/// In a clone the mark stays out of the work tree, where it would count as an edit.
fn mark_file(folder: &Path) -> PathBuf {
    let is_clone = folder.join(".git").symlink_metadata().is_ok_and(|data| data.is_dir());
    folder.join(if is_clone { ".git/merlin-trust" } else { ".merlin-trust" })
}

fn random_mark() -> io::Result<String> {
    let mut bytes = [0; MARK_DIGITS / 2];
    File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    Ok(format!("{:0MARK_DIGITS$x}", u128::from_ne_bytes(bytes)))
}
