//! Where the time of a run goes: to which operators, and for which causes.

use super::view::{label, percent};
use crate::table::{Column, printable};
use merlin_driver::{CYCLES, Report};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A cause that takes less of the time is not worth the reader's.
const NOTABLE: f64 = 0.05;
const OPERATORS_NAMED: usize = 3;

/// The columns of the sums by operator. There are none where they would repeat the layers or the totals.
pub fn operator_table(report: &Report) -> Vec<Column> {
    let operators = || report.operators.iter();
    if operators().len() == 1 || operators().all(|sum| sum.layers == 1) {
        return Vec::new();
    }
    let total = operators().map(|sum| sum.cycles).sum();
    vec![
        Column::text("operator", operators().map(|sum| &sum.operator)),
        Column::counts("layers", operators().map(|sum| Some(sum.layers as u64))),
        Column::counts("MACs", operators().map(|sum| Some(sum.macs).filter(|&macs| macs > 0))),
        Column::counts(&label(report, CYCLES), operators().map(|sum| Some(sum.cycles))),
        Column::numbers("share", operators().map(|sum| share(sum.cycles, total))),
        Column::numbers("CPU alone", operators().map(|sum| share(sum.cpu_cycles, sum.cycles))),
    ]
}

/// A line for each piece of advice that concerns a notable share of the time, the largest first.
pub fn causes(report: &Report) -> Vec<String> {
    let mut causes = BTreeMap::<_, BTreeMap<_, u64>>::new();
    for layer in &report.layers {
        if let Some((advice, cycles)) = layer.advice.zip(layer.metrics.get(CYCLES)) {
            *causes.entry(advice).or_default().entry(layer.operator_or_op()).or_default() += cycles;
        }
    }
    let total: u64 = report.operators.iter().map(|sum| sum.cycles).sum();
    let line = |(advice, operators): (_, BTreeMap<_, u64>)| {
        let cycles = operators.values().sum();
        (cycles, format!("{} in {}: {advice}.", share(cycles, total), slowest(operators)))
    };
    let mut lines: Vec<_> = causes.into_iter().map(line).collect();
    lines.retain(|(cycles, _)| *cycles as f64 >= NOTABLE * total as f64);
    lines.sort_by_key(|(cycles, _)| Reverse(*cycles));
    lines.into_iter().map(|(_, line)| line).collect()
}

fn slowest(operators: BTreeMap<&str, u64>) -> String {
    let mut operators = Vec::from_iter(operators);
    operators.sort_by_key(|(_, cycles)| Reverse(*cycles));
    let names: Vec<_> = operators.iter().take(OPERATORS_NAMED).map(|(name, _)| printable(name)).collect();
    names.join(", ") + if operators.len() > OPERATORS_NAMED { " and others" } else { "" }
}

/// Nothing where there is no whole.
pub fn share(part: u64, whole: u64) -> String {
    if whole == 0 { String::new() } else { percent(part as f64 / whole as f64) }
}
