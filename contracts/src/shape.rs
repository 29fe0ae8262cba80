//! Checks a document against its schema, and says each fault in the words of a YAML file.

use crate::Severity;
use crate::document::{below, brief, entries, items};
use crate::findings::{Finding, Findings, closest, subject};
use crate::schema::Kind;
use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Fault;
use schemars::Schema;
use schemars::transform::{RecursiveTransform, Transform};
use serde_json::Value as Json;
use serde_yaml::Value;

pub(crate) fn errors(document: &Value, kind: Kind) -> impl Iterator<Item = Finding> + use<> {
    check(document, kind).0.into_iter().filter(|finding| finding.severity == Severity::Error)
}

pub(crate) fn check(document: &Value, kind: Kind) -> Findings {
    let (schema, mut findings) = (kind.schema(), Findings::default());
    let mut strict = Schema::try_from(schema.clone()).expect("a schema is an object");
    RecursiveTransform(tighten).transform(&mut strict);
    // In later drafts `16.0` is a whole number, which the models refuse.
    let validator = jsonschema::draft4::new(strict.as_value()).expect("our schemas are valid");
    let document = to_json(document, &[], &mut findings);
    validator.iter_errors(&document).for_each(|error| explain(&error, &schema, &mut findings));
    findings
}

/// Has every unknown key reported, since it may be a typo, and every number that its type cannot hold.
fn tighten(rule: &mut Schema) {
    let Some(rule) = rule.as_object_mut() else { return };
    rule.retain(|keyword, value| keyword != "$schema" && !value.as_array().is_some_and(Vec::is_empty));
    if rule.contains_key("properties") && !rule.get("additionalProperties").is_some_and(Json::is_object) {
        rule.insert("additionalProperties".into(), false.into());
    }
    if rule.get("format").is_some_and(|format| format == "uint32") {
        rule.entry("maximum").or_insert(u32::MAX.into());
    }
}

/// JSON has no tags, and only text for keys.
fn to_json(value: &Value, path: &[String], findings: &mut Findings) -> Json {
    match value {
        Value::Tagged(tagged) => {
            findings.error(path, format!("{} has the YAML tag `{}`; remove it", subject(path), tagged.tag));
            to_json(&tagged.value, path, findings)
        }
        Value::Sequence(_) => items(value).map(|(index, item)| to_json(item, &below(path, index), findings)).collect(),
        Value::Mapping(_) => {
            entries(value).map(|(key, item)| (key.clone(), to_json(item, &below(path, key), findings))).collect()
        }
        scalar => serde_json::to_value(scalar).unwrap_or_default(),
    }
}

fn explain(error: &ValidationError, schema: &Json, findings: &mut Findings) {
    let unescape = |step: &str| step.replace("~1", "/").replace("~0", "~");
    let path: Vec<_> = error.instance_path().as_str().split('/').skip(1).map(unescape).collect();
    let (place, keyword) = error.schema_path().as_str().rsplit_once('/').unwrap_or_default();
    let (rule, value) = (schema.pointer(place).unwrap_or(schema), error.instance().as_ref());
    // A key with nothing after it says as little as no key.
    if let (true, Some((map, key))) = (value.is_null(), place.rsplit_once("/properties/"))
        && !key.contains('/')
        && schema.pointer(map).is_some_and(|map| !words(&map["required"]).contains(&key))
    {
        return;
    }
    let mut must_be = |what: String, advice: &str| {
        findings.error(&path, format!("{} must be {what}, not {}{advice}", subject(&path), brief(value)));
    };
    match error.kind() {
        Fault::Type { .. } => {
            let wanted = words(&rule["type"])[0];
            let needs_quotes = wanted == "string" && (value.is_number() || value.is_boolean());
            must_be(noun(wanted).into(), if needs_quotes { "; put it in quotes" } else { "" });
        }
        Fault::Minimum { limit } => must_be(format!("at least {limit}"), ""),
        Fault::Maximum { limit } => must_be(format!("at most {limit}"), ""),
        // What is not even text has been reported as that.
        Fault::Enum { options } => {
            value.as_str().into_iter().for_each(|word| findings.one_of(Severity::Error, &path, word, &words(options)));
        }
        Fault::Required { property: Json::String(key) } => {
            let mut present = value.as_object().into_iter().flat_map(|map| map.keys());
            if !present.any(|typo| rule["properties"].get(typo).is_none() && meant(typo, value, rule) == Some(key)) {
                findings.error(&path, format!("{} needs the key `{key}`", subject(&path))).at_key();
            }
        }
        Fault::AdditionalProperties { unexpected } => {
            unexpected.iter().for_each(|key| unknown_key(&below(&path, key), key, value, rule, findings));
        }
        // Of several forms, the one that was meant has the fewest faults other than typos.
        Fault::AnyOf { context } | Fault::OneOfNotValid { context } => {
            let forms = context.iter().enumerate().filter(|(index, _)| rule[keyword][index]["type"] != "null");
            let attempts = forms.map(|(_, errors)| {
                let mut attempt = Findings::default();
                errors.iter().for_each(|error| explain(error, schema, &mut attempt));
                attempt.0
            });
            let best = attempts.min_by_key(|attempt| attempt.iter().filter(|it| it.suggestion.is_none()).count());
            findings.0.extend(best.unwrap_or_default());
        }
        _ => _ = findings.error(&path, error.masked_with(subject(&path)).to_string()),
    }
}

/// Most maps allow unknown keys, so only a near miss of an absent one is taken for a typo.
fn unknown_key(path: &[String], key: &str, map: &Json, rule: &Json, findings: &mut Findings) {
    let meant = meant(key, map, rule);
    let is_error =
        rule["additionalProperties"] == false || meant.is_some_and(|it| words(&rule["required"]).contains(&it));
    if rule["patternProperties"].is_object() {
        findings.error(path, format!("the key `{key}` must be a number")).at_key();
    } else if is_error || meant.is_some() {
        let severity = if is_error { Severity::Error } else { Severity::Warning };
        findings.add(severity, path, format!("unknown key `{key}`")).at_key().suggestion = meant.map(Into::into);
    }
}

/// The key that `map` lacks, of which `typo` is a near miss.
fn meant<'a>(typo: &str, map: &Json, rule: &'a Json) -> Option<&'a str> {
    let known = rule["properties"].as_object()?.keys().map(String::as_str);
    closest(typo, known.filter(|key| map.get(key).is_none()), 5)
}

/// A keyword's value, which is one word or a list.
fn words(keyword: &Json) -> Vec<&str> {
    keyword.as_array().map_or(std::slice::from_ref(keyword), Vec::as_slice).iter().filter_map(Json::as_str).collect()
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
