//! Turns the RV32 code that LLVM linked into Muon's.
//!
//! The kernel's functions run in *lockstep* on every lane, and have their stacks interleaved in shared memory. Any other
//! function may branch as it likes, so the lanes call it one after another.

mod start;
mod uniform;
mod widen;

pub use start::OWN_STACK_BYTES;

use crate::Error;
use merlin_radiance_hardware::{CORES, Instruction, LANES, RESET, WARPS, opcode};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use std::collections::HashMap;

const ZERO: u8 = 0;
const RA: u8 = 1;
const SP: u8 = 2;
/// LLVM never allocates these two.
const GP: u8 = 3;
const TP: u8 = 4;

/// Word `n` of every thread's stack comes before word `n + 1` of any.
const THREADS: u32 = (CORES * WARPS * LANES) as u32;
const MAIN: &str = "merlin_main";

pub struct Code {
    pub instructions: Vec<Instruction>,
    /// With their addresses, in order.
    pub functions: Vec<(String, u32)>,
    /// Of shared memory.
    pub stack_bytes: usize,
}

struct Function {
    name: String,
    address: u32,
    is_lockstep: bool,
    steps: Vec<Step>,
}

struct Step {
    instruction: Instruction,
    /// The address of LLVM's instruction, and of the one that it jumps to.
    origin: u32,
    target: Option<u32>,
}

/// `own_stacks` is where the global stacks of the functions that lanes call in turn begin.
pub fn transcode(elf: &[u8], own_stacks: u32) -> Result<Code, Error> {
    let mut functions = read(elf)?;
    let lockstep: HashMap<_, _> = functions.iter().map(|it| (it.address, it.is_lockstep)).collect();
    let mut frames = HashMap::new();
    for function in functions.iter_mut().filter(|it| it.is_lockstep) {
        let unsuitable = |cause: String| Error::Unsuitable { function: function.name.clone(), cause };
        uniform::check(&function.steps, |target| lockstep.get(&target) == Some(&false)).map_err(unsuitable)?;
        let callees =
            Vec::from_iter(function.steps.iter().filter(|it| it.instruction.rd == RA).filter_map(|it| it.target));
        frames.insert(function.address, (interleave_stack(&mut function.steps).map_err(unsuitable)?, callees));
    }
    let main = functions.iter().find(|it| it.name == MAIN).expect("the harness defines it").address;

    // A call from lockstep to any other function takes one more instruction.
    let calls_in_turn = |function: &Function, step: &Step| {
        function.is_lockstep && step.target.is_some_and(|target| lockstep.get(&target) == Some(&false))
    };
    let (in_turn, mut addresses) = (start::in_turn(own_stacks), HashMap::new());
    let trampoline = RESET + start::reset(0, 0).len() as u32 * Instruction::BYTES;
    let (mut next, mut lockstep_end) = (trampoline + in_turn.len() as u32 * Instruction::BYTES, 0);
    for function in &functions {
        for step in &function.steps {
            addresses.entry(step.origin).or_insert(next);
            next += Instruction::BYTES * (1 + u32::from(calls_in_turn(function, step)));
        }
        lockstep_end = if function.is_lockstep { next } else { lockstep_end };
    }
    let mut instructions = [start::reset(addresses[&main], lockstep_end), in_turn].concat();
    for (function, step) in
        functions.iter().flat_map(|function| function.steps.iter().map(move |step| (function, step)))
    {
        let (mut instruction, mut target) =
            (step.instruction, step.target.and_then(|target| addresses.get(&target).copied()));
        if calls_in_turn(function, step) {
            instructions.extend(target.replace(trampoline).map(|callee| Instruction::add_immediate(GP, ZERO, callee)));
            instruction.rd = TP;
        }
        if step.target.is_some() {
            let stray =
                || Error::Unsuitable { function: function.name.clone(), cause: "it jumps to no instruction".into() };
            instruction.immediate =
                target.ok_or_else(stray)?.wrapping_sub(RESET + instructions.len() as u32 * Instruction::BYTES);
        }
        instructions.push(instruction);
    }
    let own = [("merlin_reset".into(), RESET), ("merlin_lanes_in_turn".into(), trampoline)];
    let functions = own.into_iter().chain(functions.into_iter().map(|it| (it.name, addresses[&it.address]))).collect();
    Ok(Code { instructions, functions, stack_bytes: depth(main, &frames) })
}

fn read(elf: &[u8]) -> Result<Vec<Function>, Error> {
    let damaged = |function: &str, cause: String| Error::Unsuitable { function: function.into(), cause };
    let file = object::File::parse(elf).map_err(|error| damaged(MAIN, error.to_string()))?;
    let mut functions = Vec::new();
    for symbol in file.symbols().filter(|it| it.kind() == SymbolKind::Text && it.size() > 0) {
        let (name, address) = (symbol.name().unwrap_or_default(), symbol.address() as u32);
        let section = symbol.section_index().and_then(|index| file.section_by_index(index).ok());
        let code = section.as_ref().and_then(|section| section.data_range(symbol.address(), symbol.size()).ok()?);
        let words = Vec::from_iter(code.unwrap_or_default().as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)));
        let (steps, is_lockstep) = (
            widen::widen(&words, address).map_err(|cause| damaged(name, cause))?,
            section.is_some_and(|it| it.name() == Ok(".lockstep")),
        );
        functions.push(Function { name: name.into(), address, is_lockstep, steps });
    }
    functions.sort_by_key(|it| it.address);
    Ok(functions)
}

/// Returns the bytes of shared memory that the function's frames take.
fn interleave_stack(steps: &mut [Step]) -> Result<usize, String> {
    let mut frame = 0;
    for it in steps.iter_mut().map(|step| &mut step.instruction).filter(|it| it.sources().contains(&SP)) {
        let spread = (it.immediate & !3).wrapping_mul(THREADS) | it.immediate & 3;
        match it.opcode {
            opcode::IMMEDIATE if (it.rd, it.funct3) == (SP, 0) => frame = frame.max((spread as i32).unsigned_abs()),
            opcode::LOAD | opcode::STORE if it.rs1 == SP && it.rs2 != SP => *it = it.in_shared(),
            _ => return Err("it takes the address of something on its stack".into()),
        }
        it.immediate = spread;
    }
    Ok(frame as usize)
}

fn depth(function: u32, frames: &HashMap<u32, (usize, Vec<u32>)>) -> usize {
    frames
        .get(&function)
        .map_or(0, |(own, callees)| own + callees.iter().map(|&callee| depth(callee, frames)).max().unwrap_or(0))
}
