//! The stages that follow a contraction, on the CPU.

use super::Dense;
use super::window::Reduction;
use crate::LayerBuilder;
use crate::ir::{Address, Arithmetic, Builder, Compute, Index, Value};
use merlin_buffer::generic::Binary;
use merlin_buffer::op::{PoolKind, Stage};
use merlin_buffer::{DType, Multiplier, Scalar};

/// Takes dense `sums` of this shape and type through `stages` into the layer's result.
///
/// A target calls this for the stages that its accelerator cannot compute exactly.
pub fn finish_sums<'a>(
    layer: &mut LayerBuilder<'_, 'a>,
    sums: Address,
    shape: [usize; 4],
    dtype: DType,
    stages: &'a [Stage],
) {
    let sums = Dense { address: sums, shape: shape.to_vec(), dtype };
    // A pool computes its input again for each cell of its window, so what a second one reads is stored.
    let mut pools = (0..stages.len()).filter(|&at| matches!(stages[at], Stage::MaxPool { .. }));
    let (now, later) = stages.split_at(pools.nth(1).unwrap_or(stages.len()));
    let epilogue = Epilogue::new(layer, shape, dtype, now, later.is_empty());
    layer.code.nest(&epilogue.result.shape, |code, at| epilogue.write(code, at, &|code, at| code.read(&sums, at)));
    if !later.is_empty() {
        let Dense { address, shape, .. } = epilogue.result;
        finish_sums(layer, address, std::array::from_fn(|axis| shape[axis]), dtype, later);
    }
}

/// The stages with their operands in place.
pub(super) struct Epilogue<'a> {
    steps: Vec<Step<'a>>,
    dtype: DType,
    result: Dense,
}

struct Step<'a> {
    stage: &'a Stage,
    /// The size of the image that the stage receives.
    image: [usize; 2],
    per_channel: Option<Dense>,
}

type Sum<'a> = &'a dyn Fn(&mut Builder, &[Index]) -> Value;

impl<'a> Epilogue<'a> {
    /// Stages that are not the layer's last write to scratch memory, in the type of the sums.
    pub fn new(
        layer: &mut LayerBuilder<'_, 'a>,
        sums: [usize; 4],
        dtype: DType,
        stages: &'a [Stage],
        are_last: bool,
    ) -> Self {
        let mut image = [sums[1], sums[2]];
        let mut steps = Vec::new();
        for stage in stages {
            let per_channel = match stage {
                Stage::Bias(name) => Some(Dense::operand(layer, name)),
                Stage::Scale(factors) if factors.len() > 1 => {
                    let bytes: Vec<_> = factors.iter().flat_map(|factor| factor.to_le_bytes()).collect();
                    Some(Dense { address: layer.constant("scales", bytes), shape: vec![sums[3]], dtype: DType::F32 })
                }
                Stage::Rescale(rescale) => {
                    let address = multipliers(layer, rescale.multipliers.iter().copied(), rescale.rounds_twice);
                    Some(Dense { address, shape: vec![rescale.multipliers.len()], dtype })
                }
                _ => None,
            };
            steps.push(Step { stage, image, per_channel });
            if let Stage::MaxPool { window, .. } = stage {
                image = window.positions(image).expect("the verifier checked the window");
            }
        }
        let shape = [sums[0], image[0], image[1], sums[3]];
        let result = if are_last { Dense::result(layer).viewed_as(&shape) } else { Dense::sums(layer, shape, dtype) };
        Self { steps, dtype, result }
    }

    /// Computes and stores one element of the result.
    pub fn write(&self, code: &mut Builder, at: &[Index], sum: Sum) {
        let value = self.after(code, &self.steps, at, sum);
        let value = self.narrowed(code, value);
        code.write(&self.result, at, value);
    }

    /// Likewise without a pool, for the sum at a flat position, which is in this channel.
    pub fn write_at(&self, code: &mut Builder, position: &Index, channel: &Index, sum: Value) {
        let value = self.after(code, &self.steps, &[0.into(), 0.into(), 0.into(), channel.clone()], &|_, _| sum);
        let (value, dtype) = (self.narrowed(code, value), self.result.dtype);
        code.write_element(dtype, self.result.address.plus(position * dtype.size()), value);
    }

    fn narrowed(&self, code: &mut Builder, value: Value) -> Value {
        let narrow = self.result.dtype;
        let is_integer = !self.dtype.is_float() && !narrow.is_float();
        if is_integer { code.saturate(narrow, value) } else { code.cast(narrow, value) }
    }

    fn after(&self, code: &mut Builder, steps: &[Step], at: &[Index], sum: Sum) -> Value {
        let Some((step, earlier)) = steps.split_last() else { return sum(code, at) };
        let dtype = self.dtype;
        let input = |code: &mut Builder, at: &[Index]| self.after(code, earlier, at, sum);
        let listed = step.per_channel.as_ref().filter(|_| !matches!(step.stage, Stage::Rescale(_)));
        let per_channel = listed.map(|values| code.read(values, &at[3..]));
        match step.stage {
            Stage::Bias(_) => {
                let (x, bias) = (input(code, at), code.cast(dtype, per_channel.expect("a bias has a tensor")));
                code.binary(Binary::Add, dtype, x, bias)
            }
            Stage::Scale(factors) => {
                let factor = per_channel.unwrap_or_else(|| code.constant(DType::F32, Scalar::Float(factors[0].into())));
                let x = input(code, at);
                let x = code.cast(DType::F32, x);
                let product = code.arithmetic(Arithmetic::Mul, x, factor);
                let scaled = if dtype.is_float() { product } else { code.nearest_i32(product) };
                code.cast(dtype, scaled)
            }
            Stage::Shift(bits) => {
                let x = input(code, at);
                let (rounded, bits) = (add_wide(code, x, 1 << (bits - 1)), code.integer(DType::I64, (*bits).into()));
                let shifted = code.binary(Binary::Shr, DType::I64, rounded, bits);
                code.cast(dtype, shifted)
            }
            Stage::Rescale(_) => {
                let (x, table) = (input(code, at), step.per_channel.as_ref().expect("a rescale has a table"));
                let entry = if table.shape == [1] { 0.into() } else { at[3].clone() };
                let exact = rescaled(code, x, &table.address, &entry);
                let short = code.saturate(DType::I16, exact);
                code.cast(dtype, short)
            }
            Stage::Offset(offset) => {
                let x = input(code, at);
                let shifted = add_wide(code, x, (*offset).into());
                code.saturate(dtype, shifted)
            }
            Stage::Clamp { min, max } => {
                let limits = [(Binary::Max, min), (Binary::Min, max)].into_iter();
                limits.filter_map(|(op, limit)| Some((op, (*limit)?))).fold(input(code, at), |x, (op, limit)| {
                    let limit = code.constant(dtype, limit);
                    code.binary(op, dtype, x, limit)
                })
            }
            Stage::MaxPool { window, pad_value } => {
                Reduction { kind: PoolKind::Max, window, image: step.image, dtype, pad_value: *pad_value }
                    .at(code, at, &input)
            }
        }
    }
}

/// A table for [`rescaled`].
pub fn multipliers(layer: &mut LayerBuilder, each: impl Iterator<Item = Multiplier>, rounds_twice: bool) -> Address {
    let entries = each
        .map(|it| it.terms(rounds_twice))
        .flat_map(|[factor, shift, below, above]| [factor, shift, above, below - above]);
    layer.constant("multipliers", entries.flat_map(i64::to_le_bytes).collect::<Vec<_>>())
}

/// An i32 times one of a table's [`multipliers`], as an i64. It takes no branch.
pub fn rescaled(code: &mut Builder, x: Value, table: &Address, entry: &Index) -> Value {
    let load = |term: usize| code.define(DType::I64, Compute::Load(table.plus((entry * 4 + term) * DType::I64.size())));
    let [factor, shift, addend, if_negative] = [0, 1, 2, 3].map(load);
    let (x, top) = (code.cast(DType::I64, x), code.integer(DType::I64, 63));
    let (product, sign) = (code.arithmetic(Arithmetic::Mul, x, factor), code.binary(Binary::Shr, DType::I64, x, top));
    let lowering = code.arithmetic(Arithmetic::And, sign, if_negative);
    let addend = code.arithmetic(Arithmetic::Add, addend, lowering);
    let rounded = code.arithmetic(Arithmetic::Add, product, addend);
    code.binary(Binary::Shr, DType::I64, rounded, shift)
}

fn add_wide(code: &mut Builder, x: Value, addend: i64) -> Value {
    let (x, addend) = (code.cast(DType::I64, x), code.integer(DType::I64, addend));
    code.arithmetic(Arithmetic::Add, x, addend)
}
