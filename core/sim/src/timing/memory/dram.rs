//! The inclusive L2's port to DRAM: 64 bits each way, with a fixed latency.

use super::Traffic;
use super::calendar::Calendar;
use super::inclusive::MSHRS;
use crate::timing::{LINE_BYTES, Timing};

/// Cycles for which a line occupies the port.
pub(super) const LINE_BEATS: u64 = 8;
/// Clean evictions that can await their acknowledgement.
const QUEUED_EVICTIONS: usize = 4;
/// From a pause in the read data until the evictions that waited for it go on.
const RESUME: u64 = 4;
/// Cycles to read a dirty victim out of the L2.
const READ_OUT: u64 = 4;

pub(super) struct Dram {
    pub traffic: Traffic,
    latency: u64,
    /// Requests share the outward channel with written data.
    outward: Calendar,
    homeward: Calendar,
    /// Clean and dirty evictions that await their acknowledgement, and when the latest eviction left.
    unacknowledged: [usize; 2],
    evicted: u64,
    /// When the latest stall ended.
    resumed: u64,
}

impl Dram {
    pub fn new(timing: Timing) -> Self {
        let (outward, homeward, latency) = (Calendar::new(), Calendar::new(), timing.memory_latency.into());
        Self { traffic: Traffic::default(), latency, outward, homeward, unacknowledged: [0; 2], evicted: 0, resumed: 0 }
    }

    /// Reads a line, and returns the cycle of its first beat.
    pub fn read(&mut self, mut cycle: u64) -> u64 {
        // A read that slips past a stall only prolongs it, which comes to the same as waiting.
        if self.is_current(cycle) {
            cycle = cycle.max(self.resumed);
        }
        self.traffic.read += LINE_BYTES;
        self.homeward.reserve(self.outward.reserve(cycle, 1) + self.latency, LINE_BEATS)
    }

    /// Evicts a line. Returns when its successor can be requested, and when any write is complete.
    ///
    /// Even a clean line is announced, and the acknowledgement yields to read data. An unbroken stream of reads
    /// therefore stalls every few evictions, until it has drained.
    pub fn evict(&mut self, is_dirty: bool, mut cycle: u64) -> (u64, u64) {
        if self.is_current(cycle) {
            cycle = cycle.max(self.evicted);
            let [clean, dirty] = self.unacknowledged;
            // Writes go first and so bunch the reads, which closes any gap shorter than a line.
            let pause = self.homeward.first_free(self.evicted, if dirty > 0 { LINE_BEATS } else { 1 });
            if pause <= cycle {
                self.unacknowledged = [0; 2];
            } else if !is_dirty && clean == QUEUED_EVICTIONS || clean + dirty == MSHRS {
                cycle = pause + RESUME;
                (self.resumed, self.unacknowledged) = (cycle, [0; 2]);
            }
            self.unacknowledged[usize::from(is_dirty)] += 1;
            self.evicted = cycle;
        }
        if !is_dirty {
            return (cycle + 1, cycle);
        }
        self.traffic.written += LINE_BYTES;
        let sent = self.outward.reserve(cycle + READ_OUT, LINE_BEATS);
        (sent - READ_OUT + 1, sent + LINE_BEATS + self.latency)
    }

    /// A request from long before the latest eviction was simulated late, and does not queue behind it.
    fn is_current(&self, cycle: u64) -> bool {
        cycle + self.latency + 16 * LINE_BEATS >= self.evicted
    }
}
