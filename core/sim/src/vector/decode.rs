//! Binds an encoding to a `vtype`, and refuses what the specification reserves.

use super::forms::{self, Form, Shape, Source};
use super::vtype::Vtype;
use super::{Addressing, FloatOp, Instruction, IntegerOp, MaskOp, Masking, Operand, Operation, Permutation};
use crate::Fault;
use crate::op::{Scalars, field, sign_extend};

const ARITHMETIC: u32 = 0x57;
const LOAD: u32 = 0x07;

pub(super) const ABSENT: Operand = Operand { first: 0, count: 0, bits: 0, is_signed: false };

pub(super) const CONFIGURE: Instruction = Instruction {
    operation: Operation::Configure,
    vd: ABSENT,
    vs2: ABSENT,
    vs1: ABSENT,
    immediate: 0,
    masking: Masking::None,
    fields: 1,
    is_float: false,
};

type Reason = &'static str;

/// The scalar registers of a vector instruction.
pub(crate) fn scalars(encoding: u32) -> Scalars {
    match (field(encoding, 14, 12), field(encoding, 31, 26)) {
        _ if field(encoding, 6, 0) != ARITHMETIC => {
            if field(encoding, 27, 26) == 2 {
                Scalars::Integers
            } else {
                Scalars::Integer
            }
        }
        (7, 0x00..=0x1f) => Scalars::IntegerToInteger,
        (7, 0x20..=0x2f) => Scalars::IntegersToInteger,
        (7, _) | (2, 0x10) => Scalars::ToInteger,
        (1, 0x10) => Scalars::ToFloat,
        (4 | 6, _) => Scalars::Integer,
        (5, _) => Scalars::Float,
        _ => Scalars::None,
    }
}

pub(super) fn decode(encoding: u32, vtype: Vtype) -> Result<Instruction, Fault> {
    let form = match (field(encoding, 6, 0), field(encoding, 14, 12)) {
        (ARITHMETIC, 7) if (0x41..0x60).contains(&field(encoding, 31, 25)) => None,
        (ARITHMETIC, 7) => return Ok(CONFIGURE),
        (ARITHMETIC, _) => forms::arithmetic(encoding, vtype.sew()),
        _ => transfer(encoding, vtype.sew()),
    };
    let form = form.ok_or(Fault::Illegal { encoding })?;
    bind(encoding, &form, vtype).and_then(check_overlaps).map_err(|reason| Fault::Reserved { encoding, reason })
}

/// The form of a load or store.
fn transfer(encoding: u32, sew: u32) -> Option<Form> {
    let is_load = field(encoding, 6, 0) == LOAD;
    let encoded = Shape::Group(memory_bits(encoding).ilog2() as i32 - sew.ilog2() as i32);
    let of_bytes = memory_bits(encoding) == 8;
    let (addressing, vd, vs2) = match (field(encoding, 28, 26), field(encoding, 24, 20)) {
        (0, 0) => (Addressing::Unit, encoded, Shape::Absent),
        (0, 8) if is_load || of_bytes => (Addressing::Whole, encoded, Shape::Absent),
        (0, 11) if of_bytes && field(encoding, 31, 29) == 0 => (Addressing::Mask, Shape::Bits, Shape::Absent),
        (0, 16) if is_load => (Addressing::FaultOnlyFirst, encoded, Shape::Absent),
        (2, _) => (Addressing::Strided, encoded, Shape::Absent),
        // Unordered accesses keep their order too.
        (1 | 3, _) => (Addressing::Indexed, Shape::Group(0), encoded),
        _ => return None,
    };
    let operation = if is_load { Operation::Load(addressing) } else { Operation::Store(addressing) };
    Some(Form { operation, shapes: [vd, vs2, Shape::Absent], signs: [false; 2] })
}

fn memory_bits(encoding: u32) -> u8 {
    8 << field(encoding, 13, 12)
}

fn bind(encoding: u32, form: &Form, vtype: Vtype) -> Result<Instruction, Reason> {
    use Operation::{Load, Permute, Store};
    let f = |high, low| field(encoding, high, low) as u8;
    let &Form { operation, shapes, signs } = form;
    let (vd, vs1, vs2) = (f(11, 7), f(19, 15), f(24, 20));
    let mut instruction = Instruction { operation, masking: masking(operation, f(25, 25) == 0)?, ..CONFIGURE };
    let is_arithmetic = !matches!(operation, Load(_) | Store(_));
    match operation {
        Load(Addressing::Whole) | Store(Addressing::Whole) => {
            instruction.vd = group(vd, f(31, 29) + 1, memory_bits(encoding))?;
        }
        _ if vtype == Vtype::ILLEGAL => return Err("vtype.vill is set; run a vsetvli with a supported type first"),
        // These move the bytes of a mask.
        Load(Addressing::Mask) | Store(Addressing::Mask) => instruction.vd = group(vd, 1, 8)?,
        Permute(Permutation::MoveWhole) => {
            instruction.vd = group(vd, vs1 + 1, vtype.sew() as u8)?;
            instruction.vs2 = group(vs2, vs1 + 1, vtype.sew() as u8)?;
        }
        _ if is_arithmetic && shapes[1] == Shape::Absent && vs2 != 0 => return Err("its vs2 field must be 0"),
        _ => {
            instruction.vd = operand(vd, shapes[0], vtype)?;
            instruction.vs2 = Operand { is_signed: signs[0], ..operand(vs2, shapes[1], vtype)? };
            instruction.vs1 = match Source::of(encoding) {
                _ if !is_arithmetic => ABSENT,
                Source::Vector => Operand { is_signed: signs[1], ..operand(vs1, shapes[2], vtype)? },
                _ => Operand { bits: vtype.sew() as u8, is_signed: signs[1], ..ABSENT },
            };
            instruction.fields = if is_arithmetic { 1 } else { f(31, 29) + 1 };
        }
    }
    instruction.immediate = immediate(operation, vs1);
    instruction.is_float = is_arithmetic && matches!(f(14, 12), 1 | 5);
    let narrowest_float = match operation {
        Operation::Float(FloatOp::ToInteger { .. }) => instruction.vs2.bits.into(),
        Operation::Float(FloatOp::FromInteger) => instruction.vd.bits.into(),
        _ => vtype.sew(),
    };
    if instruction.is_float && narrowest_float < 16 {
        return Err("its floats would have fewer than 16 bits");
    }
    let span = instruction.fields * instruction.vd.count;
    if span > 8 || instruction.vd.first + span > 32 {
        return Err("its fields would take more than 8 registers, or pass v31");
    }
    Ok(instruction)
}

fn masking(operation: Operation, reads_v0: bool) -> Result<Masking, Reason> {
    use {IntegerOp::*, Operation::*, Permutation::*};
    match operation {
        _ if !reads_v0 => Ok(Masking::None),
        Integer(AddCarry | SubBorrow | CarryOut | BorrowOut | Merge) => Ok(Masking::Operand),
        Load(Addressing::Whole | Addressing::Mask)
        | Store(Addressing::Whole | Addressing::Mask)
        | Mask(MaskOp::Logic(_))
        | Permute(ToScalar | FromScalar | Compress | MoveWhole) => Err("it cannot be masked"),
        _ => Ok(Masking::Enable),
    }
}

/// Shifts, offsets and indices are unsigned.
fn immediate(operation: Operation, bits: u8) -> i8 {
    use IntegerOp::*;
    match operation {
        Operation::Integer(ShiftLeft | ShiftRight | ScalingShift | Clip) | Operation::Permute(_) => bits as i8,
        _ => sign_extend(bits.into(), 5) as i8,
    }
}

fn operand(first: u8, shape: Shape, vtype: Vtype) -> Result<Operand, Reason> {
    let (scale, emul) = match shape {
        Shape::Absent => return Ok(ABSENT),
        Shape::Bits => return Ok(Operand { first, ..Operand::MASK }),
        Shape::Element(scale) => (scale, 0),
        Shape::Group(scale) => (scale, vtype.lmul() + scale),
    };
    match vtype.sew().ilog2() as i32 + scale {
        width @ 3..=6 => group(first, 1 << emul.max(0), 1 << width),
        _ => Err("its elements would have fewer than 8 bits or more than 64"),
    }
}

pub(super) fn group(first: u8, count: u8, bits: u8) -> Result<Operand, Reason> {
    if !matches!(count, 1 | 2 | 4 | 8) {
        return Err("a group must have 1, 2, 4 or 8 registers");
    }
    if !first.is_multiple_of(count) {
        return Err("a group must start at a multiple of its number of registers");
    }
    Ok(Operand { first, count, bits, is_signed: false })
}

fn check_overlaps(instruction: Instruction) -> Result<Instruction, Reason> {
    use {MaskOp::*, Operation::*, Permutation::*};
    let Instruction { operation, vd, fields, .. } = instruction;
    let must_be_apart = match operation {
        Store(_) | Reduce(_) => return Ok(instruction),
        Permute(SlideUp | SlideOneUp | Gather | Compress) => true,
        Mask(BeforeFirst | IncludingFirst | OnlyFirst | Iota) => true,
        _ => fields > 1,
    };
    let written = vd.first..vd.first + fields * vd.count;
    if instruction.masking != Masking::None && written.contains(&0) && (vd.bits != 1 || must_be_apart) {
        return Err("its destination overlaps the mask in v0");
    }
    for source in [instruction.vs2, instruction.vs1] {
        let read = source.registers();
        if read.start.max(written.start) >= read.end.min(written.end) {
            continue;
        }
        if must_be_apart {
            return Err("its destination overlaps a source");
        }
        if vd.bits < source.bits && written.start != read.start {
            return Err("a narrower destination may overlap only the lowest part of a source");
        }
        // Its EMUL is that of the destination times the ratio of their widths.
        let is_whole = u32::from(vd.count) * u32::from(source.bits) >= u32::from(vd.bits);
        if vd.bits > source.bits && !(is_whole && written.end == read.end) {
            return Err("only a source of whole registers may overlap a wider destination, in its highest part");
        }
    }
    Ok(instruction)
}
