//! Rewrites that take an imported program to the form that targets compile.

mod adds;
mod biases;
mod bodies;
mod chains;
mod check;
mod dead;
mod epilogues;
mod fold;
mod fuse;
mod layouts;
mod multiply_adds;
mod offsets;
mod pairs;
mod recognise;
mod requantize;
mod rewriter;
mod sink;
mod tabulate;
#[cfg(test)]
mod tests;
mod transposes;
mod upstream;

pub use adds::ScaledSum;
pub use check::{FLOAT_BOUND, LayerMismatch};
pub use dead::remove_dead;
pub use upstream::lower_upstream;

use crate::{CommandBuffer, Verified, VerifyError};
use rewriter::{History, Rewriter};
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

/// Lowers upstream's ops, then runs `wanted` in order. `observe` sees the program after each step, by name.
pub fn lower(
    imported: &Verified,
    wanted: &[Pass],
    observe: &mut dyn FnMut(&str, &Verified),
) -> Result<Lowered, PassError> {
    lower_by(imported, wanted.iter().map(|pass| (pass.to_string(), pass.rewrite())), observe)
}

/// A rewrite that a plugin may ask for. Each takes linear time and, if it [is exact](Self::is_exact), changes no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pass {
    /// Turns loop nests into contractions, convolutions and pools.
    RecogniseNests,
    /// Computes at compile time what depends only on constants.
    FoldConstants,
    /// Runs max pools, views and transposes on 8-bit values rather than on their dequantised form.
    SinkDequantize,
    /// Replaces a chain of maps from 8 bits to 8 bits by nothing, a clamp or a table.
    TabulateChains,
    /// Pushes transposes forward until they cancel.
    PropagateLayouts,
    /// Moves the addition of a value for each channel into the integer sums before it.
    FuseBiases,
    /// Replaces a chain of maps from integer sums to 8 bits by epilogue stages with the same values.
    FuseRequantize,
    /// Moves clamps and max pools into the convolution or contraction before them.
    FuseEpilogues,
    /// Merges maps into the loop nests that read them.
    FuseMaps,
    /// Replaces float arithmetic on two 8-bit values by a table, which suits a CPU with no vectors.
    TabulatePairs,
    /// Restates a quantised add as a [`ScaledSum`] with the same values.
    LineariseAdds,
    /// Restates a quantised add as a cheap [`ScaledSum`] that is within one step.
    ApproximateAdds,
    /// Moves an output zero point into the bias, to within one step.
    FoldOffsets,
    /// Has float contractions and convolutions round once for each product, unless an integer depends on them.
    FuseMultiplyAdd,
}

impl Pass {
    /// The passes that suit every target, in order.
    pub fn standard() -> Vec<Self> {
        use Pass::*;
        vec![
            RecogniseNests,
            FoldConstants,
            SinkDequantize,
            TabulateChains,
            PropagateLayouts,
            FuseBiases,
            FuseRequantize,
            FuseEpilogues,
            FuseMaps,
        ]
    }

    /// The others go after the standard passes, which would fuse away the values that they move.
    pub fn is_exact(self) -> bool {
        !self.moves_integers() && self != Self::FuseMultiplyAdd
    }

    /// Whether it may move an 8-bit value by one step.
    pub fn moves_integers(self) -> bool {
        matches!(self, Self::ApproximateAdds | Self::FoldOffsets)
    }

    fn rewrite(self) -> Rewrite {
        match self {
            Self::RecogniseNests => recognise::recognise_nests,
            Self::FuseBiases => biases::fuse_biases,
            Self::FuseRequantize => requantize::fuse_requantize,
            Self::FoldConstants => fold::fold_constants,
            Self::SinkDequantize => sink::sink_dequantize,
            Self::TabulateChains => tabulate::tabulate_chains,
            Self::PropagateLayouts => layouts::propagate_layouts,
            Self::FuseEpilogues => epilogues::fuse_epilogues,
            Self::FuseMaps => fuse::fuse_maps,
            Self::TabulatePairs => pairs::tabulate_pairs,
            Self::LineariseAdds => adds::linearise_adds,
            Self::ApproximateAdds => adds::approximate_adds,
            Self::FoldOffsets => offsets::fold_offsets,
            Self::FuseMultiplyAdd => multiply_adds::fuse_multiply_adds,
        }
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
    /// By the name in `program`. A tensor that the imported program never computes has no entry.
    pub stand_ins: HashMap<String, StandIn>,
    /// The tensors of `program` that may be a step or a rounding from what they stand for, and the pass that made each so.
    pub inexact: HashMap<String, Pass>,
}

/// The imported tensor that a lowered one stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StandIn {
    pub imported: String,
    /// Axis `i` of the imported tensor is axis `order[i]` of the lowered one.
    pub order: Vec<usize>,
}

type Rewrite = fn(&mut Rewriter);

fn lower_by(
    imported: &Verified,
    rewrites: impl IntoIterator<Item = (String, Rewrite)>,
    observe: &mut dyn FnMut(&str, &Verified),
) -> Result<Lowered, PassError> {
    let mut verified = |pass: &str, mut buffer: CommandBuffer| {
        remove_dead(&mut buffer);
        let program = buffer.verify().map_err(|error| PassError { pass: pass.to_owned(), error })?;
        observe(pass, &program);
        Ok(program)
    };
    let mut program = verified("lower-upstream", lower_upstream(imported))?;
    let mut history = History::new(imported, &program);
    for (pass, rewrite) in rewrites {
        let mut rewriter = Rewriter::new(program, &mut history);
        rewrite(&mut rewriter);
        program = verified(&pass, rewriter.finish())?;
    }
    let mut stand_ins = history.stand_ins;
    stand_ins.retain(|name, _| program.buffer().tensors.contains_key(name));
    Ok(Lowered { program, stand_ins, inexact: history.inexact })
}
