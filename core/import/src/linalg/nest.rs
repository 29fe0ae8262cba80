//! Emits the scalar code of a loop nest, folding constants and noting which values are affine in the loops.

use crate::builder::{Term, Value, append_formula};
use merlin_buffer::checks::Rule;
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, NodeId, Unary};
use merlin_buffer::reference::scalar;
use merlin_buffer::{DType, Scalar};

pub struct Nest {
    loops: Vec<usize>,
    body: Body,
    /// For each node, its affine form if it has one.
    forms: Vec<Option<Affine>>,
    /// The values that must keep a rule in every iteration.
    requirements: Vec<(NodeId, Rule)>,
}

impl Nest {
    /// A nest over loops of these extents, and the position of each.
    pub fn new(loops: &[usize]) -> (Self, Vec<NodeId>) {
        let mut nest =
            Self { loops: loops.to_vec(), body: Body::default(), forms: Vec::new(), requirements: Vec::new() };
        let positions = (0..loops.len()).map(|index| nest.push(DType::I64, Expr::Index(index))).collect();
        (nest, positions)
    }

    pub fn push(&mut self, dtype: DType, expr: Expr) -> NodeId {
        let expr = self.fold(dtype, &expr).map_or(expr, Expr::Const);
        self.forms.push(if dtype == DType::I64 { self.affine(&expr) } else { None });
        self.body.push(dtype, expr)
    }

    pub fn formula<const N: usize>(
        &mut self,
        operands: [NodeId; N],
        formula: impl for<'n> FnOnce([Term<'n>; N]) -> Term<'n>,
    ) -> NodeId {
        let result = append_formula(&mut self.body, operands, formula);
        // Pushing the new nodes again folds them, and each keeps its number.
        for node in self.body.nodes.split_off(self.forms.len()) {
            self.push(node.dtype, node.expr);
        }
        result
    }

    pub fn dtype(&self, node: NodeId) -> DType {
        self.body.dtype(node)
    }

    pub fn known(&self, node: NodeId) -> Option<Scalar> {
        if let Expr::Const(value) = self.body.nodes[node.0].expr { Some(value) } else { None }
    }

    pub fn form(&self, node: NodeId) -> Option<&Affine> {
        self.forms[node.0].as_ref()
    }

    /// Whether an affine coordinate stays within an extent; `None` for any other.
    pub fn stays_within(&self, node: NodeId, extent: usize) -> Option<bool> {
        self.form(node).map(|form| form.bounds(&self.loops)).map(|(low, high)| low >= 0 && high < extent as i64)
    }

    pub fn constant(&mut self, dtype: DType, value: Scalar) -> NodeId {
        self.push(dtype, Expr::Const(value.cast(dtype)))
    }

    pub fn index(&mut self, value: i64) -> NodeId {
        self.constant(DType::I64, Scalar::Int(value))
    }

    /// A whole number in the type of `other`.
    pub fn like(&mut self, other: NodeId, value: i64) -> NodeId {
        self.constant(self.dtype(other), Scalar::Int(value))
    }

    pub fn unary(&mut self, op: Unary, x: NodeId) -> NodeId {
        self.push(self.dtype(x), Expr::Unary(op, x))
    }

    pub fn binary(&mut self, op: Binary, lhs: NodeId, rhs: NodeId) -> NodeId {
        self.push(self.dtype(lhs), Expr::Binary(op, lhs, rhs))
    }

    pub fn binary_with(&mut self, op: Binary, lhs: NodeId, rhs: i64) -> NodeId {
        if matches!((op, rhs), (Binary::Mul | Binary::Div, 1)) {
            return lhs;
        }
        let rhs = self.like(lhs, rhs);
        self.binary(op, lhs, rhs)
    }

    pub fn compare(&mut self, op: Comparison, lhs: NodeId, rhs: NodeId) -> NodeId {
        self.push(DType::I1, Expr::Compare(op, lhs, rhs))
    }

    pub fn compare_with(&mut self, op: Comparison, lhs: NodeId, rhs: i64) -> NodeId {
        let rhs = self.like(lhs, rhs);
        self.compare(op, lhs, rhs)
    }

    /// Whether `0 <= x < extent`.
    pub fn is_within(&mut self, x: NodeId, extent: usize) -> NodeId {
        if self.stays_within(x, extent) == Some(true) {
            return self.all([]);
        }
        let bounds = [self.compare_with(Comparison::Ge, x, 0), self.compare_with(Comparison::Lt, x, extent as i64)];
        self.all(bounds)
    }

    pub fn all(&mut self, conditions: impl IntoIterator<Item = NodeId>) -> NodeId {
        let open: Vec<_> = conditions.into_iter().filter(|&node| self.known(node) != Some(Scalar::Int(1))).collect();
        let all = open.into_iter().reduce(|all, next| self.binary(Binary::And, all, next));
        all.unwrap_or_else(|| self.constant(DType::I1, Scalar::Int(1)))
    }

    pub fn select(&mut self, condition: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        match self.known(condition) {
            Some(Scalar::Int(0)) => otherwise,
            Some(_) => then,
            None => self.push(self.dtype(then), Expr::Select { condition, then, otherwise }),
        }
    }

    pub fn cast(&mut self, dtype: DType, x: NodeId) -> NodeId {
        if self.dtype(x) == dtype { x } else { self.push(dtype, Expr::Cast(x)) }
    }

    /// Notes that an integer must keep a rule wherever `guard` holds, unless it plainly does.
    pub fn require(&mut self, guard: NodeId, x: NodeId, rule: Rule) {
        let harmless = self.like(x, rule.example());
        let value = self.select(guard, x, harmless);
        let (low, high) = match (self.known(value), self.form(x)) {
            (Some(known), _) => (known.as_i64(), known.as_i64()),
            (None, Some(form)) if matches!(rule, Rule::IndexRange(_)) => form.bounds(&self.loops),
            _ => return self.requirements.push((value, rule)),
        };
        if !(rule.allows(low) && rule.allows(high)) {
            self.requirements.push((value, rule));
        }
    }

    pub fn take_requirements(&mut self) -> Vec<(NodeId, Rule)> {
        std::mem::take(&mut self.requirements)
    }

    /// Whether an integer keeps a rule.
    pub fn keeps(&mut self, x: NodeId, rule: &Rule) -> NodeId {
        match *rule {
            Rule::IndexRange([low, high]) => {
                let bounds = [self.compare_with(Comparison::Ge, x, low), self.compare_with(Comparison::Le, x, high)];
                self.all(bounds)
            }
            Rule::IfZero(_) => self.compare_with(Comparison::Ne, x, 0),
        }
    }

    /// An element. Outside the tensor, affine coordinates read `outside` or zero, and others the nearest element.
    pub fn read(&mut self, value: &Value, at: &[NodeId], outside: Option<Scalar>) -> NodeId {
        let (tensor, dtype) = (value.name.clone(), value.dtype());
        let is_inside = at.iter().zip(value.shape()).all(|(&x, &extent)| self.stays_within(x, extent) == Some(true));
        let outside = (!is_inside).then(|| outside.unwrap_or(Scalar::Int(0).cast(dtype)));
        match at.iter().map(|&x| self.form(x).cloned()).collect() {
            Some(at) => self.push(dtype, Expr::Read { tensor, at, outside }),
            None => self.push(dtype, Expr::Lookup { tensor, at: at.to_vec() }),
        }
    }

    /// The code that these values need, and no more.
    pub fn body(&self, yields: &[NodeId]) -> Body {
        self.body.pruned(yields)
    }

    pub fn map(&self, element: NodeId) -> Generic {
        Generic::map(self.body(&[element]))
    }

    /// For each node, whether these values depend on it.
    pub fn needed(&self, values: &[NodeId]) -> Vec<bool> {
        self.body.needed_by(values)
    }

    fn fold(&self, dtype: DType, expr: &Expr) -> Option<Scalar> {
        Some(match *expr {
            Expr::Unary(op, x) => scalar::unary(op, dtype, self.known(x)?),
            Expr::Binary(op, lhs, rhs) => scalar::binary(op, dtype, self.known(lhs)?, self.known(rhs)?),
            Expr::Compare(op, lhs, rhs) => Scalar::Int(scalar::compare(op, self.known(lhs)?, self.known(rhs)?).into()),
            Expr::Select { condition, then, otherwise } => {
                self.known(if self.known(condition)? == Scalar::Int(0) { otherwise } else { then })?
            }
            Expr::Cast(x) => self.known(x)?.cast(dtype),
            Expr::Bitcast(x) => scalar::bitcast(self.known(x)?, self.dtype(x), dtype),
            _ => return None,
        })
    }

    fn affine(&self, expr: &Expr) -> Option<Affine> {
        let zero = Affine::default();
        match *expr {
            Expr::Const(value) => Some(Affine::constant(value.as_i64())),
            Expr::Index(index) => Some(Affine::of_loop(index)),
            Expr::Binary(Binary::Add, lhs, rhs) => add_multiple(self.form(lhs)?, self.form(rhs)?, 1),
            Expr::Binary(Binary::Sub, lhs, rhs) => add_multiple(self.form(lhs)?, self.form(rhs)?, -1),
            Expr::Binary(Binary::Mul, lhs, rhs) => match self.known(lhs) {
                Some(factor) => add_multiple(&zero, self.form(rhs)?, factor.as_i64()),
                None => add_multiple(&zero, self.form(lhs)?, self.known(rhs)?.as_i64()),
            },
            _ => None,
        }
    }
}

/// `base + factor * other`, unless it overflows.
fn add_multiple(base: &Affine, other: &Affine, factor: i64) -> Option<Affine> {
    let mut sum =
        Affine { terms: base.terms.clone(), offset: base.offset.checked_add(other.offset.checked_mul(factor)?)? };
    for &(index, coefficient) in &other.terms {
        let coefficient = coefficient.checked_mul(factor)?;
        match sum.terms.iter_mut().find(|term| term.0 == index) {
            Some(term) => term.1 = term.1.checked_add(coefficient)?,
            None => sum.terms.push((index, coefficient)),
        }
    }
    sum.terms.retain(|term| term.1 != 0);
    Some(sum)
}
