//! Compares results within the bounds that a capsule states.

use merlin_buffer::Scalar;
use merlin_plugin::{Comparison, Mismatch, Reading, gate};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Compare {
    ExactInt,
    BoundedInt,
    ToleranceFloat,
}

/// A value may be off by `absolute + relative * |expected|`.
#[derive(Clone, Copy, PartialEq)]
pub struct Policy {
    pub absolute: f64,
    pub relative: f64,
}

impl Policy {
    pub const EXACT: Self = Self { absolute: 0.0, relative: 0.0 };

    pub fn judge(self, comparison: &Comparison) -> Vec<Mismatch> {
        // A digest or a type is right or wrong as a whole, under any policy.
        let mut mismatches = gate::judge(comparison).mismatches;
        mismatches.retain(|mismatch| mismatch.index.is_none());
        for (sample, (expected, actual)) in comparison.expected.iter().zip(&comparison.actual).enumerate() {
            for ((name, expected), actual) in comparison.names.iter().zip(expected).zip(actual) {
                if let Reading::Values(actual) = actual
                    && actual.ty() == expected.ty()
                {
                    let differ = |expected, actual| !self.allows(expected, actual);
                    mismatches.extend(gate::compare_values(name, sample, expected, actual, differ));
                }
            }
        }
        mismatches
    }

    pub fn allows(self, expected: Scalar, actual: Scalar) -> bool {
        let distance = match (expected, actual) {
            (Scalar::Int(expected), Scalar::Int(actual)) => expected.abs_diff(actual) as f64,
            _ if expected.as_f64().is_nan() => return actual.as_f64().is_nan(),
            _ if expected.as_f64().is_infinite() => return expected == actual,
            _ => (expected.as_f64() - actual.as_f64()).abs(),
        };
        distance <= self.absolute + self.relative * expected.as_f64().abs()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Scalar::{Float, Int};

    #[test]
    fn bounds_are_kept_and_a_stray_nan_fails() {
        let loose = Policy { absolute: 0.5, relative: 0.25 };
        for (policy, expected, actual, allowed) in [
            (loose, Float(-2.0), Float(-3.0), true),
            (loose, Float(-2.0), Float(-3.01), false),
            (loose, Float(1.0), Float(f64::NAN), false),
            (loose, Float(f64::NAN), Float(f64::NAN), true),
            (loose, Float(f64::INFINITY), Float(1.0), false),
            (Policy::EXACT, Int(i64::MAX), Int(i64::MAX - 1), false),
            (Policy::EXACT, Float(1.0), Float(1.000001), false),
        ] {
            assert_eq!(policy.allows(expected, actual), allowed, "{expected} and {actual}");
        }
    }
}
