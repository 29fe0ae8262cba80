//! Rewrites operands with zero points, or of type u8, as the plain int8 that the array multiplies.
//!
//! `sum (x - zx)(w - zw)` is `sum x w'` with `w' = w - zw`, plus a bias of `-zx sum w'`. A `w'` that
//! needs nine bits is split into int8 terms. Known weights are rewritten by the compiler. Others stay as they are
//! if they are int8 with one zero point, which is then a term of its own; the CPU rewrites the rest.

use crate::problem::WeightStrides;
use crate::rounding::Reach;
use merlin_buffer::{DType, Scalar, Tensor, TensorType, Verified};
use merlin_codegen::ir::{Address, Arithmetic, Builder, Compute, Index, Value};
use merlin_codegen::{Contraction, Decline, KnownWeights, LayerBuilder};

/// Enough for any 8-bit weight less any 8-bit zero point.
const MOST_TERMS: i64 = 3;

/// A contraction's operands as the array will see them.
pub struct Operands<'a> {
    pub op: Contraction<'a>,
    program: &'a Verified,
    bias: Option<&'a str>,
    /// What the int8 input holds where the real one is zero.
    pub input_zero: i8,
    pub terms: usize,
}

impl<'a> Operands<'a> {
    pub fn new(program: &'a Verified, op: Contraction<'a>, bias: Option<&'a str>) -> Result<Self, Decline> {
        let too_wide = || Decline::cannot("a zero point does not fit its 8-bit operand");
        let shift = if program.type_of(op.input).dtype == DType::U8 { 128 } else { 0 };
        let input_zero = i8::try_from(i64::from(op.zero_points.lhs) - shift).map_err(|_| too_wide())?;
        let mut operands = Self { op, program, bias, input_zero, terms: 1 };
        let (low, high) = operands.weight_range();
        let terms = (1..=MOST_TERMS).find(|terms| -128 * terms <= low && high <= 127 * terms);
        operands.terms = terms.ok_or_else(too_wide)? as usize;
        if let Some(zero) = operands.zero_of_unchanged_weights() {
            operands.terms = 1 + negated(zero).len();
        }
        Ok(operands)
    }

    pub fn known_weights(&self) -> Option<KnownWeights> {
        self.op.known_weights(self.program)
    }

    /// Whether the weights and any bias are constants.
    pub fn are_known(&self) -> bool {
        self.bias.into_iter().chain([self.op.weights]).all(|name| self.program.constant(name).is_some())
    }

    /// The zero point of weights that arrive with the inputs, if the array can take them as they are.
    pub fn zero_of_unchanged_weights(&self) -> Option<i8> {
        let (zeros, name) = (&self.op.zero_points, self.op.weights);
        let is_signed = self.program.type_of(name).dtype == DType::I8 && self.program.constant(name).is_none();
        let is_uniform = zeros.rhs.iter().all(|&zero| zero == zeros.of_channel(0));
        zeros.of_channel(0).try_into().ok().filter(|_| is_signed && is_uniform)
    }

    /// The bounds of each filter's sums with their bias, unless that arrives with the inputs or they may wrap.
    pub fn reaches(&self) -> Option<Vec<Reach>> {
        let (op, filters) = (&self.op, self.op.all_filters());
        let [low, high] = [i8::MIN, i8::MAX].map(|input| i64::from(input) - i64::from(self.input_zero));
        let products =
            |weight: i64| if weight < 0 { (weight * high, weight * low) } else { (weight * low, weight * high) };
        let mut reaches = vec![(0, 0); filters];
        if let Some(weights) = self.known_weights() {
            for (weight, filter) in weights.centred().zip((0..filters).cycle()) {
                let ((least, most), reach) = (products(weight), &mut reaches[filter]);
                *reach = (reach.0 + least, reach.1 + most);
            }
        } else {
            let (a, b) = self.weight_range();
            let ((a, b), (c, d), depth) = (products(a), products(b), op.depth() as i64);
            reaches.fill((a.min(c) * depth, b.max(d) * depth));
        }
        let biased = reaches.into_iter().zip(self.constant_bias(&[])?.values().map(Scalar::as_i64).collect::<Vec<_>>());
        let fits = |reach: &Reach| i32::try_from(reach.0).and(i32::try_from(reach.1)).is_ok();
        biased.map(|((least, most), bias)| Some((least + bias, most + bias)).filter(fits)).collect()
    }

    /// Whether the weights in memory are already plain int8.
    pub fn weights_are_plain(&self) -> bool {
        self.program.type_of(self.op.weights).dtype == DType::I8
            && self.op.zero_points.rhs.iter().all(|&zero| zero == 0)
    }

    fn weight_range(&self) -> (i64, i64) {
        let widen = |(low, high): (i64, i64), value: i64| (low.min(value), high.max(value));
        if let Some(weights) = self.known_weights().filter(|_| !self.weights_are_plain()) {
            return weights.centred().fold((0, 0), widen);
        }
        let (least, most) = self.program.type_of(self.op.weights).dtype.range().unwrap_or_default();
        let zeros = (0..self.op.all_filters()).map(|filter| i64::from(self.op.zero_points.of_channel(filter)));
        zeros.flat_map(|zero| [least - zero, most - zero]).fold((0, 0), widen)
    }

    /// The layout of the terms, whether known or made by [`runtime_terms`](Self::runtime_terms).
    pub fn weight_strides(&self) -> WeightStrides {
        let (op, row) = (&self.op, self.op.all_filters());
        let instance = if op.batched_weights { op.depth() * row } else { op.filters };
        let term = self.program.type_of(op.weights).elements();
        WeightStrides::dense(instance, term, op.window.size[1], op.channels, row)
    }

    pub fn has_bias(&self) -> bool {
        self.bias.is_some() || self.input_zero != 0
    }

    pub fn input(&self, layer: &mut LayerBuilder<'_, 'a>) -> Address {
        let (input, ty) = (layer.operand(self.op.input), self.program.type_of(self.op.input));
        if ty.dtype == DType::I8 {
            return input;
        }
        let signed = layer.scratch("signed", ty.bytes());
        layer.code.repeat("i", ty.bytes(), |code, i| {
            let (byte, top_bit) = (code.define(DType::U8, Compute::Load(input.plus(&i))), code.integer(DType::U8, 128));
            let flipped = code.arithmetic(Arithmetic::Xor, byte, top_bit);
            code.store(signed.plus(i), flipped);
        });
        signed
    }

    /// Weights that arrive with the inputs, as int8 terms.
    pub fn runtime_terms(&self, layer: &mut LayerBuilder<'_, 'a>) -> Address {
        if self.zero_of_unchanged_weights().is_some() {
            return layer.operand(self.op.weights);
        }
        let (weights, strides) = (RuntimeWeights::new(layer, &self.op), self.weight_strides());
        let terms = layer.scratch("terms", self.terms * strides.term);
        layer.code.nest(&[strides.term / strides.channel, strides.channel], |code, at| {
            let mut rest = weights.centred(code, &at[0], &at[1]);
            for term in 0..self.terms {
                let part = code.saturate(DType::I8, rest);
                code.store(terms.plus(&at[0] * strides.channel + &at[1] + term * strides.term), part);
                let part = code.cast(DType::I32, part);
                rest = code.arithmetic(Arithmetic::Sub, rest, part);
            }
        });
        terms
    }

    /// The i32 seeds of the sums, `[sets, filters]`, with `shifts` and the input's zero point folded in. Only a constant
    /// bias can have shifts.
    pub fn seeds(&self, layer: &mut LayerBuilder<'_, 'a>, shifts: &[i32]) -> Address {
        let given = match (self.known_seeds(shifts), self.constant_bias(shifts)) {
            (Some(seeds), _) => return layer.constant("bias", seeds),
            (None, Some(bias)) => (layer.constant("bias", bias.bytes().clone()), DType::I32),
            (None, None) => {
                let name = self.bias.expect("no bias is a constant one");
                (layer.operand(name), self.program.type_of(name).dtype)
            }
        };
        let is_ready = given.1 == DType::I32 && self.input_zero == 0 && self.op.weight_sets() == 1;
        if is_ready { given.0 } else { self.runtime_seeds(layer, given) }
    }

    pub fn known_seeds(&self, shifts: &[i32]) -> Option<Vec<u8>> {
        self.op.starting_sums(self.program, Some(&self.constant_bias(shifts)?), self.input_zero.into())
    }

    /// The bias or zeros, plus one shift for all filters or for each. `None` if it arrives with the inputs.
    pub fn constant_bias(&self, shifts: &[i32]) -> Option<Tensor> {
        let bias = self.bias.map_or(Some(None), |name| self.program.constant(name).map(Some))?;
        Some(Tensor::from_fn(TensorType::new([self.op.all_filters()], DType::I32), |filter| {
            let bias = bias.map_or(0, |bias| bias.get(filter).as_i64() as i32);
            Scalar::Int(bias.wrapping_add(shifts.get(filter).or(shifts.first()).copied().unwrap_or(0)).into())
        }))
    }

    fn runtime_seeds(&self, layer: &mut LayerBuilder<'_, 'a>, (given, dtype): (Address, DType)) -> Address {
        let (filters, depth) = (self.op.all_filters(), self.op.depth());
        let weights = (self.input_zero != 0).then(|| RuntimeWeights::new(layer, &self.op));
        let bias = layer.scratch("bias", self.op.weight_sets() * filters * 4);
        layer.code.nest(&[self.op.weight_sets(), filters], |code, at| {
            let start = load_i32(code, &given, &at[1], dtype);
            let seed = code.variable(start);
            if let Some(weights) = &weights {
                code.repeat("row", depth, |code, row| {
                    let weight = weights.centred(code, &(&at[0] * depth + row), &at[1]);
                    let zero = code.integer(DType::I32, self.input_zero.into());
                    let product = code.arithmetic(Arithmetic::Mul, weight, zero);
                    let next = code.arithmetic(Arithmetic::Sub, seed, product);
                    code.assign(seed, next);
                });
            }
            code.store(bias.plus((&at[0] * filters + &at[1]) * 4), seed);
        });
        bias
    }
}

/// The int8 terms that add up to minus a zero point.
pub fn negated(zero: i8) -> Vec<i8> {
    match zero {
        0 => vec![],
        i8::MIN => vec![64, 64],
        _ => vec![-zero],
    }
}

/// Weights in memory, with a zero point for each filter.
struct RuntimeWeights {
    values: Address,
    dtype: DType,
    zeros: Address,
    filters: usize,
}

impl RuntimeWeights {
    fn new<'a>(layer: &mut LayerBuilder<'_, 'a>, op: &Contraction<'a>) -> Self {
        Self {
            values: layer.operand(op.weights),
            dtype: layer.program().type_of(op.weights).dtype,
            zeros: layer.constant("zero_points", op.weight_zero_point_table()),
            filters: op.all_filters(),
        }
    }

    fn centred(&self, code: &mut Builder, row: &Index, filter: &Index) -> Value {
        let weight = load_i32(code, &self.values, &(row * self.filters + filter), self.dtype);
        let zero = load_i32(code, &self.zeros, filter, DType::I32);
        code.arithmetic(Arithmetic::Sub, weight, zero)
    }
}

fn load_i32(code: &mut Builder, array: &Address, index: &Index, dtype: DType) -> Value {
    let value = code.define(dtype, Compute::Load(array.plus(index * dtype.size())));
    code.cast(DType::I32, value)
}
