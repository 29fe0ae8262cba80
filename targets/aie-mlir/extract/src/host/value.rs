//! What is known of a value at compile time, and arithmetic on numbers that are known.

use crate::ir::{Layout, Module, Shape};
use merlin_mlir::{Attribute, Operation, Scalar, Type};

pub type ObjectId = usize;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// Nothing was written yet.
    Unset,
    /// An integer without its sign extended, a float, or null. Zero may also be a whole aggregate.
    Bits(u64),
    Pointer(Pointer),
    Aggregate(Vec<Value>),
    /// Known only at run time. As a pointer, it may lead to any object that has escaped.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pointer {
    pub object: ObjectId,
    pub offset: Option<i64>,
}

impl Value {
    pub fn start_of(object: ObjectId) -> Self {
        Self::Pointer(Pointer { object, offset: Some(0) })
    }

    /// `bytes` repeat if they are too few.
    pub fn from_bytes(bytes: &[u8], offset: usize, layout: &Layout) -> Self {
        match layout.shape {
            Shape::Scalar(size) if size > 8 || bytes.is_empty() => Self::Unknown,
            Shape::Scalar(size) => Self::Bits(
                (offset..offset + size).rev().fold(0, |bits, at| bits << 8 | u64::from(bytes[at % bytes.len()])),
            ),
            _ => {
                Self::Aggregate(layout.members().map(|(at, part)| Self::from_bytes(bytes, offset + at, part)).collect())
            }
        }
    }

    pub fn bits(&self) -> Option<u64> {
        match self {
            Self::Bits(bits) => Some(*bits),
            _ => None,
        }
    }

    pub fn pointer(&self) -> Option<Pointer> {
        match self {
            Self::Pointer(pointer) => Some(*pointer),
            _ => None,
        }
    }

    pub fn displaced(&self, bytes: Option<i64>) -> Self {
        match (self, bytes) {
            (Self::Pointer(pointer), _) => {
                let offset = pointer.offset.zip(bytes).map(|(offset, bytes)| offset.wrapping_add(bytes));
                Self::Pointer(Pointer { offset, ..*pointer })
            }
            (Self::Bits(address), Some(bytes)) => Self::Bits(address.wrapping_add_signed(bytes)),
            (Self::Unset, _) => Self::Unset,
            _ => Self::Unknown,
        }
    }

    pub fn member(&self, index: usize) -> &Self {
        match self {
            Self::Aggregate(members) => members.get(index).unwrap_or(&Self::Unknown),
            whole => whole,
        }
    }

    pub fn insert(&mut self, layout: &Layout, path: &[i64], value: Self) {
        let Some((&index, rest)) = path.split_first() else { return *self = value };
        if !matches!(self, Self::Aggregate(_)) {
            *self = Self::Aggregate(layout.members().map(|_| self.clone()).collect());
        }
        if let (Self::Aggregate(members), Some((_, inner))) = (self, layout.member(index as usize)) {
            members[index as usize].insert(inner, rest, value);
        }
    }
}

/// The bits of an integer, float or pointer type, if there are at most 64.
pub fn width(ty: &Type) -> Option<u32> {
    match ty.scalar() {
        Some(Scalar::Integer { bits, .. } | Scalar::Float { bits }) => (1..=64).contains(&bits).then_some(bits),
        _ => ty.is("!llvm.ptr").then_some(64),
    }
}

pub fn signed(bits: u64, width: u32) -> i64 {
    ((bits << (64 - width)) as i64) >> (64 - width)
}

pub fn truncated(bits: u64, width: u32) -> u64 {
    bits & (u64::MAX >> (64 - width))
}

/// The result of a `getelementptr`.
pub fn displace(module: &Module, op: &Operation, operands: &[Value]) -> Value {
    let bytes = module.displacement(op).and_then(|(bytes, terms)| {
        terms.into_iter().try_fold(bytes, |bytes, (position, stride)| {
            let index = signed(operands[position].bits()?, width(&op.operand_types[position])?);
            Some(bytes.wrapping_add(index.wrapping_mul(stride)))
        })
    });
    operands[0].displaced(bytes)
}

/// `None` for an op that is not arithmetic, and where its result is undefined.
pub fn compute(op: &Operation, operands: &[u64]) -> Option<u64> {
    let (from, to) = (op.operand_types.first()?, op.result_types.first()?);
    let (width, result_width) = (width(from)?, width(to)?);
    let (a, b) = (*operands.first()?, operands.get(1).copied().unwrap_or(0));
    let (signed_a, signed_b) = (signed(a, width), signed(b, width));
    let shift = (b < width.into()).then_some(b);
    let bits = match op.name.strip_prefix("llvm.")? {
        "add" => a.wrapping_add(b),
        "sub" => a.wrapping_sub(b),
        "mul" => a.wrapping_mul(b),
        "udiv" => a.checked_div(b)?,
        "urem" => a.checked_rem(b)?,
        "sdiv" => signed_a.checked_div(signed_b)? as u64,
        "srem" => signed_a.checked_rem(signed_b)? as u64,
        "and" => a & b,
        "or" => a | b,
        "xor" => a ^ b,
        "shl" => a << shift?,
        "lshr" => a >> shift?,
        "ashr" => (signed_a >> shift?) as u64,
        "zext" | "trunc" | "bitcast" => a,
        "sext" => signed_a as u64,
        "intr.abs" => signed_a.unsigned_abs(),
        "icmp" => compare(op, a.cmp(&b), signed_a.cmp(&signed_b))?.into(),
        "sitofp" if to.is("f32") => (signed_a as f32).to_bits().into(),
        "uitofp" if to.is("f32") => (a as f32).to_bits().into(),
        "sitofp" => float_bits(signed_a as f64, to)?,
        "uitofp" => float_bits(a as f64, to)?,
        name => compute_float(op, name, float(a, from)?, float(b, from)?)?,
    };
    Some(truncated(bits, result_width))
}

pub fn compare(op: &Operation, unsigned: std::cmp::Ordering, signed: std::cmp::Ordering) -> Option<bool> {
    Some(match op.attribute("predicate").and_then(Attribute::as_i64)? {
        0 => unsigned.is_eq(),
        1 => unsigned.is_ne(),
        predicate => {
            let order = if predicate < 6 { signed } else { unsigned };
            [order.is_lt(), order.is_le(), order.is_gt(), order.is_ge()][(predicate as usize - 2) % 4]
        }
    })
}

/// Only what IEEE 754 rounds exactly, for which working in f64 and then rounding to f32 gives the same.
fn compute_float(op: &Operation, name: &str, a: f64, b: f64) -> Option<u64> {
    let value = match name {
        "fptosi" => return Some(a as i64 as u64),
        "fptoui" => return Some(a as u64),
        "fcmp" => {
            let predicate = op.attribute("predicate").and_then(Attribute::as_i64)?;
            let Some(order) = a.partial_cmp(&b) else { return Some((predicate >= 8).into()) };
            // The predicates count eq, gt, ge, lt, le, ne from 1 if ordered, and from 8 if not.
            let mask = [0, 1, 2, 3, 4, 5, 6, 7, 1, 2, 3, 4, 5, 6, 0, 7].get(predicate as usize)?;
            return Some((mask & [4, 1, 2][(order as i8 + 1) as usize] != 0).into());
        }
        "fadd" => a + b,
        "fsub" => a - b,
        "fmul" => a * b,
        "fdiv" => a / b,
        "fneg" => -a,
        "fpext" | "fptrunc" => a,
        "intr.fabs" => a.abs(),
        "intr.sqrt" => a.sqrt(),
        "intr.floor" => a.floor(),
        "intr.ceil" => a.ceil(),
        "intr.round" => a.round(),
        _ => return None,
    };
    float_bits(value, &op.result_types[0]).filter(|_| !value.is_nan())
}

fn float(bits: u64, ty: &Type) -> Option<f64> {
    if ty.is("f32") { Some(f32::from_bits(bits as u32).into()) } else { ty.is("f64").then(|| f64::from_bits(bits)) }
}

fn float_bits(value: f64, ty: &Type) -> Option<u64> {
    if ty.is("f32") { Some((value as f32).to_bits().into()) } else { ty.is("f64").then(|| value.to_bits()) }
}
