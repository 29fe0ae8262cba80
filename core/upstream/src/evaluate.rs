//! Upstream's opcodes, straight from their definitions and apart from how they are lowered.

use crate::op::{Combine, DEFAULT_EPS, DEFAULT_THETA, Epilogue, Im2colRecipe, RowFunction, StageName, UpstreamOp};
use merlin_buffer::generic::Binary;
use merlin_buffer::op::Window;
use merlin_buffer::reference::Operands;
use merlin_buffer::reference::scalar::{binary, narrow};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

const CHECKED: &str = "the verifier requires it";

/// `shift` is that of the document.
pub fn evaluate(op: &UpstreamOp, dst: &str, shift: i64, result: &TensorType, operand: Operands) -> Tensor {
    let is_float = op.keyed_operands().iter().any(|(_, name)| operand(name).dtype().is_float());
    let dtype = if is_float { DType::F32 } else { DType::I32 };
    let at = |name: &str| {
        let tensor = operand(name);
        move |index: usize| tensor.get(index)
    };
    let each = |value: &dyn Fn(usize) -> Scalar| (0..result.elements()).map(value).collect();
    let reshaped = |value: &Tensor, shape: &[usize]| value.reshaped(shape).expect(CHECKED);
    let columns = result.as_matrix().1;

    let values: Vec<Scalar> = match op {
        UpstreamOp::Evict => return operand(dst).clone(),
        UpstreamOp::RowMajorView { src, shape, .. } if src == dst => return reshaped(operand(src), shape),
        UpstreamOp::ResPack { src, scale: None, .. } | UpstreamOp::RowMajorView { src, .. } => {
            return reshaped(operand(src), &result.shape);
        }
        UpstreamOp::ResPack { src, scale: Some(scale), dequant_axis } => {
            let (src, scale) = (at(src), at(scale));
            let line = |index| if *dequant_axis == Some(0) { index / columns } else { index % columns };
            each(&|index| Scalar::Float((single(src(index)) * single(scale(line(index)))).into()))
        }
        UpstreamOp::Movement { src, .. } => operand(src).values().collect(),
        UpstreamOp::VectorMap { lhs, rhs: Some(rhs), combine, .. } if *combine != Some(Combine::Identity) => {
            let (lhs, rhs) = (at(lhs), at(rhs));
            let op = if *combine == Some(Combine::Mul) { Binary::Mul } else { Binary::Add };
            each(&|index| binary(op, dtype, lhs(index), rhs(index)))
        }
        UpstreamOp::VectorMap { lhs, .. } => {
            let relu =
                |x| op.stages().iter().fold(x, |x, _| binary(Binary::Max, operand(lhs).dtype(), x, Scalar::Int(0)));
            return Tensor::from_fn(result.clone(), |index| relu(operand(lhs).get(index)));
        }
        UpstreamOp::Commit { src, .. } | UpstreamOp::BiasAdd { src, .. } | UpstreamOp::MaxPool2d { src, .. } => {
            operand(src).values().map(|value| value.cast(dtype)).collect()
        }
        UpstreamOp::Matmul { lhs, rhs, .. }
        | UpstreamOp::AttentionPv { p: lhs, v: rhs, .. }
        | UpstreamOp::BatchedMatmul { a: lhs, w: rhs, .. } => {
            let ((rows, depth), left, right) = (operand(lhs).ty().as_matrix(), at(lhs), at(rhs));
            let batches = operand(rhs).ty().elements() / (depth * columns);
            let [rows, weights] = [rows / batches, depth * columns];
            let of_batch = |batch: usize| {
                let (lhs, rhs) = (|row, k| left((batch * rows + row) * depth + k), |i| right(batch * weights + i));
                product(dtype, [rows, depth, columns], lhs, rhs)
            };
            (0..batches).flat_map(of_batch).collect()
        }
        UpstreamOp::AttentionQk { q, k, .. } => {
            let ((rows, depth), q, k) = (operand(q).ty().as_matrix(), at(q), at(k));
            product(
                dtype,
                [rows, depth, columns],
                |row, d| q(row * depth + d),
                |i| k(i % columns * depth + i / columns),
            )
        }
        UpstreamOp::Conv2d { ifm, weight, kernel: [kh, kw, ci, co], sliding, .. } => {
            let ifm = operand(ifm);
            let patches = Patches::new(ifm.shape(), sliding.window([*kh, *kw]));
            let patch = |row, k| patches.source(row, k).map_or(Scalar::Int(0), |index| ifm.get(index));
            product(dtype, [patches.rows(), kh * kw * ci, *co], patch, at(weight))
        }
        UpstreamOp::ResidualAdd { lhs, rhs, scales, .. } => {
            let (lhs, rhs) = (at(lhs), at(rhs));
            each(&|i| rounded(single(lhs(i)) * scales[0] as f32 + single(rhs(i)) * scales[1] as f32, dtype))
        }
        UpstreamOp::Vreduce { src } => {
            vec![operand(src).values().fold(Scalar::Int(0), |sum, value| binary(Binary::Add, dtype, sum, value))]
        }
        UpstreamOp::RowWise { src, function, .. } => {
            let values: Vec<_> = operand(src).values().map(Scalar::as_f64).collect();
            let rows = values.chunks(columns).enumerate().flat_map(|(row, x)| row_wise(function, row, x, operand));
            rows.map(|value| Scalar::Float(value).cast(DType::F32)).collect()
        }
    };
    let stages = Stages { op, shift, dtype, columns };
    let values = op.stages().iter().fold(values, |values, &stage| stages.apply(stage, values, operand));
    Tensor::from_fn(result.clone(), |index| narrow(values[index], result.dtype))
}

pub fn im2col(recipe: &Im2colRecipe, source: &Tensor, result: &TensorType) -> Tensor {
    let (patches, depth) = (Patches::new(source.shape(), recipe.window()), result.as_matrix().1);
    Tensor::from_fn(result.clone(), |i| patches.source(i / depth, i % depth).map_or(Scalar::Int(0), |i| source.get(i)))
}

fn single(value: Scalar) -> f32 {
    value.cast(DType::F32).as_f64() as f32
}

fn rounded(value: f32, dtype: DType) -> Scalar {
    if dtype.is_float() { Scalar::Float(value.into()) } else { Scalar::Int((value.round_ties_even() as i32).into()) }
}

/// `lhs` takes a row and a column, `rhs` a flat index.
fn product(
    dtype: DType,
    [rows, depth, columns]: [usize; 3],
    lhs: impl Fn(usize, usize) -> Scalar,
    rhs: impl Fn(usize) -> Scalar,
) -> Vec<Scalar> {
    fn sums<T: Copy + Default>(
        rhs: Vec<T>,
        columns: usize,
        rows: usize,
        add: impl Fn(usize, usize, &mut [T], &[T]),
    ) -> Vec<T> {
        let mut all = vec![T::default(); rows * columns];
        for (row, sums) in all.chunks_mut(columns).enumerate() {
            rhs.chunks(columns).enumerate().for_each(|(k, weights)| add(row, k, sums, weights));
        }
        all
    }
    let rhs = (0..depth * columns).map(rhs);
    if dtype.is_float() {
        let all = sums(rhs.map(single).collect(), columns, rows, |row, k, sums, weights| {
            let value = single(lhs(row, k));
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += value * weight);
        });
        all.into_iter().map(|sum| Scalar::Float(sum.into())).collect()
    } else {
        let all = sums(rhs.map(|weight| weight.as_i64() as i32).collect(), columns, rows, |row, k, sums, weights| {
            let value = lhs(row, k).as_i64() as i32;
            sums.iter_mut().zip(weights).for_each(|(sum, &weight)| *sum = sum.wrapping_add(value.wrapping_mul(weight)));
        });
        all.into_iter().map(|sum| Scalar::Int(sum.into())).collect()
    }
}

/// The matrix with a row for each position of a window on an NHWC image, and a column for each cell and channel.
struct Patches<'a> {
    image: &'a [usize],
    window: Window,
    positions: [usize; 2],
}

impl<'a> Patches<'a> {
    fn new(image: &'a [usize], window: Window) -> Self {
        Self { image, window, positions: window.positions([image[1], image[2]]).expect(CHECKED) }
    }

    fn rows(&self) -> usize {
        self.image[0] * self.positions[0] * self.positions[1]
    }

    /// The flat index in the image; `None` in the padding.
    fn source(&self, row: usize, column: usize) -> Option<usize> {
        let (Window { size, stride, dilation, pad_before, .. }, [ho, wo]) = (self.window, self.positions);
        let [height, width, channels] = [self.image[1], self.image[2], self.image[3]];
        let (batch, oy, ox) = (row / (ho * wo), row / wo % ho, row % wo);
        let (ky, kx, channel) = (column / channels / size[1], column / channels % size[1], column % channels);
        let y = (oy * stride[0] + ky * dilation[0]).checked_sub(pad_before[0])?;
        let x = (ox * stride[1] + kx * dilation[1]).checked_sub(pad_before[1])?;
        (y < height && x < width).then(|| ((batch * height + y) * width + x) * channels + channel)
    }
}

struct Stages<'a> {
    op: &'a UpstreamOp,
    shift: i64,
    dtype: DType,
    columns: usize,
}

impl Stages<'_> {
    fn apply(&self, stage: StageName, values: Vec<Scalar>, operand: Operands) -> Vec<Scalar> {
        let (dtype, epilogue) = (self.dtype, || self.op.epilogue().expect(CHECKED));
        match stage {
            StageName::BiasAdd => {
                let bias = operand(self.op.bias().expect(CHECKED));
                let add = |(i, x)| binary(Binary::Add, dtype, x, bias.get(i % self.columns).cast(dtype));
                values.into_iter().enumerate().map(add).collect()
            }
            StageName::Requant => match epilogue().shift(self.shift) {
                0 => values,
                s => values.into_iter().map(|x| Scalar::Int((x.as_i64() + (1 << (s - 1))) >> s)).collect(),
            },
            StageName::AccScale => {
                let scale = epilogue().acc_scale.expect(CHECKED) as f32;
                values.into_iter().map(|x| rounded(single(x) * scale, dtype)).collect()
            }
            StageName::Relu => values.into_iter().map(|x| binary(Binary::Max, dtype, x, Scalar::Int(0))).collect(),
            StageName::Maxpool => self.maxpool(epilogue(), &values),
        }
    }

    fn maxpool(&self, epilogue: &Epilogue, values: &[Scalar]) -> Vec<Scalar> {
        let (([height, width], window), columns) = (epilogue.pooling().expect(CHECKED), self.columns);
        let image = [values.len() / (height * width * columns), height, width, columns];
        let (patches, padding) = (Patches::new(&image, window), epilogue.pool_pad_value.unwrap_or(Scalar::Int(0)));
        let maximum = |index: usize| {
            let cells = 0..window.size[0] * window.size[1];
            let cells = cells.map(|cell| patches.source(index / columns, cell * columns + index % columns));
            let cells = cells.map(|source| source.map_or(padding, |source| values[source]));
            cells.fold(self.dtype.lowest(), |a, b| binary(Binary::Max, self.dtype, a, b))
        };
        (0..patches.rows() * columns).map(maximum).collect()
    }
}

fn row_wise(function: &RowFunction, row: usize, x: &[f64], operand: Operands) -> Vec<f64> {
    match function {
        RowFunction::RmsNorm { gamma, eps } => {
            let root = (x.iter().map(|x| x * x).sum::<f64>() / x.len() as f64 + eps.unwrap_or(DEFAULT_EPS)).sqrt();
            x.iter().zip(operand(gamma).values()).map(|(x, gamma)| x / root * gamma.as_f64()).collect()
        }
        RowFunction::Softmax { scale, softcap } => {
            let capped = |x: f64| softcap.map_or(x, |cap| cap * libm::tanh(x / cap));
            let x: Vec<f64> = x.iter().map(|x| capped(x * scale.unwrap_or(1.0))).collect();
            let maximum = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
            let powers: Vec<_> = x.iter().map(|x| libm::exp(x - maximum)).collect();
            let sum: f64 = powers.iter().sum();
            powers.into_iter().map(|power| power / sum).collect()
        }
        RowFunction::Gelu => {
            let slope = std::f64::consts::FRAC_2_PI.sqrt();
            x.iter().map(|x| 0.5 * x * (1.0 + libm::tanh(slope * (x + 0.044715 * x * x * x)))).collect()
        }
        RowFunction::Softcap { cap } => x.iter().map(|x| cap * libm::tanh(x / cap)).collect(),
        RowFunction::Rope { theta } => {
            let (half, mut y) = (x.len() / 2, x.to_vec());
            for i in 0..half {
                let angle = row as f64 * libm::pow(theta.unwrap_or(DEFAULT_THETA), -(i as f64) / half as f64);
                y[i] = x[i] * libm::cos(angle) - x[i + half] * libm::sin(angle);
                y[i + half] = x[i + half] * libm::cos(angle) + x[i] * libm::sin(angle);
            }
            y
        }
    }
}
