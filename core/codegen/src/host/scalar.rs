//! The command buffer's scalar arithmetic, spelt in what the CPU has.
//!
//! Floats narrower than f32 are held as f32 and rounded after each operation.

use super::Dense;
use crate::ir::{Address, Arithmetic, Builder, Compute, Index, Literal, Value};
use merlin_buffer::generic::{Binary, Comparison, Unary};
use merlin_buffer::{DType, Scalar};

/// The type that holds values of `dtype` in registers.
pub fn register_type(dtype: DType) -> DType {
    if narrow_conversions(dtype).is_some() { DType::F32 } else { dtype }
}

/// The type that holds the bits of `dtype` in memory.
pub fn stored_type(dtype: DType) -> DType {
    narrow_conversions(dtype).map_or(dtype, |_| if dtype.size() == 1 { DType::U8 } else { DType::U16 })
}

/// The runtime functions that take a narrow float's bits to f32, and back.
fn narrow_conversions(dtype: DType) -> Option<[&'static str; 2]> {
    match dtype {
        DType::F16 => Some(["from_f16", "to_f16"]),
        DType::Bf16 => Some(["from_bf16", "to_bf16"]),
        DType::F8E4M3 => Some(["from_e4m3", "to_e4m3"]),
        DType::F8E5M2 => Some(["from_e5m2", "to_e5m2"]),
        DType::F6E3M2 => Some(["from_e3m2", "to_e3m2"]),
        DType::F6E2M3 => Some(["from_e2m3", "to_e2m3"]),
        DType::F4E2M1 => Some(["from_e2m1", "to_e2m1"]),
        _ => None,
    }
}

impl Builder {
    pub fn constant(&mut self, dtype: DType, value: Scalar) -> Value {
        // Straight to its own type: rounding to the register's first could land on a tie.
        let value = if dtype.is_float() { value.cast(dtype) } else { Scalar::Int(value.as_i64()) };
        let constant = self.define(register_type(dtype), Compute::Const(Literal(value)));
        self.rounded(dtype, constant)
    }

    pub fn integer(&mut self, dtype: DType, value: i64) -> Value {
        self.constant(dtype, Scalar::Int(value))
    }

    pub fn variable(&mut self, initial: Value) -> Value {
        self.define(initial.dtype, Compute::Variable(initial))
    }

    pub(super) fn read(&mut self, tensor: &Dense, at: &[Index]) -> Value {
        self.read_element(tensor.dtype, tensor.element(at))
    }

    pub(super) fn write(&mut self, tensor: &Dense, at: &[Index], value: Value) {
        self.write_element(tensor.dtype, tensor.element(at), value);
    }

    pub fn read_element(&mut self, dtype: DType, address: Address) -> Value {
        let value = self.define(stored_type(dtype), Compute::Load(address));
        self.unpacked(dtype, value)
    }

    pub fn write_element(&mut self, dtype: DType, address: Address, value: Value) {
        let value = self.packed(dtype, value);
        self.store(address, value);
    }

    pub fn arithmetic(&mut self, op: Arithmetic, lhs: Value, rhs: Value) -> Value {
        self.define(lhs.dtype, Compute::Arithmetic(op, lhs, rhs))
    }

    /// `x * y + z` of floats, rounded once.
    pub fn multiply_add(&mut self, x: Value, y: Value, z: Value) -> Value {
        let function = if z.dtype == DType::F32 { "multiply_addf" } else { "multiply_add" };
        self.define(z.dtype, Compute::Runtime(function, vec![x, y, z]))
    }

    /// The `Min` or `Max` of f32 values in one instruction. A NaN loses, and -0 is less than +0.
    pub(super) fn extreme_of_numbers(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.define(DType::F32, Compute::Runtime(if op == Binary::Min { "least" } else { "greatest" }, vec![a, b]))
    }

    /// Likewise, but a NaN in `x` wins. That takes a branch which is easy to predict.
    pub(super) fn clamp_side(&mut self, op: Binary, x: Value, limit: Value, may_be_nan: bool) -> Value {
        let extreme = self.extreme_of_numbers(op, x, limit);
        if may_be_nan { self.define(DType::F32, Compute::Runtime("unless_nan", vec![x, extreme])) } else { extreme }
    }

    /// Code that is laid out and given registers as if `condition` never held.
    pub(super) fn rarely(&mut self, condition: Value, then: impl FnOnce(&mut Self)) {
        let condition = self.cast(DType::I64, condition);
        let condition = self.define(DType::I64, Compute::Runtime("rarely", vec![condition]));
        let condition = self.index_of(condition);
        self.when(Index::from(0).less(condition), |code| code.in_turn(false, then));
    }

    pub fn compare(&mut self, op: Comparison, lhs: Value, rhs: Value) -> Value {
        self.define(DType::I1, Compute::Compare(op, lhs, rhs))
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.define(then.dtype, Compute::Select(condition, then, otherwise))
    }

    /// The reference's `exp`, `tanh` and `erf` below f64 are those of [`elementary`](Self::elementary), not these.
    pub fn unary(&mut self, op: Unary, dtype: DType, x: Value) -> Value {
        if !dtype.is_float() {
            return self.integer_unary(op, x);
        }
        let (single, double) = match op {
            Unary::Neg | Unary::Not => (Some("negf"), "neg"),
            Unary::Abs => (Some("absf"), "abs"),
            Unary::Floor => (Some("floorf"), "floor"),
            Unary::Ceil => (Some("ceilf"), "ceil"),
            Unary::RoundEven => (Some("roundevenf"), "roundeven"),
            Unary::Sqrt => (Some("sqrtf"), "sqrt"),
            Unary::Exp => (None, "exp"),
            Unary::Log => (None, "log"),
            Unary::Tanh => (None, "tanh"),
            Unary::Erf => (None, "erf"),
            Unary::Sin => (None, "sin"),
            Unary::Cos => (None, "cos"),
        };
        match single.filter(|_| x.dtype == DType::F32) {
            Some(function) => {
                let result = self.define(DType::F32, Compute::Runtime(function, vec![x]));
                self.rounded(dtype, result)
            }
            None => self.in_double_precision(double, dtype, &[x]),
        }
    }

    fn integer_unary(&mut self, op: Unary, x: Value) -> Value {
        let other = self.integer(x.dtype, if op == Unary::Not { -1 } else { 0 });
        if op == Unary::Not {
            return self.arithmetic(Arithmetic::Xor, x, other);
        }
        let negated = self.arithmetic(Arithmetic::Sub, other, x);
        if op == Unary::Neg {
            return negated;
        }
        let negative = self.compare(Comparison::Lt, x, other);
        self.select(negative, negated, x)
    }

    /// Rounding a double-precision result gives the nearest f32 in all but the rarest cases.
    fn in_double_precision(&mut self, function: &'static str, dtype: DType, operands: &[Value]) -> Value {
        let operands = operands.iter().map(|&operand| self.cast(DType::F64, operand)).collect();
        let result = self.define(DType::F64, Compute::Runtime(function, operands));
        self.cast(dtype, result)
    }

    pub fn binary(&mut self, op: Binary, dtype: DType, lhs: Value, rhs: Value) -> Value {
        let op = match op {
            Binary::Min => return self.extreme(Comparison::Lt, lhs, rhs),
            Binary::Max => return self.extreme(Comparison::Gt, lhs, rhs),
            Binary::Pow => return self.in_double_precision("pow", dtype, &[lhs, rhs]),
            Binary::Shl => return self.on_64_bits("shl", lhs, rhs),
            Binary::Shr => return self.on_64_bits("shr", lhs, rhs),
            Binary::Rem => return self.on_64_bits("rem", lhs, rhs),
            Binary::Div if !dtype.is_float() => return self.on_64_bits("div", lhs, rhs),
            Binary::Div => Arithmetic::Div,
            Binary::Add => Arithmetic::Add,
            Binary::Sub => Arithmetic::Sub,
            Binary::Mul => Arithmetic::Mul,
            Binary::And => Arithmetic::And,
            Binary::Or => Arithmetic::Or,
            Binary::Xor => Arithmetic::Xor,
        };
        let result = self.arithmetic(op, lhs, rhs);
        self.rounded(dtype, result)
    }

    fn on_64_bits(&mut self, function: &'static str, lhs: Value, rhs: Value) -> Value {
        let operands = vec![self.cast(DType::I64, lhs), self.cast(DType::I64, rhs)];
        let result = self.define(DType::I64, Compute::Runtime(function, operands));
        self.cast(lhs.dtype, result)
    }

    fn extreme(&mut self, wins: Comparison, lhs: Value, rhs: Value) -> Value {
        let mut first = self.compare(wins, lhs, rhs);
        if lhs.dtype.is_float() {
            let is_nan = self.compare(Comparison::Ne, lhs, lhs);
            first = self.arithmetic(Arithmetic::Or, first, is_nan);
        }
        self.select(first, lhs, rhs)
    }

    pub fn cast(&mut self, to: DType, value: Value) -> Value {
        if value.dtype.is_float() && !to.is_float() {
            let double = self.cast(DType::F64, value);
            let truncated = self.define(DType::I64, Compute::Runtime("truncate", vec![double]));
            return self.saturate(to, truncated);
        }
        let held = register_type(to);
        let value = if held == to { value } else { self.rounded_to_odd(value) };
        let converted = if value.dtype == held { value } else { self.define(held, Compute::Convert(value)) };
        self.rounded(to, converted)
    }

    /// A value that an f32 holds, and that rounds to a narrower float as the original does.
    fn rounded_to_odd(&mut self, value: Value) -> Value {
        let double = match value.dtype {
            DType::I64 => self.define(DType::F64, Compute::Runtime("odd_f64", vec![value])),
            DType::I32 | DType::U32 | DType::F64 => self.cast(DType::F64, value),
            _ => return value,
        };
        self.define(DType::F32, Compute::Runtime("odd_f32", vec![double]))
    }

    /// The nearest i32 to an f32, ties to even, saturating; 0 for a NaN. It is held as an i64.
    pub fn nearest_i32(&mut self, value: Value) -> Value {
        self.define(DType::I64, Compute::Runtime("nearest_i32", vec![value]))
    }

    /// Narrows an integer to the nearest value of `to`.
    pub fn saturate(&mut self, to: DType, mut value: Value) -> Value {
        let ((low, high), (least, most)) = to.range().zip(value.dtype.range()).expect("both are integers");
        for (limit, binds, wins) in [(low, least < low, Comparison::Gt), (high, most > high, Comparison::Lt)] {
            if binds {
                let limit = self.integer(value.dtype, limit);
                value = self.extreme(wins, value, limit);
            }
        }
        self.cast(to, value)
    }

    pub fn bitcast(&mut self, from: DType, to: DType, value: Value) -> Value {
        let bits = self.packed(from, value);
        let same_bits = self.define(stored_type(to), Compute::Bitcast(bits));
        self.unpacked(to, same_bits)
    }

    fn rounded(&mut self, dtype: DType, value: Value) -> Value {
        let stored = self.packed(dtype, value);
        self.unpacked(dtype, stored)
    }

    /// A narrow float's bits, from an f32 that is rounded to it. Any other value stays as it is.
    pub fn packed(&mut self, dtype: DType, value: Value) -> Value {
        narrow_conversions(dtype)
            .map_or(value, |[_, pack]| self.define(stored_type(dtype), Compute::Runtime(pack, vec![value])))
    }

    /// Undoes [`Self::packed`].
    pub fn unpacked(&mut self, dtype: DType, bits: Value) -> Value {
        narrow_conversions(dtype)
            .map_or(bits, |[widen, _]| self.define(DType::F32, Compute::Runtime(widen, vec![bits])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{FunctionKind, Literal, Stmt};

    #[test]
    fn a_constant_just_above_a_tie_rounds_up() {
        let mut code = Builder::default();
        code.constant(DType::F16, Scalar::Float(2049.000000001));
        let body = code.finish("f", FunctionKind::Layer, "").body;
        assert!(matches!(body[0], Stmt::Define(_, Compute::Const(Literal(Scalar::Float(2050.0))))), "{body:?}");
    }
}
