//! The loops around a strip, with the lanes across the results or along a reduction.

use super::arithmetic::instruction;
use super::nest::approximates;
use super::strip::{Held, Strip, Term, numeric};
use crate::cores::LINE_BYTES;
use crate::isa::{Lmul, Operand, Type, VectorCode};
use merlin_buffer::Scalar;
use merlin_buffer::generic::{Binary, Comparison};
use merlin_codegen::host::register_type;
use merlin_codegen::ir::{Builder, Counter, Index};
use merlin_codegen::nest::{Fold, LinearNest, Memory};

/// Longer loops stay rolled: a strip is work enough to hide a branch.
const MOST_TRIPS_TO_UNROLL: usize = 3;

#[derive(Clone, Copy)]
pub struct Striping {
    /// The loop that runs along the lanes.
    pub axis: usize,
    /// Every vector has as many elements as this type.
    pub shape: Type,
    pub lanes: usize,
    pub zvfh: bool,
}

pub fn emit(code: &mut Builder, nest: &LinearNest, striping: Striping, memory: &Memory) {
    let order = &order(nest, striping.axis);
    let vectors = Loops { nest, striping, axis: Some(striping.axis), order, memory };
    let fold = nest.fold.as_ref().filter(|_| striping.axis >= nest.rank);
    let reorders_floats = fold.is_some_and(|fold| fold.op != Binary::Add && nest.dtype.is_float());
    let may_doubt = approximates(&nest.init) || approximates(&nest.body) || reorders_floats;
    vectors.descend(code, &[], nest.rank, &1.into(), &|code, at, vl| {
        let doubts = may_doubt.then(|| code.counter("doubts"));
        match fold {
            Some(fold) => vectors.along(code, fold, at, doubts),
            None => vectors.across(code, at, vl, doubts),
        }
        let Some(doubts) = doubts else { return };
        // A loop rather than a branch, because the printers mark its body as cold.
        code.repeat_while(Index::from(0).less(doubts.get()), |code| {
            code.add_to(doubts, doubts.get() * -1);
            let lane = code.counter("lane");
            code.repeat_while(lane.get().less(vl), |code| {
                let mut at = at.to_vec();
                if let Some(first) = at.get_mut(striping.axis) {
                    *first = code.bind_within("i", &*first + lane.get(), nest.extents[striping.axis]);
                }
                Loops { axis: None, ..vectors }.across(code, &at, &1.into(), None);
                code.add_to(lane, 1);
            });
        });
    });
}

/// The loops from the outermost in. Where the lanes stride through a tensor, as in a transpose, the loop that runs along
/// its lines comes last of the parallel ones, so that a strip's lines are used up while they are in the cache.
fn order(nest: &LinearNest, axis: usize) -> Vec<usize> {
    let positions = nest.body.accesses.values().map(|access| &access.position).chain([&nest.result]);
    let along_lines = positions.flat_map(|position| {
        let step = |axis: usize| position.steps[axis].unsigned_abs();
        let is_nearer = move |other: &usize| {
            nest.extents[*other] > 1 && (1..step(axis).min(LINE_BYTES as u64)).contains(&step(*other))
        };
        (0..nest.rank).filter(is_nearer).map(move |other| (step(other), other))
    });
    let mut order: Vec<_> = (0..nest.extents.len()).collect();
    if let Some((_, inner)) = along_lines.min().filter(|_| axis < nest.rank) {
        order[inner..nest.rank].rotate_left(1);
    }
    order
}

#[derive(Clone, Copy)]
struct Loops<'a> {
    nest: &'a LinearNest,
    striping: Striping,
    /// `None` for one element at a time.
    axis: Option<usize>,
    order: &'a [usize],
    memory: &'a Memory<'a>,
}

/// Takes the position of each loop, and the length of the strip there.
type Visit<'a> = &'a dyn Fn(&mut Builder, &[Index], &Index);

impl Loops<'_> {
    /// One result in each lane, so that a reduction keeps its order.
    fn across(&self, code: &mut Builder, at: &[Index], vl: &Index, doubts: Option<Counter>) {
        let (nest, mut strip) = (self.nest, self.strip(code, at, vl));
        if nest.extents.len() == nest.rank {
            let element = strip.run(&nest.body, &[])[0];
            strip.write(&nest.result, element);
            return strip.count_doubts(doubts);
        }
        let widened = |strip: &mut Strip, term: Term| match self.axis {
            Some(_) => Held::Vector(strip.vector(term, term.dtype)),
            None => term.held,
        };
        let mut accumulators = Vec::new();
        for start in strip.run(&nest.init, &[]) {
            let start = widened(&mut strip, start);
            accumulators.push(strip.variable(start));
        }
        strip.count_doubts(doubts);
        self.descend(strip.code, at, nest.extents.len(), vl, &|code, at, vl| {
            let mut strip = self.strip(code, at, vl);
            for (&accumulator, next) in accumulators.iter().zip(strip.run(&nest.body, &accumulators)) {
                match (accumulator, widened(&mut strip, next)) {
                    (Held::Vector(variable), Held::Vector(value)) => strip.code.set(variable, value),
                    (Held::Scalar(variable), Held::Scalar(value)) => strip.code.assign(variable, value),
                    _ => unreachable!("accumulators are all vectors or all scalars"),
                }
            }
            strip.count_doubts(doubts);
        });
        strip.write(&nest.result, Term { held: accumulators[0], dtype: nest.dtype, bounds: None });
    }

    /// One result from all the lanes. Floats are added in order; anything else is folded lane by lane, then together.
    fn along(&self, code: &mut Builder, fold: &Fold, at: &[Index], doubts: Option<Counter>) {
        let (nest, op, element) = (self.nest, fold.op, register_type(numeric(self.nest.dtype)));
        let width = Index::from(self.striping.lanes.min(nest.extents[self.striping.axis]));
        let mut whole = Loops { axis: None, ..*self }.strip(code, at, &width);
        let start = whole.run(&nest.init, &[])[0];
        let start = whole.operand(start, element);
        let is_ordered = op == Binary::Add && element.is_float();
        let partial = match op {
            _ if is_ordered => whole.v().scalar(Type::new(element, Lmul::M1), start.clone()),
            Binary::Add | Binary::Xor => whole.splat(element, 0),
            _ => whole.splat(element, start.clone()),
        };
        let partial = whole.code.mutable(partial);
        self.descend(whole.code, at, nest.extents.len(), &width, &|code, at, vl| {
            let mut strip = self.strip(code, at, vl);
            let term = strip.run(&fold.term, &[])[0];
            let x = strip.vector(term, element);
            let next = match is_ordered {
                true => strip.v().reduce_sum(x, partial),
                false => instruction(&mut strip.v().keeping(partial), op, partial, Operand::Vector(x)),
            };
            strip.code.set(partial, next);
            if !is_ordered && term.may_be_nan() {
                let nans = strip.v().nans(x);
                strip.doubt(nans);
            }
            strip.count_doubts(doubts);
        });
        let total = match op {
            _ if is_ordered => partial,
            Binary::Add => whole.v().reduce_sum(partial, start),
            Binary::Min => whole.v().reduce_min(partial, start),
            Binary::Max => whole.v().reduce_max(partial, start),
            Binary::And => whole.v().reduce_and(partial, start),
            Binary::Or => whole.v().reduce_or(partial, start),
            _ => whole.v().reduce_xor(partial, start),
        };
        let total = whole.code.first(total);
        if let Some(doubts) = doubts.filter(|_| !is_ordered && element.is_float()) {
            // Which zero wins depends on the order.
            let zero = whole.code.constant(element, Scalar::Int(0));
            let is_zero = whole.code.compare(Comparison::Eq, total, zero);
            let is_zero = whole.code.index_of(is_zero);
            whole.code.add_to(doubts, is_zero);
        }
        let total = if element.is_float() { total } else { whole.code.cast(nest.dtype, total) };
        whole.write(&nest.result, Term { held: Held::Scalar(total), dtype: nest.dtype, bounds: None });
    }

    /// Opens the loops after those of `at`, up to the one numbered `end`.
    fn descend(&self, code: &mut Builder, at: &[Index], end: usize, vl: &Index, visit: Visit) {
        if at.len() == end {
            return visit(code, at, vl);
        }
        let number = self.order[at.len()];
        let (extent, is_lanes) = (self.nest.extents[number], self.axis == Some(number));
        let step = if is_lanes { self.striping.lanes } else { 1 };
        let body = |code: &mut Builder, trip: Index| {
            let position = trip * step;
            let vl = if is_lanes { code.bind("vl", (Index::from(extent) - &position).min(step)) } else { vl.clone() };
            // Positions stand in the order of the nest's loops, whatever order they were opened in.
            let (before, after) = at.split_at(self.order[..at.len()].iter().filter(|&&other| other < number).count());
            self.descend(code, &[before, &[position], after].concat(), end, &vl, visit);
        };
        match extent.div_ceil(step) {
            trips @ ..=MOST_TRIPS_TO_UNROLL if at.len() >= self.nest.rank => code.repeat("i", trips, body),
            trips => code.repeat_rolled("i", trips, body),
        }
    }

    fn strip<'s>(self, code: &'s mut Builder, at: &'s [Index], vl: &Index) -> Strip<'s>
    where
        Self: 's,
    {
        Strip {
            code,
            at,
            axis: self.axis,
            shape: self.striping.shape,
            vl: vl.clone(),
            memory: self.memory,
            doubtful: None,
            halves: self.striping.zvfh.then(Vec::new),
        }
    }
}
