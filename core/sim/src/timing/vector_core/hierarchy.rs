//! The caches and DRAM, which tell when a line arrives. Misses overlap, and each link serves them in order.

use super::cache::{Cache, Line};
use super::prefetch::{Advance, Prefetcher};
use crate::timing::{LINE_BYTES, Traffic};

/// Cycles for which a line takes the link to the L2, and the one to DRAM, in either direction.
const L2_LINE_CYCLES: u64 = 4;
pub(super) const DRAM_LINE_CYCLES: u64 = 16;
/// What a miss in an L1 adds.
const L2_LATENCY: u64 = 30;
/// The strides by which a stream's lines enter the L1 ahead of the loads. Further ones wait in the L2.
const L1_LEAD: u32 = 4;
/// A store that misses goes on while no more than this many lines wait for a link.
const QUEUED_LINES: u64 = 16;
const STORE_STREAMS: usize = 8;

/// 32 KiB and 512 KiB.
type L1 = Cache<128, 4>;
type L2 = Cache<512, 16>;

pub(super) struct Hierarchy {
    pub traffic: Traffic,
    code: L1,
    data: L1,
    l2: L2,
    prefetcher: Prefetcher,
    /// The lines after those that stores missed last, the latest first.
    store_streams: [u32; STORE_STREAMS],
    l2_free: u64,
    dram_free: u64,
    dram_latency: u64,
}

impl Hierarchy {
    pub fn new(dram_latency: u32) -> Self {
        Self {
            traffic: Traffic::default(),
            code: L1::new(),
            data: L1::new(),
            l2: L2::new(),
            prefetcher: Prefetcher::default(),
            store_streams: [0; STORE_STREAMS],
            l2_free: 0,
            dram_free: 0,
            dram_latency: dram_latency.into(),
        }
    }

    /// Returns when a line of code is there. The one after it is fetched too.
    #[inline(always)]
    pub fn fetch(&mut self, number: u32, now: u64) -> u64 {
        match self.code.find(number) {
            Some(line) if !line.is_prefetched => line.arrival,
            _ => self.fetch_new(number, now),
        }
    }

    /// Returns when a line that is loaded from `now` is there, which may be long ago.
    #[inline(always)]
    pub fn load(&mut self, number: u32, now: u64) -> u64 {
        match self.data.find(number) {
            Some(line) if !line.is_prefetched => line.arrival,
            _ => self.load_new(number, now),
        }
    }

    /// Returns when a store to a line, or to all of it, can go on. It never waits for the line's old contents.
    #[inline(always)]
    pub fn store(&mut self, number: u32, is_whole: bool, now: u64) -> u64 {
        match self.data.find(number) {
            Some(line) => {
                line.is_dirty = true;
                now
            }
            None => self.store_new(number, is_whole, now),
        }
    }

    #[inline(never)]
    fn fetch_new(&mut self, number: u32, now: u64) -> u64 {
        for number in [number, number + 1] {
            if self.code.find(number).is_none() {
                let arrival = self.read_l2(number, now);
                self.code.insert(number, Line { arrival, is_dirty: false, is_prefetched: true });
            }
        }
        self.code.find(number).map_or(now, claim)
    }

    #[inline(never)]
    fn load_new(&mut self, number: u32, now: u64) -> u64 {
        let arrival = self.data.find(number).map(claim).unwrap_or_else(|| self.fill(number, false, now));
        if let Some(Advance { stride, requested, lead }) = self.prefetcher.observe(number) {
            let ahead = |strides: u32| number.wrapping_add_signed(stride * strides as i32);
            for next in (1..=lead.min(L1_LEAD)).map(ahead) {
                if self.data.find(next).is_none() {
                    self.fill(next, true, now);
                }
            }
            for next in (requested.max(L1_LEAD) + 1..=lead).map(ahead) {
                self.obtain(next, now);
            }
        }
        arrival
    }

    #[inline(never)]
    fn store_new(&mut self, number: u32, is_whole: bool, now: u64) -> u64 {
        // Stores that run through memory are taken to fill their lines, however narrow each is.
        let stream = self.store_streams.iter().position(|&next| next == number);
        self.store_streams[..=stream.unwrap_or(STORE_STREAMS - 1)].rotate_right(1);
        self.store_streams[0] = number.wrapping_add(1);
        let arrival = if is_whole || stream.is_some() { now } else { self.read_l2(number, now) };
        self.install(number, Line { arrival, is_dirty: true, is_prefetched: false }, now);
        let has_room = |free: u64, cycles| free.saturating_sub(QUEUED_LINES * cycles);
        now.max(has_room(self.l2_free, L2_LINE_CYCLES)).max(has_room(self.dram_free, DRAM_LINE_CYCLES))
    }

    /// Brings a line into the data cache, and returns when it arrives.
    fn fill(&mut self, number: u32, is_prefetched: bool, now: u64) -> u64 {
        let arrival = self.read_l2(number, now);
        self.install(number, Line { arrival, is_dirty: false, is_prefetched }, now);
        arrival
    }

    fn install(&mut self, number: u32, line: Line, now: u64) {
        let Some(victim) = self.data.insert(number, line) else { return };
        reserve(&mut self.l2_free, now, L2_LINE_CYCLES);
        match self.l2.find(victim) {
            Some(line) => line.is_dirty = true,
            None => self.install_in_l2(victim, Line { is_dirty: true, ..Line::default() }, now),
        }
    }

    /// Returns when a line that is asked for `now` reaches an L1.
    fn read_l2(&mut self, number: u32, now: u64) -> u64 {
        reserve(&mut self.l2_free, now, L2_LINE_CYCLES).max(self.obtain(number, now)) + L2_LATENCY
    }

    /// Returns when a line is in the L2.
    fn obtain(&mut self, number: u32, now: u64) -> u64 {
        if let Some(line) = self.l2.find(number) {
            return line.arrival;
        }
        self.traffic.read += LINE_BYTES;
        let arrival = reserve(&mut self.dram_free, now, DRAM_LINE_CYCLES) + self.dram_latency;
        self.install_in_l2(number, Line { arrival, ..Line::default() }, now);
        arrival
    }

    fn install_in_l2(&mut self, number: u32, line: Line, now: u64) {
        if self.l2.insert(number, line).is_some() {
            self.traffic.written += LINE_BYTES;
            reserve(&mut self.dram_free, now, DRAM_LINE_CYCLES);
        }
    }
}

/// Notes the first use of a prefetched line, and returns when it arrives.
fn claim(line: &mut Line) -> u64 {
    line.is_prefetched = false;
    line.arrival
}

/// Takes a link for `cycles`, and returns the first of them.
fn reserve(free: &mut u64, now: u64, cycles: u64) -> u64 {
    *free = now.max(*free) + cycles;
    *free - cycles
}
