//! Comparisons, and what is done with their masks.

use super::arithmetic::Row;
use super::lanes::{Convention, Instruction, Lanes, Operand};
use super::types::Vector;
use merlin_buffer::DType;
use merlin_buffer::generic::Comparison;
use merlin_codegen::ir::Index;

impl Lanes<'_> {
    /// A NaN differs from everything, and is in no other relation.
    pub fn compare(&mut self, op: Comparison, a: Vector, b: impl Into<Operand>) -> Vector {
        let row = Row(match op {
            Comparison::Eq => "vmseq vmseq  vmfeq",
            Comparison::Ne => "vmsne vmsne  vmfne",
            Comparison::Lt => "vmslt vmsltu vmflt",
            Comparison::Le => "vmsle vmsleu vmfle",
            Comparison::Gt => "vmsgt vmsgtu vmfgt",
            Comparison::Ge => "vmsge vmsgeu vmfge",
        });
        let ((name, _), ty) = (row.pick(a.ty), a.ty.mask());
        let (b, form) = self.operand(b.into(), a.ty, name);
        let instruction = Instruction::new(format!("{name}_v{form}_{}_{ty}", a.ty), name, [a.into(), b]);
        self.emit(ty, instruction.convention(Convention::NoTail))
    }

    pub fn nans(&mut self, x: Vector) -> Vector {
        self.compare(Comparison::Ne, x, x)
    }

    pub fn select(&mut self, mask: Vector, then: impl Into<Operand>, otherwise: Vector) -> Vector {
        let ty = otherwise.ty;
        let (then, form) = self.operand(then.into(), ty, "select");
        let name = if form == 'f' { "vfmerge" } else { "vmerge" };
        let inputs = [otherwise.into(), then, mask.expect(ty.mask(), name).into()];
        self.emit_unmasked(ty, Instruction::new(format!("{name}_v{form}m_{ty}"), name, inputs))
    }

    /// How many elements are set.
    pub fn count(&mut self, mask: Vector) -> Index {
        let instruction = Instruction::new(format!("vcpop_m_{}", mask.ty), "vcpop", [mask.into()]);
        let intrinsic = self.spell(None, instruction.convention(Convention::NoTail));
        let count = self.code.scalar_intrinsic(DType::I64, intrinsic);
        self.code.index_of(count)
    }
}
