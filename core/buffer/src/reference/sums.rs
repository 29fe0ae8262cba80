//! Contractions, convolutions, pooling and the epilogue.

use super::Operands;
use super::scalar::{binary, narrow};
use crate::generic::Binary;
use crate::op::{Contract, Convolve, Pool, PoolKind, Stage, Window, ZeroPoints};
use crate::{Accumulation, DType, Scalar, Tensor, TensorType, Tree};

pub(super) fn contract(op: &Contract, accumulation: Accumulation, result: &TensorType, operand: Operands) -> Tensor {
    let (lhs, rhs) = (operand(&op.lhs), operand(&op.rhs));
    let (rows, depth) = lhs.ty().as_matrix();
    let (rhs_rows, filters) = rhs.ty().as_matrix();
    // Each batch is an image one pixel wide, under a 1x1 window with weights of its own.
    let batches = rhs_rows / depth;
    let image = [batches, rows / batches, 1, depth];
    let product = Product { image, window: Window::dense([1, 1]), filters, groups: 1, batch_stride: depth * filters };
    product.of(lhs, rhs, &op.zero_points, accumulation).finish(&op.epilogue, result, operand)
}

pub(super) fn convolve(op: &Convolve, accumulation: Accumulation, result: &TensorType, operand: Operands) -> Tensor {
    let (input, weights) = (operand(&op.input), operand(&op.weights));
    let (image, filters) = (nhwc(input), weights.shape()[3]);
    let product = Product { image, window: op.window, filters, groups: op.groups, batch_stride: 0 };
    product.of(input, weights, &op.zero_points, accumulation).finish(&op.epilogue, result, operand)
}

pub(super) fn pool(op: &Pool, result: &TensorType, input: &Tensor) -> Tensor {
    let dtype = result.dtype;
    let image = Image { shape: nhwc(input), dtype, values: input.values().map(|value| value.cast(dtype)).collect() };
    let pooled = image.pooled(op.kind, &op.window, op.pad_value);
    Tensor::from_fn(result.clone(), |index| pooled.values[index])
}

/// Takes `[N, H, W, C]` sums that were computed elsewhere through an epilogue.
pub fn finish(sums: &Tensor, epilogue: &[Stage], result: &TensorType, operand: Operands) -> Tensor {
    Image { shape: nhwc(sums), dtype: sums.dtype(), values: sums.values().collect() }.finish(epilogue, result, operand)
}

fn nhwc(tensor: &Tensor) -> [usize; 4] {
    std::array::from_fn(|axis| tensor.shape()[axis])
}

/// The shape of a convolution.
struct Product {
    image: [usize; 4],
    window: Window,
    filters: usize,
    groups: usize,
    /// How far apart the weights of successive batches lie.
    batch_stride: usize,
}

impl Product {
    fn of(&self, lhs: &Tensor, rhs: &Tensor, zero_points: &ZeroPoints, accumulation: Accumulation) -> Image {
        let (dtype, Accumulation { fused, narrow, flushes, tree }) = (lhs.dtype().of_sums(), accumulation);
        let values = if dtype == DType::I32 {
            self.of_integers(lhs, rhs, zero_points).into_iter().map(|sum| Scalar::Int(sum.into())).collect()
        } else if dtype == DType::F32 {
            let [lhs, rhs] = [lhs, rhs].map(|x| singles(x, flushes));
            let sums = match (narrow, tree) {
                (Some(narrow), Some(tree)) => self.by_trees(&lhs, &rhs, tree, narrow),
                (None, _) if fused => self.sums(&lhs, &rhs, |sum: f32, a, b| a.mul_add(b, sum)),
                (None, _) => self.sums(&lhs, &rhs, |sum: f32, a, b| sum + a * b),
                (Some(narrow), _) => self.sums(&lhs, &rhs, |sum: f32, a, b| {
                    let (round, product) = (|x| Scalar::Float(x).cast(narrow).as_f64(), f64::from(a) * f64::from(b));
                    round(f64::from(sum) + if fused { product } else { round(product) }) as f32
                }),
            };
            sums.into_iter().map(|sum| Scalar::Float(sum.into())).collect()
        } else {
            let [lhs, rhs] = [lhs, rhs].map(|x| x.values().map(Scalar::as_f64).collect::<Vec<_>>());
            let add = |sum: f64, a: f64, b| if fused { a.mul_add(b, sum) } else { sum + a * b };
            self.sums(&lhs, &rhs, add).into_iter().map(Scalar::Float).collect()
        };
        Image { shape: swept(self.image, &self.window, self.filters), dtype, values }
    }

    fn of_integers(&self, lhs: &Tensor, rhs: &Tensor, zero_points: &ZeroPoints) -> Vec<i32> {
        let centre = |value: Scalar, zero_point: i32| (value.as_i64() as i32).wrapping_sub(zero_point);
        let lhs = || lhs.values().map(|value| centre(value, zero_points.lhs));
        let channels = || (0..self.filters).cycle().map(|channel| zero_points.of_channel(channel));
        let weights = || rhs.values().zip(channels()).map(|(value, zero_point)| centre(value, zero_point));
        let add = |sum: i32, a: i32, b: i32| sum.wrapping_add(a.wrapping_mul(b));
        // The same sums, but every processor has vector instructions for 16-bit products, and weights may be large.
        let short = |value: i32| i16::try_from(value).ok();
        if let Some(lhs) = lhs().map(short).collect::<Option<Vec<_>>>() {
            if rhs.dtype() == DType::I8 && zero_points.rhs.iter().all(|&zero_point| zero_point == 0) {
                return self.sums(&lhs, rhs.bytes(), |sum, a, b| add(sum, a.into(), (b as i8).into()));
            }
            if let Some(rhs) = weights().map(short).collect::<Option<Vec<_>>>() {
                return self.sums(&lhs, &rhs, |sum, a, b| add(sum, a.into(), b.into()));
            }
        }
        self.sums(&lhs().collect::<Vec<_>>(), &weights().collect::<Vec<_>>(), add)
    }

    fn by_trees(&self, input: &[f32], weights: &[f32], tree: Tree, narrow: DType) -> Vec<f32> {
        let channels = self.image[3];
        let (depth, width) = (channels / self.groups, self.filters / self.groups);
        let shape = swept(self.image, &self.window, self.filters);
        let (mut all_sums, mut patch) = (vec![0.0; shape.iter().product()], Vec::new());
        for (pixel, sums) in pixels(shape).zip(all_sums.chunks_mut(self.filters)) {
            for (group, sums) in sums.chunks_mut(width).enumerate() {
                patch.clear();
                for cell in cells(self.image, &self.window, pixel) {
                    let value = |at: usize| cell.map_or(0.0, |cell| input[cell * channels + group * depth + at]);
                    patch.extend((0..depth).map(value));
                }
                let mut rows = weights[pixel[0] * self.batch_stride + group * width..].chunks(self.filters);
                for values in patch.chunks(tree.terms.into()) {
                    let terms = values.iter().copied().zip(&mut rows).filter(|term| term.0 != 0.0);
                    add_together(sums, &Vec::from_iter(terms), tree.bits, narrow);
                }
            }
        }
        all_sums
    }

    fn sums<T: Copy, W: Copy, S: Copy + Default>(
        &self,
        input: &[T],
        weights: &[W],
        add: impl Fn(S, T, W) -> S,
    ) -> Vec<S> {
        let channels = self.image[3];
        let (depth, width) = (channels / self.groups, self.filters / self.groups);
        let shape = swept(self.image, &self.window, self.filters);
        let mut all_sums = vec![S::default(); shape.iter().product()];
        for (pixel, sums) in pixels(shape).zip(all_sums.chunks_mut(self.filters)) {
            for (tap, cell) in cells(self.image, &self.window, pixel).enumerate() {
                let Some(cell) = cell else { continue };
                let weights = &weights[pixel[0] * self.batch_stride + tap * depth * self.filters..];
                for (group, sums) in sums.chunks_mut(width).enumerate() {
                    let values = &input[cell * channels + group * depth..][..depth];
                    for (&value, row) in values.iter().zip(weights.chunks(self.filters)) {
                        for (sum, &weight) in sums.iter_mut().zip(&row[group * width..]) {
                            *sum = add(*sum, value, weight);
                        }
                    }
                }
            }
        }
        all_sums
    }
}

/// If it `flushes`, they are 8-bit floats.
fn singles(tensor: &Tensor, flushes: bool) -> Vec<f32> {
    let least = tensor.dtype().minifloat_range().filter(|_| flushes).map_or(0.0, |range| range.0);
    let has_no_nan = flushes && tensor.dtype() == DType::F8E4M3;
    let single = |x: f64| match x {
        // What the fields of that code spell.
        _ if has_no_nan && x.is_nan() => 480f64.copysign(x) as f32,
        _ if x.abs() < least => 0.0,
        _ => x as f32,
    };
    tensor.values().map(Scalar::as_f64).map(single).collect()
}

/// One step of a [`Tree`]. Each term is a value, and a weight for each sum.
fn add_together(sums: &mut [f32], terms: &[(f32, &[f32])], bits: u8, narrow: DType) {
    const EXPONENT: u32 = 0x7f80_0000;
    // The bits of magnitudes are in their order, with NaN above all.
    let mut peaks = Vec::from_iter(sums.iter().map(|sum| sum.abs().to_bits() as i32));
    for &(value, row) in terms {
        peaks
            .iter_mut()
            .zip(row)
            .for_each(|(peak, weight)| *peak = (*peak).max((value * weight).abs().to_bits() as i32));
    }
    // Products of 8-bit floats are zero or far above the floor.
    let highest_bit = |&peak: &i32| f32::from_bits(peak as u32 & EXPONENT).max(f32::MIN_POSITIVE.sqrt());
    let per_unit = Vec::from_iter(peaks.iter().map(|peak| (1u32 << bits) as f32 / highest_bit(peak)));
    let mut units = Vec::from_iter(sums.iter().zip(&per_unit).map(|(sum, scale)| (sum * scale) as i32));
    for &(value, row) in terms {
        for ((units, weight), scale) in units.iter_mut().zip(row).zip(&per_unit) {
            *units = units.wrapping_add((value * weight * scale) as i32);
        }
    }
    for ((sum, units), scale) in sums.iter_mut().zip(units).zip(per_unit) {
        *sum = Scalar::Float(f64::from(units) / f64::from(scale)).cast(narrow).as_f64() as f32;
    }
}

/// The shape that a window leaves behind.
fn swept([batches, height, width, _]: [usize; 4], window: &Window, channels: usize) -> [usize; 4] {
    let [rows, columns] = window.positions([height, width]).expect("the verifier places every window");
    [batches, rows, columns, channels]
}

fn pixels([batches, rows, columns, _]: [usize; 4]) -> impl Iterator<Item = [usize; 3]> {
    (0..batches * rows * columns).map(move |flat| [flat / (rows * columns), flat / columns % rows, flat % columns])
}

/// The flat pixel under each cell of the window for one output pixel, row by row; `None` in the padding.
fn cells(image: [usize; 4], window: &Window, [batch, y, x]: [usize; 3]) -> impl Iterator<Item = Option<usize>> {
    let along = move |axis: usize, position: usize, tap: usize| {
        let padded = position * window.stride[axis] + tap * window.dilation[axis];
        padded.checked_sub(window.pad_before[axis]).filter(|&inside| inside < image[axis + 1])
    };
    let [rows, columns] = window.size;
    (0..rows * columns)
        .map(move |tap| Some((batch * image[1] + along(0, y, tap / columns)?) * image[2] + along(1, x, tap % columns)?))
}

/// Values of one type, in NHWC order.
struct Image {
    shape: [usize; 4],
    dtype: DType,
    values: Vec<Scalar>,
}

impl Image {
    fn finish(self, epilogue: &[Stage], result: &TensorType, operand: Operands) -> Tensor {
        let image = epilogue.iter().fold(self, |image, stage| image.staged(stage, operand));
        Tensor::from_fn(result.clone(), |index| narrow(image.values[index], result.dtype))
    }

    fn staged(self, stage: &Stage, operand: Operands) -> Self {
        let dtype = self.dtype;
        match stage {
            Stage::Bias(name) => {
                let bias = operand(name);
                self.map(|x, channel| binary(Binary::Add, dtype, x, bias.get(channel).cast(dtype)))
            }
            Stage::Scale(factors) => self.map(|x, channel| {
                let product = x.as_f64() as f32 * factors.get(channel).unwrap_or(&factors[0]);
                Scalar::Float(if dtype.is_float() { product } else { product.round_ties_even() }.into()).cast(dtype)
            }),
            Stage::Shift(shift) => self.map(|x, _| Scalar::Int((x.as_i64() + (1 << (shift - 1))) >> shift)),
            Stage::Rescale(rescale) => self.map(|x, channel| {
                Scalar::Int(rescale.of_channel(channel).apply(x.as_i64() as i32, rescale.rounds_twice).into())
            }),
            Stage::Offset(offset) => self.map(|x, _| narrow(Scalar::Int(x.as_i64() + i64::from(*offset)), dtype)),
            Stage::Clamp { min, max } => self.map(|x, _| {
                let x = min.map_or(x, |min| binary(Binary::Max, dtype, x, min));
                max.map_or(x, |max| binary(Binary::Min, dtype, x, max))
            }),
            Stage::MaxPool { window, pad_value } => self.pooled(PoolKind::Max, window, *pad_value),
        }
    }

    fn map(mut self, apply: impl Fn(Scalar, usize) -> Scalar) -> Self {
        for (value, channel) in self.values.iter_mut().zip((0..self.shape[3]).cycle()) {
            *value = apply(*value, channel);
        }
        self
    }

    fn pooled(&self, kind: PoolKind, window: &Window, pad_value: Scalar) -> Self {
        let (dtype, channels) = (self.dtype, self.shape[3]);
        let (op, start) = match kind {
            PoolKind::Max => (Binary::Max, dtype.lowest()),
            PoolKind::Sum => (Binary::Add, Scalar::Int(0).cast(dtype)),
        };
        let shape = swept(self.shape, window, channels);
        let mut values = vec![start; shape.iter().product()];
        for (pixel, results) in pixels(shape).zip(values.chunks_mut(channels)) {
            for cell in cells(self.shape, window, pixel) {
                for (channel, result) in results.iter_mut().enumerate() {
                    let value = cell.map_or(pad_value.cast(dtype), |cell| self.values[cell * channels + channel]);
                    *result = binary(op, dtype, *result, value);
                }
            }
        }
        Self { shape, dtype, values }
    }
}
