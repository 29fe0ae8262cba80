//! What the scheduler takes: one int8 convolution over strided memory that the caller owns.
//!
//! A matrix product is an image one pixel high. Pixels may overlap in memory, which is how a row of a
//! narrow kernel becomes one long run of channels without anyone building a patch matrix.

use crate::isa::{Activation, Conversion, Feeding, Polynomial};
use merlin_codegen::ir::Index;

/// Partial sums inside the array wrap at 20 bits, which 32 products of -128 by -128 reach.
pub fn safe_pass_depth(dim: usize) -> usize {
    dim.min(31)
}

#[derive(Clone, Debug)]
pub struct Problem {
    /// Repeats of the whole problem with other weights: groups, or the batches of a batched product.
    pub instances: usize,
    /// Images that share the weights.
    pub images: usize,
    /// Rows, then columns.
    pub axes: [Axis; 2],
    pub channels: usize,
    pub filters: usize,
    /// Each weight is the sum of this many int8 terms, so that it can have lost a zero point.
    pub terms: usize,
    /// Whether the terms after the first are one value throughout, which makes up for the weights' zero point.
    pub has_constant_terms: bool,
    /// Whether each block of filters reads only the block of channels with its own number, as in a depthwise layer.
    pub is_diagonal: bool,
    /// The most channels that one pass through the array may sum.
    pub pass_depth: usize,
    pub input: Strides,
    /// For a matrix whose pixels are adjacent instead of its channels, the bytes from one channel to the next.
    pub transposed_input: Option<usize>,
    /// False if the input is padded with a zero point.
    pub pads_with_zero: bool,
    pub output: Strides,
    pub weights: WeightStrides,
    /// Known weights are rearranged to suit the schedule.
    pub weights_are_known: bool,
    /// The seeds of the sums. Where they differ between pixels, they may be the very memory of the output.
    pub bias: Option<Strides>,
    /// Of the input, the weights and the bias.
    pub conversions: [Conversion; 3],
    /// The bytes from one instance's scales to the next.
    pub scale_stride: usize,
    pub readout: Readout,
    pub correction: Correction,
    /// Whether filters lie along the accumulator's rows, so that each has stores of its own. The input then stays in the
    /// array while the weights stream, and each tile is stored as it is, for a later step to turn back.
    pub is_turned: bool,
    pub output_stationary: bool,
}

/// What else is stored, so that the readout can [have a zero point](crate::rounding).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Correction {
    None,
    /// First the sums at this scale, which are loaded again and added to them. Turned filters have their own.
    Dither {
        scale: Option<f32>,
    },
    /// Afterwards the sums plus one, in a second tensor.
    Bracket,
}

/// One spatial direction.
#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub input: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad: usize,
    pub sums: usize,
    /// A max pool over the sums. Without pooling, [`Pool::NONE`].
    pub pool: Pool,
    /// What is stored, after pooling.
    pub outputs: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub size: usize,
    pub stride: usize,
    pub pad: usize,
    /// Whether the padding must lose to every value. The hardware's is zero, so the tile then holds its own.
    pub pads_low: bool,
}

impl Pool {
    pub const NONE: Self = Self { size: 1, stride: 1, pad: 0, pads_low: false };
}

/// Distances in bytes. Channels are adjacent.
#[derive(Clone, Copy, Debug)]
pub struct Strides {
    pub instance: usize,
    pub image: usize,
    pub pixel: [usize; 2],
}

/// Distances in bytes. Either filters or channels are adjacent.
#[derive(Clone, Copy, Debug)]
pub struct WeightStrides {
    pub instance: usize,
    pub term: usize,
    pub tap: [usize; 2],
    pub channel: usize,
    pub filter: usize,
    /// Whether the taps are stored last first.
    pub is_rotated: bool,
}

/// What a store does to the sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readout {
    /// Writes them as i32.
    Sums,
    /// Multiplies in f32, rounds to even, applies any ReLU and saturates to i8.
    Scaled { scale: f32, relu: bool },
    /// As `Scaled`, with a scale for each filter. A store has only one, so unless the problem is turned, each block is
    /// stored once for each of its filters, one column narrower each time.
    PerFilter { relu: bool },
    /// As `Scaled`, after one of the normaliser's functions.
    Normalised { scale: f32, activation: Activation, polynomial: Polynomial },
}

impl Readout {
    pub fn element_bytes(self) -> usize {
        if self == Self::Sums { 4 } else { 1 }
    }

    pub fn activation(self) -> Activation {
        match self {
            Self::Sums => Activation::None,
            Self::Scaled { relu, .. } | Self::PerFilter { relu } => Activation::relu_if(relu),
            Self::Normalised { activation, .. } => activation,
        }
    }

    /// Whether each result depends on all the sums of its pixel.
    pub fn needs_whole_rows(self) -> bool {
        matches!(self.activation(), Activation::LayerNorm | Activation::Softmax)
    }
}

impl Problem {
    pub fn is_pooled(&self) -> bool {
        self.axes[0].pool != Pool::NONE
    }

    pub fn is_pointwise(&self) -> bool {
        self.axes.iter().all(Axis::is_pointwise)
    }

    pub fn has_bias_for_each_pixel(&self) -> bool {
        self.bias.is_some_and(|strides| (strides.image, strides.pixel) != (0, [0, 0]))
    }

    pub fn bias_bytes(&self) -> usize {
        if self.conversions[2].widens { 1 } else { 4 }
    }

    /// Bytes from one row of a load of the bias to the next.
    pub fn bias_row(&self) -> usize {
        self.bias.map_or(0, |strides| strides.pixel[1])
    }

    /// Likewise for the input.
    pub fn input_row(&self) -> usize {
        self.transposed_input.unwrap_or(self.input.pixel[1] * self.axes[1].stride)
    }

    pub fn feeding(&self) -> Feeding {
        let transposed = [self.transposed_input.is_some(), self.weights.is_transposed() || self.is_turned];
        Feeding { output_stationary: self.output_stationary, transposed, ..Feeding::PLAIN }
    }

    /// The offset of the first weight in memory of `count` taps from `first` on.
    pub fn tap_offset(&self, instance: &Index, term: &Index, first: &[Index; 2], count: [usize; 2]) -> Index {
        let [row, column] = [0, 1].map(|axis| {
            let turned = Index::from(self.axes[axis].taps - count[axis]) - &first[axis];
            (if self.weights.is_rotated { &turned } else { &first[axis] }) * self.weights.tap[axis]
        });
        instance * self.weights.instance + term * self.weights.term + row + column
    }

    /// From the first weight to the end of the last.
    pub fn weight_bytes(&self) -> usize {
        let WeightStrides { instance, term, tap, channel, filter, .. } = self.weights;
        let extents = [self.instances, self.terms, self.axes[0].taps, self.axes[1].taps, self.channels, self.filters];
        let strides = [instance, term, tap[0], tap[1], channel, filter];
        extents.into_iter().zip(strides).map(|(extent, stride)| (extent - 1) * stride).sum::<usize>() + 1
    }
}

impl Axis {
    /// An axis along which nothing slides.
    pub fn pointwise(extent: usize) -> Self {
        Self { input: extent, taps: 1, stride: 1, dilation: 1, pad: 0, sums: extent, pool: Pool::NONE, outputs: extent }
    }

    /// Cells from the start of the padding to the end of the last window.
    pub fn reach(&self) -> usize {
        (self.sums - 1) * self.stride + (self.taps - 1) * self.dilation + 1
    }

    pub fn is_padded(&self) -> bool {
        self.pad > 0 || self.reach() > self.input
    }

    pub fn pool_is_padded(&self) -> bool {
        self.pool.pad > 0 || (self.outputs - 1) * self.pool.stride + self.pool.size > self.sums
    }

    pub fn is_pointwise(&self) -> bool {
        (self.taps, self.stride, self.pad, self.sums, self.pool) == (1, 1, 0, self.input, Pool::NONE)
    }
}

impl Strides {
    /// Of `[images, height, width, channels]`, where `channels` is in bytes.
    pub fn dense(instance: usize, [height, width]: [usize; 2], channels: usize) -> Self {
        Self { instance, image: height * width * channels, pixel: [width * channels, channels] }
    }

    /// Whether the pixels of all images are evenly spaced.
    pub fn is_one_run(&self, images: usize, [height, width]: [usize; 2]) -> bool {
        (height == 1 || self.pixel[0] == width * self.pixel[1])
            && (images == 1 || self.image == height * width * self.pixel[1])
    }

    pub fn offset(&self, instance: &Index, image: &Index, pixel: &[Index; 2]) -> Index {
        instance * self.instance + image * self.image + (&pixel[0] * self.pixel[0] + &pixel[1] * self.pixel[1])
    }
}

impl WeightStrides {
    /// Of `[rows, columns, channels, row]`, where `row` is in bytes.
    pub fn dense(instance: usize, term: usize, columns: usize, channels: usize, row: usize) -> Self {
        let tap = [columns * channels * row, channels * row];
        Self { instance, term, tap, channel: row, filter: 1, is_rotated: false }
    }

    pub fn is_transposed(&self) -> bool {
        self.filter != 1
    }

    /// Bytes from one row of a load to the next.
    pub fn row(&self) -> usize {
        if self.is_transposed() { self.filter } else { self.channel }
    }

    pub fn offset(&self, channel: &Index, filter: &Index) -> Index {
        channel * self.channel + filter * self.filter
    }
}
