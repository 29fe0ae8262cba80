//! The passes of a step through the array. Each block of weights stays there for the whole tile.

use super::step::{Step, piece};
use super::turned;
use crate::isa::{ACCUMULATOR, ADD_TO_ACCUMULATOR, Block, Instructions};
use crate::schedule::{Cadence, Schedule};
use merlin_codegen::ir::{Builder, Index};
use std::ops::Range;

/// How many times [`emit`] makes room for transfers.
pub fn turns(code: &mut Builder, schedule: &Schedule, step: &Step) -> Index {
    let groups = step.channels.div_ceil(schedule.problem.pass_depth);
    let passes = &groups * schedule.passes();
    let blocks = &passes * step.tile.filters.div_ceil(schedule.dim);
    let turns = match schedule.cadence() {
        Cadence::Pass => passes,
        Cadence::Block => blocks,
        Cadence::TurnedPiece => groups * schedule.turned_pieces(),
        Cadence::Lines(every) => blocks * ((schedule.sums.lines - 1) / every),
        Cadence::Pieces(every) => blocks * ((schedule.sums.line_length.div_ceil(schedule.dim) - 1) / every),
    };
    code.bind("turns", turns)
}

pub fn emit(
    code: &mut Builder,
    schedule: &Schedule,
    step: &Step,
    before_pass: &dyn Fn(&mut Builder, &Index),
    take_turn: &dyn Fn(&mut Builder),
) {
    let (problem, dim) = (&schedule.problem, schedule.dim);
    if problem.is_turned {
        return turned::passes(code, schedule, step, before_pass, take_turn);
    }
    let cadence = schedule.cadence();
    let turn_after = |code: &mut Builder, work: Cadence| code.when((work == cadence).into(), take_turn);
    let filter_blocks = code.bind("filter_blocks", step.tile.filters.div_ceil(dim));
    for_each_pass(code, schedule, step, |code, pass, input_row, channels| {
        before_pass(code, &pass);
        let is_first = step.chunk.equals(0).and(pass.equals(0)).and(problem.bias.is_none());
        let sums = code.bind("sums", is_first.select(ACCUMULATOR, ACCUMULATOR + ADD_TO_ACCUMULATOR) + &step.tile.row);
        code.repeat("filter_block", &filter_blocks, |code, block| {
            let number = code.bind("block", &pass * &filter_blocks + &block);
            let filters = code.bind("filters", piece(&step.tile.filters, &block, dim));
            let (input_row, channels) = match problem.is_diagonal {
                true => (code.bind("input", &input_row + &block * schedule.input_block_rows()), filters.clone()),
                false => (input_row, channels),
            };
            let weights = Block::new(&step.weights.row + &number * dim, channels, filters);
            sweep(code, schedule, &input_row, weights, &(&sums + block * schedule.sums.block_stride), take_turn);
            turn_after(code, Cadence::Block);
        });
        turn_after(code, Cadence::Pass);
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
fn sweep(
    code: &mut Builder,
    schedule: &Schedule,
    input_row: &Index,
    weights: Block,
    sums_row: &Index,
    take_turn: &dyn Fn(&mut Builder),
) {
    let (dim, layout) = (schedule.dim, &schedule.sums);
    // Lines and pieces come as sums of terms, which are scaled apart: a compiler then sees constant distances in a group.
    let multiply = |code: &mut Builder, line: &[Index], piece: &[Index], rows: usize, is_first: bool| {
        let row = |first: &Index, line_stride: usize, piece_stride: usize| {
            let steps = line.iter().map(|term| term * line_stride).chain(piece.iter().map(|term| term * piece_stride));
            steps.fold(first.clone(), |row, step| row + step)
        };
        let input = Block::new(row(input_row, schedule.pitch, dim), rows, &weights.rows);
        let sums = Block::new(row(sums_row, layout.pitch, layout.piece_stride), rows, &weights.columns);
        if schedule.problem.output_stationary {
            code.multiply_streams(input, weights.clone(), sums);
        } else {
            code.multiply(input, is_first.then(|| weights.clone()), sums);
        }
    };
    // The last piece lasts as long as the next weights take to enter the array, so the short one goes first.
    let last = layout.line_length.div_ceil(dim) - 1;
    let (lines_a_turn, pieces_a_turn) = match schedule.cadence() {
        Cadence::Lines(every) => (Some(every), None),
        Cadence::Pieces(every) => (None, Some(every)),
        Cadence::Pass | Cadence::Block | Cadence::TurnedPiece => (None, None),
    };
    let line = |code: &mut Builder, line: &[Index], is_first: bool| {
        multiply(code, line, &[last.into()], layout.line_length - last * dim, is_first);
        in_groups(code, 0..last, pieces_a_turn, &|code, piece| multiply(code, line, piece, dim, false), take_turn);
    };
    line(code, &[], true);
    in_groups(code, 1..layout.lines, lines_a_turn, &|code, terms| line(code, terms, false), take_turn);
}

/// Does `work` for each number, given as terms, with a turn after each whole group.
fn in_groups(
    code: &mut Builder,
    numbers: Range<usize>,
    group_size: Option<usize>,
    work: &dyn Fn(&mut Builder, &[Index]),
    take_turn: &dyn Fn(&mut Builder),
) {
    let (groups, size) = group_size.map_or((0, 0), |size| (numbers.len() / size, size));
    code.repeat("group", groups, |code, group| {
        (0..size).for_each(|member| work(code, &[&group * size, (numbers.start + member).into()]));
        take_turn(code);
    });
    code.repeat_from("i", numbers.start + groups * size, numbers.end, |code, number| work(code, &[number]));
}
