//! The passes, seeds and stores of a turned tile, in which each filter has a row for each piece of the pixels.
//!
//! A band is stored as `[tiles, filters, pieces, dim]`.

use super::step::{Step, Tile, piece};
use super::{Memory, Odd, Transfers};
use crate::isa::{ACCUMULATOR, ADD_TO_ACCUMULATOR, Block, FULL_WIDTH, Instructions, Narrowing, Slot};
use crate::problem::Correction;
use crate::schedule::Schedule;
use merlin_buffer::DType;
use merlin_codegen::ir::{Address, Builder, Compute, Index};

/// Puts each piece of the input into the array once for each tap across, and streams past it the weights of all the taps
/// down that read it.
pub fn passes(
    code: &mut Builder,
    schedule: &Schedule,
    step: &Step,
    before_pass: &dyn Fn(&mut Builder, &Index),
    take_turn: &dyn Fn(&mut Builder),
) {
    let Schedule { problem, tiling, spans: [rows, columns], sums: layout, dim, .. } = schedule;
    let (dim, parts, tile) = (*dim, layout.line_length.div_ceil(*dim), &step.tile);
    let blocks = code.bind("blocks", tile.filters.div_ceil(dim));
    let across = [("tap", tiling.taps[1]), ("term", problem.terms)];
    let line_of_taps = tiling.taps[1] * problem.terms;
    code.repeat_rolled("group", step.channels.div_ceil(problem.pass_depth), |code, group| {
        let channels = code.bind("channels", piece(&step.channels, &group, problem.pass_depth));
        before_pass(code, &((&group + 1) * schedule.passes() - 1));
        code.repeat_rolled("across", line_of_taps, |code, number| {
            let [x, _] = code.unflatten(&number, across);
            let input =
                &step.input.row + &group * schedule.input_block_rows() + &x % columns.planes * schedule.plane_rows;
            let input = code.bind("input", input + x / columns.planes * columns.tap_step);
            let first_pass = code.bind("pass", &group * schedule.passes() + number);
            let overwrites = step.chunk.equals(0).and(first_pass.equals(0)).and(problem.bias.is_none());
            for plane in 0..rows.planes {
                let (taps, apart) = ((tiling.taps[0] - plane).div_ceil(rows.planes), rows.tap_step.max(1));
                code.repeat_rolled("cell", schedule.turned_cells(), |code, cell| {
                    let first = code.bind("first", (&cell - (layout.lines - 1)).max(0).div_ceil(apart));
                    let end = code.bind("end", (&cell / apart + 1).min(taps));
                    let input = &input + plane * columns.planes * schedule.plane_rows + &cell * schedule.pitch;
                    code.repeat_rolled("part", parts, |code, part| {
                        let multiply = |code: &mut Builder, tap: &Index, block: &Index, is_new: bool| {
                            let filters = code.bind("filters", piece(&tile.filters, block, dim));
                            let own = if problem.is_diagonal { block * schedule.input_block_rows() } else { 0.into() };
                            // The hardware tracks as many rows of a transposed preload as it would read of a plain one.
                            let input =
                                Block::new(&input + &part * dim + own, dim, piece(layout.line_length, &part, dim));
                            let pass = &first_pass + (tap * rows.planes + plane) * line_of_taps;
                            let depth = if problem.is_diagonal { &filters } else { &channels };
                            let weights =
                                Block::new(&step.weights.row + (pass * &blocks + block) * dim, &filters, depth);
                            let flags = overwrites
                                .and(plane == 0)
                                .and(tap.equals(0))
                                .select(ACCUMULATOR, ACCUMULATOR + ADD_TO_ACCUMULATOR);
                            let sums =
                                flags + &tile.row + (&cell - tap * apart) * parts + &part + block * layout.block_stride;
                            code.multiply(weights, is_new.then_some(input), Block::new(sums, filters, dim));
                        };
                        code.when(first.less(&end), |code| {
                            if problem.is_diagonal {
                                return code.repeat("block", &blocks, |code, block| {
                                    multiply(code, &first, &block, true);
                                    code.repeat_from("tap", &first + 1, &end, |code, tap| {
                                        multiply(code, &tap, &block, false)
                                    });
                                });
                            }
                            multiply(code, &first, &0.into(), true);
                            code.repeat_from("block", 1, &blocks, |code, block| multiply(code, &first, &block, false));
                            code.repeat_from("tap", &first + 1, &end, |code, tap| {
                                code.repeat("block", &blocks, |code, block| multiply(code, &tap, &block, false));
                            });
                        });
                        take_turn(code);
                    });
                });
            }
        });
    });
}

/// Loads each filter's own row of i32 into all its rows. `flags` are added to their addresses.
pub fn seed<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    rows: &'a Address,
    tile: &'a Tile,
    flags: i64,
) -> Transfers<'a> {
    over_filters(code, schedule, tile, move |code, filter, row| {
        let from = rows.plus(filter * (schedule.dim * DType::I32.size()));
        broadcast(code, schedule, &from, &(row + flags), schedule.sums.pieces(schedule.dim).into());
    })
}

/// Adds the same row to all of the tile.
pub fn add<'a>(code: &mut Builder, schedule: &'a Schedule, addend: &'a Address, tile: &'a Tile) -> Transfers<'a> {
    over_groups(code, schedule, tile, move |code, first, filters| {
        let pieces = schedule.sums.pieces(schedule.dim);
        let row = code.bind("row", &tile.row + first * pieces + (ACCUMULATOR + ADD_TO_ACCUMULATOR));
        broadcast(code, schedule, addend, &row, filters * pieces);
    })
}

/// Stores each filter at its fine scale. The dither has a row as wide as a transfer for each of the tile's.
pub fn store_dither<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    memory: &'a Memory,
    tile: &'a Tile,
    to: &'a Address,
) -> Transfers<'a> {
    let scales = memory.fine_scales.as_ref().expect("each turned filter has its own");
    over_filters(code, schedule, tile, move |code, filter, row| {
        let stride = schedule.transfer_blocks * schedule.dim;
        let fine = Narrowing { scale: scale_of(code, scales, &filter), ..Narrowing::unscaled(stride) };
        store_filter(code, schedule, fine, to.plus((&row - &tile.row - ACCUMULATOR) * stride), &row);
        if_odd(code, memory, tile, &filter, |code, kept, run| {
            let narrowing = narrowing(code, schedule, memory, &filter);
            store_filter(code, schedule, narrowing, kept.plus(run * schedule.turned_run()), &row);
        });
    })
}

pub fn add_dither<'a>(code: &mut Builder, schedule: &'a Schedule, tile: &'a Tile, from: &'a Address) -> Transfers<'a> {
    let (dim, pieces) = (schedule.dim, schedule.sums.pieces(schedule.dim));
    over_groups(code, schedule, tile, move |code, first, filters| {
        code.repeat("part", (&filters * pieces).div_ceil(dim), |code, part| {
            let row = code.bind("row", first * pieces + &part * dim);
            let to = Block::new(
                &tile.row + &row + (ACCUMULATOR + ADD_TO_ACCUMULATOR),
                piece(filters * pieces, &part, dim),
                dim,
            );
            code.mvin(Slot::Weights, from.plus(row * (schedule.transfer_blocks * dim)), to);
        });
    })
}

fn scale_of(code: &mut Builder, scales: &Address, filter: &Index) -> Index {
    let scale = code.define(DType::U32, Compute::Load(scales.plus(filter * DType::F32.size())));
    code.index_of(scale)
}

fn store_filter(code: &mut Builder, schedule: &Schedule, narrowing: Narrowing, to: Address, row: &Index) {
    let (dim, pieces, stride) = (schedule.dim, schedule.sums.pieces(schedule.dim), narrowing.stride);
    code.configure_store(narrowing, None);
    code.repeat("part", pieces.div_ceil(dim), |code, part| {
        code.mvout(to.plus(&part * (dim * stride)), Block::new(row + &part * dim, piece(pieces, &part, dim), dim));
    });
}

/// Loads one row of i32 into so many whole rows.
fn broadcast(code: &mut Builder, schedule: &Schedule, from: &Address, first_row: &Index, rows: Index) {
    let most = schedule.dim.min(schedule.broadcast_block_stride());
    code.repeat("part", rows.div_ceil(most), |code, part| {
        let to = Block::new(first_row + &part * most, piece(&rows, &part, most), schedule.dim);
        code.mvin(Slot::Broadcast, from.clone(), to);
    });
}

pub fn store<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    memory: &'a Memory,
    tile: &'a Tile,
    to: &'a Address,
) -> Transfers<'a> {
    let (problem, values) = (&schedule.problem, schedule.turned_run());
    over_filters(code, schedule, tile, move |code, filter, row| {
        let narrowing = narrowing(code, schedule, memory, &filter);
        let run = &tile.pixel_tile * (problem.instances * problem.filters) + &filter;
        store_filter(code, schedule, narrowing, to.plus(run * values), &row);
        if problem.correction == Correction::Bracket && *to == memory.output {
            if_odd(code, memory, tile, &filter, |code, kept, run| {
                let (whole, to) =
                    (Narrowing::unscaled(schedule.dim * DType::I32.size()), run * (values * DType::I32.size()));
                store_filter(code, schedule, whole, kept.plus(to), &(row + FULL_WIDTH));
            });
        }
    })
}

fn narrowing(code: &mut Builder, schedule: &Schedule, memory: &Memory, filter: &Index) -> Narrowing {
    let scales = memory.scales.as_ref().expect("only scales for each filter are worth turning for");
    Narrowing {
        stride: schedule.dim,
        scale: scale_of(code, scales, filter),
        activation: schedule.problem.readout.activation(),
    }
}

/// Visits an odd filter with the buffer that keeps its other store, and the number of its run there.
fn if_odd(
    code: &mut Builder,
    memory: &Memory,
    tile: &Tile,
    filter: &Index,
    visit: impl FnOnce(&mut Builder, &Address, Index),
) {
    let Some(Odd { numbers, kept, count, .. }) = &memory.odd else { return };
    let number = code.define(DType::I32, Compute::Load(numbers.plus(filter * DType::I32.size())));
    let number = code.index_of(number);
    code.when(Index::from(-1).less(&number), |code| visit(code, kept, &tile.pixel_tile * *count + &number));
}

/// Visits each filter with its number among all and its first row.
fn over_filters<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    tile: &'a Tile,
    visit: impl Fn(&mut Builder, Index, Index) + 'a,
) -> Transfers<'a> {
    let before = code.bind("before", &tile.instance * schedule.problem.filters + &tile.first_filter);
    over_groups(code, schedule, tile, move |code, first, filters| {
        code.repeat("filter", filters, |code, member| {
            let filter = code.bind("filter", first + member);
            let row = code.bind("row", &tile.row + &filter * schedule.sums.pieces(schedule.dim) + ACCUMULATOR);
            visit(code, &before + filter, row);
        });
    })
}

/// Visits the first filter and the count of each group, which is one transfer.
fn over_groups<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    tile: &'a Tile,
    visit: impl Fn(&mut Builder, Index, Index) + 'a,
) -> Transfers<'a> {
    let together = schedule.turned_together();
    Transfers::new(code, tile.filters.div_ceil(together), move |code, number| {
        visit(code, &number * together, piece(&tile.filters, &number, together));
    })
}
