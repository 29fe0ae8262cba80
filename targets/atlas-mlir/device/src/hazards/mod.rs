//! Compares each instruction with those that are still under way.

mod report;
mod schedule;
mod transfers;

pub use report::{Cure, Hazard, Place, Rule};
pub(crate) use schedule::Step;

use crate::dma::Transfer;
use schedule::Schedule;
use std::ops::Range;
use transfers::Transfers;

const MOST_HAZARDS: usize = 100;

/// The earlier instruction of a hazard, and the rest of its description.
type Conflict = (Place, Rule, Cure);

#[derive(Default)]
pub(crate) struct Checker<'a> {
    schedule: Schedule<'a>,
    transfers: Transfers,
    found: Vec<Hazard>,
}

impl<'a> Checker<'a> {
    /// `bytes` are those that it touches of VMEM.
    pub fn issue(&mut self, step: &'a Step, cycle: u64, bytes: Range<usize>) {
        self.report(step.place, self.transfers.touching(&bytes, step.writes_vmem()));
        let conflict = self.schedule.issue(step, cycle, bytes);
        self.report(step.place, conflict);
    }

    /// After its instruction's issue.
    pub fn launch(&mut self, place: Place, transfer: Transfer) {
        let conflict = self.transfers.launch(place, transfer);
        self.report(place, conflict);
    }

    pub fn wait(&mut self, channel: usize) {
        self.transfers.wait(channel);
    }

    pub fn halt(&mut self, place: Place) {
        self.report(place, self.transfers.unfinished());
    }

    pub fn finish(self) -> Vec<Hazard> {
        self.found
    }

    fn report(&mut self, place: Place, conflict: Option<Conflict>) {
        let Some((earlier, rule, cure)) = conflict.filter(|_| self.found.len() < MOST_HAZARDS) else { return };
        if !self.found.iter().any(|known| (known.place, known.earlier) == (place, earlier)) {
            self.found.push(Hazard { place, earlier, rule, cure });
        }
    }
}

fn overlap<T: Ord>(one: &Range<T>, other: &Range<T>) -> bool {
    (&one.start).max(&other.start) < (&one.end).min(&other.end)
}
