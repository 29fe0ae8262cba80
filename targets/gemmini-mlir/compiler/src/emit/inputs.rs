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
    let count = all_channels.div_ceil(width) * (rows.planes * rows.cells * runs);
    let [down, across] = &problem.axes;
    let pads_sides =
        if schedule.keeps_padding() { code.bind("is_first", step.input.is_first.clone()) } else { true.into() };
    // For each plane across, the column of its first cell, and the cells before the image's two edges.
    let planes: Vec<_> = (0..columns.planes)
        .map(|plane| {
            let x = code.bind("x", &origin[1] + plane * across.dilation);
            let before = |edge: usize| (Index::from(edge) - &x).max(0).div_ceil(across.stride).min(columns.cells);
            let edges = [0, across.input].map(|edge| code.bind("edge", before(edge)));
            (x, edges)
        })
        .collect();

    Transfers::new(code, count, move |code, number| {
        let groups = ("group", schedule.input_blocks().div_ceil(blocks));
        let [group, plane_y, line, run] =
            code.unflatten(&number, [groups, ("plane", rows.planes), ("line", rows.cells), ("run", runs)]);
        let y = code.bind("y", &origin[0] + &plane_y * down.dilation + &line * down.stride);
        let plane = plane_y * (columns.planes * schedule.plane_rows);
        let row = &step.input.row + &group * (blocks * schedule.input_block_rows()) + plane + &line * schedule.pitch;
        let (row, channels) = (code.bind("row", row), code.bind("channels", piece(all_channels, &group, width)));
        let begin = code.bind("begin", run * run_cells);
        // Loads the cells of this run that lie in a range of a plane's line. `source` is where its cell 0 would be.
        let load = |code: &mut Builder,
                    (slot, source, stride): (Slot, Address, usize),
                    plane: usize,
                    [from, to]: [&Index; 2]| {
            let whole = from.bounds().1 <= 0 && to.bounds().0 >= columns.cells as i64;
            let first = code.bind("first", from.max(&begin));
            let cells = if whole {
                piece(columns.cells, &(&begin / run_cells), run_cells)
            } else {
                (to.min(&begin + run_cells) - &first).min(run_cells)
            };
            let cells = code.bind("cells", cells);
            let transfer = |code: &mut Builder, part: Index| {
                let cell = &first + &part * dim;
                let to = Block::new(&row + plane * schedule.plane_rows + &cell, piece(&cells, &part, dim), &channels);
                code.mvin(slot, source.plus(cell * stride), to);
            };
            match slot {
                Slot::Input => (0..run_cells.div_ceil(dim)).for_each(|part| {
                    code.when(Index::from(part * dim).less(&cells), |code| transfer(code, part.into()));
                }),
                _ => code.repeat_rolled("part", cells.max(0).div_ceil(dim), transfer),
            }
        };

        // The padding that ends any line but the last is the next line's to load.
        let length = line.equals(rows.cells - 1).select(columns.cells, schedule.pitch);
        let pad = |code: &mut Builder, plane, range: [&Index; 2]| {
            load(code, (Slot::Broadcast, memory.padding.clone(), 0), plane, range)
        };
        let line_of_image = |code: &mut Builder| {
            let start = code.bind("start", &image + &group * width + &y * problem.input.pixel[0]);
            for (plane, (x, [left, right])) in planes.iter().enumerate() {
                let source = memory.input.plus(&start + x * problem.input.pixel[1]);
                load(code, (Slot::Input, source, across.stride * problem.input.pixel[1]), plane, [left, right]);
            }
            code.when(pads_sides.clone(), |code| {
                for (plane, (_, [left, right])) in planes.iter().enumerate() {
                    pad(code, plane, [&0.into(), &left.min(&length)]);
                    pad(code, plane, [right, &length]);
                }
            });
        };
        let line_of_padding =
            |code: &mut Builder| (0..columns.planes).for_each(|plane| pad(code, plane, [&0.into(), &length]));
        code.branch(y.within(down.input), line_of_image, line_of_padding);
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
