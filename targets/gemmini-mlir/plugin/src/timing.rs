//! The options of the timing model, and what a timed run tells the host.

use crate::profile::Stretch;
use merlin_gemmini_device::{Gemmini, Unit};
use merlin_gemmini_hardware::Hardware;
use merlin_plugin::{Bandwidth, Error, Peaks, Result, Span, Target, TargetOption, Timeline, Track};

/// Far beyond any real memory.
const LATENCY_LIMIT: u32 = 100_000;

/// Keeps a trace to a few megabytes, whatever the model.
const SPANS_PER_TRACK: usize = 10_000;

/// Gemmini's bus to the L2 cache is 128 bits wide, and the bus from there to memory 64.
const BYTES_PER_CYCLE: [(&str, f64); 2] = [("L2 cache", 16.0), ("main memory", 8.0)];

pub fn options() -> [TargetOption; 2] {
    let option = |name: &str, help: String, choices| TargetOption { name: name.into(), help, choices };
    let latency = merlin_sim::Timing::default().memory_latency;
    [
        option(
            "timing",
            "whether the simulator estimates cycles; on by default".into(),
            vec!["on".into(), "off".into()],
        ),
        option("latency", format!("the cycles until main memory answers; {latency} by default"), Vec::new()),
    ]
}

/// What the user chose, or nothing with `timing=off`.
pub fn chosen(target: &Target) -> Result<Option<merlin_sim::Timing>> {
    let mut timing = merlin_sim::Timing::default();
    if let Some(text) = target.options.get("latency") {
        timing.memory_latency = text.parse().ok().filter(|&cycles| cycles <= LATENCY_LIMIT).ok_or_else(|| {
            Error::failed(format!("--set latency={text:?}: give a whole number of cycles from 0 to {LATENCY_LIMIT}"))
        })?;
    }
    Ok(target.options.get("timing").is_none_or(|switch| switch != "off").then_some(timing))
}

pub fn peaks(hardware: &Hardware) -> Peaks {
    let bandwidths = BYTES_PER_CYCLE.map(|(name, bytes_per_cycle)| Bandwidth { name: name.into(), bytes_per_cycle });
    Peaks { macs_per_cycle: (hardware.dim * hardware.dim) as f64, bandwidths: bandwidths.into() }
}

/// What the device and the `layers` did during `window`.
pub fn timeline(device: &Gemmini, window: Span, layers: &[Option<Stretch>]) -> Timeline {
    let within = |start: u64, end: u64| {
        let since = |cycle: u64| cycle.saturating_sub(window.start).min(window.cycles);
        Span::between(since(start), since(end))
    };
    let track = |unit: Unit| {
        let spans = device.timeline().iter().filter(|span| span.unit == unit).map(|span| within(span.start, span.end));
        Track::merged(unit.name(), spans.filter(|span| span.cycles > 0).collect(), SPANS_PER_TRACK)
    };
    let layer = |layer: &Option<Stretch>| (*layer)?.span().map(|span| within(span.start, span.start + span.cycles));
    Timeline { layers: layers.iter().map(layer).collect(), tracks: Unit::ALL.map(track).into() }
}
