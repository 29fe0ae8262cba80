//! The max pools of an epilogue. Their windows may overlap, so each is a pass over an image in scratch memory.

use super::epilogue::Epilogue;
use super::source::Source;
use super::workload::Workload;
use crate::isa::{Lanes, Type, Vector, VectorCode};
use merlin_buffer::Scalar;
use merlin_buffer::generic::Comparison;
use merlin_buffer::op::{Stage, Window};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Builder, Index};

pub(super) struct Pools {
    /// The last comes first.
    passes: Vec<Pass>,
    input: Source,
    vlen: usize,
}

/// A pool, and the stages from it to the next.
struct Pass {
    input: Source,
    shape: [usize; 4],
    window: Window,
    padding: Scalar,
    epilogue: Epilogue,
}

impl Pools {
    /// `stages` are none, or start with a pool of an image of this shape.
    pub fn new<'a>(
        layer: &mut LayerBuilder<'_, 'a>,
        workload: &Workload,
        mut shape: [usize; 4],
        mut stages: &'a [Stage],
    ) -> Self {
        let mut pools = Vec::new();
        while let Some((&Stage::MaxPool { window, pad_value }, rest)) = stages.split_first() {
            let ((own, later), [rows, columns]) = (split_at_pool(rest), positions(&window, shape));
            pools.push((shape, window, pad_value, own));
            (shape, stages) = ([shape[0], rows, columns, shape[3]], later);
        }
        let dtype = layer.program().type_of(&layer.command.dst).dtype;
        let mut result = Source { zvfh: workload.vectors.zvfh, ..Source::new(layer.result(), dtype) };
        let mut passes = Vec::new();
        for (shape, window, pad_value, own) in pools.into_iter().rev() {
            // Saturating keeps the order of values, so it can come before a pool that nothing else follows.
            let (dtype, padding) = match result.dtype.range() {
                Some((low, high)) if own.is_empty() => (result.dtype, Scalar::Int(pad_value.as_i64().clamp(low, high))),
                _ => (workload.sums, pad_value.cast(workload.sums)),
            };
            let input = Source::scratch(layer, "unpooled", shape.iter().product(), dtype);
            let epilogue = Epilogue::new(layer, own, std::mem::replace(&mut result, input.clone()));
            passes.push(Pass { input, shape, window, padding, epilogue });
        }
        Self { passes, input: result, vlen: workload.vectors.vlen }
    }

    /// Where the stages before the first pool leave their image: with no pool, the layer's result.
    pub fn input(&self) -> Source {
        self.input.clone()
    }

    pub fn emit(&self, code: &mut Builder) {
        self.passes.iter().rev().for_each(|pass| pass.emit(code, self.vlen));
    }
}

impl Pass {
    fn emit(&self, code: &mut Builder, vlen: usize) {
        let ([batch, _, _, channels], [rows, columns]) = (self.shape, positions(&self.window, self.shape));
        let ty = Type::fitting(self.input.dtype, channels, vlen);
        code.repeat_rolled("image", batch, |code, image| {
            code.repeat_rolled("y", rows, |code, y| {
                code.repeat_rolled("x", columns, |code, x| {
                    let pixel = (&image * rows + &y) * columns + &x;
                    code.strips(channels, ty.lanes(vlen), |code, channel, vl| {
                        let greatest = self.greatest(code, ty, &vl, [&image, &y, &x, &channel]);
                        let offset = &pixel * (channels * self.epilogue.result.dtype.size());
                        self.epilogue.emit(&mut code.lanes(vl), vec![greatest], &channel, &[offset]);
                    });
                });
            });
        });
    }

    fn greatest(&self, code: &mut Builder, ty: Type, vl: &Index, at: [&Index; 4]) -> Vector {
        let ([_, height, width, channels], window) = (self.shape, &self.window);
        let lowest = code.lanes(vl).splat(ty, ty.element.lowest());
        let greatest = code.mutable(lowest);
        code.nest(&window.size, |code, tap| {
            let [y, x] = [0, 1].map(|axis| {
                let origin = at[axis + 1] * window.stride[axis] - window.pad_before[axis];
                code.bind("cell", origin + &tap[axis] * window.dilation[axis])
            });
            let cell = self.input.from(((at[0] * height + &y) * width + &x) * channels + at[3]);
            let take = |code: &mut Builder, is_inside: bool| {
                let v = &mut code.lanes(vl);
                let value = if is_inside { cell.load(v, ty) } else { v.splat(ty, self.padding) };
                let next = greater(v, greatest, value);
                code.set(greatest, next);
            };
            code.branch(y.within(height).and(x.within(width)), |code| take(code, true), |code| take(code, false));
        });
        greatest
    }
}

/// The stages before the first pool, and the rest.
pub(super) fn split_at_pool(stages: &[Stage]) -> (&[Stage], &[Stage]) {
    stages.split_at(stages.iter().take_while(|stage| !matches!(stage, Stage::MaxPool { .. })).count())
}

/// Of floats, a NaN wins, and the later of two zeros.
fn greater(v: &mut Lanes, earlier: Vector, later: Vector) -> Vector {
    if !earlier.ty.element.is_float() {
        return v.max(earlier, later);
    }
    let (is_greater, is_nan) = (v.compare(Comparison::Gt, earlier, later), v.nans(earlier));
    let stays = v.or(is_greater, is_nan);
    v.select(stays, earlier, later)
}

fn positions(window: &Window, shape: [usize; 4]) -> [usize; 2] {
    window.positions([shape[1], shape[2]]).expect("the verifier checked the window")
}
