//! What the timing model tells its users: which unit worked on what, and when.

use crate::Class;
use std::collections::VecDeque;

/// Spans are recorded as they end, so one may begin before some of the others. None reaches back past this many.
const RECENT_SPANS: usize = 64;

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
    /// The cycles in which any unit worked.
    pub active: u64,
    /// The latest stretches of those, apart and in order.
    recent: VecDeque<(u64, u64)>,
    pub timeline: Option<Vec<Span>>,
    counted_until: [u64; Unit::ALL.len()],
}

impl Activity {
    pub fn record(&mut self, unit: Unit, class: Class, start: u64, end: u64) {
        let start = start.max(self.counted_until[unit as usize]);
        if start < end {
            self.counted_until[unit as usize] = end;
            self.busy[unit as usize] += end - start;
            self.cover(start, end);
            if let Some(timeline) = &mut self.timeline {
                timeline.push(Span { unit, class, start, end });
            }
        }
    }

    fn cover(&mut self, mut start: u64, mut end: u64) {
        let mut place = self.recent.len() - self.recent.iter().rev().take_while(|other| other.0 > end).count();
        while let Some(&(from, to)) = place.checked_sub(1).map(|before| &self.recent[before]).filter(|it| it.1 >= start)
        {
            place -= 1;
            self.recent.remove(place);
            self.active -= to - from;
            (start, end) = (start.min(from), end.max(to));
        }
        self.recent.insert(place, (start, end));
        self.active += end - start;
        if self.recent.len() > RECENT_SPANS {
            self.recent.pop_front();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_is_active_once_however_many_units_work_in_it() {
        let mut activity = Activity::default();
        let spans = [(Unit::Load, 0, 10), (Unit::Load, 20, 30), (Unit::Store, 50, 60), (Unit::Execute, 5, 25)];
        let totals = spans.map(|(unit, start, end)| {
            activity.record(unit, Class::Preload, start, end);
            activity.active
        });
        assert_eq!(totals, [10, 20, 30, 40]);
    }
}
