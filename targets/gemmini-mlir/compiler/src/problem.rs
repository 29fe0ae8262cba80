//! What the scheduler takes: one int8 convolution over strided memory that the caller owns.
//!
//! A matrix product is an image one pixel high. Pixels may overlap in memory, which is how a row of a
//! narrow kernel becomes one long run of channels without anyone building a patch matrix.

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
    /// The most channels that one pass through the array may sum.
    pub pass_depth: usize,
    pub input: Strides,
    pub output: Strides,
    /// `None` when the weights are known, and so packed in the order of their use.
    pub dense_weights: Option<WeightStrides>,
    /// With a bias, the bytes from one instance's to the next.
    pub bias_stride: Option<usize>,
    /// The bytes from one instance's scales to the next.
    pub scale_stride: usize,
    pub readout: Readout,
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

/// Distances in bytes. Filters are adjacent, and a row is one channel of one tap.
#[derive(Clone, Copy, Debug)]
pub struct WeightStrides {
    pub instance: usize,
    pub term: usize,
    pub row: usize,
}

/// What a store does to the sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readout {
    /// Writes them as i32.
    Sums,
    /// Multiplies in f32, rounds to even, applies any ReLU and saturates to i8.
    Scaled { scale: f32, relu: bool },
    /// As `Scaled`, with a scale for each filter. A store has only one, so each block is stored once for each of its
    /// filters, one column narrower each time.
    PerFilter { relu: bool },
}

impl Readout {
    pub fn element_bytes(self) -> usize {
        if self == Self::Sums { 4 } else { 1 }
    }
}

impl Problem {
    pub fn is_pooled(&self) -> bool {
        self.axes[0].pool != Pool::NONE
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
}

impl Strides {
    /// Of `[images, height, width, channels]`, where `channels` is in bytes.
    pub fn dense(instance: usize, [height, width]: [usize; 2], channels: usize) -> Self {
        Self { instance, image: height * width * channels, pixel: [width * channels, channels] }
    }
}
