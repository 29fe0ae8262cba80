//! Moves elements within VMEM with the scalar core, for what lies in no whole lines: ragged rows, repeats and f32.

use crate::code::registers::ARGUMENTS;
use crate::code::{self, Code, IMMEDIATES, with};
use merlin_atlas_hardware::op::Alu;
use merlin_atlas_hardware::{Instruction, Op};

/// Its arguments are where to write and, unless it fills, where to read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Copy {
    pub unit: Unit,
    /// Outermost first: a count, and the bytes from one step to the next in each argument. The last is unrolled.
    pub loops: [(usize, [usize; 2]); 3],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    Bytes(u8),
    /// A bf16 becomes an f32.
    Widened,
    /// So many bytes of these bits.
    Filled(u8, u16),
}

const POINTERS: [u8; 2] = [ARGUMENTS[0], ARGUMENTS[1]];
/// Enough to keep a load under way in every slot.
const VALUES: [u8; 3] = [ARGUMENTS[2], ARGUMENTS[3], ARGUMENTS[4]];

impl Copy {
    /// In wider units where neighbours allow, given the offsets of its arguments. What repeats is loaded once.
    pub fn simplified(mut self, offsets: [usize; 2]) -> Self {
        let [planes, rows, (lanes, steps)] = self.loops;
        if let Unit::Bytes(size) = self.unit
            && steps == [usize::from(size); 2]
        {
            let bytes = lanes * usize::from(size);
            let strides = [planes, rows].into_iter().filter(|it| it.0 > 1).flat_map(|it| it.1);
            let word = 1 << strides.chain(offsets).fold(bytes | 4, |all, it| all | it).trailing_zeros();
            (self.unit, self.loops[2]) = (Unit::Bytes(word as u8), (bytes / word, [word; 2]));
        }
        if rows.0 > self.loops[2].0 && rows.0 <= 32 && (rows.1[1] == 0 || self.loops[2].0 < 4) {
            self.loops.swap(1, 2);
        }
        self
    }

    pub(super) fn write(&self, code: &mut Code) {
        let [(planes, plane_steps), (rows, row_steps), _] = self.loops;
        if let Unit::Filled(_, bits) = self.unit {
            code.extend(code::set(VALUES[0], bits.into()));
        }
        code.repeat(planes, |code| {
            code.repeat(rows, |code| {
                let moved = self.row(code);
                (0..2).for_each(|it| code.add(POINTERS[it], row_steps[it] as i32 - moved[it]));
                code.turn();
            });
            (0..2).for_each(|it| code.add(POINTERS[it], plane_steps[it] as i32 - (rows * row_steps[it]) as i32));
        });
    }

    /// Returns how far it has moved the pointers.
    fn row(&self, code: &mut Code) -> [i32; 2] {
        let ((lanes, steps), mut moved) = (self.loops[2], [0; 2]);
        let (loaded, stored) = match self.unit {
            Unit::Bytes(4) => (Some(Op::Load(4)), 4),
            Unit::Bytes(size) => (Some(Op::LoadUnsigned(size)), size),
            Unit::Widened => (Some(Op::LoadUnsigned(2)), 4),
            Unit::Filled(size, _) => (None, size),
        };
        for lane in 0..lanes {
            let mut offset = |code: &mut Code, side: usize| {
                let offset = (lane * steps[side]) as i32;
                if !IMMEDIATES.contains(&(offset - moved[side])) {
                    code.add(POINTERS[side], offset - std::mem::replace(&mut moved[side], offset));
                }
                offset - moved[side]
            };
            let value = VALUES[if steps[1] == 0 { 0 } else { lane % VALUES.len() }];
            if let Some(op) = loaded.filter(|_| lane == 0 || steps[1] != 0) {
                let from = offset(code, 1);
                code.push(with(op, value, POINTERS[1], from));
                code.extend(
                    (self.unit == Unit::Widened).then(|| with(Op::AluImmediate(Alu::ShiftLeft), value, value, 16)),
                );
            }
            let to = offset(code, 0);
            code.push(Instruction { b: value, ..with(Op::Store(stored), 0, POINTERS[0], to) });
        }
        moved
    }
}
