//! Whether a file is as Merlin wrote it.
//!
//! The user's state folder keeps the digest of each file, by its path, which shows a later edit and suits any plugin's
//! output. A file with no entry there, as in another checkout or a fresh container, is known by its contents.

use merlin_buffer::CommandBuffer;
use merlin_driver::npy;
use merlin_import::file::{BINARY_LIMIT, read};
use sha2::{Digest, Sha256};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

/// How the C, the headers and the man pages that Merlin writes begin.
const OPENINGS: [&str; 3] =
    ["/* The model rounds every product", "/* A model that Merlin compiled", ".ie \\n(.g .ds Aq \\(aq\n"];
/// How an executable and an archive begin, and a name that only Merlin's have: the harness's, and a section's.
const BINARIES: [(&[u8], &[u8]); 2] = [(b"\x7fELF", b"\0merlin_trap\0"), (b"!<arch>", b".merlin.hardware\0")];

/// `replacement` is what would take the file's place. Nothing is lost if it is the same.
pub(super) fn is_ours(path: &Path, replacement: Option<&[u8]>) -> bool {
    let Ok(contents) = read(path, BINARY_LIMIT) else { return false };
    let recorded = path.canonicalize().ok().and_then(|path| fs::read(entry_for(&path)?).ok());
    replacement == Some(&contents)
        || is_our_binary(&contents)
        || recorded.map_or_else(|| is_our_text(&contents), |entry| entry.starts_with(&Sha256::digest(&contents)))
}

/// Notes a file that was just written at its canonical `path`. Without a state folder, its contents must do.
pub(super) fn record(path: &Path, contents: &[u8]) {
    if let Some(entry) = entry_for(path).filter(|_| !is_our_binary(contents)) {
        _ = keep(&entry, &[&Sha256::digest(contents)[..], path.as_os_str().as_bytes()].concat());
    }
}

/// Entries lie in 256 folders, so that forgetting the files that are gone costs each write little.
fn entry_for(path: &Path) -> Option<PathBuf> {
    let name = hex::encode(Sha256::digest(path.as_os_str().as_bytes()));
    Some(merlin_registry::Places::from_environment().state?.join("written").join(&name[..2]).join(&name[2..]))
}

fn keep(entry: &Path, record: &[u8]) -> io::Result<()> {
    let folder = entry.with_file_name("");
    fs::create_dir_all(&folder)?;
    fs::write(entry, record)?;
    for other in fs::read_dir(folder)? {
        let other = other?.path();
        let is_gone = |path: &[u8]| !Path::new(OsStr::from_bytes(path)).exists();
        if fs::read(&other)?.get(Sha256::output_size()..).is_some_and(is_gone) {
            fs::remove_file(other)?;
        }
    }
    Ok(())
}

/// Nobody edits these in place, and they are too large to take digests of for nothing.
fn is_our_binary(contents: &[u8]) -> bool {
    let is_marked = |&(magic, name): &(&[u8], &[u8])| {
        contents.starts_with(magic) && contents.windows(name.len()).rev().any(|bytes| bytes == name)
    };
    npy::has_our_header(contents) || BINARIES.iter().any(is_marked)
}

fn is_our_text(contents: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(contents) else { return false };
    OPENINGS.iter().any(|opening| text.starts_with(opening))
        || CommandBuffer::from_json(text).is_ok_and(|buffer| buffer.to_json() == text)
}
