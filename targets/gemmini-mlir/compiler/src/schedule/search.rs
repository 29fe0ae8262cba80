//! Tries every worthwhile tiling and keeps the cheapest.

use super::{Layout, Schedule, Tiling};
use crate::problem::{Correction, Problem};
use merlin_gemmini_hardware::Hardware;

/// `None` if not even the smallest tiling fits. Ties go to the first found, so the choice is repeatable.
pub fn search(problem: &Problem, hardware: &Hardware) -> Option<Schedule> {
    let (dim, [rows, columns], sum_rows) = (hardware.dim, problem.axes, hardware.accumulator.rows() / 2);
    let channel_blocks =
        block_counts(problem.channels.div_ceil(problem.pass_depth), hardware.scratchpad.rows() / 4 / dim);
    let mut best: Option<(u64, Schedule)> = None;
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
                        let cost = schedule.cost();
                        if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                            best = Some((cost, schedule));
                        }
                    }
                }
            }
        }
    }
    best.map(|(_, schedule)| schedule)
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
