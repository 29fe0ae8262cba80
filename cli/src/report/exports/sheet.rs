//! The table of layers as CSV.

use anyhow::Result;
use merlin_driver::{CYCLES, Report};

pub fn render(report: &Report) -> Result<Vec<u8>> {
    let metrics = report.layer_metrics();
    let heading =
        |name: &str| if name == CYCLES && report.cycles_estimated { "estimated_cycles".into() } else { text(name) };
    let mut sheet = csv::Writer::from_writer(Vec::new());
    let before = ["layer", "op", "placement", "macs"].map(String::from);
    let timed = metrics.contains(CYCLES);
    let after = ["utilisation", "bound"].into_iter().filter(|_| timed).chain(["reason", "operator"]);
    let after = after.chain(["cpu_share", "advice"].into_iter().filter(|_| timed)).map(String::from);
    sheet.write_record(before.into_iter().chain(metrics.iter().copied().map(heading)).chain(after))?;
    for layer in &report.layers {
        let placement = serde_json::to_value(layer.placement)?;
        let mut row =
            vec![text(&layer.name), layer.op.into(), text(placement.as_str().unwrap_or("")), layer.macs.to_string()];
        row.extend(metrics.iter().map(|&name| layer.metrics.get(name).map(u64::to_string).unwrap_or_default()));
        if timed {
            row.push(layer.utilisation.map(|share| format!("{share:.4}")).unwrap_or_default());
            row.push(text(layer.bound.as_deref().unwrap_or("")));
        }
        row.push(text(layer.reason.as_deref().unwrap_or("")));
        row.push(text(layer.operator.as_deref().unwrap_or("")));
        if timed {
            let cycles = layer.cpu_cycles.zip(layer.metrics.get(CYCLES).filter(|&&cycles| cycles > 0));
            row.push(cycles.map(|(alone, &all)| format!("{:.4}", alone as f64 / all as f64)).unwrap_or_default());
            row.push(layer.advice.unwrap_or_default().into());
        }
        sheet.write_record(row)?;
    }
    Ok(sheet.into_inner()?)
}

/// An apostrophe keeps a spreadsheet from taking a name for a formula. A name that starts with one gets another.
fn text(name: &str) -> String {
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@']) || name.starts_with(['\t', '\r', '\'']);
    if is_formula { format!("'{name}") } else { name.into() }
}
