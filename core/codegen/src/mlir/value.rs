//! The program's data: typed arithmetic, conversions, loads and stores.

use super::expression::POINTER;
use super::statement::Printer;
use crate::ir::{Address, Arithmetic, Compute, Value};
use merlin_buffer::generic::Comparison;
use merlin_buffer::{DType, Scalar};

impl Printer<'_> {
    pub fn value(&mut self, value: Value) -> String {
        let operand = self.binding(value.var);
        self.out.materialise(operand, mlir_type(value.dtype))
    }

    pub fn compute(&mut self, stem: &str, dtype: DType, compute: &Compute) -> String {
        let ty = mlir_type(dtype);
        let op = match *compute {
            Compute::Const(value) => return self.literal(dtype, value.0),
            Compute::Variable(value) => return self.value(value),
            Compute::Index(ref index) => {
                let index = self.index_value(stem, index);
                return self.convert(stem, index, DType::I64, dtype);
            }
            Compute::Load(ref address) => {
                let (address, stored) = (self.address(address), stored_type(dtype));
                let (ty, size) = (mlir_type(stored), stored.size());
                let loaded =
                    self.out.define(stem, format!("llvm.load {address} {{alignment = {size}}} : {POINTER} -> {ty}"));
                return self.convert(stem, loaded, stored, dtype);
            }
            Compute::Bitcast(value) if value.dtype.is_float() != dtype.is_float() => {
                format!("arith.bitcast {} : {} to {ty}", self.value(value), mlir_type(value.dtype))
            }
            Compute::Convert(value) | Compute::Bitcast(value) => {
                let name = self.value(value);
                return self.convert(stem, name, value.dtype, dtype);
            }
            Compute::Arithmetic(op, lhs, rhs) => {
                format!("arith.{} {}, {} : {ty}", arithmetic(op, dtype), self.value(lhs), self.value(rhs))
            }
            Compute::Compare(op, lhs, rhs) => {
                let (name, ty) = (comparison(op, lhs.dtype), mlir_type(lhs.dtype));
                format!("arith.{name}, {}, {} : {ty}", self.value(lhs), self.value(rhs))
            }
            Compute::Select(condition, then, otherwise) => {
                format!(
                    "arith.select {} : {ty}",
                    [condition, then, otherwise].map(|value| self.value(value)).join(", ")
                )
            }
            Compute::Runtime(name, ref operands) => {
                let operands: Vec<_> = operands.iter().map(|&x| (self.value(x), mlir_type(x.dtype))).collect();
                let (names, types) = super::statement::lists(&operands);
                return self.out.define(stem, format!("llvm.call @merlin_{name}({names}) : ({types}) -> {ty}"));
            }
        };
        self.out.pure(stem, op)
    }

    pub fn store(&mut self, address: &Address, value: Value) {
        let (name, stored) = (self.value(value), stored_type(value.dtype));
        let (name, address) = (self.convert("", name, value.dtype, stored), self.address(address));
        let (ty, size) = (mlir_type(stored), stored.size());
        self.out.line(format_args!("llvm.store {name}, {address} {{alignment = {size}}} : {ty}, {POINTER}"));
    }

    pub fn convert(&mut self, stem: &str, name: String, from: DType, to: DType) -> String {
        let (source, result) = (mlir_type(from), mlir_type(to));
        let widens = from == DType::I1 || from.size() < to.size();
        let op = match (from.is_float(), to.is_float()) {
            _ if source == result => return name,
            (true, true) if widens => "extf",
            (true, true) => "truncf",
            (true, false) if is_signed(to) => "fptosi",
            (true, false) => "fptoui",
            (false, true) if is_signed(from) => "sitofp",
            (false, true) => "uitofp",
            (false, false) if !widens => "trunci",
            (false, false) if is_signed(from) => "extsi",
            (false, false) => "extui",
        };
        self.out.pure(stem, format!("arith.{op} {name} : {source} to {result}"))
    }

    fn literal(&mut self, dtype: DType, value: Scalar) -> String {
        let ty = mlir_type(dtype);
        if dtype.is_float() {
            // As in C, a literal NaN has no sign or payload.
            let value = Some(value.as_f64()).filter(|value| !value.is_nan()).unwrap_or(f64::NAN);
            return self.out.constant(None, format!("arith.constant {} : {ty}", float(dtype, value)));
        }
        let unused = if dtype == DType::I1 { 63 } else { 64 - 8 * dtype.size() };
        self.out.integer(value.as_i64() << unused >> unused, ty)
    }
}

pub(super) fn mlir_type(dtype: DType) -> &'static str {
    match dtype {
        DType::I1 => "i1",
        DType::I8 | DType::U8 => "i8",
        DType::I16 | DType::U16 => "i16",
        DType::I32 | DType::U32 => "i32",
        DType::I64 => "i64",
        DType::F32 => "f32",
        DType::F64 => "f64",
        _ => unreachable!("the kernel IR has no {dtype} values"),
    }
}

fn stored_type(dtype: DType) -> DType {
    if dtype == DType::I1 { DType::U8 } else { dtype }
}

fn is_signed(dtype: DType) -> bool {
    dtype.range().is_some_and(|(least, _)| least < 0)
}

/// Decimal where MLIR, which reads an f64 and then rounds it, gets the same bits from that.
pub(super) fn float(dtype: DType, value: f64) -> String {
    let (single, is_single) = (value as f32, dtype == DType::F32);
    let decimal = if is_single { format!("{single:?}") } else { format!("{value:?}") };
    let read = decimal.parse::<f64>().ok().filter(|read| read.is_finite() && (!is_single || *read as f32 == single));
    match read {
        Some(_) if decimal.contains('.') => decimal,
        Some(_) => decimal.replace('e', ".0e"),
        None if is_single => format!("0x{:08X}", single.to_bits()),
        None => format!("0x{:016X}", value.to_bits()),
    }
}

fn arithmetic(op: Arithmetic, dtype: DType) -> &'static str {
    match (op, dtype.is_float()) {
        (Arithmetic::Add, true) => "addf",
        (Arithmetic::Sub, true) => "subf",
        (Arithmetic::Mul, true) => "mulf",
        (Arithmetic::Div, _) => "divf",
        (Arithmetic::Add, false) => "addi",
        (Arithmetic::Sub, false) => "subi",
        (Arithmetic::Mul, false) => "muli",
        (Arithmetic::And, _) => "andi",
        (Arithmetic::Or, _) => "ori",
        (Arithmetic::Xor, _) => "xori",
    }
}

fn comparison(op: Comparison, dtype: DType) -> String {
    let relation = match op {
        Comparison::Eq => "eq",
        Comparison::Ne => "ne",
        Comparison::Lt => "lt",
        Comparison::Le => "le",
        Comparison::Gt => "gt",
        Comparison::Ge => "ge",
    };
    let kind = match op {
        // A NaN differs from everything, and is in no other relation.
        Comparison::Ne if dtype.is_float() => "cmpf u",
        _ if dtype.is_float() => "cmpf o",
        Comparison::Eq | Comparison::Ne => "cmpi ",
        _ if is_signed(dtype) => "cmpi s",
        _ => "cmpi u",
    };
    format!("{kind}{relation}")
}
