//! Gemmini's own passes, in their order.

use merlin_buffer::passes::Accuracy::{Exact, OneStep};
use merlin_gemmini_lowering::{fold_offsets, tabulate_pairs};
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

pub const ALL: [OwnPass; 2] = [
    pass!("fold-offsets", OneStep, |_, it| fold_offsets(it)),
    pass!("tabulate-pairs", Exact, |_, it| tabulate_pairs(it)),
];
