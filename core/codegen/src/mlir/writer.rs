//! The writer that prints each function.

use super::Operand;
pub(super) use merlin_mlir::Writer;

impl From<Operand> for merlin_mlir::Operand {
    fn from(operand: Operand) -> Self {
        match operand {
            Operand::Constant(value) => Self::Constant(value),
            Operand::Value(name) => Self::Value(name),
        }
    }
}
