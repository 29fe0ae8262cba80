//! The eight performance counters that a program can point at a signal and read.

use crate::fault::Fault;
use crate::instruction::{field, flag};

const COUNTERS: usize = 8;

/// What a counter can follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    /// Cycles in which the load, the execute or the store unit works.
    LoadCycles,
    ExecuteCycles,
    StoreCycles,
    /// Instructions in the reservation station now.
    WaitingLoads,
    WaitingExecutes,
    WaitingStores,
    BytesRead,
    BytesWritten,
}

impl Signal {
    const ALL: [Self; 8] = [
        Self::LoadCycles,
        Self::ExecuteCycles,
        Self::StoreCycles,
        Self::WaitingLoads,
        Self::WaitingExecutes,
        Self::WaitingStores,
        Self::BytesRead,
        Self::BytesWritten,
    ];

    fn decode(number: usize, is_external: bool) -> Result<Option<Self>, Fault> {
        Ok(Some(match (is_external, number) {
            (_, 0) => return Ok(None),
            (false, 9) => Self::LoadCycles,
            (false, 12) => Self::StoreCycles,
            (false, 24) => Self::ExecuteCycles,
            (true, 1) => Self::WaitingLoads,
            (true, 2) => Self::WaitingStores,
            (true, 3) => Self::WaitingExecutes,
            (true, 4) => Self::BytesRead,
            (true, 5) => Self::BytesWritten,
            _ => return Err(Fault::UnmodelledSignal { number, is_external }),
        }))
    }
}

/// One command reads a counter, and may then do any of the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterAccess {
    counter: usize,
    resets_all: bool,
    ends_snapshot: bool,
    takes_snapshot: bool,
    /// The number of the signal to follow from now on, and whether it is of the external kind.
    follows: Option<(usize, bool)>,
}

impl CounterAccess {
    pub(crate) fn decode(rs1: u64) -> Self {
        Self {
            counter: field(rs1, 6, 4),
            resets_all: flag(rs1, 0),
            ends_snapshot: flag(rs1, 1),
            takes_snapshot: flag(rs1, 2),
            follows: flag(rs1, 3).then(|| (field(rs1, 17, 12), flag(rs1, 31))),
        }
    }
}

#[derive(Default)]
pub(crate) struct PerformanceCounters {
    /// Each counter's signal, and the signal's total when the counter stood at zero.
    counters: [Option<(Signal, u64)>; COUNTERS],
    totals_at_reset: [u64; Signal::ALL.len()],
    snapshot: Option<[u32; COUNTERS]>,
}

impl PerformanceCounters {
    /// `total` gives a signal's value since power-on, unless it needs a timing model and there is none.
    pub fn access(&mut self, access: CounterAccess, total: impl Fn(Signal) -> Option<u64>) -> Result<u32, Fault> {
        let since = |(signal, start)| total(signal).map_or(0, |total| total.saturating_sub(start) as u32);
        let values = self.counters.map(|counter| counter.map_or(0, since));
        let result = self.snapshot.unwrap_or(values)[access.counter];

        if let Some((number, is_external)) = access.follows {
            self.counters[access.counter] = match Signal::decode(number, is_external)? {
                None => None,
                Some(signal) => {
                    let now = total(signal).ok_or(Fault::NeedsTiming)?;
                    // External signals count by themselves, whether or not a counter follows them.
                    Some((signal, if is_external { self.totals_at_reset[signal as usize] } else { now }))
                }
            };
        }
        if access.ends_snapshot || access.resets_all {
            self.snapshot = None;
        } else if access.takes_snapshot {
            self.snapshot = Some(values);
        }
        if access.resets_all {
            self.totals_at_reset = Signal::ALL.map(|signal| match signal {
                Signal::WaitingLoads | Signal::WaitingExecutes | Signal::WaitingStores => 0,
                _ => total(signal).unwrap_or(0),
            });
            for (signal, start) in self.counters.iter_mut().flatten() {
                *start = self.totals_at_reset[*signal as usize];
            }
        }
        Ok(result)
    }
}
