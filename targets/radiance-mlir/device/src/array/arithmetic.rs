//! How the array rounds. This works on bits, and so shares no step with the reference.

use half::bf16;
use merlin_radiance_hardware::array::Format;

/// The bits of fraction of the sum that leaves each of the array's rows. All but the last have four bits of exponent.
const FRACTIONS: [u32; 16] = [4, 4, 4, 4, 4, 4, 4, 4, 5, 5, 6, 6, 6, 6, 6, 7];

/// No code is a NaN or infinite.
pub fn value(format: Format, code: u8) -> f32 {
    let (exponent_bits, fraction_bits) = match format {
        Format::Fp6 => (3, 2),
        Format::Fp4 => (2, 1),
        _ => (4, 3),
    };
    let (code, bias) = (i32::from(code), (1 << (exponent_bits - 1)) - 1);
    let (exponent, fraction) = (code >> fraction_bits & ((1 << exponent_bits) - 1), code & ((1 << fraction_bits) - 1));
    let magnitude = (fraction | i32::from(exponent > 0) << fraction_bits) as f32
        * power_of_two(exponent.max(1) - bias - fraction_bits);
    if code >> (exponent_bits + fraction_bits) == 1 { -magnitude } else { magnitude }
}

pub fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits(if exponent > -127 { ((exponent + 127) as u32) << 23 } else { 1 << 22 })
}

/// To nearest, ties to even, in an IEEE-like format with subnormals and infinities.
#[inline]
pub fn rounded(x: f32, exponent_bits: u32, fraction_bits: u32) -> f32 {
    let (bias, magnitude, dropped) = ((1 << (exponent_bits - 1)) - 1, x.abs(), 23 - fraction_bits);
    let least_normal = power_of_two(1 - bias);
    // A subnormal has the spacing of the numbers just above the least normal one. Adding that is exact for all used here.
    let raise = if magnitude < least_normal { least_normal } else { 0.0 };
    let bits = (magnitude + raise).to_bits();
    let near =
        f32::from_bits(bits.wrapping_add((1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped << dropped)
            - raise;
    if x.is_nan() {
        x
    } else {
        if near > 2.0 * power_of_two(bias) - least_normal { f32::INFINITY } else { near }.copysign(x)
    }
}

/// The unscaled sums of sixteen elements of a row of A, each times its row of B.
pub fn run(a: &[f32], b: &[f32]) -> Vec<f32> {
    let mut sums = vec![0.0; b.len() / a.len()];
    for ((a, row), fraction) in a.iter().zip(b.chunks(sums.len())).zip(FRACTIONS) {
        let products = row.iter().map(|b| f32::from_bits((a * b).to_bits() >> 20 << 20).clamp(-448.0, 448.0));
        match fraction {
            7 => sums.iter_mut().zip(products).for_each(|(sum, product)| *sum = in_bf16(*sum + product)),
            _ => sums
                .iter_mut()
                .zip(products)
                .for_each(|(sum, product)| *sum = rounded(*sum + rounded(product, 4, fraction), 4, fraction)),
        }
    }
    sums
}

pub fn accumulated(total: f32, sum: f32, scales: [u8; 2]) -> f32 {
    let exponent = (i32::from(scales[0]) + i32::from(scales[1]) - 254).clamp(-127, 127);
    in_bf16(total + in_bf16(sum * power_of_two(exponent)))
}

pub fn in_bf16(x: f32) -> f32 {
    if x.is_nan() { f32::from_bits(0x7fc0_0000) } else { bf16::from_f32(x).to_f32() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thirty_two_equal_products_give_the_published_values() {
        for (a, b, scales, expected) in [
            (1.875, 1.875, [127, 127], 118.0),
            (4.0, 4.0, [127, 127], 512.0),
            (4.0, 4.5, [127, 127], f32::INFINITY),
            (3.5, 3.5, [124, 129], 192.0),
        ] {
            let sum = run(&[a; 16], &[b; 16])[0];
            assert_eq!(accumulated(accumulated(0.0, sum, scales), sum, scales), expected);
        }
    }
}
