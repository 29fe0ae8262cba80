//! Commands that loads and stores compute by themselves, without the array.

use crate::emit::{PaddedRows, piece};
use crate::isa::{ACCUMULATOR, ADD_TO_ACCUMULATOR, Block, Conversion, FULL_WIDTH, Instructions, Narrowing, Slot, task};
use merlin_buffer::generic::{Affine, Binary, Expr, NodeId};
use merlin_buffer::{Command, DType, Op, Verified};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Address, Base, Builder, Index};
use merlin_gemmini_hardware::Hardware;

#[derive(Clone, Copy)]
pub enum Transfer<'a> {
    /// Through the scratchpad.
    Copy(&'a str),
    /// From i8 to i32, through the accumulator.
    Widen(&'a str),
    /// Adds one row of i32 to every row, in the accumulator.
    AddBias { src: &'a str, bias: &'a str },
}

impl<'a> Transfer<'a> {
    pub fn of(program: &Verified, command: &'a Command) -> Option<Self> {
        let result = program.type_of(&command.dst);
        let body = match &command.op {
            Op::View { src } => return Some(Self::Copy(src)),
            Op::Generic(nest) if nest.reduce.is_empty() && result.dtype == DType::I32 => &nest.body,
            _ => return None,
        };
        // A whole tensor of this type, read along the result's axes from `first` on.
        let read = |node: NodeId, dtype: DType, first: usize| match &body.nodes[node.0].expr {
            Expr::Read { tensor, at, outside: None } => {
                let (ty, follows) = (program.type_of(tensor), Affine::identity(result.shape.len()));
                (ty.dtype == dtype && ty.shape == result.shape[first..] && *at == follows[first..]).then_some(tensor)
            }
            _ => None,
        };
        match body.nodes[body.yields[0].0].expr {
            Expr::Cast(value) => Some(Self::Widen(read(value, DType::I8, 0)?)),
            Expr::Binary(Binary::Add, value, bias) => {
                let last_axis = result.shape.len().checked_sub(1)?;
                Some(Self::AddBias { src: read(value, DType::I32, 0)?, bias: read(bias, DType::I32, last_axis)? })
            }
            _ => None,
        }
    }

    pub fn emit(self, layer: &mut LayerBuilder<'_, 'a>, hardware: &Hardware) {
        let (Self::Copy(src) | Self::Widen(src) | Self::AddBias { src, .. }) = self;
        let ty = layer.program().type_of(src);
        let ((rows, columns), from, to) = (ty.as_matrix(), layer.operand(src), layer.result());
        let (dim, stride) = (hardware.dim, columns * ty.dtype.size());
        let (bias, widens) = match self {
            Self::Copy(_) => {
                let (rows, no_padding) = (PaddedRows::unpadded(rows, stride), Address::of(Base::Null));
                return task(&mut layer.code, |code| rows.emit(code, hardware, &from, &no_padding, &to));
            }
            Self::Widen(_) => (None, true),
            Self::AddBias { bias, .. } => (Some(layer.operand(bias)), false),
        };
        let blocks = Blocks { rows, columns, dim, at_once: hardware.accumulator.rows() / dim };
        task(&mut layer.code, |code| {
            code.configure_converting_load(Slot::Input, stride, dim, Conversion { widens, ..Conversion::NONE });
            code.configure_load(Slot::Broadcast, 0, dim);
            code.configure_store(Narrowing::unscaled(columns * DType::I32.size()), None);
            code.repeat("batch", blocks.count().div_ceil(blocks.at_once), |code, batch| {
                blocks.each(code, &batch, 0, |code, element, _, block| {
                    code.mvin(Slot::Input, from.plus(element * ty.dtype.size()), block);
                });
                if let Some(bias) = &bias {
                    // Only a fence keeps an accumulating load behind the load that it adds to.
                    code.fence();
                    blocks.each(code, &batch, ADD_TO_ACCUMULATOR, |code, _, column, block| {
                        code.mvin(Slot::Broadcast, bias.plus(column * DType::I32.size()), block);
                    });
                }
                blocks.each(code, &batch, FULL_WIDTH, |code, element, _, block| {
                    code.mvout(to.plus(element * DType::I32.size()), block);
                });
            });
        });
    }
}

/// A matrix cut into squares, taken in batches that fill the accumulator.
struct Blocks {
    rows: usize,
    columns: usize,
    dim: usize,
    at_once: usize,
}

impl Blocks {
    fn count(&self) -> usize {
        self.rows.div_ceil(self.dim) * self.columns.div_ceil(self.dim)
    }

    /// Visits each square of a batch with its first element, its first column and its place in the accumulator.
    fn each(
        &self,
        code: &mut Builder,
        batch: &Index,
        flags: i64,
        visit: impl FnOnce(&mut Builder, Index, Index, Block),
    ) {
        let Self { rows, columns, dim, at_once } = *self;
        code.repeat("block", piece(self.count(), batch, at_once), |code, number| {
            let grid = [("y", rows.div_ceil(dim)), ("x", columns.div_ceil(dim))];
            let [y, x] = code.unflatten(&(batch * at_once + &number), grid);
            let block = Block::new(number * dim + (ACCUMULATOR + flags), piece(rows, &y, dim), piece(columns, &x, dim));
            visit(code, (y * columns + &x) * dim, x * dim, block);
        });
    }
}
