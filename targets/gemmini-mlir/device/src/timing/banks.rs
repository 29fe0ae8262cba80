//! Who has each bank of local memory when.
//!
//! A scratchpad bank has one port, which goes to loads first, then to the array, then to stores. An accumulator bank
//! has a port for writes, which goes to the array before loads, and one for reads, which accumulating takes as well.

use super::job::{Bank, Pass};
use merlin_gemmini_hardware::Hardware;
use std::collections::VecDeque;

/// The cycles `start..end`, in which the array writes results.
#[derive(Clone, Copy)]
pub(super) struct Burst {
    pub start: u64,
    pub end: u64,
    pub accumulates: bool,
}

pub(super) struct Banks {
    /// The rows that loads have written to each scratchpad bank since reset.
    loaded_rows: Vec<u64>,
    /// The cycle until which the array reads each scratchpad bank.
    streamed_until: Vec<u64>,
    /// The bursts that are not yet over, by accumulator bank.
    bursts: Vec<VecDeque<Burst>>,
}

impl Banks {
    pub fn new(hardware: &Hardware) -> Self {
        Self {
            loaded_rows: vec![0; hardware.scratchpad.banks],
            streamed_until: vec![0; hardware.scratchpad.banks],
            bursts: vec![VecDeque::new(); hardware.accumulator.banks],
        }
    }

    /// The first cycle from `cycle` on at which a load can write a row.
    pub fn writable(&self, bank: Bank, cycle: u64) -> u64 {
        match bank {
            Bank::Scratchpad(_) => cycle,
            Bank::Accumulator(bank) => self.between_bursts(bank, cycle, |_| true),
        }
    }

    /// The first cycle from `cycle` on at which a store can read a row.
    pub fn readable(&self, bank: Bank, cycle: u64) -> u64 {
        match bank {
            Bank::Scratchpad(bank) => cycle.max(self.streamed_until[usize::from(bank)]),
            Bank::Accumulator(bank) => self.between_bursts(bank, cycle, |burst| burst.accumulates),
        }
    }

    fn between_bursts(&self, bank: u16, cycle: u64, blocks: impl Fn(&Burst) -> bool) -> u64 {
        let bursts = self.bursts[usize::from(bank)].iter().filter(|burst| blocks(burst));
        bursts.fold(cycle, |cycle, burst| if (burst.start..burst.end).contains(&cycle) { burst.end } else { cycle })
    }

    pub fn load_row(&mut self, bank: Bank) {
        if let Bank::Scratchpad(bank) = bank {
            self.loaded_rows[usize::from(bank)] += 1;
        }
    }

    /// The array reads these operands until `cycle`. Returns the cycles that loads have taken from their banks since
    /// reset, so the difference between two calls is the delay to the array.
    pub fn stream(&mut self, passes: &[Pass; 2], cycle: u64) -> u64 {
        let mut seen = [None; 4];
        let mut taken = 0;
        for (index, bank) in passes.iter().flat_map(|pass| pass.banks).flatten().enumerate() {
            if !seen.contains(&Some(bank)) {
                seen[index] = Some(bank);
                self.streamed_until[usize::from(bank)] = cycle;
                taken += self.loaded_rows[usize::from(bank)];
            }
        }
        taken
    }

    pub fn add_burst(&mut self, bank: Bank, burst: Burst, now: u64) {
        if let Bank::Accumulator(bank) = bank {
            let bursts = &mut self.bursts[usize::from(bank)];
            while bursts.front().is_some_and(|old| old.end <= now) {
                bursts.pop_front();
            }
            bursts.push_back(burst);
        }
    }
}
