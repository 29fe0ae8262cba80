//! Tries every worthwhile tiling and keeps the cheapest of each kind.

use super::{Layout, Schedule, Tiling};
use crate::problem::{Correction, Problem};
use merlin_gemmini_hardware::Hardware;
use std::collections::BTreeMap;

/// The cheapest schedule of each kind. Those of one kind have much the same code, so an estimate ranks them well.
pub(super) struct Cheapest<T> {
    /// With their costs, and their places among all that were offered.
    kinds: BTreeMap<[u32; 4], (u64, usize, T)>,
    offered: usize,
}

impl<T> Cheapest<T> {
    pub fn new() -> Self {
        Self { kinds: BTreeMap::new(), offered: 0 }
    }

    /// Schedules are of one kind if these counts are of like sizes: 1, 2, 3 or 4, 5 to 8, and so on.
    pub fn offer(&mut self, counts: [usize; 4], cost: u64, schedule: impl FnOnce() -> T) {
        let kind = counts.map(|count| count.next_power_of_two().ilog2());
        self.offered += 1;
        if self.kinds.get(&kind).is_none_or(|&(least, ..)| cost < least) {
            self.kinds.insert(kind, (cost, self.offered, schedule()));
        }
    }

    /// Ties go to the first found, so the choice is repeatable.
    pub fn ranked(self) -> Vec<T> {
        let mut all: Vec<_> = self.kinds.into_values().collect();
        all.sort_by_key(|&(cost, place, _)| (cost, place));
        all.into_iter().map(|(.., schedule)| schedule).collect()
    }
}

/// The cheapest comes first. There is none if not even the smallest tiling fits.
pub fn search(problem: &Problem, hardware: &Hardware) -> Vec<Schedule> {
    let (dim, [rows, columns], sum_rows) = (hardware.dim, problem.axes, hardware.accumulator.rows() / 2);
    let channel_blocks =
        block_counts(problem.channels.div_ceil(problem.pass_depth), hardware.scratchpad.rows() / 4 / dim);
    let mut cheapest = Cheapest::new();
    for filter_blocks in block_counts(problem.filters.div_ceil(dim), sum_rows) {
        let room = sum_rows / filter_blocks;
        for width in tile_sizes(columns.outputs, room, dim) {
            for height in tile_sizes(rows.outputs, room / width, usize::MAX) {
                let layouts = [
                    (Layout::Wide, filter_blocks > 1 || problem.correction != Correction::None),
                    (Layout::Rows, true),
                    (Layout::Flat, height > 1),
                ];
                for (layout, _) in layouts.into_iter().filter(|(_, differs)| *differs) {
                    let pixels = [height, width];
                    let shape = Tiling {
                        pixels,
                        taps: [1, 1],
                        channel_blocks: 1,
                        filter_blocks,
                        layout,
                        filters_outermost: false,
                    };
                    for schedule in with_reductions(problem, shape, &channel_blocks, hardware) {
                        let counts =
                            [1 << layout as usize, schedule.pixel_tiles(), schedule.filter_groups(), schedule.chunks()];
                        cheapest.offer(counts, schedule.cost(), || schedule);
                    }
                }
            }
        }
    }
    cheapest.ranked()
}

/// The ways to feed one shape of tile. A window is split only if it does not fit whole.
fn with_reductions<'a>(
    problem: &'a Problem,
    shape: Tiling,
    channel_blocks: &'a [usize],
    hardware: &'a Hardware,
) -> impl Iterator<Item = Schedule> + 'a {
    let [rows, columns] = problem.axes.map(|axis| axis.taps);
    let fits = |taps: &[usize; 2]| Schedule::new(problem, Tiling { taps: *taps, ..shape }, hardware).is_some();
    let taps = [[rows, columns], [1, columns], [1, 1]].into_iter().find(fits);
    taps.into_iter().flat_map(move |taps| {
        [false, true].into_iter().flat_map(move |filters_outermost| {
            let tiling = move |&channel_blocks| Tiling { taps, channel_blocks, filters_outermost, ..shape };
            channel_blocks.iter().map(tiling).map_while(move |tiling| Schedule::new(problem, tiling, hardware))
        })
    })
}

/// Powers of two, which keep transfers on whole cache lines, and the even splits nearest to them.
pub(super) fn block_counts(total: usize, limit: usize) -> Vec<usize> {
    let powers = (0..usize::BITS).map(|exponent| 1 << exponent).take_while(|&power| power < 2 * total);
    let counts = powers.flat_map(|power: usize| [power.min(total), total.div_ceil(total.div_ceil(power))]);
    sorted(counts.filter(|&count| count <= limit))
}

/// The last tile is moved back to end at the edge, so sizes that split the extent evenly repeat least work.
pub(super) fn tile_sizes(extent: usize, limit: usize, granule: usize) -> Vec<usize> {
    let sizes = (1..=extent.min(limit)).filter(|&size| size <= 16 || size == extent || size.is_multiple_of(8));
    let whole_pieces = sizes.clone().filter(|size| size.is_multiple_of(granule));
    sorted(sizes.map(|size| extent.div_ceil(extent.div_ceil(size))).chain(whole_pieces))
}

fn sorted(values: impl Iterator<Item = usize>) -> Vec<usize> {
    values.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
