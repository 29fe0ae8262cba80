//! The model of a compiler package's `manifest.yaml`.

use crate::{Error, Extra, Version, is_default, parse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// A compiler for one target, and the commands that drive it. Old packages give little but `target`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Manifest {
    /// `mlir_oot_target_backend`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    pub target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// How far it is certified, such as `rtl_certified` or `spike_verified`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// `python` or `cpp`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub language: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authoring: Option<Authoring>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub integrity_exempt: Option<bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub entrypoints: Entrypoints,
    /// By name: `parse`, `lower_interface_to_target`, `emit_command_buffer`, `lower_target_to_llvm`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commands: BTreeMap<String, PackageCommand>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Authoring {
    /// How it was written, such as `hand_curated`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entrypoints {
    /// The program that `{tool}` stands for, relative to the package.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<PathBuf>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PackageCommand {
    /// The program and its arguments, which may hold `{tool}`, `{input_mlir}` and `{output_json}`.
    pub argv: Vec<String>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

/// How to build a tool that is source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Build {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub configure: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_output: Option<PathBuf>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

impl Manifest {
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        parse::model(text)
    }

    /// The command that prints the target artifact, under either of its names.
    pub fn artifact_command(&self) -> Option<&PackageCommand> {
        self.commands.get("lower_target_to_llvm").or_else(|| self.commands.get("emit_target_artifact"))
    }
}
