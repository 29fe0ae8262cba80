//! The caches and DRAM, which tell when an access completes. The bytes themselves live in [`crate::Memory`].

use super::Timing;
use std::collections::HashSet;

pub const LINE_BYTES: u64 = 64;

/// Bytes that have crossed the DRAM bus since reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    pub read: u64,
    pub written: u64,
}

/// Requests may come slightly out of time order. Each stays within one line, and its cycle is the one at which
/// its first beat is offered to the 16-byte system bus. The bus's occupancy is modelled here, not by the caller.
pub struct MemorySystem {
    latency: u64,
    lines: HashSet<u64>,
    bus: u64,
    traffic: Traffic,
}

impl MemorySystem {
    pub fn new(timing: Timing) -> Self {
        Self { latency: timing.memory_latency.into(), lines: HashSet::new(), bus: 0, traffic: Traffic::default() }
    }

    /// Returns the cycle at which the last beat of the data arrives.
    pub fn read(&mut self, address: u64, bytes: u64, cycle: u64) -> u64 {
        let missed = self.lines.insert(address / LINE_BYTES);
        self.traffic.read += if missed { LINE_BYTES } else { 0 };
        self.bus = self.bus.max(cycle + 8 + if missed { self.latency + 8 } else { 0 }) + bytes.div_ceil(16);
        self.bus
    }

    /// Returns the cycle at which the acknowledgement arrives. A whole line needs no fetch.
    pub fn write(&mut self, address: u64, bytes: u64, cycle: u64) -> u64 {
        if bytes == LINE_BYTES {
            self.lines.insert(address / LINE_BYTES);
        }
        self.read(address, bytes, cycle)
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic
    }
}
