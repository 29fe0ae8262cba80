//! What a contraction asks of the vector unit, whatever its tiles will be.

use super::source::Source;
use merlin_buffer::op::{Stage, Window};
use merlin_buffer::{DType, Tensor, Verified};
use merlin_codegen::{Contraction, Decline, LayerBuilder, Offer};

/// Up to this many elements, a converted copy of a depthwise input stays in the L2 cache.
const CACHED_INPUT: usize = 64 << 10;

pub(super) struct Workload<'a> {
    /// The op in its simplest form: a pointwise convolution is a product, and a depthwise one has one group.
    pub op: Contraction<'a>,
    pub vlen: usize,
    /// Whether each lane reads an input channel of its own, where otherwise all lanes share a scalar.
    pub depthwise: bool,
    /// How often each input channel is repeated, to line up with the filters of a channel multiplier.
    pub copies: usize,
    /// The channels in a pixel of the input, copies included.
    pub pixel_channels: usize,
    pub input: DType,
    pub weights: DType,
    pub known_weights: Option<&'a Tensor>,
    /// The type in which operands, less their zero points, are multiplied.
    pub factors: DType,
    pub sums: DType,
    /// What is left to subtract from the input: nothing, where the start of the sums makes up for it.
    pub input_zero_point: i32,
    /// Whether one pass converts the whole input to `factors` before any tile reads it.
    pub converts_input_first: bool,
}

impl<'a> Workload<'a> {
    pub fn new(offer: Offer<'_, 'a>, op: &Contraction<'a>, vlen: usize) -> Result<Self, Decline> {
        let program = offer.program;
        check(program, op, &offer.command.dst)?;
        let [input, weights] = [op.input, op.weights].map(|name| program.type_of(name).dtype);
        let known_weights = program.constant(op.weights);
        let factors = factors(op, input, weights);

        let depthwise = op.groups > 1 && op.channels == 1 && op.filters < vlen / 32;
        let copies = if depthwise { op.filters } else { 1 };
        let is_padded = op.window.pad_before != [0, 0] || op.window.pad_after != [0, 0];
        let folds_zero_point = known_weights.is_some() && !op.batched_weights && !is_padded;
        let input_zero_point = if folds_zero_point { 0 } else { op.zero_points.lhs };
        let elements = program.type_of(op.input).elements();
        let converts_input_first = if input.is_float() && input != factors {
            true
        } else if depthwise {
            let is_reread = op.window.stride == [1, 1] && elements <= CACHED_INPUT;
            copies > 1 || (is_reread && (input != factors || input_zero_point != 0))
        } else {
            input_zero_point != 0
        };
        let largest = (elements * copies).max(op.sums_shape().iter().product());
        if largest > i32::MAX as usize / 4 {
            return Err(Decline::cannot("its tensors are too large for 32-bit offsets"));
        }
        Ok(Self {
            op: simplest(op, depthwise),
            vlen,
            depthwise,
            copies,
            pixel_channels: op.all_channels() * copies,
            input,
            weights,
            known_weights,
            factors,
            sums: input.of_sums(),
            input_zero_point,
            converts_input_first,
        })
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
        let bias = match stages.first() {
            Some(Stage::Bias(name)) if !self.sums.is_float() => Some(name),
            _ => None,
        };
        if folded == 0 {
            return (bias.map(|name| Source::operand(layer, name)), &stages[usize::from(bias.is_some())..]);
        }
        let bias = bias.and_then(|name| layer.program().constant(name));
        let start = self.op.starting_sums(layer.program(), bias, folded).expect("only known weights fold a zero point");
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
