//! Scalable vectors, and a target's intrinsics as calls in the LLVM dialect.

use super::expression::POINTER;
use super::statement::{Printer, lists};
use super::value::mlir_type;
use crate::ir::{Input, Llvm, Output, Spelling, Vector, VectorType};

impl Printer<'_> {
    pub fn intrinsic(&mut self, output: Option<&Output>, llvm: &Llvm) {
        let (var, result) = match output {
            Some(Output::Vector(vector)) => (Some(vector.var), vector_type(&vector.ty)),
            Some(Output::Value(value)) => (Some(value.var), mlir_type(value.dtype).into()),
            None => (None, "()".into()),
        };
        let op = match llvm {
            Llvm::Bitcast(vector) => {
                let (name, ty) = self.vector(vector);
                format!("llvm.bitcast {name} : {ty} to {result}")
            }
            Llvm::Call(Spelling { function, inputs }) => {
                let (names, types) = lists(&inputs.iter().map(|input| self.input(input)).collect::<Vec<_>>());
                format!("llvm.call_intrinsic \"{function}\"({names}) : ({types}) -> {result}")
            }
        };
        let Some(var) = var else { return self.out.line(op) };
        let name = self.out.define(self.stem(var), op);
        self.bind(var, name);
    }

    /// The value and its type.
    fn input(&mut self, input: &Input) -> (String, String) {
        match input {
            Input::Vector(vector) => self.vector(vector),
            Input::Value(value) => (self.value(*value), mlir_type(value.dtype).into()),
            Input::Index(index) => (self.index_value("", index), "i64".into()),
            Input::Address(address) => (self.address(address), POINTER.into()),
            Input::Poison(ty) => {
                let (label, ty) = (format!("poison{}x{}", ty.lanes, element_type(ty)), vector_type(ty));
                (self.out.constant(Some(label), format!("llvm.mlir.poison : {ty}")), ty)
            }
        }
    }

    fn vector(&mut self, vector: &Vector) -> (String, String) {
        let (operand, ty) = (self.binding(vector.var), vector_type(&vector.ty));
        (self.out.materialise(operand, &ty), ty)
    }
}

pub(super) fn vector_type(ty: &VectorType) -> String {
    format!("vector<[{}]x{}>", ty.lanes, element_type(ty))
}

/// Vectors may hold f16, which no scalar does.
fn element_type(ty: &VectorType) -> &'static str {
    if ty.element == merlin_buffer::DType::F16 { "f16" } else { mlir_type(ty.element) }
}
