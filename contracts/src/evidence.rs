//! The evidence pass: which files of a hardware source tree speak of which concept.

use crate::{Error, FileError, parse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

/// How much of a document is searched.
const OPENING_LINES: usize = 40;
const OPENING_BYTES: u64 = 64 << 10;

/// The words by which a target's concepts are recognised in its hardware's sources.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Concepts {
    /// For each concept, the substrings that suggest it.
    pub concepts: BTreeMap<String, Vec<String>>,
}

/// For each concept, the files that support it, relative to the tree.
#[derive(Debug, PartialEq, Serialize)]
pub struct Evidence {
    pub files_searched: usize,
    pub concepts: BTreeMap<String, BTreeSet<String>>,
}

impl Concepts {
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        parse::model(text)
    }

    /// Searches every regular file below `tree`. It follows no symbolic link and skips `.git`.
    pub fn search(&self, tree: &Path) -> Result<Evidence, FileError> {
        let concepts = self.concepts.keys().map(|name| (name.clone(), BTreeSet::new())).collect();
        let mut evidence = Evidence { files_searched: 0, concepts };
        let lower = |words: &Vec<String>| words.iter().map(|word| word.to_lowercase()).collect::<Vec<_>>();
        let words: Vec<_> = self.concepts.values().map(lower).collect();
        let mut folders = vec![tree.to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(&folder).map_err(unreadable(&folder))? {
                let entry = entry.map_err(unreadable(&folder))?;
                let path = entry.path();
                match entry.file_type().map_err(unreadable(&path))? {
                    _ if entry.file_name() == ".git" => {}
                    kind if kind.is_dir() => folders.push(path),
                    kind if kind.is_file() => {
                        let name = path.strip_prefix(tree).unwrap_or(&path).to_string_lossy();
                        let text = format!("{name}\n{}", opening(&path).map_err(unreadable(&path))?).to_lowercase();
                        for (files, words) in evidence.concepts.values_mut().zip(&words) {
                            files.extend(words.iter().any(|word| text.contains(word)).then(|| name.to_string()));
                        }
                        evidence.files_searched += 1;
                    }
                    _ => {}
                }
            }
        }
        Ok(evidence)
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> FileError {
    |error| FileError { file: path.into(), cause: error.into() }
}

/// The first lines of a document; nothing of any other file.
fn opening(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    if path.extension().is_some_and(|found| ["md", "rst", "txt"].iter().any(|kind| found.eq_ignore_ascii_case(kind))) {
        File::open(path)?.take(OPENING_BYTES).read_to_end(&mut bytes)?;
    }
    Ok(String::from_utf8_lossy(&bytes).split_inclusive('\n').take(OPENING_LINES).collect())
}

impl Evidence {
    pub fn to_markdown(&self) -> String {
        let mut page = format!("# Evidence report\n\nFiles searched: {}. A match is a hint.\n", self.files_searched);
        for (concept, files) in &self.concepts {
            page += &format!("\n## {}\n\n", code(concept));
            page.extend(files.iter().map(|file| format!("- {}\n", code(file))));
            page += if files.is_empty() { "No evidence.\n" } else { "" };
        }
        page
    }
}

/// A Markdown code span that no name can end early.
fn code(name: &str) -> String {
    format!("`{}`", name.escape_debug().to_string().replace('`', "\\u{60}"))
}
