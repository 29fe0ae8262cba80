//! The files that make up a package, and their digest.

use super::selection::Selection;
use super::{MANIFEST_FILE, Package, tracked};
use crate::Error;
use sha2::{Digest, Sha256};
use std::collections::BTreeSet;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};
use walkdir::{DirEntry, WalkDir};

pub(super) const BUILD_FOLDER: &str = "build";

/// One file, as git would record it.
#[derive(Clone)]
pub(crate) struct Source {
    /// Within the package.
    pub path: PathBuf,
    pub mode: git2::FileMode,
    /// For a symbolic link, where it points.
    pub contents: Vec<u8>,
}

impl Source {
    pub fn text(path: &str, text: impl Into<String>) -> Self {
        Self { path: path.into(), mode: git2::FileMode::Blob, contents: text.into().into() }
    }

    pub fn write_into(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(&self.path);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        if self.mode == git2::FileMode::Link {
            return symlink(std::ffi::OsStr::from_bytes(&self.contents), path);
        }
        fs::write(&path, &self.contents)?;
        fs::set_permissions(path, fs::Permissions::from_mode(u32::from(self.mode) & 0o777))
    }

    fn read(root: &Path, path: PathBuf) -> io::Result<Self> {
        let file = root.join(&path);
        let (mode, contents) = if file.is_symlink() {
            (git2::FileMode::Link, fs::read_link(file)?.into_os_string().into_vec())
        } else if file.metadata()?.permissions().mode() & 0o100 != 0 {
            (git2::FileMode::BlobExecutable, fs::read(file)?)
        } else {
            (git2::FileMode::Blob, fs::read(file)?)
        };
        Ok(Self { path, mode, contents })
    }
}

impl Package {
    /// SHA-256 of all that decides what the package does: its files, and the manifest's commands.
    ///
    /// Files in doubt count, since a gate ran with them. So its record holds if they are added, and not otherwise.
    pub fn digest(&self) -> Result<String, Error> {
        self.digest_of(&self.gated_sources()?)
    }

    /// Where the files are that it surely holds.
    pub fn files(&self) -> Result<Vec<PathBuf>, Error> {
        Ok(self.select()?.files.iter().map(|file| self.folder.join(file)).collect())
    }

    /// The files that [`Self::digest`] covers.
    pub(super) fn gated_sources(&self) -> Result<Vec<Source>, Error> {
        let Selection { mut files, doubts, .. } = self.select()?;
        files.extend(doubts.into_iter().flat_map(|doubt| doubt.files));
        self.read(files)
    }

    /// What is certified, copied and published, in order of name.
    pub(crate) fn sources(&self) -> Result<Vec<Source>, Error> {
        self.read(self.settled()?.files)
    }

    /// Makes a package of the same digest in `folder`, whatever git ignores there.
    pub(crate) fn copy_to(&self, folder: &Path) -> Result<(), Error> {
        let sources = self.sources()?;
        let copied = sources.iter().try_for_each(|source| source.write_into(folder));
        let listed = copied.and_then(|()| tracked::list(folder, sources.iter().map(|source| source.path.as_path())));
        listed.map_err(|error| self.fault(format!("cannot copy it: {error}")))
    }

    pub(crate) fn digest_of(&self, sources: &[Source]) -> Result<String, Error> {
        let manifest = &self.manifest;
        let behaviour = (&manifest.language, &manifest.entrypoints, &manifest.commands, &manifest.build);
        let mut listing = serde_yaml::to_string(&behaviour).map_err(|error| self.fault(error))?;
        for source in sources.iter().filter(|source| source.path != Path::new(MANIFEST_FILE)) {
            let (path, contents) = (sha256(source.path.as_os_str().as_bytes()), sha256(&source.contents));
            listing += &format!("{:o} {path} {contents}\n", u32::from(source.mode));
        }
        Ok(sha256(listing))
    }

    pub(super) fn read(&self, paths: BTreeSet<PathBuf>) -> Result<Vec<Source>, Error> {
        let read = |path: PathBuf| {
            Source::read(&self.folder, path.clone()).map_err(|error| Error::at(&self.folder.join(path), error))
        };
        paths.into_iter().map(read).collect()
    }

    /// Every file but provenance and what builds leave. `is_wanted` is asked of each, and of each folder.
    pub(super) fn walk(
        &self,
        mut is_wanted: impl FnMut(&Path, fs::FileType) -> Result<bool, Error>,
    ) -> Result<BTreeSet<PathBuf>, Error> {
        let tool = self.manifest.build.as_ref().and_then(|build| build.tool_output.as_ref());
        let tool = tool.map(|tool| self.folder.join(tool));
        let is_by_product = |entry: &DirEntry| {
            let is_built = |tool: &PathBuf| {
                *tool == entry.path() || (entry.file_name() == BUILD_FOLDER && tool.starts_with(entry.path()))
            };
            [".git", "__pycache__"].iter().any(|name| entry.file_name() == *name)
                || (entry.depth() == 1
                    && [".merlin", ".merlin-trust", BUILD_FOLDER].iter().any(|name| entry.file_name() == *name))
                || entry.path().join("CACHEDIR.TAG").exists()
                || tool.as_ref().is_some_and(is_built)
        };
        let mut files = BTreeSet::new();
        let entries = WalkDir::new(&self.folder).min_depth(1).sort_by_file_name().into_iter();
        let mut entries = entries.filter_entry(|entry| !is_by_product(entry));
        while let Some(entry) = entries.next() {
            let entry = entry.map_err(|error| self.fault(error))?;
            let (path, kind) =
                (entry.path().strip_prefix(&self.folder).expect("the walk starts there"), entry.file_type());
            match is_wanted(path, kind)? {
                true if kind.is_file() || kind.is_symlink() => _ = files.insert(path.to_owned()),
                false if kind.is_dir() => entries.skip_current_dir(),
                _ => {}
            }
        }
        Ok(files)
    }
}

/// The folder hides itself from git, so that building is no local edit of a fetched home.
pub(super) fn prepare_build_folder(package: &Path) -> io::Result<()> {
    let ignore = package.join(BUILD_FOLDER).join(".gitignore");
    fs::create_dir_all(package.join(BUILD_FOLDER))?;
    if ignore.exists() { Ok(()) } else { fs::write(ignore, "*\n") }
}

pub(crate) fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}
