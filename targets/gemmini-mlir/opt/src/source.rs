//! The user's text, whole or one part of it.

use anyhow::{Context, Result};
use merlin_import::file;
use std::io;
use std::path::Path;

pub const SEPARATOR: &str = "// -----";

pub struct Source {
    /// What diagnostics call it.
    pub name: String,
    text: String,
    /// How many lines of the file come before `text`.
    skipped: usize,
}

impl Source {
    /// No path, like `-`, means standard input.
    pub fn read(path: Option<&Path>) -> Result<Self> {
        let path = path.filter(|&path| path != Path::new("-"));
        let name = path.map_or("<stdin>".into(), |path| path.display().to_string());
        let bytes = path.map_or_else(|| file::read_stream(io::stdin()), |path| file::read_once(path, file::TEXT_LIMIT));
        let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
        let text = str::from_utf8(&bytes).ok();
        let text = text.with_context(|| format!("{name} is not UTF-8; if it is bytecode, have mlir-opt print it"))?;
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Ok(Self { name, text, skipped: 0 })
    }

    pub fn split(&self) -> Vec<Self> {
        let part = |skipped| Self { name: self.name.clone(), text: String::new(), skipped };
        let (mut parts, mut current) = (Vec::new(), part(0));
        for (number, line) in self.lines() {
            if line.trim() == SEPARATOR {
                parts.push(std::mem::replace(&mut current, part(number)));
            } else {
                current.text.extend([line, "\n"]);
            }
        }
        parts.push(current);
        parts
    }

    /// The text after enough blank lines that a parser counts as in the whole file.
    pub fn in_place(&self) -> String {
        "\n".repeat(self.skipped) + &self.text
    }

    /// Each line with its number in the whole file.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        (self.skipped + 1..).zip(self.text.lines())
    }
}
