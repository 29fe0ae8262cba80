//! A loop nest with its addresses made linear and its contiguous loops merged, for scalar and vector code alike.

mod bounds;
mod positions;

pub use bounds::{Bounds, of_nodes as bounds_of};
pub use positions::affine_nodes;
pub(crate) use positions::weighted;

use crate::host::{Quantisation, Tables, merge_loops};
use crate::ir::{Address, Index};
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, Node, NodeId};
use merlin_buffer::{DType, Scalar, TensorType};
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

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

/// A reduction `total = op(total, term)`, with the operands in either order.
pub struct Fold {
    pub op: Binary,
    pub term: Block,
}

/// A body, and what is known of it.
pub struct Block {
    pub code: Body,
    /// The nodes to compute, in order. A quantisation stands for several, which clang would not all drop by itself.
    pub needed: Vec<(NodeId, Option<Quantisation>)>,
    pub bounds: Vec<Option<Bounds>>,
    pub accesses: HashMap<NodeId, Access>,
    /// For each node, the loops that change it.
    pub(crate) follows: Vec<BTreeSet<usize>>,
    /// For each node, whether it depends on an accumulator.
    pub(crate) is_carried: Vec<bool>,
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
#[derive(Clone, PartialEq)]
pub struct Linear {
    pub steps: Vec<i64>,
    pub(crate) offset: i64,
}

/// Where a nest's tensors are.
pub struct Memory<'a> {
    pub operands: HashMap<&'a str, Address>,
    pub result: Address,
    pub tables: Tables,
}

type Types<'a> = &'a dyn Fn(&str) -> TensorType;

impl LinearNest {
    pub fn new(op: &Generic, result: &TensorType, types: Types) -> Self {
        Self::within(op, result, &Vec::from_iter(result.shape.iter().map(|&extent| 0..extent)), types)
    }

    /// The nest whose parallel loops, which start at zero, write only these ranges of the result.
    pub(crate) fn within(op: &Generic, result: &TensorType, ranges: &[Range<usize>], types: Types) -> Self {
        let (rank, loops) = (ranges.len(), Vec::from_iter(ranges.iter().map(Range::len).chain(op.reduce.clone())));
        let [init, body] = [&op.init, &op.body].map(|body| Block::new(body.clone(), &loops, types));
        let at =
            ranges.iter().enumerate().map(|(axis, it)| Affine { offset: it.start as i64, ..Affine::of_loop(axis) });
        let position = Linear::sum(at.collect::<Vec<_>>().iter().zip(strides(result)), &loops);
        let merged = |first: usize, extents: &[usize]| {
            merge_loops(extents, |outer, inner, extent| {
                let pair = [first + outer, first + inner];
                position.is_contiguous(pair, extent) && [&init, &body].iter().all(|it| it.is_contiguous(pair, extent))
            })
        };
        let extents = [merged(0, &loops[..rank]), merged(rank, &op.reduce)].concat();
        let fold = Fold::of(&op.body, &init, &loops, types);
        Self { extents, rank, dtype: result.dtype, result: position, init, body, fold }
    }

    /// Those that it reads, repeats included.
    pub fn tensors(&self) -> impl Iterator<Item = &str> {
        self.init.accesses.values().chain(self.body.accesses.values()).map(|access| access.tensor.as_str())
    }
}

impl Fold {
    fn of(body: &Body, init: &Block, loops: &[usize], types: Types) -> Option<Self> {
        let ([_], Expr::Binary(op, lhs, rhs)) = (&init.code.yields[..], &body.nodes[body.yields[0].0].expr) else {
            return None;
        };
        let is_total = |node: &NodeId| body.nodes[node.0].expr == Expr::Accumulator(0);
        let &term = [(lhs, rhs), (rhs, lhs)].into_iter().find(|pair| is_total(pair.0))?.1;
        let term = Block::new(body.clone().yielding(term), loops, types);
        (!term.is_carried[term.code.yields[0].0]).then_some(Self { op: *op, term })
    }
}

impl Block {
    fn new(mut code: Body, loops: &[usize], types: Types) -> Self {
        let (mut accesses, affine) = (HashMap::new(), affine_nodes(&code, loops));
        let (mut follows, mut is_carried) = (Vec::<BTreeSet<_>>::new(), Vec::new());
        for number in 0..code.nodes.len() {
            let (expr, mut own) = (&mut code.nodes[number].expr, BTreeSet::new());
            if let Some(access) = Access::of(expr, &affine, loops, types) {
                if let Expr::Lookup { at, .. } = expr {
                    *at = access.computed.iter().map(|coordinate| coordinate.node).collect();
                }
                own.extend((0..loops.len()).filter(|&axis| access.linears().any(|linear| linear.steps[axis] != 0)));
                accesses.insert(NodeId(number), access);
            }
            match *expr {
                Expr::Index(axis) => own.extend([axis]),
                Expr::Accumulator(_) => own.extend(0..loops.len()),
                _ => own.extend(expr.arguments().iter().flat_map(|argument| &follows[argument.0])),
            }
            follows.push(own);
            is_carried.push(matches!(expr, Expr::Accumulator(_)) || expr.arguments().iter().any(|it| is_carried[it.0]));
        }
        let bounds = bounds::of_nodes(&code, loops);
        let mut block = Self { bounds, code, needed: Vec::new(), accesses: HashMap::new(), follows, is_carried };
        let mut pending: BTreeSet<_> = block.code.yields.iter().map(|node| node.0).collect();
        while let Some(node) = pending.pop_last().map(NodeId) {
            let quantisation = Quantisation::ending_in(&block.code, &block.bounds, node);
            pending.extend(block.arguments(node, &quantisation).iter().map(|argument| argument.0));
            block.needed.push((node, quantisation));
            block.accesses.extend(accesses.remove_entry(&node));
        }
        block.needed.reverse();
        block
    }

    /// The needed nodes.
    pub fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.needed.iter().map(|step| &self.code.nodes[step.0.0])
    }

    /// What one of the needed nodes is computed from.
    pub(crate) fn arguments(&self, node: NodeId, quantisation: &Option<Quantisation>) -> Vec<NodeId> {
        match quantisation {
            Some(steps) => [steps.x].into_iter().chain(steps.offset).collect(),
            None => self.code.nodes[node.0].expr.arguments(),
        }
    }

    /// Whether all that uses the node rounds it to an integer as it is.
    pub(crate) fn is_only_quantised(&self, node: NodeId) -> bool {
        let mut users = self.needed.iter().filter(|(user, steps)| self.arguments(*user, steps).contains(&node));
        !self.code.yields.contains(&node)
            && users.all(|user| user.1.as_ref().is_some_and(|it| it.reciprocals.is_empty()))
    }

    /// Whether nothing tells one step of the outer loop from `extent` steps of the inner.
    fn is_contiguous(&self, loops: [usize; 2], extent: usize) -> bool {
        self.accesses.values().flat_map(Access::linears).all(|linear| linear.is_contiguous(loops, extent))
            && !self.nodes().any(|node| matches!(node.expr, Expr::Index(axis) if loops.contains(&axis)))
    }
}

impl Access {
    fn linears(&self) -> impl Iterator<Item = &Linear> {
        self.guards.iter().map(|guard| &guard.0).chain([&self.position])
    }

    fn of(expr: &Expr, affine: &[Option<Affine>], loops: &[usize], types: Types) -> Option<Self> {
        let (Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. }) = expr else { return None };
        let (ty, mut computed) = (types(tensor), Vec::new());
        let is_inside = |at: &Affine, extent: usize| at.bounds(loops).0 >= 0 && at.bounds(loops).1 < extent as i64;
        let (at, outside) = match expr {
            Expr::Read { at, outside, .. } => (at.clone(), *outside),
            Expr::Lookup { at, .. } => {
                let axes = at.iter().zip(&ty.shape).zip(strides(&ty));
                let affine = axes.map(|((&node, &extent), stride)| match &affine[node.0] {
                    // So that the rows of an embedding are read whole.
                    Some(at) if is_inside(at, extent) => at.clone(),
                    _ => {
                        computed.push(Coordinate { node, extent, stride });
                        Affine::constant(0)
                    }
                });
                (affine.collect(), None)
            }
            _ => return None,
        };
        let guards = at.iter().zip(&ty.shape).filter(|(at, extent)| !is_inside(at, **extent));
        let guards = guards.map(|(at, &extent)| (Linear::sum([(at, 1)], loops), extent));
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
