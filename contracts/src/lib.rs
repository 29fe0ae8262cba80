//! Target contracts and hardware facts: what a target's home says about it, as data.
//!
//! This crate knows nothing of git or of plugins.

mod contract;
pub mod dtype;
mod facts;
mod manifest;
mod parse;
mod provider;
mod units;

pub use contract::*;
pub use facts::*;
pub use manifest::*;
pub use provider::*;
pub use units::*;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Where a home keeps its contract. A folder is a home if it has this file.
pub const CONTRACT_FILE: &str = "contracts/target_contract.yaml";

/// Where a home keeps its facts, if it has any.
pub const FACTS_FILE: &str = "contracts/rtl_facts/facts.json";

/// Where a home says which home it extends.
pub const PROVIDER_FILE: &str = "provider.yaml";

/// Where a compiler package describes itself.
pub const MANIFEST_FILE: &str = "manifest.yaml";

/// A version, written as a number or as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum Version {
    Number(serde_json::Number),
    Text(String),
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

/// Why a text is not a contract or a facts file. The caller knows which file it was.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Yaml(#[from] serde_yaml::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// What a schema says of the keys that a model only keeps.
type Extra = serde_json::Map<String, serde_json::Value>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
