//! One description of matrix products and convolutions, so that a scheduler handles both.

use merlin_buffer::op::{Stage, Window, ZeroPoints};
use merlin_buffer::{Command, Op, Tensor, Verified};

/// A convolution of `[batch, height, width, groups * channels]` by
/// `[window height, window width, channels, groups * filters]`.
///
/// A matrix product is an image one pixel high under a window of one pixel.
#[derive(Clone, Debug)]
pub struct Contraction<'a> {
    pub input: &'a str,
    pub weights: &'a str,
    pub batch: usize,
    /// Whether each image has weights of its own, one set after another.
    pub batched_weights: bool,
    pub image: [usize; 2],
    pub window: Window,
    pub groups: usize,
    /// In each group.
    pub channels: usize,
    /// In each group.
    pub filters: usize,
    /// The height and width of the sums, before any pooling.
    pub positions: [usize; 2],
    pub zero_points: &'a ZeroPoints,
    pub epilogue: &'a [Stage],
    /// Whether each product joins its sum in a fused multiply-add, with one rounding.
    pub fused: bool,
}

impl<'a> Contraction<'a> {
    /// `None` for any other op.
    pub fn of(program: &'a Verified, command: &'a Command) -> Option<Self> {
        match &command.op {
            Op::Contract(op) => {
                let (rows, channels) = program.type_of(&op.lhs).as_matrix();
                let (weight_rows, filters) = program.type_of(&op.rhs).as_matrix();
                let batch = weight_rows / channels;
                Some(Self {
                    input: &op.lhs,
                    weights: &op.rhs,
                    batch,
                    batched_weights: batch > 1,
                    image: [1, rows / batch],
                    window: Window::dense([1, 1]),
                    groups: 1,
                    channels,
                    filters,
                    positions: [1, rows / batch],
                    zero_points: &op.zero_points,
                    epilogue: &op.epilogue,
                    fused: command.accumulation.fused,
                })
            }
            Op::Convolve(op) => {
                let (input, weights) = (&program.type_of(&op.input).shape, &program.type_of(&op.weights).shape);
                Some(Self {
                    input: &op.input,
                    weights: &op.weights,
                    batch: input[0],
                    batched_weights: false,
                    image: [input[1], input[2]],
                    window: op.window,
                    groups: op.groups,
                    channels: weights[2],
                    filters: weights[3] / op.groups,
                    positions: op.window.positions([input[1], input[2]])?,
                    zero_points: &op.zero_points,
                    epilogue: &op.epilogue,
                    fused: command.accumulation.fused,
                })
            }
            _ => None,
        }
    }

    pub fn all_channels(&self) -> usize {
        self.groups * self.channels
    }

    pub fn all_filters(&self) -> usize {
        self.groups * self.filters
    }

    /// The products in each sum, which is also the number of rows in one set of weights.
    pub fn depth(&self) -> usize {
        self.window.size[0] * self.window.size[1] * self.channels
    }

    pub fn sums_shape(&self) -> [usize; 4] {
        [self.batch, self.positions[0], self.positions[1], self.all_filters()]
    }

    /// One for each image if the weights are batched.
    pub fn weight_sets(&self) -> usize {
        if self.batched_weights { self.batch } else { 1 }
    }

    /// The same sums as a matrix product, if no pixel meets another. Tiles may then ignore the edges of images.
    /// A pool in the epilogue still needs the original shape.
    pub fn flattened(&self) -> Self {
        let is_pointwise = Window { dilation: [1, 1], ..self.window } == Window::dense([1, 1]);
        if !is_pointwise || self.batched_weights {
            return self.clone();
        }
        let row = [1, self.batch * self.image[0] * self.image[1]];
        Self { batch: 1, image: row, positions: row, ..self.clone() }
    }

    /// The bias with which the epilogue starts, if it does, and the stages after that.
    pub fn leading_bias(&self) -> (Option<&'a str>, &'a [Stage]) {
        match self.epilogue {
            [Stage::Bias(name), rest @ ..] => (Some(name), rest),
            stages => (None, stages),
        }
    }

    /// Each filter's zero point as an i32, for a constant.
    pub fn weight_zero_point_table(&self) -> Vec<u8> {
        (0..self.all_filters()).flat_map(|filter| self.zero_points.of_channel(filter).to_le_bytes()).collect()
    }

    /// `None` if the weights arrive with the inputs.
    pub fn known_weights(&self, program: &Verified) -> Option<KnownWeights> {
        let zero_points = (0..self.all_filters()).map(|filter| self.zero_points.of_channel(filter)).collect();
        Some(KnownWeights { values: program.constant(self.weights)?.clone(), zero_points })
    }

    /// The i32 values, `[weight sets, filters]`, from which sums start if they are to hold the bias and to make up for
    /// an input that still has `zero_point` in it. `None` if that takes unknown weights.
    ///
    /// Integers wrap, so `bias + Σ (x - zero_point) w` is `(bias - zero_point Σ w) + Σ x w`.
    /// Padding must then read as `zero_point` too.
    pub fn starting_sums(&self, program: &Verified, bias: Option<&Tensor>, zero_point: i32) -> Option<Vec<u8>> {
        let filters = self.all_filters();
        let bias = (0..filters).map(|filter| bias.map_or(0, |bias| bias.get(filter).as_i64() as i32));
        let mut sums = bias.collect::<Vec<_>>().repeat(self.weight_sets());
        if zero_point != 0 {
            for (index, weight) in self.known_weights(program)?.centred().enumerate() {
                let sum = &mut sums[index / (self.depth() * filters) * filters + index % filters];
                *sum = sum.wrapping_sub(zero_point.wrapping_mul(weight as i32));
            }
        }
        Some(sums.into_iter().flat_map(i32::to_le_bytes).collect())
    }
}

/// Constant weights. They share the program's bytes, and borrow nothing.
#[derive(Clone, Debug)]
pub struct KnownWeights {
    pub values: Tensor,
    /// One for each filter.
    zero_points: Vec<i32>,
}

impl KnownWeights {
    /// Each integer weight less its zero point, in order.
    pub fn centred(&self) -> impl Iterator<Item = i64> + '_ {
        let pairs = self.values.values().zip(self.zero_points.iter().cycle());
        pairs.map(|(weight, &zero_point)| weight.as_i64() - i64::from(zero_point))
    }
}
