//! The unmasked forms that inner loops spend their time in, typed so that the host's compiler vectorises them.
#![allow(unsafe_code)]

use super::registers::{FILE_BYTES, Registers};
use super::{FloatOp, Instruction, IntegerOp, Masking, Operand, Operation};

/// Elements in one step.
const LANES: usize = 8;

/// Takes the scalar operand and `vl`, and returns how many elements it has done.
type Function = unsafe fn(&mut Registers, &Instruction, u64, usize) -> usize;

#[derive(Clone, Copy)]
pub(super) struct Kernel(Function);

/// A kernel for a vector as the second source, and one for a scalar.
/// The closure gives a result and whether that is good; at the first that is not, the kernel stops.
macro_rules! kernels {
    ($operation:expr) => {{
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
        fn run<const IS_SCALAR: bool>(
            file: &mut Registers,
            instruction: &Instruction,
            scalar: u64,
            vl: usize,
        ) -> usize {
            let starts = [instruction.vs2, instruction.vs1, instruction.vd].map(|operand| file.start(operand));
            let scalar = IS_SCALAR.then_some(scalar);
            let done = steps::<LANES, _, _, _>(file, starts, scalar, 0, vl, $operation);
            steps::<1, _, _, _>(file, starts, scalar, done, vl, $operation)
        }
        [run::<false> as Function, run::<true>]
    }};
}

macro_rules! integer {
    (|$a:tt: $A:ty, $b:tt: $B:ty, $d:tt: $D:ty| $result:expr) => {
        kernels!(|$a: $A, $b: $B, $d: $D| ($result, true))
    };
}

impl Kernel {
    /// A kernel on floats may run only while [`crate::float::Fpu::is_like_host`].
    pub fn find(instruction: &Instruction) -> Option<Self> {
        #[cfg(target_arch = "x86_64")]
        if !(is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")) {
            return None;
        }
        let functions = match instruction.operation {
            _ if instruction.masking != Masking::None => return None,
            Operation::Integer(op) => integers(op, instruction)?,
            Operation::Float(op)
                if [instruction.vd.bits, instruction.vs2.bits] == [32; 2] && instruction.vs1.bits != 16 =>
            {
                floats(op)?
            }
            _ => return None,
        };
        Some(Self(functions[usize::from(instruction.vs1.count == 0)]))
    }

    #[inline(always)]
    pub fn run(self, registers: &mut Registers, instruction: &Instruction, scalar: u64, vl: usize) -> usize {
        // SAFETY: `find` hands out a kernel only if the host has its features.
        unsafe { self.0(registers, instruction, scalar, vl) }
    }
}

fn integers(op: IntegerOp, instruction: &Instruction) -> Option<[Function; 2]> {
    use IntegerOp::*;
    let signed = |operand: Operand| (operand.is_signed || operand.bits == 0).then_some(operand.bits);
    Some(match (op, instruction.vd.bits, signed(instruction.vs2)?, signed(instruction.vs1)?) {
        (Accumulate, 16, 8, 8) => integer!(|a: i8, b: i8, d: i16| d.wrapping_add(i16::from(a) * i16::from(b))),
        (Accumulate, 32, 16, 16) => integer!(|a: i16, b: i16, d: i32| d.wrapping_add(i32::from(a) * i32::from(b))),
        (Accumulate, 32, 32, 32) => integer!(|a: i32, b: i32, d: i32| d.wrapping_add(a.wrapping_mul(b))),
        (MulAdd, 32, 32, 32) => integer!(|a: i32, b: i32, d: i32| a.wrapping_add(d.wrapping_mul(b))),
        (Mul, 16, 8, 8) => integer!(|a: i8, b: i8, _: i16| i16::from(a) * i16::from(b)),
        (Mul, 32, 16, 16) => integer!(|a: i16, b: i16, _: i32| i32::from(a) * i32::from(b)),
        (Add, 32, 32, 16) => integer!(|a: i32, b: i16, _: i32| a.wrapping_add(b.into())),
        (Add, 32, 32, 32) => integer!(|a: i32, b: i32, _: i32| a.wrapping_add(b)),
        (Add, 16, 8, 8) => integer!(|a: i8, b: i8, _: i16| i16::from(a) + i16::from(b)),
        (Sub, 16, 8, 8) => integer!(|a: i8, b: i8, _: i16| i16::from(a) - i16::from(b)),
        (Max, 8, 8, 8) => integer!(|a: i8, b: i8, _: i8| a.max(b)),
        (Extend, 16, 8, _) => integer!(|a: i8, _: i8, _: i16| a.into()),
        (Extend, 32, 8, _) => integer!(|a: i8, _: i8, _: i32| a.into()),
        (Extend, 32, 16, _) => integer!(|a: i16, _: i8, _: i32| a.into()),
        (Move, 32, ..) => integer!(|_: i8, b: i32, _: i32| b),
        _ => return None,
    })
}

/// With the inexact flag already set, a result is good if no other flag can be due.
fn floats(op: FloatOp) -> Option<[Function; 2]> {
    Some(match op {
        // A tiny sum is exact, so it does not underflow.
        FloatOp::Add => kernels!(|a: f32, b: f32, _: f32| (a + b, (a + b).is_finite())),
        FloatOp::Sub => kernels!(|a: f32, b: f32, _: f32| (a - b, (a - b).is_finite())),
        FloatOp::Mul => kernels!(|a: f32, b: f32, _: f32| product(a, b, a * b)),
        FloatOp::Fused { accumulates: true, negates_product: false, negates_addend: false } => {
            kernels!(|a: f32, b: f32, d: f32| product(a, b, a.mul_add(b, d)))
        }
        FloatOp::Fused { accumulates: false, negates_product: false, negates_addend: false } => {
            kernels!(|a: f32, b: f32, d: f32| product(d, b, d.mul_add(b, a)))
        }
        _ => return None,
    })
}

/// A tiny result is exact if a factor is zero. It does not branch, so that it vectorises.
#[inline(always)]
fn product(a: f32, b: f32, result: f32) -> (f32, bool) {
    (result, result.is_finite() & ((result.abs() > f32::MIN_POSITIVE) | (a == 0.0) | (b == 0.0)))
}

/// Does whole steps of `N` elements from `done` on, and returns where it stopped.
/// Each step reads before it writes, and ascending order is safe for every overlap that is legal.
#[inline(always)]
fn steps<const N: usize, A: Element, B: Element, D: Element>(
    file: &mut Registers,
    [vs2, vs1, vd]: [usize; 3],
    scalar: Option<u64>,
    mut done: usize,
    vl: usize,
    operation: impl Fn(A, B, D) -> (D, bool),
) -> usize {
    while done + N <= vl {
        let a = read::<N, A>(file, vs2, done);
        let b = match scalar {
            Some(scalar) => [B::read(&scalar.to_le_bytes()); N],
            None => read(file, vs1, done),
        };
        let mut d = read::<N, D>(file, vd, done);
        let mut faults = 0;
        for lane in 0..N {
            let (result, is_good) = operation(a[lane], b[lane], d[lane]);
            d[lane] = result;
            faults |= u32::from(!is_good);
        }
        if faults != 0 {
            break;
        }
        let bytes = &mut file.bytes[offset::<D>(vd, done)..];
        for (lane, result) in d.into_iter().enumerate() {
            result.write(&mut bytes[lane * size_of::<D>()..]);
        }
        done += N;
    }
    done
}

#[inline(always)]
fn read<const N: usize, E: Element>(file: &Registers, start: usize, index: usize) -> [E; N] {
    let bytes = &file.bytes[offset::<E>(start, index)..];
    let mut elements = [E::default(); N];
    for (lane, element) in elements.iter_mut().enumerate() {
        *element = E::read(&bytes[lane * size_of::<E>()..]);
    }
    elements
}

/// The remainder changes nothing, but proves the bounds.
#[inline(always)]
fn offset<E>(start: usize, index: usize) -> usize {
    (start + index * size_of::<E>()) % FILE_BYTES
}

/// Lives at the start of a slice.
trait Element: Copy + Default {
    fn read(bytes: &[u8]) -> Self;
    fn write(self, bytes: &mut [u8]);
}

macro_rules! impl_element {
    ($($element:ty),*) => {$(
        impl Element for $element {
            #[inline(always)]
            fn read(bytes: &[u8]) -> Self {
                Self::from_le_bytes(*bytes.first_chunk().expect("the file has slack"))
            }

            #[inline(always)]
            fn write(self, bytes: &mut [u8]) {
                *bytes.first_chunk_mut().expect("the file has slack") = self.to_le_bytes();
            }
        }
    )*};
}

impl_element!(i8, i16, i32, f32);
