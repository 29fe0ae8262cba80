//! The core's way to memory: first-level caches whose misses overlap, and the prefetcher.

use super::prefetch::{Advance, Prefetcher};
use crate::timing::LINE_BYTES;
use crate::timing::memory::{L1, Line, MemorySystem, Permission, Request};
use crate::{Clock, Coprocessor};

const L1_KIB: usize = 32;
/// The strides by which a stream's lines enter the L1 ahead of the loads. Further ones wait in the L2.
const L1_LEAD: u32 = 4;
const STORE_STREAMS: usize = 8;

pub(crate) struct Caches {
    pub system: MemorySystem,
    code: L1,
    prefetcher: Option<Prefetcher>,
    /// The lines after those that stores missed last, the latest first.
    store_streams: [u32; STORE_STREAMS],
}

impl Caches {
    pub fn new(system: MemorySystem, prefetches: bool) -> Self {
        Self {
            system: system.under(L1_KIB),
            code: L1::new(L1_KIB),
            prefetcher: prefetches.then(Prefetcher::default),
            store_streams: [0; STORE_STREAMS],
        }
    }

    /// Returns when a line of code is there. The one after it is fetched too.
    #[inline(always)]
    pub fn fetch(&mut self, number: u32, now: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        match self.code.find(number) {
            Some(line) if !line.is_prefetched => line.arrival,
            _ => self.fetch_new(number, now, coprocessor),
        }
    }

    /// Returns when a line that is loaded from `now` is there, which may be long ago.
    #[inline(always)]
    pub fn load(&mut self, number: u32, now: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        match self.system.data_cache.find(number) {
            Some(line) if !line.is_prefetched => line.arrival,
            _ => self.load_new(number, now, coprocessor),
        }
    }

    /// Returns when a store to a line, or to all of it, can go on. It never waits for the line's old contents.
    #[inline(always)]
    pub fn store(&mut self, number: u32, is_whole: bool, now: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        match self.system.data_cache.find(number) {
            Some(line) if line.permission >= Permission::Exclusive => {
                line.permission = Permission::Dirty;
                now
            }
            _ => self.store_new(number, is_whole, now, coprocessor),
        }
    }

    #[inline(never)]
    fn fetch_new(&mut self, number: u32, now: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        coprocessor.catch_up(Clock { now, system: &mut self.system });
        for number in [number, number + 1] {
            if self.code.find(number).is_none() {
                let arrival = self.system.serve_core(Request::Read, number, LINE_BYTES, now);
                self.code.replace_oldest(number, Line { arrival, permission: Permission::Shared, is_prefetched: true });
            }
        }
        self.code.find(number).map_or(now, claim)
    }

    #[inline(never)]
    fn load_new(&mut self, number: u32, now: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        coprocessor.catch_up(Clock { now, system: &mut self.system });
        let line = Line::new(Permission::Exclusive);
        let arrival = self.system.data_cache.find(number).map(claim);
        let arrival = arrival.unwrap_or_else(|| self.fill(number, line, LINE_BYTES, now));
        if let Some(Advance { stride, requested, lead }) = self.prefetcher.as_mut().and_then(|it| it.observe(number)) {
            let ahead = |strides: u32| number.wrapping_add_signed(stride * strides as i32);
            for next in (1..=lead.min(L1_LEAD)).map(ahead) {
                if self.system.data_cache.find(next).is_none() {
                    self.fill(next, Line { is_prefetched: true, ..line }, LINE_BYTES, now);
                }
            }
            for next in (requested.max(L1_LEAD) + 1..=lead).map(ahead) {
                self.system.serve_core(Request::Prefetch, next, 0, now);
            }
        }
        arrival
    }

    #[inline(never)]
    fn store_new(&mut self, number: u32, is_whole: bool, now: u64, coprocessor: &mut dyn Coprocessor) -> u64 {
        coprocessor.catch_up(Clock { now, system: &mut self.system });
        // A line that the core shares with a unit is given up, and acquired again without its contents.
        let is_shared = self.system.data_cache.restrict(number, Permission::None) != Permission::None;
        // Stores that run through memory are taken to fill their lines, however narrow each is.
        let stream = self.store_streams.iter().position(|&next| next == number);
        self.store_streams[..=stream.unwrap_or(STORE_STREAMS - 1)].rotate_right(1);
        self.store_streams[0] = number.wrapping_add(1);
        let bytes = if is_shared || is_whole || stream.is_some() { 0 } else { LINE_BYTES };
        self.fill(number, Line::new(Permission::Dirty), bytes, now);
        now.max(self.system.room_at())
    }

    /// Brings a line into the data cache, with `bytes` of its contents, and returns when it arrives.
    #[inline(always)]
    fn fill(&mut self, number: u32, line: Line, bytes: u64, now: u64) -> u64 {
        let arrival = self.system.serve_core(Request::Acquire, number, bytes, now);
        if let Some(victim) = self.system.data_cache.replace_oldest(number, Line { arrival, ..line }) {
            self.system.write_back(victim, now);
        }
        arrival
    }
}

/// Notes the first use of a prefetched line, and returns when it arrives.
fn claim(line: &mut Line) -> u64 {
    line.is_prefetched = false;
    line.arrival
}
