//! A tile's way out of the accumulator: one store, or the two of a [correction](crate::rounding).

use super::step::Tile;
use super::{Memory, Transfers, sums, turned, weights};
use crate::isa::{ADD_TO_ACCUMULATOR, Block, Conversion, Instructions, Narrowing, Slot};
use crate::problem::Correction;
use crate::schedule::Schedule;
use merlin_codegen::ir::{Address, Builder};

pub fn leave<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, tile: &'a Tile) -> Transfers<'a> {
    let buried = sums::bury_padding(code, schedule, memory, tile);
    let store = sums::store(code, schedule, memory, tile, &memory.output);
    let stores = match (schedule.problem.correction, &memory.correction) {
        (Correction::Dither { scale }, Some([addend, dither])) => {
            let lists = [store_dither(code, schedule, tile, dither, scale), add(code, schedule, tile, addend)];
            let first = in_turn(code, schedule, lists);
            // Nothing else keeps a load behind a store to the same memory.
            let fence = Transfers::new(code, 1.into(), |code, _| code.fence());
            let lists = [add_dither(code, schedule, tile, dither), store];
            let second = in_turn(code, schedule, lists);
            first.then(code, fence).then(code, second)
        }
        (Correction::Bracket, Some([one, upper])) => {
            let lists = [store, add(code, schedule, tile, one), sums::store(code, schedule, memory, tile, upper)];
            in_turn(code, schedule, lists)
        }
        _ => store,
    };
    buried.then(code, stores)
}

/// Takes each row of a tile through all the lists in order.
fn in_turn<'a, const N: usize>(code: &mut Builder, schedule: &Schedule, lists: [Transfers<'a>; N]) -> Transfers<'a> {
    let join = if schedule.interleaves() { Transfers::trailed_by } else { Transfers::then };
    lists.into_iter().reduce(|all, next| join(all, code, next)).expect("there is a list")
}

/// Adds the same row to all of the tile.
fn add<'a>(code: &mut Builder, schedule: &'a Schedule, tile: &'a Tile, addend: &'a Address) -> Transfers<'a> {
    if schedule.problem.is_turned {
        return turned::add(code, schedule, addend, tile);
    }
    sums::over_pieces(code, schedule, tile, move |code, piece| {
        sums::over_blocks(code, schedule, piece.rows, |code, _, block| {
            code.mvin(Slot::Broadcast, addend.clone(), Block { row: block.row + ADD_TO_ACCUMULATOR, ..block });
        });
    })
}

fn store_dither<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    tile: &'a Tile,
    to: &'a Address,
    scale: f32,
) -> Transfers<'a> {
    sums::over_pieces(code, schedule, tile, move |code, piece| {
        let stride = schedule.transfer_blocks * schedule.dim;
        code.configure_store(Narrowing { scale: scale.to_bits().into(), ..Narrowing::unscaled(stride) }, None);
        code.mvout(to.plus(piece.offset), piece.rows);
    })
}

fn add_dither<'a>(code: &mut Builder, schedule: &'a Schedule, tile: &'a Tile, from: &'a Address) -> Transfers<'a> {
    let (stride, usual) = (schedule.transfer_blocks * schedule.dim, weights::row_stride(schedule));
    let configure = move |code: &mut Builder, to: usize| {
        let widening = Conversion { widens: true, ..Conversion::NONE };
        code.when((stride != usual).into(), |code| {
            code.configure_converting_load(Slot::Weights, to, schedule.dim, widening)
        });
    };
    sums::over_pieces(code, schedule, tile, move |code, sums::Piece { offset, rows, .. }| {
        configure(code, stride);
        code.mvin(Slot::Weights, from.plus(offset), Block { row: rows.row + ADD_TO_ACCUMULATOR, ..rows });
        configure(code, usual);
    })
}
