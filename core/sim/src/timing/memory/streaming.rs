//! An L2 that need not hold what the L1s do, and its DRAM. Misses overlap, and each link serves them in order.

use super::cache::{Cache, L1, Line, Permission};
use super::{Request, Traffic, beats};
use crate::timing::{LINE_BYTES, Timing, line_of};

const KIB: usize = 512;
const WAYS: usize = 16;
/// Cycles in which the L2 sends a line, and in which it takes one.
const SEND_CYCLES: u64 = 15;
const TAKE_CYCLES: u64 = 7;
/// Cycles in which DRAM reads a line, in which it writes one, and in which it writes one of the first after a read.
pub(crate) const DRAM_LINE_CYCLES: u64 = 16;
const DRAM_WRITE_CYCLES: u64 = 14;
const DRAM_TURNED_WRITE_CYCLES: u64 = 22;
const TURNED_WRITES: u32 = 16;
/// From a request to its answer, on a hit.
const LATENCY: u64 = 30;
/// The lines that can wait for each link.
const QUEUED_LINES: u64 = 16;

pub(super) struct Streaming {
    pub traffic: Traffic,
    tags: Cache<WAYS>,
    /// When the L2 can next send a line, and take one.
    send_free: u64,
    take_free: u64,
    dram_free: u64,
    writes_since_read: u32,
    dram_latency: u64,
}

impl Streaming {
    pub fn new(timing: Timing) -> Self {
        let dram_latency = timing.memory_latency.into();
        Self {
            traffic: Traffic::default(),
            tags: Cache::new(KIB),
            send_free: 0,
            take_free: 0,
            dram_free: 0,
            writes_since_read: 0,
            dram_latency,
        }
    }

    pub fn serve_unit(&mut self, l1: &mut L1, request: Request, address: u64, bytes: u64, now: u64) -> u64 {
        let (line, writes) = (line_of(address), request == Request::Write);
        if l1.restrict(line, if writes { Permission::None } else { Permission::Shared }) == Permission::Dirty {
            self.write_back(line, now);
            // Answers leave in order, so all wait for that line.
            reserve(&mut self.send_free, now, TAKE_CYCLES);
        }
        let (link, cycles) =
            if writes { (&mut self.take_free, TAKE_CYCLES) } else { (&mut self.send_free, SEND_CYCLES) };
        let mut ready = reserve(link, now, (cycles * beats(bytes)).div_ceil(beats(LINE_BYTES)));
        if !(writes && bytes == LINE_BYTES) {
            ready = ready.max(self.obtain(line, now));
        }
        if writes {
            self.overwrite(line, now);
            ready = ready.max(self.room_at());
        }
        ready + LATENCY
    }

    #[inline]
    pub fn serve_core(&mut self, request: Request, line: u32, bytes: u64, now: u64) -> u64 {
        match (request, bytes) {
            (Request::Prefetch, _) => self.obtain(line, now),
            (_, 0) => now,
            _ => reserve(&mut self.send_free, now, SEND_CYCLES).max(self.obtain(line, now)) + LATENCY,
        }
    }

    pub fn write_back(&mut self, line: u32, now: u64) -> u64 {
        reserve(&mut self.take_free, now, TAKE_CYCLES);
        self.overwrite(line, now);
        now
    }

    pub fn room_at(&self) -> u64 {
        let room_at = |free: u64, cycles| free.saturating_sub(QUEUED_LINES * cycles);
        room_at(self.take_free, TAKE_CYCLES).max(room_at(self.dram_free, DRAM_LINE_CYCLES))
    }

    /// Returns when a line is in the L2.
    fn obtain(&mut self, number: u32, now: u64) -> u64 {
        if let Some(line) = self.tags.find(number) {
            return line.arrival;
        }
        self.traffic.read += LINE_BYTES;
        let arrival = self.take_dram(false, now) + self.dram_latency;
        self.install(number, Line { arrival, ..Line::new(Permission::Exclusive) }, now);
        arrival
    }

    fn overwrite(&mut self, number: u32, now: u64) {
        match self.tags.find(number) {
            Some(line) => line.permission = Permission::Dirty,
            None => self.install(number, Line::new(Permission::Dirty), now),
        }
    }

    fn install(&mut self, number: u32, line: Line, now: u64) {
        if self.tags.replace_oldest(number, line).is_some() {
            self.traffic.written += LINE_BYTES;
            self.take_dram(true, now);
        }
    }

    fn take_dram(&mut self, writes: bool, now: u64) -> u64 {
        self.writes_since_read = if writes { self.writes_since_read.saturating_add(1) } else { 0 };
        let cycles = match self.writes_since_read {
            0 => DRAM_LINE_CYCLES,
            1..=TURNED_WRITES => DRAM_TURNED_WRITE_CYCLES,
            _ => DRAM_WRITE_CYCLES,
        };
        reserve(&mut self.dram_free, now, cycles)
    }
}

/// Takes a link for `cycles`, and returns the first of them.
fn reserve(free: &mut u64, now: u64, cycles: u64) -> u64 {
    *free = now.max(*free) + cycles;
    *free - cycles
}
