//! Computes a nest's nodes for several points of its loops side by side.

use super::tiling::CHAINS;
use crate::host::Quantisation;
use crate::host::division::Reciprocal;
use crate::host::lanes::{self, Lanes};
use crate::ir::{Builder, Compute, Index, Value};
use crate::nest::{Access, Block, Bounds, LinearNest, Memory};
use merlin_buffer::elementary::Function;
use merlin_buffer::generic::{Binary, Expr, NodeId};
use merlin_buffer::{DType, Scalar};
use std::collections::HashMap;

/// A reciprocal costs about three divisions.
const LEAST_QUOTIENTS: usize = 8;

#[derive(Clone)]
pub struct Evaluator<'a> {
    pub nest: &'a LinearNest,
    pub memory: &'a Memory<'a>,
    /// The nodes so far, each at the positions of the loops that it follows. Points that agree in those share it.
    values: HashMap<(NodeId, Vec<Index>), Value>,
    /// For each division, by its divisor.
    reciprocals: HashMap<(NodeId, Value), Reciprocal>,
}

impl<'a> Evaluator<'a> {
    pub fn new(nest: &'a LinearNest, memory: &'a Memory<'a>) -> Self {
        Self { nest, memory, values: HashMap::new(), reciprocals: HashMap::new() }
    }

    /// Computes what the reduction and the parallel loops `to_come` do not change.
    pub fn hoisted(&self, code: &mut Builder, at: &Lanes, to_come: &[usize]) -> Self {
        let (mut this, nest, body) = (self.clone(), self.nest, &self.nest.body);
        let to_come = Vec::from_iter(
            to_come.iter().copied().chain(nest.rank..nest.extents.len()).filter(|&it| nest.extents[it] > 1),
        );
        let stays =
            |node: NodeId| !body.is_carried[node.0] && !to_come.iter().any(|it| body.follows[node.0].contains(it));
        let at: Vec<_> =
            at.iter().map(|at| [at.clone(), vec![0.into(); nest.extents.len() - nest.rank]].concat()).collect();
        this.run(code, body, &at, &stays);
        let is_reused =
            to_come.iter().fold(1, |uses: usize, &it| uses.saturating_mul(nest.extents[it])) >= LEAST_QUOTIENTS;
        for &(node, _) in body.needed.iter().filter(|step| is_reused && !stays(step.0)) {
            let Expr::Binary(Binary::Div, _, divisor) = body.code.nodes[node.0].expr else { continue };
            let known = if let Expr::Const(value) = body.code.nodes[divisor.0].expr { Some(value) } else { None };
            for at in at.iter().filter(|_| stays(divisor) && body.code.dtype(node) == DType::F32) {
                let divisor = this.value(body, divisor, at);
                let reciprocal = || Reciprocal::of(code, divisor, known, body.is_only_quantised(node));
                this.reciprocals.entry((node, divisor)).or_insert_with(reciprocal);
            }
        }
        this
    }

    /// The results at `at`. A reduction takes `steps` together.
    pub fn elements(&self, code: &mut Builder, at: &Lanes, steps: usize) -> Vec<Value> {
        let (nest, body) = (self.nest, &self.nest.body);
        if nest.extents.len() == nest.rank {
            return self.yields(code, body, at).swap_remove(0);
        }
        let variables =
            |code: &mut Builder, values: &Vec<Value>| Vec::from_iter(values.iter().map(|&it| code.variable(it)));
        let accumulators: Vec<_> = self.starts(code, at).iter().map(|it| variables(code, it)).collect();
        let outer = self.hoisted(code, at, &[]);
        self.for_each_step(code, at, steps, &|code, points| {
            let mut this = outer.clone();
            code.in_turn(points.len() > 1, |code| {
                if at.len() <= 2 * CHAINS {
                    this.run(code, body, points, &|node| !body.is_carried[node.0]);
                }
                points.chunks(at.len()).for_each(|points| this.step(code, points, &accumulators));
            });
        });
        accumulators[0].clone()
    }

    /// One step of each lane's reduction. Many lanes go a few at a time, after what they share, to stay in registers.
    fn step(&mut self, code: &mut Builder, points: &Lanes, accumulators: &[Vec<Value>]) {
        let body = &self.nest.body;
        let is_shared = |node| points[1..].iter().any(|point| key(body, node, point) == key(body, node, &points[0]));
        self.run(code, body, points, &|node| !body.is_carried[node.0] && is_shared(node));
        let size = points.len().div_ceil((points.len() / CHAINS).max(1));
        for (points, first) in points.chunks(size).zip((0..).step_by(size)) {
            for (node, _) in &body.needed {
                let Expr::Accumulator(number) = body.code.nodes[node.0].expr else { continue };
                // A copy, because the accumulators are assigned one after another.
                let copies = points.iter().zip(&accumulators[number][first..]);
                self.values.extend(copies.map(|(point, &it)| (key(body, *node, point), code.variable(it))));
            }
            self.run(code, body, points, &|_| true);
            for (accumulators, &next) in accumulators.iter().zip(&body.code.yields) {
                points
                    .iter()
                    .zip(&accumulators[first..])
                    .for_each(|(point, &it)| code.assign(it, self.value(body, next, point)));
            }
        }
    }

    /// Visits the points of the reductions at `at`: those of one step, then those of the next.
    pub fn for_each_step(&self, code: &mut Builder, at: &Lanes, steps: usize, visit: &dyn Fn(&mut Builder, &Lanes)) {
        lanes::nest(code, &self.nest.extents[self.nest.rank..], steps, &|code, steps| {
            let points = steps.iter().flat_map(|step| at.iter().map(|at| [&at[..], step].concat()));
            visit(code, &points.collect::<Vec<_>>());
        });
    }

    /// The first values of each accumulator.
    pub fn starts(&self, code: &mut Builder, at: &Lanes) -> Vec<Vec<Value>> {
        Self::new(self.nest, self.memory).yields(code, &self.nest.init, at)
    }

    /// What a block without accumulators yields at each point.
    pub fn yields(&self, code: &mut Builder, block: &Block, at: &Lanes) -> Vec<Vec<Value>> {
        let mut this = self.clone();
        code.in_turn(at.len() > 1, |code| this.run(code, block, at, &|_| true));
        block.code.yields.iter().map(|&node| at.iter().map(|at| this.value(block, node, at)).collect()).collect()
    }

    fn value(&self, block: &Block, node: NodeId, at: &[Index]) -> Value {
        self.values[&key(block, node, at)]
    }

    /// Takes the points through the block node by node, so that their latencies overlap.
    fn run(&mut self, code: &mut Builder, block: &Block, at: &Lanes, wants: &dyn Fn(NodeId) -> bool) {
        for (node, quantisation) in block.needed.iter().filter(|step| wants(step.0)) {
            let (mut keys, mut points) = (Vec::new(), Vec::new());
            for (key, point) in at.iter().map(|point| (key(block, *node, point), &point[..])) {
                if !self.values.contains_key(&key) && !keys.contains(&key) {
                    keys.push(key);
                    points.push(point);
                }
            }
            if !points.is_empty() {
                let values = self.node(code, block, *node, quantisation, &points);
                self.values.extend(keys.into_iter().zip(values));
            }
        }
    }

    fn node(
        &self,
        code: &mut Builder,
        block: &Block,
        node: NodeId,
        quantisation: &Option<Quantisation>,
        at: &[&[Index]],
    ) -> Vec<Value> {
        let of = |node: NodeId| Vec::from_iter(at.iter().map(|at| self.value(block, node, at)));
        let (dtype, expr) = (block.code.dtype(node), &block.code.nodes[node.0].expr);
        if let Some(steps) = quantisation {
            return steps.compile(code, of(steps.x), steps.offset.map(of));
        }
        match *expr {
            Expr::Unary(op, x) => {
                if let Some(function) = Function::of(op, dtype) {
                    return code.elementary(function, dtype, &self.memory.tables, of(x));
                }
            }
            Expr::Binary(Binary::Div, lhs, rhs) => {
                let reciprocals = of(rhs).into_iter().map(|divisor| self.reciprocals.get(&(node, divisor)).copied());
                if let Some(reciprocals) = reciprocals.collect::<Option<Vec<_>>>() {
                    return Reciprocal::times(code, &reciprocals, &of(lhs));
                }
            }
            _ => {}
        }
        let arguments: Vec<_> = expr.arguments().into_iter().map(of).collect();
        let is_constant = |node: NodeId| block.bounds[node.0].is_some_and(|it| it.constant().is_some());
        let at_point = |(point, at): (usize, &&[Index])| {
            let x = |number: usize| arguments[number][point];
            match *expr {
                Expr::Const(value) if dtype == DType::F32 && is_factor_or_term(block, node) => {
                    code.held(value.cast(dtype).as_f64() as f32)
                }
                Expr::Const(value) => code.constant(dtype, value),
                Expr::Index(axis) => code.define(DType::I64, Compute::Index(at[axis].clone())),
                Expr::Accumulator(_) => unreachable!("accumulators are given"),
                Expr::Read { .. } | Expr::Lookup { .. } => self.read(code, block, &block.accesses[&node], dtype, at),
                Expr::Unary(op, _) => code.unary(op, dtype, x(0)),
                Expr::Binary(op @ (Binary::Min | Binary::Max), lhs, rhs) if is_clamp(block, op, rhs) => {
                    code.clamp_side(op, x(0), x(1), block.bounds[lhs.0].is_none())
                }
                Expr::Binary(Binary::Mul, lhs, rhs)
                    if dtype == DType::I32 && !is_constant(lhs) && !is_constant(rhs) =>
                {
                    let reach =
                        |node: NodeId| block.bounds[node.0].filter(|it| it.low >= 0.0).map_or(f64::MAX, |it| it.high);
                    let factors = if reach(rhs) < reach(lhs) { vec![x(1), x(0)] } else { vec![x(0), x(1)] };
                    code.define(dtype, Compute::Runtime("short_times", factors))
                }
                Expr::Binary(op, ..) => code.binary(op, dtype, x(0), x(1)),
                Expr::Compare(op, ..) => code.compare(op, x(0), x(1)),
                Expr::Select { .. } => code.select(x(0), x(1), x(2)),
                Expr::Cast(_) => code.cast(dtype, x(0)),
                Expr::Bitcast(from) => code.bitcast(block.code.dtype(from), dtype, x(0)),
            }
        };
        at.iter().enumerate().map(at_point).collect()
    }

    /// An integer node as an index. Sums that cannot wrap are redone at the width of an address, where their constants
    /// join the table's.
    fn index(&self, code: &mut Builder, block: &Block, node: NodeId, at: &[Index]) -> Index {
        let bounds = |node: NodeId| block.bounds[node.0].filter(|_| block.code.dtype(node).range().is_some());
        let fits = |low: f64, high: f64| Bounds { low, high }.fits(block.code.dtype(node));
        match block.code.nodes[node.0].expr {
            Expr::Cast(x) if bounds(x).is_some_and(|it| fits(it.low, it.high)) => {
                code.index_of(self.value(block, x, at))
            }
            Expr::Binary(Binary::Add, a, b)
                if bounds(a).zip(bounds(b)).is_some_and(|(a, b)| fits(a.low + b.low, a.high + b.high)) =>
            {
                self.index(code, block, a, at) + self.index(code, block, b, at)
            }
            Expr::Binary(Binary::Sub, a, b)
                if bounds(a).zip(bounds(b)).is_some_and(|(a, b)| fits(a.low - b.high, a.high - b.low)) =>
            {
                self.index(code, block, a, at) - self.index(code, block, b, at)
            }
            _ => code.index_of(self.value(block, node, at)),
        }
    }

    fn read(&self, code: &mut Builder, block: &Block, access: &Access, dtype: DType, at: &[Index]) -> Value {
        let mut address = self.memory.operands[access.tensor.as_str()].plus(access.position.at(at));
        for coordinate in &access.computed {
            let (position, last) = (self.index(code, block, coordinate.node, at), coordinate.extent - 1);
            let is_inside = block.bounds[coordinate.node.0].is_some_and(|bounds| bounds.within(0.0, last as f64));
            address = address.plus(if is_inside { position } else { position.clamp(0, last) } * coordinate.stride);
        }
        let Some(outside) = access.outside.filter(|_| !access.guards.is_empty()) else {
            return code.read_element(dtype, address);
        };
        let inside = access.guards.iter().fold(Index::from(true), |all, (x, extent)| all.and(x.at(at).within(*extent)));
        let outside = code.constant(dtype, outside);
        let value = code.variable(outside);
        code.when(inside, |code| {
            let element = code.read_element(dtype, address);
            code.assign(value, element);
        });
        value
    }
}

fn key(block: &Block, node: NodeId, at: &[Index]) -> (NodeId, Vec<Index>) {
    (node, block.follows[node.0].iter().map(|&axis| at[axis].clone()).collect())
}

fn is_factor_or_term(block: &Block, node: NodeId) -> bool {
    block.nodes().any(
        |it| matches!(it.expr, Expr::Binary(Binary::Add | Binary::Sub | Binary::Mul, a, b) if a == node || b == node),
    )
}

/// Whether `limit` is an f32 constant that the instruction for `op` takes where the command buffer does, NaNs apart.
fn is_clamp(block: &Block, op: Binary, limit: NodeId) -> bool {
    let Expr::Const(Scalar::Float(value)) = block.code.nodes[limit.0].expr else { return false };
    let wins_ties = value as f32 != 0.0 || value.is_sign_positive() == (op == Binary::Max);
    block.code.dtype(limit) == DType::F32 && !value.is_nan() && wins_ties
}
