//! `linalg.generic`, as one nest for each result, and `linalg.softmax`, which has no generic form.

use super::affine;
use super::interpreter::{Interpreter, Item};
use super::module::{self, integer, list, naturals};
use super::nest::Nest;
use crate::builder::{Result, Value};
use merlin_buffer::generic::{Affine, Binary, Comparison, Expr, Generic, NodeId, Unary};
use merlin_buffer::{Op, Scalar, TensorType};
use merlin_mlir::{Attribute, Operation};
use serde_json::json;

/// A `linalg.generic` whose operands are scalars and tensors.
struct Structured<'o> {
    op: &'o Operation,
    operands: Vec<Item>,
    maps: &'o [Attribute],
    /// For each operand, its coordinates over the op's own loops, where they are affine.
    coordinates: Vec<Vec<Option<Affine>>>,
    loops: Vec<usize>,
    first_out: usize,
}

/// Where one of the op's loops gets its position, in the nest of one result.
#[derive(Clone, Copy, PartialEq)]
enum Binding {
    /// It is this axis of the result.
    Axis(usize),
    /// It is worked out from this axis of the result, whose coordinate is a sum in which it has this coefficient.
    Solved(usize, i64),
    /// It runs within each element.
    Reduced,
}

/// A value that a nest carries through its reduction.
struct Accumulator {
    /// The number by which the nest's nodes read it.
    name: usize,
    start: NodeId,
    next: NodeId,
}

impl Interpreter<'_> {
    pub fn generic(&mut self, op: &Operation, operands: &[Item]) -> Result<Vec<Item>> {
        let contents = |item: &Item| match item {
            Item::Memory(_) => self.tensor(item).map(Item::Tensor),
            other => Ok(other.clone()),
        };
        let structured = Structured::new(op, operands.iter().map(contents).collect::<Result<_>>()?)?;
        let outs = structured.first_out..operands.len();
        let values = outs.clone().map(|out| structured.result(self, out)).collect::<Result<Vec<_>>>()?;
        let results = operands[outs].iter().zip(values).map(|(out, value)| self.deliver(out, value));
        Ok(results.collect::<Result<Vec<_>>>()?.concat())
    }

    pub fn softmax(&mut self, op: &Operation, operands: &[Item]) -> Result<Vec<Item>> {
        let (input, axis) = (self.tensor(&operands[0])?, integer(op, "dimension")? as usize);
        let combine = |this: &mut Self, each: &Value, op, of_row: &Value, then: Option<Unary>| {
            this.generate(each.shape(), |_, nest, at| {
                let row = [&at[..axis], &at[axis + 1..]].concat();
                let (lhs, rhs) = (nest.read(each, at, None), nest.read(of_row, &row, None));
                let combined = nest.binary(op, lhs, rhs);
                Ok(then.map_or(combined, |then| nest.unary(then, combined)))
            })
        };
        let peaks = self.reduce_axis(&input, axis, Binary::Max, input.dtype().lowest())?;
        let powers = combine(self, &input, Binary::Sub, &peaks, Some(Unary::Exp))?;
        let totals = self.reduce_axis(&powers, axis, Binary::Add, Scalar::Int(0))?;
        let shares = combine(self, &powers, Binary::Div, &totals, None)?;
        self.builder.composite("softmax", &[&input], &shares, json!({"axis": axis as i64 - input.rank() as i64}));
        self.deliver(&operands[1], shares)
    }

    fn reduce_axis(&mut self, value: &Value, axis: usize, op: Binary, start: Scalar) -> Result<Value> {
        let mut ty = value.ty.clone();
        let reduce = vec![ty.shape.remove(axis)];
        let (mut nest, mut at) = Nest::new(&[&ty.shape[..], &reduce].concat());
        at[axis..].rotate_right(1);
        let (start, so_far) = (nest.constant(ty.dtype, start), nest.push(ty.dtype, Expr::Accumulator(0)));
        let element = nest.read(value, &at, None);
        let next = nest.binary(op, so_far, element);
        self.builder.push(Op::Generic(Generic { reduce, init: nest.body(&[start]), body: nest.body(&[next]) }), ty)
    }
}

impl<'o> Structured<'o> {
    fn new(op: &'o Operation, operands: Vec<Item>) -> Result<Self> {
        let (maps, count) = (list(op, "indexing_maps"), list(op, "iterator_types").len());
        let (mut nest, positions) = Nest::new(&vec![1; count]);
        let mut coordinates = Vec::new();
        for map in maps {
            let at = affine::apply(&mut nest, map, &positions)?;
            coordinates.push(at.into_iter().map(|x| nest.form(x).cloned()).collect::<Vec<_>>());
        }
        let axes = || coordinates.iter().zip(&operands).flat_map(|(at, operand)| at.iter().zip(operand.shape()));
        let extent_of = |index| axes().find(|(at, _)| lone_loop(at) == Some(index)).map(|(_, extent)| *extent);
        let loops: Vec<usize> = (0..count).map(extent_of).collect::<Option<_>>().ok_or("a loop has no extent")?;
        let fits = |(at, &extent): (&Option<Affine>, &usize)| match lone_loop(at) {
            Some(index) => loops[index] == extent,
            None => at.iter().map(|at| at.bounds(&loops)).all(|(low, high)| low >= 0 && high < extent as i64),
        };
        if !axes().all(fits) {
            let shapes: Vec<_> = operands.iter().map(Item::shape).collect();
            return Err(format!("the operands' shapes {shapes:?} do not fit together; check the shapes of the inputs"));
        }
        let first_out = naturals(list(op, "operandSegmentSizes")).first().copied().unwrap_or(0);
        Ok(Self { op, operands, maps, coordinates, loops, first_out })
    }

    /// Linalg scatters into `out` and a nest gathers, so each element runs the iterations that would write to it.
    fn result(&self, interpreter: &mut Interpreter, out: usize) -> Result<Value> {
        let destination = interpreter.tensor(&self.operands[out])?;
        let (shape, bindings) = (destination.shape(), self.bindings(out));
        let reduced = self.loops.iter().zip(&bindings).filter(|(_, binding)| **binding == Binding::Reduced);
        let reduce: Vec<usize> = reduced.map(|(extent, _)| *extent).collect();
        let (mut nest, indices) = Nest::new(&[shape, &reduce].concat());
        let (positions, writes) = self.locate(&mut nest, out, &bindings, &indices)?;

        // An out that several iterations write is an accumulator, named for now by its operand's number.
        let is_carried =
            |operand: usize| operand >= self.first_out && self.bindings(operand).contains(&Binding::Reduced);
        let mut arguments = Vec::new();
        for (operand, (item, map)) in self.operands.iter().zip(self.maps).enumerate() {
            let at = if operand == out { indices.clone() } else { affine::apply(&mut nest, map, &positions)? };
            let element = interpreter.element(&mut nest, item, &at)?;
            let dtype = nest.dtype(element);
            arguments.push(if is_carried(operand) { nest.push(dtype, Expr::Accumulator(operand)) } else { element });
        }
        let yields = interpreter.inline(&mut nest, module::block(self.op)?, &arguments, &positions)?;
        // The nest whose element is the first accumulator, with the outs that it needs as further ones.
        let emit = |interpreter: &mut Interpreter, nest: &mut Nest, first: Accumulator| {
            let (mut carried, mut starts, mut next) = (vec![first.name], vec![first.start], vec![first.next]);
            loop {
                let is_needed = nest.needed(&next);
                let is_new =
                    |other: &usize| is_carried(*other) && is_needed[arguments[*other].0] && !carried.contains(other);
                let Some(operand) = (0..arguments.len()).find(is_new) else { break };
                if self.maps[operand] != self.maps[out] {
                    return Err("a result depends on a partial reduction of another shape; split the op in two".into());
                }
                carried.push(operand);
                starts.push(interpreter.element(nest, &self.operands[operand], &indices)?);
                next.push(nest.select(writes, yields[operand - self.first_out], arguments[operand]));
            }
            if reduce.is_empty() {
                return interpreter.push_map(nest, first.next, shape);
            }
            let mut body = nest.body(&next);
            for node in &mut body.nodes {
                if let Expr::Accumulator(which) = &mut node.expr {
                    *which = carried.iter().take_while(|operand| *operand != which).count();
                }
            }
            let ty = TensorType::new(shape, nest.dtype(first.next));
            interpreter
                .builder
                .push(Op::Generic(Generic { reduce: reduce.clone(), init: nest.body(&starts), body }), ty)
        };

        // Every result's nest runs all the iterations, so one of them is enough to check.
        for (value, rule) in nest.take_requirements().into_iter().filter(|_| out == self.first_out) {
            let (name, start) = (self.operands.len(), nest.like(value, rule.example()));
            let mut next = nest.select(writes, value, start);
            if !reduce.is_empty() {
                let so_far = nest.push(nest.dtype(value), Expr::Accumulator(name));
                let is_kept = nest.keeps(so_far, &rule);
                next = nest.select(is_kept, next, so_far);
            }
            let first_faults = emit(interpreter, &mut nest, Accumulator { name, start, next })?;
            interpreter.builder.require(&first_faults, rule)?;
        }
        let start = interpreter.element(&mut nest, &self.operands[out], &indices)?;
        let next = nest.select(writes, yields[out - self.first_out], arguments[out]);
        emit(interpreter, &mut nest, Accumulator { name: out, start, next })
    }

    fn bindings(&self, out: usize) -> Vec<Binding> {
        let coordinates = &self.coordinates[out];
        let mut bindings = vec![Binding::Reduced; self.loops.len()];
        for (axis, index) in coordinates.iter().enumerate().filter_map(|(axis, at)| Some((axis, lone_loop(at)?))) {
            bindings[index] = Binding::Axis(axis);
        }
        let uses = |index| coordinates.iter().flatten().flat_map(|at| &at.terms).filter(|term| term.0 == index).count();
        for (axis, at) in coordinates.iter().enumerate() {
            let terms = at.iter().flat_map(|at| &at.terms);
            let free = terms.filter(|(index, _)| bindings[*index] == Binding::Reduced && uses(*index) == 1);
            if let Some(&(index, coefficient)) = free.max_by_key(|(index, _)| self.loops[*index]) {
                bindings[index] = Binding::Solved(axis, coefficient);
            }
        }
        bindings
    }

    /// The position of each of the op's loops, and whether that iteration writes the nest's element.
    fn locate(
        &self,
        nest: &mut Nest,
        out: usize,
        bindings: &[Binding],
        indices: &[NodeId],
    ) -> Result<(Vec<NodeId>, NodeId)> {
        let (shape, zero) = (self.operands[out].shape(), nest.index(0));
        let mut reductions = indices[shape.len()..].iter().copied();
        let position = |binding: &Binding| match *binding {
            Binding::Axis(axis) => indices[axis],
            Binding::Solved(..) => zero,
            Binding::Reduced => reductions.next().unwrap_or(zero),
        };
        let mut positions: Vec<NodeId> = bindings.iter().map(position).collect();
        let other_terms = affine::apply(nest, &self.maps[out], &positions)?;
        let mut conditions = Vec::new();
        for (index, binding) in bindings.iter().enumerate() {
            if let Binding::Solved(axis, coefficient) = *binding {
                let term = nest.binary(Binary::Sub, indices[axis], other_terms[axis]);
                positions[index] = nest.binary_with(Binary::Div, term, coefficient);
                conditions.push(nest.is_within(positions[index], self.loops[index]));
            }
        }
        for (axis, written) in affine::apply(nest, &self.maps[out], &positions)?.into_iter().enumerate() {
            if shape[axis] > 1 && nest.form(written) != nest.form(indices[axis]) {
                conditions.push(nest.compare(Comparison::Eq, written, indices[axis]));
            }
        }
        Ok((positions, nest.all(conditions)))
    }
}

/// The loop that a coordinate simply follows.
fn lone_loop(at: &Option<Affine>) -> Option<usize> {
    let at = at.as_ref()?;
    if let ([(index, 1)], 0) = (&at.terms[..], at.offset) { Some(*index) } else { None }
}
