//! A tensor's grid, fused activations, and the roundings that TFLite's integer kernels share.

use super::call::{Call, Held};
use super::schema::Tensor;
use crate::builder::{Builder, Result, Term, Value};
use crate::onnx::{Grid, Operand};
use merlin_buffer::generic::{Binary, Comparison};
use merlin_buffer::op::Stage;
use merlin_buffer::{DType, Multiplier, Scalar, TensorType};

/// The limits of a fused activation.
pub type Bounds = [Option<f32>; 2];

/// A grid with one scale and one zero point.
#[derive(Clone, Copy, PartialEq)]
pub struct Steps {
    pub scale: f32,
    pub zero: i32,
    pub dtype: DType,
}

impl Tensor {
    pub fn is_quantised(&self) -> bool {
        !self.scales.is_empty() && self.dtype().is_ok_and(|dtype| !dtype.is_float() && dtype != DType::I1)
    }

    /// The grid of each channel, or of all.
    pub fn all_steps(&self) -> Result<Vec<Steps>> {
        let dtype = self.dtype()?;
        let (least, most) = dtype.range().unwrap_or_default();
        let steps = |(at, &scale): (usize, &f32)| {
            let zero = self.zero_points.get(at).or(self.zero_points.first()).copied().unwrap_or(0);
            let zero = i32::try_from(zero)
                .ok()
                .filter(|_| (least..=most).contains(&zero) && scale >= 0.0 && scale.is_finite());
            zero.map(|zero| Steps { scale, zero, dtype })
        };
        let all = self.scales.iter().enumerate().map(steps).collect::<Option<_>>().filter(|_| self.is_quantised());
        all.ok_or_else(|| format!("'{}' must be integers with a valid scale and zero point", self.name))
    }

    pub fn steps(&self) -> Result<Steps> {
        match self.all_steps()?[..] {
            [steps] if steps.scale > 0.0 => Ok(steps),
            _ => Err(format!("'{}' must have one positive scale", self.name)),
        }
    }

    /// Shaped to broadcast over a value of this type.
    pub fn grid(&self, builder: &mut Builder, ty: &TensorType) -> Result<Option<Grid>> {
        if !self.is_quantised() {
            return Ok(None);
        }
        let (all, axis) = (self.all_steps()?, usize::try_from(self.axis).unwrap_or(usize::MAX));
        // Converters leave the axis of the weights on their bias.
        let axis = if ty.shape.len() == 1 { 0 } else { axis };
        let shape = match all.len() {
            1 => Vec::new(),
            count if ty.shape.get(axis) == Some(&count) => [vec![count], vec![1; ty.shape.len() - axis - 1]].concat(),
            count => return Err(format!("the {count} scales of '{}' do not fit {ty}", self.name)),
        };
        let mut constant = |dtype, value: fn(Steps) -> Scalar| {
            builder.unnamed_constant(merlin_buffer::Tensor::from_fn(TensorType::new(&shape[..], dtype), |at| {
                value(all[at])
            }))
        };
        let scale = constant(DType::F32, |it| Scalar::Float(it.scale.into()));
        Ok(Some(Grid { scale, zero_point: constant(ty.dtype, |it| Scalar::Int(it.zero.into())) }))
    }
}

impl Steps {
    pub fn limits(self, bounds: Bounds) -> [i64; 2] {
        let (least, most) = self.dtype.range().unwrap_or_default();
        let on_grid =
            |bound: f32| ((bound / self.scale).round() as i64).saturating_add(self.zero.into()).clamp(least, most);
        [bounds[0].map_or(least, on_grid), bounds[1].map_or(most, on_grid)]
    }

    /// What follows a rescale.
    pub fn stages(self, bounds: Bounds) -> impl Iterator<Item = Stage> {
        let (limits, widest) = (self.limits(bounds), self.limits([None; 2]));
        let [min, max] = [0, 1].map(|end| (limits[end] != widest[end]).then_some(Scalar::Int(limits[end])));
        (self.zero != 0)
            .then_some(Stage::Offset(self.zero))
            .into_iter()
            .chain(min.or(max).map(|_| Stage::Clamp { min, max }))
    }

    /// How many steps a stored integer is from the zero point.
    pub fn centred(self, x: Term) -> Term {
        x.cast(DType::I32) - f64::from(self.zero)
    }

    /// The stored integer that is so many steps from the zero point.
    pub fn stored(self, steps: Term, bounds: Bounds) -> Term {
        let [least, most] = self.limits(bounds).map(|limit| limit as f64);
        (steps + f64::from(self.zero)).max(least).min(most).cast(self.dtype)
    }
}

/// Any greater than the greatest would saturate the same results.
pub fn multiplier(real: f64) -> Multiplier {
    Multiplier::nearest(real.min(i16::MAX.into())).expect("scales are not negative")
}

/// A multiplier near `real` whose one rounding gives what `ideal` does, for all results that a byte can show.
pub fn matching(real: f64, ideal: impl Fn(i64) -> i64) -> Option<Multiplier> {
    let nearest = Multiplier::nearest(real)?;
    let thresholds = (-255..=256).map(|level| ((f64::from(level) - 0.5) / real) as i32);
    let sums = thresholds.flat_map(|sum| [-1, 0, 1].map(|step| sum.saturating_add(step)));
    let agrees = |it: &Multiplier| {
        sums.clone().all(|sum| i64::from(it.apply(sum, false)).clamp(-256, 256) == ideal(sum.into()).clamp(-256, 256))
    };
    let near = [0, 1, -1].map(|step| Multiplier { factor: nearest.factor.saturating_add(step), ..nearest });
    near.into_iter().filter(|it| it.is_valid()).find(agrees)
}

/// A float that truncates to the nearest integer, with ties away from zero.
pub fn away(x: Term) -> Term {
    let half = if x.dtype() == DType::F32 { 0.5f32.next_down().into() } else { 0.5f64.next_down() };
    x + x.is(Comparison::Lt, 0.0).select(x.number(-half), half)
}

pub fn clamped(x: Term, [min, max]: Bounds) -> Term {
    let x = min.map_or(x, |min| x.max(f64::from(min)));
    max.map_or(x, |max| x.min(f64::from(max)))
}

impl Call<'_, '_> {
    /// The fused activation in this slot of the options.
    pub fn bounds(&self, slot: usize) -> Result<Bounds> {
        match self.options.get::<i8>(slot)? {
            0 => Ok([None, None]),
            1 => Ok([Some(0.0), None]),
            2 => Ok([Some(-1.0), Some(1.0)]),
            3 => Ok([Some(0.0), Some(6.0)]),
            other => Err(format!("the fused activation number {other} is not supported")),
        }
    }

    /// Real results within `bounds`, on the output's grid if it has one.
    pub fn finish(&mut self, reals: Value, bounds: Bounds) -> Result<Value> {
        if !self.output.is_quantised() {
            return if bounds == [None; 2] {
                Ok(reals)
            } else {
                self.builder.formula([&reals], |[x]| clamped(x, bounds))
            };
        }
        let output = self.output.steps()?;
        self.builder.formula([&reals], |[x]| {
            let steps = away(x.cast(DType::F32) / f64::from(output.scale)).cast(DType::I32);
            output.stored(steps.cast(DType::I64), bounds)
        })
    }

    /// An input on the output's grid, within `bounds`. Its negative part is multiplied by `slope`.
    pub fn moved(&mut self, index: usize, bounds: Bounds, slope: Option<f32>) -> Result<Value> {
        let Held { value, tensor } = self.held(index)?;
        if !tensor.is_quantised() || !self.output.is_quantised() {
            let reals = self.reals(index)?;
            let leaky = |slope: f32| {
                self.builder.formula([&reals], |[x]| x.is(Comparison::Gt, 0.0).select(x, x * f64::from(slope)))
            };
            let reals = slope.map(leaky).transpose()?.unwrap_or(reals);
            return self.finish(reals, bounds);
        }
        let (input, output) = (tensor.steps()?, self.output.steps()?);
        if (input, bounds, slope) == (output, [None; 2], None) {
            return Ok(value);
        }
        let above = multiplier(f64::from(input.scale) / f64::from(output.scale));
        let below = slope.map(|slope| multiplier((input.scale * slope.abs() / output.scale).into()));
        self.builder.formula([&value], |[x]| {
            let x = input.centred(x);
            let turned = if slope < Some(0.0) { -x } else { x };
            let steps = below.map_or(x.rescaled(above), |below| {
                x.is(Comparison::Lt, 0.0).select(turned.rescaled(below), x.rescaled(above))
            });
            output.stored(steps, bounds)
        })
    }
}

/// Floats as i8, with a grid for each position along the first `kept` axes that spans its values and 0.
pub fn fitted(builder: &mut Builder, reals: &Value, kept: usize, is_symmetric: bool) -> Result<Operand> {
    let (axes, zero) = (Vec::from_iter(kept..reals.rank()), (DType::F32, Scalar::Float(0.0)));
    let [least, most] =
        [Binary::Min, Binary::Max].map(|op| builder.reduce([reals], &axes, zero, |so_far, [x]| so_far.binary(op, x)));
    let (least, most) = (least?, most?);
    let scale = builder.formula([&least, &most], |[least, most]| {
        let scale = match is_symmetric {
            true => most.max(-least) / 127.0,
            false => ((most.cast(DType::F64) - least.cast(DType::F64)) / 255.0).cast(DType::F32),
        };
        least.is(Comparison::Ne, most).select(scale, 1.0)
    })?;
    let zero_point = builder.formula([&least, &scale], |[least, scale]| {
        if is_symmetric { least.number(0.0) } else { away(-least / scale - 128.0) }.cast(DType::I8)
    })?;
    let inverse = builder.formula([&scale], |[scale]| scale.recip())?;
    let values = builder.formula([reals, &inverse, &zero_point], |[x, inverse, zero]| {
        away(x * inverse + zero.cast(DType::F32)).cast(DType::I8)
    })?;
    Operand::on_grid(values, Grid { scale, zero_point })
}
