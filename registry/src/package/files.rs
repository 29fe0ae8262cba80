//! The files that make up a package, and their digest.

use super::{MANIFEST_FILE, Package};
use crate::Error;
use sha2::{Digest, Sha256};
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

    fn read(entry: &DirEntry, root: &Path) -> io::Result<Self> {
        let (mode, contents) = if entry.path_is_symlink() {
            (git2::FileMode::Link, fs::read_link(entry.path())?.into_os_string().into_vec())
        } else if entry.metadata()?.permissions().mode() & 0o100 != 0 {
            (git2::FileMode::BlobExecutable, fs::read(entry.path())?)
        } else {
            (git2::FileMode::Blob, fs::read(entry.path())?)
        };
        Ok(Self { path: entry.path().strip_prefix(root).map_err(io::Error::other)?.into(), mode, contents })
    }
}

impl Package {
    /// SHA-256 of all that decides what the package does: its files, and the manifest's commands.
    pub fn digest(&self) -> Result<String, Error> {
        let manifest = &self.manifest;
        let behaviour = (&manifest.language, &manifest.entrypoints, &manifest.commands, &manifest.build);
        let mut listing = serde_yaml::to_string(&behaviour).map_err(|error| self.fault(error))?;
        for source in self.sources()?.iter().filter(|source| source.path != Path::new(MANIFEST_FILE)) {
            let (path, contents) = (sha256(source.path.as_os_str().as_bytes()), sha256(&source.contents));
            listing += &format!("{:o} {path} {contents}\n", u32::from(source.mode));
        }
        Ok(sha256(listing))
    }

    /// Every file but provenance and what builds leave, in order of name.
    pub(crate) fn sources(&self) -> Result<Vec<Source>, Error> {
        let tool = self.manifest.build.as_ref().and_then(|build| build.tool_output.as_ref());
        let tool = tool.map(|tool| self.folder.join(tool));
        let is_left_out = |entry: &DirEntry| {
            let is_built = |tool: &PathBuf| {
                *tool == entry.path() || (entry.file_name() == BUILD_FOLDER && tool.starts_with(entry.path()))
            };
            [".git", "__pycache__"].iter().any(|name| entry.file_name() == *name)
                || (entry.depth() == 1
                    && [".merlin", ".merlin-trust", BUILD_FOLDER].iter().any(|name| entry.file_name() == *name))
                || entry.path().join("CACHEDIR.TAG").exists()
                || tool.as_ref().is_some_and(is_built)
        };
        let mut sources = Vec::new();
        let entries = WalkDir::new(&self.folder).min_depth(1).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| !is_left_out(entry)) {
            let entry = entry.map_err(|error| self.fault(error))?;
            if entry.file_type().is_file() || entry.path_is_symlink() {
                sources.push(Source::read(&entry, &self.folder).map_err(|error| Error::at(entry.path(), error))?);
            }
        }
        Ok(sources)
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
