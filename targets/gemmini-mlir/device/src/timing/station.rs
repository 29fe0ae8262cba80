//! The reservation station, and the queues from it to the three controllers.
//!
//! Each unit's jobs issue in order. A job also waits until other units have finished the earlier jobs whose local rows
//! conflict with its own.

use super::Unit;
use super::cycles::{History, NEVER, Pool};
use super::job::{Job, Rows, Work};
use std::collections::VecDeque;

/// Entries for each [`Unit`].
const ENTRIES: [usize; 3] = [8, 16, 4];
const FIRST_ENTRY: [usize; 4] = [0, ENTRIES[0], ENTRIES[0] + ENTRIES[1], ENTRIES[0] + ENTRIES[1] + ENTRIES[2]];
const ALL_ENTRIES: usize = FIRST_ENTRY[3];
/// The length of each controller's own queue, and the cycles through it. The execute controller has two in a row.
const QUEUE_LENGTH: [usize; 3] = [8, 10, 2];
const QUEUE_DELAY: [u64; 3] = [1, 2, 1];

/// A job on its way to a controller.
#[derive(Clone, Copy)]
pub(super) struct Issued {
    pub job: Job,
    pub entry: usize,
    /// The first cycle at which the controller sees it.
    pub arrives: u64,
}

struct Lane {
    entries: Pool,
    /// The jobs that the controller has not finished with. The first `issued` of them have left the station.
    jobs: VecDeque<Issued>,
    issued: usize,
    last_issue: u64,
    popped: History,
}

pub(super) struct Station {
    lanes: [Lane; 3],
    reads: [[Rows; 2]; ALL_ENTRIES],
    writes: [Rows; ALL_ENTRIES],
    /// For each entry, a bit for each entry whose completion it awaits and whose cycle is not yet known.
    awaits: [u32; ALL_ENTRIES],
    /// The first cycle at which each entry may issue, as far as is known.
    ready: [u64; ALL_ENTRIES],
    done: [u64; ALL_ENTRIES],
    pub last_done: u64,
}

impl Station {
    pub fn new() -> Self {
        let lane = |entries| Lane {
            entries: Pool::new(entries),
            jobs: VecDeque::new(),
            issued: 0,
            last_issue: 0,
            popped: History::default(),
        };
        Self {
            lanes: ENTRIES.map(lane),
            reads: Default::default(),
            writes: Default::default(),
            awaits: Default::default(),
            ready: Default::default(),
            done: Default::default(),
            last_done: 0,
        }
    }

    /// The first cycle at which a unit has a free entry.
    pub fn room(&self, unit: Unit) -> u64 {
        self.lanes[unit as usize].entries.next_free()
    }

    pub fn occupied(&self, unit: Unit, cycle: u64) -> usize {
        let entries = FIRST_ENTRY[unit as usize]..FIRST_ENTRY[unit as usize + 1];
        self.done[entries].iter().filter(|&&done| done >= cycle).count()
    }

    pub fn allocate(&mut self, job: Job, cycle: u64) {
        let unit = job.unit as usize;
        let entry = FIRST_ENTRY[unit] + self.lanes[unit].entries.take(NEVER);
        let (mut ready, mut awaits) = (cycle + 1, 0);
        for other in (0..FIRST_ENTRY[unit]).chain(FIRST_ENTRY[unit + 1]..ALL_ENTRIES) {
            if self.done[other] > cycle && self.conflicts(&job, other) {
                match self.done[other] {
                    NEVER => awaits |= 1 << other,
                    done => ready = ready.max(done + 1),
                }
            }
        }
        (self.reads[entry], self.writes[entry]) = (job.reads, job.writes);
        (self.ready[entry], self.awaits[entry], self.done[entry]) = (ready, awaits, NEVER);
        self.lanes[unit].jobs.push_back(Issued { job, entry, arrives: NEVER });
        self.issue(unit);
    }

    fn conflicts(&self, job: &Job, entry: usize) -> bool {
        let touches = |rows: Rows, [first, second]: [Rows; 2]| rows.overlaps(first) || rows.overlaps(second);
        job.writes.overlaps(self.writes[entry])
            || touches(job.writes, self.reads[entry])
            || touches(self.writes[entry], job.reads)
    }

    /// Issues each job whose cycle of issue has become known, even if that lies ahead.
    fn issue(&mut self, unit: usize) {
        let lane = &mut self.lanes[unit];
        while lane.issued < QUEUE_LENGTH[unit]
            && let Some(next) = lane.jobs.get_mut(lane.issued)
            && self.awaits[next.entry] == 0
        {
            let has_room = lane.popped.ago(QUEUE_LENGTH[unit] - lane.issued);
            lane.last_issue = self.ready[next.entry].max(lane.last_issue.max(has_room) + 1);
            next.arrives = lane.last_issue + QUEUE_DELAY[unit];
            lane.issued += 1;
            // These complete as they issue, and nothing awaits them.
            if matches!(next.job.work, Work::Configure) && next.job.unit != Unit::Execute {
                self.done[next.entry] = lane.last_issue;
                self.last_done = self.last_done.max(lane.last_issue);
                lane.entries.release(next.entry - FIRST_ENTRY[unit], lane.last_issue + 1);
            }
        }
    }

    /// The job at a place in a controller's queue.
    pub fn queued(&self, unit: Unit, place: usize) -> Option<&Issued> {
        let lane = &self.lanes[unit as usize];
        if place < lane.issued { lane.jobs.get(place) } else { None }
    }

    /// The cycle from which a controller sees a job at a place in its queue.
    pub fn arrival(&self, unit: Unit, place: usize) -> u64 {
        self.queued(unit, place).map_or(NEVER, |issued| issued.arrives)
    }

    /// The controller is through with the first job of its queue, which may still be in its pipelines.
    pub fn pop(&mut self, unit: Unit, cycle: u64) {
        let lane = &mut self.lanes[unit as usize];
        lane.jobs.pop_front();
        lane.issued -= 1;
        lane.popped.push(cycle);
        self.issue(unit as usize);
    }

    pub fn complete(&mut self, unit: Unit, entry: usize, cycle: u64) {
        self.done[entry] = cycle;
        self.last_done = self.last_done.max(cycle);
        self.lanes[unit as usize].entries.release(entry - FIRST_ENTRY[unit as usize], cycle + 1);
        if self.awaits.iter().fold(0, |all, awaits| all | awaits) & (1 << entry) == 0 {
            return;
        }
        for (awaits, ready) in self.awaits.iter_mut().zip(&mut self.ready) {
            if *awaits & (1 << entry) != 0 {
                *awaits &= !(1 << entry);
                *ready = (*ready).max(cycle + 1);
            }
        }
        (0..self.lanes.len()).for_each(|unit| self.issue(unit));
    }
}
