//! `Resize`, one axis at a time, through tables of source positions and weights.

use super::indexing::{look_up, positions};
use super::layout::tabulated;
use super::{Node, byte_upsampling};
use crate::builder::{Builder, Result, Value, check_size, check_table};
use crate::onnx::node::{axes_of, shape_of};
use merlin_buffer::generic::{Affine, Binary, Body, Comparison, Expr, Generic, Unary};
use merlin_buffer::{DType, Op, Scalar, Tensor, TensorType};

pub const ATTRIBUTES: &[&str] = &[
    "antialias",
    "axes",
    "coordinate_transformation_mode",
    "cubic_coeff_a",
    "exclude_outside",
    "extrapolation_value",
    "keep_aspect_ratio_policy",
    "mode",
    "nearest_mode",
];

/// An axis that changes. Coordinates are computed in f32, so that ties fall as they do in onnxruntime.
struct Stretch {
    axis: usize,
    from: usize,
    to: usize,
    scale: f32,
    /// The part of the input that is wanted, as fractions of its length.
    region: [f32; 2],
}

/// The position in the input of a position in the output.
type Rule = fn(&Stretch, f32) -> f32;

/// A filter with no more taps is written out as a map, which can then merge with its neighbours and take their layout.
const FEW_TAPS: usize = 4;

struct Filter {
    /// The coefficient of a cubic filter; `None` for a linear one.
    cubic: Option<f64>,
    antialias: bool,
    exclude_outside: bool,
}

pub fn resize(node: &mut Node) -> Result<Value> {
    let input = node.input(0)?;
    let usual = if node.scope.opset < 11 { "asymmetric" } else { "half_pixel" };
    let rule_name = node.string("coordinate_transformation_mode")?.unwrap_or_else(|| usual.into());
    let rule = rule(&rule_name).ok_or_else(|| unknown("coordinate_transformation_mode", &rule_name))?;
    let crops = rule_name == "tf_crop_and_resize";
    let mut stretches = stretches(node, &input, crops)?;
    let mut shape = input.shape().to_vec();
    stretches.iter().for_each(|stretch| shape[stretch.axis] = stretch.to);
    check_size(&TensorType::new(shape.clone(), input.dtype()))?;
    stretches.retain(|stretch| (stretch.to, stretch.scale, stretch.region) != (stretch.from, 1.0, [0.0, 1.0]));
    // Shrinking first keeps every intermediate result within the larger of the input and the output.
    stretches.sort_by_key(|stretch| stretch.to > stretch.from);

    let mut value = match node.string("mode")?.as_deref() {
        None | Some("nearest") => nearest(node, &input, &shape, &stretches, rule)?,
        Some(mode @ ("linear" | "bilinear" | "cubic")) => {
            let cubic = (mode == "cubic").then_some(node.float("cubic_coeff_a", -0.75)?.into());
            let filter =
                Filter { cubic, antialias: node.flag("antialias")?, exclude_outside: node.flag("exclude_outside")? };
            let in_bytes = factors(&stretches, &input).filter(|_| cubic.is_none());
            match in_bytes.map(|factors| byte_upsampling::bilinear(node, factors, &rule_name)).transpose()?.flatten() {
                Some(value) => value,
                None => filter.apply(node.builder(), &input, &stretches, rule)?,
            }
        }
        Some(other) => return Err(unknown("mode", other)),
    };
    if crops {
        let fill = Scalar::Float(node.float("extrapolation_value", 0.0)?.into());
        for stretch in &stretches {
            value = extrapolate(node.builder(), &value, stretch, rule, fill)?;
        }
    }
    Ok(value)
}

/// The whole numbers by which an image's rows and columns grow, if nothing else changes.
fn factors(stretches: &[Stretch], input: &Value) -> Option<[usize; 2]> {
    let mut factors = [1; 2];
    for stretch in stretches {
        let is_whole = stretch.scale.fract() == 0.0 && stretch.from.checked_mul(stretch.scale as usize)? == stretch.to;
        *factors.get_mut(stretch.axis.checked_sub(2)?).filter(|_| is_whole)? = stretch.scale as usize;
    }
    (input.rank() == 4).then_some(factors)
}

fn rule(name: &str) -> Option<Rule> {
    fn half_pixel(stretch: &Stretch, x: f32) -> f32 {
        (x + 0.5) / stretch.scale - 0.5
    }
    fn along_corners(stretch: &Stretch, x: f32) -> f32 {
        x * (stretch.from - 1) as f32 / (stretch.to - 1) as f32
    }
    Some(match name {
        "half_pixel" => half_pixel,
        "half_pixel_symmetric" => |stretch, x| {
            let from = stretch.from as f32;
            let offset = from / 2.0 * (1.0 - stretch.to as f32 / (from * stretch.scale));
            (f64::from(offset) + (f64::from(x) + 0.5) / f64::from(stretch.scale) - 0.5) as f32
        },
        "pytorch_half_pixel" => |stretch, x| if stretch.to > 1 { half_pixel(stretch, x) } else { 0.0 },
        "align_corners" => |stretch, x| if stretch.to > 1 { along_corners(stretch, x) } else { 0.0 },
        "asymmetric" => |stretch, x| x / stretch.scale,
        "tf_half_pixel_for_nn" => |stretch, x| (x + 0.5) / stretch.scale,
        "tf_crop_and_resize" => |stretch, x| {
            let ([start, end], last) = (stretch.region, (stretch.from - 1) as f32);
            match stretch.to {
                1 => 0.5 * (start + end) * last,
                to => start * last + x * (end - start) * last / (to - 1) as f32,
            }
        },
        _ => return None,
    })
}

fn stretches(node: &mut Node, input: &Value, crops: bool) -> Result<Vec<Stretch>> {
    let rank = input.rank();
    let axes = axes_of(&node.ints("axes")?.unwrap_or_else(|| (0..rank as i64).collect()), rank)?;
    let from: Vec<usize> = axes.iter().map(|&axis| input.shape()[axis]).collect();
    let count = axes.len();
    let region = if crops { constant_floats(node, 1)? } else { Vec::new() };
    if !region.is_empty() && region.len() != 2 * count {
        return Err(format!("the region {region:?} does not fit {count} axes"));
    }
    let (mut scales, mut sizes) = (constant_floats(node, 2)?, node.optional_ints(3)?.unwrap_or_default());
    if (sizes.len(), scales.len()) == (0, count) && scales.iter().all(|&scale| scale > 0.0) {
        sizes = from.iter().zip(&scales).map(|(&from, scale)| (from as f32 * scale) as i64).collect();
    } else if (sizes.len(), scales.len()) == (count, 0) {
        scales = from.iter().zip(&sizes).map(|(&from, &to)| to as f32 / from as f32).collect();
        let common = match node.string("keep_aspect_ratio_policy")?.as_deref() {
            None | Some("stretch") => None,
            Some("not_larger") => scales.iter().copied().reduce(f32::min),
            Some("not_smaller") => scales.iter().copied().reduce(f32::max),
            Some(other) => return Err(unknown("keep_aspect_ratio_policy", other)),
        };
        if let Some(scale) = common {
            scales.fill(scale);
            sizes = from.iter().map(|&from| (from as f32 * scale).round() as i64).collect();
        }
    } else {
        return Err(format!("it needs {count} positive scales or {count} sizes, not {scales:?} and {sizes:?}"));
    }
    let sizes = shape_of(&sizes)?;
    let stretch = |index: usize| {
        let region = if region.is_empty() { [0.0, 1.0] } else { [region[index], region[index + count]] };
        Stretch { axis: axes[index], from: from[index], to: sizes[index], scale: scales[index], region }
    };
    Ok((0..count).map(stretch).collect())
}

fn constant_floats(node: &mut Node, index: usize) -> Result<Vec<f32>> {
    let constant = node.input_name(index).map(|_| node.constant_input(index)).transpose()?;
    Ok(constant.iter().flat_map(Tensor::values).map(|value| value.as_f64() as f32).collect())
}

fn nearest(node: &mut Node, input: &Value, shape: &[usize], stretches: &[Stretch], rule: Rule) -> Result<Value> {
    let round: fn(f32) -> f32 = match node.string("nearest_mode")?.as_deref() {
        None | Some("round_prefer_floor") => |x| if is_tie(x) { x.floor() } else { x.round() },
        Some("round_prefer_ceil") => |x| if is_tie(x) { x.ceil() } else { x.round() },
        Some("floor") => f32::floor,
        Some("ceil") => f32::ceil,
        Some(other) => return Err(unknown("nearest_mode", other)),
    };
    let mut body = Body::default();
    let mut at = positions(&mut body, 0..shape.len());
    for stretch in stretches {
        // Before opset 11 this was left open, and these are onnxruntime's ways.
        let round = if node.scope.opset >= 11 {
            round
        } else if stretch.scale < 1.0 {
            f32::ceil
        } else {
            f32::floor
        };
        let index = |x: usize| (round(rule(stretch, x as f32)) as i64).clamp(0, stretch.from as i64 - 1);
        at[stretch.axis] = tabulated(node.builder(), &mut body, stretch.axis, stretch.to, index)?;
    }
    look_up(node, input, shape, body, at)
}

/// Whether a coordinate lies half way between two pixels, but for f32's rounding. The margin is onnxruntime's.
fn is_tie(x: f32) -> bool {
    (x - x.floor() - 0.5).abs() <= 1e-6
}

impl Filter {
    fn apply(&self, builder: &mut Builder, input: &Value, stretches: &[Stretch], rule: Rule) -> Result<Value> {
        let dtype = input.dtype();
        let mut value = builder.cast(input, if dtype == DType::F64 { dtype } else { DType::F32 })?;
        for stretch in stretches {
            value = self.along(builder, &value, stretch, rule)?;
        }
        if !dtype.is_float() {
            value = builder.formula([&value], |[x]| x.unary(Unary::RoundEven))?;
        }
        builder.cast(&value, dtype)
    }

    /// Each element is a weighted sum of neighbouring ones. Those beyond an edge repeat it, as a lookup does.
    fn along(&self, builder: &mut Builder, input: &Value, stretch: &Stretch, rule: Rule) -> Result<Value> {
        let (dtype, rank, axis) = (input.dtype(), input.rank(), stretch.axis);
        let squeeze = if self.antialias { f64::from(stretch.scale).min(1.0) } else { 1.0 };
        let reach = (if self.cubic.is_some() { 2.0 } else { 1.0 } / squeeze).ceil() as usize;
        let taps = reach.saturating_mul(2);
        let table = TensorType::new([stretch.to, taps], dtype);
        check_table(&table)?;
        let centre = |x: usize| f64::from(rule(stretch, x as f32)).clamp(-1.0, stretch.from as f64);
        let first = |x: usize| centre(x).floor() as i64 + 1 - reach as i64;
        let weight = |x: usize, tap: usize| match first(x) + tap as i64 {
            index if self.exclude_outside && !(0..stretch.from as i64).contains(&index) => 0.0,
            index => self.weight((index as f64 - centre(x)).abs() * squeeze),
        };
        let totals: Vec<f64> = (0..stretch.to).map(|x| (0..taps).map(|tap| weight(x, tap)).sum()).collect();
        let weights = Tensor::from_fn(table, |at| Scalar::Float(weight(at / taps, at % taps) / totals[at / taps]));

        let weights = builder.unnamed_constant(weights).name;

        let mut ty = input.ty.clone();
        ty.shape[axis] = stretch.to;
        let mut body = Body::default();
        let mut at = positions(&mut body, 0..rank);
        let mut term = |body: &mut Body, position, tap| {
            at[axis] = position;
            let element = body.push(dtype, Expr::Lookup { tensor: input.name.clone(), at: at.clone() });
            let weight = body.read(dtype, &weights, vec![Affine::of_loop(axis), tap]);
            body.binary(Binary::Mul, element, weight)
        };
        if taps <= FEW_TAPS {
            let mut sum = body.constant(dtype, Scalar::Float(0.0));
            for tap in 0..taps as i64 {
                let position = tabulated(builder, &mut body, axis, stretch.to, |x| first(x) + tap)?;
                let term = term(&mut body, position, Affine::constant(tap));
                sum = if tap == 0 { term } else { body.binary(Binary::Add, sum, term) };
            }
            return builder.generate(&ty.shape, body.pruned(&[sum]));
        }
        let first = tabulated(builder, &mut body, axis, stretch.to, first)?;
        let (first, tap) = (body.cast(DType::I64, first), body.push(DType::I64, Expr::Index(rank)));
        let position = body.binary(Binary::Add, first, tap);
        let (term, so_far) = (term(&mut body, position, Affine::of_loop(rank)), body.push(dtype, Expr::Accumulator(0)));
        let (sum, mut init) = (body.binary(Binary::Add, so_far, term), Body::default());
        let zero = init.constant(dtype, Scalar::Float(0.0));
        builder
            .push(Op::Generic(Generic { reduce: vec![taps], init: init.yielding(zero), body: body.yielding(sum) }), ty)
    }

    /// A triangle, or Keys' cubic.
    fn weight(&self, distance: f64) -> f64 {
        match self.cubic {
            None => (1.0 - distance).max(0.0),
            Some(a) if distance <= 1.0 => ((a + 2.0) * distance - (a + 3.0)) * distance * distance + 1.0,
            Some(a) if distance < 2.0 => a * (((distance - 5.0) * distance + 8.0) * distance - 4.0),
            Some(_) => 0.0,
        }
    }
}

/// Puts `fill` wherever the region leaves the input.
fn extrapolate(builder: &mut Builder, value: &Value, stretch: &Stretch, rule: Rule, fill: Scalar) -> Result<Value> {
    let dtype = value.dtype();
    let is_inside = |x: usize| (0.0..=(stretch.from - 1) as f32).contains(&rule(stretch, x as f32)).into();
    let mut body = Body::default();
    let flag = tabulated(builder, &mut body, stretch.axis, stretch.to, is_inside)?;
    let zero = body.constant(DType::I32, Scalar::Int(0));
    let is_inside = body.compare(Comparison::Ne, flag, zero);
    let (element, fill) =
        (body.read(dtype, &value.name, Affine::identity(value.rank())), body.constant(dtype, fill.cast(dtype)));
    let element = body.select(is_inside, element, fill);
    builder.generate(value.shape(), body.yielding(element))
}

fn unknown(attribute: &str, value: &str) -> String {
    format!("attribute '{attribute}' has the unknown value '{value}'")
}
