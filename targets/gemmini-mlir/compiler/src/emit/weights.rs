//! The weights of a step: blocks in the order channels, taps, terms, filters, in memory and in the scratchpad.

use super::step::{Step, piece};
use super::{Memory, Transfers};
use crate::isa::{Block, Instructions, Slot};
use crate::schedule::Schedule;
use merlin_codegen::ir::{Builder, Index};

/// Bytes from one row of a load to the next.
pub fn row_stride(schedule: &Schedule) -> usize {
    let problem = &schedule.problem;
    if problem.weights_are_known { schedule.transfer_blocks * schedule.dim } else { problem.weights.row() }
}

/// The most that one load of weights which are not packed can span.
pub fn constant_term_bytes(schedule: &Schedule) -> usize {
    (row_stride(schedule) + schedule.transfer_blocks) * schedule.dim
}

fn packed_load_bytes(schedule: &Schedule) -> usize {
    schedule.weight_block_rows() * row_stride(schedule)
}

fn packed_chunk_bytes(schedule: &Schedule) -> usize {
    (schedule.weights.chunk_rows / schedule.dim).div_ceil(schedule.transfer_blocks) * packed_load_bytes(schedule)
}

pub fn packed_bytes(schedule: &Schedule) -> usize {
    schedule.problem.instances * schedule.filter_groups() * schedule.chunks() * packed_chunk_bytes(schedule)
}

/// Lays known weights out so that each load reads consecutive whole cache lines.
pub fn pack(schedule: &Schedule, terms: &[u8]) -> Vec<u8> {
    let mut packed = vec![0; packed_bytes(schedule)];
    for (number, chunk) in packed.chunks_mut(packed_chunk_bytes(schedule)).enumerate() {
        for (block, (source, rows, columns)) in blocks_of_chunk(schedule, number).into_iter().enumerate() {
            let (load, lane) = (block / schedule.transfer_blocks, block % schedule.transfer_blocks);
            let start = load * packed_load_bytes(schedule) + lane * schedule.dim;
            for row in 0..rows {
                let weights = &terms[source + row * schedule.problem.weights.channel..][..columns];
                if schedule.problem.is_turned {
                    let cells = chunk[start + row..].iter_mut().step_by(row_stride(schedule));
                    cells.zip(weights).for_each(|(cell, weight)| *cell = *weight);
                } else {
                    chunk[start + row * row_stride(schedule)..][..columns].copy_from_slice(weights);
                }
            }
        }
    }
    packed
}

/// The offset, rows and columns of each block of a chunk, in dense weights.
fn blocks_of_chunk(schedule: &Schedule, number: usize) -> Vec<(usize, usize, usize)> {
    let Schedule { problem, tiling, spans, dim, .. } = schedule;
    let (strides, mut rest) = (problem.weights, number);
    let mut digit = |radix: usize| {
        let digit = rest % radix;
        rest /= radix;
        digit
    };
    let (taps_x, taps_y) = (digit(spans[1].tap_groups), digit(spans[0].tap_groups));
    let (channel_group, filter_group) = (digit(schedule.channel_groups()), digit(schedule.filter_groups()));
    let instance = digit(problem.instances);
    let starts = |group: usize, blocks: usize, size: usize, total: usize| {
        (group * blocks * size..total).step_by(size).take(blocks).map(move |start| (start, size.min(total - start)))
    };
    let mut blocks = Vec::new();
    for (channel, rows) in starts(channel_group, tiling.channel_blocks, problem.pass_depth, problem.channels) {
        for pass in 0..schedule.passes() {
            let (tap, term) = (pass / problem.terms, pass % problem.terms);
            let (y, x) =
                (taps_y * tiling.taps[0] + tap / tiling.taps[1], taps_x * tiling.taps[1] + tap % tiling.taps[1]);
            let tap = y * strides.tap[0] + x * strides.tap[1];
            let offset = instance * strides.instance + term * strides.term + tap + channel * strides.channel;
            let filters = starts(filter_group, tiling.filter_blocks, *dim, problem.filters);
            blocks.extend(filters.map(|(filter, columns)| (offset + filter, rows, columns)));
        }
    }
    blocks
}

/// How many of a full step's loads its first `passes` need.
pub fn loads_for(schedule: &Schedule, passes: &Index) -> Index {
    let (blocks, wide) = (schedule.tiling.filter_blocks, schedule.weight_load_blocks());
    if schedule.problem.weights_are_known { (passes * blocks).div_ceil(wide) } else { passes * blocks.div_ceil(wide) }
}

pub fn load<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, step: &'a Step) -> Transfers<'a> {
    let (problem, tile, dim) = (&schedule.problem, &step.tile, schedule.dim);
    let width = schedule.weight_load_blocks() * dim;
    let passes = step.channels.div_ceil(problem.pass_depth) * schedule.passes();
    let pass_rows = tile.filters.div_ceil(dim) * dim;
    if problem.weights_are_known {
        let chunk = (&tile.instance * schedule.filter_groups() + &tile.filter_group) * schedule.chunks() + &step.chunk;
        let chunk = code.bind("packed", chunk * packed_chunk_bytes(schedule));
        let rows = code.bind("rows", passes * pass_rows);
        return Transfers::new(code, rows.div_ceil(width), move |code, number| {
            let from = memory.weights.plus(&chunk + &number * packed_load_bytes(schedule));
            let to = Block::new(
                &step.weights.row + &number * width,
                schedule.weight_block_rows(),
                piece(&rows, &number, width),
            );
            code.mvin(Slot::Weights, from, to);
        });
    }

    let (tiling, runs) = (&schedule.tiling, (schedule.tiling.filter_blocks * dim).div_ceil(width));
    Transfers::new(code, passes * runs, move |code, number| {
        let [pass, run] = code.unflatten(&number, [("pass", tiling.channel_blocks * schedule.passes()), ("run", runs)]);
        let space = [
            ("block", tiling.channel_blocks),
            ("tap", tiling.taps[0]),
            ("tap", tiling.taps[1]),
            ("term", problem.terms),
        ];
        let [block, y, x, term] = code.unflatten(&pass, space);
        let tap = problem.tap_offset(&tile.instance, &term, &[y + &step.first_tap[0], x + &step.first_tap[1]], [1, 1]);
        let (channel, filter) = (&step.first_channel + &block * problem.pass_depth, &tile.first_filter + &run * width);
        let from = memory.weights.plus(tap + problem.weights.offset(&channel, &filter));
        let (channels, filters) =
            (piece(&step.channels, &block, problem.pass_depth), piece(&tile.filters, &run, width));
        let (rows, columns) = if problem.weights.is_transposed() { (filters, channels) } else { (channels, filters) };
        let to = Block::new(&step.weights.row + pass * &pass_rows + &run * width, rows, columns);
        code.when((run * width).less(&tile.filters), |code| {
            let Some(constants) = &memory.constant_terms else { return code.mvin(Slot::Weights, from, to) };
            let constant = constants.plus((&term - 1).max(0) * constant_term_bytes(schedule));
            let load = |from| |code: &mut Builder| code.mvin(Slot::Weights, from, to.clone());
            code.branch(term.equals(0), load(from), load(constant));
        });
    })
}
