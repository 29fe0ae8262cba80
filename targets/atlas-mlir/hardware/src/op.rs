//! What instructions do, apart from their operands.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Alu(Alu),
    AluImmediate(Alu),
    Lui,
    Auipc,
    Branch(Condition),
    Jal,
    Jalr,
    Delay,
    Csr(Update),
    CsrImmediate(Update),
    Fence,
    Ecall,
    Ebreak,
    /// Of so many bytes.
    Load(u8),
    LoadUnsigned(u8),
    Store(u8),
    LoadScale,
    SetScale,
    LoadTile,
    StoreTile,
    DmaLoad,
    DmaStore,
    DmaConfig,
    DmaWait,
    Transpose,
    Matrix(Unit, MatrixOp),
    Vector(VectorOp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Alu {
    Add,
    Sub,
    ShiftLeft,
    Less,
    LessUnsigned,
    Xor,
    ShiftRight,
    ShiftRightSigned,
    Or,
    And,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Eq,
    Ne,
    Lt,
    Ge,
    LtUnsigned,
    GeUnsigned,
}

/// Of a CSR.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    Write,
    Set,
    Clear,
}

/// The two matrix units, which round differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// MXU0.
    Systolic,
    /// MXU1.
    Trees,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixOp {
    PushWeights,
    PushFp8,
    PushBf16,
    PopFp8,
    PopBf16,
    Multiply,
    Accumulate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorOp {
    Binary(Binary),
    Unary(Function),
    FoldRows(Fold),
    FoldColumns(Fold),
    Pack,
    Unpack,
    Fill(Region),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Min,
    Max,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Function {
    Move,
    Reciprocal,
    Exp,
    Exp2,
    Square,
    Cube,
    Relu,
    Sin,
    Cos,
    Tanh,
    Log2,
    Sqrt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fold {
    Sum,
    Min,
    Max,
}

/// Where a fill writes its value. It zeroes the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Region {
    All,
    FirstRow,
    FirstColumn,
    FirstElement,
}
