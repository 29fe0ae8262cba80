//! Stores: where doubtful values become hazards, and pooling outruns the reservation station.

use super::Hazards;
use super::doubt::{Columns, columns};
use super::memory::common;
use super::order::{Clock, Waiter, slot};
use super::report::{Hazard, Kind, Site};
use crate::instruction::{LocalAddress, Pooling, StoreConfig, Tile};
use std::ops::Range;

/// How many pooling stores with untracked rows are remembered.
const POOLS_KEPT: usize = 64;

/// Rows that a pooling store reads without the reservation station's knowledge.
pub(super) struct Untracked {
    site: Site,
    rows: Range<usize>,
    store: u64,
    why: &'static str,
}

impl Hazards {
    pub(super) fn store(&mut self, site: Site, config: StoreConfig, from: Tile, to: u64) {
        let Some(first_row) = self.first_row(from).filter(|_| from.cols > 0) else { return };
        if let Some(pooling) = config.pooling {
            self.pool(site, pooling, from, first_row);
            for y in 0..pooling.output_rows {
                for x in 0..pooling.output_cols {
                    self.emit(site, to.wrapping_add(config.stride * (y * pooling.output_pitch + x) as u64), from.cols);
                }
            }
            return;
        }
        self.read_out(site, from);
        let element_bytes = if from.address.is_full_width() { 4 } else { 1 };
        for index in 0..from.rows {
            self.emit(site, to.wrapping_add(config.stride * index as u64), from.cols * element_bytes);
        }
    }

    /// Issues a store whose values leave local memory.
    pub(super) fn read_out(&mut self, site: Site, from: Tile) {
        let Some(first_row) = self.issue_store(from) else { return };
        for skipped in (0..from.cols).step_by(self.dim) {
            let columns = columns(0..self.dim.min(from.cols - skipped));
            (0..from.rows).for_each(|index| self.expose(site, first_row + skipped + index, columns));
        }
    }

    pub(super) fn store_local(&mut self, site: Site, from: Tile, to: usize, stride: usize) {
        let Some(first_row) = self.issue_store(from) else { return };
        let target = Tile { address: LocalAddress::Scratchpad { row: to }, ..from };
        self.order.issue_store(self.span(target, from.rows * stride.max(1) + from.cols - from.cols.min(self.dim)));
        for skipped in (0..from.cols).step_by(self.dim) {
            let columns = columns(0..self.dim.min(from.cols - skipped));
            for index in 0..from.rows {
                let (doubt, row) =
                    (self.doubts.read(first_row + skipped + index, columns, site), to + skipped + index * stride);
                self.doubts.write(row, columns, false, site);
                doubt.into_iter().for_each(|doubt| self.doubts.add(row, doubt));
            }
        }
    }

    /// Returns the first row, if the store has any.
    fn issue_store(&mut self, from: Tile) -> Option<usize> {
        let blocks = from.cols.div_ceil(self.dim).checked_sub(1)?;
        self.order.issue_store(self.span(from, blocks * self.dim + from.rows));
        self.first_row(from)
    }

    /// Checks a write to local rows, issued at `clock`, against pooling stores that may still read them.
    #[inline]
    pub(super) fn check_against_pooling(&mut self, site: Site, rows: &Range<usize>, clock: Clock) {
        for pool in self.untracked.iter().filter(|pool| pool.store > clock.of(Waiter::Store)) {
            if let Some(row) = common(&pool.rows, rows).next() {
                self.findings.add(Hazard {
                    kind: Kind::Untracked(self.doubts.name(row), pool.why),
                    first: pool.site,
                    second: site,
                });
            }
        }
    }

    fn pool(&mut self, site: Site, pooling: Pooling, from: Tile, first_row: usize) {
        // The station works out the end of an accumulator bank, which means nothing in the scratchpad.
        let tracked = match from.address {
            _ if pooling.is_whole_image => self.span(from, from.rows),
            LocalAddress::Accumulator { row, .. } => self.span(from, self.bank_rows - row % self.bank_rows),
            _ => self.span(from, 1),
        };
        let why = if pooling.is_whole_image {
            "a store of a whole image is tracked only in the rows that it names"
        } else {
            "pooling is tracked only within one bank of the accumulator"
        };
        self.order.issue_store(tracked.clone());
        let covered = |outputs: usize, pad: usize, size: usize| {
            let is_read = move |at: &usize| {
                (0..outputs).any(|out| (at + pad).wrapping_sub(out * pooling.stride) < pooling.window)
            };
            (0..size).filter(is_read).collect::<Vec<_>>()
        };
        let (across, channels) =
            (covered(pooling.output_cols, pooling.pad_left, pooling.input_cols), columns(0..from.cols));
        let mut end = tracked.end;
        for y in covered(pooling.output_rows, pooling.pad_top, pooling.input_rows) {
            for row in across.iter().map(|x| first_row + y * pooling.input_cols + x) {
                self.expose(site, row, channels);
                if row >= tracked.end && row < self.arrivals.len() {
                    self.check_untracked(site, row, channels, why);
                    end = row + 1;
                }
            }
        }
        if end > tracked.end {
            self.untracked.truncate(POOLS_KEPT - 1);
            let store = self.order.store.of(Waiter::Store);
            self.untracked.push_front(Untracked { site, rows: tracked.end..end, store, why });
        }
    }

    fn check_untracked(&mut self, site: Site, row: usize, columns: Columns, why: &'static str) {
        let clock = self.order.store;
        let late = self.arrivals[row]
            .iter()
            .find(|arrival| arrival.columns & columns != 0 && !self.order.is_load_done(arrival.load, clock));
        let load = late.map(|arrival| self.loads[slot(arrival.load)].site);
        let compute = (!self.order.is_result_done(row, clock))
            .then(|| Site { name: "compute", pc: self.computed_by[row].into() });
        if let Some(first) = compute.or(load) {
            self.findings.add(Hazard { kind: Kind::Untracked(self.doubts.name(row), why), first, second: site });
        }
    }

    #[inline]
    fn expose(&mut self, site: Site, row: usize, columns: Columns) {
        match self.doubts.read(row, columns, site).map(|doubt| doubt.cause) {
            None => {}
            Some(cause @ Hazard { kind: Kind::NeverWritten(_), .. }) => {
                self.findings.add(Hazard { second: site, ..cause })
            }
            Some(cause) => self.findings.add(cause),
        }
    }

    #[inline]
    fn emit(&mut self, site: Site, address: u64, size: usize) {
        let bytes = address..address.saturating_add(size as u64);
        self.overwrite(site, bytes.clone(), self.order.store);
        self.stored.insert(bytes, site.pc);
    }
}
