//! The model of `provider.yaml`.

use crate::{Error, Extra, parse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;
use std::path::PathBuf;

/// What a home provides, and which home it builds on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Provider {
    pub schema: ProviderSchema,
    pub id: String,
    pub target: String,
    pub role: Role,
    /// The contract's path within the home, if it is not the usual one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contract: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extends: Option<Base>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProviderSchema {
    #[serde(rename = "merlin.provider.v1")]
    V1,
    #[serde(rename = "merlin.provider.v2")]
    V2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Support,
    CandidateCompiler,
    HostSchedule,
}

/// The home whose contract this one's overlay changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Base {
    pub target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// The commit that the base must be at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

impl Provider {
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        parse::model(text)
    }
}
