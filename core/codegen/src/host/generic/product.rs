//! A product of f32 matrices as a nest, whose tiles of sums stay in registers.
//!
//! An operand that few sums use, such as the cached keys of one decoding step, costs more to copy than to multiply. So
//! the nest reads it through the views, transposes, repeats and scalings that would make it. The constant weights of a
//! single row are stored as *panels* of a few columns, so that the nest reads them in order.

use crate::Contraction;
use crate::ir::Constant;
use crate::steps::coordinates;
use merlin_buffer::generic::{Affine, Binary, Body, Expr, Generic, NodeId};
use merlin_buffer::op::Stage;
use merlin_buffer::passes::bodies::{as_map, as_plain_read, compose, inline};
use merlin_buffer::{Command, DType, Op, Scalar, Verified};

/// With more sums for each element, an operand is worth laying out.
const MOST_USES: usize = 8;
/// Of a map that is computed again for each use.
const MOST_NODES: usize = 4;
/// An operand is followed back through this many commands, which keeps planning linear.
const MOST_COMMANDS: usize = 8;
/// How many neighbours in a batch may be found to share their weights.
const MOST_SHARERS: usize = 16;
/// The columns of a panel, which are the sums that the nest keeps in registers.
const PANEL: usize = 8;
/// Smaller weights stay in the CPU's cache, in whatever order they are read.
const LEAST_PANELLED_BYTES: usize = 16 << 10;

pub(crate) struct Product<'a> {
    /// It reads each tensor as a flat one.
    pub(super) nest: Generic,
    /// Sets of weights, the neighbours that share one, rows and columns. Panels take the place of the rows.
    pub(super) shape: [usize; 4],
    pub(super) has_panels: bool,
    /// Each operand, and the tensor that is read in its place.
    pub sources: [(&'a str, &'a str); 2],
}

impl<'a> Product<'a> {
    /// `may_skip` says whether the operand of the command at a position can be read in place of its result.
    pub fn of(program: &'a Verified, command: &'a Command, may_skip: &dyn Fn(usize) -> bool) -> Option<Self> {
        let op = Contraction::of(program, command).filter(|op| matches!(command.op, Op::Contract(_)) && !op.fused)?;
        let is_pooled = op.epilogue.iter().any(|stage| matches!(stage, Stage::MaxPool { .. }));
        if is_pooled || [op.input, op.weights].iter().any(|name| program.type_of(name).dtype != DType::F32) {
            return None;
        }
        if suits_panels(program, &op) {
            return Some(Self::in_panels(&op));
        }
        let sharers = (2..=MOST_SHARERS).rev().filter(|&sharers| op.batch.is_multiple_of(sharers));
        let shares = |(product, sharers): &(Self, usize)| {
            let weights = product.nest.body.nodes.iter().filter_map(as_plain_read).next_back();
            *sharers == 1 || weights.is_some_and(|(_, at)| at[0].terms.iter().all(|term| term.0 != 1))
        };
        sharers
            .chain([1])
            .map(|sharers| (Self::new(program, &op, sharers, may_skip), sharers))
            .find(shares)
            .map(|found| found.0)
    }

    fn new(program: &'a Verified, op: &Contraction<'a>, sharers: usize, may_skip: &dyn Fn(usize) -> bool) -> Self {
        let (rows, depth, columns) = (op.positions[1], op.channels, op.filters);
        let loops = [op.batch / sharers, sharers, rows, columns, depth];
        let mut body = Body::default();
        let mut operand = |name: &'a str, steps: [usize; 5], uses: usize| {
            let reach = if uses <= MOST_USES { MOST_COMMANDS } else { 0 };
            let (value, source) = element(program, &mut body, name, flat(&loops, steps), &loops, reach, may_skip);
            (value, (name, source))
        };
        let (x, input) = operand(op.input, [sharers * rows * depth, rows * depth, depth, 0, 1], columns);
        let (weight, weights) = operand(op.weights, [sharers * depth * columns, depth * columns, 0, 1, columns], rows);
        Self::summing(body, [x, weight], loops, [input, weights])
    }

    fn in_panels(op: &Contraction<'a>) -> Self {
        let (depth, mut body) = (op.channels, Body::default());
        let loops = [1, 1, op.filters / PANEL, PANEL, depth];
        let factors = [(op.input, [0, 0, 0, 0, 1]), (op.weights, [0, 0, depth * PANEL, 1, PANEL])]
            .map(|(name, steps)| body.read(DType::F32, name, vec![flat(&loops, steps)]));
        Self { has_panels: true, ..Self::summing(body, factors, loops, [op.input, op.weights].map(|it| (it, it))) }
    }

    fn summing(mut body: Body, [x, weight]: [NodeId; 2], loops: [usize; 5], sources: [(&'a str, &'a str); 2]) -> Self {
        let ([shape @ .., depth], mut init) = (loops, Body::default());
        let (zero, total) =
            (init.constant(DType::F32, Scalar::Float(0.0)), body.push(DType::F32, Expr::Accumulator(0)));
        let product = body.binary(Binary::Mul, x, weight);
        let next = body.binary(Binary::Add, total, product);
        let nest = Generic { reduce: vec![depth], init: init.yielding(zero), body: body.yielding(next) };
        Self { nest, shape, has_panels: false, sources }
    }

    /// The weights as the nest reads them, if it has panels.
    pub(super) fn panels(&self, program: &Verified) -> Option<Constant> {
        let weights = program.constant(self.sources[1].0).filter(|_| self.has_panels)?.bytes().clone();
        let (count, run) = (self.shape[2], PANEL * DType::F32.size());
        Some(Constant::deferred(weights.len(), move || {
            let mut packed = Vec::with_capacity(weights.len());
            for panel in 0..count {
                weights.chunks(run).skip(panel).step_by(count).for_each(|run| packed.extend_from_slice(run));
            }
            packed
        }))
    }
}

fn suits_panels(program: &Verified, op: &Contraction) -> bool {
    let is_large = program.constant(op.weights).is_some_and(|it| it.bytes().len() >= LEAST_PANELLED_BYTES);
    is_large && op.batch == 1 && op.positions[1] == 1 && op.filters.is_multiple_of(PANEL) && op.input != op.weights
}

fn flat(loops: &[usize; 5], steps: [usize; 5]) -> Affine {
    let terms = steps.iter().enumerate().filter(|&(axis, &step)| loops[axis] > 1 && step > 0);
    Affine { terms: terms.map(|(axis, &step)| (axis, step as i64)).collect(), offset: 0 }
}

/// Appends the element of a tensor at a flat position, and says which tensor that reads.
fn element<'a>(
    program: &'a Verified,
    body: &mut Body,
    name: &'a str,
    flat: Affine,
    loops: &[usize],
    reach: usize,
    may_skip: &dyn Fn(usize) -> bool,
) -> (NodeId, &'a str) {
    let writer = program
        .producer(program.id(name))
        .filter(|&step| reach > 0 && may_skip(step))
        .map(|step| &program.commands()[step]);
    if let Some(Command { op: Op::View { src }, .. }) = writer {
        return element(program, body, src, flat, loops, reach - 1, may_skip);
    }
    let ty = program.type_of(name);
    let through =
        writer.and_then(as_map).and_then(|map| Some((map, only_operand(map)?, coordinates(&flat, ty, loops)?)));
    let Some((map, mut source, at)) = through else { return (body.read(ty.dtype, name, vec![flat]), name) };
    let (mut inlined, operand) = (Body::default(), source);
    inlined.yields = vec![inline(&mut inlined, map, &at)];
    let values = body.splice(&inlined, |body, node| {
        let (at, strides) = (as_plain_read(node)?.1, program.type_of(operand).strides());
        let flat = Affine { terms: strides.into_iter().map(|stride| stride as i64).enumerate().collect(), offset: 0 };
        let value;
        (value, source) = element(program, body, operand, compose(&flat, at), loops, reach - 1, may_skip);
        Some(value)
    });
    (values[0], source)
}

/// The tensor of a cheap map's one read.
fn only_operand(map: &Body) -> Option<&str> {
    let is_cheap =
        |expr: &Expr| matches!(expr, Expr::Const(_) | Expr::Cast(_) | Expr::Binary(Binary::Mul | Binary::Div, ..));
    let mut others = map.nodes.iter().filter(|node| !is_cheap(&node.expr));
    let (tensor, _) = as_plain_read(others.next()?)?;
    (others.next().is_none() && map.nodes.len() <= MOST_NODES).then_some(tensor)
}
