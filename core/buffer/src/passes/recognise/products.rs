//! Recognises a sum of products as a convolution or a contraction.

use super::loops::{Axis, Loops};
use super::operand::{Operand, Tracer};
use super::windows::{Sliding, nhwc};
use super::{Found, Reduction, can_gather};
use crate::generic::{Binary, Expr};
use crate::op::{Contract, Convolve, Stage, Window, ZeroPoints};
use crate::passes::rewriter::Rewriter;
use crate::{DType, Declaration, Op, Tensor, TensorType};

pub(super) fn recognise(rewriter: &mut Rewriter, reduction: &Reduction) -> Option<Found> {
    let [a, b] = factors(rewriter, reduction)?;
    let plan = (convolution(rewriter, reduction, &a, &b).or_else(|| convolution(rewriter, reduction, &b, &a)))
        .or_else(|| contraction(rewriter, reduction, &a, &b))?;

    let [lhs, rhs] =
        plan.operands.each_ref().map(|(it, axes)| plan.loops.gather(rewriter, reduction.command, it, axes));
    let [lhs_zero, rhs_zero] = plan.operands.each_ref().map(|(operand, _)| operand.zero);
    let zero_points = ZeroPoints { lhs: lhs_zero, rhs: Vec::from_iter((rhs_zero != 0).then_some(rhs_zero)) };
    let epilogue = Vec::from_iter(bias(rewriter, reduction, plan.result.last()?).map(Stage::Bias));
    let lacks_start = epilogue.is_empty() && !reduction.starts_at_zero();
    let op = match plan.window {
        Some((window, groups)) => {
            Op::Convolve(Convolve { input: lhs, weights: rhs, window, groups, zero_points, epilogue })
        }
        None => Op::Contract(Contract { lhs, rhs, zero_points, epilogue }),
    };
    Some(Found { op, dtype: reduction.dtype.of_sums(), axes: plan.result, lacks_start })
}

/// The axes of an op's operands and result.
struct Plan {
    loops: Loops,
    operands: [(Operand, Vec<Axis>); 2],
    result: Vec<Axis>,
    /// A convolution's window and groups.
    window: Option<(Window, usize)>,
}

impl Plan {
    fn if_affordable(self, rewriter: &Rewriter) -> Option<Self> {
        self.operands.iter().all(|(it, axes)| can_gather(rewriter, &self.loops, &it.tensor, axes)).then_some(self)
    }
}

/// The two values that each step multiplies, if summing them as our ops do gives the nest's result.
fn factors(rewriter: &Rewriter, reduction: &Reduction) -> Option<[Operand; 2]> {
    let &Reduction { ref loops, dtype, combine: Binary::Add, term, .. } = reduction else { return None };
    let (body, tracer) = (&reduction.nest.body, Tracer { rewriter, sums: dtype });
    let product = if let Expr::Cast(product) = body.nodes[term.0].expr { product } else { term };
    let Expr::Binary(Binary::Mul, a, b) = body.nodes[product.0].expr else { return None };
    let factors = [tracer.operand(body, a)?, tracer.operand(body, b)?];

    let is_summed = |it: &Operand| {
        it.dtype.of_sums() == dtype.of_sums() && it.dtype != DType::I64 && loops.reduced.iter().all(|&k| it.uses(k))
    };
    let is_exact = if dtype.is_float() {
        dtype == dtype.of_sums() && body.dtype(product) == dtype && reduction.starts_at_zero()
    } else {
        let [a, b] = [factors[0].range()?, factors[1].range()?];
        let corners = [a.0, a.1].map(|a| [b.0, b.1].map(|b| a.saturating_mul(b))).concat();
        let (low, high) = (*corners.iter().min()?, *corners.iter().max()?);
        let reach = high.max(low.saturating_neg()).saturating_mul(loops.extent(&loops.reduced) as i64);
        tracer.survives((low, high), body.dtype(product)) && (dtype != DType::I64 || reach <= i32::MAX.into())
    };
    (is_exact && factors.iter().all(is_summed)).then_some(factors)
}

/// The result's loops that both operands follow, those left to `lhs`, and those that only `rhs` follows.
fn roles(loops: &Loops, lhs: &Operand, rhs: &Operand) -> [Axis; 3] {
    let (of_rhs, rows): (Axis, Axis) = loops.parallel.iter().partition(|&&index| rhs.uses(index));
    let (shared, columns) = of_rhs.iter().partition(|&&index| lhs.uses(index));
    [shared, rows, columns]
}

fn convolution(rewriter: &Rewriter, reduction: &Reduction, input: &Operand, weights: &Operand) -> Option<Plan> {
    let (loops, is_float) = (&reduction.loops, reduction.dtype.is_float());
    let [groups, pixels, filters] = roles(loops, input, weights);
    // A window's padding adds nothing, whereas zero times an infinite weight is a NaN.
    let is_finite = |weights: &Tensor| weights.values().all(|weight| weight.as_f64().is_finite());
    let may_pad = input.outside.is_none_or(|value| {
        value.cast(input.dtype).as_f64() == f64::from(input.zero)
            && (!is_float || weights.outside.is_none() && rewriter.constant(&weights.tensor).is_some_and(is_finite))
    });
    let sliding = Sliding::find(loops, input, &rewriter.ty(&input.tensor).shape, &pixels, may_pad)?;
    let (batch, depth) = (sliding.others(&pixels), sliding.others(&loops.reduced));
    if is_float && ![sliding.taps.concat(), depth.clone()].concat().is_sorted() {
        return None;
    }
    let (channels, filters) = ([&groups[..], &depth].concat(), [&groups[..], &filters].concat());
    let kernel = [&sliding.taps[..], &[depth, filters.clone()]].concat();
    let plan = Plan {
        operands: [(sliding.image, nhwc(&batch, &sliding.cells, &channels)), (loops.simplified(weights), kernel)],
        result: nhwc(&batch, &sliding.positions, &filters),
        window: Some((sliding.window, loops.extent(&groups))),
        loops: sliding.loops,
    };
    plan.if_affordable(rewriter)
}

fn contraction(rewriter: &Rewriter, reduction: &Reduction, a: &Operand, b: &Operand) -> Option<Plan> {
    let loops = &reduction.loops;
    let [batch, of_a, of_b] = roles(loops, a, b);
    // The innermost loop goes to the right, where the result needs no transpose. Against a vector, either side
    // will do, and only a constant is free to transpose.
    let is_constant = |operand: &Operand| rewriter.constant(&operand.tensor).is_some();
    // Integer filters go to the right, as a convolution's do, since its tail needs them last.
    let is_pointwise = |weights: &Operand, filters: &Axis, image: &Operand, pixels: &Axis| {
        !weights.dtype.is_float()
            && is_constant(weights)
            && !is_constant(image)
            && filters.len() == 1
            && pixels.len() > 1
    };
    let keeps_sides = match (of_a.last(), of_b.last()) {
        _ if is_pointwise(a, &of_a, b, &of_b) => false,
        _ if is_pointwise(b, &of_b, a, &of_a) => true,
        (Some(of_a), Some(of_b)) => of_a < of_b,
        (None, Some(index)) => is_constant(b) || b.at.last().is_some_and(|at| at.terms.iter().any(|it| it.0 == *index)),
        _ => !is_constant(a),
    };
    let (lhs, rhs, rows, columns) = if keeps_sides { (a, b, of_a, of_b) } else { (b, a, of_b, of_a) };
    let batch = Vec::from_iter((!batch.is_empty()).then_some(batch));
    // Under one shared matrix the rows keep their axes, so that no view stands between the sums and their tail.
    let rows = if batch.is_empty() && loops.rank > 2 && columns == [loops.rank - 1] {
        (0..loops.rank - 1).map(|index| Axis::from_iter(rows.contains(&index).then_some(index))).collect()
    } else {
        vec![rows]
    };
    let (depth, columns) = (vec![loops.reduced.clone()], vec![columns]);
    let matrices = |rows: &[Axis], columns: &[Axis]| [&batch[..], rows, columns].concat();
    let plan = Plan {
        loops: loops.clone(),
        operands: [
            (loops.simplified(lhs), matrices(&rows, &depth)),
            (loops.simplified(rhs), matrices(&depth, &columns)),
        ],
        result: matrices(&rows, &columns),
        window: None,
    };
    // Copying out every window pays only for integers, which an array can then take.
    let grows = |(it, axes): &(Operand, Vec<Axis>)| loops.extent(&axes.concat()) > rewriter.ty(&it.tensor).elements();
    (!reduction.dtype.is_float() || !plan.operands.iter().any(grows)).then_some(plan)?.if_affordable(rewriter)
}

/// The starting value as an i32 for each of the `channels`, if it is not zero and depends on nothing else.
fn bias(rewriter: &mut Rewriter, reduction: &Reduction, channels: &Axis) -> Option<String> {
    let Reduction { loops, command, nest, .. } = reduction;
    if reduction.starts_at_zero() || reduction.dtype == DType::I64 {
        return None;
    }
    if let Some(start) = reduction.start {
        let bias = Tensor::from_fn(TensorType::new([loops.extent(channels)], DType::I32), |_| start);
        return Some(rewriter.declare(&command.dst, "bias", Declaration::constant(bias)));
    }
    let start = loops.simplified(&Tracer { rewriter, sums: reduction.dtype }.operand(&nest.init, nest.init.yields[0])?);
    let is_bias = (start.zero, start.dtype) == (0, rewriter.ty(&start.tensor).dtype)
        && loops.parallel.iter().all(|index| channels.contains(index) || !start.uses(*index));
    let axes = std::slice::from_ref(channels);
    is_bias.then(|| loops.gather(rewriter, command, &Operand { dtype: DType::I32, ..start }, axes))
}
