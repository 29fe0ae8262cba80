//! Decodes the 16-bit instructions into the same operations as their full forms.

use crate::decode::Parts;
use crate::op::{Kind, SystemOp, field, sign_extend};

const RA: u32 = 1;
const SP: u32 = 2;

pub(crate) fn decode(bits: u32) -> Option<Parts> {
    use Kind::*;
    let f = |high, low| field(bits, high, low);
    let (upper, lower) = (f(11, 7), f(6, 2));
    // The three-bit register fields name x8 to x15.
    let (short_upper, short_lower) = (8 + f(9, 7), 8 + f(4, 2));
    let shift = f(12, 12) << 5 | lower;
    let small = sign_extend(shift, 6);

    let parts = |kind, rd, rs1, rs2, imm| Some(Parts { kind, rd, rs1, rs2, imm });
    let immediate = |kind, rd, rs1, imm| parts(kind, rd, rs1, 0, imm);
    let access = |kind, data, base, offset: u32| parts(kind, data, base, data, offset as i32);
    let word = |kind| access(kind, short_lower, short_upper, f(5, 5) << 6 | f(12, 10) << 3 | f(6, 6) << 2);
    let double = |kind| access(kind, short_lower, short_upper, f(6, 5) << 6 | f(12, 10) << 3);
    let pop_double = |kind| access(kind, upper, SP, f(4, 2) << 6 | f(12, 12) << 5 | f(6, 5) << 3);
    let push_double = |kind| access(kind, lower, SP, f(9, 7) << 6 | f(12, 10) << 3);
    let branch = |kind| {
        let offset = f(12, 12) << 8 | f(6, 5) << 6 | f(2, 2) << 5 | f(11, 10) << 3 | f(4, 3) << 1;
        parts(kind, 0, short_upper, 0, sign_extend(offset, 9))
    };

    match (f(1, 0), f(15, 13)) {
        (0, 0) if f(12, 5) != 0 => {
            let offset = f(10, 7) << 6 | f(12, 11) << 4 | f(5, 5) << 3 | f(6, 6) << 2;
            immediate(Addi, short_lower, SP, offset as i32)
        }
        (0, 1) => double(Fld),
        (0, 2) => word(Lw),
        (0, 3) => double(Ld),
        (0, 5) => double(Fsd),
        (0, 6) => word(Sw),
        (0, 7) => double(Sd),

        (1, 0) => immediate(Addi, upper, upper, small),
        (1, 1) if upper != 0 => immediate(Addiw, upper, upper, small),
        (1, 2) => immediate(Addi, upper, 0, small),
        (1, 3) if small == 0 => None,
        (1, 3) if upper == SP => {
            let step = f(12, 12) << 9 | f(4, 3) << 7 | f(5, 5) << 6 | f(2, 2) << 5 | f(6, 6) << 4;
            immediate(Addi, SP, SP, sign_extend(step, 10))
        }
        (1, 3) => immediate(Addi, upper, 0, small << 12),
        (1, 4) => match f(11, 10) {
            0 => immediate(Srli, short_upper, short_upper, shift as i32),
            1 => immediate(Srai, short_upper, short_upper, shift as i32),
            2 => immediate(Andi, short_upper, short_upper, small),
            _ => {
                let kind = *[Sub, Xor, Or, And, Subw, Addw].get((f(12, 12) << 2 | f(6, 5)) as usize)?;
                parts(kind, short_upper, short_upper, short_lower, 0)
            }
        },
        (1, 5) => {
            let high = f(12, 12) << 11 | f(8, 8) << 10 | f(10, 9) << 8 | f(6, 6) << 7 | f(7, 7) << 6;
            immediate(Jal, 0, 0, sign_extend(high | f(2, 2) << 5 | f(11, 11) << 4 | f(5, 3) << 1, 12))
        }
        (1, 6) => branch(Beq),
        (1, 7) => branch(Bne),

        (2, 0) => immediate(Slli, upper, upper, shift as i32),
        (2, 1) => pop_double(Fld),
        (2, 2) if upper != 0 => access(Lw, upper, SP, f(3, 2) << 6 | f(12, 12) << 5 | f(6, 4) << 2),
        (2, 3) if upper != 0 => pop_double(Ld),
        (2, 4) => match (f(12, 12), upper, lower) {
            (0, 0, 0) => None,
            (0, _, 0) => immediate(Jalr, 0, upper, 0),
            (0, ..) => parts(Add, upper, 0, lower, 0),
            (_, 0, 0) => immediate(System(SystemOp::Ebreak), 0, 0, bits as i32),
            (_, _, 0) => immediate(Jalr, RA, upper, 0),
            _ => parts(Add, upper, upper, lower, 0),
        },
        (2, 5) => push_double(Fsd),
        (2, 6) => access(Sw, lower, SP, f(8, 7) << 6 | f(12, 9) << 2),
        (2, 7) => push_double(Sd),
        _ => None,
    }
}
