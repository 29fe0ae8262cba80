//! Loads the part of the image that a step reads, with its padding.

use super::step::{Step, piece};
use super::{Memory, Transfers};
use crate::isa::{Block, Instructions, Slot};
use crate::schedule::Schedule;
use merlin_codegen::ir::{Address, Builder, Index};

/// One transfer for each line of a plane, or for each run of `dim` cells if lines are long.
pub fn load<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, step: &'a Step) -> Transfers<'a> {
    if let Some(channel_stride) = schedule.problem.transposed_input {
        return load_transposed(code, schedule, memory, step, channel_stride);
    }
    let (problem, dim, [rows, columns]) = (&schedule.problem, schedule.dim, schedule.spans);
    let run_cells = schedule.run_cells();
    let (blocks, runs) = (schedule.input_load_blocks(), columns.cells.div_ceil(run_cells));
    let width = blocks * problem.pass_depth;
    let origin = [0, 1].map(|index| {
        let axis = &problem.axes[index];
        code.bind(
            "origin",
            &step.tile.first_sum[index] * axis.stride + &step.first_tap[index] * axis.dilation - axis.pad,
        )
    });
    let image = &step.tile.instance * problem.input.instance + &step.tile.image * problem.input.image;
    let (first_channel, all_channels) = if problem.is_diagonal {
        (&step.tile.first_filter, &step.tile.filters)
    } else {
        (&step.first_channel, &step.channels)
    };
    let image = code.bind("image", image + first_channel);
    let count = all_channels.div_ceil(width) * (rows.planes * columns.planes * rows.cells * runs);

    Transfers::new(code, count, move |code, number| {
        let groups = ("group", schedule.input_blocks().div_ceil(blocks));
        let space = [groups, ("plane", rows.planes), ("plane", columns.planes), ("line", rows.cells), ("run", runs)];
        let [group, plane_y, plane_x, line, run] = code.unflatten(&number, space);
        let [down, across] = &problem.axes;
        let y = code.bind("y", &origin[0] + &plane_y * down.dilation + &line * down.stride);
        let x = code.bind("x", &origin[1] + &plane_x * across.dilation);
        let plane = (plane_y * columns.planes + plane_x) * schedule.plane_rows;
        let row = &step.input.row + &group * (blocks * schedule.input_block_rows()) + plane + &line * schedule.pitch;
        let (row, channels) = (code.bind("row", row), code.bind("channels", piece(all_channels, &group, width)));
        let load = |code: &mut Builder, slot: Slot, source: Address, stride: usize, from: &Index, to: &Index| {
            let cells = code.bind("cells", (to - from).clamp(0, run_cells));
            code.repeat("part", cells.div_ceil(dim), |code, part| {
                let rows = if run_cells <= dim { cells } else { piece(cells, &part, dim) };
                code.mvin(
                    slot,
                    source.plus(&part * (dim * stride)),
                    Block::new(&row + from + part * dim, rows, &channels),
                );
            });
        };

        // The padding that ends any line but the last is the next line's to load.
        let length = line.equals(rows.cells - 1).select(columns.cells, schedule.pitch);
        let begin = code.bind("begin", run * run_cells);
        let end = code.bind("end", (&begin + run_cells).min(length));
        let cells_before = |edge: usize| (Index::from(edge) - &x).max(0).div_ceil(across.stride);
        let (left, right) = (cells_before(0), cells_before(across.input));
        let (pads_before, pads_after) = (left.constant() != Some(0), right.less(columns.cells).constant() != Some(0));
        let pad = |code: &mut Builder, from: &Index, to: &Index| {
            load(code, Slot::Broadcast, memory.padding.clone(), 0, from, to);
        };
        let line_of_image = |code: &mut Builder| {
            let first = if pads_before { code.bind("first", left.clamp(&begin, &end)) } else { begin.clone() };
            let last = if pads_after { code.bind("last", right.clamp(&first, &end)) } else { end.clone() };
            let pixel = &y * problem.input.pixel[0] + (&x + &first * across.stride) * problem.input.pixel[1];
            let source = memory.input.plus(&image + &group * width + pixel);
            load(code, Slot::Input, source, across.stride * problem.input.pixel[1], &first, &last);
            code.when(pads_before.into(), |code| pad(code, &begin, &first));
            code.when(pads_after.into(), |code| pad(code, &last, &end));
        };
        code.branch(y.within(down.input), line_of_image, |code| pad(code, &begin, &end));
    })
}

/// One transfer for each block of channels and each run of pixels. The array turns the blocks round.
fn load_transposed<'a>(
    code: &mut Builder,
    schedule: &'a Schedule,
    memory: &'a Memory,
    step: &'a Step,
    channel_stride: usize,
) -> Transfers<'a> {
    let (depth, pixels) = (schedule.problem.pass_depth, schedule.spans[1].cells);
    let width = schedule.transfer_blocks * schedule.dim;
    let runs = pixels.div_ceil(width);
    Transfers::new(code, step.channels.div_ceil(depth) * runs, move |code, number| {
        let [block, run] = code.unflatten(&number, [("block", schedule.tiling.channel_blocks), ("run", runs)]);
        let offset = (&step.first_channel + &block * depth) * channel_stride + &step.tile.first_sum[1] + &run * width;
        let row = &step.input.row + &block * schedule.input_block_rows() + &run * width;
        let to = Block::new(row, piece(&step.channels, &block, depth), piece(pixels, &run, width));
        code.mvin(Slot::Input, memory.input.plus(offset), to);
    })
}
