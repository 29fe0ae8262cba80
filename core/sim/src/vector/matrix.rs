//! The matrix units that vendors add to the vector unit. Both multiply bytes into sums of 32 bits.

use super::decode::{ABSENT, CONFIGURE, group};
use super::vtype::Vtype;
use super::{Instruction, MatrixOp, Operand, Operation, State};
use crate::Fault;
use crate::op::field;

/// A vendor's matrix extension. Their encodings collide with others', so a core has one at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixUnit {
    /// SpacemiT's `vmadot`, at VLEN 256. It takes the opcode `custom-1`.
    Ime,
    /// Saturn's outer-product unit, without its fp8 product.
    Opu,
}

pub(crate) const IME_OPCODE: u32 = 0x2b;
/// IME multiplies 4 rows by 4 columns, each of 8 bytes.
const SIDE: usize = 4;
const DEPTH: usize = 8;
const OPU_TILES: u8 = 4;

impl MatrixUnit {
    /// The sums that it holds outside the vector registers.
    pub(super) fn sums(self, vlenb: usize) -> usize {
        if self == Self::Opu { usize::from(OPU_TILES) * vlenb * vlenb } else { 0 }
    }

    /// `None` if the instruction is not this unit's.
    pub(super) fn decode(self, encoding: u32, vtype: Vtype) -> Option<Result<Instruction, Fault>> {
        let f = |high, low| field(encoding, high, low);
        let bound = match (self, f(6, 0), f(14, 12), f(31, 25)) {
            (Self::Ime, IME_OPCODE, 0..=3, 0x71) => dot(encoding, 0, vtype),
            (Self::Ime, IME_OPCODE, _, 0x73) if f(15, 14) < 3 => dot(encoding, f(15, 14) as u8 + 1, vtype),
            (_, IME_OPCODE, ..) => return Some(Err(Fault::Illegal { encoding })),
            (Self::Opu, 0x57, 2, 0x51) => on_tile(MatrixOp::OuterProduct, encoding, vtype),
            (Self::Opu, 0x57, 6, 0x55) => on_tile(MatrixOp::Write, encoding, vtype),
            (Self::Opu, 0x57, 6, 0x59) => on_tile(MatrixOp::WriteAll, encoding, vtype),
            (Self::Opu, 0x57, 6, 0x5d) => on_tile(MatrixOp::Read, encoding, vtype),
            _ => return None,
        };
        Some(bound.map_err(|reason| Fault::Reserved { encoding, reason }))
    }
}

fn dot(encoding: u32, slide: u8, vtype: Vtype) -> Result<Instruction, &'static str> {
    let f = |high, low| field(encoding, high, low) as u8;
    if vtype == Vtype::ILLEGAL || (vtype.sew(), vtype.lmul()) != (8, 0) {
        return Err("it needs e8 and m1");
    }
    let rows = if slide == 0 { group(f(19, 15), 1, 8)? } else { group(2 * f(19, 16), 2, 8)? };
    Ok(Instruction {
        operation: Operation::Matrix(MatrixOp::Dot),
        vd: group(f(11, 7), 2, 32)?,
        vs1: Operand { is_signed: f(13, 13) == 1, ..rows },
        vs2: Operand { is_signed: f(12, 12) == 1, ..group(f(24, 20), 1, 8)? },
        immediate: slide as i8,
        ..CONFIGURE
    })
}

/// At twice the LMUL an instruction also works on the next tile.
fn on_tile(op: MatrixOp, encoding: u32, vtype: Vtype) -> Result<Instruction, &'static str> {
    let f = |high, low| field(encoding, high, low) as u8;
    let tiles = match vtype.lmul() + 3 - vtype.sew().ilog2() as i32 {
        doublings @ 0..=1 if vtype != Vtype::ILLEGAL => 1 << doublings,
        _ => return Err("vtype must hold one or two rows of a tile, as e8 with m1 and e32 with m4 do"),
    };
    let row = |first| group(first, 4 * tiles, 32);
    let (tile, vd, vs2, vs1) = match op {
        MatrixOp::Read => (f(24, 20), row(f(11, 7))?, ABSENT, ABSENT),
        MatrixOp::OuterProduct => (f(11, 7), ABSENT, group(f(24, 20), tiles, 8)?, group(f(19, 15), 1, 8)?),
        _ => (f(11, 7), ABSENT, row(f(24, 20))?, ABSENT),
    };
    let may_be_columns = matches!(op, MatrixOp::Write | MatrixOp::WriteAll);
    if if may_be_columns { tile % COLUMNS } else { tile } + tiles > OPU_TILES {
        return Err("there are only four tiles");
    }
    Ok(Instruction { operation: Operation::Matrix(op), vd, vs2, vs1, immediate: tile as i8, ..CONFIGURE })
}

/// Added to a tile's number, it makes a write take columns for rows.
const COLUMNS: u8 = 16;

impl State {
    /// `scalar` is the number of a row. The outer-product unit ignores `vl`.
    pub(super) fn matrix(&mut self, instruction: &Instruction, op: MatrixOp, scalar: u64) -> Result<(), &'static str> {
        let (side, number) = (self.vlenb(), instruction.immediate as u8);
        let (first, line) = (usize::from(number % COLUMNS) * side * side, scalar as usize % side);
        let at = |line: usize, element: usize| {
            let (tile, within) = (element / side, element % side);
            first + tile * side * side + if number >= COLUMNS { within * side + line } else { line * side + within }
        };
        let &Instruction { vd, vs2, vs1, .. } = instruction;
        let file = &mut self.registers;
        match op {
            MatrixOp::Dot if (side, self.vl) != (SIDE * DEPTH, side) => {
                return Err("it needs a VLEN of 256 and a vl of 32");
            }
            MatrixOp::Dot => {
                let factors = |operand: Operand, skipped: usize| -> [i16; SIDE * DEPTH] {
                    let bytes = &file.bytes[file.start(operand) + skipped * DEPTH..][..SIDE * DEPTH];
                    std::array::from_fn(
                        |at| if operand.is_signed { (bytes[at] as i8).into() } else { bytes[at].into() },
                    )
                };
                let (rows, columns) = (factors(vs1, number.into()), factors(vs2, 0));
                let span = file.span(vd, 0..SIDE * SIDE);
                for (at, sum) in file.bytes[span].as_chunks_mut().0.iter_mut().enumerate() {
                    let pairs = rows[at / SIDE * DEPTH..][..DEPTH].iter().zip(&columns[at % SIDE * DEPTH..][..DEPTH]);
                    let dot: i32 = pairs.map(|(&a, &b)| i32::from(a) * i32::from(b)).sum();
                    *sum = i32::from_le_bytes(*sum).wrapping_add(dot).to_le_bytes();
                }
            }
            MatrixOp::OuterProduct => {
                let columns = file.bytes[file.span(vs2, 0..usize::from(vs2.count) * side)].chunks(side);
                for (tile, columns) in self.sums[first..].chunks_mut(side * side).zip(columns) {
                    for (sums, &a) in tile.chunks_mut(side).zip(&file.bytes[file.span(vs1, 0..side)]) {
                        for (sum, &b) in sums.iter_mut().zip(columns) {
                            *sum = sum.wrapping_add((i16::from(a as i8) * i16::from(b as i8)).into());
                        }
                    }
                }
            }
            MatrixOp::Read => {
                let span = file.span(vd, 0..usize::from(vd.count) * side / 4);
                for (element, bytes) in file.bytes[span].as_chunks_mut().0.iter_mut().enumerate() {
                    *bytes = self.sums[at(line, element)].to_le_bytes();
                }
            }
            MatrixOp::Write | MatrixOp::WriteAll => {
                let values = file.bytes[file.span(vs2, 0..usize::from(vs2.count) * side / 4)].as_chunks().0;
                for line in if op == MatrixOp::Write { line..line + 1 } else { 0..side } {
                    (0..).zip(values).for_each(|(element, &it)| self.sums[at(line, element)] = i32::from_le_bytes(it));
                }
            }
        }
        Ok(())
    }
}
