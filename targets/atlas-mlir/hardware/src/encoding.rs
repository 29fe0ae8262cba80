//! The table of instructions: their names, bits and operands.

use crate::op::Unit::{Systolic, Trees};
use crate::op::{Alu, Binary, Condition, Fold, Function, MatrixOp, Op, Region, Update, VectorOp as V};

/// Where an instruction keeps an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    D,
    A,
    B,
    Immediate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Scale,
    /// A tensor register.
    Tile,
    /// An even tensor register and the next, which hold a tile of bf16.
    Pair,
    Weights,
    Accumulator,
    Number,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operand {
    pub kind: Kind,
    pub field: Field,
    pub is_written: bool,
}

impl Operand {
    const fn new(kind: Kind, field: Field) -> Self {
        Self { kind, field, is_written: matches!(field, Field::D) }
    }

    const fn read(self) -> Self {
        Self { is_written: false, ..self }
    }
}

const XD: Operand = Operand::new(Kind::Scalar, Field::D);
const XA: Operand = Operand::new(Kind::Scalar, Field::A);
const XB: Operand = Operand::new(Kind::Scalar, Field::B);
const ED: Operand = Operand::new(Kind::Scale, Field::D);
const EA: Operand = Operand::new(Kind::Scale, Field::A);
const MD: Operand = Operand::new(Kind::Tile, Field::D);
const MA: Operand = Operand::new(Kind::Tile, Field::A);
const MB: Operand = Operand::new(Kind::Tile, Field::B);
const PD: Operand = Operand::new(Kind::Pair, Field::D);
const PA: Operand = Operand::new(Kind::Pair, Field::A);
const PB: Operand = Operand::new(Kind::Pair, Field::B);
const WD: Operand = Operand::new(Kind::Weights, Field::D);
const WB: Operand = Operand::new(Kind::Weights, Field::B);
const CD: Operand = Operand::new(Kind::Accumulator, Field::D);
const CB: Operand = Operand::new(Kind::Accumulator, Field::B);
const SMALL: Operand = Operand::new(Kind::Number, Field::A);
const NUMBER: Operand = Operand::new(Kind::Number, Field::Immediate);

/// The lowest bit of part of a field, and its width.
pub(crate) type Bits = (u32, u32);

pub(crate) struct Format {
    /// The bits that tell instructions apart.
    pub mask: u32,
    /// `d`, `a` and `b`.
    pub registers: [Bits; 3],
    /// Its pieces, from the lowest.
    pub immediate: &'static [Bits],
    pub is_signed: bool,
}

const R: Format = Format { mask: 0xfe00_707f, registers: [(7, 5), (15, 5), (20, 5)], immediate: &[], is_signed: false };
const SHIFT: Format = Format { immediate: &[(20, 5)], ..R };
const I: Format = Format { mask: 0x707f, immediate: &[(20, 12)], is_signed: true, ..R };
const UNSIGNED: Format = Format { is_signed: false, ..I };
const S: Format = Format { immediate: &[(7, 5), (25, 7)], ..I };
const U: Format = Format { mask: 0x7f, immediate: &[(12, 20)], ..R };
/// These two count instructions where RV32I counts pairs of bytes.
const B: Format = Format { immediate: &[(8, 4), (25, 6), (7, 1), (31, 1)], ..I };
const J: Format = Format { mask: 0x7f, immediate: &[(21, 10), (20, 1), (12, 8), (31, 1)], ..I };
const WHOLE: Format = Format { mask: u32::MAX, ..R };
/// The immediate is the channel.
const DMA: Format = Format { mask: 0xfe00_007f, immediate: &[(12, 3)], ..R };
const CONFIG: Format = Format { mask: 0xfff0_0fff, ..DMA };
const WAIT: Format = Format { mask: 0xffff_8fff, ..DMA };
const VR: Format = Format { mask: 0xfe00_007f, registers: [(7, 6), (13, 6), (19, 6)], ..R };
const VLS: Format = Format { mask: 0x607f, registers: [(7, 6), (15, 5), (0, 0)], ..I };
const VI: Format = Format { mask: 0xe07f, immediate: &[(16, 16)], ..VR };

pub(crate) struct Encoding {
    pub name: &'static str,
    pub op: Op,
    pub format: &'static Format,
    pub bits: u32,
    /// In the order in which they are written.
    pub operands: &'static [Operand],
}

const fn row(name: &'static str, op: Op, format: &'static Format, bits: u32, operands: &'static [Operand]) -> Encoding {
    Encoding { name, op, format, bits, operands }
}

pub(crate) const ENCODINGS: &[Encoding] = &[
    row("add", Op::Alu(Alu::Add), &R, 0x0000_0033, &[XD, XA, XB]),
    row("sub", Op::Alu(Alu::Sub), &R, 0x4000_0033, &[XD, XA, XB]),
    row("sll", Op::Alu(Alu::ShiftLeft), &R, 0x0000_1033, &[XD, XA, XB]),
    row("slt", Op::Alu(Alu::Less), &R, 0x0000_2033, &[XD, XA, XB]),
    row("sltu", Op::Alu(Alu::LessUnsigned), &R, 0x0000_3033, &[XD, XA, XB]),
    row("xor", Op::Alu(Alu::Xor), &R, 0x0000_4033, &[XD, XA, XB]),
    row("srl", Op::Alu(Alu::ShiftRight), &R, 0x0000_5033, &[XD, XA, XB]),
    row("sra", Op::Alu(Alu::ShiftRightSigned), &R, 0x4000_5033, &[XD, XA, XB]),
    row("or", Op::Alu(Alu::Or), &R, 0x0000_6033, &[XD, XA, XB]),
    row("and", Op::Alu(Alu::And), &R, 0x0000_7033, &[XD, XA, XB]),
    row("addi", Op::AluImmediate(Alu::Add), &I, 0x0000_0013, &[XD, XA, NUMBER]),
    row("slli", Op::AluImmediate(Alu::ShiftLeft), &SHIFT, 0x0000_1013, &[XD, XA, NUMBER]),
    row("slti", Op::AluImmediate(Alu::Less), &I, 0x0000_2013, &[XD, XA, NUMBER]),
    row("sltiu", Op::AluImmediate(Alu::LessUnsigned), &I, 0x0000_3013, &[XD, XA, NUMBER]),
    row("xori", Op::AluImmediate(Alu::Xor), &I, 0x0000_4013, &[XD, XA, NUMBER]),
    row("srli", Op::AluImmediate(Alu::ShiftRight), &SHIFT, 0x0000_5013, &[XD, XA, NUMBER]),
    row("srai", Op::AluImmediate(Alu::ShiftRightSigned), &SHIFT, 0x4000_5013, &[XD, XA, NUMBER]),
    row("ori", Op::AluImmediate(Alu::Or), &I, 0x0000_6013, &[XD, XA, NUMBER]),
    row("andi", Op::AluImmediate(Alu::And), &I, 0x0000_7013, &[XD, XA, NUMBER]),
    row("lui", Op::Lui, &U, 0x0000_0037, &[XD, NUMBER]),
    row("auipc", Op::Auipc, &U, 0x0000_0017, &[XD, NUMBER]),
    row("beq", Op::Branch(Condition::Eq), &B, 0x0000_0063, &[XA, XB, NUMBER]),
    row("bne", Op::Branch(Condition::Ne), &B, 0x0000_1063, &[XA, XB, NUMBER]),
    row("blt", Op::Branch(Condition::Lt), &B, 0x0000_4063, &[XA, XB, NUMBER]),
    row("bge", Op::Branch(Condition::Ge), &B, 0x0000_5063, &[XA, XB, NUMBER]),
    row("bltu", Op::Branch(Condition::LtUnsigned), &B, 0x0000_6063, &[XA, XB, NUMBER]),
    row("bgeu", Op::Branch(Condition::GeUnsigned), &B, 0x0000_7063, &[XA, XB, NUMBER]),
    row("jal", Op::Jal, &J, 0x0000_006f, &[XD, NUMBER]),
    row("jalr", Op::Jalr, &I, 0x0000_0067, &[XD, XA, NUMBER]),
    row("delay", Op::Delay, &UNSIGNED, 0x0000_1067, &[NUMBER]),
    row("csrrw", Op::Csr(Update::Write), &UNSIGNED, 0x0000_1073, &[XD, NUMBER, XA]),
    row("csrrs", Op::Csr(Update::Set), &UNSIGNED, 0x0000_2073, &[XD, NUMBER, XA]),
    row("csrrc", Op::Csr(Update::Clear), &UNSIGNED, 0x0000_3073, &[XD, NUMBER, XA]),
    row("csrrwi", Op::CsrImmediate(Update::Write), &UNSIGNED, 0x0000_5073, &[XD, NUMBER, SMALL]),
    row("csrrsi", Op::CsrImmediate(Update::Set), &UNSIGNED, 0x0000_6073, &[XD, NUMBER, SMALL]),
    row("csrrci", Op::CsrImmediate(Update::Clear), &UNSIGNED, 0x0000_7073, &[XD, NUMBER, SMALL]),
    row("fence", Op::Fence, &I, 0x0000_000f, &[]),
    row("ecall", Op::Ecall, &WHOLE, 0x0000_0073, &[]),
    row("ebreak", Op::Ebreak, &WHOLE, 0x0010_0073, &[]),
    row("lb", Op::Load(1), &I, 0x0000_0003, &[XD, XA, NUMBER]),
    row("lh", Op::Load(2), &I, 0x0000_1003, &[XD, XA, NUMBER]),
    row("lw", Op::Load(4), &I, 0x0000_2003, &[XD, XA, NUMBER]),
    row("lbu", Op::LoadUnsigned(1), &I, 0x0000_4003, &[XD, XA, NUMBER]),
    row("lhu", Op::LoadUnsigned(2), &I, 0x0000_5003, &[XD, XA, NUMBER]),
    row("seld", Op::LoadScale, &I, 0x0000_6003, &[ED, XA, NUMBER]),
    row("seli", Op::SetScale, &I, 0x0000_7003, &[ED, NUMBER]),
    row("sb", Op::Store(1), &S, 0x0000_0023, &[XB, XA, NUMBER]),
    row("sh", Op::Store(2), &S, 0x0000_1023, &[XB, XA, NUMBER]),
    row("sw", Op::Store(4), &S, 0x0000_2023, &[XB, XA, NUMBER]),
    row("vload", Op::LoadTile, &VLS, 0x0000_0007, &[MD, XA, NUMBER]),
    row("vstore", Op::StoreTile, &VLS, 0x0000_2007, &[MD.read(), XA, NUMBER]),
    row("dma.load", Op::DmaLoad, &DMA, 0x0000_007b, &[XD.read(), XA, XB, NUMBER]),
    row("dma.store", Op::DmaStore, &DMA, 0x0200_007b, &[XD.read(), XA, XB, NUMBER]),
    row("dma.config", Op::DmaConfig, &CONFIG, 0x0000_007f, &[XA]),
    row("dma.wait", Op::DmaWait, &WAIT, 0x0200_007f, &[NUMBER]),
    row("vtrpose", Op::Transpose, &VR, 0x0000_006b, &[MD, MA]),
    row("vmatpush.weight.mxu0", Op::Matrix(Systolic, MatrixOp::PushWeights), &VR, 0x0000_0077, &[WD, MA]),
    row("vmatpush.weight.mxu1", Op::Matrix(Trees, MatrixOp::PushWeights), &VR, 0x0200_0077, &[WD, MA]),
    row("vmatpush.acc.fp8.mxu0", Op::Matrix(Systolic, MatrixOp::PushFp8), &VR, 0x0400_0077, &[CD, MA]),
    row("vmatpush.acc.fp8.mxu1", Op::Matrix(Trees, MatrixOp::PushFp8), &VR, 0x0600_0077, &[CD, MA]),
    row("vmatpush.acc.bf16.mxu0", Op::Matrix(Systolic, MatrixOp::PushBf16), &VR, 0x0800_0077, &[CD, PA]),
    row("vmatpush.acc.bf16.mxu1", Op::Matrix(Trees, MatrixOp::PushBf16), &VR, 0x0a00_0077, &[CD, PA]),
    row("vmatpop.fp8.mxu0", Op::Matrix(Systolic, MatrixOp::PopFp8), &VR, 0x0c00_0077, &[MD, CB, EA]),
    row("vmatpop.fp8.mxu1", Op::Matrix(Trees, MatrixOp::PopFp8), &VR, 0x0e00_0077, &[MD, CB, EA]),
    row("vmatpop.bf16.mxu0", Op::Matrix(Systolic, MatrixOp::PopBf16), &VR, 0x1000_0077, &[PD, CB]),
    row("vmatpop.bf16.mxu1", Op::Matrix(Trees, MatrixOp::PopBf16), &VR, 0x1200_0077, &[PD, CB]),
    row("vmatmul.mxu0", Op::Matrix(Systolic, MatrixOp::Multiply), &VR, 0x1400_0077, &[CD, MA, WB]),
    row("vmatmul.mxu1", Op::Matrix(Trees, MatrixOp::Multiply), &VR, 0x1600_0077, &[CD, MA, WB]),
    row("vmatmul.acc.mxu0", Op::Matrix(Systolic, MatrixOp::Accumulate), &VR, 0x1800_0077, &[CD, MA, WB]),
    row("vmatmul.acc.mxu1", Op::Matrix(Trees, MatrixOp::Accumulate), &VR, 0x1a00_0077, &[CD, MA, WB]),
    row("vadd", Op::Vector(V::Binary(Binary::Add)), &VR, 0x0000_0057, &[PD, PA, PB]),
    row("vsub", Op::Vector(V::Binary(Binary::Sub)), &VR, 0x0400_0057, &[PD, PA, PB]),
    row("vmul", Op::Vector(V::Binary(Binary::Mul)), &VR, 0x0600_0057, &[PD, PA, PB]),
    row("vmin", Op::Vector(V::Binary(Binary::Min)), &VR, 0x0800_0057, &[PD, PA, PB]),
    row("vmax", Op::Vector(V::Binary(Binary::Max)), &VR, 0x0c00_0057, &[PD, PA, PB]),
    row("vredsum.row", Op::Vector(V::FoldRows(Fold::Sum)), &VR, 0x4200_0057, &[PD, PA]),
    row("vredmin.row", Op::Vector(V::FoldRows(Fold::Min)), &VR, 0x4800_0057, &[PD, PA]),
    row("vredmax.row", Op::Vector(V::FoldRows(Fold::Max)), &VR, 0x4c00_0057, &[PD, PA]),
    row("vredsum", Op::Vector(V::FoldColumns(Fold::Sum)), &VR, 0x0200_0057, &[PD, PA]),
    row("vredmin", Op::Vector(V::FoldColumns(Fold::Min)), &VR, 0x0a00_0057, &[PD, PA]),
    row("vredmax", Op::Vector(V::FoldColumns(Fold::Max)), &VR, 0x0e00_0057, &[PD, PA]),
    row("vmov", Op::Vector(V::Unary(Function::Move)), &VR, 0x8000_0057, &[PD, PA]),
    row("vrecip", Op::Vector(V::Unary(Function::Reciprocal)), &VR, 0x8200_0057, &[PD, PA]),
    row("vexp", Op::Vector(V::Unary(Function::Exp)), &VR, 0x8400_0057, &[PD, PA]),
    row("vexp2", Op::Vector(V::Unary(Function::Exp2)), &VR, 0x8600_0057, &[PD, PA]),
    row("vsquare", Op::Vector(V::Unary(Function::Square)), &VR, 0x8c00_0057, &[PD, PA]),
    row("vcube", Op::Vector(V::Unary(Function::Cube)), &VR, 0x8e00_0057, &[PD, PA]),
    row("vrelu", Op::Vector(V::Unary(Function::Relu)), &VR, 0x9000_0057, &[PD, PA]),
    row("vsin", Op::Vector(V::Unary(Function::Sin)), &VR, 0x9200_0057, &[PD, PA]),
    row("vcos", Op::Vector(V::Unary(Function::Cos)), &VR, 0x9400_0057, &[PD, PA]),
    row("vtanh", Op::Vector(V::Unary(Function::Tanh)), &VR, 0x9600_0057, &[PD, PA]),
    row("vlog2", Op::Vector(V::Unary(Function::Log2)), &VR, 0x9800_0057, &[PD, PA]),
    row("vsqrt", Op::Vector(V::Unary(Function::Sqrt)), &VR, 0x9a00_0057, &[PD, PA]),
    row("vpack", Op::Vector(V::Pack), &VR, 0x8800_0057, &[MD, PB, EA]),
    row("vunpack", Op::Vector(V::Unpack), &VR, 0x8a00_0057, &[PD, MB, EA]),
    row("vli.all", Op::Vector(V::Fill(Region::All)), &VI, 0x0000_005f, &[PD, NUMBER]),
    row("vli.row", Op::Vector(V::Fill(Region::FirstRow)), &VI, 0x0000_205f, &[PD, NUMBER]),
    row("vli.col", Op::Vector(V::Fill(Region::FirstColumn)), &VI, 0x0000_405f, &[MD, NUMBER]),
    row("vli.one", Op::Vector(V::Fill(Region::FirstElement)), &VI, 0x0000_605f, &[MD, NUMBER]),
];

#[cfg(test)]
mod tests {
    use super::ENCODINGS;

    #[test]
    fn no_word_is_two_instructions() {
        for (at, one) in ENCODINGS.iter().enumerate() {
            assert_eq!(one.bits & !one.format.mask, 0, "{}", one.name);
            for other in &ENCODINGS[..at] {
                let differs = (one.bits ^ other.bits) & one.format.mask & other.format.mask != 0;
                assert!(differs && one.op != other.op && one.name != other.name, "{}, {}", one.name, other.name);
            }
        }
    }
}
