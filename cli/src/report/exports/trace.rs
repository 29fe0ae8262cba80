//! A timeline in Chrome's trace event format, which Perfetto opens.

use anyhow::{Context, Result};
use merlin_driver::Layer;
use merlin_plugin::{Span, Timeline};
use serde_json::{Value, json};

/// The format counts microseconds, and no clock rate is known.
const UNIT: &str = "1 µs is 1 estimated cycle";

pub fn render(target: &str, timeline: Option<&Timeline>, layers: &[Layer]) -> Result<Vec<u8>> {
    let timeline = timeline.context("--trace needs a simulator that models time, and this one gave no timeline")?;
    let mut events = vec![metadata("process_name", 0, json!({"name": format!("{target} ({UNIT})")}))];
    let names = std::iter::once("layers").chain(timeline.tracks.iter().map(|track| track.name.as_str()));
    for (name, row) in names.zip(1..) {
        events.push(metadata("thread_name", row, json!({"name": name})));
        events.push(metadata("thread_sort_index", row, json!({"sort_index": row})));
    }
    for (layer, span) in layers.iter().zip(&timeline.layers) {
        events.extend(span.map(|span| slice(&layer.name, 1, span, json!(layer))));
    }
    for (track, row) in timeline.tracks.iter().zip(2..) {
        let event = |&span: &Span| slice(&track.name, row, span, json!({"idle_cycles": span.idle}));
        events.extend(track.spans.iter().map(event));
    }
    Ok(serde_json::to_vec(&json!({"otherData": {"unit": UNIT}, "traceEvents": events}))?)
}

fn metadata(name: &str, row: usize, arguments: Value) -> Value {
    json!({"name": name, "ph": "M", "pid": 1, "tid": row, "args": arguments})
}

fn slice(name: &str, row: usize, span: Span, arguments: Value) -> Value {
    json!({"name": name, "ph": "X", "pid": 1, "tid": row, "ts": span.start, "dur": span.cycles, "args": arguments})
}
