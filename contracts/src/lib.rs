//! Target contracts and hardware facts: what a target's home says about it, as data.
//!
//! This crate knows nothing of git or of plugins.

mod compose;
mod contract;
mod derive;
mod document;
pub mod dtype;
mod evidence;
mod facts;
mod findings;
mod folder;
mod manifest;
mod meaning;
mod outline;
mod params;
mod parse;
mod provider;
mod schema;
mod shape;
mod units;
mod validate;

pub use compose::{Composition, compose};
pub use contract::*;
pub use derive::derive;
pub use document::{Difference, differences};
pub use evidence::{Concepts, Evidence};
pub use facts::*;
pub use folder::{FileError, Folder, Lookup, read, read_yaml};
pub use manifest::*;
pub use params::{ElementType, GemminiParams};
pub use parse::document;
pub use provider::*;
pub use schema::Kind;
pub use units::*;
pub use validate::{Diagnostic, Severity, Validation};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Where a home keeps its contract. A folder is a home if it has this file.
pub const CONTRACT_FILE: &str = "contracts/target_contract.yaml";

/// Where a home keeps its facts, if it has any.
pub const FACTS_FILE: &str = "contracts/rtl_facts/facts.json";

/// The part of the contract that people write, if the rest is derived.
pub const RESIDUAL_FILE: &str = "contracts/residual.yaml";

/// A home's changes to the contract of the home that it extends.
pub const OVERLAY_FILE: &str = "contracts/overlay.yaml";

/// What a composed contract was made from.
pub const LOCK_FILE: &str = "contracts/composed.lock.yaml";

/// The vocabulary of the evidence pass.
pub const CONCEPTS_FILE: &str = "evidence_concepts.yaml";

/// The most bytes of any file that this crate parses.
pub const SIZE_LIMIT: usize = 1 << 20;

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

/// Why a file cannot be used. The caller knows which file it was.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Yaml(#[from] serde_yaml::Error),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{message} at line {line} column {column}")]
    At { line: usize, column: usize, message: String },
    #[error("{0}")]
    Refused(String),
}

impl Error {
    fn at((line, column): (usize, usize), message: impl Into<String>) -> Self {
        Self::At { line, column, message: message.into() }
    }

    fn too_large() -> Self {
        Self::Refused(format!("the file is over the limit of {} MiB", SIZE_LIMIT >> 20))
    }

    fn position(&self) -> Option<(usize, usize)> {
        match self {
            Self::Yaml(error) => error.location().map(|at| (at.line(), at.column())),
            Self::Json(error) => Some((error.line(), error.column())),
            Self::At { line, column, .. } => Some((*line, *column)),
            Self::Io(_) | Self::Refused(_) => None,
        }
    }
}

fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// What a schema says of the keys that a model only keeps.
type Extra = serde_json::Map<String, serde_json::Value>;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
