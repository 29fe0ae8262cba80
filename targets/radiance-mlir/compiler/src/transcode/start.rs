//! The code that C cannot say: what runs at reset, and the call of a function by one lane after another.

use super::{GP, RA, SP, TP, ZERO};
use merlin_radiance_hardware::opcode::*;
use merlin_radiance_hardware::{
    ALL_LANES, CORES, Instruction, LANES, LINE_BYTES, RESET, SHARED_BYTES, WARPS, csr, funct,
};

/// Lanes that take turns share their warp's stack in global memory.
const WARP_STACK_SHIFT: u32 = 11;
pub const OWN_STACK_BYTES: usize = (CORES * WARPS) << WARP_STACK_SHIFT;
/// Half of the L1, which instructions share with data.
const MOST_PREFETCHED: u32 = 32 << 10;

/// Starts every warp of the first cluster in `main`, with its stack. `code_end` is that of the kernel's functions.
pub fn reset(main: u32, code_end: u32) -> Vec<Instruction> {
    let (add, prefetch) = (Instruction::add_immediate, prefetch(code_end));
    let mut code = vec![
        add(GP, ZERO, WARPS as u32),
        add(TP, ZERO, RESET + 3 * Instruction::BYTES),
        Instruction::reading(SIMT, funct::SPAWN, [GP, TP], 0),
        Instruction::read_csr(SP, csr::THREAD),
        // The warps of another cluster skip to their end.
        shift(false, GP, SP, (CORES * WARPS * LANES).ilog2()),
        unless_zero(GP, prefetch.len() as i32 + 4),
    ];
    code.extend(prefetch);
    code.extend([shift(true, SP, SP, 2), add(SP, SP, SHARED_BYTES as u32)]);
    let distance = main.wrapping_sub(RESET + code.len() as u32 * Instruction::BYTES);
    code.extend([Instruction::with_immediate(JAL, 0, [RA, ZERO], distance), mask(ZERO)]);
    code
}

/// Fetching waits for each line of code in turn, while loads bring eight at a time to the L1. The second warp of each
/// core loads every other line.
fn prefetch(code_end: u32) -> Vec<Instruction> {
    let (add, stretch) = (Instruction::add_immediate, (CORES * LANES * LINE_BYTES) as u32);
    let loads = [
        Instruction::read_csr(GP, csr::CORE),
        Instruction::read_csr(RA, csr::LANE),
        shift(true, RA, RA, CORES.ilog2()),
        Instruction::register(0, 0, [RA, RA, GP]),
        shift(true, RA, RA, LINE_BYTES.ilog2()),
        add(GP, ZERO, code_end.saturating_sub(RESET).min(MOST_PREFETCHED).div_ceil(stretch)),
        Instruction::with_immediate(LOAD, 0, [ZERO, RA], RESET),
        add(RA, RA, stretch),
        add(GP, GP, u32::MAX),
        unless_zero(GP, -3),
    ];
    [
        &[Instruction::read_csr(GP, csr::WARP), add(GP, GP, u32::MAX), unless_zero(GP, loads.len() as i32 + 1)],
        &loads[..],
    ]
    .concat()
}

/// Has each lane call the function at `gp`, and then returns to `tp`.
pub fn in_turn(stacks: u32) -> Vec<Instruction> {
    let add = Instruction::add_immediate;
    let turn = [
        Instruction::read_csr(RA, csr::THREAD),
        shift(false, RA, RA, LANES.ilog2()),
        shift(true, RA, RA, WARP_STACK_SHIFT),
        add(RA, RA, stacks + (1 << WARP_STACK_SHIFT) - 16),
        Instruction::reading(STORE, 2, [RA, SP], 0),
        add(SP, RA, 0),
        Instruction::with_immediate(JALR, 0, [RA, GP], 0),
        Instruction::with_immediate(LOAD, 2, [SP, SP], 0),
        Instruction::read_csr(RA, csr::ACTIVE_LANES),
        shift(true, RA, RA, 1),
        Instruction::with_immediate(IMMEDIATE, 7, [RA, RA], ALL_LANES),
    ];
    let back = unless_zero(RA, -(turn.len() as i32) - 1);
    let end = [back, add(RA, ZERO, ALL_LANES), mask(RA), Instruction::with_immediate(JALR, 0, [ZERO, TP], 0)];
    [&[add(RA, ZERO, 1), mask(RA)], &turn[..], &end].concat()
}

fn mask(register: u8) -> Instruction {
    Instruction::reading(SIMT, funct::MASK, [register, ZERO], 0)
}

fn shift(left: bool, rd: u8, rs1: u8, amount: u32) -> Instruction {
    Instruction::with_immediate(IMMEDIATE, if left { 1 } else { 5 }, [rd, rs1], amount)
}

/// A branch by so many instructions.
fn unless_zero(register: u8, instructions: i32) -> Instruction {
    Instruction::reading(BRANCH, 1, [register, ZERO], (instructions * Instruction::BYTES as i32) as u32)
}
