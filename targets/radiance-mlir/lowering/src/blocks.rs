//! Puts the products whose weights were stored block-scaled on the array. The cores scale their other operand as they go.

use crate::stages::finishing;
use merlin_buffer::DType::{Bf16, F8E4M3, F32, I32, U8};
use merlin_buffer::formula::Value;
use merlin_buffer::generic::{Affine, Comparison, Generic};
use merlin_buffer::op::{Scaled, Window};
use merlin_buffer::passes::Rewriter;
use merlin_buffer::{Command, Declaration, Op, Scalar, Tensor, TensorType};

const BLOCK: usize = Scaled::BLOCK;
/// With fewer filters, the cores multiply a convolution in less time than they would take to lay out its patches.
const LEAST_FILTERS: usize = 32;
/// The array cuts each product towards zero, which takes this much from products of evenly spread fp8 values.
const LOST_TO_CUTS: f64 = 0.037;

pub fn scale_by_blocks(rewriter: &mut Rewriter) {
    let has_weights = rewriter.params().extra.contains_key(Scaled::HAS_WEIGHTS);
    while let Some(command) = rewriter.next_command() {
        if !has_weights || restate(rewriter, &command).is_none() {
            rewriter.emit(command);
        }
    }
}

/// Emits nothing unless it succeeds.
fn restate(rewriter: &mut Rewriter, command: &Command) -> Option<()> {
    let result = rewriter.ty(&command.dst).clone();
    let (rows, columns) = result.as_matrix();
    let (input, weights, window, stages) = match &command.op {
        Op::Contract(op) if rewriter.ty(&op.rhs).shape.len() == 2 => (&op.lhs, &op.rhs, None, &op.epilogue),
        Op::Convolve(op) if op.groups == 1 && columns >= LEAST_FILTERS => {
            (&op.input, &op.weights, Some(op.window), &op.epilogue)
        }
        _ => return None,
    };
    let weights =
        rewriter.constant(weights).filter(|it| it.dtype().of_sums() == F32 && command.accumulation.narrow.is_none())?;
    let (depth, [codes, scales]) = (weights.ty().as_matrix().0, in_blocks(weights)?);
    let blocks = depth.div_ceil(BLOCK);
    if [rows, blocks, BLOCK].into_iter().fold(1, usize::saturating_mul) > merlin_buffer::limits::ELEMENTS {
        return None;
    }
    let [rhs, rhs_scales] = [("codes", codes), ("scales", scales)]
        .map(|(stem, values)| rewriter.declare(&command.dst, stem, Declaration::constant(values)));

    let mut input = Value { name: input.clone(), ty: rewriter.ty(input).clone() };
    let mut steps = Steps { rewriter, command };
    if let Some(window) = window.filter(|&window| window != Window::dense([1, 1])) {
        input = steps.patches(&input, &window, &result);
    }
    let matrix = steps.view(&input, &[rows, depth]);
    let at = |row: usize, block: usize| {
        vec![Affine::of_loop(row), Affine { terms: vec![(block, BLOCK as i64), (2, 1)], offset: 0 }]
    };
    let zero = Some(Scalar::Int(0));
    // A block's scale brings its greatest magnitude to between 2 and 4.
    let lhs_scales = steps.nest(
        &[blocks, rows],
        Generic::iterating(&[BLOCK], [(U8, Scalar::Int(0))], |nest, [scale]| {
            let exponent = (nest.read(&matrix, at(1, 0), zero).cast(F32).bitcast(I32) >> 23.0) & 255.0;
            [(exponent - 1.0).max(scale.cast(I32)).cast(U8)]
        }),
    );
    let lhs = steps.nest(
        &[rows, blocks, BLOCK],
        Generic::tabulating(|nest| {
            let scale = nest.along(&lhs_scales, &[1, 0]).cast(I32);
            let x = nest.read(&matrix, at(0, 1), zero).cast(F32) * ((scale.number(254.0) - scale) << 23.0).bitcast(F32);
            // The array has no NaN, but the greatest element overflows its sums.
            x.is(Comparison::Eq, x).select(x, 448.0).cast(F8E4M3)
        }),
    );
    let lhs = steps.view(&lhs, &[rows, blocks * BLOCK]).name;
    let product = Op::Scaled(Scaled { lhs, rhs, scales: [lhs_scales.name, rhs_scales] });
    let sums = steps.push(product.clone(), TensorType::new([rows, columns], Bf16));
    steps.rewriter.note_macs(&sums.name, &product, (rows * depth * columns) as u64);
    let sums = steps.view(&sums, &result.shape);
    let finish = finishing(rewriter, command, &sums, stages, result.dtype, 1.0 / (1.0 - LOST_TO_CUTS));
    rewriter.note_inexact(&command.dst);
    rewriter.emit(command.beside(finish, &command.dst));
    Some(())
}

/// A matrix as fp8 codes, padded to whole blocks, and their scales. `None` if that would change a value.
fn in_blocks(weights: &Tensor) -> Option<[Tensor; 2]> {
    let (depth, columns) = weights.ty().as_matrix();
    let weight =
        |row: usize, column: usize| if row < depth { weights.get(row * columns + column).as_f64() } else { 0.0 };
    let scales = Tensor::from_fn(TensorType::new([depth.div_ceil(BLOCK), columns], U8), |at| {
        let peak = (0..BLOCK).map(|row| weight(at / columns * BLOCK + row, at % columns).abs()).fold(0.0, f64::max);
        Scalar::Int(Scaled::scale_for(peak).into())
    });
    let mut is_exact = true;
    let codes = Tensor::from_fn(TensorType::new([depth.next_multiple_of(BLOCK), columns], F8E4M3), |at| {
        let (row, column) = (at / columns, at % columns);
        let x = Scalar::Float(
            weight(row, column) / Scaled::factor(scales.get(row / BLOCK * columns + column).as_i64() as u8),
        );
        is_exact &= x.cast(F8E4M3) == x;
        x
    });
    is_exact.then_some([codes, scales])
}

/// The commands that take the place of one.
struct Steps<'s, 'h> {
    rewriter: &'s mut Rewriter<'h>,
    command: &'s Command,
}

impl Steps<'_, '_> {
    /// In bf16, which has digits to spare for fp8, and half the bytes.
    fn patches(&mut self, image: &Value, window: &Window, result: &TensorType) -> Value {
        let shape = [&result.shape[..3], &window.size, &image.shape()[3..]].concat();
        self.nest(
            &shape,
            Generic::tabulating(|nest| {
                nest.read(image, window.cell(3, Affine::of_loop(5)), Some(Scalar::Int(0))).cast(Bf16)
            }),
        )
    }

    fn nest(&mut self, shape: &[usize], nest: Generic) -> Value {
        let ty = TensorType::new(shape, nest.dtype());
        self.push(Op::Generic(nest), ty)
    }

    fn view(&mut self, value: &Value, shape: &[usize]) -> Value {
        if value.shape() == shape {
            value.clone()
        } else {
            self.push(Op::View { src: value.name.clone() }, TensorType::new(shape, value.dtype()))
        }
    }

    fn push(&mut self, op: Op, ty: TensorType) -> Value {
        Value { name: self.rewriter.emit_beside(self.command, "mx", op, ty.clone()), ty }
    }
}
