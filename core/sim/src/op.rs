//! The predecoded form of an instruction.

/// Stands for `x0` as a destination, so that writing a register needs no test.
pub(crate) const DISCARD: u8 = 32;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Op {
    pub kind: Kind,
    pub rd: u8,
    pub rs1: u8,
    pub rs2: u8,
    /// In bytes.
    pub length: u8,
    /// How many instructions of its block precede it.
    pub position: u8,
    /// The immediate, or the whole encoding for the kinds that say so.
    pub imm: i32,
    /// Memory ends at 4 GiB, so an address in it fits.
    pub pc: u32,
}

impl Op {
    pub fn encoding(&self) -> u32 {
        self.imm as u32
    }

    /// Whether a CSR instruction writes, which setting or clearing no bits does not.
    pub fn writes_csr(&self) -> bool {
        field(self.encoding(), 13, 12) == 1 || self.rs1 != 0
    }

    pub fn next_pc(&self) -> u64 {
        u64::from(self.pc) + u64::from(self.length)
    }
}

/// An explicit tag keeps dispatch to one indexed jump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
#[rustfmt::skip]
pub(crate) enum Kind {
    Auipc, Jal, Jalr,
    Beq, Bne, Blt, Bge, Bltu, Bgeu,
    Lb, Lh, Lw, Ld, Lbu, Lhu, Lwu, Flw, Fld,
    Sb, Sh, Sw, Sd, Fsw, Fsd,
    Addi, Slti, Sltiu, Xori, Ori, Andi, Slli, Srli, Srai,
    Addiw, Slliw, Srliw, Sraiw,
    Add, Sub, Sll, Slt, Sltu, Xor, Srl, Sra, Or, And,
    Addw, Subw, Sllw, Srlw, Sraw,
    Mul, Mulh, Mulhsu, Mulhu, Div, Divu, Rem, Remu,
    Mulw, Divw, Divuw, Remw, Remuw,
    /// Not an instruction: ends a block that has no jump of its own.
    FallThrough,
    // These keep their encoding in `imm`.
    Single(FloatOp), Double(FloatOp), Atomic(AtomicOp), System(SystemOp), Custom, Vector(Scalars),
}

impl Kind {
    /// Whether control never passes straight to the next instruction.
    pub fn ends_block(self) -> bool {
        matches!(self, Self::Jal | Self::Jalr)
            || matches!(self, Self::System(op) if !matches!(op, SystemOp::Csr | SystemOp::Fence))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum FloatOp {
    Add, Sub, Mul, Div, Sqrt,
    MulAdd, MulSub, NegMulSub, NegMulAdd,
    CopySign, CopyNegatedSign, XorSign, Min, Max,
    Eq, Lt, Le, Class,
    ToInteger, FromInteger, FromOtherFormat, ToBits, FromBits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum AtomicOp {
    LoadReserved, StoreConditional, Swap, Add, Xor, And, Or, Min, Max, MinUnsigned, MaxUnsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum SystemOp {
    Csr, Fence, FenceI, Ecall, Ebreak, Mret, Wfi, Illegal,
}

/// The scalar registers that a vector instruction reads (`rs1`, then `rs2`) and writes. The rest depends on `vtype`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum Scalars {
    None, Integer, Integers, Float, ToInteger, ToFloat, IntegerToInteger, IntegersToInteger,
}

/// Bits `high` down to `low` of an encoding.
#[inline(always)]
pub(crate) fn field(bits: u32, high: u32, low: u32) -> u32 {
    bits << (31 - high) >> (31 - high + low)
}

pub(crate) fn sign_extend(value: u32, width: u32) -> i32 {
    (value << (32 - width)) as i32 >> (32 - width)
}
