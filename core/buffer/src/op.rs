//! The small op set that every program is lowered to, and that targets compile.

use crate::generic::{Affine, Binary, Expr, Generic};
use crate::{Rescale, Scalar, Verified};
use std::sync::Arc;

/// What a command computes. The declaration of its `dst` gives the result's shape and type.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Contract(Contract),
    Convolve(Convolve),
    Pool(Pool),
    /// The elements of `src`, in the same order, under another shape.
    View {
        src: String,
    },
    Generic(Generic),
    /// A target meets one only if it [keeps](crate::passes::forms) them.
    Update(Update),
    /// As for `Update`.
    Scan(Scan),
    /// As for `Update`.
    Scaled(Scaled),
}

/// `[.., M, K] x [.., K, N]` to `[.., M, N]`. A matrix `rhs` is shared by every batch.
///
/// Integer operands, each less its zero point, are summed in wrapping i32. Floats are summed in order
/// of `K`, as the command's [`Accumulation`](crate::Accumulation) says.
#[derive(Clone, Debug, PartialEq)]
pub struct Contract {
    pub lhs: String,
    pub rhs: String,
    pub zero_points: ZeroPoints,
    pub epilogue: Vec<Stage>,
}

/// `[N, H, W, C]` by `[KH, KW, C / groups, F]` to `[N, OH, OW, F]`, summed as in [`Contract`] in the
/// order of the weights. Padding holds the input's zero point, so it adds nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Convolve {
    pub input: String,
    pub weights: String,
    pub window: Window,
    pub groups: usize,
    pub zero_points: ZeroPoints,
    pub epilogue: Vec<Stage>,
}

/// A block-scaled product of minifloats in bf16, `[.., M, K] x [.., K, N]`, with a rounding at each step.
///
/// Each run of [`Self::RUN`] products is summed by itself, unscaled. A product is cut towards zero to four significant
/// bits and limited to 448. It and then the sum round to nearest, ties to even, to the bits of [`Self::fraction_bits`].
/// Until a run's last place they have four bits of exponent, and so overflow from 256. The run's sum is multiplied by
/// `2^(x - 127)` and added to the result, both in bf16, where `x` is the two scales' sum less 127, held within 0 to
/// 254. E4M3's NaN counts as 480.
#[derive(Clone, Debug, PartialEq)]
pub struct Scaled {
    pub lhs: String,
    pub rhs: String,
    /// `[.., K / 32, M]` and `[.., K / 32, N]` bytes, of either sign's type. A byte `e` stands for `2^(e - 127)`.
    pub scales: [String; 2],
}

impl Scaled {
    /// So many elements along `K` share a scale.
    pub const BLOCK: usize = 32;
    pub const RUN: usize = 16;
    /// The scale that stands for 1.
    pub const BIAS: u8 = 127;
    /// Larger elements may overflow a run's sum.
    pub const SAFE_MAGNITUDE: f64 = 4.0;
    /// The key in a program's `params` which says that its weights were stored as block-scaled minifloats.
    pub const HAS_WEIGHTS: &str = "block_scaled_weights";
    /// A run's sum gains a bit of fraction at each of these places.
    pub(crate) const WIDENINGS: [usize; 3] = [8, 10, 15];

    /// The least scale that brings a magnitude within [`Self::SAFE_MAGNITUDE`].
    pub fn scale_for(peak: f64) -> u8 {
        (libm::log2(peak / Self::SAFE_MAGNITUDE).ceil() + f64::from(Self::BIAS)).clamp(1.0, 254.0) as u8
    }

    /// What a scale stands for.
    pub fn factor(scale: u8) -> f64 {
        2f64.powi(i32::from(scale) - i32::from(Self::BIAS))
    }

    pub fn fraction_bits(place: usize) -> u32 {
        4 + Self::WIDENINGS.iter().filter(|&&from| place >= from).count() as u32
    }
}

/// What is subtracted from each integer operand before multiplying.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ZeroPoints {
    pub lhs: i32,
    /// Empty for none, one for the whole tensor, or one for each output channel.
    pub rhs: Vec<i32>,
}

impl ZeroPoints {
    pub fn of_channel(&self, channel: usize) -> i32 {
        self.rhs.get(channel).or(self.rhs.first()).copied().unwrap_or(0)
    }
}

/// A step applied to the sums, in order. Channels are the last axis.
///
/// After the last stage an integer saturates to the type of `dst`, and a float rounds to it.
#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// Adds the named `[channels]` tensor, in the type of the sums.
    Bias(String),
    /// Multiplies in f32 by one factor, or one for each channel. An integer is converted to f32 first,
    /// and the product rounded to the nearest i32, ties to even, saturating.
    Scale(Vec<f32>),
    /// Integers only: `(x + 2^(s-1)) >> s` without overflow, for `s` from 1 to 62.
    Shift(u32),
    /// Integers only, saturating to i16. Only a bias may come before it, and only offsets, clamps and pools after.
    Rescale(Rescale),
    /// Integers only: adds an output zero point, saturating to i32.
    Offset(i32),
    /// Limits the value from below and above. A ReLU is `min: Some(0)`.
    Clamp { min: Option<Scalar>, max: Option<Scalar> },
    /// Convolutions only: the maximum of each window, whose padding holds `pad_value`.
    MaxPool { window: Window, pad_value: Scalar },
}

/// Reduces each window of an `[N, H, W, C]` tensor, row by row, in the type of `dst`.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub input: String,
    pub kind: PoolKind,
    pub window: Window,
    pub pad_value: Scalar,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PoolKind {
    Max,
    Sum,
}

/// `base` with some slices replaced, one after another. Where nothing needs `base` later, it costs only their size.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    pub base: String,
    /// `[N, ..]`, and then an extent for each axis of `base`.
    pub slices: String,
    /// `[N, K]` integers: where each slice starts on the first `K` axes, clamped so that it fits. On others it is 0.
    pub starts: String,
    /// One of [`Self::COMBINATIONS`], which takes the old element and the new one. Without it the new one stays.
    pub combine: Option<Binary>,
}

impl Update {
    pub const COMBINATIONS: [(&str, Binary); 4] =
        [("add", Binary::Add), ("mul", Binary::Mul), ("min", Binary::Min), ("max", Binary::Max)];
}

/// A loop along the first axis of `sequence`. The result is `[steps, ..]`: the state after each step.
#[derive(Clone, Debug, PartialEq)]
pub struct Scan {
    /// The state before the first step.
    pub initial: String,
    pub sequence: String,
    /// What every step reads alike.
    pub shared: Vec<String>,
    /// From a state, one item of the sequence and the shared tensors to the next state. It has no scans and no checks.
    pub step: Arc<Verified>,
}

/// A window that slides over an image. Each pair is rows, then columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    pub pad_before: [usize; 2],
    pub pad_after: [usize; 2],
}

impl Window {
    /// A window that moves one cell at a time and stays inside the image.
    pub fn dense(size: [usize; 2]) -> Self {
        Self { size, stride: [1, 1], dilation: [1, 1], pad_before: [0, 0], pad_after: [0, 0] }
    }

    /// A window as files state it, with padding at the top, left, bottom and right.
    pub fn sliding(
        size: [usize; 2],
        stride: Option<[usize; 2]>,
        padding: Option<[usize; 4]>,
        dilation: Option<[usize; 2]>,
    ) -> Self {
        let [top, left, bottom, right] = padding.unwrap_or_default();
        let [stride, dilation] = [stride, dilation].map(|pair| pair.unwrap_or([1, 1]));
        Self { size, stride, dilation, pad_before: [top, left], pad_after: [bottom, right] }
    }

    /// How many positions the window takes on an image; `None` if it has none.
    pub fn positions(&self, image: [usize; 2]) -> Option<[usize; 2]> {
        let along = |axis: usize| {
            let span = self.dilation[axis].checked_mul(self.size[axis].checked_sub(1)?)?.checked_add(1)?;
            let padded = image[axis].checked_add(self.pad_before[axis])?.checked_add(self.pad_after[axis])?;
            Some(padded.checked_sub(span)?.checked_div(self.stride[axis])? + 1)
        };
        Some([along(0)?, along(1)?])
    }

    /// A cell's coordinates in an NHWC image. Loops 0 to 2 are the result's, and the window's two start at `first`.
    pub fn cell(&self, first: usize, channel: Affine) -> Vec<Affine> {
        let along = |axis: usize| Affine {
            terms: vec![(1 + axis, self.stride[axis] as i64), (first + axis, self.dilation[axis] as i64)],
            offset: -(self.pad_before[axis] as i64),
        };
        vec![Affine::of_loop(0), along(0), along(1), channel]
    }

    pub fn is_padded(&self) -> bool {
        self.pad_before != [0, 0] || self.pad_after != [0, 0]
    }
}

impl Op {
    /// The names that the op reads, repeats included.
    pub fn operands(&self) -> Vec<&str> {
        fn with_biases<'a>(operands: [&'a str; 2], epilogue: &'a [Stage]) -> Vec<&'a str> {
            let biases = epilogue.iter().filter_map(|stage| match stage {
                Stage::Bias(name) => Some(name.as_str()),
                _ => None,
            });
            operands.into_iter().chain(biases).collect()
        }
        match self {
            Self::Contract(op) => with_biases([&op.lhs, &op.rhs], &op.epilogue),
            Self::Convolve(op) => with_biases([&op.input, &op.weights], &op.epilogue),
            Self::Pool(Pool { input: src, .. }) | Self::View { src } => vec![src],
            Self::Generic(op) => op.operands().collect(),
            Self::Scaled(op) => vec![&op.lhs, &op.rhs, &op.scales[0], &op.scales[1]],
            Self::Update(op) => vec![&op.base, &op.slices, &op.starts],
            Self::Scan(op) => [&op.initial, &op.sequence].into_iter().chain(&op.shared).map(String::as_str).collect(),
        }
    }

    pub fn operands_mut(&mut self) -> Vec<&mut String> {
        fn biases(epilogue: &mut [Stage]) -> impl Iterator<Item = &mut String> {
            epilogue.iter_mut().filter_map(|stage| if let Stage::Bias(name) = stage { Some(name) } else { None })
        }
        match self {
            Self::Contract(op) => [&mut op.lhs, &mut op.rhs].into_iter().chain(biases(&mut op.epilogue)).collect(),
            Self::Convolve(op) => {
                [&mut op.input, &mut op.weights].into_iter().chain(biases(&mut op.epilogue)).collect()
            }
            Self::Pool(Pool { input: src, .. }) | Self::View { src } => vec![src],
            Self::Generic(op) => (op.init.nodes.iter_mut().chain(&mut op.body.nodes))
                .filter_map(|node| match &mut node.expr {
                    Expr::Read { tensor, .. } | Expr::Lookup { tensor, .. } => Some(tensor),
                    _ => None,
                })
                .collect(),
            Self::Scaled(op) => [&mut op.lhs, &mut op.rhs].into_iter().chain(&mut op.scales).collect(),
            Self::Update(op) => vec![&mut op.base, &mut op.slices, &mut op.starts],
            Self::Scan(op) => [&mut op.initial, &mut op.sequence].into_iter().chain(&mut op.shared).collect(),
        }
    }

    /// The word for this op in reports.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Contract(_) | Self::Scaled(_) => "matmul",
            Self::Convolve(_) => "conv",
            Self::Pool(Pool { kind: PoolKind::Max, .. }) => "maxpool",
            Self::Pool(_) => "sumpool",
            Self::View { .. } => "view",
            Self::Generic(op) if op.reduce.is_empty() => "map",
            Self::Generic(_) => "reduce",
            Self::Update(_) => "update",
            Self::Scan(_) => "scan",
        }
    }
}
