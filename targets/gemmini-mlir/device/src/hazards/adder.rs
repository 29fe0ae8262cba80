//! The one adder that all banks of the accumulator share.
//!
//! Each bank lets in one write at a time, but nothing arbitrates between banks. If a load adds to one while the array
//! adds to another, the adder sees their operands ORed together, and both sums are wrong.

use super::Hazards;
use super::order::{WINDOW, Waiter};
use super::report::{Hazard, Kind, Site};
use std::ops::Range;

#[derive(Default)]
pub(super) struct Adder {
    /// For each bank, the latest preload whose result adds to it, with its count among the executes.
    results: Vec<Option<(u64, Site)>>,
    /// The loads that add and that no compute is known to follow, with their numbers and their banks.
    loads: Vec<(u64, Range<usize>, Site)>,
}

impl Hazards {
    pub(super) fn add_by_load(&mut self, site: Site, number: u64, rows: &Range<usize>) {
        let (banks, done) = (self.banks(rows), self.order.load.of(Waiter::Execute));
        for (bank, result) in self.adder.results.iter().enumerate() {
            if let Some((_, first)) = result.filter(|(count, _)| *count > done && banks != (bank..bank + 1)) {
                self.findings.add(Hazard { kind: Kind::SharedAdder, first, second: site });
            }
        }
        if self.adder.loads.len() >= 2 * WINDOW {
            self.adder.loads.retain(|(number, ..)| self.order.open.contains(number));
        }
        self.adder.loads.push((number, banks, site));
    }

    #[inline]
    pub(super) fn add_by_array(&mut self, site: Site, rows: &Range<usize>) {
        let (banks, clock) = (self.banks(rows), self.order.execute);
        self.adder.loads.retain(|(number, ..)| !self.order.is_load_done(*number, clock));
        if let Some(&(.., first)) = self.adder.loads.iter().find(|(_, other, _)| *other != banks || banks.len() > 1) {
            self.findings.add(Hazard { kind: Kind::SharedAdder, first, second: site });
        }
        self.adder.results.resize(self.adder.results.len().max(banks.end), None);
        self.adder.results[banks].fill(Some((clock.of(Waiter::Execute), site)));
    }

    /// `rows` are some of the accumulator's.
    fn banks(&self, rows: &Range<usize>) -> Range<usize> {
        let [first, last] =
            [rows.start, rows.end - 1].map(|row| row.saturating_sub(self.scratchpad_rows) / self.bank_rows);
        first..last + 1
    }
}
