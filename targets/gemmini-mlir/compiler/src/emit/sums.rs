//! A tile's way into the accumulator, as a bias, and out of it.

use super::bundle::over_bundles;
use super::step::{Tile, piece};
use super::{Memory, Transfers, turned};
use crate::isa::{ACCUMULATOR, Activation, Block, FULL_WIDTH, Instructions, MEASURE, Narrowing, Pooling, Slot};
use crate::problem::{Correction, Problem, Readout};
use crate::schedule::Schedule;
use merlin_buffer::DType;
use merlin_codegen::ir::{Address, Builder, Compute, Index};

/// Sets up the stores of a whole problem.
pub fn configure(code: &mut Builder, problem: &Problem) {
    code.configure_store(narrowing(problem), None);
    if let Readout::Normalised { polynomial, .. } = problem.readout {
        code.configure_normaliser(polynomial);
    }
}

fn narrowing(problem: &Problem) -> Narrowing {
    let scale = match problem.readout {
        Readout::Scaled { scale, .. } | Readout::Normalised { scale, .. } => scale,
        Readout::Sums | Readout::PerFilter { .. } => 1.0,
    };
    Narrowing {
        stride: problem.output.pixel[1],
        scale: scale.to_bits().into(),
        activation: problem.readout.activation(),
    }
}

/// Fills the tile with its biases, if there are any.
pub fn seed<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, tile: &'a Tile) -> Transfers<'a> {
    let Some((bias, strides)) = memory.bias.as_ref().zip(schedule.problem.bias) else { return Transfers::none() };
    if schedule.problem.is_turned {
        return turned::seed(code, schedule, bias, tile, 0);
    }
    let (dim, bytes) = (schedule.dim, schedule.problem.bias_bytes());
    let first = strides.offset(&tile.instance, &tile.image, &tile.first_pixel) + &tile.first_filter * bytes;
    let first = bias.plus(code.bind("bias", first));
    if schedule.problem.has_bias_for_each_pixel() {
        let [height, pieces] = [schedule.tiling.pixels[0], schedule.tiling.pixels[1].div_ceil(dim)];
        return Transfers::new(code, (height * pieces).into(), move |code, number| {
            let [line, part] = code.unflatten(&number, [("line", height), ("piece", pieces)]);
            own_rows(code, schedule, tile, &line, &part, |code, skipped, rows| {
                let from = first.plus(&line * strides.pixel[0] + (&part * dim + &skipped) * strides.pixel[1]);
                let row = &line * schedule.sums.pitch + &part * schedule.sums.piece_stride + skipped;
                code.repeat("block", tile.filters.div_ceil(dim), |code, block| {
                    let to =
                        Block::new(first_row(schedule, tile, &block) + row, rows, piece(&tile.filters, &block, dim));
                    code.mvin(Slot::Broadcast, from.plus(block * (dim * bytes)), to);
                });
            });
        });
    }
    broadcast(code, (schedule, tile), first, dim * bytes, 0)
}

/// Loads one row for each block, `stride` bytes apart, into all of the tile's. `flags` are added to their addresses.
pub fn broadcast<'a>(
    code: &mut Builder,
    (schedule, tile): (&'a Schedule, &'a Tile),
    from: Address,
    stride: usize,
    flags: i64,
) -> Transfers<'a> {
    over_bundles(code, (schedule, tile), (schedule.seed_bundles(), 1), move |code, bundle| {
        let strides = [stride, 0, 0];
        let from = from.plus(code.bind("from", bundle.offset(strides)));
        bundle.for_each(code, 1, |code, piece| {
            code.mvin(Slot::Broadcast, from.plus(piece.offset(strides)), seeded(schedule, piece.rows, flags));
        });
    })
}

/// Where the block stride is the shorter, the rows that it leaves out are a gap between lines.
pub fn seeded(schedule: &Schedule, block: Block, flags: i64) -> Block {
    Block::new(block.row + flags, block.rows.min(schedule.broadcast_block_stride()), block.columns)
}

pub fn store<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    memory: &'a Memory,
    tile: &'a Tile,
    to: &'a Address,
) -> Transfers<'a> {
    if schedule.problem.is_turned {
        return turned::store(code, schedule, memory, tile, to);
    }
    let (problem, dim, [height, width]) = (&schedule.problem, schedule.dim, schedule.tiling.pixels);
    let (strides, bytes) = (&problem.output, problem.readout.element_bytes());
    let corner = strides.offset(&tile.instance, &tile.image, &tile.first_pixel) + &tile.first_filter * bytes;
    let corner = to.plus(code.bind("corner", corner));
    let flags = if problem.readout == Readout::Sums { FULL_WIDTH } else { 0 };
    let (blocks, repeats) =
        (schedule.store_blocks(), if memory.scales.is_some() { problem.filters.min(dim) } else { 1 });
    // Calls `store` after each of some configurations, given by the first and their count, with the columns that it takes
    // if not all. Stores stay in order, so each narrower one leaves its last column as it should be.
    let configured = move |code: &mut Builder,
                           block: &Index,
                           repeats: (Index, usize),
                           pooling,
                           store: &dyn Fn(&mut Builder, Option<Index>)| {
        let Some(scales) = &memory.scales else {
            let differs = problem.is_pooled() || matches!(problem.correction, Correction::Dither { .. });
            code.when(differs.into(), |code| code.configure_store(narrowing(problem), pooling));
            return store(code, None);
        };
        let filters = code.bind("filters", piece(&tile.filters, block, dim));
        let first = &tile.instance * problem.scale_stride + (&tile.first_filter + block * dim) * DType::F32.size();
        let widest = code.bind("widest", filters - repeats.0);
        code.repeat_rolled("repeat", widest.min(repeats.1), |code, repeat| {
            let columns = code.bind("columns", widest - repeat);
            let scale = code.define(DType::U32, Compute::Load(scales.plus(first + (&columns - 1) * DType::F32.size())));
            let scale = code.index_of(scale);
            code.configure_store(Narrowing { scale, ..narrowing(problem) }, pooling);
            store(code, Some(columns));
        });
    };

    if problem.readout.needs_whole_rows() {
        normalise(code, schedule, corner, tile)
    } else if problem.is_pooled() {
        // One store pools a whole block of filters.
        Transfers::new(code, tile.filters.div_ceil(dim) * repeats, move |code, number| {
            let [block, repeat] =
                code.unflatten(&number, [("block", schedule.tiling.filter_blocks), ("repeat", repeats)]);
            let (pooling, skipped) = pooling(schedule, tile);
            configured(code, &block, (repeat, 1), Some(pooling), &|code, columns| {
                let columns = columns.unwrap_or(piece(&tile.filters, &block, dim));
                code.mvout(
                    corner.plus(&block * dim),
                    Block::new(first_row(schedule, tile, &block) + &skipped, 0, columns),
                );
            });
        })
    } else if problem.has_bias_for_each_pixel() {
        let pieces = width.div_ceil(dim);
        Transfers::new(code, tile.filters.div_ceil(blocks * dim) * (height * pieces), move |code, number| {
            let groups = ("group", schedule.tiling.filter_blocks.div_ceil(blocks));
            let [group, line, part] = code.unflatten(&number, [groups, ("line", height), ("piece", pieces)]);
            own_rows(code, schedule, tile, &line, &part, |code, skipped, rows| {
                let to = &line * strides.pixel[0]
                    + (&part * dim + &skipped) * strides.pixel[1]
                    + &group * (blocks * dim * bytes);
                let row = first_row(schedule, tile, &(&group * blocks)) + &line * schedule.sums.pitch;
                let row = row + &part * schedule.sums.piece_stride + skipped + flags;
                code.mvout(corner.plus(to), Block::new(row, rows, piece(&tile.filters, &group, blocks * dim)));
            });
        })
    } else {
        let together = schedule.repeats_together().min(repeats);
        over_bundles(
            code,
            (schedule, tile),
            (schedule.store_bundles(), repeats.div_ceil(together)),
            move |code, bundle| {
                let strides = [dim * bytes, strides.pixel[0], dim * strides.pixel[1]];
                let to = corner.plus(code.bind("to", bundle.offset(strides)));
                configured(code, &bundle.first[0], (&bundle.repeat * together, together), None, &|code, columns| {
                    bundle.for_each(code, blocks, |code, piece| {
                        let columns = columns.clone().unwrap_or(piece.rows.columns.clone());
                        code.mvout(
                            to.plus(piece.offset(strides)),
                            Block::new(piece.rows.row + flags, piece.rows.rows, columns),
                        );
                    });
                });
            },
        )
    }
}

/// Visits a piece of a line, unless all of it is ceded, with the rows to skip and the number that are left.
fn own_rows(
    code: &mut Builder,
    schedule: &Schedule,
    tile: &Tile,
    line: &Index,
    part: &Index,
    visit: impl FnOnce(&mut Builder, Index, Index),
) {
    let skipped = code.bind("skipped", (&tile.ceded[1] - part * schedule.dim).max(0));
    let rows = code.bind("rows", piece(schedule.tiling.pixels[1], part, schedule.dim) - &skipped);
    code.when(tile.ceded[0].less(line + 1).and(Index::from(0).less(&rows)), |code| visit(code, skipped, rows));
}

/// Takes each pixel's sums through the normaliser twice for their statistics, and then stores them.
fn normalise<'a>(code: &mut Builder, schedule: &'a Schedule, corner: Address, tile: &'a Tile) -> Transfers<'a> {
    let (problem, dim, [height, width]) = (&schedule.problem, schedule.dim, schedule.tiling.pixels);
    // The hardware's numbers for what each pass gathers, and for what it finishes at the last block.
    let passes = match problem.readout.activation() {
        Activation::Softmax => [[5, 5], [6, 7], [0, 0]],
        _ => [[1, 2], [3, 4], [0, 0]],
    };
    let blocks = problem.filters.div_ceil(dim);
    Transfers::new(code, (height * width).into(), move |code, number| {
        let [y, x] = code.unflatten(&number, [("line", height), ("pixel", width)]);
        let to = corner.plus(&y * problem.output.pixel[0] + &x * problem.output.pixel[1]);
        code.when(tile.ceded[0].less(&y + 1).and(tile.ceded[1].less(&x + 1)), |code| {
            for [gathered, finished] in passes {
                code.repeat("block", blocks, |code, block| {
                    let statistic = block.equals(blocks - 1).select(finished * MEASURE, gathered * MEASURE);
                    let row = first_row(schedule, tile, &block) + &y * schedule.sums.pitch + &x + statistic;
                    code.mvout(to.plus(&block * dim), Block::new(row, 1, piece(problem.filters, &block, dim)));
                });
            }
        });
    })
}

/// How to pool a tile, and how many accumulator rows at its start are really padding.
fn pooling(schedule: &Schedule, tile: &Tile) -> (Pooling, Index) {
    let Schedule { problem, tiling, spans, sums: layout, .. } = schedule;
    let [down, across] = &problem.axes;
    let (size, stride, pooled) = (down.pool.size, down.pool.stride, tiling.pixels);
    let result_pitch = if pooled[0] == 1 { 0 } else { across.outputs };
    if down.pool.pads_low {
        let (padding, image) = ([0, 0].map(Index::from), [spans[0].sums, layout.pitch].map(Index::from));
        return (Pooling { size, stride, padding, image, pooled, result_pitch }, 0.into());
    }
    let skipped = [0, 1].map(|axis| (Index::from(0) - &tile.first_sum[axis]).max(0));
    let padding = [0, 1].map(|axis| {
        let pool = problem.axes[axis].pool;
        (Index::from(pool.pad) - &tile.first_pixel[axis] * pool.stride).max(0)
    });
    let rows = (Index::from(down.sums) - &tile.first_sum[0]).min(spans[0].sums) - &skipped[0];
    let pooling = Pooling { size, stride, padding, image: [rows, layout.pitch.into()], pooled, result_pitch };
    (pooling, &skipped[0] * layout.pitch + &skipped[1])
}

/// Overwrites the sums that lie in the pool's padding, if they must not win.
pub fn bury_padding<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    memory: &'a Memory,
    tile: &'a Tile,
) -> Transfers<'a> {
    let Some(least) = &memory.least else { return Transfers::none() };
    Transfers::new(code, tile.filters.div_ceil(schedule.dim), move |code, block| {
        bury_block(code, schedule, tile, least, &first_row(schedule, tile, &block));
    })
}

fn bury_block(code: &mut Builder, schedule: &Schedule, tile: &Tile, least: &Address, first_row: &Index) {
    let (dim, [down, across], [rows, columns]) = (schedule.dim, &schedule.problem.axes, schedule.spans);
    let edge = |sum: usize| (Index::from(sum) - &tile.first_sum[1]).clamp(0, columns.sums);
    let (left, right) = (code.bind("left", edge(0)), code.bind("right", edge(across.sums)));
    code.repeat_rolled("line", rows.sums, |code, line| {
        let is_inside = (&tile.first_sum[0] + &line).within(down.sums);
        let before = (Index::from(0), is_inside.select(&left, columns.sums));
        let after = (is_inside.select(&right, columns.sums), Index::from(columns.sums));
        for (from, to) in [before, after] {
            let cells = code.bind("cells", (to - &from).max(0));
            code.repeat("part", cells.div_ceil(dim), |code, part| {
                let row = first_row + &line * schedule.sums.pitch + from + &part * dim;
                code.mvin(Slot::Broadcast, least.clone(), Block::new(row, piece(cells, &part, dim), dim));
            });
        }
    });
}

pub fn first_row(schedule: &Schedule, tile: &Tile, block: &Index) -> Index {
    &tile.row + block * schedule.sums.block_stride + ACCUMULATOR
}
