//! Target contracts and hardware facts: what a target's home says about it, as data.
//!
//! This crate knows nothing of git or of plugins.

mod contract;
mod facts;

pub use contract::{Contract, NativePlugin};
pub use facts::{Array, Datapath, Facts, Memory};

/// Where a home keeps its contract. A folder is a home if it has this file.
pub const CONTRACT_FILE: &str = "contracts/target_contract.yaml";

/// Where a home keeps its facts, if it has any.
pub const FACTS_FILE: &str = "contracts/rtl_facts/facts.json";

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
