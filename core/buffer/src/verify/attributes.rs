//! The attributes that nothing reads, and that are known to change no value. Any other might, and so is refused.

use super::Check;
use crate::Declaration;
use serde_json::{Map, Value};

/// Words for people, which anything may carry.
const REMARKS: [&str; 6] = ["comment", "description", "label", "name", "note", "semantic"];
/// The user's own keys, and the provenance that upstream's front end records.
const REMARK_PREFIXES: [&str; 2] = ["x_", "prov."];

/// Where and how upstream's runners store a tensor. Its engines compute without them.
const STORAGE: [&str; 5] = ["base", "block", "physical", "preload_b64", "storage_encoding"];

pub(super) fn of_tensor(tensor: &Declaration) -> Check {
    only(&tensor.extra, |key, _| STORAGE.contains(&key))
}

/// Refuses all but remarks, and what `is_harmless`.
pub fn only(attributes: &Map<String, Value>, is_harmless: impl Fn(&str, &Value) -> bool) -> Check {
    let is_remark = |key: &str| REMARKS.contains(&key) || REMARK_PREFIXES.iter().any(|prefix| key.starts_with(prefix));
    match attributes.iter().find(|(key, value)| !(value.is_null() || is_remark(key) || is_harmless(key, value))) {
        Some((key, _)) => Err(format!(
            "Merlin does not know what `{key}` does here, and it may change the result; \
             correct it or, if it is only a remark, name it `x_{key}`"
        )),
        None => Ok(()),
    }
}
