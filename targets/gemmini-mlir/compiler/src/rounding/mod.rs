//! Finds constants with which stores, which only scale, give exactly the values of a scale and a zero point.
//!
//! Adding the zero point `z` after the scale `s` is adding `z / s` before it, and that is no whole number. A [`Dither`]
//! makes up the fraction on the accelerator. A [`Bracket`] stores with the whole numbers on both sides of it, and the
//! CPU mends the few values on which they differ.
//!
//! Every function here rises with the sum, so two that agree on both sides of each threshold agree everywhere.

mod bracket;
mod dither;

pub use bracket::{Bracket, SATURATING};
pub use dither::Dither;

use merlin_buffer::Multiplier;

/// The least and the greatest sum that can arise.
pub type Reach = (i64, i64);

/// What the program multiplies a filter's sums by.
#[derive(Clone, Copy, PartialEq)]
pub enum Factor {
    /// Positive, and applied as a store would.
    Float(f32),
    Fixed {
        multiplier: Multiplier,
        rounds_twice: bool,
    },
}

impl Factor {
    /// The nearest that a store can have.
    pub fn scale(self) -> f32 {
        match self {
            Self::Float(scale) => scale,
            Self::Fixed { multiplier, .. } => (multiplier.real() as f32).max(f32::MIN_POSITIVE),
        }
    }
}

/// `saturate(sum * factor + offset)`.
pub struct Requantisation {
    pub factor: Factor,
    scale: f32,
    offset: i32,
    reach: Reach,
    /// Each level above the lowest, with the least sum that attains it. One past the reach stands for none.
    thresholds: Vec<(i8, i64)>,
}

impl Requantisation {
    pub fn new(factor: Factor, offset: i32, reach: Reach) -> Self {
        let mut this = Self { factor, scale: factor.scale(), offset, reach, thresholds: Vec::new() };
        this.thresholds = (i8::MIN + 1..=i8::MAX).map(|level| (level, this.threshold(level))).collect();
        this
    }

    fn level(&self, sum: i64) -> i8 {
        let scaled = match self.factor {
            Factor::Float(scale) => (sum as f32 * scale).round_ties_even() as i32,
            Factor::Fixed { multiplier, rounds_twice } => multiplier.apply(sum as i32, rounds_twice).into(),
        };
        scaled.saturating_add(self.offset).clamp(i8::MIN.into(), i8::MAX.into()) as i8
    }

    fn threshold(&self, level: i8) -> i64 {
        let ideal = (f64::from(level) - f64::from(self.offset) - 0.5) / f64::from(self.scale);
        // The conversion and the product each round by less than half of this share. A second rounding moves one sum.
        let doubt = 3.0 + ideal.abs() * f64::from(2.0 * f32::EPSILON);
        let [mut low, mut high] = [-doubt, doubt].map(|by| ((ideal + by) as i64).clamp(self.reach.0, self.reach.1 + 1));
        while low < high {
            let middle = (low + high).div_euclid(2);
            if self.level(middle) >= level { high = middle } else { low = middle + 1 }
        }
        low
    }

    /// Whether `at_most` never exceeds this function, and `at_least` never falls short of it. Both must rise.
    fn lies_between(&self, at_most: impl Fn(i64) -> i8, at_least: impl Fn(i64) -> i8) -> bool {
        self.thresholds.iter().all(|&(level, sum)| {
            (sum == self.reach.0 || at_most(sum - 1) < level) && (sum > self.reach.1 || at_least(sum) >= level)
        })
    }

    /// Whether every sum stays within i32 when anything up to `room` is added beyond `shift`.
    fn can_shift(&self, shift: i64, room: i64) -> bool {
        [self.reach.0 - room, self.reach.1 + room].iter().all(|sum| i32::try_from(sum.saturating_add(shift)).is_ok())
    }
}

/// What a store makes of a sum.
fn stored(sum: i64, scale: f32) -> i8 {
    (sum as f32 * scale).round_ties_even() as i8
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Scales from 0.3 down to `0.3 * 10^-decades`, with all their unsaturated sums and some more.
    fn cases(decades: f32) -> impl Iterator<Item = Requantisation> {
        let mut random = fastrand::Rng::with_seed(0);
        (0..100).map(move |_| {
            let scale = 0.3 * 10f32.powf(-decades * random.f32());
            let reach = (300.0 / scale) as i64;
            Requantisation::new(
                Factor::Float(scale),
                if random.bool() { -128 } else { random.i32(-128..128) },
                (-reach, reach),
            )
        })
    }

    #[track_caller]
    fn check_every_sum(case: &Requantisation, value: impl Fn(i64) -> i8) {
        let wrong = (case.reach.0..=case.reach.1).find(|&sum| value(sum) != case.level(sum));
        assert_eq!(wrong, None, "scale {}, offset {}", case.scale, case.offset);
    }

    #[test]
    fn most_scales_have_a_dither_and_it_is_exact() {
        let found = cases(2.0).filter_map(|case| Some((Dither::of(&case)?, case)));
        assert!(found.inspect(|(dither, case)| check_every_sum(case, |sum| dither.value(sum))).count() >= 90);
    }

    #[test]
    fn nearly_all_scales_have_a_bracket_and_it_is_exact() {
        let found = cases(2.5).filter_map(|case| Some((Bracket::of(&case)?, case)));
        assert!(found.inspect(|(bracket, case)| check_every_sum(case, |sum| bracket.value(sum))).count() >= 97);
    }

    #[test]
    fn two_roundings_have_a_bracket_on_one_side_of_zero_only() {
        let bracketed = |offset: i32| {
            let twice = |case: Requantisation| {
                let multiplier = Multiplier::nearest(f64::from(case.scale) * (1.0 + 2e-8)).unwrap();
                Requantisation::new(Factor::Fixed { multiplier, rounds_twice: true }, offset, case.reach)
            };
            let found = cases(2.0).map(twice).filter_map(|case| Some((Bracket::of(&case)?, case)));
            found.inspect(|(bracket, case)| check_every_sum(case, |sum| bracket.value(sum))).count()
        };
        assert!(bracketed(-128) >= 95 && bracketed(127) >= 95 && bracketed(5) <= 20);
    }

    #[test]
    fn a_dead_channel_needs_no_mending() {
        for (scale, offset, middle) in [(1e-9, -128, 0), (1e-9, 17, -2_000_000_000), (1e-6, 0, 2_000_000_000)] {
            let case = Requantisation::new(Factor::Float(scale), offset, (middle - 50_000, middle + 50_000));
            let bracket = Bracket::of(&case).unwrap();
            assert!(bracket.is_exact());
            check_every_sum(&case, |sum| bracket.value(sum));
        }
    }

    #[test]
    fn a_dither_has_the_ties_of_a_power_of_two() {
        let case = Requantisation::new(Factor::Float(1.0 / 64.0), 3, (-20_000, 20_000));
        let dither = Dither::of(&case).unwrap();
        check_every_sum(&case, |sum| dither.value(sum));
    }

    #[test]
    fn thresholds_that_stray_both_ways_have_no_bracket() {
        assert!(Bracket::of(&Requantisation::new(Factor::Float(2.1083e-3), 19, (-3_000_000, 3_000_000))).is_none());
    }
}
