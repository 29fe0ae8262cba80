//! A product of 8-bit operands: its integer sums, their real value, and their value on another grid.

use super::operand::{Grid, Operand, filled, spreads_over};
use super::products::Product;
use crate::builder::{Arithmetic, Builder, Result, Value};
use merlin_buffer::generic::Binary;
use merlin_buffer::op::{Stage, ZeroPoints};
use merlin_buffer::{DType, Scalar, Tensor, TensorType};

/// How far, in steps of the output, a float bias may be from a whole number of the sums' units and still count as one.
/// f32 itself rounds a result of 128 steps by half of this.
const BIAS_SLACK: f64 = 1.0 / 65536.0;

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
    layer: String,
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
        layer: &str,
        product: Product,
        [lhs, rhs]: [&Operand; 2],
        overflow: Overflow,
    ) -> Result<Option<Self>> {
        let narrow = |operand: &Operand| operand.grid.clone().filter(|_| operand.values.dtype().size() == 1);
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
        let this = Self { layer: layer.to_owned(), product, overflow, operands, grids, bias: None, bounds: None };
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
        builder.resume_layer(&self.layer);
        self.product.emit(builder, self.operands.each_ref(), arithmetic).map(Some)
    }

    fn epilogue(&self, builder: &mut Builder, output: &Grid) -> Option<Arithmetic> {
        let (zero_points, [None, None]) = self.split_zero_points(builder) else { return None };
        let dtype = Some(output.zero_point.dtype()).filter(|dtype| dtype.size() == 1 && output.is_uniform())?;
        let (units, step) = (self.units(builder)?, self.scales(builder, &output.scale)?[0]);
        let offset = builder.fold(&output.zero_point)?.get(0).as_i64();
        let bias = match &self.bias {
            Some(bias) => Some(self.bias_in(builder, &units).or_else(|| self.recounted(builder, bias, &units, step))?),
            None => None,
        };
        // The order of these f32 operations, (input * weight) / output, is onnxruntime's.
        let mut stages = vec![Stage::Scale(units.iter().map(|unit| unit / step).collect())];
        stages.extend((offset != 0).then_some(Stage::Offset(offset as i32)));
        // Quantising keeps order, so a clamp before it equals a clamp to the quantised bounds after it.
        let (least, greatest) = dtype.range()?;
        let on_grid =
            |bound: f32| ((bound / step).round_ties_even() as i64).saturating_add(offset).clamp(least, greatest);
        let [min, max] = self.bounds.unwrap_or_default().map(|bound| bound.map(on_grid));
        let [min, max] =
            [min.filter(|&min| min > least), max.filter(|&max| max < greatest)].map(|it| it.map(Scalar::Int));
        stages.extend(min.or(max).map(|_| Stage::Clamp { min, max }));
        Some(Arithmetic { zero_points, bias, stages, dtype })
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

    /// Whether no sum can leave the range of i32, with these biases: one for all channels, or one for each.
    fn has_room(&self, builder: &mut Builder, biases: &[i64]) -> bool {
        let fits = |channel: usize, reach: u64| {
            reach.saturating_add(biases[channel % biases.len()].unsigned_abs()) <= i32::MAX as u64
        };
        let (weights, channels) = (&self.operands[1], self.channels());
        let depth = match self.product {
            Product::Conv { .. } => weights.ty.elements() / channels,
            Product::Matrix => weights.shape().iter().rev().nth(1).copied().unwrap_or(1),
        };
        let [lhs, rhs] = [0, 1].map(|side| self.magnitude(builder, side));
        if (0..biases.len()).all(|channel| fits(channel, depth as u64 * lhs * rhs)) {
            return true;
        }
        // Real weights are far smaller than their type allows, but reading them costs more.
        let zero_points = self.by_channel(builder, &self.grids[1].zero_point);
        let Some((weights, zero_points)) = builder.fold(weights).zip(zero_points) else { return false };
        let mut totals = vec![0; channels];
        for (index, weight) in weights.values().enumerate() {
            let channel = if let Product::Matrix = self.product { index % channels } else { index / depth };
            totals[channel] +=
                weight.as_i64().abs_diff(zero_points.get(channel % zero_points.ty().elements()).as_i64());
        }
        totals.into_iter().enumerate().all(|(channel, total)| fits(channel, total * lhs))
    }

    /// How far an element of one operand can be from its zero point.
    fn magnitude(&self, builder: &mut Builder, side: usize) -> u64 {
        let (low, high) = self.operands[side].dtype().range().unwrap_or_default();
        let farthest = |zero: Scalar| low.abs_diff(zero.as_i64()).max(high.abs_diff(zero.as_i64()));
        let zero_points = builder.fold(&self.grids[side].zero_point);
        zero_points.and_then(|all| all.values().map(farthest).max()).unwrap_or(low.abs_diff(high))
    }

    /// The integers of the bias, if they count in `units` already and may be added to the sums.
    fn bias_in(&self, builder: &mut Builder, units: &[f32]) -> Option<Value> {
        let Operand { values, grid: Some(grid) } = self.bias.as_ref()? else { return None };
        let scales = self.scales(builder, &grid.scale)?;
        let counts: Vec<i64> = self.by_channel(builder, values)?.values().map(Scalar::as_i64).collect();
        // A quantiser may compute the bias's scale in f64 and round it differently.
        let agree = |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() <= 4.0 * f32::EPSILON * theirs.abs();
        let same_units = scales.iter().cycle().zip(units.iter().cycle()).take(counts.len()).all(agree);
        let suits = counts.len() == self.channels() && same_units && grid.is_centred(builder);
        (suits && (self.overflow == Overflow::Wraps || self.has_room(builder, &counts))).then(|| values.clone())
    }

    /// A constant bias in other units, if it is a whole number of `units` too and may be added to the sums.
    fn recounted(&self, builder: &mut Builder, bias: &Operand, units: &[f32], step: f32) -> Option<Value> {
        let reals = bias.reals(builder).ok()?;
        let reals = self.by_channel(builder, &reals)?;
        let counts = (0..self.channels()).map(|channel| {
            let (real, unit) =
                (reals.get(channel % reals.ty().elements()).as_f64(), f64::from(units[channel % units.len()]));
            let count = (real / unit).round_ties_even();
            ((count * unit - real).abs() <= BIAS_SLACK * f64::from(step)).then_some(count as i64)
        });
        let counts = counts.collect::<Option<Vec<i64>>>().filter(|counts| self.has_room(builder, counts))?;
        let ty = TensorType::new([counts.len()], DType::I32);
        Some(builder.unnamed_constant(Tensor::from_fn(ty, |channel| Scalar::Int(counts[channel]))))
    }
}
