//! The store engine. One half reads local rows into a pipeline that scales them; the other writes them to memory.
//!
//! A store completes, and frees its rows, when its last row has been read. Only a fence waits for memory.

use super::cycles::{History, NEVER, Pool};
use super::dma::{self, Request};
use super::job::{Bank, Work};
use super::station::Station;
use super::{Shared, Unit};
use crate::Class;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::MemorySystem;
use std::collections::VecDeque;

/// The scaler is a pipeline of 8 stages, but the queue beside it tracks only 5 pieces: hence 1.6 cycles a row.
const SCALER_LATENCY: u64 = 8;
const TRACKED_PIECES: usize = 5;
/// Pieces that wait between an accumulator bank and the scaler, and the cycles that they need.
const WAITING_PIECES: usize = 3;
const TO_SCALER: u64 = 2;
const SCRATCHPAD_LATENCY: u64 = 5;

/// One local row on its way to the writer.
struct Piece {
    arrives: u64,
    is_from_accumulator: bool,
    /// The last piece of a row carries the place of that row in memory; `bytes` is 0 in the others.
    address: u64,
    bytes: u32,
    /// The last piece of a store carries its class and its start.
    ends: Option<(Class, u64)>,
}

pub(super) struct Storer {
    dma_bytes: usize,
    /// Whether a store may begin before the previous one has completed.
    overlaps: bool,
    controller_free: u64,
    start: u64,
    row: u32,
    piece: u32,
    next_read: u64,

    pieces: VecDeque<Piece>,
    /// When the writer took the latest pieces.
    taken: History,
    /// The last piece of a row, while some of its bytes have no request.
    writing: Option<Piece>,
    writer_free: u64,
    tags: Pool,
    pub last_acknowledged: u64,
}

impl Storer {
    pub fn new(hardware: &Hardware) -> Self {
        Self {
            dma_bytes: hardware.dma_bytes,
            overlaps: dma::commands_in_flight(hardware) > 1,
            controller_free: 0,
            start: 0,
            row: 0,
            piece: 0,
            next_read: 0,
            pieces: VecDeque::new(),
            taken: History::default(),
            writing: None,
            writer_free: 0,
            tags: Pool::new(dma::REQUESTS_IN_FLIGHT),
            last_acknowledged: 0,
        }
    }

    pub fn read_due(&self, station: &Station) -> u64 {
        let Some(next) = station.queued(Unit::Store, 0) else { return NEVER };
        let seen = next.arrives.max(self.controller_free);
        let Work::Store(store) = &next.job.work else { return seen };
        let capacity = match store.transfer.bank {
            Bank::Scratchpad(_) => TRACKED_PIECES + 1,
            Bank::Accumulator(_) => TRACKED_PIECES + WAITING_PIECES,
        };
        match capacity.saturating_sub(self.pieces.len()) {
            0 => NEVER,
            room => (seen + 1).max(self.next_read).max(self.taken.ago(room) + 1),
        }
    }

    pub fn read(&mut self, now: u64, shared: &mut Shared) {
        let Some(next) = shared.station.queued(Unit::Store, 0) else { return };
        let Work::Store(store) = next.job.work else {
            self.controller_free = now + 1;
            return shared.station.pop(Unit::Store, now);
        };
        let transfer = store.transfer;
        self.next_read = shared.banks.readable(transfer.bank, now);
        if self.next_read > now {
            return;
        }
        self.next_read = now + 1;
        if (self.row, self.piece) == (0, 0) {
            self.start = next.arrives.max(self.controller_free);
        }
        let is_from_accumulator = matches!(transfer.bank, Bank::Accumulator(_));
        let arrives = now + if is_from_accumulator { TO_SCALER + SCALER_LATENCY } else { SCRATCHPAD_LATENCY };
        let mut piece = Piece { arrives, is_from_accumulator, address: 0, bytes: 0, ends: None };
        self.piece += 1;
        if self.piece == store.pieces {
            let row = self.row / store.run * store.pitch + self.row % store.run;
            piece.address = transfer.address.wrapping_add(transfer.stride.wrapping_mul(row.into()));
            piece.bytes = if store.reaches_memory { transfer.row_bytes } else { 0 };
            (self.row, self.piece) = (self.row + 1, 0);
        }
        if self.row == transfer.rows {
            self.row = 0;
            piece.ends = Some((next.job.class, self.start));
            let handed_over = (now - 1).max(self.start + 1);
            self.controller_free = if self.overlaps { handed_over + 1 } else { now + 2 };
            shared.station.complete(Unit::Store, next.entry, now + 1);
            shared.station.pop(Unit::Store, handed_over);
        }
        self.pieces.push_back(piece);
    }

    pub fn write_due(&self) -> u64 {
        if self.writing.is_some() {
            return if self.tags.next_free() == NEVER {
                NEVER
            } else {
                self.writer_free.max(self.tags.next_free().saturating_sub(1))
            };
        }
        let Some(piece) = self.pieces.front() else { return NEVER };
        let scaled = if piece.is_from_accumulator { self.taken.ago(TRACKED_PIECES) + SCALER_LATENCY } else { 0 };
        piece.arrives.max(scaled).max(self.writer_free)
    }

    /// Takes the next piece, or makes one request for the row in hand.
    pub fn write(&mut self, now: u64, shared: &mut Shared, system: &mut MemorySystem) {
        let Some(mut piece) = self.writing.take().or_else(|| self.pieces.pop_front().inspect(|_| self.taken.push(now)))
        else {
            return;
        };
        let mut last_beat = now;
        if piece.bytes > 0 && self.tags.next_free() <= now + 1 {
            let request = Request::covering(piece.address, piece.bytes, self.dma_bytes);
            let ticket = dma::FIRST_STORE_TICKET + self.tags.take(NEVER);
            system.post_write(piece.address, request.wanted.into(), now + 1 + dma::TO_BUS, ticket);
            (piece.address, piece.bytes) =
                (piece.address.wrapping_add(request.wanted.into()), piece.bytes - request.wanted);
            last_beat += request.beats();
        }
        if piece.bytes > 0 {
            (self.writing, self.writer_free) = (Some(piece), last_beat);
            return;
        }
        self.writer_free = last_beat.max(now + 1);
        if let Some((class, start)) = piece.ends {
            shared.activity.record(Unit::Store, class, start, last_beat + 1);
        }
    }

    pub fn acknowledge(&mut self, tag: usize, cycle: u64) {
        self.tags.release(tag, cycle + dma::FROM_BUS + 1);
        self.last_acknowledged = self.last_acknowledged.max(cycle + dma::FROM_BUS);
    }
}
