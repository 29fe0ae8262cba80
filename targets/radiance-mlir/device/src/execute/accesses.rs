//! Loads and stores, in both address spaces.

use super::Times;
use crate::cluster::{Cluster, NEVER};
use crate::hazard::{Fault, Hazard};
use crate::latency;
use crate::warp::Lanes;
use merlin_radiance_hardware::{CONSOLE, Instruction, LANES, LINE_BYTES, SHARED_BYTES, Space, WARPS, shared_turns};

impl Cluster {
    pub(super) fn load(&mut self, number: usize, it: &Instruction, now: u64) -> Result<Times, Fault> {
        let (addresses, active) = (self.addresses(number, it)?, self.warps[number].active());
        let mut words = [0; LANES];
        let times = match it.space {
            Space::Global => {
                active.for_each(|lane| words[lane] = self.image.memory.word(addresses[lane]));
                self.through_l0(number, &addresses, false, now)
            }
            Space::Shared if active.clone().all(|lane| (addresses[lane] as usize) < SHARED_BYTES) => {
                let mut races = false;
                for lane in active {
                    races |= self.sharing.load(number, addresses[lane]);
                    self.array.watch(addresses[lane], false, &mut self.met);
                    words[lane] = u32::from_le_bytes(self.shared.as_chunks().0[addresses[lane] as usize / 4]);
                }
                self.met.note(races, Hazard::SharedRace);
                self.through_banks(number, &addresses, now)
            }
            Space::Shared => {
                for lane in active {
                    words[lane] = self.array.read(addresses[lane] & !3, now, &mut self.met)?;
                }
                [now + 1, now + latency::ARRAY_REGISTER]
            }
        };
        let spare = 32 - (8 << (it.funct3 & 3));
        let extended = |lane: usize| match words[lane] >> (addresses[lane] % 4 * 8) << spare {
            top if it.funct3 & 4 == 0 => (top as i32 >> spare) as u32,
            top => top >> spare,
        };
        self.warps[number].set(it.rd, std::array::from_fn(extended));
        Ok(times)
    }

    pub(super) fn store(&mut self, number: usize, it: &Instruction, now: u64) -> Result<Times, Fault> {
        let (addresses, warp) = (self.addresses(number, it)?, &self.warps[number]);
        let (values, active, size) = (warp.get(it.rs2), warp.active(), 1 << (it.funct3 & 3));
        Ok(match it.space {
            Space::Global
                if active.clone().all(|lane| addresses[lane] / LINE_BYTES as u32 == CONSOLE / LINE_BYTES as u32) =>
            {
                self.printed.extend(active.map(|lane| values[lane] as u8));
                [now + 1; 2]
            }
            Space::Global => {
                let shares_word =
                    |lane| active.clone().any(|other| other < lane && addresses[other] / 4 == addresses[lane] / 4);
                self.met.note(size < 4 && active.clone().any(shares_word), Hazard::MergedStores);
                active.for_each(|lane| self.image.memory.write(addresses[lane], &values[lane].to_le_bytes()[..size]));
                self.through_l0(number, &addresses, true, now)
            }
            Space::Shared if active.clone().all(|lane| (addresses[lane] as usize) < SHARED_BYTES) => {
                let mut races = false;
                for lane in active {
                    races |= self.sharing.store(number, addresses[lane]);
                    self.array.watch(addresses[lane], true, &mut self.met);
                    self.shared[addresses[lane] as usize..][..size]
                        .copy_from_slice(&values[lane].to_le_bytes()[..size]);
                }
                self.met.note(races, Hazard::SharedRace);
                self.through_banks(number, &addresses, now)
            }
            Space::Shared => {
                let (is_alone, is_quiet) = (warp.mask.is_power_of_two(), self.due.iter().all(|&due| due == NEVER));
                let mut next = now + 1;
                for lane in active {
                    if size < 4 {
                        return Err(Fault::Address(addresses[lane]));
                    }
                    next = next.max(self.write_to_array(
                        number,
                        [addresses[lane], values[lane]],
                        [is_alone, is_quiet],
                        now,
                    )?);
                }
                [next; 2]
            }
        })
    }

    fn addresses(&self, number: usize, it: &Instruction) -> Result<Lanes, Fault> {
        if it.funct3 & 3 == 3 {
            return Err(Fault::Illegal);
        }
        let (warp, low_bits) = (&self.warps[number], (1 << (it.funct3 & 3)) - 1);
        let addresses = warp.get(it.rs1).map(|base| base.wrapping_add(it.immediate));
        match warp.lanes_where(|lane| addresses[lane] & low_bits != 0) {
            0 => Ok(addresses),
            lanes => Err(Fault::Address(addresses[lanes.trailing_zeros() as usize])),
        }
    }

    /// The L0 takes a line a cycle.
    fn through_l0(&mut self, number: usize, addresses: &Lanes, stores: bool, now: u64) -> Times {
        let (core, mut latest) = (number / WARPS, None);
        let mut times = [now.max(self.cores[core].memory); 2];
        for line in self.warps[number].active().map(|lane| addresses[lane] / LINE_BYTES as u32) {
            if latest.replace(line) == Some(line) {
                continue;
            }
            match stores {
                true => self.coherence.store(core, line, &mut self.met),
                false => self.coherence.load(core, number % WARPS, line, &mut self.met),
            }
            let [accepted, arrival] = self.caches.access(core, line, times[0]);
            times = [accepted + 1, arrival.max(times[1])];
        }
        times
    }

    /// The two cores are assumed to take turns at shared memory.
    fn through_banks(&mut self, number: usize, addresses: &Lanes, now: u64) -> Times {
        let (turns, core) =
            (shared_turns(self.warps[number].active().map(|lane| addresses[lane])), &mut self.cores[number / WARPS]);
        let start = now.max(core.memory).max(self.shared_port);
        (core.memory, self.shared_port) = (start + turns, start + turns);
        [start + 1, start + turns - 1 + latency::NEAR]
    }
}
