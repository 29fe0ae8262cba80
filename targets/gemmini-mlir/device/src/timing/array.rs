//! The execute controller and the array, which work in passes of one row a cycle.
//!
//! A compute shares its pass with the preload after it, if that has arrived. A preload completes only when the results
//! of the next pass have left the array.

use super::banks::Burst;
use super::cycles::{History, NEVER};
use super::job::{Job, Output, Pass, Preload, Work};
use super::station::{Issued, Station};
use super::{Shared, Unit};
use crate::Class;
use merlin_gemmini_hardware::Hardware;

/// Cycles from reading a scratchpad row until it enters the array.
const READ_LATENCY: u64 = 6;
/// The array tracks the results of this many passes.
const PASSES_IN_FLIGHT: usize = 5;

/// The pass that is reading its operands.
struct Running {
    class: Class,
    start: u64,
    /// Its last cycle, unless more loads take its banks.
    end: u64,
    operands: [Pass; 2],
    rows: u64,
    taken_by_loads: u64,
    compute: Option<usize>,
    preload: Option<(usize, Option<Output>)>,
}

pub(super) struct Array {
    dim: u64,
    running: Option<Running>,
    free: u64,
    /// The preload whose results the next pass makes.
    awaiting: Option<(usize, Output)>,
    /// When the last rows of the latest passes leave the array.
    outputs: History,
    /// When the last result that has a destination leaves it.
    drained: u64,
}

impl Array {
    pub fn new(hardware: &Hardware) -> Self {
        let dim = hardware.dim as u64;
        Self { dim, running: None, free: 0, awaiting: None, outputs: History::default(), drained: 0 }
    }

    pub fn due(&self, station: &Station) -> u64 {
        if let Some(running) = &self.running {
            return running.end;
        }
        let Some(next) = station.queued(Unit::Execute, 0) else { return NEVER };
        // A preload does not start before the instruction after it is there.
        let arrives =
            if let Work::Preload(_) = next.job.work { station.arrival(Unit::Execute, 1) } else { next.arrives };
        arrives.max(self.free)
    }

    pub fn step(&mut self, now: u64, shared: &mut Shared) {
        let Some(running) = &mut self.running else { return self.begin(now, shared) };
        let taken = shared.banks.stream(&running.operands, running.end + 1);
        if taken > running.taken_by_loads {
            running.end += taken - std::mem::replace(&mut running.taken_by_loads, taken);
        } else if let Some(running) = self.running.take() {
            self.finish(&running, shared);
        }
    }

    fn begin(&mut self, now: u64, shared: &mut Shared) {
        let station = &shared.station;
        let Some(&Issued { job, entry, .. }) = station.queued(Unit::Execute, 0) else { return };
        let (compute, preload) = match job.work {
            Work::Preload(preload) => (None, Some((entry, preload))),
            Work::Compute(pass) => match station.queued(Unit::Execute, 1) {
                Some(&Issued { job: Job { work: Work::Preload(preload), .. }, entry: second, .. })
                    if station.arrival(Unit::Execute, 2) <= now =>
                {
                    (Some((entry, pass)), Some((second, preload)))
                }
                _ => (Some((entry, pass)), None),
            },
            _ => return self.configure(now, entry, shared),
        };
        let operands = [compute.map(|(_, pass)| pass), preload.map(|(_, preload)| preload.pass)];
        let operands = operands.map(Option::unwrap_or_default);
        let rows = u64::from(operands[0].rows.max(operands[1].rows));
        let passes =
            sharing_a_bank(&operands) + u64::from(matches!(preload, Some((_, Preload { is_transposed: true, .. }))));
        let start = now.max((self.outputs.ago(PASSES_IN_FLIGHT) + 2).saturating_sub(READ_LATENCY));
        let end = start + rows * passes - 1;
        self.running = Some(Running {
            class: job.class,
            start,
            end,
            operands,
            rows,
            taken_by_loads: shared.banks.stream(&operands, end + 1),
            compute: compute.map(|(entry, _)| entry),
            preload: preload.map(|(entry, preload)| (entry, preload.result)),
        });
    }

    fn finish(&mut self, pass: &Running, shared: &mut Shared) {
        let Running { class, start, end, rows, compute, preload, .. } = *pass;
        self.free = end + 1;
        self.emit(end, rows, shared);
        shared.activity.record(Unit::Execute, class, start, end + 1);
        if let Some(entry) = compute {
            shared.station.complete(Unit::Execute, entry, end + 1);
            shared.station.pop(Unit::Execute, end);
        }
        if let Some((entry, result)) = preload {
            match result {
                Some(output) => self.awaiting = Some((entry, output)),
                None => shared.station.complete(Unit::Execute, entry, end + 2),
            }
            shared.station.pop(Unit::Execute, end);
        }
    }

    /// Sends the results of a pass of `rows`, whose last was read at `end`, down and across the array.
    fn emit(&mut self, end: u64, rows: u64, shared: &mut Shared) {
        let last_row = end + READ_LATENCY + 2 * self.dim;
        self.outputs.push(last_row);
        let Some((entry, output)) = self.awaiting.take() else { return };
        self.drained = last_row + if output.is_stationary { self.dim } else { 0 };
        let start = self.drained + 1 - rows;
        let burst = Burst { start, end: start + rows.min(output.rows.into()), accumulates: output.accumulates };
        shared.banks.add_burst(output.bank, burst, end);
        shared.station.complete(Unit::Execute, entry, self.drained);
    }

    /// A configuration waits for an empty array, and flushes it with passes of zeros meanwhile.
    fn configure(&mut self, now: u64, entry: usize, shared: &mut Shared) {
        if self.awaiting.is_some() {
            self.emit(now + self.dim, self.dim, shared);
        }
        let inputs_free = self.outputs.ago(1).saturating_sub(2 * self.dim);
        let mut cycle = now;
        while cycle <= self.drained {
            cycle = (cycle + 1).max(inputs_free) + self.dim + 1;
        }
        self.free = cycle + 1;
        shared.activity.record(Unit::Execute, Class::ConfigEx, now, cycle);
        shared.station.complete(Unit::Execute, entry, cycle);
        shared.station.pop(Unit::Execute, cycle);
    }

    /// Drops a preload that has no compute after it and that other jobs wait for. The hardware would wait for ever.
    pub fn abandon_preload(&mut self, now: u64, shared: &mut Shared) {
        if let Some((entry, _)) = self.awaiting.take() {
            shared.station.complete(Unit::Execute, entry, now);
        }
        if let Some(&Issued { entry, .. }) = shared.station.queued(Unit::Execute, 0) {
            shared.station.complete(Unit::Execute, entry, now);
            shared.station.pop(Unit::Execute, now);
        }
    }
}

/// The most operands in one bank. They take turns, row by row.
fn sharing_a_bank(operands: &[Pass; 2]) -> u64 {
    let banks = || operands.iter().flat_map(|pass| pass.banks).flatten();
    banks().map(|bank| banks().filter(|&other| other == bank).count()).max().unwrap_or(1) as u64
}
