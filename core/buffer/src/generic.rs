//! The generic loop nest: each element of the result as a scalar function of its coordinates.

use crate::{DType, Scalar};

/// Loops run over the axes of `dst`, then over `reduce`, outermost first.
///
/// Without a reduction, `init` is empty and `body` yields the element. With one, `init` yields the
/// starting values of some accumulators, `body` yields their next values, and the element is the
/// final value of the first. A command's [further results](crate::Command::further) take the later ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Generic {
    pub reduce: Vec<usize>,
    pub init: Body,
    pub body: Body,
}

impl Generic {
    /// A nest with no reduction.
    pub fn map(body: Body) -> Self {
        Self { body, ..Self::default() }
    }

    /// The tensors that the nest reads, repeats included.
    pub fn operands(&self) -> impl Iterator<Item = &str> {
        self.init.nodes.iter().chain(&self.body.nodes).filter_map(|node| match &node.expr {
            Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } => Some(tensor.as_str()),
            _ => None,
        })
    }

    /// Whether it is a matrix product or a convolution for a result of this shape, whatever its order, start and types:
    /// a sum of products of two elements, of which one serves several results.
    pub fn is_product(&self, shape: &[usize]) -> bool {
        let expr = |mut node: NodeId| loop {
            match &self.body.nodes[node.0].expr {
                Expr::Cast(operand) => node = *operand,
                expr => break expr,
            }
        };
        let operands = |of: &Expr, wanted: Binary| match *of {
            Expr::Binary(op, a, b) if op == wanted => Some([expr(a), expr(b)]),
            _ => None,
        };
        let is_shared = |at: &[Affine]| {
            let follows = |axis: usize| at.iter().flat_map(|it| &it.terms).any(|term| term.0 == axis);
            (0..shape.len()).any(|axis| shape[axis] > 1 && !follows(axis))
        };
        let total = self.body.yields.first().and_then(|&total| operands(expr(total), Binary::Add));
        let (Some([Expr::Accumulator(0), term]) | Some([term, Expr::Accumulator(0)])) = total else { return false };
        let Some([Expr::Read { at: a, .. }, Expr::Read { at: b, .. }]) = operands(term, Binary::Mul) else {
            return false;
        };
        let is_summed = |at: &[Affine]| at.iter().flat_map(|it| &it.terms).any(|term| term.0 >= shape.len());
        is_summed(a) && is_summed(b) && (is_shared(a) || is_shared(b))
    }
}

/// Straight-line scalar code. A node refers only to earlier ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body {
    pub nodes: Vec<Node>,
    pub yields: Vec<NodeId>,
}

/// The position of a node in its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub usize);

/// A value and its type. Integer results wrap to the type; float results round to it, ties to even.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub dtype: DType,
    pub expr: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Const(Scalar),
    /// The position of a loop, as an i64.
    Index(usize),
    /// The current value of an accumulator.
    Accumulator(usize),
    /// An element at one coordinate for each axis. They may leave the tensor only if `outside` gives
    /// the value to read there.
    Read {
        tensor: String,
        at: Vec<Affine>,
        outside: Option<Scalar>,
    },
    /// An element at computed integer coordinates, each clamped into its axis.
    Lookup {
        tensor: String,
        at: Vec<NodeId>,
    },
    Unary(Unary, NodeId),
    Binary(Binary, NodeId, NodeId),
    /// An i1. With a NaN, only `Ne` holds.
    Compare(Comparison, NodeId, NodeId),
    Select {
        condition: NodeId,
        then: NodeId,
        otherwise: NodeId,
    },
    /// Converts to the node's type. An integer wraps (so to i1 it keeps its lowest bit) or rounds.
    /// A float rounds, or is truncated towards zero and saturates, with NaN giving 0.
    Cast(NodeId),
    /// The same bits as another type of the same size.
    Bitcast(NodeId),
}

impl Expr {
    /// The nodes that this one is computed from.
    pub fn arguments(&self) -> Vec<NodeId> {
        match self {
            // A read has none, and its name is dear to copy.
            Self::Read { .. } => Vec::new(),
            _ => self.clone().arguments_mut().into_iter().map(|argument| *argument).collect(),
        }
    }

    pub fn arguments_mut(&mut self) -> Vec<&mut NodeId> {
        match self {
            Self::Const(_) | Self::Index(_) | Self::Accumulator(_) | Self::Read { .. } => Vec::new(),
            Self::Lookup { at, .. } => at.iter_mut().collect(),
            Self::Unary(_, operand) | Self::Cast(operand) | Self::Bitcast(operand) => vec![operand],
            Self::Binary(_, lhs, rhs) | Self::Compare(_, lhs, rhs) => vec![lhs, rhs],
            Self::Select { condition, then, otherwise } => vec![condition, then, otherwise],
        }
    }
}

/// `offset + sum of coefficient * position` over the listed loops.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    /// Pairs of a loop and its coefficient.
    pub terms: Vec<(usize, i64)>,
    pub offset: i64,
}

impl Affine {
    pub fn of_loop(index: usize) -> Self {
        Self { terms: vec![(index, 1)], offset: 0 }
    }

    pub fn constant(offset: i64) -> Self {
        Self { terms: Vec::new(), offset }
    }

    /// The coordinates that follow the first `rank` loops in order.
    pub fn identity(rank: usize) -> Vec<Self> {
        (0..rank).map(Self::of_loop).collect()
    }

    /// The least and greatest value over loops of these extents.
    pub fn bounds(&self, extents: &[usize]) -> (i64, i64) {
        self.terms.iter().fold((self.offset, self.offset), |(low, high), &(index, coefficient)| {
            let reach = coefficient.saturating_mul(extents[index] as i64 - 1);
            (low.saturating_add(reach.min(0)), high.saturating_add(reach.max(0)))
        })
    }
}

/// `Neg` and `Abs` take any number, `Not` flips the bits of an integer, and the rest take floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Abs,
    Not,
    Floor,
    Ceil,
    RoundEven,
    Sqrt,
    Exp,
    Log,
    Tanh,
    Erf,
    Sin,
    Cos,
}

/// Both operands have the node's type, whose signedness decides division, ordering and right shifts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Integers round towards zero, and dividing one by zero gives 0.
    Div,
    /// Integers only, with the sign of the dividend; by zero it gives 0.
    Rem,
    /// A NaN wins; of two equal values (zeros of either sign) the second is taken.
    Min,
    /// As `Min`.
    Max,
    And,
    Or,
    Xor,
    /// Shifts the 64-bit value by the low six bits of the amount, then wraps.
    Shl,
    /// As `Shl`.
    Shr,
    /// Floats only.
    Pow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Body {
    pub fn push(&mut self, dtype: DType, expr: Expr) -> NodeId {
        self.nodes.push(Node { dtype, expr });
        NodeId(self.nodes.len() - 1)
    }

    pub fn dtype(&self, node: NodeId) -> DType {
        self.nodes[node.0].dtype
    }

    pub fn constant(&mut self, dtype: DType, value: Scalar) -> NodeId {
        self.push(dtype, Expr::Const(value))
    }

    pub fn read(&mut self, dtype: DType, tensor: impl Into<String>, at: Vec<Affine>) -> NodeId {
        self.push(dtype, Expr::Read { tensor: tensor.into(), at, outside: None })
    }

    pub fn unary(&mut self, op: Unary, operand: NodeId) -> NodeId {
        self.push(self.dtype(operand), Expr::Unary(op, operand))
    }

    pub fn binary(&mut self, op: Binary, lhs: NodeId, rhs: NodeId) -> NodeId {
        self.push(self.dtype(lhs), Expr::Binary(op, lhs, rhs))
    }

    /// A binary operation whose second operand is a constant.
    pub fn with(&mut self, op: Binary, lhs: NodeId, constant: Scalar) -> NodeId {
        let constant = self.constant(self.dtype(lhs), constant.cast(self.dtype(lhs)));
        self.binary(op, lhs, constant)
    }

    pub fn compare(&mut self, op: Comparison, lhs: NodeId, rhs: NodeId) -> NodeId {
        self.push(DType::I1, Expr::Compare(op, lhs, rhs))
    }

    pub fn select(&mut self, condition: NodeId, then: NodeId, otherwise: NodeId) -> NodeId {
        self.push(self.dtype(then), Expr::Select { condition, then, otherwise })
    }

    pub fn cast(&mut self, dtype: DType, operand: NodeId) -> NodeId {
        if self.dtype(operand) == dtype { operand } else { self.push(dtype, Expr::Cast(operand)) }
    }

    /// Appends `from`, and returns what it yields. `replace` may supply a node's value instead.
    pub fn splice(&mut self, from: &Self, mut replace: impl FnMut(&mut Self, &Node) -> Option<NodeId>) -> Vec<NodeId> {
        let mut moved: Vec<NodeId> = Vec::with_capacity(from.nodes.len());
        for node in &from.nodes {
            let id = replace(self, node).unwrap_or_else(|| self.copy(node, &moved));
            moved.push(id);
        }
        from.yields.iter().map(|id| moved[id.0]).collect()
    }

    /// For each node, whether it is one of `values`, or one of those depends on it.
    pub fn needed_by(&self, values: &[NodeId]) -> Vec<bool> {
        let (mut is_needed, mut pending) = (vec![false; self.nodes.len()], values.to_vec());
        while let Some(NodeId(node)) = pending.pop() {
            if !std::mem::replace(&mut is_needed[node], true) {
                pending.extend(self.nodes[node].expr.arguments());
            }
        }
        is_needed
    }

    /// A body that yields `values`, with only the nodes that they need.
    pub fn pruned(&self, values: &[NodeId]) -> Self {
        let (mut body, mut moved) = (Self::default(), Vec::with_capacity(self.nodes.len()));
        for (node, is_needed) in self.nodes.iter().zip(self.needed_by(values)) {
            // Only unneeded nodes refer to an unneeded one.
            let id = if is_needed { body.copy(node, &moved) } else { NodeId(0) };
            moved.push(id);
        }
        Self { yields: values.iter().map(|id| moved[id.0]).collect(), ..body }
    }

    fn copy(&mut self, node: &Node, moved: &[NodeId]) -> NodeId {
        let mut expr = node.expr.clone();
        expr.arguments_mut().into_iter().for_each(|argument| *argument = moved[argument.0]);
        self.push(node.dtype, expr)
    }

    /// Ends a body that yields one value.
    pub fn yielding(mut self, value: NodeId) -> Self {
        self.yields = vec![value];
        self
    }
}
