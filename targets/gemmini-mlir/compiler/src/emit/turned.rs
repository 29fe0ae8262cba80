//! The passes, seeds and stores of a turned tile, in which each filter has a row for each piece of the pixels.
//!
//! A band is stored as `[tiles, filters, pieces, dim]`.

use super::step::{Tile, piece};
use super::{Memory, Odd, Transfers};
use crate::isa::{ACCUMULATOR, ADD_TO_ACCUMULATOR, Block, FULL_WIDTH, Instructions, Narrowing, Slot};
use crate::schedule::Schedule;
use merlin_buffer::DType;
use merlin_codegen::ir::{Address, Builder, Compute, Index};

/// Streams all the blocks of one pass's weights past each piece of the input.
pub fn sweep(
    code: &mut Builder,
    schedule: &Schedule,
    tile: &Tile,
    [input_row, weights_row, sums_row, channels]: [&Index; 4],
    take_turn: &dyn Fn(&mut Builder),
) {
    let (dim, layout, is_diagonal) = (schedule.dim, &schedule.sums, schedule.problem.is_diagonal);
    let parts = layout.line_length.div_ceil(dim);
    code.repeat_rolled("line", layout.lines, |code, line| {
        code.repeat_rolled("part", parts, |code, part| {
            let pixels = code.bind("pixels", piece(layout.line_length, &part, dim));
            let input = code.bind("input", input_row + &line * schedule.pitch + &part * dim);
            let sums = code.bind("sums", sums_row + line * parts + part);
            let multiply = |code: &mut Builder, block: Index, is_new: bool| {
                let filters = code.bind("filters", piece(&tile.filters, &block, dim));
                let own = if is_diagonal { &block * schedule.input_block_rows() } else { 0.into() };
                // The hardware tracks as many rows of a transposed preload as it would read of a plain one.
                let input = is_new.then(|| Block::new(&input + own, dim, &pixels));
                let weights =
                    Block::new(weights_row + &block * dim, &filters, if is_diagonal { &filters } else { channels });
                code.multiply(weights, input, Block::new(&sums + block * layout.block_stride, filters, dim));
            };
            multiply(code, 0.into(), true);
            code.repeat_from("block", 1, tile.filters.div_ceil(dim), |code, block| multiply(code, block, is_diagonal));
            take_turn(code);
        });
    });
}

/// The bias has a whole row for each filter.
pub fn seed<'a>(code: &mut Builder, schedule: &'a Schedule, bias: &'a Address, tile: &'a Tile) -> Transfers<'a> {
    over_filters(code, schedule, tile, move |code, filter, row| {
        let from = bias.plus(filter * (schedule.dim * DType::I32.size()));
        broadcast(code, schedule, &from, &row, schedule.sums.pieces(schedule.dim).into());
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
    let (problem, dim, pieces) = (&schedule.problem, schedule.dim, schedule.sums.pieces(schedule.dim));
    let scales = memory.scales.as_ref().expect("only scales for each filter are worth turning for");
    // Stores one filter as the run of values with this number.
    let store = move |code: &mut Builder, narrowing: Narrowing, to: &Address, run: Index, row: &Index| {
        let stride = narrowing.stride;
        code.configure_store(narrowing, None);
        code.repeat("part", pieces.div_ceil(dim), |code, part| {
            let rows = Block::new(row + &part * dim, piece(pieces, &part, dim), dim);
            code.mvout(to.plus((run * pieces + part * dim) * stride), rows);
        });
    };
    over_filters(code, schedule, tile, move |code, filter, row| {
        let scale = code.define(DType::U32, Compute::Load(scales.plus(&filter * DType::F32.size())));
        let narrowing =
            Narrowing { stride: dim, scale: code.index_of(scale), activation: problem.readout.activation() };
        store(code, narrowing, to, &tile.pixel_tile * (problem.instances * problem.filters) + &filter, &row);
        let Some(Odd { numbers, sums, count, .. }) = memory.odd.as_ref().filter(|_| *to == memory.output) else {
            return;
        };
        let number = code.define(DType::I32, Compute::Load(numbers.plus(filter * DType::I32.size())));
        let number = code.index_of(number);
        code.when(Index::from(-1).less(&number), |code| {
            let narrowing = Narrowing::unscaled(dim * DType::I32.size());
            store(code, narrowing, sums, &tile.pixel_tile * *count + number, &(row + FULL_WIDTH));
        });
    })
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
        code.repeat_rolled("filter", filters, |code, member| {
            let filter = code.bind("filter", first + member);
            let row = code.bind("row", &tile.row + &filter * schedule.sums.pieces(schedule.dim) + ACCUMULATOR);
            visit(code, &before + filter, row);
        });
    })
}

/// Visits the first filter and the count of each group, which has about two blocks of rows and is one transfer.
fn over_groups<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    tile: &'a Tile,
    visit: impl Fn(&mut Builder, Index, Index) + 'a,
) -> Transfers<'a> {
    let pieces = schedule.sums.pieces(schedule.dim);
    let together = (2 * schedule.dim).div_ceil(pieces).next_power_of_two().min(schedule.dim);
    Transfers::new(code, tile.filters.div_ceil(together), move |code, number| {
        visit(code, &number * together, piece(&tile.filters, &number, together));
    })
}
