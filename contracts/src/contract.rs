//! The model of `target_contract.yaml`.

use crate::{Error, without_bom};
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contract {
    /// The target's identity, whatever its folder is called.
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "serde_yaml::with::singleton_map")]
    pub native_plugin: Option<NativePlugin>,
    /// Every other key, kept as it was read.
    #[serde(flatten)]
    pub extra: Mapping,
}

/// The code that serves a home. Paths are relative to the home.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NativePlugin {
    /// A shared library.
    Library(PathBuf),
    /// The folder of a Cargo package that builds one.
    Cargo(PathBuf),
}

impl Contract {
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        Ok(serde_yaml::from_str(without_bom(text))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_keys_survive_a_round_trip() {
        let text = "name: npu\nnative_plugin:\n  cargo: dylib\nencoding:\n  classes:\n    2: MVIN\nversion: 0.1\n";
        let contract = Contract::from_yaml(text).unwrap();
        assert_eq!(contract.native_plugin, Some(NativePlugin::Cargo("dylib".into())));
        assert_eq!(serde_yaml::to_string(&contract).unwrap(), text);
        assert_eq!(Contract::from_yaml(&format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap(), contract);
    }

    #[test]
    fn an_unknown_kind_of_plugin_is_refused_at_its_line() {
        let error = Contract::from_yaml("name: npu\nnative_plugin: {python: x}\n").unwrap_err().to_string();
        assert!(error.contains("expected `library` or `cargo` at line 2"), "{error}");
    }
}
