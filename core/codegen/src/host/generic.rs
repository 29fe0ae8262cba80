//! Generic loop nests on the CPU.

use super::Dense;
use super::lanes::{self, Lanes};
use super::quantise::Quantisation;
use crate::LayerBuilder;
use crate::ir::{Builder, Compute, Index, Value};
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, Node, NodeId, Unary};
use merlin_buffer::{DType, Scalar};
use std::collections::{BTreeSet, HashMap};

/// Enough independent elements to hide a float's latency, and few enough to stay in registers.
const INTERLEAVED: usize = 8;
/// A longer body would spill registers, and crowd the instruction cache.
const MOST_NODES_TO_INTERLEAVE: usize = 32;

pub(super) fn compile<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &'a Generic) {
    let mut tensors = HashMap::new();
    for name in op.operands() {
        tensors.entry(name).or_insert_with(|| Dense::operand(layer, name));
    }
    let result = Dense::result(layer);
    let merged = |extents: &[usize], first: usize| {
        lanes::merge_loops(extents, |outer, inner, extent| {
            let mut nodes = op.init.nodes.iter().chain(&op.body.nodes);
            nodes.all(|node| is_contiguous(&node.expr, &tensors, [first + outer, first + inner], extent))
        })
    };
    let (parallel, reduce) = (merged(&result.shape, 0), merged(&op.reduce, result.shape.len()));
    let nest = Evaluator { op, tensors: &tensors, reduce: &reduce };
    lanes::nest(&mut layer.code, &parallel, width(op, &parallel), &|code, lanes| {
        for (at, element) in lanes.iter().zip(nest.elements(code, lanes)) {
            code.write(&result, at, element);
        }
    });
}

/// Whether `expr` cannot tell one step of the outer loop from `extent` steps of the inner.
fn is_contiguous(expr: &Expr, tensors: &HashMap<&str, Dense>, loops: [usize; 2], extent: usize) -> bool {
    match expr {
        Expr::Index(axis) => !loops.contains(axis),
        Expr::Read { at, outside: Some(_), .. } => {
            !at.iter().flat_map(|affine| &affine.terms).any(|(axis, _)| loops.contains(axis))
        }
        Expr::Read { tensor, at, outside: None } => {
            let [outer, inner] = loops.map(|axis| {
                at.iter().zip(&tensors[tensor.as_str()].shape).fold(0, |stride, (affine, &size)| {
                    let terms = affine.terms.iter().filter(|term| term.0 == axis);
                    stride * size as i64 + terms.map(|term| term.1).sum::<i64>()
                })
            });
            outer == inner * extent as i64
        }
        _ => true,
    }
}

/// How many elements to compute together.
fn width(op: &Generic, parallel: &[usize]) -> usize {
    use Unary::*;
    let is_long = |node: &Node| {
        matches!(node.expr, Expr::Unary(Exp | Log | Tanh | Erf | Sin | Cos, _) | Expr::Binary(Binary::Pow, ..))
            || node.dtype == DType::F16
    };
    let nodes = || op.init.nodes.iter().chain(&op.body.nodes);
    if nodes().count() > MOST_NODES_TO_INTERLEAVE || nodes().any(is_long) {
        return 1;
    }
    // A reduction across rows fetches each line again for every group of lanes, so it takes a wider one.
    let most = if op.reduce.is_empty() { INTERLEAVED } else { 2 * INTERLEAVED / op.init.yields.len() };
    // Each lane adds cold code, and saves a smaller share of the stalls than the one before.
    let work = parallel.iter().chain(&op.reduce).fold(1, |work: usize, &extent| work.saturating_mul(extent));
    most.min((work / 2).isqrt()).max(1)
}

struct Evaluator<'a> {
    op: &'a Generic,
    tensors: &'a HashMap<&'a str, Dense>,
    reduce: &'a [usize],
}

/// One element in the making.
struct Lane {
    loops: Vec<Index>,
    accumulators: Vec<Value>,
    /// Of the body's nodes so far.
    values: HashMap<NodeId, Value>,
}

impl Evaluator<'_> {
    fn elements(&self, code: &mut Builder, at: &Lanes) -> Vec<Value> {
        let lane = |at: &Vec<Index>| Lane { loops: at.clone(), accumulators: Vec::new(), values: HashMap::new() };
        let (op, mut lanes) = (self.op, at.iter().map(lane).collect::<Vec<_>>());
        if op.reduce.is_empty() {
            self.run(code, &op.body, &mut lanes);
            return lanes.iter().map(|lane| lane.values[&op.body.yields[0]]).collect();
        }
        self.run(code, &op.init, &mut lanes);
        for lane in &mut lanes {
            lane.accumulators = op.init.yields.iter().map(|node| code.variable(lane.values[node])).collect();
        }
        let step = |code: &mut Builder, inner: &[Index]| {
            let within = |lane: &Lane| Lane {
                loops: [&lane.loops, inner].concat(),
                accumulators: lane.accumulators.clone(),
                values: HashMap::new(),
            };
            let mut lanes: Vec<_> = lanes.iter().map(within).collect();
            self.run(code, &op.body, &mut lanes);
            for lane in &lanes {
                for (&accumulator, next) in lane.accumulators.iter().zip(&op.body.yields) {
                    code.assign(accumulator, lane.values[next]);
                }
            }
        };
        lanes::nest(code, self.reduce, 1, &|code, inner| step(code, &inner[0]));
        lanes.iter().map(|lane| lane.accumulators[0]).collect()
    }

    /// Takes the lanes through the body node by node, so that their latencies overlap.
    fn run(&self, code: &mut Builder, body: &Body, lanes: &mut [Lane]) {
        let (needed, groups) = (needed_nodes(body), lanes.len().div_ceil(INTERLEAVED));
        for lanes in lanes.chunks_mut(lanes.len().div_ceil(groups)) {
            for (node, quantisation) in &needed {
                let values = match quantisation {
                    Some(steps) => steps.compile(code, lanes.iter().map(|lane| lane.values[&steps.x]).collect()),
                    None => lanes.iter().map(|lane| self.evaluate(code, body, &body.nodes[node.0], lane)).collect(),
                };
                for (lane, value) in lanes.iter_mut().zip(values) {
                    lane.values.insert(*node, value);
                }
            }
        }
    }

    fn evaluate(&self, code: &mut Builder, body: &Body, node: &Node, lane: &Lane) -> Value {
        let of = |node: &NodeId| lane.values[node];
        match &node.expr {
            Expr::Const(value) => code.constant(node.dtype, *value),
            Expr::Index(axis) => code.define(DType::I64, Compute::Index(lane.loops[*axis].clone())),
            // A copy, because the accumulators are assigned one after another.
            Expr::Accumulator(number) => code.variable(lane.accumulators[*number]),
            Expr::Read { tensor, at, outside } => read(code, &self.tensors[tensor.as_str()], &lane.loops, at, *outside),
            Expr::Lookup { tensor, at } => {
                let tensor = &self.tensors[tensor.as_str()];
                let clamped = |(node, &extent): (_, &usize)| code.index_of(of(node)).clamp(0, extent - 1);
                let at: Vec<_> = at.iter().zip(&tensor.shape).map(clamped).collect();
                code.read(tensor, &at)
            }
            Expr::Unary(op, x) => code.unary(*op, node.dtype, of(x)),
            Expr::Binary(op, lhs, rhs) => code.binary(*op, node.dtype, of(lhs), of(rhs)),
            Expr::Compare(op, lhs, rhs) => code.compare(*op, of(lhs), of(rhs)),
            Expr::Select { condition, then, otherwise } => code.select(of(condition), of(then), of(otherwise)),
            Expr::Cast(x) => code.cast(node.dtype, of(x)),
            Expr::Bitcast(x) => code.bitcast(body.dtype(*x), node.dtype, of(x)),
        }
    }
}

/// The nodes to compute, in order. A quantisation stands for several, which clang would not all drop by itself.
pub fn needed_nodes(body: &Body) -> Vec<(NodeId, Option<Quantisation>)> {
    let (mut pending, mut needed) = (body.yields.iter().map(|node| node.0).collect::<BTreeSet<_>>(), Vec::new());
    while let Some(number) = pending.pop_last() {
        let quantisation = Quantisation::ending_in(body, NodeId(number));
        match &quantisation {
            Some(quantisation) => pending.extend([quantisation.x.0]),
            None => pending.extend(body.nodes[number].expr.arguments().iter().map(|node| node.0)),
        }
        needed.push((NodeId(number), quantisation));
    }
    needed.reverse();
    needed
}

fn read(code: &mut Builder, tensor: &Dense, loops: &[Index], at: &[Affine], outside: Option<Scalar>) -> Value {
    let coordinate = |affine: &Affine| {
        let terms = affine.terms.iter().map(|&(axis, coefficient)| &loops[axis] * coefficient);
        terms.fold(Index::from(0), |sum, term| sum + term) + affine.offset
    };
    let at: Vec<_> = at.iter().map(coordinate).collect();
    let Some(outside) = outside else { return code.read(tensor, &at) };
    let inside = at.iter().zip(&tensor.shape).fold(Index::from(true), |all, (x, &extent)| all.and(x.within(extent)));
    let outside = code.constant(tensor.dtype, outside);
    let value = code.variable(outside);
    code.when(inside, |code| {
        let element = code.read(tensor, &at);
        code.assign(value, element);
    });
    value
}
