//! The vector unit's operations on several values.

use super::{NAN, SIGN, nearest, value};
use crate::SIDE;
use crate::op::{Binary, Fold};

impl Binary {
    pub fn apply(self, a: u16, b: u16) -> u16 {
        match self {
            Self::Add => upper_half(value(a) + value(b)),
            Self::Sub => upper_half(value(a) - value(b)),
            Self::Mul => nearest(f64::from(value(a)) * f64::from(value(b))),
            Self::Min => std::cmp::min_by_key(a, b, rank),
            Self::Max => std::cmp::max_by_key(a, b, rank),
        }
    }
}

impl Fold {
    pub fn row(self, row: [u16; SIDE]) -> u16 {
        self.extreme(&row).unwrap_or_else(|| nearest(tree_sum(&row).into()))
    }

    /// A column of a pair, seen as 64 rows.
    pub fn column(self, column: [u16; 2 * SIDE]) -> u16 {
        self.extreme(&column).unwrap_or_else(|| upper_half(column.into_iter().fold(0.0, |sum, x| sum + value(x))))
    }

    fn extreme(self, values: &[u16]) -> Option<u16> {
        match self {
            Self::Sum => None,
            Self::Min => values.iter().copied().min_by_key(rank),
            Self::Max => values.iter().copied().max_by_key(rank),
        }
    }
}

fn tree_sum(values: &[u16]) -> f32 {
    let (low, high) = values.split_at(values.len() / 2);
    if low.is_empty() { value(high[0]) } else { tree_sum(low) + tree_sum(high) }
}

fn upper_half(sum: f32) -> u16 {
    if sum.is_nan() { NAN } else { (sum.to_bits() >> 16) as u16 }
}

/// -0 is below +0, and NaNs lie beyond the infinities.
fn rank(&x: &u16) -> u16 {
    if x & SIGN == 0 { x | SIGN } else { !x }
}
