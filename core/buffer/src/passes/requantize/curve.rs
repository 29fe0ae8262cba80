//! One channel's tail as a function of its sum: the proof that it never falls, and the sums at which it rises.

use crate::generic::{Binary, Body, Comparison, Expr, Node, NodeId, Unary};
use crate::reference::scalar;
use crate::{DType, Scalar};

/// How many stretches a proof may look at. Each branch in a tail takes two for every bit of the range.
const STRETCHES: usize = 512;

/// In `body`, accumulator 0 is the sum and accumulator `n` is `parameters[n - 1]`. It reads no tensor.
pub struct Curve<'a> {
    pub body: &'a Body,
    pub parameters: &'a [Scalar],
}

/// What a node does as the sum grows over a stretch.
#[derive(Clone, Copy, PartialEq)]
enum Trend {
    Flat,
    Rises,
    Falls,
    Unknown,
}
use Trend::{Falls, Flat, Rises, Unknown};

impl Trend {
    fn reversed_if(self, condition: bool) -> Self {
        match self {
            Rises if condition => Falls,
            Falls if condition => Rises,
            _ => self,
        }
    }

    /// The trend of anything that grows with both.
    fn with(self, other: Self) -> Self {
        match (self, other) {
            (Flat, trend) | (trend, Flat) => trend,
            _ if self == other => self,
            _ => Unknown,
        }
    }
}

impl Curve<'_> {
    pub fn at(&self, sum: i64) -> i64 {
        self.nodes_at(sum)[self.body.yields[0].0].as_i64()
    }

    /// Proves it stretch by stretch, halving any over which a select changes sides or a value might wrap.
    pub fn never_falls(&self, range: (i64, i64)) -> bool {
        let mut stretches = vec![range];
        for _ in 0..STRETCHES {
            let Some((low, high)) = stretches.pop() else { return true };
            if low < high && !matches!(self.trend(low, high), Flat | Rises) {
                let middle = low + (high - low) / 2;
                if self.at(middle) > self.at(middle + 1) {
                    return false;
                }
                stretches.extend([(low, middle), (middle + 1, high)]);
            }
        }
        false
    }

    /// Each sum at which a curve that never falls is higher than just before.
    pub fn thresholds(&self, (mut low, high): (i64, i64)) -> Vec<i64> {
        let (mut thresholds, top, mut gap) = (Vec::new(), self.at(high), 1);
        while let level = self.at(low)
            && level < top
        {
            // Steps are nearly even, so the last one's length usually brackets the next.
            let (mut below, mut above) = (low, high);
            let mut guesses = [low + gap + 1, low + gap - 2].into_iter();
            while above - below > 1 {
                let probe = guesses.find(|&it| below < it && it < above).unwrap_or(below + (above - below) / 2);
                *(if self.at(probe) > level { &mut above } else { &mut below }) = probe;
            }
            (gap, low) = (above - low, above);
            thresholds.push(above);
        }
        thresholds
    }

    fn nodes_at(&self, sum: i64) -> Vec<Scalar> {
        let mut values: Vec<Scalar> = Vec::with_capacity(self.body.nodes.len());
        for &Node { dtype, ref expr } in &self.body.nodes {
            values.push(match *expr {
                Expr::Const(value) => value.cast(dtype),
                Expr::Accumulator(0) => Scalar::Int(sum),
                Expr::Accumulator(which) => self.parameters[which - 1],
                Expr::Unary(op, x) => scalar::unary(op, dtype, values[x.0]),
                Expr::Binary(op, a, b) => scalar::binary(op, dtype, values[a.0], values[b.0]),
                Expr::Compare(op, a, b) => Scalar::Int(scalar::compare(op, values[a.0], values[b.0]).into()),
                Expr::Select { condition, then, otherwise } => {
                    values[if values[condition.0].as_i64() != 0 { then.0 } else { otherwise.0 }]
                }
                Expr::Cast(x) => values[x.0].cast(dtype),
                Expr::Bitcast(x) => scalar::bitcast(values[x.0], self.body.dtype(x), dtype),
                Expr::Index(_) | Expr::Read { .. } | Expr::Lookup { .. } => unreachable!("a tail has only parameters"),
            });
        }
        values
    }

    /// A node with a trend lies between its values at the two ends, so it wraps or overflows only if one of them does.
    fn trend(&self, low: i64, high: i64) -> Trend {
        let ends = [self.nodes_at(low), self.nodes_at(high)];
        let mut trends: Vec<Trend> = Vec::with_capacity(self.body.nodes.len());
        for (index, node) in self.body.nodes.iter().enumerate() {
            let [first, last] = [ends[0][index], ends[1][index]];
            let is_sound = ends.iter().all(|values| values[index].as_f64().is_finite() && !wraps(node, values, index));
            trends.push(match self.trend_of(node, &trends, &ends) {
                Flat => Flat,
                // A float zero may change its sign on the way, which some ops would show.
                Rises | Falls if is_sound && first == last && first != Scalar::Float(0.0) => Flat,
                trend if is_sound => trend,
                _ => Unknown,
            });
        }
        trends[self.body.yields[0].0]
    }

    fn trend_of(&self, node: &Node, trends: &[Trend], ends: &[Vec<Scalar>; 2]) -> Trend {
        let (of, value) = (|id: NodeId| trends[id.0], |id: NodeId| ends[0][id.0].as_f64());
        match node.expr {
            Expr::Accumulator(0) => Rises,
            Expr::Const(_) | Expr::Accumulator(_) => Flat,
            Expr::Unary(_, x) | Expr::Bitcast(x) if of(x) == Flat => Flat,
            Expr::Unary(Unary::Floor | Unary::Ceil | Unary::RoundEven, x) | Expr::Cast(x) => of(x),
            Expr::Bitcast(x) if !node.dtype.is_float() && !self.body.dtype(x).is_float() => of(x),
            Expr::Unary(Unary::Neg, x) => of(x).reversed_if(true),
            Expr::Unary(Unary::Abs, x) if ends.iter().all(|values| values[x.0].as_f64() >= 0.0) => of(x),
            Expr::Unary(Unary::Abs, x) if ends.iter().all(|values| values[x.0].as_f64() <= 0.0) => {
                of(x).reversed_if(true)
            }
            Expr::Binary(_, a, b) | Expr::Compare(_, a, b) if of(a) == Flat && of(b) == Flat => Flat,
            Expr::Binary(Binary::Add | Binary::Min | Binary::Max, a, b) => of(a).with(of(b)),
            Expr::Binary(Binary::Sub, a, b) => of(a).with(of(b).reversed_if(true)),
            Expr::Binary(Binary::Mul | Binary::Div, a, b) if of(b) == Flat => of(a).reversed_if(value(b) < 0.0),
            Expr::Binary(Binary::Mul, a, b) if of(a) == Flat => of(b).reversed_if(value(a) < 0.0),
            Expr::Binary(Binary::Shl | Binary::Shr, a, b) if of(b) == Flat => of(a),
            Expr::Compare(_, a, b) if a == b && of(a) != Unknown => Flat,
            Expr::Compare(op, a, b) => {
                let trend = of(a).with(of(b).reversed_if(true));
                let holds = |op| ends.iter().all(|values| scalar::compare(op, values[a.0], values[b.0]));
                match op {
                    Comparison::Gt | Comparison::Ge => trend,
                    Comparison::Lt | Comparison::Le => trend.reversed_if(true),
                    _ if trend != Unknown
                        && [Comparison::Lt, Comparison::Eq, Comparison::Gt].into_iter().any(holds) =>
                    {
                        Flat
                    }
                    _ => Unknown,
                }
            }
            Expr::Select { condition, then, otherwise } if of(condition) == Flat => {
                of(if value(condition) != 0.0 { then } else { otherwise })
            }
            _ => Unknown,
        }
    }
}

/// Whether an integer node's value is other than the mathematical one.
fn wraps(node: &Node, values: &[Scalar], index: usize) -> bool {
    let of = |id: NodeId| i128::from(values[id.0].as_i64());
    let exact = match node.expr {
        _ if node.dtype.is_float() => return false,
        Expr::Cast(x) | Expr::Bitcast(x) if matches!(values[x.0], Scalar::Int(_)) => of(x),
        Expr::Unary(Unary::Neg, x) => -of(x),
        Expr::Unary(Unary::Abs, x) => of(x).abs(),
        Expr::Binary(Binary::Add, a, b) => of(a) + of(b),
        Expr::Binary(Binary::Sub, a, b) => of(a) - of(b),
        Expr::Binary(Binary::Mul, a, b) => of(a) * of(b),
        Expr::Binary(Binary::Div, a, b) => of(a).checked_div(of(b)).unwrap_or(0),
        Expr::Binary(Binary::Shl, a, b) => of(a) << (of(b) & 63),
        _ => return false,
    };
    exact != of(NodeId(index))
}

/// The range of a sum about which nothing is known.
pub fn any_sum() -> (i64, i64) {
    DType::I32.range().expect("an integer type has a range")
}
