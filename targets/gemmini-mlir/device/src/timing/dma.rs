//! What the load and store engines have in common: their limits, and how they cut a row into bus requests.

use merlin_gemmini_hardware::Hardware;
use merlin_sim::LINE_BYTES;

pub(super) const BEAT_BYTES: u32 = 16;
/// Each engine's limit on requests that memory has not answered.
pub(super) const REQUESTS_IN_FLIGHT: usize = 16;
/// A load's ticket with the memory system is its tag, and those of stores follow.
pub(super) const FIRST_STORE_TICKET: usize = REQUESTS_IN_FLIGHT;
/// Cycles from making a request, through address translation, to the system bus.
pub(super) const TO_BUS: u64 = 2;
/// Cycles from the system bus back to the engine.
pub(super) const FROM_BUS: u64 = 1;

/// Each engine's limit on commands that it has begun and not finished.
pub(super) fn commands_in_flight(hardware: &Hardware) -> usize {
    REQUESTS_IN_FLIGHT / hardware.dim + 1
}

/// A request is a power of two in size and aligned to it, so it may span more than the bytes that are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Request {
    pub address: u64,
    pub size: u32,
    /// The bytes before the wanted ones.
    pub skipped: u32,
    pub wanted: u32,
}

impl Request {
    /// The smallest request that covers as many as it can of `bytes` at `address`.
    pub fn covering(address: u64, bytes: u32, hardware_limit: usize) -> Self {
        let largest = (hardware_limit as u32).clamp(BEAT_BYTES, LINE_BYTES as u32);
        let offset = address as u32 & (largest - 1);
        let wanted = bytes.min(largest - offset);
        let size = ((offset ^ (offset + wanted - 1)) + 1).next_power_of_two().max(BEAT_BYTES);
        let skipped = offset & (size - 1);
        Self { address: address - u64::from(skipped), size, skipped, wanted }
    }

    pub fn beats(self) -> u64 {
        (self.size / BEAT_BYTES).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_aligned_powers_of_two() {
        let check = |address, bytes, expected| {
            let Request { address, size, wanted, .. } = Request::covering(address, bytes, 64);
            assert_eq!((address, size, wanted), expected);
        };
        check(0, 3, (0, 16, 3));
        check(16, 16, (16, 16, 16));
        check(15, 2, (0, 32, 2));
        check(16, 32, (0, 64, 32));
        check(32, 32, (32, 32, 32));
        check(69, 64, (64, 64, 59));
    }
}
