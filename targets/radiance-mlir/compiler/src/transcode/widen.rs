//! Reads RV32 words as Muon's instructions.

use super::{GP, RA, Step, ZERO};
use merlin_radiance_hardware::Instruction;
use merlin_radiance_hardware::opcode::*;
use std::collections::HashSet;

/// The opcodes of float loads and stores, which `muon.h` uses for shared memory.
const LOAD_SHARED: u8 = 0x07;
const STORE_SHARED: u8 = 0x27;
/// The `funct7` of `czero.eqz` and `czero.nez`.
const ZICOND: u8 = 0x07;

/// One function, which starts at `address`.
pub fn widen(words: &[u32], address: u32) -> Result<Vec<Step>, String> {
    let (mut steps, mut rest) = (Vec::new(), words.iter().copied().zip((address..).step_by(4)));
    while let Some((word, origin)) = rest.next() {
        let mut second = || rest.next().map(|it| it.0).ok_or("it ends within an instruction");
        let field = |low: u32, bits: u32| word >> low & ((1 << bits) - 1);
        let [opcode, rd, funct3, rs1, rs2, funct7] =
            [(0, 7), (7, 5), (12, 3), (15, 5), (20, 5), (25, 7)].map(|(low, bits)| field(low, bits) as u8);
        let top = |bits: u32| (word as i32 >> (32 - bits)) as u32;
        let mut push = |instruction, offset: Option<u32>| {
            steps.push(Step { instruction, origin, target: offset.map(|it| origin.wrapping_add(it)) })
        };
        let (registers, jump) =
            (Instruction { opcode, ..Instruction::register(funct3, funct7, [rd, rs1, rs2]) }, |rd| {
                Instruction::with_immediate(JAL, 0, [rd, ZERO], 0)
            });
        match opcode {
            LOAD_SHARED => push(Instruction::with_immediate(LOAD, funct3, [rd, rs1], second()?).in_shared(), None),
            STORE_SHARED => push(Instruction::reading(STORE, funct3, [rs1, rs2], second()?).in_shared(), None),
            IMMEDIATE if funct3 & 3 == 1 => push(Instruction { rs2: 0, immediate: rs2.into(), ..registers }, None),
            JALR if (rd, rs1, top(12)) != (ZERO, RA, 0) => return Err("it jumps through a register".into()),
            LOAD | IMMEDIATE | JALR => push(Instruction::with_immediate(opcode, funct3, [rd, rs1], top(12)), None),
            SYSTEM => push(Instruction::with_immediate(opcode, funct3, [rd, rs1], field(20, 12)), None),
            STORE => push(Instruction::reading(opcode, funct3, [rs1, rs2], top(7) << 5 | field(7, 5)), None),
            LUI => push(Instruction::add_immediate(rd, ZERO, top(20) << 12), None),
            BRANCH => push(
                Instruction::reading(opcode, funct3, [rs1, rs2], 0),
                Some(top(1) << 12 | field(7, 1) << 11 | field(25, 6) << 5 | field(8, 4) << 1),
            ),
            JAL => push(jump(rd), Some(top(1) << 20 | field(12, 8) << 12 | field(20, 1) << 11 | field(21, 10) << 1)),
            AUIPC => match second()? {
                call if call as u8 & 0x7f == JALR => {
                    push(jump((call >> 7) as u8 & 31), Some((top(20) << 12).wrapping_add_signed(call as i32 >> 20)))
                }
                _ => return Err("it finds data by its distance from the code".into()),
            },
            REGISTER if funct7 == ZICOND => {
                let mask = if funct3 == 5 {
                    Instruction::register(0, 0x20, [GP, ZERO, GP])
                } else {
                    Instruction::add_immediate(GP, GP, u32::MAX)
                };
                [Instruction::register(3, 0, [GP, ZERO, rs2]), mask, Instruction::register(7, 0, [rd, rs1, GP])]
                    .into_iter()
                    .for_each(|it| push(it, None));
            }
            FMADD..=FNMADD => push(Instruction { rs3: funct7 >> 2, funct7: funct7 & 3, ..registers }, None),
            REGISTER | FLOAT | SIMT | BARRIER | FENCE => push(registers, None),
            _ => return Err(format!("it has the instruction {word:#010x}")),
        }
    }
    join_constants(&mut steps);
    Ok(steps)
}

/// A constant that took two instructions fits one.
fn join_constants(steps: &mut Vec<Step>) {
    let targets: HashSet<_> = steps.iter().filter_map(|step| step.target).collect();
    steps.dedup_by(|next, step| {
        let (first, second) = (&mut step.instruction, next.instruction);
        let joins = *first == Instruction::add_immediate(first.rd, ZERO, first.immediate)
            && second == Instruction::add_immediate(first.rd, first.rd, second.immediate)
            && !targets.contains(&next.origin);
        if joins {
            first.immediate = first.immediate.wrapping_add(second.immediate);
        }
        joins
    });
}
