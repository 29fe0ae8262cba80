//! The scalar core: RV32I without multiplication, whose PC counts words.

use merlin_atlas_hardware::op::{Alu, Condition, Update};
use merlin_atlas_hardware::{Instruction, Op};

#[derive(Default)]
pub(crate) struct Scalars {
    x: [u32; 32],
    pub scales: [u8; 32],
    pub mailboxes: [u32; 2],
    /// Of cycles, and of instructions.
    counters: [u32; 2],
}

impl Scalars {
    pub fn x(&self, register: u8) -> u32 {
        self.x[usize::from(register)]
    }

    /// Counts cycles in which nothing issues.
    pub fn pass(&mut self, cycles: u64) {
        self.counters[0] = self.counters[0].wrapping_add(cycles as u32);
    }

    pub fn retire(&mut self) {
        self.counters = self.counters.map(|count| count.wrapping_add(1));
    }

    /// `memory` is what a load or a store touches. Returns the target of a branch that is taken.
    pub fn execute(&mut self, instruction: Instruction, pc: u32, memory: &mut [u8]) -> Option<u32> {
        let Instruction { op, d, a, b, immediate } = instruction;
        let (first, second, immediate) = (self.x(a), self.x(b), immediate as u32);
        let loaded = memory.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        let result = match op {
            Op::Alu(op) => Some(calculate(op, first, second)),
            Op::AluImmediate(op) => Some(calculate(op, first, immediate)),
            Op::Lui => Some(immediate << 12),
            Op::Auipc => Some(pc.wrapping_add(immediate << 12)),
            Op::Jal | Op::Jalr => Some(pc + 1),
            Op::Csr(update) => Some(self.update(immediate, update, first)),
            Op::CsrImmediate(update) => Some(self.update(immediate, update, a.into())),
            Op::Load(size) => Some(((loaded as i32) << (32 - 8 * size) >> (32 - 8 * size)) as u32),
            Op::LoadUnsigned(_) => Some(loaded),
            _ => None,
        };
        if let Some(result) = result.filter(|_| d != 0) {
            self.x[usize::from(d)] = result;
        }
        match op {
            Op::Store(size) => memory.copy_from_slice(&second.to_le_bytes()[..size.into()]),
            Op::LoadScale => self.scales[usize::from(d)] = loaded as u8,
            Op::SetScale => self.scales[usize::from(d)] = immediate as u8,
            Op::Branch(condition) if holds(condition, first, second) => return Some(pc.wrapping_add(immediate)),
            Op::Jal => return Some(pc.wrapping_add(immediate)),
            Op::Jalr => return Some(first.wrapping_add(immediate)),
            _ => {}
        }
        None
    }

    /// Returns what the CSR held.
    fn update(&mut self, number: u32, update: Update, operand: u32) -> u32 {
        // Even a read writes the value back, and that takes the place of this cycle's count.
        let (register, lost) = match number {
            0xc01 => (&mut self.counters[1], 1),
            // They describe a halt, so a running program finds zeros.
            0xc02 | 0xc03 => return 0,
            0xc10 | 0xc11 => (&mut self.mailboxes[number as usize & 1], 0),
            _ => (&mut self.counters[0], 1),
        };
        let updated = match update {
            Update::Write => operand,
            Update::Set => *register | operand,
            Update::Clear => *register & !operand,
        };
        std::mem::replace(register, updated.wrapping_sub(lost))
    }
}

fn calculate(op: Alu, a: u32, b: u32) -> u32 {
    match op {
        Alu::Add => a.wrapping_add(b),
        Alu::Sub => a.wrapping_sub(b),
        Alu::ShiftLeft => a.wrapping_shl(b),
        Alu::Less => holds(Condition::Lt, a, b).into(),
        Alu::LessUnsigned => (a < b).into(),
        Alu::Xor => a ^ b,
        Alu::ShiftRight => a.wrapping_shr(b),
        Alu::ShiftRightSigned => (a as i32).wrapping_shr(b) as u32,
        Alu::Or => a | b,
        Alu::And => a & b,
    }
}

fn holds(condition: Condition, a: u32, b: u32) -> bool {
    match condition {
        Condition::Eq => a == b,
        Condition::Ne => a != b,
        Condition::Lt => (a as i32) < b as i32,
        Condition::Ge => a as i32 >= b as i32,
        Condition::LtUnsigned => a < b,
        Condition::GeUnsigned => a >= b,
    }
}
