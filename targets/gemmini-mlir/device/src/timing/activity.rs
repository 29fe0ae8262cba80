//! What the timing model tells its users: which unit worked on what, and when.

use crate::Class;

/// How much a device knows of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Timing {
    /// Commands take no time.
    Off,
    #[default]
    On,
    /// As `On`, and every load, compute and store leaves a [`Span`].
    Traced,
}

/// Gemmini's three controllers, which work side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Load,
    Execute,
    Store,
}

impl Unit {
    pub const ALL: [Self; 3] = [Self::Load, Self::Execute, Self::Store];

    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load",
            Self::Execute => "execute",
            Self::Store => "store",
        }
    }
}

/// The cycles `start..end` that a unit spent on one instruction.
///
/// The spans of a unit are in order and never overlap: where instructions share a pipeline, the earlier one gets the cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub unit: Unit,
    pub class: Class,
    pub start: u64,
    pub end: u64,
}

/// Adds up the work of the units.
#[derive(Default)]
pub(super) struct Activity {
    pub busy: [u64; Unit::ALL.len()],
    pub timeline: Option<Vec<Span>>,
    counted_until: [u64; Unit::ALL.len()],
}

impl Activity {
    pub fn record(&mut self, unit: Unit, class: Class, start: u64, end: u64) {
        let start = start.max(self.counted_until[unit as usize]);
        if start < end {
            self.counted_until[unit as usize] = end;
            self.busy[unit as usize] += end - start;
            if let Some(timeline) = &mut self.timeline {
                timeline.push(Span { unit, class, start, end });
            }
        }
    }
}
