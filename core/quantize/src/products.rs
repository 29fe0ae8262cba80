//! Products through a library of f32, which is several times as quick as the reference but rounds its sums otherwise.

use crate::values::{float_tensor, floats};
use merlin_buffer::op::{Convolve, Stage, ZeroPoints};
use merlin_buffer::reference::{self, Operands};
use merlin_buffer::{DType, Op, Scalar, Tensor, TensorType};
use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2};

/// The most values of windows that are laid out side by side at once.
const MOST_GATHERED: usize = 1 << 19;

/// `None` unless it is an ungrouped product of f32 or E4M3, or of i8 with no zero points.
pub fn evaluate(op: &Op, result: &TensorType, operand: Operands) -> Option<Tensor> {
    let (lhs, rhs, zero_points, epilogue) = match op {
        Op::Contract(op) => (&op.lhs, &op.rhs, &op.zero_points, &op.epilogue),
        Op::Convolve(op) if op.groups == 1 => (&op.input, &op.weights, &op.zero_points, &op.epilogue),
        _ => return None,
    };
    let (lhs, rhs, columns) = (operand(lhs), operand(rhs), result.as_matrix().1);
    let as_floats = |it: &Tensor| match it.dtype() {
        DType::F32 => Some(Vec::from_iter(floats(it))),
        DType::I8 if *zero_points == ZeroPoints::default() => {
            Some(it.bytes().iter().map(|&byte| f32::from(byte as i8)).collect())
        }
        DType::F8E4M3 => Some(it.values().map(|value| value.as_f64() as f32).collect()),
        _ => None,
    };
    let (values, weights, (rows, depth)) = (as_floats(lhs)?, as_floats(rhs)?, lhs.ty().as_matrix());
    let shape = match (op, lhs.shape()) {
        (Op::Convolve(op), &[batch, height, width, _]) => {
            op.window.positions([height, width]).map(|[y, x]| [batch, y, x, columns])?
        }
        _ => [1, rows, 1, columns],
    };
    let mut sums = vec![0.0; shape.iter().product()];
    if let Op::Convolve(op) = op {
        convolve(op, (&values, lhs.shape()), &weights, (&mut sums, &shape));
    } else {
        let rows = rows / (weights.len() / (depth * columns));
        let operands = values.chunks(rows * depth).zip(weights.chunks(depth * columns));
        operands
            .zip(sums.chunks_mut(rows * columns))
            .for_each(|((lhs, rhs), sums)| add_product(lhs, rhs, sums, columns));
    }
    let ty = TensorType::new(shape, lhs.dtype().of_sums());
    let sums = match &epilogue[..] {
        // The usual case, for which the reference would take as long as the product did.
        [Stage::Bias(bias)] if [ty.dtype, result.dtype, operand(bias).dtype()] == [DType::F32; 3] => {
            let bias = Vec::from_iter(floats(operand(bias)));
            sums.chunks_mut(columns).for_each(|row| row.iter_mut().zip(&bias).for_each(|(sum, bias)| *sum += bias));
            return Some(float_tensor(&result.shape, sums.into_iter()));
        }
        _ => Tensor::from_fn(ty, |at| Scalar::Float(sums[at].into())),
    };
    Some(reference::finish(&sums, epilogue, result, operand))
}

fn convolve(
    op: &Convolve,
    (image, of_image): (&[f32], &[usize]),
    weights: &[f32],
    (sums, of_sums): (&mut [f32], &[usize]),
) {
    let (window, channels, [rows, columns, filters]) = (op.window, of_image[3], [of_sums[1], of_sums[2], of_sums[3]]);
    let (pixels, mut gathered) = ((MOST_GATHERED / (weights.len() / filters)).max(1), Vec::new());
    let inside = |axis: usize, position: usize, tap: usize| {
        let padded = position * window.stride[axis] + tap * window.dilation[axis];
        padded.checked_sub(window.pad_before[axis]).filter(|&at| at < of_image[1 + axis])
    };
    for (band, sums) in sums.chunks_mut(pixels * filters).enumerate() {
        gathered.clear();
        for pixel in (band * pixels..).take(sums.len() / filters) {
            let [batch, y, x] = [pixel / (rows * columns), pixel / columns % rows, pixel % columns];
            for row in (0..window.size[0]).map(|tap| inside(0, y, tap)) {
                for cell in (0..window.size[1]).map(|tap| row.zip(inside(1, x, tap))) {
                    match cell.map(|(y, x)| ((batch * of_image[1] + y) * of_image[2] + x) * channels) {
                        Some(start) => gathered.extend_from_slice(&image[start..start + channels]),
                        None => gathered.resize(gathered.len() + channels, 0.0),
                    }
                }
            }
        }
        add_product(&gathered, weights, sums, filters);
    }
}

fn add_product(lhs: &[f32], rhs: &[f32], sums: &mut [f32], columns: usize) {
    const WHOLE: &str = "each matrix has whole rows";
    let (rows, depth) = (sums.len() / columns, rhs.len() / columns);
    let (lhs, rhs) = (ArrayView2::from_shape((rows, depth), lhs), ArrayView2::from_shape((depth, columns), rhs));
    let mut sums = ArrayViewMut2::from_shape((rows, columns), sums).expect(WHOLE);
    general_mat_mul(1.0, &lhs.expect(WHOLE), &rhs.expect(WHOLE), 1.0, &mut sums);
}
