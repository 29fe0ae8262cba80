//! Changes a manifest's values, and keeps its comments and layout.

use super::{MANIFEST_FILE, Package};
use crate::Error;
use merlin_contracts::Manifest;
use serde_json::{Map, Value, json};
use yaml_edit::{Document, Mapping, YamlFile};

impl Package {
    /// The text of the manifest on disk, edited only where `document` differs from it.
    pub(crate) fn manifest_text(&self, document: &Value) -> Result<String, Error> {
        let path = self.folder.join(MANIFEST_FILE);
        let text = merlin_contracts::read(&path).map_err(|error| Error::at(&path, error))?;
        let problem = "cannot change it and keep its layout; write its top level and `publication` without `<<` or `*`";
        edited(&text, document).ok_or_else(|| Error::at(&path, problem))
    }
}

fn edited(text: &str, document: &Value) -> Option<String> {
    let meaning = |text: &str| serde_json::to_value(Manifest::from_yaml(text).ok()?).ok();
    let old = meaning(text)?;
    if old == *document {
        return Some(text.into());
    }
    let body = text.trim_start_matches('\u{feff}');
    let has_crlf = body.matches("\r\n").count() * 2 > body.matches('\n').count();
    let file: YamlFile = if has_crlf { body.replace("\r\n", "\n").parse() } else { body.parse() }.ok()?;
    let mut orphans = comments(&file);
    update(&file.document()?.as_mapping()?, old.as_object()?, document.as_object()?)?;
    for kept in comments(&file) {
        orphans.iter().position(|comment| *comment == kept).map(|at| orphans.remove(at));
    }
    // A comment on a value that is gone moves to the end.
    let mut new = file.to_string();
    for comment in orphans {
        new += &format!("{}{comment}\n", if new.ends_with('\n') { "" } else { "\n" });
    }
    let new = if has_crlf { new.replace('\n', "\r\n") } else { new };
    // The editor has a parser of its own, and the reader's has the last word.
    (meaning(&new)? == *document).then(|| format!("{}{new}", &text[..text.len() - body.len()]))
}

fn comments(file: &YamlFile) -> Vec<String> {
    file.comments().map(|comment| comment.text().into()).collect()
}

fn update(mapping: &Mapping, old: &Map<String, Value>, new: &Map<String, Value>) -> Option<()> {
    for (key, value) in new.iter().filter(|&(key, value)| old.get(key) != Some(value)) {
        match (mapping.get_mapping(key), old.get(key), value) {
            (Some(inner), Some(Value::Object(old)), Value::Object(new)) => update(&inner, old, new)?,
            _ => {
                let holder: Document = serde_yaml::to_string(&json!({"value": value})).ok()?.parse().ok()?;
                mapping.set(key, holder.get("value")?);
            }
        }
    }
    old.keys().filter(|&key| !new.contains_key(key)).for_each(|key| _ = mapping.remove(key));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sets `publication`, and removes `status`.
    fn record(text: &str, publication: Value) -> Option<String> {
        let mut document = serde_json::to_value(Manifest::from_yaml(text).unwrap()).unwrap();
        document.as_object_mut().unwrap().shift_remove("status");
        document["publication"] = publication;
        edited(text, &document)
    }

    #[test]
    fn only_the_values_that_change_are_written() {
        let before = "# Café\n---\nversion: 1.10   # not 1.1\n\n# Above.\nstatus: old\n\n# Ours.\npublication:\n    \
                      # Why.\n    champion: false # for now\n    cycles: 9\n    # Last.\n\ntarget: 'npu'\nmask: 0x7b\n# End.\n";
        let after = before
            .replace("status: old\n", "")
            .replace("false", "true")
            .replace("cycles: 9\n", "rungs:\n      - rung: 'a: #b'\n        status: '1'\n");
        let publication = json!({"champion": true, "rungs": [{"rung": "a: #b", "status": "1"}]});
        assert_eq!(record(before, publication.clone()).unwrap(), after);
        let for_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
        assert_eq!(record(&for_windows(before), publication).unwrap(), for_windows(&after));
    }

    #[test]
    fn every_layout_takes_a_record_and_then_another() {
        let first = json!({"run": "007", "cycles": null, "tier": {"oracles": ["a, b"]}, "rungs": [{"rung": "é\n"}]});
        let second = json!({"run": "no", "tier": {"oracles": []}, "rungs": [{"rung": "a"}, {"rung": "b"}]});
        for text in [
            "{target: npu, status: old} # mine",
            "# mine\n{\n  \"target\": \"npu\"\n}\n",
            "target: npu # mine",
            "  target: npu\n  # mine\n",
            "target: npu\npublication: # mine\n",
            "target: npu\npublication: {} # mine\n",
            "target: npu\npublication:\n  old: 1\n# mine\n...\n",
            "target: npu\nstatus: old # mine\n",
            "# mine\nstatus: old\ntarget: npu\n",
            "target: npu\npublication:\n  rungs: # mine\n  - a\n",
            "target: npu\npublication:\n  rungs:\n  # mine\n  - a\n",
            "target: npu # mine\nnotes: |\n  text\n",
            "target: npu # mine\nnotes: >-\n  text",
            "target: npu # mine\nbase: &base {role: baseline}\npublication: *base\n",
            "base: &base {target: npu} # mine\n<<: *base\n",
        ] {
            let once = record(text, first.clone()).unwrap_or_else(|| panic!("{text}"));
            let twice = record(&once, second.clone()).unwrap_or_else(|| panic!("{once}"));
            assert_eq!(twice.matches("# mine").count(), 1, "{text}\nbecame\n{twice}");
        }
    }

    #[test]
    fn an_edit_that_would_mean_something_else_is_refused() {
        assert_eq!(record("base: &base {status: rtl_certified}\n<<: *base\ntarget: npu\n", json!({})), None);
    }
}
