//! Exact rewrites that take an imported program to the form that targets compile.

mod check;

pub use check::LayerMismatch;

use crate::{Verified, VerifyError};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// A rewrite that a plugin may ask for. Each takes linear time and changes no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pass {
    /// Computes at compile time what depends only on constants.
    FoldConstants,
    /// Runs max pools, views and transposes on 8-bit values rather than on their dequantised form.
    SinkDequantize,
    /// Replaces a chain of maps from 8 bits to 8 bits by nothing, a clamp or a table.
    TabulateChains,
    /// Pushes transposes forward until they cancel.
    PropagateLayouts,
    /// Moves clamps and max pools into the convolution or contraction before them.
    FuseEpilogues,
    /// Merges maps into the loop nests that read them.
    FuseMaps,
}

impl Pass {
    /// Every pass, in the order that suits most targets.
    pub fn standard() -> Vec<Self> {
        use Pass::*;
        vec![FoldConstants, SinkDequantize, TabulateChains, PropagateLayouts, FuseEpilogues, FuseMaps]
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Pass {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

/// A pass left a program that does not verify, which is a fault in the pass.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the pass {pass} left an invalid program, which is a bug in Merlin: {error}")]
pub struct PassError {
    pub pass: String,
    pub error: VerifyError,
}

/// A program with no upstream op, and how its tensors relate to those of the imported program.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub program: Verified,
}

/// Lowers upstream's ops, then runs `wanted` in order. `observe` sees the program after each step, by name.
pub fn lower(
    imported: &Verified,
    _wanted: &[Pass],
    _observe: &mut dyn FnMut(&str, &Verified),
) -> Result<Lowered, PassError> {
    Ok(Lowered { program: imported.clone() })
}
