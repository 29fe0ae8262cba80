//! A rescale in 32-bit lanes: a shift left, the high half of a product, and a rounding shift right.

use super::source::Source;
use crate::isa::{Fixed, Lanes, Vector};
use merlin_buffer::{DType, Multiplier, Rescale, Scalar};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::Index;

/// Each table has an entry for each channel.
pub(super) struct Multipliers {
    factors: Source,
    right: Source,
    /// The shift left, and the most that it does not overflow. Beyond that the result saturates anyway.
    left: Option<[Source; 2]>,
    /// Under two roundings, all ones where the second moves ties away from zero.
    away: Option<Source>,
}

impl Multipliers {
    pub fn new(layer: &mut LayerBuilder, rescale: &Rescale, channels: usize) -> Self {
        let (dropped, least) = if rescale.rounds_twice { (31, 31) } else { (32, 33) };
        let left = |it: Multiplier| (least - it.shift as i32).max(0);
        let mut table = |name, entry: &dyn Fn(Multiplier) -> i32| {
            Source::constant(layer, name, DType::I32, channels, |at| Scalar::Int(entry(rescale.of_channel(at)).into()))
        };
        let is_large = rescale.multipliers.iter().any(|&it| left(it) > 0);
        Self {
            factors: table("factors", &|it| it.factor),
            right: table("right", &|it| it.shift as i32 + left(it) - dropped),
            left: is_large.then(|| [table("left", &left), table("most", &|it| i32::MAX >> left(it))]),
            away: rescale.rounds_twice.then(|| table("away", &|it| -i32::from(it.nudge(true) != 0))),
        }
    }

    /// Leaves values that are right once they are saturated to 16 bits.
    pub fn apply(&self, v: &mut Lanes, rows: &mut [Vector], channel: &Index) {
        let ty = rows[0].ty;
        let mut each = |v: &mut Lanes, table: &Source, operation: &dyn Fn(&mut Lanes, Vector, Vector) -> Vector| {
            let entries = table.from(channel).load(v, ty);
            rows.iter_mut().for_each(|row| *row = operation(v, *row, entries));
        };
        if let Some([left, most]) = &self.left {
            each(v, most, &|v, x, most| {
                let (x, least) = (v.min(x, most), v.not(most));
                v.max(x, least)
            });
            each(v, left, &|v, x, bits| v.shl(x, bits));
        }
        match &self.away {
            Some(away) => {
                each(v, &self.factors, &|v, x, factor| v.fractional_mul(x, factor));
                each(v, away, &|v, x, away| {
                    let sign = v.shr(x, 31);
                    let sign = v.and(sign, away);
                    v.add(x, sign)
                });
            }
            None => each(v, &self.factors, &|v, x, factor| v.mul_high(x, factor)),
        }
        each(v, &self.right, &|v, x, bits| v.rounding_shr(x, bits, Fixed::NearestUp));
    }
}
