//! A report as a person reads it.

use super::time;
use crate::table::{self, Column, distinct, printable, with_flags};
use indicatif::HumanCount;
use merlin_buffer::Tensor;
use merlin_buffer::passes::Accuracy;
use merlin_driver::{CYCLES, Difference, Layer, Outcome, Output, Report, Status};
use merlin_plugin::{Placement, Reading, gate};
use std::collections::BTreeSet;

const VALUES_SHOWN: usize = 10;
const SAMPLES_SHOWN: usize = 5;

pub fn render(report: &Report, advice: Option<&str>) -> String {
    let mut text = String::new();
    if let Some(package) = &report.package {
        text += &format!("Package {} wrote the kernel, and does not say where each layer runs.\n", package.id);
        text.extend(totals(report).map(|totals| totals + "\n"));
    } else if !report.layers.is_empty() {
        let causes: String = time::causes(report).iter().flat_map(|line| [line, "\n"]).collect();
        let totals = totals(report).map(|totals| totals + "\n").unwrap_or_default();
        let parts = [layers(report), table::render(time::operator_table(report)), causes, totals];
        text += &parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n");
    }
    if let Some(advice) = advice.map(printable) {
        let target = &report.target;
        text += &format!("Nothing was offloaded to {target}, because the program computes in floats.\n{advice}\n");
    }
    text.extend(report.adjusted_inputs.iter().map(|line| format!("Input {}.\n", distinct(line))));
    text += &generated(&report.generated_inputs);
    let Some(verdict) = verdict(report) else { return text };
    text += "\n";
    text.extend(report.outputs.iter().map(output));
    if let Some(accuracy) = &report.accuracy {
        text += &format!("\ntop-1 accuracy: {} of {} ({})\n", accuracy.correct, accuracy.total, percent(accuracy.top1));
    }
    text.extend(precision(report).map(|line| format!("\n{line}\n")));
    format!("{text}\n{verdict}\n")
}

pub fn generated(inputs: &[String]) -> String {
    let names = distinct(&inputs.join(", "));
    if inputs.is_empty() { String::new() } else { format!("No --input for {names}: the values are generated.\n") }
}

/// How the run of a whole program ended.
pub fn outcome(outcome: &Outcome) -> String {
    let count = |(name, &count): (&String, _)| {
        format!(", {} {}", HumanCount(count), metric_label(name, outcome.cycles_estimated))
    };
    let counts: String = outcome.metrics.iter().map(count).collect();
    let output = format!("the output on {} ({})", outcome.target, outcome.oracle.kind);
    let reference = printable(outcome.plugin_reference.as_deref().unwrap_or_default());
    let reference = format!("the plugin's reference, {reference}");
    let verdict = match outcome.status {
        Status::Mismatch => return format!("{output} differs from {reference}"),
        Status::Hazard => return format!("{output} may differ on real hardware"),
        Status::Verified => format!("verified: {output} matches {reference}"),
        _ if outcome.plugin_reference.is_some() => format!("ran: {output} is empty, so there is nothing to compare"),
        _ => format!("ran: {output} was not compared with a reference"),
    };
    format!("{verdict}; exit status {}{counts}", outcome.exit_status)
}

/// How the run ended, if there was one.
pub fn verdict(report: &Report) -> Option<String> {
    let oracle = report.oracle.as_ref()?;
    let results = match report.samples {
        1 => format!("the results on {} ({})", report.target, oracle.kind),
        count => format!("the results of {count} samples on {} ({})", report.target, oracle.kind),
    };
    Some(match report.status {
        Status::Verified => format!("verified: {results} match the reference"),
        Status::Approximate => {
            let moved = report.approximation.iter().filter(|it| it.changed > 0).map(difference);
            let moved: Vec<_> = moved.chain(report.imprecision().map(|why| with_flags(&printable(&why)))).collect();
            format!("approximate: {results} differ from the exact ones: {}", moved.join("; "))
        }
        Status::Mismatch => format!("MISMATCH: {results} differ from the reference"),
        Status::Hazard => format!("HAZARD: {results} may differ on real hardware"),
        Status::Compiled | Status::Ran => format!("ran: {results} were not compared with the reference"),
    })
}

/// How far the target's own arithmetic is from the program's.
pub fn precision(report: &Report) -> Option<String> {
    let precision = report.precision.as_ref()?;
    let moved = precision
        .results
        .iter()
        .map(|it| format!("{} by {} (up to {:.2e})", distinct(&it.name), percent(it.relative_error), it.largest_error));
    let (moved, layer) = (Vec::from_iter(moved).join(", "), percent(precision.worst_layer_error));
    Some(format!("From the ideal, {}'s arithmetic moves {moved}. The worst layer moves {layer}.", report.target))
}

fn difference(difference: &Difference) -> String {
    let Difference { name, values, changed, largest_difference, rows, top1_changed } = difference;
    let [values, changed, rows, top1_changed] = [values, changed, rows, top1_changed].map(|&it| HumanCount(it as u64));
    let (name, largest) = (distinct(name), *largest_difference as f32);
    format!("{name} in {changed} of {values} values, by up to {largest}, and in the top-1 of {top1_changed} of {rows}")
}

/// The hazards, each on a new line.
pub fn hazards(hazards: &[String]) -> String {
    hazards.iter().map(|hazard| format!("\n{}", printable(hazard))).collect()
}

/// The mismatches, as an error message.
pub fn mismatches(report: &Report) -> String {
    let mut text = String::from("the results differ from the reference");
    for mismatch in report.mismatches.iter().take(SAMPLES_SHOWN) {
        let sample = if report.samples > 1 { format!("sample {}: ", mismatch.sample) } else { String::new() };
        text += &format!("\n  {sample}{mismatch}");
    }
    if report.mismatches.len() > SAMPLES_SHOWN {
        text += &format!("\n  and {} more, which --json lists", report.mismatches.len() - SAMPLES_SHOWN);
    }
    if let Some(layer) = &report.first_wrong_layer {
        let (name, mismatch) = (printable(&layer.name), &layer.mismatch);
        let sample = if report.samples > 1 { format!(", on sample {}", mismatch.sample) } else { String::new() };
        text += &format!("\nthe first layer that goes wrong is {name} ({}){sample}\n  {mismatch}", layer.op);
        text += &format!("\n--layer {} builds it alone", shlex::try_quote(&name).unwrap_or_default());
    }
    if let Some(why) = &report.why_no_wrong_layer {
        text += &format!("\nno layer can be blamed: {why}");
    }
    text
}

pub fn layers(report: &Report) -> String {
    let (columns, notes) = layer_table(report);
    let notes: String = notes.iter().flat_map(|note| [note, "\n"]).collect();
    table::render(columns) + if notes.is_empty() { "" } else { "\n" } + &notes
}

/// The columns of the table of layers, and its notes.
pub fn layer_table(report: &Report) -> (Vec<Column>, Vec<String>) {
    let layers = || report.layers.iter();
    // Many layers share a reason, so each is a numbered note below the table.
    let mut seen = BTreeSet::new();
    let reasons: Vec<_> = layers().filter_map(|layer| layer.reason.as_ref()).filter(|why| seen.insert(*why)).collect();
    let place = |layer: &Layer| {
        let place = if layer.placement == Placement::Host { "CPU" } else { &report.target };
        let note = reasons.iter().position(|&why| Some(why) == layer.reason.as_ref());
        note.map_or(place.into(), |note| format!("{place} [{}]", note + 1))
    };
    let mut columns = vec![
        Column::text("layer", layers().map(|layer| distinct(&layer.name))),
        Column::text("op", layers().map(Layer::operator_or_op)),
        Column::text("runs on", layers().map(place)),
        Column::counts("MACs", layers().map(|layer| Some(layer.macs).filter(|&macs| macs > 0))),
    ];
    for name in report.layer_metrics() {
        columns.push(Column::counts(&label(report, name), layers().map(|layer| layer.metrics.get(name).copied())));
    }
    let cpu_share = |layer: &Layer| Some(time::share(layer.cpu_cycles?, *layer.metrics.get(CYCLES)?));
    columns.extend([
        Column::numbers("CPU alone", layers().map(|layer| cpu_share(layer).unwrap_or_default())),
        Column::numbers("utilisation", layers().map(|layer| layer.utilisation.map(percent).unwrap_or_default())),
        Column::text("bound by", layers().map(|layer| layer.bound.as_deref().unwrap_or_default())),
    ]);
    let mut notes: Vec<_> = reasons.iter().zip(1..).map(|(why, note)| format!("[{note}] {}", printable(why))).collect();
    if layers().any(|layer| layer.inexact.is_some()) {
        let pass = |layer: &Layer| layer.inexact.clone().unwrap_or_default();
        columns.push(Column::text("inexact", layers().map(pass)));
        let has = |accuracy| layers().any(|layer| layer.accuracy == accuracy);
        notes.push(String::from(if has(Accuracy::OneStep) {
            "An inexact layer may be one 8-bit step off, and later layers may widen that; \
             drop --approximate for the model's own answer."
        } else if has(Accuracy::Precision) {
            "An inexact layer rounds as the target's hardware does; --exact leaves it to the CPU."
        } else {
            "An inexact layer rounds each multiply-add once; --exact turns that off."
        }));
    }
    (columns, notes)
}

/// `None` for a program with no products, if nothing measured it.
fn totals(report: &Report) -> Option<String> {
    let macs = report.metrics.get("macs").filter(|&&macs| macs > 0).map(|&macs| HumanCount(macs));
    let mut parts = Vec::from_iter(macs.map(|macs| match report.metrics.get("macs_on_accelerator") {
        Some(&offloaded) => format!("{} of {macs} MACs on {}", HumanCount(offloaded), report.target),
        None => format!("{macs} MACs"),
    }));
    let others = report.metrics.iter().filter(|(name, _)| !name.starts_with("macs"));
    parts.extend(others.map(|(name, &count)| format!("{} {}", HumanCount(count), label(report, name))));
    parts.extend(report.utilisation().map(|share| format!("{} utilisation", percent(share))));
    parts.extend(cpu_share(report).map(|share| format!("{share} on the CPU alone")));
    (!parts.is_empty()).then(|| parts.join(", ") + ".")
}

/// Of the whole kernel's time.
pub fn cpu_share(report: &Report) -> Option<String> {
    let cycles = report.operators.iter().map(|sum| sum.cycles).sum();
    Some(time::share(report.cpu_cycles?, cycles)).filter(|share| !share.is_empty())
}

/// A metric's name in words.
pub fn label(report: &Report, metric: &str) -> String {
    metric_label(metric, report.cycles_estimated)
}

pub fn metric_label(metric: &str, cycles_estimated: bool) -> String {
    match metric {
        CYCLES if cycles_estimated => "estimated cycles".into(),
        _ => printable(&metric.replace("dram", "DRAM").replace("macs", "MACs").replace('_', " ")),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn output(output: &Output) -> String {
    let mut text = format!("{}: {}\n", distinct(&output.name), output.ty);
    for (sample, reading) in output.readings.iter().enumerate().take(SAMPLES_SHOWN) {
        let label = if output.readings.len() > 1 { format!("sample {sample}: ") } else { String::new() };
        let lines = match reading {
            Reading::Values(tensor) if output.is_printed => rows(tensor).collect(),
            Reading::Values(tensor) => vec![glimpse(tensor)],
            Reading::Digest(digest) => vec![format!("digest {digest}")],
        };
        text.extend(lines.iter().map(|line| format!("  {label}{line}\n")));
    }
    let more = output.readings.len().saturating_sub(SAMPLES_SHOWN);
    text.extend((more > 0).then(|| format!("  and {more} more; --save writes them all\n")));
    text
}

/// Every value, with a line for each run along the last axis.
fn rows(tensor: &Tensor) -> impl Iterator<Item = String> {
    let (rows, columns) = tensor.ty().as_matrix();
    let row = move |row| (0..columns).map(move |column| gate::show(tensor, row * columns + column));
    (0..rows).map(move |number| row(number).collect::<Vec<_>>().join(" "))
}

/// The first values, and for a vector of scores the place of the first largest one.
fn glimpse(tensor: &Tensor) -> String {
    let count = tensor.ty().elements();
    let show = |index| match tensor.get(index).as_f64() {
        value if tensor.dtype().is_float() && (0.1..1e6).contains(&value.abs()) => format!("{value:.2}"),
        value if tensor.dtype().is_float() && value != 0.0 => format!("{value:.2e}"),
        _ => gate::show(tensor, index),
    };
    let mut text = (0..count.min(VALUES_SHOWN)).map(show).collect::<Vec<_>>().join(" ");
    if count > VALUES_SHOWN {
        text += " ...";
    }
    if count > 1
        && tensor.shape().contains(&count)
        && let Some(largest) = merlin_driver::largest(tensor, 0..count)
    {
        text += &format!("  (largest at index {largest})");
    }
    text
}
