//! Writes a schedule of the hardware's loops, which overlap their own loads, passes and stores.

use super::{Memory, piece, sums};
use crate::isa::{Feeding, Instructions, Slot};
use crate::problem::Readout;
use crate::schedule::{ConvolutionLoop, LoopSchedule};
use merlin_codegen::ir::{Address, Base, Builder, Index};

pub fn loops(code: &mut Builder, schedule: &LoopSchedule, memory: &Memory) {
    configure(code, schedule);
    let chunks = schedule.chunks();
    code.repeat("tile", schedule.tiles(), |code, tile| {
        let tile = Tile::at(code, schedule, &tile);
        code.repeat_rolled("chunk", chunks, |code, number| {
            let chunk = Chunk::at(code, schedule, &tile, &number);
            let step = match &schedule.convolution {
                Some(layer) => convolution(code, schedule, layer, &tile, &chunk),
                None => product(code, schedule, &tile, &chunk, &number),
            };
            let (input, weights) = (memory.input.plus(&step.input), memory.weights.plus(&chunk.weights));
            let bias = match (&memory.bias, &schedule.convolution) {
                (Some(bias), _) => bias.plus(&tile.bias),
                // Any address but null makes the convolution loop start from zeros.
                (None, Some(_)) => weights.clone(),
                (None, None) => Address::of(Base::Null),
            };
            let issue = |code: &mut Builder, is_first: bool, is_last: bool| {
                let [bias, output] = [(is_first, bias.clone()), (is_last, memory.output.plus(&tile.output))]
                    .map(|(is_used, address)| if is_used { address } else { Address::of(Base::Null) });
                let pointers = [input.clone(), weights.clone(), bias, output];
                code.issue(schedule.op(), &pointers, &step.operands, &step.attributes);
            };
            let later = |code: &mut Builder| {
                let is_last = Index::from(chunks == 2).max(number.equals(chunks - 1));
                code.branch(is_last, |code| issue(code, false, true), |code| issue(code, false, false));
            };
            code.branch(number.equals(0), |code| issue(code, true, chunks == 1), later);
        });
        code.when(schedule.tiles_differ().into(), |code| code.fence());
    });
}

fn configure(code: &mut Builder, schedule: &LoopSchedule) {
    let problem = &schedule.problem;
    if schedule.convolution.is_some() {
        code.configure_array(Feeding { input_stride: problem.axes[1].stride, ..problem.feeding() });
    } else {
        code.configure_array(problem.feeding());
        let strides = [problem.input_row(), problem.weights.row(), problem.bias_row()];
        for ((slot, stride), conversion) in Slot::ALL.into_iter().zip(strides).zip(problem.conversions) {
            code.configure_converting_load(slot, stride, schedule.dim, conversion);
        }
    }
    sums::configure(code, problem);
}

struct Tile {
    instance: Index,
    first_pixel: [Index; 2],
    first_filter: Index,
    filters: Index,
    /// Offsets in memory: of its image, its first bias and its first result.
    image: Index,
    bias: Index,
    output: Index,
}

struct Chunk {
    first_tap: [Index; 2],
    first_channel: Index,
    channels: Index,
    /// The offset of its first weight.
    weights: Index,
}

/// What one kind of loop needs beside its addresses.
struct Step {
    /// The offset of the first input that it loads.
    input: Index,
    operands: Vec<Index>,
    attributes: Vec<(&'static str, Index)>,
}

impl Tile {
    fn at(code: &mut Builder, schedule: &LoopSchedule, number: &Index) -> Self {
        let LoopSchedule { problem, tiling, .. } = schedule;
        let grid = [
            ("instance", problem.instances),
            ("image", problem.images),
            ("tile_y", schedule.pixel_tiles(0)),
            ("tile_x", schedule.pixel_tiles(1)),
            ("filter_group", schedule.filters().count()),
        ];
        let [instance, image, position @ .., group] = code.unflatten(number, grid);
        let first_pixel = [0, 1].map(|axis| {
            let (first, last) =
                (&position[axis] * tiling.pixels[axis], problem.axes[axis].outputs - tiling.pixels[axis]);
            // Tiles of one shape leave the same rows unread, so it does not matter when those arrive.
            code.bind("pixel", if schedule.convolution.is_some() { first.min(last) } else { first })
        });
        let (first_filter, filters) = schedule.filters().piece(&group);
        let (first_filter, filters) = (code.bind("first", first_filter), code.bind("filters", filters));
        let bias = problem.bias.map_or(0.into(), |strides| strides.offset(&instance, &image, &first_pixel));
        let output = problem.output.offset(&instance, &image, &first_pixel);
        Self {
            image: code.bind("image", &instance * problem.input.instance + image * problem.input.image),
            bias: code.bind("bias", bias + &first_filter * problem.bias_bytes()),
            output: code.bind("corner", output + &first_filter * problem.readout.element_bytes()),
            instance,
            first_pixel,
            first_filter,
            filters,
        }
    }
}

impl Chunk {
    fn at(code: &mut Builder, schedule: &LoopSchedule, tile: &Tile, number: &Index) -> Self {
        let LoopSchedule { problem, tiling, .. } = schedule;
        let reduction = [
            ("group", schedule.channels().count()),
            ("taps", schedule.tap_groups(0)),
            ("taps", schedule.tap_groups(1)),
            ("term", problem.terms),
        ];
        let [group, tap_group @ .., term] = code.unflatten(number, reduction);
        let first_tap = [0, 1].map(|axis| &tap_group[axis] * tiling.taps[axis]);
        let (first_channel, channels) = schedule.channels().piece(&group);
        let (first_channel, channels) = (code.bind("first", first_channel), code.bind("channels", channels));
        let matrix = problem.tap_offset(&tile.instance, &term, &first_tap, tiling.taps);
        let weights = code.bind("weights", matrix + problem.weights.offset(&first_channel, &tile.first_filter));
        Self { first_tap, first_channel, channels, weights }
    }
}

fn product(code: &mut Builder, schedule: &LoopSchedule, tile: &Tile, chunk: &Chunk, number: &Index) -> Step {
    let (problem, dim, width) = (&schedule.problem, schedule.dim, schedule.tiling.pixels[1]);
    let [y, x] = [0, 1].map(|index| {
        let axis = &problem.axes[index];
        (&tile.first_pixel[index] * axis.stride + &chunk.first_tap[index] * axis.dilation) * problem.input.pixel[index]
    });
    let input = code.bind("input", &tile.image + y + x + &chunk.first_channel * problem.transposed_input.unwrap_or(1));
    let rows = code.bind("rows", piece(Index::from(problem.axes[1].outputs) - &tile.first_pixel[1], &0.into(), width));
    let sizes = [&rows, &tile.filters, &chunk.channels];
    let blocks = sizes.map(|size| code.bind("blocks", size.div_ceil(dim)));
    let padding = [0, 1, 2].map(|axis| &blocks[axis] * dim - sizes[axis]);
    let strides = [
        problem.input_row(),
        problem.weights.row(),
        problem.bias_row() / problem.bias_bytes(),
        problem.output.pixel[1] / problem.readout.element_bytes(),
    ];
    let accumulates = Index::from(0).less(number).max(problem.bias.is_some());
    let [transposes_input, transposes_weights] = problem.feeding().transposed;
    Step {
        input,
        operands: blocks.into_iter().chain(padding).chain(strides.map(Index::from)).chain([accumulates]).collect(),
        attributes: vec![
            ("act", (problem.readout.activation() as usize).into()),
            ("fullC", (problem.readout == Readout::Sums).into()),
            ("lowD", (problem.bias_bytes() == 1).into()),
            ("aTranspose", transposes_input.into()),
            ("bTranspose", transposes_weights.into()),
        ],
    }
}

fn convolution(
    code: &mut Builder,
    schedule: &LoopSchedule,
    layer: &ConvolutionLoop,
    tile: &Tile,
    chunk: &Chunk,
) -> Step {
    let LoopSchedule { problem, tiling, .. } = schedule;
    let [rows, columns] = [0, 1].map(|axis| Extent::along(code, schedule, axis, tile, chunk));
    let pixel = &rows.first_input * problem.input.pixel[0] + &columns.first_input * problem.input.pixel[1];
    let mut operands = vec![1.into(), rows.sums, columns.sums, tile.filters.clone()];
    operands.extend([tiling.taps[0].into(), tiling.taps[1].into(), chunk.channels.clone()]);
    operands.extend([rows.padding, columns.padding, tiling.pixels.map(Index::from)].concat());
    operands.extend([rows.pool_padding, columns.pool_padding].concat());
    let attributes = layer.attributes.iter().copied().chain([("maxPixelsPerRow", schedule.taps_in_a_pass())]);
    Step {
        input: code.bind("input", &tile.image + pixel + &chunk.first_channel),
        operands,
        attributes: attributes.map(|(name, value)| (name, value.into())).collect(),
    }
}

/// A step of the convolution loop along one axis. Pairs are before, then after.
struct Extent {
    sums: Index,
    first_input: Index,
    padding: [Index; 2],
    pool_padding: [Index; 2],
}

impl Extent {
    fn along(code: &mut Builder, schedule: &LoopSchedule, index: usize, tile: &Tile, chunk: &Chunk) -> Self {
        let (axis, wanted) = (&schedule.problem.axes[index], schedule.sums(index));
        let start = code.bind("sum", &tile.first_pixel[index] * axis.pool.stride - axis.pool.pad);
        let pool_padding = [Index::from(0) - &start, &start + wanted - axis.sums].map(|x| code.bind("lost", x.max(0)));
        let lost = &pool_padding[0] + &pool_padding[1];
        let covered = code.bind("covered", Index::from(schedule.covered(index)) - &lost * axis.stride);
        let origin =
            code.bind("origin", start.max(0) * axis.stride + &chunk.first_tap[index] * axis.dilation - axis.pad);
        let before = code.bind("before", (Index::from(0) - &origin).clamp(0, &covered));
        let after = code.bind("after", (&origin + &covered - axis.input).clamp(0, &covered - &before));
        Self { sums: Index::from(wanted) - lost, first_input: origin.max(0), padding: [before, after], pool_padding }
    }
}
