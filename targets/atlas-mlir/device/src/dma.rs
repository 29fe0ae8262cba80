//! Transfers between DRAM and VMEM, and an estimate of their time.

use crate::Cause;
use merlin_atlas_hardware::{CHANNELS, LINE_BYTES};
use std::collections::VecDeque;
use std::ops::Range;

/// The beats that may be unanswered.
const IN_FLIGHT: usize = 64;

/// The memory outside Atlas.
pub trait Dram {
    /// The bytes at a multiple of their size, if there is memory there.
    fn beat(&mut self, address: u64) -> Option<&mut [u8; LINE_BYTES]>;
}

/// One stretch of memory.
#[derive(Clone, Debug, Default)]
pub struct Window {
    pub start: u64,
    pub bytes: Vec<u8>,
}

impl Dram for Window {
    fn beat(&mut self, address: u64) -> Option<&mut [u8; LINE_BYTES]> {
        self.bytes.get_mut(usize::try_from(address.checked_sub(self.start)?).ok()?..)?.first_chunk_mut()
    }
}

/// A beat is answered `latency` after its request, and no sooner than `interval` after the one before.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Pace {
    latency: f64,
    interval: f64,
}

/// How quickly DRAM answers. Cycles under one say nothing of those under another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DramTiming {
    stores: Pace,
    mixed: Pace,
    loads: Pace,
}

impl DramTiming {
    /// As Atlas's authors fitted it to a simulation of the whole chip.
    pub const SOC: Self = Self {
        stores: Pace { latency: 42.0, interval: 21.666 },
        mixed: Pace { latency: 44.0, interval: 22.778 },
        loads: Pace { latency: 46.0, interval: 23.474 },
    };
    /// What upstream Merlin grades with. Its latency is a guess.
    pub const IDEAL: Self = {
        let pace = Pace { latency: 1.0, interval: 1.0 };
        Self { stores: pace, mixed: pace, loads: pace }
    };

    /// The cycles from one line to the next, in a stream of loads.
    pub fn load_interval(self) -> f64 {
        self.loads.interval
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub channel: usize,
    pub is_load: bool,
    pub vmem: Range<usize>,
    pub address: u64,
}

impl Transfer {
    pub fn dram(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.vmem.len() as u64)
    }

    /// `vmem` is its own part.
    pub fn copy(&self, vmem: &mut [u8], dram: &mut dyn Dram) -> Result<(), Cause> {
        for (line, address) in vmem.as_chunks_mut().0.iter_mut().zip(self.dram().step_by(LINE_BYTES)) {
            let beat = dram.beat(address).ok_or(Cause::OutsideDram(address))?;
            if self.is_load { *line = *beat } else { *beat = *line }
        }
        Ok(())
    }
}

/// It serves all channels in the order of their launches. It never loses a bank of VMEM to a load or a store here.
pub(crate) struct Engine {
    timing: DramTiming,
    pub upper_address: u32,
    /// The bytes loaded, and those stored.
    pub moved: [u64; 2],
    last_request: u64,
    /// The latest, the oldest first.
    answers: VecDeque<f64>,
    /// A bit for each of the last 32 requests, which is set for a load, and how many there have been.
    history: (u32, u32),
    idle: [u64; CHANNELS],
}

impl Engine {
    pub fn new(timing: DramTiming) -> Self {
        let answers = [0.0; IN_FLIGHT].into();
        Self { timing, upper_address: 0, moved: [0; 2], last_request: 0, answers, history: (0, 0), idle: [0; CHANNELS] }
    }

    pub fn address(&self, lower: u32) -> u64 {
        u64::from(self.upper_address) << 32 | u64::from(lower - lower % LINE_BYTES as u32)
    }

    pub fn idle_at(&self, channel: usize) -> u64 {
        self.idle[channel]
    }

    /// Returns the cycles that it adds to the engine's work.
    pub fn launch(&mut self, transfer: &Transfer, cycle: u64) -> Range<u64> {
        let start = cycle.max(self.idle.into_iter().fold(0, u64::max));
        self.moved[usize::from(!transfer.is_load)] += transfer.vmem.len() as u64;
        // A store first reads VMEM, which it can do while the transfer before it ends.
        self.last_request = self.last_request.max(cycle + if transfer.is_load { 0 } else { 2 });
        for _ in transfer.vmem.clone().step_by(LINE_BYTES) {
            let (oldest, latest) = (self.answers[0], self.answers[IN_FLIGHT - 1]);
            self.last_request = 1 + self.last_request.max(oldest.ceil() as u64);
            let Pace { latency, interval } = self.pace(transfer.is_load);
            let answer = (self.last_request as f64 + latency).max(latest + interval);
            self.answers.pop_front();
            self.answers.push_back(answer);
            self.idle[transfer.channel] = answer.ceil() as u64 + 1;
        }
        start..self.idle[transfer.channel]
    }

    /// Records a request.
    fn pace(&mut self, is_load: bool) -> Pace {
        self.history = (self.history.0 << 1 | u32::from(is_load), (self.history.1 + 1).min(u32::BITS));
        match (4 * self.history.0.count_ones()).div_ceil(self.history.1) {
            ..=1 => self.timing.stores,
            2 | 3 => self.timing.mixed,
            _ => self.timing.loads,
        }
    }
}
