//! The one rule on what a command may replace. Every file that Merlin writes for the user passes here.

use super::authorship;
use crate::usage::Usage;
use merlin_import::file::{TEXT_LIMIT, read};
use serde::de::IgnoredAny;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

/// How an output came by its name, which decides what it may replace. None replaces a file that the command reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Naming<'a> {
    /// Merlin chose the name. It replaces only what Merlin wrote.
    Derived,
    /// The user named it, for a file with this extension. It replaces no program of another kind.
    Named(&'a str),
    /// The user named it, for a report. It replaces no program.
    Report,
}

/// Programs and what they are made of. A shell's `*.onnx` easily puts one where a flag wants an output.
const PROGRAMS: [&str; 17] = [
    "a", "c", "cc", "cpp", "cxx", "data", "elf", "h", "hpp", "mlir", "npy", "npz", "onnx", "s", "tflite", "yaml", "yml",
];

/// What this command reads. There is one command to a process.
static READ: Mutex<Reads> = Mutex::new(Reads { files: BTreeSet::new(), extensions: BTreeSet::new() });

struct Reads {
    /// By device and inode, so that no link or spelling of a path hides one.
    files: BTreeSet<(u64, u64)>,
    /// These tell the sources of a plugin's own language for programs too.
    extensions: BTreeSet<OsString>,
}

/// Protects a file from the rest of this command.
pub fn note_read(path: &Path) {
    if let Some(file) = fs::metadata(path).ok().filter(fs::Metadata::is_file) {
        let mut reads = READ.lock().unwrap_or_else(PoisonError::into_inner);
        reads.files.insert((file.dev(), file.ino()));
        reads.extensions.extend(path.extension().map(|it| it.to_ascii_lowercase()));
    }
}

/// Refuses, before any long work, outputs that could not be written or that are one file.
pub fn check<'a>(outputs: impl IntoIterator<Item = (&'a Path, Naming<'a>)>) -> Result<(), Usage> {
    let mut places = BTreeSet::new();
    for (path, naming) in outputs.into_iter().filter(|(path, _)| !is_special(path)) {
        // What a derived name may replace depends on the new contents too.
        if naming != Naming::Derived {
            allows(path, naming, None)?;
        }
        if !places.insert(place(path)) {
            return Err(Usage(format!("{}: two of this command's outputs have that name; change one", path.display())));
        }
    }
    Ok(())
}

pub(super) fn allows(path: &Path, naming: Naming, contents: Option<&[u8]>) -> Result<(), Usage> {
    let Some(file) = fs::metadata(path).ok().filter(fs::Metadata::is_file) else { return Ok(()) };
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let (is_read, is_like_an_input) = {
        let reads = READ.lock().unwrap_or_else(PoisonError::into_inner);
        (reads.files.contains(&(file.dev(), file.ino())), reads.extensions.contains(&extension))
    };
    let is_program = || match extension.to_str() {
        Some("json") => is_buffer(path),
        _ if PROGRAMS.iter().any(|known| extension == *known) => true,
        _ => is_like_an_input && !authorship::is_ours(path, contents),
    };
    let cause = match naming {
        _ if is_read => "this command reads it, so writing it would destroy an input; name another output",
        _ if file.len() == 0 => return Ok(()),
        Naming::Report if is_program() || is_executable(path) => {
            "it is a program or part of one, which a report never replaces; name another file"
        }
        Naming::Named(own) if extension != own && is_program() && !authorship::is_ours(path, contents) => {
            "it is a program of another kind than this output; name another file, or remove it"
        }
        Naming::Derived if !authorship::is_ours(path, contents) => {
            "Merlin did not write this file, or it has been changed since; move it away, or write elsewhere"
        }
        _ => return Ok(()),
    };
    Err(Usage(format!("{}: {cause}", path.display())))
}

/// Reports are JSON too. What does not parse may be a buffer with a slip in it.
fn is_buffer(path: &Path) -> bool {
    let text = read(path, TEXT_LIMIT).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    match serde_json::from_str::<HashMap<String, IgnoredAny>>(text.trim_start_matches('\u{feff}')) {
        Ok(keys) => keys.contains_key("commands") || keys.contains_key("abi_version"),
        Err(_) => text.contains("\"opcode\""),
    }
}

/// A device or a pipe, which renaming would replace instead of writing through.
pub fn is_special(path: &Path) -> bool {
    path.exists() && !path.is_file() && !path.is_dir()
}

/// Bare-metal test programs often have no extension.
pub fn is_executable(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}

/// Where a file is or would be.
fn place(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let beside = || Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(beside).unwrap_or(path)
}
