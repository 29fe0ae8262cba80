//! A report as one HTML page that needs no script and no network.

use super::charts::{self, text};
use crate::flags::Common;
use crate::report::{time, view};
use crate::table::Column;
use indicatif::HumanCount;
use merlin_driver::{CYCLES, Report, Status};

const STYLE: &str = include_str!("page.css");

pub fn render(arguments: &Common, report: &Report) -> String {
    let program = arguments.program.to_string_lossy();
    let title = text(&format!("{program} on {}", report.target));
    let mut body = format!("<h1>{title}</h1>\n{}\n{}\n", provenance(arguments, report), tiles(report));
    if report.layers.is_empty() {
        body += "<section><p>The kernel does not show its layers.</p></section>\n";
    } else {
        body += &operators(report);
        body += &layer_chart(report);
        body += &roofline(report);
        let (columns, notes) = view::layer_table(report);
        body += &section("Layers", "", &table(&columns, &notes));
    }
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{STYLE}</style>
<main>
{body}</main>
</html>
"#
    )
}

/// Where the figures come from, and whether the results were right.
fn provenance(arguments: &Common, report: &Report) -> String {
    let verdict = view::verdict(report).unwrap_or_else(|| "compiled, but not run".into());
    let class = if matches!(report.status, Status::Compiled | Status::Ran | Status::Verified) { "" } else { "alarm" };
    let mut notes = vec![format!("Merlin {}.", env!("CARGO_PKG_VERSION"))];
    notes.extend(arguments.settings.iter().map(|(key, value)| format!("With {key}={value}.")));
    notes.extend(view::precision(report));
    if report.cycles_estimated {
        notes.push("Cycles are a timing model's estimate for the first, cold call on one sample.".into());
    }
    format!(r#"<p><span class="{class}">{}</span><br>{}</p>"#, text(&verdict), text(&notes.join(" ")))
}

fn tiles(report: &Report) -> String {
    let metric = |name: &str| Some((HumanCount(*report.metrics.get(name)?).to_string(), view::label(report, name)));
    let utilisation = report.utilisation().map(|share| (view::percent(share), "utilisation".into()));
    let cpu = view::cpu_share(report).map(|share| (share, "on the CPU alone".into()));
    let tiles = [metric(CYCLES), utilisation, cpu, metric("macs"), metric("dram_bytes"), metric("instructions")];
    let tile =
        |(value, label): (String, String)| format!(r#"<div class="tile"><b>{value}</b><span>{label}</span></div>"#);
    format!(r#"<div class="tiles">{}</div>"#, tiles.into_iter().flatten().map(tile).collect::<String>())
}

fn operators(report: &Report) -> String {
    let content = table(&time::operator_table(report), &time::causes(report));
    if content.is_empty() { content } else { section("Operators", "", &content) }
}

fn layer_chart(report: &Report) -> String {
    if !report.layer_metrics().contains(CYCLES) {
        let bars = charts::bars(report, "MACs", |layer| layer.macs);
        return section("Where the work is", "MACs of each layer. Nothing timed the layers.", &bars);
    }
    let unit = view::label(report, CYCLES);
    let bars = charts::bars(report, &unit, |layer| layer.metrics.get(CYCLES).copied().unwrap_or(0));
    let caption = format!("Each layer's {unit}, coloured by what bounds it. {}", charts::legend(report));
    section("Where the time goes", &caption, &bars)
}

fn roofline(report: &Report) -> String {
    let caption = "Each dot is a layer on the accelerator, and a larger one takes longer. \
        The lines are the most that the hardware allows.";
    charts::roofline(report).map(|chart| section("Roofline", caption, &chart)).unwrap_or_default()
}

fn table(columns: &[Column], notes: &[String]) -> String {
    let notes: String = notes.iter().map(|note| format!("<p>{}</p>\n", text(note))).collect();
    let Some(first) = columns.first() else { return notes };
    let row = |tag: &str, cell: &dyn Fn(&Column) -> &str| {
        let cells = columns.iter().filter(|column| !column.is_empty()).map(|column| {
            let class = if column.right_aligned { r#" class="number""# } else { "" };
            format!("<{tag}{class}>{}</{tag}>", text(cell(column)))
        });
        format!("<tr>{}</tr>\n", cells.collect::<String>())
    };
    let rows: String = (0..first.cells.len()).map(|index| row("td", &|column| &column.cells[index])).collect();
    format!("<table>\n{}{rows}</table>\n{notes}", row("th", &|column| &column.heading))
}

fn section(heading: &str, caption: &str, content: &str) -> String {
    format!("<section>\n<h2>{heading}</h2>\n<p>{caption}</p>\n{content}</section>\n")
}
