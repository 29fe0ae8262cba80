//! Moves of elements into vectors.

use super::convert::reinterpret;
use super::lanes::{Instruction, Lanes, Operand};
use super::types::{Class, Type, Vector};

impl Lanes<'_> {
    pub fn splat(&mut self, ty: Type, x: impl Into<Operand>) -> Vector {
        self.move_to('v', ty, x.into())
    }

    pub(super) fn copy(&mut self, x: Vector) -> Vector {
        self.move_to('v', x.ty, x.into())
    }

    /// Sets element 0 alone.
    pub fn scalar(&mut self, ty: Type, x: impl Into<Operand>) -> Vector {
        self.move_to('s', ty, x.into())
    }

    /// Each element's position, as an integer of `ty`.
    pub fn indices(&mut self, ty: Type) -> Vector {
        assert!(ty.class != Class::Float, "positions are integers, not {ty}");
        let positions = self.emit(ty.unsigned(), Instruction::new(format!("vid_v_{}", ty.unsigned()), "vid", []));
        reinterpret(self.code, positions, ty)
    }

    fn move_to(&mut self, destination: char, ty: Type, x: Operand) -> Vector {
        let (x, form) = self.operand(x, ty, "a move");
        let name = format!("{}mv.{destination}.{form}", if form == 'f' { "vf" } else { "v" });
        self.emit_unmasked(ty, Instruction::new(format!("{}_{ty}", name.replace('.', "_")), &name, [x]))
    }
}
