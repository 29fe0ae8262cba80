//! Two stores in a row, whose roundings collapse into one with any slope and any offset.

use super::{Requantisation, stored};

/// Beyond this, f32 no longer divides exactly.
const MAX_DIVISOR: i64 = 1 << 14;
/// Keeps the addend far from overflowing.
const MAX_ADDEND: i64 = 1 << 24;

/// With `u = sum + shift`, a first store gives `t = round(u * fine)`, and a second `round((u + t + addend) / divisor)`.
///
/// The divisor is odd, so the second has no ties, and the two are one rounding of `u * (1 + fine) + addend`. Moving a
/// unit between `shift` and `addend` moves that line by only `fine`, which is how it gets an offset that is no integer.
#[derive(Clone, Copy)]
pub struct Dither {
    pub shift: i32,
    pub fine: f32,
    pub addend: i32,
    /// One over the divisor.
    pub scale: f32,
}

impl Dither {
    /// `None` if no straight line has the layer's thresholds, which f32's roundings make likelier for small scales, or
    /// if the inverse of the scale is too near an even number for `t` to fit a byte.
    pub fn of(layer: &Requantisation) -> Option<Self> {
        let run = 1.0 / f64::from(layer.scale);
        let nearest = Some(run as i64 | 1).filter(|&divisor| divisor <= MAX_DIVISOR)?;
        // The least and the greatest height at which a line of slope `1 + fine` has the layer's thresholds.
        let heights = |fine: f64| {
            layer.thresholds.iter().fold((f64::MIN, f64::MAX), |(least, most), &(level, sum)| {
                let height = |sum: i64| (i64::from(level) * nearest - nearest / 2 - sum) as f64 - fine * sum as f64;
                let least = if sum <= layer.reach.1 { least.max(height(sum)) } else { least };
                (least, if sum > layer.reach.0 { most.min(height(sum - 1)) } else { most })
            })
        };
        let ideal = nearest as f64 / run - 1.0;
        let fine = peak([ideal - 0.02 / run, ideal + 0.02 / run], |fine| heights(fine).1 - heights(fine).0) as f32;
        let (least, most) = heights(fine.into());
        if !(fine.is_normal() && (0.0..2.0).contains(&(most - least))) {
            return None;
        }
        // `t` may be centred anywhere that keeps it within a byte, and each place leaves another fraction.
        let (height, fine64) = (least.midpoint(most) - 0.5, f64::from(fine));
        let centre = (f64::from(layer.offset) * run * fine64 - height).round();
        (0..256).map(|step| if step % 2 == 0 { step / 2 } else { -step / 2 - 1 }).find_map(|step| {
            let whole = centre + f64::from(step);
            let shift = ((height + whole) / fine64).round() as i64;
            let addend =
                (-whole as i64).checked_sub(shift).filter(|addend| addend.unsigned_abs() < MAX_ADDEND as u64)?;
            let dither =
                Self { shift: shift.try_into().ok()?, fine, addend: addend as i32, scale: 1.0 / nearest as f32 };
            let value = |sum| dither.value(sum);
            (layer.can_shift(shift, addend.abs() + 128) && layer.lies_between(value, value)).then_some(dither)
        })
    }

    /// It rises with the sum, since `fine` is above -1.
    pub(super) fn value(&self, sum: i64) -> i8 {
        let shifted = sum + i64::from(self.shift);
        stored(shifted + i64::from(stored(shifted, self.fine)) + i64::from(self.addend), self.scale)
    }
}

/// Where a concave function is greatest.
fn peak([mut low, mut high]: [f64; 2], function: impl Fn(f64) -> f64) -> f64 {
    // Golden sections need one new value each.
    const GOLDEN: f64 = 0.618_033_988_749_895;
    let mut inner = low + (high - low) * GOLDEN;
    let mut best = function(inner);
    for _ in 0..30 {
        let other = high + (low - high) * GOLDEN;
        let value = function(other);
        // `inner` stays the nearer to `high`, which may be either end.
        if value > best { (low, high, inner, best) = (low, inner, other, value) } else { (low, high) = (high, other) }
    }
    low.midpoint(high)
}
