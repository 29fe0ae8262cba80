//! One more store of each [odd](crate::odd) filter in a tile, from which the CPU later works.

use super::step::{Tile, piece};
use super::{Memory, Transfers, sums, turned};
use crate::isa::{Block, FULL_WIDTH, Instructions, Narrowing};
use crate::problem::Strides;
use crate::schedule::Schedule;
use merlin_buffer::DType::I32;
use merlin_codegen::ir::{Address, Builder, Compute, Index};

#[derive(Clone)]
pub struct Odd {
    pub count: usize,
    /// The i32 number of each among all filters.
    pub filters: Address,
    /// For each filter, and for one past the last, how many odd ones come before it, in i32.
    pub before: Address,
    /// The most in one tile.
    pub most: usize,
    pub kept: Address,
}

/// With its number among the odd filters, and among its tile's.
pub type OddFilter<'a> = (&'a Odd, Index, Index);

pub fn store<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, tile: &'a Tile) -> Transfers<'a> {
    let Some(odd) = &memory.odd else { return Transfers::none() };
    let start = code.bind("start", tile.filters_before(schedule));
    let [first, end] = [start.clone(), &start + &tile.filters].map(|filter| entry(code, &odd.before, filter));
    let count = code.bind_within("odd", end - &first, odd.most + 1);
    Transfers::new(code, count, move |code, number| {
        let number = code.bind_within("odd", &first + number, odd.count);
        let own = entry(code, &odd.filters, number.clone()) - &start;
        let filter = (odd, number, code.bind_within("own", own, schedule.tiling.filter_blocks * schedule.dim));
        match schedule.problem.is_turned {
            true => turned::store_odd(code, schedule, memory, tile, filter),
            false => store_block(code, schedule, tile, filter),
        }
    })
}

fn entry(code: &mut Builder, table: &Address, number: Index) -> Index {
    let entry = code.define(I32, Compute::Load(table.plus(number * I32.size())));
    code.index_of(entry)
}

/// Stores the whole sums of the block that holds the filter, as `[odd filters, images, rows, columns, dim]`.
fn store_block(code: &mut Builder, schedule: &Schedule, tile: &Tile, (odd, number, own): OddFilter) {
    let (problem, dim, [height, width]) = (&schedule.problem, schedule.dim, schedule.tiling.pixels);
    let row_bytes = dim * I32.size();
    let strides = Strides::dense(0, problem.axes.map(|axis| axis.outputs), row_bytes);
    let first = strides.offset(&0.into(), &(number * problem.images + &tile.image), &tile.first_pixel);
    code.configure_store(Narrowing::unscaled(row_bytes), None);
    code.repeat_rolled("line", height, |code, line| {
        code.repeat_rolled("piece", width.div_ceil(dim), |code, part| {
            let row = sums::first_row(schedule, tile, &(&own / dim)) + &line * schedule.sums.pitch + &part * dim;
            let to = odd.kept.plus(&first + &line * strides.pixel[0] + &part * (dim * row_bytes));
            code.mvout(to, Block::new(row + FULL_WIDTH, piece(width, &part, dim), &own % dim + 1));
        });
    });
}
