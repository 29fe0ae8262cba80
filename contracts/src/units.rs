//! Compute units, and which work a contract says that they take.

use crate::{Contract, EndpointKind, Extra, dtype};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_yaml::Mapping;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComputeUnit {
    pub name: String,
    pub kind: UnitKind,
    /// The number formats of its operands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dtypes: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ops: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accumulate: Vec<Accumulate>,
    /// How finely results are scaled, such as `per_tensor` or `per_channel`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scaling: Option<String>,
    /// The units whose abilities this one gains.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contains: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposure: Option<EndpointKind>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub semantic_capabilities: Vec<SemanticCapability>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum UnitKind {
    Systolic,
    Simt,
    Vector,
    Scalar,
    Spatial,
}

/// The format in which products of an input and a weight are summed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Accumulate {
    #[serde(rename = "in")]
    pub input: String,
    pub weight: String,
    pub acc: String,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

/// One family of work that a unit takes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SemanticCapability {
    pub family: Family,
    /// If empty, the unit's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dtypes: Vec<String>,
    /// If empty, any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranks: Vec<u32>,
    /// If not empty, the unit does this work only when it is fused with one of these families.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub composed_with: Vec<Family>,
    /// True if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transpose: Option<bool>,
    /// True if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arbitrary_mnk: Option<bool>,
    /// True if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub batch: Option<bool>,
    #[serde(flatten)]
    #[schemars(with = "Extra")]
    pub extra: Mapping,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Contraction,
    Reduction,
    ElementwiseMap,
    Movement,
    Synchronization,
    Attention,
    Normalization,
    Softmax,
}

impl Family {
    /// The family that an entry of `ops` stands for.
    pub fn of_op(op: &str) -> Option<Self> {
        Some(match op {
            "matmul" | "batch_matmul" | "gemm" | "conv" | "conv2d" | "contraction" => Self::Contraction,
            "reduce" | "reduction" => Self::Reduction,
            "elementwise" | "elementwise_map" => Self::ElementwiseMap,
            "movement" => Self::Movement,
            "attention" => Self::Attention,
            "layernorm" | "rmsnorm" | "normalization" => Self::Normalization,
            "softmax" => Self::Softmax,
            _ => return None,
        })
    }
}

impl Contract {
    /// Whether some unit takes work of `family` on operands of `dtype`, in any spelling (`i8`, `int8`).
    /// `ops: [matmul]` covers every contraction. A contract without units accelerates nothing.
    pub fn accelerates(&self, family: Family, dtype: &str) -> bool {
        // A container can do only what its parts and it can, so asking each unit once follows `contains`.
        self.compute_units.iter().any(|unit| unit.takes(family, dtype))
    }
}

impl ComputeUnit {
    /// What the unit itself takes, leaving aside those it contains. A semantic capability is more exact than `ops`.
    pub fn takes(&self, family: Family, dtype: &str) -> bool {
        let lists = |dtypes: &[String]| dtypes.iter().any(|listed| dtype::same(listed, dtype));
        let mut declared = self.semantic_capabilities.iter().filter(|entry| entry.family == family).peekable();
        if declared.peek().is_some() {
            return declared.any(|entry| lists(if entry.dtypes.is_empty() { &self.dtypes } else { &entry.dtypes }));
        }
        self.ops.iter().any(|op| Family::of_op(op) == Some(family)) && lists(&self.dtypes)
    }
}
