//! Looks for a bias, scale, offset and clamp that rise at the same sums as a tail does.
//!
//! Neither ever falls, so if they agree on both sides of each threshold and at both ends, they agree everywhere.

use super::curve::{Curve, any_sum};
use super::flat::refit_flat;
use std::ops::Range;

/// How far from its estimate a bias is looked for.
const BIAS_SLACK: i64 = 4;
/// Scales that differ by more than this many units in the last place were meant to.
const CLOSE_ULPS: u32 = 1 << 10;

/// The sums that pin a curve down, in rising order, each with its value.
pub struct Staircase(Vec<(i64, i64)>);

pub struct Fit {
    /// One for each staircase.
    pub biases: Vec<i64>,
    /// One for all, or one for each.
    pub scales: Vec<f32>,
    pub offset: i64,
    pub clamp: (i64, i64),
}

/// Tries each of the `offsets`. Unless it `may_bias`, the biases are zero.
pub fn fit(staircases: &[Staircase], offsets: &[i64], may_bias: bool) -> Option<Fit> {
    let values = || staircases.iter().flat_map(|it| &it.0).map(|point| point.1);
    let clamp = (values().min()?, values().max()?);
    offsets.iter().find_map(|&offset| {
        let fit_one = |staircase: &Staircase| {
            let guess = staircase.estimated_bias(offset).filter(|_| may_bias).into_iter();
            let near = guess.flat_map(|guess| (0..=BIAS_SLACK).flat_map(move |miss| [guess + miss, guess - miss - 1]));
            let ordinary = |bias| Some((bias, staircase.scales(bias, offset, clamp)?));
            [0].into_iter().chain(near).find_map(ordinary).or_else(|| staircase.flat(offset).filter(|_| may_bias))
        };
        let (biases, each): (Vec<i64>, Vec<Range<i64>>) = staircases.iter().map(fit_one).collect::<Option<_>>()?;
        Some(Fit { biases, scales: fewest_scales(&each), offset, clamp })
    })
}

impl Fit {
    /// Whether there are several scales, which only the roundings of a tail set apart.
    pub fn has_close_scales(&self) -> bool {
        let is_close = |scale: &f32| scale.to_bits().abs_diff(self.scales[0].to_bits()) <= CLOSE_ULPS;
        self.scales.len() > 1 && self.scales.iter().all(is_close)
    }
}

/// A scale from each range of bits, with as few different ones as there can be. One for all is given once.
fn fewest_scales(ranges: &[Range<i64>]) -> Vec<f32> {
    let mut order = Vec::from_iter(0..ranges.len());
    order.sort_by_key(|&channel| ranges[channel].end);
    let (mut shared, mut chosen) = (Vec::<Range<i64>>::new(), vec![0; ranges.len()]);
    for channel in order {
        match shared.last_mut().filter(|last| ranges[channel].start < last.end) {
            Some(last) => last.start = last.start.max(ranges[channel].start),
            None => shared.push(ranges[channel].clone()),
        }
        chosen[channel] = shared.len() - 1;
    }
    chosen.truncate(if shared.len() == 1 { 1 } else { ranges.len() });
    chosen.into_iter().map(|at| f32::from_bits(shared[at].start.midpoint(shared[at].end - 1) as u32)).collect()
}

impl Staircase {
    /// `None` unless the curve provably never falls over the range.
    pub fn of(curve: &Curve, range: (i64, i64)) -> Option<Self> {
        let steps = curve.never_falls(range).then(|| curve.thresholds(range))?;
        let sums = [range.0].into_iter().chain(steps.into_iter().flat_map(|sum| [sum - 1, sum])).chain([range.1]);
        Some(Self(sums.map(|sum| (sum, curve.at(sum))).collect()))
    }

    /// The bias and the bits of the scale of a channel that rises too seldom for an estimate.
    fn flat(&self, offset: i64) -> Option<(i64, Range<i64>)> {
        let value = |sum: i64| self.0[self.0.partition_point(|point| point.0 <= sum) - 1].1 - offset;
        let (bias, scale) = refit_flat((self.0.first()?.0, self.0.last()?.0), value)?;
        Some((bias, i64::from(scale.to_bits())..i64::from(scale.to_bits()) + 1))
    }

    /// From the least-squares line through the middles of the risers.
    fn estimated_bias(&self, offset: i64) -> Option<i64> {
        let middle = |[before, after]: &[(i64, i64); 2]| (after.0 as f64 - 0.5, (before.1 + after.1) as f64 / 2.0);
        let risers: Vec<(f64, f64)> = self.0[1..].as_chunks().0.iter().map(middle).collect();
        let mean =
            |of: &dyn Fn(f64, f64) -> f64| risers.iter().map(|&(x, y)| of(x, y)).sum::<f64>() / risers.len() as f64;
        let (sum, value) = (mean(&|x, _| x), mean(&|_, y| y));
        let run = mean(&|x, y| (x - sum) * (y - value)) / mean(&|_, y| (y - value).powi(2));
        let bias = (value - offset as f64) * run - sum;
        (bias.abs() < f64::from(i32::MAX)).then(|| bias.round() as i64)
    }

    /// The bits of the positive scales that give every point its value. They are a range, because a larger scale
    /// moves each value away from the offset.
    fn scales(&self, bias: i64, offset: i64, (least, greatest): (i64, i64)) -> Option<Range<i64>> {
        let mut bits = i64::from(f32::MIN_POSITIVE.to_bits())..i64::from(f32::INFINITY.to_bits());
        for &(sum, value) in &self.0 {
            let sum = Some(sum + bias).filter(|sum| (any_sum().0..=any_sum().1).contains(sum))?;
            let excess = |bits: i64| {
                let steps = scaled(sum, f32::from_bits(bits as u32));
                ((steps + offset).clamp(least, greatest) - value) * if sum < 0 { -1 } else { 1 }
            };
            bits = first(bits.clone(), |it| excess(it) >= 0)..first(bits, |it| excess(it) > 0);
            if bits.is_empty() {
                return None;
            }
        }
        Some(bits)
    }
}

/// What a scale stage makes of a sum.
pub fn scaled(sum: i64, scale: f32) -> i64 {
    ((sum as f32 * scale).round_ties_even() as i32).into()
}

/// Where in the range a condition starts to hold for good, or the range's end.
pub fn first(Range { mut start, mut end }: Range<i64>, holds: impl Fn(i64) -> bool) -> i64 {
    while start < end {
        let middle = start + (end - start) / 2;
        if holds(middle) { end = middle } else { start = middle + 1 }
    }
    start
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn channels_share_a_scale_wherever_their_ranges_meet() {
        let bits = |ranges: &[Range<i64>]| Vec::from_iter(fewest_scales(ranges).into_iter().map(f32::to_bits));
        assert_eq!(bits(&[10..20, 14..30, 0..17]), [15]);
        assert_eq!(bits(&[10..13, 13..16, 12..14, 15..40]), [12, 15, 12, 15]);
    }
}
