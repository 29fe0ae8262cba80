//! Takes sums through their stages in registers, and stores them.

use super::halves;
use super::rescale::Multipliers;
use super::source::Source;
use crate::isa::{Fixed, Lanes, Operand, Vector, VectorCode};
use merlin_buffer::generic::Comparison;
use merlin_buffer::op::Stage;
use merlin_buffer::{DType, Scalar};
use merlin_codegen::LayerBuilder;
use merlin_codegen::ir::{Compute, Index};

pub(super) struct Epilogue {
    steps: Vec<Step>,
    /// For a result of 8 bits, the last offsets and clamps. They are cheaper on narrowed values.
    ending: Ending,
    pub result: Source,
}

enum Step {
    Bias(Source),
    Scale { factors: Source, per_channel: bool },
    Shift(u32),
    Rescale(Box<Multipliers>),
    Offset(i32),
    AtLeast(Scalar),
    AtMost(Scalar),
}

/// `clamp(x + offset, low, high)`, which is what any run of offsets and clamps comes to.
#[derive(Clone, Copy)]
struct Ending {
    offset: i64,
    low: i64,
    high: i64,
}

impl Ending {
    const NONE: Self = Self { offset: 0, low: i32::MIN as i64, high: i32::MAX as i64 };
    /// With an offset up to this, a value that saturated to 16 bits is still beyond 8.
    const GREATEST_OFFSET: i64 = 1 << 14;

    fn then(self, step: &Step) -> Self {
        let bounded = |bound: &dyn Fn(i64) -> i64| Self { low: bound(self.low), high: bound(self.high), ..self };
        match *step {
            Step::AtLeast(least) => bounded(&|x| x.max(least.as_i64())),
            Step::AtMost(most) => bounded(&|x| x.min(most.as_i64())),
            Step::Offset(offset) => Self {
                offset: self.offset + i64::from(offset),
                ..bounded(&|x| (x as i32).saturating_add(offset).into())
            },
            _ => unreachable!("an ending has only offsets and clamps"),
        }
    }
}

impl Epilogue {
    /// None of `stages` is a pool.
    pub fn new<'a>(layer: &mut LayerBuilder<'_, 'a>, stages: &'a [Stage], result: Source) -> Self {
        let mut steps = Vec::new();
        for stage in stages {
            match stage {
                Stage::Bias(name) => {
                    steps.push(Step::Bias(Source { zvfh: result.zvfh, ..Source::operand(layer, name) }))
                }
                // Even a single scale is data, so that layers which differ only in it share their code.
                Stage::Scale(scales) => {
                    let scale = |channel: usize| Scalar::Float(scales[channel].into());
                    let factors = Source::constant(layer, "scales", DType::F32, scales.len(), scale);
                    steps.push(Step::Scale { factors, per_channel: scales.len() > 1 });
                }
                Stage::Shift(bits) => steps.push(Step::Shift(*bits)),
                Stage::Rescale(rescale) => {
                    let channels = layer.program().type_of(&layer.command.dst).as_matrix().1;
                    let [least, most] = [i16::MIN, i16::MAX].map(|bound| Scalar::Int(bound.into()));
                    let multipliers = Multipliers::new(layer, rescale, channels).into();
                    steps.extend([Step::Rescale(multipliers), Step::AtLeast(least), Step::AtMost(most)]);
                }
                Stage::Offset(offset) => steps.push(Step::Offset(*offset)),
                Stage::Clamp { min, max } => {
                    steps.extend(min.map(Step::AtLeast).into_iter().chain(max.map(Step::AtMost)))
                }
                Stage::MaxPool { .. } => unreachable!("a pool is a pass of its own"),
            }
        }
        let is_costly =
            |step: &Step| matches!(step, Step::Bias(_) | Step::Scale { .. } | Step::Shift(_) | Step::Rescale(_));
        let cheap = steps.iter().rposition(is_costly).map_or(0, |last| last + 1);
        let mut ending = Ending::NONE;
        if result.dtype.size() == 1 {
            let whole = steps[cheap..].iter().fold(ending, Ending::then);
            if whole.offset.abs() <= Ending::GREATEST_OFFSET {
                steps.truncate(cheap);
                ending = whole;
            }
        }
        Self { steps, ending, result }
    }

    /// The biases and scales that have an entry for each channel.
    pub fn tables(&self) -> impl Iterator<Item = &Source> {
        self.steps.iter().filter_map(|step| match step {
            Step::Bias(table) | Step::Scale { factors: table, per_channel: true } => Some(table),
            _ => None,
        })
    }

    /// Finishes the channels from `channel` on of a few pixels, whose results lie at these offsets in bytes.
    pub fn emit(&self, v: &mut Lanes, mut rows: Vec<Vector>, channel: &Index, offsets: &[Index]) {
        let mut last = Vec::new();
        for (number, step) in self.steps.iter().enumerate() {
            let narrows = number + 1 == self.steps.len() && self.result.dtype.size() == 1;
            let ty = rows[0].ty;
            apply(v, step, &mut rows, channel, narrows);
            match step {
                Step::Scale { .. } if narrows => last.push(operation(|v, x| v.convert(x, DType::I16))),
                Step::Scale { .. } => each(v, &mut rows, |v, x| v.convert(x, ty.element)),
                _ => {}
            }
        }
        let held = if last.is_empty() { rows[0].ty.element } else { DType::I16 };
        last.extend(self.narrowing(held));
        // Each row is one operation behind the one before, so the float, integer and memory units work at once.
        for wave in 0..rows.len() + last.len() {
            for (number, row) in rows.iter_mut().enumerate().take(wave + 1).skip(wave.saturating_sub(last.len())) {
                match last.get(wave - number) {
                    Some(operation) => *row = operation(v, *row),
                    None => v.store(self.result.from(channel).plus(&offsets[number]).address, *row),
                }
            }
        }
    }

    /// What takes values of type `held` to the result's type.
    fn narrowing(&self, held: DType) -> Vec<Operation> {
        let (Source { dtype, zvfh, .. }, Ending { offset, low, high }) = (self.result.clone(), self.ending);
        let Some((least, most)) = dtype.range() else {
            return vec![operation(move |v, x| halves::narrow(v, x, dtype, zvfh))];
        };
        if held == dtype {
            return Vec::new();
        }
        let halve = || operation(|v, x| v.clip(x, 0, Fixed::NearestUp));
        let to_unsigned = operation(move |v, x| {
            let positive = v.max(x, 0);
            v.code.reinterpret(positive, if dtype == DType::U8 { DType::U16 } else { DType::U32 })
        });
        let operations = [
            (held.size() > 2 * dtype.size(), halve()),
            (offset != 0, operation(move |v, x| v.saturating_add(x, offset))),
            (least == 0, to_unsigned),
            (true, halve()),
            (low > least, operation(move |v, x| v.max(x, low.min(most)))),
            (high < most, operation(move |v, x| v.min(x, high.max(least)))),
        ];
        operations.into_iter().filter_map(|(is_needed, operation)| is_needed.then_some(operation)).collect()
    }
}

type Operation = Box<dyn Fn(&mut Lanes, Vector) -> Vector>;

fn operation(body: impl Fn(&mut Lanes, Vector) -> Vector + 'static) -> Operation {
    Box::new(body)
}

/// A scale leaves floats. With `narrows`, a shift leaves integers saturated to 16 bits.
fn apply(v: &mut Lanes, step: &Step, rows: &mut [Vector], channel: &Index, narrows: bool) {
    let ty = rows[0].ty;
    match *step {
        Step::Bias(ref bias) => {
            let bias = bias.from(channel).read(v, ty);
            each(v, rows, |v, x| v.add(x, bias));
        }
        Step::Scale { ref factors, per_channel } => {
            let factor: Operand = match per_channel {
                true => factors.from(channel).load(v, ty).into(),
                false => v.code.define(DType::F32, Compute::Load(factors.address.clone())).into(),
            };
            each(v, rows, |v, x| v.convert(x, DType::F32));
            each(v, rows, |v, x| v.mul(x, factor.clone()));
        }
        // Half of 2^32 or more, added to any i32, is less than the whole.
        Step::Shift(32..) => each(v, rows, |v, _| v.splat(ty, 0)),
        Step::Shift(bits) if narrows => each(v, rows, |v, x| v.clip(x, bits as i32, Fixed::NearestUp)),
        Step::Shift(bits) => each(v, rows, |v, x| v.rounding_shr(x, bits as i32, Fixed::NearestUp)),
        Step::Rescale(ref multipliers) => multipliers.apply(v, rows, channel),
        Step::Offset(offset) => each(v, rows, |v, x| v.saturating_add(x, offset)),
        Step::AtLeast(bound) if ty.element.is_float() => each(v, rows, |v, x| replace(v, x, Comparison::Le, bound)),
        Step::AtMost(bound) if ty.element.is_float() => each(v, rows, |v, x| replace(v, x, Comparison::Ge, bound)),
        Step::AtLeast(bound) => each(v, rows, |v, x| v.max(x, bound)),
        Step::AtMost(bound) => each(v, rows, |v, x| v.min(x, bound)),
    }
}

/// Clamps floats. `vfmax` and `vfmin` would drop a NaN, which the reference keeps.
fn replace(v: &mut Lanes, x: Vector, beyond: Comparison, bound: Scalar) -> Vector {
    let bound = bound.cast(DType::F32);
    let is_beyond = v.compare(beyond, x, bound);
    v.select(is_beyond, bound, x)
}

/// One operation on every row before the next on any, so that none waits for its operand.
fn each(v: &mut Lanes, rows: &mut [Vector], operation: impl Fn(&mut Lanes, Vector) -> Vector) {
    for row in rows {
        *row = operation(v, *row);
    }
}
