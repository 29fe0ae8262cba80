//! The array's kernel for 64-bit Arm.
#![allow(unsafe_code)]

use super::{Block, Kernel, LANES, SPARE_BITS};
use std::arch::aarch64::*;

pub(super) fn neon() -> Option<Kernel> {
    // SAFETY: the kernel is handed out only if the host has its feature.
    let kernel: Kernel = |block| unsafe { widening(block) };
    std::arch::is_aarch64_feature_detected!("neon").then_some(kernel)
}

/// `smlal` adds one product of 16-bit operands to each sum.
#[target_feature(enable = "neon")]
fn widening(Block { sums, a, b, pitch, rows }: Block) {
    let mut quarters = [[vdup_n_s16(0); 4]; LANES];
    for (k, quarters) in quarters.iter_mut().enumerate() {
        // SAFETY: a row of `b` has 16 elements.
        let row = unsafe { vld1q_s8(b[k * pitch].as_ptr()) };
        let (left, right) = (vmovl_s8(vget_low_s8(row)), vmovl_high_s8(row));
        *quarters = [vget_low_s16(left), vget_high_s16(left), vget_low_s16(right), vget_high_s16(right)];
    }
    for row in 0..rows {
        let mut products = [vdupq_n_s32(0); 4];
        for (&a, quarters) in a[row * pitch].iter().zip(&quarters) {
            for (product, &b) in products.iter_mut().zip(quarters) {
                *product = vmlal_n_s16(*product, b, a.into());
            }
        }
        for (sums, product) in sums[row * pitch].as_chunks_mut::<4>().0.iter_mut().zip(products) {
            // SAFETY: `sums` has 4 elements.
            let totals = vaddq_s32(unsafe { vld1q_s32(sums.as_ptr()) }, product);
            // SAFETY: as for the load.
            unsafe { vst1q_s32(sums.as_mut_ptr(), vshrq_n_s32::<SPARE_BITS>(vshlq_n_s32::<SPARE_BITS>(totals))) };
        }
    }
}
