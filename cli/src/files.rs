//! Writes files so that a reader sees the whole of one or nothing.

use anyhow::{Context, Result};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub fn write(path: &Path, contents: &[u8]) -> Result<()> {
    replace(path, contents).with_context(|| format!("cannot write {}", path.display()))
}

pub fn create_folder(path: &Path) -> Result<()> {
    fs::create_dir_all(path).with_context(|| format!("cannot create the folder {}", path.display()))
}

/// Unlike `print!`, returns an error when the pipe is closed.
pub fn print(contents: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout();
    stdout.write_all(contents.as_ref())?;
    stdout.flush()
}

fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    // Renaming would replace a device, a pipe or a symbolic link instead of writing through it.
    if path.exists() && !path.is_file() {
        return fs::write(path, contents);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut builder = tempfile::Builder::new();
    builder.prefix(".merlin").permissions(Permissions::from_mode(0o666));
    // The temporary file's name would only confuse a message.
    let mut file = builder.tempfile_in(path.parent().unwrap_or(&path)).map_err(|error| error.kind())?;
    file.write_all(contents)?;
    file.persist(&path)?;
    Ok(())
}
