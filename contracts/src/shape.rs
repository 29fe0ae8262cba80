//! Checks a document against its schema, and suggests what a typo meant.
//!
//! It reads the few keywords that our schemas use, on YAML values, whose keys may be numbers.

use crate::Severity;
use crate::document::{below, brief, entries, items};
use crate::schema::Kind;
use serde_json::Value as Schema;
use serde_yaml::Value;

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
fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>, letters_per_edit: usize) -> Option<&'a str> {
    let (lower, most) = (word.to_lowercase(), (word.len() / letters_per_edit).clamp(1, 3));
    let near = known.into_iter().take(100).filter(|known| known.len().abs_diff(word.len()) <= most && word.len() < 64);
    let scored = near.map(|known| (strsim::osa_distance(&lower, &known.to_lowercase()), known));
    scored.filter(|&(edits, _)| edits <= most).min_by_key(|&(edits, _)| edits).map(|(_, known)| known)
}

pub(crate) fn first_error(document: &Value, kind: Kind) -> Option<Finding> {
    let mut findings = Findings::default();
    check(document, &kind.schema(), &[], &mut findings);
    findings.0.into_iter().find(|finding| finding.severity == Severity::Error)
}

pub(crate) fn check(value: &Value, schema: &Schema, path: &[String], findings: &mut Findings) {
    let types = words(&schema["type"]);
    if let Some(choices) = schema["anyOf"].as_array().or(schema["oneOf"].as_array()) {
        check_choices(value, choices, path, findings);
    } else if let Value::Tagged(tagged) = value {
        findings.error(path, format!("{} has the YAML tag `{}`; remove it", subject(path), tagged.tag));
    } else if !types.is_empty() && !types.iter().any(|name| is_a(value, name)) {
        let quote =
            if types[0] == "string" && (value.is_number() || value.is_bool()) { "; put it in quotes" } else { "" };
        findings.error(path, format!("{} must be {}, not {}{quote}", subject(path), noun(types[0]), brief(value)));
    } else if let (Some(word), true) = (value.as_str(), schema["enum"].is_array()) {
        findings.one_of(Severity::Error, path, word, &words(&schema["enum"]));
    } else if let Some(number) = value.as_f64() {
        let most = schema["maximum"].as_f64().or((schema["format"] == "uint32").then_some(u32::MAX.into()));
        if let Some(least) = schema["minimum"].as_f64().filter(|&least| number < least) {
            findings.error(path, format!("{} must be at least {least}, not {number}", subject(path)));
        } else if let Some(most) = most.filter(|&most| number > most) {
            findings.error(path, format!("{} must be at most {most}, not {number}", subject(path)));
        }
    } else if value.is_mapping() {
        check_map(value, schema, path, findings);
    } else if schema["items"].is_object() {
        items(value).for_each(|(index, item)| check(item, &schema["items"], &below(path, index), findings));
    }
}

fn check_choices(value: &Value, choices: &[Schema], path: &[String], findings: &mut Findings) {
    let attempts = choices.iter().filter(|choice| choice["type"] != "null").map(|choice| {
        let mut attempt = Findings::default();
        check(value, choice, path, &mut attempt);
        attempt.0
    });
    let best = attempts.min_by_key(|attempt| attempt.iter().filter(|finding| finding.suggestion.is_none()).count());
    findings.0.extend(best.unwrap_or_default());
}

fn check_map(map: &Value, schema: &Schema, path: &[String], findings: &mut Findings) {
    let mut required = words(&schema["required"]);
    let known = schema["properties"].as_object().into_iter().flat_map(|keys| keys.keys().map(String::as_str));
    let absent: Vec<_> = known.filter(|key| map.get(key).is_none()).collect();
    let numbered = schema["patternProperties"].as_object().and_then(|patterns| patterns.values().next());
    for (key, value) in entries(map) {
        let path = below(path, &key);
        let others = &schema["additionalProperties"];
        match (schema["properties"].get(&key), numbered) {
            // A key with nothing after it says as little as no key.
            (Some(_), _) if value.is_null() && !required.contains(&key.as_str()) => {}
            (Some(schema), _) => check(value, schema, &path, findings),
            (_, Some(schema)) if key.parse::<u32>().is_ok() => check(value, schema, &path, findings),
            (_, Some(_)) => _ = findings.error(&path, format!("the key `{key}` must be a number")).at_key(),
            _ if others.is_object() => check(value, others, &path, findings),
            _ => {
                // Unknown keys are allowed, so only a near miss of an absent one is taken for a typo.
                let meant = closest(&key, absent.iter().copied(), 5);
                let needed = meant.is_some_and(|meant| required.contains(&meant));
                required.retain(|&key| Some(key) != meant);
                if meant.is_some() || *others == false {
                    let severity = if needed || *others == false { Severity::Error } else { Severity::Warning };
                    let finding = findings.add(severity, &path, format!("unknown key `{key}`"));
                    finding.at_key().suggestion = meant.map(Into::into);
                }
            }
        }
    }
    for key in required.into_iter().filter(|key| map.get(key).is_none()) {
        findings.error(path, format!("{} needs the key `{key}`", subject(path))).at_key();
    }
}

/// A keyword's value, which is one word or a list.
fn words(keyword: &Schema) -> Vec<&str> {
    keyword.as_array().map_or(std::slice::from_ref(keyword), Vec::as_slice).iter().filter_map(Schema::as_str).collect()
}

fn is_a(value: &Value, name: &str) -> bool {
    match name {
        "object" => value.is_mapping(),
        "array" => value.is_sequence(),
        "string" => value.is_string(),
        "boolean" => value.is_bool(),
        "integer" => value.is_i64() || value.is_u64(),
        "number" => value.is_number(),
        _ => value.is_null(),
    }
}

fn noun(name: &str) -> &str {
    match name {
        "object" => "a map",
        "array" => "a list",
        "string" => "text",
        "boolean" => "true or false",
        "integer" => "a whole number",
        _ => "a number",
    }
}

pub(crate) fn subject(path: &[String]) -> String {
    if path.is_empty() { "the file".into() } else { format!("`{}`", path.join(".")) }
}
