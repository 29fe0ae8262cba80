//! A vector instruction, decoded for one value of `vtype`.

use std::ops::Range;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Instruction {
    pub operation: Operation,
    /// The destination, or the data of a store. For a segment, its first field.
    pub vd: Operand,
    /// The first source, or the offsets of an indexed access.
    pub vs2: Operand,
    /// The second source. A scalar has no registers here, but has a width.
    pub vs1: Operand,
    /// The second source, if that is neither a vector nor a scalar register.
    pub immediate: i8,
    pub masking: Masking,
    /// The fields of a segment, whose groups follow each other. Otherwise 1.
    pub fields: u8,
    /// Whether it needs the floating-point unit.
    pub is_float: bool,
}

/// A group of registers, and how an instruction sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Operand {
    pub first: u8,
    /// 0 if the operand is absent, and 1 for a fraction of a register.
    pub count: u8,
    /// The width of an element, which is 1 in a mask.
    pub bits: u8,
    pub is_signed: bool,
}

/// What an instruction does with `v0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Masking {
    None,
    /// It chooses the active elements.
    Enable,
    /// It holds carries, or the choices of a merge.
    Operand,
}

/// Widening, narrowing and signedness show in the operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    /// `vsetvli`, `vsetivli` or `vsetvl`.
    Configure,
    Load(Addressing),
    Store(Addressing),
    /// Includes the merges and splats of floats.
    Integer(IntegerOp),
    Float(FloatOp),
    Reduce(Reduction),
    Mask(MaskOp),
    Permute(Permutation),
    Matrix(MatrixOp),
}

/// The immediate is the rows by which a `Dot` slides, or the number of a tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum MatrixOp {
    Dot, OuterProduct, Read, Write, WriteAll,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum Addressing {
    Unit, FaultOnlyFirst, Mask, Whole, Strided, Indexed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum IntegerOp {
    Add, Sub, ReverseSub, And, Or, Xor, Min, Max, ShiftLeft, ShiftRight,
    Eq, Ne, Lt, Le, Gt,
    AddCarry, SubBorrow, CarryOut, BorrowOut,
    Merge, Move, Extend,
    Mul, MulHigh, Div, Rem,
    /// `vmacc`, `vnmsac`, `vmadd` and `vnmsub`.
    Accumulate, NegAccumulate, MulAdd, NegMulAdd,
    SaturatingAdd, SaturatingSub, AverageAdd, AverageSub, FractionalMul, ScalingShift, Clip,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum FloatOp {
    Add, Sub, ReverseSub, Mul, Div, ReverseDiv, Sqrt,
    /// `vd` is the addend if it accumulates, and else a factor.
    Fused { accumulates: bool, negates_product: bool, negates_addend: bool },
    Min, Max, CopySign, CopyNegatedSign, XorSign,
    Eq, Ne, Lt, Le, Gt, Ge,
    Class, ReciprocalEstimate, ReciprocalRootEstimate,
    ToInteger { is_signed: bool, truncates: bool }, FromInteger, Widen, Narrow, NarrowToOdd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum Reduction {
    Sum, And, Or, Xor, Min, Max,
    OrderedSum, UnorderedSum, FloatMin, FloatMax,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum MaskOp {
    /// Bit `2 * vs2 + vs1` of this truth table.
    Logic(u8),
    Count, First, BeforeFirst, IncludingFirst, OnlyFirst, Iota, Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum Permutation {
    ToScalar, FromScalar, SlideUp, SlideDown, SlideOneUp, SlideOneDown, Gather, Compress, MoveWhole,
}

impl Instruction {
    /// Whether the result is computed from the destination too.
    pub fn accumulates(&self) -> bool {
        use IntegerOp::*;
        matches!(
            self.operation,
            Operation::Integer(Accumulate | NegAccumulate | MulAdd | NegMulAdd)
                | Operation::Float(FloatOp::Fused { .. })
        )
    }

    /// The registers that hold one field of a segment.
    pub fn field(&self, field: u8) -> Operand {
        Operand { first: self.vd.first + field * self.vd.count, ..self.vd }
    }
}

impl Operand {
    /// `v0` as a mask.
    pub const MASK: Self = Self { first: 0, count: 1, bits: 1, is_signed: false };

    pub fn registers(self) -> Range<u8> {
        self.first..self.first + self.count
    }

    /// The size of an element that is no mask bit.
    pub fn bytes(self) -> usize {
        usize::from(self.bits / 8)
    }

    /// The low bits of `value` as an element, extended to 64 bits.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        let spare = 64 - u32::from(self.bits);
        if self.is_signed { ((value << spare) as i64 >> spare) as u64 } else { value << spare >> spare }
    }
}
