//! The passes of a step through the array. Each block of weights stays there for the whole tile.

use super::step::{Step, piece};
use crate::isa::{ACCUMULATOR, ADD_TO_ACCUMULATOR, Block, Instructions};
use crate::schedule::Schedule;
use merlin_codegen::ir::{Builder, Index};

/// About how long the execute queue keeps the array busy. Transfers need not get their turn more often.
const QUEUED_CYCLES: usize = 128;

/// Whether transfers get a turn after every block of filters, or only after all of them.
fn turns_after_each_block(schedule: &Schedule) -> bool {
    schedule.block_cycles() * schedule.tiling.filter_blocks > QUEUED_CYCLES
}

/// How many times [`emit`] makes room for transfers.
pub fn turns(code: &mut Builder, schedule: &Schedule, step: &Step) -> Index {
    let passes = step.channels.div_ceil(schedule.problem.pass_depth) * schedule.passes();
    let per_pass = if turns_after_each_block(schedule) { step.tile.filters.div_ceil(schedule.dim) } else { 1.into() };
    code.bind("turns", passes * per_pass)
}

pub fn emit(code: &mut Builder, schedule: &Schedule, step: &Step, transfer: &dyn Fn(&mut Builder, Index)) {
    let (problem, dim) = (&schedule.problem, schedule.dim);
    let filter_blocks = code.bind("filter_blocks", step.tile.filters.div_ceil(dim));
    for_each_pass(code, schedule, step, |code, pass, input_row, channels| {
        let is_first = step.chunk.equals(0).and(pass.equals(0)).and(problem.bias_stride.is_none());
        let sums = code.bind("sums", is_first.select(ACCUMULATOR, ACCUMULATOR + ADD_TO_ACCUMULATOR) + &step.tile.row);
        code.repeat("filter_block", &filter_blocks, |code, block| {
            let number = code.bind("block", &pass * &filter_blocks + &block);
            let filters = code.bind("filters", piece(&step.tile.filters, &block, dim));
            let weights = Block::new(&step.weights.row + &number * dim, &channels, filters);
            sweep(code, schedule, &input_row, weights, &(&sums + block * schedule.sums.block_stride));
            code.when(turns_after_each_block(schedule).into(), |code| transfer(code, number));
        });
        code.when((!turns_after_each_block(schedule)).into(), |code| transfer(code, pass));
    });
}

/// Visits each pass with its number, the first input row that it reads, and its channels.
fn for_each_pass(
    code: &mut Builder,
    schedule: &Schedule,
    step: &Step,
    visit: impl FnOnce(&mut Builder, Index, Index, Index),
) {
    let Schedule { problem, tiling, spans: [rows, columns], .. } = schedule;
    code.repeat("channel_block", step.channels.div_ceil(problem.pass_depth), |code, block| {
        let channels = code.bind("channels", piece(&step.channels, &block, problem.pass_depth));
        code.nest(&[tiling.taps[0], tiling.taps[1], problem.terms], |code, at| {
            let (y, x) = (&at[0], &at[1]);
            let plane = y % rows.planes * columns.planes + x % columns.planes;
            let cell = y / rows.planes * (rows.tap_step * schedule.pitch) + x / columns.planes * columns.tap_step;
            let row = &step.input.row + &block * schedule.input_block_rows() + plane * schedule.plane_rows + cell;
            let pass = block * schedule.passes() + (y * tiling.taps[1] + x) * problem.terms + &at[2];
            let (pass, row) = (code.bind("pass", pass), code.bind("input", row));
            visit(code, pass, row, channels);
        });
    });
}

/// Streams the whole tile past one block of weights.
fn sweep(code: &mut Builder, schedule: &Schedule, input_row: &Index, weights: Block, sums_row: &Index) {
    let (dim, layout) = (schedule.dim, &schedule.sums);
    let multiply = |code: &mut Builder, line: &Index, piece: Index, rows: usize, is_first: bool| {
        let input = Block::new(input_row + line * schedule.pitch + &piece * dim, rows, &weights.rows);
        let sums = Block::new(sums_row + line * layout.pitch + piece * layout.piece_stride, rows, &weights.columns);
        code.multiply(input, is_first.then(|| weights.clone()), sums);
    };
    let (whole, rest) = (layout.line_length / dim, layout.line_length % dim);
    let line_from = |code: &mut Builder, line: Index, first_piece: usize| {
        code.repeat_from("piece", first_piece, whole, |code, piece| multiply(code, &line, piece, dim, false));
        code.when((rest > 0 && first_piece <= whole).into(), |code| multiply(code, &line, whole.into(), rest, false));
    };
    multiply(code, &0.into(), 0.into(), layout.line_length.min(dim), true);
    line_from(code, 0.into(), 1);
    code.repeat_from("line", 1, layout.lines, |code, line| line_from(code, line, 0));
}
