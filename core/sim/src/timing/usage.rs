//! What an instruction needs of the pipeline, worked out once when it is decoded.

use super::rocket::Words;
use crate::op::{AtomicOp, DISCARD, FloatOp, Kind, Op, Scalars, SystemOp, field};

/// The scoreboard numbers the floating-point registers from here.
pub(super) const FLOAT: u8 = 64;
/// The scoreboard's entry that is read in place of an absent register, and never written.
const ABSENT: u8 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Unit {
    /// The end of a block, which is no instruction.
    None,
    Alu,
    Branch,
    Jump,
    Load,
    Store,
    Atomic,
    MulDiv,
    /// One of the pipelines with a floating-point result.
    Float,
    FloatToInteger,
    FloatDivide,
    System,
    Coprocessor,
    /// Only its scalar registers are known here. Rocket has no such unit.
    Vector,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub unit: Unit,
    pub words: Words,
    /// Whether, as a taken branch or jump, it issues from the decoder's buffer of 16 bits.
    pub is_buffered: bool,
    /// The registers that must be ready. Rocket also waits for the destination.
    pub waits_for: [u8; 4],
    pub destination: u8,
    /// Cycles from issue until an instruction that needs the result can issue, where that is fixed.
    pub latency: u8,
    /// For [`Unit::Float`], cycles from issue until the result takes the write port.
    pub write_port: u8,
    /// Bytes accessed in memory.
    pub size: u8,
    /// Whether it takes the integer write port, even if only for `x0`.
    pub writes_integer: bool,
    pub uses_fpu: bool,
}

impl Usage {
    /// The usage of each operation in a block.
    pub fn of_block(ops: &[Op]) -> impl Iterator<Item = Self> {
        let lengths_before = std::iter::once(0).chain(ops.iter().map(|op| op.length));
        ops.iter().zip(lengths_before).map(|(op, before)| Self {
            is_buffered: op.length == 2 && if op.pc % 4 == 2 { before != 0 } else { before == 2 },
            words: Words::of(op),
            ..Self::of(op)
        })
    }

    fn of(op: &Op) -> Self {
        use Kind::*;
        let (rd, rs1, rs2) = (op.rd, op.rs1, op.rs2);
        let load = |size, rd, latency| Self { size, ..Self::new(Unit::Load, Some(rd), &[rs1], latency) };
        let store = |size, rs2| Self { size, ..Self::new(Unit::Store, None, &[rs1, rs2], 0) };
        let bit = |index| field(op.encoding(), index, index) == 1;
        match op.kind {
            FallThrough => Self::new(Unit::None, None, &[], 0),
            Auipc => Self::new(Unit::Alu, Some(rd), &[], 1),
            Jal => Self::new(Unit::Jump, Some(rd), &[], 1),
            Jalr => Self::new(Unit::Jump, Some(rd), &[rs1], 2),
            Beq | Bne | Blt | Bge | Bltu | Bgeu => Self::new(Unit::Branch, None, &[rs1, rs2], 0),
            // Bytes and halfwords miss the fast bypass.
            Lb | Lbu => load(1, rd, 3),
            Lh | Lhu => load(2, rd, 3),
            Lw | Lwu => load(4, rd, 2),
            Ld => load(8, rd, 2),
            Flw => load(4, FLOAT + rd, 4),
            Fld => load(8, FLOAT + rd, 4),
            Sb => store(1, rs2),
            Sh => store(2, rs2),
            Sw => store(4, rs2),
            Sd => store(8, rs2),
            Fsw => store(4, FLOAT + rs2),
            Fsd => store(8, FLOAT + rs2),
            Addi | Slti | Sltiu | Xori | Ori | Andi | Slli | Srli | Srai | Addiw | Slliw | Srliw | Sraiw => {
                Self::new(Unit::Alu, Some(rd), &[rs1], 1)
            }
            Add | Sub | Sll | Slt | Sltu | Xor | Srl | Sra | Or | And | Addw | Subw | Sllw | Srlw | Sraw => {
                Self::new(Unit::Alu, Some(rd), &[rs1, rs2], 1)
            }
            Mul | Mulh | Mulhsu | Mulhu | Div | Divu | Rem | Remu | Mulw | Divw | Divuw | Remw | Remuw => {
                Self::new(Unit::MulDiv, Some(rd), &[rs1, rs2], 0)
            }
            Single(float) => Self::float(float, op, false),
            Double(float) => Self::float(float, op, true),
            Atomic(atomic) => {
                let latency = if atomic == AtomicOp::StoreConditional { 3 } else { 2 };
                Self { size: if bit(12) { 8 } else { 4 }, ..Self::new(Unit::Atomic, Some(rd), &[rs1, rs2], latency) }
            }
            System(SystemOp::Csr) => Self::new(Unit::System, Some(rd), &[if bit(14) { ABSENT } else { rs1 }], 3),
            System(_) => Self::new(Unit::System, None, &[], 0),
            Vector(scalars) => Self::vector(scalars, op),
            Custom => {
                let sources =
                    [(13, rs1), (12, rs2)].map(|(index, register)| if bit(index) { register } else { ABSENT });
                Self::new(Unit::Coprocessor, bit(14).then_some(rd), &sources, 0)
            }
        }
    }

    fn float(float: FloatOp, op: &Op, is_double: bool) -> Self {
        use FloatOp::*;
        let [rd, rs1, rs2, rs3] = [op.rd, op.rs1, op.rs2, field(op.encoding(), 31, 27) as u8].map(|r| FLOAT + r);
        // Only the double-precision pipeline outlasts the interlocks, and its scoreboard bit clears a cycle late.
        let (write_port, latency) = if is_double { (5, 6) } else { (4, 4) };
        let fma = |sources: &[u8]| Self { write_port, ..Self::new(Unit::Float, Some(rd), sources, latency) };
        let short = |sources: &[u8]| Self { write_port: 3, ..Self::new(Unit::Float, Some(rd), sources, 4) };
        match float {
            Add | Sub | Mul => fma(&[rs1, rs2]),
            MulAdd | MulSub | NegMulSub | NegMulAdd => fma(&[rs1, rs2, rs3]),
            Div => Self::new(Unit::FloatDivide, Some(rd), &[rs1, rs2], 0),
            Sqrt => Self::new(Unit::FloatDivide, Some(rd), &[rs1], 0),
            CopySign | CopyNegatedSign | XorSign | Min | Max => short(&[rs1, rs2]),
            FromOtherFormat => short(&[rs1]),
            FromInteger | FromBits => short(&[op.rs1]),
            Eq | Lt | Le => Self::new(Unit::FloatToInteger, Some(op.rd), &[rs1, rs2], 3),
            Class | ToInteger | ToBits => Self::new(Unit::FloatToInteger, Some(op.rd), &[rs1], 3),
        }
    }

    fn vector(scalars: Scalars, op: &Op) -> Self {
        let vector = |destination, sources: &[u8]| Self::new(Unit::Vector, destination, sources, 1);
        match scalars {
            Scalars::None => vector(None, &[]),
            Scalars::Integer => vector(None, &[op.rs1]),
            Scalars::Integers => vector(None, &[op.rs1, op.rs2]),
            Scalars::Float => vector(None, &[FLOAT + op.rs1]),
            Scalars::ToInteger => vector(Some(op.rd), &[]),
            Scalars::ToFloat => vector(Some(FLOAT + op.rd), &[]),
            Scalars::IntegerToInteger => vector(Some(op.rd), &[op.rs1]),
            Scalars::IntegersToInteger => vector(Some(op.rd), &[op.rs1, op.rs2]),
        }
    }

    fn new(unit: Unit, destination: Option<u8>, sources: &[u8], latency: u8) -> Self {
        let mut waits_for = [ABSENT; 4];
        waits_for[..sources.len()].copy_from_slice(sources);
        waits_for[3] = destination.filter(|&register| register != DISCARD).unwrap_or(ABSENT);
        Self {
            unit,
            words: Words::Same,
            is_buffered: false,
            waits_for,
            destination: destination.unwrap_or(DISCARD),
            latency,
            write_port: 0,
            size: 0,
            writes_integer: destination.is_some_and(|register| register < FLOAT),
            uses_fpu: waits_for.iter().any(|&register| register >= FLOAT),
        }
    }
}
