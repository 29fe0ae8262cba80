//! What is wrong with a document, by path, and what a typo meant.

use crate::Severity;

/// A problem at a path in a document.
pub(crate) struct Finding {
    pub severity: Severity,
    pub path: Vec<String>,
    /// Whether the fault is in the path's last key, not in its value.
    pub in_key: bool,
    pub message: String,
    pub suggestion: Option<String>,
}

#[derive(Default)]
pub(crate) struct Findings(pub Vec<Finding>);

impl Findings {
    pub fn error(&mut self, path: &[String], message: String) -> &mut Finding {
        self.add(Severity::Error, path, message)
    }

    pub fn warning(&mut self, path: &[String], message: String) -> &mut Finding {
        self.add(Severity::Warning, path, message)
    }

    pub fn add(&mut self, severity: Severity, path: &[String], message: String) -> &mut Finding {
        self.0.push(Finding { severity, path: path.into(), in_key: false, message, suggestion: None });
        self.0.last_mut().expect("one was just added")
    }

    /// Reports a `word` that is none of the `known` ones.
    pub fn one_of(&mut self, severity: Severity, path: &[String], word: &str, known: &[&str]) {
        if !known.contains(&word) {
            let message = format!("{} is `{word}`, which is not one of {}", subject(path), known.join(", "));
            self.add(severity, path, message).suggest(word, known.iter().copied());
        }
    }
}

impl Finding {
    pub fn at_key(&mut self) -> &mut Self {
        self.in_key = true;
        self
    }

    pub fn suggest<'a>(&mut self, word: &str, known: impl IntoIterator<Item = &'a str>) {
        self.suggestion = closest(word, known, 3).map(Into::into);
    }
}

/// The known word that is fewest edits away, allowing one edit for each `letters_per_edit`.
pub(crate) fn closest<'a>(
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
    letters_per_edit: usize,
) -> Option<&'a str> {
    let (lower, most) = (word.to_lowercase(), (word.len() / letters_per_edit).clamp(1, 3));
    let near = known.into_iter().take(100).filter(|known| known.len().abs_diff(word.len()) <= most && word.len() < 64);
    let scored = near.map(|known| (strsim::osa_distance(&lower, &known.to_lowercase()), known));
    scored.filter(|&(edits, _)| edits <= most).min_by_key(|&(edits, _)| edits).map(|(_, known)| known)
}

pub(crate) fn subject(path: &[String]) -> String {
    if path.is_empty() { "the file".into() } else { format!("`{}`", path.join(".")) }
}
