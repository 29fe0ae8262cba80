//! What every instruction shares: `vl`, the mask, the tail and rounding, in the conventions of C and of LLVM.

use super::convert::reinterpret;
use super::types::{Class, Type, Vector};
use merlin_buffer::{DType, Scalar};
use merlin_codegen::ir::{Builder, Compute, Index, Input, Intrinsic, Literal, Llvm, Spelling, Value};

/// Writes instructions on the first `vl` elements. The others hold anything, unless they are [kept](Self::keeping).
pub struct Lanes<'a> {
    pub code: &'a mut Builder,
    vl: Index,
    /// Only together with `old`.
    mask: Option<Vector>,
    old: Option<Vector>,
}

/// A vector, or a scalar that stands for every element. A scalar is converted to the elements' type as C casts it.
#[derive(Clone, Debug)]
pub enum Operand {
    Vector(Vector),
    Value(Value),
    Index(Index),
    Constant(Scalar),
}

macro_rules! operands {
    ($($from:ty => $make:expr),* $(,)?) => {$(
        impl From<$from> for Operand {
            fn from(operand: $from) -> Self {
                $make(operand)
            }
        }
    )*};
}
operands! {
    Vector => Self::Vector,
    Value => Self::Value,
    Index => Self::Index,
    &Index => |index| Self::Index(Index::clone(index)),
    Scalar => Self::Constant,
    i32 => |number| Self::from(i64::from(number)),
    i64 => |number| Self::Constant(Scalar::Int(number)),
    f32 => |number| Self::from(f64::from(number)),
    f64 => |number| Self::Constant(Scalar::Float(number)),
}

/// How a fixed-point instruction rounds, in the order of `vxrm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fixed {
    NearestUp,
    NearestEven,
}

/// How a conversion rounds, in the order of `frm`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    NearestEven,
    TowardZero,
    Down,
    Up,
    /// Only from f64 to f32.
    Odd,
}

#[derive(Clone, Copy)]
pub(super) enum Rounding {
    Exact,
    Fixed(Fixed),
    Float(Round),
}

/// `frm` holds nearest-even while a kernel runs, and naming any mode would swap it in and out.
const DYNAMIC: i64 = 7;

/// Where the intrinsics take an instruction's old destination, and when LLVM's takes a policy.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Convention {
    Usual,
    /// The destination is also this source.
    Accumulate(Vector),
    Reduce,
    /// The result is a mask, a scalar or nothing.
    NoTail,
}

pub(super) struct Instruction {
    /// Without `__riscv_`, and without the suffixes for rounding and policy.
    pub c: String,
    /// Without `llvm.riscv.` and `.mask`.
    pub llvm: String,
    pub inputs: Vec<Input>,
    pub rounding: Rounding,
    pub convention: Convention,
}

impl Instruction {
    pub fn new(c: String, llvm: &str, inputs: impl Into<Vec<Input>>) -> Self {
        Self { c, llvm: llvm.into(), inputs: inputs.into(), rounding: Rounding::Exact, convention: Convention::Usual }
    }

    pub fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    pub fn convention(self, convention: Convention) -> Self {
        Self { convention, ..self }
    }
}

impl<'a> Lanes<'a> {
    pub(super) fn new(code: &'a mut Builder, vl: Index) -> Self {
        Self { code, vl, mask: None, old: None }
    }

    /// Elements past `vl` are `old`'s. For a multiply-add, `old` is the operand that it overwrites.
    pub fn keeping(&mut self, old: Vector) -> Lanes<'_> {
        Lanes { old: Some(old), ..self.plain() }
    }

    /// Elements where the mask is clear, and those past `vl`, are `old`'s.
    pub fn masked(&mut self, mask: Vector, old: Vector) -> Lanes<'_> {
        Lanes { mask: Some(mask), old: Some(old), ..self.plain() }
    }

    pub(super) fn plain(&mut self) -> Lanes<'_> {
        Lanes::new(self.code, self.vl.clone())
    }

    /// Computes something that takes no mask, or several instructions, and then applies the mask and the tail.
    pub(super) fn blended(&mut self, compute: impl FnOnce(&mut Lanes) -> Vector) -> Vector {
        let result = compute(&mut self.plain());
        match (self.mask, self.old) {
            (Some(mask), Some(old)) => self.keeping(old).select(mask, result, old),
            (None, Some(_)) => self.copy(result),
            (_, None) => result,
        }
    }

    /// For an instruction that has no masked form.
    pub(super) fn emit_unmasked(&mut self, ty: Type, instruction: Instruction) -> Vector {
        match self.mask {
            Some(_) => self.blended(|v| v.emit(ty, instruction)),
            None => self.emit(ty, instruction),
        }
    }

    pub(super) fn emit(&mut self, ty: Type, instruction: Instruction) -> Vector {
        let intrinsic = self.spell(Some(ty), instruction);
        Vector { var: self.code.vector_intrinsic(ty.into(), intrinsic).var, ty }
    }

    /// `ty` is that of the result, if it is a vector.
    pub(super) fn spell(&mut self, ty: Option<Type>, instruction: Instruction) -> Intrinsic {
        let Instruction { c: name, llvm: mnemonic, inputs, rounding, convention } = instruction;
        let (is_masked, keeps) = (self.mask.is_some(), self.old.is_some());
        let policy = match (is_masked, keeps, convention) {
            (_, false, _) => "",
            (_, true, Convention::NoTail) if is_masked && ty.is_some() => "_mu",
            (_, true, Convention::NoTail) => panic!("{name} has no tail to keep"),
            (false, true, _) => "_tu",
            (true, true, Convention::Reduce) => "_tum",
            (true, true, _) => "_tumu",
        };
        let old = match (convention, self.old.zip(ty)) {
            (Convention::Accumulate(source), _) => {
                assert!(self.old.is_none_or(|old| old == source), "{name} can keep only what it overwrites");
                ty.map(|ty| reinterpret(self.code, source, ty))
            }
            (_, Some((old, ty))) => Some(reinterpret(self.code, old, ty)),
            (_, None) => None,
        };
        let (mask, old, vl) = (self.mask.map(Input::from), old.map(Input::from), Input::Index(self.vl.clone()));
        let number = |number: i64| Some(Input::Index(number.into()));
        let (suffix, c_mode, llvm_mode) = match rounding {
            Rounding::Exact => ("", None, None),
            Rounding::Fixed(mode) => ("", number(mode as i64), number(mode as i64)),
            Rounding::Float(Round::NearestEven) => ("", None, number(DYNAMIC)),
            Rounding::Float(mode) => ("_rm", number(mode as i64), number(mode as i64)),
        };
        let (has_destination, has_policy) = match convention {
            Convention::Usual => (true, is_masked),
            Convention::Accumulate(_) => (true, true),
            Convention::Reduce => (true, false),
            Convention::NoTail => (is_masked, false),
        };
        let destination = old.clone().or(ty.filter(|_| has_destination).map(|ty| Input::Poison(ty.into())));
        // Bit 0 says that the tail is agnostic, and bit 1 that masked-off elements are.
        let agnostic = number(i64::from(!keeps) + 2 * i64::from(!is_masked)).filter(|_| has_policy);

        let c = mask.iter().chain(&old).chain(&inputs).chain(&c_mode).chain([&vl]);
        let llvm = destination.iter().chain(&inputs).chain(&mask).chain(&llvm_mode).chain([&vl]).chain(&agnostic);
        let mnemonic = format!("riscv.{mnemonic}{}", if is_masked { ".mask" } else { "" });
        intrinsic(&format!("{name}{suffix}{policy}"), c.cloned().collect(), &mnemonic, llvm.cloned().collect())
    }

    /// An operand beside vectors of `ty`, and its letter in the instruction's form: the last of `.vv`, `.vx` or `.vf`.
    pub(super) fn operand(&mut self, operand: Operand, ty: Type, user: &str) -> (Input, char) {
        match operand {
            Operand::Vector(vector) => (vector.expect(ty, user).into(), 'v'),
            scalar => (Input::Value(self.value(scalar, ty.element)), if ty.class == Class::Float { 'f' } else { 'x' }),
        }
    }

    /// As [`operand`](Self::operand), for a count of bits.
    pub(super) fn amount(&mut self, amount: Operand, ty: Type) -> (Input, char) {
        match amount {
            Operand::Vector(vector) => (self.unsigned(vector).expect(ty.unsigned(), "a count").into(), 'v'),
            Operand::Index(index) => (Input::Index(index), 'x'),
            Operand::Constant(number) => (Input::Index(number.as_i64().into()), 'x'),
            value => (Input::Value(self.value(value, DType::I64)), 'x'),
        }
    }

    pub(super) fn unsigned(&mut self, x: Vector) -> Vector {
        reinterpret(self.code, x, x.ty.unsigned())
    }

    pub(super) fn value(&mut self, scalar: Operand, dtype: DType) -> Value {
        let compute = match scalar {
            Operand::Value(value) if value.dtype == dtype => return value,
            Operand::Value(value) => Compute::Convert(value),
            Operand::Index(index) => Compute::Index(index),
            Operand::Constant(number) => Compute::Const(Literal(number.cast(dtype))),
            Operand::Vector(vector) => panic!("a scalar {dtype} is needed, not {}", vector.ty),
        };
        self.code.define(dtype, compute)
    }
}

pub(super) fn intrinsic(c: &str, c_inputs: Vec<Input>, llvm: &str, llvm_inputs: Vec<Input>) -> Intrinsic {
    let llvm = Llvm::Call(Spelling { function: format!("llvm.{llvm}"), inputs: llvm_inputs });
    Intrinsic { c: c_call(c, c_inputs), llvm }
}

pub(super) fn c_call(name: &str, inputs: Vec<Input>) -> Spelling {
    Spelling { function: format!("__riscv_{name}"), inputs }
}
