//! Runs a body on one strip of elements. What does not vary along the lanes stays scalar.

use crate::isa::{Lanes, Operand, Type, Vector, VectorCode};
use merlin_buffer::DType;
use merlin_buffer::elementary::Function;
use merlin_buffer::generic::{Binary, Comparison, Expr, Node, NodeId};
use merlin_codegen::host::{Quantisation, register_type};
use merlin_codegen::ir::{Builder, Compute, Counter, Index, Value};
use merlin_codegen::nest::{Block, Bounds, Memory};
use std::collections::HashMap;

pub struct Strip<'a> {
    pub code: &'a mut Builder,
    /// The position of each loop in the first lane.
    pub at: &'a [Index],
    /// The loop that runs along the lanes. Without one, everything is scalar.
    pub axis: Option<usize>,
    /// Every vector has as many elements as this type.
    pub shape: Type,
    pub vl: Index,
    pub memory: &'a Memory<'a>,
    /// The lanes in doubt so far.
    pub doubtful: Option<Vector>,
    /// With Zvfh, each f32 that was widened from f16, and that f16. LLVM drops a widening that nothing then needs.
    pub halves: Option<Vec<(Vector, Vector)>>,
}

/// Where a node's value is. Vectors hold an i1 as a mask, a 16-bit float as an f32, and an integer in any type that
/// it fits.
#[derive(Clone, Copy)]
pub enum Held {
    Scalar(Value),
    Vector(Vector),
}

/// A node that has been computed.
#[derive(Clone, Copy)]
pub struct Term {
    pub held: Held,
    pub dtype: DType,
    pub bounds: Option<Bounds>,
}

impl Term {
    pub fn is_scalar(self) -> bool {
        matches!(self.held, Held::Scalar(_))
    }

    pub fn may_be_nan(self) -> bool {
        self.bounds.is_none()
    }

    pub fn may_be_zero(self) -> bool {
        self.bounds.is_none_or(|bounds| bounds.contains(0.0))
    }
}

impl Strip<'_> {
    /// What the block yields.
    pub fn run(&mut self, block: &Block, accumulators: &[Held]) -> Vec<Term> {
        let mut terms = HashMap::new();
        for (id, quantisation) in &block.needed {
            let (node, bounds) = (&block.code.nodes[id.0], block.bounds[id.0]);
            let held = match (&node.expr, quantisation) {
                (_, Some(steps)) => self.quantised(steps, terms[&steps.x], steps.offset.map(|node| terms[&node])),
                (Expr::Read { .. } | Expr::Lookup { .. }, _) => self.read(block, *id, &terms),
                // A copy, because the accumulators are assigned one after another.
                (Expr::Accumulator(number), _) if accumulators.len() > 1 => self.variable(accumulators[*number]),
                (Expr::Accumulator(number), _) => accumulators[*number],
                _ => match self.on_scalars(node, &terms) {
                    Some(value) => Held::Scalar(value),
                    None => Held::Vector(self.on_vectors(node, bounds, &terms)),
                },
            };
            terms.insert(*id, Term { held, dtype: node.dtype, bounds });
        }
        block.code.yields.iter().map(|node| terms[node]).collect()
    }

    fn quantised(&mut self, steps: &Quantisation, x: Term, offset: Option<Term>) -> Held {
        let offsets = match (x.held, offset.map(|offset| offset.held)) {
            (Held::Scalar(x), None) => Some((x, None)),
            (Held::Scalar(x), Some(Held::Scalar(offset))) => Some((x, Some(vec![offset]))),
            _ => None,
        };
        if let Some((x, offsets)) = offsets {
            return Held::Scalar(steps.compile(self.code, vec![x], offsets)[0]);
        }
        let lanes = self.vector(x, x.dtype);
        Held::Vector(self.quantise(steps, lanes, offset, x.may_be_nan()))
    }

    /// `None` if the node varies along the lanes.
    fn on_scalars(&mut self, node: &Node, terms: &HashMap<NodeId, Term>) -> Option<Value> {
        let of = |node: &NodeId| match terms[node].held {
            Held::Scalar(value) => Some(value),
            Held::Vector(_) => None,
        };
        Some(match &node.expr {
            Expr::Const(value) => self.code.constant(node.dtype, *value),
            Expr::Index(axis) if self.axis != Some(*axis) => {
                self.code.define(DType::I64, Compute::Index(self.at[*axis].clone()))
            }
            Expr::Unary(op, x) => match Function::of(*op, node.dtype) {
                Some(function) => self.code.elementary(function, node.dtype, &self.memory.tables, vec![of(x)?])[0],
                None => self.code.unary(*op, node.dtype, of(x)?),
            },
            Expr::Binary(op, lhs, rhs) => self.code.binary(*op, node.dtype, of(lhs)?, of(rhs)?),
            Expr::Compare(op, lhs, rhs) => self.code.compare(*op, of(lhs)?, of(rhs)?),
            Expr::Select { condition, then, otherwise } => self.code.select(of(condition)?, of(then)?, of(otherwise)?),
            Expr::Cast(x) => self.code.cast(node.dtype, of(x)?),
            Expr::Bitcast(x) => self.code.bitcast(terms[x].dtype, node.dtype, of(x)?),
            _ => return None,
        })
    }

    fn on_vectors(&mut self, node: &Node, bounds: Option<Bounds>, terms: &HashMap<NodeId, Term>) -> Vector {
        use Binary::*;
        let dtype = node.dtype;
        match &node.expr {
            Expr::Index(axis) => {
                let ty = self.shape.of(narrowest(dtype, [bounds]));
                let (lanes, first) = (self.v().indices(ty), self.at[*axis].clone());
                self.v().add(lanes, first)
            }
            Expr::Unary(op, x) => self.unary(*op, terms[x]),
            Expr::Binary(op, lhs, rhs) => {
                let [lhs, rhs] = [lhs, rhs].map(|node| terms[node]);
                let ranges = [bounds, lhs.bounds, rhs.bounds];
                let working = if matches!(op, Add | Sub | Mul | Min | Max) { narrowest(dtype, ranges) } else { dtype };
                self.binary(*op, working, lhs, rhs)
            }
            Expr::Compare(op, lhs, rhs) => {
                let [lhs, rhs] = [lhs, rhs].map(|node| terms[node]);
                self.compare(*op, narrowest(lhs.dtype, [lhs.bounds, rhs.bounds]), lhs, rhs)
            }
            Expr::Select { condition, then, otherwise } => {
                let (mask, working) = (self.vector(terms[condition], DType::I1), numeric(narrowest(dtype, [bounds])));
                let (then, otherwise) = (self.operand(terms[then], working), self.vector(terms[otherwise], working));
                let chosen = self.v().select(mask, then, otherwise);
                self.of_numeric(dtype, chosen)
            }
            Expr::Cast(x) => self.cast(dtype, terms[x]),
            Expr::Bitcast(x) => self.bitcast(dtype, terms[x]),
            Expr::Const(_) | Expr::Accumulator(_) | Expr::Read { .. } | Expr::Lookup { .. } => {
                unreachable!("these have no operands to vary")
            }
        }
    }

    pub fn v(&mut self) -> Lanes<'_> {
        self.code.lanes(&self.vl)
    }

    pub fn variable(&mut self, initial: Held) -> Held {
        match initial {
            Held::Scalar(value) => Held::Scalar(self.code.variable(value)),
            Held::Vector(vector) => Held::Vector(self.code.mutable(vector)),
        }
    }

    /// The term in each lane, in a type that holds it.
    pub fn vector(&mut self, term: Term, dtype: DType) -> Vector {
        let element = register_type(dtype);
        match term.held {
            Held::Vector(x) if x.ty.element == element => x,
            Held::Vector(mask) if mask.ty.element == DType::I1 => {
                let zeros = self.splat(element, 0);
                self.v().select(mask, 1, zeros)
            }
            Held::Vector(x) => self.v().convert(x, element),
            Held::Scalar(_) => {
                let value = self.operand(term, numeric(dtype));
                let x = self.splat(numeric(element), value);
                self.of_numeric(dtype, x)
            }
        }
    }

    /// Like [`vector`](Self::vector), where an instruction also takes a scalar.
    pub fn operand(&mut self, term: Term, dtype: DType) -> Operand {
        match term.held {
            Held::Scalar(value) if dtype.is_float() => value.into(),
            Held::Scalar(value) => self.code.cast(dtype, value).into(),
            Held::Vector(_) => self.vector(term, dtype).into(),
        }
    }

    pub fn splat(&mut self, element: DType, value: impl Into<Operand>) -> Vector {
        let ty = self.shape.of(element);
        self.v().splat(ty, value)
    }

    /// Undoes [`numeric`]: an i1 is the lowest bit.
    pub fn of_numeric(&mut self, dtype: DType, x: Vector) -> Vector {
        if dtype != DType::I1 {
            return x;
        }
        let lowest = self.v().and(x, 1);
        self.v().compare(Comparison::Ne, lowest, 0)
    }

    pub fn doubt(&mut self, lanes: Vector) {
        self.doubtful = Some(self.doubtful.map_or(lanes, |earlier| self.v().or(earlier, lanes)));
    }

    pub fn count_doubts(&mut self, doubts: Option<Counter>) {
        if let Some(lanes) = self.doubtful.take() {
            let count = self.v().count(lanes);
            self.code.add_to(doubts.expect("a nest that approximates counts its doubts"), count);
        }
    }
}

/// A type that has arithmetic.
pub fn numeric(dtype: DType) -> DType {
    if dtype == DType::I1 { DType::U8 } else { dtype }
}

/// The narrowest type that holds all these ranges of a `dtype`.
fn narrowest<const N: usize>(dtype: DType, ranges: [Option<Bounds>; N]) -> DType {
    let mut narrower = [DType::I16, DType::I32].into_iter().filter(|it| !dtype.is_float() && it.size() < dtype.size());
    narrower.find(|&it| ranges.iter().all(|range| range.is_some_and(|range| range.fits(it)))).unwrap_or(dtype)
}
