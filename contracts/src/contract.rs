//! The model of `target_contract.yaml` and `residual.yaml`.

use crate::{ComputeUnit, Error, Extra, Version, is_default, parse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What a target can do, what it promises, and what it asks of a compiler.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Contract {
    /// The target's identity, whatever its folder is called.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
    /// Free text, such as `tensor_resident` or `cpu_vector`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none", with = "serde_yaml::with::singleton_map")]
    #[schemars(with = "Option<NativePlugin>")]
    pub native_plugin: Option<NativePlugin>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub plugin: PythonPlugin,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint_kind: Option<EndpointKind>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compute_units: Vec<ComputeUnit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Capabilities>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_model: Option<MemoryModel>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub encoding: Encoding,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub harness_abi: Option<HarnessAbi>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub runner: Runner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub runtime: Runtime,
    /// The oracles that can judge a program, keyed `level_0`, `level_1` and so on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub oracle_ladder: BTreeMap<String, Oracle>,
    /// Every other key, kept as it was read.
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

/// The code that serves a home. Paths are relative to the home.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NativePlugin {
    /// A shared library.
    Library(PathBuf),
    /// The folder of a Cargo package that builds one.
    Cargo(PathBuf),
}

/// Python code by role, as paths relative to the home. It is never run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PythonPlugin {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backend: Option<PathBuf>,
    /// The other roles.
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

/// How generated code reaches the hardware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EndpointKind {
    InlineAsmInsn,
    UpstreamTarget,
    ExternalBackend,
    CommandBuffer,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Capabilities {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ops: Vec<String>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MemoryModel {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hazard_resolution: Option<HazardResolution>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

/// Who orders accesses that depend on each other: the hardware, or the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HazardResolution {
    Interlocked,
    Explicit,
}

/// How the accelerator's instructions are encoded and classed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Encoding {
    /// The bits of a local address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub addr_len: Option<u32>,
    /// Which of RISC-V's four custom opcodes is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 3))]
    pub rocc_custom_slot: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub custom_opcode: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub funct3: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub legal_funct: Vec<u32>,
    /// The class of each funct.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "parse::numbered")]
    pub semantic_class: BTreeMap<u32, String>,
    /// The class of a `CONFIG` instruction, by the low two bits of its first operand.
    #[serde(default, skip_serializing_if = "is_default", deserialize_with = "parse::numbered")]
    pub config_subtype: BTreeMap<u32, String>,
    /// For each hardware loop, the classes that it unrolls to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub class_subsumes: BTreeMap<String, Vec<String>>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

/// How a test harness calls a kernel.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HarnessAbi {
    pub entry_symbol: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fence_symbol: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub includes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cycle_window_metric: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

/// The keys of [`Runner::tier_sim`].
pub const TIERS: [&str; 6] = ["L0", "L1", "L2", "L3", "L4", "L5"];

/// How cases are graded.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Runner {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suite: Option<String>,
    /// The simulator of each tier, such as `L2: spike`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tier_sim: BTreeMap<String, String>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

/// Where programs run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Runtime {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub backends: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default_backend: Option<String>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Oracle {
    pub name: String,
    #[serde(default)]
    pub derived_from_rtl: bool,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

impl Contract {
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        parse::model(text)
    }
}
