//! Atlas's arithmetic, on the bits of bf16 (`u16`) and of fp8 E4M3 (`u8`).

mod conversions;
mod functions;
mod lanes;
mod products;

pub use conversions::{UNIT_SCALE, pack, pop, widen};

use half::bf16;

const SIGN: u16 = 0x8000;
const INFINITY: u16 = 0x7f80;
const LARGEST: u16 = 0x7f7f;
const NAN: u16 = 0x7fc0;
const ONE: u16 = 0x3f80;
const BIAS: i32 = 127;
const FRACTION_BITS: i32 = 7;

fn value(x: u16) -> f32 {
    bf16::from_bits(x).to_f32()
}

fn exponent_field(x: u16) -> i32 {
    i32::from(x >> FRACTION_BITS & 0xff)
}

/// From 128 to 255.
fn significand(x: u16) -> i32 {
    i32::from(x & 0x7f | 0x80)
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// Of the highest bit.
fn exponent_of(x: f64) -> i32 {
    (x.to_bits() >> 52 & 0x7ff) as i32 - 1023
}

/// Ties go to even.
fn nearest(x: f64) -> u16 {
    rounded(x, f64::round_ties_even)
}

fn chop(x: f64) -> u16 {
    rounded(x, f64::trunc)
}

/// Keeps subnormals, and overflows to infinity.
fn rounded(x: f64, to_integer: fn(f64) -> f64) -> u16 {
    let ulp = power_of_two(exponent_of(x).max(1 - BIAS) - FRACTION_BITS);
    if x.is_nan() { NAN } else { (((to_integer(x / ulp) * ulp) as f32).to_bits() >> 16) as u16 }
}

/// Makes a subnormal zero, with its sign.
fn flushed(x: u16) -> u16 {
    if exponent_field(x) == 0 { x & SIGN } else { x }
}

fn finite(x: u16) -> u16 {
    x & SIGN | (x & !SIGN).min(LARGEST)
}
