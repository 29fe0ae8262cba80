//! The least and the greatest of many floats, with one instruction for each.
//!
//! The instructions drop NaNs and order the two zeros, where the command buffer keeps a NaN and takes the later zero.
//! A sum of the terms shows the first case and the result shows the second. Both then take the plain way.

use super::evaluate::Evaluator;
use super::tiling::CHAINS;
use crate::host::lanes::Lanes;
use crate::ir::{Arithmetic, Builder, Value};
use crate::nest::{Fold, LinearNest};
use merlin_buffer::DType;
use merlin_buffer::generic::{Binary, Comparison};

/// With fewer terms, the checks cost what the instructions save.
const LEAST_TERMS: usize = 8;

pub fn fold_of(nest: &LinearNest) -> Option<&Fold> {
    let terms = nest.extents[nest.rank..].iter().fold(1, |terms: usize, &extent| terms.saturating_mul(extent));
    let suits = nest.dtype == DType::F32 && terms >= LEAST_TERMS;
    nest.fold.as_ref().filter(|fold| suits && matches!(fold.op, Binary::Min | Binary::Max))
}

/// The results at `at` of nests whose folds have the same terms.
pub fn elements(code: &mut Builder, nests: &[Evaluator], at: &Lanes, steps: usize) -> Vec<Vec<Value>> {
    let folds: Vec<_> = nests.iter().filter_map(|it| fold_of(it.nest)).collect();
    // A result has several chains if there are few results.
    let chains = CHAINS.next_multiple_of(at.len());
    let chains_from = |code: &mut Builder, starts: &[Value]| {
        Vec::from_iter((0..chains).map(|it| code.variable(starts[it % at.len()])))
    };
    let starts: Vec<_> = nests.iter().map(|it| it.starts(code, at).swap_remove(0)).collect();
    let partials: Vec<_> = starts.iter().map(|starts| chains_from(code, starts)).collect();
    let zero = code.integer(DType::F32, 0);
    let sums = chains_from(code, &vec![zero; at.len()]);
    nests[0].for_each_step(code, at, steps, &|code, points| {
        let terms = nests[0].yields(code, &folds[0].term, points).swap_remove(0);
        for (op, variables) in folds.iter().map(|fold| fold.op).zip(&partials).chain([(Binary::Add, &sums)]) {
            for (&term, &variable) in terms.iter().zip(variables.iter().cycle()) {
                let next = code.in_turn(true, |code| combine(code, op, variable, term));
                code.assign(variable, next);
            }
        }
    });

    let total = |code: &mut Builder, op: Binary, chains: &[Value]| {
        chains[1..].iter().fold(chains[0], |total, &chain| combine(code, op, total, chain))
    };
    let of_lane = |chains: &[Value], lane: usize| Vec::from_iter(chains[lane..].iter().step_by(at.len()).copied());
    let sum = total(code, Binary::Add, &[sums, starts.concat()].concat());
    let mut is_doubtful = code.compare(Comparison::Ne, sum, sum);
    let mut results = Vec::new();
    for (fold, partials) in folds.iter().zip(&partials) {
        let totals = Vec::from_iter((0..at.len()).map(|lane| total(code, fold.op, &of_lane(partials, lane))));
        // The zero that the instruction prefers may hide a later one of the other sign.
        let preferred = code.integer(DType::I32, if fold.op == Binary::Min { i32::MIN.into() } else { 0 });
        for &total in &totals {
            let bits = code.bitcast(DType::F32, DType::I32, total);
            let is_preferred = code.compare(Comparison::Eq, bits, preferred);
            is_doubtful = code.arithmetic(Arithmetic::Or, is_doubtful, is_preferred);
        }
        results.push(Vec::from_iter(totals.into_iter().map(|total| code.variable(total))));
    }
    code.rarely(is_doubtful, |code| {
        for (nest, results) in nests.iter().zip(&results) {
            results.iter().zip(nest.elements(code, at, 1)).for_each(|(&result, value)| code.assign(result, value));
        }
    });
    results
}

fn combine(code: &mut Builder, op: Binary, a: Value, b: Value) -> Value {
    if op == Binary::Add { code.arithmetic(Arithmetic::Add, a, b) } else { code.extreme_of_numbers(op, a, b) }
}
