//! Loads: against each other in local memory, and against writes to main memory.

use super::Hazards;
use super::doubt::{Columns, Doubt, columns};
use super::memory::{common, hull};
use super::order::{Clock, slot};
use super::report::{Hazard, Kind, Site};
use crate::instruction::{LoadConfig, Tile};
use std::ops::Range;

#[derive(Clone, Default)]
pub(super) struct Load {
    pub site: Site,
    config: LoadConfig,
    from: u64,
    to: Tile,
    first_row: usize,
    element_bytes: usize,
    /// The first row of the scratchpad's second half.
    half: usize,
    /// Covers all that it reads.
    hull: Range<u64>,
}

/// The part of a load that goes to one local row.
struct Piece {
    row: usize,
    first_column: usize,
    /// Where it comes from, unless the load writes zeros.
    bytes: Range<u64>,
    columns: Columns,
}

/// The latest load to some columns of a row.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub load: u64,
    pub columns: Columns,
    /// The address that column 0 would come from, or 0 for zeros.
    origin: u64,
}

impl Load {
    #[inline]
    fn for_each_piece(&self, dim: usize, mut visit: impl FnMut(Piece)) {
        let Self { config, to, element_bytes, .. } = *self;
        for (block, skipped) in (0..to.cols).step_by(dim).enumerate() {
            let width = dim.min(to.cols - skipped);
            for index in 0..to.rows {
                let line = self.from.wrapping_add(config.stride.wrapping_mul(index as u64));
                let start = line.wrapping_add((skipped * element_bytes) as u64);
                let bytes = if self.from == 0 { 0..0 } else { start..start + (width * element_bytes) as u64 };
                let row = self.first_row + index + block * config.block_stride;
                for repeat in 0..config.repeats_at(row, self.half) {
                    let first_column = repeat * to.cols;
                    let columns = columns(first_column..first_column + width);
                    visit(Piece { row: row - repeat, first_column, bytes: bytes.clone(), columns });
                }
            }
        }
    }

    /// The columns of `piece` that come from `bytes`, which lie within it.
    fn columns_from(&self, piece: &Piece, bytes: Range<u64>) -> Columns {
        let column = |address: u64| piece.first_column + (address - piece.bytes.start) as usize / self.element_bytes;
        columns(column(bytes.start)..column(bytes.end - 1) + 1)
    }

    fn converts_like(&self, other: &Self) -> bool {
        (self.config.scale, self.element_bytes) == (other.config.scale, other.element_bytes)
    }
}

impl Hazards {
    pub(super) fn load(&mut self, site: Site, config: LoadConfig, from: u64, to: Tile) {
        let Some(first_row) = self.first_row(to).filter(|_| to.rows * to.cols > 0) else { return };
        let extent = (to.cols.div_ceil(self.dim) - 1) * config.block_stride + to.rows;
        let span = self.span(to, extent);
        let span = span.start.saturating_sub(config.pixel_repeats.saturating_sub(1))..span.end;

        let number = self.order.issue_load(span.clone());
        self.check_against_pooling(site, &span, self.order.load);
        if to.address.accumulates() && !span.is_empty() {
            self.add_by_load(site, number, &span);
        }

        let element_bytes = if config.reads_int32(to) { 4 } else { 1 };
        let load =
            Load { site, config, from, to, first_row, element_bytes, half: self.scratchpad_rows / 2, hull: 0..0 };
        let (mut read, mut is_stored) = (0..0, false);
        for index in (0..to.rows as u64).filter(|_| from != 0) {
            let start = from.wrapping_add(config.stride.wrapping_mul(index));
            let bytes = start..start + (to.cols * element_bytes) as u64;
            read = hull(&read, &bytes);
            self.stored.find(bytes.clone(), |_, _| is_stored = true);
            self.loaded.insert(bytes, number);
        }
        load.for_each_piece(self.dim, |piece| {
            self.doubts.write(piece.row, piece.columns, load.to.address.accumulates(), site);
            self.arrive(&load, number, &piece);
            if !is_stored {
                return;
            }
            self.stored.find(piece.bytes.clone(), |address, pc| {
                let cause =
                    Hazard { kind: Kind::ReadAfterWrite(address), first: Site { name: "mvout", pc }, second: site };
                self.doubts.add(piece.row, Doubt { columns: load.columns_from(&piece, address..address + 1), cause });
            });
        });
        self.loads[slot(number)] = Load { hull: read, ..load };
    }

    /// Checks a piece against the earlier loads of its elements, and takes their place.
    #[inline]
    fn arrive(&mut self, load: &Load, number: u64, piece: &Piece) {
        let skipped = (piece.first_column * load.element_bytes) as u64;
        let origin = piece.bytes.start.saturating_sub(skipped);
        let Some(arrivals) = self.arrivals.get_mut(piece.row) else { return };
        let latest = Arrival { load: number, columns: piece.columns, origin };
        // The usual case: it replaces a whole row that has long arrived.
        if let [only] = &mut arrivals[..]
            && only.columns & !piece.columns == 0
            && self.order.is_load_done(only.load, self.order.load)
        {
            *only = latest;
            return;
        }
        arrivals.retain_mut(|arrival| {
            if self.order.is_load_done(arrival.load, self.order.load)
                && self.order.is_load_done(arrival.load, self.order.store)
            {
                return false;
            }
            let shared = arrival.columns & piece.columns;
            if shared != 0 && arrival.load != number && !self.order.is_load_done(arrival.load, self.order.load) {
                let earlier = &self.loads[slot(arrival.load)];
                let kind = Kind::OverlappingLoads(self.doubts.name(piece.row));
                let cause = Hazard { kind, first: earlier.site, second: load.site };
                match (earlier.to.address.accumulates(), load.to.address.accumulates()) {
                    // Sums commute, and so do writes of the same values.
                    (true, true) => {}
                    (false, false) if arrival.origin == origin && earlier.converts_like(load) => {}
                    (false, true) => self.findings.add(cause),
                    (_, false) => self.doubts.add(piece.row, Doubt { columns: shared, cause }),
                }
            }
            arrival.columns &= !shared;
            arrival.columns != 0
        });
        arrivals.push(latest);
    }

    /// Checks a write to main memory against the loads that may not have finished at `clock`.
    #[inline]
    pub(super) fn overwrite(&mut self, site: Site, bytes: Range<u64>, clock: Clock) {
        for number in self.order.open.start..self.loaded.bound(bytes.clone()) {
            let load = &self.loads[slot(number)];
            if common(&load.hull, &bytes).is_empty() || self.order.is_load_done(number, clock) {
                continue;
            }
            load.for_each_piece(self.dim, |piece| {
                let shared = common(&piece.bytes, &bytes);
                if shared.is_empty() {
                    return;
                }
                let cause = Hazard { kind: Kind::WriteAfterRead(shared.start), first: load.site, second: site };
                if self.order.is_load_awaited(number) {
                    return self.findings.add(cause);
                }
                // Nothing has used the load yet, and perhaps nothing will.
                let arrival =
                    self.arrivals.get(piece.row).and_then(|row| row.iter().find(|arrival| arrival.load == number));
                let columns = load.columns_from(&piece, shared) & arrival.map_or(0, |arrival| arrival.columns);
                self.doubts.add(piece.row, Doubt { columns, cause });
            });
        }
    }
}
