//! Where `merlin compile` writes, and the prefix that names a library's symbols and files.

use crate::files::{self, Naming, Output};
use crate::flags::Common;
use crate::usage::Usage;
use anyhow::{Result, ensure};
use merlin_driver::BUFFER;
use merlin_plugin::Artifact;
use std::ffi::OsStr;
use std::iter;
use std::path::{Path, PathBuf};

/// A header of one of these names would hide the C library's from a firmware that puts it on its include path.
const STANDARD_HEADERS: &str = "assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp \
    signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string tgmath threads time \
    uchar wchar wctype";

pub struct Destination {
    path: PathBuf,
    /// A folder that the user named, which need not exist yet.
    folder: Option<PathBuf>,
    /// The extension of this kind of file, if the user named the file itself.
    named: Option<String>,
    pub prefix: String,
}

impl Destination {
    pub fn of(program: &Path, output: Option<PathBuf>, chosen_prefix: Option<&str>, kind: &str) -> Self {
        let is_folder = |path: &PathBuf| path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        let folder = output.clone().filter(|path| path != Path::new("-") && is_folder(path));
        let file = output.filter(|_| folder.is_none());
        let program = program.file_stem().unwrap_or("program".as_ref());
        let stem = file.as_deref().filter(|path| !is_stream(path)).and_then(Path::file_stem).map(|stem| {
            let bare = stem.to_str().and_then(|stem| stem.strip_prefix("lib"));
            bare.filter(|bare| kind == "lib" && !bare.is_empty()).map_or(stem, OsStr::new)
        });
        let prefix = chosen_prefix.map_or_else(|| identifier(stem.unwrap_or(program)), String::from);
        let mut name = chosen_prefix.map_or(program, OsStr::new).to_owned();
        name.push(".");
        let ending = match kind {
            BUFFER => "buffer.json",
            "asm" => "s",
            "lib" => "a",
            "mlir" => "kernel.mlir",
            "llvm" => "llvm.mlir",
            kind => kind,
        };
        name.push(ending);
        let named = file.as_ref().and(ending.rsplit('.').next()).map(Into::into);
        Self { path: file.unwrap_or_else(|| folder.clone().unwrap_or_default().join(name)), folder, named, prefix }
    }

    pub fn file(&self) -> (&Path, Naming<'_>) {
        (&self.path, self.named.as_deref().map_or(Naming::Derived, Naming::Named))
    }

    pub fn is_standard_output(&self) -> bool {
        self.path == Path::new("-")
    }

    /// Writes an artifact with its companions beside it, and returns each file's path and size.
    pub fn write(&self, artifact: &Artifact, arguments: &Common) -> Result<Vec<(PathBuf, usize)>> {
        let mut outputs = vec![(self.path.clone(), &artifact.contents[..])];
        for companion in artifact.companions.iter().filter(|_| !is_stream(&self.path)) {
            let path = self.path.with_file_name(&companion.name);
            let clash = format!("{} is needed for another file of the output; change -o or --prefix", path.display());
            ensure!(outputs.iter().all(|(other, _)| *other != path), Usage(clash));
            outputs.push((path, &companion.contents));
        }
        let namings = iter::once(self.file().1).chain(iter::repeat(Naming::Derived));
        let all = outputs.iter().zip(namings).map(|((path, contents), naming)| Output { path, contents, naming });
        let all: Vec<_> = all.collect();
        files::check(all.iter().map(|file| (file.path, file.naming)).chain(arguments.exports.files()))?;
        self.folder.as_deref().map(files::create_folder).transpose()?;
        files::write_all(&all)?;
        Ok(outputs.into_iter().map(|(path, contents)| (path, contents.len())).collect())
    }
}

/// Checks the value of `--prefix`.
pub fn prefix(text: &str) -> Result<String, String> {
    let usable = identifier(text.as_ref());
    if usable == text {
        return Ok(usable);
    }
    Err(format!("expected a C identifier that starts with a letter and names no standard header, such as {usable}"))
}

fn identifier(name: &OsStr) -> String {
    let name = name.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let is_taken = STANDARD_HEADERS.split(' ').any(|header| header == name);
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) && !is_taken { name } else { format!("model_{name}") }
}

/// Standard output, a pipe or a device: it takes one file, and has no folder for others.
fn is_stream(path: &Path) -> bool {
    path == Path::new("-") || path.starts_with("/dev/fd") || path == Path::new("/dev/stdout") || files::is_special(path)
}
