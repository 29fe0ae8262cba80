//! The kernel IR: loops over bytes in memory, with every tiling decision already made.
//!
//! There are two kinds of number. An [`Index`] counts and addresses, and never overflows. A [`Value`]
//! is the program's data and has one of the CPU's own types. A [`Vector`] holds many values.

mod builder;
mod constant;
mod fences;
mod index;
mod instruction;
mod marker;
mod prefetch;
mod threads;
mod vector;

pub use builder::{Builder, Counter};
pub use constant::{Constant, Literal};
pub(crate) use fences::Caller;
pub(crate) use index::reciprocal;
pub use index::{Index, IndexKind, IndexOp};
pub use instruction::Instruction;
pub use marker::Marker;
pub use prefetch::Prefetcher;
pub use threads::Team;
pub use vector::{Input, Intrinsic, Llvm, Output, Spelling, Vector, VectorType};

use crate::mlir::{Dialect, INLINED};
use merlin_buffer::DType;
use merlin_buffer::generic::Comparison;

/// A whole compiled program.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The function to call, with a pointer for each input and then each result.
    pub entry: String,
    pub layers: Vec<Layer>,
    /// Callees come before their callers.
    pub functions: Vec<Function>,
    pub constants: Vec<Constant>,
    pub arena_bytes: usize,
    pub cpu: Cpu,
    /// How MLIR spells the target's ops.
    pub dialect: Dialect,
}

impl Default for Kernel {
    fn default() -> Self {
        let (entry, layers, functions, constants) = Default::default();
        Self { entry, layers, functions, constants, arena_bytes: 0, cpu: Cpu::ROCKET, dialect: INLINED }
    }
}

/// The core that runs a kernel, and how clang compiles for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    /// As `--target` names it.
    pub triple: &'static str,
    /// As `-mabi` names it.
    pub abi: &'static str,
    /// As `-march` names it.
    pub arch: &'static str,
    /// As `-mtune` names it.
    pub tune: &'static str,
    /// The number after `-O`.
    pub level: u8,
    /// Whether LLVM may vectorise and schedule the code as it sees fit. If not, instructions keep their order.
    pub auto_vectorise: bool,
    /// The C header that declares the core's intrinsics.
    pub header: Option<&'static str>,
}

impl Cpu {
    /// Without a model of an in-order core, clang puts each float next to its use, where it stalls.
    pub const ROCKET: Self = Self {
        triple: "riscv64-unknown-elf",
        abi: "lp64d",
        arch: "rv64gc",
        tune: "rocket",
        level: 2,
        auto_vectorise: true,
        header: None,
    };
}

/// Where one command runs. Those of a region come together, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layer {
    pub command: usize,
    /// The function whose call marks the start of its work: its region's, or else a [`Marker`].
    pub symbol: String,
    pub placement: Placement,
    /// What makes a layer on an accelerator slower than it could be, in words for the report.
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Placement {
    Accelerator,
    Host { reason: String },
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub kind: FunctionKind,
    /// A line for readers of the printed code. It may hold users' text.
    pub summary: String,
    pub parameters: Vec<Parameter>,
    pub body: Vec<Stmt>,
    /// A readable stem for the name of each [`Var`].
    pub names: Vec<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// One of the target's own ops. Its body encodes it, and is always inlined.
    TargetOp,
    /// Never inlined, so that profiles and faults can name it.
    Layer,
    Entry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Parameter {
    /// Memory that is written through one pointer is not reached through another.
    Pointer {
        var: Var,
        writable: bool,
    },
    Index(Var),
}

/// A name that is local to one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub usize);

/// Data of any type but f16, bf16 and the minifloats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    pub var: Var,
    pub dtype: DType,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub base: Base,
    pub offset: Index,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Base {
    Pointer(Var),
    Constant(usize),
    Arena,
    /// The memory that a [`Team`]'s warps share, which is an address space of its own.
    Shared,
    Null,
}

impl Address {
    pub fn of(base: Base) -> Self {
        Self { base, offset: 0.into() }
    }

    pub fn plus(&self, bytes: impl Into<Index>) -> Self {
        Self { base: self.base, offset: &self.offset + bytes }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Address(Address),
    Index(Index),
}

/// What an instruction finds in one of its registers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Register {
    Address(Address),
    /// Fields that do not overlap, each with the position of its lowest bit.
    Fields(Vec<(Index, u32)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Stmt {
    Let(Var, Index),
    /// Changes a [`Counter`].
    Set(Var, Index),
    While {
        condition: Index,
        body: Vec<Stmt>,
    },
    /// Names an integer value as an index.
    LetValue(Var, Value),
    Define(Value, Compute),
    /// Changes a value that [`Compute::Variable`] defined.
    Assign {
        variable: Value,
        value: Value,
    },
    Store {
        address: Address,
        value: Value,
    },
    For {
        var: Var,
        start: Index,
        end: Index,
        /// The compiler must not unroll it.
        rolled: bool,
        body: Vec<Stmt>,
    },
    If {
        condition: Index,
        then: Vec<Stmt>,
        otherwise: Vec<Stmt>,
    },
    Call {
        function: String,
        arguments: Vec<Argument>,
    },
    /// An instruction that may touch any memory. `%0`, `%1`, ... stand for the operands' registers.
    Assembly {
        text: String,
        operands: Vec<Register>,
        /// The registers that it overwrites.
        clobbers: Vec<String>,
        /// If there is one it is `%0`, and the operands follow.
        result: Option<Vector>,
    },
    Instruction {
        instruction: Instruction,
        operands: [Argument; 2],
        result: Option<Value>,
    },
    Intrinsic(Option<Output>, Box<Intrinsic>),
    /// A copy of a vector that can be assigned to.
    VectorVariable {
        variable: Vector,
        initial: Var,
    },
    AssignVector {
        variable: Vector,
        value: Var,
    },
}

impl Stmt {
    /// Visits each statement of a block, before those that are nested in it.
    pub fn walk(block: &[Self], visit: &mut impl FnMut(&Self)) {
        for statement in block {
            visit(statement);
            match statement {
                Self::For { body, .. } | Self::While { body, .. } => Self::walk(body, visit),
                Self::If { then, otherwise, .. } => [then, otherwise].iter().for_each(|block| Self::walk(block, visit)),
                _ => {}
            }
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Compute {
    Const(Literal),
    Index(Index),
    Load(Address),
    /// A copy that can be assigned to.
    Variable(Value),
    Arithmetic(Arithmetic, Value, Value),
    Compare(Comparison, Value, Value),
    Select(Value, Value, Value),
    /// As a C cast, except that i1 keeps the lowest bit. A float must fit the integer type.
    Convert(Value),
    Bitcast(Value),
    /// A function of `runtime/scalar.h` or `runtime/math.c`, without its `merlin_` prefix. The operands and
    /// the result have exactly its types.
    Runtime(&'static str, Vec<Value>),
}

/// Integers wrap. Only floats divide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
    And,
    Or,
    Xor,
}
