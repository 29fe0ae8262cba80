//! A report as a person reads it.

use super::{CYCLES, Layer, Output, Report, Status};
use crate::labels;
use crate::pipeline::approximation::Difference;
use crate::table::{self, Column, distinct, printable};
use indicatif::HumanCount;
use merlin_buffer::Tensor;
use merlin_plugin::{Placement, Reading, gate};
use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

const VALUES_SHOWN: usize = 10;
const SAMPLES_SHOWN: usize = 5;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some(package) = &self.package {
            writeln!(f, "Package {} wrote the kernel, and does not say where each layer runs.", package.id)?;
            totals(self).map_or(Ok(()), |totals| writeln!(f, "{totals}"))?;
        } else if !self.layers.is_empty() {
            f.write_str(&layers(self))?;
            totals(self).map_or(Ok(()), |totals| writeln!(f, "\n{totals}"))?;
        }
        if let Some(advice) = &self.advice {
            writeln!(f, "Nothing was offloaded to {}, because the program computes in floats.", self.target)?;
            writeln!(f, "{}", printable(advice))?;
        }
        if !self.generated_inputs.is_empty() {
            let names = distinct(&self.generated_inputs.join(", "));
            writeln!(f, "No --input for {names}: the values are generated.")?;
        }
        let Some(verdict) = verdict(self) else { return Ok(()) };
        writeln!(f)?;
        self.outputs.iter().try_for_each(|output| output.fmt(f))?;
        if let Some(accuracy) = &self.accuracy {
            let percent = 100.0 * accuracy.top1;
            writeln!(f, "\ntop-1 accuracy: {} of {} ({percent:.1}%)", accuracy.correct, accuracy.total)?;
        }
        writeln!(f, "\n{verdict}")
    }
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
            let moved: Vec<_> = report.approximation.iter().filter(|it| it.changed > 0).map(difference).collect();
            format!("approximate: {results} differ from the exact ones: {}", moved.join("; "))
        }
        Status::Mismatch => format!("MISMATCH: {results} differ from the reference"),
        Status::Hazard => format!("HAZARD: {results} may differ on real hardware"),
        Status::Compiled | Status::Ran => format!("ran: {results} were not compared with the reference"),
    })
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

fn layers(report: &Report) -> String {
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
        Column::text("op", layers().map(|layer| layer.op)),
        Column::text("runs on", layers().map(place)),
        Column::counts("MACs", layers().map(|layer| Some(layer.macs).filter(|&macs| macs > 0))),
    ];
    for name in report.layer_metrics() {
        columns.push(Column::counts(&label(report, name), layers().map(|layer| layer.metrics.get(name).copied())));
    }
    columns.extend([
        Column::numbers("utilisation", layers().map(|layer| layer.utilisation.map(percent).unwrap_or_default())),
        Column::text("bound by", layers().map(|layer| layer.bound.as_deref().unwrap_or_default())),
    ]);
    let mut notes: Vec<_> = reasons.iter().zip(1..).map(|(why, note)| format!("[{note}] {}", printable(why))).collect();
    if layers().any(|layer| layer.inexact.is_some()) {
        let pass = |layer: &Layer| layer.inexact.map(|pass| pass.to_string()).unwrap_or_default();
        columns.push(Column::text("inexact", layers().map(pass)));
        let by_steps = layers().any(|layer| layer.inexact.is_some_and(|pass| pass.moves_integers()));
        notes.push(match by_steps {
            true => "An inexact layer may be one 8-bit step off, and later layers may widen that; \
                     drop --approximate for the model's own answer."
                .into(),
            false => "An inexact layer rounds each multiply-add once; --exact turns that off.".into(),
        });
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
    (!parts.is_empty()).then(|| parts.join(", ") + ".")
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

impl Display for Output {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}: {}", distinct(&self.name), self.ty)?;
        for (sample, reading) in self.readings.iter().enumerate().take(SAMPLES_SHOWN) {
            let label = if self.readings.len() > 1 { format!("sample {sample}: ") } else { String::new() };
            match reading {
                Reading::Values(tensor) if self.is_printed => {
                    rows(tensor).try_for_each(|row| writeln!(f, "  {label}{row}"))?
                }
                Reading::Values(tensor) => writeln!(f, "  {label}{}", glimpse(tensor))?,
                Reading::Digest(digest) => writeln!(f, "  {label}digest {digest}")?,
            }
        }
        match self.readings.len().saturating_sub(SAMPLES_SHOWN) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more; --save writes them all"),
        }
    }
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
        && let Some(largest) = labels::largest(tensor, 0..count)
    {
        text += &format!("  (largest at index {largest})");
    }
    text
}
