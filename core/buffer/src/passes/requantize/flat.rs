//! Gives a nearly dead channel, whose tiny scale goes with a huge bias, an ordinary pair with the same values.

use super::curve::any_sum;
use super::fit::{first, scaled};

/// The share of a step that the sums on either side of a rise, or all the sums of a constant, may span.
const SPAN: f64 = 0.9;
/// A step takes at least this many sums, which leaves room to aim between two rises.
const LEAST_RUN: i64 = 4096;

/// A bias and a scale that take each sum of the range to its `value`, without leaving i32.
///
/// `value` must never fall. `None` if it rises by more than one step.
pub fn refit_flat((low, high): (i64, i64), value: impl Fn(i64) -> i64) -> Option<(i64, f32)> {
    let (least, greatest) = (value(low), value(high));
    let scale_for = |run: i64| (SPAN / run.max(LEAST_RUN) as f64) as f32;
    let (rise, bias, scale) = if least == greatest {
        let scale = scale_for(high - low);
        (high, (least as f64 / f64::from(scale)) as i64 - low.midpoint(high), scale)
    } else {
        let rise = first(low..high, |sum| value(sum) > least);
        let scale = scale_for((rise - low).max(high - rise));
        (rise, first(any_sum().0..any_sum().1, |sum| scaled(sum, scale) > least) - rise, scale)
    };
    let holds = |sum: i64| i32::try_from(sum + bias).is_ok() && scaled(sum + bias, scale) == value(sum);
    (greatest - least <= 1 && [low, low.max(rise - 1), rise, high].into_iter().all(holds)).then_some((bias, scale))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constant_or_one_rise_is_refitted_but_not_two() {
        let refits = |bias: i64, scale: f32| {
            let value = |sum: i64| scaled(sum + bias, scale);
            let Some((bias, scale)) = refit_flat((-300_000, 300_000), value) else { return false };
            assert!(bias.abs() < 1 << 28 && (-300_000..=300_000).all(|sum| scaled(sum + bias, scale) == value(sum)));
            true
        };
        let top = i64::from(i32::MAX);
        let cases = [(top, 2.4e-8), (-top, 2.3516e-8), (top, 2.3516e-8), (1 << 40, 0.0), (top, 4e-6)];
        assert_eq!(cases.map(|(bias, scale)| refits(bias, scale)), [true, true, true, true, false]);
    }
}
