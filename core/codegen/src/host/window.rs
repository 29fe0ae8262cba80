//! Sliding windows on the CPU, and pooling with them.

use super::Dense;
use crate::LayerBuilder;
use crate::ir::{Builder, Index, Value};
use merlin_buffer::generic::Binary;
use merlin_buffer::op::{Pool, PoolKind, Window};
use merlin_buffer::{DType, Scalar};

/// One cell of a window at one position.
pub(super) struct Cell {
    /// The cell's place in the window, in row-major order.
    pub tap: Index,
    pub y: Index,
    pub x: Index,
    /// False in the padding.
    pub inside: Index,
}

pub(super) fn for_each_cell(
    code: &mut Builder,
    window: &Window,
    image: [usize; 2],
    position: [&Index; 2],
    visit: impl FnOnce(&mut Builder, Cell),
) {
    code.nest(&window.size, |code, tap| {
        let [y, x] = [("y", 0), ("x", 1)].map(|(name, axis)| {
            let origin = position[axis] * window.stride[axis] - window.pad_before[axis];
            code.bind(name, origin + &tap[axis] * window.dilation[axis])
        });
        let inside = y.within(image[0]).and(x.within(image[1]));
        visit(code, Cell { tap: &tap[0] * window.size[1] + &tap[1], y, x, inside });
    });
}

/// How the cells of a window are combined.
pub(super) struct Reduction<'a> {
    pub kind: PoolKind,
    pub window: &'a Window,
    pub image: [usize; 2],
    pub dtype: DType,
    pub pad_value: Scalar,
}

impl Reduction<'_> {
    /// The result at `[image, y, x, channel]`. `element` gives the input at such coordinates.
    pub fn at(&self, code: &mut Builder, at: &[Index], element: &dyn Fn(&mut Builder, &[Index]) -> Value) -> Value {
        let (combine, identity) = match self.kind {
            PoolKind::Sum => (Binary::Add, Scalar::Int(0)),
            PoolKind::Max => (Binary::Max, self.dtype.lowest()),
        };
        let identity = code.constant(self.dtype, identity);
        let total = code.variable(identity);
        for_each_cell(code, self.window, self.image, [&at[1], &at[2]], |code, cell| {
            let padding = code.constant(self.dtype, self.pad_value);
            let value = code.variable(padding);
            code.when(cell.inside, |code| {
                let inside = element(code, &[at[0].clone(), cell.y, cell.x, at[3].clone()]);
                let inside = code.cast(self.dtype, inside);
                code.assign(value, inside);
            });
            let next = code.binary(combine, self.dtype, total, value);
            code.assign(total, next);
        });
        total
    }
}

pub(super) fn compile_pool<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'a Pool) {
    let (input, result) = (Dense::operand(layer, &op.input), Dense::result(layer));
    let image = [input.shape[1], input.shape[2]];
    let reduction =
        Reduction { kind: op.kind, window: &op.window, image, dtype: result.dtype, pad_value: op.pad_value };
    layer.code.nest(&result.shape, |code, at| {
        let value = reduction.at(code, at, &|code, at| code.read(&input, at));
        code.write(&result, at, value);
    });
}
