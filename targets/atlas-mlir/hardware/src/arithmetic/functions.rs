//! The vector unit's functions of one value. Most are tables with 16 fractional bits.

use super::{BIAS, FRACTION_BITS, INFINITY, ONE, SIGN};
use super::{chop, exponent_field, flushed, nearest, power_of_two, significand, value};
use crate::op::Function;
use std::f64::consts::PI;
use std::sync::LazyLock;

const FIXED_ONE: f64 = 65536.0;
/// The fractional bits of the argument of an exponential or a sine.
const ARGUMENT_BITS: i32 = 12;
/// log2(e) and 2/π with as many.
const LOG2_E: i32 = 5909;
const TWO_OVER_PI: i32 = 2608;
/// √2 with 16.
const ROOT_OF_TWO: i64 = 92682;
const QUIET: u16 = 0x40;

/// The ends of 32 straight pieces.
struct Table([i32; 33]);

static POWERS: LazyLock<Table> = LazyLock::new(|| Table::of(|i| (i / 32.0).exp2().min(2.0 - 1.0 / FIXED_ONE)));
static TANGENTS: LazyLock<Table> = LazyLock::new(|| Table::of(|i| (i.min(31.0) / 8.0).tanh()));
static SINES: LazyLock<Table> = LazyLock::new(|| Table::of(|i| (i * PI / 64.0).sin()));

impl Table {
    fn of(function: fn(f64) -> f64) -> Self {
        Self(std::array::from_fn(|i| (function(i as f64) * FIXED_ONE).round() as i32))
    }

    /// `within` has `bits` fractional bits.
    fn at(&self, piece: i32, within: i32, bits: i32) -> f64 {
        let [low, high] = [piece, piece + 1].map(|at| self.0[at as usize]);
        f64::from(low + (((high - low) * within) >> bits)) / FIXED_ONE
    }
}

impl Function {
    pub fn apply(self, x: u16) -> u16 {
        match self {
            Self::Move => x,
            Self::Relu => {
                if x & SIGN == 0 {
                    x
                } else {
                    0
                }
            }
            Self::Reciprocal => x & SIGN | reciprocal(x),
            Self::Sqrt => root(x),
            Self::Log2 => logarithm(x),
            Self::Square => power(x, 2),
            Self::Cube => x & SIGN | power(x, 3),
            Self::Exp => exponential(x, |q| ((i64::from(q) * i64::from(LOG2_E)) >> ARGUMENT_BITS) as i32),
            Self::Exp2 => exponential(x, |q| q),
            Self::Tanh => x & SIGN | tangent(value(x).abs()),
            Self::Sin => sine(x, 0),
            Self::Cos => sine(x, 1),
        }
    }
}

fn is_nan(x: u16) -> bool {
    x & !SIGN > INFINITY
}

/// The significand from 1 to 2.
fn mantissa(x: u16) -> f64 {
    f64::from(significand(x)) * power_of_two(-FRACTION_BITS)
}

fn fixed(x: f64) -> f64 {
    (x * FIXED_ONE).round() / FIXED_ONE
}

fn reciprocal(x: u16) -> u16 {
    // The result's exponent wraps.
    let scaled = (i32::from(chop(fixed(1.0 / mantissa(x)))) + ((BIAS - exponent_field(x)) << FRACTION_BITS)) as u16;
    match exponent_field(x) {
        0 => INFINITY,
        0xff => 0,
        _ => (scaled & !SIGN).min(INFINITY),
    }
}

fn root(x: u16) -> u16 {
    match exponent_field(x) {
        _ if is_nan(x) => 0,
        0 => 0,
        0xff => INFINITY,
        field => {
            let root = (mantissa(x).sqrt() * FIXED_ONE).round() as i64;
            let root = if field % 2 == 0 { (root * ROOT_OF_TWO) >> 16 } else { root };
            chop(root as f64 / FIXED_ONE * power_of_two((field - BIAS) >> 1))
        }
    }
}

fn logarithm(x: u16) -> u16 {
    match exponent_field(x) {
        _ if is_nan(x) => 0,
        0 => SIGN | INFINITY,
        0xff => INFINITY,
        field => chop(f64::from(field - BIAS) + fixed(mantissa(x).log2())),
    }
}

fn power(x: u16, exponent: i32) -> u16 {
    if is_nan(x) { 0 } else { flushed(chop(f64::from(value(x).abs()).powi(exponent))) }
}

/// It wraps to 21 bits, so beyond ±256.
fn argument(x: u16) -> i32 {
    ((f64::from(value(x)) * power_of_two(ARGUMENT_BITS) % power_of_two(21)) as i32) << 11 >> 11
}

fn exponential(x: u16, to_base_two: fn(i32) -> i32) -> u16 {
    let q = to_base_two(argument(x));
    match q >> ARGUMENT_BITS {
        _ if is_nan(x) => x & SIGN | if x & QUIET == 0 { 0x7fff } else { 0x7fbf },
        _ if exponent_field(x) == 0 => ONE,
        _ if value(x) > 88.5 => INFINITY,
        _ if x == SIGN | INFINITY => 0,
        256.. => 0,
        whole => nearest(POWERS.at(q >> 7 & 31, q & 127, 7) * power_of_two(whole)),
    }
}

fn tangent(magnitude: f32) -> u16 {
    let q = (f64::from(magnitude) * FIXED_ONE) as i32;
    if magnitude < 4.0 { nearest(TANGENTS.at(q >> 13, q & 0x1fff, 13)) } else { ONE }
}

/// Of `x` plus some quarters of a turn. From 512 it follows Atlas's software model, which may differ from the hardware.
fn sine(x: u16, quarters: i32) -> u16 {
    let q = f64::from(value(x)) * power_of_two(ARGUMENT_BITS);
    let q = ((if q.is_finite() { q % power_of_two(29) } else { q }) as i32).clamp(-1 << 21, (1 << 21) - 1);
    let phase = ((i64::from(q) * i64::from(TWO_OVER_PI)) >> ARGUMENT_BITS) as i32 + (quarters << ARGUMENT_BITS);
    let (piece, within) = (phase >> 7 & 31, phase & 127);
    let (piece, within) = if phase >> 12 & 1 == 0 { (piece, within) } else { (31 - piece, 128 - within) };
    let size = SINES.at(piece, within, 7);
    // The hardware does not shift a result of under 8 bits into place: they become the fraction as they are.
    let magnitude = match (size * FIXED_ONE) as u16 {
        small @ ..128 => chop(size) & INFINITY | small,
        _ => chop(size),
    };
    magnitude | if phase >> 13 & 1 == 0 { 0 } else { SIGN }
}
