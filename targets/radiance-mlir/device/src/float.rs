//! Floats in integer registers. The half format is bf16, whose results are sign-extended.

use crate::hazard::Fault;
use crate::latency;
use crate::warp::Lanes;
use half::bf16;
use merlin_radiance_hardware::{Instruction, LANES, opcode};

const SIGN: u32 = 1 << 31;
const HALF: u8 = 2;
const CONVERT: u8 = 0x08;
const DIVIDE: u8 = 0x03;
const ROOT: u8 = 0x0b;

/// The cycles for which it holds the unit, and those until its result.
pub fn cost(it: &Instruction) -> [u64; 2] {
    let is_half = it.funct7 & 3 == HALF;
    let (lanes, latency) = match (it.opcode, it.funct7 >> 2) {
        (opcode::EXPONENTIAL, _) => (4, latency::FLOAT),
        (opcode::FLOAT, DIVIDE | ROOT) => (if is_half { 4 } else { 2 }, latency::FLOAT_DIVIDE),
        _ => (if is_half { 16 } else { 8 }, latency::FLOAT),
    };
    [LANES as u64 / lanes, latency]
}

pub fn narrows(it: &Instruction) -> bool {
    it.opcode == opcode::FLOAT && it.funct7 == CONVERT << 2 | HALF
}

#[inline]
pub fn execute(it: &Instruction, operands: [Lanes; 3]) -> Result<Lanes, Fault> {
    let is_half = it.funct7 & 3 == HALF;
    let reads_half = if it.opcode == opcode::FLOAT && it.funct7 >> 2 == CONVERT { it.rs2 == HALF } else { is_half };
    let [a, b, c] = operands.map(|lanes| lanes.map(|bits| f32::from_bits(if reads_half { bits << 16 } else { bits })));
    let packed = |bits: u32| if is_half { (bits as i32 >> 16) as u32 } else { bits };
    let rounded = |x: f32| match (if x.is_nan() { f32::from_bits(0x7fc0_0000) } else { x }, is_half) {
        (x, true) => bf16::from_f32(x).to_bits() as i16 as u32,
        (x, false) => x.to_bits(),
    };
    macro_rules! each {
        ($lane:ident => $value:expr) => {
            std::array::from_fn(|$lane| $value)
        };
    }
    // Arithmetic is modelled only to nearest, which is also what the dynamic mode holds after reset.
    let to_nearest = matches!(it.funct3, 0 | 7);
    Ok(match (it.opcode, it.funct7 >> 2, it.funct3) {
        _ if it.funct7 & 1 == 1 => return Err(Fault::Illegal),
        (opcode::EXPONENTIAL, ..) => each!(i => rounded(if it.rs2 == 1 { a[i] } else { -a[i] }.exp())),
        (opcode::FMADD..=opcode::FNMADD, ..) if to_nearest => {
            let [product, addend] = [8, 4].map(|bit| if (it.opcode - opcode::FMADD) & bit == 0 { 1.0 } else { -1.0 });
            each!(i => rounded((product * a[i]).mul_add(b[i], addend * c[i])))
        }
        (opcode::FMADD..=opcode::FNMADD, ..) => return Err(Fault::Illegal),
        (_, 0x00, _) if to_nearest => each!(i => rounded(a[i] + b[i])),
        (_, 0x01, _) if to_nearest => each!(i => rounded(a[i] - b[i])),
        (_, 0x02, _) if to_nearest => each!(i => rounded(a[i] * b[i])),
        (_, DIVIDE, _) if to_nearest => each!(i => rounded(a[i] / b[i])),
        (_, ROOT, _) if to_nearest => each!(i => rounded(a[i].sqrt())),
        (_, CONVERT, _) if to_nearest => each!(i => rounded(a[i])),
        (_, 0x04, ..=2) => each!(i => {
            let (own, other) = (a[i].to_bits(), b[i].to_bits());
            packed(own & !SIGN | [other, !other, own ^ other][usize::from(it.funct3)] & SIGN)
        }),
        (_, 0x05, ..=1) => each!(i => {
            let takes_first = b[i].is_nan() || (!a[i].is_nan() && a[i].total_cmp(&b[i]).is_lt() == (it.funct3 == 0));
            rounded(if takes_first { a[i] } else { b[i] })
        }),
        (_, 0x14, ..=2) => each!(i => [a[i] <= b[i], a[i] < b[i], a[i] == b[i]][usize::from(it.funct3)].into()),
        (_, 0x18, _) => {
            let round = match it.funct3 {
                1 => f32::trunc,
                2 => f32::floor,
                3 => f32::ceil,
                4 => f32::round,
                _ => f32::round_ties_even,
            };
            let whole = a.map(|x| if x.is_nan() { f32::INFINITY } else { round(x) });
            each!(i => if it.rs2 == 0 { whole[i] as i32 as u32 } else { whole[i] as u32 })
        }
        (_, 0x1a, _) if to_nearest => {
            operands[0].map(|x| rounded(if it.rs2 == 0 { x as i32 as f32 } else { x as f32 }))
        }
        (_, 0x1c, 1) => a.map(class),
        _ => return Err(Fault::Illegal),
    })
}

fn class(x: f32) -> u32 {
    use std::num::FpCategory::*;
    let distance = match x.classify() {
        Nan => return 1 << (8 + (x.to_bits() >> 22 & 1)),
        Zero => 0,
        Subnormal => 1,
        Normal => 2,
        Infinite => 3,
    };
    1 << if x.is_sign_negative() { 3 - distance } else { 4 + distance }
}
