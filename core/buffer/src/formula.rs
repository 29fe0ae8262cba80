//! Scalar code written as formulas, and the nests that hold them.

use crate::generic::{Affine, Binary, Body, Comparison, Expr, Generic, NodeId, Unary};
use crate::{DType, Multiplier, Scalar, TensorType, passes};
use std::cell::RefCell;
use std::ops;

/// A tensor of the buffer under construction.
#[derive(Clone, Debug)]
pub struct Value {
    pub name: String,
    pub ty: TensorType,
}

impl Value {
    pub fn shape(&self) -> &[usize] {
        &self.ty.shape
    }

    pub fn rank(&self) -> usize {
        self.ty.shape.len()
    }

    pub fn dtype(&self) -> DType {
        self.ty.dtype
    }

    /// The extents of a value that must have exactly `RANK` axes.
    pub fn extents<const RANK: usize>(&self) -> Result<[usize; RANK], String> {
        self.shape().try_into().map_err(|_| format!("expected {RANK} axes, but '{}' is {}", self.name, self.ty))
    }
}

/// The body of a nest under construction.
#[derive(Default)]
pub struct Formulas(RefCell<Body>);

/// One value of a nest. Operating on it appends to the body.
#[derive(Clone, Copy)]
pub struct Term<'n> {
    nest: &'n Formulas,
    id: NodeId,
}

impl Generic {
    /// The map whose elements are a formula of their position.
    pub fn tabulating(element: impl FnOnce(&Formulas) -> Term<'_>) -> Self {
        let nest = Formulas::default();
        let result = element(&nest).id;
        Self::map(nest.0.into_inner().yielding(result))
    }

    /// For each element, steps some accumulators through the loops `reduce`, and keeps the first.
    pub fn iterating<const N: usize>(
        reduce: &[usize],
        starts: [(DType, Scalar); N],
        step: impl for<'n> FnOnce(&'n Formulas, [Term<'n>; N]) -> [Term<'n>; N],
    ) -> Self {
        let mut init = Body::default();
        init.yields = starts.map(|(dtype, start)| init.constant(dtype, start.cast(dtype))).into();
        let nest = Formulas::default();
        let so_far = std::array::from_fn(|index| nest.push(starts[index].0, Expr::Accumulator(index)));
        let yields = step(&nest, so_far).map(|term| term.id).into();
        Self { reduce: reduce.to_vec(), init, body: Body { yields, ..nest.0.into_inner() } }
    }

    /// The type of the first result.
    pub fn dtype(&self) -> DType {
        self.body.dtype(self.body.yields[0])
    }
}

/// Where to read an operand that is broadcast to `shape`, given the loop that runs along each axis of that.
pub fn broadcast_read(operand: &Value, shape: &[usize], loop_of: impl Fn(usize) -> usize) -> Vec<Affine> {
    let along =
        |(&extent, axis)| if extent == shape[axis] { Affine::of_loop(loop_of(axis)) } else { Affine::constant(0) };
    operand.shape().iter().zip(shape.len() - operand.rank()..).map(along).collect()
}

/// Appends a formula of some of a body's values to it.
pub fn append_formula<const N: usize>(
    body: &mut Body,
    operands: [NodeId; N],
    formula: impl for<'n> FnOnce([Term<'n>; N]) -> Term<'n>,
) -> NodeId {
    let nest = Formulas(std::mem::take(body).into());
    let result = formula(operands.map(|id| Term { nest: &nest, id })).id;
    *body = nest.0.into_inner();
    result
}

impl Formulas {
    pub fn read(&self, value: &Value, at: Vec<Affine>, outside: Option<Scalar>) -> Term<'_> {
        let outside = outside.map(|outside| outside.cast(value.dtype()));
        self.push(value.dtype(), Expr::Read { tensor: value.name.clone(), at, outside })
    }

    /// The element of `value`, broadcast to `shape`, at the position of the outer loops.
    pub fn broadcast(&self, value: &Value, shape: &[usize]) -> Term<'_> {
        self.read(value, broadcast_read(value, shape, |axis| axis), None)
    }

    /// The element at computed coordinates, each clamped into its axis.
    pub fn look_up<'n>(&'n self, value: &Value, at: &[Term<'n>]) -> Term<'n> {
        self.push(value.dtype(), Expr::Lookup { tensor: value.name.clone(), at: at.iter().map(|it| it.id).collect() })
    }

    /// The element of `value` whose coordinates are the positions of these loops.
    pub fn along(&self, value: &Value, loops: &[usize]) -> Term<'_> {
        self.read(value, loops.iter().copied().map(Affine::of_loop).collect(), None)
    }

    pub fn constant(&self, dtype: DType, value: Scalar) -> Term<'_> {
        self.push(dtype, Expr::Const(value))
    }

    pub fn index(&self, of_loop: usize) -> Term<'_> {
        self.push(DType::I64, Expr::Index(of_loop))
    }

    fn push(&self, dtype: DType, expr: Expr) -> Term<'_> {
        self.append(|body| body.push(dtype, expr))
    }

    fn append(&self, node: impl FnOnce(&mut Body) -> NodeId) -> Term<'_> {
        Term { nest: self, id: node(&mut self.0.borrow_mut()) }
    }
}

/// A term, or a number that takes the type of the term beside it.
pub trait Operand<'n>: Copy {
    fn beside(self, other: Term<'n>) -> Term<'n>;
}

impl<'n> Operand<'n> for Term<'n> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'n> Operand<'n> for f64 {
    fn beside(self, other: Term<'n>) -> Term<'n> {
        other.nest.constant(other.dtype(), Scalar::Float(self).cast(other.dtype()))
    }
}

impl<'n> Term<'n> {
    pub fn dtype(self) -> DType {
        self.nest.0.borrow().dtype(self.id)
    }

    /// A constant of this term's type.
    pub fn number(self, value: f64) -> Self {
        value.beside(self)
    }

    /// As [`Self::number`], for an integer that a float could not hold.
    pub fn integer(self, value: i64) -> Self {
        self.nest.constant(self.dtype(), Scalar::Int(value).cast(self.dtype()))
    }

    pub fn cast(self, dtype: DType) -> Self {
        self.nest.append(|body| body.cast(dtype, self.id))
    }

    /// The same bits as another type.
    pub fn bitcast(self, dtype: DType) -> Self {
        self.nest.push(dtype, Expr::Bitcast(self.id))
    }

    /// The entry of a list at this position.
    pub fn look_up(self, table: &Value) -> Self {
        self.nest.look_up(table, &[self])
    }

    /// An integer times a multiplier, rounded twice, as an i64.
    pub fn rescaled(self, multiplier: Multiplier) -> Self {
        let terms = multiplier.terms(true).map(|term| self.nest.constant(DType::I64, Scalar::Int(term)).id);
        self.nest.append(|body| body.rescaled(self.id, terms))
    }

    /// The u8 that is 128 more than this i8.
    pub fn unsigned(self) -> Self {
        self.nest.append(|body| passes::unsigned(body, self.id))
    }

    pub fn unary(self, op: Unary) -> Self {
        self.nest.append(|body| body.unary(op, self.id))
    }

    pub fn binary(self, op: Binary, rhs: impl Operand<'n>) -> Self {
        let rhs = rhs.beside(self).id;
        self.nest.append(|body| body.binary(op, self.id, rhs))
    }

    pub fn is(self, op: Comparison, rhs: impl Operand<'n>) -> Self {
        let rhs = rhs.beside(self).id;
        self.nest.append(|body| body.compare(op, self.id, rhs))
    }

    /// `then` where this condition holds.
    pub fn select(self, then: Self, otherwise: impl Operand<'n>) -> Self {
        let otherwise = otherwise.beside(then).id;
        self.nest.append(|body| body.select(self.id, then.id, otherwise))
    }

    pub fn min(self, rhs: impl Operand<'n>) -> Self {
        self.binary(Binary::Min, rhs)
    }

    pub fn max(self, rhs: impl Operand<'n>) -> Self {
        self.binary(Binary::Max, rhs)
    }

    pub fn abs(self) -> Self {
        self.unary(Unary::Abs)
    }

    pub fn sqrt(self) -> Self {
        self.unary(Unary::Sqrt)
    }

    pub fn exp(self) -> Self {
        self.unary(Unary::Exp)
    }

    pub fn ln(self) -> Self {
        self.unary(Unary::Log)
    }

    pub fn tanh(self) -> Self {
        self.unary(Unary::Tanh)
    }

    pub fn recip(self) -> Self {
        self.number(1.0) / self
    }
}

impl ops::Neg for Term<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.unary(Unary::Neg)
    }
}

macro_rules! infix {
    ($($symbol:ident $method:ident $op:ident),*) => {$(
        impl<'n, Rhs: Operand<'n>> ops::$symbol<Rhs> for Term<'n> {
            type Output = Self;

            fn $method(self, rhs: Rhs) -> Self {
                self.binary(Binary::$op, rhs)
            }
        }
    )*};
}

infix!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);
infix!(Shl shl Shl, Shr shr Shr);
