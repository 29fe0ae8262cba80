//! Quantising floats to narrow integers, without dividing where a product provably gives the same.

use crate::ir::{Arithmetic, Builder, Compute, Value};
use crate::nest::Bounds;
use merlin_buffer::generic::{Binary, Body, Comparison, Expr, NodeId, Unary};
use merlin_buffer::{DType, Scalar};

/// `cast(clamp(round_even(x / divisors...) + zero_point))`, in which only the rounding must be spelt out.
pub struct Quantisation {
    pub x: NodeId,
    /// They take the place of the divisions.
    pub reciprocals: Vec<Reciprocal>,
    pub zero_point: i64,
    /// A small integer that is added as the zero point is, but is known only at run time.
    pub offset: Option<NodeId>,
    pub limits: [i64; 2],
    pub to: DType,
    /// The side of the clamp whose limit a NaN takes. Without one it becomes zero.
    pub nan_limit: Option<Binary>,
}

impl Quantisation {
    pub(crate) fn ending_in(body: &Body, bounds: &[Option<Bounds>], cast: NodeId) -> Option<Self> {
        let (expr, to) = (|node: NodeId| &body.nodes[node.0].expr, body.dtype(cast));
        let (Expr::Cast(mut node), Some((mut low, mut high))) = (expr(cast).clone(), to.range()) else { return None };
        if to.size() > 2 || body.dtype(node) != DType::F32 {
            return None;
        }
        let mut nan_limit = None;
        while let Some((op @ (Binary::Max | Binary::Min), inner, limit)) = with_constant(body, node) {
            *(if op == Binary::Max { &mut low } else { &mut high }) = whole(limit.clamp(low as f32, high as f32))?;
            (node, nan_limit) = unless_nan(body, inner, limit).map_or((inner, nan_limit), |number| (number, Some(op)));
        }
        let late = |node: NodeId| match *expr(node) {
            Expr::Cast(small) if !body.dtype(small).is_float() && bounds[small.0]?.within(-255.0, 255.0) => Some(small),
            _ => None,
        };
        let (rounded, zero_point, offset) = match (with_constant(body, node), expr(node)) {
            (Some((Binary::Add, rounded, offset)), _) => (rounded, whole(offset)?, None),
            (_, &Expr::Binary(Binary::Add, rounded, offset)) => (rounded, 0, Some(late(offset)?)),
            _ => (node, 0, None),
        };
        let &Expr::Unary(Unary::RoundEven, quotient) = expr(rounded) else { return None };

        let (mut dividend, mut divisors) = (quotient, Vec::new());
        while let Some((Binary::Div, inner, divisor)) = with_constant(body, dividend) {
            divisors.push(divisor);
            dividend = inner;
        }
        divisors.reverse();
        // Wider results have too many thresholds to check quickly.
        let proved = (to.size() == 1 && offset.is_none())
            .then(|| reciprocals(&divisors, low - zero_point, high - zero_point))
            .flatten();
        let (x, reciprocals) = proved.map_or((quotient, Vec::new()), |reciprocals| (dividend, reciprocals));
        Some(Self { x, reciprocals, zero_point, offset, limits: [low, high], to, nan_limit })
    }

    /// Takes all lanes through each step in turn, so that their latencies overlap.
    pub fn compile(&self, code: &mut Builder, mut lanes: Vec<Value>, offsets: Option<Vec<Value>>) -> Vec<Value> {
        for reciprocal in &self.reciprocals {
            lanes = reciprocal.compile(code, &lanes);
        }
        if let Some(op) = self.nan_limit {
            let end = if op == Binary::Max { f64::NEG_INFINITY } else { f64::INFINITY };
            let end = code.constant(DType::F32, Scalar::Float(end));
            lanes = lanes.into_iter().map(|y| code.extreme_of_numbers(op, y, end)).collect();
        }
        let nearest: Vec<_> =
            lanes.iter().map(|&y| code.define(DType::I64, Compute::Runtime("nearest_or_max", vec![y]))).collect();
        let [zero_point, low, high] =
            [self.zero_point, self.limits[0], self.limits[1]].map(|value| code.integer(DType::I64, value));
        let finish = |(lane, (y, nearest)): (usize, _)| {
            let zero_point = offsets.as_ref().map_or(zero_point, |offsets| code.cast(DType::I64, offsets[lane]));
            let confined =
                code.define(DType::I64, Compute::Runtime("confine", vec![y, nearest, zero_point, low, high]));
            code.cast(self.to, confined)
        };
        lanes.into_iter().zip(nearest).enumerate().map(finish).collect()
    }
}

/// An f32 operation on a node and a constant, in that order unless the order makes no difference here.
fn with_constant(body: &Body, node: NodeId) -> Option<(Binary, NodeId, f32)> {
    let constant = |node: NodeId| match body.nodes[node.0].expr {
        Expr::Const(value) => Some(value.as_f64() as f32),
        Expr::Cast(inner) => match (&body.nodes[inner.0].expr, body.dtype(inner).range()) {
            (&Expr::Const(Scalar::Int(value)), Some((low, high))) if (low..=high).contains(&value) => {
                Some(value as f32)
            }
            _ => None,
        },
        _ => None,
    };
    let Expr::Binary(op, lhs, rhs) = body.nodes[node.0].expr else { return None };
    match (constant(lhs), constant(rhs)) {
        (_, Some(value)) => Some((op, lhs, value)),
        (Some(value), _) if op != Binary::Div => Some((op, rhs, value)),
        _ => None,
    }
}

/// The number that `node` gives, if it gives `instead` in place of a NaN, as `maxnumf` and `minnumf` do.
fn unless_nan(body: &Body, node: NodeId, instead: f32) -> Option<NodeId> {
    let Expr::Select { condition, then, otherwise } = body.nodes[node.0].expr else { return None };
    let is_test = body.nodes[condition.0].expr == Expr::Compare(Comparison::Ne, otherwise, otherwise);
    (is_test && body.nodes[then.0].expr == Expr::Const(Scalar::Float(instead.into()))).then_some(otherwise)
}

fn whole(value: f32) -> Option<i64> {
    (value.fract() == 0.0 && value.abs() <= 65536.0).then_some(value as i64)
}

/// The cheapest products that round as the quotient does, for every f32, once clamped to `low..=high`.
///
/// Neither function ever decreases, so they are equal if they step up at the same places.
fn reciprocals(divisors: &[f32], low: i64, high: i64) -> Option<Vec<Reciprocal>> {
    if divisors.is_empty() || !divisors.iter().all(|&divisor| divisor > 0.0 && divisor.recip().is_normal()) {
        return None;
    }
    let exact = |x: f32| divisors.iter().fold(x, |x, divisor| x / divisor).round_ties_even();
    let steps = (low + 1..=high).map(|step| step as f32);
    let thresholds: Vec<_> = steps.map(|step| (step, least_float(|x| exact(x) >= step))).collect();
    [Reciprocal::single, Reciprocal::split].into_iter().find_map(|form| {
        let reciprocals: Vec<_> = divisors.iter().map(|&divisor| form(divisor)).collect();
        let fast = |x| reciprocals.iter().fold(x, |x, reciprocal| reciprocal.times(x)).round_ties_even();
        thresholds.iter().all(|&(step, x)| fast(x.next_down()) < step && fast(x) >= step).then_some(reciprocals)
    })
}

/// Bisects for a condition that fails at minus infinity, and holds from some float on.
fn least_float(holds: impl Fn(f32) -> bool) -> f32 {
    let float = |rank: i64| f32::from_bits(rank.unsigned_abs() as u32).copysign(rank as f32);
    let mut above = i64::from(f32::INFINITY.to_bits());
    let mut below = -above;
    while above - below > 1 {
        let middle = below + (above - below) / 2;
        *(if holds(float(middle)) { &mut above } else { &mut below }) = middle;
    }
    float(above)
}

/// `high + low`. Neither is negative, so a product never decreases, and an infinity stays one.
pub struct Reciprocal {
    pub high: f32,
    pub low: f32,
}

impl Reciprocal {
    fn single(divisor: f32) -> Self {
        Self { high: divisor.recip(), low: 0.0 }
    }

    fn split(divisor: f32) -> Self {
        let (nearest, precise) = (divisor.recip(), f64::from(divisor).recip());
        let high = if f64::from(nearest) > precise { nearest.next_down() } else { nearest };
        Self { high, low: (precise - f64::from(high)) as f32 }
    }

    pub fn times(&self, x: f32) -> f32 {
        if self.low == 0.0 { x * self.high } else { x.mul_add(self.high, x * self.low) }
    }

    /// As `times`.
    fn compile(&self, code: &mut Builder, lanes: &[Value]) -> Vec<Value> {
        let products = |code: &mut Builder, factor: f32| {
            let factor = code.constant(DType::F32, Scalar::Float(factor.into()));
            lanes.iter().map(|&x| code.arithmetic(Arithmetic::Mul, x, factor)).collect::<Vec<_>>()
        };
        if self.low == 0.0 {
            return products(code, self.high);
        }
        let (corrections, high) =
            (products(code, self.low), code.constant(DType::F32, Scalar::Float(self.high.into())));
        let fused = |(&x, correction)| code.multiply_add(x, high, correction);
        lanes.iter().zip(corrections).map(fused).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cheapest_exact_form_is_chosen() {
        let multiplications = |scale| reciprocals(&[scale], -128, 127).map(|found| 1 + usize::from(found[0].low > 0.0));
        assert_eq!([0.25, 0.020787403, 0.012728233].map(multiplications), [Some(1), Some(2), Some(2)]);
        assert_eq!([0.0, -0.5, f32::NAN, f32::INFINITY, 1e-42].map(multiplications), [None; 5]);
        // Here the correction underflows, and neither form passes the check.
        assert_eq!(multiplications(7e37), None);
    }
}
