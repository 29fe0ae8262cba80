//! The command buffer's arithmetic on vectors, where the instructions differ from it at the edges.

use super::defined::Floats;
use super::strip::{Held, Strip, Term, numeric};
use crate::isa::{Lanes, Operand, Round, Vector, VectorCode};
use merlin_buffer::elementary::Function;
use merlin_buffer::generic::{Binary, Comparison, Unary};
use merlin_buffer::{DType, Scalar};
use merlin_codegen::nest::Bounds;

impl Strip<'_> {
    pub fn unary(&mut self, op: Unary, term: Term) -> Vector {
        let (dtype, x) = (term.dtype, self.vector(term, term.dtype));
        if let Some(function) = Function::of(op, dtype) {
            let result = function.apply(self, &Floats::Vector(x));
            let result = self.lanes_of(&result);
            return self.rounded(dtype, result);
        }
        let is_unsigned = dtype.range().is_some_and(|(low, _)| low == 0);
        match op {
            Unary::Not => self.v().not(x),
            Unary::Neg if dtype == DType::I1 => x,
            Unary::Neg => self.v().neg(x),
            Unary::Abs if is_unsigned => x,
            Unary::Abs => self.v().abs(x),
            Unary::Floor => self.whole(x, Round::Down),
            Unary::Ceil => self.whole(x, Round::Up),
            Unary::RoundEven => self.whole(x, Round::NearestEven),
            Unary::Sqrt => {
                let root = self.v().sqrt(x);
                self.rounded(dtype, root)
            }
            Unary::Log | Unary::Sin | Unary::Cos => self.elementary(op, dtype, x),
            Unary::Exp | Unary::Tanh | Unary::Erf => unreachable!("a nest that has them in f64 is declined"),
        }
    }

    fn whole(&mut self, x: Vector, round: Round) -> Vector {
        let (integer, fraction_bits) = if x.ty.element == DType::F32 { (DType::I32, 23) } else { (DType::I64, 52) };
        let mut v = self.v();
        let whole = v.convert_rounding(x, integer, round);
        let whole = v.convert(whole, x.ty.element);
        let (whole, size) = (v.copysign(whole, x), v.abs(x));
        let has_fraction = v.compare(Comparison::Lt, size, (1u64 << fraction_bits) as f64);
        v.select(has_fraction, whole, x)
    }

    /// Computed in `dtype`, which holds the operands and the result.
    pub fn binary(&mut self, op: Binary, dtype: DType, lhs: Term, rhs: Term) -> Vector {
        use Binary::*;
        let result = match op {
            Pow => return self.power(lhs, rhs),
            Add | Sub | Mul if dtype == DType::F16 && self.halves.is_some() => {
                let [a, b] = [lhs, rhs].map(|term| self.as_halves(term));
                let half = instruction(&mut self.v(), op, a, b.into());
                return self.widened(half);
            }
            Min | Max if dtype.is_float() => return self.extreme(op, lhs, rhs),
            Div if dtype.is_float() => self.quotient(lhs, rhs),
            Div | Rem => self.integer_quotient(op, numeric(dtype), lhs, rhs),
            Shl | Shr => self.shift(op, numeric(dtype), lhs, rhs),
            And | Or | Xor if dtype == DType::I1 => {
                let [a, b] = [lhs, rhs].map(|term| self.vector(term, dtype));
                return instruction(&mut self.v(), op, a, b.into());
            }
            _ => {
                let (first, second) = if lhs.is_scalar() { (rhs, lhs) } else { (lhs, rhs) };
                let (a, b) = (self.vector(first, numeric(dtype)), self.operand(second, numeric(dtype)));
                if op == Sub && lhs.is_scalar() { self.v().rsub(a, b) } else { instruction(&mut self.v(), op, a, b) }
            }
        };
        let result = self.of_numeric(dtype, result);
        self.rounded(dtype, result)
    }

    /// An f16 term in each lane, with Zvfh.
    fn as_halves(&mut self, term: Term) -> Vector {
        match term.held {
            Held::Vector(x) => self.half(DType::F16, x).expect("the vector unit has f16"),
            Held::Scalar(value) => {
                let bits = self.code.bitcast(DType::F16, DType::U16, value);
                let bits = self.splat(DType::U16, bits);
                self.code.reinterpret(bits, DType::F16)
            }
        }
    }

    /// The first operand if it wins or is a NaN, and otherwise the second.
    fn extreme(&mut self, op: Binary, lhs: Term, rhs: Term) -> Vector {
        use Comparison::*;
        let (dtype, [wins, loses]) = (lhs.dtype, if op == Binary::Max { [Gt, Le] } else { [Lt, Ge] });
        let may_tie_at_zero = lhs.may_be_zero() && rhs.may_be_zero();
        if !(lhs.may_be_nan() || rhs.may_be_nan() || may_tie_at_zero) {
            let (first, second) = if lhs.is_scalar() { (rhs, lhs) } else { (lhs, rhs) };
            let (a, b) = (self.vector(first, dtype), self.operand(second, dtype));
            return instruction(&mut self.v(), op, a, b);
        }
        let (mask, then, otherwise) = match (lhs.may_be_nan(), rhs.may_be_nan()) {
            (_, false) => (self.compare(loses, dtype, lhs, rhs), rhs, lhs),
            (false, true) => (self.compare(wins, dtype, lhs, rhs), lhs, rhs),
            (true, true) => {
                let (wins, a) = (self.compare(wins, dtype, lhs, rhs), self.vector(lhs, dtype));
                let nans = self.v().nans(a);
                (self.v().or(wins, nans), lhs, rhs)
            }
        };
        let (then, otherwise) = (self.operand(then, dtype), self.vector(otherwise, dtype));
        self.v().select(mask, then, otherwise)
    }

    /// Division is some forty times slower than multiplication, so a scalar divisor is inverted where that is exact.
    fn quotient(&mut self, lhs: Term, rhs: Term) -> Vector {
        let (a, constant) = (self.vector(lhs, lhs.dtype), rhs.bounds.and_then(Bounds::constant));
        let is_power_of_two = |x: &f64| x.to_bits() << 12 == 0 && (x.recip() as f32).is_normal();
        if let Some(divisor) = constant.filter(is_power_of_two) {
            return self.v().mul(a, divisor.recip());
        }
        let (Held::Scalar(divisor), DType::F32) = (rhs.held, a.ty.element) else {
            let b = self.operand(rhs, rhs.dtype);
            return self.v().div(a, b);
        };
        let (one, divisor) = (self.code.constant(DType::F64, Scalar::Int(1)), self.code.cast(DType::F64, divisor));
        let reciprocal = self.code.binary(Binary::Div, DType::F64, one, divisor);
        let mut v = self.v();
        let wide = v.convert(a, DType::F64);
        let mut product = v.mul(wide, reciprocal);
        // The product is within two f64 steps of the quotient, which is eight or more from a tie between f32s, or on
        // one. That takes a subnormal quotient and an even divisor. Rounding away three bits puts it back there.
        if constant.is_none_or(|divisor| divisor % 2.0 == 0.0) {
            let bits = v.code.reinterpret(product, DType::I64);
            let bits = v.add(bits, 4);
            let bits = v.and(bits, -8);
            product = v.code.reinterpret(bits, DType::F64);
        }
        v.convert(product, DType::F32)
    }

    fn integer_quotient(&mut self, op: Binary, dtype: DType, lhs: Term, rhs: Term) -> Vector {
        let (a, b) = (self.vector(lhs, dtype), self.operand(rhs, dtype));
        let result = instruction(&mut self.v(), op, a, b);
        if !rhs.may_be_zero() {
            return result;
        }
        let divisor = self.vector(rhs, dtype);
        let by_zero = self.v().compare(Comparison::Eq, divisor, 0);
        self.v().select(by_zero, 0, result)
    }

    /// The instructions take the amount modulo the element's width, and the command buffer modulo 64.
    fn shift(&mut self, op: Binary, dtype: DType, lhs: Term, rhs: Term) -> Vector {
        let (x, most) = (self.vector(lhs, dtype), 8 * dtype.size() as i64 - 1);
        if most == 63 || rhs.bounds.is_some_and(|bounds| bounds.within(0.0, most as f64)) {
            let amount = self.operand(rhs, dtype);
            return instruction(&mut self.v(), op, x, amount);
        }
        let amount = self.vector(rhs, dtype);
        let mut v = self.v();
        let amount = v.and(amount, 63);
        if op == Binary::Shr && dtype.lowest() != Scalar::Int(0) {
            let amount = v.min(amount, most);
            return v.shr(x, amount);
        }
        let (shifted, is_gone) = (instruction(&mut v, op, x, amount.into()), v.compare(Comparison::Gt, amount, most));
        v.select(is_gone, 0, shifted)
    }

    pub fn compare(&mut self, op: Comparison, dtype: DType, lhs: Term, rhs: Term) -> Vector {
        use Comparison::*;
        let mirrored = match op {
            Lt => Gt,
            Le => Ge,
            Gt => Lt,
            Ge => Le,
            Eq | Ne => op,
        };
        let (op, lhs, rhs) = if lhs.is_scalar() { (mirrored, rhs, lhs) } else { (op, lhs, rhs) };
        let (a, b) = (self.vector(lhs, numeric(dtype)), self.operand(rhs, numeric(dtype)));
        self.v().compare(op, a, b)
    }
}

/// The instruction of that name, whatever it does at the edges.
pub fn instruction(v: &mut Lanes, op: Binary, a: Vector, b: Operand) -> Vector {
    match op {
        Binary::Add => v.add(a, b),
        Binary::Sub => v.sub(a, b),
        Binary::Mul => v.mul(a, b),
        Binary::Div => v.div(a, b),
        Binary::Rem => v.rem(a, b),
        Binary::Min => v.min(a, b),
        Binary::Max => v.max(a, b),
        Binary::And => v.and(a, b),
        Binary::Or => v.or(a, b),
        Binary::Xor => v.xor(a, b),
        Binary::Shl => v.shl(a, b),
        Binary::Shr => v.shr(a, b),
        Binary::Pow => unreachable!("no instruction takes powers"),
    }
}
