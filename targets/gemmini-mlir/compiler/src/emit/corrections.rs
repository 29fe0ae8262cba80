//! A tile's way out of the accumulator: one store, or the two of a [correction](crate::rounding).

use super::bundle::{Bundle, over_bundles};
use super::step::Tile;
use super::{Memory, Transfers, odd, sums, turned, weights};
use crate::isa::{ADD_TO_ACCUMULATOR, Block, Conversion, Instructions, Narrowing, Slot};
use crate::problem::Correction;
use crate::schedule::Schedule;
use merlin_codegen::ir::{Address, Builder};

pub fn leave<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, tile: &'a Tile) -> Transfers<'a> {
    let buried = sums::bury_padding(code, schedule, memory, tile);
    let store = sums::store(code, schedule, memory, tile, &memory.output);
    let stores = match (schedule.problem.correction, &memory.correction) {
        (Correction::Dither { scale }, Some([addend, dither])) => {
            let (first, addend) = match scale {
                Some(scale) => (store_dither(code, schedule, tile, dither, scale), add(code, schedule, tile, addend)),
                None => (
                    turned::store_dither(code, schedule, memory, tile, dither),
                    turned::seed(code, schedule, addend, tile, ADD_TO_ACCUMULATOR),
                ),
            };
            let adding = alone(code, move |code| {
                addend.issue_all(code);
                add_dither(code, schedule, tile, dither);
            });
            let places = schedule.pooled_reads() * first.most() / store.most().max(1);
            let store = store.lasting(code, places);
            first.then(code, adding).then(code, store)
        }
        (Correction::Bracket, Some([one, upper])) => {
            let adding = alone(code, move |code| add(code, schedule, tile, one).issue_all(code));
            let upper = sums::store(code, schedule, memory, tile, upper);
            store.then(code, adding).then(code, upper)
        }
        _ => store,
    };
    let odd = odd::store(code, schedule, memory, tile);
    buried.then(code, odd).then(code, stores)
}

/// Loads that add, as one transfer that no pass overlaps, because the banks of the accumulator share one adder. Its first
/// fence also keeps them behind the stores that they read.
fn alone<'a>(code: &mut Builder, loads: impl Fn(&mut Builder) + 'a) -> Transfers<'a> {
    Transfers::new(code, 1.into(), move |code, _| {
        code.fence();
        loads(code);
        code.fence();
    })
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

fn add_dither(code: &mut Builder, schedule: &Schedule, tile: &Tile, from: &Address) {
    if schedule.problem.is_turned {
        return turned::add_dither(code, schedule, tile, from).issue_all(code);
    }
    let (stride, usual) = (schedule.transfer_blocks * schedule.dim, weights::row_stride(schedule));
    let configure = |code: &mut Builder, to: usize| {
        let widening = Conversion { widens: true, ..Conversion::NONE };
        code.when((stride != usual).into(), |code| {
            code.configure_converting_load(Slot::Weights, to, schedule.dim, widening)
        });
    };
    configure(code, stride);
    let loads = over_bundles(code, (schedule, tile), (schedule.seed_bundles(), 1), |code, bundle| {
        over_dither(code, schedule, bundle, from, |code, from, rows| {
            code.mvin(Slot::Weights, from, sums::seeded(schedule, rows, ADD_TO_ACCUMULATOR));
        });
    });
    loads.issue_all(code);
    configure(code, usual);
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
