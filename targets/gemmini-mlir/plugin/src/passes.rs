//! Stores add no zero point, and the array adds only with integer multipliers. The CPU gets tables for what is left.

use crate::instance;
use merlin_buffer::passes::Accuracy::{Exact, OneStep};
use merlin_gemmini_lowering::{approximate_adds, fold_offsets, linearise_adds, tabulate_pairs};
use merlin_plugin::OwnPass;

macro_rules! pass {
    ($name:literal, $accuracy:expr, |$context:pat_param, $rewriter:ident| $rewrite:expr) => {
        OwnPass {
            name: $name,
            accuracy: $accuracy,
            rewrite: |$context, $rewriter| {
                $rewrite;
                Ok(())
            },
        }
    };
}

pub const ALL: [OwnPass; 4] = [
    pass!("fold-offsets", OneStep, |_, it| fold_offsets(it)),
    pass!("linearise-adds", Exact, |context, it| linearise_adds(it, instance::hardware(context.target)?.dim)),
    pass!("approximate-adds", OneStep, |_, it| approximate_adds(it)),
    pass!("tabulate-pairs", Exact, |_, it| tabulate_pairs(it)),
];
