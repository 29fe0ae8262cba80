//! Makes sure that replacing a clone loses none of the user's work.

use crate::Error;
use crate::remote::Url;
use git2::{Oid, Repository, Status, StatusOptions};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

const WAY_OUT: &str = "move the folder away, or fetch elsewhere with --dest";

pub struct Previous<'a> {
    folder: &'a Path,
    repository: Repository,
}

impl<'a> Previous<'a> {
    /// The clone of `url` in `folder`, or `None` if the folder is absent or empty.
    pub fn open(folder: &'a Path, url: &Url) -> Result<Option<Self>, Error> {
        if !folder.exists() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none()) {
            return Ok(None);
        }
        let refusal = |problem: &str| Error::at(folder, format!("{problem}; {WAY_OUT}"));
        let repository = Repository::open(folder).ok().filter(|repository| repository.workdir() == Some(folder));
        let repository = repository.ok_or_else(|| refusal("it is in the way, and is not a git clone"))?;
        // Read from the configuration, since a remote's URL has `insteadOf` applied.
        let origin = repository.config().and_then(|config| config.get_string("remote.origin.url")).map(Url::new);
        match origin {
            Ok(origin) if origin.is_same_repository(url) => Ok(Some(Self { folder, repository })),
            Ok(origin) => Err(refusal(&format!("it has another origin, {origin}"))),
            Err(_) => Err(refusal("it is a clone with no origin")),
        }
    }

    pub fn head(&self) -> Option<Oid> {
        self.repository.head().ok()?.target()
    }

    /// Ignored files can steer a build, so in a home that is not trusted they count as changes.
    pub fn check_untouched(&self, trusted: bool) -> Result<(), Error> {
        let changed = self.files(|status| !(trusted && status.is_ignored()))?;
        if let Some(first) = changed.first() {
            let others = if changed.len() > 1 { format!(" and {} more", changed.len() - 1) } else { String::new() };
            return Err(Error::at(
                self.folder,
                format!("it has local changes ({first:?}{others}); undo them, {WAY_OUT}"),
            ));
        }
        match self.local_commit().map_err(|error| Error::at(self.folder, error.message()))? {
            Some(id) => Err(Error::at(self.folder, format!("it has local history (commit {id:.7}); {WAY_OUT}"))),
            None => Ok(()),
        }
    }

    /// Links what git ignores, such as a build or the user's notes, into the next clone.
    pub fn share_ignored_files(&self, next: &Path) -> Result<(), Error> {
        for file in self.files(|status| status.is_ignored())? {
            let (from, to) = (self.folder.join(&file), next.join(&file));
            let parents = file.ancestors().skip(1);
            let linked = if parents.map(|parent| next.join(parent)).any(|parent| parent.is_symlink()) {
                Err(io::ErrorKind::AlreadyExists.into())
            } else {
                link(&from, &to)
            };
            linked.map_err(|error| {
                Error::at(&from, format!("cannot keep this in the new revision: {error}; move it away"))
            })?;
        }
        Ok(())
    }

    fn files(&self, wanted: impl Fn(Status) -> bool) -> Result<Vec<PathBuf>, Error> {
        let mut options = StatusOptions::new();
        let statuses = self.repository.statuses(Some(options.include_untracked(true).include_ignored(true)));
        let statuses = statuses.map_err(|error| Error::at(self.folder, error.message()))?;
        let entries = statuses.iter().filter(|entry| wanted(entry.status()));
        Ok(entries.map(|entry| OsStr::from_bytes(entry.path_bytes()).into()).collect())
    }

    /// A commit on HEAD, a branch, a tag or the stash that did not come from a remote.
    fn local_commit(&self) -> Result<Option<Oid>, git2::Error> {
        let mut walk = self.repository.revwalk()?;
        walk.push_head()?;
        ["refs/heads/*", "refs/tags/*", "refs/stash*"].iter().try_for_each(|glob| walk.push_glob(glob))?;
        ["refs/remotes/*", "refs/merlin/*"].iter().try_for_each(|glob| walk.hide_glob(glob))?;
        walk.next().transpose()
    }
}

fn link(from: &Path, to: &Path) -> io::Result<()> {
    if to.is_symlink() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    if !from.symlink_metadata()?.is_dir() {
        fs::create_dir_all(to.parent().unwrap_or(to))?;
        return fs::hard_link(from, to);
    }
    fs::create_dir_all(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        link(&from.join(&name), &to.join(&name))
    })
}
