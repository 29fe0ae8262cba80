//! Builds a recipe from arithmetic on reals, in as few steps as it can.
//!
//! Each step takes 65 cycles a tile. So a constant factor is carried along until something needs it, and often
//! another constant or the conversion to fp8 then takes it for nothing.

use crate::recipe::{Access, Step};
use half::bf16;
use merlin_atlas_hardware::op::{Binary, Fold, Function};
use merlin_buffer::DType;
use merlin_buffer::generic::Body;

/// Factors stay within this and its reciprocal, so that values stay as far from bf16's limits as they were.
const LARGEST_FACTOR: f64 = (1u64 << 30) as f64;
const FP8_LARGEST: f64 = 448.0;
/// Its exponential is zero. The hardware's wraps around below -256.
const LEAST_EXPONENT: f64 = -128.0;

/// Where a read's tensor comes from. Nothing is declared until the whole recipe is known to fit.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Tensor(String),
    /// A constant tensor times a factor, in bf16.
    Scaled(String, f64),
    /// What the CPU or the compiler makes of a body, over these extents.
    Computed(Body, Vec<usize>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub source: Source,
    pub is_fp8: bool,
    pub access: Access,
}

#[derive(Clone, Debug)]
pub enum Value {
    Number(f64),
    /// A constant tensor, times a factor.
    Table(String, Access, f64),
    /// A step in bf16, times a factor.
    Lanes(usize, f64),
    /// A step in fp8.
    Bytes(usize),
}

use Value::*;

#[derive(Default)]
pub struct Algebra {
    pub operands: Vec<Operand>,
    pub steps: Vec<Step>,
    /// What each step's values lie between, where minima and maxima have made sure of it.
    bounds: Vec<(f64, f64)>,
}

impl Algebra {
    pub fn read(&mut self, operand: Operand) -> Value {
        let (is_fp8, known) = (operand.is_fp8, self.operands.iter().position(|it| *it == operand));
        let number = known.unwrap_or(self.operands.len());
        self.operands.extend(known.is_none().then_some(operand));
        let step = self.step(Step::Read(number));
        if is_fp8 { Bytes(step) } else { Lanes(step, 1.0) }
    }

    /// Just this, unless it is there already.
    pub fn step(&mut self, step: Step) -> usize {
        self.steps.iter().position(|it| *it == step).unwrap_or_else(|| {
            self.steps.push(step);
            self.bounds.push((f64::NEG_INFINITY, f64::INFINITY));
            self.steps.len() - 1
        })
    }

    pub fn constant(&mut self, number: f64) -> usize {
        self.step(Step::Constant(bf16::from_f64(number).to_bits()))
    }

    /// The step that holds the value.
    pub fn plain(&mut self, value: Value) -> usize {
        self.in_units_of(value, 1.0)
    }

    fn in_units_of(&mut self, value: Value, unit: f64) -> usize {
        match self.widened(value) {
            Number(number) => self.constant(number / unit),
            Table(name, access, factor) => {
                let read = self.read(Operand { source: Source::Scaled(name, factor / unit), is_fp8: false, access });
                self.plain(read)
            }
            Lanes(step, factor) if factor != unit => {
                let factor = self.constant(factor / unit);
                self.step(Step::Binary(Binary::Mul, step, factor))
            }
            Lanes(step, _) | Bytes(step) => step,
        }
    }

    pub fn widened(&mut self, value: Value) -> Value {
        let Bytes(step) = value else { return value };
        let wide = self.step(Step::Widen(step));
        self.bounds[wide] = (-FP8_LARGEST, FP8_LARGEST);
        Lanes(wide, 1.0)
    }

    /// It saturates. Without the clamp, the hardware would turn 480 into a NaN.
    pub fn narrowed(&mut self, value: Value) -> Value {
        if let Bytes(_) = value {
            return value;
        }
        let value = self.extreme(Binary::Max, value, Number(-FP8_LARGEST));
        let value = self.extreme(Binary::Min, value, Number(FP8_LARGEST));
        let unit = Some(factor_of(&value)).filter(|&it| is_power_of_two(it)).unwrap_or(1.0);
        let step = self.in_units_of(value, unit);
        Bytes(self.step(Step::Narrow(step, unit.log2() as i8)))
    }

    pub fn times(&mut self, a: Value, b: Value) -> Value {
        match (self.widened(a), self.widened(b)) {
            (Number(a), Number(b)) => Number(a * b),
            (Number(factor), Table(name, access, own)) | (Table(name, access, own), Number(factor)) => {
                Table(name, access, own * factor)
            }
            (Number(factor), Lanes(step, own)) | (Lanes(step, own), Number(factor)) if is_modest(own * factor) => {
                Lanes(step, own * factor)
            }
            (Lanes(a, one), Lanes(b, other)) if is_modest(one * other) => {
                Lanes(self.step(Step::Binary(Binary::Mul, a, b)), one * other)
            }
            (Lanes(step, factor), known @ Table(..)) | (known @ Table(..), Lanes(step, factor)) => {
                let known = self.in_units_of(known, factor.recip());
                Lanes(self.step(Step::Binary(Binary::Mul, step, known)), 1.0)
            }
            (a, b) => {
                let [a, b] = [a, b].map(|it| self.plain(it));
                Lanes(self.step(Step::Binary(Binary::Mul, a, b)), 1.0)
            }
        }
    }

    pub fn plus(&mut self, a: Value, b: Value) -> Value {
        let (a, b) = (self.widened(a), self.widened(b));
        let (a, b) = match (&a, &b) {
            (Number(a), Number(b)) => return Number(a + b),
            (Number(0.0), _) => return b,
            (_, Number(0.0)) => return a,
            // The first sets the unit.
            (Number(_) | Table(..), _) | (_, Lanes(_, 1.0)) => (b, a),
            _ => (a, b),
        };
        let unit = factor_of(&a);
        let (op, sign) = if factor_of(&b) == -unit { (Binary::Sub, -1.0) } else { (Binary::Add, 1.0) };
        let (a, b) = (self.in_units_of(a, unit), self.in_units_of(b, sign * unit));
        Lanes(self.step(Step::Binary(op, a, b)), unit)
    }

    /// `op` is a minimum or a maximum.
    pub fn extreme(&mut self, op: Binary, a: Value, b: Value) -> Value {
        let (a, b) = match (self.widened(a), self.widened(b)) {
            (a @ Number(_), b) => (b, a),
            pair => pair,
        };
        let is_relu = matches!((op, &b), (Binary::Max, Number(0.0)));
        let unit = Some(factor_of(&a)).filter(|&it| is_power_of_two(it) || (is_relu && it > 0.0)).unwrap_or(1.0);
        let limit = if let Number(limit) = b { Some(bf16::from_f64(limit / unit).to_f64()) } else { None };
        let a = self.in_units_of(a, unit);
        let (low, high) = self.bounds[a];
        let (step, bounds) = match (op, limit) {
            (Binary::Max, Some(limit)) if low >= limit => return Lanes(a, unit),
            (Binary::Min, Some(limit)) if high <= limit => return Lanes(a, unit),
            _ if is_relu => (Step::Unary(Function::Relu, a), (0.0, high.max(0.0))),
            _ => {
                let b = self.in_units_of(b, unit);
                let (least, greatest) = limit.map_or(self.bounds[b], |limit| (limit, limit));
                let pick = if op == Binary::Max { f64::max } else { f64::min };
                (Step::Binary(op, a, b), (pick(low, least), pick(high, greatest)))
            }
        };
        let step = self.step(step);
        self.bounds[step] = bounds;
        Lanes(step, unit)
    }

    pub fn combined(&mut self, fold: Fold, a: Value, b: Value) -> Value {
        match fold {
            Fold::Sum => self.plus(a, b),
            Fold::Min => self.extreme(Binary::Min, a, b),
            Fold::Max => self.extreme(Binary::Max, a, b),
        }
    }

    /// In a tree, since each sum drops bits.
    pub fn all_combined(&mut self, fold: Fold, values: &[Value]) -> Value {
        let (first, second) = values.split_at(values.len() / 2);
        if first.is_empty() {
            return second[0].clone();
        }
        let [first, second] = [first, second].map(|half| self.all_combined(fold, half));
        self.combined(fold, first, second)
    }

    pub fn function(&mut self, function: Function, x: Value) -> Value {
        let x = if function == Function::Exp { self.extreme(Binary::Max, x, Number(LEAST_EXPONENT)) } else { x };
        let (x, factor) = match (function, self.widened(x)) {
            (Function::Reciprocal, Number(number)) => return Number(number.recip()),
            (Function::Reciprocal, Lanes(step, factor)) => (step, factor.recip()),
            (Function::Sqrt, Lanes(step, factor)) if factor > 0.0 => (step, factor.sqrt()),
            (_, x) => (self.plain(x), 1.0),
        };
        Lanes(self.step(Step::Unary(function, x)), factor)
    }

    /// By the hyperbolic tangent that GELU's usual approximation takes, which is within 0.0004.
    pub fn erf(&mut self, x: Value) -> Value {
        const SLOPE: f64 = std::f64::consts::FRAC_2_SQRT_PI;
        let square = self.times(x.clone(), x.clone());
        let curve = self.times(square, Number(SLOPE * 2.0 * 0.044715));
        let slope = self.plus(curve, Number(SLOPE));
        let argument = self.times(x, slope);
        self.function(Function::Tanh, argument)
    }

    /// `mask` is infinite: positive to pick `then`, and negative to pick `otherwise`.
    pub fn selected(&mut self, mask: Value, then: Value, otherwise: Value) -> Value {
        let opposite = self.times(mask.clone(), Number(-1.0));
        let [then, otherwise] =
            [(then, mask), (otherwise, opposite)].map(|(x, mask)| self.extreme(Binary::Min, x, mask));
        self.extreme(Binary::Max, then, otherwise)
    }

    /// Ends the recipe with the value as a result of this type.
    pub fn yielding(mut self, value: Value, dtype: DType) -> Self {
        let value = if dtype == DType::F8E4M3 { self.narrowed(value) } else { self.widened(value) };
        let result = if let Bytes(step) = value { step } else { self.plain(value) };
        self.pruned(result)
    }

    /// Drops each floor that its operand cannot go below, given which reads are never negative. Also says if the result never is.
    pub fn without_needless_floors(mut self, is_positive: impl Fn(&Operand) -> bool) -> (Self, bool) {
        let (mut positive, mut stands_for) = (Vec::<bool>::new(), Vec::new());
        for at in 0..self.steps.len() {
            self.steps[at] = self.steps[at].renumbered(&stands_for);
            let is_negative =
                |x: usize| matches!(self.steps[x], Step::Constant(bits) if bf16::from_bits(bits) < bf16::ZERO);
            stands_for.push(match self.steps[at] {
                Step::Binary(Binary::Max, x, floor) if positive[x] && is_negative(floor) => x,
                _ => at,
            });
            positive.push(match self.steps[at] {
                Step::Read(read) => is_positive(&self.operands[read]),
                Step::Constant(bits) => bf16::from_bits(bits).is_sign_positive(),
                Step::Unary(Function::Exp | Function::Relu | Function::Sqrt, _) => true,
                Step::Binary(Binary::Max, a, b) => positive[a] || positive[b],
                Step::Binary(Binary::Add | Binary::Mul | Binary::Min, a, b) => positive[a] && positive[b],
                Step::Unary(Function::Reciprocal, x) | Step::Widen(x) | Step::Narrow(x, _) | Step::Fold(_, x) => {
                    positive[x]
                }
                _ => false,
            });
        }
        let result = stands_for[stands_for.len() - 1];
        (self.pruned(result), positive[result])
    }

    /// Only what the result needs stays, and so it comes last.
    fn pruned(self, result: usize) -> Self {
        let mut is_needed = vec![false; result + 1];
        is_needed[result] = true;
        for at in (0..=result).rev() {
            let operands = if is_needed[at] { self.steps[at].operands() } else { Vec::new() };
            operands.into_iter().for_each(|operand| is_needed[operand] = true);
        }
        let (mut pruned, mut moved) = (Self::default(), Vec::new());
        for (&step, is_needed) in self.steps.iter().zip(is_needed) {
            moved.push(match step {
                _ if !is_needed => 0,
                Step::Read(read) => {
                    pruned.operands.push(self.operands[read].clone());
                    pruned.step(Step::Read(pruned.operands.len() - 1))
                }
                step => pruned.step(step.renumbered(&moved)),
            });
        }
        pruned
    }
}

fn factor_of(value: &Value) -> f64 {
    if let Lanes(_, factor) = *value { factor } else { 1.0 }
}

fn is_modest(factor: f64) -> bool {
    (LARGEST_FACTOR.recip()..=LARGEST_FACTOR).contains(&factor.abs())
}

fn is_power_of_two(factor: f64) -> bool {
    factor > 0.0 && factor.log2().round().exp2() == factor
}
