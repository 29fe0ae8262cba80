//! The accumulator as the array stores it: in bf16, or with a scale for each 32 columns.

use super::arithmetic::{in_bf16, power_of_two, rounded, value};
use merlin_radiance_hardware::array::Format;

/// The result's bytes, and its scales. `table` gives a row's fp6 codes.
pub fn stored(
    results: &[f32],
    columns: usize,
    format: Format,
    table: impl Fn(usize) -> [u8; 16],
) -> (Vec<u8>, Vec<u8>) {
    let headroom = match format {
        Format::Bf16 => {
            return (results.iter().flat_map(|x| ((x.to_bits() >> 16) as u16).to_le_bytes()).collect(), Vec::new());
        }
        Format::Fp8 => 8,
        Format::Fp6 => 4,
        Format::Fp4 => 2,
    };
    let scale = |block: &[f32]| {
        (block.iter().fold(0.0, |peak, x| x.abs().max(peak)).to_bits() >> 23).saturating_sub(headroom).min(254) as u8
    };
    let scales = Vec::from_iter(results.chunks(32).map(scale));
    let code = |at: usize| {
        let x = results.get(at).map_or(0.0, |x| x / power_of_two(i32::from(scales[at / 32]) - 127));
        match format {
            Format::Fp6 => nearest_entry(fp6(in_bf16(x)), table(at / columns)),
            Format::Fp4 => fp4(in_bf16(x)),
            _ => fp8(x),
        }
    };
    let bytes = match format {
        Format::Fp8 => (0..results.len()).map(code).collect(),
        // Two rows share their bytes.
        _ => (0..results.len() / 2)
            .map(|at| at + at / columns * columns)
            .map(|at| code(at) | code(at + columns) << 4)
            .collect(),
    };
    (bytes, scales)
}

/// The code of a magnitude that the format has, with the sign of `x` unless it is zero.
fn signed(format: Format, sign: u8, magnitude: f32, x: f32) -> u8 {
    let code = (0..sign).find(|&code| value(format, code) == magnitude).unwrap_or(0);
    if code != 0 && x < 0.0 { code | sign } else { code }
}

fn fp8(x: f32) -> u8 {
    signed(Format::Fp8, 0x80, if x.abs() < 1.0 / 64.0 { 0.0 } else { rounded(x.abs(), 5, 3).min(448.0) }, x)
}

fn fp4(x: f32) -> u8 {
    let magnitude = match rounded(x.abs(), 3, 1) {
        ..=0.25 => 0.0,
        0.375 => 0.5,
        0.75 => 1.0,
        near => near.min(6.0),
    };
    signed(Format::Fp4, 0x08, magnitude, x)
}

fn fp6(x: f32) -> f32 {
    let sixteenths = match 16.0 * rounded(x.abs(), 4, 2) {
        ..1.0 => 0.0,
        ..=1.25 => 1.0,
        ..=2.5 => 2.0,
        ..4.0 => 3.0,
        near => near.min(16.0 * 28.0),
    };
    (sixteenths / 16.0).copysign(x)
}

/// The comparison drops each magnitude's sixteens.
fn nearest_entry(x: f32, table: [u8; 16]) -> u8 {
    let distance =
        |entry: &u8| (16.0 * (x % 16.0 - value(Format::Fp6, table[usize::from(*entry)]) % 16.0).abs()) as u32;
    (0..16).min_by_key(distance).unwrap_or(0)
}
