//! A record as a person reads it.

use crate::table::{self, Column, distinct, printable, with_flags};
use merlin_driver::certify::record::{Case, Record, Status, Tier, USERS_WORD};
use std::collections::BTreeMap;

pub fn render(record: &Record) -> String {
    let cases = || record.cases.iter();
    let mut sections = vec![table::render(vec![
        Column::text("case", cases().map(|case| distinct(&case.name))),
        Column::text("status", cases().map(|case| case.status.to_string())),
        Column::text("ran", cases().map(tiers_run)),
        Column::text("not run", cases().map(tiers_missing)),
        Column::text("MACs offloaded", cases().map(offloaded)),
        Column::text("from the ideal", cases().map(deviation)),
    ])];
    for (heading, list) in [("can never", &record.never), ("not yet", &record.not_yet)] {
        sections.push(table::render(vec![
            Column::text(heading, list.iter().map(|exclusion| &exclusion.name)),
            Column::text("because", list.iter().map(|exclusion| &exclusion.reason)),
        ]));
    }
    for case in cases().filter(|case| !case.problems.is_empty()) {
        let lines = case.problems.iter().flat_map(|problem| problem.lines());
        let lines: String = lines.map(|line| format!("  {}\n", printable(line))).collect();
        sections.push(format!("{} {}:\n{lines}", distinct(&case.name), case.status));
    }
    let moved = || cases().flat_map(|case| case.approximation.iter().map(move |moved| (case, moved)));
    sections.push(table::render(vec![
        Column::text("not exact", moved().map(|(case, moved)| distinct(&format!("{}: {}", case.name, moved.name)))),
        Column::text("values changed", moved().map(|(_, moved)| format!("{} of {}", moved.changed, moved.values))),
        Column::text(
            "by up to",
            moved().map(|(_, it)| (it.largest_difference.unwrap_or(f64::INFINITY) as f32).to_string()),
        ),
    ]));
    let outside = || record.outside_programs.iter().flatten();
    sections.push(table::render(vec![
        Column::text("outside the package", outside().map(|(name, _)| name)),
        Column::text("SHA-256", outside().map(|(_, digest)| digest)),
    ]));
    sections.push(totals(record));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

pub fn tiers_run(case: &Case) -> String {
    case.tiers.iter().map(|run| run.tier.to_string()).collect::<Vec<_>>().join(" ")
}

pub fn tiers_missing(case: &Case) -> String {
    case.missing_tiers.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ")
}

fn offloaded(case: &Case) -> String {
    match (case.metrics.get("macs_on_accelerator"), case.metrics.get("macs")) {
        (Some(&part), Some(&all)) if all > 0 => format!("{}%", u128::from(part) * 100 / u128::from(all)),
        _ => String::new(),
    }
}

/// That of the result which the target's own arithmetic moves most.
fn deviation(case: &Case) -> String {
    let errors = case.precision.iter().flat_map(|it| &it.results).map(|it| it.relative_error);
    errors.reduce(f64::max).map(super::view::percent).unwrap_or_default()
}

fn totals(record: &Record) -> String {
    let mut counts = BTreeMap::<Status, usize>::new();
    record.cases.iter().for_each(|case| *counts.entry(case.status).or_default() += 1);
    let counts: Vec<_> = counts.iter().rev().map(|(status, count)| format!("{count} {status}")).collect();
    let counts = if counts.is_empty() { "no case ran".into() } else { counts.join(", ") };
    let on_rtl = record.cases.iter().flat_map(|case| &case.tiers).any(|run| run.derived_from_rtl);
    let mut parts = vec![counts];
    parts.extend(record.layer.iter().map(|layer| format!("only the layer {} was built", printable(layer))));
    parts.extend(record.approximate.then(|| "results were allowed to move (--approximate)".into()));
    parts.extend(record.cases.iter().any(Case::is_rtl_on_users_word).then(|| with_flags(USERS_WORD)));
    if record.tiers == [Tier::L0] {
        parts.push("no kernel ran, so nothing is certified".into());
    } else if !on_rtl {
        parts.push("nothing ran on RTL, so nothing is certified".into());
    }
    format!("{}: {}\n", printable(&record.target), parts.join("; "))
}
