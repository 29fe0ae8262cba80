//! Index arithmetic that simplifies itself.
//!
//! Every expression knows its bounds, so a scheduler can write the general case (a ragged edge, a padded
//! border) and have it vanish from layers that cannot meet it.

use super::Var;
use std::ops::{Add, Div, Mul, Rem, Sub};
use std::sync::Arc;

/// A 64-bit expression. Conditions are 0 or 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Index {
    kind: Arc<IndexKind>,
    low: i64,
    high: i64,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub enum IndexKind {
    Const(i64),
    Var(Var),
    Op(IndexOp, Index, Index),
    Select(Index, Index, Index),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IndexOp {
    Add,
    Sub,
    Mul,
    /// The dividend is never negative and the divisor is positive.
    Div,
    /// As `Div`.
    Rem,
    Min,
    Max,
    Less,
    Equal,
    And,
}

impl Index {
    pub(super) fn variable(var: Var, low: i64, high: i64) -> Self {
        Self::new(IndexKind::Var(var), low, high)
    }

    fn new(kind: IndexKind, low: i64, high: i64) -> Self {
        let kind = if low == high { IndexKind::Const(low) } else { kind };
        Self { kind: Arc::new(kind), low, high }
    }

    pub fn kind(&self) -> &IndexKind {
        &self.kind
    }

    pub fn bounds(&self) -> (i64, i64) {
        (self.low, self.high)
    }

    pub fn constant(&self) -> Option<i64> {
        (self.low == self.high).then_some(self.low)
    }

    pub fn min(&self, other: impl Into<Self>) -> Self {
        self.apply(IndexOp::Min, other.into())
    }

    pub fn max(&self, other: impl Into<Self>) -> Self {
        self.apply(IndexOp::Max, other.into())
    }

    pub fn clamp(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    pub fn div_ceil(&self, divisor: usize) -> Self {
        (self + (divisor - 1)) / divisor
    }

    pub fn less(&self, other: impl Into<Self>) -> Self {
        self.apply(IndexOp::Less, other.into())
    }

    pub fn equals(&self, other: impl Into<Self>) -> Self {
        self.apply(IndexOp::Equal, other.into())
    }

    /// Whether `0 <= self < extent`.
    pub fn within(&self, extent: usize) -> Self {
        Self::from(-1).less(self).and(self.less(extent))
    }

    pub fn and(&self, other: impl Into<Self>) -> Self {
        self.apply(IndexOp::And, other.into())
    }

    pub fn select(&self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        let (then, otherwise) = (then.into(), otherwise.into());
        match self.constant() {
            Some(0) => otherwise,
            Some(_) => then,
            None => {
                let (low, high) = (then.low.min(otherwise.low), then.high.max(otherwise.high));
                Self::new(IndexKind::Select(self.clone(), then, otherwise), low, high)
            }
        }
    }

    /// A number that divides every value. It is 0 only if they all are.
    pub fn divisor(&self) -> u64 {
        fn common(a: u64, b: u64) -> u64 {
            if b == 0 { a } else { common(b, a % b) }
        }
        match self.kind() {
            IndexKind::Const(value) => value.unsigned_abs(),
            IndexKind::Op(IndexOp::Mul, a, b) => a.divisor().checked_mul(b.divisor()).unwrap_or(1),
            IndexKind::Op(IndexOp::Add | IndexOp::Sub | IndexOp::Min | IndexOp::Max, a, b)
            | IndexKind::Select(_, a, b) => common(a.divisor(), b.divisor()),
            _ => 1,
        }
    }

    /// A part that varies, and a constant to add to it.
    pub(crate) fn split(&self) -> (Self, i64) {
        match (self.kind(), self.constant()) {
            (_, Some(constant)) => (0.into(), constant),
            (IndexKind::Op(op @ (IndexOp::Add | IndexOp::Sub), a, b), _) => {
                let ((a, x), (b, y)) = (a.split(), b.split());
                (a.apply(*op, b), if *op == IndexOp::Add { x + y } else { x - y })
            }
            (IndexKind::Op(IndexOp::Mul, a, b), _) if b.constant().is_some() => {
                let (a, x) = a.split();
                (a * b, x * b.low)
            }
            _ => (self.clone(), 0),
        }
    }

    pub(crate) fn apply(&self, op: IndexOp, rhs: Self) -> Self {
        if let Some(simpler) = self.simplified(op, &rhs) {
            return simpler;
        }
        let (low, high) = self.bounds_of(op, &rhs);
        Self::new(IndexKind::Op(op, self.clone(), rhs), low, high)
    }

    fn simplified(&self, op: IndexOp, rhs: &Self) -> Option<Self> {
        use IndexOp::*;
        Some(match (op, self.constant(), rhs.constant()) {
            (Add | Sub, _, Some(0)) | (Mul | Div | And, _, Some(1)) => self.clone(),
            (Add, Some(0), _) | (Mul | And, Some(1), _) => rhs.clone(),
            (Rem, ..) if self.high < rhs.low => self.clone(),
            (Rem, Some(dividend), Some(divisor)) => dividend.checked_rem(divisor).unwrap_or(0).into(),
            (Min, ..) if self.high <= rhs.low => self.clone(),
            (Min, ..) if rhs.high <= self.low => rhs.clone(),
            (Max, ..) if rhs.high <= self.low => self.clone(),
            (Max, ..) if self.high <= rhs.low => rhs.clone(),
            _ => return None,
        })
    }

    fn bounds_of(&self, op: IndexOp, rhs: &Self) -> (i64, i64) {
        let ((a, b), (c, d)) = (self.bounds(), rhs.bounds());
        match op {
            IndexOp::Add => (a.saturating_add(c), b.saturating_add(d)),
            IndexOp::Sub => (a.saturating_sub(d), b.saturating_sub(c)),
            IndexOp::Mul => {
                let corners = [(a, c), (a, d), (b, c), (b, d)].map(|(x, y)| x.saturating_mul(y));
                corners.into_iter().fold((i64::MAX, i64::MIN), |(low, high), x| (low.min(x), high.max(x)))
            }
            IndexOp::Div => (a.max(0) / d.max(1), b.max(0) / c.max(1)),
            IndexOp::Rem => (0, b.min(d - 1).max(0)),
            IndexOp::Min => (a.min(c), b.min(d)),
            IndexOp::Max => (a.max(c), b.max(d)),
            IndexOp::Less => ((b < c).into(), (a < d).into()),
            IndexOp::Equal => ((a == d && b == c).into(), (a <= d && c <= b).into()),
            IndexOp::And => (a & c, b & d),
        }
    }
}

/// The smallest multiplier and shift that divide every number up to `most`. A compiler, not knowing that bound,
/// takes a 64-bit multiplier, which is twice as slow on a small core and has to be loaded.
pub(crate) fn reciprocal(most: i64, divisor: i64) -> Option<(i64, u32)> {
    if most >= 1 << 24 || divisor.count_ones() < 2 {
        return None;
    }
    (0..38).find_map(|shift| {
        let multiplier = (1 << shift) / divisor + 1;
        ((multiplier * divisor - (1 << shift)).saturating_mul(most) < 1 << shift).then_some((multiplier, shift))
    })
}

impl From<&Index> for Index {
    fn from(index: &Index) -> Self {
        index.clone()
    }
}

macro_rules! constants {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Index {
            fn from(value: $integer) -> Self {
                Self::new(IndexKind::Const(value as i64), value as i64, value as i64)
            }
        }
    )*};
}
constants!(i64, i32, u32, usize, bool);

macro_rules! operators {
    ($($op:ident::$method:ident),*) => {$(
        impl<T: Into<Index>> $op<T> for &Index {
            type Output = Index;
            fn $method(self, rhs: T) -> Index {
                self.apply(IndexOp::$op, rhs.into())
            }
        }

        impl<T: Into<Index>> $op<T> for Index {
            type Output = Index;
            fn $method(self, rhs: T) -> Index {
                self.apply(IndexOp::$op, rhs.into())
            }
        }
    )*};
}
operators!(Add::add, Sub::sub, Mul::mul, Div::div, Rem::rem);

#[cfg(test)]
mod tests {
    use super::*;

    fn exact(op: IndexOp, a: i64, b: i64) -> i64 {
        match op {
            IndexOp::Add => a + b,
            IndexOp::Sub => a - b,
            IndexOp::Mul => a * b,
            IndexOp::Div => a / b,
            IndexOp::Rem => a % b,
            IndexOp::Min => a.min(b),
            IndexOp::Max => a.max(b),
            IndexOp::Less => (a < b).into(),
            IndexOp::Equal => (a == b).into(),
            IndexOp::And => a & b,
        }
    }

    fn evaluate(index: &Index, vars: [i64; 2]) -> i64 {
        match index.kind() {
            IndexKind::Const(value) => *value,
            IndexKind::Var(var) => vars[var.0],
            IndexKind::Op(op, a, b) => exact(*op, evaluate(a, vars), evaluate(b, vars)),
            IndexKind::Select(..) => unreachable!("the test builds none"),
        }
    }

    /// Tries every pair of intervals within the two ranges, at every point.
    fn check(ops: &[IndexOp], lhs: (i64, i64), rhs: (i64, i64)) {
        let intervals = |(from, to)| (from..=to).flat_map(move |low| (low..=to).map(move |high| (low, high)));
        for ((a, b), (c, d)) in intervals(lhs).flat_map(|x| intervals(rhs).map(move |y| (x, y))) {
            for &op in ops {
                let index = Index::variable(Var(0), a, b).apply(op, Index::variable(Var(1), c, d));
                for (x, y) in (a..=b).flat_map(|x| (c..=d).map(move |y| (x, y))) {
                    assert_eq!(evaluate(&index, [x, y]), exact(op, x, y), "{op:?} on {a}..={b} and {c}..={d}");
                    assert!((index.low..=index.high).contains(&exact(op, x, y)), "{index:?} at {x}, {y}");
                }
            }
        }
    }

    #[test]
    fn simplifying_keeps_values_and_bounds_hold() {
        use IndexOp::*;
        check(&[Add, Sub, Mul, Min, Max, Less, Equal], (-3, 3), (-3, 3));
        check(&[Div, Rem], (0, 7), (1, 4));
        check(&[And], (0, 1), (0, 1));
    }

    #[test]
    fn a_reciprocal_divides_exactly_up_to_its_bound() {
        for (most, divisor) in
            [1, 6, 255, 1000, 70000].into_iter().flat_map(|most| [3, 7, 12, 55, 641].map(|d| (most, d)))
        {
            let (multiplier, shift) = reciprocal(most, divisor).unwrap();
            assert!((0..=most).all(|x| (x * multiplier) >> shift == x / divisor), "{most} / {divisor}");
        }
    }

    #[test]
    fn an_edge_that_cannot_be_ragged_vanishes() {
        let block = Index::variable(Var(0), 0, 3);
        assert_eq!((Index::from(64) - &block * 16).min(16).constant(), Some(16));
        assert_eq!((Index::from(60) - &block * 16).min(16).bounds(), (12, 16));
    }
}
