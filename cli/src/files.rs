//! Writes files so that a reader sees the whole of one or nothing.

use crate::interrupt;
use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    write_all(&[(path.into(), contents)])
}

/// No file takes its place until all are written.
pub fn write_all(files: &[(PathBuf, impl AsRef<[u8]>)]) -> Result<()> {
    let failure = |path: &Path| format!("cannot write {}", path.display());
    interrupt::check()?;
    let (special, regular): (Vec<_>, Vec<_>) = files.iter().partition(|(path, _)| is_special(path));
    // A pipe may block for ever, so these can be interrupted.
    for (path, contents) in special {
        fs::write(path, contents).with_context(|| failure(path))?;
    }
    let _whole = interrupt::postpone();
    let mut staged = Vec::new();
    for (path, contents) in regular {
        staged.push(stage(path, contents.as_ref()).with_context(|| failure(path))?);
    }
    staged.into_iter().try_for_each(|(file, path)| file.persist(&path).with_context(|| failure(&path)))
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Unlike `print!`, returns an error when the pipe is closed.
pub fn print(contents: impl AsRef<[u8]>) -> io::Result<()> {
    interrupt::check()?;
    let mut stdout = io::stdout();
    stdout.write_all(contents.as_ref())?;
    stdout.flush()
}

/// A device or a pipe, which renaming would replace instead of writing through.
pub fn is_special(path: &Path) -> bool {
    path.exists() && !path.is_file() && !path.is_dir()
}

/// The contents in a temporary file, and the path to rename it to: where `path` leads, if it is a symbolic link.
fn stage(path: &Path, contents: &[u8]) -> io::Result<(TempPath, PathBuf)> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".merlin").permissions(Permissions::from_mode(0o666));
    // The temporary file's name would only confuse a message.
    let mut file = builder.tempfile_in(path.parent().unwrap_or(&path)).map_err(|error| error.kind())?;
    file.write_all(contents)?;
    Ok((file.into_temp_path(), path))
}

/// Whether a file has one of these extensions, in either case.
pub fn is_one_of(path: &Path, extensions: &[String]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension)))
}

/// Whether both paths lead to one file that exists.
pub fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
