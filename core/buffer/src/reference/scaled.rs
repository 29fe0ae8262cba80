//! Block-scaled products.

use super::Operands;
use crate::op::Scaled;
use crate::{DType, Scalar, Tensor, TensorType};
use half::bf16;

const EXPONENT: u32 = 0x7f80_0000;

pub(super) fn evaluate(op: &Scaled, result: &TensorType, operand: Operands) -> Tensor {
    let [lhs, rhs] = [&op.lhs, &op.rhs].map(|name| elements(operand(name)));
    let [lhs_scales, rhs_scales] = op.scales.each_ref().map(|name| operand(name).bytes());
    let (&[.., rows, columns], depth) = (&result.shape[..], operand(&op.lhs).ty().as_matrix().1) else {
        unreachable!("the verifier compares ranks")
    };
    let (blocks, sets) = (depth / Scaled::BLOCK, rhs.len() / (depth * columns));
    let (mut totals, mut sums) = (vec![0.0f32; result.elements()], vec![0.0f32; columns]);
    for (row, (totals, factors)) in totals.chunks_mut(columns).zip(lhs.chunks(depth)).enumerate() {
        let (batch, set) = (row / rows, row / rows % sets);
        for (run, factors) in factors.chunks(Scaled::RUN).enumerate() {
            sums.fill(0.0);
            for (place, &a) in factors.iter().enumerate() {
                let others = &rhs[(set * depth + run * Scaled::RUN + place) * columns..][..columns];
                let round = rounding(place);
                sums.iter_mut().zip(others).for_each(|(sum, &b)| *sum = round(*sum + round(cut(a * b))));
            }
            let block = run * Scaled::RUN / Scaled::BLOCK;
            let own = lhs_scales[(batch * blocks + block) * rows + row % rows];
            for ((total, sum), &other) in
                totals.iter_mut().zip(&sums).zip(&rhs_scales[(set * blocks + block) * columns..])
            {
                let exponent = (u32::from(own) + u32::from(other)).saturating_sub(Scaled::BIAS.into()).min(254);
                let scaled = bf16::from_f32(sum * f32::from_bits((exponent << 23).max(1 << 22)));
                *total = bf16::from_f32(*total + scaled.to_f32()).to_f32();
            }
        }
    }
    Tensor::from_fn(result.clone(), |at| Scalar::Float(totals[at].into()))
}

fn elements(tensor: &Tensor) -> Vec<f32> {
    let value = |code: u8| match Scalar::from_bits(code.into(), tensor.dtype()).as_f64() as f32 {
        nan if nan.is_nan() && tensor.dtype() == DType::F8E4M3 => {
            if code < 0x80 {
                480.0
            } else {
                -480.0
            }
        }
        number => number,
    };
    let values: [f32; 256] = std::array::from_fn(|code| value(code as u8));
    tensor.bytes().iter().map(|&code| values[usize::from(code)]).collect()
}

fn cut(product: f32) -> f32 {
    f32::from_bits(product.to_bits() & !0xf_ffff).clamp(-448.0, 448.0)
}

/// Adding a large enough number and taking it away again rounds off the low bits.
fn rounding(place: usize) -> impl Fn(f32) -> f32 {
    let (least, limit) = if place + 1 < Scaled::RUN { (1.0 / 64.0, 256.0) } else { (f32::MIN_POSITIVE, f32::INFINITY) };
    let factor = (3 << (22 - Scaled::fraction_bits(place))) as f32;
    move |x| {
        let large = f32::from_bits(x.to_bits() & EXPONENT).clamp(least, 1024.0) * factor;
        let near = x + large - large;
        if near.abs() >= limit { near * f32::INFINITY } else { near }
    }
}
