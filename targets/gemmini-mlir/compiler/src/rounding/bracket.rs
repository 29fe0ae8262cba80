//! Two stores, of a sum and of one more, between which the right value lies.

use super::{Requantisation, stored};

/// Below 1, so that the two stores are never more than one step apart.
const MAX_SCALE: f32 = 0.99;
/// The scale of a filter that is always at one end of the bytes.
pub const SATURATING: f32 = 0.5;
/// The units in the last place by which a store's scale may differ from the layer's, nearest first.
const TILTS: [i32; 7] = [0, 1, -1, 2, -2, 3, -3];

/// The *lower* store is of `sum + shift`, and the *upper* of one more. Where they differ, the sum is the last one before
/// a threshold of the lower, so its value tells which is right.
#[derive(Clone, Copy)]
pub struct Bracket {
    pub shift: i32,
    pub scale: f32,
    /// A bit for each byte that the lower store writes, set if the upper is right where it differs.
    pub raises: [u8; 32],
}

impl Bracket {
    /// `None` where f32's roundings move the layer's thresholds both ways, as they do for about one small scale in 400.
    pub fn of(layer: &Requantisation) -> Option<Self> {
        let (low, high) = layer.reach;
        if layer.level(low) == layer.level(high) {
            // Any constants will do that squeeze all the sums into that one level.
            let level = layer.level(low);
            let (scale, shift) = match level {
                i8::MIN => (SATURATING, -256 - high),
                i8::MAX => (SATURATING, 256 - low),
                _ => {
                    let run = 2 * (high - low + 2);
                    (1.0 / run as f32, i64::from(level) * run - low.midpoint(high))
                }
            };
            return Self::checked(layer, shift, scale);
        }
        let tilted = TILTS.into_iter().map(|tilt| f32::from_bits(layer.scale.to_bits().wrapping_add_signed(tilt)));
        let mut brackets = tilted.flat_map(|scale| {
            let below = (f64::from(layer.offset) / f64::from(scale)).floor() as i64;
            // The nearer whole number is sometimes exact by itself.
            [1, 0, -1, 2, -2]
                .into_iter()
                .filter_map(move |more| Self::checked(layer, below.saturating_add(more), scale))
        });
        brackets.next()
    }

    fn checked(layer: &Requantisation, shift: i64, scale: f32) -> Option<Self> {
        let lower = |sum: i64| stored(sum + shift, scale);
        let holds = scale.is_normal() && scale <= MAX_SCALE && layer.can_shift(shift, 1);
        if !holds || !layer.lies_between(lower, |sum| lower(sum + 1)) {
            return None;
        }
        let mut raises = [0; 32];
        for &(level, _) in layer.thresholds.iter().filter(|&&(level, sum)| sum <= layer.reach.1 && lower(sum) < level) {
            let byte = (level - 1) as u8;
            raises[usize::from(byte / 8)] |= 1 << (byte % 8);
        }
        // The seed wraps as the sums do.
        Some(Self { shift: shift as i32, scale, raises })
    }

    /// Whether the lower store is always right.
    pub fn is_exact(&self) -> bool {
        self.raises == [0; 32]
    }

    #[cfg(test)]
    pub(super) fn value(&self, sum: i64) -> i8 {
        let [lower, upper] = [0, 1].map(|more| stored((sum as i32).wrapping_add(self.shift + more).into(), self.scale));
        if self.raises[usize::from(lower as u8 / 8)] >> (lower as u8 % 8) & 1 == 1 { upper } else { lower }
    }
}
