//! Rewrites that take an imported program to the form that targets compile.

mod biases;
pub mod bodies;
mod chains;
mod check;
mod cuts;
mod dead;
mod epilogues;
mod fold;
pub mod forms;
mod fuse;
mod layouts;
mod lowering;
mod multiply_adds;
mod pads;
mod precision;
mod recognise;
mod repeats;
mod requantize;
mod rescales;
mod rewriter;
mod scaled;
mod scans;
mod selections;
mod signs;
mod sink;
mod tables;
mod tabulate;
#[cfg(test)]
mod tests;
mod transposes;

pub use check::{Checked, FLOAT_BOUND, Inexact, LayerMismatch, Lowered, compare_results};
pub use dead::remove_dead;
pub use epilogues::epilogue_of;
pub use lowering::{Lowering, PassError, Rewritten, rewrite};
pub use precision::{Distance, LAYER_BOUND, WorstLayer};
pub use requantize::{reachable, refit_flat, scaled};
pub use rewriter::{Rewriter, StandIn};
pub use selections::Selection;
pub use signs::unsigned;
pub use transposes::transposed;

use crate::Verified;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Runs `wanted` in order, and keeps every [form](forms). `observe` sees the program after each step, by name.
pub fn lower(
    imported: &Verified,
    wanted: &[Pass],
    observe: &mut dyn FnMut(&str, &Verified),
) -> Result<Lowered, PassError> {
    let lowering = Lowering::new(imported, &forms::ALL.map(String::from), observe)?;
    Ok(wanted.iter().try_fold(lowering, |lowering, pass| lowering.run(*pass))?.finish())
}

/// How far a pass may move a tensor from its value before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Accuracy {
    #[default]
    Exact,
    /// It may change how floats are accumulated, where no integer depends on them.
    Rounding,
    /// It may move an integer by one step.
    OneStep,
    /// It may compute floats in the target's own, narrower arithmetic, which the lowered program then spells out.
    /// Each layer is measured against the program as it was. Such passes come last.
    Precision,
}

/// A rewrite that a plugin may ask for. Each takes linear time and, if it is [exact](Self::accuracy), changes no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pass {
    /// Cuts loop nests wherever they round floats to bytes.
    CutNests,
    /// Turns loop nests into contractions, convolutions and pools.
    RecogniseNests,
    /// Computes at compile time what depends only on constants.
    FoldConstants,
    /// Restates u8 tensors as i8 ones with other zero points.
    SignBytes,
    /// Runs max pools and moves on 8-bit values rather than on their dequantised form.
    SinkDequantize,
    /// Computes once what several commands compute alike.
    MergeRepeats,
    /// Replaces a chain of maps from 8 bits to 8 bits by nothing, a clamp or a table.
    TabulateChains,
    /// Moves tables across joins and other moves, to where they merge or have less to do.
    MergeTables,
    /// Moves padding with the zero point into the window of an integer convolution.
    FusePads,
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
    /// Has float contractions and convolutions round once for each product, unless an integer depends on them.
    FuseMultiplyAdd,
}

impl Pass {
    /// The passes that suit every target, in order.
    pub fn standard() -> Vec<Self> {
        use Pass::*;
        vec![
            CutNests,
            RecogniseNests,
            FoldConstants,
            SignBytes,
            SinkDequantize,
            MergeRepeats,
            TabulateChains,
            MergeTables,
            FusePads,
            PropagateLayouts,
            FuseBiases,
            FuseRequantize,
            FuseEpilogues,
            FuseMaps,
        ]
    }

    /// One that is not exact goes after the standard passes, which would fuse away the values that it moves.
    pub fn accuracy(self) -> Accuracy {
        if self == Self::FuseMultiplyAdd { Accuracy::Rounding } else { Accuracy::Exact }
    }

    fn rewrite(self) -> fn(&mut Rewriter) {
        match self {
            Self::CutNests => cuts::cut_nests,
            Self::RecogniseNests => recognise::recognise_nests,
            Self::FuseBiases => biases::fuse_biases,
            Self::FuseRequantize => requantize::fuse_requantize,
            Self::FoldConstants => fold::fold_constants,
            Self::SignBytes => signs::sign_bytes,
            Self::SinkDequantize => sink::sink_dequantize,
            Self::TabulateChains => tabulate::tabulate_chains,
            Self::MergeRepeats => repeats::merge_repeats,
            Self::MergeTables => tables::merge_tables,
            Self::FusePads => pads::fuse_pads,
            Self::PropagateLayouts => layouts::propagate_layouts,
            Self::FuseEpilogues => epilogues::fuse_epilogues,
            Self::FuseMaps => fuse::fuse_maps,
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
