//! Unrolls `loop_conv_ws`: one matmul for each position of the kernel, then optional pooling.

use super::convolution_operands::{Axis, Convolution, WeightLayout};
use super::{
    Unrolled, Unroller, accumulator, blocks_per_transfer, check_bounds, check_fit, offset, pieces, scratchpad,
};
use crate::fault::Fault;
use crate::grid;
use crate::instruction::{ExecuteConfig, Instruction, LoadConfig, LocalAddress, Pooling, StoreConfig, Tile};
use merlin_gemmini_hardware::{Hardware, Isa};

pub(super) fn unroll(unroller: &mut Unroller, hardware: &Hardware) -> Result<Unrolled, Fault> {
    let conv = Convolution::decode(unroller.registers(), hardware.isa);
    let Convolution { batches, input_channels, output_channels, rows, cols, .. } = conv;
    check_bounds(&[batches, input_channels, output_channels, conv.stride, conv.kernel_dilation])?;
    check_bounds(&[rows.outputs, cols.outputs, rows.kernel, cols.kernel])?;

    let dim = hardware.dim;
    let (input_rows, input_cols) = (Inputs::along(rows, &conv), Inputs::along(cols, &conv));
    let (down, across) = conv.input_axes(batches, input_channels);
    let input = Grid::new([down, input_rows.kept(&conv), input_cols.kept(&conv)], across, dim);
    let (down, across) = conv.weight_axes(input_channels, output_channels);
    let weights = Grid::new([rows.kernel, cols.kernel, down], across, dim);
    let output = Grid::new([batches, rows.outputs, cols.outputs], output_channels, dim);
    // Downsampling may leave no rows or no columns, and an empty input would fit however long its other side.
    check_bounds(&input.down)?;
    check_fit(input.rows().saturating_add(weights.rows()), output.rows(), hardware)?;

    let (input_start, weights_end) = unroller.places(hardware);
    let [output_start, ..] = unroller.take_accumulator([conv.output != 0; 3], hardware);
    let mut writer = Writer {
        conv: &conv,
        hardware,
        input: Grid { start: input_start, ..input },
        weights: Grid { start: weights_end - weights.rows(), ..weights },
        output: Grid { start: output_start, ..output },
        unrolled: Unrolled::default(),
    };
    // In later versions, address 0 keeps the operand of an earlier loop.
    let is_loaded = |address| address != 0 || hardware.isa == Isa::V0_7;
    if conv.bias != 0 {
        writer.load_bias();
    }
    if is_loaded(conv.weights) {
        writer.load_weights();
    }
    if is_loaded(conv.input) {
        writer.load_input(input_rows, input_cols);
    }
    writer.multiply(input_rows.padded * input_cols.padded);
    match conv.pooling {
        _ if conv.output == 0 => {}
        Some(pooling) => writer.pool(pooling),
        None => writer.store(),
    }
    Ok(writer.unrolled)
}

impl Convolution {
    /// Orders a batch and a channel as the one that runs down the local rows and the one that runs across.
    fn input_axes<T>(&self, batch: T, channel: T) -> (T, T) {
        if self.is_input_batch_last { (channel, batch) } else { (batch, channel) }
    }

    /// Likewise for the weights' input and output channel.
    fn weight_axes<T>(&self, input: T, output: T) -> (T, T) {
        if self.weight_layout == WeightLayout::InputLast { (output, input) } else { (input, output) }
    }

    /// Turns a place or a length in the dilated input into one in the stored input.
    fn undilated(&self, place: usize) -> usize {
        if self.is_input_dilated { place.div_ceil(2) } else { place }
    }

    fn downsampled(&self, place: usize) -> usize {
        place >> usize::from(self.is_downsampled)
    }
}

/// The input's rows or columns that the tile covers. Those from `first` to `end` are data, and the rest padding.
#[derive(Clone, Copy)]
struct Inputs {
    first: usize,
    end: usize,
    padded: usize,
}

impl Inputs {
    fn along(axis: Axis, conv: &Convolution) -> Self {
        let covered = axis.outputs * conv.stride + (axis.kernel - 1) * conv.kernel_dilation;
        let before = axis.pad_before.min(covered);
        let after = axis.pad_after.min(covered - before);
        let first = conv.undilated(before);
        let end = first + conv.undilated(covered - before - after);
        Self { first, end, padded: end + conv.undilated(after) }
    }

    fn kept(self, conv: &Convolution) -> usize {
        conv.downsampled(self.padded)
    }
}

/// A tensor in local memory. Three axes run down the rows, and one runs across in array-wide blocks.
#[derive(Clone, Copy)]
struct Grid {
    start: usize,
    down: [usize; 3],
    across: usize,
    dim: usize,
}

impl Grid {
    fn new(down: [usize; 3], across: usize, dim: usize) -> Self {
        Self { start: 0, down, across, dim }
    }

    fn block_rows(self) -> usize {
        self.down.into_iter().fold(1, usize::saturating_mul)
    }

    fn rows(self) -> usize {
        self.block_rows().saturating_mul(self.across.div_ceil(self.dim))
    }

    fn row(self, [major, middle, minor]: [usize; 3], across: usize) -> usize {
        let block = across / self.dim;
        self.start + ((block * self.down[0] + major) * self.down[1] + middle) * self.down[2] + minor
    }
}

struct Writer<'a> {
    conv: &'a Convolution,
    hardware: &'a Hardware,
    input: Grid,
    weights: Grid,
    output: Grid,
    unrolled: Unrolled,
}

impl Writer<'_> {
    fn load_bias(&mut self) {
        self.configure_load(2, 0, self.output, 1);
        for (_, channel, to) in self.outputs(self.elements_per_transfer(4)) {
            let from = if self.conv.has_zero_bias { 0 } else { offset(self.conv.bias, 4 * channel) };
            self.unrolled.load(Instruction::Load { slot: 2, from, to });
        }
    }

    fn load_weights(&mut self) {
        let conv = self.conv;
        let (side, inputs, outputs) = (conv.layer.kernel_side, conv.layer.input_channels, conv.layer.output_channels);
        // Bytes between kernel positions, input channels and output channels.
        let (position_step, input_step, output_step) = match conv.weight_layout {
            WeightLayout::Plain => (inputs * conv.layer.weight_stride, conv.layer.weight_stride, 1),
            WeightLayout::Depthwise => (1, 1, 0),
            WeightLayout::InputFirst => (outputs, side * side * outputs, 1),
            WeightLayout::InputLast => (outputs * inputs, 1, inputs),
        };
        self.configure_load(1, conv.weight_axes(input_step, output_step).0, self.weights, 1);
        let (inputs_at_once, outputs_at_once) = conv.weight_axes(self.hardware.dim, self.elements_per_transfer(1));
        for output in pieces(conv.output_channels, outputs_at_once) {
            for (y, x) in grid(conv.rows.kernel, conv.cols.kernel) {
                for input in pieces(conv.input_channels, inputs_at_once) {
                    let ((down, rows), (across, cols)) = conv.weight_axes(input, output);
                    let bytes = (y * side + x) * position_step + input.0 * input_step + output.0 * output_step;
                    let to = scratchpad(self.weights.row([y, x, down], across), rows, cols);
                    self.unrolled.load(Instruction::Load { slot: 1, from: offset(conv.weights, bytes), to });
                }
            }
        }
    }

    fn load_input(&mut self, rows: Inputs, cols: Inputs) {
        let conv = self.conv;
        let image = conv.layer.input;
        let (dim, step) = (self.hardware.dim, if conv.is_downsampled { 2 } else { 1 });
        // With the batch last, the RTL finds a pixel by the tile's batches but steps on by the layer's.
        let (pixel_bytes, stride) =
            if conv.is_input_batch_last { (conv.batches, conv.layer.batches) } else { (image.stride, image.stride) };
        self.configure_load(0, stride * step, self.input, conv.pixels_per_row);

        let stretches = [(0, cols.first, dim), (cols.first, cols.end, dim * step), (cols.end, cols.padded, dim)];
        let runs = stretches.map(|(start, end, size)| pieces(end - start, size).map(move |(x, run)| (start + x, run)));
        let (batches_at_once, channels_at_once) = conv.input_axes(1, self.elements_per_transfer(1));
        for batch in pieces(conv.batches, batches_at_once) {
            for y in (0..rows.padded).step_by(step) {
                for (x, run) in runs.clone().into_iter().flatten() {
                    for channel in pieces(conv.input_channels, channels_at_once) {
                        let ((down, _), (across, width)) = conv.input_axes(batch, channel);
                        let from = if (rows.first..rows.end).contains(&y) && (cols.first..cols.end).contains(&x) {
                            let pixel = (down * image.rows + y - rows.first) * image.cols + x - cols.first;
                            offset(conv.input, pixel * pixel_bytes + across)
                        } else {
                            0
                        };
                        let row = self.input.row([down, y / step, x / step], across);
                        self.unrolled.load(Instruction::Load { slot: 0, from, to: scratchpad(row, run / step, width) });
                    }
                }
            }
        }
    }

    fn configure_load(&mut self, slot: usize, stride: usize, grid: Grid, pixel_repeats: usize) {
        let block_stride = grid.block_rows();
        let config = LoadConfig { stride: stride as u64, scale: 1.0, shrunk: false, block_stride, pixel_repeats };
        self.unrolled.load(Instruction::ConfigLoad { slot, config });
    }

    fn multiply(&mut self, input_pixels: usize) {
        let (conv, dim) = (self.conv, self.hardware.dim);
        let loads = self.unrolled.loads.len();
        if conv.is_input_batch_last {
            let result_stride = conv.rows.outputs * conv.cols.outputs;
            let config = ExecuteConfig { a_stride: input_pixels, result_stride, mode: None };
            self.unrolled.execute(Instruction::ConfigExecute(config), loads);
        }
        let turned = |place, axis: Axis| if conv.is_kernel_rotated { axis.kernel - 1 - place } else { place };
        for (output, width) in pieces(conv.output_channels, dim) {
            for y in 0..conv.rows.kernel {
                for (x, pixels) in pieces(conv.cols.kernel, conv.pixels_per_row) {
                    for (input, channels) in pieces(conv.input_channels, dim) {
                        let (down, across) = conv.weight_axes(input, output);
                        let row = self.weights.row([turned(y, conv.rows), turned(x, conv.cols), down], across);
                        self.sweep(scratchpad(row, pixels * channels, width), (y, x), input, output);
                    }
                }
            }
        }
    }

    /// Streams the whole input past the weights of one kernel position, from the channels `input` to `output`.
    fn sweep(&mut self, mut weights: Tile, (kernel_y, kernel_x): (usize, usize), input: usize, output: usize) {
        let (conv, dim) = (self.conv, self.hardware.dim);
        let loads = self.unrolled.loads.len();
        let (dy, dx) = (kernel_y * conv.kernel_dilation, kernel_x * conv.kernel_dilation);
        // The zeros between the pixels of a dilated input need no products.
        let is_gap = |place: usize, axis: Axis| conv.is_input_dilated && (place + axis.pad_before) % 2 == 1;
        let stored = |place, shift| conv.downsampled(conv.undilated(place * conv.stride + shift));
        let spread = if conv.is_input_dilated { 2 } else { 1 };
        let (batches_at_once, cols_at_once) = if conv.is_input_batch_last { (dim, 1) } else { (1, dim * spread) };

        for (batch, batches) in pieces(conv.batches, batches_at_once) {
            for y in (0..conv.rows.outputs).filter(|y| !is_gap(y + dy, conv.rows)) {
                let mut x = 0;
                while x < conv.cols.outputs {
                    if is_gap(x + dx, conv.cols) {
                        x += 1;
                        continue;
                    }
                    let rows = batches * conv.undilated(cols_at_once.min(conv.cols.outputs - x));
                    let (down, across) = conv.input_axes(batch, input);
                    let a =
                        scratchpad(self.input.row([down, stored(y, dy), stored(x, dx)], across), rows, weights.rows);
                    let address = accumulator(self.output.row([batch, y, x], output), true, false);
                    self.unrolled.multiply(a, weights, Tile { address, rows, cols: weights.cols }, loads);
                    weights.address = LocalAddress::Nowhere;
                    x += cols_at_once;
                }
            }
        }
    }

    fn store(&mut self) {
        let layer = &self.conv.layer;
        let image = layer.output;
        for ([batch, y, x], channel, from) in self.outputs(self.hardware.dim) {
            let bytes = if self.conv.is_output_batch_third {
                ((y * image.cols + x) * layer.batches + batch) * layer.output_channels
            } else {
                ((batch * image.rows + y) * image.cols + x) * image.stride
            };
            let to = offset(self.conv.output, bytes + channel);
            self.unrolled.store_last(Instruction::Store { from, to });
        }
    }

    fn pool(&mut self, pooling: Pooling) {
        let conv = self.conv;
        let stride = conv.layer.output.stride;
        let config = |pooling| {
            let (stride, scale) = (stride as u64, StoreConfig::KEEP_SCALE);
            Instruction::ConfigStore(StoreConfig { stride, scale, activation: conv.activation, pooling })
        };
        self.unrolled.store_last(config(Some(pooling)));
        for batch in 0..conv.batches {
            for (channel, cols) in pieces(conv.output_channels, self.hardware.dim) {
                let address = accumulator(self.output.row([batch, 0, 0], channel), false, false);
                let to = offset(conv.output, batch * conv.layer.pooled_rows * pooling.output_pitch * stride + channel);
                self.unrolled.store_last(Instruction::Store { from: Tile { address, rows: 0, cols }, to });
            }
        }
        self.unrolled.store_last(config(None));
    }

    /// The output in transfers of at most `width` channels: each one's first pixel, first channel and tile.
    fn outputs(&self, width: usize) -> Vec<([usize; 3], usize, Tile)> {
        let [batches, height, cols] = self.output.down;
        let mut transfers = Vec::new();
        for (batch, y) in grid(batches, height) {
            for (x, rows) in pieces(cols, self.hardware.dim) {
                for (channel, cols) in pieces(self.output.across, width) {
                    let address = accumulator(self.output.row([batch, y, x], channel), false, false);
                    transfers.push(([batch, y, x], channel, Tile { address, rows, cols }));
                }
            }
        }
        transfers
    }

    fn elements_per_transfer(&self, element_bytes: usize) -> usize {
        blocks_per_transfer(element_bytes, self.hardware) * self.hardware.dim
    }
}
