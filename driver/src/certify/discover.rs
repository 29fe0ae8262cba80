//! Finds the cases under the paths that the user gave.

use super::case::{Case, Program};
use super::stored::Stored;
use crate::error::{Context, Result, ensure};
use crate::session::Session;
use crate::spelling::is_near;
use merlin_import::CAPSULE_FILE;
use merlin_import::file::{TEXT_LIMIT, read};
use serde::de::IgnoredAny;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

const INTERFACE: &str = "capsule.interface.mlir";
const MODEL: &str = "model";

/// The cases at or under these paths, in a fixed order and each once.
pub fn discover(session: &Session, paths: &[PathBuf]) -> Result<Vec<Case>> {
    let sources = &session.description().sources;
    let extensions = merlin_import::MODEL_KINDS.into_iter().chain(sources.iter().map(String::as_str)).collect();
    let mut search = Search { extensions, seen: HashMap::new(), cases: Vec::new() };
    for path in paths {
        let is_capsule_file = path.is_file() && (path.ends_with(CAPSULE_FILE) || path.ends_with(INTERFACE));
        let path = if is_capsule_file { &path.with_file_name(".") } else { path };
        let found = search.visit(path, None)?;
        let kinds = "a case is a capsule folder, a folder with a model.onnx or model.mlir, or a program file";
        ensure!(found, "{}: there is no case here; {kinds}", path.display());
    }
    let mut names = HashSet::new();
    for case in &mut search.cases {
        let numbered = (2..).map(|number| format!("{}~{number}", case.name));
        let free = std::iter::once(case.name.clone()).chain(numbered).find(|name| names.insert(name.clone()));
        case.name = free.expect("the numbers do not end");
        if let Program::File(file) = &case.program {
            session.frontend.note_read(file);
        }
    }
    Ok(search.cases)
}

struct Search<'a> {
    extensions: Vec<&'a str>,
    /// Whether each place that was visited holds a case. Links can lead to a place twice, or in a circle.
    seen: HashMap<PathBuf, bool>,
    cases: Vec<Case>,
}

impl Search<'_> {
    /// Whether there is a case at or below `path`. `below` is its name under the folder that the user gave.
    fn visit(&mut self, path: &Path, below: Option<String>) -> Result<bool> {
        let real = path.canonicalize().with_context(|| path.display().to_string())?;
        if let Some(&found) = self.seen.get(&real) {
            return Ok(found);
        }
        self.seen.insert(real.clone(), false);
        let own_name = || path.file_name().or(real.file_name()).unwrap_or_default().to_string_lossy().into_owned();
        let cases = self.cases_at(path, below.clone().unwrap_or_else(own_name));
        let found = !cases.is_empty() || self.descend(path, below)?;
        self.cases.extend(cases);
        self.seen.insert(real, found);
        Ok(found)
    }

    fn descend(&mut self, folder: &Path, below: Option<String>) -> Result<bool> {
        let names = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
        let mut names: Vec<_> = names.with_context(|| folder.display().to_string())?;
        names.sort();
        let mut found = false;
        for name in names {
            let (path, name) = (folder.join(&name), name.to_string_lossy());
            if !name.starts_with('.') && (path.is_dir() || self.is_program(&path)) {
                let name = below.as_ref().map_or(name.to_string(), |below| format!("{below}/{name}"));
                found |= self.visit(&path, Some(name))?;
            }
        }
        Ok(found)
    }

    /// Empty for a folder that is no case itself.
    fn cases_at(&self, path: &Path, name: String) -> Vec<Case> {
        // A link that leads nowhere is still there, and must fail aloud.
        let existing = |file: &str| Some(path.join(file)).filter(|file| file.symlink_metadata().is_ok());
        let with_outputs = |folder: &Path| Stored::has_outputs(folder).then(|| folder.to_owned());
        if !path.is_dir() {
            let is_model = path.file_stem().is_some_and(|stem| stem == MODEL);
            let arrays = with_outputs(&path.with_file_name(".")).filter(|_| is_model);
            return vec![Case { arrays, ..Case::new(name, Program::File(path.into())) }];
        }
        let manifest = existing(CAPSULE_FILE);
        if manifest.is_some() || existing(INTERFACE).is_some() {
            let flaw = misnamed_manifest(path).filter(|_| manifest.is_none());
            let flaw = flaw.map(|file| format!("{}: it is not read; name it {CAPSULE_FILE}", file.display()));
            return vec![Case {
                manifest,
                flaw,
                arrays: with_outputs(path),
                ..Case::new(name, Program::File(path.into()))
            }];
        }
        let models = self.extensions.iter().filter_map(|extension| existing(&format!("{MODEL}.{extension}")));
        let case = |model| Case { arrays: Some(path.into()), ..Case::new(name.clone(), Program::File(model)) };
        let cases: Vec<_> = models.filter(|model| self.is_program(model)).map(case).collect();
        if cases.is_empty() && Stored::has_outputs(path) {
            let flaw = format!("{}: it has expected outputs, but no model.onnx or model.mlir", path.display());
            return vec![Case { flaw: Some(flaw), ..Case::new(name, Program::File(path.into())) }];
        }
        cases
    }

    fn is_program(&self, file: &Path) -> bool {
        let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
        self.extensions.iter().any(|&known| extension == known) && !(extension == "json" && is_other_json(file))
    }
}

fn misnamed_manifest(folder: &Path) -> Option<PathBuf> {
    let mut entries = fs::read_dir(folder).ok()?.flatten();
    entries.find(|entry| is_near(&entry.file_name().to_string_lossy(), CAPSULE_FILE)).map(|entry| entry.path())
}

/// Records and notes are JSON too. A file that does not parse, or that has the marks of a command buffer, counts as
/// a program, so that it fails aloud.
fn is_other_json(file: &Path) -> bool {
    let bytes = read(file, TEXT_LIMIT).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    match serde_json::from_str::<HashMap<String, IgnoredAny>>(text) {
        Ok(keys) => {
            let has = |known: &str| keys.keys().any(|key| is_near(key, known));
            // One mark is not enough: a note may well have a `command` or `comments`.
            let marks = [has("abi_version"), has("tensors"), has("commands"), text.contains("\"opcode\"")];
            !keys.contains_key("commands") && marks.into_iter().filter(|&mark| mark).count() < 2
        }
        Err(_) => serde_json::from_str::<IgnoredAny>(text).is_ok(),
    }
}
