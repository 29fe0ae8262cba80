//! Orders a nest's loops for a small cache, and chooses how many elements to compute together.

use crate::host::lanes::{self, Lanes, Step, Walk};
use crate::ir::{Builder, Index};
use crate::nest::{Block, LinearNest};
use merlin_buffer::DType;
use merlin_buffer::elementary::Function;
use merlin_buffer::generic::{Binary, Expr, Unary};

/// Independent floats that hide each other's latency.
pub const CHAINS: usize = 4;
const FLOAT_REGISTERS: usize = 32;
/// A longer body would crowd the instruction cache.
const MOST_NODES_TO_INTERLEAVE: usize = 48;
/// So short a body feels the loop's own instructions.
const FEW_NODES: usize = 6;
const LINE_BYTES: usize = 64;
/// What a loop can count on finding in the data cache again, while other data streams through it.
const REUSED_BYTES: usize = 2048;

pub struct Tiling {
    /// The parallel loops, outermost first.
    order: Vec<usize>,
    /// The last loop runs in pieces of this length, and this many loops before it run within each piece.
    piece: Option<(usize, usize)>,
    /// How many results are computed together.
    lanes: usize,
    /// A loop whose neighbours share what they read, as the rows of a product do, and how many of them are taken.
    rows: Option<(usize, usize)>,
    /// How many steps of a reduction are taken together.
    pub steps: usize,
}

/// How an access moves through memory.
struct Stream {
    steps: Vec<usize>,
    size: usize,
}

impl Tiling {
    pub fn of(nest: &LinearNest) -> Self {
        let stream = |steps: &[i64], dtype: DType| Stream {
            steps: steps.iter().map(|step| step.unsigned_abs() as usize).collect(),
            size: dtype.size(),
        };
        let reads = nest.body.accesses.iter().map(|(&node, it)| stream(&it.position.steps, nest.body.code.dtype(node)));
        let streams: Vec<_> = reads.chain([stream(&nest.result.steps, nest.dtype)]).collect();
        let contiguous =
            |axis: usize| streams.iter().filter(|it| it.steps[axis] == it.size).map(|it| it.size).sum::<usize>();
        let long: Vec<_> = (0..nest.extents.len()).filter(|&axis| nest.extents[axis] > 1).collect();
        let plain = Self { order: (0..nest.rank).collect(), piece: None, lanes: 1, rows: None, steps: 1 };
        let Some(&last) = long.last() else { return plain };
        if nest.extents.len() > nest.rank {
            let points = points(nest, last);
            if let Some(rows) = shared_rows(nest, &streams, last).filter(|_| points >= 2 * CHAINS) {
                let height = lanes::widths(&[nest.extents[rows]], CHAINS)[0];
                return Self {
                    lanes: 1 << (CHAINS * CHAINS / height).ilog2(),
                    rows: Some((rows, height)),
                    steps: CHAINS,
                    ..plain
                };
            }
            let across = long.iter().rfind(|&&axis| axis < nest.rank).map_or(0, |&axis| contiguous(axis));
            // Going across rows fetches each line again for every group of lanes, so it takes wider ones.
            let is_along = last >= nest.rank && contiguous(last) + nest.dtype.size() > across;
            let lanes = if is_along { CHAINS } else { 4 * CHAINS / nest.init.code.yields.len() };
            let lanes = lanes.min(points).min(nest.extents[..nest.rank].iter().product()).max(1);
            return Self { lanes, steps: points / lanes, ..plain };
        }
        // An axis along which a coordinate is computed leaves less to hoist, and its stream is unknown.
        let computed =
            || nest.body.accesses.values().flat_map(|it| &it.computed).map(|it| &nest.body.follows[it.node.0]);
        let suits = |&axis: &usize| {
            axis == last
                || (nest.extents[axis] >= 2 * CHAINS && computed().all(|it| it.contains(&axis) == it.contains(&last)))
        };
        // What stays in place is read only once.
        let easy = |&axis: &usize| {
            contiguous(axis) + streams.iter().filter(|it| it.steps[axis] == 0).map(|it| it.size).sum::<usize>()
        };
        let inner = long.iter().copied().filter(suits).max_by_key(easy).unwrap_or(last);
        let (length, within) = piece(nest, &streams, inner);
        let mut order: Vec<_> = (0..nest.rank).filter(|axis| *axis != inner && !within.contains(axis)).collect();
        order.extend(within.iter().chain([&inner]));
        let piece = (!within.is_empty() && length < nest.extents[inner]).then_some((length, within.len()));
        Self { order, piece, lanes: points(nest, inner), ..plain }
    }

    /// Visits every result. Before each loop, `enter` gets the coordinates so far and the loops still to come.
    pub fn visit<State>(
        &self,
        code: &mut Builder,
        nest: &LinearNest,
        state: &State,
        enter: &impl Fn(&mut Builder, &State, &Lanes, &[usize]) -> State,
        visit: Step<State, ()>,
    ) {
        let ordered: Vec<_> = self.order.iter().map(|&axis| nest.extents[axis]).collect();
        // Runs more loops within `outer`. The last of all counts from `start`.
        let run = |code: &mut Builder,
                   state: &State,
                   outer: &[Index],
                   extents: &[usize],
                   start: Index,
                   then: Option<Step<State, ()>>| {
            let restored = |lanes: &Lanes| {
                Vec::from_iter(lanes.iter().map(|inner| {
                    let mut at = vec![Index::from(0); nest.rank];
                    self.order.iter().zip(outer.iter().chain(inner)).for_each(|(&axis, x)| at[axis] = x.clone());
                    self.order.last().into_iter().for_each(|&axis| at[axis] = &start + &at[axis]);
                    at
                }))
            };
            let mut widths = lanes::widths(extents, if then.is_some() { 1 } else { self.lanes });
            if let Some((axis, height)) = self.rows {
                widths[..=axis].fill(1);
                widths[axis] = height;
            }
            Walk {
                extents,
                widths: &widths,
                enter: &|code, state, at| enter(code, state, &restored(at), &self.order[outer.len() + at[0].len()..]),
                visit: &|code, state, at| match then {
                    Some(then) => then(code, state, at),
                    None => visit(code, state, &restored(at)),
                },
            }
            .run(code, state);
        };
        let Some((length, within)) = self.piece else { return run(code, state, &[], &ordered, 0.into(), None) };
        let (outer, inner) = ordered.split_at(ordered.len() - within - 1);
        let (whole, rest) = (inner[within] / length, inner[within] % length);
        let pieces: Step<State, ()> = &|code, state, outer| {
            for (first, count, size) in [(0, whole, length), (whole, usize::from(rest > 0), rest)] {
                code.repeat_rolled("piece", count, |code, piece| {
                    run(code, state, &outer[0], &[&inner[..within], &[size]].concat(), (piece + first) * length, None);
                });
            }
        };
        run(code, state, &[], outer, 0.into(), Some(pieces));
    }
}

/// The last parallel loop but one, if of the two operands of a reduction one ignores it, and one the last.
fn shared_rows(nest: &LinearNest, streams: &[Stream], step: usize) -> Option<usize> {
    let mut long = (0..nest.rank).rev().filter(|&axis| nest.extents[axis] > 1);
    let (columns, rows) = long.next().zip(long.next())?;
    let shares = |ignored: usize, followed: usize| {
        streams.iter().any(|it| it.steps[ignored] == 0 && it.steps[followed] > 0 && it.steps[step] > 0)
    };
    (shares(columns, rows) && shares(rows, columns) && nest.init.code.yields.len() == 1).then_some(rows)
}

/// How far to go along `inner` at a time, and the loops that then find the same lines in the cache.
fn piece(nest: &LinearNest, streams: &[Stream], inner: usize) -> (usize, Vec<usize>) {
    let others = || (0..nest.rank).filter(|&axis| axis != inner && nest.extents[axis] > 1);
    let crosses = |it: &Stream, axis: usize| (1..it.steps[inner].min(LINE_BYTES)).contains(&it.steps[axis]);
    let repeats = |it: &Stream, axis: usize| it.steps[axis] == 0 && it.steps[inner] > 0;
    let is_crossed = others().any(|axis| streams.iter().any(|it| crosses(it, axis)));
    let reuses = |it: &Stream, axis: usize| if is_crossed { crosses(it, axis) } else { repeats(it, axis) };
    let within: Vec<_> = others().filter(|&axis| streams.iter().any(|it| reuses(it, axis))).collect();
    let reused = streams.iter().filter(|it| within.iter().any(|&axis| reuses(it, axis)));
    let bytes: usize = reused.map(|it| it.steps[inner].min(LINE_BYTES)).sum();
    (1 << (REUSED_BYTES / bytes.max(1)).max(4 * CHAINS).ilog2(), within)
}

/// How many points of the nest's loops to take together.
fn points(nest: &LinearNest, innermost: usize) -> usize {
    let body = &nest.body;
    let varying = || body.needed.iter().map(|step| step.0).filter(|node| body.follows[node.0].contains(&innermost));
    let calls = varying().map(|node| &body.code.nodes[node.0]).any(|node| match node.expr {
        _ if node.dtype == DType::F16 => true,
        Expr::Unary(op @ (Unary::Exp | Unary::Tanh | Unary::Erf), _) => Function::of(op, node.dtype).is_none(),
        Expr::Unary(Unary::Log | Unary::Sin | Unary::Cos, _) | Expr::Binary(Binary::Pow, ..) => true,
        _ => false,
    });
    if calls || varying().count() > MOST_NODES_TO_INTERLEAVE {
        return 1;
    }
    let (shared, each) = float_registers(body, innermost);
    let most = if varying().count() <= FEW_NODES && shared < CHAINS { 4 * CHAINS } else { 2 * CHAINS };
    // Each lane adds cold code, and saves a smaller share of the stalls than the one before.
    let work = nest.extents.iter().fold(1, |work: usize, &extent| work.saturating_mul(extent));
    let points =
        (FLOAT_REGISTERS.saturating_sub(shared) / each.max(1)).clamp(CHAINS, most).min((work / 2).isqrt()).max(1);
    // A power of two keeps a group within a line.
    if points > 2 * CHAINS { 1 << points.ilog2() } else { points }
}

/// About how many hold what all lanes share, and how many each lane needs at once.
fn float_registers(body: &Block, innermost: usize) -> (usize, usize) {
    let is_float = |node: usize| body.code.nodes[node].dtype.is_float();
    let (mut live, mut shared, mut each) = (Vec::from_iter(body.code.yields.iter().map(|node| node.0)), 0, 0);
    for (node, quantisation) in body.needed.iter().rev() {
        if !body.follows[node.0].contains(&innermost) {
            continue;
        }
        let (constants, temporaries) = match (&body.code.nodes[node.0].expr, quantisation) {
            (_, Some(_)) => (2, 1),
            (Expr::Unary(Unary::Exp, _), _) => (15, 2),
            (Expr::Unary(Unary::Tanh | Unary::Erf, _), _) => (4, 2),
            (Expr::Binary(Binary::Div, ..), _) => (1, 1),
            _ => (0, 0),
        };
        live.retain(|other| *other != node.0);
        shared += constants;
        for argument in body.arguments(*node, quantisation) {
            let varies = body.follows[argument.0].contains(&innermost);
            shared += usize::from(!varies && is_float(argument.0));
            live.extend((varies && !live.contains(&argument.0)).then_some(argument.0));
        }
        each = each.max(live.iter().filter(|&&node| is_float(node)).count() + temporaries);
    }
    (shared, each)
}
