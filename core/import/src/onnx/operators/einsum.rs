//! `Einsum`, as a chain of matrix products wherever two operands share their axes.

use super::Node;
use super::integer_product::Overflow;
use super::operand::Operand;
use super::products::{Product, multiply};
use crate::builder::{Builder, Result, Value};
use merlin_buffer::generic::Affine;
use merlin_buffer::limits;
use std::collections::BTreeMap;

/// A letter's code. The axes of an ellipsis count down to 1, so that they line up as in broadcasting.
type Label = u8;

struct Term {
    operand: Operand,
    labels: Vec<Label>,
}

pub fn einsum(node: &mut Node) -> Result<Value> {
    let equation = node.string("equation")?.ok_or("attribute 'equation' is missing")?.replace(' ', "");
    let unfit = || format!("the equation '{equation}' does not fit the inputs");
    let (inputs, output) =
        equation.split_once("->").map_or((&*equation, None), |(inputs, output)| (inputs, Some(output)));
    let mut terms = Vec::new();
    for (index, text) in inputs.split(',').enumerate() {
        let operand = Operand::of_input(node, index)?;
        let hidden = operand.values.rank().saturating_sub(text.replace("...", "").len());
        let labels = labels(text, hidden).filter(|labels| labels.len() == operand.values.rank()).ok_or_else(unfit)?;
        terms.push(Term { operand, labels });
    }
    // For each label, its extent and how often it occurs.
    let mut axes: BTreeMap<Label, (usize, usize)> = BTreeMap::new();
    for (&label, &extent) in terms.iter().flat_map(|term| term.labels.iter().zip(term.operand.shape())) {
        let (known, count) = axes.entry(label).or_insert((1, 0));
        if extent != 1 && *known != 1 && extent != *known {
            return Err(unfit());
        }
        (*known, *count) = (extent.max(*known), *count + 1);
    }
    let hidden = axes.keys().filter(|label| !label.is_ascii_alphabetic()).count();
    let once = axes.iter().filter(|(label, (_, count))| label.is_ascii_alphabetic() && *count == 1);
    let implicit: String = "...".chars().chain(once.map(|(&label, _)| char::from(label))).collect();
    let output = labels(output.unwrap_or(&implicit), hidden).ok_or_else(unfit)?;
    let is_new = |(at, label)| axes.contains_key(label) && !output[..at].contains(label);
    if terms.len() != node.proto.input.len() || !output.iter().enumerate().all(is_new) {
        return Err(unfit());
    }

    let size = |labels: &[Label]| labels.iter().map(|label| axes[label].0).collect::<Vec<_>>();
    let mut result = terms.remove(0);
    for (index, term) in terms.iter().enumerate() {
        let is_needed =
            |label: &Label| output.contains(label) || terms[index + 1..].iter().any(|it| it.labels.contains(label));
        let those = |wanted: &dyn Fn(bool, bool, bool) -> bool| -> Vec<Label> {
            let suits = |it: &Label| wanted(result.labels.contains(it), term.labels.contains(it), is_needed(it));
            axes.keys().copied().filter(suits).collect()
        };
        let (batch, depth) = (those(&|a, b, kept| a && b && kept), those(&|a, b, kept| a && b && !kept));
        let (rows, columns) = (those(&|a, b, kept| a && !b && kept), those(&|a, b, kept| !a && b && kept));
        let [lhs, rhs] =
            [(&result, [&batch, &rows, &depth]), (term, [&batch, &depth, &columns])].map(|(term, groups)| {
                let labels = groups.map(Vec::as_slice).concat();
                let operand = arranged(node.builder(), term, &labels, &size)?;
                operand.view(node.builder(), &groups.map(|group| size(group).iter().product()))
            });
        let (product, labels) = (
            multiply(node.builder(), Product::Matrix, [lhs?, rhs?], None, Overflow::Never)?.0,
            [batch, rows, columns].concat(),
        );
        result = Term { operand: node.builder().view(&product, &size(&labels))?.into(), labels };
    }
    arranged(node.builder(), &result, &output, &size)?.reals(node.builder())
}

/// The labels of a term whose ellipsis, if it has one, stands for `hidden` axes.
fn labels(text: &str, hidden: usize) -> Option<Vec<Label>> {
    let (before, hidden, after) =
        text.split_once("...").map_or((text, 0, ""), |(before, after)| (before, hidden, after));
    let is_valid = hidden <= limits::RANK && before.bytes().chain(after.bytes()).all(|it| it.is_ascii_alphabetic());
    is_valid.then(|| before.bytes().chain((1..=hidden as Label).rev()).chain(after.bytes()).collect())
}

/// The term with just the `wanted` axes: diagonals taken, extents of 1 repeated, and other axes summed.
fn arranged(
    builder: &mut Builder,
    term: &Term,
    wanted: &[Label],
    size: &dyn Fn(&[Label]) -> Vec<usize>,
) -> Result<Operand> {
    if wanted.len() == term.labels.len() && term.operand.shape() == size(&term.labels) {
        let order: Vec<usize> = wanted.iter().flat_map(|label| term.labels.iter().position(|it| it == label)).collect();
        return term.operand.transpose(builder, &order);
    }
    let (reals, mut loops) = (term.operand.reals(builder)?, wanted.to_vec());
    let at = term.labels.iter().zip(reals.shape()).map(|(label, &extent)| {
        let index = loops.iter().position(|it| it == label).unwrap_or(loops.len());
        loops.extend((index == loops.len()).then_some(*label));
        if extent == 1 { Affine::constant(0) } else { Affine::of_loop(index) }
    });
    let at = at.collect();
    let all = builder.read_at(&reals, &size(&loops), at)?;
    if loops.len() == wanted.len() {
        return Ok(all.into());
    }
    let sums = builder.sum_trailing(&all, wanted.len())?;
    Ok(builder.cast(&sums, all.dtype())?.into())
}
