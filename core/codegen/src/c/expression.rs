//! Values, indices, addresses and the registers of instructions.

use super::{Printer, c_type, list};
use crate::ir::*;
use merlin_buffer::generic::Comparison;
use merlin_buffer::{DType, Scalar};

impl Printer<'_> {
    pub(super) fn compute(&self, dtype: DType, compute: &Compute) -> String {
        let expression = match compute {
            Compute::Const(value) => literal(dtype, value.0),
            Compute::Index(index) => self.index(index),
            Compute::Load(address) => format!("*(const any_{} *)({})", c_type(dtype), self.address(address)),
            Compute::Variable(value) | Compute::Convert(value) => self.value(value),
            Compute::Arithmetic(op, lhs, rhs) => {
                // Unsigned arithmetic wraps, where signed overflow would be undefined.
                let wrapping = match dtype {
                    DType::F32 | DType::F64 => "",
                    DType::I64 => "(uint64_t)",
                    _ => "(uint32_t)",
                };
                format!("{wrapping}{} {} {}", self.value(lhs), arithmetic_symbol(*op), self.value(rhs))
            }
            Compute::Compare(op, lhs, rhs) => {
                return format!("{} {} {}", self.value(lhs), comparison_symbol(*op), self.value(rhs));
            }
            Compute::Select(condition, then, otherwise) => {
                format!("{} ? {} : {}", self.value(condition), self.value(then), self.value(otherwise))
            }
            Compute::Bitcast(value) => {
                format!("MERLIN_BITCAST({}, {}, {})", c_type(value.dtype), c_type(dtype), self.value(value))
            }
            Compute::Runtime(name, operands) => format!("merlin_{name}({})", list(operands, |x| self.value(x))),
        };
        if dtype == DType::I1 { format!("({expression}) & 1") } else { expression }
    }

    pub(super) fn register(&self, register: &Register) -> String {
        match register {
            Register::Address(address) => self.address(address),
            // A sum rather than an or, so that the compiler can step a whole operand through a loop.
            Register::Fields(fields) => {
                let field = |(value, bit): &(Index, u32)| match (self.operand(value, Precedence::Atom), bit) {
                    (value, 0) => format!("(uint64_t){value}"),
                    (value, bit) => format!("((uint64_t){value} << {bit})"),
                };
                fields.iter().map(field).collect::<Vec<_>>().join(" + ")
            }
        }
    }

    pub(super) fn argument(&self, argument: &Argument) -> String {
        match argument {
            Argument::Address(address) => self.address(address),
            Argument::Index(index) => self.index(index),
        }
    }

    pub(super) fn address(&self, address: &Address) -> String {
        let base = match address.base {
            Base::Pointer(var) => self.name(var),
            Base::Constant(number) => self.kernel.constant_symbol(number),
            Base::Arena => "arena".into(),
            Base::Shared => unreachable!("only a load or a store in lockstep reaches shared memory"),
            Base::Null => return "0".into(),
        };
        match address.offset.constant() {
            Some(0) => base,
            _ => format!("{base} + {}", self.operand(&address.offset, Precedence::Product)),
        }
    }

    pub(super) fn index(&self, index: &Index) -> String {
        self.operand(index, Precedence::Choice)
    }

    /// An index, in parentheses unless it binds at least as tightly as `context`.
    fn operand(&self, index: &Index, context: Precedence) -> String {
        use Precedence::*;
        if let Some(text) = self.lockstep.then(|| self.lockstep_index(index)).flatten() {
            return text;
        }
        let (text, precedence) = match index.kind() {
            IndexKind::Const(value) if *value > 0xffff_ffff => (format!("{value:#x}"), Atom),
            IndexKind::Const(value) => (literal(DType::I64, Scalar::Int(*value)), Atom),
            IndexKind::Var(var) => (self.name(*var), Atom),
            IndexKind::Select(condition, then, otherwise) => {
                // Clang warns of a bare `&` before a `?`.
                let [condition, then, otherwise] = [condition, then, otherwise].map(|x| self.operand(x, Relation));
                // Two small literals would make an `int`, which later arithmetic could overflow.
                (format!("{condition} ? (int64_t)({then}) : {otherwise}"), Choice)
            }
            IndexKind::Op(op, lhs, rhs) => {
                let call = |name| (format!("merlin_{name}({}, {})", self.index(lhs), self.index(rhs)), Atom);
                let infix = |symbol, own, left, right| {
                    (format!("{} {symbol} {}", self.operand(lhs, left), self.operand(rhs, right)), own)
                };
                let by_multiplying = |name| {
                    let (multiplier, shift) = reciprocal(lhs.bounds().1, rhs.constant()?)?;
                    Some((
                        format!("merlin_{name}_by({}, {}, {multiplier}, {shift})", self.index(lhs), self.index(rhs)),
                        Atom,
                    ))
                };
                match op {
                    IndexOp::Add => infix("+", Sum, Sum, Product),
                    IndexOp::Sub => infix("-", Sum, Sum, Product),
                    IndexOp::Mul => infix("*", Product, Product, Atom),
                    IndexOp::Div => by_multiplying("quotient").unwrap_or_else(|| call("quotient")),
                    IndexOp::Rem => by_multiplying("remainder").unwrap_or_else(|| call("remainder")),
                    IndexOp::Min => call("min"),
                    IndexOp::Max => call("max"),
                    IndexOp::Less => infix("<", Relation, Sum, Sum),
                    IndexOp::Equal => infix("==", Relation, Sum, Sum),
                    // Both sides are cheap and safe, and `&&` would be a branch.
                    IndexOp::And => infix("&", Conjunction, Atom, Atom),
                }
            }
        };
        if precedence < context { format!("({text})") } else { text }
    }

    pub(super) fn value(&self, value: &Value) -> String {
        self.name(value.var)
    }

    pub(super) fn name(&self, var: Var) -> String {
        format!("{}{}", self.function.names[var.0], var.0)
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precedence {
    Choice,
    Conjunction,
    Relation,
    Sum,
    Product,
    Atom,
}

fn literal(dtype: DType, value: Scalar) -> String {
    match value {
        Scalar::Int(i64::MIN) => "INT64_MIN".into(),
        Scalar::Int(value) => value.to_string(),
        Scalar::Float(value) if value.is_nan() => "__builtin_nan(\"\")".into(),
        Scalar::Float(value) if value.is_infinite() => format!("{:?} * __builtin_inf()", value.signum()),
        Scalar::Float(value) if dtype == DType::F32 && (value as f32).is_finite() => format!("{:?}f", value as f32),
        Scalar::Float(value) => format!("{value:?}"),
    }
}

fn arithmetic_symbol(op: Arithmetic) -> char {
    match op {
        Arithmetic::Add => '+',
        Arithmetic::Sub => '-',
        Arithmetic::Mul => '*',
        Arithmetic::Div => '/',
        Arithmetic::And => '&',
        Arithmetic::Or => '|',
        Arithmetic::Xor => '^',
    }
}

fn comparison_symbol(op: Comparison) -> &'static str {
    match op {
        Comparison::Eq => "==",
        Comparison::Ne => "!=",
        Comparison::Lt => "<",
        Comparison::Le => "<=",
        Comparison::Gt => ">",
        Comparison::Ge => ">=",
    }
}
