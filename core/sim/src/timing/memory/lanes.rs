//! The L2's data array: a bank with one port for each beat of a line. Writes go first, and answers wait for them.

use super::calendar::Calendar;
use super::{BEAT_BYTES, beats};
use crate::timing::LINE_BYTES;
use std::ops::Range;

const LANES: usize = (LINE_BYTES / BEAT_BYTES) as usize;

/// In the cycles at which an answer that read the lane would leave.
pub(super) struct Lanes([Calendar; LANES]);

impl Lanes {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Calendar::new()))
    }

    /// Writes some lanes in turn from `cycle` on, each for `each` cycles.
    pub fn write(&mut self, lanes: Range<usize>, cycle: u64, each: u64) {
        for (lane, number) in lanes.zip(0..) {
            self.0[lane].reserve(cycle + number * each, each);
        }
    }

    /// The cycles of the first beat and of the last, if reading may start at `cycle`.
    pub fn read(&self, lanes: Range<usize>, cycle: u64) -> (u64, u64) {
        let first = self.0[lanes.start].first_free(cycle, 1);
        (first, lanes.skip(1).fold(first, |last, lane| self.0[lane].first_free(last + 1, 1)))
    }
}

pub(super) const WHOLE_LINE: Range<usize> = 0..LANES;

/// A request is a power of two in size and aligned to it, so it may take more lanes than its bytes need.
pub(super) fn around(address: u64, bytes: u64) -> Range<usize> {
    let first = address % LINE_BYTES;
    let count = beats(((first ^ (first + bytes.clamp(1, LINE_BYTES) - 1)) + 1).next_power_of_two());
    let start = (first / BEAT_BYTES / count * count) as usize;
    start..start + count as usize
}
