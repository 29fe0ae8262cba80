//! Loads the part of the image that a step reads, with its padding.

use super::step::{Step, piece};
use super::{Memory, Transfers};
use crate::isa::{Block, Instructions, Slot};
use crate::schedule::Schedule;
use merlin_codegen::ir::{Builder, Index};

/// One transfer for each run of up to `dim` cells in a line of a plane.
pub fn load<'a>(code: &mut Builder, schedule: &'a Schedule, memory: &'a Memory, step: &'a Step) -> Transfers<'a> {
    let (problem, dim, [rows, columns]) = (&schedule.problem, schedule.dim, schedule.spans);
    let (blocks, runs) = (schedule.input_load_blocks(), columns.cells.div_ceil(dim));
    let width = blocks * problem.pass_depth;
    let origin = [0, 1].map(|index| {
        let axis = &problem.axes[index];
        code.bind(
            "origin",
            &step.tile.first_sum[index] * axis.stride + &step.first_tap[index] * axis.dilation - axis.pad,
        )
    });
    let image = &step.tile.instance * problem.input.instance + &step.tile.image * problem.input.image;
    let image = code.bind("image", image + &step.first_channel);
    let count = step.channels.div_ceil(width) * (rows.planes * columns.planes * rows.cells * runs);

    Transfers::new(code, count, move |code, number| {
        let groups = ("group", schedule.tiling.channel_blocks.div_ceil(blocks));
        let space = [groups, ("plane", rows.planes), ("plane", columns.planes), ("line", rows.cells), ("run", runs)];
        let [group, plane_y, plane_x, line, run] = code.unflatten(&number, space);
        let [down, across] = &problem.axes;
        let y = code.bind("y", &origin[0] + &plane_y * down.dilation + &line * down.stride);
        let x = code.bind("x", &origin[1] + &plane_x * across.dilation);
        let plane = (plane_y * columns.planes + plane_x) * schedule.plane_rows;
        let row = &step.input.row + &group * (blocks * schedule.input_block_rows()) + plane + &line * schedule.pitch;
        let (row, channels) = (code.bind("row", row), code.bind("channels", piece(&step.channels, &group, width)));
        let cells = |from: &Index, to: &Index| Block::new(&row + from, to - from, &channels);

        // The padding that ends any line but the last is the next line's to load.
        let length = line.equals(rows.cells - 1).select(columns.cells, schedule.pitch);
        let begin = code.bind("begin", run * dim);
        let end = code.bind("end", (&begin + dim).min(length));
        let cells_before = |edge: usize| (Index::from(edge) - &x).max(0).div_ceil(across.stride);
        let (left, right, is_inside) = (cells_before(0), cells_before(across.input), y.within(down.input));
        let pads_before = left.constant() != Some(0) || is_inside.constant() != Some(1);
        let pads_after = right.less(columns.cells).constant() != Some(0);
        let first = if pads_before {
            code.bind("first", is_inside.select(left.clamp(&begin, &end), &end))
        } else {
            begin.clone()
        };
        let last = if pads_after { code.bind("last", right.clamp(&first, &end)) } else { end.clone() };

        let pixel = &y * problem.input.pixel[0] + (&x + &first * across.stride) * problem.input.pixel[1];
        let source = memory.input.plus(&image + group * width + pixel);
        code.when(first.less(&last), |code| code.mvin(Slot::Input, source, cells(&first, &last)));
        for (is_needed, from, to) in [(pads_before, &begin, &first), (pads_after, &last, &end)] {
            code.when(from.less(to).and(is_needed), |code| {
                code.mvin(Slot::Broadcast, memory.padding.clone(), cells(from, to));
            });
        }
    })
}
