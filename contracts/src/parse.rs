//! From text to a model.

use crate::{Error, without_bom};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_yaml::Value;
use std::collections::BTreeMap;

pub(crate) fn model<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    Ok(serde_yaml::from_str(without_bom(text))?)
}

/// A map whose keys are numbers, which JSON and some writers of YAML put in quotes.
pub(crate) fn numbered<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<u32, String>, D::Error> {
    let entry = |(key, value): (Value, Value)| {
        let number = key.as_u64().or_else(|| key.as_str()?.parse().ok())?;
        Some((number.try_into().ok()?, value.as_str()?.to_owned()))
    };
    let entries: Option<_> = serde_yaml::Mapping::deserialize(deserializer)?.into_iter().map(entry).collect();
    entries.ok_or_else(|| D::Error::custom("expected a map from numbers to names"))
}
