//! What `exp`, `tanh` and `erf` mean in f32 and narrower floats: a few steps that every machine takes alike.
//!
//! The reference and each compiler implement [`Steps`], and so give the same bits. The coefficients are fitted here,
//! with a `libm` that is the same everywhere.

use crate::DType;
use crate::generic::Unary;
use std::f64::consts::{LN_2, LOG2_E, PI};
use std::sync::LazyLock;

/// No result is further from the true one, in units in the last place of an f32.
pub const MOST_ULPS: f64 = 3.5;
/// In a [`Table`]. It is a power of two.
pub const ROWS: usize = 512;
/// In each row of a [`Table`], from the constant term up.
pub const COEFFICIENTS: usize = 4;
/// The rows for one unit of the argument.
const DENSITY: f32 = 24.0;
/// Adding this rounds to an integer, which then stands in the lowest bits.
const SHIFTER: f32 = (3 << 22) as f32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Exp,
    Piecewise(Table),
}

/// A function as a cubic for each short interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Table {
    Tanh,
    Erf,
}

/// IEEE arithmetic on some f32 values side by side, to nearest and with subnormals.
pub trait Steps {
    type Floats;
    type Rows;

    fn constant(&mut self, value: f32) -> Self::Floats;
    /// A NaN stays one. Arguments above `high` are rare.
    fn clamp(&mut self, x: &Self::Floats, low: f32, high: f32) -> Self::Floats;
    fn mul(&mut self, a: &Self::Floats, b: &Self::Floats) -> Self::Floats;
    fn add(&mut self, a: &Self::Floats, b: &Self::Floats) -> Self::Floats;
    /// `a * b + c`, rounded once.
    fn mul_add(&mut self, a: &Self::Floats, b: &Self::Floats, c: &Self::Floats) -> Self::Floats;
    /// The floats whose bits are those of `x`, shifted left by 23.
    fn as_exponent(&mut self, x: &Self::Floats) -> Self::Floats;
    /// The rows whose numbers are the bits of `x`, modulo [`ROWS`].
    fn rows(&mut self, table: Table, x: &Self::Floats) -> Self::Rows;
    fn coefficient(&mut self, rows: &Self::Rows, degree: usize) -> Self::Floats;
}

impl Function {
    /// The one that defines `op` on `dtype`, if any. A narrower float takes its f32 result, rounded.
    #[inline]
    pub fn of(op: Unary, dtype: DType) -> Option<Self> {
        match op {
            _ if dtype == DType::F64 => None,
            Unary::Exp => Some(Self::Exp),
            Unary::Tanh => Some(Self::Piecewise(Table::Tanh)),
            Unary::Erf => Some(Self::Piecewise(Table::Erf)),
            _ => None,
        }
    }

    pub fn apply<S: Steps>(self, steps: &mut S, x: &S::Floats) -> S::Floats {
        match self {
            Self::Exp => exp(steps, x),
            Self::Piecewise(table) => piecewise(steps, table, x),
        }
    }

    pub fn at(self, x: f32) -> f32 {
        self.apply(&mut Plain, &x)
    }
}

/// `exp(r) 2^k 2^k`, for `x = k ln 4 + r`. In two halves the scale stays normal where the result does not.
fn exp<S: Steps>(steps: &mut S, x: &S::Floats) -> S::Floats {
    static SERIES: LazyLock<[f32; 7]> =
        LazyLock::new(|| fit(|r| if r == 0.0 { 1.0 } else { libm::expm1(r) / r }, 0.0, LN_2));
    const LN_4: f64 = 2.0 * LN_2;
    const BIASED: f32 = SHIFTER + 127.0;
    let [per_octave, biased, unbias, high, low] =
        [(LOG2_E / 2.0) as f32, BIASED, -BIASED, -LN_4 as f32, (f64::from(LN_4 as f32) - LN_4) as f32]
            .map(|value| steps.constant(value));
    let x = steps.clamp(x, -105.0, 89.0);
    let shifted = steps.mul_add(&x, &per_octave, &biased);
    let k = steps.add(&shifted, &unbias);
    let scale = steps.as_exponent(&shifted);
    let rest = steps.mul_add(&k, &high, &x);
    let rest = steps.mul_add(&k, &low, &rest);
    let mut sum = steps.constant(SERIES[6]);
    for &coefficient in SERIES[..6].iter().rev().chain(&[1.0]) {
        let coefficient = steps.constant(coefficient);
        sum = steps.mul_add(&rest, &sum, &coefficient);
    }
    let half_scaled = steps.mul(&sum, &scale);
    steps.mul(&half_scaled, &scale)
}

fn piecewise<S: Steps>(steps: &mut S, table: Table, x: &S::Floats) -> S::Floats {
    let middle = (ROWS / 2) as f32;
    let [density, shifter] = [DENSITY, SHIFTER + middle].map(|value| steps.constant(value));
    let x = steps.clamp(x, -middle / DENSITY, (middle - 1.0) / DENSITY);
    let shifted = steps.mul_add(&x, &density, &shifter);
    let rows = steps.rows(table, &shifted);
    let highest = steps.coefficient(&rows, COEFFICIENTS - 1);
    (0..COEFFICIENTS - 1).rev().fold(highest, |sum, degree| {
        let coefficient = steps.coefficient(&rows, degree);
        steps.mul_add(&x, &sum, &coefficient)
    })
}

impl Table {
    pub fn rows(self) -> &'static [[f32; COEFFICIENTS]; ROWS] {
        static TANH: LazyLock<[[f32; COEFFICIENTS]; ROWS]> = LazyLock::new(|| cubics(libm::tanh));
        static ERF: LazyLock<[[f32; COEFFICIENTS]; ROWS]> = LazyLock::new(|| cubics(libm::erf));
        if self == Self::Tanh { &TANH } else { &ERF }
    }

    pub fn bytes(self) -> Vec<u8> {
        self.rows().as_flattened().iter().flat_map(|coefficient| coefficient.to_le_bytes()).collect()
    }
}

/// Of an odd function that tends to 1.
fn cubics(function: fn(f64) -> f64) -> [[f32; COEFFICIENTS]; ROWS] {
    std::array::from_fn(|row| {
        let (centre, radius) = ((row as f64 - (ROWS / 2) as f64) / f64::from(DENSITY), 0.5 / f64::from(DENSITY));
        let [c0, c1, c2, c3] = match centre.abs() {
            size if function(size - radius) as f32 == 1.0 => [1.0, 0.0, 0.0, 0.0],
            size => fit(function, size, radius),
        };
        // Adding -0 keeps the sign of a zero.
        if centre == 0.0 {
            [-0.0, c1, 0.0, c3]
        } else {
            [c0 * centre.signum() as f32, c1, c2 * centre.signum() as f32, c3]
        }
    })
}

/// The polynomial that meets a function at an interval's Chebyshev nodes. Each coefficient is fitted to what the higher
/// ones leave once they are rounded.
fn fit<const TERMS: usize>(function: fn(f64) -> f64, centre: f64, radius: f64) -> [f32; TERMS] {
    let mut coefficients = [0.0; TERMS];
    for degree in (0..TERMS).rev() {
        let node = |number: usize| {
            centre + radius * libm::sin(PI * (number as f64 - degree as f64 / 2.0) / (degree + 1) as f64)
        };
        let left = |x: f64| function(x) - coefficients.iter().rev().fold(0.0, |sum, &it| sum * x + f64::from(it));
        let gaps = |number| {
            (0..=degree).filter(|&other| other != number).map(|other| node(number) - node(other)).product::<f64>()
        };
        coefficients[degree] = (0..=degree).map(|number| left(node(number)) / gaps(number)).sum::<f64>() as f32;
    }
    coefficients
}

/// One value at a time, on this machine.
struct Plain;

impl Steps for Plain {
    type Floats = f32;
    type Rows = [f32; COEFFICIENTS];

    fn constant(&mut self, value: f32) -> f32 {
        value
    }

    fn clamp(&mut self, x: &f32, low: f32, high: f32) -> f32 {
        x.clamp(low, high)
    }

    fn mul(&mut self, a: &f32, b: &f32) -> f32 {
        a * b
    }

    fn add(&mut self, a: &f32, b: &f32) -> f32 {
        a + b
    }

    fn mul_add(&mut self, a: &f32, b: &f32, c: &f32) -> f32 {
        a.mul_add(*b, *c)
    }

    fn as_exponent(&mut self, x: &f32) -> f32 {
        f32::from_bits(x.to_bits() << 23)
    }

    fn rows(&mut self, table: Table, x: &f32) -> Self::Rows {
        table.rows()[x.to_bits() as usize % ROWS]
    }

    fn coefficient(&mut self, row: &Self::Rows, degree: usize) -> f32 {
        row[degree]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    type Exact = fn(f64) -> f64;
    const FUNCTIONS: [(Function, Exact); 3] = [
        (Function::Exp, libm::exp),
        (Function::Piecewise(Table::Tanh), libm::tanh),
        (Function::Piecewise(Table::Erf), libm::erf),
    ];

    /// Tries every `stride`th f32.
    fn check(stride: usize) {
        for (function, exact) in FUNCTIONS {
            let mut worst = (0.0, 0.0);
            for x in (0..=u32::MAX).step_by(stride).map(f32::from_bits).filter(|x| !x.is_nan()) {
                let (ours, exact) = (function.at(x), exact(x.into()));
                let nearest = (exact as f32).abs();
                assert!(function == Function::Exp || ours.abs() <= 1.0, "{function:?} is {ours} at {x}");
                assert_eq!(ours.is_infinite(), nearest.is_infinite(), "{function:?} at {x}");
                let ulps = (f64::from(ours) - exact).abs() / f64::from(nearest.next_up() - nearest);
                worst = if ulps > worst.0 { (ulps, x) } else { worst };
            }
            println!("{function:?} {worst:?}");
            assert!(worst.0 <= MOST_ULPS, "{function:?} is off by {} at {}", worst.0, worst.1);
        }
    }

    #[test]
    fn each_is_within_its_bound() {
        check(1021);
    }

    #[test]
    #[ignore = "a long sweep"]
    fn sweep_of_every_float() {
        check(1);
    }

    #[test]
    fn zeros_infinities_and_nans_are_exact() {
        for (function, exact) in FUNCTIONS {
            for x in [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::MAX, f32::MIN, f32::NAN, -f32::NAN] {
                assert_eq!(format!("{:?}", function.at(x)), format!("{:?}", exact(x.into()) as f32), "{function:?}");
            }
        }
    }
}
