//! What each instruction does, and how long it takes.

mod accesses;
mod control;

use crate::cluster::Cluster;
use crate::hazard::{Fault, Hazard};
use crate::warp::Lanes;
use crate::{float, latency};
use merlin_radiance_hardware::{Instruction, LANES, WARPS, opcode};

/// When the warp may issue again, and when the result is there.
type Times = [u64; 2];

impl Cluster {
    /// The warp's address is already that of the next instruction.
    #[inline]
    pub(crate) fn execute(&mut self, number: usize, it: &Instruction, now: u64) -> Result<Times, Fault> {
        let (warp, core) = (&mut self.warps[number], &mut self.cores[number / WARPS]);
        let mut times = [now + 1, now + latency::INTEGER];
        let values = match it.opcode {
            opcode::LUI => [it.immediate << 12; LANES],
            opcode::AUIPC => [(warp.address - Instruction::BYTES).wrapping_add(it.immediate); LANES],
            opcode::IMMEDIATE => integers(it, warp.get(it.rs1), [it.immediate; LANES])?,
            opcode::REGISTER => {
                if it.funct7 == 1 && it.funct3 >= 4 {
                    core.divider = core.divider.max(now) + latency::DIVIDE;
                    times[1] = core.divider;
                } else if it.funct7 == 1 {
                    times[1] = now + latency::MULTIPLY;
                }
                integers(it, warp.get(it.rs1), warp.get(it.rs2))?
            }
            opcode::FMADD..=opcode::FNMADD | opcode::FLOAT | opcode::EXPONENTIAL => {
                let ([held, latency], start) = (float::cost(it), core.float.max(now));
                self.met.note(float::narrows(it) && warp.floats_end > now, Hazard::Narrowing);
                (core.float, times) = (start + held, [start + 1, start + latency]);
                warp.floats_end = warp.floats_end.max(times[1]);
                self.counts.float_instructions += 1;
                float::execute(it, [it.rs1, it.rs2, it.rs3].map(|register| warp.get(register)))?
            }
            opcode::LOAD => return self.load(number, it, now),
            opcode::STORE => return self.store(number, it, now),
            _ => return self.control(number, it, now).map(|next| [next; 2]),
        };
        warp.set(it.rd, values);
        Ok(times)
    }
}

#[inline]
fn integers(it: &Instruction, a: Lanes, b: Lanes) -> Result<Lanes, Fault> {
    macro_rules! each {
        ($operation:expr) => {{
            let operation: fn(u32, u32) -> u32 = $operation;
            std::array::from_fn(|lane| operation(a[lane], b[lane]))
        }};
    }
    Ok(match (it.funct7, it.funct3) {
        (0, 0) => each!(u32::wrapping_add),
        (0x20, 0) => each!(u32::wrapping_sub),
        (0, 1) => each!(u32::wrapping_shl),
        (0, 2) => each!(|a, b| ((a as i32) < b as i32).into()),
        (0, 3) => each!(|a, b| (a < b).into()),
        (0, 4) => each!(|a, b| a ^ b),
        (0, 5) => each!(u32::wrapping_shr),
        (0x20, 5) => each!(|a, b| (a as i32).wrapping_shr(b) as u32),
        (0, 6) => each!(|a, b| a | b),
        (0, 7) => each!(|a, b| a & b),
        (1, 0) => each!(u32::wrapping_mul),
        (1, 1) => each!(|a, b| ((i64::from(a as i32) * i64::from(b as i32)) >> 32) as u32),
        (1, 2) => each!(|a, b| ((i64::from(a as i32) * i64::from(b)) >> 32) as u32),
        (1, 3) => each!(|a, b| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        (1, 4) => each!(|a, b| if b == 0 { u32::MAX } else { (a as i32).wrapping_div(b as i32) as u32 }),
        (1, 5) => each!(|a, b| a.checked_div(b).unwrap_or(u32::MAX)),
        (1, 6) => each!(|a, b| if b == 0 { a } else { (a as i32).wrapping_rem(b as i32) as u32 }),
        (1, 7) => each!(|a, b| a.checked_rem(b).unwrap_or(a)),
        _ => return Err(Fault::Illegal),
    })
}
