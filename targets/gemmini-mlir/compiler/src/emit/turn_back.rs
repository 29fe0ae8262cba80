//! Takes a band of turned tiles through the array once more, transposed, to where their pixels belong.

use super::step::{corner, piece};
use crate::isa::{ACCUMULATOR, Block, Feeding, Instructions, Narrowing, Slot};
use crate::schedule::{Layout, Schedule};
use merlin_codegen::ir::{Address, Builder, Index};

/// A *unit* is a few blocks of filters by a few pieces of one tile. Units take turns in two quarters of the scratchpad.
pub fn turn_back(code: &mut Builder, schedule: &Schedule, [turned, identity, result]: [&Address; 3]) {
    let Schedule { problem, sums: layout, dim, .. } = schedule;
    let (dim, filters, pieces) = (*dim, problem.instances * problem.filters, layout.pieces(*dim));
    let side_rows = schedule.inputs.side_rows;
    let blocks = schedule.transfer_blocks.min(filters.div_ceil(dim)).min(layout.half.min(side_rows) / dim);
    let run = schedule.transfer_blocks.min(pieces).min(side_rows / (blocks * dim));
    let space =
        [("tile", schedule.pixel_tiles()), ("run", pieces.div_ceil(run)), ("group", filters.div_ceil(blocks * dim))];
    let units: usize = space.iter().map(|(_, extent)| extent).product();
    let identity_rows = Block::new(schedule.weights.first_row, dim, dim);

    code.configure_array(Feeding { transposed: [true, false], ..Feeding::PLAIN });
    code.configure_load(Slot::Input, pieces * dim, dim);
    code.configure_load(Slot::Weights, dim, dim);
    code.configure_store(Narrowing::unscaled(problem.output.pixel[1]), None);
    code.mvin(Slot::Weights, identity.clone(), identity_rows.clone());
    code.repeat_rolled("unit", units + 1, |code, next| {
        code.when(next.less(units), |code| {
            let [tile, part, group] = code.unflatten(&next, space);
            let width = code.bind("width", piece(filters, &group, blocks * dim));
            let first = (tile * filters + group * (blocks * dim)) * (pieces * dim) + &part * (run * dim);
            code.repeat("block", width.div_ceil(dim), |code, block| {
                let row = &next % 2 * side_rows + &block * (run * dim);
                let to = Block::new(row, piece(width, &block, dim), piece(pieces, &part, run) * dim);
                code.mvin(Slot::Input, turned.plus(first + block * (dim * pieces * dim)), to);
            });
        });
        code.when(Index::from(0).less(&next), |code| {
            let unit = code.bind("unit", (&next - 1).max(0));
            let [tile, part, group] = code.unflatten(&unit, space);
            let width = code.bind("width", piece(filters, &group, blocks * dim));
            let (image, _, first_pixel) = corner(code, schedule, &tile);
            let to = problem.output.offset(&0.into(), &image, &first_pixel) + group * (blocks * dim);
            let to = result.plus(code.bind("corner", to));
            code.repeat_rolled("piece", piece(pieces, &part, run), |code, number| {
                // Neighbours are in different halves, so a store does not meet the array in a bank.
                let turn = code.bind("turn", &unit * run + &number);
                let depth = (layout.half / (blocks * dim)).min(2);
                let sums = code.bind("sums", &turn % 2 * layout.half + turn / 2 % depth * (blocks * dim) + ACCUMULATOR);
                code.repeat("block", width.div_ceil(dim), |code, block| {
                    let columns = code.bind("columns", piece(&width, &block, dim));
                    let from = Block::new(&unit % 2 * side_rows + (&block * run + &number) * dim, dim, &columns);
                    code.multiply(from, Some(identity_rows), Block::new(&sums + block * dim, dim, columns));
                });
                store_piece(code, schedule, &(part * run + number), Block::new(sums, dim, width), &to);
            });
        });
    });
}

/// Stores the part of each line that lies in a piece.
fn store_piece(code: &mut Builder, schedule: &Schedule, piece: &Index, sums: Block, corner: &Address) {
    let (dim, [height, width], strides) = (schedule.dim, schedule.tiling.pixels, schedule.problem.output.pixel);
    let pitch = if schedule.tiling.layout == Layout::Flat { schedule.pitch } else { width.next_multiple_of(dim) };
    let first = code.bind("cell", piece * dim);
    let end =
        if pitch.is_multiple_of(dim) { &first / pitch + 1 } else { ((&first + (dim - 1)) / pitch + 1).min(height) };
    code.repeat_from("line", &first / pitch, end, |code, line| {
        let from = code.bind("from", (&first - &line * pitch).max(0));
        let pixels = code.bind("pixels", (&first + dim - &line * pitch).min(width) - &from);
        code.when(Index::from(0).less(&pixels), |code| {
            let row = sums.row + &line * pitch + &from - &first;
            code.mvout(corner.plus(line * strides[0] + from * strides[1]), Block::new(row, pixels, sums.columns));
        });
    });
}
