//! The types of vectors: an element, and how many registers hold them.

use merlin_buffer::DType;
use merlin_codegen::ir::{self, Input, Var, VectorType};
use std::fmt::{self, Display, Formatter};

/// LLVM counts a vector's elements in each 64 bits of VLEN.
const BLOCK: usize = 64;

/// The registers in a group, from an eighth to eight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lmul {
    F8,
    F4,
    F2,
    M1,
    M2,
    M4,
    M8,
}

impl Lmul {
    pub const ALL: [Self; 7] = [Self::F8, Self::F4, Self::F2, Self::M1, Self::M2, Self::M4, Self::M8];

    fn of_eighths(eighths: usize) -> Option<Self> {
        Self::ALL.into_iter().find(|lmul| lmul.eighths() == eighths)
    }

    fn eighths(self) -> usize {
        1 << self as usize
    }
}

impl Display for Lmul {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(["mf8", "mf4", "mf2", "m1", "m2", "m4", "m8"][*self as usize])
    }
}

/// What picks an instruction among its kin. The order is that of the tables' columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Signed,
    Unsigned,
    Float,
    Mask,
}

/// It displays as in the names of C's intrinsics: `f32m4`, or `b8` for that type's mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    /// i1 in a mask. Unsigned elements of 64 bits, which `DType` lacks, say i64.
    pub element: DType,
    pub(super) class: Class,
    per_block: usize,
}

impl Type {
    pub fn new(element: DType, lmul: Lmul) -> Self {
        Self::checked(element, lmul).unwrap_or_else(|| panic!("the V extension has no vectors of {element} at {lmul}"))
    }

    pub fn checked(element: DType, lmul: Lmul) -> Option<Self> {
        Self::counted(element, lmul.eighths() / element.size()).filter(|ty| ty.class != Class::Mask)
    }

    /// The fewest whole registers that hold `count` elements, or else four.
    pub fn fitting(element: DType, count: usize, vlen: usize) -> Self {
        let types = [Lmul::M1, Lmul::M2, Lmul::M4].map(|lmul| Self::new(element, lmul));
        types.into_iter().find(|ty| ty.lanes(vlen) >= count).unwrap_or(types[2])
    }

    /// As many elements of another type.
    pub fn of(self, element: DType) -> Self {
        Self::counted(element, self.per_block)
            .unwrap_or_else(|| panic!("no group holds the elements of {self} as {element}"))
    }

    pub(super) fn mask(self) -> Self {
        self.of(DType::I1)
    }

    /// As many unsigned elements of the same width.
    pub(super) fn unsigned(self) -> Self {
        self.with(Class::Unsigned, self.bits())
    }

    /// VLMAX.
    pub fn lanes(self, vlen: usize) -> usize {
        self.per_block * vlen / BLOCK
    }

    pub(super) fn lmul(self) -> Lmul {
        Lmul::of_eighths(self.per_block * self.bits() / 8).unwrap_or_else(|| panic!("{self} has no LMUL"))
    }

    /// The registers that a value keeps from other uses.
    pub fn registers(self) -> usize {
        (self.per_block * self.bits()).div_ceil(BLOCK)
    }

    pub(super) fn bits(self) -> usize {
        if self.class == Class::Mask { 1 } else { 8 * self.element.size() }
    }

    /// As many elements of another class and width.
    pub(super) fn with(self, class: Class, bits: usize) -> Self {
        Self { class, ..self.of(element(class, bits)) }
    }

    /// Elements of a class and width in a group of another size.
    pub(super) fn grouped(class: Class, bits: usize, lmul: Lmul) -> Self {
        Self { class, ..Self::new(element(class, bits), lmul) }
    }

    pub(super) fn widened(self) -> Self {
        self.with(self.class, 2 * self.bits())
    }

    pub(super) fn narrowed(self) -> Self {
        self.with(self.class, self.bits() / 2)
    }

    pub(super) fn scalar_name(self) -> String {
        format!("{}{}", ['i', 'u', 'f', 'b'][self.class as usize], self.bits())
    }

    fn counted(element: DType, per_block: usize) -> Option<Self> {
        let class = match element {
            DType::I1 => Class::Mask,
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => Class::Signed,
            DType::U8 | DType::U16 | DType::U32 => Class::Unsigned,
            DType::F16 | DType::F32 | DType::F64 => Class::Float,
            _ => return None,
        };
        Lmul::of_eighths(per_block * element.size()).map(|_| Self { element, class, per_block })
    }
}

fn element(class: Class, bits: usize) -> DType {
    match (class, bits) {
        (Class::Signed, 8) => DType::I8,
        (Class::Signed, 16) => DType::I16,
        (Class::Signed, 32) => DType::I32,
        (Class::Unsigned, 8) => DType::U8,
        (Class::Unsigned, 16) => DType::U16,
        (Class::Unsigned, 32) => DType::U32,
        (Class::Signed | Class::Unsigned, 64) => DType::I64,
        (Class::Float, 16) => DType::F16,
        (Class::Float, 32) => DType::F32,
        (Class::Float, 64) => DType::F64,
        _ => panic!("the V extension has no {class:?} elements of {bits} bits"),
    }
}

impl Display for Type {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self.class {
            Class::Mask => write!(out, "b{}", BLOCK / self.per_block),
            _ => write!(out, "{}{}", self.scalar_name(), self.lmul()),
        }
    }
}

impl From<Type> for VectorType {
    fn from(ty: Type) -> Self {
        let stem = ["int", "uint", "float", "bool"][ty.class as usize];
        Self { element: ty.element, lanes: ty.per_block, c_name: format!("v{stem}{}_t", &ty.to_string()[1..]) }
    }
}

/// A vector or a mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Vector {
    pub ty: Type,
    pub(super) var: Var,
}

impl Vector {
    /// Itself, once it is known to have the type that `user` needs.
    pub(super) fn expect(self, ty: Type, user: &str) -> Self {
        assert!(self.ty == ty, "{user} needs {ty}, not {}", self.ty);
        self
    }
}

impl From<Vector> for ir::Vector {
    fn from(vector: Vector) -> Self {
        Self { var: vector.var, ty: vector.ty.into() }
    }
}

impl From<Vector> for Input {
    fn from(vector: Vector) -> Self {
        Self::Vector(vector.into())
    }
}
