//! The range of each node, so that narrow integers stay narrow and no code guards against what cannot happen.

use merlin_buffer::generic::{Binary, Body, Expr, Node, Unary};
use merlin_buffer::{DType, Scalar};

/// The least and greatest value of a node that is never a NaN. Those of an i64 are exact below 2^53.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub low: f64,
    pub high: f64,
}

/// `None` where a node may be a NaN.
pub fn of_nodes(body: &Body, loops: &[usize]) -> Vec<Option<Bounds>> {
    let mut known = Vec::with_capacity(body.nodes.len());
    for node in &body.nodes {
        let unrounded = exact(node, &known, loops);
        known.push(match Bounds::of_type(node.dtype) {
            // An integer that may not fit wraps around.
            Some(whole) => unrounded.filter(|it| it.fits(node.dtype)).or(Some(whole)),
            None => unrounded.map(|it| it.cast(node.dtype)),
        });
    }
    known
}

/// The range of a node before it is rounded or wrapped.
fn exact(node: &Node, known: &[Option<Bounds>], loops: &[usize]) -> Option<Bounds> {
    let is_float = node.dtype.is_float();
    match node.expr {
        Expr::Const(value) => Bounds::around([value.cast(node.dtype).as_f64()]),
        Expr::Index(axis) => Bounds::around([0.0, loops[axis] as f64 - 1.0]),
        // A large i64 would be rounded twice.
        Expr::Cast(x) => known[x.0].filter(|it| it.fits(DType::I64)).and_then(|it| match is_float {
            true => Some(it),
            false => Bounds::around([it.low.trunc(), it.high.trunc()]),
        }),
        Expr::Unary(Unary::Neg, x) => known[x.0].and_then(|it| Bounds::around([-it.low, -it.high])),
        Expr::Select { then, otherwise, .. } => {
            let (a, b) = known[then.0].zip(known[otherwise.0])?;
            Bounds::around([a.low, a.high, b.low, b.high])
        }
        Expr::Binary(op, lhs, rhs) => {
            let (a, b) =
                known[lhs.0].zip(known[rhs.0]).filter(|(a, b)| a.is_modest(is_float) && b.is_modest(is_float))?;
            let apply: fn(f64, f64) -> f64 = match op {
                Binary::Add => |a, b| a + b,
                Binary::Sub => |a, b| a - b,
                Binary::Mul => |a, b| a * b,
                Binary::Div if is_float && !b.contains(0.0) => |a, b| a / b,
                Binary::Min => f64::min,
                Binary::Max => f64::max,
                _ => return None,
            };
            Bounds::around(
                [(a.low, b.low), (a.low, b.high), (a.high, b.low), (a.high, b.high)].map(|(a, b)| apply(a, b)),
            )
        }
        _ => None,
    }
}

impl Bounds {
    const EXACT_INTEGERS: f64 = (1u64 << 52) as f64;

    fn of_type(dtype: DType) -> Option<Self> {
        dtype.range().map(|(low, high)| Self { low: low as f64, high: high as f64 })
    }

    fn around<const N: usize>(values: [f64; N]) -> Option<Self> {
        let [low, high] = [f64::min, f64::max].map(|pick| values.into_iter().fold(values[0], pick));
        (!values.iter().any(|value| value.is_nan())).then_some(Self { low, high })
    }

    fn cast(self, dtype: DType) -> Self {
        let [low, high] = [self.low, self.high].map(|limit| Scalar::Float(limit).cast(dtype).as_f64());
        Self { low, high }
    }

    /// Whether arithmetic on the limits bounds arithmetic on the values.
    fn is_modest(self, is_float: bool) -> bool {
        if is_float { self.low.is_finite() && self.high.is_finite() } else { self.fits(DType::I64) }
    }

    /// Whether an integer type certainly holds every value.
    pub fn fits(self, dtype: DType) -> bool {
        Self::of_type(dtype).is_some_and(|whole| self.within(whole.low, whole.high))
            && self.within(-Self::EXACT_INTEGERS, Self::EXACT_INTEGERS)
    }

    pub fn within(self, low: f64, high: f64) -> bool {
        low <= self.low && self.high <= high
    }

    pub fn contains(self, value: f64) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// The only value, apart from the sign of a zero.
    pub fn constant(self) -> Option<f64> {
        (self.low == self.high).then_some(self.low)
    }

    /// An exponent that the scalar runtime applies by repeated squaring.
    pub fn small_power(self) -> Option<u32> {
        self.constant().filter(|power| power.fract() == 0.0 && (1.0..=64.0).contains(power)).map(|power| power as u32)
    }
}
