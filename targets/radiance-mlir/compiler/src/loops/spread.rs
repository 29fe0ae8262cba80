//! Deals a tile's results out to threads. One that computes several reads what they share once.

use super::work::{Block, CARRIED, Work};
use merlin_buffer::generic::Expr;
use merlin_codegen::ir::{Builder, Index, Team};
use merlin_radiance_hardware::{CORES, LANES, shared_turns};

/// More accumulators would not stay in registers.
const MOST_ACCUMULATOR_WORDS: usize = 16;
/// The instructions with which a thread finds its place, and those of a loop's turn.
const PLACING: usize = 14;
const TURNING: usize = 4;
/// A lone warp's cycles for an instruction, and those for fetching one the first time.
const LATENCY: usize = 4;
const COLD: usize = 8;

/// Nobody has published how fast shared memory is, and Cyclotron's is several times slower than our model's. So each
/// access counts as so many cycles more, which settles near ties in favour of fewer.
const ACCESS_MARGIN: usize = 3;

#[derive(Clone)]
pub struct Spread {
    tile: Vec<usize>,
    /// For each axis, how many results a thread has along it.
    repeats: Vec<usize>,
    /// The axis along which neighbouring lanes lie.
    lanes_along: usize,
    /// How far each lane is shifted along the last axis, so that a transposition spreads over a bank's columns.
    skew: usize,
}

/// For each loop, the bytes by which a step moves an address in shared memory. Empty for any other address.
pub type Steps<'s> = &'s [i64];

impl Spread {
    /// The one that is estimated to be quickest, among those that compute at most `most_results`.
    pub fn choose(
        work: &Work,
        tile: &[usize],
        steps: &[Steps],
        result: Steps,
        team: Team,
        most_results: usize,
    ) -> Self {
        let rank = work.rank();
        let plain =
            Self { tile: tile[..rank].into(), repeats: vec![1; rank], lanes_along: rank.saturating_sub(1), skew: 0 };
        let axes = Vec::from_iter((0..rank).rev().filter(|&axis| tile[axis] > 1).take(3));
        let words = work.accumulators().map(|dtype| dtype.size().div_ceil(4)).sum::<usize>().max(2);
        let mut blocked = vec![plain.clone()];
        for &axis in &axes {
            let longer = |it: &Self| {
                [2, 3, 4, 8].map(|count| Self {
                    repeats: [&it.repeats[..axis], &[count], &it.repeats[axis + 1..]].concat(),
                    ..it.clone()
                })
            };
            let fits = |it: &Self| {
                it.repeats[axis] <= tile[axis]
                    && it.points() * words <= MOST_ACCUMULATOR_WORDS.max(words)
                    && it.items() * it.points() <= most_results
            };
            blocked.extend(Vec::from_iter(blocked.iter().flat_map(longer).filter(fits)));
        }
        let skews = |axis: usize| {
            [0].into_iter()
                .chain((axis + 1 < rank && tile[rank - 1] > 1).then(|| 4usize.div_ceil(work.result.dtype.size())))
        };
        let lanes = Vec::from_iter(axes.iter().flat_map(|&axis| skews(axis).map(move |skew| (axis, skew))));
        let all = blocked
            .iter()
            .flat_map(|it| lanes.iter().map(|&(lanes_along, skew)| Self { lanes_along, skew, ..it.clone() }));
        all.min_by_key(|it| it.cycles(work, tile[rank..].iter().product(), steps, result, team)).unwrap_or(plain)
    }

    /// How many threads a tile takes.
    pub fn items(&self) -> usize {
        (0..self.tile.len()).map(|axis| self.threads(axis)).product()
    }

    /// How many results each has.
    pub fn points(&self) -> usize {
        self.repeats.iter().product()
    }

    /// The coordinates in the tile of an item's results.
    pub fn place(&self, code: &mut Builder, item: &Index) -> Vec<Vec<Index>> {
        let first = Vec::from_iter(self.first(item).into_iter().map(|at| code.bind("at", at)));
        (0..first.len()).fold(vec![Vec::new()], |points, axis| {
            let further = |point: &Vec<Index>| {
                Vec::from_iter(
                    (0..self.repeats[axis]).map(|it| [&point[..], &[&first[axis] + it * self.gap(axis)]].concat()),
                )
            };
            points.iter().flat_map(further).collect()
        })
    }

    /// Between a thread's results. Where the repeats do not divide the tile, some results are computed twice.
    fn gap(&self, axis: usize) -> usize {
        self.tile[axis] / self.repeats[axis]
    }

    fn threads(&self, axis: usize) -> usize {
        self.tile[axis] - (self.repeats[axis] - 1) * self.gap(axis)
    }

    fn first(&self, item: &Index) -> Vec<Index> {
        let (rank, mut stride) = (self.tile.len(), 1);
        let mut at = vec![Index::from(0); rank];
        for axis in
            [self.lanes_along].into_iter().take(rank).chain((0..rank).rev().filter(|&axis| axis != self.lanes_along))
        {
            at[axis] = item / stride % self.threads(axis);
            stride *= self.threads(axis);
        }
        if self.skew > 0 {
            at[rank - 1] = (&at[rank - 1] + &at[self.lanes_along] * self.skew) % self.threads(rank - 1);
        }
        at
    }

    fn cycles(&self, work: &Work, depth: usize, steps: &[Steps], result: Steps, team: Team) -> usize {
        let lanes = Vec::from_iter(
            (0..LANES.min(self.items()))
                .map(|item| Vec::from_iter(self.first(&item.into()).iter().flat_map(Index::constant))),
        );
        let turns = |steps: Steps| {
            let address = |at: &Vec<i64>| {
                at.iter().zip(steps).map(|(at, step)| at * step).sum::<i64>().rem_euclid(1 << 15) as u32
            };
            shared_turns(lanes.iter().map(address)) as usize + ACCESS_MARGIN
        };
        // The instructions of a block for one thread, and the cycles for which it holds shared memory.
        let cost = |block: &Block, is_counted: &dyn Fn(u32) -> bool| {
            let nodes = block.code.nodes.iter().zip(&block.follows).zip(&block.accesses);
            nodes.filter(|it| is_counted(*it.0.1)).fold([0, 0], |[instructions, memory], ((node, follows), access)| {
                let copies: usize = (0..self.tile.len())
                    .filter(|axis| follows >> axis & 1 == 1)
                    .map(|axis| self.repeats[axis])
                    .product();
                let each = match node.expr {
                    Expr::Const(_) | Expr::Accumulator(_) | Expr::Bitcast(_) => 0,
                    Expr::Unary(..) | Expr::Lookup { .. } => 10,
                    Expr::Select { .. } => 4,
                    _ => 1,
                };
                [instructions + copies * each, memory + access.map_or(0, |access| copies * turns(steps[access]))]
            })
        };
        let (in_loop, once) = (|follows: u32| follows & CARRIED != 0 || follows >> self.tile.len() != 0, |_| true);
        let (step, rest) = (
            cost(&work.step, &in_loop),
            [cost(&work.start, &once), cost(&work.step, &|it| !in_loop(it)), cost(&work.finish, &once)],
        );
        let [outside, memory] = [0, 1].map(|which| rest.iter().map(|it| it[which]).sum::<usize>());
        let outside = outside + PLACING + 2 * self.skew.min(1) + self.points();
        let instructions = outside + if step[0] > 0 { depth * (step[0] + TURNING) } else { 0 };
        let (memory, groups) = (memory + depth * step[1] + self.points() * turns(result), self.items().div_ceil(LANES));
        let bounds = [
            groups.div_ceil(CORES) * instructions,
            groups.div_ceil(team.warps) * instructions * LATENCY,
            groups * memory,
        ];
        bounds.into_iter().max().unwrap_or(0) + bounds.into_iter().sum::<usize>() / 8 + COLD * (outside + step[0])
    }
}
