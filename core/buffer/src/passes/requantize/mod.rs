//! Replaces a chain of maps from integer sums to 8 bits by epilogue stages that provably give the same values.

mod curve;
mod fit;
mod flat;

pub use fit::scaled;
pub use flat::refit_flat;

use super::bodies::{MAX_NODES, as_aligned_read, as_map, inline, is_byte, rebuild};
use super::epilogues::{bare_sums, epilogue_of};
use super::rewriter::Rewriter;
use crate::generic::{Affine, Body, Expr, Generic, Node};
use crate::op::{Contract, Convolve, Stage};
use crate::{Command, DType, Declaration, Op, Scalar, Tensor, TensorType, reference};
use curve::{Curve, any_sum};
use fit::{Fit, Staircase};
use std::collections::HashMap;

pub fn fuse_requantize(rewriter: &mut Rewriter) {
    let mut tails = HashMap::new();
    while let Some(mut command) = rewriter.next_command() {
        if let Some(tail) = Tail::ending_at(rewriter, &tails, &command) {
            // A tail with no fit may yet have one after a ReLU, which hides half of its thresholds.
            // For the same reason, one with a scale for each channel may yet have a fit with one scale.
            let fused = is_byte(rewriter.ty(&command.dst).dtype).then(|| tail.fused(rewriter, &command)).flatten();
            if fused.as_ref().is_none_or(|(_, has_close_scales)| *has_close_scales) {
                tails.insert(command.dst.clone(), tail);
            }
            command = fused.map_or(command, |(fused, _)| fused);
        }
        rewriter.emit(command);
    }
}

/// A tensor whose elements depend only on the sum in the same place and on their channel.
#[derive(Clone)]
struct Tail {
    sums: String,
    /// As a [`Curve`] takes it.
    body: Body,
    /// Each has a value for every channel.
    parameters: Vec<Vec<Scalar>>,
}

impl Tail {
    fn ending_at(rewriter: &Rewriter, tails: &HashMap<String, Self>, command: &Command) -> Option<Self> {
        let shape = &rewriter.ty(&command.dst).shape;
        let is_source = |name: &&str| {
            bare_sums(rewriter, name).is_some() || tails.contains_key(*name) && rewriter.has_one_reader(name)
        };
        if let Op::View { src } = &command.op {
            let mut copy = Body::default();
            let sum = copy.push(DType::I32, Expr::Accumulator(0));
            let bare = || Self { sums: src.clone(), body: copy.yielding(sum), parameters: Vec::new() };
            let keeps_channels = rewriter.ty(src).shape.last() == shape.last();
            return (is_source(&src.as_str()) && keeps_channels).then(|| tails.get(src).cloned().unwrap_or_else(bare));
        }
        let map = as_map(command)?;
        let source = map.nodes.iter().filter_map(|node| as_aligned_read(rewriter, node, shape)).find(is_source)?;
        let earlier = tails.get(source);
        let mut parameters = earlier.map(|tail| tail.parameters.clone()).unwrap_or_default();

        let (mut value, mut is_tail) = (None, true);
        let body = rebuild(map, |into, node| {
            if as_aligned_read(rewriter, node, shape) == Some(source) {
                return Some(*value.get_or_insert_with(|| match earlier {
                    Some(tail) => into.splice(&tail.body, |_, _| None)[0],
                    None => into.push(DType::I32, Expr::Accumulator(0)),
                }));
            }
            let (Expr::Read { .. } | Expr::Lookup { .. } | Expr::Index(_)) = node.expr else { return None };
            let values = by_channel(rewriter, node, shape);
            is_tail &= values.is_some();
            parameters.extend(values);
            Some(into.push(node.dtype, Expr::Accumulator(parameters.len())))
        });
        let sums = earlier.map_or(source, |tail| &tail.sums).to_owned();
        (is_tail && body.nodes.len() <= MAX_NODES).then_some(Self { sums, body, parameters })
    }

    /// The command that writes the sums, with the tail as its epilogue, and whether its scales nearly agree.
    fn fused(&self, rewriter: &mut Rewriter, command: &Command) -> Option<(Command, bool)> {
        let mut producer = rewriter.producer(&self.sums)?.clone();
        let channels = *rewriter.ty(&self.sums).shape.last()?;
        let bias: Option<Vec<i64>> = match &epilogue_of(&mut producer.op)?[..] {
            [Stage::Bias(name)] => {
                rewriter.constant(name).map(|it| it.values().map(|it| it.cast(DType::I32).as_i64()).collect())
            }
            _ => Some(vec![0; channels]),
        };
        let ranges = reachable(rewriter, &producer.op, channels, bias.as_deref())?;
        let fit = self.fit(ranges, bias.is_some())?;
        let has_close_scales = fit.has_close_scales();

        let epilogue = epilogue_of(&mut producer.op)?;
        if let Some(bias) = bias.filter(|_| fit.biases.iter().any(|&extra| extra != 0)) {
            let total = |channel: usize| Scalar::Int(bias[channel] + fit.biases[channel % fit.biases.len()]);
            let bias = Declaration::constant(Tensor::from_fn(TensorType::new([channels], DType::I32), total));
            *epilogue = vec![Stage::Bias(rewriter.declare(&self.sums, "bias", bias))];
        }
        let (least, greatest) = rewriter.ty(&command.dst).dtype.range()?;
        let min = (fit.clamp.0 > least).then_some(Scalar::Int(fit.clamp.0));
        let max = (fit.clamp.1 < greatest).then_some(Scalar::Int(fit.clamp.1));
        epilogue.push(Stage::Scale(fit.scales));
        epilogue.extend((fit.offset != 0).then_some(Stage::Offset(fit.offset as i32)));
        epilogue.extend(min.or(max).map(|_| Stage::Clamp { min, max }));

        let ty = TensorType::new(&rewriter.ty(&self.sums).shape[..], rewriter.ty(&command.dst).dtype);
        if ty != *rewriter.ty(&command.dst) {
            let src = rewriter.emit_beside(&producer, "bytes", producer.op.clone(), ty);
            return Some((Command { op: Op::View { src }, ..command.clone() }, has_close_scales));
        }
        let layer = Some(producer.name().to_owned());
        Some((Command { dst: command.dst.clone(), layer, ..producer }, has_close_scales))
    }

    /// `ranges` are those of each channel's sums.
    fn fit(&self, ranges: Vec<(i64, i64)>, may_bias: bool) -> Option<Fit> {
        let of_channel = |channel: usize| self.parameters.iter().map(|values| values[channel]).collect::<Vec<_>>();
        let first = of_channel(0);
        // The output's zero point is the value of a zero sum or, under a bias, is spelt somewhere in the tail.
        let constants = self.body.nodes.iter().filter_map(|node| match node.expr {
            Expr::Const(value) => Some(value),
            _ => None,
        });
        let spelt = constants.chain(first.iter().copied()).map(Scalar::as_f64);
        let spelt = spelt.filter(|value| value.fract() == 0.0 && value.abs() < 256.0).map(|value| value as i64);
        let mut offsets = vec![0, Curve { body: &self.body, parameters: &first }.at(0)];
        offsets.extend(spelt);
        offsets.sort_by_key(|&offset| (offset.abs(), offset));
        offsets.dedup();

        let fit_over = |ranges: &[(i64, i64)]| {
            let staircase =
                |(channel, &range)| Staircase::of(&Curve { body: &self.body, parameters: &of_channel(channel) }, range);
            fit::fit(&ranges.iter().enumerate().map(staircase).collect::<Option<Vec<_>>>()?, &offsets, may_bias)
        };
        // Stages that hold for any sum need no clamp that the tail itself lacks, so those are tried first.
        let is_uniform = (1..ranges.len()).all(|channel| of_channel(channel) == first);
        let count = if is_uniform { 1 } else { ranges.len() };
        let (low, high) = ranges.iter().fold((0, 0), |(low, high), range| (range.0.min(low), range.1.max(high)));
        let wide = (low.min(any_sum().0 / 2), high.max(any_sum().1 / 2));
        fit_over(&vec![wide; count]).or_else(|| fit_over(&vec![(low, high); count])).or_else(|| fit_over(&ranges))
    }
}

/// What a read gives for each channel, if it is of constants and depends on nothing but the channel.
fn by_channel(rewriter: &Rewriter, node: &Node, shape: &[usize]) -> Option<Vec<Scalar>> {
    let Expr::Read { tensor, at, outside } = &node.expr else { return None };
    let mut body = Body::default();
    // A large broadcast is not folded, so it is still a map.
    let value = match rewriter.producer(tensor).and_then(as_map).filter(|_| outside.is_none()) {
        Some(map) => inline(&mut body, map, at),
        None => body.push(node.dtype, node.expr.clone()),
    };
    let nest = Generic::map(body.yielding(value));
    let constants: HashMap<&str, &Tensor> =
        nest.operands().map(|name| Some((name, rewriter.constant(name)?))).collect::<Option<_>>()?;

    let (&channels, _) = shape.split_last()?;
    let follows = |index: usize| {
        let moves = |at: &Affine| at.terms.iter().any(|term| term.0 == index);
        nest.body.nodes.iter().any(|node| match &node.expr {
            Expr::Read { at, .. } => at.iter().any(moves),
            expr => *expr == Expr::Index(index),
        })
    };
    let extent = |(index, &extent)| if index + 1 == shape.len() || follows(index) { extent } else { 1 };
    let ty = TensorType::new(shape.iter().enumerate().map(extent).collect::<Vec<_>>(), node.dtype);
    let values = reference::evaluate(&Command::new(Op::Generic(nest.clone()), ""), &ty, &|name| constants[name]);
    let mut rows = values.bytes().chunks(channels * node.dtype.size());
    let first = rows.next()?;
    rows.all(|row| row == first).then(|| values.values().take(channels).collect())
}

/// Bounds on each channel's sums, after a `bias` that is `None` if it is known only at run time.
pub fn reachable(rewriter: &Rewriter, op: &Op, channels: usize, bias: Option<&[i64]>) -> Option<Vec<(i64, i64)>> {
    let (lhs, rhs, zeros, depth) = match op {
        Op::Contract(Contract { lhs, rhs, zero_points, .. }) => (lhs, rhs, zero_points, rewriter.ty(lhs).as_matrix().1),
        Op::Convolve(Convolve { input, weights, zero_points, .. }) => {
            (input, weights, zero_points, rewriter.ty(weights).as_matrix().0)
        }
        _ => return None,
    };
    let Some(bias) = bias else { return Some(vec![any_sum(); channels]) };
    let magnitude = |name: &str, zero: i32| {
        let (low, high) = rewriter.ty(name).dtype.range()?;
        Some((low - i64::from(zero)).abs().max((high - i64::from(zero)).abs()))
    };
    let mut weights = vec![0i64; channels];
    match rewriter.constant(rhs) {
        Some(constant) => {
            for (weight, channel) in constant.values().zip((0..channels).cycle()) {
                let size = (weight.as_i64() - i64::from(zeros.of_channel(channel))).abs();
                weights[channel] = weights[channel].saturating_add(size);
            }
        }
        None => {
            for (channel, total) in weights.iter_mut().enumerate() {
                *total = magnitude(rhs, zeros.of_channel(channel))?.saturating_mul(depth as i64);
            }
        }
    }
    let input = magnitude(lhs, zeros.lhs)?;
    let range = |(weights, &bias): (i64, &i64)| {
        let reach = weights.saturating_mul(input);
        if reach.saturating_add(bias.abs()) <= any_sum().1 { (bias - reach, bias + reach) } else { any_sum() }
    };
    Some(weights.into_iter().zip(bias).map(range).collect())
}
