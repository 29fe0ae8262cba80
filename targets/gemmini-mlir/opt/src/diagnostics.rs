//! Diagnostics from `mlir-opt` and from our passes, in one form.

use crate::say;
use crate::source::Source;
use merlin_mlir::Location;
use regex_lite::Regex;
use std::collections::HashMap;
use std::sync::LazyLock;

/// A longer line, such as one of weights, is not shown under a diagnostic.
const LONGEST_QUOTE: usize = 400;

static HEADLINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:(.+?):(\d+):(\d+)|<unknown>:0): (error|warning|remark|note): (.*)$").expect("a valid pattern")
});

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub location: Option<Location>,
    /// `error`, `warning`, `remark` or `note`.
    pub severity: String,
    pub message: String,
}

impl Diagnostic {
    pub fn new(severity: &str, location: Option<Location>, message: impl Into<String>) -> Self {
        Self { location, severity: severity.into(), message: message.into() }
    }

    fn parse(line: &str) -> Option<Self> {
        // Most lines are not headlines, and some are megabytes long.
        let parts = Some(line).filter(|line| !line.starts_with(' ')).and_then(|line| HEADLINE.captures(line))?;
        let number = |group| parts.get(group)?.as_str().parse().ok();
        let location = number(2).zip(number(3)).map(|(line, column)| Location { file: parts[1].into(), line, column });
        Some(Self::new(&parts[4], location, &parts[5]))
    }
}

/// Ends the work on a source whose error is among the diagnostics.
#[derive(Debug, thiserror::Error)]
#[error("the input has an error")]
pub struct Reported;

/// Shows the diagnostics about one source as they come, or holds them to be checked.
pub struct Diagnostics<'a> {
    name: &'a str,
    lines: HashMap<usize, &'a str>,
    held: Option<Vec<Diagnostic>>,
}

impl<'a> Diagnostics<'a> {
    pub fn new(source: &'a Source, hold: bool) -> Self {
        Self { name: &source.name, lines: source.lines().collect(), held: hold.then(Vec::new) }
    }

    pub fn held(self) -> Vec<Diagnostic> {
        self.held.unwrap_or_default()
    }

    pub fn add(&mut self, diagnostic: Diagnostic) {
        match &mut self.held {
            Some(held) => held.push(diagnostic),
            None => say(self.render(&diagnostic)),
        }
    }

    /// Adds an error, and returns [`Reported`].
    pub fn fail(&mut self, location: Option<Location>, message: impl Into<String>) -> anyhow::Error {
        self.add(Diagnostic::new("error", location, message));
        Reported.into()
    }

    /// Takes what `mlir-opt` said. The lines that it quotes are dropped, as they may be from the text between passes.
    pub fn add_printed(&mut self, messages: &str) {
        let mut lines = messages.lines().peekable();
        while let Some(line) = lines.next() {
            if lines.next_if(|next| next.trim() == "^").is_none() {
                match Diagnostic::parse(line) {
                    Some(diagnostic) => self.add(diagnostic),
                    None => say(format!("{line}\n")),
                }
            }
        }
    }

    fn render(&self, Diagnostic { location, severity, message }: &Diagnostic) -> String {
        let Some(location) = location else { return format!("{}: {severity}: {message}\n", self.name) };
        let line = self.lines.get(&location.line).filter(|line| line.len() <= LONGEST_QUOTE);
        let quote = line.filter(|_| location.file == self.name).map(|line| {
            let before = line.chars().take(location.column.saturating_sub(1));
            format!("{line}\n{}^\n", before.map(|c| if c == '\t' { c } else { ' ' }).collect::<String>())
        });
        format!("{location}: {severity}: {message}\n{}", quote.unwrap_or_default())
    }
}
