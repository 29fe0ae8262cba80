//! The coordinates of a tile and of a step, worked out from their numbers.

use crate::schedule::{Ring, Schedule};
use merlin_codegen::ir::{Builder, Index};

pub struct Tile {
    pub number: Index,
    pub instance: Index,
    pub pixel_tile: Index,
    pub filter_group: Index,
    pub image: Index,
    /// The first stored pixel: row, then column.
    pub first_pixel: [Index; 2],
    /// The rows and columns at its start that it leaves to its neighbours, because their bias may be overwritten.
    pub ceded: [Index; 2],
    /// The first sum, which lies in the pool's padding if negative.
    pub first_sum: [Index; 2],
    pub first_filter: Index,
    /// Fewer in the last group.
    pub filters: Index,
    /// The first of its accumulator rows.
    pub row: Index,
}

pub struct Step {
    pub tile: Tile,
    pub chunk: Index,
    pub first_tap: [Index; 2],
    pub first_channel: Index,
    /// Fewer in the last group.
    pub channels: Index,
    pub input: Place,
    pub weights: Place,
}

/// Where in the scratchpad a step finds one operand.
pub struct Place {
    pub row: Index,
    /// False if an earlier step left it there.
    pub is_new: Index,
    /// Whether no earlier chunk has had its slot.
    pub is_first: Index,
}

impl Tile {
    pub fn at(code: &mut Builder, schedule: &Schedule, number: &Index) -> Self {
        let Schedule { problem, tiling, spans, .. } = schedule;
        let instances = ("instance", problem.instances);
        let (pixels, filters) = (("pixel_tile", schedule.pixel_tiles()), ("filter_group", schedule.filter_groups()));
        let [instance, pixel_tile, filter_group] = if tiling.filters_outermost {
            let [instance, filter_group, pixel_tile] = code.unflatten(number, [instances, filters, pixels]);
            [instance, pixel_tile, filter_group]
        } else {
            code.unflatten(number, [instances, pixels, filters])
        };
        let (image, position, first_pixel) = corner(code, schedule, &pixel_tile);
        let ceded = [0, 1].map(|axis| {
            let overlaps = !problem.axes[axis].outputs.is_multiple_of(tiling.pixels[axis]);
            let shared = (&position[axis] * tiling.pixels[axis] - &first_pixel[axis]).max(0);
            if overlaps && problem.has_bias_for_each_pixel() { code.bind("ceded", shared) } else { 0.into() }
        });
        let first_sum = [0, 1].map(|axis| {
            let pool = problem.axes[axis].pool;
            if spans[axis].is_clipped {
                0.into()
            } else {
                code.bind("sum", &first_pixel[axis] * pool.stride - pool.pad)
            }
        });
        let (first_filter, filters) =
            group(code, "filters", &filter_group, tiling.filter_blocks * schedule.dim, problem.filters);
        let row = code.bind("sums_row", number % 2 * schedule.sums.half);
        let number = number.clone();
        Self {
            number,
            instance,
            pixel_tile,
            filter_group,
            image,
            first_pixel,
            ceded,
            first_sum,
            first_filter,
            filters,
            row,
        }
    }

    /// Among those of all instances.
    pub fn filters_before(&self, schedule: &Schedule) -> Index {
        &self.instance * schedule.problem.filters + &self.first_filter
    }
}

impl Step {
    pub fn at(code: &mut Builder, schedule: &Schedule, number: &Index) -> Self {
        let Schedule { problem, tiling, spans, .. } = schedule;
        let [tile, chunk] = code.unflatten(number, [("tile", schedule.tiles()), ("chunk", schedule.chunks())]);
        let tile = Tile::at(code, schedule, &tile);
        let reduction =
            [("group", schedule.channel_groups()), ("taps", spans[0].tap_groups), ("taps", spans[1].tap_groups)];
        let [channel_group, tap_group @ ..] = code.unflatten(&chunk, reduction);
        let first_tap = [0, 1].map(|axis| &tap_group[axis] * tiling.taps[axis]);
        let (first_channel, channels) =
            group(code, "channels", &channel_group, tiling.channel_blocks * problem.pass_depth, problem.channels);

        // A resident chunk is numbered among its operand's distinct chunks, and loaded by its first user.
        let mut slot = |ring: &Ring, own: &Index, own_count: usize, user: &Index| {
            let distinct = (&tile.instance * own_count + own) * schedule.chunks() + &chunk;
            let (loads, is_new) =
                if ring.resident { (distinct, user.equals(0)) } else { (number.clone(), true.into()) };
            let (position, is_first) = (code.bind("slot", &loads % ring.slots), loads.less(ring.slots));
            let row = &position % 2 * ring.side_rows + position / 2 * ring.chunk_rows + ring.first_row;
            Place { row: code.bind("slot_row", row), is_new, is_first }
        };
        let input = slot(&schedule.inputs, &tile.pixel_tile, schedule.pixel_tiles(), &tile.filter_group);
        let weights = slot(&schedule.weights, &tile.filter_group, schedule.filter_groups(), &tile.pixel_tile);
        Self { tile, chunk, first_tap, first_channel, channels, input, weights }
    }
}

/// For a pixel tile of the band: its image, its row and column among the tiles, and its first stored pixel.
pub fn corner(code: &mut Builder, schedule: &Schedule, pixel_tile: &Index) -> (Index, [Index; 2], [Index; 2]) {
    let Schedule { problem, tiling, spans, band_start, .. } = schedule;
    let grid = [("image", problem.images), ("tile_y", spans[0].tiles), ("tile_x", spans[1].tiles)];
    let [image, position @ ..] = code.unflatten(&(pixel_tile + band_start.clone().unwrap_or(0.into())), grid);
    // The last tile overlaps its neighbour rather than being smaller, so all tiles share their code.
    let first_pixel = [0, 1].map(|axis| {
        let last = problem.axes[axis].outputs - tiling.pixels[axis];
        code.bind("pixel", (&position[axis] * tiling.pixels[axis]).min(last))
    });
    (image, position, first_pixel)
}

/// The start and the length of one piece when `total` is cut into pieces of `size`.
fn group(code: &mut Builder, name: &'static str, number: &Index, size: usize, total: usize) -> (Index, Index) {
    (code.bind("first", number * size), code.bind(name, piece(total, number, size)))
}

/// The length of one piece, which must exist, when `total` is cut into pieces of `size`.
pub fn piece(total: impl Into<Index>, number: &Index, size: usize) -> Index {
    (total.into() - number * size).min(size)
}
