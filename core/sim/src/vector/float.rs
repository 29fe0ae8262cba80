//! Floating-point arithmetic and conversions, element by element on the scalar unit's arithmetic.

use super::integer::{limits, number};
use super::lanes::Lanes;
use super::{FloatOp, Instruction, State, estimate};
use crate::float::{Arithmetic, Format, INEXACT, Rounding, class};
use half::f16;
use std::cmp::Ordering;

impl State {
    pub(super) fn float(&mut self, instruction: &Instruction, op: FloatOp, scalar: u64, math: &mut Arithmetic<'_>) {
        let &Instruction { vd, vs2, vs1, .. } = instruction;
        let (bits, widens) = match op {
            FloatOp::ToInteger { .. } => (vs2.bits, false),
            FloatOp::FromInteger => (vd.bits, false),
            _ => (vd.bits.max(vs2.bits), vd.bits > vs2.bits.min(if vs1.bits == 0 { 64 } else { vs1.bits })),
        };
        if let FloatOp::ToInteger { truncates: true, .. } = op {
            math.rounding = Rounding::TowardZero;
        }
        self.elementwise(instruction, scalar, &mut |lanes| {
            for (operand, lanes) in [(vs2, &mut *lanes.vs2), (vs1, &mut *lanes.vs1)] {
                if widens && 2 * operand.bits == vd.bits && (op != FloatOp::Widen || operand == vs2) {
                    widen(lanes, operand.bits, math);
                }
            }
            match bits {
                16 => compute::<f16>(instruction, op, lanes, math),
                32 => compute::<f32>(instruction, op, lanes, math),
                _ => compute::<f64>(instruction, op, lanes, math),
            }
        });
    }
}

/// From `bits` to twice as many.
pub(super) fn widen(lanes: &mut [u64], bits: u8, math: &mut Arithmetic<'_>) {
    let convert = if bits == 16 { Arithmetic::convert::<f16, f32> } else { Arithmetic::convert::<f32, f64> };
    lanes.iter_mut().for_each(|lane| *lane = convert(math, *lane));
}

fn narrowed<F: Format>(a: u64, math: &mut Arithmetic<'_>) -> u64 {
    if F::WIDTH == 32 { math.convert::<F, f16>(a) } else { math.convert::<F, f32>(a) }
}

fn compute<F: Format>(instruction: &Instruction, op: FloatOp, lanes: Lanes<'_>, math: &mut Arithmetic<'_>) {
    use FloatOp::*;
    let sign = |is_negated| F::signed(is_negated, 0);
    match op {
        Add | Sub => lanes.map(|a, b, _| math.add::<F>(a, b ^ sign(op == Sub))),
        ReverseSub => lanes.map_rare(&mut |a, b, _| math.add::<F>(b, a ^ F::SIGN)),
        Mul => lanes.map(|a, b, _| math.mul::<F>(a, b)),
        Div => lanes.map_rare(&mut |a, b, _| math.div::<F>(a, b)),
        ReverseDiv => lanes.map_rare(&mut |a, b, _| math.div::<F>(b, a)),
        Sqrt => lanes.map_rare(&mut |a, _, _| math.sqrt::<F>(a)),
        Fused { accumulates, negates_product, negates_addend } => lanes.map(|a, b, d| {
            let (factor, addend) = if accumulates { (a, d) } else { (d, a) };
            math.mul_add::<F>(factor, b ^ sign(negates_product), addend ^ sign(negates_addend))
        }),
        Min | Max => {
            let wanted = if op == Min { Ordering::Less } else { Ordering::Greater };
            lanes.map(|a, b, _| math.extreme::<F>(a, b, wanted));
        }
        CopySign => lanes.map_rare(&mut |a, b, _| F::magnitude(a) | b & F::SIGN),
        CopyNegatedSign => lanes.map_rare(&mut |a, b, _| F::magnitude(a) | !b & F::SIGN),
        XorSign => lanes.map_rare(&mut |a, b, _| a ^ b & F::SIGN),
        Eq | Ne | Lt | Le | Gt | Ge => lanes.map_rare(&mut |a, b, _| {
            u64::from(match math.compare::<F>(a, b, matches!(op, Eq | Ne)) {
                None => op == Ne,
                Some(Ordering::Less) => matches!(op, Ne | Lt | Le),
                Some(Ordering::Equal) => matches!(op, Eq | Le | Ge),
                Some(Ordering::Greater) => matches!(op, Ne | Gt | Ge),
            })
        }),
        Class => lanes.map_rare(&mut |a, _, _| 1 << class::<F>(a)),
        ReciprocalEstimate => lanes.map_rare(&mut |a, _, _| estimate::reciprocal::<F>(a, math)),
        ReciprocalRootEstimate => lanes.map_rare(&mut |a, _, _| estimate::reciprocal_root::<F>(a, math)),
        ToInteger { is_signed, .. } => {
            let (least, greatest) = limits(instruction.vd.bits, is_signed);
            lanes.map(|a, _, _| math.integer::<F>(a, least, greatest) as u64);
        }
        FromInteger => lanes.map(|a, _, _| math.round_integer::<F>(number(a, instruction.vs2.is_signed))),
        Widen => lanes.result.copy_from_slice(lanes.vs2),
        Narrow => lanes.map_rare(&mut |a, _, _| narrowed::<F>(a, math)),
        NarrowToOdd => lanes.map_rare(&mut |a, _, _| {
            let mut flags = 0;
            let truncated = narrowed::<F>(a, &mut Arithmetic { rounding: Rounding::TowardZero, flags: &mut flags });
            *math.flags |= flags;
            truncated | u64::from(flags & INEXACT != 0)
        }),
    }
}
