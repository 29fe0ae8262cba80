//! The load engine. One half asks memory for rows; the other writes the answers to local memory as they arrive.

use super::cycles::{History, NEVER, Pool};
use super::dma::{self, BEAT_BYTES, Request};
use super::job::{Load, Work};
use super::station::Station;
use super::{Shared, Unit};
use crate::Class;
use merlin_gemmini_hardware::Hardware;
use merlin_sim::MemorySystem;
use std::collections::VecDeque;

/// Rows that the controller can hand over ahead of their requests.
const ROW_QUEUE: usize = 5;
/// A scale other than 1 goes through this many multipliers, of this latency.
const MULTIPLIERS: u32 = 4;
const MULTIPLIER_LATENCY: u64 = 5;
/// Pieces that the scaling unit holds.
const SCALER_ENTRIES: usize = 3;

/// A load that has begun.
#[derive(Clone, Copy)]
struct Command {
    load: Load,
    class: Class,
    entry: usize,
    start: u64,
    /// The bytes that are not yet in local memory.
    missing: u32,
}

/// How far the requests for a command have come.
#[derive(Clone, Copy)]
struct Cursor {
    command: usize,
    row: u32,
    offset: u32,
}

/// A request that memory has been asked.
#[derive(Clone, Copy)]
struct Answer {
    command: usize,
    tag: usize,
    request: Request,
    first_beat: u64,
    /// Where in the row of the command its bytes go.
    offset: u32,
}

pub(super) struct Loader {
    dma_bytes: usize,
    scaled_piece_cycles: u64,
    commands: Vec<Option<Command>>,
    trackers: Pool,
    tags: Pool,

    cursor: Option<Cursor>,
    controller_free: u64,
    /// When the latest rows left the queue for the requester.
    rows_taken: History,
    last_request: u64,
    next_request: u64,

    /// By tag, those that memory has yet to time.
    asked: [Option<Answer>; dma::REQUESTS_IN_FLIGHT],
    /// In order of arrival. The first is being unpacked.
    answers: VecDeque<Answer>,
    /// Of the first answer: the bytes that are written, and the copies of the next piece.
    unpacked: u32,
    copied: u32,
    unpacker_free: u64,
    last_piece: u64,
    writes: History,
    bank_free: u64,
}

impl Loader {
    pub fn new(hardware: &Hardware) -> Self {
        let commands = dma::commands_in_flight(hardware);
        Self {
            dma_bytes: hardware.dma_bytes,
            scaled_piece_cycles: (hardware.dim as u32).div_ceil(MULTIPLIERS).into(),
            commands: vec![None; commands],
            trackers: Pool::new(commands),
            tags: Pool::new(dma::REQUESTS_IN_FLIGHT),
            cursor: None,
            controller_free: 0,
            rows_taken: History::default(),
            last_request: 0,
            next_request: 0,
            asked: [None; dma::REQUESTS_IN_FLIGHT],
            answers: VecDeque::new(),
            unpacked: 0,
            copied: 0,
            unpacker_free: 0,
            last_piece: 0,
            writes: History::default(),
            bank_free: 0,
        }
    }

    pub fn request_due(&self, station: &Station) -> u64 {
        if self.cursor.is_some() {
            return self.next_request.max(self.tags.next_free());
        }
        match station.queued(Unit::Load, 0) {
            None => NEVER,
            Some(next) if matches!(next.job.work, Work::Configure) => next.arrives.max(self.controller_free),
            Some(next) => next.arrives.max(self.controller_free).max(self.trackers.next_free()),
        }
    }

    pub fn request(&mut self, now: u64, shared: &mut Shared, system: &mut MemorySystem) {
        let Some(mut cursor) = self.cursor else { return self.begin(now, shared) };
        let Some(Command { load, start, .. }) = self.commands[cursor.command] else { return };
        let transfer = load.transfer;
        let is_fill = transfer.address == 0;
        let left = transfer.row_bytes - cursor.offset;
        if is_fill {
            let cycle = shared.banks.writable(transfer.bank, now + 1);
            if cycle > now + 1 {
                self.next_request = cycle - 1;
                return;
            }
            (0..load.copies).for_each(|_| shared.banks.load_row(transfer.bank));
            let bytes = left.min(transfer.piece_bytes);
            cursor.offset += bytes;
            self.last_request = now + u64::from(load.copies) - 1;
            self.deliver(cursor.command, bytes, self.last_request + 1, shared);
        } else if now + dma::TO_BUS < system.bus_free_at() {
            self.next_request = system.bus_free_at() - dma::TO_BUS;
            return;
        } else {
            let row = transfer.address.wrapping_add(transfer.stride.wrapping_mul(cursor.row.into()));
            let request = Request::covering(row.wrapping_add(cursor.offset.into()), left, self.dma_bytes);
            let (command, offset, tag) = (cursor.command, cursor.offset, self.tags.take(NEVER));
            system.post_read(request.address, request.size.into(), now + dma::TO_BUS, tag);
            self.asked[tag] = Some(Answer { command, tag, request, first_beat: NEVER, offset });
            cursor.offset += request.wanted;
            self.last_request = now;
        }
        self.next_request = self.last_request + 1;
        if cursor.offset == transfer.row_bytes {
            (cursor.row, cursor.offset) = (cursor.row + 1, 0);
            self.rows_taken.push(self.last_request);
        }
        self.cursor = (cursor.row < transfer.rows).then_some(cursor);
        if self.cursor.is_none() {
            // The controller moved on as soon as it had handed over the last row.
            let had_room = self.rows_taken.ago(if is_fill { 2 } else { ROW_QUEUE + 2 });
            let end = had_room.max(start + u64::from(transfer.rows.max(2)) - 1);
            self.controller_free = end + 1;
            shared.station.pop(Unit::Load, end);
        }
    }

    fn begin(&mut self, now: u64, shared: &mut Shared) {
        let Some(&next) = shared.station.queued(Unit::Load, 0) else { return };
        let Work::Load(load) = next.job.work else {
            self.controller_free = now + 1;
            return shared.station.pop(Unit::Load, now);
        };
        let command = self.trackers.take(NEVER);
        let missing = load.transfer.rows * load.transfer.row_bytes;
        self.commands[command] = Some(Command { load, class: next.job.class, entry: next.entry, start: now, missing });
        self.cursor = Some(Cursor { command, row: 0, offset: 0 });
        self.next_request = self.next_request.max(now + if load.transfer.address == 0 { 1 } else { 2 });
    }

    /// Hits overtake misses, but not the answer that is being unpacked.
    pub fn receive(&mut self, tag: usize, last_beat: u64) {
        let Some(mut answer) = self.asked[tag].take() else { return };
        answer.first_beat = last_beat + dma::FROM_BUS + 1 - answer.request.beats();
        let later = self.answers.iter().rev().take_while(|other| other.first_beat > answer.first_beat).count();
        let is_unpacking = self.unpacked > 0 || self.copied > 0;
        self.answers.insert((self.answers.len() - later).max(is_unpacking.into()), answer);
    }

    pub fn write_due(&self) -> u64 {
        let Some(answer) = self.answers.front() else { return NEVER };
        answer.first_beat.max(self.unpacker_free).max(self.last_piece).max(self.bank_free)
    }

    /// Writes one piece of the first answer to one local row.
    pub fn write(&mut self, shared: &mut Shared) {
        let Some(&Answer { command, tag, request, first_beat, offset }) = self.answers.front() else { return };
        let Some(Command { load, .. }) = self.commands[command] else { return };
        let Load { transfer, copies, is_scaled, is_int32, .. } = load;
        let first_beat = first_beat.max(self.unpacker_free);

        // A piece leaves the unpacker when it has a local row's worth of bytes or all there are, and the scaler has room.
        let needed = (self.unpacked + transfer.piece_bytes).min(request.wanted);
        let has_bytes = first_beat + u64::from((request.skipped + needed).div_ceil(BEAT_BYTES));
        let has_room = self.writes.ago(if is_int32 { 1 } else { SCALER_ENTRIES + 2 });
        let piece = has_bytes.max(self.last_piece + 1).max(has_room);
        let (latency, interval) = match (is_int32, is_scaled) {
            (true, _) => (1, 1),
            (false, false) => (3, 1),
            (false, true) => (3 + MULTIPLIER_LATENCY + self.scaled_piece_cycles, self.scaled_piece_cycles),
        };
        let earliest = (piece + latency).max(self.writes.ago(1) + interval).max(self.bank_free);
        let written = shared.banks.writable(transfer.bank, earliest);
        if written > earliest {
            // By then the array may have claimed the bank again.
            self.bank_free = written;
            return;
        }
        shared.banks.load_row(transfer.bank);
        self.writes.push(written);
        self.last_piece = piece;

        self.copied += 1;
        if self.copied < copies {
            return;
        }
        let position = (offset + self.unpacked) % transfer.piece_bytes;
        self.unpacked = (self.unpacked + transfer.piece_bytes - position).min(request.wanted);
        self.copied = 0;
        if self.unpacked == request.wanted {
            self.answers.pop_front();
            self.unpacked = 0;
            let received = first_beat + request.beats();
            self.tags.release(tag, received);
            // The unpacker takes the next answer as the last piece leaves, but loses a cycle if unwanted beats follow.
            let emptied = if copies == 1 { piece } else { has_bytes };
            self.unpacker_free = if emptied < received { received + 1 } else { emptied };
            self.deliver(command, request.wanted, written, shared);
        }
    }

    fn deliver(&mut self, index: usize, bytes: u32, cycle: u64, shared: &mut Shared) {
        let Some(command) = &mut self.commands[index] else { return };
        command.missing -= bytes;
        if command.missing == 0 {
            shared.station.complete(Unit::Load, command.entry, cycle + 1);
            shared.activity.record(Unit::Load, command.class, command.start, cycle + 1);
            self.trackers.release(index, cycle + 2);
        }
    }
}
