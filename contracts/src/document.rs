//! Paths into a YAML document, and the differences between two documents.

use serde_yaml::{Mapping, Value};

/// Blocks that other tools append to a contract as a record of how they derived it.
const AUDIT_KEYS: [&str; 5] = [
    "operation_capabilities",
    "capability_evidence",
    "semantic_capabilities_derived",
    "semantic_capabilities_unknown",
    "unmapped_observations",
];

/// A place where a contract is not what its sources make.
#[derive(Debug, PartialEq)]
pub struct Difference {
    pub path: Vec<String>,
    found: Option<String>,
    made: Option<String>,
}

impl Difference {
    /// `source` made the other document, as "the residual" does.
    pub fn describe(&self, source: &str) -> String {
        let [found, made] = [&self.found, &self.made].map(Option::as_deref);
        format!("`{}` is {}, but {source} {}", self.path.join("."), found.unwrap_or("absent"), {
            made.map_or("does not give it".into(), |made| format!("gives {made}"))
        })
    }
}

/// Compares by meaning: the order of keys, audit blocks and the quotes around a version do not count.
pub fn differences(contract: &Value, made: &Value) -> Vec<Difference> {
    let mut all = Vec::new();
    compare(&[], Some(contract), Some(made), &mut all);
    all
}

fn compare(path: &[String], found: Option<&Value>, made: Option<&Value>, all: &mut Vec<Difference>) {
    match (found, made) {
        _ if found == made || matches!(path, [key] if AUDIT_KEYS.contains(&key.as_str())) => {}
        (Some(a), Some(b)) if path == ["version"] && text(a) == text(b) => {}
        (Some(Value::Mapping(a)), Some(Value::Mapping(b))) => {
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(key))) {
                compare(&below(path, text(key)), a.get(key), b.get(key), all);
            }
        }
        (Some(Value::Sequence(a)), Some(Value::Sequence(b))) if a.len() == b.len() => {
            for (index, (a, b)) in a.iter().zip(b).enumerate() {
                compare(&below(path, index), Some(a), Some(b), all);
            }
        }
        _ => all.push(Difference { path: path.into(), found: found.map(brief), made: made.map(brief) }),
    }
}

pub(crate) fn below(path: &[String], step: impl ToString) -> Vec<String> {
    [path, &[step.to_string()]].concat()
}

/// A key, or another scalar, as text.
pub(crate) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| brief(value), str::to_owned)
}

/// A value, short enough for a message.
pub(crate) fn brief(value: &impl serde::Serialize) -> String {
    let whole = serde_json::to_string(value).unwrap_or_else(|_| "a map".into());
    match whole.char_indices().nth(60) {
        Some((end, _)) => format!("{}...", &whole[..end]),
        None => whole,
    }
}

/// A list's items with their indices; nothing for any other value.
pub(crate) fn items(value: &Value) -> impl Iterator<Item = (usize, &Value)> {
    value.as_sequence().into_iter().flatten().enumerate()
}

/// A map's entries; nothing for any other value.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    value.as_mapping().into_iter().flat_map(Mapping::iter).map(|(key, value)| (text(key), value))
}
