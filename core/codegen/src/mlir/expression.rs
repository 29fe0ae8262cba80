//! Indices, conditions, addresses and the registers of instructions. What is known folds away.

use super::Operand::{self, Constant, Value};
use super::statement::Printer;
use crate::ir::{Address, Base, Index, IndexKind, IndexOp, Register, reciprocal};

pub(super) const POINTER: &str = "!llvm.ptr";

impl Printer<'_> {
    /// An `i64`, whose last op is named after `stem`.
    pub fn index(&mut self, stem: &str, index: &Index) -> Operand {
        let (op, lhs, rhs) = match index.kind() {
            IndexKind::Const(value) => return Constant(*value),
            IndexKind::Var(var) => return self.binding(*var),
            IndexKind::Select(condition, then, otherwise) => return self.choice(stem, condition, then, otherwise),
            IndexKind::Op(op, lhs, rhs) => (*op, lhs, rhs),
        };
        let (name, flags) = match op {
            IndexOp::Add => ("addi", " overflow<nsw>"),
            IndexOp::Sub => ("subi", " overflow<nsw>"),
            IndexOp::Mul => ("muli", " overflow<nsw>"),
            IndexOp::Div => ("divui", ""),
            IndexOp::Rem => ("remui", ""),
            IndexOp::Min => ("minsi", ""),
            IndexOp::Max => ("maxsi", ""),
            IndexOp::Less | IndexOp::Equal | IndexOp::And => {
                return match self.condition(index) {
                    Value(flag) => Value(self.out.pure(stem, format!("arith.extui {flag} : i1 to i64"))),
                    known => known,
                };
            }
        };
        let (a, b) = (self.index("", lhs), self.index("", rhs));
        if let Some(known) = fold(op, &a, &b) {
            return known;
        }
        if let (IndexOp::Div | IndexOp::Rem, Some(divisor)) = (op, rhs.constant())
            && let Some((multiplier, shift)) = reciprocal(lhs.bounds().1, divisor)
        {
            let product = self.binary("", "muli", a.clone(), Constant(multiplier), "");
            if op == IndexOp::Div {
                return self.binary(stem, "shrui", product, Constant(shift.into()), "");
            }
            let quotient = self.binary("", "shrui", product, Constant(shift.into()), "");
            let whole = self.binary("", "muli", quotient, b, "");
            return self.binary(stem, "subi", a, whole, "");
        }
        self.binary(stem, name, a, b, flags)
    }

    /// As `index`, when an SSA value is needed.
    pub fn index_value(&mut self, stem: &str, index: &Index) -> String {
        let operand = self.index(stem, index);
        self.out.materialise(operand, "i64")
    }

    /// An `i1` that says whether the index is not zero.
    pub fn condition(&mut self, index: &Index) -> Operand {
        let (predicate, a, b) = match index.kind() {
            IndexKind::Op(IndexOp::And, lhs, rhs) => {
                return match (self.condition(lhs), self.condition(rhs)) {
                    (Value(a), Value(b)) => Value(self.out.pure("", format!("arith.andi {a}, {b} : i1"))),
                    (Constant(0), _) | (_, Constant(0)) => Constant(0),
                    (Constant(_), other) | (other, Constant(_)) => other,
                };
            }
            IndexKind::Op(op @ (IndexOp::Less | IndexOp::Equal), lhs, rhs) => {
                let (a, b) = (self.index("", lhs), self.index("", rhs));
                if let Some(known) = fold(*op, &a, &b) {
                    return known;
                }
                (if *op == IndexOp::Less { "slt" } else { "eq" }, a, b)
            }
            _ => match self.index("", index) {
                Constant(value) => return Constant((value != 0).into()),
                value => ("ne", value, Constant(0)),
            },
        };
        self.binary("", &format!("cmpi {predicate},"), a, b, "")
    }

    pub fn address(&mut self, address: &Address) -> String {
        let global = |symbol| format!("llvm.mlir.addressof @{symbol} : {POINTER}");
        let base = match address.base {
            Base::Pointer(var) => match self.binding(var) {
                Value(name) => name,
                Constant(bits) => {
                    let bits = self.out.integer(bits, "i64");
                    self.out.pure("", format!("llvm.inttoptr {bits} : i64 to {POINTER}"))
                }
            },
            Base::Constant(number) => {
                self.out.constant(Some(format!("constant{number}")), global(self.unit.kernel.constant_symbol(number)))
            }
            Base::Arena => self.out.constant(Some("arena".into()), global(self.unit.arena_symbol())),
            Base::Shared => unreachable!("a kernel in lockstep is printed only as C"),
            Base::Null => return self.out.constant(Some("null".into()), format!("llvm.mlir.zero : {POINTER}")),
        };
        let offset = match self.index("", &address.offset) {
            Constant(0) => return base,
            offset => self.out.materialise(offset, "i64"),
        };
        self.out.pure("", format!("llvm.getelementptr inbounds {base}[{offset}] : ({POINTER}, i64) -> {POINTER}, i8"))
    }

    /// The value and its type.
    pub fn register(&mut self, register: &Register) -> (String, &'static str) {
        let fields = match register {
            Register::Address(address) => return (self.address(address), POINTER),
            Register::Fields(fields) => fields,
        };
        // A sum rather than an or, so that the compiler can step a whole operand through a loop.
        let (mut terms, mut known) = (Vec::new(), 0i64);
        for (field, bit) in fields {
            match self.index("", field) {
                Constant(value) => known = known.wrapping_add(value << bit),
                value if *bit == 0 => terms.push(value),
                value => terms.push(self.binary("", "shli", value, Constant((*bit).into()), "")),
            }
        }
        terms.extend((known != 0).then_some(Constant(known)));
        let sum = terms.into_iter().reduce(|sum, term| self.binary("", "addi", sum, term, ""));
        (self.out.materialise(sum.unwrap_or(Constant(0)), "i64"), "i64")
    }

    fn choice(&mut self, stem: &str, condition: &Index, then: &Index, otherwise: &Index) -> Operand {
        match self.condition(condition) {
            Constant(0) => self.index(stem, otherwise),
            Constant(_) => self.index(stem, then),
            Value(flag) => {
                let [then, otherwise] = [then, otherwise].map(|index| self.index_value("", index));
                Value(self.out.pure(stem, format!("arith.select {flag}, {then}, {otherwise} : i64")))
            }
        }
    }

    fn binary(&mut self, stem: &str, name: &str, a: Operand, b: Operand, flags: &str) -> Operand {
        let [a, b] = [a, b].map(|operand| self.out.materialise(operand, "i64"));
        Value(self.out.pure(stem, format!("arith.{name} {a}, {b}{flags} : i64")))
    }
}

fn fold(op: IndexOp, a: &Operand, b: &Operand) -> Option<Operand> {
    let (&Constant(a), &Constant(b)) = (a, b) else { return None };
    Index::from(a).apply(op, b.into()).constant().map(Constant)
}
