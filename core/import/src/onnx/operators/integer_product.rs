//! A product of 8-bit operands: its integer sums, their real value, and their value on another grid.

use super::operand::{Grid, Operand, filled, spreads_over};
use super::products::Product;
use crate::builder::{Arithmetic, Builder, Result, Value};
use merlin_buffer::generic::Binary;
use merlin_buffer::op::{Stage, ZeroPoints};
use merlin_buffer::passes::bodies::is_byte;
use merlin_buffer::passes::{refit_flat, scaled};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// How far, in steps of the output, a float bias may be from a whole number of the sums' units and still count as one.
/// f32 itself rounds a result of 128 steps by half of this.
const BIAS_SLACK: f64 = 1.0 / 65536.0;

const MOST_SUM: i64 = i32::MAX as i64;

/// Below this scale, an output's 256 steps span more sums than half of i32 holds.
const LEAST_SCALE: f32 = 1.0 / (1 << 22) as f32;

/// What a sum that leaves the range of i32 means.
#[derive(Clone, Copy, PartialEq)]
pub enum Overflow {
    /// The operator is defined on 32-bit integers.
    Wraps,
    /// The operator is defined on the dequantised floats, so integers may stand in only where they cannot wrap.
    Never,
}

#[derive(Clone)]
pub struct IntegerProduct {
    product: Product,
    overflow: Overflow,
    operands: [Value; 2],
    /// Shaped to broadcast over the result.
    grids: [Grid; 2],
    /// Broadcasts over the result.
    bias: Option<Operand>,
    /// The limits of an activation that follows the bias.
    bounds: Option<[Option<f32>; 2]>,
}

impl IntegerProduct {
    /// `None` unless both operands have 8 bits, on grids that stay the same throughout each sum, and the sums fit.
    pub fn of(
        builder: &mut Builder,
        product: Product,
        [lhs, rhs]: [&Operand; 2],
        overflow: Overflow,
    ) -> Result<Option<Self>> {
        let narrow = |operand: &Operand| operand.grid.clone().filter(|_| is_byte(operand.values.dtype()));
        let (Some(lhs_grid), Some(mut rhs_grid)) = (narrow(lhs), narrow(rhs)) else { return Ok(None) };
        let fixed_along = |grid: &Grid, from_end: usize| {
            let extent = |parameter: &Value| parameter.shape().iter().rev().nth(from_end).copied().unwrap_or(1);
            extent(&grid.scale) == 1 && extent(&grid.zero_point) == 1
        };
        match product {
            Product::Matrix if fixed_along(&lhs_grid, 0) && fixed_along(&rhs_grid, 1) => {}
            Product::Conv { .. }
                if lhs_grid.is_uniform() && (1..rhs.values.rank()).all(|axis| fixed_along(&rhs_grid, axis - 1)) =>
            {
                rhs_grid = rhs_grid.each(builder, |builder, it| builder.view(it, &it.shape()[..it.rank() - 1]))?;
            }
            _ => return Ok(None),
        }
        let (operands, grids) = ([lhs.values.clone(), rhs.values.clone()], [lhs_grid, rhs_grid]);
        let this = Self { product, overflow, operands, grids, bias: None, bounds: None };
        Ok((overflow == Overflow::Wraps || this.has_room(builder, &[0])).then_some(this))
    }

    /// With an addend, unless there is one already, or an activation.
    pub fn plus(self, bias: Operand) -> Option<Self> {
        (self.bias.is_none() && self.bounds.is_none()).then_some(Self { bias: Some(bias), ..self })
    }

    /// With an activation, which only [`Self::requantized`] applies.
    pub fn clamped(self, bounds: [Option<f32>; 2]) -> Option<Self> {
        let [min, max] = [bounds[0].unwrap_or(f32::NEG_INFINITY), bounds[1].unwrap_or(f32::INFINITY)];
        (self.bounds.is_none() && min <= max).then_some(Self { bounds: Some(bounds), ..self })
    }

    /// The sums of `(lhs - its zero point) * (rhs - its zero point)`, in i32.
    pub fn sums(&self, builder: &mut Builder, bias: Option<Value>) -> Result<Value> {
        let (zero_points, late) = self.split_zero_points(builder);
        self.corrected(builder, self.operands.each_ref(), &zero_points, late, bias)
    }

    pub fn reals(&self, builder: &mut Builder) -> Result<Value> {
        let integer_bias = self.units(builder).and_then(|units| self.bias_in(builder, &units));
        let addend = self.bias.as_ref().filter(|_| integer_bias.is_none());
        let sums = self.sums(builder, integer_bias)?;
        let [lhs, rhs] = self.grids.each_ref().map(|grid| &grid.scale);
        let unit = builder.formula([lhs, rhs], |[lhs, rhs]| lhs.cast(DType::F32) * rhs.cast(DType::F32))?;
        let reals = builder.formula([&sums, &unit], |[sum, unit]| (sum.cast(DType::F32) * unit).cast(lhs.dtype()))?;
        let Some(addend) = addend else { return Ok(reals) };
        let addend = addend.reals(builder)?;
        builder.binary(Binary::Add, &reals, &addend)
    }

    /// The result on `output`, as one command; `None` if an epilogue cannot compute it.
    pub fn requantized(&self, builder: &mut Builder, output: &Grid) -> Result<Option<Value>> {
        let Some(arithmetic) = self.epilogue(builder, output) else { return Ok(None) };
        self.product.emit(builder, self.operands.each_ref(), arithmetic).map(Some)
    }

    fn epilogue(&self, builder: &mut Builder, output: &Grid) -> Option<Arithmetic> {
        let (zero_points, [None, None]) = self.split_zero_points(builder) else { return None };
        let dtype = Some(output.zero_point.dtype()).filter(|dtype| is_byte(*dtype) && output.is_uniform())?;
        let (units, step) = (self.units(builder)?, self.scales(builder, &output.scale)?[0]);
        let offset = builder.fold(&output.zero_point)?.get(0).as_i64();
        let (least, greatest) = dtype.range()?;
        let (mut counts, may_wrap) = match (&self.bias, self.counts_in(builder, &units)) {
            (Some(bias), None) => (self.recounted(builder, bias, &units, step)?, false),
            (_, counts) => (counts.unwrap_or(vec![0; self.channels()]), self.overflow == Overflow::Wraps),
        };
        // The order of these f32 operations, (input * weight) / output, is onnxruntime's.
        let mut scales: Vec<f32> = units.iter().map(|unit| unit / step).collect();
        let has_room = self.revive(builder, &mut counts, &mut scales, (least - offset, greatest - offset), may_wrap);
        (has_room || may_wrap).then_some(())?;
        let bias = Tensor::from_fn(TensorType::new([counts.len()], DType::I32), |channel| Scalar::Int(counts[channel]));
        let has_bias = self.bias.is_some() || counts.iter().any(|&count| count != 0);
        let bias = has_bias.then(|| builder.unnamed_constant(bias));
        let mut stages = vec![Stage::Scale(scales)];
        stages.extend((offset != 0).then_some(Stage::Offset(offset as i32)));
        // Quantising keeps order, so a clamp before it equals a clamp to the quantised bounds after it.
        let on_grid =
            |bound: f32| ((bound / step).round_ties_even() as i64).saturating_add(offset).clamp(least, greatest);
        let [min, max] = self.bounds.unwrap_or_default().map(|bound| bound.map(on_grid));
        let [min, max] =
            [min.filter(|&min| min > least), max.filter(|&max| max < greatest)].map(|it| it.map(Scalar::Int));
        stages.extend(min.or(max).map(|_| Stage::Clamp { min, max }));
        Some(Arithmetic { zero_points, bias, stages, dtype })
    }

    /// Gives nearly dead channels a bias and a scale of ordinary size, with the same results within `limits`.
    /// Returns whether no sum can then leave i32. Sums that `may_wrap` are left to do so.
    fn revive(
        &self,
        builder: &mut Builder,
        counts: &mut [i64],
        scales: &mut Vec<f32>,
        limits: (i64, i64),
        may_wrap: bool,
    ) -> bool {
        let is_tiny = |scales: &[f32], channel: usize| scales.len() > 1 && scales[channel] < LEAST_SCALE;
        if !(0..counts.len()).any(|channel| is_tiny(scales, channel)) && self.has_room(builder, counts) {
            return true;
        }
        let (reaches, stated) = (self.reaches(builder), scales.clone());
        for (channel, (count, &reach)) in counts.iter_mut().zip(&reaches).enumerate() {
            let scale = stated[channel % stated.len()];
            let value = |sum: i64, count: i64| scaled(sum.saturating_add(count), scale).clamp(limits.0, limits.1);
            let fits = fits(reach, *count);
            if fits && !is_tiny(&stated, channel) || !fits && (may_wrap || reach > MOST_SUM) {
                continue;
            }
            // A channel that stays saturated under a smaller bias keeps its scale, which may be the whole layer's.
            let nearest = (*count).clamp(reach - MOST_SUM, MOST_SUM - reach);
            let level = value(-reach, *count);
            let is_level = [(reach, *count), (-reach, nearest), (reach, nearest)].map(|(sum, it)| value(sum, it));
            if !is_tiny(&stated, channel) && is_level == [level; 3] {
                *count = nearest;
            } else if let Some(refitted) = refit_flat((-reach, reach), |sum| value(sum, *count)) {
                scales.resize(reaches.len(), stated[0]);
                (*count, scales[channel]) = refitted;
            }
        }
        reaches.iter().zip(counts).all(|(&reach, count)| fits(reach, *count))
    }

    /// The zero points that a command can hold, and those that are left: known late, or varying by row or batch.
    fn split_zero_points(&self, builder: &mut Builder) -> (ZeroPoints, [Option<&Value>; 2]) {
        let [lhs, rhs] = self.grids.each_ref().map(|grid| &grid.zero_point);
        let mut known = |value| Some(self.by_channel(builder, value)?.values().map(|it| it.as_i64() as i32).collect());
        let known: [Option<Vec<i32>>; 2] =
            [Some(lhs).filter(|it| it.ty.elements() == 1).and_then(&mut known), known(rhs)];
        let late = [known[0].is_none().then_some(lhs), known[1].is_none().then_some(rhs)];
        let [lhs, rhs] = known.map(|known| known.filter(|all| all.iter().any(|&it| it != 0)).unwrap_or_default());
        (ZeroPoints { lhs: lhs.first().copied().unwrap_or(0), rhs }, late)
    }

    /// Takes `late` zero points out of the sums, since `(a - z) * b` is `a * b - z * (1 * b)`.
    fn corrected(
        &self,
        builder: &mut Builder,
        operands: [&Value; 2],
        zero_points: &ZeroPoints,
        mut late: [Option<&Value>; 2],
        bias: Option<Value>,
    ) -> Result<Value> {
        let Some((side, zero_point)) = (0..2).find_map(|side| Some((side, late[side].take()?))) else {
            let arithmetic =
                Arithmetic { zero_points: zero_points.clone(), bias, stages: Vec::new(), dtype: DType::I32 };
            return self.product.emit(builder, operands, arithmetic);
        };
        let sums = self.corrected(builder, operands, zero_points, late, bias)?;
        let shape = match (self.product, side, operands[side].shape()) {
            (Product::Matrix, 0, &[.., depth]) => vec![1, depth],
            (Product::Matrix, _, &[.., depth, _]) => vec![depth, 1],
            (_, 0, [_, image @ ..]) => [&[1], image].concat(),
            (.., weights) => weights.to_vec(),
        };
        let ones = filled(builder, &shape, operands[side].dtype(), 1);
        let operands = if side == 0 { [&ones, operands[1]] } else { [operands[0], &ones] };
        let totals = self.corrected(builder, operands, zero_points, late, None)?;
        builder
            .formula([&sums, &totals, zero_point], |[sum, total, zero_point]| sum - total * zero_point.cast(DType::I32))
    }

    /// A constant that has one value, or one for each output channel.
    fn by_channel(&self, builder: &mut Builder, value: &Value) -> Option<Tensor> {
        let channels = self.product.channel_shape(&self.operands[1]);
        let skipped = value.shape().iter().take_while(|&&extent| extent == 1).count();
        spreads_over(&value.shape()[skipped..], &channels).then(|| builder.fold(value))?
    }

    fn scales(&self, builder: &mut Builder, scale: &Value) -> Option<Vec<f32>> {
        let scales = self.by_channel(builder, scale).filter(|scales| scales.dtype() == DType::F32)?;
        scales.values().map(|it| Some(it.as_f64() as f32).filter(|&it| it.is_finite() && it > 0.0)).collect()
    }

    /// What one unit of the sums is worth, in all channels or in each.
    fn units(&self, builder: &mut Builder) -> Option<Vec<f32>> {
        let [lhs, rhs] = self.grids.each_ref().map(|grid| &grid.scale);
        let lhs = self.scales(builder, lhs).filter(|_| lhs.ty.elements() == 1)?[0];
        Some(self.scales(builder, rhs)?.iter().map(|rhs| lhs * rhs).collect())
    }

    fn channels(&self) -> usize {
        self.product.channel_shape(&self.operands[1])[0]
    }

    fn depth(&self) -> usize {
        let weights = &self.operands[1];
        match self.product {
            Product::Conv { .. } => weights.ty.elements() / self.channels(),
            Product::Matrix => weights.shape().iter().rev().nth(1).copied().unwrap_or(1),
        }
    }

    /// Whether no sum can leave the range of i32, with these biases: one for all channels, or one for each.
    fn has_room(&self, builder: &mut Builder, biases: &[i64]) -> bool {
        // Real weights are far smaller than their type allows, but reading them costs more.
        let most = self.reach_of_types(builder);
        biases.iter().all(|&bias| fits(most, bias))
            || self.reaches(builder).into_iter().zip(biases.iter().cycle()).all(|(reach, &bias)| fits(reach, bias))
    }

    fn reach_of_types(&self, builder: &mut Builder) -> i64 {
        self.depth() as i64 * self.magnitude(builder, 0) * self.magnitude(builder, 1)
    }

    /// How far the sums of each channel can be from zero.
    fn reaches(&self, builder: &mut Builder) -> Vec<i64> {
        let (channels, depth) = (self.channels(), self.depth());
        let zero_points = self.by_channel(builder, &self.grids[1].zero_point);
        let Some((weights, zero_points)) = builder.fold(&self.operands[1]).zip(zero_points) else {
            return vec![self.reach_of_types(builder); channels];
        };
        let (mut totals, input) = (vec![0; channels], self.magnitude(builder, 0));
        let zero_points: Vec<i64> = zero_points.values().map(Scalar::as_i64).collect();
        for (index, weight) in weights.values().enumerate() {
            let channel = if let Product::Matrix = self.product { index % channels } else { index / depth };
            totals[channel] += (weight.as_i64() - zero_points[channel % zero_points.len()]).abs() * input;
        }
        totals
    }

    /// How far an element of one operand can be from its zero point.
    fn magnitude(&self, builder: &mut Builder, side: usize) -> i64 {
        let (low, high) = self.operands[side].dtype().range().unwrap_or_default();
        let farthest = |zero: Scalar| (zero.as_i64() - low).max(high - zero.as_i64());
        let zero_points = builder.fold(&self.grids[side].zero_point);
        zero_points.and_then(|all| all.values().map(farthest).max()).unwrap_or(high - low)
    }

    /// The integers of the bias, if they count in `units` already and may be added to the sums.
    fn bias_in(&self, builder: &mut Builder, units: &[f32]) -> Option<Value> {
        let counts = self.counts_in(builder, units)?;
        let fits = self.overflow == Overflow::Wraps || self.has_room(builder, &counts);
        self.bias.as_ref().filter(|_| fits).map(|bias| bias.values.clone())
    }

    fn counts_in(&self, builder: &mut Builder, units: &[f32]) -> Option<Vec<i64>> {
        let Operand { values, grid: Some(grid) } = self.bias.as_ref()? else { return None };
        let scales = self.scales(builder, &grid.scale)?;
        let counts: Vec<i64> = self.by_channel(builder, values)?.values().map(Scalar::as_i64).collect();
        // A quantiser may compute the bias's scale in f64 and round it differently.
        let agree = |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() <= 4.0 * f32::EPSILON * theirs.abs();
        let same_units = scales.iter().cycle().zip(units.iter().cycle()).take(counts.len()).all(agree);
        (counts.len() == self.channels() && same_units && grid.is_centred(builder)).then_some(counts)
    }

    /// A constant bias in other units, if it is a whole number of `units` too.
    fn recounted(&self, builder: &mut Builder, bias: &Operand, units: &[f32], step: f32) -> Option<Vec<i64>> {
        let reals = bias.reals(builder).ok()?;
        let reals = self.by_channel(builder, &reals)?;
        let counts = (0..self.channels()).map(|channel| {
            let (real, unit) =
                (reals.get(channel % reals.ty().elements()).as_f64(), f64::from(units[channel % units.len()]));
            let count = (real / unit).round_ties_even();
            ((count * unit - real).abs() <= BIAS_SLACK * f64::from(step) && count.abs() < i64::MAX as f64)
                .then_some(count as i64)
        });
        counts.collect()
    }
}

fn fits(reach: i64, bias: i64) -> bool {
    reach.saturating_add(bias.saturating_abs()) <= MOST_SUM
}
