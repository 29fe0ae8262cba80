//! Finds every problem of a file or a home, each with its place. It runs none of the home's code.

use crate::findings::Findings;
use crate::outline::Outline;
use crate::schema::Kind;
use crate::*;
use serde_yaml::Value;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// It quotes the file exactly, so whoever prints it escapes control characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub severity: Severity,
    pub message: String,
    /// The word that a typo probably meant.
    pub suggestion: Option<String>,
}

/// The files that were read, and what is wrong with them.
#[derive(Debug, Default)]
pub struct Validation {
    pub files: Vec<PathBuf>,
    pub problems: Vec<Diagnostic>,
}

impl Validation {
    /// Checks a file, a home, a package, or each home and package directly inside a folder.
    pub fn path(&mut self, path: &Path, lookup: Lookup) {
        if !path.is_dir() {
            let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
            let home = Folder::at(parent.unwrap_or(Path::new(".")));
            return self.file(path, read(path), kind_of(path), &home, lookup);
        }
        let holds_data = |folder: &Folder| Kind::ALL.iter().any(|kind| folder.has(kind.file()));
        let mut homes = Vec::from_iter(Some(Folder::at(path)).filter(holds_data));
        if homes.is_empty() {
            let inside = path.read_dir().into_iter().flatten().flatten();
            homes = inside.map(|entry| Folder::at(&entry.path())).filter(holds_data).collect();
            homes.sort_by(|a, b| a.root().cmp(&b.root()));
        }
        if homes.is_empty() {
            let cause = format!("neither this folder nor one inside it has {CONTRACT_FILE} or {MANIFEST_FILE}");
            self.unreadable(path, &Error::Refused(cause));
        }
        homes.iter().for_each(|home| self.home(home, lookup));
    }

    pub fn home(&mut self, home: &Folder, lookup: Lookup) {
        let needs_contract = home.has(RESIDUAL_FILE) || home.has(OVERLAY_FILE);
        for kind in
            Kind::ALL.into_iter().filter(|&kind| home.has(kind.file()) || kind == Kind::Contract && needs_contract)
        {
            self.file(&home.path(kind.file()), home.text(kind.file()), kind, home, lookup);
        }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.problems.iter().filter(|problem| problem.severity == severity).count()
    }

    fn file(&mut self, path: &Path, text: Result<String, Error>, kind: Kind, home: &Folder, lookup: Lookup) {
        self.files.push(path.into());
        let (text, document, outline) = match text.and_then(|text| load(&text, kind).map(|(a, b)| (text, a, b))) {
            Ok(loaded) => loaded,
            Err(error) => return self.unreadable(path, &error),
        };
        let mut findings = shape::check(&document, kind);
        if document.is_mapping() {
            meaning::check(&document, kind, home, &mut findings);
        }
        let is_sound = findings.0.iter().all(|finding| finding.severity != Severity::Error);
        // Another contract in the same folder is not the one that the home's other files describe.
        if document.is_mapping() && path.file_name() == Path::new(kind.file()).file_name() {
            check_against_home(&document, kind, home, lookup, &mut findings);
        }
        let first = self.problems.len();
        self.problems.extend(findings.0.into_iter().map(|finding| {
            let (line, column) = outline.find(&finding.path, finding.in_key);
            let (file, message) = (path.display().to_string(), finding.message);
            Diagnostic { file, line, column, severity: finding.severity, message, suggestion: finding.suggestion }
        }));
        self.problems[first..].sort_by_key(|problem| (problem.line, problem.column));
        // What passes here must also load.
        if let Some(error) = is_sound.then(|| load_error(&text, kind)).flatten() {
            self.unreadable(path, &error);
        }
    }

    fn unreadable(&mut self, path: &Path, error: &Error) {
        let (line, column) = error.position().unwrap_or((1, 1));
        let message = error.to_string().replace(&format!(" at line {line} column {column}"), "");
        let (file, column) = (path.display().to_string(), column.max(1));
        self.problems.push(Diagnostic { file, line, column, severity: Severity::Error, message, suggestion: None });
    }
}

/// By the end of its name, as in `npu.residual.yaml`. Any other JSON is facts, and any other YAML a contract.
fn kind_of(path: &Path) -> Kind {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let other = if path.extension().is_some_and(|found| found == "json") { Kind::Facts } else { Kind::Contract };
    Kind::ALL.into_iter().find(|kind| stem.ends_with(kind.name())).unwrap_or(other)
}

fn load(text: &str, kind: Kind) -> Result<(Value, Outline), Error> {
    let text = without_bom(text);
    match kind {
        // JSON is YAML but for a few escapes, which then cost only the positions.
        Kind::Facts => Ok((serde_json::from_str(text)?, Outline::of(text).unwrap_or_default())),
        _ => parse::outlined(text),
    }
}

fn load_error(text: &str, kind: Kind) -> Option<Error> {
    match kind {
        Kind::Contract => Contract::from_yaml(text).err(),
        Kind::Provider => Provider::from_yaml(text).err(),
        Kind::Facts => Facts::from_json(text).err(),
        Kind::Manifest => Manifest::from_yaml(text).err(),
        Kind::Concepts => Concepts::from_yaml(text).err(),
        Kind::Residual | Kind::Overlay => None,
    }
}

fn check_against_home(document: &Value, kind: Kind, home: &Folder, lookup: Lookup, findings: &mut Findings) {
    if kind == Kind::Provider
        && let (Some(target), Ok(contract)) =
            (document["target"].as_str(), home.parse(CONTRACT_FILE, Contract::from_yaml))
        && target != contract.name
    {
        findings
            .error(&["target".into()], format!("the target is `{target}`, but the contract's is `{}`", contract.name));
    }
    if kind != Kind::Contract {
        return;
    }
    if let Ok(facts) = home.parse(FACTS_FILE, Facts::from_json) {
        meaning::check_against_facts(document, &facts, findings);
    }
    let (source, made) = if home.has(OVERLAY_FILE) {
        ("the overlay", compose(home, None, lookup).map(|composition| composition.contract))
    } else if home.has(RESIDUAL_FILE) {
        ("the residual", derive(home, lookup))
    } else {
        return;
    };
    match made {
        Ok(made) => {
            let reported: HashSet<_> = findings.0.iter().map(|found| found.path.clone()).collect();
            for difference in differences(document, &made).iter().filter(|found| !reported.contains(&found.path)) {
                findings.warning(&difference.path, difference.describe(source)).at_key();
            }
        }
        Err(error) => _ = findings.warning(&[], format!("cannot be compared with {source}: {error}")),
    }
}

impl Diagnostic {
    fn text(&self) -> String {
        let hint = self.suggestion.as_ref().map(|word| format!("; did you mean `{word}`?"));
        self.message.clone() + &hint.unwrap_or_default()
    }

    /// The workflow command with which GitHub Actions shows it on its line.
    pub fn to_annotation(&self) -> String {
        let file = self.file.trim_start_matches("./").replace('%', "%25").replace(':', "%3A").replace(',', "%2C");
        let Self { severity, line, column, .. } = self;
        format!("::{severity} file={file},line={line},col={column}::{}", self.text().replace('%', "%25"))
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}:{}:{}: {}: {}", self.file, self.line, self.column, self.severity, self.text())
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(if *self == Self::Error { "error" } else { "warning" })
    }
}
