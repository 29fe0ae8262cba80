//! Code before it has a schedule: instructions in the order of their effects, and counted loops.

mod gaps;
pub mod registers;
mod schedule;

pub use schedule::{TURN, scheduled};

use merlin_atlas_hardware::op::{Alu, Condition};
use merlin_atlas_hardware::{Instruction, Op};
use registers::ZERO;

/// What the immediate of a scalar instruction holds.
pub const IMMEDIATES: std::ops::Range<i32> = -2048..2048;
/// Tiles and transfers address VMEM in these.
pub const WORD: i32 = 4;
pub const NOP: Instruction = with(Op::AluImmediate(Alu::Add), ZERO, ZERO, 0);

#[derive(Default)]
pub struct Code {
    nodes: Vec<Node>,
    depth: usize,
}

enum Node {
    /// The scheduler may reorder these, as far as their registers allow. It knows nothing of what they do to memory.
    Straight(Vec<Instruction>),
    Loop {
        count: usize,
        counter: u8,
        body: Vec<Node>,
    },
    /// Lets the mover run, where no instruction leaves time for it.
    Turn,
}

pub const fn of(op: Op, d: u8, a: u8, b: u8) -> Instruction {
    Instruction { op, d, a, b, immediate: 0 }
}

pub const fn with(op: Op, d: u8, a: u8, immediate: i32) -> Instruction {
    Instruction { op, d, a, b: 0, immediate }
}

pub const fn add_immediate(d: u8, a: u8, immediate: i32) -> Instruction {
    with(Op::AluImmediate(Alu::Add), d, a, immediate)
}

pub const fn branch(condition: Condition, a: u8, b: u8, distance: i32) -> Instruction {
    Instruction { op: Op::Branch(condition), d: 0, a, b, immediate: distance }
}

/// Two instructions that set a register, whatever the value.
pub fn set_long(register: u8, value: i32) -> [Instruction; 2] {
    let low = value << 20 >> 20;
    [with(Op::Lui, register, 0, (value.wrapping_sub(low) as u32 >> 12) as i32), add_immediate(register, register, low)]
}

pub fn set(register: u8, value: i32) -> Vec<Instruction> {
    match set_long(register, value) {
        _ if IMMEDIATES.contains(&value) => vec![add_immediate(register, ZERO, value)],
        [high, low] if low.immediate == 0 => vec![high],
        both => both.into(),
    }
}

/// A large amount goes through `spare`.
pub fn add(register: u8, amount: i32, spare: u8) -> Vec<Instruction> {
    match amount {
        0 => Vec::new(),
        _ if IMMEDIATES.contains(&amount) => vec![add_immediate(register, register, amount)],
        _ => [set(spare, amount), vec![of(Op::Alu(Alu::Add), register, register, spare)]].concat(),
    }
}

/// Goes back over `length` words while the counter is not zero. `slot` runs either way.
pub fn loop_end(counter: u8, length: usize, slot: Instruction) -> Vec<Instruction> {
    match -(length as i32) {
        back if IMMEDIATES.contains(&back) => vec![branch(Condition::Ne, counter, ZERO, back), slot],
        back => vec![branch(Condition::Eq, counter, ZERO, 4), slot, with(Op::Jal, ZERO, 0, back - 2), NOP],
    }
}

impl Code {
    pub fn push(&mut self, instruction: Instruction) {
        match self.nodes.last_mut() {
            Some(Node::Straight(instructions)) => instructions.push(instruction),
            _ => self.nodes.push(Node::Straight(vec![instruction])),
        }
    }

    pub fn extend(&mut self, instructions: impl IntoIterator<Item = Instruction>) {
        instructions.into_iter().for_each(|instruction| self.push(instruction));
    }

    pub fn add(&mut self, register: u8, amount: i32) {
        self.extend(add(register, amount, registers::SPARE));
    }

    pub fn turn(&mut self) {
        self.nodes.push(Node::Turn);
    }

    /// Loops nest two deep.
    pub fn repeat(&mut self, count: usize, body: impl FnOnce(&mut Self)) {
        match count {
            0 => {}
            1 => body(self),
            _ => {
                let counter = registers::COUNTERS[self.depth];
                self.extend(set(counter, count as i32));
                let mut inner = Self { nodes: Vec::new(), depth: self.depth + 1 };
                body(&mut inner);
                inner.add(counter, -1);
                self.nodes.push(Node::Loop { count, counter, body: inner.nodes });
            }
        }
    }

    /// Loads or stores the tile that lies so many bytes from a pointer.
    pub fn tile(&mut self, op: Op, register: u8, pointer: u8, bytes: i32) {
        self.push(with(op, register, pointer, bytes / (32 * WORD)));
    }
}
