//! The array's kernels for x86-64. Neither uses `vpmaddubsw`, which saturates on large int8 products.
#![allow(unsafe_code)]

use super::{Block, Kernel, LANES, SPARE_BITS};
use std::arch::x86_64::*;

pub(super) fn vnni() -> Option<Kernel> {
    // SAFETY: the kernel is handed out only if the host has its features.
    let kernel: Kernel = |block| unsafe { by_quads(block) };
    (is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512vnni")).then_some(kernel)
}

pub(super) fn avx2() -> Option<Kernel> {
    // SAFETY: the kernel is handed out only if the host has its feature.
    let kernel: Kernel = |block| unsafe { by_pairs(block) };
    is_x86_feature_detected!("avx2").then_some(kernel)
}

/// `vpdpbusd` adds four products to each sum. It wants A unsigned, so this computes `(A + 128) * B - 128 * B`.
#[target_feature(enable = "avx512f,avx512vnni")]
fn by_quads(Block { sums, a, b, pitch, rows }: Block) {
    let (zero, offset) = (_mm512_setzero_si512(), _mm512_set1_epi8(i8::MIN));
    let (mut quads, mut excess) = ([zero; LANES / 4], zero);
    for (index, quad) in quads.iter_mut().enumerate() {
        let row = |k: usize| load(&b[(4 * index + k) * pitch]);
        let (left01, right01) = (_mm_unpacklo_epi8(row(0), row(1)), _mm_unpackhi_epi8(row(0), row(1)));
        let (left23, right23) = (_mm_unpacklo_epi8(row(2), row(3)), _mm_unpackhi_epi8(row(2), row(3)));
        let left = _mm256_set_m128i(_mm_unpackhi_epi16(left01, left23), _mm_unpacklo_epi16(left01, left23));
        let right = _mm256_set_m128i(_mm_unpackhi_epi16(right01, right23), _mm_unpacklo_epi16(right01, right23));
        *quad = _mm512_inserti64x4::<1>(_mm512_castsi256_si512(left), right);
        excess = _mm512_dpbusd_epi32(excess, offset, *quad);
    }
    for row in 0..rows {
        let sums = &mut sums[row * pitch];
        // SAFETY: `sums` is 64 bytes long, and the load needs no alignment.
        let mut totals = _mm512_sub_epi32(unsafe { _mm512_loadu_si512(sums.as_ptr().cast()) }, excess);
        for (a, quad) in a[row * pitch].as_chunks::<4>().0.iter().zip(quads) {
            let a = _mm512_set1_epi32(i32::from_le_bytes(a.map(i8::cast_unsigned)));
            totals = _mm512_dpbusd_epi32(totals, _mm512_xor_si512(a, offset), quad);
        }
        let wrapped = _mm512_srai_epi32::<{ SPARE_BITS as u32 }>(_mm512_slli_epi32::<{ SPARE_BITS as u32 }>(totals));
        // SAFETY: as for the load.
        unsafe { _mm512_storeu_si512(sums.as_mut_ptr().cast(), wrapped) };
    }
}

/// `vpmaddwd` adds two products of operands that are widened to 16 bits.
#[target_feature(enable = "avx2")]
fn by_pairs(Block { sums, a, b, pitch, rows }: Block) {
    let mut pairs = [[_mm256_setzero_si256(); LANES / 2]; 2];
    for index in 0..LANES / 2 {
        let (even, odd) = (load(&b[2 * index * pitch]), load(&b[(2 * index + 1) * pitch]));
        pairs[0][index] = _mm256_cvtepi8_epi16(_mm_unpacklo_epi8(even, odd));
        pairs[1][index] = _mm256_cvtepi8_epi16(_mm_unpackhi_epi8(even, odd));
    }
    for row in 0..rows {
        let mut wide = [0; LANES / 2];
        // SAFETY: `wide` is 32 bytes long, and the store needs no alignment.
        unsafe { _mm256_storeu_si256(wide.as_mut_ptr().cast(), _mm256_cvtepi8_epi16(load(&a[row * pitch]))) };
        for (sums, pairs) in sums[row * pitch].as_chunks_mut::<8>().0.iter_mut().zip(&pairs) {
            // SAFETY: `sums` is 32 bytes long, and the load needs no alignment.
            let mut totals = unsafe { _mm256_loadu_si256(sums.as_ptr().cast()) };
            for (&a, &pair) in wide.iter().zip(pairs) {
                totals = _mm256_add_epi32(totals, _mm256_madd_epi16(_mm256_set1_epi32(a), pair));
            }
            let wrapped = _mm256_srai_epi32::<SPARE_BITS>(_mm256_slli_epi32::<SPARE_BITS>(totals));
            // SAFETY: as for the load.
            unsafe { _mm256_storeu_si256(sums.as_mut_ptr().cast(), wrapped) };
        }
    }
}

#[inline]
fn load(row: &[i8; LANES]) -> __m128i {
    // SAFETY: `row` is 16 bytes long, and the load needs no alignment.
    unsafe { _mm_loadu_si128(row.as_ptr().cast()) }
}
