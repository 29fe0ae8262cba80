//! Branches, masks, warps, barriers, fences and CSRs. Each stalls its warp until it is resolved.

use crate::cluster::Cluster;
use crate::hazard::{Fault, Hazard};
use crate::latency;
use merlin_radiance_hardware::{ALL_LANES, BARRIERS, CORES, Instruction, LANES, WARPS, csr, funct, opcode};

/// The lines of a core's L0.
const MOST_WRITTEN_BACK: usize = 64;

impl Cluster {
    /// Says when the warp may go on.
    pub(super) fn control(&mut self, number: usize, it: &Instruction, now: u64) -> Result<u64, Fault> {
        let (core, warp) = (number / WARPS, &mut self.warps[number]);
        let (a, b, here) = (warp.get(it.rs1), warp.get(it.rs2), warp.address - Instruction::BYTES);
        match (it.opcode, it.funct3) {
            (opcode::BRANCH, 0 | 1 | 4..) => {
                let holds = |lane: usize| match it.funct3 >> 1 {
                    0 => a[lane] == b[lane],
                    2 => (a[lane] as i32) < b[lane] as i32,
                    _ => a[lane] < b[lane],
                };
                match warp.lanes_where(|lane| holds(lane) != (it.funct3 & 1 == 1)) {
                    0 => {}
                    all if all == warp.mask => warp.address = here.wrapping_add(it.immediate),
                    _ => return Err(Fault::Divergence),
                }
            }
            (opcode::JAL | opcode::JALR, _) => {
                let base = if it.opcode == opcode::JAL { here } else { warp.leading(it.rs1) };
                if it.opcode == opcode::JALR && warp.lanes_where(|lane| a[lane] != base) != 0 {
                    return Err(Fault::Divergence);
                }
                warp.set(it.rd, [warp.address; LANES]);
                warp.address = base.wrapping_add(it.immediate);
            }
            (opcode::SIMT, funct::MASK) => self.set_mask(number, self.warps[number].leading(it.rs1)),
            (opcode::SIMT, funct::SPAWN) => {
                let (count, address) = (WARPS.min(warp.leading(it.rs1) as usize), warp.leading(it.rs2));
                for other in (core * WARPS..).take(count) {
                    if self.warps[other].mask == 0 {
                        self.warps[other].start(address);
                        self.wake(other, now + latency::CONTROL);
                    }
                }
            }
            (opcode::SIMT, funct::SPLIT) => warp.split(warp.lanes_where(|lane| (a[lane] & 1 == 1) == (it.rs2 == 0)))?,
            (opcode::SIMT, funct::JOIN) => warp.join()?,
            (opcode::SIMT, funct::PREDICATE) => {
                let kept = warp.lanes_where(|lane| (a[lane] & 1 == 1) == (it.rd == 0));
                let mask = if kept == 0 { warp.leading(it.rs2) } else { kept };
                self.set_mask(number, mask);
            }
            (opcode::BARRIER, 1) => return self.meet(number, it, now),
            (opcode::FENCE, funct::FENCE_CODE) => {}
            (opcode::FENCE, funct::FENCE_GLOBAL | funct::FENCE_SHARED) => return Ok(self.fence(number, it, now)),
            (opcode::SYSTEM, 0) => {
                self.status |= warp.leading(it.rs1);
                self.set_mask(number, 0);
            }
            (opcode::SYSTEM, _) => {
                let values = std::array::from_fn(|lane| self.csr(it.immediate & 0xfff, number, lane, now));
                self.warps[number].set(it.rd, values);
            }
            _ => return Err(Fault::Illegal),
        }
        Ok(now + latency::CONTROL)
    }

    fn set_mask(&mut self, number: usize, mask: u32) {
        self.warps[number].mask = mask & ALL_LANES;
        let core = number / WARPS;
        let has_ended = mask & ALL_LANES == 0 && self.warps[core * WARPS..][..WARPS].iter().all(|warp| warp.mask == 0);
        self.met.note(has_ended && self.coherence.dirty_lines(core) > 0, Hazard::Undrained);
    }

    fn meet(&mut self, number: usize, it: &Instruction, now: u64) -> Result<u64, Fault> {
        let [barrier, count] = [it.rs1, it.rs2].map(|register| self.warps[number].leading(register));
        if barrier as usize >= BARRIERS {
            return Err(Fault::Illegal);
        }
        self.warps[number].barrier = Some(barrier);
        let arrived = Vec::from_iter((0..CORES * WARPS).filter(|&warp| self.warps[warp].barrier == Some(barrier)));
        if arrived.len() >= count as usize {
            self.sharing.barrier(arrived.iter().copied());
            self.coherence.barrier();
            for warp in arrived {
                self.warps[warp].barrier = None;
                self.wake(warp, now + latency::BARRIER);
            }
        }
        Ok(now + latency::BARRIER)
    }

    fn fence(&mut self, number: usize, it: &Instruction, now: u64) -> u64 {
        let core = number / WARPS;
        self.sharing.fence(number);
        let mut drained = now.max(self.cores[core].memory).max(self.array.fence(number));
        if it.funct3 == funct::FENCE_GLOBAL {
            let written_back = self.coherence.dirty_lines(core).min(MOST_WRITTEN_BACK) as u64;
            drained = drained.max(self.caches.drain(core)) + written_back * latency::WRITE_BACK;
            self.coherence.fence(core, number % WARPS, &mut self.met);
        }
        drained + latency::FENCE
    }

    /// Any other reads as zero, and none keeps what is written.
    fn csr(&self, which: u32, number: usize, lane: usize, now: u64) -> u32 {
        let core = number / WARPS;
        let value = match which {
            csr::LANE => lane,
            csr::WARP => number % WARPS,
            csr::CORE => core,
            csr::LIVE_WARPS => {
                (0..WARPS).filter(|warp| self.warps[core * WARPS + warp].mask != 0).map(|warp| 1 << warp).sum()
            }
            csr::ACTIVE_LANES => self.warps[number].mask as usize,
            csr::LANES => LANES,
            csr::WARPS => WARPS,
            csr::CORES => CORES,
            csr::THREAD => number * LANES + lane,
            csr::CYCLES => now as usize,
            _ => 0,
        };
        value as u32
    }
}
