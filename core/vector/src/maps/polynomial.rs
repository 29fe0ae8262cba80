//! Polynomials fitted at compile time, so that no table of coefficients has to be kept right.

use std::f64::consts::PI;

/// The relative error that a fit stays within, its evaluation in f64 included.
pub const ERROR: f64 = 1.0 / (1u64 << 45) as f64;
/// More than the degree of any fit. It is even, so no sample falls in the middle of the interval.
const SAMPLES: usize = 48;

/// The sum of `coefficients[n] * (x - centre)^n`.
pub struct Polynomial {
    pub centre: f64,
    pub coefficients: Vec<f64>,
}

impl Polynomial {
    /// The Chebyshev series of a smooth function with no zero on the interval, cut where its terms stop mattering.
    pub fn fit(function: fn(f64) -> f64, [low, high]: [f64; 2]) -> Self {
        let (centre, radius) = ((low + high) / 2.0, (high - low) / 2.0);
        let chebyshev = |degree: usize, sample: usize| {
            libm::cos((degree * (2 * sample + 1) % (4 * SAMPLES)) as f64 * PI / (2 * SAMPLES) as f64)
        };
        let values: Vec<_> = (0..SAMPLES).map(|sample| function(centre + radius * chebyshev(1, sample))).collect();
        let weight = |degree| {
            let sum: f64 = values.iter().enumerate().map(|(sample, value)| value * chebyshev(degree, sample)).sum();
            sum / SAMPLES as f64 * if degree == 0 { 1.0 } else { 2.0 }
        };
        let negligible = values.iter().fold(f64::INFINITY, |least, value| least.min(value.abs())) * ERROR / 2.0;
        let weights: Vec<_> = (0..SAMPLES).map(weight).collect();
        let terms = weights.iter().rposition(|weight| weight.abs() > negligible).map_or(1, |last| last + 1);

        // T(n + 1) = 2 t T(n) - T(n - 1), and T(-1) is T(1), which is t.
        let [mut coefficients, mut previous, mut current] = [(); 3].map(|()| vec![0.0; terms + 1]);
        (previous[1], current[0]) = (radius.recip(), 1.0);
        for weight in &weights[..terms] {
            coefficients.iter_mut().zip(&current).for_each(|(sum, term)| *sum += weight * term);
            let raised = [0.0].iter().chain(&current);
            let next = raised.zip(&previous).map(|(raised, previous)| 2.0 * raised / radius - previous).collect();
            previous = std::mem::replace(&mut current, next);
        }
        coefficients.truncate(terms);
        Self { centre, coefficients }
    }
}
