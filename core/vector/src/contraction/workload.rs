//! What a contraction asks of the vector unit, whatever its tiles will be.

use super::source::Source;
use crate::Vectors;
use merlin_buffer::op::{Stage, Window};
use merlin_buffer::{DType, Tensor, Verified};
use merlin_codegen::{Contraction, Decline, LayerBuilder, Layout, Offer};

/// With more rows for each set of weights, laying those out first repays itself.
const MOST_ROWS_IN_PLACE: usize = 8;
/// How many neighbours in a batch may be found to share their weights.
const MOST_SHARERS: usize = 16;

/// In elements.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Strides {
    pub offset: usize,
    pub set: usize,
    pub row: usize,
    pub filter: usize,
}

pub(super) struct Workload<'a> {
    /// The op in its simplest form: a pointwise convolution is a product, and a depthwise one has one group.
    pub op: Contraction<'a>,
    pub vectors: Vectors,
    /// Whether each lane reads an input channel of its own, where otherwise all lanes share a scalar.
    pub depthwise: bool,
    /// How often each input channel is repeated, to line up with the filters of a channel multiplier.
    pub copies: usize,
    /// The channels in a pixel of the input, copies included.
    pub pixel_channels: usize,
    pub input: DType,
    pub weights: DType,
    pub known_weights: Option<Tensor>,
    /// Of weights that are not known.
    pub strides: Strides,
    /// The type in which operands, less their zero points, are multiplied.
    pub factors: DType,
    pub sums: DType,
    /// What is left to subtract from the input: nothing, where the start of the sums makes up for it.
    pub input_zero_point: i32,
    /// Whether one pass converts the whole input to `factors` before any tile reads it.
    pub converts_input_first: bool,
}

impl<'a> Workload<'a> {
    pub fn new(offer: Offer<'_, 'a>, op: &Contraction<'a>, vectors: Vectors) -> Result<Self, Decline> {
        let program = offer.program;
        check(program, op, &offer.command.dst)?;
        let [input, weights] = [op.input, op.weights].map(|name| program.type_of(name).dtype);
        let known_weights = program.constant(op.weights).cloned();
        let factors = factors(op, input, weights);

        let depthwise = op.groups > 1 && op.channels == 1 && op.filters < vectors.vlen / 32;
        let copies = if depthwise { op.filters } else { 1 };
        let folds_zero_point = known_weights.is_some() && !op.batched_weights && !op.window.is_padded();
        let input_zero_point = if folds_zero_point { 0 } else { op.zero_points.lhs };
        let elements = program.type_of(op.input).elements();
        let converts_input_first = if input.is_float() && input != factors {
            true
        } else if depthwise {
            copies > 1
        } else {
            input_zero_point != 0
        };
        let largest = (elements * copies).max(op.sums_shape().iter().product());
        if largest > i32::MAX as usize / 4 {
            return Err(Decline::cannot("its tensors are too large for 32-bit offsets"));
        }
        Ok(Self {
            op: simplest(op, depthwise),
            vectors,
            depthwise,
            copies,
            pixel_channels: op.all_channels() * copies,
            input,
            weights,
            known_weights,
            strides: Strides { offset: 0, set: op.depth() * op.all_filters(), row: op.all_filters(), filter: 1 },
            factors,
            sums: input.of_sums(),
            input_zero_point,
            converts_input_first,
        })
    }

    /// The same product, reading its weights through the transposes, slices and repeats that would make them, as those
    /// of a decoding step's keys and values. Neighbours in the batch that repeat one set become rows of one product.
    pub fn in_place(&self, program: &'a Verified) -> Option<(Self, Layout<'a>)> {
        let op = &self.op;
        let is_product = op.window == Window::dense([1, 1]) && op.groups == 1 && op.weights != op.input;
        let is_short = is_product
            && self.known_weights.is_none()
            && op.positions[0] * op.positions[1] * op.batch <= MOST_ROWS_IN_PLACE * op.weight_sets();
        let sets = Some(op.weight_sets()).filter(|_| is_short)?;
        let sharers = (1..=MOST_SHARERS.min(sets)).rev().filter(|&sharers| sets.is_multiple_of(sharers));
        let shapes = sharers.map(|sharers| [sets / sharers, sharers, op.channels, op.filters]);
        let mut layouts = shapes.filter_map(|shape| Layout::viewed_before_moves(program, op.weights, &shape));
        let layout = layouts.find(|it| it.strides[1] == 0 && (it.strides[3] > 0 || op.filters == 1))?;
        let (batch, weights) = (layout.shape[0], layout.tensor);
        let rows = [1, op.batch * op.positions[0] * op.positions[1] / batch];
        let op = Contraction { weights, batch, batched_weights: batch > 1, image: rows, positions: rows, ..op.clone() };
        let strides = Strides {
            offset: layout.offset,
            set: layout.strides[0],
            row: layout.strides[2],
            filter: layout.strides[3].max(1),
        };
        Some((Self { op, strides, known_weights: None, ..*self }, layout))
    }

    /// The zero point that all filters share, if they do.
    pub fn weight_zero_point(&self) -> Option<i32> {
        let points = self.op.zero_points;
        points.rhs.iter().all(|&point| point == points.of_channel(0)).then(|| points.of_channel(0))
    }

    /// What each filter's sums start from unless that is zero, and the stages that are then left.
    ///
    /// Integers wrap, so a leading bias and the input's zero point times the weights can come first.
    pub fn start_of_sums(
        &self,
        layer: &mut LayerBuilder<'_, 'a>,
        stages: &'a [Stage],
    ) -> (Option<Source>, &'a [Stage]) {
        let folded = self.op.zero_points.lhs.wrapping_sub(self.input_zero_point);
        match stages {
            _ if folded != 0 => self.known_start(layer, stages, folded),
            [Stage::Bias(name), rest @ ..] if !self.sums.is_float() => (Some(Source::operand(layer, name)), rest),
            _ => (None, stages),
        }
    }

    /// The same for known weights and an input that still has `zero_point` in it.
    pub fn known_start(
        &self,
        layer: &mut LayerBuilder<'_, 'a>,
        stages: &'a [Stage],
        zero_point: i32,
    ) -> (Option<Source>, &'a [Stage]) {
        let bias = match stages.first() {
            Some(Stage::Bias(name)) => layer.program().constant(name),
            _ => None,
        };
        let start = self.op.starting_sums(layer.program(), bias, zero_point).expect("the weights are known");
        let start = Source::new(layer.constant("start", start), DType::I32);
        (Some(start), &stages[usize::from(bias.is_some())..])
    }
}

fn check(program: &Verified, op: &Contraction, result: &str) -> Result<(), Decline> {
    let mut names = vec![op.input, op.weights, result];
    for stage in op.epilogue {
        match stage {
            Stage::Bias(name) => names.push(name),
            Stage::Scale(factors) if !factors.iter().all(|factor| factor.is_finite()) => {
                return Err(Decline::cannot("one of its scales is not finite"));
            }
            Stage::Clamp { min, max } if min.iter().chain(max).any(|bound| bound.as_f64().is_nan()) => {
                return Err(Decline::cannot("one of its bounds is not a number"));
            }
            _ => {}
        }
    }
    use DType::*;
    let mut types = names.into_iter().map(|name| (name, program.type_of(name).dtype));
    match types.find(|(_, dtype)| !matches!(dtype, I8 | U8 | I16 | U16 | I32 | F16 | Bf16 | F32)) {
        Some((name, dtype)) => {
            Err(Decline::cannot(format!("`{name}` is {dtype}, for which there is no vector contraction")))
        }
        None => Ok(()),
    }
}

fn factors(op: &Contraction, input: DType, weights: DType) -> DType {
    let is_short = |dtype: DType, zero_point: i32| {
        let fits = |limit: i64| [limit, limit - i64::from(zero_point)].iter().all(|&x| i16::try_from(x).is_ok());
        dtype.range().is_some_and(|(low, high)| fits(low) && fits(high))
    };
    let mut weight_zero_points = op.zero_points.rhs.iter().chain(&[0]);
    let short = is_short(input, op.zero_points.lhs) && weight_zero_points.all(|&point| is_short(weights, point));
    if short { DType::I16 } else { input.of_sums() }
}

fn simplest<'a>(op: &Contraction<'a>, depthwise: bool) -> Contraction<'a> {
    let mut op = op.flattened();
    // Tiles run along rows, and a column lies in memory just as a row does.
    if [op.image[1], op.positions[1], op.window.size[1]] == [1; 3] && op.window.pad_before[1] == 0 {
        let Window { size, stride, dilation, pad_before, pad_after } = &mut op.window;
        for pair in [&mut op.image, &mut op.positions, size, stride, dilation, pad_before, pad_after] {
            pair.reverse();
        }
    }
    if depthwise {
        (op.groups, op.filters) = (1, op.all_filters());
    }
    op
}
