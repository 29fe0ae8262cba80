//! Scalable vectors, and the intrinsics with which a target computes them.
//!
//! The IR knows no vector instruction. A target spells each one for both printers.

use super::{Address, Index, Value, Var};
use merlin_buffer::DType;

/// A vector of `lanes` elements times a factor that only the running machine knows. One of i1 is a mask.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VectorType {
    pub element: DType,
    pub lanes: usize,
    /// As the CPU's [header](super::Cpu::header) names it.
    pub c_name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Vector {
    pub var: Var,
    pub ty: VectorType,
}

/// One operation, as C and as LLVM spell it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Intrinsic {
    pub c: Spelling,
    pub llvm: Llvm,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spelling {
    pub function: String,
    pub inputs: Vec<Input>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Llvm {
    /// The name has no suffixes for types.
    Call(Spelling),
    Bitcast(Vector),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Vector(Vector),
    Value(Value),
    Index(Index),
    Address(Address),
    /// A vector whose elements do not matter. Only LLVM's spelling has these.
    Poison(VectorType),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Output {
    Vector(Vector),
    Value(Value),
}
