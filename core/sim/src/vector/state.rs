//! The unit's registers and CSRs, and the dispatch of an instruction.

use super::cache::Prepared;
use super::lanes::Scratch;
use super::registers::Registers;
use super::transfer::Place;
use super::vtype::Vtype;
use super::{Addressing, Instruction, MaskOp, Operation, Permutation};
use crate::float::{Arithmetic, Format, Fpu, Rounding, unbox};
use crate::op::{Kind, Op, Scalars, field};
use crate::{Fault, Memory};
use half::f16;

const VSTART: u32 = 0x008;
const VXSAT: u32 = 0x009;
const VXRM: u32 = 0x00a;
const VCSR: u32 = 0x00f;
const VL: u32 = 0xc20;
const VTYPE: u32 = 0xc21;
const VLENB: u32 = 0xc22;

pub(crate) struct State {
    pub vl: usize,
    pub vtype: Vtype,
    /// Whether `mstatus.VS` is on.
    pub enabled: bool,
    pub(super) vstart: usize,
    pub(super) vxrm: u8,
    pub(super) vxsat: bool,
    pub(super) registers: Registers,
    pub(super) scratch: Scratch,
    /// The tiles of an outer-product unit, row by row.
    pub(super) sums: Vec<i32>,
}

impl State {
    pub(super) fn new(vlenb: usize) -> Self {
        let (registers, scratch, sums) = (Registers::new(vlenb), Scratch::new(), Vec::new());
        Self {
            vl: 0,
            vtype: Vtype::ILLEGAL,
            enabled: false,
            vstart: 0,
            vxrm: 0,
            vxsat: false,
            registers,
            scratch,
            sums,
        }
    }

    pub fn vlenb(&self) -> usize {
        self.registers.vlenb
    }

    /// How many elements an instruction works on.
    #[inline]
    pub fn length(&self, instruction: &Instruction) -> usize {
        use Operation::{Load, Permute, Store};
        match instruction.operation {
            Load(Addressing::Whole) | Store(Addressing::Whole) | Permute(Permutation::MoveWhole) => {
                (usize::from(instruction.vd.count) * self.vlenb()) >> instruction.vd.bytes().trailing_zeros()
            }
            Load(Addressing::Mask) | Store(Addressing::Mask) => self.vl.div_ceil(8),
            _ => self.vl,
        }
    }

    /// `None` if the CSR is not this unit's.
    pub fn read_csr(&self, csr: u32) -> Option<u64> {
        Some(match csr {
            VSTART => self.vstart as u64,
            VXSAT => self.vxsat.into(),
            VXRM => self.vxrm.into(),
            VCSR => (self.vxrm << 1 | u8::from(self.vxsat)).into(),
            VL => self.vl as u64,
            VTYPE => self.vtype.value(),
            VLENB => self.vlenb() as u64,
            _ => return None,
        })
    }

    pub fn write_csr(&mut self, csr: u32, value: u64) {
        match csr {
            VSTART => self.vstart = value as usize % (8 * self.vlenb()),
            VXSAT => self.vxsat = value & 1 == 1,
            VXRM => self.vxrm = value as u8 & 3,
            VCSR => (self.vxrm, self.vxsat) = (value as u8 >> 1 & 3, value & 1 == 1),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn execute(
        &mut self,
        prepared: &Prepared,
        op: &Op,
        x: &mut [u64; 256],
        fpu: &mut Fpu,
        memory: &mut Memory,
    ) -> Result<(), Fault> {
        let instruction = &prepared.instruction;
        let (rs1, rs2) = (x[usize::from(op.rs1)], x[usize::from(op.rs2)]);
        let scalar = match op.kind {
            Kind::Vector(Scalars::None) => instruction.immediate as u64,
            Kind::Vector(Scalars::Float) if instruction.vs1.bits == 16 => unbox::<f16>(fpu.f[usize::from(op.rs1)]),
            Kind::Vector(Scalars::Float) if instruction.vs1.bits == 32 => unbox::<f32>(fpu.f[usize::from(op.rs1)]),
            Kind::Vector(Scalars::Float) => fpu.f[usize::from(op.rs1)],
            _ => rs1,
        };
        if let Some(kernel) = prepared.kernel
            && self.vstart == 0
            && (!instruction.is_float || fpu.is_like_host())
        {
            let done = kernel.run(&mut self.registers, instruction, scalar, self.vl);
            if done == self.vl {
                if done != 0 {
                    self.finish_tail(instruction.vd, done);
                }
                return Ok(());
            }
            // The general path resumes as if after a trap.
            self.vstart = done;
        }
        let place = |addressing| Place { addressing, base: rs1, stride: rs2 };
        match instruction.operation {
            Operation::Configure => x[usize::from(op.rd)] = self.configure(op.encoding(), rs1, rs2),
            Operation::Load(addressing) => self.load(instruction, place(addressing), memory)?,
            Operation::Store(addressing) => self.store(instruction, place(addressing), memory)?,
            Operation::Matrix(matrix) => self
                .matrix(instruction, matrix, scalar)
                .map_err(|reason| Fault::Reserved { encoding: op.encoding(), reason })?,
            _ => self.compute(instruction, op, scalar, x, fpu)?,
        }
        self.vstart = 0;
        Ok(())
    }

    /// Returns the new `vl`.
    #[inline]
    fn configure(&mut self, encoding: u32, rs1: u64, rs2: u64) -> u64 {
        let f = |high, low| u64::from(field(encoding, high, low));
        let (mut vtype, has_register) = match f(31, 30) {
            3 => (Vtype::new(f(29, 20)), false),
            2 => (Vtype::new(rs2), true),
            _ => (Vtype::new(f(30, 20)), true),
        };
        let wanted = match (f(19, 15), f(11, 7)) {
            (immediate, _) if !has_register => immediate,
            (0, 0) => {
                // Keeping `vl` is reserved unless VLMAX stays the same.
                if vtype.vlmax(self.vlenb()) != self.vtype.vlmax(self.vlenb()) {
                    vtype = Vtype::ILLEGAL;
                }
                self.vl as u64
            }
            (0, _) => u64::MAX,
            _ => rs1,
        };
        let vl = wanted.min(vtype.vlmax(self.vlenb()) as u64);
        (self.vtype, self.vl) = (vtype, vl as usize);
        vl
    }

    #[inline(never)]
    fn compute(
        &mut self,
        instruction: &Instruction,
        op: &Op,
        scalar: u64,
        x: &mut [u64; 256],
        fpu: &mut Fpu,
    ) -> Result<(), Fault> {
        let encoding = op.encoding();
        let rounding = match Rounding::ALL.get(usize::from(fpu.rounding)) {
            _ if !instruction.is_float => Rounding::NearestEven,
            _ if !fpu.enabled => return Err(Fault::FloatOff { encoding }),
            Some(&rounding) => rounding,
            None => return Err(Fault::Reserved { encoding, reason: "frm holds no rounding mode" }),
        };
        if self.vstart != 0 && !can_resume(instruction.operation) {
            return Err(Fault::Reserved { encoding, reason: "it needs vstart to be 0" });
        }
        let mut math = Arithmetic { rounding, flags: &mut fpu.flags };
        let rd = usize::from(op.rd);
        match instruction.operation {
            Operation::Mask(MaskOp::Count) => x[rd] = self.set_bits(instruction).count() as u64,
            Operation::Mask(MaskOp::First) => x[rd] = self.set_bits(instruction).next().map_or(u64::MAX, |i| i as u64),
            Operation::Permute(Permutation::ToScalar) => {
                let value = self.registers.element(instruction.vs2, 0);
                match instruction.vs2.bits {
                    _ if !instruction.is_float => x[rd] = value,
                    16 => fpu.f[rd] = value | f16::BOX,
                    32 => fpu.f[rd] = value | f32::BOX,
                    _ => fpu.f[rd] = value,
                }
            }
            // With no body, not even the tail changes.
            _ if self.vstart >= self.length(instruction) => {}
            Operation::Integer(integer) => self.integer(instruction, integer, scalar),
            Operation::Float(float) => self.float(instruction, float, scalar, &mut math),
            Operation::Reduce(reduction) => self.reduce(instruction, reduction, &mut math),
            Operation::Mask(mask) => self.mask(instruction, mask),
            Operation::Permute(permutation) => self.permute(instruction, permutation, scalar),
            Operation::Configure | Operation::Load(_) | Operation::Store(_) | Operation::Matrix(_) => {
                unreachable!("these take no lanes")
            }
        }
        Ok(())
    }
}

/// Whether an operation can start in the middle, as its elements do not depend on earlier ones.
fn can_resume(operation: Operation) -> bool {
    match operation {
        Operation::Reduce(_) | Operation::Permute(Permutation::Compress) => false,
        Operation::Mask(mask) => matches!(mask, MaskOp::Logic(_) | MaskOp::Index),
        _ => true,
    }
}
