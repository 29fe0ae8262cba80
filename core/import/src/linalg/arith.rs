//! The `arith` ops. Values are held as signed, so an unsigned op casts its operands first.

use super::affine;
use super::module::{attribute, integer};
use super::nest::Nest;
use crate::builder::Result;
use merlin_buffer::DType;
use merlin_buffer::generic::Binary::{self, Add, And, Div, Max, Min, Mul, Or, Rem, Shl, Shr, Sub, Xor};
use merlin_buffer::generic::Comparison::{self, Eq, Ge, Gt, Le, Lt, Ne};
use merlin_buffer::generic::{Expr, NodeId, Unary};
use merlin_mlir::Operation;

/// One result of a scalar op that `mlir-opt` has verified.
pub struct Call<'a> {
    pub op: &'a Operation,
    pub x: &'a [NodeId],
    /// Which of the op's results is wanted, and its type.
    pub result: usize,
    pub dtype: DType,
}

pub type Lowering = fn(&mut Nest, &Call) -> Result<NodeId>;

pub fn find(name: &str) -> Option<Lowering> {
    Some(match name {
        "arith.addi" | "arith.addf" => |n, c| plain(n, c, Add),
        "arith.subi" | "arith.subf" => |n, c| plain(n, c, Sub),
        "arith.muli" | "arith.mulf" => |n, c| plain(n, c, Mul),
        "arith.divf" => |n, c| plain(n, c, Div),
        "arith.andi" => |n, c| plain(n, c, And),
        "arith.ori" => |n, c| plain(n, c, Or),
        "arith.xori" => |n, c| plain(n, c, Xor),
        "arith.shli" => |n, c| plain(n, c, Shl),
        "arith.maximumf" => |n, c| plain(n, c, Max),
        "arith.minimumf" => |n, c| plain(n, c, Min),
        "arith.maxnumf" => |n, c| Ok(ignoring_nan(n, c, Max)),
        "arith.minnumf" => |n, c| Ok(ignoring_nan(n, c, Min)),
        "arith.negf" => |n, c| Ok(n.unary(Unary::Neg, c.x[0])),
        "arith.divsi" => |n, c| seen_as(signed, n, c, Div),
        "arith.remsi" => |n, c| seen_as(signed, n, c, Rem),
        "arith.maxsi" => |n, c| seen_as(signed, n, c, Max),
        "arith.minsi" => |n, c| seen_as(signed, n, c, Min),
        "arith.shrsi" => |n, c| seen_as(signed, n, c, Shr),
        "arith.floordivsi" => |n, c| Ok(divide_down(n, c.x[0], c.x[1])),
        "arith.ceildivsi" => |n, c| Ok(divide_up(n, c.x[0], c.x[1])),
        "arith.divui" => |n, c| Ok(divide_unsigned(n, c.x[0], c.x[1]).0),
        "arith.remui" => |n, c| Ok(divide_unsigned(n, c.x[0], c.x[1]).1),
        "arith.ceildivui" => |n, c| {
            let (quotient, remainder) = divide_unsigned(n, c.x[0], c.x[1]);
            let is_inexact = n.compare_with(Ne, remainder, 0);
            Ok(step(n, Add, quotient, is_inexact))
        },
        "arith.maxui" => |n, c| Ok(pick_unsigned(n, c, Gt)),
        "arith.minui" => |n, c| Ok(pick_unsigned(n, c, Lt)),
        "arith.shrui" => |n, c| Ok(shift_unsigned(n, c.x[0], c.x[1])),
        "arith.mulsi_extended" => |n, c| multiply_extended(signed, n, c),
        "arith.mului_extended" => |n, c| multiply_extended(unsigned, n, c),
        "arith.cmpi" => compare_integers,
        "arith.cmpf" => compare_floats,
        "arith.select" => |n, c| Ok(n.select(c.x[0], c.x[1], c.x[2])),
        "arith.extf" | "arith.trunci" | "arith.fptosi" => |n, c| Ok(n.cast(c.dtype, c.x[0])),
        "arith.truncf" => |n, c| match integer(c.op, "roundingmode") {
            Ok(1..) => Err("arith.truncf is supported only when it rounds to the nearest, ties to even".into()),
            _ => Ok(n.cast(c.dtype, c.x[0])),
        },
        "arith.extsi" | "arith.sitofp" | "arith.index_cast" => |n, c| convert(signed, n, c),
        "arith.extui" | "arith.index_castui" => |n, c| convert(unsigned, n, c),
        "arith.uitofp" => unsigned_to_float,
        "arith.fptoui" => float_to_unsigned,
        "arith.bitcast" | "tensor.bitcast" | "builtin.unrealized_conversion_cast" => |n, c| match *c.x {
            [x] if n.dtype(x) == c.dtype => Ok(x),
            [x] if n.dtype(x).size() != c.dtype.size() => Err(format!("{} changes the size of a value", c.op.name)),
            [x] if n.dtype(x).is_float() || c.dtype.is_float() => Ok(n.push(c.dtype, Expr::Bitcast(x))),
            [x] => Ok(n.cast(c.dtype, x)),
            _ => Err(format!("{} must convert one value", c.op.name)),
        },
        "affine.apply" | "affine.min" => |n, c| extreme_of_map(n, c, Min),
        "affine.max" => |n, c| extreme_of_map(n, c, Max),
        _ => return None,
    })
}

type Reading = fn(&mut Nest, NodeId) -> NodeId;

/// The value of the bits as a signed number, by which a true i1 is -1.
fn signed(n: &mut Nest, x: NodeId) -> NodeId {
    if n.dtype(x) != DType::I1 {
        return x;
    }
    let byte = n.cast(DType::I8, x);
    n.unary(Unary::Neg, byte)
}

/// The value of the bits as an unsigned number. No type holds that of an i64, which stays as it is.
fn unsigned(n: &mut Nest, x: NodeId) -> NodeId {
    n.cast(unsigned_type(n.dtype(x)), x)
}

fn unsigned_type(dtype: DType) -> DType {
    match dtype {
        DType::I8 => DType::U8,
        DType::I16 => DType::U16,
        DType::I32 => DType::U32,
        other => other,
    }
}

/// A value whose order is that of the bits as an unsigned number.
fn unsigned_order(n: &mut Nest, x: NodeId) -> NodeId {
    if n.dtype(x) == DType::I64 { n.binary_with(Xor, x, i64::MIN) } else { unsigned(n, x) }
}

fn plain(n: &mut Nest, c: &Call, op: Binary) -> Result<NodeId> {
    Ok(n.binary(op, c.x[0], c.x[1]))
}

fn seen_as(reading: Reading, n: &mut Nest, c: &Call, op: Binary) -> Result<NodeId> {
    let (lhs, rhs) = (reading(n, c.x[0]), reading(n, c.x[1]));
    let result = n.binary(op, lhs, rhs);
    Ok(n.cast(c.dtype, result))
}

fn convert(reading: Reading, n: &mut Nest, c: &Call) -> Result<NodeId> {
    let value = reading(n, c.x[0]);
    Ok(n.cast(c.dtype, value))
}

fn ignoring_nan(n: &mut Nest, c: &Call, op: Binary) -> NodeId {
    let [lhs, rhs] = [(c.x[0], c.x[1]), (c.x[1], c.x[0])].map(|(x, other)| {
        let is_nan = n.compare(Ne, x, x);
        n.select(is_nan, other, x)
    });
    n.binary(op, lhs, rhs)
}

/// Adds or subtracts one if the condition holds.
fn step(n: &mut Nest, op: Binary, x: NodeId, condition: NodeId) -> NodeId {
    let one = n.cast(n.dtype(x), condition);
    n.binary(op, x, one)
}

pub fn divide_down(n: &mut Nest, lhs: NodeId, rhs: NodeId) -> NodeId {
    divide_rounding(n, lhs, rhs, Lt, Sub)
}

pub fn divide_up(n: &mut Nest, lhs: NodeId, rhs: NodeId) -> NodeId {
    divide_rounding(n, lhs, rhs, Ge, Add)
}

/// Moves an inexact quotient away from zero, if its sign is the one given.
fn divide_rounding(n: &mut Nest, lhs: NodeId, rhs: NodeId, sign: Comparison, away: Binary) -> NodeId {
    let [quotient, remainder, signs] = [Div, Rem, Xor].map(|op| n.binary(op, lhs, rhs));
    let conditions = [n.compare_with(Ne, remainder, 0), n.compare_with(sign, signs, 0)];
    let moves = n.all(conditions);
    step(n, away, quotient, moves)
}

fn compare_unsigned(n: &mut Nest, op: Comparison, lhs: NodeId, rhs: NodeId) -> NodeId {
    let (lhs, rhs) = (unsigned_order(n, lhs), unsigned_order(n, rhs));
    n.compare(op, lhs, rhs)
}

fn pick_unsigned(n: &mut Nest, c: &Call, op: Comparison) -> NodeId {
    let is_first = compare_unsigned(n, op, c.x[0], c.x[1]);
    n.select(is_first, c.x[0], c.x[1])
}

pub fn shift_unsigned(n: &mut Nest, x: NodeId, amount: NodeId) -> NodeId {
    let (value, places) = (unsigned(n, x), unsigned(n, amount));
    let shifted = n.binary(Shr, value, places);
    if n.dtype(x) != DType::I64 {
        return n.cast(n.dtype(x), shifted);
    }
    let top_bit = n.index(i64::MIN);
    let sign_copies = n.binary(Shr, top_bit, amount);
    let sign_copies = n.binary_with(Shl, sign_copies, 1);
    let kept = n.unary(Unary::Not, sign_copies);
    n.binary(And, shifted, kept)
}

/// The quotient and the remainder.
fn divide_unsigned(n: &mut Nest, lhs: NodeId, rhs: NodeId) -> (NodeId, NodeId) {
    let remainder = |n: &mut Nest, quotient| {
        let multiple = n.binary(Mul, quotient, rhs);
        n.binary(Sub, lhs, multiple)
    };
    let quotient = if n.dtype(lhs) == DType::I64 {
        // Half the dividend is not negative, and twice its quotient is short by one at most.
        let (zero, one) = (n.index(0), n.index(1));
        let half = shift_unsigned(n, lhs, one);
        let estimate = n.binary(Div, half, rhs);
        let estimate = n.binary(Shl, estimate, one);
        let is_huge = n.compare(Lt, rhs, zero);
        let estimate = n.select(is_huge, zero, estimate);
        let left = remainder(n, estimate);
        let is_short = compare_unsigned(n, Ge, left, rhs);
        step(n, Add, estimate, is_short)
    } else {
        let (dividend, divisor) = (unsigned(n, lhs), unsigned(n, rhs));
        let quotient = n.binary(Div, dividend, divisor);
        n.cast(n.dtype(lhs), quotient)
    };
    (quotient, remainder(n, quotient))
}

fn multiply_extended(reading: Reading, n: &mut Nest, c: &Call) -> Result<NodeId> {
    if matches!(c.dtype, DType::I1 | DType::I64) {
        return Err(format!("{} is supported on i8, i16 and i32 only", c.op.name));
    }
    let [lhs, rhs] = [c.x[0], c.x[1]].map(|x| {
        let value = reading(n, x);
        n.cast(DType::I64, value)
    });
    let product = n.binary(Mul, lhs, rhs);
    let half = n.binary_with(Shr, product, (c.result * c.dtype.size() * 8) as i64);
    Ok(n.cast(c.dtype, half))
}

fn unsigned_to_float(n: &mut Nest, c: &Call) -> Result<NodeId> {
    let (x, direct) = (c.x[0], convert(unsigned, n, c)?);
    if n.dtype(x) != DType::I64 {
        return Ok(direct);
    }
    // Halving keeps the lowest bit, which may break a tie in rounding.
    let one = n.index(1);
    let (half, lowest) = (shift_unsigned(n, x, one), n.binary(And, x, one));
    let half = n.binary(Or, half, lowest);
    let half = n.cast(c.dtype, half);
    let (is_huge, doubled) = (n.compare_with(Lt, x, 0), n.binary(Add, half, half));
    Ok(n.select(is_huge, doubled, direct))
}

fn float_to_unsigned(n: &mut Nest, c: &Call) -> Result<NodeId> {
    let direct = n.cast(unsigned_type(c.dtype), c.x[0]);
    if c.dtype != DType::I64 {
        return Ok(n.cast(c.dtype, direct));
    }
    let wide = n.cast(DType::F64, c.x[0]);
    let excess = n.binary_with(Add, wide, i64::MIN);
    let (is_huge, low_bits) = (n.compare_with(Ge, excess, 0), n.cast(DType::I64, excess));
    let huge = n.binary_with(Xor, low_bits, i64::MIN);
    Ok(n.select(is_huge, huge, direct))
}

/// The predicates are numbered eq, ne, slt, sle, sgt, sge, ult, ule, ugt, uge.
fn compare_integers(n: &mut Nest, c: &Call) -> Result<NodeId> {
    let predicate = integer(c.op, "predicate")? as usize;
    let op = [Eq, Ne, Lt, Le, Gt, Ge, Lt, Le, Gt, Ge][predicate];
    let reading: Reading = if predicate < 6 { signed } else { unsigned_order };
    let (lhs, rhs) = (reading(n, c.x[0]), reading(n, c.x[1]));
    Ok(n.compare(op, lhs, rhs))
}

/// The predicates are numbered false, oeq, ogt, oge, olt, ole, one, ord, ueq, ugt, uge, ult, ule, une, uno, true.
fn compare_floats(n: &mut Nest, c: &Call) -> Result<NodeId> {
    let (lhs, rhs) = (c.x[0], c.x[1]);
    let (any_of, is_negated): (&[Comparison], bool) = match integer(c.op, "predicate")? {
        0 => (&[], false),
        1 => (&[Eq], false),
        2 => (&[Gt], false),
        3 => (&[Ge], false),
        4 => (&[Lt], false),
        5 => (&[Le], false),
        6 => (&[Lt, Gt], false),
        7 => (&[Lt, Ge], false),
        8 => (&[Lt, Gt], true),
        9 => (&[Le], true),
        10 => (&[Lt], true),
        11 => (&[Ge], true),
        12 => (&[Gt], true),
        13 => (&[Ne], false),
        14 => (&[Lt, Ge], true),
        _ => (&[], true),
    };
    let tests: Vec<NodeId> = any_of.iter().map(|&op| n.compare(op, lhs, rhs)).collect();
    let holds = tests.into_iter().reduce(|any, next| n.binary(Or, any, next));
    let holds = holds.unwrap_or_else(|| n.constant(DType::I1, merlin_buffer::Scalar::Int(0)));
    Ok(if is_negated { n.unary(Unary::Not, holds) } else { holds })
}

fn extreme_of_map(n: &mut Nest, c: &Call, op: Binary) -> Result<NodeId> {
    let results = affine::apply(n, attribute(c.op, "map")?, c.x)?;
    results.into_iter().reduce(|best, next| n.binary(op, best, next)).ok_or_else(|| "the map has no results".into())
}
