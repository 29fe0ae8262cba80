//! Reads a home's data files, from a folder or from the program itself.

use crate::outline::Outline;
use crate::{CONTRACT_FILE, Error, SIZE_LIMIT, without_bom};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub enum Folder {
    Home(PathBuf),
    /// A folder that holds the files of `contracts/` itself, beside the rest.
    Flat(PathBuf),
    /// Each file's path within the home, and its text.
    Embedded(&'static [(&'static str, &'static str)]),
}

/// Finds the home of the target with this name.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<Folder>;

/// A fault, and the file that has it.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct FileError {
    pub file: PathBuf,
    pub cause: Error,
}

impl Folder {
    /// The home at `path`, or the one whose `contracts/` that is.
    pub fn at(path: &Path) -> Self {
        if path.join("contracts").is_dir() {
            return Self::Home(path.into());
        }
        let whole = path.canonicalize().unwrap_or_default();
        match whole.parent().filter(|_| whole.ends_with("contracts")) {
            Some(home) => Self::Home(path.parent().filter(|_| path.ends_with("contracts")).unwrap_or(home).into()),
            None => Self::Flat(path.into()),
        }
    }

    pub fn root(&self) -> Option<&Path> {
        match self {
            Self::Home(root) | Self::Flat(root) if root.as_os_str().is_empty() => Some(Path::new(".")),
            Self::Home(root) | Self::Flat(root) => Some(root),
            Self::Embedded(_) => None,
        }
    }

    /// The path of one of the home's files, such as [`CONTRACT_FILE`].
    pub fn path(&self, file: &str) -> PathBuf {
        match self {
            Self::Home(root) => root.join(file),
            Self::Flat(root) => root.join(file.trim_start_matches("contracts/")),
            Self::Embedded(_) => Path::new("<bundled>").join(file),
        }
    }

    pub fn has(&self, file: &str) -> bool {
        match self {
            Self::Embedded(files) => files.iter().any(|(name, _)| *name == file),
            _ => self.path(file).symlink_metadata().is_ok(),
        }
    }

    pub fn parse<T>(&self, file: &str, parser: impl Fn(&str) -> Result<T, Error>) -> Result<T, FileError> {
        self.text(file).and_then(|text| parser(&text)).map_err(|cause| FileError { file: self.path(file), cause })
    }

    pub fn text(&self, file: &str) -> Result<String, Error> {
        let Self::Embedded(files) = self else { return read(&self.path(file)) };
        let found = files.iter().find(|(name, _)| *name == file);
        found.map(|(_, text)| text.to_string()).ok_or_else(|| Error::Refused("no such file".into()))
    }

    pub(crate) fn refuse(&self, file: &str, cause: impl Into<String>) -> FileError {
        FileError { file: self.path(file), cause: Error::Refused(cause.into()) }
    }

    /// The home of target `name` beside this one, in `NAME` or `NAME-mlir`; failing that, whatever `lookup` finds.
    pub fn neighbour(&self, name: &str, lookup: Lookup) -> Option<Self> {
        let beside = || {
            let parent = self.root()?.canonicalize().ok()?.parent()?.to_owned();
            let folders = [name.to_owned(), format!("{name}-mlir")].map(|name| Self::at(&parent.join(name)));
            folders.into_iter().find(|folder| folder.has(CONTRACT_FILE))
        };
        is_target_name(name).then(|| beside().or_else(|| lookup(name)))?
    }
}

pub(crate) fn is_target_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
}

/// Reads a regular file of at most [`SIZE_LIMIT`] bytes.
pub fn read(path: &Path) -> Result<String, Error> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(Error::Refused("not a regular file".into()));
    }
    if metadata.len() > SIZE_LIMIT as u64 {
        return Err(Error::too_large());
    }
    Ok(io::read_to_string(File::open(path)?.take(SIZE_LIMIT as u64))?)
}

/// The text of any YAML file that is within the limits on size, nesting and aliases, and so is safe to parse.
pub fn read_yaml(path: &Path) -> Result<String, Error> {
    let text = without_bom(&read(path)?).to_owned();
    Outline::of(&text).map(|_| text)
}
