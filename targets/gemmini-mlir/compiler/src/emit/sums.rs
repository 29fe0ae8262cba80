//! A tile's way into the accumulator, as a bias, and out of it.

use super::step::{Tile, piece};
use super::{Memory, Transfers};
use crate::isa::{ACCUMULATOR, Block, FULL_WIDTH, Instructions, Narrowing, Pooling, Slot};
use crate::problem::Readout;
use crate::schedule::Schedule;
use merlin_buffer::DType;
use merlin_codegen::ir::{Address, Builder, Index};

pub fn narrowing(schedule: &Schedule) -> Narrowing {
    let stride = schedule.problem.output.pixel[1];
    match schedule.problem.readout {
        Readout::Sums => Narrowing { stride, scale: 1.0, relu: false },
        Readout::Scaled { scale, relu } => Narrowing { stride, scale, relu },
    }
}

/// Fills the tile with its filters' biases, if there are any.
pub fn seed<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, tile: &'a Tile) -> Transfers<'a> {
    let Some((bias, stride)) = memory.bias.as_ref().zip(schedule.problem.bias_stride) else { return Transfers::none() };
    let (dim, layout) = (schedule.dim, &schedule.sums);
    let pieces = layout.line_length.div_ceil(dim);
    Transfers::new(code, tile.filters.div_ceil(dim) * (layout.lines * pieces), move |code, number| {
        let space = [("block", schedule.tiling.filter_blocks), ("line", layout.lines), ("piece", pieces)];
        let [block, line, part] = code.unflatten(&number, space);
        let from = bias.plus(&tile.instance * stride + (&tile.first_filter + &block * dim) * DType::I32.size());
        let row = first_row(schedule, tile, &block) + line * layout.pitch + &part * layout.piece_stride;
        let to = Block::new(row, piece(layout.line_length, &part, dim), piece(&tile.filters, &block, dim));
        code.mvin(Slot::Broadcast, from, to);
    })
}

pub fn store<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, tile: &'a Tile) -> Transfers<'a> {
    let (problem, dim, [height, width]) = (&schedule.problem, schedule.dim, schedule.tiling.pixels);
    let (strides, bytes) = (&problem.output, problem.readout.element_bytes());
    let pixel = &tile.first_pixel[0] * strides.pixel[0] + &tile.first_pixel[1] * strides.pixel[1];
    let corner = &tile.instance * strides.instance + &tile.image * strides.image + pixel + &tile.first_filter * bytes;
    let corner = memory.output.plus(code.bind("corner", corner));
    if problem.is_pooled() {
        return Transfers::new(code, tile.filters.div_ceil(dim), move |code, block| {
            store_pooled(code, schedule, tile, &block, &corner);
        });
    }

    let (blocks, pieces) = (schedule.store_blocks(), width.div_ceil(dim));
    let flags = if problem.readout == Readout::Sums { FULL_WIDTH } else { 0 };
    Transfers::new(code, tile.filters.div_ceil(blocks * dim) * (height * pieces), move |code, number| {
        let space = [("group", schedule.tiling.filter_blocks.div_ceil(blocks)), ("line", height), ("piece", pieces)];
        let [group, line, part] = code.unflatten(&number, space);
        let to =
            corner.plus(&line * strides.pixel[0] + &part * (dim * strides.pixel[1]) + &group * (blocks * dim * bytes));
        let row = first_row(schedule, tile, &(&group * blocks))
            + line * schedule.sums.pitch
            + &part * schedule.sums.piece_stride;
        code.mvout(to, Block::new(row + flags, piece(width, &part, dim), piece(&tile.filters, &group, blocks * dim)));
    })
}

/// One store pools a whole block of filters. It is told which of the tile's sums are really padding.
fn store_pooled(code: &mut Builder, schedule: &Schedule, tile: &Tile, block: &Index, corner: &Address) {
    let Schedule { problem, tiling, spans, sums: layout, dim, .. } = schedule;
    let [down, across] = &problem.axes;
    let skipped = [0, 1].map(|axis| (Index::from(0) - &tile.first_sum[axis]).max(0));
    let padding = [0, 1].map(|axis| {
        let pool = problem.axes[axis].pool;
        (Index::from(pool.pad) - &tile.first_pixel[axis] * pool.stride).max(0)
    });
    let rows = (Index::from(down.sums) - &tile.first_sum[0]).min(spans[0].sums) - &skipped[0];
    let pooling = Pooling {
        size: down.pool.size,
        stride: down.pool.stride,
        padding,
        image: [rows, layout.pitch.into()],
        pooled: tiling.pixels,
        result_pitch: if tiling.pixels[0] == 1 { 0 } else { across.outputs },
    };
    code.configure_store(narrowing(schedule), Some(pooling));
    let row = first_row(schedule, tile, block) + &skipped[0] * layout.pitch + &skipped[1];
    code.mvout(corner.plus(block * *dim), Block::new(row, 0, piece(&tile.filters, block, *dim)));
}

fn first_row(schedule: &Schedule, tile: &Tile, block: &Index) -> Index {
    &tile.row + block * schedule.sums.block_stride + ACCUMULATOR
}
