//! A typed builder of RVV 1.0 code. Nothing else in the compiler knows how an instruction is spelt.
//!
//! ```
//! use merlin_buffer::DType;
//! use merlin_codegen::ir::Builder;
//! use merlin_vector::isa::{Lmul, VectorCode, Type};
//!
//! let (mut code, ty) = (Builder::default(), Type::new(DType::F32, Lmul::M4));
//! let data = code.pointer_parameter("data", true);
//! code.strips(1000, ty.lanes(256), |code, start, vl| {
//!     let (mut v, at) = (code.lanes(vl), data.plus(start * 4));
//!     let x = v.load(ty, at.clone());
//!     let halved = v.mul(x, 0.5);
//!     v.store(at, halved);
//! });
//! ```
//!
//! It has only the instructions that the compiler emits. The element type picks the instruction, and the kind of
//! operand its `.vv` or `.vx` form. Operands of the wrong type are a bug in the compiler, and panic.

mod arithmetic;
mod convert;
mod lanes;
mod masks;
mod matrix;
mod memory;
mod moves;
mod touch;
mod types;

pub use lanes::{Fixed, Lanes, Operand, Round};
pub use matrix::MatrixUnit;
pub(crate) use matrix::{MatrixTile, Product};
pub(crate) use touch::{touch, touch_at};
pub use types::{Lmul, Type, Vector};

use lanes::intrinsic;
use merlin_buffer::DType;
use merlin_codegen::ir::{Builder, Index, Value};
use types::Class;

/// The way into vector code, and what needs no `vl`.
pub trait VectorCode {
    /// Instructions on the first `vl` elements, which must fit their types at the tuned VLEN.
    fn lanes(&mut self, vl: impl Into<Index>) -> Lanes<'_>;

    /// A variable. Wherever it is used, it means what was last [`set`](Self::set).
    fn mutable(&mut self, initial: Vector) -> Vector;

    fn set(&mut self, variable: Vector, value: Vector);

    /// The same registers, as elements of another type.
    fn reinterpret(&mut self, x: Vector, element: DType) -> Vector;

    fn first(&mut self, x: Vector) -> Value;

    /// Covers `0..count` in strips of up to `lanes` elements. `body` is given each strip's start and length.
    fn strips(&mut self, count: impl Into<Index>, lanes: usize, body: impl FnOnce(&mut Builder, Index, Index));
}

impl VectorCode for Builder {
    fn lanes(&mut self, vl: impl Into<Index>) -> Lanes<'_> {
        let vl = self.bind("vl", vl.into());
        Lanes::new(self, vl)
    }

    fn mutable(&mut self, initial: Vector) -> Vector {
        Vector { var: self.vector_variable(initial.into()).var, ty: initial.ty }
    }

    fn set(&mut self, variable: Vector, value: Vector) {
        self.assign_vector(variable.into(), value.into());
    }

    fn reinterpret(&mut self, x: Vector, element: DType) -> Vector {
        convert::reinterpret(self, x, Type::new(element, x.ty.lmul()))
    }

    fn first(&mut self, x: Vector) -> Value {
        let name = if x.ty.class == Class::Float { "vfmv.f.s" } else { "vmv.x.s" };
        let c = format!("{}_{}_{}", name.replace('.', "_"), x.ty, x.ty.scalar_name());
        self.scalar_intrinsic(x.ty.element, intrinsic(&c, vec![x.into()], &format!("riscv.{name}"), vec![x.into()]))
    }

    fn strips(&mut self, count: impl Into<Index>, lanes: usize, body: impl FnOnce(&mut Builder, Index, Index)) {
        let count = self.bind("count", count.into());
        self.repeat("strip", count.div_ceil(lanes), |code, strip| {
            let start = code.bind("start", strip * lanes);
            let vl = code.bind("vl", (&count - &start).min(lanes));
            body(code, start, vl);
        });
    }
}
