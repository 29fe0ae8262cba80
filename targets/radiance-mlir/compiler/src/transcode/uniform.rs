//! Proves that all lanes take every branch of a function alike, by following what may differ between them.

use super::{RA, SP, Step};
use merlin_radiance_hardware::{Instruction, csr, funct, opcode};
use std::collections::{BTreeSet, HashMap};

/// `a0` and `a1`.
const RESULTS: u32 = 3 << 10;

/// What may differ between lanes.
#[derive(Clone, Default, PartialEq)]
struct Varying {
    registers: u32,
    /// By their words on the stack.
    slots: BTreeSet<u32>,
}

/// A function's own arguments are alike in all lanes. `returns_values` tells the callees whose results need not be.
pub fn check(steps: &[Step], returns_values: impl Fn(u32) -> bool) -> Result<(), String> {
    let positions: HashMap<_, _> = steps.iter().enumerate().rev().map(|(at, step)| (step.origin, at)).collect();
    let (mut known, mut pending) = (vec![None::<Varying>; steps.len()], vec![(0, Varying::default())]);
    while let Some((at, mut state)) = pending.pop() {
        let Some(Step { instruction: it, target, origin }) = steps.get(at) else { continue };
        if let Some(before) = &known[at] {
            state.registers |= before.registers;
            state.slots.extend(&before.slots);
        }
        if known[at].replace(state.clone()).as_ref() == Some(&state) {
            continue;
        }
        let mut varies = it.sources().iter().any(|register| state.registers >> register & 1 == 1);
        let is_call = target.is_some() && it.rd == RA;
        match it.opcode {
            opcode::BRANCH if varies && !(at > 0 && is_split(&steps[at - 1].instruction)) => {
                return Err(format!("the branch at byte {} depends on the lane", origin - steps[0].origin));
            }
            opcode::SYSTEM => varies = matches!(it.immediate, csr::LANE | csr::THREAD),
            opcode::LOAD if it.rs1 == SP => varies = state.slots.contains(&(it.immediate / 4)),
            opcode::STORE if it.rs1 == SP && varies => _ = state.slots.insert(it.immediate / 4),
            opcode::STORE if it.rs1 == SP && it.funct3 == 2 => _ = state.slots.remove(&(it.immediate / 4)),
            _ if is_call && target.is_some_and(&returns_values) => state.registers |= RESULTS,
            _ => {}
        }
        let written = 1 << it.destination() & !1;
        state.registers = if varies { state.registers | written } else { state.registers & !written };
        pending.extend(
            target.filter(|_| !is_call).and_then(|target| positions.get(&target)).map(|&next| (next, state.clone())),
        );
        if is_call || !matches!(it.opcode, opcode::JAL | opcode::JALR) {
            pending.push((at + 1, state));
        }
    }
    Ok(())
}

fn is_split(it: &Instruction) -> bool {
    (it.opcode, it.funct3) == (opcode::SIMT, funct::SPLIT)
}

#[cfg(test)]
mod tests {
    use super::super::widen::widen;

    const READ_LANE: u32 = 0xcc00_2573; // csrr a0, lane
    const READ_WARP: u32 = 0xcc10_2573; // csrr a0, warp
    const SPILL: u32 = 0x00a1_2623; // sw a0, 12(sp)
    const RELOAD: u32 = 0x00c1_2503; // lw a0, 12(sp)
    const SPLIT: u32 = 0x0005_200b;
    const BRANCH: u32 = 0x0005_0263; // beqz a0, +4
    const BACK: u32 = 0xff9f_f06f; // j -8

    #[test]
    fn a_branch_on_the_lane_is_found_through_the_stack_and_around_loops() {
        for (words, expected) in [
            (&[READ_WARP, BRANCH][..], None),
            (&[READ_LANE, READ_WARP, BRANCH], None),
            (&[READ_LANE, SPLIT, BRANCH], None),
            (&[READ_LANE, BRANCH], Some(4)),
            (&[READ_LANE, SPILL, READ_WARP, RELOAD, BRANCH], Some(16)),
            (&[BRANCH, READ_LANE, BACK], Some(0)),
        ] {
            let outcome = super::check(&widen(words, 0x1000).unwrap(), |_| false);
            assert_eq!(outcome.err(), expected.map(|byte| format!("the branch at byte {byte} depends on the lane")));
        }
    }
}
