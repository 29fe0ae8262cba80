//! The operands of `loop_conv_ws`, in both encodings.

use super::Registers;
use crate::instruction::{Activation, Pooling, field, flag};
use merlin_gemmini_hardware::Isa;

/// One tile of a convolution over images laid out as batch, row, column, channel.
pub(super) struct Convolution {
    pub layer: Layer,
    pub batches: usize,
    pub input_channels: usize,
    pub output_channels: usize,
    pub rows: Axis,
    pub cols: Axis,
    pub stride: usize,
    pub kernel_dilation: usize,
    pub input: u64,
    pub weights: u64,
    pub bias: u64,
    pub output: u64,
    /// The bias is zeros. A `bias` address of 0 leaves the accumulator as it is.
    pub has_zero_bias: bool,
    pub pooling: Option<Pooling>,
    pub activation: Activation,
    /// The kernel's columns that one row of the array takes at once.
    pub pixels_per_row: usize,
    /// Only every second row and column is loaded.
    pub is_downsampled: bool,
    /// The input counts as having a zero between any two pixels.
    pub is_input_dilated: bool,
    pub is_kernel_rotated: bool,
    /// The input is laid out as channel, row, column, batch.
    pub is_input_batch_last: bool,
    /// The output is laid out as row, column, batch, channel.
    pub is_output_batch_third: bool,
    pub weight_layout: WeightLayout,
}

/// The sizes of the whole tensors in main memory.
pub(super) struct Layer {
    pub batches: usize,
    pub input_channels: usize,
    pub output_channels: usize,
    pub kernel_side: usize,
    pub input: Image,
    pub output: Image,
    pub pooled_rows: usize,
    /// Bytes between the weights of consecutive input channels.
    pub weight_stride: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Image {
    pub rows: usize,
    pub cols: usize,
    /// Bytes between pixels.
    pub stride: usize,
}

/// The rows or the columns of the tile.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub outputs: usize,
    pub kernel: usize,
    pub pad_before: usize,
    pub pad_after: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum WeightLayout {
    /// Row, column, input channel, output channel.
    Plain,
    /// Row and column of a single channel.
    Depthwise,
    /// Input channel, row, column, output channel.
    InputFirst,
    /// Row, column, output channel, input channel.
    InputLast,
}

impl Convolution {
    pub fn decode(registers: &Registers, isa: Isa) -> Self {
        let [[options, modes], first, second, third, fourth, [weights, output], [bias, input], ..] = *registers;
        let [batch_size, input_rows, input_channels, output_channels] = quarters(first[0]);
        let [output_rows, pooled_rows, ..] = quarters(first[1]);
        let [tile_outputs, tile_pooled_cols, tile_pooled_rows, batches] = quarters(second[1]);
        let [pad_left, tile_inputs, kernel_cols, kernel_rows] = quarters(third[0]);
        let [.., pad_top, pad_right] = quarters(third[1]);
        let (rows, cols) = (field(fourth[0], 63, 48), field(fourth[1], 15, 0));

        // Version 0.7 has square, dense tensors. Later ones narrowed some fields to make room for more.
        let pick = |old, current| if isa == Isa::V0_7 { old } else { current };
        let pooling = Pooling {
            window: pick(field(second[0], 33, 32), field(second[0], 17, 16)),
            stride: pick(field(second[0], 17, 16), field(second[0], 9, 8)),
            pad_top: pick(field(fourth[0], 17, 16), field(fourth[0], 22, 21)),
            pad_left: pick(field(third[1], 1, 0), field(third[1], 17, 16)),
            // These pass through the eight-bit fields of a store's configuration.
            input_rows: rows % 256,
            input_cols: cols % 256,
            output_rows: tile_pooled_rows % 256,
            output_cols: tile_pooled_cols % 256,
            output_pitch: pick(pooled_rows, field(second[0], 47, 32)) % 256,
            is_whole_image: false,
        };
        let layer = Layer {
            batches: batch_size,
            input_channels,
            output_channels,
            kernel_side: field(second[0], 63, 48),
            input: Image {
                rows: input_rows,
                cols: pick(input_rows, field(third[1], 15, 0)),
                stride: pick(input_channels, field(fourth[1], 63, 48)),
            },
            output: Image {
                rows: output_rows,
                cols: pick(output_rows, field(first[1], 47, 32)),
                stride: pick(output_channels, field(fourth[1], 31, 16)),
            },
            pooled_rows,
            weight_stride: pick(output_channels, field(fourth[1], 47, 32)),
        };
        let pad_bottom = pick(field(third[1], 31, 16), field(third[1], 31, 24));
        Self {
            layer,
            batches,
            input_channels: tile_inputs,
            output_channels: tile_outputs,
            rows: Axis { outputs: rows, kernel: kernel_rows, pad_before: pad_top, pad_after: pad_bottom },
            cols: Axis { outputs: cols, kernel: kernel_cols, pad_before: pad_left, pad_after: pad_right },
            stride: pick(field(first[1], 47, 32), field(first[1], 55, 48)),
            kernel_dilation: pick(field(fourth[1], 31, 16), field(fourth[0], 9, 0)),
            input,
            weights,
            bias,
            output,
            has_zero_bias: flag(options, 0),
            pooling: (!flag(modes, 0)).then_some(pooling),
            activation: Activation::decode(field(modes, 4, 3)),
            pixels_per_row: field(options, 15, 8).max(1),
            is_downsampled: flag(modes, 1),
            is_input_dilated: flag(modes, 2),
            is_kernel_rotated: flag(options, 1),
            is_input_batch_last: flag(options, 5),
            is_output_batch_third: flag(options, 2),
            weight_layout: match (flag(options, 6), flag(options, 3), flag(options, 4)) {
                (true, _, _) => WeightLayout::Depthwise,
                (_, true, _) => WeightLayout::InputFirst,
                (_, _, true) => WeightLayout::InputLast,
                _ => WeightLayout::Plain,
            },
        }
    }
}

/// The four 16-bit fields of a register, lowest first.
fn quarters(bits: u64) -> [usize; 4] {
    [0, 16, 32, 48].map(|low| field(bits, low + 15, low))
}
