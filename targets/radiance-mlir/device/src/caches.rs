//! When a line of global memory arrives. All levels are modelled with the L0's lines.

use crate::latency::{self, MISSES_IN_FLIGHT};
use merlin_radiance_hardware::{CORES, LINE_BYTES};

pub struct Caches {
    code: [Cache; CORES],
    data: [Cache; CORES],
    l1: Cache,
    l2: Cache,
    /// When each of a core's misses of data is over.
    misses: [[u64; MISSES_IN_FLIGHT]; CORES],
    pub dram_bytes: u64,
}

/// Each set has its lines from the latest used, and when they arrived.
struct Cache {
    ways: usize,
    lines: Vec<(u32, u64)>,
}

impl Cache {
    const EMPTY: (u32, u64) = (u32::MAX, 0);

    fn new(kib: usize, ways: usize) -> Self {
        Self { ways, lines: vec![Self::EMPTY; (kib << 10) / LINE_BYTES] }
    }

    #[inline]
    fn arrival(&mut self, line: u32, fetch: impl FnOnce() -> u64) -> u64 {
        let first = (line as usize * self.ways) & (self.lines.len() - 1);
        let set = &mut self.lines[first..first + self.ways];
        match set.iter().position(|held| held.0 == line) {
            Some(0) => {}
            Some(way) => set[..=way].rotate_right(1),
            None => {
                set.rotate_right(1);
                set[0] = (line, fetch());
            }
        }
        set[0].1
    }
}

impl Default for Caches {
    fn default() -> Self {
        let [code, data] = [16, 4].map(|kib| std::array::from_fn(|_| Cache::new(kib, 1)));
        Self { code, data, l1: Cache::new(64, 4), l2: Cache::new(512, 8), misses: Default::default(), dram_bytes: 0 }
    }
}

impl Caches {
    #[inline]
    pub fn fetch(&mut self, core: usize, address: u32, now: u64) -> u64 {
        let (Self { code, l1, l2, dram_bytes, .. }, line) = (self, address / LINE_BYTES as u32);
        code[core].arrival(line, || beyond(l1, l2, dram_bytes, line, now)).max(now)
    }

    /// When the core may go on, and when it has the line. A store that misses fetches its line too.
    pub fn access(&mut self, core: usize, line: u32, now: u64) -> [u64; 2] {
        let (Self { data, l1, l2, misses, dram_bytes, .. }, mut accepted) = (self, now);
        let arrival = data[core].arrival(line, || {
            let slot = misses[core].iter_mut().min().expect("a core has slots");
            accepted = now.max(*slot);
            *slot = beyond(l1, l2, dram_bytes, line, accepted);
            *slot
        });
        [accepted, arrival.max(now + latency::NEAR)]
    }

    /// Empties a core's L0, and says when its last miss is over.
    pub fn drain(&mut self, core: usize) -> u64 {
        self.data[core].lines.fill(Cache::EMPTY);
        self.misses[core].into_iter().max().unwrap_or(0)
    }
}

fn beyond(l1: &mut Cache, l2: &mut Cache, dram_bytes: &mut u64, line: u32, now: u64) -> u64 {
    let from_dram = || {
        *dram_bytes += LINE_BYTES as u64;
        now + latency::DRAM
    };
    l1.arrival(line, || l2.arrival(line, from_dram).max(now + latency::L2)).max(now + latency::L1)
}
