//! From text to a model.

use crate::outline::Outline;
use crate::{Error, Kind, shape, without_bom};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_yaml::Value;
use std::collections::BTreeMap;

pub(crate) fn model<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let text = without_bom(text);
    // Only a `Value` can merge maps, and only reading the text itself gives an error its line.
    Ok(if Outline::of(text)?.merges { serde_yaml::from_value(document(text)?)? } else { serde_yaml::from_str(text)? })
}

/// Any YAML document within the limits, with its aliases and merges written out.
pub fn document(text: &str) -> Result<Value, Error> {
    Ok(outlined(text)?.0)
}

pub(crate) fn outlined(text: &str) -> Result<(Value, Outline), Error> {
    let text = without_bom(text);
    let outline = Outline::of(text)?;
    let mut document = serde_yaml::from_str(text)?;
    merge_maps(&mut document)?;
    Ok((document, outline))
}

/// From the inside out, since `apply_merge` leaves the `<<` of a map that is itself merged.
fn merge_maps(value: &mut Value) -> Result<(), Error> {
    match value {
        Value::Sequence(items) => items.iter_mut().try_for_each(merge_maps)?,
        Value::Mapping(map) => map.values_mut().try_for_each(merge_maps)?,
        _ => {}
    }
    if value.get("<<").is_some() {
        value.apply_merge()?;
    }
    Ok(())
}

/// A document that has the shape of its kind.
pub(crate) fn checked(text: &str, kind: Kind) -> Result<Value, Error> {
    let (document, outline) = outlined(text)?;
    let faults = shape::errors(&document, kind).map(|fault| (outline.find(&fault.path, fault.in_key), fault.message));
    faults.min_by_key(|(position, _)| *position).map_or(Ok(document), |(at, message)| Err(Error::at(at, message)))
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
