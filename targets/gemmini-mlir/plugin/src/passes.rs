//! Gemmini's own passes, in their order.

use crate::instance;
use merlin_buffer::passes::Accuracy::{Exact, OneStep};
use merlin_gemmini_lowering::{
    convolve_pools, fold_offsets, interleave_rows, split_signs, spread_depthwise, tabulate_floats, tabulate_pairs,
};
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

pub const ALL: [OwnPass; 7] = [
    pass!("fold-offsets", OneStep, |_, it| fold_offsets(it)),
    pass!("split-signs", Exact, |context, it| split_signs(it, instance::hardware(context.target)?.dim)),
    pass!("convolve-pools", Exact, |context, it| if instance::hardware(context.target)?.features.pooling {
        convolve_pools(it);
    }),
    pass!("interleave-rows", Exact, |context, it| interleave_rows(it, instance::hardware(context.target)?.dim)),
    pass!("spread-depthwise", Exact, |context, it| spread_depthwise(it, instance::hardware(context.target)?.dim)),
    pass!("tabulate-pairs", Exact, |_, it| tabulate_pairs(it)),
    pass!("tabulate-floats", Exact, |_, it| tabulate_floats(it)),
];
