//! Has a device fetch into the shared cache what a CPU's loops are about to use, since the CPU stalls on every miss.
//!
//! A *stream* is the accesses that move alike through one tensor. One of the loops around it is cut into *strips*, and
//! each strip starts by asking for the lines of the next. Only addresses that the loops use anyway are asked for.

use super::{Address, Base, Builder, Compute, Index, IndexKind, IndexOp, Stmt, Var};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// A device that can read memory through a cache that it shares with the CPU.
pub trait Prefetcher {
    /// The bytes of a line, and the most lines that one request can ask for.
    fn sizes(&self) -> [usize; 2];
    /// Writes a [task](Builder::task) that prepares the device.
    fn start(&self, code: &mut Builder);
    /// Asks for some lines, `stride` bytes apart, without waiting for them.
    fn fetch(&self, code: &mut Builder, first: Address, stride: usize, lines: usize);
}

/// A shorter stream may well be in the CPU's own cache.
const LEAST_BYTES: i64 = 16 << 10;
/// A stream up to this size is still in the shared cache when a loop repeats it.
const KEPT_BYTES: i64 = 256 << 10;
/// More requests at once would fill a device's queue, and the CPU would wait.
const MOST_REQUESTS: usize = 8;

/// A constant, plus a multiple of some loops' variables.
#[derive(Clone, Default)]
struct Linear {
    constant: i64,
    steps: BTreeMap<usize, i64>,
}

/// A loop with fixed bounds, and how far a stream moves with each trip.
#[derive(Clone, PartialEq)]
struct Level {
    var: Var,
    trips: Range<i64>,
    step: i64,
}

#[derive(Clone)]
struct Stream {
    base: Base,
    /// Outermost first.
    levels: Vec<Level>,
    /// The bytes that it uses where all variables are zero.
    runs: Vec<Range<i64>>,
}

struct Request {
    offset: i64,
    stride: i64,
    lines: i64,
}

impl Builder {
    /// Adds requests to the loops written so far, which must have no tasks.
    pub(crate) fn prefetch(&mut self, device: &dyn Prefetcher) {
        let (sizes, mut streams) = (device.sizes().map(|size| size as i64), Vec::new());
        find_streams(&self.block, &[], &mut HashMap::new(), &mut streams);
        let mut plans = HashMap::<Var, Vec<_>>::new();
        for stream in streams {
            if let Some((depth, trips)) = stream.strips(sizes) {
                plans.entry(stream.levels[depth].var).or_default().push((stream, depth, trips));
            }
        }
        if !plans.is_empty() {
            let block = std::mem::take(&mut self.block);
            device.start(self);
            self.add_requests(block, &plans, device);
        }
    }

    /// `plans` has, for a loop, each stream with the loop's depth in it and the trips that it wants in a strip.
    fn add_requests(
        &mut self,
        block: Vec<Stmt>,
        plans: &HashMap<Var, Vec<(Stream, usize, i64)>>,
        device: &dyn Prefetcher,
    ) {
        for statement in block {
            let Stmt::For { var, start, end, rolled, body } = statement else {
                self.block.push(statement);
                continue;
            };
            let body = self.nested(|code| code.add_requests(body, plans, device));
            let Some(trips) = plans.get(&var).and_then(|plans| plans.iter().map(|plan| plan.2).min()) else {
                self.block.push(Stmt::For { var, start, end, rolled, body });
                continue;
            };
            // A loop of a fixed length compiles better, so strips divide the loop if they can.
            let count = (&end - &start).bounds().0;
            let trips = (trips / 2 + 1..=trips).rev().find(|trips| count % trips == 0).unwrap_or(trips);
            self.repeat_rolled("strip", Index::from(count).div_ceil(trips as usize), |code, strip| {
                let first = code.bind("first", strip * trips + start);
                let next = code.bind("next", (&first + trips).min(&end - trips));
                plans[&var].iter().for_each(|(stream, depth, _)| stream.request(code, *depth, (&next, trips), device));
                let repeat = if rolled { Self::repeat_rolled } else { Self::repeat };
                repeat(code, "i", (end - &first).min(trips), |code: &mut Self, trip| {
                    code.block.push(Stmt::Let(var, first + trip));
                    code.block.extend(body);
                });
            });
        }
    }
}

/// Of the accesses that are sure to happen, those whose addresses are linear.
fn find_streams(block: &[Stmt], around: &[Level], known: &mut HashMap<Var, Linear>, streams: &mut Vec<Stream>) {
    for statement in block {
        match statement {
            Stmt::Let(var, index) if index.constant().is_none() => {
                known.extend(linear(index, known).map(|it| (*var, it)))
            }
            Stmt::For { var, start, end, body, .. } => {
                let Some(trips) = start.constant().zip(end.constant()).map(|(start, end)| start..end) else { continue };
                known.insert(*var, Linear { constant: 0, steps: [(var.0, 1)].into() });
                find_streams(body, &[around, &[Level { var: *var, trips, step: 0 }]].concat(), known, streams);
            }
            Stmt::Define(value, Compute::Load(address)) | Stmt::Store { address, value } => {
                let Some(Linear { constant, steps }) = linear(&address.offset, known) else { continue };
                let level = |it: &Level| Level { step: steps.get(&it.var.0).copied().unwrap_or(0), ..it.clone() };
                let (levels, run) =
                    (Vec::from_iter(around.iter().map(level)), constant..constant + value.dtype.size() as i64);
                match streams.iter_mut().rfind(|it| it.base == address.base && it.levels == levels) {
                    Some(stream) => stream.runs.push(run),
                    None => streams.push(Stream { base: address.base, levels, runs: vec![run] }),
                }
            }
            _ => {}
        }
    }
}

fn linear(index: &Index, known: &HashMap<Var, Linear>) -> Option<Linear> {
    let weighted = |terms: &[(&Index, i64)]| {
        terms.iter().try_fold(Linear::default(), |mut sum, &(term, factor)| {
            let term = linear(term, known)?;
            sum.constant = sum.constant.checked_add(term.constant.checked_mul(factor)?)?;
            for (var, step) in term.steps {
                *sum.steps.entry(var).or_default() += step.checked_mul(factor)?;
            }
            Some(sum)
        })
    };
    match index.kind() {
        &IndexKind::Const(constant) => Some(Linear { constant, ..Linear::default() }),
        IndexKind::Var(var) => known.get(var).cloned(),
        IndexKind::Op(IndexOp::Add, a, b) => weighted(&[(a, 1), (b, 1)]),
        IndexKind::Op(IndexOp::Sub, a, b) => weighted(&[(a, 1), (b, -1)]),
        IndexKind::Op(IndexOp::Mul, a, b) => {
            weighted(&[b.constant().map(|by| (a, by)).or(a.constant().map(|by| (b, by)))?])
        }
        _ => None,
    }
}

impl Level {
    fn count(&self) -> i64 {
        self.trips.end - self.trips.start
    }
}

impl Stream {
    /// The outermost loop whose strips take few requests, and the trips in a strip.
    fn strips(&self, [line, most_lines]: [i64; 2]) -> Option<(usize, i64)> {
        if self.bytes_from(0, line) < LEAST_BYTES || self.levels.iter().any(|level| level.step < 0) {
            return None;
        }
        // Where a loop uses the same lines again, few of its accesses miss.
        let is_kept = |depth: usize| self.levels[depth].step == 0 && self.bytes_from(depth, line) <= KEPT_BYTES;
        let levels = self.levels.iter().enumerate().take_while(|(depth, _)| !is_kept(*depth));
        levels.filter(|(_, level)| level.step > 0).find_map(|(depth, level)| {
            let trips = [(line * most_lines / level.step).max(1), most_lines].into_iter();
            let mut few = trips.filter(|&trips| self.requests(depth, trips, [line, most_lines]).is_some());
            // Nothing asks for the first strip, so there must be several.
            few.find(|trips| level.count() >= 4 * trips).map(|trips| (depth, trips))
        })
    }

    /// At most the bytes that the loops from `depth` on bring into the cache.
    fn bytes_from(&self, depth: usize, line: i64) -> i64 {
        let moving = || self.levels[depth..].iter().filter(|level| level.step != 0);
        let runs = joined(self.runs.clone(), line);
        let each = runs.iter().map(|run| (run.end - run.start).max(line)).sum::<i64>();
        let span = runs[runs.len() - 1].end - runs[0].start;
        let span = moving().fold(span, |span, level| span + level.step.abs() * (level.count() - 1));
        moving().fold(each, |bytes, level| bytes.saturating_mul(level.count())).min(span)
    }

    /// For so many trips of the loop at `depth`, from where its variable is zero. `None` if they are too many.
    fn requests(&self, depth: usize, trips: i64, [line, most_lines]: [i64; 2]) -> Option<Vec<Request>> {
        let mut inner = Vec::from_iter(self.levels[depth + 1..].iter().map(|it| (it.step, it.trips.clone())));
        inner.sort_by_key(|level| level.0);
        let runs = inner.into_iter().try_fold(joined(self.runs.clone(), line), |runs, it| repeated(runs, it, line))?;
        let step = self.levels[depth].step;
        let lines = |run: &Range<i64>| (run.end - run.start + line - 1) / line;
        let along = repeated(runs.clone(), (step, 0..trips), line).map(|runs| {
            let requests = runs.into_iter().flat_map(|run| {
                (0..lines(&run)).step_by(most_lines as usize).map(move |first| Request {
                    offset: run.start + first * line,
                    stride: line,
                    lines: most_lines.min(lines(&run) - first),
                })
            });
            Vec::from_iter(requests.take(MOST_REQUESTS + 1))
        });
        // These take many requests for the work, which only a stream that is sure to miss repays.
        let across = (trips <= most_lines && step >= line && self.bytes_from(0, line) > KEPT_BYTES).then(|| {
            let offsets = runs.iter().flat_map(|run| run.clone().step_by(line as usize)).take(MOST_REQUESTS + 1);
            Vec::from_iter(offsets.map(|offset| Request { offset, stride: step, lines: trips }))
        });
        along.into_iter().chain(across).min_by_key(Vec::len).filter(|requests| requests.len() <= MOST_REQUESTS)
    }

    /// Asks for the lines of the `trips` from `next` on.
    fn request(&self, code: &mut Builder, depth: usize, (next, trips): (&Index, i64), device: &dyn Prefetcher) {
        let sizes = device.sizes().map(|size| size as i64);
        let position = |it: &Level| Index::variable(it.var, it.trips.start, it.trips.end - 1) * it.step;
        let offset = self.levels[..depth].iter().fold(next * self.levels[depth].step, |sum, it| sum + position(it));
        let first = Address { base: self.base, offset: code.bind("ahead", offset) };
        for Request { offset, stride, lines } in self.requests(depth, trips, sizes).into_iter().flatten() {
            device.fetch(code, first.plus(offset), stride as usize, lines as usize);
        }
    }
}

/// The runs at each of some trips of a loop; `None` if that makes many.
fn repeated(runs: Vec<Range<i64>>, (step, trips): (i64, Range<i64>), line: i64) -> Option<Vec<Range<i64>>> {
    let mut all = Vec::new();
    for run in runs {
        let at = |trip: i64| run.start + step * trip..run.end + step * trip;
        if step < run.end - run.start + line {
            all.push(at(trips.start).start..at(trips.end - 1).end);
        } else if trips.end - trips.start <= MOST_REQUESTS as i64 {
            all.extend(trips.clone().map(at));
        } else {
            return None;
        }
    }
    Some(joined(all, line)).filter(|runs| runs.len() <= MOST_REQUESTS)
}

/// In order, with those that are less than a line apart as one.
fn joined(mut runs: Vec<Range<i64>>, line: i64) -> Vec<Range<i64>> {
    runs.sort_by_key(|run| run.start);
    runs.dedup_by(|later, earlier| {
        let touches = later.start < earlier.end + line;
        earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
        touches
    });
    runs
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Argument;
    use merlin_buffer::DType;
    use std::collections::BTreeSet;

    struct Device;

    impl Prefetcher for Device {
        fn sizes(&self) -> [usize; 2] {
            [64, 16]
        }

        fn start(&self, _: &mut Builder) {}

        fn fetch(&self, code: &mut Builder, first: Address, stride: usize, lines: usize) {
            code.call("fetch", Vec::from_iter((0..lines).map(|line| Argument::Address(first.plus(line * stride)))));
        }
    }

    #[derive(Default)]
    struct Run {
        values: HashMap<Var, i64>,
        loads: Vec<i64>,
        asked: Vec<i64>,
        /// The lines that have been loaded or asked for.
        cached: BTreeSet<i64>,
        misses: usize,
    }

    impl Run {
        fn value(&self, index: &Index) -> i64 {
            match index.kind() {
                IndexKind::Var(var) => self.values[var],
                IndexKind::Op(op, a, b) => Index::from(self.value(a)).apply(*op, self.value(b).into()).bounds().0,
                _ => index.constant().unwrap(),
            }
        }

        fn block(&mut self, block: &[Stmt]) {
            for statement in block {
                match statement {
                    Stmt::Let(var, index) => _ = self.values.insert(*var, self.value(index)),
                    Stmt::For { var, start, end, body, .. } => (self.value(start)..self.value(end)).for_each(|trip| {
                        self.values.insert(*var, trip);
                        self.block(body);
                    }),
                    Stmt::If { condition, then, .. } if self.value(condition) != 0 => self.block(then),
                    Stmt::Define(_, Compute::Load(address)) => {
                        self.loads.push(self.value(&address.offset));
                        self.misses += usize::from(self.cached.insert(self.value(&address.offset) / 64));
                    }
                    Stmt::Call { arguments, .. } => arguments.iter().for_each(|argument| {
                        let Argument::Address(address) = argument else { unreachable!() };
                        self.asked.push(self.value(&address.offset));
                        self.cached.insert(self.value(&address.offset) / 64);
                    }),
                    _ => {}
                }
            }
        }
    }

    /// The percentage of a nest's lines that are asked for in time. Each loop is an extent and a stride in floats.
    #[track_caller]
    fn covered(loops: &[(usize, usize)], is_guarded: bool) -> usize {
        let mut code = Builder::default();
        let tensor = code.pointer_parameter("in", false);
        code.nest(&Vec::from_iter(loops.iter().map(|it| it.0)), |code, at| {
            let offset = at.iter().zip(loops).fold(Index::from(0), |sum, (at, it)| sum + at * (4 * it.1));
            let condition = if is_guarded { at[0].less(7) } else { true.into() };
            code.when(condition, |code| _ = code.define(DType::F32, Compute::Load(tensor.plus(offset))));
        });
        let (mut before, mut after) = (Run::default(), Run::default());
        before.block(&code.block);
        code.prefetch(&Device);
        after.block(&code.block);
        assert_eq!(before.loads, after.loads);
        let last = before.loads.iter().max().unwrap() + 3;
        assert!(after.asked.iter().all(|address| (0..=last).contains(address)));
        assert!(after.asked.len() < 3 * before.misses, "it asks again and again");
        100 - 100 * after.misses / before.misses
    }

    #[test]
    fn long_streams_are_asked_for_ahead_and_within_their_tensor() {
        assert!(covered(&[(10_001, 1)], false) > 90);
        // Planes that become channels, columns of a matrix, and a row too long to stay.
        assert!(covered(&[(50, 60), (60, 1), (3, 3000)], false) > 85);
        assert!(covered(&[(3, 16), (1500, 48), (16, 1)], false) > 90);
        assert!(covered(&[(2, 0), (70_000, 1)], false) > 90);
    }

    #[test]
    fn short_reused_or_conditional_streams_are_not() {
        assert_eq!(covered(&[(5, 0), (8000, 1)], false), 0);
        assert_eq!([covered(&[(1000, 1)], false), covered(&[(10_001, 1)], true)], [0, 0]);
    }
}
