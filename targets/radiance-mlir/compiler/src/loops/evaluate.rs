//! Computes a block for the several results of one thread.

use super::scalar;
use super::work::{Block, CARRIED, Work};
use merlin_buffer::DType;
use merlin_buffer::generic::{Binary, Expr, NodeId};
use merlin_codegen::ir::{Address, Builder, Compute, Index, Value};
use std::collections::HashMap;

/// So many loads may be issued before their first use. More would not stay in registers.
const EARLY_LOADS: usize = 10;

/// Where an access finds its elements during one tile.
pub struct Source {
    /// With every loop at the tile's start, and every computed coordinate at zero.
    pub address: Address,
    /// In bytes: for each loop, and for each computed coordinate with its extent.
    pub steps: Vec<i64>,
    pub computed: Vec<(usize, usize)>,
}

impl Source {
    pub fn at(&self, point: &[Index]) -> Address {
        point.iter().zip(&self.steps).fold(self.address.clone(), |address, (at, &step)| address.plus(at * step))
    }
}

#[derive(Clone)]
pub struct Evaluator<'e> {
    work: &'e Work<'e>,
    block: &'e Block,
    sources: &'e [Source],
    /// Where the tile starts along each loop.
    origin: &'e [Index],
    /// The nodes so far, each at the positions of the loops that it follows. Points that agree in those share it.
    values: HashMap<(NodeId, Vec<Index>), Value>,
}

impl<'e> Evaluator<'e> {
    pub fn new(work: &'e Work<'e>, block: &'e Block, sources: &'e [Source], origin: &'e [Index]) -> Self {
        Self { work, block, sources, origin, values: HashMap::new() }
    }

    /// Computes now what no step of the reduction changes.
    pub fn hoist(&mut self, code: &mut Builder, points: &[Vec<Index>]) {
        let rank = self.work.rank();
        points.iter().for_each(|point| self.run(code, point, &[], |follows, _| follows >> rank == 0));
    }

    /// Gives `take` the number of each point, and what the block yields there from that point's accumulators.
    pub fn each(
        mut self,
        code: &mut Builder,
        points: &[Vec<Index>],
        accumulators: &[Vec<Value>],
        mut take: impl FnMut(&mut Builder, usize, Vec<Value>),
    ) {
        let known = self.values.len();
        for point in points {
            if self.values.len() - known < EARLY_LOADS {
                self.run(code, point, &[], |_, expr| matches!(expr, Expr::Read { .. }));
            }
        }
        for (number, point) in points.iter().enumerate() {
            self.run(code, point, accumulators.get(number).map_or(&[], Vec::as_slice), |_, _| true);
            take(code, number, self.block.code.yields.iter().map(|&node| self.value(node, point)).collect());
            self.values.retain(|(node, _), _| self.block.follows[node.0] & CARRIED == 0);
        }
    }

    fn run(&mut self, code: &mut Builder, point: &[Index], accumulators: &[Value], wants: impl Fn(u32, &Expr) -> bool) {
        for (node, it) in self.block.code.nodes.iter().enumerate() {
            let key = self.key(NodeId(node), point);
            if wants(self.block.follows[node], &it.expr) && !self.values.contains_key(&key) {
                let value = self.node(code, NodeId(node), point, accumulators);
                self.values.insert(key, value);
            }
        }
    }

    fn node(&self, code: &mut Builder, node: NodeId, point: &[Index], accumulators: &[Value]) -> Value {
        let (block, source) = (self.block, self.block.accesses[node.0].map(|access| &self.sources[access]));
        let (dtype, expr) = (block.code.dtype(node), &block.code.nodes[node.0].expr);
        let arguments = Vec::from_iter(expr.arguments().into_iter().map(|argument| self.value(argument, point)));
        match (expr, source) {
            (Expr::Index(axis), _) => code.define(DType::I64, Compute::Index(&self.origin[*axis] + &point[*axis])),
            // A copy, because the accumulators are assigned one after another.
            (Expr::Accumulator(number), _) => code.variable(accumulators[*number]),
            (Expr::Read { .. } | Expr::Lookup { .. }, Some(source)) => {
                let mut address = source.at(point);
                for ((coordinate, mut value), &(stride, extent)) in
                    expr.arguments().into_iter().zip(arguments).zip(&source.computed)
                {
                    let [low, high] = block.bounds[coordinate.0].map_or([f64::MIN, f64::MAX], |it| [it.low, it.high]);
                    let last = extent as i64 - 1;
                    for (op, limit, binds) in [(Binary::Max, 0, low < 0.0), (Binary::Min, last, high > last as f64)] {
                        if binds {
                            let limit = code.integer(value.dtype, limit);
                            value = code.binary(op, value.dtype, value, limit);
                        }
                    }
                    address = address.plus(code.index_of(value) * stride);
                }
                scalar::load(code, dtype, address)
            }
            (&Expr::Binary(Binary::Add, _, product), _)
                if self.work.fuses && dtype.is_float() && std::ptr::eq(block, &self.work.step) =>
            {
                let factors = block.code.nodes[product.0].expr.arguments();
                code.multiply_add(self.value(factors[0], point), self.value(factors[1], point), arguments[0])
            }
            _ => block.compute(code, node, &arguments, source.map(|source| &source.address)),
        }
    }

    fn value(&self, node: NodeId, point: &[Index]) -> Value {
        self.values[&self.key(node, point)]
    }

    fn key(&self, node: NodeId, point: &[Index]) -> (NodeId, Vec<Index>) {
        let followed = point.iter().enumerate().filter(|(axis, _)| self.block.follows[node.0] >> axis & 1 == 1);
        (node, followed.map(|(_, at)| at.clone()).collect())
    }
}
