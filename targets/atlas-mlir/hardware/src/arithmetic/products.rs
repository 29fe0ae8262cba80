//! The sums of the matrix units.

use super::conversions::factor;
use super::{
    BIAS, FRACTION_BITS, SIGN, exponent_field, exponent_of, finite, flushed, nearest, power_of_two, significand, value,
};
use crate::SIDE;
use crate::op::Unit;
use half::bf16;

/// The trees keep this many bits below the highest of their largest term.
const TREE_BITS: i32 = 24;

impl Unit {
    /// `start` plus the products of a row of fp8 and a row of weights.
    pub fn dot(self, start: u16, row: &[u8; SIDE], weights: &[u8; SIDE]) -> u16 {
        let products = std::array::from_fn(|k| factor(row[k]) * factor(weights[k]));
        match self {
            Self::Systolic => products.into_iter().fold(start, add_product),
            Self::Trees => add_together(start, products),
        }
    }
}

fn add_product(sum: u16, product: f32) -> u16 {
    // Both have 8 bits, so rounding to f32 first changes nothing.
    if product == 0.0 { sum } else { finite(bf16::from_f32(value(finite(flushed(sum))) + product).to_bits()) }
}

fn add_together(start: u16, products: [f32; SIDE]) -> u16 {
    // The highest exponent means no infinity here.
    let size = f64::from(significand(start)) * power_of_two(exponent_field(start) - BIAS - FRACTION_BITS);
    let start = if exponent_field(start) == 0 {
        0.0
    } else if start & SIGN == 0 {
        size
    } else {
        -size
    };
    let terms = || products.into_iter().map(f64::from).chain([start]);
    let largest = terms().fold(f64::from(f32::MIN_POSITIVE), |largest, term| largest.max(term.abs()));
    let exponent = exponent_of(largest) - TREE_BITS;
    let sum: i32 = terms().map(|term| (term * power_of_two(-exponent)) as i32).sum();
    finite(nearest(f64::from(sum) * power_of_two(exponent)))
}
