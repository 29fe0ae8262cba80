//! Matrix products and convolutions on the CPU.

use super::epilogue::{Epilogue, finish_sums};
use super::{Dense, window};
use crate::ir::{Arithmetic, Builder, Index, Value};
use crate::{Contraction, LayerBuilder};
use merlin_buffer::DType;
use merlin_buffer::op::Stage;

/// Filters summed side by side in registers, sharing each load of the input.
const FILTERS_AT_ONCE: usize = 8;

pub(super) fn compile<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &Contraction<'a>) {
    let loops = SumLoops::new(layer, op);
    let (shape, dtype) = (op.sums_shape(), loops.dtype);
    // Pooling windows may overlap, so their sums are stored rather than computed again.
    if op.epilogue.iter().any(|stage| matches!(stage, Stage::MaxPool { .. })) {
        let sums = Dense::sums(layer, shape, dtype);
        loops.run(&mut layer.code, &|code, at, sum| code.write(&sums, at, sum));
        finish_sums(layer, sums.address, shape, dtype, op.epilogue);
    } else {
        let epilogue = Epilogue::new(layer, shape, dtype, op.epilogue, true);
        loops.run(&mut layer.code, &|code, at, sum| epilogue.write(code, at, &|_, _| sum));
    }
}

struct SumLoops<'a> {
    op: &'a Contraction<'a>,
    input: Dense,
    weights: Dense,
    weight_zero_points: Option<Dense>,
    /// The type of the sums.
    dtype: DType,
}

impl<'n> SumLoops<'n> {
    fn new<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'n Contraction<'a>) -> Self {
        let input = Dense::operand(layer, op.input).viewed_as(&[op.batch, op.image[0], op.image[1], op.all_channels()]);
        let weights = Dense::operand(layer, op.weights).viewed_as(&[op.batch, op.depth(), op.all_filters()]);
        let weight_zero_points = op.zero_points.rhs.iter().any(|&point| point != 0).then(|| {
            let address = layer.constant("zero_points", op.weight_zero_point_table());
            Dense { address, shape: vec![op.all_filters()], dtype: DType::I32 }
        });
        let dtype = input.dtype.of_sums();
        Self { op, input, weights, weight_zero_points, dtype }
    }

    /// Hands each sum and its coordinates to `finish`.
    fn run(&self, code: &mut Builder, finish: &dyn Fn(&mut Builder, &[Index], Value)) {
        let op = self.op;
        let (blocks, rest) = (op.filters / FILTERS_AT_ONCE, op.filters % FILTERS_AT_ONCE);
        code.nest(&[op.batch, op.positions[0], op.positions[1], op.groups], |code, at| {
            let block = |code: &mut Builder, number: Index, width: usize| {
                let first = code.bind("filter", &at[3] * op.filters + number * FILTERS_AT_ONCE);
                for (lane, sum) in self.sums(code, at, &first, width).into_iter().enumerate() {
                    finish(code, &[&at[..3], &[&first + lane]].concat(), sum);
                }
            };
            code.repeat("block", blocks, |code, number| block(code, number, FILTERS_AT_ONCE));
            code.when((rest > 0).into(), |code| block(code, blocks.into(), rest));
        });
    }

    /// The sums of `width` filters at `[image, y, x, group]`.
    fn sums(&self, code: &mut Builder, at: &[Index], first_filter: &Index, width: usize) -> Vec<Value> {
        let op = self.op;
        let zero = code.integer(self.dtype, 0);
        let sums: Vec<_> = (0..width).map(|_| code.variable(zero)).collect();
        window::for_each_cell(code, &op.window, op.image, [&at[1], &at[2]], |code, cell| {
            code.when(cell.inside, |code| {
                code.repeat("channel", op.channels, |code, channel| {
                    let x = self.input(code, &[at[0].clone(), cell.y, cell.x, &at[3] * op.channels + &channel]);
                    let (set, row) = (&at[0] * op.batched_weights, cell.tap * op.channels + channel);
                    for (lane, &sum) in sums.iter().enumerate() {
                        let weight = self.weight(code, &[set.clone(), row.clone(), first_filter + lane]);
                        let next = self.multiply_add(code, x, weight, sum);
                        code.assign(sum, next);
                    }
                });
            });
        });
        sums
    }

    fn multiply_add(&self, code: &mut Builder, x: Value, weight: Value, sum: Value) -> Value {
        if self.op.fused {
            return code.multiply_add(x, weight, sum);
        }
        let product = code.arithmetic(Arithmetic::Mul, x, weight);
        code.arithmetic(Arithmetic::Add, sum, product)
    }

    fn input(&self, code: &mut Builder, at: &[Index]) -> Value {
        let value = code.read(&self.input, at);
        let value = code.cast(self.dtype, value);
        if self.op.zero_points.lhs == 0 {
            return value;
        }
        let zero_point = code.integer(self.dtype, self.op.zero_points.lhs.into());
        code.arithmetic(Arithmetic::Sub, value, zero_point)
    }

    fn weight(&self, code: &mut Builder, at: &[Index]) -> Value {
        let value = code.read(&self.weights, at);
        let value = code.cast(self.dtype, value);
        let Some(zero_points) = &self.weight_zero_points else { return value };
        let zero_point = code.read(zero_points, &at[2..]);
        code.arithmetic(Arithmetic::Sub, value, zero_point)
    }
}
