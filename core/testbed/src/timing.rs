//! The options of the timing model.

use merlin_plugin::{Error, Result, Target, TargetOption};
use merlin_sim::Timing;

/// Far beyond any real memory.
const LATENCY_LIMIT: u32 = 100_000;

/// What the user chose for a timed run.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settings {
    /// The cycles until main memory answers, if not the model's own.
    pub latency: Option<u32>,
}

impl Settings {
    /// For Chipyard's memory system.
    pub fn of_chipyard(self) -> Timing {
        self.latency.map_or_else(Timing::default, |memory_latency| Timing { memory_latency })
    }
}

/// `latency` is the model's own.
pub fn options(latency: u32) -> [TargetOption; 2] {
    let option = |name: &str, help: String, choices| TargetOption { name: name.into(), help, choices };
    [
        option(
            "timing",
            "whether the simulator estimates cycles; on by default".into(),
            vec!["on".into(), "off".into()],
        ),
        option("latency", format!("the cycles until main memory answers; {latency} by default"), Vec::new()),
    ]
}

/// Nothing with `timing=off`.
pub fn chosen(target: &Target) -> Result<Option<Settings>> {
    let latency = target.options.get("latency").map(|text| {
        text.parse().ok().filter(|&cycles| cycles <= LATENCY_LIMIT).ok_or_else(|| {
            Error::failed(format!("«set latency={text:?}»: give a whole number of cycles from 0 to {LATENCY_LIMIT}"))
        })
    });
    let settings = Settings { latency: latency.transpose()? };
    Ok(target.options.get("timing").is_none_or(|switch| switch != "off").then_some(settings))
}
