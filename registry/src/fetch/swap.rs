//! Replaces a folder in one step, one process at a time.

use crate::{Error, lock};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use std::fs::{self, File};
use std::io;
use std::path::{self, Path, PathBuf};

const SCRATCH_PREFIX: &str = ".merlin-fetch.";

/// Whether a fetch keeps unfinished work in this folder.
pub fn is_scratch(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(SCRATCH_PREFIX.as_bytes()))
}

/// The sole right to replace the folder at `path` with the one at `staging`.
pub struct Slot {
    pub path: PathBuf,
    pub staging: PathBuf,
    retired: PathBuf,
    _lock: File,
}

impl Slot {
    /// Waits for other fetches of this folder, and clears up after any that was killed.
    pub fn lock(destination: &Path) -> Result<Self, Error> {
        Self::try_lock(destination).map_err(|error| Error::at(destination, format!("cannot fetch into it: {error}")))
    }

    fn try_lock(destination: &Path) -> io::Result<Self> {
        let destination = path::absolute(destination)?;
        let (Some(parent), Some(name)) = (destination.parent(), destination.file_name()) else {
            return Err(io::Error::other("the path does not end in a folder's name"));
        };
        fs::create_dir_all(parent)?;
        let parent = parent.canonicalize()?;
        let scratch = |role| parent.join(format!("{SCRATCH_PREFIX}{}.{role}", name.display()));
        let (path, lock) = (parent.join(name), scratch("lock"));
        if path.is_symlink() || lock.is_symlink() {
            return Err(io::Error::other("it or its lock is a symbolic link; remove that, or choose another --dest"));
        }
        let lock = File::options().append(true).create(true).open(lock)?;
        let lock = lock::take(lock, &format!("another fetch of {}", path.display()))?;
        let slot = Self { path, staging: scratch("new"), retired: scratch("old"), _lock: lock };
        slot.clear_up()?;
        Ok(slot)
    }

    pub fn swap(&self) -> Result<(), Error> {
        let swapped = match renameat_with(CWD, &self.staging, CWD, &self.path, RenameFlags::EXCHANGE) {
            _ if !self.path.exists() => fs::rename(&self.staging, &self.path),
            // NFS cannot exchange. If only the first of these two steps happens, `clear_up` undoes it.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => {
                fs::rename(&self.path, &self.retired).and_then(|()| fs::rename(&self.staging, &self.path))
            }
            outcome => outcome.map_err(Into::into),
        };
        swapped.map_err(|error| Error::at(&self.path, format!("cannot replace it: {error}")))
    }

    fn clear_up(&self) -> io::Result<()> {
        if !self.path.exists() && self.retired.symlink_metadata().is_ok_and(|data| data.is_dir()) {
            fs::rename(&self.retired, &self.path)?;
        }
        let mut leftovers = [&self.staging, &self.retired].into_iter().filter(|path| path.symlink_metadata().is_ok());
        leftovers.try_for_each(fs::remove_dir_all)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // The next fetch tries again, and reports a failure.
        _ = self.clear_up();
    }
}
