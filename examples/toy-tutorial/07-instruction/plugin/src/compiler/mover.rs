//! Recognises the layers that the transposing move computes, and writes its instructions.

use merlin_buffer::generic::{Affine, Expr, Node};
use merlin_buffer::{Command, DType, Op, Verified};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Argument, Instruction};

/// Sets the rows and columns of the matrix that later moves read.
const SET_SIZE: Instruction = Instruction { op: "toy.set_size", custom: 0, funct: 1 };
/// Copies a matrix of f64 from one address to another, with its rows as columns.
const MOVE_TRANSPOSED: Instruction = Instruction { op: "toy.move_transposed", custom: 0, funct: 2 };

pub struct Move<'a> {
    source: &'a str,
    /// The rows and columns that the device is told of.
    size: [usize; 2],
}

impl<'a> Move<'a> {
    /// `Some` for a loop nest that does nothing but read each element of an f64 tensor, in an order that we can.
    pub fn of(program: &Verified, command: &'a Command) -> Option<Self> {
        let Op::Generic(nest) = &command.op else { return None };
        let [Node { dtype: DType::F64, expr: Expr::Read { tensor, at, .. } }] = &nest.body.nodes[..] else {
            return None;
        };
        let (from, to) = (program.type_of(tensor), program.type_of(&command.dst));
        let size = match from.shape[..] {
            _ if !nest.reduce.is_empty() => return None,
            [rows, columns] if to.shape == [columns, rows] && *at == [1, 0].map(Affine::of_loop) => [rows, columns],
            // One row and one column are the same in memory, so the instruction can also copy.
            _ if to == from && *at == Affine::identity(at.len()) => [1, from.elements()],
            _ => return None,
        };
        Some(Self { source: tensor, size })
    }

    pub fn compile(&self, layer: &mut LayerBuilder<'_, 'a>) {
        let addresses = [layer.operand(self.source), layer.result()];
        layer.code.instruction(SET_SIZE, self.size.map(|extent| Argument::Index(extent.into())));
        layer.code.instruction(MOVE_TRANSPOSED, addresses.map(Argument::Address));
        // The device works beside the CPU, which must wait before it reads the result.
        layer.code.assembly("fence", []);
    }
}
