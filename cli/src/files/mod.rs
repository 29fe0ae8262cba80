//! Writes files so that a reader sees the whole of one or nothing, and nothing of the user's is lost.

mod authorship;
mod guard;

pub use guard::{Naming, check, is_executable, is_special, note_read};

use crate::interrupt;
use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// A file to write.
pub struct Output<'a> {
    pub path: &'a Path,
    pub contents: &'a [u8],
    pub naming: Naming<'a>,
}

/// Writes a file whose name Merlin chose.
pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    write_as(Naming::Derived, &[(path.into(), contents)])
}

pub fn write_as(naming: Naming, files: &[(PathBuf, impl AsRef<[u8]>)]) -> Result<()> {
    write_all(&Vec::from_iter(files.iter().map(|(path, contents)| Output {
        path,
        contents: contents.as_ref(),
        naming,
    })))
}

/// No file takes its place until all have passed the guard and are written.
pub fn write_all(files: &[Output]) -> Result<()> {
    let failure = |path: &Path| format!("cannot write {}", path.display());
    interrupt::check()?;
    let (special, regular): (Vec<_>, Vec<_>) = files.iter().partition(|file| is_special(file.path));
    regular.iter().try_for_each(|file| guard::allows(file.path, file.naming, Some(file.contents)))?;
    // A pipe may block for ever, so these can be interrupted.
    for file in special {
        fs::write(file.path, file.contents).with_context(|| failure(file.path))?;
    }
    let _whole = interrupt::postpone();
    let mut staged = Vec::new();
    for file in &regular {
        staged.push(stage(file.path, file.contents).with_context(|| failure(file.path))?);
    }
    for ((draft, path), file) in staged.into_iter().zip(regular) {
        draft.persist(&path).with_context(|| failure(&path))?;
        authorship::record(&path, file.contents);
    }
    Ok(())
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

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(print(serde_json::to_string_pretty(value)? + "\n")?)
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
