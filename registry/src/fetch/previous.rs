//! Makes sure that replacing a clone loses none of the user's work.

use super::carry;
use crate::Error;
use crate::remote::Url;
use git2::{ConfigLevel, DiffOptions, ObjectType, Oid, Repository, RepositoryState, StatusOptions, Tree};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};
use walkdir::WalkDir;

const WAY_OUT: &str = "move the folder away, or fetch elsewhere with --dest";

/// The keys that a plain clone has in its configuration. None names a program.
const PLAIN_KEYS: &str = concat!(
    r"^(core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)",
    r"|remote\..*\.(url|fetch|tagopt)|branch\..*|user\..*)$"
);

pub struct Previous<'a> {
    folder: &'a Path,
    repository: Repository,
}

impl<'a> Previous<'a> {
    /// The clone of `url` in `folder`, or `None` if the folder is absent or empty.
    pub fn open(folder: &'a Path, url: &Url) -> Result<Option<Self>, Error> {
        if !folder.exists() || is_empty_folder(folder) {
            return Ok(None);
        }
        let refusal = |problem: &str| Error::at(folder, format!("{problem}; {WAY_OUT}"));
        let repository = Repository::open(folder).ok().filter(|repository| repository.workdir() == Some(folder));
        let repository = repository.ok_or_else(|| refusal("it is in the way, and is not a git clone"))?;
        if !folder.join(".git").symlink_metadata().is_ok_and(|data| data.is_dir()) {
            return Err(refusal("its repository lies elsewhere, as a linked work tree's or a submodule's does"));
        }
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

    /// Ignored files, hooks and settings can steer a build, so in a home that is not trusted they count as changes.
    pub fn check_untouched(&self, trusted: bool) -> Result<(), Error> {
        let fault = |error: git2::Error| Error::at(self.folder, format!("{}; {WAY_OUT}", error.message()));
        if self.repository.state() != RepositoryState::Clean || self.repository.path().join("index.lock").exists() {
            return Err(Error::at(self.folder, format!("git has work in progress there; finish it, {WAY_OUT}")));
        }
        let mut changed = self.edits().map_err(fault)?;
        if !trusted {
            changed.extend(self.extras()?.into_iter().filter(|path| !is_empty_folder(&self.folder.join(path))));
            changed.extend(self.steering().map_err(fault)?);
        }
        if let Some(first) = changed.first() {
            let others = if changed.len() > 1 { format!(" and {} more", changed.len() - 1) } else { String::new() };
            return Err(Error::at(
                self.folder,
                format!("it has local changes ({first:?}{others}); undo them, {WAY_OUT}"),
            ));
        }
        match self.local_commit().map_err(fault)? {
            Some(id) => Err(Error::at(self.folder, format!("it has local history (commit {id:.7}); {WAY_OUT}"))),
            None => Ok(()),
        }
    }

    /// Gives the next clone all that this one has besides its checked-out files.
    pub fn carry_into(&self, next: &Path) -> Result<(), Error> {
        let fault = |path: &Path, error: io::Error| {
            Error::at(path, format!("cannot keep this in the new revision: {error}; move it away"))
        };
        for file in self.extras()? {
            let from = self.folder.join(&file);
            let linked = if file.ancestors().skip(1).any(|parent| next.join(parent).is_symlink()) {
                Err(io::ErrorKind::AlreadyExists.into())
            } else {
                let parent_like = |parent| carry::folder_like(&self.folder.join(parent), &next.join(parent));
                file.ancestors().skip(1).try_for_each(parent_like).and_then(|()| carry::link(&from, &next.join(&file)))
            };
            // The folder of a submodule that was never checked out may become anything.
            linked.or_else(|error| if is_empty_folder(&from) { Ok(()) } else { Err(fault(&from, error)) })?;
        }
        let carried = carry::folder_like(self.folder, next).and_then(|()| carry::repository(&self.repository, next));
        carried.map_err(|error| fault(self.repository.path(), error))
    }

    /// New and changed files, with those that `skip-worktree` or `assume-unchanged` hides from git's status.
    fn edits(&self) -> Result<BTreeSet<PathBuf>, git2::Error> {
        let statuses = self.repository.statuses(Some(StatusOptions::new().include_untracked(true)))?;
        let (index, mut options) = (self.repository.index()?, DiffOptions::new());
        let diff = self.repository.diff_tree_to_workdir(Some(&self.tree()?), Some(options.ignore_submodules(true)))?;
        // Only these, since a filter such as LFS's makes other files differ too.
        let is_hidden = |path: &&Path| index.get_path(path, 0).as_ref().and_then(carry::hiding_flags).is_some();
        let hidden = diff.deltas().filter_map(|delta| delta.old_file().path().filter(is_hidden).map(PathBuf::from));
        Ok(statuses.iter().map(|entry| OsStr::from_bytes(entry.path_bytes()).into()).chain(hidden).collect())
    }

    /// What the folder holds that is no file of the commit: ignored files, submodules, even empty folders.
    fn extras(&self) -> Result<Vec<PathBuf>, Error> {
        let tree = self.tree().map_err(|error| Error::at(self.folder, error.message()))?;
        let mut extras = Vec::new();
        let mut entries = WalkDir::new(self.folder).min_depth(1).into_iter();
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| Error::at(self.folder, error))?;
            let path = entry.path().strip_prefix(self.folder).expect("the walk starts there");
            if matches!(tree.get_path(path).map(|it| it.kind()), Ok(Some(ObjectType::Tree | ObjectType::Blob))) {
                continue;
            }
            extras.extend((path != Path::new(".git")).then(|| path.to_owned()));
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
        }
        Ok(extras)
    }

    /// The files in `.git` that could make git run a program.
    fn steering(&self) -> Result<Vec<PathBuf>, git2::Error> {
        let config = self.repository.config()?.open_level(ConfigLevel::Local)?;
        let count = |pattern| {
            let mut count = 0;
            config.entries(pattern)?.for_each(|_| count += 1).map(|()| count)
        };
        let settings = (count(None)? > count(Some(PLAIN_KEYS))?).then(|| ".git/config".into());
        let hooks = fs::read_dir(self.repository.path().join("hooks")).into_iter().flatten().flatten();
        let hooks = hooks.map(|hook| Path::new(".git/hooks").join(hook.file_name()));
        Ok(hooks.filter(|hook| hook.extension() != Some("sample".as_ref())).chain(settings).collect())
    }

    fn tree(&self) -> Result<Tree<'_>, git2::Error> {
        self.repository.head()?.peel_to_tree()
    }

    /// A commit on HEAD, a branch or the stash that did not come from a remote.
    fn local_commit(&self) -> Result<Option<Oid>, git2::Error> {
        let mut walk = self.repository.revwalk()?;
        walk.push_head()?;
        ["refs/heads/*", "refs/stash*"].iter().try_for_each(|glob| walk.push_glob(glob))?;
        ["refs/remotes/*", "refs/merlin/*"].iter().try_for_each(|glob| walk.hide_glob(glob))?;
        walk.next().transpose()
    }
}

fn is_empty_folder(path: &Path) -> bool {
    !path.is_symlink() && fs::read_dir(path).is_ok_and(|mut entries| entries.next().is_none())
}
