//! The passes, seeds and stores of a turned tile, in which each filter has a row for each piece of the pixels.
//!
//! A band is stored as `[tiles, filters, pieces, dim]`.

use super::odd::OddFilter;
use super::step::{Step, Tile, piece};
use super::{Memory, Transfers};
use crate::isa::{ACCUMULATOR, ADD_TO_ACCUMULATOR, Block, FULL_WIDTH, Instructions, Narrowing, Slot};
use crate::problem::Correction;
use crate::schedule::Schedule;
use merlin_buffer::DType;
use merlin_codegen::ir::{Address, Builder, Compute, Index};

const ADDING: i64 = ACCUMULATOR + ADD_TO_ACCUMULATOR;
const WORD: usize = size_of::<i32>();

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
                    let count = code.bind("taps", (&cell / apart + 1).min(taps) - &first);
                    let input = &input + plane * columns.planes * schedule.plane_rows + &cell * schedule.pitch;
                    let input = code.bind("input", input);
                    let pass = &first_pass + (&first * rows.planes + plane) * line_of_taps;
                    let weights = code.bind("weights", &step.weights.row + pass * &blocks * dim);
                    let tap_rows = &blocks * (rows.planes * line_of_taps * dim);
                    let sums = code.bind("sums", &tile.row + (&cell - &first * apart) * parts);
                    let starts = overwrites.and(plane == 0).and(first.equals(0));
                    let first_flags = code.bind("flags", starts.select(ACCUMULATOR, ADDING));
                    code.repeat_rolled("part", parts, |code, part| {
                        let pixels = code.bind("pixels", piece(layout.line_length, &part, dim));
                        // `later` counts taps from the first, and is a constant so that their addresses share the work.
                        let multiply = |code: &mut Builder, later: usize, block: &Index, is_new: bool| {
                            let filters = code.bind("filters", piece(&tile.filters, block, dim));
                            let own = if problem.is_diagonal { block * schedule.input_block_rows() } else { 0.into() };
                            // The hardware tracks as many rows of a transposed preload as it would read of a plain one.
                            let input = Block::new(&input + &part * dim + own, dim, &pixels);
                            let depth = if problem.is_diagonal { &filters } else { &channels };
                            let weights = Block::new(&weights + block * dim + &tap_rows * later, &filters, depth);
                            let flags = if later == 0 { first_flags.clone() } else { ADDING.into() };
                            let sums = flags + &sums + &part + block * layout.block_stride - later * apart * parts;
                            code.multiply(weights, is_new.then_some(input), Block::new(sums, filters, dim));
                        };
                        let later_taps = |code: &mut Builder, visit: &dyn Fn(&mut Builder, usize)| {
                            for later in 1..taps.min(layout.lines.div_ceil(apart)) {
                                code.when(Index::from(later).less(&count), |code| visit(code, later));
                            }
                        };
                        code.when(Index::from(0).less(&count), |code| {
                            if problem.is_diagonal {
                                return code.repeat("block", &blocks, |code, block| {
                                    multiply(code, 0, &block, true);
                                    later_taps(code, &|code, later| multiply(code, later, &block, false));
                                });
                            }
                            multiply(code, 0, &0.into(), true);
                            code.repeat_from("block", 1, &blocks, |code, block| multiply(code, 0, &block, false));
                            later_taps(code, &|code, later| {
                                code.repeat("block", &blocks, |code, block| multiply(code, later, &block, false));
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
    over_filters(code, schedule, tile, move |code, filter| {
        let from = rows.plus(filter.among_all(schedule.dim * WORD));
        let (dim, size) = (schedule.dim, schedule.dim.min(schedule.broadcast_block_stride()));
        in_parts(code, &schedule.sums.pieces(dim).into(), size, |code, skipped, rows| {
            code.mvin(Slot::Broadcast, from.clone(), Block::new(filter.row() + flags + skipped, rows, dim));
        });
    })
}

/// Adds the same row to all of the tile.
pub fn add<'a>(code: &mut Builder, schedule: &'a Schedule, addend: &'a Address, tile: &'a Tile) -> Transfers<'a> {
    let size = schedule.dim.min(schedule.broadcast_block_stride());
    over_rows(code, schedule, tile, size, move |code, _, rows| code.mvin(Slot::Broadcast, addend.clone(), rows))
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
    over_filters(code, schedule, tile, move |code, filter| {
        let stride = schedule.transfer_blocks * schedule.dim;
        let fine = Narrowing { scale: filter.scale(code, scales), ..Narrowing::unscaled(stride) };
        filter.store(code, fine, to.plus(filter.in_tile(schedule.sums.pieces(schedule.dim) * stride)), 0);
    })
}

pub fn add_dither<'a>(code: &mut Builder, schedule: &'a Schedule, tile: &'a Tile, from: &'a Address) -> Transfers<'a> {
    let stride = schedule.transfer_blocks * schedule.dim;
    over_rows(code, schedule, tile, schedule.dim, move |code, skipped, rows| {
        code.mvin(Slot::Weights, from.plus(skipped * stride), rows)
    })
}

/// Visits the tile's rows, to be added to, in blocks of at most `size`. Each comes with how many lie before it.
fn over_rows<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    tile: &'a Tile,
    size: usize,
    visit: impl Fn(&mut Builder, Index, Block) + 'a,
) -> Transfers<'a> {
    let total = code.bind("rows", &tile.filters * schedule.sums.pieces(schedule.dim));
    Transfers::new(code, total.div_ceil(size), move |code, part| {
        let rows = Block::new(&tile.row + &part * size + ADDING, piece(&total, &part, size), schedule.dim);
        visit(code, part * size, rows);
    })
}

pub fn store<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    memory: &'a Memory,
    tile: &'a Tile,
    to: &'a Address,
) -> Transfers<'a> {
    let (problem, values) = (&schedule.problem, schedule.turned_run());
    let first = code.bind("first", &tile.pixel_tile * (problem.instances * problem.filters * values));
    over_filters(code, schedule, tile, move |code, filter| {
        let narrowing = filter.narrowing(code, memory);
        filter.store(code, narrowing, to.plus(&first + filter.among_all(values)), 0);
    })
}

/// Keeps the upper store of an odd filter among dithered ones, and otherwise its whole sums. `own` is its number in the
/// tile.
pub fn store_odd(code: &mut Builder, schedule: &Schedule, memory: &Memory, tile: &Tile, (odd, number, own): OddFilter) {
    let filter = Filter { schedule, tile, first: own, further: 0 };
    let run = (&tile.pixel_tile * odd.count + number) * schedule.turned_run();
    if schedule.problem.correction == Correction::Bracket {
        filter.store(code, Narrowing::unscaled(schedule.dim * WORD), odd.kept.plus(run * WORD), FULL_WIDTH);
    } else {
        let narrowing = filter.narrowing(code, memory);
        filter.store(code, narrowing, odd.kept.plus(run), 0);
    }
}

/// Visits the start and the length of each part, of at most `size`.
fn in_parts(code: &mut Builder, total: &Index, size: usize, visit: impl Fn(&mut Builder, usize, Index)) {
    for skipped in (0..total.bounds().1 as usize).step_by(size) {
        code.when(Index::from(skipped).less(total), |code| visit(code, skipped, (total - skipped).min(size)));
    }
}

/// A filter a constant distance past another, so that their addresses share all but a last addition.
struct Filter<'a> {
    schedule: &'a Schedule,
    tile: &'a Tile,
    first: Index,
    further: usize,
}

impl Filter<'_> {
    /// Its offset where the tile's filters are `stride` apart.
    fn in_tile(&self, stride: usize) -> Index {
        &self.first * stride + self.further * stride
    }

    /// The same for all the problem's filters.
    fn among_all(&self, stride: usize) -> Index {
        (self.tile.filters_before(self.schedule) + &self.first) * stride + self.further * stride
    }

    fn row(&self) -> Index {
        &self.tile.row + self.in_tile(self.schedule.sums.pieces(self.schedule.dim)) + ACCUMULATOR
    }

    fn scale(&self, code: &mut Builder, scales: &Address) -> Index {
        let scale = code.define(DType::U32, Compute::Load(scales.plus(self.among_all(WORD))));
        code.index_of(scale)
    }

    fn narrowing(&self, code: &mut Builder, memory: &Memory) -> Narrowing {
        let scales = memory.scales.as_ref().expect("only scales for each filter are worth turning for");
        let activation = self.schedule.problem.readout.activation();
        Narrowing { stride: self.schedule.dim, scale: self.scale(code, scales), activation }
    }

    fn store(&self, code: &mut Builder, narrowing: Narrowing, to: Address, flags: i64) {
        let (dim, stride) = (self.schedule.dim, narrowing.stride);
        code.configure_store(narrowing, None);
        in_parts(code, &self.schedule.sums.pieces(dim).into(), dim, |code, skipped, rows| {
            code.mvout(to.plus(skipped * stride), Block::new(self.row() + flags + skipped, rows, dim));
        });
    }
}

/// A few filters are one transfer.
fn over_filters<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    tile: &'a Tile,
    visit: impl Fn(&mut Builder, &Filter) + 'a,
) -> Transfers<'a> {
    let together = schedule.turned_together();
    let is_whole = schedule.problem.filters.is_multiple_of(together);
    Transfers::new(code, tile.filters.div_ceil(together), move |code, number| {
        let filters =
            if is_whole { together.into() } else { code.bind("filters", piece(&tile.filters, &number, together)) };
        let first = code.bind("filter", number * together);
        in_parts(code, &filters, 1, |code, further, _| {
            visit(code, &Filter { schedule, tile, first: first.clone(), further })
        });
    })
}
