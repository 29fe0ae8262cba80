//! A tile's way out of the accumulator: one store, or the two of a [correction](crate::rounding).

use super::bundle::{Bundle, over_bundles};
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
            let lists = match scale {
                Some(scale) => [store_dither(code, schedule, tile, dither, scale), add(code, schedule, tile, addend)],
                None => [
                    turned::store_dither(code, schedule, memory, tile, dither),
                    turned::seed(code, schedule, addend, tile, ADD_TO_ACCUMULATOR),
                ],
            };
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
    let odd = sums::store_odd(code, schedule, memory, tile);
    buried.then(code, odd).then(code, stores)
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
    sums::broadcast(code, (schedule, tile), addend.clone(), 0, ADD_TO_ACCUMULATOR)
}

fn store_dither<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    tile: &'a Tile,
    to: &'a Address,
    scale: f32,
) -> Transfers<'a> {
    over_bundles(code, (schedule, tile), (schedule.seed_bundles(), 1), move |code, bundle| {
        let stride = schedule.transfer_blocks * schedule.dim;
        code.configure_store(Narrowing { scale: scale.to_bits().into(), ..Narrowing::unscaled(stride) }, None);
        over_dither(code, schedule, bundle, to, |code, to, rows| code.mvout(to, sums::seeded(schedule, rows, 0)));
    })
}

fn add_dither<'a>(code: &mut Builder, schedule: &'a Schedule, tile: &'a Tile, from: &'a Address) -> Transfers<'a> {
    if schedule.problem.is_turned {
        return turned::add_dither(code, schedule, tile, from);
    }
    let (stride, usual) = (schedule.transfer_blocks * schedule.dim, weights::row_stride(schedule));
    let configure = move |code: &mut Builder, to: usize| {
        let widening = Conversion { widens: true, ..Conversion::NONE };
        code.when((stride != usual).into(), |code| {
            code.configure_converting_load(Slot::Weights, to, schedule.dim, widening)
        });
    };
    over_bundles(code, (schedule, tile), (schedule.seed_bundles(), 1), move |code, bundle| {
        configure(code, stride);
        over_dither(code, schedule, bundle, from, |code, from, rows| {
            code.mvin(Slot::Weights, from, sums::seeded(schedule, rows, ADD_TO_ACCUMULATOR));
        });
        configure(code, usual);
    })
}

/// Visits each piece of a bundle with its place in the dither.
fn over_dither(
    code: &mut Builder,
    schedule: &Schedule,
    bundle: &Bundle,
    dither: &Address,
    visit: impl Fn(&mut Builder, Address, Block),
) {
    let strides = schedule.dither_strides();
    let first = dither.plus(code.bind("dither", bundle.offset(strides)));
    bundle.for_each(code, schedule.store_blocks(), |code, piece| {
        // Blocks that one transfer could hold lie side by side.
        let lane = piece.further[0] % schedule.transfer_blocks;
        visit(code, first.plus(piece.offset(strides) - lane * (strides[0] - schedule.dim)), piece.rows);
    });
}
