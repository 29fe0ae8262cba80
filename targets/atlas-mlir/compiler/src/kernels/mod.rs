//! The subroutines that compute. Each takes addresses in VMEM, and has its loops, counts and strides built in.

mod copy;
mod map;
mod product;

pub use copy::{Copy, Unit};
pub use map::Map;
pub use product::{MOST_DEPTH, Panels, Product};

use crate::code::registers::{ARGUMENTS, LINK, STEPS_DONE, ZERO};
use crate::code::{self, Code, WORD, add_immediate, with};
use merlin_atlas_hardware::{Instruction, Op};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Kernel {
    Product(Product),
    Map(Map),
    Copy(Copy),
    /// Writes these words.
    Literal(Vec<u32>),
}

/// How the tiles of a rectangle lie in VMEM, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Lattice {
    /// To the tile below, and to the one on the right.
    pub steps: [i32; 2],
    /// From the first register of a bf16 tile to its second. It is 0 for fp8.
    pub half: i32,
}

impl Kernel {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Product(_) => "product",
            Self::Map(_) => "map",
            Self::Copy(_) => "copy",
            Self::Literal(_) => "literal",
        }
    }

    /// The bytes that its addresses count in.
    pub fn address_unit(&self) -> usize {
        if matches!(self, Self::Product(_) | Self::Map(_)) { WORD as usize } else { 1 }
    }

    pub fn instructions(&self) -> Vec<Instruction> {
        let mut code = Code::default();
        match self {
            Self::Product(product) => product.write(&mut code),
            Self::Map(map) => map.write(&mut code),
            Self::Copy(copy) => copy.write(&mut code),
            Self::Literal(words) => write_literal(&mut code, words),
        }
        [code::scheduled(&code), vec![with(Op::Jalr, ZERO, LINK, 1), add_immediate(STEPS_DONE, STEPS_DONE, 1)]].concat()
    }
}

impl Lattice {
    /// Loads or stores the tile at a position, in one register or a pair.
    fn transfer(self, code: &mut Code, op: Op, register: u8, pointer: u8, [row, column]: [usize; 2]) {
        let offset = row as i32 * self.steps[0] + column as i32 * self.steps[1];
        code.tile(op, register, pointer, offset);
        if self.half != 0 {
            code.tile(op, register + 1, pointer, offset + self.half);
        }
    }
}

fn write_literal(code: &mut Code, words: &[u32]) {
    let [pointer, value, ..] = ARGUMENTS;
    for (at, &word) in words.iter().enumerate() {
        if at == 0 || words[at - 1] != word {
            code.extend(code::set(value, word as i32));
        }
        code.push(Instruction { b: value, ..with(Op::Store(4), 0, pointer, at as i32 * WORD) });
    }
}
