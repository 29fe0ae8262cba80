//! A loop nest with its addresses made linear and its contiguous loops merged.

use super::bounds::{self, Bounds};
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, Node, NodeId, Unary};
use merlin_buffer::{DType, Scalar, TensorType};
use merlin_codegen::Decline;
use merlin_codegen::host::{Quantisation, merge_loops, needed_nodes};
use merlin_codegen::ir::{Address, Index};
use std::collections::HashMap;

pub struct LinearNest {
    /// Of the parallel loops, then of the reduction's. One that was merged into another is 1.
    pub extents: Vec<usize>,
    /// How many loops are parallel.
    pub rank: usize,
    pub dtype: DType,
    /// In bytes.
    pub result: Linear,
    pub init: Block,
    pub body: Block,
    pub fold: Option<Fold>,
}

/// A reduction `total = op(total, term)` that the vector unit has an instruction for.
pub struct Fold {
    pub op: Binary,
    pub term: Block,
}

/// A body, and what is known of it.
pub struct Block {
    pub code: Body,
    pub needed: Vec<(NodeId, Option<Quantisation>)>,
    pub bounds: Vec<Option<Bounds>>,
    pub accesses: HashMap<NodeId, Access>,
}

/// A read or a lookup.
pub struct Access {
    pub tensor: String,
    /// In bytes, apart from the computed coordinates.
    pub position: Linear,
    /// The coordinates that may leave the tensor, each with the extent of its axis.
    pub guards: Vec<(Linear, usize)>,
    pub outside: Option<Scalar>,
    pub computed: Vec<Coordinate>,
    pub bytes: usize,
}

pub struct Coordinate {
    pub node: NodeId,
    pub extent: usize,
    /// In bytes.
    pub stride: usize,
}

/// `offset`, plus a step for each trip of each loop.
pub struct Linear {
    pub steps: Vec<i64>,
    offset: i64,
}

/// Where a nest's tensors are.
pub struct Memory<'a> {
    pub operands: HashMap<&'a str, Address>,
    pub result: Address,
}

type Types<'a> = &'a dyn Fn(&str) -> TensorType;

impl LinearNest {
    pub fn new(op: &Generic, result: &TensorType, types: Types) -> Result<Self, Decline> {
        let (rank, loops) = (result.shape.len(), [&result.shape[..], &op.reduce].concat());
        let [init, body] = [&op.init, &op.body].map(|body| Block::new(body.clone(), &loops, types));
        if init.approximates_doubles() || body.approximates_doubles() {
            return Err(Decline::cannot("vector maths rounds to f32 at most, not f64"));
        }
        let position = Linear::sum(Affine::identity(rank).iter().zip(strides(result)), &loops);
        let merged = |first: usize, extents: &[usize]| {
            merge_loops(extents, |outer, inner, extent| {
                let pair = [first + outer, first + inner];
                position.is_contiguous(pair, extent) && [&init, &body].iter().all(|it| it.is_contiguous(pair, extent))
            })
        };
        let extents = [merged(0, &result.shape), merged(rank, &op.reduce)].concat();
        let fold = Fold::of(&op.body, &init, &loops, types);
        Ok(Self { extents, rank, dtype: result.dtype, result: position, init, body, fold })
    }

    /// Those that it reads, repeats included.
    pub fn tensors(&self) -> impl Iterator<Item = &str> {
        self.init.accesses.values().chain(self.body.accesses.values()).map(|access| access.tensor.as_str())
    }
}

impl Fold {
    fn of(body: &Body, init: &Block, loops: &[usize], types: Types) -> Option<Self> {
        use Binary::*;
        let &[start] = &init.code.yields[..] else { return None };
        let Node { dtype, expr: Expr::Binary(op, lhs, rhs) } = body.nodes[body.yields[0].0] else { return None };
        let is_total = |node: NodeId| body.nodes[node.0].expr == Expr::Accumulator(0);
        let term = [(lhs, rhs), (rhs, lhs)].into_iter().find(|pair| is_total(pair.0))?.1;
        let term = Block::new(body.clone().yielding(term), loops, types);
        let has_instruction = match op {
            Add => !matches!(dtype, DType::F16 | DType::Bf16),
            // The instruction would drop a NaN.
            Min | Max => init.bounds[start.0].is_some(),
            _ => matches!(op, And | Or | Xor),
        };
        (has_instruction && !term.needed.iter().any(|step| is_total(step.0))).then_some(Self { op, term })
    }
}

impl Block {
    fn new(mut code: Body, loops: &[usize], types: Types) -> Self {
        let mut accesses = HashMap::new();
        for number in 0..code.nodes.len() {
            let Some(access) = Access::of(&code, NodeId(number), loops, types) else { continue };
            if let Expr::Lookup { at, .. } = &mut code.nodes[number].expr {
                *at = access.computed.iter().map(|coordinate| coordinate.node).collect();
            }
            accesses.insert(NodeId(number), access);
        }
        let needed = needed_nodes(&code);
        let accesses = needed.iter().filter_map(|step| accesses.remove_entry(&step.0)).collect();
        Self { bounds: bounds::of_nodes(&code, loops), code, needed, accesses }
    }

    /// Whether it may record a doubt.
    pub fn approximates(&self) -> bool {
        self.nodes().any(|node| self.is_approximated(node))
    }

    fn is_approximated(&self, node: &Node) -> bool {
        use Unary::*;
        match node.expr {
            // Squaring an f64 more than once rounds more than once.
            Expr::Binary(Binary::Pow, _, power) => self.bounds[power.0]
                .and_then(Bounds::small_power)
                .is_none_or(|power| power > 2 && node.dtype == DType::F64),
            _ => matches!(node.expr, Expr::Unary(Exp | Log | Tanh | Erf | Sin | Cos, _)),
        }
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.needed.iter().map(|step| &self.code.nodes[step.0.0])
    }

    fn approximates_doubles(&self) -> bool {
        self.code.nodes.iter().any(|node| node.dtype == DType::F64 && self.is_approximated(node))
    }

    /// Whether nothing tells one step of the outer loop from `extent` steps of the inner.
    fn is_contiguous(&self, loops: [usize; 2], extent: usize) -> bool {
        let mut linears = self.accesses.values().flat_map(|it| it.guards.iter().map(|it| &it.0).chain([&it.position]));
        linears.all(|linear| linear.is_contiguous(loops, extent))
            && !self.nodes().any(|node| matches!(node.expr, Expr::Index(axis) if loops.contains(&axis)))
    }
}

impl Access {
    fn of(body: &Body, node: NodeId, loops: &[usize], types: Types) -> Option<Self> {
        let expr = &body.nodes[node.0].expr;
        let (Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. }) = expr else { return None };
        let (ty, mut computed) = (types(tensor), Vec::new());
        let (at, outside) = match expr {
            Expr::Read { at, outside, .. } => (at.clone(), *outside),
            Expr::Lookup { at, .. } => {
                let axes = at.iter().zip(&ty.shape).zip(strides(&ty));
                let affine = axes.map(|((&node, &extent), stride)| match body.nodes[node.0].expr {
                    // So that the rows of an embedding are read whole.
                    Expr::Index(axis) if loops[axis] <= extent => Affine::of_loop(axis),
                    _ => {
                        computed.push(Coordinate { node, extent, stride });
                        Affine::constant(0)
                    }
                });
                (affine.collect(), None)
            }
            _ => return None,
        };
        let guards = at.iter().zip(&ty.shape).filter_map(|(affine, &extent)| {
            let (low, high) = affine.bounds(loops);
            (low < 0 || high >= extent as i64).then(|| (Linear::sum([(affine, 1)], loops), extent))
        });
        let (position, guards) = (Linear::sum(at.iter().zip(strides(&ty)), loops), guards.collect());
        Some(Self { tensor: tensor.clone(), position, guards, outside, computed, bytes: ty.bytes() })
    }
}

impl Linear {
    fn sum<'a>(terms: impl IntoIterator<Item = (&'a Affine, usize)>, loops: &[usize]) -> Self {
        let mut sum = Self { steps: vec![0; loops.len()], offset: 0 };
        for (affine, weight) in terms {
            // Only the address of padding can overflow, and that is never read.
            let add = |total: &mut i64, number: i64| *total = total.wrapping_add(number.wrapping_mul(weight as i64));
            affine.terms.iter().for_each(|&(axis, coefficient)| add(&mut sum.steps[axis], coefficient));
            add(&mut sum.offset, affine.offset);
        }
        sum
    }

    pub fn at(&self, loops: &[Index]) -> Index {
        loops.iter().zip(&self.steps).fold(Index::from(0), |sum, (position, &step)| sum + position * step) + self.offset
    }

    fn is_contiguous(&self, [outer, inner]: [usize; 2], extent: usize) -> bool {
        Some(self.steps[outer]) == self.steps[inner].checked_mul(extent as i64)
    }
}

/// In bytes.
fn strides(ty: &TensorType) -> impl Iterator<Item = usize> {
    ty.strides().into_iter().map(|stride| stride * ty.dtype.size())
}
