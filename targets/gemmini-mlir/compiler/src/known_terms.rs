//! Constant weights as the int8 terms that the array multiplies. Their bytes are made only when they are packed.

use crate::operands::Operands;
use crate::problem::{WeightStrides, safe_pass_depth};
use merlin_codegen::KnownWeights;
use std::borrow::Cow;

/// Narrow groups are merged into block-diagonal ones that fill the array.
pub struct KnownTerms {
    weights: KnownWeights,
    /// How many terms each weight is split into, unless it is plain int8 already.
    split: Option<usize>,
    /// Groups, and the channels and the filters in each, before merging.
    shape: [usize; 3],
    pub merged_groups: usize,
    /// Whether a merged group has one block each of channels and of filters. The last may be narrower.
    pub is_diagonal: bool,
    pub strides: WeightStrides,
}

impl KnownTerms {
    pub fn of(operands: &Operands, dim: usize, may_be_diagonal: bool) -> Option<Self> {
        let (op, weights, strides) = (&operands.op, operands.known_weights()?, operands.weight_strides());
        let fills = |count: &usize| op.groups.is_multiple_of(*count) && count * op.channels.min(op.filters) <= dim;
        let is_square = op.channels == op.filters && dim.is_multiple_of(op.channels);
        let is_diagonal = may_be_diagonal && is_square && op.all_filters() > dim && op.channels <= safe_pass_depth(dim);
        let merged_groups = if is_diagonal { dim / op.channels } else { (1..=dim).rfind(fills).unwrap_or(1) };
        let (instance, term) = (strides.instance * merged_groups, strides.term * merged_groups);
        Some(Self {
            weights,
            split: (!operands.weights_are_plain()).then_some(operands.terms),
            shape: [op.groups, op.channels, op.filters],
            merged_groups,
            is_diagonal,
            strides: WeightStrides { instance, term, tap: strides.tap.map(|tap| tap * merged_groups), ..strides },
        })
    }

    /// Whether any term is -128.
    pub fn reach_the_least(&self) -> bool {
        match self.split {
            Some(_) => self.weights.centred().any(|weight| weight <= i8::MIN.into()),
            None => self.weights.values.bytes().contains(&(i8::MIN as u8)),
        }
    }

    pub fn size(&self) -> usize {
        self.strides.term * self.split.unwrap_or(1)
    }

    pub fn bytes(&self) -> Cow<'_, [u8]> {
        let (terms, merged, [groups, channels, filters]) = (self.unmerged(), self.merged_groups, self.shape);
        if merged == 1 {
            return terms;
        }
        let mut diagonal = vec![0; self.size()];
        for (run, weights) in terms.chunks(filters).enumerate() {
            let (row, group) = (run / groups, run % groups);
            let merged_row = (row / channels * merged + group % merged) * channels + row % channels;
            diagonal[merged_row * self.strides.channel + group * filters..][..filters].copy_from_slice(weights);
        }
        diagonal.into()
    }

    /// One whole tensor for each term.
    fn unmerged(&self) -> Cow<'_, [u8]> {
        let Some(terms) = self.split else { return self.weights.values.bytes()[..].into() };
        let within = |weight: i64, terms: i64| weight.clamp(-128 * terms, 127 * terms);
        let term =
            |term| self.weights.centred().map(move |weight| (within(weight, term + 1) - within(weight, term)) as u8);
        (0..terms as i64).flat_map(term).collect()
    }
}
