//! Loads and stores. Strides and offsets count bytes, and every element must be aligned to its size.

use super::lanes::{Convention, Instruction, Lanes};
use super::types::{Type, Vector};
use merlin_buffer::DType;
use merlin_codegen::ir::{Address, Index, Input, Llvm};

impl Lanes<'_> {
    pub fn load(&mut self, ty: Type, address: Address) -> Vector {
        self.emit(ty, Instruction::new(format!("vle{}_v_{ty}", ty.bits()), "vle", [Input::Address(address)]))
    }

    pub fn load_strided(&mut self, ty: Type, address: Address, stride: impl Into<Index>) -> Vector {
        let inputs = [Input::Address(address), Input::Index(stride.into())];
        self.emit(ty, Instruction::new(format!("vlse{}_v_{ty}", ty.bits()), "vlse", inputs))
    }

    /// The offsets are read as unsigned.
    pub fn load_indexed(&mut self, element: DType, address: Address, offsets: Vector) -> Vector {
        let (ty, inputs) = (offsets.ty.of(element), [Input::Address(address), self.unsigned(offsets).into()]);
        self.emit(ty, Instruction::new(format!("vluxei{}_v_{ty}", offsets.ty.bits()), "vluxei", inputs))
    }

    pub fn store(&mut self, address: Address, x: Vector) {
        self.write("vse", &[Input::Address(address)], x);
    }

    pub fn store_strided(&mut self, address: Address, stride: impl Into<Index>, x: Vector) {
        self.write("vsse", &[Input::Address(address), Input::Index(stride.into())], x);
    }

    fn write(&mut self, name: &str, place: &[Input], x: Vector) {
        let inputs = [place, &[x.into()]].concat();
        let instruction = Instruction::new(format!("{name}{}_v_{}", x.ty.bits(), x.ty), name, inputs);
        let mut intrinsic = self.spell(None, instruction.convention(Convention::NoTail));
        // LLVM takes the data before the place, and C after it.
        if let Llvm::Call(call) = &mut intrinsic.llvm {
            call.inputs[..=place.len()].rotate_right(1);
        }
        self.code.intrinsic(intrinsic);
    }
}
