//! What one instruction does.

use super::{Hart, Pause};
use crate::csr::Counts;
use crate::float::Format;
use crate::op::{AtomicOp, Kind, Op, SystemOp, field};
use crate::timing::{Port, Timer};
use crate::vector::Operation;
use crate::{Command, Coprocessor, CoreAccess, Fault, Memory, Refusal};

/// Roughly how many vector elements take as long to simulate as a scalar instruction.
const ELEMENTS_PER_EFFORT: u64 = 4;

/// Where control goes after an instruction.
pub(super) enum Flow {
    Next,
    Jump(u64),
    Pause(Pause),
}

impl Hart {
    #[inline(always)]
    pub(super) fn step(
        &mut self,
        op: &Op,
        memory: &mut Memory,
        coprocessor: &mut dyn Coprocessor,
        timer: &mut impl Timer,
    ) -> Result<Flow, Fault> {
        use Kind::*;
        let (a, b) = (self.x[usize::from(op.rs1)], self.x[usize::from(op.rs2)]);
        let imm = op.imm as u64;
        let address = a.wrapping_add(imm);
        let watched = memory.watched.clone();
        let mut touch = |address, size, is_store| {
            CoreAccess { pc: op.pc.into(), address, size, is_store }.announce(&watched, coprocessor)
        };
        let relative = || u64::from(op.pc).wrapping_add(imm);
        let branch = |taken: bool| match taken {
            false => Ok(Flow::Next),
            true if imm == 0 => Err(Fault::Stuck),
            true => Ok(Flow::Jump(relative())),
        };
        let word = |value: u32| value as i32 as u64;

        self.x[usize::from(op.rd)] = match op.kind {
            Auipc => relative(),
            Jal => {
                self.x[usize::from(op.rd)] = op.next_pc();
                return branch(true);
            }
            Jalr => {
                self.x[usize::from(op.rd)] = op.next_pc();
                return Ok(Flow::Jump(address & !1));
            }
            FallThrough => return Ok(Flow::Jump(op.next_pc())),
            Beq => return branch(a == b),
            Bne => return branch(a != b),
            Blt => return branch((a as i64) < b as i64),
            Bge => return branch(a as i64 >= b as i64),
            Bltu => return branch(a < b),
            Bgeu => return branch(a >= b),

            Lb => memory.load::<1>(touch(address, 1, false))? as i8 as u64,
            Lh => memory.load::<2>(touch(address, 2, false))? as i16 as u64,
            Lw => memory.load::<4>(touch(address, 4, false))? as i32 as u64,
            Ld => memory.load::<8>(touch(address, 8, false))?,
            Lbu => memory.load::<1>(touch(address, 1, false))?,
            Lhu => memory.load::<2>(touch(address, 2, false))?,
            Lwu => memory.load::<4>(touch(address, 4, false))?,
            Sb => return self.store::<1>(memory, touch(address, 1, true), b),
            Sh => return self.store::<2>(memory, touch(address, 2, true), b),
            Sw => return self.store::<4>(memory, touch(address, 4, true), b),
            Sd => return self.store::<8>(memory, touch(address, 8, true), b),

            Addi => address,
            Slti => ((a as i64) < imm as i64).into(),
            Sltiu => (a < imm).into(),
            Xori => a ^ imm,
            Ori => a | imm,
            Andi => a & imm,
            Slli => a.wrapping_shl(imm as u32),
            Srli => a.wrapping_shr(imm as u32),
            Srai => (a as i64).wrapping_shr(imm as u32) as u64,
            Addiw => word(address as u32),
            Slliw => word((a as u32).wrapping_shl(imm as u32)),
            Srliw => word((a as u32).wrapping_shr(imm as u32)),
            Sraiw => (a as i32).wrapping_shr(imm as u32) as u64,

            Add => a.wrapping_add(b),
            Sub => a.wrapping_sub(b),
            Sll => a.wrapping_shl(b as u32),
            Slt => ((a as i64) < b as i64).into(),
            Sltu => (a < b).into(),
            Xor => a ^ b,
            Srl => a.wrapping_shr(b as u32),
            Sra => (a as i64).wrapping_shr(b as u32) as u64,
            Or => a | b,
            And => a & b,
            Addw => word(a.wrapping_add(b) as u32),
            Subw => word(a.wrapping_sub(b) as u32),
            Sllw => word((a as u32).wrapping_shl(b as u32)),
            Srlw => word((a as u32).wrapping_shr(b as u32)),
            Sraw => (a as i32).wrapping_shr(b as u32) as u64,

            Mul => a.wrapping_mul(b),
            Mulh => ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64,
            Mulhsu => ((i128::from(a as i64) * i128::from(b)) >> 64) as u64,
            Mulhu => ((u128::from(a) * u128::from(b)) >> 64) as u64,
            Div => quotient(a as i64, b as i64) as u64,
            Divu => a.checked_div(b).unwrap_or(u64::MAX),
            Rem => remainder(a as i64, b as i64) as u64,
            Remu => a.checked_rem(b).unwrap_or(a),
            Mulw => word(a.wrapping_mul(b) as u32),
            Divw => word(quotient((a as i32).into(), (b as i32).into()) as u32),
            Divuw => word((a as u32).checked_div(b as u32).unwrap_or(u32::MAX)),
            Remw => word(remainder((a as i32).into(), (b as i32).into()) as u32),
            Remuw => word((a as u32).checked_rem(b as u32).unwrap_or(a as u32)),

            Flw | Fld | Fsw | Fsd | Single(_) | Double(_) if !self.fpu.enabled => {
                return Err(Fault::FloatOff { encoding: memory.fetch(op.pc.into())? });
            }
            Flw => return self.load_float(op, memory.load::<4>(touch(address, 4, false))? | f32::BOX),
            Fld => return self.load_float(op, memory.load::<8>(touch(address, 8, false))?),
            Fsw => return self.store::<4>(memory, touch(address, 4, true), self.fpu.f[usize::from(op.rs2)]),
            Fsd => return self.store::<8>(memory, touch(address, 8, true), self.fpu.f[usize::from(op.rs2)]),
            Single(float) => return self.fpu.execute::<f32>(float, op, &mut self.x).map(|()| Flow::Next),
            Double(float) => return self.fpu.execute::<f64>(float, op, &mut self.x).map(|()| Flow::Next),

            Atomic(atomic) => {
                touch(a, 1 << field(op.encoding(), 14, 12), atomic != AtomicOp::LoadReserved);
                self.x[usize::from(op.rd)] = self.reservation.execute(atomic, op, a, b, memory)?;
                return Ok(self.after_store(a));
            }
            System(system) => return self.system(system, op, memory, coprocessor, timer),
            Vector(_) => return self.vector(op, memory, coprocessor, timer).map(|()| Flow::Next),
            Custom => return self.custom(op, memory, coprocessor, timer).map(|()| Flow::Next),
        };
        Ok(Flow::Next)
    }

    /// Offers a word's load or store that has faulted to the device, so that other accesses pay nothing for devices.
    #[cold]
    #[inline(never)]
    pub(super) fn outside_memory(
        &mut self,
        op: &Op,
        fault: Fault,
        memory: &mut Memory,
        device: &mut dyn Coprocessor,
        timer: &mut impl Timer,
    ) -> Result<(), Fault> {
        let (address, stores) = match (&fault, op.kind) {
            (&Fault::OutsideMemory { address, .. }, Kind::Lw) => (address, None),
            (&Fault::OutsideMemory { address, .. }, Kind::Sw) => (address, Some(self.x[usize::from(op.rs2)] as u32)),
            _ => return Err(fault),
        };
        let now = timer.port().map_or(0, |port| port.issued);
        let response = device.mapped_word(address, stores, memory, now).map_err(|refusal| match refusal {
            Refusal::Illegal => fault,
            Refusal::Fault(message) => Fault::Coprocessor(message),
        })?;
        if stores.is_none() {
            self.x[usize::from(op.rd)] = response.result as i32 as u64;
        }
        timer.hold(response.accepted);
        self.spend(response.effort);
        Ok(())
    }

    #[inline(always)]
    fn load_float(&mut self, op: &Op, bits: u64) -> Result<Flow, Fault> {
        self.fpu.f[usize::from(op.rd)] = bits;
        Ok(Flow::Next)
    }

    #[inline(always)]
    fn store<const SIZE: usize>(&self, memory: &mut Memory, address: u64, value: u64) -> Result<Flow, Fault> {
        memory.store::<SIZE>(address, value)?;
        Ok(self.after_store(address))
    }

    #[inline(always)]
    fn after_store(&self, address: u64) -> Flow {
        if address == self.tohost { Flow::Pause(Pause::HostRequest) } else { Flow::Next }
    }

    #[inline(always)]
    fn system(
        &mut self,
        system: SystemOp,
        op: &Op,
        memory: &mut Memory,
        coprocessor: &mut dyn Coprocessor,
        timer: &mut impl Timer,
    ) -> Result<Flow, Fault> {
        match system {
            SystemOp::Csr => {
                let (source, retired) = (self.x[usize::from(op.rs1)], self.retired + u64::from(op.position));
                let counts = Counts { retired, cycles: timer.port().map_or(retired, |port| port.issued) };
                let vector = self.vector.as_mut().map(|unit| &mut unit.state);
                self.x[usize::from(op.rd)] = self.csrs.execute(op.encoding(), source, counts, &mut self.fpu, vector)?;
                Ok(Flow::Next)
            }
            SystemOp::Fence => {
                let clock = timer.port().map(Port::fence);
                let idle = coprocessor.fence(memory, clock).map_err(|refusal| refusal.into_fault(op.encoding()))?;
                timer.hold(idle);
                Ok(Flow::Next)
            }
            SystemOp::FenceI => Ok(Flow::Pause(Pause::CodeChanged)),
            SystemOp::Ecall => {
                let handler = self.csrs.enter_call(op.pc.into())?;
                // An instruction that traps does not retire.
                self.retired = self.retired.wrapping_sub(1);
                self.spend(1);
                Ok(Flow::Jump(handler))
            }
            SystemOp::Mret => Ok(Flow::Jump(self.csrs.leave_trap())),
            SystemOp::Ebreak => Err(Fault::Breakpoint),
            // Nothing raises an interrupt.
            SystemOp::Wfi => Err(Fault::Stuck),
            SystemOp::Illegal => Err(Fault::Illegal { encoding: op.encoding() }),
        }
    }

    #[inline(never)]
    fn vector(
        &mut self,
        op: &Op,
        memory: &mut Memory,
        coprocessor: &mut dyn Coprocessor,
        timer: &mut impl Timer,
    ) -> Result<(), Fault> {
        let Some(unit) = &mut self.vector else { return Err(Fault::Illegal { encoding: op.encoding() }) };
        let (prepared, state) = unit.prepare(op)?;
        timer.issue_vector(op, &prepared.instruction, state, &self.x, coprocessor);
        if !memory.watched.is_empty() {
            let (base, stride) = (self.x[usize::from(op.rs1)], self.x[usize::from(op.rs2)]);
            let is_store = matches!(prepared.instruction.operation, Operation::Store(_));
            state.accesses(&prepared.instruction, base, stride, |address, size| {
                CoreAccess { pc: op.pc.into(), address, size, is_store }.announce(&memory.watched, coprocessor);
            });
        }
        let effort = state.vl as u64 / ELEMENTS_PER_EFFORT;
        state.execute(prepared, op, &mut self.x, &mut self.fpu, memory)?;
        self.spend(effort);
        Ok(())
    }

    #[inline(never)]
    fn custom(
        &mut self,
        op: &Op,
        memory: &mut Memory,
        coprocessor: &mut dyn Coprocessor,
        timer: &mut impl Timer,
    ) -> Result<(), Fault> {
        let encoding = op.encoding();
        if !self.csrs.coprocessor_enabled {
            return Err(Fault::CoprocessorOff { encoding });
        }
        let uses = |bit| field(encoding, bit, bit) == 1;
        let command = Command {
            custom: field(encoding, 6, 5) as u8,
            funct: field(encoding, 31, 25) as u8,
            rs1: if uses(13) { self.x[usize::from(op.rs1)] } else { 0 },
            rs2: if uses(12) { self.x[usize::from(op.rs2)] } else { 0 },
            wants_result: uses(14),
            pc: op.pc.into(),
        };
        let clock = timer.port().map(Port::offer);
        let response = coprocessor.execute(command, memory, clock).map_err(|refusal| refusal.into_fault(encoding))?;
        if command.wants_result {
            self.x[usize::from(op.rd)] = response.result;
        }
        if let Some(port) = timer.port() {
            port.accept(response.accepted, command.wants_result.then_some(op.rd));
        }
        self.spend(response.effort);
        Ok(())
    }
}

fn quotient(dividend: i64, divisor: i64) -> i64 {
    if divisor == 0 { -1 } else { dividend.wrapping_div(divisor) }
}

fn remainder(dividend: i64, divisor: i64) -> i64 {
    if divisor == 0 { dividend } else { dividend.wrapping_rem(divisor) }
}
